//! What a teardown refuses before it deletes anything, and the flags that lift each refusal.

use helmfence_harness::{Action, HelmRelease, Method};
use serde_json::json;

use crate::order::fixture::*;

#[tokio::test]
async fn nothing_is_deleted_without_a_selection_or_without_yes() {
    let fixture = Fixture::new().await;
    let [_, web] = fixture.pair().await;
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
        assert_ends(&fixture.run(line).await, code, words);
    }
    assert!(!fixture.is_terminating(&web).await);
}

#[tokio::test]
async fn a_dependent_in_another_namespace_refuses_the_teardown() {
    let fixture = Fixture::new().await;
    let db = fixture.install(fixture.release("db")).await;
    let elsewhere = fixture.plane.namespace("order").await;
    let web = fixture.install(HelmRelease::new(&elsewhere, "web").depends_on(&db)).await;
    let _flux = fixture.flux.run(&fixture.namespace).await;

    let refused = fixture.run("teardown -n NS --yes -o json").await;
    assert_ends(&refused, 1, &format!("is needed by {}", id(&web)));
    assert_eq!(problems(&refused), ["outside-dependent!"]);
    assert!(!fixture.is_terminating(&db).await);

    fixture.run("teardown -n NS --yes --ignore-dependents").await.ok();
    assert!(!fixture.admin.exists(&db).await && !fixture.is_terminating(&web).await);
}

#[tokio::test]
async fn a_suspended_release_needs_a_decision_and_the_override_verb() {
    for (decision, outcome, keeps_workloads) in
        [("uninstall", "uninstalled", false), ("abandon", "abandoned", true)]
    {
        let fixture = Fixture::new().await;
        let [db, web] = fixture.pair().await;
        fixture.hold(&db, "freeze").await;
        let _flux = fixture.flux.run(&fixture.namespace).await;
        let command = format!("teardown -n NS --yes -o json --suspended={decision}");

        assert_eq!(problems(&fixture.run("teardown -n NS --yes -o json").await), ["suspended!"]);
        assert_ends(&fixture.run(&command).await, 1, "lacks the RBAC verb override");
        assert!(!fixture.is_terminating(&web).await);

        fixture.plane.grant_override(&fixture.user).await;
        let deleted = format!(r#""release":"{}","outcome":"{outcome}""#, id(&db));
        assert_ends(&fixture.run(&command).await, 0, &deleted);
        assert!(!fixture.admin.exists(&db).await);
        assert_eq!(fixture.flux.workloads_exist(&db).await, keeps_workloads);
    }
}

#[tokio::test]
async fn a_kustomization_that_would_recreate_a_release_refuses_the_teardown() {
    let fixture = Fixture::as_admin().await;
    let (namespace, group) = (&fixture.namespace, "kustomize.toolkit.fluxcd.io");
    let labelled = fixture.release("db").label(&format!("{group}/name"), "apps");
    fixture.install(labelled.label(&format!("{group}/namespace"), namespace)).await;
    let kustomization = json!({
        "apiVersion": format!("{group}/v1"),
        "kind": "Kustomization",
        "metadata": {"namespace": namespace, "name": "apps"},
        "spec": {"interval": "1m", "prune": true, "sourceRef": {"kind": "GitRepository", "name": "git"}},
    });
    fixture.plane.apply_all(&[kustomization]).await;
    let set_inventory = async |name: &str| {
        let id = format!("{namespace}_{name}_helm.toolkit.fluxcd.io_HelmRelease");
        let status = json!({"status": {"inventory": {"entries": [{"id": id, "v": "v2"}]}}});
        let path = format!("/apis/{group}/v1/namespaces/{namespace}/kustomizations/apps/status");
        let request = fixture.admin.request(Method::PATCH, &path);
        request.body("application/merge-patch+json", &status).await.ok();
    };
    let plan =
        async |flags| fixture.run(&format!("teardown -n NS --dry-run -o json {flags}")).await;

    assert_eq!(problems(&plan("").await), ["recreated!"]);
    set_inventory("something-else").await;
    assert_eq!(problems(&plan("").await), [""; 0]);
    set_inventory("db").await;
    assert_eq!(problems(&plan("--ignore-kustomizations").await.ok()), ["recreated"]);

    let refused = plan("").await;
    assert_eq!(refused.code, 1);
    let message = event(&refused, "plan")["problems"][0]["message"].take();
    fixture.admin.shell(message.as_str().unwrap().split_once("run: ").unwrap().1).await.ok();
    assert_eq!(problems(&plan("").await.ok()), [""; 0]);
}

#[tokio::test]
async fn no_flag_deletes_a_release_whose_helm_release_another_claims() {
    let fixture = Fixture::as_admin().await;
    let db = fixture.install(fixture.release("db")).await;
    fixture.install(fixture.release("heir").spec("releaseName", "db")).await;

    let flags = "--yes --ignore-dependents --ignore-kustomizations --suspended=uninstall";
    assert_ends(&fixture.run(&format!("teardown NS/db {flags}")).await, 1, "helmfence abandon db");
    assert!(!fixture.is_terminating(&db).await);
    assert_eq!(fixture.flux.actions(&db), [Action::Installed]);
}

#[tokio::test]
async fn a_tenant_is_told_that_other_namespaces_cannot_be_checked() {
    let mut fixture = Fixture::new().await;
    let [db, _] = fixture.pair().await;
    fixture.user = fixture.plane.service_account(&fixture.namespace, "tenant").await;
    fixture.plane.grant_cluster_role_in(&fixture.user, "admin", &fixture.namespace).await;
    let _flux = fixture.flux.run(&fixture.namespace).await;

    assert_eq!(problems(&fixture.run("teardown db web --yes -o json").await), ["partial-view!"]);
    let run = fixture.run("teardown db web --yes -o json --ignore-dependents").await.ok();
    assert_eq!(waves(&run), "web | db");
    assert!(!fixture.flux.workloads_exist(&db).await);
}

#[tokio::test]
async fn a_dependency_that_may_not_be_read_refuses_the_teardown() {
    let fixture = Fixture::new().await;
    let secret = format!("/namespaces/{}/Secret/db", fixture.namespace);
    fixture
        .install(fixture.release("web").annotation("config.kubernetes.io/depends-on", &secret))
        .await;
    let refused = fixture.run("teardown -n NS --yes -o json").await;
    assert_eq!((refused.code, problems(&refused)), (1, vec!["unreadable-dependency!".to_owned()]));
    let accepted = fixture.run("teardown -n NS --dry-run --ignore-dependents -o json").await.ok();
    assert_eq!(problems(&accepted), ["unreadable-dependency"]);
}
