use helmfence_harness::{Method, eventually};
use serde_json::{Value, json};

use crate::inspect::fixture::*;

fn causes(report: &Value) -> Vec<&str> {
    column(&report["causes"], "id")
}

#[tokio::test]
async fn a_shared_suspension_ends_by_the_commands_that_explain_gives() {
    let fixture = Fixture::new().await;
    let db = fixture.install(fixture.release("db")).await;
    fixture.admin.flux(&["suspend", "helmrelease", "db", "-n", &fixture.ns]).await.ok();
    fixture.run(&["suspend", "db", "--hold", "freeze", "--reason", "incident 7"]).await.ok();

    let text = fixture.run(&["explain", "db"]).await.ok().stdout;
    assert_says(&text, &["is suspended", "incident 7", "every holder", "Destroys Helm release"]);
    let report = fixture.json(&["explain", "db"]).await;
    fixture.follow(&report, "end only the suspension by flux", "").await;
    assert_eq!(fixture.admin.get(&db).await.ok()["spec"]["suspend"], true);
    fixture.follow(&report, "give up only hold freeze", "").await;
    assert_eq!(fixture.json(&["explain", "db"]).await["state"], "active");
}

#[tokio::test]
async fn a_plain_suspension_ends_by_the_flux_command_that_explain_gives() {
    let fixture = Fixture::new().await;
    fixture.install(fixture.release("db")).await;
    fixture.admin.flux(&["suspend", "helmrelease", "db", "-n", &fixture.ns]).await.ok();
    let _flux = fixture.flux.run(&fixture.ns).await;

    fixture.follow(&fixture.json(&["explain", "db"]).await, "resume it", "").await;
    assert_eq!(fixture.json(&["explain", "db"]).await["state"], "active");
}

#[tokio::test]
async fn a_fence_is_traced_to_an_owner_that_runs_then_stops_then_is_gone() {
    let fixture = Fixture::new().await;
    let db = fixture.install(fixture.release("db")).await;
    fixture.plunge("db").await;
    fixture.delete(&db).await;
    let explained = async || fixture.json(&["explain", "db"]).await;

    fixture.plane.service_account("cozy-fluxcd", "flux-plunger").await;
    let pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"namespace": "cozy-fluxcd", "name": "plunger"},
        "spec": {"serviceAccountName": "flux-plunger", "containers": [{"name": "a", "image": "a"}]},
    });
    fixture.plane.apply_all(std::slice::from_ref(&pod)).await;
    let running = r#"{"status":{"phase":"Running"}}"#;
    let patch =
        ["patch", "pod/plunger", "-n", "cozy-fluxcd", "--subresource=status", "-p", running];
    fixture.admin.kubectl(&patch).await.ok();
    let report = explained().await;
    assert!(causes(&report).contains(&"fenced"), "{report:#}");
    assert_eq!(report["waitsFor"], "flux-plunger to resume it");

    fixture.admin.delete_object(&pod).await.ok();
    assert!(causes(&explained().await).contains(&"fence-owner-idle"));
    fixture.admin.kubectl(&["delete", "sa/flux-plunger", "-n", "cozy-fluxcd"]).await.ok();
    let report = explained().await;
    assert!(causes(&report).contains(&"fence-owner-gone"), "{report:#}");
    let release = format!("helmfence release --fence={PLUNGER_FENCE} --manager=flux-plunger");
    assert!(column(&report["ways"], "command").contains(&&*release));
    // A dry run, because the command reaches into the other tests' namespaces.
    let released = fixture.follow(&report, "release the fence", "--dry-run").await;
    assert_says(&released.stdout, &[&format!("released {PLUNGER_FENCE} from {}/db", fixture.ns)]);

    let tenant = fixture.run_as(&fixture.plane.user("tenant"), &["explain", "db"]).await.ok();
    assert!(!tenant.stdout.contains("is gone"), "{tenant}");
    assert_says(&tenant.stderr, &["ServiceAccount cozy-fluxcd/flux-plunger exists (forbidden"]);

    fixture.follow(&report, "remove the HelmRelease and keep", "--yes").await;
    assert!(!fixture.admin.exists(&db).await && fixture.flux.workloads_exist(&db).await);
}

#[tokio::test]
async fn a_failing_uninstall_is_quoted_and_can_be_tried_without_hooks() {
    let fixture = Fixture::new().await;
    let db = fixture.install(fixture.release("db")).await;
    fixture.flux.set_helm_error(&db, Some("pre-delete hook \x1b[2J failed"));
    fixture.delete(&db).await;

    let text = fixture.run(&["explain", &format!("{}/db", fixture.ns)]).await.ok().stdout;
    assert_says(&text, &["its uninstall fails", r"pre-delete hook \u{1b}[2J failed"]);
    fixture.follow(&fixture.json(&["explain", "db"]).await, "uninstall without", "").await;
    assert_eq!(fixture.admin.get(&db).await.ok()["spec"]["uninstall"]["disableHooks"], true);
}

#[tokio::test]
async fn a_release_on_a_lost_cluster_is_told_from_other_failures_and_can_be_let_go() {
    let fixture = Fixture::new().await;
    let db = fixture.install(fixture.release("db").kube_config("remote")).await;
    fixture.flux.set_kubeconfig(&fixture.ns, "remote", false).await;
    fixture.delete(&db).await;

    let report = fixture.json(&["explain", "db"]).await;
    assert_eq!(causes(&report), ["unreachable"]);
    fixture.follow(&report, "remove the HelmRelease and keep", "--yes").await;
    assert!(!fixture.admin.exists(&db).await);
}

#[tokio::test]
async fn a_missing_kubeconfig_is_foretold_and_the_uninstall_runs_once_it_is_back() {
    let fixture = Fixture::new().await;
    let manifest = fixture.release("db").kube_config("remote").finalizer("example.com/keep");
    let db = fixture.install(manifest).await;
    let before = fixture.json(&["explain", "db"]).await;
    assert_eq!(causes(&before), ["active", "kubeconfig-missing", "on-delete"]);
    assert_eq!(before["onDelete"], "orphan");

    fixture.delete(&db).await;
    let skipped = fixture.json(&["explain", "db"]).await;
    assert_eq!(
        causes(&skipped)[..3],
        ["uninstall-skipped", "foreign-finalizer", "kubeconfig-missing"]
    );
    fixture.flux.set_kubeconfig(&fixture.ns, "remote", true).await;
    let running = fixture.flux.run(&fixture.ns).await;
    fixture.follow(&skipped, "have Flux try the uninstall again, once the kubeconfig", "").await;
    eventually("the uninstall", || async { !fixture.flux.workloads_exist(&db).await }).await;
    drop(running);
}

#[tokio::test]
async fn a_terminating_namespace_is_freed_by_removing_the_finalizer_that_explain_names() {
    let fixture = Fixture::new().await;
    let db = fixture.install(fixture.release("db").finalizer("example.com/keep")).await;
    let name = format!("namespace/{}", fixture.ns);
    assert_says(&fixture.run(&["explain", &name]).await.ok().stdout, &["is not Terminating"]);
    fixture.delete(&db).await;
    let path = format!("/api/v1/namespaces/{}", fixture.ns);
    fixture.admin.request(Method::DELETE, &path).await.ok();

    let text = fixture.run(&["explain", &name]).await.ok().stdout;
    assert_says(&text, &["waits for 1 HelmRelease", "example.com/keep", "set by admin"]);
    let report = fixture.json(&["explain", &name]).await;
    assert_eq!(causes(&report["releases"][0]), ["uninstalled", "foreign-finalizer"]);
    fixture.follow(&report["releases"][0], "remove example.com/keep", "").await;
    eventually("the namespace goes", || async {
        fixture.admin.request(Method::GET, &path).await.code == 404
    })
    .await;
    let gone = fixture.run(&["explain", &name]).await;
    assert!(gone.code == 1 && gone.stderr.contains("there is no namespace"), "{gone}");
}
