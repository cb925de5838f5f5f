//! Reads the journal, and says from when it is complete.

use std::time::Duration;

use futures::future::join_all;
use helmfence_cluster::Error;
use helmfence_core::audit::Record;
use helmfence_core::audit::journal::{Section, ShardId, Stored};
use k8s_openapi::api::core::v1::ConfigMap;

use crate::prelude::*;

#[derive(Default)]
pub struct Journal {
    /// Oldest first.
    pub entries: Vec<Record>,
    verdicts_since: Option<Timestamp>,
    changes_since: Option<Timestamp>,
    /// The shards that could not be read, each with the cause.
    gaps: Vec<String>,
}

impl Journal {
    pub async fn read(cluster: &Cluster, namespace: &str) -> Result<Self> {
        let read = async |id: ShardId| {
            let name = id.to_string();
            (id, cluster.get::<ConfigMap>(Some(namespace), &name).await)
        };
        let maps = join_all(ShardId::all().map(read)).await;
        if maps.iter().all(|(_, map)| matches!(map, Ok(None))) {
            bail!(
                "namespace {namespace} has no journal. If helmfence is in another one, pass --helmfence-namespace. \
                 To read the server pods' logs, pass --pod-logs"
            );
        }
        if maps.iter().all(|(_, map)| map.as_ref().is_err_and(Error::is_forbidden)) {
            bail!(
                "you may not get the journal's ConfigMaps in namespace {namespace}. \
                 Ask for that right, or read the server pods' logs with --pod-logs"
            );
        }
        let mut journal = Self::default();
        for (id, map) in maps {
            match map?.as_ref().map(Stored::read) {
                None => journal
                    .gaps
                    .push(format!("{id} is missing, and an upgrade of the chart makes it again")),
                Some(Ok(None)) => journal.gaps.push(format!("no server has written to {id}")),
                Some(Err(error)) => journal.gaps.push(format!("{id} cannot be read, as {error}")),
                Some(Ok(Some(stored))) => journal.add(id.section, stored),
            }
        }
        journal.entries.sort_by_key(|record| record.time);
        Ok(journal)
    }

    fn add(&mut self, section: Section, Stored { shard, .. }: Stored) {
        let since = match section {
            Section::Verdicts => &mut self.verdicts_since,
            Section::Changes => &mut self.changes_since,
        };
        *since = shard.complete_since.max(*since);
        self.entries.extend(shard.entries().into_iter().cloned());
    }

    pub fn is_whole(&self) -> bool {
        self.gaps.is_empty()
    }

    /// For every kind of record. `None` where a part cannot be read.
    pub fn complete_since(&self) -> Option<Timestamp> {
        self.verdicts_since.max(self.changes_since).filter(|_| self.is_whole())
    }

    pub fn coverage(&self) -> String {
        let sections = self.verdicts_since.zip(self.changes_since).filter(|_| self.is_whole());
        let Some((verdicts, changes)) = sections else {
            return format!(
                "The journal is not complete: {}. The server pods' logs say why; --pod-logs reads the records in them.",
                some_of(&self.gaps)
            );
        };
        let rounded_up = |since: Timestamp| {
            format!("{:.0}", since.checked_add(Duration::from_secs(1)).unwrap_or(since))
        };
        // Both begin within a moment of each other, and part only when one drops entries.
        if verdicts.duration_since(changes).abs().as_mins() == 0 {
            return format!("The journal is complete since {}.", rounded_up(verdicts.max(changes)));
        }
        let (verdicts, changes) = (rounded_up(verdicts), rounded_up(changes));
        format!(
            "The journal is complete since {verdicts}, and for changes to holds and protection since {changes}."
        )
    }
}
