//! Flux waits while the server is away, or cannot see the cluster.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use helmfence_harness::{Port, Process, condition, eventually, http_get, metric_sum};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::fleet::{Fleet, namespace, retries_prunes, with};
use crate::flux::fixture::{Fixture, HELMFENCE, assert_ends, guard, text};

#[tokio::test]
async fn nothing_is_lost_while_the_server_is_away_blind_or_starting() {
    let guard = guard(json!({})).await;
    let fleet = Fleet::on(Fixture::on(&guard).await).await;
    a_refused_prune_waits_for_the_server(&fleet).await;
    a_kustomization_that_went_meanwhile_is_created_again(&fleet).await;
    quiet_connections_admit_no_namespaces_delete(&fleet.it).await;
    lost_rights_show_and_keep_a_new_replica_unready(&fleet.it).await;
}

async fn a_refused_prune_waits_for_the_server(fleet: &Fleet<'_>) {
    let (guard, far) = (fleet.it.guard, fleet.it.plane.unique("far"));
    let in_far = |object| with(object, json!({"metadata": {"namespace": far}}));
    let state = vec![namespace(&far), in_far(fleet.database("pg")), in_far(fleet.claim("files"))];
    fleet.deploy(&vec![("root", state.clone())]).await;
    let uids = fleet.uids(&state).await;
    let removal = vec![("root", vec![fleet.settings("root")])];
    if retries_prunes() {
        fleet.commit(&removal).await;
        fleet.refused(&fleet.ks("root"), &state[0]).await;
        guard.kill().await;
    } else {
        guard.kill().await;
        fleet.push(&removal).await;
    }
    let is_failed = |it: &serde_json::Value| {
        text(&condition(it, "Ready")["message"]).matches("failed calling webhook").count() == 3
    };
    fleet.until(&fleet.ks("root"), "each delete fails", is_failed).await;
    assert_eq!(fleet.uids(&state).await, uids);
    fleet.it.admin.delete_object(&state[2]).dry_run().await.ok();
    fleet.deploy(&vec![("root", state)]).await;
    guard.restart().await;
}

/// It was still being deleted when its parent applied it, and went afterwards.
async fn a_kustomization_that_went_meanwhile_is_created_again(fleet: &Fleet<'_>) {
    let (it, apps) =
        (&fleet.it, with(fleet.ks("apps"), json!({"spec": {"deletionPolicy": "Orphan"}})));
    let root = with(fleet.ks("root"), json!({"spec": {"prune": false}}));
    it.admin.apply(&root, "git").await.ok();
    fleet.deploy(&vec![("root", vec![apps.clone()]), ("apps", vec![fleet.database("pg")])]).await;
    it.guard.kill().await;
    it.admin.delete_object(&apps).await.ok();
    fleet.gone(&apps).await;
    let explained = it.run("explain cluster/pg -o json").await.ok().json();
    assert_eq!(
        explained["ways"][0]["command"],
        format!("flux reconcile kustomization root -n {}", it.ns)
    );
    it.guard.restart().await;
    fleet.ready(&apps).await;
}

async fn quiet_connections_admit_no_namespaces_delete(it: &Fixture<'_>) {
    let (listener, is_quiet) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(AtomicBool::new(false)));
    let (relay, upstream) =
        (listener.local_addr().unwrap().to_string(), it.plane.url().replace("https://", ""));
    let kubeconfig = it.guard.directory().join("relayed");
    let account = std::fs::read_to_string(it.guard.account().kubeconfig()).unwrap();
    std::fs::write(&kubeconfig, account.replace(&upstream, &relay)).unwrap();
    let relay = tokio::spawn(relay_until(listener, upstream, is_quiet.clone()));

    let (listen, probe) = (Port::reserve(), Port::reserve());
    let mut command = it.guard.account().command(HELMFENCE);
    command.current_dir(it.guard.directory()).args([
        "serve",
        "--tls-cert=tls.crt",
        "--tls-key=tls.key",
        "--kubeconfig=relayed",
    ]);
    command.args([
        format!("--listen={}", listen.address()),
        format!("--probe-listen={}", probe.address()),
    ]);
    let _server = Process::spawn(&command);
    eventually("it is ready", || async {
        http_get(probe.address(), "/readyz").await.is_ok_and(|it| it.0 == 200)
    })
    .await;

    let ns = it.plane.namespace("quiet").await;
    let request = json!({"uid": "u", "kind": {"group": "", "kind": "Namespace"}, "operation": "DELETE", "dryRun": true, "oldObject": namespace(&ns)});
    let review =
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
    assert_eq!(it.guard.review_at(listen.address(), &review).await["response"]["allowed"], true);
    is_quiet.store(true, Ordering::SeqCst);
    let answer = it.guard.review_at(listen.address(), &review).await;
    assert!(
        text(&answer["response"]["status"]["message"]).contains("[contents-unknown]"),
        "{answer}"
    );
    relay.abort();
}

/// Passes bytes on until it is told to drop them, and closes nothing.
async fn relay_until(listener: TcpListener, upstream: String, is_quiet: Arc<AtomicBool>) {
    let mut copies = tokio::task::JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        let (client, server) =
            (client.into_split(), TcpStream::connect(&upstream).await.unwrap().into_split());
        for (mut from, mut to) in [(client.0, server.1), (server.0, client.1)] {
            let is_quiet = is_quiet.clone();
            copies.spawn(async move {
                let mut part = vec![0; 1 << 16];
                while let Ok(length @ 1..) = from.read(&mut part).await {
                    if !is_quiet.load(Ordering::SeqCst) {
                        _ = to.write_all(&part[..length]).await;
                    }
                }
            });
        }
    }
}

async fn lost_rights_show_and_keep_a_new_replica_unready(it: &Fixture<'_>) {
    let (guard, ns) = (it.guard, it.plane.namespace("blind").await);
    let role = it.admin.kubectl(&["get", "clusterrole", "helmfence", "-o", "json"]).await.json();
    let mut narrowed = role.clone();
    narrowed["rules"].as_array_mut().unwrap().retain(|rule| {
        rule["resources"] != json!(["helmreleases"]) && rule["apiGroups"] != json!(["*"])
    });
    it.admin.put(&narrowed).await.ok();
    let delete = async || it.admin.delete_object(&namespace(&ns)).dry_run().await;
    eventually("the delete is refused", || async {
        delete().await.message().contains("[contents-unknown]")
    })
    .await;
    eventually("the metric shows it", || async {
        metric_sum(&guard.metrics().await, "helmfence_cache_stale", &[]) == 1.0
    })
    .await;
    assert_ends(&it.admin.shell("helmfence doctor").await, 1, &["lost track of the cluster"]);
    it.paste(&delete().await.refused(), "delete it").await.ok();

    let restore = async {
        eventually("the new replica waits for its cache", || async {
            http_get(guard.probe_address(), "/readyz")
                .await
                .is_ok_and(|(code, why)| code == 503 && why.contains("cache"))
        })
        .await;
        it.admin.patch_object(&role, &json!({"rules": role["rules"]})).await.ok();
    };
    tokio::join!(guard.restart(), restore);
    assert_eq!(metric_sum(&guard.metrics().await, "helmfence_cache_stale", &[]), 0.0);
}
