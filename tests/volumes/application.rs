//! The release `db` of a chart that generates its password, in a repository that Flux applies.

use helmfence_harness::{Data, HelmRelease, Run, eventually};
use serde_json::{Value, json};

use super::fixture::*;
use crate::flux::kustomize::fleet::{Fleet, is_ready, with};
use crate::secrets::fixture::{assert_no_value, copy_of, until_metric};

pub struct App<'a> {
    pub fleet: Fleet<'a>,
}

/// What the application needs in order to be itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Contents {
    pub files: Vec<Data>,
    pub password: Value,
}

pub const SET_OF_THREE: [&str; 3] = ["data-db-0", "data-db-1", "data-db-2"];

impl App<'static> {
    pub async fn new() -> Self {
        Self::on(shared().await).await
    }
}

impl<'a> App<'a> {
    pub async fn on(it: Fixture<'a>) -> Self {
        until_metric(it.guard, "secret_watch_up", 1.0).await;
        Self { fleet: Fleet::on(it).await }
    }

    pub fn it(&self) -> &Fixture<'a> {
        &self.fleet.it
    }

    pub fn release(&self, name: &str, values: Value) -> Value {
        let release = HelmRelease::new(&self.it().ns, name).chart("ledger", "1.0.0");
        release.values(values).without_waiting().build()
    }

    pub async fn deploy(&self, objects: &[Value]) {
        let objects = objects.iter().cloned().chain([self.fleet.settings("root")]);
        self.fleet.deploy(&vec![("root", objects.collect())]).await;
    }

    pub async fn deploy_db(&self, values: Value) {
        self.deploy(&[self.release("db", values)]).await;
    }

    /// Removes `db` from Git, and waits until its Secret is kept.
    pub async fn prune_db(&self) {
        let secret = self.secret("db-auth").await;
        self.prune(&self.release("db", json!({}))).await;
        self.until_copied(&secret).await;
    }

    /// Empties the repository while nothing is protected.
    pub async fn prune(&self, object: &Value) {
        label_protect(self.it(), Some("false")).await;
        self.deploy(&[]).await;
        self.fleet.gone(object).await;
        label_protect(self.it(), None).await;
    }

    pub async fn until_copied(&self, secret: &Value) {
        self.fleet
            .until(&copy_of(secret), "it is kept", |copy| copy["data"] == secret["data"])
            .await;
    }

    pub fn object(&self, kind: &str, name: &str) -> Value {
        let object = json!({"apiVersion": "v1", "kind": kind, "metadata": {"namespace": self.it().ns, "name": name}});
        if kind == "StatefulSet" { with(object, json!({"apiVersion": "apps/v1"})) } else { object }
    }

    pub async fn secret(&self, name: &str) -> Value {
        self.fleet
            .until(&self.object("Secret", name), "it is there", |it| it["data"].is_object())
            .await
    }

    /// Afterwards the volumes are plainly older than whatever the test does next.
    pub async fn contents(&self, claims: &[&str], secret: &str) -> Contents {
        let mut files = Vec::new();
        for claim in claims {
            let what = format!("claim {claim} is there");
            files.push(eventually(&what, || self.it().claim_in(&self.it().ns, claim)).await);
        }
        until_next_second().await;
        Contents { files, password: self.secret(secret).await["data"]["password"].take() }
    }

    pub async fn until_kept(&self, contents: &Contents) {
        for file in &contents.files {
            kept(self.it(), file).await;
        }
    }

    /// No output of a command may have a Secret's value.
    pub async fn run(&self, line: &str) -> Run {
        let run = self.it().run(line).await;
        assert_no_value(line, &run.to_string());
        run
    }

    /// The commands that `status` advises.
    pub async fn advice(&self) -> Vec<String> {
        let status = self.run("status").await.ok().stderr;
        let advised = |line: &str| {
            let command = line.trim().strip_prefix("If this was an accident: ");
            command.or(line.trim().strip_prefix("To finish it: ")).map(str::to_owned)
        };
        status.lines().filter_map(advised).collect()
    }

    /// Pastes the one command that `status` advises. Afterwards it must advise nothing.
    pub async fn follow_advice(&self) -> Run {
        let advice = self.advice().await;
        assert_eq!(advice.len(), 1, "{advice:?}");
        let run = self.it().admin.shell(&format!("{} --yes --timeout 1m", advice[0])).await.ok();
        assert_no_value("the restore", &run.to_string());
        self.assert_settled().await;
        run
    }

    /// Nothing is advised, held, or marked as a restore's.
    pub async fn assert_settled(&self) {
        assert_eq!(self.advice().await, [""; 0]);
        let kinds = "helmreleases,kustomizations,persistentvolumeclaims,secrets";
        let all = self
            .it()
            .admin
            .kubectl(&["get", kinds, "-n", &self.it().ns, "-o", "json"])
            .await
            .ok()
            .stdout;
        for mark in [
            "\"helmfence.dev/restore\"",
            "hold.helmfence.dev/restore",
            "driftDetection\": \"disabled",
        ] {
            assert!(!all.contains(mark), "{mark} is left");
        }
        self.fleet.until(&self.fleet.ks("root"), "it is Ready", is_ready).await;
    }

    /// Deletes a member's claim and its pod, as one does to rebuild a replica.
    pub async fn delete_member(&self, ordinal: usize) {
        let admin = &self.it().admin;
        let pod = self.object("Pod", &format!("db-{ordinal}"));
        self.fleet.until(&pod, "it is there", |it| it["spec"].is_object()).await;
        admin
            .delete_object(&self.object("PersistentVolumeClaim", &format!("data-db-{ordinal}")))
            .await
            .ok();
        admin.delete_object(&pod).await.ok();
    }
}
