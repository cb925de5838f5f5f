//! `helmfence volume`, and what its subcommands share.

mod keep;
mod list;
mod operator;
mod purge;
pub mod remarks;
mod restore;

use std::time::Duration;

use helmfence_cluster::volumes::VolumeListing;
use helmfence_core::policy::parse_duration;
use helmfence_core::volumes::{KeptVolume, State};
use serde::Serialize;
use tokio::time::{Instant, sleep};

use crate::cli::args::{Connection, NamespaceArgs, OutputArgs, showing_warnings};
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
    namespace: NamespaceArgs,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// Show what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// How long to wait for each volume
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    connection: Connection,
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
    async fn connect(&self) -> Result<Cluster> {
        Ok(showing_warnings(&self.connection.open().await?))
    }

    /// Reads `NAME` or `NAMESPACE/NAME`, each also after `pvc/`.
    fn claim_id(&self, text: &str, cluster: &Cluster) -> Result<ObjectId> {
        let id = claim_in(text, self.namespace.or_default(cluster))?;
        match &self.namespace.namespace {
            Some(given) if *given != id.namespace => {
                Err(bad_input(format!("{text} is not in namespace {given}, which -n names")))
            }
            _ => Ok(id),
        }
    }

    /// The one volume that had this claim, or that `--volume` names.
    fn choose(&self, unclaimed: &[KeptVolume], id: &ObjectId) -> Result<KeptVolume> {
        let mut found = Vec::from_iter(unclaimed.iter().filter(|it| it.claim_id() == *id).cloned());
        match &self.volume {
            Some(name) => found.retain(|it| it.volume == *name),
            None if found.iter().any(|it| it.state != State::Retained) => {
                found.retain(|it| it.state != State::Retained);
            }
            None => {}
        }
        if found.len() > 1 {
            if !self.output.is_json() {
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

    /// `false` for a dry run.
    fn confirm(&self, question: &str) -> Result<bool> {
        if self.dry_run {
            self.output.say("Nothing was changed (dry run).");
            return Ok(false);
        }
        output::confirm(question, self.yes).map(|()| true)
    }

    fn report(&self, outcomes: &[Outcome]) -> Result<Exit> {
        if self.output.is_json() {
            output::json(&serde_json::json!({"volumes": outcomes}))?;
        }
        Ok(Exit::success_if(outcomes.iter().all(|it| it.outcome != FAILED)))
    }

    /// Says how the work on one volume has ended.
    fn conclude(
        &self,
        claim: ObjectId,
        volume: &str,
        result: Result<(&'static str, String)>,
    ) -> Outcome {
        let (outcome, message) =
            result.unwrap_or_else(|error| (FAILED, format!("{claim}: {error:#}")));
        match outcome {
            DRY_RUN => {}
            FAILED => format!("error: {message}").lines().for_each(output::note),
            _ => self.output.say(&message),
        }
        Outcome { claim, volume: volume.to_owned(), outcome, message }
    }
}

const FAILED: &str = "failed";
const DRY_RUN: &str = "dry-run";

fn claim_in(text: &str, default_namespace: &str) -> Result<ObjectId> {
    let path = text.split_once('/').filter(|(kind, _)| Kind::VolumeClaim.answers_to(kind));
    let path = path.map_or(text, |(_, path)| path);
    let mistake = || bad_input(format!("{text:?} is not a claim's NAME or NAMESPACE/NAME"));
    ObjectId::parse(Kind::VolumeClaim, path, default_namespace).ok_or_else(mistake)
}

async fn listing(cluster: &Cluster, namespace: Option<&str>) -> Result<VolumeListing> {
    cluster.volume_listing(namespace).await.context("cannot list volumes and claims")
}

/// Paces a loop that waits for the cluster, and says what for.
struct Progress {
    deadline: Option<Instant>,
    said: String,
}

impl Progress {
    fn start(timeout: Duration) -> Self {
        Self { deadline: Instant::now().checked_add(timeout), said: String::new() }
    }

    async fn wait_for(&mut self, what: String) -> Result<()> {
        if self.deadline.is_some_and(|end| end < Instant::now()) {
            bail!("the time ran out while waiting for {what}. Run this again to go on");
        }
        if what != self.said {
            output::note(format!("Waiting for {what}."));
            self.said = what;
        }
        sleep(Duration::from_millis(200)).await;
        Ok(())
    }

    /// After a lost race, the caller reads the cluster again.
    async fn after(&mut self, write: Result<(), helmfence_cluster::Error>) -> Result<()> {
        match write {
            Err(error) if error.is_lost_race() || error.is_not_found() || error.is_transient() => {
                let has_time = self.deadline.is_none_or(|end| Instant::now() < end);
                sleep(Duration::from_millis(200)).await;
                if has_time { Ok(()) } else { Err(error.into()) }
            }
            write => Ok(write?),
        }
    }
}
