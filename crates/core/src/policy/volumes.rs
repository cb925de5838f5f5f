//! Whether, and for how long, the volume of a deleted claim is kept.

use std::time::Duration;

use jiff::Timestamp;

use super::{Mode, Policy};

#[derive(Clone, Debug, Default)]
pub struct KeepVolumes {
    pub at_least: Duration,
    /// It wins over `at_least`, and zero turns keeping off.
    pub at_most: Duration,
    pub except_classes: Vec<String>,
}

impl KeepVolumes {
    /// For as long as the volume had existed, so that scratch volumes cost little.
    pub fn keep_until(&self, created: Option<Timestamp>, now: Timestamp) -> Timestamp {
        let age = created.and_then(|it| now.duration_since(it).try_into().ok());
        let time = age.unwrap_or(self.at_most).max(self.at_least).min(self.at_most);
        now.checked_add(time).unwrap_or(Timestamp::MAX)
    }
}

impl Policy {
    pub fn keeps_volumes(&self) -> bool {
        self.mode == Mode::Enforce && !self.keep_volumes.at_most.is_zero()
    }
}
