//! The node, with Flux as `flux bootstrap` leaves it: the root Kustomization applies Flux and itself.
//!
//! ```text
//! flux-system ─┬─ Flux's components, its source and itself
//!              ├─ infra ── helmfence
//!              └─ apps
//! ```

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Result, ensure};
use helmfence_harness::{
    Actor, ENTRIES, GitServer, HelmRelease, Run, condition, eventually, is_observed, repository,
    yaml_documents,
};
use serde_json::{Value, json};

use crate::tree::Tree;

/// Where pods reach the servers that a test starts on loopback.
pub const NODE: Ipv4Addr = Ipv4Addr::new(10, 244, 0, 1);

/// The `kustomization.yaml` of the entry folder.
pub const ENTRY: &str = "cluster/kustomization.yaml";
pub const HELMFENCE: &str = "infra/helmfence.yaml";

pub struct Cluster {
    pub admin: Actor,
    git: GitServer,
    /// The user's clone of helmfence, which has the chart.
    clone: GitServer,
}

/// A build of helmfence that the node has an image of.
#[derive(Clone, Copy)]
pub struct Version(pub &'static str);

impl Version {
    pub const NEW: Self = Self("new");

    pub fn program(self) -> PathBuf {
        self.folder().join("helmfence")
    }

    fn folder(self) -> PathBuf {
        Path::new(&env::var_os("HELMFENCE_TEST_BUILDS").expect("run make e2e")).join(self.0)
    }

    fn manifests(self) -> PathBuf {
        let root = if self.0 == Self::NEW.0 { repository() } else { self.folder() };
        root.join("manifests")
    }

    fn read(self, file: &str) -> String {
        fs::read_to_string(self.manifests().join(file)).unwrap()
    }

    /// The shipped `install.yaml`, with the image that its user has pushed.
    pub fn install_yaml(self) -> String {
        let image = format!("\"helmfence:{}\"", env!("CARGO_PKG_VERSION"));
        self.read("install.yaml").replace(&image, &format!("localhost/helmfence:{}", self.0))
    }
}

impl Cluster {
    /// Starts Flux. Git has nothing yet.
    pub async fn start() -> Self {
        let kubeconfig = PathBuf::from(env::var_os("KUBECONFIG").expect("run make e2e"));
        let admin = Actor::with_kubeconfig("admin", &kubeconfig).await;
        let cluster =
            Self { admin, git: GitServer::start().await, clone: GitServer::start().await };
        cluster.offer_chart(Version::NEW).await;
        cluster
    }

    /// Commits this version's chart to the user's clone.
    pub async fn offer_chart(&self, version: Version) {
        let chart = version.manifests().join("helmfence");
        self.clone
            .commit(&Tree::default().with_folder("manifests/helmfence", &chart).files())
            .await;
    }

    /// The shipped `flux.yaml`, with its two addresses set: the source, and the HelmRelease.
    pub fn flux_yaml(&self, version: Version) -> [Value; 2] {
        let [mut source, mut release] =
            yaml_documents(&version.read("flux.yaml")).try_into().unwrap();
        source["spec"]["url"] = self.clone.url(NODE).into();
        source["spec"]["interval"] = "5s".into();
        release["spec"]["values"]["image"] =
            json!({"repository": "localhost/helmfence", "tag": version.0});
        [source, release]
    }

    /// Flux and the three Kustomizations, with helmfence from `flux.yaml` and no application.
    pub async fn tree(&self) -> Tree {
        let tree = Tree::default()
            .with_text(ENTRY, "resources: [components.yaml, sync.yaml]\n")
            .with_objects("cluster/components.yaml", &self.flux_components().await)
            .with_objects(HELMFENCE, &self.flux_yaml(Version::NEW))
            .with_objects("apps/namespace.yaml", &[namespace("apps")]);
        self.with_kustomizations(tree, ["flux-system", "infra", "apps"])
    }

    /// Gives the root and the two below it these names.
    pub fn with_kustomizations(&self, tree: Tree, [root, infra, apps]: [&str; 3]) -> Tree {
        let source = json!({
            "apiVersion": "source.toolkit.fluxcd.io/v1",
            "kind": "GitRepository",
            "metadata": {"namespace": "flux-system", "name": "flux-system"},
            "spec": {"interval": "3s", "url": self.git.url(NODE), "ref": {"branch": "main"}},
        });
        let mut infra = kustomization(infra, "infra");
        infra["metadata"]["annotations"]["helmfence.dev/allow-delete"] = "*".into();
        tree.with_objects(
            "cluster/sync.yaml",
            &[source, kustomization(root, "cluster"), infra, kustomization(apps, "apps")],
        )
    }

    /// What `flux install` would apply, with the pinned controllers and their CRDs.
    async fn flux_components(&self) -> Vec<Value> {
        let exported = self.admin.flux(&["install", "--export"]).await.ok().stdout;
        let mut objects = yaml_documents(&exported);
        objects.retain(|object| object["kind"] != "CustomResourceDefinition");
        let crds = fs::read_to_string(repository().join(".tools/flux/crds.yaml")).unwrap();
        for mut crd in yaml_documents(&crds) {
            crd["metadata"]["labels"] = objects[0]["metadata"]["labels"].clone();
            objects.push(crd);
        }
        for deployment in objects.iter_mut().filter(|object| object["kind"] == "Deployment") {
            let image = format!("localhost/{}:latest", text(&deployment["metadata"]["name"]));
            deployment["spec"]["template"]["spec"]["containers"][0]["image"] = image.into();
        }
        objects
    }

    /// Commits the tree and applies Flux by hand, as `flux bootstrap` does. Then waits for all of it.
    pub async fn bootstrap(&self, tree: &Tree) {
        let revision = self.push(tree).await;
        for file in ["cluster/components.yaml", "cluster/sync.yaml"] {
            eventually(&format!("{file} is applied"), || self.apply(tree.text(file))).await;
        }
        self.settle(&revision).await;
        eventually("helmfence answers", || self.probe()).await;
    }

    pub async fn apply(&self, manifests: &str) -> Result<()> {
        let args = ["apply", "--server-side", "-f", "-"];
        let run = self.admin.run_with_stdin("kubectl", &args, manifests).await;
        ensure!(run.code == 0, "{run}");
        Ok(())
    }

    /// Gives the revision at once.
    pub async fn push(&self, tree: &Tree) -> String {
        self.git.commit(&tree.files()).await
    }

    /// Commits, and types no command.
    pub async fn deploy(&self, tree: &Tree) {
        self.settle(&self.push(tree).await).await;
    }

    /// Waits until every Kustomization has applied the revision, all of Flux is Ready, and nothing is Terminating.
    async fn settle(&self, revision: &str) {
        eventually("Flux is Ready", || async {
            let kinds = "kustomizations,helmreleases,namespaces,persistentvolumeclaims";
            let objects = self.list(kinds).await?;
            for object in &objects {
                let (kind, metadata) = (text(&object["kind"]), &object["metadata"]);
                let name = format!("{kind} {}", metadata["name"]);
                ensure!(metadata["deletionTimestamp"].is_null(), "{name} is Terminating");
                if ["Kustomization", "HelmRelease"].contains(&kind) {
                    let ready = condition(object, "Ready");
                    ensure!(is_observed(object) && ready["status"] == "True", "{name}: {ready}");
                }
                let applied = &object["status"]["lastAppliedRevision"];
                ensure!(kind != "Kustomization" || applied == revision, "{name} is at {applied}");
            }
            let count = objects.iter().filter(|object| object["kind"] == "Kustomization").count();
            ensure!(count == 3, "there are {count} Kustomizations");
            Ok(())
        })
        .await;
    }

    /// In all namespaces.
    pub async fn list(&self, kinds: &str) -> Result<Vec<Value>> {
        let run = self.admin.kubectl(&["get", kinds, "-A", "-o", "json"]).await;
        ensure!(run.code == 0, "{run}");
        Ok(serde_json::from_value(run.json()["items"].take())?)
    }

    /// Whether the API server reaches helmfence through all its entries.
    pub async fn probe(&self) -> Result<()> {
        let probe = HelmRelease::new("default", "helmfence-probe").build();
        let reply = self.admin.create(&probe).dry_run().try_send().await?;
        ensure!(ENTRIES.iter().all(|entry| reply.warns(entry)), "{reply}");
        Ok(())
    }

    /// Runs a line in a shell, and shows it with its output.
    pub async fn type_in(&self, line: &str) -> Run {
        let run = self.admin.shell(line).await;
        println!("$ {line}\n{}{}", run.stdout, run.stderr);
        run
    }

    /// Runs the one command that `status` advises, and gives its output. Afterwards nothing is advised.
    pub async fn follow_status(&self) -> Run {
        let command = eventually("status advises one command", || async {
            match &self.advised().await[..] {
                [only] => Ok(only.clone()),
                all => Err(format!("{all:?}")),
            }
        })
        .await;
        self.type_in("helmfence status -A").await;
        let run = self.type_in(&format!("{command} --yes")).await.ok();
        assert_eq!(self.advised().await, [""; 0]);
        run
    }

    /// The restores that `status` advises.
    pub async fn advised(&self) -> Vec<String> {
        let status = self.admin.shell("helmfence status -A").await.ok().stderr;
        let commands =
            status.lines().filter_map(|line| line.split_once("If this was an accident: "));
        commands.map(|(_, command)| command.to_owned()).collect()
    }

    /// Repeats a line until its output has these words.
    pub async fn wait_for(&self, line: &str, words: &str) {
        eventually(&format!("`{line}` says {words:?}"), || async {
            let run = self.admin.shell(line).await;
            if run.to_string().contains(words) { Ok(()) } else { Err(run) }
        })
        .await;
    }
}

fn kustomization(name: &str, folder: &str) -> Value {
    let spec = json!({
        "interval": "10m",
        "retryInterval": "15s",
        "path": format!("./{folder}"),
        "prune": true,
        "sourceRef": {"kind": "GitRepository", "name": "flux-system"},
    });
    let mut kustomization = helmfence_harness::kustomization("flux-system", name);
    kustomization["spec"] = spec;
    kustomization
}

pub fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

/// A HelmRelease in `apps`, of a chart in the folder `charts` of the same repository.
pub fn release(name: &str, chart: &str, values: Value) -> Value {
    let source =
        json!({"kind": "GitRepository", "name": "flux-system", "namespace": "flux-system"});
    json!({
        "apiVersion": "helm.toolkit.fluxcd.io/v2",
        "kind": "HelmRelease",
        "metadata": {"namespace": "apps", "name": name},
        "spec": {
            "interval": "10m",
            "chart": {"spec": {"chart": format!("./charts/{chart}"), "sourceRef": source}},
            "values": values,
        },
    })
}

pub fn with_chart(tree: Tree, name: &str) -> Tree {
    tree.with_folder(&format!("charts/{name}"), &repository().join("tests/e2e/charts").join(name))
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The command in the line that reads "To PURPOSE…: COMMAND".
pub fn advice<'a>(output: &'a str, purpose: &str) -> &'a str {
    let (_, rest) = output.split_once(&format!("To {purpose}")).expect(output);
    let (_, command) = rest.split_once(": ").expect(output);
    command.lines().next().expect(output)
}
