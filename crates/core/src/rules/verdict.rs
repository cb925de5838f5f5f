//! The verdict on a write.

use serde::{Deserialize, Serialize};

/// What helmfence did about a write.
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
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Verdict {
    Denied,
    Warned,
    Repaired,
    Overridden,
    Exempted,
    StoodDown,
    WouldDeny,
    WouldRepair,
    /// Nothing to object to: a change to a hold, to protection or to a kept volume, or the keeper's write after a revert.
    Admitted,
}

impl Verdict {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}
