//! Applying manifests in order, with substitutions.

use helmfence_bed::{Action, HelmRelease, Method};
use serde_json::{Value, json};

use crate::scene::*;

const MUTATION: &str = "config.kubernetes.io/apply-time-mutation";

fn substituting(release: HelmRelease, entries: &[[&str; 4]]) -> HelmRelease {
    let entry = |[kind, from, to, token]: &[&str; 4]| {
        format!(
            "- sourceRef:\n    kind: {kind}\n    name: db\n  sourcePath: {from}\n  targetPath: {to}\n  token: {token}\n"
        )
    };
    release.annotation(MUTATION, &entries.iter().map(entry).collect::<String>())
}

/// The Service that the chart of `db` would have installed.
async fn create_service(scene: &Scene) {
    let labels = json!({
        "helm.toolkit.fluxcd.io/name": "db",
        "helm.toolkit.fluxcd.io/namespace": scene.namespace,
    });
    let ports = json!([{"name": "sql", "port": 54321}, {"name": "metrics", "port": 9187}]);
    let service = json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"namespace": scene.namespace, "name": "db", "labels": labels},
        "spec": {"type": "LoadBalancer", "ports": ports},
    });
    scene.plane.apply_all(&[service]).await;
    let status =
        json!({"status": {"loadBalancer": {"ingress": [{"hostname": "lb7.example.com"}]}}});
    let path = format!("/api/v1/namespaces/{}/services/db/status", scene.namespace);
    let request = scene.admin.request(Method::PATCH, &path);
    request.body("application/merge-patch+json", &status).await.ok();
}

const HOST: &str = "$.status.loadBalancer.ingress[0].hostname";
const PORT: &str = r#"$.spec.ports[?(@.name=="sql")].port"#;

fn web_with_url(scene: &Scene, entries: &[[&str; 4]]) -> Value {
    substituting(scene.release("web").values(json!({"url": "${host}:${port}"})), entries).build()
}

#[tokio::test]
async fn a_release_gets_host_and_port_from_a_service_and_goes_before_the_release_behind_it() {
    let scene = Scene::as_admin().await;
    create_service(&scene).await;
    let db = scene.release("db").build();
    let url = "$.spec.values.url";
    let web = web_with_url(
        &scene,
        &[["Service", HOST, url, "${host}"], ["Service", PORT, url, "${port}"]],
    );
    let file = scene.manifests(&[&web, &db]);
    let _flux = scene.flux.run(&scene.namespace);

    // Its tokens are not the variables that make a folder a template.
    for path in [file.clone(), file.replace("manifests.yaml", "")] {
        let run = scene.run(&format!("rollout -f {path} -o json")).await.ok();
        assert_eq!(waves(&run), "db | web");
        assert!(!run.to_string().contains("lb7") && !run.to_string().contains("54321"), "{run}");
        assert_eq!(scene.read(&web).await["spec"]["values"]["url"], "lb7.example.com:54321");
    }

    assert_eq!(waves(&scene.run("teardown -n NS --dry-run -o json").await), "web | db");
    scene.run(&format!("teardown -f {file} --yes")).await.ok();
    let log = scene.flux.log().into_iter().map(|entry| (entry.release.name, entry.action));
    let (up, down) = (Action::Installed, Action::Uninstalled);
    let expected = [("db", up), ("web", up), ("web", down), ("db", down)];
    assert_eq!(Vec::from_iter(log), expected.map(|(name, action)| (name.to_owned(), action)));
}

#[tokio::test]
async fn a_substitution_that_cannot_be_made_stops_the_rollout_and_shows_no_value() {
    let scene = Scene::as_admin().await;
    create_service(&scene).await;
    let url = "$.spec.values.url";
    for (entry, cause) in [
        (["Service", "$.status.nope", url, ""], "$.status.nope matches nothing in Service db"),
        (["Service", "$.spec.ports[*].port", url, ""], "matches 2 things"),
        (["Service", HOST, "$.spec.values.nope", ""], "matches nothing in the manifest"),
        (["ConfigMap", HOST, url, ""], "its source ConfigMap db does not exist"),
        (["Service", HOST, "$.metadata.name", ""], "changes which object"),
        (["Service", HOST, "$.spec.interval", ""], r#"Invalid value: "***""#),
    ] {
        let web = web_with_url(&scene, &[entry]);
        let run = scene.run(&format!("rollout -f {}", scene.manifests(&[&web]))).await;
        assert_ends(&run, 1, cause);
        assert!(!run.to_string().contains("lb7"), "{run}");
        assert!(!scene.admin.exists(&web).await);
    }
}

#[tokio::test]
async fn a_manifest_is_put_to_the_rules_and_takes_no_field_unasked() {
    let scene = Scene::new().await;
    let db = scene.install(scene.release("db").spec("releaseName", "db")).await;
    let file = scene.manifests(&[&scene.release("db").spec("releaseName", "pg").build()]);
    let strict = scene.file("policy.yaml", "rules: {target-changed: deny}");
    let _flux = scene.flux.run(&scene.namespace);

    assert_ends(&scene.run(&format!("rollout -f {file}")).await, 1, "pass --force-conflicts");
    let forced = format!("rollout -f {file} --force-conflicts");
    assert_ends(&scene.run(&format!("{forced} --policy {strict}")).await, 1, "target-changed");
    assert_eq!(scene.read(&db).await["spec"]["releaseName"], "db");

    assert_ends(&scene.run(&forced).await, 0, "target-changed");
    assert_eq!(scene.read(&db).await["spec"]["releaseName"], "pg");
}

#[tokio::test]
async fn a_held_release_gets_its_new_values_before_it_is_resumed() {
    let scene = Scene::new().await;
    let db = scene.install(scene.release("db")).await;
    scene.hold(&db, "freeze").await;
    let file = scene.manifests(&[&scene.release("db").values(json!({"size": 2})).build()]);
    let _flux = scene.flux.run(&scene.namespace);

    let run = scene.run(&format!("rollout -f {file} --hold freeze -o json")).await.ok();
    let types: Vec<_> = events(&run.stdout).iter().map(|event| event["type"].clone()).collect();
    assert_eq!(types[..4], ["plan", "wave-started", "applied", "resumed"]);
    assert_eq!(scene.flux.actions(&db), [Action::Installed, Action::Upgraded]);
}
