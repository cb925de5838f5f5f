//! The admission policies that guard a volume's object, and confine the server.

use serde_json::json;

use super::fixture::*;

#[tokio::test]
async fn nobody_may_delete_the_object_of_a_kept_volume_and_only_a_driver_that_of_a_bound_one() {
    let it = shared().await;
    let (bound, kept) = (
        fill(&it, &claim(&it, "bound", "standard")).await,
        lose(&it, &claim(&it, "lost", "standard")).await,
    );
    let driver = it.plane.service_account(&it.ns, "driver").await;
    it.plane.grant_cluster_role(&driver, "cluster-admin").await;

    driver.delete_object(&object_of(&bound)).dry_run().await.ok();
    assert!(driver.delete_object(&object_of(&kept)).await.refused().contains("leak its disk"));
    let mut refusal = String::new();
    for data in [&bound, &kept] {
        refusal = it.admin.delete_object(&object_of(data)).await.refused();
        assert!(refusal.contains(&format!("helmfence volume purge {}/", it.ns)), "{refusal}");
    }
    it.admin.shell(&format!("{} --yes", refusal.rsplit(": ").next().unwrap())).await.ok();
    assert!(!kept.folder().exists() && bound.survives());
}

#[tokio::test]
async fn flux_cannot_erase_a_kept_volume_by_applying_its_reclaim_policy_again() {
    let it = shared().await;
    let kept = lose(&it, &claim(&it, "lost", "standard")).await;
    for manager in ["kustomize-controller", "helm-controller"] {
        let write = |policy: &str| {
            let patch = json!({"spec": {"persistentVolumeReclaimPolicy": policy}});
            it.admin.patch_object(&object_of(&kept), &patch).manager(manager)
        };
        assert!(write("Delete").await.refused().contains("Give it Retain in Git"));
        write("Retain").await.ok();
    }
    assert!(kept.survives());
}

#[tokio::test]
async fn the_server_can_neither_take_a_volume_nor_erase_one_that_it_has_not_kept() {
    let it = shared().await;
    let (bound, retained) = (
        fill(&it, &claim(&it, "a", "standard")).await,
        fill(&it, &claim(&it, "b", "standard")).await,
    );
    let kept = lose(&it, &claim(&it, "c", "standard")).await;
    let policy = |policy: &str| json!({"spec": {"persistentVolumeReclaimPolicy": policy}});
    it.admin.patch_object(&object_of(&retained), &policy("Retain")).await.ok();
    let metadata = |field: &str, key: &str| json!({"metadata": {field: {key: "true"}}});

    for (data, patch, is_allowed) in [
        (&bound, policy("Retain"), true),
        (&kept, policy("Delete"), true),
        (&bound, metadata("annotations", "helmfence.dev/let-go"), true),
        (&retained, policy("Delete"), false),
        (&kept, policy("Recycle"), false),
        (&retained, metadata("labels", "helmfence.dev/kept"), false),
        (&kept, metadata("annotations", "helmfence.dev/restore"), false),
        (&kept, metadata("labels", "other"), false),
        (
            &kept,
            json!({"metadata": {"annotations": {"pv.kubernetes.io/provisioned-by": null}}}),
            false,
        ),
        (&bound, json!({"metadata": {"finalizers": null}}), false),
        (&bound, json!({"spec": {"mountOptions": null, "storageClassName": "other"}}), false),
        (&kept, json!({"spec": {"claimRef": {"namespace": "mallory", "uid": null}}}), false),
    ] {
        let reply = it.guard.account().patch_object(&object_of(data), &patch).dry_run().await;
        let is_confined = reply.code == 403 && reply.message().contains("helmfence-volume-writes");
        assert!(if is_allowed { reply.is_ok() } else { is_confined }, "{patch}: {reply}");
    }
}

#[tokio::test]
async fn no_change_of_the_policy_erases_a_volume_that_waits_for_the_server() {
    let cluster = Cluster::labelled().await;
    let (guard, it) = (&cluster.guard, Fixture::on(&cluster.guard).await);
    let in_days = |days: i64| jiff::Timestamp::now() + jiff::SignedDuration::from_hours(days * 24);
    for (name, policy) in [
        ("observe", json!({"mode": "observe"})),
        ("no-time", json!({"keepVolumes": {"atMost": "0s"}})),
        ("excepted", json!({"keepVolumes": {"exceptClasses": ["standard"]}})),
    ] {
        let (earlier, later) = (claim(&it, name, "standard"), claim(&it, "later", "standard"));
        let waiting = fill(&it, &earlier).await;
        guard.kill().await;
        delete(&it, &earlier).await;

        guard.reconfigure(json!({"policy": policy})).await;

        let volume = kept(&it, &waiting).await;
        let until = text(&volume["metadata"]["annotations"]["helmfence.dev/keep-until"]);
        assert!((in_days(6)..in_days(7)).contains(&until.parse().unwrap()), "{name}: {until}");
        let unwanted = fill(&it, &later).await;
        delete(&it, &later).await;
        erased(&it, &unwanted).await;
        annotate(&it, &waiting, "keep-until", format!("{:.0}", in_days(0))).await;
        erased(&it, &waiting).await;
    }
}

#[tokio::test]
async fn no_value_changes_the_policy_that_makes_volumes_wait_or_the_rights_that_end_the_wait() {
    let rendered = async |policy| {
        let values = json!({"policy": policy});
        let mut objects = helmfence_harness::render_chart(&values, &[]).await.unwrap();
        let names = ["helmfence-keep-volumes", "helmfence-volume-drift", "helmfence-volume-writes"];
        objects.retain(|it| {
            it["kind"] == "ClusterRole" || names.contains(&text(&it["metadata"]["name"]))
        });
        objects
    };
    let by_default = rendered(json!({})).await;
    assert_eq!(by_default.iter().filter(|it| it["kind"] == "ValidatingAdmissionPolicy").count(), 3);
    for keep_volumes in [json!({"atMost": "0s"}), json!({"exceptClasses": ["standard"]})] {
        assert_eq!(rendered(json!({"keepVolumes": keep_volumes})).await, by_default);
    }
    assert_eq!(rendered(json!({"mode": "observe"})).await, by_default);
}
