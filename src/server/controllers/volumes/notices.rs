//! Tells people of a loss, by a Warning Event.

use std::time::Duration;

use helmfence_core::loss::{Losses, NamespaceState, Notice};
use helmfence_core::volumes::{Task, marks};

use super::VolumeController;
use crate::prelude::*;

const PACE: Duration = Duration::from_secs(3);

impl VolumeController {
    /// Never returns. It runs beside the keeping, and so never holds that up.
    pub(super) async fn tell(&self) {
        loop {
            tokio::time::sleep(PACE).await;
            let states = self.index.lock().states_to_tell_of(Timestamp::now());
            for state in states {
                for notice in Losses::of(&state).notices(Timestamp::now()) {
                    let (group, reason) = (format!("{:#}", notice.application), notice.reason());
                    let subject = self.subject_of(&notice, &state);
                    self.records.events.post_for(&group, &subject, reason, "Keep", &notice.text());
                    self.save_as_told(&notice, &state).await;
                }
            }
        }
    }

    /// The nearest object that still exists, and else the claim that has gone.
    fn subject_of(&self, notice: &Notice, state: &NamespaceState) -> Object {
        let Some(saved) = notice.claims.first().map(|lost| &lost.saved) else {
            return Object::default();
        };
        let mut claim =
            Object { id: saved.id(), labels: saved.labels.clone(), ..Object::default() };
        let release = Some(notice.application.clone()).filter(|id| id.kind == Kind::HelmRelease);
        let mut above = release.into_iter().chain(claim.kustomization());
        if let Some(live) = above.find_map(|id| self.cache.get(&id)) {
            return Object::clone(&live);
        }
        claim.uid =
            state.now.claims.get(&saved.name).map_or(&*saved.uid, |it| it.own_uid()).to_owned();
        claim
    }

    /// After a failure the next look tries again. Within a minute, that posts no second Event.
    async fn save_as_told(&self, notice: &Notice<'_>, state: &NamespaceState) {
        for lost in &notice.claims {
            let Some(volume) = state.now.volumes.get(&lost.kept.volume) else { continue };
            let Some(mut saved) = marks::saved_claim(volume) else { continue };
            saved.told = Some(notice.told);
            if let Err(error) =
                self.write(Task::Tell, volume, &marks::with_saved_claim(volume, &saved)).await
            {
                self.retry(volume.name(), &error);
            }
        }
    }
}
