//! Keeping beside backup tools and unusual storage. The other tools are stand-ins.

use helmfence_harness::{HelmRelease, Provisioner, eventually, helm_repository};
use serde_json::{Value, json};

use super::fixture::*;
use crate::flux::kustomize::fleet::{Fleet, with};
use crate::preview::fixture::{Checkout, findings};

const EXCLUDED: &str = "velero.io/exclude-from-backup";

#[tokio::test]
async fn a_volume_is_left_out_of_backups_only_while_it_is_kept() {
    let it = shared().await;
    let data = lose(&it, &claim(&it, "data", Provisioner::CLASS)).await;
    assert_eq!(kept(&it, &data).await["metadata"]["labels"][EXCLUDED], "true");

    // As 0.2.0 left it.
    let earlier = json!({"metadata": {"labels": {EXCLUDED: null}, "annotations": {"helmfence.dev/excluded-from-backup": null}}});
    it.admin.patch_object(&object_of(&data), &earlier).await.ok();
    until(&it, &data, "is left out", |volume| volume["metadata"]["labels"][EXCLUDED] == "true")
        .await;

    it.run("volume restore data --yes").await.ok();
    until(&it, &data, "has no marks", |volume| !has_marks(volume)).await;
}

#[tokio::test]
async fn a_claim_from_a_backup_that_waits_for_a_kept_volume_is_told_both_ways() {
    let it = shared().await;
    let original = claim(&it, "data", Provisioner::CLASS);
    let data = lose(&it, &original).await;

    let from_backup = with(original, json!({"spec": {"volumeName": data.volume}}));
    it.admin.apply(&from_backup, "velero").await.ok();

    eventually("the Event", || async {
        let shown = it.admin.kubectl(&["describe", "pvc", "data", "-n", &it.ns]).await.stdout;
        shown.contains("WaitingForKeptVolume")
    })
    .await;
    let status = it.run("status").await.stderr;
    let remark = status.lines().find(|line| line.contains("is Pending")).expect(&status);
    let commands = Vec::from_iter(remark.split('`').skip(1).step_by(2));
    let purge = it.admin.shell(&format!("{} --dry-run", commands[1])).await;
    assert_ends(&purge, 0, &[&data.volume]);
    it.admin.shell(&format!("{} --yes", commands[0])).await.ok();
    assert_eq!(it.claim_in(&it.ns, "data").await, Some(data));
}

#[tokio::test]
async fn an_upgrade_may_not_drop_a_claim_whose_class_cannot_keep_it() {
    let fleet = Fleet::on(shared().await).await;
    let (it, name) = (&fleet.it, fleet.it.plane.unique("by-claim"));
    let class = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name},
        "provisioner": "example.com/folders", "parameters": {"pathPattern": "{{ .PVC.Name }}"},
    });
    let notes = |version| {
        let values = json!({"class": name, "persistence": {"config": {"size": "1Gi"}}});
        HelmRelease::new(&it.ns, "db")
            .chart("notes", version)
            .values(values)
            .without_waiting()
            .build()
    };
    let commit = |version| vec![("root", vec![class.clone(), notes(version)])];
    fleet.deploy(&commit("1.0.0")).await;
    let dropped = fleet.claim("db");
    let is_refused =
        async || fleet.delete_as_flux(&dropped).await.message().contains("cannot keep the volumes");
    assert!(is_refused().await);
    let checkout = Checkout::empty();
    for (side, version) in [("old", "1.0.0"), ("new", "2.0.0")] {
        let objects = [fleet.ks("root"), helm_repository(), class.clone(), notes(version)];
        checkout.put(&format!("{side}/root/objects.yaml"), &objects);
    }
    let finding =
        findings(&checkout.shell("helmfence preview root --old old --new new -o json").await)
            .remove(0);
    assert_eq!(finding["refused"], true, "{finding}");
    assert!(
        text(&finding["cause"]).contains("is not kept")
            && !text(&finding["advice"]).contains("restore"),
        "{finding}"
    );

    // A claim that a command has created is the chart's as well, although Helm has never written to it.
    let data = fill(it, &claim(it, "aside", &name)).await;
    it.run("volume move aside --into db --yes").await.ok();
    assert!(is_refused().await);

    fleet.push(&commit("2.0.0")).await;

    assert!(
        fleet
            .refused(&notes("2.0.0"), &dropped)
            .await
            .contains("cannot keep the volumes of its class")
    );
    assert!(data.survives());
    fleet.says("status", "not-kept").await;
    fleet.allow(&format!("pvc/{}/db", it.ns)).await.ok();
    fleet.ready(&notes("2.0.0")).await;
    it.admin.delete_object(&dropped).await;
    erased(it, &data).await;
    it.admin.delete_object(&class).await.ok();
}

#[tokio::test]
async fn a_move_protects_the_secret_that_its_volume_names_and_that_namespace() {
    let it = shared().await;
    let (elsewhere, name) = (it.plane.namespace("new").await, it.plane.unique("encrypted"));
    let key = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": it.ns, "name": "key"}});
    let source = json!({"driver": "disks.example.com", "volumeHandle": name, "nodeStageSecretRef": {"namespace": it.ns, "name": "key"}});
    let spec = json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": name, "csi": source});
    let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec});
    it.plane.apply_all(&[key.clone(), volume, claim(&it, "data", &name)]).await;
    let is_bound =
        async |claim: &Value| it.admin.get_object(claim).await.body["status"]["phase"] == "Bound";
    let bound = claim(&it, "data", &name);
    eventually("the claim is bound", || is_bound(&bound)).await;

    let moved = it.run(&format!("volume move data --into {elsewhere}/data --yes")).await;

    assert_ends(&moved, 0, &[&format!("goes on needing Secret {}/key", it.ns)]);
    for object in [key, crate::flux::kustomize::fleet::namespace(&it.ns)] {
        assert!(it.admin.delete_object(&object).dry_run().await.refused().contains("protected"));
    }
}
