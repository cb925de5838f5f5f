//! The forecast's table: put a release in a state, ask, let the controller act, and compare.

use helmfence_harness::{
    Background, HelmRelease, Repository, chart_files, eventually, oci_repository, volume_claim,
};
use serde_json::{Value, json};

use crate::flux::fixture::*;

/// The state, the event, the outcome with its cause, and what is forecast for the claim.
type Row = (&'static str, &'static str, &'static str, &'static str);

#[tokio::test]
#[rustfmt::skip]
async fn the_forecast_of_a_delete_is_what_flux_does() {
    let disowned = if is_flux_2_10() { "stays" } else { "goes" };
    check(&[
        ("installed", "delete", "uninstall", "goes"),
        ("marked Keep", "delete", "uninstall", "stays"),
        ("marked delete", "delete", "uninstall", "stays"),
        ("marked keep by hand", "delete", "uninstall", "goes"),
        ("suspended", "delete", "orphan suspended", "stays"),
        ("held", "delete", "wait", "stays"),
        ("held", "uninstall", "uninstall", "goes"),
        ("without a finalizer", "delete", "orphan not-handled", "stays"),
        ("with only a foreign finalizer", "delete", "uninstall", "goes"),
        ("its account is gone", "delete", "orphan missing-credential", "stays"),
        ("its kubeconfig ConfigMap is gone", "delete", "orphan missing-credential", "not listed"),
        ("its storage is gone", "delete", "orphan storage-gone", "stays"),
        ("rolled back by hand", "delete", "uninstall", "goes"),
        ("renamed", "uninstall", "uninstall", "goes"),
        ("retargeted", "uninstall", "uninstall", "stays"),
        ("retargeted, and names its namespace", "uninstall", "uninstall", "goes"),
        ("its claim is taken over", "delete", "uninstall", disowned),
        ("its claim has lost Helm's label", "delete", "uninstall", disowned),
        ("its claim is tracked by Argo CD", "delete", "uninstall", "goes"),
    ])
    .await;
}

#[tokio::test]
#[rustfmt::skip]
async fn the_forecast_of_a_resume_is_what_flux_does() {
    check(&[
        ("held", "resume", "keep", "stays"),
        ("held and deleted", "resume", "uninstall", "goes"),
        ("renamed", "resume", "reinstall", "goes"),
        ("stored elsewhere", "resume", "reinstall", "goes"),
        ("retargeted", "resume", "reinstall", "stays"),
        ("another chart", "resume", "reinstall", "goes"),
        ("another source of the same chart", "resume", "keep", "stays"),
        ("its source has another URL", "resume", "reinstall", "goes"),
        ("another folder", "resume", "reinstall", "unknown"),
    ])
    .await;
}

#[tokio::test]
#[rustfmt::skip]
async fn the_forecast_of_a_failed_or_unfinished_action_is_what_flux_does() {
    check(&[
        ("failed to render", "delete", "nothing", "not listed"),
        ("a failed install", "delete", "uninstall", "goes"),
        ("a remediated install", "delete", "nothing", "not listed"),
        ("a failed adoption", "delete", "orphan no-history", "stays"),
        ("an install cut off, and then held", "uninstall", "orphan no-history", "stays"),
        ("an install under way", "delete", "uninstall", "unknown"),
        ("an upgrade under way, which a failure rolls back", "delete", "wait", "stays"),
        ("an upgrade under way, which a failure uninstalls", "delete", "wait", "unknown"),
        ("an uninstall under way, and then suspended", "delete", "orphan suspended", "unknown"),
    ])
    .await;
}

async fn check(rows: &[Row]) {
    for &(state, event, outcome, fate) in rows {
        let mut it = Fixture::labelled().await;
        if state.contains("cut off") {
            it = it.with_private_flux().await;
        }
        let _git = match state {
            "another folder" => Some(charts_in_git(&it).await),
            _ => None,
        };
        let (db, at_work) = stage(&it, state).await;
        let before = it.claim().await;
        let forecast = it.explain().await["forecast"][event].take();

        let said = format!("{} {}", text(&forecast["outcome"]), text(&forecast["cause"]));
        let objects = forecast["objects"].as_array().into_iter().flatten();
        let mut claims =
            objects.filter(|object| object["name"] == "data" && object["namespace"] == *it.ns);
        let said_of_claim = claims.next().map_or("not listed", |claim| text(&claim["fate"]));
        assert_eq!((said.trim(), said_of_claim), (outcome, fate), "{state}, {event}: {forecast:#}");

        act(&it, &db, event, at_work).await;
        if fate == "goes" {
            eventually(&format!("{state}: the claim goes"), || async {
                it.claim().await != before
            })
            .await;
        } else if fate != "unknown" {
            assert_eq!(it.claim().await, before, "{state}, {event}");
        }
    }
}

async fn charts_in_git(it: &Fixture<'_>) -> Repository {
    let git = Repository::create(it.plane, &it.ns).await;
    git.commit_files(&[chart_files("charts/app", "app"), chart_files("other", "other")].concat())
        .await;
    git
}

/// A controller that waits for this hook, which will end as the flag says.
type AtWork = Option<(Background, &'static str, bool)>;

async fn act(it: &Fixture<'_>, db: &Value, event: &str, at_work: AtWork) {
    if event != "resume" {
        it.admin.delete(db).await.ok();
    }
    if event != "delete" {
        it.force(db, json!({"spec": {"suspend": null}})).await;
    }
    let Some((_running, hook, succeeds)) = at_work else { return it.settle(db).await };
    it.end_hook(hook, succeeds).await;
    eventually("Flux has handled the delete", || async {
        let now = it.admin.get(db).await;
        now.code == 404 || helmfence_harness::is_observed(&now.body)
    })
    .await;
}

async fn stage(it: &Fixture<'_>, state: &str) -> (Value, AtWork) {
    let held_then = async |manifest: HelmRelease, spec: Value| {
        let db = it.install(manifest).await;
        it.hold().await;
        it.set(&db, spec).await;
        db
    };
    let with_claim = |field: &str, value: Value| {
        let mut claim = volume_claim("data");
        claim["metadata"][field] = value;
        HelmRelease::new(&it.ns, "db").spec("releaseName", "db").object(claim)
    };
    let elsewhere = async || it.plane.namespace("data").await;
    let source =
        async |name, chart| it.plane.apply_all(&[oci_repository(&it.ns, name, chart)]).await;
    let db = match state {
        "installed" => it.install(it.db()).await,
        "marked Keep" | "marked delete" => {
            let policy = json!({"helm.sh/resource-policy": state.strip_prefix("marked ")});
            it.install(with_claim("annotations", policy)).await
        }
        "its account is gone" => it.install(it.db().spec("serviceAccountName", "gone")).await,
        "held" => held_then(it.db(), json!({})).await,
        "renamed" => held_then(it.db(), json!({"releaseName": "pg"})).await,
        "stored elsewhere" => {
            held_then(it.db(), json!({"storageNamespace": elsewhere().await})).await
        }
        "retargeted" => held_then(it.db(), json!({"targetNamespace": elsewhere().await})).await,
        "retargeted, and names its namespace" => {
            held_then(
                with_claim("namespace", json!(it.ns)),
                json!({"targetNamespace": elsewhere().await}),
            )
            .await
        }
        "another chart" => held_then(it.db(), json!({"chart": {"spec": {"chart": "other"}}})).await,
        "another folder" => {
            let chart = |path| json!({"spec": {"chart": path, "sourceRef": {"kind": "GitRepository", "name": "git"}}});
            held_then(
                it.db().spec("chart", chart("./charts/app")),
                json!({"chart": chart("./other")}),
            )
            .await
        }
        "another source of the same chart" => {
            source("mirror", "app").await;
            held_then(
                it.db(),
                json!({"chart": null, "chartRef": {"kind": "OCIRepository", "name": "mirror"}}),
            )
            .await
        }
        "its source has another URL" => {
            source("chart", "app").await;
            let db = held_then(it.db().chart_ref("OCIRepository", "chart"), json!({})).await;
            source("chart", "other").await;
            db
        }
        "held and deleted" => {
            let db = held_then(it.db(), json!({})).await;
            it.admin.delete(&db).await.ok();
            it.settle(&db).await;
            db
        }
        _ if state.starts_with("a ") || state.starts_with("an ") || state.starts_with("failed") => {
            return stage_action(it, state).await;
        }
        _ => {
            let db = it.install(it.db()).await;
            disturb(it, &db, state).await;
            db
        }
    };
    (db, None)
}

/// The states that begin with a plain install.
async fn disturb(it: &Fixture<'_>, db: &Value, state: &str) {
    let kubectl =
        async |line| _ = it.admin.shell(&format!("kubectl {line} -n {}", it.ns)).await.ok();
    match state {
        "marked keep by hand" => kubectl("annotate pvc/data helm.sh/resource-policy=keep").await,
        "its claim has lost Helm's label" => {
            kubectl("label pvc/data app.kubernetes.io/managed-by-").await
        }
        "its claim is tracked by Argo CD" => {
            kubectl("annotate pvc/data argocd.argoproj.io/tracking-id=db").await
        }
        "suspended" => it.set(db, json!({"suspend": true})).await,
        "without a finalizer" => it.force(db, json!({"metadata": {"finalizers": null}})).await,
        "with only a foreign finalizer" => {
            it.force(db, json!({"metadata": {"finalizers": ["example.com/other"]}})).await;
        }
        "its kubeconfig ConfigMap is gone" => {
            it.set(db, json!({"kubeConfig": {"configMapRef": {"name": "gone"}}})).await;
        }
        "its storage is gone" => {
            it.admin.kubectl(&["delete", "secret", "-l", "owner=helm", "-n", &it.ns]).await.ok();
        }
        "rolled back by hand" => {
            drop(it.admin.helm(&["rollback", "db", "1", "-n", &it.ns]).await.ok())
        }
        "its claim is taken over" => {
            drop(it.install(HelmRelease::new(&it.ns, "second").claim("data")).await)
        }
        _ => unreachable!("{state}"),
    }
}

async fn stage_action(it: &Fixture<'_>, state: &str) -> (Value, AtWork) {
    let installing = async |manifest: HelmRelease| {
        let (db, running) =
            (it.create(manifest.hook("post-install")).await, it.flux.run(&it.ns).await);
        it.hook("post-install").await;
        (db, running)
    };
    let failed_install = async |manifest| {
        let (db, running) = installing(manifest).await;
        it.end_hook("post-install", false).await;
        eventually("Flux gives up", || async {
            helmfence_harness::is_observed(&it.get(&db).await)
        })
        .await;
        drop(running);
        (db, None)
    };
    let upgrading = async |strategy: &str| {
        let remediation = json!({"retries": 1, "strategy": strategy});
        let db = it.install(it.db().hook("pre-upgrade").remediation("upgrade", remediation)).await;
        it.set(&db, json!({"values": {"image": "new"}})).await;
        let running = it.flux.run(&it.ns).await;
        it.hook("pre-upgrade").await;
        it.hold().await;
        (db, Some((running, "pre-upgrade", false)))
    };
    match state {
        "failed to render" | "a failed adoption" => {
            if state == "a failed adoption" {
                it.install(it.db()).await;
                it.run("abandon db --reason test --yes").await.ok();
            }
            let db = it.create(it.db().values(json!({"fail": "no password"}))).await;
            it.flux.reconcile(&db).await.unwrap_err();
            (db, None)
        }
        "a failed install" => failed_install(it.db()).await,
        "a remediated install" => {
            failed_install(it.db().remediation("install", json!({"remediateLastFailure": true})))
                .await
        }
        "an install under way" => {
            let (db, running) = installing(it.db()).await;
            (db, Some((running, "post-install", true)))
        }
        "an install cut off, and then held" => {
            let (db, running) = installing(it.db()).await;
            running.kill().await;
            it.hold().await;
            it.settle(&db).await;
            (db, None)
        }
        "an upgrade under way, which a failure rolls back" => upgrading("rollback").await,
        "an upgrade under way, which a failure uninstalls" => upgrading("uninstall").await,
        "an uninstall under way, and then suspended" => {
            let db = it.install(it.db().hook("pre-delete")).await;
            it.admin.delete(&db).await.ok();
            let running = it.flux.run(&it.ns).await;
            it.hook("pre-delete").await;
            it.force(&db, json!({"spec": {"suspend": true}})).await;
            (db, Some((running, "pre-delete", true)))
        }
        _ => unreachable!("{state}"),
    }
}
