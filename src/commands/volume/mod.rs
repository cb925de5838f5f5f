//! `helmfence volume`, and what its subcommands share.

mod keep;
mod list;
pub mod losses;
mod purge;
pub mod remarks;
mod restore;

use helmfence_core::volumes::{KeptVolume, State};
pub use keep::rewrite;
use serde::Serialize;

use super::restore::{Options, Session};
use crate::prelude::*;

/// List, restore, move, keep or purge the volumes of deleted claims
///
/// When a claim is deleted, helmfence keeps its volume for a while. These commands name a volume by
/// its last claim, and run with your own rights.
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    List(list::Args),
    Restore(restore::RestoreArgs),
    Move(restore::MoveArgs),
    Keep(keep::Args),
    Purge(purge::Args),
}

pub async fn run(args: Args) -> Result<Exit> {
    match args.command {
        Command::List(args) => list::run(args).await,
        Command::Restore(args) => restore::restore(args).await,
        Command::Move(args) => restore::move_volume(args).await,
        Command::Keep(args) => keep::run(args).await,
        Command::Purge(args) => purge::run(args).await,
    }
}

/// What the subcommands that write take.
#[derive(clap::Args)]
struct Common {
    /// Which volume, where several had the claim
    #[arg(long, value_name = "PV", requires = "claim")]
    volume: Option<String>,
    #[command(flatten)]
    options: Options,
}

/// What a subcommand did to one volume.
#[derive(Serialize)]
struct Outcome {
    claim: ObjectId,
    volume: String,
    outcome: &'static str,
    message: String,
}

impl Common {
    /// Reads `NAME` or `NAMESPACE/NAME`, each also after `pvc/`.
    fn claim_id(&self, text: &str, session: &Session) -> Result<ObjectId> {
        let id = claim_in(text, &session.namespace)?;
        match &self.options.namespace.namespace {
            Some(given) if *given != id.namespace => {
                Err(bad_input(format!("{text} is not in namespace {given}, which -n names")))
            }
            _ => Ok(id),
        }
    }

    /// The one volume that had this claim, or that `--volume` names.
    fn choose(
        &self,
        session: &Session,
        unclaimed: &[KeptVolume],
        id: &ObjectId,
    ) -> Result<KeptVolume> {
        let mut found = Vec::from_iter(unclaimed.iter().filter(|it| it.claim_id() == *id).cloned());
        match &self.volume {
            Some(name) => found.retain(|it| it.volume == *name),
            None if found.iter().any(|it| it.state != State::Retained) => {
                found.retain(|it| it.state != State::Retained);
            }
            None => {}
        }
        if found.len() > 1 {
            if !session.output.is_json() {
                list::print(&found)?;
            }
            let names = found.iter().map(|it| format!("--volume {}", it.volume)).join(" or ");
            bail!(
                "claim {id} has had several volumes. Nothing was changed.\nRun this again with {names}"
            );
        }
        let named = self.volume.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
        found.pop().with_context(|| {
            format!("no volume{named} of claim {id} is kept.\nTo see those that are: helmfence volume list -A")
        })
    }
}

fn report(session: &Session, outcomes: &[Outcome]) -> Result<Exit> {
    if session.output.is_json() {
        output::json(&serde_json::json!({"volumes": outcomes}))?;
    }
    Ok(Exit::success_if(outcomes.iter().all(|it| it.outcome != FAILED)))
}

/// Says how the work on one volume has ended.
fn conclude(
    session: &Session,
    claim: ObjectId,
    volume: &str,
    result: Result<(&'static str, String)>,
) -> Outcome {
    let (outcome, message) = result.unwrap_or_else(|error| (FAILED, format!("{claim}: {error:#}")));
    match outcome {
        DRY_RUN => {}
        FAILED => format!("error: {message}").lines().for_each(output::note),
        _ => session.output.say(&message),
    }
    Outcome { claim, volume: volume.to_owned(), outcome, message }
}

const FAILED: &str = "failed";
const DRY_RUN: &str = "dry-run";

fn claim_in(text: &str, default_namespace: &str) -> Result<ObjectId> {
    let path = text.split_once('/').filter(|(kind, _)| Kind::VolumeClaim.answers_to(kind));
    let path = path.map_or(text, |(_, path)| path);
    let mistake = || bad_input(format!("{text:?} is not a claim's NAME or NAMESPACE/NAME"));
    ObjectId::parse(Kind::VolumeClaim, path, default_namespace).ok_or_else(mistake)
}
