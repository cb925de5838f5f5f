//! What an outcome means for each object.

use serde::Serialize;

use super::{ClusterState, Forecast, Lookup, Outcome};
use crate::flux::helmrelease::HelmController;
use crate::prelude::*;

/// An object that a Helm release lists.
#[derive(Clone, Debug)]
pub struct Resource {
    pub id: ObjectId,
    /// Of the live object. One that is being deleted is missing.
    pub uid: Lookup<String>,
    /// Whether an uninstall leaves it, if that is known.
    pub is_kept: Option<bool>,
    /// Whether its template names no namespace, if that is known.
    pub follows_target: Option<bool>,
    /// The live object no longer has Helm's marks of this release.
    pub is_disowned: bool,
    /// Whoever else manages it or lists it.
    pub other_owner: Option<String>,
    pub same_name: Option<SameName>,
}

/// An object of the same kind and name in the spec's target namespace, where that is a new one.
#[derive(Clone, Debug)]
pub struct SameName {
    pub uid: String,
    pub owner: String,
    pub is_disowned: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fate {
    Goes,
    Stays,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ObjectFate {
    #[serde(flatten, serialize_with = "ObjectId::serialize_parts")]
    pub id: ObjectId,
    pub fate: Fate,
    /// Whose else it is.
    pub owner: Option<String>,
    /// `None` where the object could not be read.
    #[serde(skip)]
    pub uid: Option<String>,
}

impl Forecast {
    pub fn objects_that(&self, fate: Fate) -> impl Iterator<Item = &ObjectFate> {
        self.objects.iter().flatten().filter(move |object| object.fate == fate)
    }

    /// The objects that go, or may.
    pub fn objects_at_risk(&self) -> impl Iterator<Item = &ObjectId> {
        self.objects.iter().flatten().filter(|it| it.fate != Fate::Stays).map(|it| &it.id)
    }

    /// The objects of others that the uninstall deletes, or may.
    pub fn hit(&self) -> impl Iterator<Item = &ObjectFate> {
        let objects = self.objects.iter().flatten().filter(|_| self.outcome.uninstalls());
        // An inventory also lists a chart's `crds/`, which charts share and no uninstall removes.
        let is_shared_crd =
            |object: &ObjectFate| object.fate == Fate::Unknown && object.id.kind == Kind::Crd;
        objects.filter(move |object| {
            object.owner.is_some() && object.fate != Fate::Stays && !is_shared_crd(object)
        })
    }
}

pub(super) fn fates(
    release: &Object,
    forecast: &Forecast,
    state: &ClusterState,
) -> Option<Vec<ObjectFate>> {
    // Only the history will tell which chart and target an install began with. Flux reinstalls
    // afterwards if the spec has others by then.
    let may_be_replaced = forecast.outcome == Outcome::Keep
        && release.status.latest.is_none()
        && release.runs_earlier_spec();
    let may_be_uninstalled =
        may_be_replaced || forecast.running.is_some_and(|running| running.may_uninstall());
    // A restart before a first install or an adoption has written a history makes Flux skip it.
    let is_uncertain = match &forecast.outcome {
        Outcome::Reinstall(change) if !change.is_certain() => true,
        // What is running goes by the spec that it began with.
        _ if may_be_uninstalled && forecast.uninstalls_in.is_some() => true,
        _ => release.status.latest.is_none(),
    };
    let objects = state.objects.as_ref()?;
    // Such an install began with another target namespace, and Helm may hit anything in the new one.
    let is_misplaced = |object: &Resource| {
        let (namespace, installed) = (&object.id.namespace, &forecast.target.target_namespace);
        object.follows_target == Some(true) && !namespace.is_empty() && namespace != installed
    };
    if (may_be_replaced || forecast.outcome.uninstalls()) && objects.iter().any(is_misplaced) {
        return None;
    }
    // Whether Helm deletes an object that it has found.
    let accepts = |is_disowned: bool| match state.helm_controller {
        HelmController::Unknown if is_disowned => None,
        HelmController::From1_7 => Some(!is_disowned),
        _ => Some(true),
    };
    let mut fates = Vec::new();
    for object in objects {
        let is_deleted = match object.is_kept {
            Some(true) => Some(false),
            _ if !forecast.outcome.uninstalls() => Some(false),
            Some(false) if !is_uncertain => Some(true),
            _ => None,
        };
        let is_sought_elsewhere = match &forecast.uninstalls_in {
            Some(_) if object.id.namespace == forecast.target.target_namespace => {
                object.follows_target
            }
            _ => Some(false),
        };

        let is_found = is_sought_elsewhere.map(|elsewhere| !elsewhere);
        let fate = match fate([is_deleted, is_found, accepts(object.is_disowned)]) {
            _ if state.terminating_namespaces.contains(&object.id.namespace) => Fate::Goes,
            Fate::Stays
                if may_be_uninstalled
                    && object.is_kept != Some(true)
                    && accepts(object.is_disowned) != Some(false) =>
            {
                Fate::Unknown
            }
            fate => fate,
        };
        if object.uid != Lookup::Missing {
            let claimant = state.claimant().map(|other| format!("HelmRelease {other}"));
            let (owner, uid) =
                (object.other_owner.clone().or(claimant), object.uid.found().cloned());
            fates.push(ObjectFate { id: object.id.clone(), fate, owner, uid });
        }
        if let Some(SameName { uid, owner, is_disowned }) = object.same_name.clone() {
            let fate = self::fate([is_deleted, is_sought_elsewhere, accepts(is_disowned)]);
            let id = ObjectId {
                namespace: forecast.uninstalls_in.clone().unwrap_or_default(),
                ..object.id.clone()
            };
            let same_name = ObjectFate { id, fate, owner: Some(owner), uid: Some(uid) };
            fates.extend((fate != Fate::Stays).then_some(same_name));
        }
    }
    Some(fates)
}

/// It goes if all of these hold. `None` is not known.
fn fate(conditions: [Option<bool>; 3]) -> Fate {
    if conditions.contains(&Some(false)) {
        Fate::Stays
    } else if conditions.contains(&None) {
        Fate::Unknown
    } else {
        Fate::Goes
    }
}
