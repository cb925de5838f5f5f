//! What nearly every module above `flux` and `policy` speaks of.

pub use crate::flux::{
    ActionExt, ChartExt, HelmReleaseExt, KustomizationExt, ReconciledExt, SuspensionExt, TargetExt,
};
pub use crate::kind::{Kind, PROTECTABLE, RECONCILED};
pub use crate::object::{Object, ObjectId};
pub use crate::policy::Policy;
pub use crate::volumes::{ClaimExt, MetadataExt, VolumeExt};
