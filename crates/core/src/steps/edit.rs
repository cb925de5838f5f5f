//! One write, as a value that can be put to the rules before it is sent.

use crate::chart::FIELD_MANAGER;
use crate::object::OVERRIDE_ANNOTATION;
use crate::prelude::*;
use crate::rules::{
    Case, Identity, Phase, Verdict, Write, judge, override_value, requested_override,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Edit {
    pub method: Method,
    pub manager: String,
    pub wanted: Object,
    override_reason: OverrideReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Method {
    Patch,
    /// The only way to join a suspension: an Update of true over true gains no share.
    ApplySuspension,
    Delete,
}

/// When the write carries an override, and for what reason.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum OverrideReason {
    Never,
    IfRefused(String),
    Always(String),
}

impl Edit {
    pub fn patch(read: &Object, change: impl FnOnce(&mut Object)) -> Self {
        let mut wanted = read.clone();
        change(&mut wanted);
        Self {
            method: Method::Patch,
            manager: FIELD_MANAGER.to_owned(),
            wanted,
            override_reason: OverrideReason::Never,
        }
    }

    pub fn delete(read: &Object) -> Self {
        Self { method: Method::Delete, ..Self::patch(read, |_| ()) }
    }

    pub fn under(mut self, manager: &str) -> Self {
        manager.clone_into(&mut self.manager);
        self
    }

    pub fn overriding(mut self, reason: impl Into<String>) -> Self {
        self.override_reason = OverrideReason::Always(reason.into());
        self
    }

    pub fn overriding_if_refused(mut self, reason: impl Into<String>) -> Self {
        if self.override_reason == OverrideReason::Never {
            self.override_reason = OverrideReason::IfRefused(reason.into());
        }
        self
    }

    /// The write as it should be sent, with its override if it needs one, or the rules' refusal.
    ///
    /// A DELETE cannot carry an override, so the write that sets one takes its place, and the
    /// step function chooses the DELETE again next time.
    pub fn put_to_rules(
        mut self,
        read: &Object,
        policy: &Policy,
        user: &str,
        now: Timestamp,
    ) -> Result<Self, String> {
        let write = match self.method {
            Method::Delete => Write::Delete(read),
            _ => Write::Update { old: read, new: &self.wanted, only_finalizers: false },
        };
        let writer = Identity { user, field_manager: Some(&self.manager) };
        let judgement = judge(Phase::Validate, &Case::new(policy, write, writer, now));
        let is_refused = matches!(judgement.verdict, Some(Verdict::Denied | Verdict::WouldDeny));
        let reason = match &self.override_reason {
            OverrideReason::Always(reason) => reason,
            OverrideReason::IfRefused(reason) if is_refused => reason,
            OverrideReason::IfRefused(_) | OverrideReason::Never => {
                return judgement.refusal.map_or(Ok(self), Err);
            }
        };
        if self.method == Method::Delete {
            if requested_override(&write, now).is_some_and(|value| value.starts_with(reason)) {
                return Ok(self);
            }
            self.method = Method::Patch;
        }
        self.wanted.set_annotation(OVERRIDE_ANNOTATION, Some(&override_value(reason, now)));
        Ok(self)
    }
}
