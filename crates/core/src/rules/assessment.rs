//! The one answer to "would this delete be refused?", for whoever has no admission review to judge.
//!
//! It runs the rules that the webhook runs, so the keeper, the commands and `preview` say what the server will.

use super::judgement::refusing_rules;
use super::{Case, Identity, Write, contents_unknown, protected_contents};
use crate::forecast::ClusterState;
use crate::graph::{Graph, Loss, Standing, Waiver};
use crate::prelude::*;

/// What the server can see. The cache, a command's listings and `preview`'s rendering each make one.
#[derive(Clone, Copy)]
pub struct ServerView<'a> {
    pub graph: &'a Graph,
    /// Why the graph may be out of date, if it may.
    pub doubt: Option<&'a str>,
}

impl<'a> ServerView<'a> {
    pub fn of(graph: &'a Graph) -> Self {
        Self { graph, doubt: None }
    }
}

/// Who deletes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Actor {
    /// The controller that delivers the object.
    Flux,
    /// Somebody whom the policy does not name, and who has no override.
    Person,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DeleteVerdict {
    Refused {
        rule: &'static str,
        /// What it holds that is protected. Empty where only the object itself is.
        losses: Vec<Loss>,
    },
    /// The policy would protect the object.
    Waived(Waiver),
    /// Also what observe mode, an exemption or a rule's level lets through.
    Unprotected,
    /// The server refuses until it can see the cluster again.
    Unknown,
}

impl DeleteVerdict {
    pub fn is_refused(&self) -> bool {
        matches!(self, Self::Refused { .. })
    }

    pub fn losses(&self) -> &[Loss] {
        match self {
            Self::Refused { losses, .. } => losses,
            Self::Waived(_) | Self::Unprotected | Self::Unknown => &[],
        }
    }
}

pub fn assess_delete(
    object: &Object,
    actor: Actor,
    now: Timestamp,
    view: &ServerView,
    policy: &Policy,
) -> DeleteVerdict {
    let user = match actor {
        Actor::Flux => policy.controller_that_deletes(object),
        Actor::Person => String::new(),
    };
    let state = ClusterState { doubt: view.doubt.map(str::to_owned), ..ClusterState::UNKNOWN };
    let writer = Identity { user: &user, field_manager: None };
    let case = Case {
        policy,
        write: Write::Delete(object),
        writer,
        now,
        state: &state,
        graph: Some(view.graph),
    };
    let rules = Vec::from_iter(refusing_rules(&case).into_iter().map(|rule| rule.id));
    match rules[..] {
        [] => match view.graph.standing(object, policy) {
            Standing::Waived(waiver) => DeleteVerdict::Waived(waiver),
            Standing::Protected(_) | Standing::Unprotected => DeleteVerdict::Unprotected,
        },
        [only] if only == contents_unknown::RULE.id => DeleteVerdict::Unknown,
        [first, ..] => {
            let mut losses = Vec::new();
            if rules.contains(&protected_contents::RULE.id)
                && let Some(impact) = protected_contents::at_stake(&case)
            {
                losses.extend(impact.protected().into_iter().cloned());
            }
            DeleteVerdict::Refused { rule: first, losses }
        }
    }
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn the_verdict_is_the_webhooks_for_flux_and_for_a_person() {
    use super::Phase;
    use super::testing::*;

    let db = || installed().stateful().applied_from("apps");
    let apps = |entries| kustomization("apps", &[&db()]).allowing(entries);
    let namespace = || bare(Kind::Namespace, "", "apps").applied_from("apps");
    let mut failed = db();
    failed.status.latest.iter_mut().for_each(|it| (it.status, it.attempt_began) = ("failed".into(), Some(NOW)));
    let just_created = Object { created_at: Some(NOW), ..database().in_chart_of("db") };
    let attempt = |object, policy| delete(object).with_policy("protect: stateful").with_policy(policy);
    let mut in_doubt = attempt(namespace(), "{}");
    in_doubt.state.doubt = Some("its cache is stale".into());
    for (name, attempt, for_flux, for_a_person) in [
        ("a stateful release", attempt(db(), "{}"), "protected-deleted", "protected-deleted"),
        ("that is allowed", attempt(db(), "{}").among([apps("apps/db")]), "waived", "waived"),
        ("in observe mode", attempt(db(), "mode: observe"), "unprotected", "unprotected"),
        ("with Flux exempt", attempt(db(), "exempt: ['system:serviceaccount:flux-system:*']"), "unprotected", "protected-deleted"),
        ("a claim from Git", attempt(claim().applied_from("apps"), "{}"), "protected-deleted", "unprotected"),
        ("a chart's database", attempt(database().in_chart_of("db"), "{}").among([db()]), "protected-deleted", "unprotected"),
        ("with only helm-controller exempt", attempt(database().in_chart_of("db"), "exempt: ['*:helm-controller']").among([db()]), "unprotected", "unprotected"),
        ("whose release is allowed", attempt(database().in_chart_of("db"), "{}").among([db(), apps("apps/db")]), "waived", "waived"),
        ("that a failed upgrade has just created", attempt(just_created, "{}").among([failed]), "unprotected", "unprotected"),
        ("a namespace with a release", attempt(namespace(), "{}").among([db()]), "protected-contents", "protected-contents"),
        ("with a stray claim", attempt(namespace(), "{}").among([claim()]), "protected-contents", "unprotected"),
        ("that cannot be read", in_doubt, "unknown", "unknown"),
    ] {
        let graph = Graph::new(attempt.others.clone());
        let view = ServerView { graph: &graph, doubt: attempt.state.doubt.as_deref() };
        let controller = if attempt.old.installed_by().is_some() { HELM_CONTROLLER } else { KUSTOMIZE_CONTROLLER };
        for (actor, user, expected) in [(Actor::Flux, controller, for_flux), (Actor::Person, "alice", for_a_person)] {
            let (word, passes) = match assess_delete(&attempt.old, actor, NOW, &view, &attempt.policy) {
                DeleteVerdict::Refused { rule, .. } => (rule, false),
                DeleteVerdict::Unknown => ("unknown", false),
                DeleteVerdict::Waived(_) => ("waived", true),
                DeleteVerdict::Unprotected => ("unprotected", true),
            };
            assert_eq!(word, expected, "{name}, for {actor:?}");
            assert_eq!(attempt.clone().by(user).judged(Phase::Validate).refusal.is_none(), passes, "{name}, for {actor:?}");
        }
    }
}
