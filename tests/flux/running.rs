//! Actions that Flux has begun, which no suspension stops.

use helmfence_harness::labelled_only;
use helmfence_harness::{Background, HelmRelease, Process, eventually};
use serde_json::{Value, json};

use crate::flux::fixture::*;

/// `db`, waiting for its pre-upgrade hook. A failure uninstalls it.
async fn upgrading(it: &Fixture<'_>) -> (Value, Background) {
    let remediation = json!({"retries": 1, "strategy": "uninstall"});
    let db = it.install(it.db().hook("pre-upgrade").remediation("upgrade", remediation)).await;
    it.set(&db, json!({"values": {"image": "new"}})).await;
    let flux = it.flux.run(&it.ns).await;
    it.hook("pre-upgrade").await;
    (db, flux)
}

/// Starts a command, and returns once it has taken this hold.
async fn start(it: &Fixture<'_>, line: &str, hold: &str) -> Process {
    let process = Process::spawn(&it.command(line));
    eventually("the hold is taken", || async {
        process.assert_running();
        it.admin
            .get((&it.ns, "db"))
            .await
            .body
            .to_string()
            .contains(&format!("helmfence-hold/{hold}"))
    })
    .await;
    process
}

#[tokio::test]
async fn a_hold_names_the_running_action_and_waiting_tells_how_it_ended() {
    for (succeeds, code, words) in
        [(true, 0, "db suspended\n"), (false, 1, "db suspended too late\n  Flux has ")]
    {
        let it = Fixture::new().await;
        let (_, _flux) = upgrading(&it).await;
        let claim = it.claim().await;

        let risk = "If that fails, Flux uninstalls the release, with its volumes.";
        assert_ends(&it.hold().await, 0, &["Flux is running an upgrade", risk, "--wait"]);
        assert_ends(&it.run("status").await, 0, &["upgrade running (a failure uninstalls)"]);
        let report = it.explain().await;
        assert!(
            cause(&report, "running").ends_with(risk)
                && !cause(&report, "suspended").contains("leaves it")
        );
        let impatient = it.run("suspend db --hold freeze --wait --timeout 1s").await;
        assert_ends(&impatient, 1, &["Flux has not stopped"]);

        let waiting = start(&it, "suspend db --hold restore --wait", "restore").await;
        it.end_hook("pre-upgrade", succeeds).await;
        assert_ends(&waiting.finish().await, code, &[words]);
        assert_eq!(it.claim().await == claim, succeeds);
        assert!(it.explain().await["running"].is_null());
    }
}

#[tokio::test]
async fn abandon_waits_for_an_upgrade_and_succeeds_only_if_the_volume_is_left() {
    for (succeeds, code, words) in [(true, 0, "Abandoned"), (false, 1, "NOT kept")] {
        let it = Fixture::new().await;
        let (db, _flux) = upgrading(&it).await;
        let claim = it.claim().await;

        let abandon = start(&it, "abandon db --reason test --yes", "abandon").await;
        it.end_hook("pre-upgrade", succeeds).await;

        assert_ends(&abandon.finish().await, code, &[words]);
        assert_eq!((it.claim().await == claim, it.admin.exists(&db).await), (succeeds, !succeeds));
    }
}

/// `db`, deleted. Its pre-delete hook has failed once, and Flux waits for it again.
async fn retrying_an_uninstall(it: &Fixture<'_>) -> (Value, Background) {
    let db = it.install(it.db().hook("pre-delete")).await;
    it.admin.delete(&db).await.ok();
    let flux = it.flux.run(&it.ns).await;
    it.end_hook("pre-delete", false).await;
    it.hook("pre-delete").await;
    (db, flux)
}

#[tokio::test]
async fn abandon_waits_for_the_retry_of_an_uninstall_and_succeeds_only_if_that_fails() {
    for (succeeds, code, words) in
        [(false, 0, "Abandoned"), (true, 1, "removed PersistentVolumeClaim")]
    {
        let it = Fixture::labelled().await;
        let (db, _flux) = retrying_an_uninstall(&it).await;
        let claim = it.claim().await;

        let abandon = start(&it, "abandon db --reason test --yes", "abandon").await;
        it.end_hook("pre-delete", succeeds).await;

        assert_ends(&abandon.finish().await, code, &[words]);
        assert_eq!((it.claim().await == claim, it.admin.exists(&db).await), (!succeeds, false));
        let is_recorded = it.is_recorded_as_orphan("db").await;
        assert_eq!(is_recorded, !succeeds, "{}", json!(it.guard.records_for(&it.ns, "db")));
    }
}

#[tokio::test]
async fn abandon_gives_up_on_an_attempt_that_goes_on_and_finishes_after_a_restart() {
    let it = Fixture::labelled().await.with_private_flux().await;
    let (db, flux) = retrying_an_uninstall(&it).await;
    let claim = it.claim().await;

    let run = it.run("abandon db --reason test --yes --timeout 4s").await;
    assert_ends(&run, 1, &["NOT abandoned yet", "restarting helm-controller"]);
    it.paste(&run.stdout, "stop the attempt").await.ok();
    flux.kill().await;
    let _flux = it.flux.run(&it.ns).await;

    it.admin.wait_until_gone(&db).await;
    assert_eq!(it.claim().await, claim);
}

#[tokio::test]
async fn abandon_works_while_flux_is_down() {
    let guard = guard(labelled_only(json!({}))).await;
    let lapsed = json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"namespace": "flux-system", "name": "helm-controller-leader-election"},
        "spec": {"holderIdentity": "crashed", "renewTime": "2020-01-01T00:00:00.000000Z"},
    });
    for sign in ["Helm's record", "--no-wait", "the Lease"] {
        let it = Fixture::on(&guard).await.with_private_flux().await;
        let db = if sign == "Helm's record" {
            let db = it.install(it.db()).await;
            it.admin.delete(&db).await.ok();
            db
        } else {
            let (db, flux) = upgrading(&it).await;
            flux.kill().await;
            db
        };
        let claim = it.claim().await;
        if sign == "the Lease" {
            it.plane.apply_all(std::slice::from_ref(&lapsed)).await;
        }
        let flag = if sign.starts_with("--") { sign } else { "" };
        it.run(&format!("abandon db --reason test --yes {flag}")).await.ok();
        assert!(!it.admin.exists(&db).await && it.claim().await == claim, "{sign}");
    }
}

#[tokio::test]
async fn a_parent_chart_that_resumes_a_held_and_deleted_child_upgrades_and_keeps_its_volume() {
    for account in [None, Some("tenant")] {
        let it = Fixture::labelled().await;
        let parent = |suspend: Option<bool>| {
            let child = suspend.iter().fold(it.db(), |child, suspend| child.suspend(*suspend));
            let parent = HelmRelease::new(&it.ns, "parent").claim("own").object(child.build());
            let parent =
                account.iter().fold(parent, |it, name| it.spec("serviceAccountName", *name));
            parent.remediation("upgrade", json!({"retries": 1, "strategy": "uninstall"}))
        };
        let installed = it.install(parent(None)).await;
        let db = it.install(it.db()).await;
        let claims = (it.claim_in(&it.ns, "own").await, it.claim().await);
        it.hold().await;
        it.admin.delete(&db).await.ok();
        it.settle(&db).await;

        it.set(&installed, json!({"values": parent(Some(false)).build()["spec"]["values"]})).await;
        it.flux.reconcile(&installed).await.unwrap();
        it.settle(&db).await;

        assert_eq!((it.claim_in(&it.ns, "own").await, it.claim().await), claims);
        assert_eq!(it.record("keep-hold").await["verdict"], "repaired");
        assert_eq!(it.explain().await["holders"][0]["hold"], "freeze");
    }
}
