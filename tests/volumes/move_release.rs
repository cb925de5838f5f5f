//! `helmfence move`

use helmfence_harness::{Process, eventually};
use serde_json::{Value, json};

use super::application::{App, Contents};
use super::fixture::*;
use crate::flux::kustomize::fleet::with;

const OLD: [&str; 3] = ["data-db-0", "data-db-1", "db-files"];
const NEW: [&str; 3] = ["data-pg-0", "data-pg-1", "pg-files"];

fn values() -> Value {
    json!({"replicas": 2, "claims": ["files"]})
}

async fn assert_moved(app: &App<'_>, before: &Contents) {
    app.deploy(&[app.release("pg", with(values(), json!({"revision": 2})))]).await;
    assert_eq!(app.contents(&NEW, "pg-auth").await, *before);
    assert_eq!(app.secret("pg-auth").await["data"]["host"], "cGc=");
    app.assert_settled().await;
    assert_eq!(
        app.run("move db --into pg --yes -o json").await.ok().json()["outcome"],
        "already-moved"
    );
    for line in ["restore", "volume restore --all"] {
        assert_ends(&app.run(&format!("{line} --yes")).await, 0, &["nothing was changed"]);
    }
    assert_eq!(app.contents(&NEW, "pg-auth").await, *before);
}

#[tokio::test]
async fn a_renamed_release_gets_the_volumes_and_the_password_although_the_move_is_killed() {
    let app = App::new().await;
    let it = app.it();
    let db = app.release("db", values());
    app.deploy(std::slice::from_ref(&db)).await;
    let before = app.contents(&OLD, "db-auth").await;
    assert_ends(&app.run("move db --into pg --yes").await, 1, &["is not installed"]);
    let pg = app.release("pg", values());
    app.fleet.push(&vec![("root", vec![pg.clone(), app.fleet.settings("root")])]).await;
    app.fleet.refused(&app.fleet.ks("root"), &db).await;
    app.fleet.ready(&pg).await;
    let empty = app.contents(&NEW, "pg-auth").await;

    let pod = app.object("Pod", "pg-1");
    let slow = |finalizers: Value| json!({"metadata": {"finalizers": finalizers}});
    app.fleet.until(&pod, "it is there", |it| it["spec"].is_object()).await;
    it.admin.patch_object(&pod, &slow(json!(["example.com/slow"]))).await.ok();
    let first = Process::spawn(&it.command("move db --into pg --yes"));
    eventually("it waits for the pod", || async {
        if first.stderr().contains("pg-1 to go") { Ok(()) } else { Err(first.stderr()) }
    })
    .await;
    first.kill().await;
    assert!(first.stdout().contains("uninstalled first") && !app.fleet.exists(&db).await);
    it.admin.patch_object(&pod, &slow(json!([]))).await.ok();
    assert_ends(&app.run("restore db --yes").await, 1, &["is being moved"]);
    app.follow_advice().await;

    assert_moved(&app, &before).await;
    app.until_kept(&empty).await;
}

#[tokio::test]
async fn a_release_that_has_gone_moves_from_what_was_kept_and_what_it_left_behind() {
    let app = App::new().await;
    app.deploy_db(values()).await;
    let before = app.contents(&OLD, "db-auth").await;
    app.prune_db().await;
    kept(app.it(), &before.files[2]).await;
    app.deploy(&[app.release("pg", values())]).await;
    app.contents(&NEW, "pg-auth").await;

    app.run("move db --into pg --yes --timeout 1m").await.ok();

    assert_moved(&app, &before).await;
}
