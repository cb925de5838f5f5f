//! Who is told of a loss, through the real notification-controller.

use std::net::Ipv4Addr;

use helmfence_harness::{Chat, eventually, metric_sum, setting};
use serde_json::{Value, json};

use super::application::{App, SET_OF_THREE};
use super::fixture::*;
use crate::flux::kustomize::fleet::{Fleet, with};

async fn chat_for(it: &Fixture<'_>) -> Chat {
    let chat = Chat::start();
    let kinds = ["HelmRelease", "Kustomization"];
    it.plane.apply_all(&chat.manifests(Ipv4Addr::LOCALHOST, &it.ns, &kinds)).await;
    chat
}

async fn paste(app: &App<'_>, event: &Value) {
    app.it().admin.shell(&format!("{} --yes", Chat::command_in(event))).await.ok();
}

/// Loses the claim of another release, and waits for its message. Whatever was due earlier has come by then.
async fn events_before_a_marker(app: &App<'_>, chat: &Chat) -> Vec<Value> {
    let marker = app.release("marker", json!({"claims": ["data"]}));
    app.it().admin.apply(&marker, "test").await.ok();
    app.fleet.ready(&marker).await;
    app.contents(&["marker-data"], "marker-auth").await;
    delete(app.it(), &app.object("PersistentVolumeClaim", "marker-data")).await;
    let is_marker = |event: &Value| event["involvedObject"]["name"] == "marker";
    eventually("the marker's message", || async { chat.events().iter().any(is_marker) }).await;
    chat.events().into_iter().filter(|event| !is_marker(event)).collect()
}

#[tokio::test]
async fn a_renamed_claim_gives_one_message_through_an_outage_and_a_restart() {
    let cluster = Cluster::with(json!({})).await;
    let app = App::on(Fixture::on(&cluster.guard).await).await;
    let (it, chat) = (app.it(), chat_for(app.it()).await);
    app.deploy_db(json!({"claims": ["data"]})).await;
    let before = app.contents(&["db-data"], "db-auth").await;

    app.deploy_db(json!({"claims": ["main"]})).await;

    app.until_kept(&before).await;
    eventually("a post fails", || async {
        metric_sum(&it.guard.metrics().await, "helmfence_notification_failures_total", &[]) > 0.0
    })
    .await;
    let command = format!("`helmfence restore db -n {}`", it.ns);
    for line in ["kubectl describe helmrelease db", "flux events --for HelmRelease/db"] {
        eventually(&format!("{line} shows the Event"), || async {
            let shown = it.admin.shell(&format!("{line} -n {}", it.ns)).await.stdout;
            shown.contains("VolumeLost") && shown.contains(&command)
        })
        .await;
    }
    let _notifications = cluster.start_notifications().await;
    let event = chat.wait_for("VolumeLost").await;
    assert_eq!(event["involvedObject"]["kind"], "HelmRelease");
    assert!(
        text(&event["message"]).contains("/db-data, and helmfence keeps it until 2"),
        "{event}"
    );

    let is_told = |volume: &Value| {
        text(&volume["metadata"]["annotations"]["helmfence.dev/claim"]).contains("told")
    };
    until(it, &before.files[0], "is saved as told", is_told).await;
    it.guard.terminate().await;
    it.guard.restart().await;
    assert_eq!(events_before_a_marker(&app, &chat).await, std::slice::from_ref(&event));
    paste(&app, &event).await;
    assert_eq!(app.contents(&["db-main"], "db-auth").await, before);
}

#[tokio::test]
async fn the_loss_of_a_pruned_release_goes_to_its_kustomization_and_again_before_it_expires() {
    let app = App::new().await;
    let (it, chat) = (app.it(), chat_for(app.it()).await);
    app.deploy_db(json!({"claims": ["data"]})).await;
    let file = app.contents(&["db-data"], "db-auth").await.files.remove(0);

    app.prune_db().await;

    let lost = chat.wait_for("VolumeLost").await;
    assert_eq!(lost["involvedObject"]["name"], "root");
    let saved = |volume: &Value| {
        text(&volume["metadata"]["annotations"]["helmfence.dev/claim"]).parse::<Value>().unwrap()
    };
    let mut aged = saved(
        &until(it, &file, "is saved as told", |volume| saved(volume)["told"] == "lost").await,
    );
    aged["deletedAt"] = "2020-01-01T00:00:00Z".into();
    annotate(it, &file, "claim", aged.to_string()).await;
    let reminder = chat.wait_for("VolumeExpiring").await;
    assert!(text(&reminder["message"]).contains("will be erased at"), "{reminder}");
    assert_eq!(reminder["involvedObject"], lost["involvedObject"]);
    assert_eq!(chat.events().len(), 2);
}

#[tokio::test]
async fn a_reinstall_that_draws_a_new_password_for_the_old_volume_is_told() {
    let app = App::new().await;
    let chat = chat_for(app.it()).await;
    app.deploy_db(json!({"replicas": 1})).await;
    let before = app.contents(&["data-db-0"], "db-auth").await;
    app.prune_db().await;

    app.deploy_db(json!({"replicas": 1})).await;

    let event = chat.wait_for("SecretLost").await;
    crate::secrets::fixture::assert_no_value("the message", &event.to_string());
    assert_eq!(events_before_a_marker(&app, &chat).await, std::slice::from_ref(&event));
    paste(&app, &event).await;
    assert_eq!(app.contents(&["data-db-0"], "db-auth").await, before);
}

#[tokio::test]
async fn a_deleted_kustomization_that_waits_on_a_refusal_is_reported() {
    let fleet = Fleet::on(shared().await).await;
    let chat = chat_for(&fleet.it).await;
    let apps = ("apps", vec![fleet.release("db").build()]);
    fleet.deploy(&vec![("root", vec![fleet.ks("apps"), fleet.settings("root")]), apps]).await;

    fleet.push(&vec![("root", vec![fleet.settings("root")])]).await;

    let event = chat.wait_for("PruneRefused").await;
    assert_eq!(event["involvedObject"]["name"], "apps");
    let db = format!("HelmRelease {}/db", fleet.it.ns);
    assert!(text(&event["message"]).contains(&db), "{event}");
    assert_ends(&fleet.it.admin.shell(Chat::command_in(&event)).await, 0, &["db"]);
    let events = fleet.it.admin.flux(&["events", "-n", &fleet.it.ns]).await.stdout;
    assert!(events.contains("PruneRefused"), "{events}");
    fleet.allow("*").await.ok();
}

/// `HELMFENCE_TEST_ROUTINES` sets the number of rounds. The soak has one for each hour of a day.
#[tokio::test]
async fn routine_work_tells_nobody() {
    let app = App::new().await;
    let (it, chat) = (app.it(), chat_for(app.it()).await);
    let runs = super::operator::crd_of("tekton.dev", "PipelineRun");
    it.plane.apply_all(&[runs]).await;
    app.fleet.allow(&format!("{}/job-*", it.ns)).await.ok();
    for round in 0..setting("HELMFENCE_TEST_ROUTINES", 1) {
        let job = format!("job-{round}");
        let db = |replicas: u32| app.release("db", json!({"replicas": replicas}));
        app.deploy(&[db(3), app.release(&job, json!({"claims": ["data"]}))]).await;
        let members = app.contents(&SET_OF_THREE, "db-auth").await.files;
        let retired = app.contents(&[&format!("{job}-data")], "db-auth").await;

        app.delete_member(round as usize % 2).await;
        kept(it, &members[round as usize % 2]).await;
        app.contents(&SET_OF_THREE, "db-auth").await;

        app.deploy(&[db(2)]).await;
        kept(it, &members[2]).await;
        app.until_kept(&retired).await;

        let run = json!({"apiVersion": "tekton.dev/v1", "kind": "PipelineRun", "metadata": {"namespace": it.ns, "name": job}});
        let uid = it.admin.apply(&run, "test").await.ok()["metadata"]["uid"].take();
        let owner =
            json!({"apiVersion": "tekton.dev/v1", "kind": "PipelineRun", "name": job, "uid": uid});
        let workspace = with(
            claim(it, &format!("workspace-{round}"), "standard"),
            json!({"metadata": {"ownerReferences": [owner]}}),
        );
        let scratch = fill(it, &workspace).await;
        delete(it, &workspace).await;
        erased(it, &scratch).await;
    }

    assert_eq!(app.advice().await, [""; 0]);
    assert_eq!(events_before_a_marker(&app, &chat).await, [Value::Null; 0]);
}
