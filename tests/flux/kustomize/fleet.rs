//! A repository whose Kustomization `root` applies everything else, with both controllers running.

use helmfence_harness::{
    Background, Data, HelmRelease, KustomizeController, Reply, Repository, condition, eventually,
    is_observed, kustomization,
};
use serde_json::{Value, json};

use crate::flux::fixture::*;

pub const PROTECT: &str = "helmfence.dev/protect";

/// Folders, each with its objects.
pub type Tree = Vec<(&'static str, Vec<Value>)>;

pub struct Fleet<'a> {
    pub it: Fixture<'a>,
    pub git: Repository,
    controller: KustomizeController,
    _flux: Background,
}

impl Fleet<'static> {
    pub async fn labelled() -> Self {
        Self::on(Fixture::labelled().await).await
    }

    pub async fn new() -> Self {
        Self::on(Fixture::new().await).await
    }
}

impl<'a> Fleet<'a> {
    pub async fn on(it: Fixture<'a>) -> Self {
        let controller = KustomizeController::start(it.plane, &it.ns).await;
        let git = Repository::create(it.plane, &it.ns).await;
        git.kustomization("root").await;
        Self { _flux: it.flux.run(&it.ns).await, it, git, controller }
    }

    pub fn ks(&self, name: &str) -> Value {
        kustomization(&self.it.ns, name)
    }

    /// With a volume claim of the same name.
    pub fn release(&self, name: &str) -> HelmRelease {
        HelmRelease::new(&self.it.ns, name).claim(name)
    }

    /// Of one of the default policy's stateful kinds.
    pub fn database(&self, name: &str) -> Value {
        let metadata = json!({"namespace": self.it.ns, "name": name});
        json!({"apiVersion": "postgresql.cnpg.io/v1", "kind": "Cluster", "metadata": metadata, "spec": {"engine": "postgres"}})
    }

    pub fn claim(&self, name: &str) -> Value {
        with(helmfence_harness::volume_claim(name), json!({"metadata": {"namespace": self.it.ns}}))
    }

    /// Panics where one is gone or going.
    pub async fn uids(&self, objects: &[Value]) -> Vec<Value> {
        let mut uids = Vec::new();
        for object in objects {
            let mut metadata = self.it.admin.get_object(object).await.ok()["metadata"].take();
            assert!(metadata["deletionTimestamp"].is_null(), "{metadata}");
            uids.push(metadata["uid"].take());
        }
        uids
    }

    /// How often helmfence has refused a write in a namespace.
    pub fn refusals(&self, namespace: &str) -> usize {
        self.it
            .guard
            .records()
            .iter()
            .filter(|it| it["namespace"] == namespace && it["verdict"] == "denied")
            .count()
    }

    /// Waits until it reports a refusal of that object's delete, and gives its message.
    pub async fn refused(&self, parent: &Value, object: &Value) -> String {
        let names = |line: &str| {
            line.contains(&format!("] {} ", text(&object["kind"])))
                && line.contains(&format!("{} ", text(&object["metadata"]["name"])))
        };
        let message = |it: &Value| text(&condition(it, "Ready")["message"]).to_owned();
        message(&self.until(parent, "it is refused", |it| message(it).lines().any(names)).await)
    }

    /// Keeps a folder from being empty.
    pub fn settings(&self, name: &str) -> Value {
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": self.it.ns, "name": format!("{name}-settings")}})
    }

    /// The protected `db` and its unprotected `twin`, each after the same edit.
    pub fn pair(&self, edit: impl Fn(HelmRelease, &str) -> HelmRelease) -> Vec<Value> {
        let db = edit(self.release("db").label(PROTECT, "true"), "db");
        vec![db.build(), edit(self.release("twin"), "twin").build(), self.settings("apps")]
    }

    /// Three levels of Kustomizations, and a parent chart. `apps` waits for `infra`.
    ///
    /// ```text
    /// root ─┬─ infra ── operator
    ///       └─ apps ─┬─ data ── db
    ///                └─ parent ── child
    /// ```
    pub fn stack(&self) -> Tree {
        let apps = with(self.ks("apps"), json!({"spec": {"dependsOn": [{"name": "infra"}]}}));
        let parent = HelmRelease::new(&self.it.ns, "parent").object(self.release("child").build());
        vec![
            ("root", vec![self.ks("infra"), apps, self.settings("root")]),
            ("infra", vec![HelmRelease::new(&self.it.ns, "operator").build()]),
            ("apps", vec![self.ks("data"), parent.build(), self.settings("apps")]),
            ("data", vec![self.release("db").build(), self.settings("data")]),
        ]
    }

    pub async fn with_stack(self) -> Self {
        self.deploy(&self.stack()).await;
        self.ready(&self.release("child").build()).await;
        self
    }

    /// Gives the revision at once.
    pub async fn push(&self, tree: &Tree) -> String {
        self.git
            .commit(&Vec::from_iter(tree.iter().map(|(name, objects)| (*name, &objects[..]))))
            .await
    }

    /// Waits until each folder's Kustomization has tried the commit.
    pub async fn commit(&self, tree: &Tree) {
        let revision = self.push(tree).await;
        for (name, _) in tree {
            self.until(&self.ks(name), "it has tried the commit", |it| {
                // Flux writes the conditions first, and the inventory with the rest of the status.
                let field = match text(&condition(it, "Ready")["status"]) {
                    "True" => "lastAppliedRevision",
                    "False" => "lastAttemptedRevision",
                    _ => return false,
                };
                it["status"][field] == *revision
            })
            .await;
        }
    }

    /// Waits until everything in the commit is Ready, with no command typed.
    pub async fn deploy(&self, tree: &Tree) {
        let revision = self.push(tree).await;
        for (name, objects) in tree {
            self.until(&self.ks(name), "it has applied the commit", |it| {
                it["status"]["lastAppliedRevision"] == *revision && is_ready(it)
            })
            .await;
            for release in objects.iter().filter(|it| it["kind"] == "HelmRelease") {
                self.ready(release).await;
            }
        }
    }

    /// Gives the root this `allow-delete`, with no commit.
    pub async fn allow(&self, entries: &str) -> Reply {
        self.it.admin.patch_object(&self.ks("root"), &allowing(json!({}), entries)).await
    }

    /// A dry run of the delete, by the controller that delivers the object.
    pub async fn delete_as_flux(&self, object: &Value) -> Reply {
        let labels = self.it.admin.get_object(object).await.ok()["metadata"]["labels"].take();
        let is_in_chart = labels["helm.toolkit.fluxcd.io/name"].is_string();
        let name = if is_in_chart { "helm-controller" } else { "kustomize-controller" };
        self.it
            .plane
            .service_account("flux-system", name)
            .await
            .delete_object(object)
            .dry_run()
            .await
    }

    pub async fn ready(&self, object: &Value) -> Value {
        self.until(object, "it is Ready", is_ready).await
    }

    pub async fn until(&self, object: &Value, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("{}: {what}", object["metadata"]["name"]), || async {
            let now = self.it.admin.get_object(object).await.body;
            if holds(&now) {
                Ok(now)
            } else {
                Err(format!("{} {}", now["metadata"], now["status"]))
            }
        })
        .await
    }

    pub async fn gone(&self, object: &Value) {
        self.until(object, "it is gone", |it| it["code"] == 404).await;
    }

    pub async fn exists(&self, object: &Value) -> bool {
        self.it.admin.get_object(object).await.is_ok()
    }

    pub async fn reconcile(&self, name: &str) -> Value {
        self.controller.reconcile(&self.ks(name)).await
    }

    /// The uid of a release's HelmRelease, and the file in its volume.
    pub async fn state(&self, namespace: &str, name: &str) -> (Option<String>, Option<Data>) {
        let metadata = self.it.admin.get((namespace, name)).await.body["metadata"].take();
        let live = metadata["uid"].as_str().filter(|_| metadata["deletionTimestamp"].is_null());
        (live.map(String::from), self.it.claim_in(namespace, name).await)
    }

    pub async fn claim_goes(&self, namespace: &str, name: &str, data: &Option<Data>) {
        assert!(data.is_some());
        eventually(&format!("the claim {name} goes"), || async {
            self.it.claim_in(namespace, name).await != *data
        })
        .await;
    }

    pub async fn record(&self, namespace: &str, name: &str, rule: &str, verdict: &str) -> Value {
        let matches = |it: &Value| {
            it["verdict"] == verdict && it["rules"].as_array().unwrap().contains(&json!(rule))
        };
        self.it.guard.wait_for_record(namespace, name, matches).await
    }

    /// Repeats a command until it says these words. Between two tries, a Kustomization shows no failure.
    pub async fn says(&self, line: &str, words: &str) -> helmfence_harness::Run {
        eventually(&format!("`{line}` says {words:?}"), || async {
            let run = self.it.run(line).await;
            if run.to_string().contains(words) { Ok(run) } else { Err(run) }
        })
        .await
    }
}

/// An older kustomize-controller fails a prune once, and then forgets the object.
pub fn retries_prunes() -> bool {
    helmfence_harness::controller_version("kustomize-controller") >= [1, 9, 0]
}

pub fn is_ready(object: &Value) -> bool {
    is_observed(object)
        && condition(object, "Ready")["status"] == "True"
        && object["metadata"]["deletionTimestamp"].is_null()
}

pub fn with(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

pub fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

pub fn allowing(kustomization: Value, entries: &str) -> Value {
    with(
        kustomization,
        json!({"metadata": {"annotations": {"helmfence.dev/allow-delete": entries}}}),
    )
}
