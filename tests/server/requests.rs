//! What the server makes of odd and bad requests.

use helmfence_core::rules::{repair_ids, rule_ids};
use serde_json::{Value, json};

use crate::server::client::*;
use crate::server::local::Local;

fn warns(response: &Value, rule: &str) -> bool {
    response["warnings"].to_string().contains(&format!("[{rule}]"))
}

#[tokio::test]
async fn every_route_answers_small_and_large_reviews_over_both_versions_of_http() {
    let (local, _server) = Local::start("").await;
    let mut large = warned();
    large["request"]["object"]["spec"]["values"] = json!({"text": "x".repeat(3 << 20)});
    for protocol in [HTTP1, HTTP2] {
        let mut connection = local.target.connect(protocol).await;
        for path in ["/validate", "/validate/strict", "/mutate"] {
            let response = connection.post(path, ordinary().to_string()).await.response();
            assert_eq!(response, json!({"uid": "review-1", "allowed": true}));
        }
        let response = connection.post("/validate", large.to_string()).await.response();
        assert!(warns(&response, "suspension-shared"), "{response}");
    }
}

#[tokio::test]
async fn a_body_that_is_no_review_gets_a_400_that_says_why() {
    let (local, _server) = Local::start("").await;
    let mut beta = ordinary();
    beta["apiVersion"] = "admission.k8s.io/v1beta1".into();
    let cases = [
        (String::new(), "EOF while parsing"),
        ("kind: AdmissionReview".to_owned(), "expected value at line 1"),
        (ordinary().to_string()[..200].to_owned(), "EOF while parsing"),
        (release(&[]).to_string(), "missing field `request`"),
        (beta.to_string(), "v1beta1"),
        (update(release(&[]), Value::Null).to_string(), "request.oldObject is missing"),
    ];
    let mut connection = local.target.connect(HTTP1).await;
    for (body, why) in &cases {
        connection.post("/validate", body.clone()).await.assert_rejected(400, why);
    }
    let counted = local.ports.metric("requests_rejected_total", &[("reason", "malformed")]).await;
    assert_eq!(counted, cases.len() as f64);
}

#[tokio::test]
async fn a_review_of_another_kind_is_admitted() {
    let (local, _server) = Local::start("").await;
    let mut review = warned();
    review["request"]["kind"] = json!({"group": "batch", "version": "v1", "kind": "CronJob"});
    review["request"]["object"]["spec"] = "of another shape".into();
    let response = local.target.validate(&review).await.response();
    assert_eq!(response, json!({"uid": "review-1", "allowed": true}));
}

#[tokio::test]
async fn malformed_managed_fields_mean_no_holder() {
    let (local, _server) = Local::start("").await;
    for fields in
        [json!(7), json!("x"), json!([null, 1, []]), json!([{"manager": {}, "fieldsV1": []}])]
    {
        let mut review = warned();
        review["request"]["oldObject"]["metadata"]["managedFields"] = fields;
        let response = local.target.validate(&review).await.response();
        assert_eq!(response, json!({"uid": "review-1", "allowed": true}));
    }
}

#[tokio::test]
async fn values_nested_ten_thousand_deep_are_still_judged() {
    let (local, _server) = Local::start("").await;
    let mut review = warned();
    // A change of finalizers makes the server read the body a second time.
    review["request"]["object"]["metadata"]["finalizers"] = json!([]);
    for object in ["object", "oldObject"] {
        review["request"][object]["spec"]["values"] = "DEEP".into();
    }
    let deep = format!("{}1{}", r#"{"a":"#.repeat(10_000), "}".repeat(10_000));
    let body = review.to_string().replace(r#""DEEP""#, &deep);
    let response = local.target.connect(HTTP2).await.post("/validate", body).await.response();
    assert!(warns(&response, "flux-finalizer-removed"), "{response}");
}

#[tokio::test]
async fn what_alerts_count_is_there_at_zero_before_the_first_review() {
    let (local, _server) = Local::start("").await;
    let before = local.ports.metrics().await;
    let passed = ["warned", "overridden", "exempted", "stood-down", "would-deny"];
    let verdicts = |ids: Vec<&'static str>, own| {
        let series = move |id| {
            let verdicts = passed.into_iter().chain([own]);
            verdicts
                .map(move |it| format!(r#"rule_verdicts_total{{rule="{id}",verdict="{it}"}} 0"#))
        };
        ids.into_iter().flat_map(series)
    };
    let others = [
        r#"reviews_total{webhook="strict.helmfence.dev",verdict="denied"} 0"#,
        r#"reviews_total{webhook="mutating.helmfence.dev",verdict="stood-down"} 0"#,
        r#"review_duration_seconds_count{webhook="lenient.helmfence.dev"} 0"#,
        r#"lookup_failures_total{lookup="override"} 0"#,
        r#"lookup_failures_total{lookup="helm-controller"} 0"#,
        r#"requests_rejected_total{reason="too-large"} 0"#,
        "audit_records_dropped_total 0",
        "events_dropped_total 0",
        concat!(r#"build_info{version=""#, env!("CARGO_PKG_VERSION"), r#""} 1"#),
    ];
    let rules = verdicts(rule_ids(), "denied").chain(verdicts(repair_ids(), "repaired"));
    for series in rules.chain(others.map(str::to_owned)) {
        assert!(before.contains(&format!("\nhelmfence_{series}\n")), "no {series} in\n{before}");
    }

    // A refusal whose look-ups both fail, and a warning.
    let mut refused = warned();
    refused["request"]["oldObject"]["metadata"]["deletionTimestamp"] =
        "2027-01-15T08:00:00Z".into();
    refused["request"]["object"]["metadata"]["annotations"] =
        json!({"helmfence.dev/override": "x"});
    assert_eq!(local.target.validate(&refused).await.response()["allowed"], false);
    local.target.validate(&warned()).await.response();

    assert_eq!(local.ports.metric("lookup_failures_total", &[]).await, 2.0);
    let labels = [("rule", "suspension-shared"), ("verdict", "warned")];
    assert_eq!(local.ports.metric("rule_verdicts_total", &labels).await, 1.0);
    assert_eq!(local.ports.metrics().await.lines().count(), before.lines().count());
}

#[tokio::test]
async fn every_metric_is_in_the_manual() {
    let (local, _server) = Local::start("").await;
    let manual =
        std::fs::read_to_string(helmfence_harness::repository().join("docs/monitoring.md"))
            .unwrap();
    let metrics = local.ports.metrics().await;
    let types = Vec::from_iter(metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")));
    assert!(!types.is_empty() && metrics.ends_with("# EOF\n"), "{metrics}");
    for (name, kind) in types.iter().filter_map(|line| line.split_once(' ')) {
        let suffix = if kind == "counter" { "_total" } else { "" };
        let name = name.strip_prefix("helmfence_").unwrap();
        assert!(manual.contains(&format!("`{name}{suffix}`")), "{name} is not in the manual");
    }
}
