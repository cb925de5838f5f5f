//! `policy.gkeAutopilot`. No GKE cluster is run: its published limits on admission checks stand in.

use helmfence_harness::{ControlPlane, Guard, render_chart};
use serde_json::{Value, json};

use crate::install::report::Report;
use crate::install::{HELMFENCE, NAMESPACE, items};

const RESERVED: [&str; 5] = [
    "nodes",
    "persistentvolumes",
    "certificatesigningrequests",
    "subjectaccessreviews",
    "tokenreviews",
];

/// The rules of webhooks and admission policies that Autopilot rejects.
async fn rejected_rules(values: Value) -> Vec<Value> {
    let mut rules = Vec::new();
    for document in render_chart(&values, &[]).await.unwrap() {
        let webhooks = document["webhooks"].as_array().into_iter().flatten();
        rules.extend(webhooks.flat_map(|webhook| items(&webhook["rules"])).cloned());
        rules.extend(
            document["spec"]["matchConstraints"]["resourceRules"]
                .as_array()
                .into_iter()
                .flatten()
                .cloned(),
        );
    }
    rules.retain(|rule| {
        let has = |field: &str, name: &str| {
            items(&rule[field])
                .iter()
                .any(|it| it.as_str().unwrap().split('/').next() == Some(name))
        };
        has("apiGroups", "*") && has("resources", "*")
            || RESERVED.iter().any(|name| has("resources", name))
    });
    rules
}

#[tokio::test]
async fn the_value_leaves_out_all_that_autopilot_rejects() {
    assert!(!rejected_rules(json!({})).await.is_empty());
    for profile in ["flux", "cozystack"] {
        let values = json!({"profile": profile, "policy": {"gkeAutopilot": true}});
        assert_eq!(rejected_rules(values).await, [Value::Null; 0]);
    }
    let any_group = json!({"policy": {"gkeAutopilot": true, "statefulKinds": ["Database"]}});
    assert!(render_chart(&any_group, &[]).await.unwrap_err().contains("with its group"));
}

#[tokio::test]
async fn doctor_says_what_is_not_covered_and_a_cluster_that_keeps_volumes_refuses_the_value() {
    let plane = ControlPlane::start();
    let guard =
        Guard::start(&plane, HELMFENCE, json!({"policy": {"gkeAutopilot": true}}), &[]).await;
    Report::finding(&plane.admin(), &[]).await.assert("volumes", "detail", "volume is erased");
    let mut claim = helmfence_harness::volume_claim("data");
    claim["metadata"]["namespace"] = "default".into();
    plane.admin().apply(&claim, "helm-controller").await.ok();
    guard.kill().await;
    let flux = plane.service_account("flux-system", "helm-controller").await;
    assert!(flux.delete_object(&claim).await.message().contains("failed calling webhook"));

    guard.reconfigure(json!({})).await;

    let chart = helmfence_harness::repository().join("manifests/helmfence");
    let line = format!(
        "helm template helmfence {} -n {NAMESPACE} --dry-run=server --take-ownership --set policy.gkeAutopilot=true",
        chart.display()
    );
    assert!(plane.admin().shell(&line).await.stderr.contains("it is not GKE Autopilot"));
}
