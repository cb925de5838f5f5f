//! Puts each kind of admission in front of a namespace of its own, on one API server.

use base64::prelude::{BASE64_STANDARD, Engine};
use helmfence_harness::{
    ControlPlane, FLUX_FINALIZER, Guard, HelmRelease, eventually, yaml_documents,
};
use serde_json::{Value, json};

use crate::common::create_installed;
use crate::load::{Kind, Server};

/// Also the names of their namespaces.
pub const PEERS: [&str; 4] = ["helmfence", "opa", "cel", "none"];
pub const FENCE: &str = "flux-plunger.cozystack.io/uninstall-fence";
/// OPA stamps the suspensions of a release with this label, and does not validate it.
pub const STAMPED_BY_OPA: &str = "stamped-by-opa";
pub const ALL_CORES: &str = "0,1";

fn only(namespace: &str) -> Value {
    json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}})
}

fn webhook(guard: &Guard, namespace: &str, url: String) -> Value {
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": namespace},
        "webhooks": [{
            "name": format!("{namespace}.example.com"),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "namespaceSelector": only(namespace),
            "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(guard.ca_pem())},
            "rules": [{"apiGroups": ["helm.toolkit.fluxcd.io"], "apiVersions": ["v2"], "resources": ["helmreleases"], "operations": ["UPDATE"]}],
        }],
    })
}

/// Gives the running OPA.
pub async fn register(guard: &Guard) -> Server {
    let (plane, admin) = (guard.plane(), guard.plane().admin());
    for namespace in PEERS {
        plane.ensure_namespace(namespace).await;
    }
    for (kind, entries) in
        [("validatingwebhookconfiguration", 2), ("mutatingwebhookconfiguration", 1)]
    {
        let narrow = |index| json!({"op": "add", "path": format!("/webhooks/{index}/namespaceSelector"), "value": only("helmfence")});
        let patch = Value::from_iter((0..entries).map(narrow)).to_string();
        admin.kubectl(&["patch", kind, "helmfence", "--type=json", "-p", &patch]).await.ok();
    }
    let opa = Server::start(Kind::Opa, guard, ALL_CORES).await;
    let mut validating = webhook(guard, "opa", opa.url());
    let mut mutating = webhook(guard, "opa", format!("{}/v0/data/stamp/answer", opa.url()));
    mutating["kind"] = "MutatingWebhookConfiguration".into();
    for (configuration, operator) in [(&mut validating, "DoesNotExist"), (&mut mutating, "Exists")]
    {
        configuration["webhooks"][0]["objectSelector"] =
            json!({"matchExpressions": [{"key": STAMPED_BY_OPA, "operator": operator}]});
    }
    plane.apply_all(&[validating, mutating]).await;
    plane.apply_all(&yaml_documents(include_str!("policy.yaml"))).await;
    opa
}

/// Every rule that refuses by default, and writes that none refuses.
pub async fn check_verdicts(plane: &ControlPlane) {
    let (admin, writer) = (plane.admin(), plane.user("alice"));
    let finalizers = |list: &[&str]| json!({"metadata": {"finalizers": list}});
    let suspend = |value: bool| json!({"spec": {"suspend": value}});
    let cases = [
        (&["flux-plunger"][..], false, finalizers(&[FLUX_FINALIZER]), Some("fence-removed")),
        (&[], true, finalizers(&[]), Some("flux-finalizer-removed")),
        (&[], true, suspend(true), Some("suspended-during-uninstall")),
        (&["flux-plunger", "backup"], false, suspend(false), Some("suspension-shared")),
        (
            &["flux-plunger"],
            false,
            json!({"metadata": {"managedFields": [{}]}}),
            Some("holders-erased"),
        ),
        (&["backup"], true, suspend(false), Some("resumed-into-uninstall")),
        (&["helmfence-hold/freeze"], false, suspend(false), Some("hold-lifted")),
        (&["flux-plunger"], true, suspend(false), None),
        (&["backup", "other"], false, suspend(false), None),
        (&[], false, finalizers(&[]), None),
        (&[], false, suspend(true), None),
    ];
    for (index, (holders, is_deleted, patch, rule)) in cases.iter().enumerate() {
        for peer in PEERS {
            let name = format!("case-{index}");
            let release = create_installed(&admin, HelmRelease::new(peer, &name), "git").await;
            for holder in *holders {
                let share = HelmRelease::partial(peer, &name).suspend(true);
                let share = if *holder == "flux-plunger" { share.finalizer(FENCE) } else { share };
                admin.apply(&share.build(), holder).await.ok();
            }
            if *is_deleted {
                admin.delete(&release).await.ok();
            }
            eventually(&format!("{peer} gives {rule:?} in case {index}"), || async {
                let reply = writer.merge_patch(&release, patch.clone()).dry_run().await;
                let is_expected = match rule.filter(|_| peer != "none") {
                    Some(rule) => !reply.is_ok() && reply.message().contains(rule),
                    None => reply.is_ok(),
                };
                is_expected.then_some(()).ok_or(reply.to_string())
            })
            .await;
        }
    }
}
