//! The names that the chart and the program agree on.

use crate::kind::Kind;
use crate::object::ObjectId;

/// Of the Deployment, its container, the Service, the ServiceAccount and both webhook configurations.
pub const NAME: &str = "helmfence";
/// Where the docs install it.
pub const NAMESPACE: &str = "helmfence-system";
pub const SERVER_LABELS: &str =
    "app.kubernetes.io/name=helmfence,app.kubernetes.io/component=server";

pub const POLICY_CONFIG_MAP: &str = "helmfence-policy";
pub const POLICY_KEY: &str = "policy.yaml";
/// Where a server keeps its own certificate.
pub const OWN_SECRET: &str = "helmfence-tls";
/// The ConfigMap that says how far the watch of Secrets has come.
pub const SECRET_WATCH: &str = "helmfence-secret-watch";
/// Flux's, to which the server posts losses.
pub const NOTIFICATION_SERVICE: &str = "notification-controller";
pub const KEEPER_LEASE: &str = "helmfence-keeper";
/// The admission policy that makes the volume of a deleted claim wait, and its binding.
pub const KEEP_VOLUMES_POLICY: &str = "helmfence-keep-volumes";

pub const STRICT_ENTRY: &str = "strict.helmfence.dev";
pub const LENIENT_ENTRY: &str = "lenient.helmfence.dev";
pub const MUTATING_ENTRY: &str = "mutating.helmfence.dev";
pub const ENTRIES: [&str; 3] = [STRICT_ENTRY, LENIENT_ENTRY, MUTATING_ENTRY];
pub const ENTRY_SUFFIX: &str = ".helmfence.dev";
/// Every entry selects a dry-run CREATE of this name.
pub const PROBE_NAME: &str = "helmfence-probe";

/// Of every write that is not made for a hold, a fence's owner or a rollout.
pub const FIELD_MANAGER: &str = "helmfence";

/// On helmfence's namespace: until this time, it may be removed although deletes are pending.
pub const REMOVE_ANYWAY_UNTIL: &str = "helmfence.dev/remove-anyway-until";

/// Whichever chart installs helmfence has this object.
pub fn webhook_configuration() -> ObjectId {
    let kind = Kind::of("admissionregistration.k8s.io", "ValidatingWebhookConfiguration");
    ObjectId::new(kind, "", NAME)
}
