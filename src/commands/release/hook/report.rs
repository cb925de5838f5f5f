//! The hook's account of itself. Lines go out as things happen, so even SIGKILL leaves a log.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Display;

use helmfence_core::steps::unfence::Fence;
use serde_json::{Value, json};

use super::outcome::{Cause, Outcome};
use super::schedule::Interruption;
use crate::prelude::*;

/// An admission refusal can run to many lines, and thousands of releases may each keep one.
const LONGEST_DETAIL: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Line {
    /// Part of the report, whose words are fixed.
    Report(String),
    /// The error behind the next line of the report, or a hint.
    Detail(String),
}

pub struct HookReport<'a> {
    fence: Fence<'a>,
    dry_run: bool,
    print: &'a dyn Fn(Line),
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    /// With the replicas that it had.
    scaled: Option<(ObjectId, i32)>,
    /// By name and uid. `None` until there is a listing.
    releases: Option<BTreeMap<(ObjectId, String), Entry>>,
    /// What failed, other than a release.
    failure: Option<String>,
}

/// Until it has ended, its outcome is its latest failure.
#[derive(Default)]
struct Entry {
    has_ended: bool,
    outcome: Option<Outcome>,
    detail: Option<String>,
}

fn key(release: &Object) -> (ObjectId, String) {
    (release.id.clone(), release.uid.clone())
}

impl<'a> HookReport<'a> {
    pub fn new(fence: Fence<'a>, dry_run: bool, print: &'a dyn Fn(Line)) -> Self {
        Self { fence, dry_run, print, state: RefCell::default() }
    }

    pub(super) fn say(&self, line: String) {
        (self.print)(Line::Report(if self.dry_run { line + " (dry run)" } else { line }));
    }

    pub(super) fn explain(&self, detail: String) {
        (self.print)(Line::Detail(detail));
    }

    pub(super) fn scaled(&self, id: &ObjectId, replicas: i32) {
        self.say(format!("scaled the {} Deployment in {} to zero", id.name, id.namespace));
        self.state.borrow_mut().scaled = (!self.dry_run).then(|| (id.clone(), replicas));
    }

    /// The hook failed before its first call about a release.
    pub fn fail_untouched(&self, failure: impl Display) {
        self.record_failure(format!("{failure}; no fence was touched"));
    }

    pub fn refuse(&self, objection: String) {
        self.record_failure(objection);
    }

    pub fn fail(&self, line: &str, cause: impl Display) {
        self.explain(format!("{line}: {cause}"));
        self.record_failure(line.to_owned());
    }

    fn record_failure(&self, line: String) {
        self.say(line.clone());
        self.state.borrow_mut().failure = Some(line);
    }

    pub(super) fn listed(&self, fenced: &[Object]) {
        let entries = fenced.iter().map(|release| (key(release), Entry::default()));
        self.state.borrow_mut().releases = Some(entries.collect());
    }

    /// One that the sweep could not release has been reported already.
    pub(super) fn listed_again(&self, fenced: &[Object]) {
        for release in fenced {
            self.update(release, |entry| {
                if entry.outcome.is_none_or(Outcome::is_released) {
                    self.close(&release.id, entry, Outcome::Kept(Cause::FencedAfterSweep));
                }
            });
        }
    }

    /// Keeps the cause for the report, in case nothing better follows.
    pub(super) fn note_failure(&self, release: &Object, cause: Cause, detail: Option<String>) {
        self.update(release, |entry| {
            entry.outcome = Some(Outcome::Kept(cause));
            entry.detail = detail.map(|detail| shorten(&detail, LONGEST_DETAIL).into_owned());
        });
    }

    /// Forgets a failure that the release has overcome.
    pub(super) fn recover(&self, release: &Object) {
        self.update(release, |entry| *entry = Entry::default());
    }

    pub(super) fn end(&self, release: &Object, outcome: Outcome) {
        self.update(release, |entry| self.close(&release.id, entry, outcome));
    }

    /// Ends every release that is still under way.
    pub(super) fn interrupt(&self, interruption: Interruption) {
        let cut_short = Outcome::Kept(Cause::Interrupted(interruption));
        let mut state = self.state.borrow_mut();
        for ((id, _), entry) in state.releases.iter_mut().flatten() {
            if !entry.has_ended {
                self.close(id, entry, entry.outcome.unwrap_or(cut_short));
            }
        }
    }

    fn update(&self, release: &Object, change: impl FnOnce(&mut Entry)) {
        let mut state = self.state.borrow_mut();
        change(state.releases.get_or_insert_default().entry(key(release)).or_default());
    }

    fn close(&self, id: &ObjectId, entry: &mut Entry, outcome: Outcome) {
        let detail = entry.detail.take().filter(|_| !outcome.is_released());
        if let Some(detail) = &detail {
            self.explain(format!("{id}: {detail}"));
        }
        self.say(outcome.line(self.fence, id));
        *entry = Entry { has_ended: true, outcome: Some(outcome), detail };
    }

    /// Prints the closing lines.
    pub fn finish(&self) {
        let state = self.state.borrow();
        if state.without_uninstall() + state.count(|outcome| outcome == Outcome::Unverified) > 0
            && !self.dry_run
        {
            self.explain("To find what was left with no owner: helmfence orphans -A".to_owned());
        }
        if let Some((ObjectId { namespace, name, .. }, replicas)) = &state.scaled
            && !self.is_success()
        {
            self.say(format!(
                "the {name} Deployment in {namespace} is left at zero replicas. Run the uninstall \
                 again, or go back with: kubectl scale deployment {name} -n {namespace} --replicas={}",
                replicas.max(&1)
            ));
        }
        if let Some(summary) = state.summary() {
            self.say(summary);
        }
    }

    pub fn is_success(&self) -> bool {
        let state = self.state.borrow();
        state.failure.is_none() && state.count(Outcome::is_released) == state.fenced()
    }

    /// For the pod's status: what failed as a whole, if anything did, and the summary.
    pub fn termination_message(&self) -> String {
        let state = self.state.borrow();
        let failure = state.failure.as_deref().map(|line| shorten(line, LONGEST_DETAIL).into());
        failure.into_iter().chain(state.summary()).join("\n")
    }

    pub fn to_json(&self) -> Value {
        let state = self.state.borrow();
        let releases = state.releases.iter().flatten().filter_map(|((id, _), entry)| {
            let (result, reason) = entry.outcome?.keys();
            Some(json!({"release": id, "result": result, "reason": reason, "detail": entry.detail}))
        });
        json!({
            "fence": self.fence.finalizer,
            "manager": self.fence.manager,
            "dryRun": self.dry_run,
            "scaledToZero": state.scaled.as_ref().map(|(id, _)| id.to_string()),
            "releases": Vec::from_iter(releases),
            "fenced": state.fenced(),
            "released": state.count(Outcome::is_released),
            "withoutUninstall": state.without_uninstall(),
            "error": state.failure,
            "summary": state.summary(),
        })
    }
}

impl State {
    fn fenced(&self) -> usize {
        self.releases.as_ref().map_or(0, BTreeMap::len)
    }

    fn count(&self, counts: impl Fn(Outcome) -> bool) -> usize {
        let outcomes = self.releases.iter().flatten().filter_map(|(_, entry)| entry.outcome);
        outcomes.filter(|outcome| counts(*outcome)).count()
    }

    fn without_uninstall(&self) -> usize {
        self.count(|outcome| matches!(outcome, Outcome::WithoutUninstall(_)))
    }

    fn summary(&self) -> Option<String> {
        self.releases.as_ref()?;
        Some(format!(
            "released {} of {} fenced HelmReleases, {} without an uninstall",
            self.count(Outcome::is_released),
            self.fenced(),
            self.without_uninstall()
        ))
    }
}
