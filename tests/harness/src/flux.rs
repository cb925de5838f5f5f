//! What `flux install` would put in a cluster, for the controllers that the harness runs.

use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::release::text;
use crate::{Actor, tools, yaml_documents};

pub(crate) async fn manifests(actor: &Actor) -> &'static [Value] {
    static MANIFESTS: OnceCell<Vec<Value>> = OnceCell::const_new();
    MANIFESTS.get_or_init(|| export(actor)).await
}

async fn export(actor: &Actor) -> Vec<Value> {
    let components = "--components=source-controller,helm-controller,kustomize-controller";
    let mut documents =
        yaml_documents(&actor.flux(&["install", "--export", components]).await.ok().stdout);
    // The flux CLI's CRDs are older than the controllers, and the other two only concern pods.
    let left_out = ["CustomResourceDefinition", "NetworkPolicy", "ResourceQuota"];
    documents.retain(|document| !left_out.contains(&text(&document["kind"])));

    // No pod runs, but helmfence reads these controllers' versions from their Deployments.
    for name in ["helm-controller", "kustomize-controller"] {
        let is_it = |it: &&mut Value| it["kind"] == "Deployment" && it["metadata"]["name"] == name;
        let deployment = documents.iter_mut().find(is_it).expect("Flux has that controller");
        let version = tools::controller_version(name).map(|it| it.to_string()).join(".");
        deployment["spec"]["template"]["spec"]["containers"][0]["image"] =
            format!("fluxcd/{name}:v{version}").into();
    }

    for mut crd in yaml_documents(&tools::flux_crds()) {
        // `flux uninstall` goes by these.
        crd["metadata"]["labels"] = json!({"app.kubernetes.io/part-of": "flux", "app.kubernetes.io/instance": "flux-system"});
        documents.push(crd);
    }
    documents
}
