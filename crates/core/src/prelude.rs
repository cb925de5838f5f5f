//! What nearly every module above `flux` and `policy` speaks of.

pub use itertools::Itertools;
pub use jiff::Timestamp;

pub use crate::flux::helmrelease::HelmTarget;
pub use crate::flux::{
    ActionExt, ChartExt, HelmReleaseExt, Hold, KustomizationExt, OwnershipExt, ReconciledExt,
    SuspensionExt, TargetExt,
};
pub use crate::kind::{CACHED, Kind, RECONCILED};
pub use crate::object::{FLUX_FINALIZER, OWN_FENCE, Object, ObjectId, PROTECT_LABEL};
pub use crate::policy::Policy;
pub use crate::text::{
    clean, counted, hex, shell_word, shorten, some_of, some_of_any_kind, tally, unquoted,
};
pub use crate::volumes::{ClaimExt, MetadataExt, VolumeExt};
