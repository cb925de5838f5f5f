//! Commands on single claims that are run again, interrupted, abandoned or run at once.

use helmfence_harness::{Port, Process, eventually};
use serde_json::{Value, json};

use super::fixture::*;
use crate::flux::kustomize::fleet::{PROTECT, namespace, with};

fn finalizers(names: &[&str]) -> Value {
    json!({"metadata": {"finalizers": names}})
}

#[tokio::test]
async fn nothing_swaps_back_a_move_that_has_finished() {
    let it = shared().await;
    let [old, new] = ["old", "new"].map(|name| claim(&it, name, "standard"));
    let (data, empty) = (fill(&it, &old).await, fill(&it, &new).await);
    it.run("volume move old --into new --yes").await.ok();
    kept(&it, &empty).await;
    fill(&it, &old).await;

    assert_ends(&it.run("volume restore --all --yes").await, 0, &["nothing was changed"]);
    it.run("volume purge new --yes").await.ok();
    assert_ends(&it.run("volume move old --into new --yes").await, 0, &["already has volume"]);

    assert_eq!(it.claim_in(&it.ns, "new").await, Some(data));
}

#[tokio::test]
async fn a_move_that_is_killed_after_the_reservation_is_done_once_both_claims_are_back() {
    let it = shared().await;
    let [a, b] = ["a", "b"].map(|name| claim(&it, name, "standard"));
    let data = fill(&it, &a).await;
    fill(&it, &with(b.clone(), finalizers(&["example.com/slow"]))).await;
    let line = "volume move a --into b --yes";
    let first = Process::spawn(&it.command(line));
    eventually("it waits for b", || async { first.stderr().contains("/b to go") }).await;
    first.kill().await;
    it.admin.patch_object(&b, &finalizers(&[])).await.ok();
    let empty = fill(&it, &a).await;
    assert_eq!(fill(&it, &b).await, data);
    until(&it, &data, "is handed back", |volume| !has_marks(volume)).await;

    assert_ends(&it.run(line).await, 0, &["already has volume"]);

    assert_eq!(
        [it.claim_in(&it.ns, "a").await, it.claim_in(&it.ns, "b").await],
        [Some(empty), Some(data)]
    );
}

#[tokio::test]
async fn the_first_of_several_volumes_comes_back_protected_whatever_its_manifest_says_of_a_restore()
{
    let it = shared().await;
    let stale = json!({"metadata": {"annotations": {"helmfence.dev/restored-from": format!("{}/data", it.ns)}}});
    let manifest = with(claim(&it, "data", "standard"), stale);
    let data = fill(&it, &manifest).await;
    it.run("protect pvc/data").await.ok();
    it.run("unprotect pvc/data").await.ok();
    delete(&it, &manifest).await;
    kept(&it, &data).await;
    lose(&it, &manifest).await;
    fill(&it, &manifest).await;
    assert_ends(
        &it.run("volume restore data --dry-run").await,
        0,
        &[&format!("gets volume {}", data.volume)],
    );

    it.run("volume restore --all --yes").await.ok();

    assert_eq!(it.claim().await, Some(data));
    assert_eq!(it.admin.get_object(&manifest).await.ok()["metadata"]["labels"][PROTECT], "true");
    assert_eq!(it.run("status -o json").await.ok().json()["losses"], json!([]));
}

#[tokio::test]
async fn a_move_that_is_abandoned_after_its_first_write_is_undone_by_the_keeper_or_by_purge() {
    let it = shared().await;
    let data = fill(&it, &claim(&it, "data", "standard")).await;
    let mover = it.plane.service_account(&it.ns, "mover").await;
    // It can retain the volume, and not put a finalizer on the claim that is in the way.
    let rules = json!([
        {"apiGroups": [""], "resources": ["persistentvolumes"], "verbs": ["get", "list", "patch"]},
        {"apiGroups": [""], "resources": ["persistentvolumeclaims", "pods", "namespaces"], "verbs": ["get", "list", "create", "delete"]},
    ]);
    it.plane.grant_rules(&mover, rules).await;
    let other = fill(&it, &claim(&it, "other", "standard")).await;
    let is_plain = |volume: &Value| policy(volume) == "Delete" && !has_marks(volume);
    for by_keeper in [true, false] {
        let line = format!("helmfence volume move data --into other -n {} --yes", it.ns);
        assert_ends(&mover.shell(&line).await, 1, &["forbidden"]);
        assert_ends(&it.run("status").await, 0, &["has not finished", "helmfence volume move"]);
        if by_keeper {
            age_reservation(&it, &data).await;
        } else {
            assert_ends(&it.run("volume purge data --yes").await, 0, &["no longer reserved"]);
        }
        until(&it, &data, "is as it was", is_plain).await;
    }
    let annotations =
        until(&it, &other, "is there", |_| true).await["metadata"]["annotations"].take();
    let saved = with(
        text(&annotations["helmfence.dev/claim"]).parse().unwrap(),
        json!({"deletedAt": "2020-01-01T00:00:00Z"}),
    );
    annotate(&it, &other, "claim", saved.to_string()).await;
    until(&it, &other, "is as it was", is_plain).await;
    assert_eq!([it.claim().await, it.claim_in(&it.ns, "other").await], [Some(data), Some(other)]);
}

#[tokio::test]
async fn a_second_restore_of_one_claim_is_refused_until_purge_cancels_the_first() {
    let it = shared().await;
    let plain = claim(&it, "data", "standard");
    let (first, second) = (lose(&it, &plain).await, lose(&it, &plain).await);
    fill(&it, &with(plain.clone(), finalizers(&["example.com/slow"]))).await;
    let [one, other] =
        [&first, &second].map(|it| format!("volume restore data --volume {} --yes", it.volume));
    assert_ends(&it.run(&format!("{other} --timeout 1s")).await, 1, &["Run this again"]);
    assert_ends(&it.run(&one).await, 1, &["is reserved for", "Nothing was changed"]);

    it.run(&format!("volume purge data --volume {} --yes", second.volume)).await.ok();

    erased(&it, &second).await;
    it.admin.patch_object(&plain, &finalizers(&[])).await.ok();
    it.run(&one).await.ok();
    assert_eq!(it.claim().await, Some(first));
}

#[tokio::test]
async fn a_restore_tries_again_to_create_the_namespace() {
    let it = shared().await;
    let data = lose(&it, &claim(&it, "data", "standard")).await;
    let (there, closed) = (it.plane.unique("there"), Port::reserve());
    let failing = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": there},
        "webhooks": [{
            "name": "down.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"url": format!("https://{}", closed.address())},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["namespaces"], "operations": ["CREATE"]}],
            "matchConditions": [{"name": "there", "expression": format!("request.name == '{there}'")}],
        }],
    });
    it.plane.apply_all(std::slice::from_ref(&failing)).await;
    let dry_run = ["create", "namespace", &there, "--dry-run=server"];
    eventually("creating it fails", || async { it.admin.kubectl(&dry_run).await.code != 0 }).await;

    let command =
        Process::spawn(&it.command(&format!("volume restore data --into {there}/data --yes")));
    eventually("it has failed once", || async { command.stderr().contains("to create namespace") })
        .await;
    it.admin.delete_object(&failing).await.ok();

    command.finish().await.ok();
    assert!(it.admin.get_object(&namespace(&there)).await.is_ok());
    assert_eq!(it.claim_in(&there, "data").await, Some(data));
}
