//! `helmfence suspend`: takes a named hold.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use helmfence_cluster::actions::idle::{self, Idle};
use helmfence_cluster::actions::{self, abandon};
use helmfence_core::flux::HoldNote;
use helmfence_core::flux::helmrelease::Running;
use helmfence_core::forecast::{Event, forecast};
use helmfence_core::policy::parse_duration;
use helmfence_core::steps::holds;
use jiff::Unit;

use crate::cli::args::WriterArgs;
use crate::cli::selection::{self, Row, Selection, State};
use crate::prelude::*;

/// Each listing after the first finds only what Kustomizations delivered while they were being held.
const MOST_LISTINGS: usize = 10;
const APPLY_TIME: Duration = Duration::from_secs(30);

/// Suspend releases or Kustomizations under a named hold
///
/// The hold joins a suspension that is there, and takes it from nobody. Parents go first. It ends only with
/// `helmfence resume --hold`. Terminating releases are named and left alone. A hold does not stop
/// an action that Flux has begun, nor its remediation: use --wait before you touch the workloads.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// The hold's name, such as backup or incident-42
    #[arg(long, value_parser = selection::hold_name)]
    hold: String,
    /// Why. Whoever is refused because of the hold sees this
    #[arg(long, value_name = "TEXT", value_parser = crate::cli::decision::reason)]
    reason: Option<String>,
    /// How long the hold should last, such as 4h. Then it is overdue, and never ends by itself
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    until: Option<Duration>,
    /// Also hold whatever depends on these, directly or through a Kustomization
    #[arg(long)]
    with_dependents: bool,
    /// Return only when Flux is idle, and fail if what it had begun has removed workloads
    #[arg(long)]
    wait: bool,
    /// How long to wait for each release
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse_duration, requires = "wait")]
    timeout: Duration,
    #[command(flatten)]
    writer: WriterArgs,
}

pub async fn run(args: Args) -> Result<Exit> {
    args.selection.require()?;
    let now = Timestamp::now().round(Unit::Second)?;
    let until = args.until.map(|duration| now.checked_add(duration)).transpose();
    let until = until.map_err(|_| bad_input("--until is too far ahead"))?;
    let writer = args.writer.connect_leniently().await?;
    // With nothing new to say, waiting leaves the note of a hold that is there as it is.
    let only_waits = args.wait && args.reason.is_none() && until.is_none();
    let note = HoldNote {
        reason: args.reason.clone(),
        by: Some(writer.user.clone()),
        since: Some(now),
        until,
        joined: Vec::new(),
    };
    let hold = async |release: Object| {
        let step = |it: &Object| {
            let is_left_alone = it.is_terminating()
                || (only_waits && it.holds().any(|held| held.name == args.hold));
            holds::take(it, &args.hold, &note).filter(|_| !is_left_alone)
        };
        (writer.converge(release.clone(), |it| Ok(step(it))).await, release)
    };
    // Every hold is taken before any wait for a release, so that a slow one keeps no other unheld.
    let (mut held, mut seen, mut dependents) = (Vec::new(), HashSet::new(), BTreeSet::new());
    for _ in 0..MOST_LISTINGS {
        let mut objects =
            args.selection.objects(&writer.cluster, false, |it| !seen.contains(&it.id)).await?;
        if held.is_empty() {
            let found = unheld_dependents(&writer, &objects).await.unwrap_or_default();
            match args.with_dependents {
                true => objects.extend(found),
                false => dependents
                    .extend(found.into_iter().filter(|it| !it.is_suspended()).map(|it| it.id)),
            }
        }
        let has_parents = objects.iter().any(|it| !it.is_release());
        seen.extend(objects.iter().map(|it| it.id.clone()));
        let first_new = held.len();
        for level in selection::parents_first(objects) {
            held.extend(concurrently(level, &hold).await);
        }
        if !has_parents || args.selection.is_by_name() || writer.dry_run {
            break;
        }
        // A Kustomization that was applying may have delivered more, which the next listing finds.
        let applying = held[first_new..].iter().filter_map(|(it, _)| it.as_ref().ok()?.clone());
        concurrently(applying.filter(Object::is_applying), |it| {
            idle::wait(&writer, it, APPLY_TIME)
        })
        .await;
    }
    let limit = (args.wait && !writer.dry_run).then_some(args.timeout);
    let conclude = async |(held, release): (Result<Option<Object>, _>, Object)| match (held, limit)
    {
        (Err(error), _) => Row::failed(&release, error),
        (Ok(None), _) => Row::new(&release, State::Gone, None),
        (Ok(Some(held)), _) if held.is_terminating() => Row::new(&held, State::Terminating, None),
        (Ok(Some(held)), None) => {
            Row::new(&held, State::Suspended, running(&writer, &held, &args.hold))
        }
        (Ok(Some(held)), Some(limit)) => {
            wait(&writer, held, limit).await.unwrap_or_else(|error| Row::failed(&release, error))
        }
    };
    let rows = selection::each(held, conclude, &args.writer).await;
    let dependents =
        Vec::from_iter(dependents.iter().filter(|id| !seen.contains(id)).map(ObjectId::label));
    let warning = (!dependents.is_empty()).then(|| {
        format!("Flux goes on upgrading what depends on these: {}. Pass --with-dependents to hold those too.", some_of(&dependents))
    });
    selection::conclude(&rows, &args.writer, warning.as_slice())
}

/// Live ones, at any distance, that are not among the objects.
async fn unheld_dependents(writer: &Writer, objects: &[Object]) -> Option<Vec<Object>> {
    let graph = ClusterReader::new(&writer.cluster).graph(&objects.first()?.id).await?;
    let (mut needed, mut all) = (BTreeSet::from_iter(objects.iter().map(|it| &it.id)), Vec::new());
    while let found @ [_, ..] = &graph.dependents(&needed)[..] {
        needed.extend(found.iter().map(|it| &it.id));
        all.extend(found.iter().copied().filter(|it| !it.is_terminating()).cloned());
    }
    Some(all)
}

fn running(writer: &Writer, release: &Object, hold: &str) -> Option<String> {
    let running =
        forecast(release, Event::Resume, &writer.policy, &ClusterState::UNKNOWN).running?;
    Some(format!("{}\n{}", running.describe(), advice::wait(&release.id, hold)))
}

async fn wait(writer: &Writer, held: Object, limit: Duration) -> Result<Row, actions::Error> {
    if held.is_release() && !held.may_be_acted_on() {
        return Ok(Row::new(&held, State::Suspended, None));
    }
    let before = ClusterReader::new(&writer.cluster).state_of(&held).await;
    Ok(match idle::wait(writer, held.clone(), limit).await? {
        Idle::Gone(_) => Row::new(&held, State::Gone, None),
        Idle::TimedOut(last) => {
            Row::new(&last, State::StillRunning, last.running().map(Running::describe))
        }
        Idle::Reached(last) if !last.is_suspended() => {
            Row::failed(&last, "Somebody ended the suspension during the wait.")
        }
        Idle::Reached(last) => match abandon::loss(writer, &held, &before, Some(&last)).await {
            Some(loss) => Row::new(&last, State::Lost, Some(loss)),
            None => Row::new(&last, State::Suspended, ending(&held, &last)),
        },
    })
}

/// How the action that was waited for has ended, unless it went well.
fn ending(held: &Object, last: &Object) -> Option<String> {
    let ready = last.condition("Ready").filter(|ready| ready.status == "False")?;
    let (action, message) = (held.running()?.action, shorten(&ready.message, 500));
    Some(format!("The {action} ended with {}: {}", clean(&ready.reason), clean(&message)))
}
