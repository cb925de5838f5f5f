//! Answers one review: asks the rules, looks up what they need, and leaves the records.

use std::sync::Arc;

use helmfence_cluster::{Cache, FluxPresence};
use helmfence_core::chart::{self, PROBE_NAME};
use helmfence_core::policy::Mode;
use helmfence_core::review::{Review, Subject};
use helmfence_core::rules::{
    Case, Judgement, Phase, RULES, Severity, Verdict, Write, judge, source_change,
};
use tokio::time::Instant;

use super::Metrics;
use super::answer::Answer;
use crate::prelude::*;
use crate::server::records::Records;

/// The chart's webhook entries. The two validating ones differ only in how they fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    Strict,
    Lenient,
    Mutating,
}

impl Entry {
    pub fn name(self) -> &'static str {
        match self {
            Self::Strict => chart::STRICT_ENTRY,
            Self::Lenient => chart::LENIENT_ENTRY,
            Self::Mutating => chart::MUTATING_ENTRY,
        }
    }

    fn phase(self) -> Phase {
        if self == Self::Mutating { Phase::Mutate } else { Phase::Validate }
    }
}

pub struct Admission {
    pub policy: Arc<Policy>,
    pub cluster: Cluster,
    pub flux: Arc<FluxPresence>,
    pub cache: Cache,
    pub records: Arc<Records>,
    pub metrics: Metrics,
}

impl Admission {
    pub(super) async fn answer(&self, entry: Entry, review: &Review, arrived: Instant) -> Answer {
        let mut answer = Answer::admit(&review.uid);
        if entry != Entry::Mutating {
            answer.warnings.extend(review.typing_warnings());
        }
        if let Subject::UpdateVolume(change) = &review.subject
            && !review.dry_run
        {
            answer.audit_annotations =
                self.records.of_volume(*change.clone(), Some(review)).annotations();
        }
        let affected = self.affected_by_source(review);
        let through_source = review.source_update().zip(affected.split_first());
        let through_source = through_source.map(|((old, new), (release, others))| {
            Write::UpdateSource { release, old, new, others }
        });
        let Some(write) = review.write().or(through_source) else {
            answer.warnings.extend(
                matches!(review.subject, Subject::Probe).then(|| self.probe_warning(entry)),
            );
            return answer;
        };
        if entry == Entry::Mutating && is_bound_to_conflict(&write) {
            return answer;
        }
        let judgement = self.judge(entry.phase(), review, write, arrived).await;
        self.metrics.count_review(entry, &judgement, review, arrived.elapsed());
        let judged = self.records.of_judgement(review, &write, &judgement);
        let passes = entry != Entry::Mutating && judgement.refusal.is_none();
        let changed = passes.then(|| self.records.of_changes(review, &write)).flatten();
        // The API server's audit log has room for one record from each entry.
        answer.audit_annotations =
            judged.or(changed).map(|it| it.annotations()).unwrap_or_default();
        if let (Write::Update { new, .. }, Some(repaired)) = (write, &judgement.repaired) {
            answer.repair(&new.patch_to(repaired));
        }
        if let Some(refusal) = judgement.refusal {
            answer.refuse(refusal);
        }
        answer.warnings.extend(judgement.warnings);
        answer
    }

    fn probe_warning(&self, entry: Entry) -> String {
        let mode = if self.policy.mode == Mode::Observe { "observe" } else { "enforce" };
        let version = env!("CARGO_PKG_VERSION");
        let cache = if self.cache.is_stale() { "stale" } else { "current" };
        format!(
            "{PROBE_NAME}: {} answered: version={version} mode={mode} cache={cache}",
            entry.name()
        )
    }

    async fn judge(
        &self,
        phase: Phase,
        review: &Review,
        write: Write<'_>,
        arrived: Instant,
    ) -> Judgement {
        let (policy, writer, now) = (&*self.policy, review.writer(), Timestamp::now());
        let (mut state, mut graph, mut needs_graph) =
            (ClusterState::UNKNOWN, None, write.is_delete());
        loop {
            if needs_graph && graph.is_none() {
                let (read, doubt) = Box::pin(self.graph_for(write)).await;
                (graph, state.doubt) = (Some(read), doubt);
            }
            let judgement = judge(
                phase,
                &Case { policy, write, writer, now, state: &state, graph: graph.as_ref() },
            );
            // Its namespace or a Kustomization may lift the protection that refuses an update.
            needs_graph = matches!(judgement.verdict, Some(Verdict::Denied | Verdict::WouldDeny))
                && judgement.rules.iter().any(|it| {
                    let protections = [Severity::Protection, Severity::DenyIfProtected];
                    RULES.iter().any(|rule| rule.id == *it && protections.contains(&rule.severity))
                });
            if needs_graph && graph.is_none() {
                continue;
            }
            let Some(question) = judgement.question else { return judgement };
            // Boxed, or every review would carry and copy the room that a call needs.
            Box::pin(self.find_out(question, review, write, arrived, &mut state)).await;
        }
    }

    /// The releases whose chart an update of a source changes, protected ones first.
    fn affected_by_source(&self, review: &Review) -> Vec<Object> {
        let Some((old, new)) = review.source_update() else { return Vec::new() };
        let (source, releases) = (Some(old.id()), self.cache.all(&Kind::HelmRelease));
        let is_affected = |it: &&Object| {
            it.referenced_source() == source && source_change(it, old, new).is_some()
        };
        let mut affected =
            Vec::from_iter(releases.iter().map(Arc::as_ref).filter(is_affected).cloned());
        let graph = std::cell::LazyCell::new(|| self.cache.graph());
        affected.sort_by_cached_key(|it| {
            (!it.installs_helmfence(), !graph.protects(it, &self.policy), it.id.clone())
        });
        affected
    }
}

/// The API server mutates before it compares versions. It then fails such a write, or, if its own
/// cache was behind, asks again with the current release. Either way this answer is thrown away.
fn is_bound_to_conflict(write: &Write) -> bool {
    matches!(write, Write::Update { old, new, .. }
        if !new.resource_version.is_empty() && new.resource_version != old.resource_version)
}
