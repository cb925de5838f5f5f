//! Holds and decisions on a release that one Kustomization applies.

use helmfence_harness::{
    HelmRelease, KustomizeController, Repository, Scratch, condition, eventually, metric_sum,
};
use serde_json::{Value, json};

use crate::flux::fixture::*;

struct GitOps {
    controller: KustomizeController,
    git: Repository,
    apps: Value,
}

impl GitOps {
    /// Applies `db` from Git, and installs it.
    async fn start(it: &Fixture<'_>, db: HelmRelease) -> (Self, Value) {
        let controller = KustomizeController::start(it.plane, &it.ns).await;
        let git = Repository::create(it.plane, &it.ns).await;
        let gitops = Self { controller, apps: git.kustomization("apps").await, git };
        gitops.commit(&[db.clone().build()]).await;
        (gitops, it.install(db).await)
    }

    /// Gives the Kustomization once it has tried that commit.
    async fn commit(&self, objects: &[Value]) -> Value {
        let revision = self.git.commit(&[("apps", objects)]).await;
        eventually("the commit is tried", || async {
            Some(self.reconcile().await)
                .filter(|apps| apps["status"]["lastAttemptedRevision"] == *revision)
        })
        .await
    }

    async fn reconcile(&self) -> Value {
        self.controller.reconcile(&self.apps).await
    }
}

#[tokio::test]
async fn what_a_suggested_command_writes_survives_a_reconcile_and_plain_kubectl_does_not() {
    let it = Fixture::labelled().await.with_private_flux().await;
    let (gitops, db) = GitOps::start(&it, it.db().hook("pre-delete")).await;
    let manual = include_str!("../../../docs/guides/freeze.md")
        .lines()
        .find(|line| line.starts_with("kubectl label"));
    it.admin.shell(&manual.unwrap().replace("-n apps", &format!("-n {}", it.ns))).await.ok();
    it.admin.kubectl(&["label", "hr/db", "-n", &it.ns, "plain=true"]).await.ok();
    it.hold().await;
    gitops.reconcile().await;
    let live = it.get(&db).await;
    let labels = &live["metadata"]["labels"];
    assert!(
        labels["helmfence.dev/fence"] == "true"
            && labels["plain"].is_null()
            && live["spec"]["suspend"] == true
    );

    it.run("resume db --hold freeze").await.ok();
    it.admin.delete(&db).await.ok();
    let flux = it.flux.run(&it.ns).await;
    it.end_hook("pre-delete", false).await;
    it.hook("pre-delete").await;
    flux.kill().await;
    it.follow(&it.explain().await, "uninstall without the chart's hooks").await;
    gitops.reconcile().await;
    assert_eq!(it.get(&db).await["spec"]["uninstall"]["disableHooks"], true);
    it.settle(&db).await;
    assert_eq!(it.claim().await, None);
}

#[tokio::test]
async fn a_refused_dry_run_stops_the_kustomization_and_is_counted_and_explained() {
    let it = Fixture::strict().await;
    let (gitops, db) = GitOps::start(&it, it.db()).await;
    let web = HelmRelease::new(&it.ns, "web").build();

    let blocked = gitops.commit(&[it.db().spec("releaseName", "pg").build(), web.clone()]).await;

    assert!(text(&condition(&blocked, "Ready")["message"]).contains("until this is fixed in Git"));
    assert!(!it.admin.exists(&web).await && it.get(&db).await["spec"]["releaseName"] == "db");
    let labels = [("rule", "target-changed"), ("writer", "kustomize-controller")];
    assert!(
        metric_sum(&it.guard.metrics().await, "helmfence_refused_dry_runs_total", &labels) > 0.0
    );
    // Between two tries the Kustomization shows no failure.
    let report = eventually("explain names it", || async {
        Some(it.explain().await)
            .filter(|report| report.to_string().contains("kustomization-refused"))
    })
    .await;
    assert!(cause(&report, "kustomization-refused").contains("[target-changed]"));

    gitops.commit(&[it.db().build(), web.clone()]).await;
    assert!(it.admin.exists(&web).await);
}

#[tokio::test]
async fn a_held_release_that_git_drops_waits_for_a_decision_and_an_unheld_one_is_uninstalled() {
    let it = Fixture::labelled().await;
    let (gitops, db) = GitOps::start(&it, it.db()).await;
    let web = HelmRelease::new(&it.ns, "web").claim("web");
    gitops.commit(&[it.db().build(), web.clone().build()]).await;
    let web = it.install(web).await;
    let claim = it.claim().await;
    it.hold().await;

    gitops.commit(&[json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": it.ns, "name": "left"}})]).await;
    it.settle(&db).await;
    it.settle(&web).await;

    assert_eq!((it.claim().await, it.claim_in(&it.ns, "web").await), (claim, None));
    assert_eq!(helmfence_harness::finalizers(&it.get(&db).await), [OWN_FENCE]);
}

#[tokio::test]
async fn a_decision_says_whether_the_kustomization_creates_the_release_again() {
    let it = Fixture::labelled().await;
    let (gitops, _) = GitOps::start(&it, it.db()).await;
    let says = async |words| {
        for line in ["uninstall db --dry-run", "abandon db --reason=why --dry-run"] {
            assert_ends(&it.run(line).await, 0, &[words]);
        }
    };
    says("apps will create it again").await;
    it.admin.patch_object(&gitops.apps, &json!({"spec": {"suspend": true}})).await.ok();
    says("apps is suspended. Once it is resumed").await;
    it.admin.delete_object(&gitops.apps).await.ok();
    says("will not create it again").await;
}

#[tokio::test]
async fn git_can_remove_what_a_rollout_applied_once_that_is_handed_over() {
    let it = Fixture::new().await;
    let (gitops, db) = GitOps::start(&it, it.db()).await;
    let (files, _flux) = (Scratch::create(), it.flux.run(&it.ns).await);
    let file = files.write("db.json", it.db().spec("maxHistory", 7).build().to_string());
    let rollout = it.run(&format!("rollout -f {}", file.display())).await.ok();
    gitops.reconcile().await;
    assert_eq!(it.get(&db).await["spec"]["maxHistory"], 7);

    it.paste(&rollout.to_string(), "hand these fields over").await.ok();

    gitops.reconcile().await;
    assert_eq!(it.get(&db).await["spec"]["maxHistory"], Value::Null);
}
