//! Which Secrets are kept, and for how long.

use helmfence_core::policy::{Policy, Profile};
use helmfence_core::secrets::{Cause, KeptSecret, Secret};
use helmfence_core::volumes::marks::KeepUntil;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::fixture::*;
use crate::flux::kustomize::fleet::Fleet;
use crate::guides::page::Page;
use crate::volumes::fixture as volumes;

#[tokio::test]
async fn a_deleted_namespaces_secret_can_be_created_again_as_it_was() {
    let (it, _) = with_claim().await;
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": it.ns}});
    let marks =
        json!({"labels": {"app": "db"}, "annotations": {"meta.helm.sh/release-name": "db"}});
    let mut manifest = with_metadata(secret(&it, "db"), marks);
    manifest["type"] = "kubernetes.io/basic-auth".into();
    manifest["immutable"] = true.into();
    let original = create(&it, &manifest).await;

    let going = it.admin.delete_object(&namespace).await.ok();
    let kept = kept(&it, &original).await;
    assert_eq!(kept.saved.cause, Cause::Namespace);
    assert_eq!(json!(kept.saved.namespace_uid), going["metadata"]["uid"]);

    until_gone(&it, &namespace).await;
    it.plane.ensure_namespace(&it.ns).await;
    let copy = cluster(&it).kept_secret_data(HOME, &kept).await.unwrap().unwrap();
    cluster(&it).put_secret(&kept.saved.to_secret(&copy), false).await.unwrap();
    let again = it.admin.get_object(&original).await.ok();
    for part in [
        "/data",
        "/type",
        "/immutable",
        "/metadata/labels",
        "/metadata/annotations/meta.helm.sh~1release-name",
    ] {
        assert_eq!(again.pointer(part), original.pointer(part), "{part}");
    }
}

#[tokio::test]
async fn what_can_be_made_again_or_was_opted_out_is_left_out() {
    let (it, _) = with_claim().await;
    let with = |name, metadata| with_metadata(secret(&it, name), metadata);
    let mut storage = secret(&it, "storage");
    storage["type"] = "helm.sh/release.v1".into();
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "name": "web", "uid": "1"});
    for manifest in [
        storage,
        with("hook", json!({"annotations": {"helm.sh/hook": "pre-install,pre-upgrade"}})),
        with("opted-out", json!({"labels": {"helmfence.dev/keep": "false"}})),
        with("fluxs-labels", json!({"labels": {"kustomize.toolkit.fluxcd.io/name": "apps"}})),
    ] {
        lose(&it, &manifest).await;
    }
    // The garbage collector deletes it.
    until_gone(&it, &create(&it, &with("a-pods", json!({"ownerReferences": [pod]}))).await).await;

    catch_up(&it).await;
    assert_eq!(kept_names(&it).await, ["fluxs-labels"]);
}

#[tokio::test]
async fn a_namespace_that_opted_out_keeps_only_what_asks_for_it() {
    let (it, _) = with_claim().await;
    it.admin.kubectl(&["label", "namespace", &it.ns, "helmfence.dev/keep=false"]).await.ok();
    lose(&it, &secret(&it, "plain")).await;
    let asks = json!({"labels": {"helmfence.dev/keep": "true"}});
    lose(&it, &with_metadata(secret(&it, "asks"), asks)).await;
    catch_up(&it).await;
    assert_eq!(kept_names(&it).await, ["asks"]);
}

#[tokio::test]
async fn a_namespace_with_no_claim_keeps_only_what_a_volume_names() {
    let it = volumes::shared().await;
    let key = json!({"namespace": it.ns, "name": "key"});
    let volume = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": it.ns},
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Mi"},
            "storageClassName": it.ns,
            "csi": {"driver": "csi.example.com", "volumeHandle": it.ns, "nodeStageSecretRef": key},
        },
    });
    it.admin.apply(&volume, "test").await.ok();
    catch_up(&it).await;
    for name in ["key", "other"] {
        lose(&it, &secret(&it, name)).await;
    }
    catch_up(&it).await;
    assert_eq!(kept_names(&it).await, ["key"]);
}

async fn end_its_time(it: &Fixture<'_>, original: &Value) {
    let kept = kept(it, original).await;
    let mut over = kept.clone();
    over.keep_until = KeepUntil::Time(Timestamp::UNIX_EPOCH);
    cluster(it).update_kept_secret(HOME, &over).await.unwrap();
    assert!(cluster(it).purge_kept_secret(HOME, &kept).await.unwrap_err().is_conflict());
}

#[tokio::test]
async fn a_copy_expires_at_its_time_but_never_before_the_volume_that_was_lost_with_it() {
    let (it, data) = with_claim().await;
    let key = lose(&it, &secret(&it, "key")).await;
    volumes::delete(&it, &volumes::claim(&it, "data", "standard")).await;
    volumes::kept(&it, &data).await;
    end_its_time(&it, &key).await;

    let (elsewhere, _) = with_claim().await;
    let unneeded = lose(&elsewhere, &secret(&elsewhere, "rotated")).await;
    end_its_time(&elsewhere, &unneeded).await;
    until_gone(&it, &copy_of(&unneeded)).await;
    kept(&it, &key).await;

    volumes::annotate(&it, &data, "keep-until", "2000-01-01T00:00:00Z").await;
    volumes::erased(&it, &data).await;
    until_gone(&it, &copy_of(&key)).await;
}

#[tokio::test]
async fn a_delete_that_a_command_has_copied_for_is_no_new_loss_unless_the_data_has_changed() {
    let (it, _) = with_claim().await;
    let policy = Policy::of(Profile::Flux).keep_volumes;
    for name in ["as-copied", "overwritten"] {
        let live: Secret = serde_json::from_value(create(&it, &secret(&it, name)).await).unwrap();
        let kept = KeptSecret::new(&live, None, Cause::Command, &policy, Timestamp::now());
        for is_new in [true, false] {
            assert_eq!(cluster(&it).keep_secret(HOME, &kept, &live).await.unwrap(), is_new);
        }
        if name == "overwritten" {
            let patch = json!({"stringData": {"password": "restored"}});
            it.admin.patch_object(&secret(&it, name), &patch).await.ok();
        }
        it.admin.delete_object(&secret(&it, name)).await.ok();
    }
    catch_up(&it).await;
    assert_eq!(kept_names(&it).await, ["as-copied", "overwritten", "overwritten"]);
}

#[tokio::test]
async fn what_kustomize_controller_prunes_is_left_to_git() {
    let fleet = Fleet::new().await;
    let it = &fleet.it;
    add_claim(it).await;
    let mut plain = secret(it, "plain-text");
    plain["data"].take();
    plain["stringData"] = json!({"user": "app"});
    let (encoded, filled) = (secret(it, "encoded"), secret(it, "filled-in"));
    fleet.deploy(&vec![("root", vec![plain, encoded, filled.clone()])]).await;
    it.admin.patch_object(&filled, &json!({"stringData": {"key": "generated"}})).await.ok();

    fleet.deploy(&vec![("root", vec![fleet.settings("root")])]).await;

    catch_up(it).await;
    assert_eq!(kept_names(it).await, ["filled-in"]);
    let command =
        Page::read("docs/secrets.md").only("kubectl get").replace("=apps", &format!("={}", it.ns));
    assert!(it.admin.shell(&command).await.ok().stdout.contains(&copies(it).await[0].name));
}
