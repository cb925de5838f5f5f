//! Which volumes the controller keeps, for how long, and what it never erases.

use helmfence_harness::{Method, eventually, metric_sum};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::fixture::*;
use crate::flux::kustomize::fleet::{namespace, with};

fn in_seconds(seconds: i64) -> String {
    format!("{:.0}", Timestamp::now() + SignedDuration::from_secs(seconds))
}

#[tokio::test]
async fn a_kept_volume_has_its_claim_and_is_erased_when_its_time_is_over() {
    for class in CLASSES {
        let it = shared().await;
        let marks = json!({"metadata": {"labels": {"app": "db"}, "annotations": {"cnpg.io/nodeSerial": "1"}}});
        let data = lose(&it, &with(claim(&it, "data", class), marks)).await;

        let annotations = kept(&it, &data).await["metadata"]["annotations"].take();
        let saved: Value = text(&annotations["helmfence.dev/claim"]).parse().unwrap();
        assert_eq!(
            (&saved["labels"], &saved["annotations"]),
            (&json!({"app": "db"}), &json!({"cnpg.io/nodeSerial": "1"}))
        );
        assert_eq!(
            saved["namespaceUid"],
            it.admin.get_object(&namespace(&it.ns)).await.ok()["metadata"]["uid"]
        );
        let until = text(&annotations["helmfence.dev/keep-until"]);
        assert!(*in_seconds(3400) < *until && *until <= *in_seconds(3600), "{until}");
        assert_eq!(recorded(&it, "data", "volume-kept").await["kind"], "PersistentVolumeClaim");
        assert!(
            metric_sum(&it.guard.metrics().await, "helmfence_kept_volume_bytes", &[])
                >= f64::from(1 << 30)
        );

        annotate(&it, &data, "keep-until", in_seconds(2)).await;
        erased(&it, &data).await;
        assert_eq!(
            recorded(&it, "data", "volume-expired").await["user"],
            it.guard.account().name()
        );
    }
}

#[tokio::test]
async fn an_ephemeral_or_opted_out_volume_goes_at_once() {
    for class in CLASSES {
        let (it, opted_out) = (shared().await, shared().await);
        let label = json!({"metadata": {"labels": {"helmfence.dev/keep": "false"}}});
        it.admin.patch_object(&namespace(&opted_out.ns), &label).await.ok();
        let pod = json!({"metadata": {"name": "job"}, "spec": {"containers": [{"name": "job", "image": "job"}]}});
        let pods = format!("/api/v1/namespaces/{}/pods", it.ns);
        let pod = eventually("the pod is created", || async {
            it.admin.request(Method::POST, &pods).json(&pod).await.into_result()
        })
        .await;
        let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": "job", "uid": pod["metadata"]["uid"]});
        let ephemeral = with(
            claim(&it, "job-scratch", class),
            json!({"metadata": {"ownerReferences": [owner]}}),
        );
        let claims = [
            (with(claim(&it, "data", class), label), None),
            (ephemeral, Some(pod)),
            (claim(&opted_out, "data", class), Some(namespace(&opted_out.ns))),
        ];

        for (claim, container) in claims {
            let data = fill(&it, &claim).await;
            it.admin.delete_object(&container.unwrap_or(claim)).await.ok();
            erased(&it, &data).await;
        }
    }
}

#[tokio::test]
async fn the_volumes_of_some_classes_are_not_kept_and_doctor_names_those() {
    let it = shared().await;
    let class = |name: &str, parameters| json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name}, "provisioner": "example.com/folders", "parameters": parameters});
    it.plane
        .apply_all(&[
            class("scratch", json!({})),
            class("by-name", json!({"pathPattern": "{{ .PVC.Name }}"})),
        ])
        .await;
    for class in ["scratch", "by-name"] {
        let claim = claim(&it, class, class);
        let data = fill(&it, &claim).await;
        delete(&it, &claim).await;
        erased(&it, &data).await;
    }
    let doctor = it.admin.shell("helmfence doctor").await.stdout;
    assert!(
        doctor.contains("not kept in class by-name, because")
            && doctor.contains("; scratch, because"),
        "{doctor}"
    );
}

#[tokio::test]
async fn a_volume_that_somebody_else_retains_is_never_marked_and_a_shared_folder_is_never_erased() {
    for class in CLASSES {
        let it = shared().await;
        let own = claim(&it, "own", class);
        let retained = fill(&it, &own).await;
        let retain = json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}});
        it.admin.patch_object(&object_of(&retained), &retain).await.ok();
        delete(&it, &own).await;

        for how in ["expiry", "purge"] {
            let data = lose(&it, &claim(&it, how, class)).await;
            let spec = json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": "none", "hostPath": {"path": data.folder()}});
            let twin = json!({"metadata": {"name": it.plane.unique("twin")}, "spec": spec});
            it.plane.apply_all(&[with(object_of(&data), twin)]).await;
            match how {
                "expiry" => annotate(&it, &data, "keep-until", in_seconds(0)).await,
                _ => assert_ends(
                    &it.run("volume purge purge --yes").await,
                    1,
                    &["has the same disk"],
                ),
            }
            let spared = until(&it, &data, "loses its marks", |volume| !has_marks(volume)).await;
            assert!(policy(&spared) == "Retain" && data.survives());
            recorded(&it, how, "volume-retained").await;
        }

        assert_ends(&it.run("volume purge --all --yes").await, 0, &["No volume is kept"]);
        let volume =
            until(&it, &retained, "is released", |it| it["status"]["phase"] == "Released").await;
        assert!(!has_marks(&volume) && retained.survives(), "{volume}");
    }
}

#[tokio::test]
async fn a_volume_that_is_bound_again_by_hand_gets_delete_back() {
    let it = shared().await;
    let claim = claim(&it, "data", "standard");
    let data = lose(&it, &claim).await;
    let by_name = json!({"spec": {"claimRef": {"uid": null, "resourceVersion": null}}});
    it.admin.patch_object(&object_of(&data), &by_name).await.ok();

    assert_eq!(fill(&it, &with(claim, json!({"spec": {"volumeName": data.volume}}))).await, data);
    until(&it, &data, "is handed back", |it| policy(it) == "Delete" && !has_marks(it)).await;
    recorded(&it, "data", "volume-restored").await;
}

#[tokio::test]
async fn a_claim_that_stays_pending_beside_kept_volumes_is_told_of_purge() {
    let it = shared().await;
    lose(&it, &claim(&it, "old", helmfence_harness::Provisioner::CLASS)).await;
    // The provisioner has no block devices, which is as good as having no room.
    let block = json!({"spec": {"volumeMode": "Block"}});
    it.plane
        .apply_all(&[with(claim(&it, "new", helmfence_harness::Provisioner::CLASS), block)])
        .await;

    let events =
        format!("/api/v1/namespaces/{}/events?fieldSelector=reason=KeptVolumesTakeRoom", it.ns);
    let event = eventually("the Event", || async {
        it.admin.request(Method::GET, &events).await.body["items"].get(0).cloned()
    });
    let event = event.await;
    assert!(
        event["involvedObject"]["name"] == "new"
            && text(&event["message"]).contains("volume purge")
    );
    assert_ends(&it.run("status").await, 0, &["/new is Pending", "helmfence volume purge"]);
}

#[tokio::test]
async fn a_volume_that_never_expires_gets_an_expiry_only_from_the_command_that_the_list_gives() {
    let it = shared().await;
    let data = lose(&it, &claim(&it, "data", "standard")).await;
    annotate(&it, &data, "keep-until", "never").await;

    assert_ends(&it.run("volume keep data --for 1s --yes").await, 0, &["nothing was changed"]);
    let list = it.run("volume list").await;
    assert_ends(&list, 0, &["1 volume will never expire"]);

    let command = list.stderr.lines().last().unwrap();
    it.admin.shell(&format!("{command} --yes")).await.ok();
    let annotations = kept(&it, &data).await["metadata"]["annotations"].take();
    assert!(*text(&annotations["helmfence.dev/keep-until"]) > *in_seconds(6 * 24 * 3600));
}

#[tokio::test]
async fn a_volume_that_the_provisioner_fails_to_erase_is_shown() {
    let it = shared().await;
    let data = lose(&it, &claim(&it, "data", helmfence_harness::Provisioner::CLASS)).await;
    let nobodys = json!({"metadata": {"annotations": {"pv.kubernetes.io/provisioned-by": "example.com/gone"}}});
    it.admin.patch_object(&object_of(&data), &nobodys).await.ok();
    annotate(&it, &data, "keep-until", in_seconds(0)).await;
    until(&it, &data, "has expired", |volume| policy(volume) == "Delete").await;
    assert_eq!(it.run("volume list -o json").await.ok().json()["unerased"], json!([]));

    let volume = until(&it, &data, "is there", |_| true).await;
    assert!(volume["metadata"]["annotations"]["helmfence.dev/erasing-since"].is_string());
    annotate(&it, &data, "erasing-since", in_seconds(-3600)).await;

    assert_ends(
        &it.run("volume list").await,
        0,
        &[&format!("failed to erase volume {}", data.volume)],
    );
    assert_ends(&it.admin.shell("helmfence doctor").await, 1, &["expired and not erased"]);
    crate::secrets::fixture::until_metric(it.guard, "unerased_volumes", 1.0).await;
    annotate(&it, &data, "erasing-since", Value::Null).await;
}

#[tokio::test]
async fn a_folder_that_is_named_after_its_claim_is_not_erased_while_another_volume_has_it() {
    let it = shared().await;
    let name = it.plane.unique("by-claim");
    let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name}, "provisioner": "example.com/folders", "parameters": {"pathPattern": "{{ .PVC.Name }}"}});
    it.plane.apply_all(std::slice::from_ref(&class)).await;
    let claim = claim(&it, "data", &name);
    let data = fill(&it, &claim).await;
    let spec = json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": "none", "hostPath": {"path": data.folder()}});
    let moved = json!({"metadata": {"name": it.plane.unique("moved")}, "spec": spec});
    it.plane.apply_all(&[with(object_of(&data), moved)]).await;

    delete(&it, &claim).await;

    let spared =
        until(&it, &data, "is released", |volume| volume["status"]["phase"] == "Released").await;
    assert!(policy(&spared) == "Retain" && data.survives());
    it.admin.delete_object(&class).await.ok();
}
