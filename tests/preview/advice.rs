//! Merges a change, pastes the command that `preview` has suggested, and looks for the data.

use helmfence_harness::{Data, HelmRelease, Run, eventually, helm_repository, volume_claim};
use serde_json::{Value, json};

use crate::flux::kustomize::fleet::{Fleet, is_ready, retries_prunes};
use crate::preview::fixture::*;
use crate::volumes::fixture::kept;

/// A cluster under the default policy, and a checkout that has what it has.
struct User {
    fleet: Fleet<'static>,
    checkout: Checkout,
}

impl User {
    async fn with(release: impl Fn(&str) -> HelmRelease) -> Self {
        let it = Self { fleet: Fleet::new().await, checkout: Checkout::empty() };
        it.checkout.shell("git init -q").await.ok();
        it.checkout.put("root/root.yaml", &[it.fleet.ks("root"), helm_repository()]);
        it.deploy(release(it.ns())).await;
        it
    }

    fn ns(&self) -> &str {
        &self.fleet.it.ns
    }

    async fn preview(&self, release: &HelmRelease) -> Run {
        self.checkout.put("root/db.yaml", &[release.clone().build()]);
        let kubeconfig = self.fleet.it.admin.kubeconfig().display();
        let line = format!("helmfence preview root --base HEAD --live --kubeconfig {kubeconfig}");
        self.checkout.shell(&line).await
    }

    async fn merge(&self, release: HelmRelease) -> Value {
        let objects = vec![release.build()];
        self.checkout.put("root/db.yaml", &objects);
        self.checkout.commit().await;
        self.fleet.push(&vec![("root", objects.clone())]).await;
        objects[0].clone()
    }

    async fn deploy(&self, release: HelmRelease) {
        let wanted = self.merge(release).await;
        let is_done = |it: &Value| {
            let is_applied = |field| it["spec"][field] == wanted["spec"][field];
            is_applied("values")
                && it["spec"]["chart"]["spec"]["version"]
                    == wanted["spec"]["chart"]["spec"]["version"]
                && it["status"]["observedGeneration"] == it["metadata"]["generation"]
                && is_ready(it)
        };
        self.fleet.until(&wanted, "Flux has installed it", is_done).await;
    }

    /// Runs the report's command that begins with these words.
    async fn paste(&self, report: &Run, words: &str) {
        let start = report.stdout.find(words).unwrap_or_else(|| panic!("{report}"));
        let command = report.stdout[start..].split(['\n', '`']).next().unwrap();
        self.fleet.it.admin.shell(&format!("{command} --yes")).await.ok();
    }

    async fn file_in(&self, claim: &str) -> Data {
        eventually("the claim is there", || self.fleet.it.claim_in(self.ns(), claim)).await
    }

    async fn password_in(&self, secret: &str) -> Value {
        let metadata = json!({"namespace": self.ns(), "name": secret});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
        self.fleet.it.admin.get_object(&secret).await.ok()["data"]["password"].take()
    }
}

fn notes_in(ns: &str, version: &str) -> HelmRelease {
    let values = json!({"class": "standard", "persistence": {"config": {"size": "1Gi"}}});
    HelmRelease::new(ns, "db").chart("notes", version).values(values).without_waiting()
}

fn vault(ns: &str, name: &str) -> HelmRelease {
    HelmRelease::new(ns, name).chart("vault", "1.0.0").without_waiting()
}

#[tokio::test]
async fn the_advice_for_a_renamed_claim_brings_its_file_back() {
    let it = User::with(|ns| notes_in(ns, "1.0.0")).await;
    let file = it.file_in("db").await;
    let report = it.preview(&notes_in(it.ns(), "2.0.0")).await;
    it.deploy(notes_in(it.ns(), "2.0.0")).await;
    kept(&it.fleet.it, &file).await;
    it.paste(&report, "helmfence restore").await;
    assert_eq!(it.file_in("db-config").await, file);
}

#[tokio::test]
async fn the_advice_for_the_revert_of_a_renamed_claim_brings_the_first_file_back() {
    let it = User::with(|ns| notes_in(ns, "1.0.0")).await;
    let file = it.file_in("db").await;
    it.deploy(notes_in(it.ns(), "2.0.0")).await;
    let empty = it.file_in("db-config").await;
    let report = it.preview(&notes_in(it.ns(), "1.0.0")).await;
    it.deploy(notes_in(it.ns(), "1.0.0")).await;
    kept(&it.fleet.it, &empty).await;
    it.paste(&report, "helmfence restore").await;
    assert_eq!(it.file_in("db").await, file);
}

#[tokio::test]
async fn the_advice_for_a_renamed_release_moves_its_file_and_its_password() {
    let it = User::with(|ns| vault(ns, "db")).await;
    let (file, password) = (it.file_in("db").await, it.password_in("db").await);
    let report = it.preview(&vault(it.ns(), "postgres")).await;
    assert_eq!(report.code, 1, "{report}");
    it.deploy(vault(it.ns(), "postgres")).await;
    it.paste(&report, "helmfence move").await;
    assert_eq!((it.file_in("postgres").await, it.password_in("postgres").await), (file, password));
}

#[tokio::test]
async fn a_release_that_keeps_its_names_passes_and_the_last_line_finishes_the_rename() {
    let it = User::with(|ns| vault(ns, "db")).await;
    let file = it.file_in("db").await;
    let renamed = vault(it.ns(), "postgres").spec("releaseName", "db");
    let report = it.preview(&renamed).await;
    // A Flux that forgets a refused prune would not say that the rename is unfinished.
    assert_eq!(report.code, i32::from(!retries_prunes()), "{report}");
    it.deploy(renamed).await;
    it.paste(&report, "helmfence abandon").await;
    it.fleet.ready(&it.fleet.ks("root")).await;
    assert_eq!(it.file_in("db").await, file);
}

#[tokio::test]
async fn the_advice_for_a_dropped_secret_brings_its_password_back() {
    let it = User::with(|ns| vault(ns, "db")).await;
    let (_, password) = (it.file_in("db").await, it.password_in("db").await);
    let without = vault(it.ns(), "db").values(json!({"existingSecret": "db"}));
    let report = it.preview(&without).await;
    it.deploy(without).await;
    eventually("helmfence has a copy", || async {
        let line = format!("helmfence restore db -n {} --dry-run", it.ns());
        it.fleet.it.admin.shell(&line).await.stdout.contains("Secret")
    })
    .await;
    it.paste(&report, "helmfence restore").await;
    assert_eq!(it.password_in("db").await, password);
}

#[tokio::test]
async fn the_advice_for_a_renamed_stateful_set_moves_its_file() {
    let named = |ns: &str, name: &str| {
        let labels = json!({"app": "db"});
        let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "db", "image": "db"}]}});
        let spec = json!({"selector": {"matchLabels": labels}, "template": pod, "volumeClaimTemplates": [volume_claim("data")]});
        let set = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": name}, "spec": spec});
        HelmRelease::new(ns, "db").object(set)
    };
    let it = User::with(|ns| named(ns, "db")).await;
    let file = it.file_in("data-db-0").await;
    let report = it.preview(&named(it.ns(), "db-primary")).await;
    it.deploy(named(it.ns(), "db-primary")).await;
    it.file_in("data-db-primary-0").await;
    it.paste(&report, "helmfence volume move").await;
    assert_eq!(it.file_in("data-db-primary-0").await, file);
}
