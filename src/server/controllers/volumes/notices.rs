//! Tells people of a loss, by a Warning Event and through Flux's notification-controller.
//!
//! What they were told is saved only after the post has succeeded, so an outage delays a notice and
//! never drops it.

use std::collections::BTreeMap;
use std::time::Duration;

use helmfence_cluster::Error;
use helmfence_core::loss::{Losses, NamespaceState, Notice};
use helmfence_core::volumes::{Task, marks};

use super::VolumeController;
use crate::prelude::*;

const PACE: Duration = Duration::from_secs(2);
const PACE_AFTER_A_FAILURE: Duration = Duration::from_secs(10);

impl VolumeController {
    /// Never returns. It runs beside the keeping, and so never holds that up.
    pub(super) async fn tell(&self) {
        let mut pause = PACE;
        loop {
            tokio::time::sleep(pause).await;
            let is_filled = self.index.lock().is_filled() && self.context.cache.is_filled();
            let is_done = !is_filled || self.tell_what_is_due().await;
            pause = if is_done { PACE } else { PACE_AFTER_A_FAILURE };
        }
    }

    /// Whether all of it has been posted.
    async fn tell_what_is_due(&self) -> bool {
        let with_volumes = self.index.lock().namespaces_to_tell_of(Timestamp::now());
        let with_copies = std::mem::take(&mut *self.context.with_changed_copies.lock());
        let mut has_copies =
            BTreeMap::from_iter(with_volumes.into_iter().map(|name| (name, false)));
        has_copies.extend(with_copies.into_iter().map(|name| (name, true)));

        let mut is_reachable = true;
        for (namespace, has_copies) in has_copies {
            let mut state = self.index.lock().state(&namespace);
            let mut is_done = !has_copies || self.read_copies(&mut state).await.is_ok();
            for notice in Losses::of(&state).notices(Timestamp::now()) {
                let recipient = self.recipients.of(&notice);
                self.post_event(&notice, recipient.as_deref(), &state);
                if let Some(recipient) = &recipient {
                    // After one failure, the rest do not each wait for their time-out.
                    is_reachable = is_reachable
                        && self
                            .context
                            .notifier
                            .post(recipient, notice.reason(), &notice.text())
                            .await;
                    if !is_reachable {
                        is_done = false;
                        continue;
                    }
                }
                is_done &= self.save_as_told(&notice, recipient.as_deref(), &state).await.is_ok();
            }
            if has_copies && !is_done {
                self.context.with_changed_copies.lock().insert(namespace);
            }
            tokio::task::consume_budget().await;
        }
        is_reachable
    }

    /// Adds the copies of Secrets, if one of them may need a notice.
    async fn read_copies(&self, state: &mut NamespaceState) -> Result<(), Error> {
        let home = &self.context.writer.policy.namespace;
        let copies = self.cluster.kept_secrets(home, Some(&state.name)).await?.unwrap_or_default();
        if copies.iter().any(|copy| copy.notice_due(Timestamp::now()).is_some()) {
            state.copies = self.cluster.compare_with_live(home, &copies).await?;
            let mut releases = self.context.cache.all(&Kind::HelmRelease);
            releases.retain(|release| NamespaceState::has_objects_of(&state.name, release));
            state.releases = releases.iter().map(|release| Object::clone(release)).collect();
            self.index.lock().add_claims_for_copies(state);
        }
        Ok(())
    }

    /// Where Flux has no object for it, the Event goes on the claim or the Secret.
    fn post_event(&self, notice: &Notice, recipient: Option<&Object>, state: &NamespaceState) {
        let claim = notice.claims.first().map(|lost| {
            let present = state.now.claims.get(&lost.saved.name);
            (lost.saved.id(), present.map_or(&*lost.saved.uid, |claim| claim.own_uid()))
        });
        let secret =
            notice.secrets.first().map(|lost| (lost.kept.saved.id(), &*lost.kept.saved.uid));
        let Some((id, uid)) = claim.or(secret) else { return };
        let lost = Object { uid: uid.to_owned(), ..id.into() };
        let (subject, events) = (recipient.unwrap_or(&lost), &self.context.records.events);
        // The recorder takes Events with one action for repeats, and keeps only the first one's text.
        let action = format!("Keep {:#}", lost.id);
        events.post(subject, notice.reason(), &action, &notice.text());
    }

    /// After a failure the notice is posted again, and notification-controller drops it as a repeat.
    async fn save_as_told(
        &self,
        notice: &Notice<'_>,
        recipient: Option<&Object>,
        state: &NamespaceState,
    ) -> Result<(), Error> {
        for lost in &notice.claims {
            let Some(volume) = state.now.volumes.get(&lost.kept.volume) else { continue };
            let Some(mut saved) = marks::saved_claim(volume) else { continue };
            saved.told = Some(notice.told);
            saved.told_to = recipient.filter(|it| !it.is_release()).map(|it| it.id.to_string());
            let written =
                self.write(Task::Tell, volume, &marks::with_saved_claim(volume, &saved)).await;
            written.inspect_err(|error| self.retry(volume.name(), error))?;
        }
        for lost in &notice.secrets {
            let mut copy = lost.kept.clone();
            copy.told = Some(notice.told);
            self.cluster.update_kept_secret(&self.context.writer.policy.namespace, &copy).await?;
        }
        Ok(())
    }
}
