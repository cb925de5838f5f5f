//! What the rules' table tests share.

use super::{Case, Identity, Judgement, Phase, Write, judge};
pub use crate::fixture::*;
use crate::flux::helmrelease::chart::ChartSource;
use crate::forecast::{ClusterState, Lookup};
use crate::graph::Graph;
pub use crate::object::{FLUX_FINALIZER, OWN_FENCE, Object};
pub use crate::policy::Level::{Deny, Off, Warn};
use crate::policy::{Level, Policy, Profile};
use crate::prelude::*;

pub const ROBOT: &str = "system:serviceaccount:ops:backup";

/// One write, by alice under the `flux` profile with `protect: labelled`, unless a test says otherwise.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub policy: Policy,
    pub old: Object,
    /// `None` for a DELETE.
    pub new: Option<Object>,
    /// Before and after, where the write is to the release's source.
    pub source: Option<[ChartSource; 2]>,
    pub user: &'static str,
    pub field_manager: Option<&'static str>,
    pub state: ClusterState,
    pub others: Vec<Object>,
}

pub fn delete(old: Object) -> Attempt {
    let policy = Policy::of(Profile::Flux);
    Attempt {
        policy,
        old,
        new: None,
        source: None,
        user: "alice",
        field_manager: None,
        state: ClusterState::UNKNOWN,
        others: Vec::new(),
    }
}

pub fn update(old: Object, edit: impl FnOnce(Object) -> Object) -> Attempt {
    Attempt { new: Some(edit(old.clone())), ..delete(old) }
}

pub fn delete_namespace(name: &'static str) -> Attempt {
    delete(Object { id: ObjectId::of_namespace(name), ..Object::default() })
}

/// Changes the last segment of an OCIRepository's URL.
pub fn update_source(from: &str, to: &str) -> Attempt {
    let source = Some([from, to].map(oci_repository));
    Attempt { source, ..delete(installed().with_chart_ref("OCIRepository", "chart")) }
}

impl Attempt {
    pub fn with_source(mut self, source: ChartSource) -> Self {
        self.state.chart_source = Some((source.id(), Lookup::Found(source)));
        self
    }

    pub fn by(self, user: &'static str) -> Self {
        Self { user, ..self }
    }

    pub fn under(self, field_manager: &'static str) -> Self {
        Self { field_manager: Some(field_manager), ..self }
    }

    pub fn with_policy(mut self, text: &str) -> Self {
        self.policy = self.policy.overlaid(text, &super::rule_ids()).unwrap();
        self
    }

    pub fn needed_by(mut self, name: &str) -> Self {
        let mut dependent = installed().called(name).needing(&[&self.old.id.name]);
        if self.old.id.kind == Kind::Namespace {
            dependent.status.storage_namespace = Some(self.old.id.name.clone());
        }
        self.others.push(dependent);
        self
    }

    /// In a cluster that also has these objects.
    pub fn among<const N: usize>(mut self, others: [Object; N]) -> Self {
        self.others.extend(others);
        self
    }

    pub fn without_flux(mut self) -> Self {
        self.state.flux_is_absent = Some(true);
        self
    }

    pub fn may_override(mut self) -> Self {
        self.state.may_override = Some(true);
        self
    }

    fn with_case<T>(&self, use_case: impl FnOnce(&Case) -> T) -> T {
        let old = &self.old;
        let write = match &self.new {
            None => match &self.source {
                Some([before, new]) => {
                    Write::UpdateSource { release: old, old: before, new, others: &[] }
                }
                None => Write::Delete(old),
            },
            Some(new) => {
                let only_finalizers =
                    *old == Object { finalizers: old.finalizers.clone(), ..new.clone() };
                Write::Update { old, new, only_finalizers }
            }
        };
        let writer = Identity { user: self.user, field_manager: self.field_manager };
        let graph = Some(&Graph::new(self.others.clone()));
        use_case(&Case { state: &self.state, graph, ..Case::new(&self.policy, write, writer, NOW) })
    }

    pub fn judged(&self, phase: Phase) -> Judgement {
        self.with_case(|case| judge(phase, case))
    }

    /// The release as the mutating webhook hands it on.
    pub fn repaired(&self) -> Object {
        self.judged(Phase::Mutate)
            .repaired
            .map_or_else(|| self.new.clone().unwrap(), |release| *release)
    }

    /// What one rule does about the write. `Off` means that it does not fire.
    fn level_of(&self, rule: &super::Rule) -> Level {
        let mut alone = self.clone();
        for other in super::rule_ids().into_iter().filter(|other| *other != rule.id) {
            alone.policy.rules.insert(other.to_owned(), Off);
        }
        match alone.judged(Phase::Validate) {
            Judgement { refusal: Some(_), .. } => Deny,
            Judgement { verdict: Some(_), .. } => Warn,
            _ => Off,
        }
    }
}

/// Checks a rule's table, and keeps a snapshot of its words for the first row.
#[track_caller]
pub(super) fn table<const N: usize>(rule: &super::Rule, table: [(&str, Level, Attempt); N]) {
    rows(rule, rule.id, table);
}

/// The same for a second table, under another name.
#[track_caller]
pub(super) fn rows<const N: usize>(
    rule: &super::Rule,
    title: &str,
    rows: [(&str, Level, Attempt); N],
) {
    for (name, expected, attempt) in &rows {
        assert_eq!(attempt.level_of(rule), *expected, "{name}");
    }
    snapshot(title, &rows[0].2.judged(Phase::Validate));
}

pub fn snapshot(name: &str, judgement: &Judgement) {
    let words = judgement.refusal.clone().unwrap_or_else(|| judgement.warnings.join("\n"));
    insta::with_settings!({prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(name, words);
    });
}

/// In place of the four above, for a rule about releases that nothing protects.
pub mod labelled_only {
    use super::{Attempt, Object};

    const POLICY: &str = "protect: labelled";

    pub fn delete(old: Object) -> Attempt {
        super::delete(old).with_policy(POLICY)
    }

    pub fn update(old: Object, edit: impl FnOnce(Object) -> Object) -> Attempt {
        super::update(old, edit).with_policy(POLICY)
    }

    pub fn delete_namespace(name: &'static str) -> Attempt {
        super::delete_namespace(name).with_policy(POLICY)
    }

    pub fn update_source(from: &str, to: &str) -> Attempt {
        super::update_source(from, to).with_policy(POLICY)
    }
}
