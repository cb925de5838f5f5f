//! `helmfence doctor`: a line for each check, with the fix.

mod checks;
mod installation;

use std::time::{Duration, Instant};

use checks::{Check, Outcome, Status, examine};
use helmfence_core::policy::Profile;

use crate::cli::args::{self, ClusterArgs};
use crate::prelude::*;

/// How long kube-proxy gets to learn of a fresh install's pods. Helm's `--wait` does not wait for that.
const SETTLING: Duration = Duration::from_secs(15);

/// Check that the guard really works
///
/// Checks the versions, the policy and its accounts, the server's RBAC and replicas, the CA and
/// the mode, and sends a dry run through each webhook entry. Just after an install or an upgrade, it gives them 15 s
/// to answer. It changes nothing. Exit 1 means that
/// a check failed or could not be made.
#[derive(clap::Args)]
pub struct Args {
    /// Where helmfence is installed [default: where its webhook entries point, else --helmfence-namespace]
    #[arg(short, long, value_parser = args::namespace_name)]
    namespace: Option<String>,
    /// Where to dry-run the creation of a HelmRelease [default: helmfence's namespace]
    #[arg(long, value_name = "NAMESPACE", value_parser = args::namespace_name)]
    probe_namespace: Option<String>,
    #[command(flatten)]
    common: ClusterArgs,
}

pub async fn run(mut args: Args) -> Result<Exit> {
    let cluster = args.common.connection.open().await?;
    let kubernetes = cluster.kubernetes_version().await?;
    let entries = installation::webhook_entries(&cluster).await;
    let registered = entries.iter().flatten().find_map(|entry| entry.namespace.clone());
    if let Some(namespace) = args.namespace.clone().or(registered) {
        args.common.policy.helmfence_namespace = namespace;
    }

    let installed = args.common.policy.installed(&cluster).await;
    let policy = match args.common.policy.load(&cluster).await {
        // That is a finding, and no reason to leave out the other checks.
        Err(_) if installed.is_err() => Policy::of(Profile::default()),
        policy => policy?,
    };
    let mode = installed.map(|policy| Some(policy?.mode)).map_err(|error| format!("{error:#}"));
    let evidence = installation::evidence(&cluster, kubernetes, &args, (&policy, mode), entries);
    let (mut evidence, began) = (evidence.await, Instant::now());
    while evidence.may_be_settling(Timestamp::now()) && began.elapsed() < SETTLING {
        tokio::time::sleep(Duration::from_millis(500)).await;
        evidence.probe = installation::probe(&cluster, &args).await;
    }
    let checks = examine(&evidence, Timestamp::now());
    let healthy = !checks.iter().any(|check| check.outcome.is_finding());
    if args.common.output.is_json() {
        output::json(&serde_json::json!({"healthy": healthy, "checks": checks}))?;
    } else {
        print(&checks);
    }
    Ok(Exit::success_if(healthy))
}

/// A closed pipe must not turn a finding into exit 0.
fn print(checks: &[Check]) {
    let width = checks.iter().map(|check| check.name.len()).max().unwrap_or(0);
    for Check { name, outcome: Outcome { status, detail, fix } } in checks {
        let status = match status {
            Status::Ok => "ok",
            Status::Note => "note",
            Status::Fail => "FAIL",
            Status::Unknown => "UNKNOWN",
        };
        output::say(format!("{status:7}  {name:width$}  {detail}"));
        if let Some(fix) = fix {
            output::say(format!("{:7}  {:width$}  fix: {fix}", "", ""));
        }
    }
}
