//! `status --watch`: prints a release again when its status changes.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::pin::pin;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use helmfence_cluster::Error;
use kube::runtime::watcher::Event;

use super::rows::{add_rows, new_table};
use super::summary::{Holder, State, Summary};
use super::{Args, nothing_found, state_for};
use crate::cli::table::Table;
use crate::prelude::*;

/// A hold becomes overdue without any write, so a watch also looks at the clock.
const CLOCK_PERIOD: Duration = Duration::from_secs(1);

/// What a watch has printed, so that it prints only changes.
struct Board<'a> {
    args: &'a Args,
    policy: &'a Policy,
    shown: BTreeMap<ObjectId, Summary>,
    table: Table,
}

impl Board<'_> {
    fn show(&mut self, summary: Summary) -> io::Result<()> {
        let id = ObjectId::release(&summary.namespace, &summary.name);
        let is_listed = summary.state != State::Gone && self.args.lists(&summary);
        let has_changed = |before: Summary| self.gist(before) != self.gist(summary.clone());
        let is_news = self.shown.get(&id).cloned().map_or(is_listed, has_changed);
        self.shown.remove(&id);
        if is_news && self.args.common.output.is_json() {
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
        summary.finalizers.retain(|_| self.args.common.output.is_json());
        summary
    }

    async fn show_release(
        &mut self,
        reader: &ClusterReader<'_>,
        release: &Object,
    ) -> io::Result<()> {
        let (state, now) = (state_for(reader, release).await, Timestamp::now());
        let mut summary = Summary::of(release, self.policy, &state, None, now);
        // The graph costs listings, so only a row that is shown gets it.
        if self.args.lists(&summary) || self.shown.contains_key(&release.id) {
            let graph = reader.graph(&release.id).await;
            summary = Summary::of(release, self.policy, &state, graph.as_deref(), now);
        }
        self.show(summary)
    }

    fn show_gone(&mut self, id: &ObjectId) -> io::Result<()> {
        let Some(mut last) = self.shown.get(id).cloned() else { return Ok(()) };
        (last.holders, last.fences, last.finalizers) = Default::default();
        self.show(Summary { state: State::Gone, running: None, pending_reinstall: None, ..last })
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

pub async fn run(args: &Args, cluster: &Cluster, scope: &Scope, policy: &Policy) -> Result<Exit> {
    let mut board =
        Board { args, policy, shown: BTreeMap::new(), table: new_table(&Kind::HelmRelease) };
    let mut events = pin!(cluster.watch(&Kind::HelmRelease, scope).map_err(Error::from));
    let reader = ClusterReader::under(cluster, policy);
    let mut clock = tokio::time::interval(CLOCK_PERIOD);
    // During a listing: the releases that were shown before it, and that it has not come to.
    let mut unlisted: Option<BTreeSet<ObjectId>> = None;
    loop {
        tokio::select! {
            _ = clock.tick() => board.show_overdue(Timestamp::now())?,
            Some(event) = events.next() => match event {
                Ok(Event::Init) => unlisted = Some(board.shown.keys().cloned().collect()),
                Ok(Event::InitApply(watched) | Event::Apply(watched)) => {
                    unlisted.as_mut().map(|unlisted| unlisted.remove(&watched.object.id));
                    board.show_release(&reader, &watched.object).await?;
                }
                Ok(Event::InitDone) => {
                    unlisted.take().iter().flatten().try_for_each(|id| board.show_gone(id))?;
                    if board.shown.is_empty() {
                        output::note(format!("{} Watching.", nothing_found(args, scope)));
                    }
                }
                Ok(Event::Delete(watched)) => board.show_gone(&watched.object.id)?,
                // The watch's place has expired, and it lists again by itself.
                Err(error) if error.code() == Some(http::StatusCode::GONE) => {}
                Err(error) if error.is_transient() => output::note(format!("{error}; trying again")),
                Err(error) if error.is_not_found() => {
                    bail!("this cluster has no HelmRelease kind to watch; is Flux installed?")
                }
                Err(error) => return Err(error.into()),
            },
        }
        if unlisted.is_none() {
            board.table.flush()?;
        }
    }
}
