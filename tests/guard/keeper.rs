//! The keeper and the own fence.

use helmfence_harness::{
    FLUX_FINALIZER, Port, Process, eventually, finalizers, http_get, metric_sum,
};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::guard::fixture::*;

async fn wait_for_fence(fixture: &Fixture<'_>, release: &Value, is_wanted: bool) {
    eventually(&format!("own fence on {} is {is_wanted}", name(release)), || async {
        has(&fixture.get(release).await, OWN_FENCE) == is_wanted
    })
    .await;
}

#[tokio::test]
async fn a_held_delete_stays_and_gets_an_event_that_names_both_decisions() {
    let fixture = Fixture::shared().await;
    let release = fixture.held_delete("db").await;

    let event = eventually("an Event", || async {
        fixture.events(&release).await.into_iter().find(|event| event["reason"] == "DeleteHeld")
    })
    .await;

    let note = event["note"].as_str().unwrap();
    assert!(
        ["helmfence uninstall db", "helmfence abandon db", "incident 42"]
            .iter()
            .all(|part| note.contains(part)),
        "{note}"
    );
    assert_eq!(finalizers(&fixture.get(&release).await), [OWN_FENCE]);
    eventually("its age shows", || async {
        metric_sum(&fixture.guard.metrics().await, "helmfence_oldest_held_delete_age_seconds", &[])
            > 0.0
    })
    .await;
}

#[tokio::test]
async fn deleting_the_namespace_of_held_releases_finishes_and_records_the_orphans() {
    let fixture = Fixture::shared().await;
    let (before, with) = (
        fixture.held_delete("before").await,
        fixture.hold(&fixture.install("with").await, "freeze", "why").await,
    );
    let _flux = fixture.flux.run(&fixture.namespace).await;
    let path = format!("/api/v1/namespaces/{}", fixture.namespace);

    fixture.admin.request(http::Method::DELETE, &path).await.ok();

    eventually("the namespace is gone", || async {
        fixture.admin.request(http::Method::GET, &path).await.code == 404
    })
    .await;
    assert!(
        fixture.record(&before, "overridden", "orphaned").await["reason"]
            .as_str()
            .unwrap()
            .contains("namespace")
    );
    fixture
        .guard
        .wait_for_record(&fixture.namespace, name(&with), |record| {
            record["rules"].to_string().contains("orphaned")
        })
        .await;
}

#[tokio::test]
async fn the_fence_goes_once_flux_has_handled_the_delete_even_by_skipping_it() {
    let fixture = Fixture::counting().await;
    for (manifest, is_skipped) in [
        (fixture.manifest("plain"), false),
        (fixture.manifest("remote").kube_config("missing"), true),
    ] {
        let release =
            fixture.flux.install(&manifest.label("helmfence.dev/fence", "true").build()).await;
        fixture.delete_and_pass_over(&fixture.suspend_as(&release, "flux").await).await;
        fixture.alice.merge_patch(&release, set_suspend(Value::Null)).await.ok();

        fixture.flux.reconcile(&release).await.unwrap();

        fixture.admin.wait_until_gone(&release).await;
        assert_eq!(fixture.flux.workloads_exist(&release).await, is_skipped);
        let records = fixture.records(&release).await;
        assert_eq!(records.iter().any(|record| record["rules"] == json!(["orphaned"])), is_skipped);
    }
}

#[tokio::test]
async fn a_held_release_with_nothing_installed_does_not_wait_for_a_decision() {
    let fixture = Fixture::shared().await;
    let release =
        fixture.alice.create(&fixture.manifest("db").finalizer(FLUX_FINALIZER).build()).await.ok();
    assert!(has(&fixture.hold(&release, "freeze", "why").await, OWN_FENCE));
    fixture.delete(&release).await;
    fixture.flux.reconcile(&release).await.unwrap();
    fixture.admin.wait_until_gone(&release).await;
}

#[tokio::test]
async fn the_keeper_catches_up_hands_over_stands_down_and_gives_way_to_the_crd() {
    let guard = private(json!({})).await;
    let fixture = Fixture::on(&guard).await;
    let held_delete = fixture.held_delete("held-delete").await;
    it_catches_up_on_what_the_webhook_missed(&fixture).await;
    let (_second, probe) = a_second_replica_leads_only_when_the_first_has_gone(&fixture).await;
    without_flux_it_adds_no_fence(&fixture).await;
    assert_eq!(
        metric_sum(
            &http_get(probe.address(), "/metrics").await.unwrap().1,
            "helmfence_held_deletes",
            &[]
        ),
        1.0
    );
    assert!(fixture.admin.exists(&held_delete).await, "a held delete stays held");

    // Nobody is left to drop Flux's finalizer, which is not the keeper's to remove.
    let listed = fixture
        .admin
        .kubectl(&["get", "helmreleases", "-n", &fixture.namespace, "-o", "json"])
        .await
        .json();
    for release in listed["items"].as_array().unwrap() {
        fixture.admin.merge_patch(release, without(release, FLUX_FINALIZER)).await.ok();
    }
    fixture
        .admin
        .kubectl(&["delete", "crd", "helmreleases.helm.toolkit.fluxcd.io", "--timeout=2m"])
        .await
        .ok();
    assert!(fixture.flux.workloads_exist(&held_delete).await);
}

async fn it_catches_up_on_what_the_webhook_missed(fixture: &Fixture<'_>) {
    let (missed, resumed) = (
        fixture.install("missed").await,
        fixture.hold(&fixture.install("resumed").await, "freeze", "why").await,
    );
    fixture.guard.terminate().await;
    assert!(!has(&fixture.hold(&missed, "freeze", "why").await, OWN_FENCE));
    fixture.helmfence(&fixture.alice, &["resume", "resumed", "--hold", "freeze"]).await.ok();
    assert!(has(&fixture.get(&resumed).await, OWN_FENCE));

    fixture.guard.restart().await;

    wait_for_fence(fixture, &missed, true).await;
    wait_for_fence(fixture, &resumed, false).await;
}

async fn a_second_replica_leads_only_when_the_first_has_gone(
    fixture: &Fixture<'_>,
) -> (Process, Port) {
    let probe = Port::reserve();
    let mut command = fixture.guard.account().command(HELMFENCE);
    command.args([
        "serve",
        "--listen",
        "127.0.0.1:0",
        "--probe-listen",
        &probe.address().to_string(),
    ]);
    command
        .args(["--tls-cert", "tls.crt", "--tls-key", "tls.key"])
        .current_dir(fixture.guard.directory());
    let second = Process::spawn(&command);
    let gauge = async |name: &str| {
        http_get(probe.address(), "/metrics")
            .await
            .map_or(-1.0, |(_, text)| metric_sum(&text, name, &[]))
    };
    eventually("the second replica follows", || async { gauge("helmfence_releases").await > 0.0 })
        .await;
    assert_eq!(gauge("helmfence_keeper_leader").await, 0.0);

    fixture.guard.terminate().await;

    wait_for_fence(
        fixture,
        &fixture.hold(&fixture.install("later").await, "freeze", "why").await,
        true,
    )
    .await;
    assert_eq!(gauge("helmfence_keeper_leader").await, 1.0);
    (second, probe)
}

async fn without_flux_it_adds_no_fence(fixture: &Fixture<'_>) {
    let release = fixture.install("stood-down").await;
    fixture
        .admin
        .kubectl(&["delete", "serviceaccount", "helm-controller", "-n", "flux-system"])
        .await
        .ok();
    fixture.hold(&release, "freeze", "why").await;
    eventually("the keeper has looked for Flux", || async {
        let calls = fixture.plane.calls_by(fixture.guard.account().name());
        calls.iter().any(|call| {
            call["objectRef"]["resource"] == "serviceaccounts"
                && call["responseStatus"]["code"] == 404
        })
    })
    .await;
    fixture.helmfence(&fixture.alice, &["resume", "later", "--hold", "freeze"]).await.ok();
    wait_for_fence(fixture, &fixture.manifest("later").build(), false).await;
    assert!(!has(&fixture.get(&release).await, OWN_FENCE));
}

/// On a cluster of its own, because other tests read every release as a tree.
#[tokio::test]
async fn values_nested_to_the_api_servers_limit_stop_neither_the_rules_nor_the_keeper() {
    let guard = private(json!({})).await;
    let fixture = Fixture::on(&guard).await;
    let release = fixture.install("deep").await;
    let nest = async |depth: usize| {
        let values = format!("{}{}", "[".repeat(depth), "]".repeat(depth));
        let patch = format!(r#"{{"spec":{{"values":{{"a":{values}}}}}}}"#);
        let args = ["patch", "hr/deep", "-n", &fixture.namespace, "--type=merge", "-p", &patch];
        fixture.admin.kubectl(&args).await
    };
    assert!(nest(10_000).await.code != 0, "the API server's limit has moved");
    nest(9_990).await.ok();

    guard.terminate().await;
    fixture.helmfence(&fixture.alice, &["suspend", "deep", "--hold", "freeze"]).await.ok();
    guard.restart().await;
    eventually("the keeper adds the fence", || async {
        let status = fixture.helmfence(&fixture.alice, &["status", "-o", "json"]).await.json();
        status["releases"][0]["fences"] == json!([OWN_FENCE])
    })
    .await;
    let refusal = fixture.alice.merge_patch(&release, set_suspend(false)).await.refused();
    assert!(refusal.contains("hold-lifted"), "{refusal}");
}

#[tokio::test]
async fn the_keeper_outlasts_its_lease_a_refusal_and_a_restart_of_the_api_server() {
    let guard = private(json!({})).await;
    let fixture = Fixture::on(&guard).await;
    a_deleted_lease_comes_back(&fixture).await;
    a_refused_write_is_logged_counted_and_tried_again(&fixture).await;
    what_changed_before_a_new_listing_is_seen(&fixture).await;
}

/// A deleted release that Flux is about to uninstall, with only the keeper left to remove its fence.
async fn resumed_delete(fixture: &Fixture<'_>, name: &str) -> Value {
    let release = fixture.held_delete(name).await;
    let mut resume = set_suspend(false);
    resume["metadata"]["annotations"]["helmfence.dev/override"] = json!("test");
    fixture.admin.merge_patch(&release, resume).await.ok()
}

async fn a_deleted_lease_comes_back(fixture: &Fixture<'_>) {
    let leases = async || {
        let names = ["get", "lease", "-A", "-o", "json"];
        let mut listed = fixture.admin.kubectl(&names).await.json()["items"].take();
        let is_ours = |it: &&mut Value| name(it).starts_with("helmfence");
        listed.as_array_mut()?.iter_mut().find(is_ours).map(Value::take)
    };
    fixture.admin.delete_object(&eventually("there is a Lease", leases).await).await.ok();
    eventually("there is a Lease again", leases).await;
    let release = resumed_delete(fixture, "after-lease").await;
    fixture.flux.reconcile(&release).await.unwrap();
    fixture.admin.wait_until_gone(&release).await;
}

async fn a_refused_write_is_logged_counted_and_tried_again(fixture: &Fixture<'_>) {
    let release = resumed_delete(fixture, "refused").await;
    let object = |kind: &str, spec| {
        let version = "admissionregistration.k8s.io/v1";
        json!({"apiVersion": version, "kind": kind, "metadata": {"name": "no-keeper"}, "spec": spec})
    };
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["helmreleases"]});
    let expression = format!("request.userInfo.username != '{}'", fixture.guard.account().name());
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression}]});
    let binding = json!({"policyName": "no-keeper", "validationActions": ["Deny"]});
    let binding = object("ValidatingAdmissionPolicyBinding", binding);
    fixture.plane.apply_all(&[object("ValidatingAdmissionPolicy", policy), binding.clone()]).await;
    eventually("the policy is in force", || async {
        let label = json!({"metadata": {"labels": {"probe": "true"}}});
        fixture.guard.account().merge_patch(&release, label).dry_run().await.code == 422
    })
    .await;

    fixture.flux.reconcile(&release).await.unwrap();

    // The first is one or two seconds.
    let is_long = |seconds| fixture.guard.logs().contains(&format!("again in {seconds}s"));
    eventually("the pause grows", || async { (3..=8).any(is_long) }).await;
    assert!(fixture.guard.logs().contains("no-keeper"), "{}", fixture.guard.logs());
    assert!(
        metric_sum(&fixture.guard.metrics().await, "helmfence_keeper_failures_total", &[]) > 0.0
    );
    fixture.admin.kubectl(&["delete", "validatingadmissionpolicybinding", "no-keeper"]).await.ok();
    fixture.admin.wait_until_gone(&release).await;
}

/// The release is on the first page of the listing, and the cache shows it only after the last.
async fn what_changed_before_a_new_listing_is_seen(fixture: &Fixture<'_>) {
    let release = resumed_delete(fixture, "a-first").await;
    let others = Vec::from_iter((0..260).map(|n| fixture.manifest(&format!("z-{n}")).build()));
    fixture.plane.apply_all(&others).await;
    fixture.guard.process().signal(Signal::SIGSTOP);
    fixture.plane.restart_api_server().await;
    eventually("Flux uninstalls", || fixture.flux.reconcile(&release)).await;
    // With a watch cache that is newer than its version, the watch has to list again.
    fixture.plane.restart_api_server().await;

    fixture.guard.process().signal(Signal::SIGCONT);

    fixture.admin.wait_until_gone(&release).await;
}
