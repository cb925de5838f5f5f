//! Whether deleted Secrets are really kept, and what is not covered without the chart's `readAll`.

use helmfence_core::chart::SECRET_WATCH;

use super::{Evidence, Outcome, REINSTALL};

pub struct Secrets {
    /// The server may watch Secrets.
    pub may_watch: bool,
    /// The ConfigMap for the position of that watch is there.
    pub can_resume: bool,
    /// `None` for somebody who may not list the copies.
    pub kept: Option<usize>,
}

impl Secrets {
    /// The chart has both with `readAll`, and neither without.
    pub fn reads_all(&self) -> bool {
        self.may_watch || self.can_resume
    }
}

pub(super) fn check(evidence: &Evidence) -> Outcome {
    Outcome::of(&evidence.secrets, |secrets| {
        if !secrets.reads_all() {
            Outcome::note(
                "deleted Secrets are not kept, so a restored volume may lack its password or key; \
                 earlier copies do not expire; a labelled Secret does not stop its namespace's \
                 delete; objects that Flux did not apply do not keep their CRD",
                "set the chart value readAll to true",
            )
        } else if evidence.is_autopilot {
            Outcome::note(
                "on GKE Autopilot deleted Secrets are not kept",
                "keep passwords in Git or in an external store",
            )
        } else if !evidence.keeps_volumes {
            Outcome::note(
                "deleted Secrets are not kept; earlier copies do not expire",
                "enforce, with policy.keepVolumes.atMost above 0s",
            )
        } else if !secrets.may_watch {
            Outcome::fail("the server may not watch Secrets, so it keeps none", REINSTALL)
        } else if !secrets.can_resume {
            let detail = format!(
                "the ConfigMap {SECRET_WATCH} is missing, so a restart misses deleted Secrets"
            );
            Outcome::fail(detail, REINSTALL)
        } else {
            let count = secrets.kept.map(|count| format!("; {count} now")).unwrap_or_default();
            Outcome::ok(format!("a deleted Secret is kept{count}"))
        }
    })
}
