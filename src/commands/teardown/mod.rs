//! `helmfence teardown`

mod kustomizations;
mod namespace;
mod parents;
use crate::prelude::*;
pub mod run;

use clap::ArgGroup;
use helmfence_core::ordering::Plan;
use helmfence_core::ordering::hazards::{Consent, Suspended};
use run::Teardown;

use super::volume::remarks::{accept_removal, before_deleting};
use crate::cli::args::one_of;
use crate::cli::waves::{Extras, WaveArgs};

/// Delete releases in order, dependents first
///
/// Flux ignores dependsOn on delete. This deletes in waves, and starts a wave only when the one
/// before is gone. It shows the plan and asks first. A rerun goes on where the last run stopped.
/// With ks/NAME, it holds that Kustomization and those below it, removes their releases, and then
/// deletes their other objects and themselves.
#[derive(Debug, clap::Args)]
#[command(group(
    ArgGroup::new("selection")
        .args(["names", "namespace", "all_namespaces", "selector", "filename"])
        .required(true)
        .multiple(true)
))]
pub struct Args {
    #[command(flatten)]
    waves: WaveArgs,
    /// What to do with suspended releases, instead of refusing: as the command of that name does
    #[arg(long, value_name = "DECISION", value_parser = one_of::<Suspended>())]
    suspended: Option<Suspended>,
    /// Go on although releases outside the selection depend on these
    #[arg(long)]
    ignore_dependents: bool,
    /// Go on although a Kustomization or a parent chart would create a release again
    #[arg(long)]
    ignore_kustomizations: bool,
    /// Lift the protection of the planned releases and Kustomizations, instead of refusing
    #[arg(long)]
    unprotect: bool,
    /// Delete the namespace that -n names, after the last wave
    #[arg(long, requires = "namespace", conflicts_with = "all_namespaces")]
    delete_namespace: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(args: Args) -> Result<Exit> {
    let (inputs, targets) = args.waves.read().await?;
    let namespace = args.waves.scope.namespace.namespace.clone().filter(|_| args.delete_namespace);
    let Args { suspended, ignore_dependents, ignore_kustomizations, unprotect, .. } = args;
    let consent = Consent { suspended, ignore_dependents, ignore_kustomizations, unprotect };
    let mut teardown = Teardown::new(targets, consent, namespace.clone());
    let plan = teardown.plan(&inputs.writer, inputs.steps.as_ref()).await;
    let kustomizations = teardown.kustomization_plans();
    let (writer, objects) = (&inputs.writer, teardown.objects_at_risk());
    let remarks = before_deleting(&writer.cluster, &writer.policy, objects.iter()).await;
    let extras =
        Extras { delete_namespace: namespace, kustomizations, remarks, keeps_going: false };
    let work = args.waves.carry_out(&inputs, plan, extras, async |run, plan, summary| {
        if teardown.has_work(plan) {
            teardown.require_overrides(run.writer, plan).await?;
            output::confirm(&question(&teardown, plan), args.yes)?;
            accept_removal(&writer.cluster, objects.iter()).await;
        }
        let is_finished = teardown.run(run, plan, summary).await;
        teardown.held_kustomizations().filter(|_| !is_finished).into_iter().for_each(output::note);
        Ok(is_finished)
    });
    work.await
}

fn question(teardown: &Teardown, plan: &Plan) -> String {
    let (mut what, kustomizations) =
        (counted(teardown.existing(plan).count(), "HelmRelease"), teardown.kustomization_plans());
    if !kustomizations.is_empty() {
        let objects =
            counted(kustomizations.iter().map(|it| it.deletes.len()).sum(), "other object");
        what += &format!(", {} and {objects}", counted(kustomizations.len(), "Kustomization"));
    }
    what.extend(teardown.namespace.iter().map(|name| format!(" and namespace {name}")));
    format!("Delete {what}? An uninstall cannot be undone.")
}
