//! What the server tells people of a loss: once when it happens, and again a day before it expires.

use serde::{Deserialize, Serialize};

use super::{Losses, LostClaim, LostSecret, restore_command};
use crate::prelude::*;
use crate::volumes::State;

/// The members of a set go within moments of each other, and get one notice.
const GATHERING_SECONDS: i64 = 2;

/// Saved with what is kept, so that the next leader does not repeat it.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Told {
    Lost,
    #[serde(other)]
    Expiring,
}

/// About one application's claims, or else about its Secrets.
#[derive(Debug)]
pub struct Notice<'a> {
    pub told: Told,
    pub application: &'a ObjectId,
    pub claims: Vec<&'a LostClaim>,
    pub secrets: Vec<&'a LostSecret>,
}

impl Told {
    /// What people should have been told by now. What is kept for under a day gets one notice.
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
        let claims = self
            .claims
            .iter()
            .filter_map(|lost| Some(((lost.application(), self.due_for_claim(lost, now)?), lost)));
        let secrets = self
            .secrets
            .iter()
            .filter_map(|lost| Some(((&lost.application, self.due_for_secret(lost, now)?), lost)));
        let is_fresh = |lost: &&LostClaim| {
            let age = lost.kept.deleted_at.map(|time| now.duration_since(time).abs().as_secs());
            age.is_some_and(|seconds| seconds < GATHERING_SECONDS)
        };
        let mut notices = Vec::new();
        for ((application, told), claims) in claims.into_group_map() {
            if !claims.iter().any(is_fresh) {
                notices.push(Notice { told, application, claims, secrets: Vec::new() });
            }
        }
        for ((application, told), secrets) in secrets.into_group_map() {
            notices.push(Notice { told, application, claims: Vec::new(), secrets });
        }
        notices
    }

    fn due_for_claim(&self, lost: &LostClaim, now: Timestamp) -> Option<Told> {
        if !lost.is_loss() || lost.kept.state != State::Kept {
            return None;
        }
        // A remediation loop loses a new, empty volume on each turn.
        let follows_a_told_loss = self.claims.iter().any(|earlier| {
            earlier.is_loss()
                && earlier.saved.told.is_some()
                && earlier.saved.name == lost.saved.name
                && earlier.kept.created_at < lost.kept.created_at
        });
        if follows_a_told_loss && !lost.was_long_in_use() {
            return None;
        }
        let due = Told::due(Some(lost.kept.deleted_at?), lost.kept.expires_at, now);
        (lost.saved.told < Some(due)).then_some(due)
    }

    fn due_for_secret(&self, lost: &LostSecret, now: Timestamp) -> Option<Told> {
        // The notice of a claim has the command that brings the Secrets back too.
        if !lost.is_advised || self.claims.iter().any(|claim| lost.is_lost_with(claim)) {
            return None;
        }
        lost.kept.notice_due(now)
    }
}

impl Notice<'_> {
    /// The Event's.
    pub fn reason(&self) -> &'static str {
        match (self.claims.is_empty(), self.told) {
            (false, Told::Lost) => "VolumeLost",
            (false, Told::Expiring) => "VolumeExpiring",
            (true, Told::Lost) => "SecretLost",
            (true, Told::Expiring) => "SecretExpiring",
        }
    }

    pub fn text(&self) -> String {
        let (what, end) = if self.claims.is_empty() {
            let names = some_of(self.secrets.iter().map(|lost| lost.kept.saved.id()));
            let ends = self.secrets.iter().filter_map(|lost| lost.kept.keep_until.time());
            (format!("Secret {names}, which may open its data,"), ends.min())
        } else {
            let names = some_of(self.claims.iter().map(|lost| lost.saved.id()).sorted().dedup());
            let ends = self.claims.iter().filter_map(|lost| lost.kept.expires_at);
            (format!("the volume of claim {names},"), ends.min())
        };
        let loss = match self.application.kind {
            Kind::VolumeClaim => format!("Claim {} has lost its volume,", self.application),
            _ => format!("{:#} has lost {what}", self.application),
        };
        let time = match (self.told, end) {
            (Told::Lost, Some(end)) => format!("and helmfence keeps it until {end:.0}"),
            // A copy stays longer while any volume of its namespace may need it.
            (Told::Expiring, Some(end)) if self.claims.is_empty() => {
                format!("and it may be erased from {end:.0}")
            }
            (Told::Expiring, Some(end)) => format!("and it will be erased at {end:.0}"),
            (_, None) => "and helmfence keeps it".to_owned(),
        };
        let command = restore_command(self.application);
        format!(
            "{loss} {time}. If this was an accident, run `{command}`. If it was meant, add --dismiss."
        )
    }
}
