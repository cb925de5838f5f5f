//! What the objects above and below have to do with it: Git, protection, and waits.

use std::sync::Arc;

use helmfence_core::chart::ENTRY_SUFFIX;
use helmfence_core::graph::Impact;

use super::causes::{LONGEST_MESSAGE, cause};
use super::{Cause, Subject};
use crate::cli::remedy::{Remedy, describe_risk};
use crate::prelude::*;
use helmfence_core::graph::Standing;

/// A Kustomization or a parent chart above an object.
#[derive(Clone, Debug)]
pub struct Ancestor {
    pub object: Arc<Object>,
    pub source: Option<Arc<Object>>,
}

impl Subject<'_> {
    pub fn family_causes(&self) -> Vec<Cause> {
        let mut causes = Vec::from_iter(self.git().into_iter().chain(self.refused_apply()));
        causes
            .extend(self.upstream().filter_map(|(object, place)| self.obstruction(object, &place)));
        causes.extend(self.causes_in_protection());
        causes.extend(
            self.awaited_children()
                .map(|words| cause("waits-for-child", format!("Its delete waits for {words}."))),
        );
        causes
    }

    /// Each ancestor and its source, with the words that say where that is.
    fn upstream(&self) -> impl Iterator<Item = (&Object, String)> {
        let is_in_git = self.summary.detached.is_none() && !self.release.is_terminating();
        let chain = self.context.above.iter().zip(1..).filter(move |_| is_in_git);
        let above = chain.flat_map(|(Ancestor { object, source }, level)| {
            let place =
                if level == 1 { "its parent".to_owned() } else { format!("{level} levels up") };
            let source = source.as_deref().map(|it| (it, format!("the source of {:#}", object.id)));
            [(&**object, place)].into_iter().chain(source)
        });
        self.context.source.iter().map(|it| (&**it, "its source".to_owned())).chain(above)
    }

    fn obstruction(&self, above: &Object, place: &str) -> Option<Cause> {
        let (id, is_source) = (&above.id, !RECONCILED.contains(&above.id.kind));
        if above.is_suspended() {
            let written = above.holding_entries().filter_map(|entry| entry.time).min();
            let has_time =
                above.stamp().is_some() || above.holds().any(|hold| hold.note.since.is_some());
            let since = written.filter(|_| !has_time).map(|at| format!(", at least since {at:.0}"));
            let text = format!(
                "Changes in Git do not get past {id:#}, {place}. It is suspended by {}{}.",
                above.describe_holders(),
                since.unwrap_or_default()
            );
            let name = if is_source { "source-suspended" } else { "parent-suspended" };
            return Some(cause(name, text));
        }
        // With these two, it has applied everything.
        let failure = above
            .failure()
            .filter(|it| !["HealthCheckFailed", "PruneFailed"].contains(&&*it.reason))?;
        let is_said =
            self.refused_apply().is_some() && self.release.kustomization().as_ref() == Some(id);
        let since =
            failure.last_transition_time.map(|at| format!(" since {at:.0}")).unwrap_or_default();
        let message = shorten(failure.message.lines().next().unwrap_or_default(), LONGEST_MESSAGE);
        let text = format!(
            "Changes in Git do not get past {id:#}, {place}. It has been failing{since} ({}): \"{message}\".",
            failure.reason
        );
        (!is_said).then(|| cause(if is_source { "source-failing" } else { "parent-failing" }, text))
    }

    fn refused_apply(&self) -> Option<Cause> {
        let by = self.context.kustomization.found()?;
        let message = &by.failure().filter(|it| it.reason != "PruneFailed")?.message;
        let text = format!(
            "{:#} applies no change, to this release or beside it, because helmfence refuses one of its \
             objects. Fix that in Git. It says: \"{}\".",
            by.id,
            shorten(message.lines().next().unwrap_or_default(), 2 * LONGEST_MESSAGE)
        );
        message
            .contains(&format!("{ENTRY_SUFFIX}\" denied the request"))
            .then(|| cause("kustomization-refused", text))
    }

    fn git(&self) -> Option<Cause> {
        let by = self.release.kustomization()?;
        if let Some(detached) = self.summary.detached {
            return Some(cause("not-in-git", format!("Git no longer has it: {by:#} {detached}.")));
        }
        let undo = self.by_kind(
"helmfence abandon is the undo: the Kustomization then creates it anew, and that adopts the workloads",
"If its prune is stuck on a protected object, helmfence lets it go within seconds, and it is created anew",
);
        self.is_back_in_git().then(|| cause("back-in-git", format!("{by:#} has it again, and cannot create it while the deleted one is there. {undo}.")))
    }

    pub fn is_back_in_git(&self) -> bool {
        let is_waiting = self.by_kind(self.release.is_held_delete(), self.release.is_terminating());
        is_waiting
            && self.context.kustomization.found().is_some_and(|by| {
                !by.is_terminating()
                    && by.status.inventory.as_ref().is_some_and(|it| it.lists(&self.release.id))
            })
    }

    fn causes_in_protection(&self) -> Vec<Cause> {
        let own = self.summary.protected.map(|why| format!("It is protected, because {why}."));
        let (protected, mut causes) = (self.context.protected(), Vec::new());
        causes.extend(own.map(|text| cause("protected", text)));
        causes.extend(waiver(self.release, self.policy, self.graph()));
        let refused = some_of_any_kind(self.release.refused_deletes());
        causes.extend((!refused.is_empty()).then(|| cause("delete-refused", format!("Flux has been refused the delete of what is protected: {refused}. If that was a mistake, revert the change."))));
        causes
            .extend(self.summary.risks.iter().map(|it| cause("protection-gap", describe_risk(it))));
        if !protected.is_empty() && !self.release.is_terminating() {
            let effect =
                self.by_kind("It cannot be uninstalled, because of", "Its prune would stop at");
            let text = format!("{effect} what is protected below it: {}.", some_of(&protected));
            causes.push(cause("protected-contents", text));
        }
        let stateful = self.context.impact.iter().flat_map(Impact::stateful_in_words).join(" ");
        causes.extend(
            (!stateful.is_empty())
                .then(|| cause("stateful-below", format!("If it goes: {stateful}"))),
        );
        causes
    }

    pub fn graph(&self) -> &Graph {
        self.context.graph.as_deref().unwrap_or(Graph::unknown())
    }

    /// What a deleted parent cannot finish without.
    fn awaited(&self) -> impl Iterator<Item = &Object> {
        let children = self
            .context
            .children
            .iter()
            .map(Arc::as_ref)
            .filter(|_| self.release.is_being_removed());
        let (view, now) = (ServerView::of(self.graph()), Timestamp::now());
        children.filter(move |child| {
            child.is_terminating()
                || assess_delete(child, Actor::Flux, now, &view, self.policy).is_refused()
        })
    }

    pub fn awaited_children(&self) -> Option<String> {
        let describe = |child: &Object| match child.is_terminating() {
            true => format!("{:#} (still being deleted)", child.id),
            false => format!("{:#} (protected, so its delete is refused)", child.id),
        };
        let mut awaited = Vec::from_iter(self.awaited().map(describe));
        if awaited.is_empty() && self.release.is_being_removed() {
            // It is inside a namespace or a chart that the parent has.
            awaited.extend(self.context.protected().iter().map(|it| format!("{it} (protected)")));
        }
        (!awaited.is_empty()).then(|| some_of(&awaited))
    }

    pub fn family_remedies(&self) -> Vec<Remedy> {
        const MOST_SUGGESTED: usize = 3;
        let suspended = self.upstream().map(|(object, _)| object).filter(|it| it.is_suspended());
        let resumes =
            suspended.flat_map(|above| Remedy::resumes(above, &format!("{:#}", above.id)));
        let of_child = |child: &Object| match child.is_terminating() {
            true => {
                let purpose = format!("see what {:#} waits for", child.id);
                Remedy::new(purpose, advice::explain(&child.id).command, "Changes nothing.")
            }
            false => Remedy::of(
                advice::unprotect(&child.id),
                "Flux's next try then deletes it, with its data.",
            ),
        };
        let of_refused = |id: ObjectId| {
            let mut objects = self.graph().objects();
            let id =
                objects.find(|it| it.id.as_pattern() == id.as_pattern()).map_or(&id, |it| &it.id);
            Remedy::new(
                format!("see how to keep or remove {id:#}"),
                advice::explain(id).command,
                "Changes nothing.",
            )
        };
        let refused = self.release.refused_deletes().take(MOST_SUGGESTED).map(of_refused);
        resumes.chain(refused).chain(self.awaited().take(MOST_SUGGESTED).map(of_child)).collect()
    }
}

/// Why the policy does not protect an object that it otherwise would.
pub fn waiver(object: &Object, policy: &Policy, graph: &Graph) -> Option<Cause> {
    let Standing::Waived(waiver) = graph.standing(object, policy) else { return None };
    Some(cause("protection-waived", format!("It is not protected, because {waiver}.")))
}

/// Where the object's Kustomization is missing, and its parent has yet to create it again.
pub fn recreate_kustomization(object: &Object, graph: &Graph) -> Option<Remedy> {
    let missing = object.kustomization().filter(|id| graph.get(id).is_none())?;
    let parent = graph.listers_of(&missing).find(|it| !it.is_release() && !it.is_terminating())?;
    let purpose = format!("have {:#} create {missing:#} again", parent.id);
    Some(Remedy::new(
        purpose,
        advice::reconcile(&parent.id),
        "Keeps everything, and Git manages it again.",
    ))
}
