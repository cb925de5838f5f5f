//! Deleting in order, and stopping with the cause.

use helmfence_harness::{Action, HelmRelease, Method, eventually};
use serde_json::json;

use crate::order::fixture::*;

#[tokio::test]
async fn no_release_of_a_diamond_is_deleted_before_its_dependents_are_gone_even_after_a_kill() {
    let fixture = Fixture::new().await;
    let ([db, api, jobs, web], stack) = fixture.diamond().await;
    let command = format!("teardown -A -l {stack} --yes -o json");

    let first = fixture.start(&command);
    eventually("web is deleted", || fixture.is_terminating(&web)).await;
    assert!(!fixture.is_terminating(&api).await && !fixture.is_terminating(&jobs).await);
    fixture.uninstall_when_deleted(&web).await;
    fixture.uninstall_when_deleted(&api).await;
    wait_for_output(&first, &format!(r#""deleted","release":"{}""#, id(&api))).await;
    first.kill().await;
    assert_eq!(waves(&first.finish().await), "web | api jobs | db");

    let impatient = fixture.run(&format!("{command} --timeout 1s")).await;
    assert_ends(&impatient, 1, "timed out after 1s: it waits for Flux to uninstall it");
    assert_eq!(event(&impatient, "summary")["notStarted"], json!([id(&db)]));
    assert!(!fixture.is_terminating(&db).await);

    let last = fixture.start(&command);
    wait_for_output(&last, "waiting").await;
    fixture.uninstall_when_deleted(&jobs).await;
    fixture.uninstall_when_deleted(&db).await;
    let last = last.finish().await.ok();
    let types: Vec<_> = events(&last.stdout).iter().map(|event| event["type"].clone()).collect();
    let wave = ["wave-started", "waiting", "deleted", "wave-finished"];
    assert_eq!(types, [&["plan"][..], &wave, &wave, &["summary"]].concat());
    for release in [db, api, jobs, web] {
        assert_eq!(fixture.flux.actions(&release), [Action::Installed, Action::Uninstalled]);
    }
}

#[tokio::test]
async fn a_failed_uninstall_stops_the_teardown_and_a_rerun_takes_the_same_names() {
    let fixture = Fixture::new().await;
    let [db, web] = fixture.pair().await;
    fixture.flux.set_helm_error(&web, Some("the pre-delete hook failed"));
    let _flux = fixture.flux.run(&fixture.namespace).await;

    let run = fixture.run("teardown NS/db NS/web --yes").await;
    assert_ends(&run, 1, "UninstallFailed: Helm uninstall failed for release");
    assert_ends(&run, 1, "the pre-delete hook failed");
    assert!(!fixture.is_terminating(&db).await);

    fixture.flux.set_helm_error(&web, None);
    fixture.admin.wait_until_gone(&web).await;
    assert_ends(&fixture.run("teardown NS/db NS/web --yes").await, 0, "/web was already gone");
    assert!(!fixture.flux.workloads_exist(&db).await);
}

#[tokio::test]
async fn a_dependent_that_a_foreign_finalizer_keeps_is_not_gone() {
    let fixture = Fixture::new().await;
    let db = fixture.install(fixture.release("db")).await;
    let web = fixture
        .install(fixture.release("web").depends_on(&db).finalizer("example.com/backup"))
        .await;
    let _flux = fixture.flux.run(&fixture.namespace).await;

    let teardown = fixture.start("teardown -n NS --yes");
    wait_for_output(&teardown, "/web is kept by example.com/backup").await;
    assert!(!fixture.is_terminating(&db).await);
    fixture.admin.merge_patch(&web, json!({"metadata": {"finalizers": null}})).await.ok();
    assert_ends(&teardown.finish().await, 0, "/db is uninstalled and gone");
}

#[tokio::test]
async fn an_uninstall_that_flux_skips_keeps_the_dependency_for_the_workloads() {
    let fixture = Fixture::new().await;
    let db = fixture.install(fixture.release("db")).await;
    fixture
        .install(fixture.release("web").depends_on(&db).spec("serviceAccountName", "absent"))
        .await;
    let _flux = fixture.flux.run(&fixture.namespace).await;

    assert_ends(&fixture.run("teardown -n NS --yes").await, 1, "Flux skipped the uninstall");
    assert!(!fixture.is_terminating(&db).await);
}

#[tokio::test]
async fn a_hold_or_an_adoption_that_comes_after_the_plan_is_respected() {
    for expected in ["suspended by hold incident", "shares Helm release"] {
        let fixture = Fixture::as_admin().await;
        let [db, web] = fixture.pair().await;
        let teardown = fixture.start("teardown -n NS --yes --suspended=uninstall");
        wait_for_output(&teardown, "Wave 1/2 started").await;
        if expected.starts_with("suspended") {
            fixture.hold(&db, "incident").await;
        } else {
            fixture.install(fixture.release("heir").spec("releaseName", "db")).await;
        }
        fixture.uninstall_when_deleted(&web).await;
        assert_ends(&teardown.finish().await, 1, expected);
        assert!(!fixture.is_terminating(&db).await);
    }
}

#[tokio::test]
async fn the_namespace_goes_last_and_only_when_nothing_is_stored_in_it() {
    let fixture = Fixture::as_admin().await;
    let [db, _] = fixture.pair().await;
    let vault = fixture.plane.namespace("order").await;
    let stored = HelmRelease::new(&fixture.namespace, "stored").spec("storageNamespace", &*vault);
    let stored = fixture.install(stored).await;
    let _flux = fixture.flux.run(&fixture.namespace).await;
    let delete_vault = format!("teardown -n {vault} --delete-namespace --yes -o json");

    let refused = fixture.run(&delete_vault).await;
    assert_ends(&refused, 1, &format!("helmfence teardown {}", id(&stored)));
    assert_eq!(problems(&refused), ["namespace-in-use!"]);

    let run = fixture.run("teardown -n NS --delete-namespace --yes -o json").await.ok();
    let last = events(&run.stdout).into_iter().rfind(|event| event["type"] == "deleted").unwrap();
    assert_eq!(last["namespace"], fixture.namespace);
    assert_eq!(fixture.flux.actions(&db), [Action::Installed, Action::Uninstalled]);

    fixture.run(&delete_vault).await.ok();
    for name in [&fixture.namespace, &vault] {
        let reply = fixture.admin.request(Method::GET, &format!("/api/v1/namespaces/{name}")).await;
        assert_eq!(reply.code, 404);
    }
    assert_ends(&fixture.run(&delete_vault).await, 0, "already-gone");
}
