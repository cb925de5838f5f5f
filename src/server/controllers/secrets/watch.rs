//! Follows the deletes of Secrets, and stores how far it has come.
//!
//! It reads on only when it has dealt with what it has read, so a flood of deletes waits in the API
//! server and not in this process.

use std::time::Duration;

use backon::BackoffBuilder;
use futures::{Stream, StreamExt};
use helmfence_cluster::secrets::Change;
use helmfence_cluster::{Error, back_off};
use helmfence_core::chart::SECRET_WATCH;
use helmfence_core::secrets::{MISSED, Position, Secret, Start};
use http::StatusCode;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

use super::SecretController;
use crate::prelude::*;

/// Deletes that come together share their look-ups.
const GATHERING_TIME: Duration = Duration::from_millis(20);
const MOST_AT_ONCE: usize = 64;
const MOST_BYTES_AT_ONCE: usize = 1 << 20;
/// The least time between two writes of the position. A restart deals again with what came after it.
const STORE_INTERVAL: Duration = Duration::from_secs(5);

type Progress = watch::Sender<Option<Position>>;

impl SecretController {
    pub(super) async fn watch_until_forbidden(&self) {
        let (progress, changes) = watch::channel(None);
        tokio::select! {
            () = self.store_positions(changes) => {}
            () = self.watch_through_failures(&progress) => {}
        }
    }

    async fn store_positions(&self, mut changes: watch::Receiver<Option<Position>>) {
        while changes.changed().await.is_ok() {
            let Some(position) = changes.borrow_and_update().clone() else { continue };
            if let Err(error) = self.cluster.store_secret_position(self.home(), &position).await {
                self.note_failure("store how far the watch of Secrets has come", &error);
            }
            sleep(STORE_INTERVAL).await;
        }
    }

    async fn watch_through_failures(&self, progress: &Progress) {
        let all_pauses = back_off(Duration::from_millis(100), Duration::from_secs(5));
        let (mut pauses, mut forgotten) = (all_pauses.build(), None);
        loop {
            let error = self.watch_from_best_position(progress, forgotten.as_ref()).await;
            if self.metrics.is_watching.set(0) == 1 {
                pauses = all_pauses.build();
            }
            if error.code() == Some(StatusCode::GONE) {
                forgotten = progress.borrow().clone();
            } else {
                forgotten = None;
                self.note_failure("watch Secrets", &error);
            }
            if error.is_forbidden() {
                return;
            }
            sleep(pauses.next().unwrap_or_default()).await;
        }
    }

    async fn watch_from_best_position(
        &self,
        progress: &Progress,
        forgotten: Option<&Position>,
    ) -> Error {
        let mut outcome = self.choose_position(progress, forgotten).await;
        loop {
            outcome = match outcome {
                Ok(position) => self.watch_once(progress, position).await,
                Err(error) => return error,
            };
        }
    }

    async fn choose_position(
        &self,
        progress: &Progress,
        forgotten: Option<&Position>,
    ) -> Result<Position, Error> {
        let stored = self.cluster.stored_secret_position(self.home()).await?;
        let now = self.cluster.secret_position_now(self.home()).await?;
        let known = Vec::from_iter(progress.borrow().clone().into_iter().chain(stored));
        let Start { position, gap_since } = Start::choose(&known, forgotten, now);
        if let Some(since) = gap_since {
            self.record_gap(since, position.time);
        }
        progress.send_replace(Some(position.clone()));
        Ok(position)
    }

    fn record_gap(&self, since: Timestamp, until: Timestamp) {
        let reason = format!(
            "Secrets that were deleted between {since:.0} and {until:.0} were not kept: no replica was \
             watching, and the API server no longer remembers that time."
        );
        tracing::warn!("{reason}");
        self.metrics.gaps.inc();
        let position = ObjectId::new(Kind::of("", "ConfigMap"), self.home(), SECRET_WATCH);
        self.context.records.of_server(position, MISSED, &reason);
    }

    /// Until the API server ends the watch.
    async fn watch_once(
        &self,
        progress: &Progress,
        mut position: Position,
    ) -> Result<Position, Error> {
        let mut changes = self.cluster.watch_secrets(&position.resource_version).await?;
        self.metrics.is_watching.set(1);
        while let Some(first) = changes.next().await {
            let (mut deleted, mut failure) = (Vec::new(), None);
            for change in gather(first, &mut changes).await {
                match change {
                    Ok(Change { resource_version, deleted: secret, created }) => {
                        if let Some(id) = created {
                            self.index.send_modify(|index| index.note_created(&id));
                        }
                        position = Position { resource_version, time: Timestamp::now() };
                        deleted.extend(secret);
                    }
                    Err(error) => failure = Some(error),
                }
            }
            self.keep_all(deleted).await;
            progress.send_replace(Some(position.clone()));
            if let Some(error) = failure {
                return Err(error);
            }
        }
        Ok(position)
    }
}

/// An event and those that follow it closely. An error is the last.
async fn gather(
    first: Result<Change, Error>,
    changes: &mut (impl Stream<Item = Result<Change, Error>> + Unpin),
) -> Vec<Result<Change, Error>> {
    let deadline = Instant::now() + GATHERING_TIME;
    let (mut gathered, mut bytes) = (vec![first], 0);
    while let Some(Ok(last)) = gathered.last() {
        bytes += last.deleted.as_ref().map_or(0, Secret::data_bytes);
        if gathered.len() >= MOST_AT_ONCE || bytes >= MOST_BYTES_AT_ONCE {
            break;
        }
        let Ok(Some(next)) = timeout_at(deadline, changes.next()).await else { break };
        gathered.push(next);
    }
    gathered
}
