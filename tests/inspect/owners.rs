use helmfence_harness::Method;
use serde_json::{Map, Value, json};

use crate::inspect::fixture::*;

#[tokio::test]
async fn hand_edits_to_a_deployment_show_alike_from_the_cluster_and_from_a_saved_file() {
    let fixture = Fixture::new().await;
    let labels = json!({"app": "web"});
    let web = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"namespace": fixture.ns, "name": "web"},
        "spec": {
            "replicas": 1,
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels},
                "spec": {"containers": [{"name": "web", "image": "web:1"}]},
            },
        },
    });
    fixture.admin.apply(&web, "kustomize-controller").await.ok();
    let quiet = fixture.json(&["owners", "deploy/web"]).await;
    let note = "Only kustomize-controller holds fields, apart from metadata and status.";
    assert_eq!(quiet, json!({"controller": "kustomize-controller", "fields": [], "note": note}));

    fixture
        .admin
        .kubectl(&["set", "image", "deploy/web", "web=web:2", "-n", &fixture.ns])
        .await
        .ok();
    let scale = format!("/apis/apps/v1/namespaces/{}/deployments/web/scale", fixture.ns);
    let scaled = fixture.admin.request(Method::PATCH, &scale).manager("autoscaler");
    scaled.body("application/merge-patch+json", &json!({"spec": {"replicas": 3}})).await.ok();

    let live = fixture.json(&["owners", "deployments.apps/web"]).await;
    let fields = json!([
        {"path": "spec.replicas", "manager": "autoscaler"},
        {"path": "spec.template.spec.containers[web].image", "manager": "kubectl-set"},
    ]);
    assert_eq!(live, json!({"controller": "kustomize-controller", "fields": fields, "note": null}));
    for format in ["yaml", "json"] {
        let get = ["get", "deploy", "-n", &fixture.ns, "--show-managed-fields", "-o", format];
        let saved = fixture.admin.kubectl(&get).await.ok().stdout;
        let from_windows = format!("\u{feff}{}", saved.replace('\n', "\r\n"));
        assert_eq!(offline(&["owners", "-f", "-", "-o", "json"], &from_windows).await.json(), live);
    }
    let bare =
        fixture.admin.kubectl(&["get", "deploy", "-n", &fixture.ns, "-o", "yaml"]).await.stdout;
    assert_says(&offline(&["owners", "-f", "-"], &bare).await.stdout, &["--show-managed-fields"]);
}

#[tokio::test]
async fn a_field_that_the_controller_shares_is_listed_with_its_keys() {
    let fixture = Fixture::new().await;
    let service = |port: Value| {
        let metadata = json!({"namespace": fixture.ns, "name": "web"});
        json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"ports": [port]}})
    };
    let port = json!({"port": 80, "protocol": "TCP", "targetPort": 8080});
    fixture.admin.apply(&service(port.clone()), "pipeline").await.ok();
    fixture.admin.apply(&service(port), "alice").await.ok();

    assert_says(&fixture.run(&["owners", "svc/web"]).await.stdout, &["no GitOps manager"]);
    let shared = fixture.json(&["owners", "svc/web", "--controller", "pipeline"]).await;
    let target = json!({"path": "spec.ports[port=80,protocol=TCP].targetPort", "manager": "alice"});
    assert!(shared["fields"].as_array().unwrap().contains(&target), "{shared}");
}

#[tokio::test]
async fn the_table_stops_at_twenty_rows_and_never_shows_a_value() {
    let fixture = Fixture::new().await;
    fixture.admin.apply(&fixture.release("db").build(), "kustomize-controller").await.ok();
    let db = fixture.install(fixture.release("db")).await;
    let values = Map::from_iter((0..25).map(|key| (format!("key{key}"), "hunter2".into())));
    fixture.admin.merge_patch(&db, json!({"spec": {"values": values}})).manager("bob").await.ok();

    let cut = fixture.run(&["owners", "hr/db"]).await.ok().stdout;
    assert_eq!(cut.matches("spec.values.").count(), 20, "{cut}");
    assert_says(&cut, &["other than kustomize-controller", "and 5 more"]);
    let whole = fixture.run(&["owners", "hr/db", "--all"]).await.ok().stdout;
    assert!(whole.matches("spec.values.").count() == 25 && !whole.contains("hunter2"), "{whole}");
    assert_eq!(column(&fixture.json(&["owners", "hr/db"]).await["fields"], "path").len(), 25);
}

#[tokio::test]
async fn bad_input_is_exit_2_and_a_missing_object_is_exit_1() {
    let fixture = Fixture::new().await;
    for (object, code, words) in [
        ("web", 2, "KIND/NAME"),
        ("gadget/web", 2, "no kind \"gadget\""),
        ("deploy/web", 1, "there is no Deployment web"),
    ] {
        let run = fixture.run(&["owners", object]).await;
        assert!(run.code == code && run.stderr.contains(words), "{run}");
    }
    for text in ["", "a: [", "just words"] {
        assert_eq!(offline(&["owners", "-f", "-"], text).await.code, 2, "{text}");
    }
    let two = "kind: A\nmetadata: {name: a}\n---\nkind: B\nmetadata: {name: b}";
    assert_says(&offline(&["owners", "-f", "-"], two).await.ok().stdout, &["A/a: ", "B/b: "]);
}
