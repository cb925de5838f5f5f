//! `helmfence rollout`

mod apply;
pub mod run;

use clap::ArgGroup;
use run::Rollout;

use crate::cli::exit::{Exit, bad_input};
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

pub async fn run(args: Args) -> anyhow::Result<Exit> {
    let (inputs, targets) = args.waves.read().await?;
    if targets.selects_kustomization() {
        return Err(bad_input(
            "rollout takes HelmReleases; for a Kustomization, use helmfence resume",
        ));
    }
    inputs.check_versions(&targets).await?;
    let rollout = Rollout {
        targets,
        hold: args.hold,
        force_conflicts: args.force_conflicts,
        may_reinstall: args.reinstall,
    };
    let plan = rollout.plan(&inputs.writer, inputs.steps.as_ref()).await;
    let extras = Extras { keeps_going: args.keep_going, ..Extras::default() };
    let work = args.waves.carry_out(&inputs, plan, extras, async |run, plan, summary| {
        rollout.run(run, plan, summary).await
    });
    work.await
}
