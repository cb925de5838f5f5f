//! `helmfence teardown`

use clap::ArgGroup;

use super::args::one_of;
use super::exit::Exit;
use super::output;
use super::waves::WaveArgs;
use crate::ordering::plan::hazards::{Consent, Suspended};
use crate::ordering::run::Teardown;

/// Delete releases in order, dependents first
///
/// Flux ignores dependsOn on delete. This deletes in waves, and starts a wave only when the one
/// before is gone. It shows the plan and asks first. A rerun goes on where the last run stopped.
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
    /// Go on although a Kustomization would create a release again
    #[arg(long)]
    ignore_kustomizations: bool,
    /// Delete the namespace that -n names, after the last wave
    #[arg(long, requires = "namespace", conflicts_with = "all_namespaces")]
    delete_namespace: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(args: Args) -> anyhow::Result<Exit> {
    let (inputs, survey) = args.waves.read().await?;
    let namespace = args.waves.scope.namespace.namespace.clone().filter(|_| args.delete_namespace);
    let Args { suspended, ignore_dependents, ignore_kustomizations, .. } = args;
    let (consent, confirmed) =
        (Consent { suspended, ignore_dependents, ignore_kustomizations }, Default::default());
    let mut teardown = Teardown { survey, consent, namespace: namespace.clone(), confirmed };
    let plan = teardown.plan(&inputs.writer, inputs.steps.as_ref()).await;
    let work = args.waves.carry_out(&inputs, plan, namespace, async |run, plan, summary| {
        if teardown.has_work(plan) {
            teardown.require_overrides(run.writer, plan).await?;
            let question = question(teardown.doomed(plan).count(), teardown.namespace.as_deref());
            output::confirm(&question, args.yes)?;
        }
        teardown.run(run, plan, summary).await
    });
    work.await
}

fn question(releases: usize, namespace: Option<&str>) -> String {
    let plural = if releases == 1 { "" } else { "s" };
    let namespace = namespace.map(|name| format!(" and namespace {name}")).unwrap_or_default();
    format!("Delete {releases} HelmRelease{plural}{namespace}? An uninstall cannot be undone.")
}
