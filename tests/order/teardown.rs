//! Deleting in order, and stopping with the cause.

use helmfence_bed::{Action, HelmRelease, Method, eventually};
use serde_json::json;

use crate::scene::*;

#[tokio::test]
async fn no_release_of_a_diamond_is_deleted_before_its_dependents_are_gone_even_after_a_kill() {
    let scene = Scene::new().await;
    let ([db, api, jobs, web], stack) = scene.diamond().await;
    let command = format!("teardown -A -l {stack} --yes -o json");

    let first = scene.start(&command);
    eventually("web is deleted", || scene.is_terminating(&web)).await;
    assert!(!scene.is_terminating(&api).await && !scene.is_terminating(&jobs).await);
    scene.uninstall_when_deleted(&web).await;
    scene.uninstall_when_deleted(&api).await;
    wait_for_output(&first, &format!(r#""deleted","release":"{}""#, id(&api))).await;
    first.kill().await;
    assert_eq!(waves(&first.finish().await), "web | api jobs | db");

    let impatient = scene.run(&format!("{command} --timeout 1s")).await;
    assert_ends(&impatient, 1, "timed out after 1s: it waits for Flux to uninstall it");
    assert_eq!(event(&impatient, "summary")["notStarted"], json!([id(&db)]));
    assert!(!scene.is_terminating(&db).await);

    let last = scene.start(&command);
    wait_for_output(&last, "waiting").await;
    scene.uninstall_when_deleted(&jobs).await;
    scene.uninstall_when_deleted(&db).await;
    let last = last.finish().await.ok();
    let types: Vec<_> = events(&last.stdout).iter().map(|event| event["type"].clone()).collect();
    let wave = ["wave-started", "waiting", "deleted", "wave-finished"];
    assert_eq!(types, [&["plan"][..], &wave, &wave, &["summary"]].concat());
    for release in [db, api, jobs, web] {
        assert_eq!(scene.flux.actions(&release), [Action::Installed, Action::Uninstalled]);
    }
}

#[tokio::test]
async fn a_failed_uninstall_stops_the_teardown_and_a_rerun_takes_the_same_names() {
    let scene = Scene::new().await;
    let [db, web] = scene.pair().await;
    scene.flux.set_helm_error(&web, Some("the pre-delete hook failed"));
    let _flux = scene.flux.run(&scene.namespace);

    let run = scene.run("teardown NS/db NS/web --yes").await;
    assert_ends(&run, 1, "UninstallFailed: Helm uninstall failed for release");
    assert_ends(&run, 1, "the pre-delete hook failed");
    assert!(!scene.is_terminating(&db).await);

    scene.flux.set_helm_error(&web, None);
    scene.admin.wait_until_gone(&web).await;
    assert_ends(&scene.run("teardown NS/db NS/web --yes").await, 0, "/web was already gone");
    assert!(!scene.flux.workloads_exist(&db).await);
}

#[tokio::test]
async fn a_dependent_that_a_foreign_finalizer_keeps_is_not_gone() {
    let scene = Scene::new().await;
    let db = scene.install(scene.release("db")).await;
    let web =
        scene.install(scene.release("web").depends_on(&db).finalizer("example.com/backup")).await;
    let _flux = scene.flux.run(&scene.namespace);

    let teardown = scene.start("teardown -n NS --yes");
    wait_for_output(&teardown, "/web is kept by example.com/backup").await;
    assert!(!scene.is_terminating(&db).await);
    scene.admin.merge_patch(&web, json!({"metadata": {"finalizers": null}})).await.ok();
    assert_ends(&teardown.finish().await, 0, "/db is uninstalled and gone");
}

#[tokio::test]
async fn an_uninstall_that_flux_skips_keeps_the_dependency_for_the_workloads() {
    let scene = Scene::new().await;
    let db = scene.install(scene.release("db")).await;
    scene.install(scene.release("web").depends_on(&db).spec("serviceAccountName", "absent")).await;
    let _flux = scene.flux.run(&scene.namespace);

    assert_ends(&scene.run("teardown -n NS --yes").await, 1, "Flux skipped the uninstall");
    assert!(!scene.is_terminating(&db).await);
}

#[tokio::test]
async fn a_hold_or_an_adoption_that_comes_after_the_plan_is_respected() {
    for expected in ["suspended by hold incident", "shares Helm release"] {
        let scene = Scene::as_admin().await;
        let [db, web] = scene.pair().await;
        let teardown = scene.start("teardown -n NS --yes --suspended=uninstall");
        wait_for_output(&teardown, "Wave 1/2 started").await;
        if expected.starts_with("suspended") {
            scene.hold(&db, "incident").await;
        } else {
            scene.install(scene.release("heir").spec("releaseName", "db")).await;
        }
        scene.uninstall_when_deleted(&web).await;
        assert_ends(&teardown.finish().await, 1, expected);
        assert!(!scene.is_terminating(&db).await);
    }
}

#[tokio::test]
async fn the_namespace_goes_last_and_only_when_nothing_is_stored_in_it() {
    let scene = Scene::as_admin().await;
    let [db, _] = scene.pair().await;
    let vault = scene.plane.namespace("order").await;
    let stored = HelmRelease::new(&scene.namespace, "stored").spec("storageNamespace", &*vault);
    let stored = scene.install(stored).await;
    let _flux = scene.flux.run(&scene.namespace);
    let delete_vault = format!("teardown -n {vault} --delete-namespace --yes -o json");

    let refused = scene.run(&delete_vault).await;
    assert_ends(&refused, 1, &format!("helmfence teardown {}", id(&stored)));
    assert_eq!(problems(&refused), ["namespace-in-use!"]);

    let run = scene.run("teardown -n NS --delete-namespace --yes -o json").await.ok();
    let last = events(&run.stdout).into_iter().rfind(|event| event["type"] == "deleted").unwrap();
    assert_eq!(last["namespace"], scene.namespace);
    assert_eq!(scene.flux.actions(&db), [Action::Installed, Action::Uninstalled]);

    scene.run(&delete_vault).await.ok();
    for name in [&scene.namespace, &vault] {
        let reply = scene.admin.request(Method::GET, &format!("/api/v1/namespaces/{name}")).await;
        assert_eq!(reply.code, 404);
    }
    assert_ends(&scene.run(&delete_vault).await, 0, "already-gone");
}
