//! Commits that would remove helmfence, or Flux itself. `make e2e` has the same with real pods.

use helmfence_harness::{HelmRelease, chart_files, eventually, kustomization, yaml_documents};
use serde_json::{Value, json};

use super::fleet::*;
use crate::flux::fixture::*;

#[tokio::test]
async fn kustomize_controller_prunes_only_the_optional_parts_of_flux_with_the_server_up_or_down() {
    let guard = guard(json!({})).await;
    let (plane, admin) = (guard.plane(), guard.plane().admin());
    let exported =
        admin.flux(&["install", "--export", "--components-extra=image-reflector-controller"]);
    let mut objects = yaml_documents(&exported.await.ok().stdout);
    // The pinned notification-controller has later CRDs than the flux CLI.
    objects.retain(|it| it["spec"]["group"] != "notification.toolkit.fluxcd.io");
    let source = |name: &str| {
        let spec = json!({"interval": "1h", "url": "http://127.0.0.1/fleet"});
        json!({"apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "GitRepository", "metadata": {"namespace": "flux-system", "name": name}, "spec": spec})
    };
    let reading = json!({"spec": {"sourceRef": {"name": "flux-system"}}});
    let root = with(kustomization("flux-system", "flux-system"), reading);
    objects.extend([
        source("flux-system"),
        source("team"),
        root,
        kustomization("flux-system", "apps"),
    ]);
    let labels = json!({"kustomize.toolkit.fluxcd.io/name": "flux-system", "kustomize.toolkit.fluxcd.io/namespace": "flux-system"});
    for object in &mut objects {
        *object = with(object.take(), json!({"metadata": {"labels": labels}}));
        admin.apply(object, "kustomize-controller").force().await.ok();
    }
    let controller = plane.service_account("flux-system", "kustomize-controller").await;
    let name =
        |object: &Value| format!("{}/{}", text(&object["kind"]), text(&object["metadata"]["name"]));
    let stopped = async |actor: &helmfence_harness::Actor, words: &str| {
        let mut stopped = Vec::new();
        for object in objects.iter().filter(|it| it["kind"] != "CustomResourceDefinition") {
            let reply = actor.delete_object(object).dry_run().await;
            assert!(reply.is_ok() || reply.message().contains(words), "{reply}");
            stopped.extend((!reply.is_ok()).then(|| name(object)));
        }
        stopped
    };
    let needed = [
        "Namespace/flux-system",
        "NetworkPolicy/allow-egress",
        "ResourceQuota/critical-pods-flux-system",
        "ClusterRole/crd-controller-flux-system",
        "ClusterRoleBinding/cluster-reconciler-flux-system",
        "ClusterRoleBinding/crd-controller-flux-system",
        "ServiceAccount/source-controller",
        "Service/source-controller",
        "Deployment/source-controller",
        "ServiceAccount/kustomize-controller",
        "Deployment/kustomize-controller",
        "ServiceAccount/helm-controller",
        "Deployment/helm-controller",
        "GitRepository/flux-system",
        "Kustomization/flux-system",
    ];

    assert_eq!(stopped(&controller, "[flux-removed]").await, needed);
    assert_eq!(stopped(&admin, "[flux-removed]").await, ["Namespace/flux-system"]);
    for crd in objects.iter().filter(|it| it["kind"] == "CustomResourceDefinition") {
        let is_optional =
            ["notification", "image"].iter().any(|it| text(&crd["spec"]["group"]).starts_with(it));
        let reply = controller.delete_object(crd).dry_run().await;
        assert_eq!(reply.is_ok(), is_optional, "{}: {reply}", name(crd));
    }
    let own = controller.delete_object(&namespace("helmfence-system")).dry_run().await;
    assert!(own.refused().contains("[helmfence-removed]"));

    // Without this account, helmfence stands down for everybody else.
    admin.kubectl(&["-n", "flux-system", "delete", "serviceaccount", "helm-controller"]).await.ok();
    controller.delete_object(&namespace("flux-system")).dry_run().await.refused();
    admin.delete_object(&namespace("flux-system")).dry_run().await.ok();
    plane.service_account("flux-system", "helm-controller").await;

    guard.kill().await;
    assert_eq!(stopped(&controller, "failed calling webhook").await, needed);
    assert_eq!(stopped(&admin, "failed calling webhook").await, [""; 0]);
}

/// The files of a commit: the root's objects, and a stand-in that has the name of helmfence's chart.
fn commit(objects: &[&Value]) -> Vec<(String, String)> {
    let documents = objects.iter().map(|object| format!("---\n{object}\n")).collect();
    [vec![("root/objects.yaml".to_owned(), documents)], chart_files("chart", "helmfence")].concat()
}

#[tokio::test]
async fn flux_removes_helmfence_only_by_name_and_nobody_does_while_a_delete_is_pending() {
    let guard = guard(json!({})).await;
    let fleet = Fleet::on(Fixture::on(&guard).await).await;
    let (it, root) = (&fleet.it, fleet.ks("root"));
    let chart = json!({"spec": {"chart": "./chart", "sourceRef": {"kind": "GitRepository", "name": "git"}}});
    let own =
        HelmRelease::new(&it.ns, "guard").label(PROTECT, "false").spec("chart", chart).build();
    let (db, settings) = (fleet.release("db").build(), fleet.settings("root"));
    fleet.git.commit_files(&commit(&[&own, &db, &settings])).await;
    fleet.ready(&db).await;
    let uid = fleet.ready(&own).await["metadata"]["uid"].take();

    fleet.allow(&format!("{}/g*", it.ns)).await.ok();
    let reinstalled = with(own.clone(), json!({"spec": {"releaseName": "other"}}));
    for (objects, words) in [
        (&[&reinstalled, &db, &settings][..], "Flux would uninstall it"),
        (&[&db, &settings], "Flux may not delete it"),
    ] {
        fleet.git.commit_files(&commit(objects)).await;
        fleet
            .until(&root, words, |it| it["status"]["conditions"].to_string().contains(words))
            .await;
    }
    it.admin.delete(&own).dry_run().await.ok();

    fleet.git.commit_files(&commit(&[&own, &settings])).await;
    if retries_prunes() {
        fleet.refused(&root, &db).await;
        let data = format!("HelmRelease {}/db", it.ns);
        let refusal = eventually("the cache has the refusal", || async {
            let reply = it.admin.delete(&own).dry_run().await;
            reply.message().contains(&data).then(|| reply.refused())
        });
        let refusal = refusal.await;
        let hook = "helmfence release --fence helmfence.dev/uninstall-fence --before-removal";
        assert_ends(&it.admin.shell(hook).await, 1, &[&data, "Nothing was changed"]);
        it.paste(&refusal, "give up that data").await.ok();
        it.admin.delete(&own).dry_run().await.ok();
        it.admin.shell(hook).await.ok();
    }

    let revert = fleet.git.commit_files(&commit(&[&own, &db, &settings])).await;
    fleet.until(&root, "it has healed", |it| it["status"]["lastAppliedRevision"] == *revert).await;
    assert_eq!(fleet.uids(std::slice::from_ref(&own)).await, [uid]);

    guard.kill().await;
    let controller = it.plane.service_account("flux-system", "kustomize-controller").await;
    for write in [controller.delete(&own), controller.apply(&reinstalled, "kustomize-controller")] {
        assert!(write.dry_run().await.message().contains("failed calling webhook"));
    }
    it.admin.delete(&own).dry_run().await.ok();
    guard.restart().await;

    fleet.allow(&format!("{}/guard", it.ns)).await.ok();
    fleet.git.commit_files(&commit(&[&db, &settings])).await;
    fleet.gone(&own).await;
}

#[tokio::test]
async fn a_root_that_is_renamed_hands_over_without_pruning_anything() {
    let fleet = Fleet::new().await;
    let (it, settings) = (&fleet.it, fleet.settings("root"));
    fleet.deploy(&vec![("root", vec![settings.clone()])]).await;
    let source =
        it.admin.kubectl(&["get", "gitrepository", "git", "-n", &it.ns, "-o", "json"]).await.json();
    let metadata = json!({"namespace": it.ns, "name": "git"});
    let source = json!({"apiVersion": source["apiVersion"], "kind": "GitRepository", "metadata": metadata, "spec": source["spec"]});
    let root = |name| with(fleet.ks(name), json!({"spec": {"path": "./root"}}));
    let tree = |name| vec![("root", vec![root(name), source.clone(), settings.clone()])];
    fleet.deploy(&tree("root")).await;
    let kept = [source.clone(), settings.clone()];
    let uids = fleet.uids(&kept).await;

    fleet.push(&vec![("root", vec![settings.clone()])]).await;
    fleet.refused(&root("root"), &source).await;
    fleet.deploy(&tree("root")).await;

    for (old, new) in
        [("root", "cluster"), ("cluster", "root")].into_iter().filter(|_| retries_prunes())
    {
        fleet.push(&tree(new)).await;
        fleet.gone(&root(old)).await;
        for object in [&root(new), &settings] {
            let is_its_own =
                |it: &Value| it["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/name"] == new;
            fleet.until(object, "the new root has labelled it", is_its_own).await;
        }
        assert!(fleet.ready(&root(new)).await["spec"]["deletionPolicy"].is_null());
    }
    assert_eq!(fleet.uids(&kept).await, uids);
}
