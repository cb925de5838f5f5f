//! Finds the HelmReleases and Kustomizations that no Kustomization manages any more.

use serde::Serialize;

use super::{Remedy, remedies_outside_git};
use crate::kinds::Kind;
use crate::kinds::kustomization::Detached;
use crate::object::{Object, ObjectId};
use crate::policy::Policy;

#[derive(Clone, Debug, Serialize)]
pub struct Unmanaged {
    pub kind: Kind,
    pub object: ObjectId,
    pub kustomization: ObjectId,
    pub cause: Detached,
    pub protected: bool,
    #[serde(rename = "ways")]
    pub remedies: Vec<Remedy>,
}

impl Unmanaged {
    /// `parent` is the Kustomization that its labels name, if that exists.
    pub fn of(object: &Object, parent: Option<&Object>, policy: &Policy) -> Option<Self> {
        let cause = object.detachment(parent).filter(|_| !object.is_terminating())?;
        let protected = policy.protects(object);
        Some(Self {
            kind: object.id.kind,
            object: object.id.clone(),
            kustomization: object.kustomization()?,
            cause,
            protected,
            remedies: remedies_outside_git(&object.id, protected),
        })
    }

    pub fn describe(&self) -> String {
        let Self { object, kustomization, cause, .. } = self;
        let doubt = match cause {
            Detached::KustomizationGone => {
                " If it is on another cluster, pass --managed-from CONTEXT."
            }
            _ => "",
        };
        format!("Git no longer has {object:#}: {kustomization:#} {cause}.{doubt}")
    }
}
