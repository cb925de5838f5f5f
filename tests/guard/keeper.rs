//! The keeper and the own fence.

use helmfence_bed::{
    ControlPlane, FLUX_FINALIZER, Guard, Options, Port, Process, eventually, finalizers, http_get,
    metric_sum,
};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::scene::*;

async fn wait_for_fence(scene: &Scene<'_>, release: &Value, is_wanted: bool) {
    eventually(&format!("own fence on {} is {is_wanted}", name(release)), || async {
        has(&scene.get(release).await, OWN_FENCE) == is_wanted
    })
    .await;
}

#[tokio::test]
async fn a_held_delete_stays_and_gets_an_event_that_names_both_decisions() {
    let scene = Scene::shared().await;
    let release = scene.held_delete("db").await;

    let event = eventually("an Event", || async {
        scene.events(&release).await.into_iter().find(|event| event["reason"] == "DeleteHeld")
    })
    .await;

    let note = event["note"].as_str().unwrap();
    assert!(
        ["helmfence uninstall db", "helmfence abandon db", "incident 42"]
            .iter()
            .all(|part| note.contains(part)),
        "{note}"
    );
    assert_eq!(finalizers(&scene.get(&release).await), [OWN_FENCE]);
    eventually("its age shows", || async {
        metric_sum(&scene.guard.metrics().await, "helmfence_oldest_held_delete_age_seconds", &[])
            > 0.0
    })
    .await;
}

#[tokio::test]
async fn deleting_the_namespace_of_held_releases_finishes_and_records_the_orphans() {
    let scene = Scene::shared().await;
    let (before, with) = (
        scene.held_delete("before").await,
        scene.hold(&scene.install("with").await, "freeze", "why").await,
    );
    let _flux = scene.flux.run(&scene.namespace);
    let path = format!("/api/v1/namespaces/{}", scene.namespace);

    scene.admin.request(http::Method::DELETE, &path).await.ok();

    eventually("the namespace is gone", || async {
        scene.admin.request(http::Method::GET, &path).await.code == 404
    })
    .await;
    assert!(
        scene.record(&before, "overridden", "orphaned").await["reason"]
            .as_str()
            .unwrap()
            .contains("namespace")
    );
    scene
        .guard
        .wait_for_record(&scene.namespace, name(&with), |record| {
            record["rules"].to_string().contains("orphaned")
        })
        .await;
}

#[tokio::test]
async fn the_fence_goes_once_flux_has_handled_the_delete_even_by_skipping_it() {
    let scene = Scene::shared().await;
    for (manifest, is_skipped) in
        [(scene.manifest("plain"), false), (scene.manifest("remote").kube_config("missing"), true)]
    {
        let release =
            scene.flux.install(&manifest.label("helmfence.dev/fence", "true").build()).await;
        scene.delete_and_pass_over(&scene.suspend_as(&release, "flux").await).await;
        scene.alice.merge_patch(&release, set_suspend(Value::Null)).await.ok();

        scene.flux.reconcile(&release).await.unwrap();

        scene.admin.wait_until_gone(&release).await;
        assert_eq!(scene.flux.workloads_exist(&release).await, is_skipped);
        let records = scene.records(&release).await;
        assert_eq!(records.iter().any(|record| record["rules"] == json!(["orphaned"])), is_skipped);
    }
}

#[tokio::test]
async fn a_held_release_with_nothing_installed_does_not_wait_for_a_decision() {
    let scene = Scene::shared().await;
    let release =
        scene.alice.create(&scene.manifest("db").finalizer(FLUX_FINALIZER).build()).await.ok();
    assert!(has(&scene.hold(&release, "freeze", "why").await, OWN_FENCE));
    scene.delete(&release).await;
    scene.flux.reconcile(&release).await.unwrap();
    scene.admin.wait_until_gone(&release).await;
}

#[tokio::test]
async fn the_keeper_catches_up_hands_over_stands_down_and_gives_way_to_the_crd() {
    let guard = private(json!({})).await;
    let scene = Scene::on(&guard).await;
    let held_delete = scene.held_delete("held-delete").await;
    it_catches_up_on_what_the_webhook_missed(&scene).await;
    let (_second, probe) = a_second_replica_leads_only_when_the_first_has_gone(&scene).await;
    without_flux_it_adds_no_fence(&scene).await;
    assert_eq!(
        metric_sum(
            &http_get(probe.address(), "/metrics").await.unwrap().1,
            "helmfence_held_deletes",
            &[]
        ),
        1.0
    );
    assert!(scene.admin.exists(&held_delete).await, "a held delete stays held");

    // Nobody is left to drop Flux's finalizer, which is not the keeper's to remove.
    let listed = scene
        .admin
        .kubectl(&["get", "helmreleases", "-n", &scene.namespace, "-o", "json"])
        .await
        .json();
    for release in listed["items"].as_array().unwrap() {
        scene.admin.merge_patch(release, without(release, FLUX_FINALIZER)).await.ok();
    }
    scene
        .admin
        .kubectl(&["delete", "crd", "helmreleases.helm.toolkit.fluxcd.io", "--timeout=2m"])
        .await
        .ok();
    assert!(scene.flux.workloads_exist(&held_delete).await);
}

async fn it_catches_up_on_what_the_webhook_missed(scene: &Scene<'_>) {
    let (missed, resumed) = (
        scene.install("missed").await,
        scene.hold(&scene.install("resumed").await, "freeze", "why").await,
    );
    scene.guard.terminate().await;
    assert!(!has(&scene.hold(&missed, "freeze", "why").await, OWN_FENCE));
    scene.helmfence(&scene.alice, &["resume", "resumed", "--hold", "freeze"]).await.ok();
    assert!(has(&scene.get(&resumed).await, OWN_FENCE));

    scene.guard.restart().await;

    wait_for_fence(scene, &missed, true).await;
    wait_for_fence(scene, &resumed, false).await;
}

async fn a_second_replica_leads_only_when_the_first_has_gone(scene: &Scene<'_>) -> (Process, Port) {
    let probe = Port::reserve();
    let mut command = scene.guard.account().command(HELMFENCE);
    command.args([
        "serve",
        "--listen",
        "127.0.0.1:0",
        "--probe-listen",
        &probe.address().to_string(),
    ]);
    command
        .args(["--tls-cert", "tls.crt", "--tls-key", "tls.key"])
        .current_dir(scene.guard.directory());
    let second = Process::spawn(&command);
    let gauge = async |name: &str| {
        http_get(probe.address(), "/metrics")
            .await
            .map_or(-1.0, |(_, text)| metric_sum(&text, name, &[]))
    };
    eventually("the second replica follows", || async { gauge("helmfence_releases").await > 0.0 })
        .await;
    assert_eq!(gauge("helmfence_keeper_leader").await, 0.0);

    scene.guard.terminate().await;

    wait_for_fence(scene, &scene.hold(&scene.install("later").await, "freeze", "why").await, true)
        .await;
    assert_eq!(gauge("helmfence_keeper_leader").await, 1.0);
    (second, probe)
}

async fn without_flux_it_adds_no_fence(scene: &Scene<'_>) {
    let release = scene.install("stood-down").await;
    scene
        .admin
        .kubectl(&["delete", "serviceaccount", "helm-controller", "-n", "flux-system"])
        .await
        .ok();
    scene.hold(&release, "freeze", "why").await;
    eventually("the keeper has looked for Flux", || async {
        let calls = scene.plane.calls_by(scene.guard.account().name());
        calls.iter().any(|call| {
            call["objectRef"]["resource"] == "serviceaccounts"
                && call["responseStatus"]["code"] == 404
        })
    })
    .await;
    scene.helmfence(&scene.alice, &["resume", "later", "--hold", "freeze"]).await.ok();
    wait_for_fence(scene, &scene.manifest("later").build(), false).await;
    assert!(!has(&scene.get(&release).await, OWN_FENCE));
}

/// On a cluster of its own, because other tests read every release as a tree.
#[tokio::test]
async fn values_nested_to_the_api_servers_limit_stop_neither_the_rules_nor_the_keeper() {
    let guard = private(json!({})).await;
    let scene = Scene::on(&guard).await;
    let release = scene.install("deep").await;
    let nest = async |depth: usize| {
        let values = format!("{}{}", "[".repeat(depth), "]".repeat(depth));
        let patch = format!(r#"{{"spec":{{"values":{{"a":{values}}}}}}}"#);
        let args = ["patch", "hr/deep", "-n", &scene.namespace, "--type=merge", "-p", &patch];
        scene.admin.kubectl(&args).await
    };
    assert!(nest(10_000).await.code != 0, "the API server's limit has moved");
    nest(9_990).await.ok();

    guard.terminate().await;
    scene.helmfence(&scene.alice, &["suspend", "deep", "--hold", "freeze"]).await.ok();
    guard.restart().await;
    eventually("the keeper adds the fence", || async {
        let status = scene.helmfence(&scene.alice, &["status", "-o", "json"]).await.json();
        status["releases"][0]["fences"] == json!([OWN_FENCE])
    })
    .await;
    let refusal = scene.alice.merge_patch(&release, set_suspend(false)).await.refused();
    assert!(refusal.contains("hold-lifted"), "{refusal}");
}

#[tokio::test]
async fn the_keeper_outlasts_its_lease_a_refusal_and_a_restart_of_the_api_server() {
    let plane = ControlPlane::start_with(Options { watch_cache: true, ..Options::default() });
    let guard = Guard::start(&plane, HELMFENCE, json!({}), &[]).await;
    let scene = Scene::on(&guard).await;
    a_deleted_lease_comes_back(&scene).await;
    a_refused_write_is_logged_counted_and_tried_again(&scene).await;
    what_changed_before_a_new_listing_is_seen(&scene).await;
}

/// A deleted release that Flux is about to uninstall, with only the keeper left to remove its fence.
async fn resumed_delete(scene: &Scene<'_>, name: &str) -> Value {
    let release = scene.held_delete(name).await;
    let mut resume = set_suspend(false);
    resume["metadata"]["annotations"]["helmfence.dev/override"] = json!("test");
    scene.admin.merge_patch(&release, resume).await.ok()
}

async fn a_deleted_lease_comes_back(scene: &Scene<'_>) {
    let leases = async || {
        let names = ["get", "lease", "-A", "-o", "json"];
        let mut listed = scene.admin.kubectl(&names).await.json()["items"].take();
        let is_ours = |it: &&mut Value| name(it).starts_with("helmfence");
        listed.as_array_mut()?.iter_mut().find(is_ours).map(Value::take)
    };
    scene.admin.delete_object(&eventually("there is a Lease", leases).await).await.ok();
    eventually("there is a Lease again", leases).await;
    let release = resumed_delete(scene, "after-lease").await;
    scene.flux.reconcile(&release).await.unwrap();
    scene.admin.wait_until_gone(&release).await;
}

async fn a_refused_write_is_logged_counted_and_tried_again(scene: &Scene<'_>) {
    let release = resumed_delete(scene, "refused").await;
    let object = |kind: &str, spec| {
        let version = "admissionregistration.k8s.io/v1";
        json!({"apiVersion": version, "kind": kind, "metadata": {"name": "no-keeper"}, "spec": spec})
    };
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["helmreleases"]});
    let expression = format!("request.userInfo.username != '{}'", scene.guard.account().name());
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression}]});
    let binding = json!({"policyName": "no-keeper", "validationActions": ["Deny"]});
    let binding = object("ValidatingAdmissionPolicyBinding", binding);
    scene.plane.apply_all(&[object("ValidatingAdmissionPolicy", policy), binding.clone()]).await;
    eventually("the policy is in force", || async {
        let label = json!({"metadata": {"labels": {"probe": "true"}}});
        scene.guard.account().merge_patch(&release, label).dry_run().await.code == 422
    })
    .await;

    scene.flux.reconcile(&release).await.unwrap();

    eventually("the pause grows", || async { scene.guard.logs().contains("again in 2s") }).await;
    assert!(scene.guard.logs().contains("no-keeper"), "{}", scene.guard.logs());
    assert!(metric_sum(&scene.guard.metrics().await, "helmfence_keeper_failures_total", &[]) > 0.0);
    scene.admin.kubectl(&["delete", "validatingadmissionpolicybinding", "no-keeper"]).await.ok();
    scene.admin.wait_until_gone(&release).await;
}

/// The release is on the first page of the listing, and the cache shows it only after the last.
async fn what_changed_before_a_new_listing_is_seen(scene: &Scene<'_>) {
    let release = resumed_delete(scene, "a-first").await;
    let others = Vec::from_iter((0..260).map(|n| scene.manifest(&format!("z-{n}")).build()));
    scene.plane.apply_all(&others).await;
    scene.guard.process().signal(Signal::SIGSTOP);
    scene.plane.restart_api_server().await;
    eventually("Flux uninstalls", || scene.flux.reconcile(&release)).await;
    // With a watch cache that is newer than its version, the watch has to list again.
    scene.plane.restart_api_server().await;

    scene.guard.process().signal(Signal::SIGCONT);

    scene.admin.wait_until_gone(&release).await;
}
