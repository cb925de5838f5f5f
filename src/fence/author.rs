//! Performs edits: the one place where a step function's choice becomes a call.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Edit, Method};
use crate::cluster::{self, Cluster, retried};
use crate::helmrelease::{Release, ReleaseId};
use crate::policy::Policy;

/// No step function needs this many writes unless something keeps undoing them.
const MOST_WRITES: usize = 25;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
    /// helmfence's own rules refuse the write, so it was not sent.
    #[error("{0}")]
    Refused(String),
    #[error(
        "{user} lacks the RBAC verb override on HelmRelease {id}, so nothing was written. \
         The ClusterRoles admin and helmfence-override have it"
    )]
    MayNotOverride { user: String, id: ReleaseId },
    #[error("somebody has just suspended HelmRelease {0}, so it was left alone; look again")]
    SuspendedMeanwhile(ReleaseId),
    #[error("HelmRelease {0} keeps changing under these writes; try again")]
    Contended(ReleaseId),
}

/// Who writes, to which cluster, and by which policy.
#[derive(Clone)]
pub struct Author {
    pub cluster: Cluster,
    pub policy: Arc<Policy>,
    pub user: String,
    /// Sends nothing, and takes each write to have succeeded.
    pub dry_run: bool,
}

impl Author {
    /// Puts one edit to the rules and sends it, once. Gives the release as it is afterwards, or
    /// `None` if it is gone. Where the write took the last finalizer, that is its final state.
    pub async fn send(&self, read: &Release, edit: Edit) -> Result<Option<Release>, Error> {
        let edit = self.put_to_rules(read, edit)?;
        Ok(self.perform(read, &edit).await?)
    }

    fn put_to_rules(&self, read: &Release, edit: Edit) -> Result<Edit, Error> {
        edit.put_to_rules(read, &self.policy, &self.user, Timestamp::now()).map_err(Error::Refused)
    }

    async fn perform(
        &self,
        read: &Release,
        edit: &Edit,
    ) -> Result<Option<Release>, cluster::Error> {
        let Edit { wanted, manager, .. } = edit;
        let written = match edit.method {
            Method::Delete if self.dry_run => return Ok(None),
            _ if self.dry_run => return Ok(Some(wanted.clone())),
            Method::Patch => self.cluster.patch_release(read, wanted, manager).await.map(Some),
            Method::ApplySuspension => {
                self.cluster.apply_suspension(read, wanted, manager).await.map(Some)
            }
            Method::Delete => match self.cluster.delete_release(read).await {
                Ok(()) => self.read_again(read).await,
                Err(error) => Err(error),
            },
        };
        match written {
            Err(error) if error.is_not_found() => Ok(None),
            written => written,
        }
    }

    /// `None` if the release is gone, even where another has taken its name.
    pub async fn read_again(&self, read: &Release) -> Result<Option<Release>, cluster::Error> {
        Ok(self.cluster.release(&read.id).await?.filter(|release| release.uid == read.uid))
    }

    /// Like [`Self::send`], but retries a transient failure, and reads again after a lost race.
    /// A retry is safe: if the first try did land, the second loses the race against it.
    pub(super) async fn attempt(
        &self,
        read: &Release,
        edit: Edit,
    ) -> Result<Option<Release>, Error> {
        let edit = self.put_to_rules(read, edit)?;
        match retried(|| self.perform(read, &edit)).await {
            Err(error) if error.is_lost_race() => match retried(|| self.read_again(read)).await? {
                // Nobody else wrote, so the API server objects to the write itself.
                Some(same) if same.resource_version == read.resource_version => Err(error.into()),
                newer => Ok(newer),
            },
            written => Ok(written?),
        }
    }

    /// Performs what `step` chooses until it chooses nothing, or the release is gone.
    pub async fn converge(
        &self,
        mut release: Release,
        step: impl Fn(&Release) -> Option<Edit>,
    ) -> Result<Option<Release>, Error> {
        for _ in 0..MOST_WRITES {
            let Some(edit) = step(&release) else { return Ok(Some(release)) };
            match self.attempt(&release, edit).await? {
                Some(next) if !(next.is_terminating() && next.finalizers.is_empty()) => {
                    release = next
                }
                _ => return Ok(None),
            }
        }
        Err(Error::Contended(release.id))
    }

    /// For commands whose writes must not stop halfway for want of the verb.
    pub async fn require_override(&self, id: &ReleaseId) -> Result<(), Error> {
        if self.policy.is_exempt(&self.user) || retried(|| self.cluster.may_override(id)).await? {
            return Ok(());
        }
        Err(Error::MayNotOverride { user: self.user.clone(), id: id.clone() })
    }
}
