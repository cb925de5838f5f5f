//! Each rule, by each way of writing, and a near miss of each.

use helmfence_bed::{Actor, FLUX_FINALIZER, Reply, eventually};
use serde_json::{Value, json};

use crate::scene::*;

/// The same change as a merge patch, a JSON patch and a PUT, as dry runs.
async fn three_ways(writer: &Actor, release: &Value, patch: &Value) -> Vec<Reply> {
    let wanted = merged(release, patch);
    vec![
        writer.merge_patch(release, patch.clone()).dry_run().await,
        writer.json_patch(release, json!(json_patch::diff(release, &wanted))).dry_run().await,
        writer.put(&wanted).dry_run().await,
    ]
}

/// And as a forced Apply, for changes that set fields.
async fn four_ways(writer: &Actor, release: &Value, patch: &Value) -> Vec<Reply> {
    let applied =
        writer.apply(&merged(&partial(release).build(), patch), "git").force().dry_run().await;
    three_ways(writer, release, patch).await.into_iter().chain([applied]).collect()
}

/// Makes `manager` the only owner of a finalizer, so that its next Apply can remove it.
async fn hand_over(scene: &Scene<'_>, release: &Value, finalizer: &str, manager: &str) -> Value {
    let mut release =
        scene.alice.apply(&partial(release).finalizer(finalizer).build(), manager).await.ok();
    for entry in release["metadata"]["managedFields"].as_array_mut().unwrap() {
        if entry["manager"] != manager
            && let Some(owned) = entry.pointer_mut("/fieldsV1/f:metadata/f:finalizers")
        {
            owned.as_object_mut().unwrap().remove(&format!("v:\"{finalizer}\""));
        }
    }
    scene.alice.put(&release).await.ok()
}

#[track_caller]
fn assert_refused(replies: impl IntoIterator<Item = Reply>, rule: &str) {
    for reply in replies {
        assert!(reply.refused().contains(&format!("[{rule}]")), "{reply}");
    }
}

#[track_caller]
fn assert_warned(replies: impl IntoIterator<Item = Reply>, rule: &str) {
    for reply in replies {
        assert!(reply.is_ok() && reply.warns(&format!("[{rule}]")), "{reply}");
    }
}

#[track_caller]
fn assert_silent(replies: impl IntoIterator<Item = Reply>) {
    for reply in replies {
        assert!(reply.is_ok() && !reply.warns("helmfence"), "{reply}");
    }
}

#[tokio::test]
async fn a_fence_cannot_be_stripped_until_the_uninstall_has_run() {
    let scene = Scene::shared().await;
    let live = scene.plunge(&scene.install("db").await).await;
    assert_refused(three_ways(&scene.alice, &live, &without(&live, FENCE)).await, "fence-removed");

    let release = scene.delete_and_pass_over(&live).await;
    assert_refused(
        three_ways(&scene.alice, &release, &without(&release, FENCE)).await,
        "fence-removed",
    );
    assert_refused(
        [scene.plunger_applies(&release, partial(&release).suspend(true)).await],
        "fence-removed",
    );

    scene.plunger_applies(&release, partial(&release).finalizer(FENCE)).await.ok();
    scene.flux.reconcile(&release).await.unwrap();
    let handled = scene.get(&release).await;
    assert_silent(three_ways(&scene.alice, &handled, &without(&handled, FENCE)).await);
}

#[tokio::test]
async fn fluxs_finalizer_is_warned_about_when_live_and_defended_in_an_uninstall() {
    let scene = Scene::shared().await;
    let release =
        scene.flux.install(&scene.manifest("db").finalizer("example.com/other").build()).await;
    let live = hand_over(&scene, &release, FLUX_FINALIZER, "git").await;
    let nothing = partial(&live).build();
    let by_apply = || scene.alice.apply(&nothing, "git").dry_run();
    assert_warned(
        three_ways(&scene.alice, &live, &without(&live, FLUX_FINALIZER)).await,
        "flux-finalizer-removed",
    );
    assert_warned([by_apply().await], "flux-finalizer-removed");

    let release = scene.delete(&live).await;
    let strip = without(&release, FLUX_FINALIZER);
    assert_refused(three_ways(&scene.alice, &release, &strip).await, "flux-finalizer-removed");
    assert_refused([by_apply().await], "flux-finalizer-removed");
    assert_silent(three_ways(scene.flux.actor(), &release, &strip).await);
    assert_silent(
        three_ways(&scene.alice, &release, &without(&release, "example.com/other")).await,
    );
}

#[tokio::test]
async fn a_release_cannot_be_suspended_once_it_is_deleted() {
    let scene = Scene::shared().await;
    let live = scene.install("db").await;
    assert_silent(four_ways(&scene.alice, &live, &set_suspend(true)).await);

    let release = scene.delete(&live).await;
    assert_refused(
        four_ways(&scene.alice, &release, &set_suspend(true)).await,
        "suspended-during-uninstall",
    );
}

#[tokio::test]
async fn one_holder_cannot_end_a_shared_suspension_but_can_leave_it() {
    let scene = Scene::shared().await;
    let alone = scene.suspend_as(&scene.install("db").await, "backup").await;
    assert_silent(four_ways(&scene.alice, &alone, &set_suspend(false)).await);

    let shared = scene.suspend_as(&alone, "freeze").await;
    assert_warned(four_ways(&scene.alice, &shared, &set_suspend(false)).await, "suspension-shared");

    let fenced = scene.plunge(&shared).await;
    assert_refused(
        four_ways(&scene.alice, &fenced, &set_suspend(false)).await,
        "suspension-shared",
    );
    assert_refused(
        three_ways(&scene.alice, &fenced, &set_suspend(Value::Null)).await,
        "suspension-shared",
    );
    assert_silent([scene.alice.apply(&partial(&fenced).build(), "backup").await]);
    assert_eq!(holders(&scene.get(&fenced).await), [PLUNGER, "freeze"]);
}

#[tokio::test]
async fn holders_cannot_be_wiped_during_an_uninstall_but_may_be_renamed() {
    let scene = Scene::shared().await;
    let wipe = json!({"metadata": {"managedFields": [{}]}});
    let live = scene.suspend_as(&scene.install("db").await, "backup").await;
    assert_warned(three_ways(&scene.alice, &live, &wipe).await, "holders-erased");

    let fenced = scene.plunge(&live).await;
    assert_refused(three_ways(&scene.alice, &fenced, &wipe).await, "holders-erased");
    let renamed =
        fenced["metadata"]["managedFields"].to_string().replace("\"backup\"", "\"backup-v2\"");
    let rename = json!({"metadata": {"managedFields": renamed.parse::<Value>().unwrap()}});
    assert_silent(three_ways(&scene.alice, &fenced, &rename).await);
}

#[tokio::test]
async fn only_whoever_suspended_alone_may_resume_a_deleted_release() {
    let scene = Scene::shared().await;
    let release =
        scene.flux.install(&scene.manifest("db").finalizer("example.com/other").build()).await;
    let release = scene.delete_and_pass_over(&scene.suspend_as(&release, "flux").await).await;
    let bob = scene.plane.user("bob");

    assert_refused(four_ways(&bob, &release, &set_suspend(false)).await, "resumed-into-uninstall");
    assert_refused([bob.apply(&partial(&release).build(), "flux").await], "resumed-into-uninstall");
    assert_silent(four_ways(&scene.alice, &release, &set_suspend(false)).await);
}

#[tokio::test]
async fn a_person_cannot_lift_a_named_hold() {
    let scene = Scene::shared().await;
    let release = scene.hold(&scene.install("db").await, "freeze", "incident 42").await;
    assert_refused(four_ways(&scene.alice, &release, &set_suspend(false)).await, "hold-lifted");
    assert_silent([scene.alice.apply(&partial(&release).build(), "helmfence-hold/freeze").await]);
    assert_eq!(scene.get(&release).await["metadata"]["finalizers"], json!([FLUX_FINALIZER]));
}

#[tokio::test]
async fn a_new_release_name_is_warned_about_and_the_same_one_spelt_out_is_not() {
    let scene = Scene::shared().await;
    let release = scene.install("db").await;
    assert_warned(
        four_ways(&scene.alice, &release, &json!({"spec": {"releaseName": "pg"}})).await,
        "target-changed",
    );
    assert_silent(four_ways(&scene.alice, &release, &json!({"spec": {"releaseName": "db"}})).await);
}

#[tokio::test]
async fn deleting_a_suspended_release_warns_and_its_orphaning_is_recorded() {
    let scene = Scene::shared().await;
    let release = scene.install("db").await;
    assert_silent([scene.alice.delete(&release).dry_run().await]);

    scene.suspend_as(&release, "flux").await;
    let deleted = scene.alice.delete(&release).await;
    assert!(deleted.warns("will be orphaned"), "{deleted}");
    let terminating = scene.get(&release).await;
    assert_warned(
        three_ways(&scene.alice, &terminating, &without(&terminating, FLUX_FINALIZER)).await,
        "orphaned",
    );

    scene.flux.reconcile(&release).await.unwrap();
    assert!(!scene.admin.exists(&release).await && scene.flux.workloads_exist(&release).await);
    let by_flux = |record: &Value| {
        record["user"] == scene.flux.actor().name() && record["rules"] == json!(["orphaned"])
    };
    scene.guard.wait_for_record(&scene.namespace, "db", by_flux).await;
}

#[tokio::test]
async fn giving_up_the_last_finalizer_by_apply_or_deleting_without_one_is_an_orphaning() {
    let scene = Scene::shared().await;
    let kept = scene.suspend_as(&scene.install("kept").await, "flux").await;
    scene.alice.apply(&partial(&kept).finalizer("example.com/other").build(), "git").await.ok();
    scene.delete_and_pass_over(&kept).await;
    assert_warned([scene.alice.apply(&partial(&kept).build(), "git").await], "orphaned");

    let bare = scene.install("bare").await;
    scene.alice.merge_patch(&bare, without(&bare, FLUX_FINALIZER)).await.ok();
    assert_warned([scene.alice.delete(&bare).await], "orphaned");
}

#[tokio::test]
async fn deleting_a_dependency_or_a_namespace_first_warns() {
    let scene = Scene::shared().await;
    let [storage, empty] =
        [scene.plane.namespace("storage").await, scene.plane.namespace("empty").await];
    let db = scene.install("db").await;
    let web = scene
        .flux
        .install(&scene.manifest("web").depends_on(&db).spec("storageNamespace", &*storage).build())
        .await;
    let reference = format!("helm.toolkit.fluxcd.io/namespaces/{}/HelmRelease/db", scene.namespace);
    scene
        .alice
        .create(
            &scene
                .manifest("api")
                .annotation("config.kubernetes.io/depends-on", &reference)
                .build(),
        )
        .await
        .ok();
    let delete_namespace = |name: &str| {
        scene.admin.request(http::Method::DELETE, &format!("/api/v1/namespaces/{name}")).dry_run()
    };

    eventually("the cache has seen web installed", || async {
        delete_namespace(&storage).await.warns("/web")
    })
    .await;
    assert_warned(
        [delete_namespace(&storage).await, delete_namespace(&scene.namespace).await],
        "namespace-deleted-first",
    );
    let both = format!(
        "[deleted-before-dependents] HelmRelease {0}/db is still needed by {0}/api, {0}/web",
        scene.namespace
    );
    eventually("both dependents are named", || async {
        scene.alice.delete(&db).dry_run().await.warns(&both)
    })
    .await;
    assert_silent([scene.alice.delete(&web).dry_run().await, delete_namespace(&empty).await]);
}

#[tokio::test]
async fn a_release_that_was_never_installed_is_not_guarded() {
    let scene = Scene::shared().await;
    let release = scene.alice.create(&scene.manifest("db").build()).await.ok();
    let release = scene.delete(&scene.plunge(&release).await).await;
    assert_silent(three_ways(&scene.alice, &release, &without(&release, FENCE)).await);
}

#[tokio::test]
async fn a_resume_that_flux_sees_too_late_is_recorded_as_an_orphaning_and_one_in_time_is_not() {
    let scene = Scene::shared().await;
    for (name, is_too_late) in [("late", true), ("in-time", false)] {
        let release = scene.install(name).await;
        scene.alice.merge_patch(&release, set_suspend(true)).manager("flux").await.ok();
        let suspended = scene.delete(&release).await;
        let resumed = scene.alice.merge_patch(&release, set_suspend(false)).await.ok();

        let cached = if is_too_late { &suspended } else { &resumed };
        scene.flux.begin(cached).finish().await.unwrap();

        assert!(!scene.admin.exists(&release).await);
        assert_eq!(scene.flux.workloads_exist(&release).await, is_too_late);
        let records = scene.records(&release).await;
        assert_eq!(records.iter().any(|record| record["rules"][0] == "orphaned"), is_too_late);
    }
}
