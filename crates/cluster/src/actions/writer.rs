//! Performs edits: the one place where a step function's choice becomes a call.

use std::sync::Arc;

use helmfence_core::prelude::*;
use helmfence_core::rules::advice;
use helmfence_core::steps::{Edit, Method, Terms};

use crate::Cluster;

/// No step function needs this many writes unless something keeps undoing them.
pub const MOST_WRITES: usize = 25;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] crate::Error),
    /// helmfence's own rules refuse the write, so it was not sent.
    #[error("{0}")]
    Refused(String),
    #[error(
        "{user} lacks the RBAC verb override on {id:#}, so nothing was written. \
         The ClusterRoles admin and helmfence-override have it"
    )]
    MayNotOverride { user: String, id: ObjectId },
    /// It is no longer as in the plan that was confirmed.
    #[error("{id:#} {why} So this command stopped.\n{}", advice::explain(id))]
    Changed { id: ObjectId, why: String },
    /// A write lost a race, and the read that should follow failed.
    #[error(transparent)]
    Unreadable(crate::Error),
    #[error("{0:#} keeps changing under these writes; try again")]
    Contended(ObjectId),
}

/// Who writes, to which cluster, and by which policy.
#[derive(Clone)]
pub struct Writer {
    pub cluster: Cluster,
    pub policy: Arc<Policy>,
    pub user: String,
    /// Sends nothing, and takes each write to have succeeded.
    pub dry_run: bool,
}

impl Error {
    pub fn changed(id: &ObjectId, why: &str) -> Self {
        Self::Changed { id: id.clone(), why: clean(why).into_owned() }
    }

    pub fn cluster(&self) -> Option<&crate::Error> {
        match self {
            Self::Cluster(error) | Self::Unreadable(error) => Some(error),
            _ => None,
        }
    }
}

/// What became of one write.
pub enum Sent {
    /// With the release as it is afterwards. If the write took the last finalizer, that is its final state.
    Written(Object),
    /// Somebody else wrote first, and left this.
    Overtaken(Object),
    Gone,
}

impl Writer {
    pub fn reader(&self) -> crate::ClusterReader<'_> {
        crate::ClusterReader::under(&self.cluster, &self.policy)
    }

    /// Puts one edit to the rules and sends it, once. The keeper and the hook pace their own retries.
    pub async fn send(&self, read: &Object, edit: Edit) -> Result<Sent, Error> {
        let edit = edit.put_to_rules(read, &self.policy, &self.user, Timestamp::now());
        let edit = edit.map_err(Error::Refused)?;
        if edit.wanted.overflows_annotations(0) {
            return Err(Error::Refused(format!(
                "{:#} cannot take this write.\n{}",
                read.id,
                advice::make_room(read)
            )));
        }
        self.settle(read, self.perform(read, &edit).await).await
    }

    /// Tells a lost race from a refusal. Both can be a 409 or a 422, and only a new read shows which.
    pub async fn settle(
        &self,
        read: &Object,
        written: Result<Option<Object>, crate::Error>,
    ) -> Result<Sent, Error> {
        match written {
            Err(error) if error.is_lost_race() => {
                match self.read_again(read).await.map_err(Error::Unreadable)? {
                    Some(same) if same.resource_version == read.resource_version => {
                        Err(error.into())
                    }
                    newer => Ok(newer.map_or(Sent::Gone, Sent::Overtaken)),
                }
            }
            Err(error) if error.is_not_found() => Ok(Sent::Gone),
            written => Ok(written?.map_or(Sent::Gone, Sent::Written)),
        }
    }

    async fn perform(&self, read: &Object, edit: &Edit) -> Result<Option<Object>, crate::Error> {
        let Edit { wanted, manager, .. } = edit;
        match edit.method {
            Method::Delete if self.dry_run => Ok(None),
            _ if self.dry_run => Ok(Some(wanted.clone())),
            Method::Patch => self.cluster.patch(read, wanted, manager).await.map(Some),
            Method::ApplySuspension => {
                self.cluster.apply_suspension(read, wanted, manager).await.map(Some)
            }
            Method::Delete => {
                self.cluster.delete(read).await?;
                self.read_again(read).await
            }
        }
    }

    /// `None` if the release is gone, even where another has taken its name.
    pub async fn read_again(&self, read: &Object) -> Result<Option<Object>, crate::Error> {
        Ok(self.cluster.read(&read.id).await?.filter(|release| release.uid == read.uid))
    }

    /// Performs what `step` chooses until it chooses nothing, or the release is gone.
    pub async fn converge(
        &self,
        mut release: Object,
        mut step: impl FnMut(&Object) -> Result<Option<Edit>, Error>,
    ) -> Result<Option<Object>, Error> {
        for _ in 0..MOST_WRITES {
            let Some(edit) = step(&release)? else { return Ok(Some(release)) };
            match self.send(&release, edit).await? {
                Sent::Written(next) | Sent::Overtaken(next)
                    if !(next.is_terminating() && next.finalizers.is_empty()) =>
                {
                    release = next
                }
                _ => return Ok(None),
            }
        }
        Err(Error::Contended(release.id))
    }

    /// Stops a command whose object is no longer as it was confirmed.
    pub fn check(&self, terms: &Terms, object: &Object) -> Result<(), Error> {
        terms.check(object, &self.policy).map_err(|why| Error::changed(&object.id, &why))
    }

    /// The same, and then the next write.
    pub fn step(&self, terms: &mut Terms, object: &Object) -> Result<Option<Edit>, Error> {
        terms.step(object, &self.policy).map_err(|why| Error::changed(&object.id, &why))
    }

    /// For commands whose writes must not stop halfway for want of the verb.
    pub async fn require_override(&self, id: &ObjectId) -> Result<(), Error> {
        if self.policy.is_exempt(&self.user) || self.cluster.may_override(id).await? {
            return Ok(());
        }
        Err(Error::MayNotOverride { user: self.user.clone(), id: id.clone() })
    }
}
