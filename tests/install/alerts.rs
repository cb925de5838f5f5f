//! The alerts and the dashboard, by Prometheus's own promtool.

use std::process::Command;

use helmfence_harness::{Process, Scratch, render_chart, repository};
use serde_json::{Value, json};

use crate::install::{items, read};

const RULES: &str = "manifests/helmfence/monitoring/alerts.yaml";
const DASHBOARD: &str = "manifests/helmfence/monitoring/dashboard.json";

async fn promtool(args: &[&str]) {
    let program = repository().join(".tools/promtool");
    assert!(program.is_file(), "{} is missing: run `make tools`", program.display());
    Process::run(Command::new(program).current_dir(repository()).args(args), None).await.ok();
}

fn alerts() -> Vec<Value> {
    let file: Value = serde_saphyr::from_str(&read(RULES)).unwrap();
    items(&file["groups"][0]["rules"]).to_vec()
}

/// Holds every metric that an alert or a panel names against what the servers really expose.
pub fn assert_their_metrics_are_in(exposed: &str) {
    let queries = read(RULES) + &read(DASHBOARD);
    let words = queries.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    for name in
        words.filter(|word| word.starts_with("helmfence_") || word.starts_with("apiserver_"))
    {
        let is_sample = |line: &str| line.split(['{', ' ']).next() == Some(name);
        assert!(exposed.lines().any(is_sample), "nothing exposes {name}");
    }
}

#[tokio::test]
async fn each_alert_fires_on_its_incident_and_is_in_the_manual() {
    let incidents = "tests/install/incidents.yaml";
    promtool(&["test", "rules", incidents]).await;
    for alert in alerts() {
        let name = alert["alert"].as_str().unwrap();
        assert!(read(incidents).contains(&format!("alertname=\"{name}\"")), "{name} has no test");
        assert!(
            read("docs/monitoring.md").contains(&format!("`{name}`")),
            "{name} is not in the manual"
        );
    }
}

#[tokio::test]
async fn the_rendered_rules_and_every_query_of_the_dashboard_are_valid() {
    let on = json!({"enabled": true});
    let values = json!({"monitoring": {"prometheusRule": on, "dashboard": on}});
    let documents =
        render_chart(&values, &["--show-only=templates/monitoring.yaml"]).await.unwrap();
    let of_kind = |kind: &str| documents.iter().find(|it| it["kind"] == kind).unwrap();
    let mut rules = items(&of_kind("PrometheusRule")["spec"]["groups"][0]["rules"]).to_vec();
    assert_eq!(rules, alerts());

    let dashboard = of_kind("ConfigMap")["data"]["helmfence.json"].as_str().unwrap();
    let dashboard: Value = serde_json::from_str(dashboard).unwrap();
    for target in items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"])) {
        let query = target["expr"].as_str().unwrap().replace("$__rate_interval", "5m");
        rules.push(json!({"record": format!("panel{}", rules.len()), "expr": query}));
    }
    assert!(rules.len() > alerts().len());
    let scratch = Scratch::create();
    let file = json!({"groups": [{"name": "all", "rules": rules}]});
    let file = scratch.write("rules.json", file.to_string());
    promtool(&["check", "rules", file.to_str().unwrap()]).await;
}
