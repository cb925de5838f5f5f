//! `helmfence volume`, and what the other commands say of volumes.

use helmfence_harness::{HelmRelease, Process, eventually};
use serde_json::{Value, json};

use super::fixture::*;
use crate::flux::kustomize::fleet::{namespace, with};

/// A scheduled pod, which keeps its claim from going until its finalizer is taken off.
fn pod_on(it: &Fixture<'_>, name: &str, claim: &str) -> Value {
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]);
    let spec = json!({"nodeName": "node", "terminationGracePeriodSeconds": 0, "volumes": volumes, "containers": [{"name": "app", "image": "app"}]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": it.ns, "name": name}, "spec": spec})
}

async fn start_pod(it: &Fixture<'_>, pod: &Value) {
    eventually("the pod is created", || async { it.admin.apply(pod, "test").await.into_result() })
        .await;
}

#[tokio::test]
async fn status_and_explain_say_that_a_release_runs_on_an_empty_volume_and_give_the_way_back() {
    let it = shared().await;
    let (db, data) = (it.install(it.db()).await, it.claim().await.unwrap());
    let kept_until = [&format!("The volume of claim {}/data is kept until about 20", it.ns)[..]];
    assert_ends(&it.run("teardown --unprotect --dry-run").await, 0, &kept_until);
    let _flux = it.flux.run(&it.ns).await;
    assert_ends(&it.run("uninstall db --unprotect --yes").await, 0, &kept_until);
    it.install(it.db()).await;
    let empty = it.claim().await.unwrap();
    kept(&it, &data).await;

    let listed = it.run("volume list -o json").await.ok().json();
    assert_eq!(
        (&listed["volumes"][0]["currentVolume"], &listed["totalBytes"]),
        (&json!(empty.volume), &json!(1 << 30))
    );
    assert_ends(
        &it.run("volume list").await,
        0,
        &["the claim now has another volume", "1 volume, 1Gi."],
    );
    assert_ends(&it.run("explain db").await, 0, &["now runs on a new volume", "--dismiss"]);
    let status = it.run("status").await.stderr;
    let command =
        status.lines().find_map(|line| line.split_once("If this was an accident: ")).unwrap().1;
    assert_ends(&it.admin.shell(command).await, 2, &["pass --yes"]);
    assert_ends(
        &it.admin.shell(&format!("{command} --dry-run")).await,
        0,
        &["The present claim", "dry run"],
    );
    assert_eq!(it.claim().await.unwrap(), empty);
    it.admin.shell(&format!("{command} --yes")).await.ok();
    assert_eq!(it.claim().await.unwrap(), data);
    assert_eq!(recorded(&it, "data", "volume-reserved").await["user"], "admin");
    recorded(&it, "data", "volume-restored").await;

    // The empty volume is now the only kept one of that claim.
    kept(&it, &empty).await;
    assert_ends(&it.run("volume restore data --yes").await, 0, &["already has volume"]);
    it.set(&db, json!({"values": {"image": "new"}})).await;
    it.settle(&db).await;
    assert_eq!(it.claim().await.unwrap(), data);
}

#[tokio::test]
async fn a_restore_changes_nothing_where_it_would_have_to_guess_or_cannot_finish() {
    let it = shared().await;
    let plain = claim(&it, "data", "standard");
    let (first, second) = (lose(&it, &plain).await, lose(&it, &plain).await);
    // It was lost long after it was made.
    let annotations = kept(&it, &second).await["metadata"]["annotations"].take();
    let mut saved: Value = text(&annotations["helmfence.dev/claim"]).parse().unwrap();
    saved["deletedAt"] = json!(jiff::Timestamp::now() + jiff::SignedDuration::from_hours(2));
    annotate(&it, &second, "claim", saved.to_string()).await;
    let lines = [
        "restore",
        "volume restore data",
        "volume restore --all",
        "volume purge data",
        "volume keep data --forever",
    ];
    for line in lines {
        assert_ends(
            &it.run(&format!("{line} --yes")).await,
            1,
            &[&first.volume, &second.volume, "--volume"],
        );
    }
    assert_ends(&it.run("volume restore other --yes").await, 1, &["no volume of claim"]);
    assert_ends(&it.run("volume restore Not/a/name --yes").await, 2, &["NAMESPACE/NAME"]);

    let restore = format!("volume restore pvc/data --volume {} --yes", first.volume);
    for (change, words) in [
        (
            json!({"spec": {"accessModes": ["ReadWriteMany"]}}),
            "asks for ReadWriteMany, and the volume has ReadWriteOnce",
        ),
        (json!({"metadata": {"labels": {"helmfence.dev/protect": "true"}}}), "helmfence unprotect"),
    ] {
        let present = fill(&it, &with(plain.clone(), change)).await;
        assert_ends(&it.run(&restore).await, 1, &[words, "othing was changed"]);
        assert_eq!(it.claim().await, Some(present));
        it.run("unprotect pvc/data").await.ok();
        delete(&it, &plain).await;
    }
    assert_eq!(kept(&it, &first).await["spec"]["claimRef"]["name"], "data");
}

#[tokio::test]
async fn a_restore_stops_at_a_claim_that_appeared_during_its_prompt() {
    let it = shared().await;
    let claim = claim(&it, "data", "standard");
    let data = lose(&it, &claim).await;
    let (command, terminal) = Process::spawn_at_terminal(&it.command("volume restore data"));
    eventually("it asks", || async { command.stderr().contains("[y/N]") }).await;
    let new = fill(&it, &claim).await;

    terminal.type_line("y");

    assert_ends(&command.finish().await, 1, &["has been created since the plan was made"]);
    assert_eq!(it.claim().await, Some(new));
    kept(&it, &data).await;
}

#[tokio::test]
async fn a_move_that_is_killed_is_finished_by_a_rerun_although_the_old_claim_is_back() {
    for (class, policy_before) in CLASSES.into_iter().zip(["Retain", "Delete"]) {
        let it = shared().await;
        let opted_out = json!({"metadata": {"labels": {"helmfence.dev/keep": "false"}}});
        let old = with(claim(&it, "old", class), opted_out);
        let (data, there) = (fill(&it, &old).await, it.plane.unique("there"));
        let reclaim = json!({"spec": {"persistentVolumeReclaimPolicy": policy_before}});
        it.admin.patch_object(&object_of(&data), &reclaim).await.ok();
        let pod = pod_on(&it, "app", "old");
        start_pod(&it, &pod).await;
        let stay = |finalizers| json!({"metadata": {"finalizers": finalizers}});
        it.admin
            .patch_object(&old, &stay(json!(["kubernetes.io/pvc-protection", "example.com/slow"])))
            .await
            .ok();

        let line = format!("volume move old --into {there}/new --yes");
        let first = Process::spawn(&it.command(&line));
        eventually("it waits for the claim", || async { first.stderr().contains("to go") }).await;
        first.kill().await;
        let plan = first.stdout();
        assert!(
            plan.contains("/app is deleted, and nothing creates it again")
                && plan.contains("is created"),
            "{plan}"
        );
        assert_eq!(it.admin.get_object(&pod).await.code, 404);
        it.admin.patch_object(&old, &stay(json!([]))).await.ok();
        let empty = fill(&it, &old).await;

        it.run(&line).await.ok();
        assert_ends(&it.run(&line).await, 0, &["already has volume"]);

        assert_eq!(
            [it.claim_in(&there, "new").await, it.claim_in(&it.ns, "old").await],
            [Some(data.clone()), Some(empty)]
        );
        let volume = until(&it, &data, "is there", |_| true).await;
        assert!(policy(&volume) == policy_before && !has_marks(&volume), "{volume}");
    }
}

#[tokio::test]
async fn a_reservation_that_no_claim_took_is_undone_and_the_namespaces_next_owner_gets_nothing() {
    let it = shared().await;
    let plain = claim(&it, "data", "standard");
    let data = lose(&it, &plain).await;
    let stuck = with(plain.clone(), json!({"metadata": {"finalizers": ["example.com/slow"]}}));
    fill(&it, &stuck).await;
    let line = format!("volume restore data --volume {} --yes", data.volume);
    assert_ends(&it.run(&format!("{line} --timeout 1s")).await, 1, &["Run this again"]);
    assert_ends(&it.run("volume list").await, 0, &["reserved"]);

    age_reservation(&it, &data).await;
    until(&it, &data, "is released", |it| {
        it["status"]["phase"] == "Released" && !it.to_string().contains("helmfence.dev/restore\"")
    })
    .await;
    assert_ends(&it.run("volume list").await, 0, &["in 6d"]);

    it.admin.patch_object(&plain, &json!({"metadata": {"finalizers": null}})).await.ok();
    it.admin.kubectl(&["delete", "namespace", &it.ns]).await.ok();
    it.plane.apply_all(&[namespace(&it.ns)]).await;
    assert_ne!(fill(&it, &plain).await, data);
    assert_ends(&it.run(&line).await, 0, &["has been created anew"]);
    assert_eq!(it.claim().await, Some(data));
}

#[tokio::test]
async fn keep_extends_and_purge_erases_only_what_is_still_kept() {
    for class in CLASSES {
        let it = shared().await;
        let (longer, forever) = (
            lose(&it, &claim(&it, "longer", class)).await,
            lose(&it, &claim(&it, "forever", class)).await,
        );
        let live = fill(&it, &claim(&it, "live", class)).await;
        for time in ["30d", "1m"] {
            it.run(&format!("volume keep longer --for {time} --yes")).await.ok();
            assert_ends(&it.run("volume list").await, 0, &["in 29d"]);
        }
        it.run("volume keep forever --forever --yes").await.ok();
        it.run("volume purge --all --dry-run").await.ok();
        assert!(longer.survives());

        let purged = it.run("volume purge --all --yes -o json").await.ok().json();

        assert_eq!(purged["volumes"].as_array().unwrap().len(), 1, "{purged}");
        assert!(
            !longer.folder().exists() && it.admin.get_object(&object_of(&longer)).await.code == 404
        );
        assert!(forever.survives() && live.survives());
        assert!(!has_marks(&until(&it, &forever, "is there", |_| true).await));
        it.run("volume restore forever --into again --yes").await.ok();
        assert_eq!(it.claim_in(&it.ns, "again").await, Some(forever.clone()));
        assert_eq!(policy(&until(&it, &forever, "is there", |_| true).await), "Retain");
    }
}

#[tokio::test]
async fn an_application_moves_to_another_namespace_with_its_data() {
    let (it, there) = (shared().await, shared().await);
    let (old, data) = (it.install(it.db()).await, it.claim().await);
    let new = there.install(HelmRelease::new(&there.ns, "pg").claim("pg")).await;
    let empty = there.claim_in(&there.ns, "pg").await.unwrap();

    it.run(&format!("volume move data --into {}/pg --yes", there.ns)).await.ok();
    it.run("unprotect db").await.ok();
    it.admin.delete(&old).await.ok();
    it.settle(&old).await;
    there.set(&new, json!({"values": {"image": "new"}})).await;
    there.settle(&new).await;

    assert_eq!(there.claim_in(&there.ns, "pg").await, data);
    kept(&it, &empty).await;
}
