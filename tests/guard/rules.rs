//! Each rule, by each way of writing, and a near miss of each.

use helmfence_harness::{Actor, FLUX_FINALIZER, Reply, Write, eventually};
use serde_json::{Value, json};

use crate::guard::fixture::*;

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
async fn hand_over(
    fixture: &Fixture<'_>,
    release: &Value,
    finalizer: &str,
    manager: &str,
) -> Value {
    let mut release =
        fixture.alice.apply(&partial(release).finalizer(finalizer).build(), manager).await.ok();
    for entry in release["metadata"]["managedFields"].as_array_mut().unwrap() {
        if entry["manager"] != manager
            && let Some(owned) = entry.pointer_mut("/fieldsV1/f:metadata/f:finalizers")
        {
            owned.as_object_mut().unwrap().remove(&format!("v:\"{finalizer}\""));
        }
    }
    fixture.alice.put(&release).await.ok()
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
    let fixture = Fixture::shared().await;
    let live = fixture.plunge(&fixture.install("db").await).await;
    assert_refused(
        three_ways(&fixture.alice, &live, &without(&live, FENCE)).await,
        "fence-removed",
    );

    let release = fixture.delete_and_pass_over(&live).await;
    assert_refused(
        three_ways(&fixture.alice, &release, &without(&release, FENCE)).await,
        "fence-removed",
    );
    assert_refused(
        [fixture.plunger_applies(&release, partial(&release).suspend(true)).await],
        "fence-removed",
    );

    fixture.plunger_applies(&release, partial(&release).finalizer(FENCE)).await.ok();
    fixture.flux.reconcile(&release).await.unwrap();
    let handled = fixture.get(&release).await;
    assert_silent(three_ways(&fixture.alice, &handled, &without(&handled, FENCE)).await);
}

#[tokio::test]
async fn fluxs_finalizer_is_warned_about_when_live_and_defended_in_an_uninstall() {
    let fixture = Fixture::shared().await;
    let release =
        fixture.flux.install(&fixture.manifest("db").finalizer("example.com/other").build()).await;
    let live = hand_over(&fixture, &release, FLUX_FINALIZER, "git").await;
    let nothing = partial(&live).build();
    let by_apply = || fixture.alice.apply(&nothing, "git").dry_run();
    assert_warned(
        three_ways(&fixture.alice, &live, &without(&live, FLUX_FINALIZER)).await,
        "flux-finalizer-removed",
    );
    assert_warned([by_apply().await], "flux-finalizer-removed");

    let release = fixture.delete(&live).await;
    let strip = without(&release, FLUX_FINALIZER);
    assert_refused(three_ways(&fixture.alice, &release, &strip).await, "flux-finalizer-removed");
    assert_refused([by_apply().await], "flux-finalizer-removed");
    assert_silent(three_ways(fixture.flux.actor(), &release, &strip).await);
    assert_silent(
        three_ways(&fixture.alice, &release, &without(&release, "example.com/other")).await,
    );
}

#[tokio::test]
async fn a_release_cannot_be_suspended_once_it_is_deleted() {
    let fixture = Fixture::shared().await;
    let live = fixture.install("db").await;
    assert_silent(four_ways(&fixture.alice, &live, &set_suspend(true)).await);

    let release = fixture.delete(&live).await;
    assert_refused(
        four_ways(&fixture.alice, &release, &set_suspend(true)).await,
        "suspended-during-uninstall",
    );
}

#[tokio::test]
async fn one_holder_cannot_end_a_shared_suspension_but_can_leave_it() {
    let fixture = Fixture::shared().await;
    let alone = fixture.suspend_as(&fixture.install("db").await, "backup").await;
    assert_silent(four_ways(&fixture.alice, &alone, &set_suspend(false)).await);

    let shared = fixture.suspend_as(&alone, "freeze").await;
    assert_warned(
        four_ways(&fixture.alice, &shared, &set_suspend(false)).await,
        "suspension-shared",
    );

    let fenced = fixture.plunge(&shared).await;
    assert_refused(
        four_ways(&fixture.alice, &fenced, &set_suspend(false)).await,
        "suspension-shared",
    );
    assert_refused(
        three_ways(&fixture.alice, &fenced, &set_suspend(Value::Null)).await,
        "suspension-shared",
    );
    assert_silent([fixture.alice.apply(&partial(&fenced).build(), "backup").await]);
    assert_eq!(holders(&fixture.get(&fenced).await), [PLUNGER, "freeze"]);
}

#[tokio::test]
async fn holders_cannot_be_wiped_during_an_uninstall_but_may_be_renamed() {
    let fixture = Fixture::shared().await;
    let wipe = json!({"metadata": {"managedFields": [{}]}});
    let live = fixture.suspend_as(&fixture.install("db").await, "backup").await;
    assert_warned(three_ways(&fixture.alice, &live, &wipe).await, "holders-erased");

    let fenced = fixture.plunge(&live).await;
    assert_refused(three_ways(&fixture.alice, &fenced, &wipe).await, "holders-erased");
    let renamed =
        fenced["metadata"]["managedFields"].to_string().replace("\"backup\"", "\"backup-v2\"");
    let rename = json!({"metadata": {"managedFields": renamed.parse::<Value>().unwrap()}});
    assert_silent(three_ways(&fixture.alice, &fenced, &rename).await);
}

#[tokio::test]
async fn only_whoever_suspended_alone_may_resume_a_deleted_release() {
    let fixture = Fixture::shared().await;
    let release =
        fixture.flux.install(&fixture.manifest("db").finalizer("example.com/other").build()).await;
    let release = fixture.delete_and_pass_over(&fixture.suspend_as(&release, "flux").await).await;
    let bob = fixture.plane.user("bob");

    assert_refused(four_ways(&bob, &release, &set_suspend(false)).await, "resumed-into-uninstall");
    assert_refused([bob.apply(&partial(&release).build(), "flux").await], "resumed-into-uninstall");
    assert_silent(four_ways(&fixture.alice, &release, &set_suspend(false)).await);
}

#[tokio::test]
async fn a_person_cannot_lift_a_named_hold() {
    let fixture = Fixture::shared().await;
    let release = fixture.hold(&fixture.install("db").await, "freeze", "incident 42").await;
    assert_refused(four_ways(&fixture.alice, &release, &set_suspend(false)).await, "hold-lifted");
    assert_silent([fixture.alice.apply(&partial(&release).build(), "helmfence-hold/freeze").await]);
    assert_eq!(fixture.get(&release).await["metadata"]["finalizers"], json!([FLUX_FINALIZER]));
}

#[tokio::test]
async fn a_new_release_name_is_warned_about_and_the_same_one_spelt_out_is_not() {
    let fixture = Fixture::shared().await;
    let release = fixture.install("db").await;
    assert_warned(
        four_ways(&fixture.alice, &release, &json!({"spec": {"releaseName": "pg"}})).await,
        "target-changed",
    );
    assert_silent(
        four_ways(&fixture.alice, &release, &json!({"spec": {"releaseName": "db"}})).await,
    );
}

#[tokio::test]
async fn deleting_a_suspended_release_warns_and_its_orphaning_is_recorded() {
    let fixture = Fixture::shared().await;
    let release = fixture.install("db").await;
    assert_silent([fixture.alice.delete(&release).dry_run().await]);

    fixture.suspend_as(&release, "flux").await;
    let deleted = fixture.alice.delete(&release).await;
    assert!(deleted.warns("will be orphaned"), "{deleted}");
    let terminating = fixture.get(&release).await;
    assert_warned(
        three_ways(&fixture.alice, &terminating, &without(&terminating, FLUX_FINALIZER)).await,
        "orphaned",
    );

    fixture.flux.reconcile(&release).await.unwrap();
    assert!(!fixture.admin.exists(&release).await && fixture.flux.workloads_exist(&release).await);
    let by_flux = |record: &Value| {
        record["user"] == fixture.flux.actor().name() && record["rules"] == json!(["orphaned"])
    };
    fixture.guard.wait_for_record(&fixture.namespace, "db", by_flux).await;
}

#[tokio::test]
async fn giving_up_the_last_finalizer_by_apply_or_deleting_without_one_is_an_orphaning() {
    let fixture = Fixture::shared().await;
    let kept = fixture.suspend_as(&fixture.install("kept").await, "flux").await;
    fixture.alice.apply(&partial(&kept).finalizer("example.com/other").build(), "git").await.ok();
    fixture.delete_and_pass_over(&kept).await;
    assert_warned([fixture.alice.apply(&partial(&kept).build(), "git").await], "orphaned");

    let bare = fixture.install("bare").await;
    fixture.alice.merge_patch(&bare, without(&bare, FLUX_FINALIZER)).await.ok();
    assert_warned([fixture.alice.delete(&bare).await], "orphaned");
}

#[tokio::test]
async fn deleting_a_dependency_or_a_namespace_first_warns() {
    let fixture = Fixture::shared().await;
    let [storage, empty] =
        [fixture.plane.namespace("storage").await, fixture.plane.namespace("empty").await];
    let db = fixture.install("db").await;
    let web = fixture
        .flux
        .install(
            &fixture.manifest("web").depends_on(&db).spec("storageNamespace", &*storage).build(),
        )
        .await;
    let reference =
        format!("helm.toolkit.fluxcd.io/namespaces/{}/HelmRelease/db", fixture.namespace);
    fixture
        .alice
        .create(
            &fixture
                .manifest("api")
                .annotation("config.kubernetes.io/depends-on", &reference)
                .build(),
        )
        .await
        .ok();
    let delete_namespace = |name: &str| {
        fixture.admin.request(http::Method::DELETE, &format!("/api/v1/namespaces/{name}")).dry_run()
    };

    eventually("the cache has seen web installed", || async {
        delete_namespace(&storage).await.warns("/web")
    })
    .await;
    assert_warned(
        [delete_namespace(&storage).await, delete_namespace(&fixture.namespace).await],
        "namespace-deleted-first",
    );
    let both = format!(
        "[deleted-before-dependents] HelmRelease {0}/db is still needed by {0}/api, {0}/web",
        fixture.namespace
    );
    eventually("both dependents are named", || async {
        fixture.alice.delete(&db).dry_run().await.warns(&both)
    })
    .await;
    assert_silent([fixture.alice.delete(&web).dry_run().await, delete_namespace(&empty).await]);
}

#[tokio::test]
async fn a_release_that_was_never_installed_is_not_guarded() {
    let fixture = Fixture::shared().await;
    let release = fixture.alice.create(&fixture.manifest("db").build()).await.ok();
    let release = fixture.delete(&fixture.plunge(&release).await).await;
    assert_silent(three_ways(&fixture.alice, &release, &without(&release, FENCE)).await);
}

#[tokio::test]
async fn a_resume_that_flux_sees_too_late_is_recorded_as_an_orphaning_and_one_in_time_is_not() {
    let fixture = Fixture::counting().await;
    for (name, is_too_late) in [("late", true), ("in-time", false)] {
        let release = fixture.install(name).await;
        fixture.alice.merge_patch(&release, set_suspend(true)).manager("flux").await.ok();
        fixture.delete(&release).await;
        let resume = fixture.alice.merge_patch(&release, set_suspend(false));

        if is_too_late {
            let pass = fixture.flux.pause_before(Write::Finalizers, &release).await;
            resume.await.ok();
            pass.finish().await;
        } else {
            resume.await.ok();
            fixture.flux.reconcile(&release).await.unwrap();
        }

        assert!(!fixture.admin.exists(&release).await);
        assert_eq!(fixture.flux.workloads_exist(&release).await, is_too_late);
        let records = fixture.records(&release).await;
        assert_eq!(records.iter().any(|record| record["rules"][0] == "orphaned"), is_too_late);
    }
}
