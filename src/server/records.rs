//! Makes a review's records, and sends them to stdout, the journal and an Event.

use std::io::Write as _;

use helmfence_cluster::Events;
use helmfence_core::audit::Record;
use helmfence_core::audit::changes::{self, Changes};
use helmfence_core::review::Review;
use helmfence_core::rules::{Judgement, Verdict, Write};
use helmfence_core::volumes;
use tracing_appender::non_blocking::NonBlocking;

use super::journal::Journal;
use crate::prelude::*;

pub struct Records {
    /// What the operator calls the cluster.
    pub cluster: Option<String>,
    /// Who the server is.
    pub own_user: String,
    pub stdout: NonBlocking,
    pub journal: Journal,
    pub events: Events,
}

impl Records {
    /// `None` where no rule or repair had anything to say.
    pub(super) fn of_judgement(
        &self,
        review: &Review,
        write: &Write,
        judgement: &Judgement,
    ) -> Option<Record> {
        let object = write.object();
        let Judgement { verdict, rules, reason, .. } = judgement;
        let record = self.keep(Some(review), object, (*verdict)?, rules, reason);
        if record.verdict == Verdict::StoodDown {
            tracing::warn!(release = ?object.id.to_string(), "STOOD DOWN: {}", record.reason);
        }
        if !record.dry_run && !object.id.namespace.is_empty() {
            self.post_event(&record, object, judgement.refusal.as_ref().unwrap_or(&record.reason));
        }
        Some(record)
    }

    /// For a write that passes. `None` where it leaves holds and protection as they are.
    pub(super) fn of_changes(&self, review: &Review, write: &Write) -> Option<Record> {
        let Write::Update { old, new, .. } = write else { return None };
        let Changes { ids, reason } = changes::between(old, new)?;
        Some(self.keep(Some(review), old, Verdict::Admitted, &ids, &reason))
    }

    /// With no review, it is the server's own write.
    pub fn of_volume(&self, change: volumes::changes::Change, review: Option<&Review>) -> Record {
        let claim = Object { id: change.claim, ..Object::default() };
        self.keep(review, &claim, Verdict::Admitted, &[change.id], &change.reason)
    }

    /// Of something that the server has found, and that no review led to.
    pub fn of_server(&self, id: ObjectId, rule: &str, reason: &str) -> Record {
        self.keep(None, &Object::from(id), Verdict::Admitted, &[rule], reason)
    }

    fn keep(
        &self,
        review: Option<&Review>,
        object: &Object,
        verdict: Verdict,
        rules: &[&str],
        reason: &str,
    ) -> Record {
        let (id, namespace) = (&object.id, object.id.place().to_owned());
        let name = if id.kind == Kind::Namespace { String::new() } else { id.name.clone() };
        let mut record = Record {
            version: Record::VERSION,
            time: Timestamp::now(),
            uid: review.map(|it| it.uid.clone()).unwrap_or_default(),
            verdict,
            rules: rules.iter().map(ToString::to_string).collect(),
            cluster: self.cluster.clone(),
            kind: Some(object.id.kind.name().to_owned()),
            namespace,
            name,
            operation: review.map_or("UPDATE", |it| &it.operation).to_owned(),
            user: review.map_or(&*self.own_user, |it| it.writer().user).to_owned(),
            field_manager: review.and_then(|it| it.field_manager.clone()),
            holders: object.holders().into_iter().map(str::to_owned).collect(),
            reason: reason.to_owned(),
            dry_run: review.is_some_and(|it| it.dry_run),
            repeats: None,
        };
        // The queue counts lines, so this bounds its memory.
        record.shorten(20, 1024, 4096);
        _ = self.stdout.clone().write(&record.to_line());
        self.journal.add(record.clone());
        record
    }

    fn post_event(&self, record: &Record, object: &Object, words: &str) {
        let Record { operation, user, verdict, field_manager, .. } = record;
        let (rules, words) = (record.rules.join(","), words.replace('\n', " "));
        let manager = field_manager.as_ref().map(|name| format!(" as {name}")).unwrap_or_default();
        let note =
            format!("{operation} by {user}{manager}, {} ({rules}): {words}", verdict.as_str());
        self.events.post(object, &format!("{verdict:?}"), &rules, &note);
    }
}
