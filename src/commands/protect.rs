//! `helmfence protect` and `helmfence unprotect`

use helmfence_core::steps::protect;

use crate::cli::args::WriterArgs;
use crate::cli::remedy::describe_risk;
use crate::cli::selection::{self, Row, Selection, State};
use crate::prelude::*;

/// Protect objects from an accidental delete, prune or reinstall
///
/// It sets the label helmfence.dev/protect to "true", in a way that a Kustomization's reconcile
/// leaves alone. A protected release upgrades as usual. It also takes ns/NAME and pvc/NAME.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    writer: WriterArgs,
}

pub async fn run(args: Args, protects: bool) -> Result<Exit> {
    args.selection.require()?;
    let writer = args.writer.connect().await?;
    let objects = args.selection.objects(&writer.cluster, PROTECTABLE, |_| true).await?;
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
