//! Answers one review: asks the rules, looks up what they need, and leaves the records.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::time::Instant;

use super::answer::Answer;
use super::{Lines, Metrics, Review};
use crate::audit::{Record, Verdict};
use crate::chart::{self, PROBE_NAME};
use crate::cluster::{Cache, Cluster, Events, FluxPresence};
use crate::kinds::Kind;
use crate::object::{Object, ObjectId};
use crate::policy::{Mode, Policy};
use crate::rules::{Case, Facts, Judgement, Phase, Write, judge, source_change};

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
    pub audit_log: Lines,
    pub events: Events,
    pub metrics: Metrics,
}

impl Admission {
    pub(super) async fn answer(&self, entry: Entry, review: &Review, arrived: Instant) -> Answer {
        let mut answer = Answer::admit(&review.uid);
        answer.warnings.extend(review.label_warning().filter(|_| entry != Entry::Mutating));
        let affected = self.affected_by_source(review);
        let through_source = review.source_update().zip(affected.first());
        let through_source =
            through_source.map(|((old, new), release)| Write::UpdateSource { release, old, new });
        let Some(write) = review.write().or(through_source) else {
            answer.warnings.extend(review.is_probe().then(|| self.probe_warning(entry)));
            return answer;
        };
        if entry == Entry::Mutating && is_bound_to_conflict(&write) {
            return answer;
        }
        let mut facts = match write {
            Write::Delete(deleted) if deleted.id.kind != Kind::VolumeClaim => {
                Box::pin(self.facts_of_delete(deleted)).await
            }
            _ => Facts::default(),
        };
        facts.dependents.extend(affected.iter().skip(1).map(|release| release.id.clone()));
        let judgement = self.judge(entry.phase(), review, write, facts, arrived).await;
        self.metrics.count_review(entry, &judgement, review, arrived.elapsed());
        if let Some(verdict) = judgement.verdict {
            let record = record(review, &write, verdict, &judgement);
            answer.audit_annotations = record.annotations();
            self.report(&record, &write, &judgement);
        }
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
        format!("{PROBE_NAME}: {} answered: version={version} mode={mode}", entry.name())
    }

    async fn judge(
        &self,
        phase: Phase,
        review: &Review,
        write: Write<'_>,
        mut facts: Facts,
        arrived: Instant,
    ) -> Judgement {
        let (policy, writer, now) = (&*self.policy, review.writer(), Timestamp::now());
        loop {
            let judgement = judge(phase, &Case { policy, write, writer, now, facts: &facts });
            let Some(question) = judgement.question else { return judgement };
            // Boxed, or every review would carry and copy the room that a call needs.
            Box::pin(self.find_out(question, review, write, arrived, &mut facts)).await;
        }
    }

    /// The releases whose chart an update of a source changes, protected ones first.
    fn affected_by_source(&self, review: &Review) -> Vec<Object> {
        let Some((old, new)) = review.source_update() else { return Vec::new() };
        let (source, mut affected) = (Some(old.id()), Vec::new());
        self.cache.for_each(Kind::HelmRelease, |release| {
            if release.referenced_source() == source && source_change(release, old, new).is_some() {
                affected.push(release.clone());
            }
        });
        affected.sort_by_cached_key(|it| (!self.policy.protects(it), it.id.clone()));
        affected
    }

    fn report(&self, record: &Record, write: &Write, judgement: &Judgement) {
        self.audit_log.write(record.to_line());
        if record.verdict == Verdict::StoodDown {
            tracing::warn!(release = ?write.object().id.to_string(), "STOOD DOWN: {}", record.reason);
        }
        if let Some(release) =
            Some(write.object()).filter(|it| !record.dry_run && it.id.kind.row().is_namespaced)
        {
            let rules = record.rules.join(",");
            let words = judgement.refusal.as_ref().unwrap_or(&record.reason).replace('\n', " ");
            let manager =
                record.field_manager.as_ref().map(|name| format!(" as {name}")).unwrap_or_default();
            let note = format!(
                "{} by {}{manager}, {} ({rules}): {words}",
                record.operation,
                record.user,
                record.verdict.as_str()
            );
            self.events.post(release, &format!("{:?}", record.verdict), &rules, &note);
        }
    }
}

/// The API server mutates before it compares versions. It then fails such a write, or, if its own
/// cache was behind, asks again with the current release. Either way this answer is thrown away.
fn is_bound_to_conflict(write: &Write) -> bool {
    matches!(write, Write::Update { old, new, .. }
        if !new.resource_version.is_empty() && new.resource_version != old.resource_version)
}

fn record(review: &Review, write: &Write, verdict: Verdict, judgement: &Judgement) -> Record {
    let (namespace, name) = match write.object().id.clone() {
        ObjectId { kind: Kind::Namespace, name, .. } => (name, String::new()),
        ObjectId { namespace, name, .. } => (namespace, name),
    };
    Record {
        version: Record::VERSION,
        time: Timestamp::now(),
        uid: review.uid.clone(),
        verdict,
        rules: judgement.rules.iter().map(ToString::to_string).collect(),
        kind: Some(write.object().id.kind.row().name.to_owned()),
        namespace,
        name,
        operation: review.operation.clone(),
        user: review.writer().user.to_owned(),
        field_manager: review.field_manager.clone(),
        holders: write.object().holders().into_iter().map(str::to_owned).collect(),
        reason: judgement.reason.clone(),
        dry_run: review.dry_run,
    }
}
