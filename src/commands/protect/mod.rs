//! `helmfence protect` and `helmfence unprotect`

mod pending;

use helmfence_core::steps::protect;

use crate::cli::args::WriterArgs;
use crate::cli::remedy::describe_risk;
use crate::cli::selection::{self, Row, Selection, State};
use crate::prelude::*;

/// Protect objects from an accidental delete, prune or reinstall
///
/// It sets the label helmfence.dev/protect to "true", in a way that a Kustomization's reconcile
/// leaves alone. A protected release upgrades as usual. It takes any KIND/NAME, such as pvc/data.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    writer: WriterArgs,
}

/// Lift protection, so that a delete or a prune goes through
///
/// It sets the label helmfence.dev/protect to "false", which also beats the policy. On a namespace
/// it covers the contents. It asks first where a refused delete is being retried, and works while
/// no replica of helmfence answers.
#[derive(clap::Args)]
pub struct UnprotectArgs {
    /// Do not ask where a delete is pending
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    args: Args,
}

pub async fn protect(args: Args) -> Result<Exit> {
    run(args, true, false).await
}

pub async fn unprotect(UnprotectArgs { yes, args }: UnprotectArgs) -> Result<Exit> {
    run(args, false, yes).await
}

async fn run(args: Args, protects: bool, yes: bool) -> Result<Exit> {
    args.selection.require()?;
    let writer = args.writer.connect_leniently().await?;
    let objects = args.selection.objects(&writer.cluster, true, |_| true).await?;
    if !protects {
        let (reader, mut is_pending) = (writer.reader(), false);
        for object in objects.iter().filter(|it| it.protect_label() != Some(false)) {
            let Some(who) = pending::delete(object, &reader, &writer.policy).await else {
                continue;
            };
            output::note(format!(
                "A delete of {:#} is pending: {who}. Without protection it goes, with its data.",
                object.id
            ));
            is_pending = true;
        }
        if is_pending && !writer.dry_run {
            output::confirm("Lift the protection?", yes)?;
        }
    }
    let label = async |object: Object| {
        // Protection cannot stop an uninstall that has begun.
        let is_too_late = |it: &Object| protects && it.is_terminating() && !it.is_suspended();
        let step = |it: &Object| Ok(protect::step(it, protects).filter(|_| !is_too_late(it)));
        match writer.converge(object.clone(), step).await {
            Err(error) => Row::failed(&object, error),
            Ok(None) => Row::new(&object, State::Gone, None),
            Ok(Some(after)) if is_too_late(&after) => Row::new(&after, State::Terminating, None),
            Ok(Some(after)) => {
                let state = if protects { State::Protected } else { State::Unprotected };
                Row::new(&after, state, remarks(&object, protects))
            }
        }
    };
    let rows = selection::each(objects, label, &args.writer).await;
    selection::conclude(&rows, &args.writer, &[])
}

fn remarks(before: &Object, protects: bool) -> Option<String> {
    let applier =
        before.protect_label_applier().filter(|_| before.protect_label() != Some(protects));
    let undone = applier.map(|manager| {
        format!("{manager} applies {PROTECT_LABEL} with another value, and will undo this. Change it in Git too.")
    });
    let risks = before.upgrade_risks().filter(|_| protects).map(describe_risk);
    undone.into_iter().chain(risks).reduce(|a, b| format!("{a}\n{b}"))
}
