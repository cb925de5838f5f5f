//! `helmfence abandon`: the decision that keeps the workloads.

use super::decision::{self, Decision};
use super::exit::Exit;
use crate::fence::abandon;

/// Remove a HelmRelease and keep its workloads
///
/// It works on a live release, a held delete and a failing uninstall, and prints the names that
/// adopt the workloads again. It needs the override verb.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    decision: Decision,
    /// Why, for the audit record
    #[arg(long, value_name = "TEXT", value_parser = decision::reason)]
    reason: String,
}

pub async fn run(Args { decision, reason }: Args) -> anyhow::Result<Exit> {
    let (author, release) = decision.open().await?;
    let (id, target) = (&release.id, release.target());
    let kept = if !release.is_installed() {
        "It has nothing installed.".to_owned()
    } else if release.is_terminating() && !release.is_suspended() && !release.is_handled() {
        format!(
            "Its uninstall has begun; what is left of Helm release {target} stays, with no owner."
        )
    } else {
        format!("Helm release {target} stays, with no owner.")
    };
    if !decision.confirm(
        &release,
        &format!("HelmRelease {id} will be removed. {kept}"),
        &format!("Abandon {id}?"),
    )? {
        return Ok(Exit::Success);
    }
    let finalizers = abandon::run(&author, release.clone(), &reason).await?;
    decision.report(&release, "abandoned", &format!("Abandoned {id}."), &finalizers)?;
    if release.is_installed() {
        decision.say("A HelmRelease with these in its spec adopts the workloads again:");
        decision.say(&format!("  releaseName: {}", target.release_name));
        decision.say(&format!("  targetNamespace: {}", target.target_namespace));
        decision.say(&format!("  storageNamespace: {}", target.storage_namespace));
    }
    Ok(Exit::Success)
}
