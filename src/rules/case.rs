//! Everything that a verdict depends on.

use jiff::Timestamp;

use crate::helmrelease::{Release, ReleaseId};
use crate::policy::Policy;

#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub policy: &'a Policy,
    pub write: Write<'a>,
    pub writer: Writer<'a>,
    pub now: Timestamp,
    pub facts: &'a Facts,
}

#[derive(Clone, Copy, Debug)]
pub enum Write<'a> {
    Update {
        old: &'a Release,
        /// Only its metadata and spec count: whether a release is installed, terminating or
        /// handled is always read from `old`.
        new: &'a Release,
        /// The write changes its finalizers and nothing else, in the view or beyond it.
        only_finalizers: bool,
    },
    Delete(&'a Release),
    DeleteNamespace {
        name: &'a str,
        override_annotation: Option<&'a str>,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Writer<'a> {
    pub user: &'a str,
    /// Set only if the client passed one, and anybody may pass any name.
    pub field_manager: Option<&'a str>,
}

/// What is known of the cluster. `None` means that nobody has asked yet.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub may_override: Option<bool>,
    /// None of the policy's helm-controller accounts exists.
    pub flux_is_absent: Option<bool>,
    /// The releases that need what a DELETE removes: a release's dependents, or those installed
    /// or stored in a namespace.
    pub dependents: Vec<ReleaseId>,
}

/// A fact that could change a judgement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Question {
    MayOverride,
    FluxIsAbsent,
}

impl<'a> Write<'a> {
    /// The release before the write.
    pub fn release(&self) -> Option<&'a Release> {
        match *self {
            Self::Update { old, .. } | Self::Delete(old) => Some(old),
            Self::DeleteNamespace { .. } => None,
        }
    }

    /// What is written to. A namespace has an empty name.
    pub fn subject(&self) -> ReleaseId {
        match *self {
            Self::Update { old, .. } | Self::Delete(old) => old.id.clone(),
            Self::DeleteNamespace { name, .. } => ReleaseId::new(name, ""),
        }
    }

    pub fn is_delete(&self) -> bool {
        !matches!(self, Self::Update { .. })
    }
}

// Without an installed release there is nothing to orphan, so rules never see one that is not.
impl<'a> Case<'a> {
    /// The old and the new release.
    pub(super) fn update(&self) -> Option<(&'a Release, &'a Release)> {
        match self.write {
            Write::Update { old, new, .. } if old.is_installed() => Some((old, new)),
            _ => None,
        }
    }

    /// The old release, where the write ends its suspension.
    pub(super) fn resume(&self) -> Option<&'a Release> {
        let (old, new) = self.update()?;
        (old.is_suspended() && !new.is_suspended()).then_some(old)
    }

    pub(super) fn delete(&self) -> Option<&'a Release> {
        match self.write {
            Write::Delete(old) if old.is_installed() => Some(old),
            _ => None,
        }
    }
}
