//! `helmfence rollout`

mod apply;
use helmfence_core::kind::HELM_GROUP;

use crate::prelude::*;
pub mod run;

use clap::ArgGroup;
use run::Rollout;

use crate::cli::selection::hold_name;
use crate::cli::waves::{Extras, WaveArgs};

/// Resume or apply releases in order, dependencies first
///
/// Gives up a hold, applies manifests, or both, in waves. A wave starts only when every release in
/// the one before is Ready at its current generation. A rerun goes on where the last run stopped.
#[derive(Debug, clap::Args)]
#[command(group(ArgGroup::new("work").args(["hold", "filename"]).required(true).multiple(true)))]
pub struct Args {
    /// The hold to give up, as named in `helmfence suspend --hold`
    #[arg(long, value_name = "HOLD", value_parser = hold_name)]
    hold: Option<String>,
    /// With -f, take over fields that another field manager has set differently
    #[arg(long, requires = "filename")]
    force_conflicts: bool,
    /// With --hold, also resume releases that Flux would then uninstall, with their volumes, and
    /// install anew
    #[arg(long, requires = "hold")]
    reinstall: bool,
    /// After a failure, go on with everything in the same step that does not depend on it
    #[arg(long)]
    keep_going: bool,
    #[command(flatten)]
    waves: WaveArgs,
}

pub async fn run(args: Args) -> Result<Exit> {
    let (inputs, targets) = args.waves.read().await?;
    if targets.selects_kustomization() {
        return Err(bad_input(
            "rollout takes HelmReleases; for a Kustomization, use helmfence resume",
        ));
    }
    // Otherwise the API server's 404 would read as if a namespace were missing.
    let manifests = targets.selected.iter().filter_map(|id| targets.selection.manifest(id));
    for version in manifests.map(|it| &it.version).unique() {
        if !inputs.writer.cluster.serves(version).await? {
            let remedy = "`flux migrate -f` updates the files";
            return Err(bad_input(format!(
                "this cluster does not serve {HELM_GROUP}/{version}; {remedy}"
            )));
        }
    }
    let rollout = Rollout { targets, args: &args };
    let plan = rollout.plan(&inputs.writer, inputs.steps.as_ref()).await;
    let extras = Extras { keeps_going: args.keep_going, ..Extras::default() };
    let work = args.waves.carry_out(&inputs, plan, extras, async |run, plan, summary| {
        Ok(rollout.run(run, plan, summary).await)
    });
    work.await
}
