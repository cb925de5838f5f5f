//! What the server tells people of a loss: once when it happens, and again a day before it expires.

use serde::{Deserialize, Serialize};

use super::{Losses, LostClaim, restore_command};
use crate::prelude::*;
use crate::volumes::{KeptVolume, State};

/// The members of a set go within moments of each other, and get one notice.
const GATHERING_SECONDS: i64 = 2;

/// Saved on the volume, so that the next leader does not repeat it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Told {
    Lost,
    #[serde(other)]
    Expiring,
}

#[derive(Debug)]
pub struct Notice<'a> {
    pub told: Told,
    pub application: &'a ObjectId,
    pub claims: Vec<&'a LostClaim>,
}

impl Told {
    /// What people should have been told by now. A volume that is kept for under a day gets one notice.
    pub fn due(
        deleted_at: Option<Timestamp>,
        expires_at: Option<Timestamp>,
        now: Timestamp,
    ) -> Self {
        let has_a_day = |from: Timestamp| {
            expires_at.is_none_or(|end| end.duration_since(from).as_hours() >= 24)
        };
        if deleted_at.is_some_and(has_a_day) && !has_a_day(now) {
            Self::Expiring
        } else {
            Self::Lost
        }
    }
}

impl Losses {
    pub fn notices(&self, now: Timestamp) -> Vec<Notice<'_>> {
        let due = |kept: &KeptVolume| Told::due(kept.deleted_at, kept.expires_at, now);
        let untold = self.claims.iter().filter(|lost| {
            lost.is_loss()
                && lost.kept.state == State::Kept
                && lost.kept.deleted_at.is_some()
                && lost.saved.told < Some(due(&lost.kept))
        });
        let is_fresh = |lost: &&LostClaim| {
            lost.kept
                .deleted_at
                .is_some_and(|it| now.duration_since(it).abs().as_secs() < GATHERING_SECONDS)
        };
        let groups =
            untold.into_group_map_by(|lost| (lost.application(), due(&lost.kept) == Told::Lost));
        let complete = groups.into_iter().filter(|(_, claims)| !claims.iter().any(is_fresh));
        let notices = complete.map(|((application, is_new), claims)| Notice {
            told: if is_new { Told::Lost } else { Told::Expiring },
            application,
            claims,
        });
        notices.collect()
    }
}

impl Notice<'_> {
    /// The Event's.
    pub fn reason(&self) -> &'static str {
        match self.told {
            Told::Lost => "VolumeLost",
            Told::Expiring => "VolumeExpiring",
        }
    }

    pub fn text(&self) -> String {
        let claims = some_of(self.claims.iter().map(|lost| lost.saved.id()).sorted().dedup());
        let end = self.claims.iter().filter_map(|lost| lost.kept.expires_at).min();
        let time = match (self.told, end) {
            (Told::Lost, Some(end)) => format!("is kept until {end:.0}"),
            (Told::Expiring, Some(end)) => format!("will be erased at {end:.0}"),
            (_, None) => "is kept".to_owned(),
        };
        let command = restore_command(self.application);
        format!(
            "The data of deleted claim {claims} {time}. If this was an accident: `{command}`. If it was meant, add --dismiss."
        )
    }
}
