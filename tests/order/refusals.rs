//! What a teardown refuses before it deletes anything, and the flags that lift each refusal.

use helmfence_bed::{Action, HelmRelease, Method};
use serde_json::json;

use crate::scene::*;

#[tokio::test]
async fn nothing_is_deleted_without_a_selection_or_without_yes() {
    let scene = Scene::new().await;
    let [_, web] = scene.pair().await;
    for (line, code, words) in [
        ("teardown --yes", 2, "required"),
        ("teardown --yes --selector=", 2, "the selector is empty"),
        ("teardown --yes --namespace=", 2, "not the name of a namespace"),
        ("teardown --yes -n NS -l a==(", 2, "unable to parse"),
        ("teardown --yes NS/web --delete-namespace", 2, "--namespace"),
        ("teardown -n NS", 2, "pass --yes"),
        ("teardown -n NS --yes --dry-run", 0, "Wave 2: "),
        ("teardown -n NS --yes --graph", 0, "r0 -->|needs| r1"),
    ] {
        assert_ends(&scene.run(line).await, code, words);
    }
    assert!(!scene.is_terminating(&web).await);
}

#[tokio::test]
async fn a_dependent_in_another_namespace_refuses_the_teardown() {
    let scene = Scene::new().await;
    let db = scene.install(scene.release("db")).await;
    let elsewhere = scene.plane.namespace("order").await;
    let web = scene.install(HelmRelease::new(&elsewhere, "web").depends_on(&db)).await;
    let _flux = scene.flux.run(&scene.namespace);

    let refused = scene.run("teardown -n NS --yes -o json").await;
    assert_ends(&refused, 1, &format!("is needed by {}", id(&web)));
    assert_eq!(problems(&refused), ["outside-dependent!"]);
    assert!(!scene.is_terminating(&db).await);

    scene.run("teardown -n NS --yes --ignore-dependents").await.ok();
    assert!(!scene.admin.exists(&db).await && !scene.is_terminating(&web).await);
}

#[tokio::test]
async fn a_suspended_release_needs_a_decision_and_the_override_verb() {
    for (decision, outcome, keeps_workloads) in
        [("uninstall", "uninstalled", false), ("abandon", "abandoned", true)]
    {
        let scene = Scene::new().await;
        let [db, web] = scene.pair().await;
        scene.hold(&db, "freeze").await;
        let _flux = scene.flux.run(&scene.namespace);
        let command = format!("teardown -n NS --yes -o json --suspended={decision}");

        assert_eq!(problems(&scene.run("teardown -n NS --yes -o json").await), ["suspended!"]);
        assert_ends(&scene.run(&command).await, 1, "lacks the RBAC verb override");
        assert!(!scene.is_terminating(&web).await);

        scene.plane.grant_override(&scene.user).await;
        let deleted = format!(r#""release":"{}","outcome":"{outcome}""#, id(&db));
        assert_ends(&scene.run(&command).await, 0, &deleted);
        assert!(!scene.admin.exists(&db).await);
        assert_eq!(scene.flux.workloads_exist(&db).await, keeps_workloads);
    }
}

#[tokio::test]
async fn a_kustomization_that_would_recreate_a_release_refuses_the_teardown() {
    let scene = Scene::as_admin().await;
    let (namespace, group) = (&scene.namespace, "kustomize.toolkit.fluxcd.io");
    let labelled = scene.release("db").label(&format!("{group}/name"), "apps");
    scene.install(labelled.label(&format!("{group}/namespace"), namespace)).await;
    let kustomization = json!({
        "apiVersion": format!("{group}/v1"),
        "kind": "Kustomization",
        "metadata": {"namespace": namespace, "name": "apps"},
        "spec": {"interval": "1m", "prune": true, "sourceRef": {"kind": "GitRepository", "name": "git"}},
    });
    scene.plane.apply_all(&[kustomization]).await;
    let set_inventory = async |name: &str| {
        let id = format!("{namespace}_{name}_helm.toolkit.fluxcd.io_HelmRelease");
        let status = json!({"status": {"inventory": {"entries": [{"id": id, "v": "v2"}]}}});
        let path = format!("/apis/{group}/v1/namespaces/{namespace}/kustomizations/apps/status");
        let request = scene.admin.request(Method::PATCH, &path);
        request.body("application/merge-patch+json", &status).await.ok();
    };
    let plan = async |flags| scene.run(&format!("teardown -n NS --dry-run -o json {flags}")).await;

    assert_eq!(problems(&plan("").await), ["recreated!"]);
    set_inventory("something-else").await;
    assert_eq!(problems(&plan("").await), [""; 0]);
    set_inventory("db").await;
    assert_eq!(problems(&plan("--ignore-kustomizations").await.ok()), ["recreated"]);

    let refused = plan("").await;
    assert_eq!(refused.code, 1);
    let message = event(&refused, "plan")["problems"][0]["message"].take();
    scene.admin.shell(message.as_str().unwrap().split_once("run: ").unwrap().1).await.ok();
    assert_eq!(problems(&plan("").await.ok()), [""; 0]);
}

#[tokio::test]
async fn no_flag_deletes_a_release_whose_helm_release_another_claims() {
    let scene = Scene::as_admin().await;
    let db = scene.install(scene.release("db")).await;
    scene.install(scene.release("heir").spec("releaseName", "db")).await;

    let flags = "--yes --ignore-dependents --ignore-kustomizations --suspended=uninstall";
    assert_ends(&scene.run(&format!("teardown NS/db {flags}")).await, 1, "helmfence abandon db");
    assert!(!scene.is_terminating(&db).await);
    assert_eq!(scene.flux.actions(&db), [Action::Installed]);
}

#[tokio::test]
async fn a_tenant_is_told_that_other_namespaces_cannot_be_checked() {
    let mut scene = Scene::new().await;
    let [db, _] = scene.pair().await;
    scene.user = scene.plane.service_account(&scene.namespace, "tenant").await;
    scene.plane.grant_cluster_role_in(&scene.user, "admin", &scene.namespace).await;
    let _flux = scene.flux.run(&scene.namespace);

    assert_eq!(problems(&scene.run("teardown db web --yes -o json").await), ["partial-view!"]);
    let run = scene.run("teardown db web --yes -o json --ignore-dependents").await.ok();
    assert_eq!(waves(&run), "web | db");
    assert!(!scene.flux.workloads_exist(&db).await);
}

#[tokio::test]
async fn a_dependency_that_may_not_be_read_refuses_the_teardown() {
    let scene = Scene::new().await;
    let secret = format!("/namespaces/{}/Secret/db", scene.namespace);
    scene
        .install(scene.release("web").annotation("config.kubernetes.io/depends-on", &secret))
        .await;
    let refused = scene.run("teardown -n NS --yes -o json").await;
    assert_eq!((refused.code, problems(&refused)), (1, vec!["unreadable-dependency!".to_owned()]));
    let accepted = scene.run("teardown -n NS --dry-run --ignore-dependents -o json").await.ok();
    assert_eq!(problems(&accepted), ["unreadable-dependency"]);
}
