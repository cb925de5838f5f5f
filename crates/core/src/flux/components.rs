//! What source-controller, kustomize-controller and helm-controller cannot run without.

use crate::kind::{HELM_GROUP, KUSTOMIZE_GROUP, Kind, SOURCE_GROUP};
use crate::object::ObjectId;

const CONTROLLERS: [&str; 3] = ["source-controller", "kustomize-controller", "helm-controller"];
const RBAC: &str = "rbac.authorization.k8s.io";

/// It goes by the names that `flux install` gives, for a Flux in this namespace. So an upgrade can
/// prune what an older Flux called otherwise. The chart's `helmfence.cel.isFluxComponent` repeats them.
pub fn is_needed_by_flux(id: &ObjectId, namespace: &str) -> bool {
    let is_inside = id.namespace == namespace;
    let is_called = |prefix: &str| id.name == format!("{prefix}-{namespace}");
    if id.kind == Kind::Crd {
        let group = id.name.split_once('.').unwrap_or_default().1;
        return [SOURCE_GROUP, KUSTOMIZE_GROUP, HELM_GROUP].contains(&group);
    }
    match (id.kind.group(), id.kind.name()) {
        ("apps", "Deployment") | ("", "ServiceAccount" | "Service") => {
            is_inside && CONTROLLERS.contains(&&*id.name)
        }
        (RBAC, "ClusterRole" | "ClusterRoleBinding") => {
            is_called("crd-controller") || is_called("cluster-reconciler")
        }
        // GKE starts no pod of Flux's priority class without it.
        ("", "ResourceQuota") => is_inside && is_called("critical-pods"),
        // Under a default that denies, nothing else lets Flux reach Git.
        ("networking.k8s.io", "NetworkPolicy") => is_inside && id.name == "allow-egress",
        // flux-operator removes Flux when this goes.
        ("fluxcd.controlplane.io", "FluxInstance") => is_inside,
        _ => false,
    }
}
