//! `helmfence status`

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use kube::runtime::watcher::Event;
use serde::Serialize;

use super::args::{InstalledPolicyArgs, OutputArgs, ScopeArgs, connect};
use super::exit::Exit;
use super::output;
use super::table::{self, Table, Text, Tone};
use crate::cluster::{Cluster, Connection, Scope, retried};
use crate::diagnosis::{Holder, OnDelete, State, Summary};
use crate::helmrelease::{Release, ReleaseId};
use crate::policy::{Policy, ServiceAccount};
use crate::text::shorten;

const TITLES: [&str; 8] =
    ["RELEASE", "STATE", "HOLDER", "BY", "SINCE", "REASON", "FENCES", "ON DELETE"];
const MOVABLE: [&str; 4] = ["REASON", "FENCES", "BY", "HOLDER"];
const LONGEST_REASON: usize = 80;
/// A hold becomes overdue without any write, so a watch also looks at the clock.
const CLOCK_PERIOD: Duration = Duration::from_secs(1);

/// List the releases that are suspended, fenced or terminating
///
/// Each holder of a suspension gets a row. ON DELETE says what a delete would do to the Helm
/// release now, or is doing: uninstall, uninstall-on-resume, wait (for a decision), orphan, or
/// nothing (it is not installed). helmfence need not be installed in the cluster.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Also list the releases that nothing holds
    #[arg(long)]
    all: bool,
    /// Keep running, and print each release again when its status changes
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    policy: InstalledPolicyArgs,
}

#[derive(Serialize)]
struct Listing {
    releases: Vec<Summary>,
}

pub async fn run(args: Args) -> anyhow::Result<Exit> {
    let cluster = connect(&args.connection).await?;
    let (policy, scope) = (args.policy.load(&cluster).await?, args.scope.scope(&cluster));
    if args.watch {
        return watch(&args, &cluster, &scope, &policy).await;
    }
    let now = Timestamp::now();
    let summarise = |release: Release| {
        Some(Summary::of(&release, &policy, now)).filter(|summary| args.all || summary.is_notable())
    };
    let mut releases = retried(|| cluster.map_releases(&scope, summarise)).await?;
    releases.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
    if args.output.is_json() {
        output::json(&Listing { releases })?;
    } else if releases.is_empty() {
        output::note(nothing_found(&args, &scope));
    } else {
        let mut table = Table::new(&TITLES, &MOVABLE);
        releases.into_iter().for_each(|summary| add_rows(&mut table, &summary, &policy, now));
        table.print()?;
    }
    Ok(Exit::Success)
}

fn nothing_found(args: &Args, scope: &Scope) -> String {
    let place = scope.namespace.as_ref().map_or("any namespace".to_owned(), |namespace| {
        format!("namespace {namespace} (-A looks in all)")
    });
    let which = if args.all { "" } else { " is suspended, fenced or terminating" };
    let matching = if scope.labels.is_some() { " matching" } else { "" };
    format!("No{matching} HelmRelease{which} in {place}.")
}

fn add_rows(table: &mut Table, summary: &Summary, policy: &Policy, now: Timestamp) {
    let state_tone = match summary.state {
        State::Active | State::Gone => Tone::Plain,
        State::Suspended | State::Uninstalling | State::Finalizing => Tone::Notice,
        State::DeletedSuspended | State::UninstallFailed | State::Unreachable => Tone::Alarm,
    };
    let state = match summary.deleted_at.filter(|_| summary.state != State::Gone) {
        Some(deleted_at) => format!("{} {}", summary.state, table::age(deleted_at, now)),
        None => summary.state.to_string(),
    };
    let owner_of = |fence| policy.managed_fence(fence).map_or("helmfence", |fence| &fence.manager);
    let fences = Vec::from_iter(summary.fences.iter().map(|fence| owner_of(fence))).join(", ");
    let holders = summary.holders.iter().map(Some);
    for holder in holders.chain(summary.holders.is_empty().then_some(None)) {
        let on_delete = match summary.on_delete {
            _ if summary.state == State::Gone => Text::plain(""),
            _ if summary.delete_refused => Text::plain("refused"),
            OnDelete::Orphan => Text::new(OnDelete::Orphan, Tone::Alarm),
            other => Text::plain(other),
        };
        let name = Text::plain(format!("{}/{}", summary.namespace, summary.name));
        let held = holder.map_or([""; 4].map(Text::plain), |holder| holder_cells(holder, now));
        let cells = [name, Text::new(&state, state_tone)].into_iter().chain(held);
        table.add(cells.chain([Text::plain(&fences), on_delete]));
    }
}

fn holder_cells(holder: &Holder, now: Timestamp) -> [Text; 4] {
    let name = holder.hold.as_ref().map_or(holder.manager.clone(), |hold| format!("hold {hold}"));
    let by = holder.by.clone().unwrap_or_default();
    let by = ServiceAccount::try_from(by.clone())
        .map_or(by, |account| format!("{}/{}", account.namespace, account.name));
    let since = match (holder.since, holder.last_write) {
        (Some(since), _) => table::age(since, now),
        (None, Some(last_write)) => format!("{}+", table::age(last_write, now)),
        (None, None) => String::new(),
    };
    let since = match holder.overdue {
        true => Text::new(format!("{since} overdue").trim_start(), Tone::Alarm),
        false => Text::plain(since),
    };
    let reason = shorten(holder.reason.as_deref().unwrap_or_default(), LONGEST_REASON);
    [Text::plain(name), Text::plain(by), since, Text::plain(reason)]
}

/// What a watch has printed, so that it prints only changes.
struct Board<'a> {
    args: &'a Args,
    policy: &'a Policy,
    shown: BTreeMap<ReleaseId, Summary>,
    table: Table,
}

impl Board<'_> {
    fn show(&mut self, summary: Summary) -> io::Result<()> {
        let id = ReleaseId::new(&summary.namespace, &summary.name);
        let is_listed = summary.state != State::Gone && (self.args.all || summary.is_notable());
        let has_changed = |before: Summary| self.gist(before) != self.gist(summary.clone());
        let is_news = self.shown.get(&id).cloned().map_or(is_listed, has_changed);
        self.shown.remove(&id);
        if is_news && self.args.output.is_json() {
            output::json_line(&summary)?;
        } else if is_news {
            add_rows(&mut self.table, &summary, self.policy, Timestamp::now());
        }
        self.shown.extend(is_listed.then_some((id, summary)));
        Ok(())
    }

    /// Without what moves at any write of a holder's, and what the table does not show.
    fn gist(&self, mut summary: Summary) -> Summary {
        summary.holders.iter_mut().for_each(|holder| holder.last_write = None);
        summary.finalizers.retain(|_| self.args.output.is_json());
        summary
    }

    fn show_release(&mut self, release: &Release) -> io::Result<()> {
        self.show(Summary::of(release, self.policy, Timestamp::now()))
    }

    fn show_gone(&mut self, id: &ReleaseId) -> io::Result<()> {
        let Some(last) = self.shown.get(id).cloned() else { return Ok(()) };
        let (holders, fences, finalizers) = Default::default();
        self.show(Summary { state: State::Gone, holders, fences, finalizers, ..last })
    }

    fn show_overdue(&mut self, now: Timestamp) -> io::Result<()> {
        let is_due = |holder: &Holder| !holder.overdue && holder.until.is_some_and(|at| at < now);
        let due = self.shown.values().filter(|summary| summary.holders.iter().any(is_due));
        for mut summary in Vec::from_iter(due.cloned()) {
            summary.holders.iter_mut().for_each(|holder| holder.overdue |= is_due(holder));
            self.show(summary)?;
        }
        Ok(())
    }
}

async fn watch(
    args: &Args,
    cluster: &Cluster,
    scope: &Scope,
    policy: &Policy,
) -> anyhow::Result<Exit> {
    let mut board =
        Board { args, policy, shown: BTreeMap::new(), table: Table::new(&TITLES, &MOVABLE) };
    let mut events = pin!(cluster.watch_releases(scope));
    let mut clock = tokio::time::interval(CLOCK_PERIOD);
    // During a listing: the releases that were shown before it, and that it has not come to.
    let mut unlisted: Option<BTreeSet<ReleaseId>> = None;
    loop {
        tokio::select! {
            _ = clock.tick() => board.show_overdue(Timestamp::now())?,
            Some(event) = events.next() => match event {
                Ok(Event::Init) => unlisted = Some(board.shown.keys().cloned().collect()),
                Ok(Event::InitApply(watched) | Event::Apply(watched)) => {
                    unlisted.as_mut().map(|unlisted| unlisted.remove(&watched.release.id));
                    board.show_release(&watched.release)?;
                }
                Ok(Event::InitDone) => {
                    unlisted.take().iter().flatten().try_for_each(|id| board.show_gone(id))?;
                    if board.shown.is_empty() {
                        output::note(format!("{} Watching.", nothing_found(args, scope)));
                    }
                }
                Ok(Event::Delete(watched)) => board.show_gone(&watched.release.id)?,
                // The watch's place has expired, and it lists again by itself.
                Err(error) if error.code() == Some(http::StatusCode::GONE) => {}
                Err(error) if error.is_transient() => output::note(format!("{error}; trying again")),
                Err(error) if error.is_not_found() => {
                    anyhow::bail!("this cluster has no HelmRelease kind to watch; is Flux installed?")
                }
                Err(error) => return Err(error.into()),
            },
        }
        if unlisted.is_none() {
            board.table.flush()?;
        }
    }
}
