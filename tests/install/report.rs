//! Runs `helmfence doctor` and reads its report.

use helmfence_harness::{Actor, eventually};
use serde_json::Value;

use crate::install::{HELMFENCE, items};

#[derive(Debug)]
pub struct Report(Value);

impl Report {
    pub async fn of(actor: &Actor, args: &[&str]) -> Self {
        let run = actor.run(HELMFENCE, &[&["doctor", "-o", "json"], args].concat()).await;
        let report = Self(run.json());
        let is_healthy = report.findings().is_empty();
        assert_eq!((run.code, &report.0["healthy"]), (i32::from(!is_healthy), &is_healthy.into()));
        report
    }

    /// Waits for the report with exactly these findings: the API server takes a moment to act on a change.
    pub async fn finding(actor: &Actor, checks: &[&str]) -> Self {
        eventually(&format!("doctor finds {checks:?}"), || async {
            let report = Self::of(actor, &[]).await;
            if report.findings() == checks { Ok(report) } else { Err(report.0) }
        })
        .await
    }

    pub fn findings(&self) -> Vec<&str> {
        let is_finding = |check: &&Value| check["status"] == "fail" || check["status"] == "unknown";
        let checks = items(&self.0["checks"]).iter().filter(is_finding);
        checks.map(|check| check["name"].as_str().unwrap()).collect()
    }

    /// `status`, `detail` or `fix` of one check.
    pub fn says(&self, check: &str, field: &str) -> &str {
        let found = items(&self.0["checks"]).iter().find(|it| it["name"] == check);
        found.unwrap()[field].as_str().unwrap()
    }

    #[track_caller]
    pub fn assert(&self, check: &str, field: &str, words: &str) {
        assert!(self.says(check, field).contains(words), "{check}: {:#}", self.0);
    }
}
