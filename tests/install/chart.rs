//! What the chart renders, and which values it refuses.

use helmfence::command;
use helmfence_core::policy::{Policy, Profile};
use helmfence_core::rules::rule_ids;
use helmfence_harness::render_chart;
use serde_json::{Value, json};

use crate::install::{items, read};

async fn rendered(values: Value) -> Vec<Value> {
    render_chart(&values, &["--no-hooks"]).await.unwrap()
}

#[track_caller]
fn find<'a>(documents: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let mut documents = documents.iter();
    documents.find(|it| it["kind"] == kind && it["metadata"]["name"] == name).expect(kind)
}

fn pod(documents: &[Value]) -> &Value {
    &find(documents, "Deployment", "helmfence")["spec"]["template"]
}

#[test]
fn the_schema_knows_exactly_the_rules_of_the_binary() {
    let schema: Value =
        serde_json::from_str(&read("manifests/helmfence/values.schema.json")).unwrap();
    let rules = &schema["properties"]["policy"]["properties"]["rules"]["properties"];
    let mut known = rule_ids();
    known.sort_unstable();
    assert_eq!(Vec::from_iter(rules.as_object().unwrap().keys()), known);
}

#[test]
fn the_chart_has_the_version_of_the_binary() {
    let chart: Value = serde_saphyr::from_str(&read("manifests/helmfence/Chart.yaml")).unwrap();
    assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);
}

#[tokio::test]
async fn a_policy_that_would_end_the_server_is_refused_at_install() {
    let fence = json!({"finalizer": "example.com/fence", "manager": "m"});
    for (key, value) in [
        ("rules", json!({"fence-remvoed": "warn"})),
        ("rules", json!({"orphaned": "block"})),
        ("rules", json!({"orphaned": true})),
        ("mode", json!("audit")),
        ("exmpt", json!([])),
        ("helmControllers", json!([])),
        ("helmControllers", json!(["helm-controller"])),
        ("fences", json!([{"finalizer": "finalizers.fluxcd.io", "manager": "m"}])),
        ("fences", json!([{"finalizer": "example.com/fence"}])),
        ("fences", json!([fence, fence])),
        ("fenceSuspensions", json!("some")),
        ("evictUnreachableAfter", json!(300)),
        ("evictUnreachableAfter", json!("5 lunches")),
    ] {
        let policy = json!({key: value});
        assert!(Policy::of(Profile::Flux).overlaid(&policy.to_string(), &rule_ids()).is_err());
        let error = render_chart(&json!({"policy": policy}), &[]).await.expect_err(key);
        assert!(error.contains(key), "{policy}: {error}");
    }
}

#[tokio::test]
async fn a_policy_that_the_chart_takes_is_one_that_the_server_reads_and_rolls_the_pods() {
    let policy = json!({
        "mode": null,
        "rules": {"orphaned": false, "target-changed": "deny"},
        "evictUnreachableAfter": "1d12h30m",
        "fenceSuspensions": "none",
        "fences": [],
        "exempt": [],
    });
    // A parent chart and Cozystack add keys of their own.
    let documents = rendered(json!({"policy": policy, "global": {}, "_cluster": {}})).await;
    let text = find(&documents, "ConfigMap", "helmfence-policy")["data"]["policy.yaml"].as_str();
    let read = Policy::of(Profile::Flux).overlaid(text.unwrap(), &rule_ids()).unwrap();
    assert_eq!((read.rules.len(), read.fences.len()), (2, 0));
    assert_ne!(pod(&documents), pod(&rendered(json!({})).await));
}

#[tokio::test]
async fn values_that_cannot_work_are_refused_by_name() {
    for (values, words) in [
        (json!({"replicaCount": 3}), "replicaCount"),
        (json!({"webhook": {"timeoutSeconds": 2}}), "timeoutSeconds"),
        (json!({"webhook": {"url": "http://127.0.0.1:1"}}), "url"),
        (json!({"webhook": {"caBundle": "YQ=="}}), "webhook.caBundle: leave it empty"),
        (json!({"image": {"digest": "abc"}}), "digest"),
        (json!({"certificates": {"mode": "secret"}}), "certificates.secretName"),
        (json!({"certificates": {"mode": "secret", "secretName": "s"}}), "webhook.caBundle"),
        (json!({"certificates": {"secretName": "s"}}), "certificates.mode"),
    ] {
        let error = render_chart(&values, &[]).await.expect_err(words);
        assert!(error.contains(words), "{values}: {error}");
    }
}

#[tokio::test]
async fn with_cert_manager_the_server_mounts_its_certificate_and_without_read_all_may_read_no_secret()
 {
    let documents =
        rendered(json!({"readAll": false, "certificates": {"mode": "cert-manager"}})).await;
    let (certificate, pod) =
        (&find(&documents, "Certificate", "helmfence")["spec"], pod(&documents));
    assert_eq!(pod["spec"]["volumes"][1]["secret"]["secretName"], certificate["secretName"]);
    assert_eq!(certificate["dnsNames"], json!(["helmfence.helmfence-system.svc"]));
    find(&documents, "Issuer", certificate["issuerRef"]["name"].as_str().unwrap());
    for kind in ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"] {
        let annotations = &find(&documents, kind, "helmfence")["metadata"]["annotations"];
        assert_eq!(annotations["cert-manager.io/inject-ca-from"], "helmfence-system/helmfence");
    }
    let rules = Value::from_iter(documents.iter().map(|it| it["rules"].clone())).to_string();
    assert!(!rules.contains("secrets") && !rules.contains("webhookconfigurations"), "{rules}");
}

#[tokio::test]
async fn the_service_and_the_policies_lead_to_the_ports_that_the_server_opens() {
    let on = json!({"enabled": true});
    let documents = rendered(json!({
        "monitoring": {"serviceMonitor": on},
        "podLabels": {"app.kubernetes.io/component": "mine", "team": "platform"},
        "image": {"repository": "registry.example/h", "digest": format!("sha256:{:064}", 0)},
    }))
    .await;
    let (pod, spec) = (pod(&documents), |kind| &find(&documents, kind, "helmfence")["spec"]);
    let service_labels = &find(&documents, "Service", "helmfence")["metadata"]["labels"];
    for (selector, labels) in [
        (&spec("Service")["selector"], &pod["metadata"]["labels"]),
        (&spec("PodDisruptionBudget")["selector"]["matchLabels"], &pod["metadata"]["labels"]),
        (&spec("NetworkPolicy")["podSelector"]["matchLabels"], &pod["metadata"]["labels"]),
        (&spec("ServiceMonitor")["selector"]["matchLabels"], service_labels),
    ] {
        assert!(selector.as_object().unwrap().iter().all(|(key, value)| labels[key] == *value));
    }
    let container = &pod["spec"]["containers"][0];
    assert_eq!(container["image"], format!("registry.example/h@sha256:{:064}", 0));
    let help = command().find_subcommand_mut("serve").unwrap().render_long_help().to_string();
    assert_eq!(items(&container["ports"]).len(), 2);
    for (index, port) in items(&container["ports"]).iter().enumerate() {
        assert_eq!(spec("Service")["ports"][index]["targetPort"], port["name"]);
        assert_eq!(
            spec("NetworkPolicy")["ingress"][index]["ports"][0]["port"],
            port["containerPort"]
        );
        assert!(help.contains(&port["containerPort"].to_string()), "{help}");
    }
}
