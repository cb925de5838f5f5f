//! Applying manifests in order, with substitutions.

use helmfence_harness::{Action, HelmRelease, Method};
use serde_json::{Value, json};

use crate::order::fixture::*;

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
async fn create_service(fixture: &Fixture) {
    let labels = json!({
        "helm.toolkit.fluxcd.io/name": "db",
        "helm.toolkit.fluxcd.io/namespace": fixture.namespace,
    });
    let ports = json!([{"name": "sql", "port": 54321}, {"name": "metrics", "port": 9187}]);
    let service = json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"namespace": fixture.namespace, "name": "db", "labels": labels},
        "spec": {"type": "LoadBalancer", "ports": ports},
    });
    fixture.plane.apply_all(&[service]).await;
    let status =
        json!({"status": {"loadBalancer": {"ingress": [{"hostname": "lb7.example.com"}]}}});
    let path = format!("/api/v1/namespaces/{}/services/db/status", fixture.namespace);
    let request = fixture.admin.request(Method::PATCH, &path);
    request.body("application/merge-patch+json", &status).await.ok();
}

const HOST: &str = "$.status.loadBalancer.ingress[0].hostname";
const PORT: &str = r#"$.spec.ports[?(@.name=="sql")].port"#;

fn web_with_url(fixture: &Fixture, entries: &[[&str; 4]]) -> Value {
    substituting(fixture.release("web").values(json!({"url": "${host}:${port}"})), entries).build()
}

#[tokio::test]
async fn a_release_gets_host_and_port_from_a_service_and_goes_before_the_release_behind_it() {
    let fixture = Fixture::as_admin().await;
    create_service(&fixture).await;
    let db = fixture.release("db").build();
    let url = "$.spec.values.url";
    let web = web_with_url(
        &fixture,
        &[["Service", HOST, url, "${host}"], ["Service", PORT, url, "${port}"]],
    );
    let file = fixture.manifests(&[&web, &db]);
    let _flux = fixture.flux.run(&fixture.namespace).await;

    // Its tokens are not the variables that make a folder a template.
    for path in [file.clone(), file.replace("manifests.yaml", "")] {
        let run = fixture.run(&format!("rollout -f {path} -o json")).await.ok();
        assert_eq!(waves(&run), "db | web");
        assert!(!run.to_string().contains("lb7") && !run.to_string().contains("54321"), "{run}");
        assert_eq!(fixture.read(&web).await["spec"]["values"]["url"], "lb7.example.com:54321");
    }

    assert_eq!(waves(&fixture.run("teardown -n NS --dry-run -o json").await), "web | db");
    fixture.run(&format!("teardown -f {file} --yes")).await.ok();
    let log = fixture
        .flux
        .log(&fixture.namespace)
        .into_iter()
        .map(|entry| (entry.release.name, entry.action));
    let (up, down) = (Action::Installed, Action::Uninstalled);
    let expected = [("db", up), ("web", up), ("web", down), ("db", down)];
    assert_eq!(Vec::from_iter(log), expected.map(|(name, action)| (name.to_owned(), action)));
}

#[tokio::test]
async fn a_substitution_that_cannot_be_made_stops_the_rollout_and_shows_no_value() {
    let fixture = Fixture::as_admin().await;
    create_service(&fixture).await;
    let url = "$.spec.values.url";
    for (entry, cause) in [
        (["Service", "$.status.nope", url, ""], "$.status.nope matches nothing in Service "),
        (["Service", "$.spec.ports[*].port", url, ""], "matches 2 things"),
        (["Service", HOST, "$.spec.values.nope", ""], "matches nothing in the manifest"),
        (["ConfigMap", HOST, url, ""], "/db does not exist"),
        (["Service", HOST, "$.metadata.name", ""], "changes which object"),
        (["Service", HOST, "$.spec.interval", ""], r#"Invalid value: "***""#),
    ] {
        let web = web_with_url(&fixture, &[entry]);
        let run = fixture.run(&format!("rollout -f {}", fixture.manifests(&[&web]))).await;
        assert_ends(&run, 1, cause);
        assert!(!run.to_string().contains("lb7"), "{run}");
        assert!(!fixture.admin.exists(&web).await);
    }
}

#[tokio::test]
async fn a_manifest_is_put_to_the_rules_and_takes_no_field_unasked() {
    let fixture = Fixture::new().await;
    let db = fixture.install(fixture.release("db").spec("releaseName", "db")).await;
    let file = fixture.manifests(&[&fixture.release("db").spec("releaseName", "pg").build()]);
    let strict = fixture.file("policy.yaml", "rules: {target-changed: deny}");
    let _flux = fixture.flux.run(&fixture.namespace).await;

    assert_ends(&fixture.run(&format!("rollout -f {file}")).await, 1, "pass --force-conflicts");
    let forced = format!("rollout -f {file} --force-conflicts");
    assert_ends(&fixture.run(&format!("{forced} --policy {strict}")).await, 1, "target-changed");
    assert_eq!(fixture.read(&db).await["spec"]["releaseName"], "db");

    assert_ends(&fixture.run(&forced).await, 0, "target-changed");
    assert_eq!(fixture.read(&db).await["spec"]["releaseName"], "pg");
}

#[tokio::test]
async fn a_held_release_gets_its_new_values_before_it_is_resumed() {
    let fixture = Fixture::new().await;
    let db = fixture.install(fixture.release("db")).await;
    fixture.hold(&db, "freeze").await;
    let file = fixture.manifests(&[&fixture.release("db").values(json!({"size": 2})).build()]);
    let _flux = fixture.flux.run(&fixture.namespace).await;

    let run = fixture.run(&format!("rollout -f {file} --hold freeze -o json")).await.ok();
    let types: Vec<_> = events(&run.stdout).iter().map(|event| event["type"].clone()).collect();
    assert_eq!(types[..4], ["plan", "wave-started", "applied", "resumed"]);
    assert_eq!(fixture.flux.actions(&db), [Action::Installed, Action::Upgraded]);
}
