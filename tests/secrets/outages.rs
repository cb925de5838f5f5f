//! What is kept while the server, or the API server, is down.

use helmfence_core::secrets::Cause;
use helmfence_harness::{Guard, Port, Process, eventually, http_get, metric_sum};
use serde_json::json;

use super::fixture::*;
use crate::flux::fixture::guard;
use crate::guides::page::Page;

async fn until_position_is_stored(it: &Fixture<'_>) {
    let cluster = cluster(it);
    eventually("the position is stored", || async {
        cluster.stored_secret_position(HOME).await.unwrap()
    })
    .await;
}

fn gaps(guard: &Guard) -> usize {
    guard.records_for(HOME, "helmfence-secret-watch").len()
}

#[tokio::test]
async fn a_restart_keeps_what_went_meanwhile_and_knows_why() {
    let guard = guard(json!({})).await;
    let it = Fixture::on(&guard).await;
    let release = it.install(it.db().object(secret(&it, "dropped"))).await;
    let dropped = it.admin.get_object(&secret(&it, "dropped")).await.ok();
    until_position_is_stored(&it).await;

    guard.kill().await;
    let alone = lose(&it, &secret(&it, "alone")).await;
    it.set(&release, it.db().build()["spec"].take()).await;
    it.settle(&release).await;
    guard.restart().await;

    assert_eq!(kept(&it, &alone).await.saved.cause, Cause::Alone);
    assert_eq!(kept(&it, &dropped).await.saved.cause, Cause::Upgrade);
    assert_eq!(gaps(&guard), 0);
}

#[tokio::test]
async fn what_the_api_server_has_forgotten_is_recorded_as_a_gap_and_keeping_goes_on() {
    let guard = guard(json!({})).await;
    let it = Fixture::on(&guard).await;
    add_claim(&it).await;
    until_position_is_stored(&it).await;

    guard.kill().await;
    lose(&it, &secret(&it, "missed")).await;
    it.plane.restart_api_server().await;
    guard.restart().await;

    let record = guard.wait_for_record(HOME, "helmfence-secret-watch", |_| true).await;
    assert!(text(&record["reason"]).contains("were not kept"), "{record}");
    until_metric(&guard, "secret_gaps_total", 1.0).await;
    kept(&it, &lose(&it, &secret(&it, "later")).await).await;
    assert_eq!((kept_names(&it).await, gaps(&guard)), (vec!["later".to_owned()], 1));
    eventually("audit shows the gap", || async {
        it.admin
            .shell(&Page::read("docs/secrets.md").only("audit"))
            .await
            .ok()
            .stdout
            .contains("not kept")
    })
    .await;
}

#[tokio::test]
async fn the_watch_comes_back_with_the_api_server() {
    let guard = guard(json!({})).await;
    let it = Fixture::on(&guard).await;
    add_claim(&it).await;

    it.plane.stop_api_server().await;
    eventually("the watch is down", || async {
        metric_sum(&guard.metrics().await, "helmfence_secret_watch_up", &[]) == 0.0
    })
    .await;
    it.plane.restart_api_server().await;

    until_metric(&guard, "secret_gaps_total", 1.0).await;
    kept(&it, &lose(&it, &secret(&it, "later")).await).await;
}

#[tokio::test]
async fn a_replica_that_does_not_lead_keeps_secrets_too_and_traces_no_value() {
    let guard = guard(json!({})).await;
    let it = Fixture::on(&guard).await;
    add_claim(&it).await;
    until_metric(&guard, "keeper_leader", 1.0).await;
    let (listen, probe) = (Port::reserve(), Port::reserve());
    let mut command = guard.account().command(HELMFENCE);
    command.args(["serve", "--tls-cert=tls.crt", "--tls-key=tls.key", "--policy=policy.yaml"]);
    command.arg(format!("--listen={}", listen.address()));
    command.arg(format!("--probe-listen={}", probe.address()));
    let second = Process::spawn(command.current_dir(guard.directory()).env("RUST_LOG", "trace"));
    let metric = async |name: &str| {
        http_get(probe.address(), "/metrics")
            .await
            .map_or(0.0, |(_, text)| metric_sum(&text, name, &[]))
    };
    eventually("the second replica watches", || async {
        metric("helmfence_secret_watch_up").await == 1.0
    })
    .await;

    kept(&it, &lose(&it, &secret(&it, "seen-by-both")).await).await;
    guard.kill().await;
    kept(&it, &lose(&it, &secret(&it, "seen-by-one")).await).await;

    assert_eq!(kept_names(&it).await, ["seen-by-both", "seen-by-one"]);
    assert_eq!(metric("helmfence_secret_failures_total").await, 0.0);
    assert!(second.terminate().await.success());
    assert!(second.stderr().contains("seen-by-one") && second.stderr().contains("TRACE"));
    assert_no_value("the trace", &second.stderr());
}
