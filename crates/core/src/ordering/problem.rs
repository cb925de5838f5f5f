//! What somebody should know about a plan before it runs.

use serde::Serialize;

use crate::prelude::*;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    pub kind: ProblemKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<ObjectId>,
    /// Counted from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<usize>,
    /// The command refuses to run.
    pub blocking: bool,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProblemKind {
    Unselected,
    SelectedTwice,
    EmptyStep,
    ManualStep,
    NotARelease,
    UnownedDependency,
    UnreadableDependency,
    AlsoHeld,
    Input,
    Missing,
    Terminating,
    HoldNotFound,
    OutsideDependency,
    OutsideDependent,
    PartialView,
    Suspended,
    Recreated,
    SharedHelmRelease,
    NamespaceInUse,
    SharedObjects,
    TargetChanged,
    UninstallSkipped,
    Reinstall,
    Protected,
    Child,
    AlreadyFailing,
    Remote,
    InheritedCycle,
    Unreadable,
}

impl ProblemKind {
    pub fn saying(self, message: impl Into<String>) -> Problem {
        Problem { kind: self, release: None, step: None, blocking: false, message: message.into() }
    }

    /// `words` follow the object's name.
    pub fn about(self, id: &ObjectId, words: impl AsRef<str>) -> Problem {
        let release = (id.kind == Kind::HelmRelease).then(|| id.clone());
        Problem { release, ..self.saying(format!("{} {}", id.label(), words.as_ref())) }
    }
}

impl Problem {
    pub fn in_step(self, number: usize) -> Self {
        Self { step: Some(number), ..self }
    }

    /// Makes it a refusal, and says how to get past it.
    pub fn refusing(self, remedy: impl AsRef<str>) -> Self {
        Self { blocking: true, message: format!("{} {}", self.message, remedy.as_ref()), ..self }
    }

    pub fn refusing_unless(self, is_accepted: bool, remedy: impl AsRef<str>) -> Self {
        if is_accepted { self } else { self.refusing(remedy) }
    }
}
