//! The one model of a loss: what each application of a namespace has lost, and has not got back.
//!
//! `restore`, `move`, `status`, `explain`, `volume list` and the alerts all ask [`Losses::of`].
//!
//! ```text
//! kept volumes ─┐                    ┌─ no loss, with the reason
//!               ├─► by application ──┤
//! kept Secrets ─┘                    └─ candidates ─► `choose`: the oldest is the data ─► `Loss`
//! ```

mod choice;
mod notice;
mod renamed;
mod secrets;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub use choice::{Ambiguity, Loss, Wish};
use jiff::SignedDuration;
pub use notice::{Notice, Told};
pub use renamed::Unpaired;
pub use secrets::{LiveSecret, LostSecret};

use crate::prelude::*;
use crate::secrets::KeptSecret;
use crate::volumes::marks::{self, Reservation};
use crate::volumes::{Claim, KeptVolume, Member, NoLoss, SavedClaim, State, Surroundings};

/// What was in use for longer may have data of its own.
const LONG_USE: SignedDuration = SignedDuration::from_hours(1);

/// All that the model goes by. What a caller cannot read is left empty.
#[derive(Clone, Debug, Default)]
pub struct NamespaceState {
    pub name: String,
    pub now: Surroundings,
    /// The live HelmReleases that install here.
    pub releases: Vec<Object>,
    pub copies: Vec<(KeptSecret, LiveSecret)>,
}

/// A volume whose claim has gone, or that a command has reserved.
#[derive(Clone, Debug)]
pub struct LostClaim {
    pub kept: KeptVolume,
    pub saved: SavedClaim,
    pub member: Option<Member>,
    pub reservation: Option<Reservation>,
}

/// Everything that is kept for one namespace, whether or not it is a loss.
#[derive(Clone, Debug, Default)]
pub struct Losses {
    /// Oldest first.
    pub claims: Vec<LostClaim>,
    /// Oldest first.
    pub secrets: Vec<LostSecret>,
}

impl Losses {
    pub fn of(state: &NamespaceState) -> Self {
        let mut claims = state.lost_claims();
        claims.sort_by_key(|lost| (lost.kept.created_at, lost.kept.deleted_at));
        renamed::mark_what_a_revert_left(&mut claims, state);
        let secrets = secrets::judge(state, &claims);
        Self { claims, secrets }
    }

    /// The applications for which a restore is advised.
    pub fn advised(&self) -> BTreeSet<&ObjectId> {
        let claims = self.claims.iter().filter(|lost| lost.is_loss()).map(LostClaim::application);
        let secrets = self.secrets.iter().filter(|lost| lost.is_advised);
        claims.chain(secrets.map(|lost| &lost.application)).collect()
    }

    /// The application of which something is kept, and that this object is or belongs to.
    pub fn application_of(&self, id: &ObjectId) -> Option<ObjectId> {
        let of_claim = self.claims.iter().rev().find(|lost| {
            lost.application() == id || lost.saved.id() == *id || lost.set().as_ref() == Some(id)
        });
        let of_secret = || {
            let is_meant = |lost: &&LostSecret| lost.application == *id || lost.is_owned_by(id);
            Some(&self.secrets.iter().find(is_meant)?.application)
        };
        of_claim.map(LostClaim::application).or_else(of_secret).cloned()
    }

    pub fn application_of_secret(&self, name: &str) -> Option<ObjectId> {
        Some(
            self.secrets
                .iter()
                .rev()
                .find(|lost| lost.kept.saved.name == name)?
                .application
                .clone(),
        )
    }
}

impl LostClaim {
    pub fn application(&self) -> &ObjectId {
        &self.kept.application
    }

    pub fn set(&self) -> Option<ObjectId> {
        Some(self.member.as_ref()?.set(&self.saved.namespace))
    }

    /// helmfence says nothing of a volume that somebody else retains.
    pub fn is_loss(&self) -> bool {
        self.kept.no_loss.is_none() && self.kept.state != State::Retained
    }

    /// It would become a loss once the volume that supersedes it is no longer one.
    pub fn is_superseded_for_now(&self) -> bool {
        self.kept.no_loss == Some(NoLoss::Superseded) && self.saved.no_loss.is_none()
    }

    pub fn was_long_in_use(&self) -> bool {
        was_long_in_use(self.kept.created_at, self.kept.deleted_at)
    }
}

fn was_long_in_use(from: Option<Timestamp>, until: Option<Timestamp>) -> bool {
    from.zip(until).is_some_and(|(from, until)| until.duration_since(from) > LONG_USE)
}

impl NamespaceState {
    /// Whether a release belongs in the `releases` of that namespace.
    pub fn has_objects_of(namespace: &str, release: &Object) -> bool {
        release.spec.kube_config.is_none()
            && (release.target().target_namespace == namespace
                || release.entries().any(|entry| entry.namespace == namespace))
    }

    fn lost_claims(&self) -> Vec<LostClaim> {
        let find = |id: &ObjectId| self.now.claims.get(&id.name).filter(|it| it.id() == *id);
        let lost = self.now.volumes.values().filter_map(|volume| {
            let mut kept = KeptVolume::of(volume, find).filter(|it| it.namespace == self.name)?;
            let saved = SavedClaim::last_of(volume);
            let member = self.now.member_of(&saved);
            let set = member.as_ref().map(|member| member.set(&self.name));
            kept.application = self.top_owner(self.now.release_of(&saved), set, saved.id());
            if kept.state != State::Reserved {
                kept.no_loss = self.now.no_loss(volume, &saved);
            }
            Some(LostClaim { kept, saved, member, reservation: marks::reservation(volume) })
        });
        lost.collect()
    }

    pub fn application_of_live(&self, claim: &Claim) -> ObjectId {
        let set = self.now.member_of_live(claim).map(|member| member.set(&self.name));
        self.top_owner(self.now.release_of_live(claim), set, claim.id())
    }

    /// The live claims of an application.
    pub fn claims_of(&self, application: &ObjectId) -> Vec<&Claim> {
        let claims = self.now.claims.values().filter(|claim| !claim.is_terminating());
        claims.filter(|claim| self.application_of_live(claim) == *application).collect()
    }

    pub fn release(&self, id: &ObjectId) -> Option<&Object> {
        self.releases.iter().find(|release| release.id == *id && !release.is_terminating())
    }

    /// A HelmRelease, else a database object or a StatefulSet, else the object itself.
    fn top_owner(
        &self,
        release: Option<ObjectId>,
        set: Option<ObjectId>,
        own: ObjectId,
    ) -> ObjectId {
        let top = set.unwrap_or(own);
        let lists_it = |it: &&Object| it.status.inventory.as_ref().is_some_and(|it| it.lists(&top));
        let installer = || Some(self.releases.iter().find(lists_it)?.id.clone());
        release.or_else(installer).unwrap_or(top)
    }
}

/// What brings an application back. A namespace stands for all that is lost in it.
pub fn restore_command(application: &ObjectId) -> String {
    match application.kind {
        Kind::Namespace => format!("helmfence restore -n {}", shell_word(&application.name)),
        _ => format!("helmfence restore {}", application.as_own_arguments()),
    }
}
