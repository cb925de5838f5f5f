//! What the server must read afresh to judge a delete. Its cache lags, and has only some kinds.

use super::{Edge, Graph};
use crate::prelude::*;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct LookUps {
    /// Its namespace and its parents. The commit that removes it may have changed them a moment ago.
    pub parents: bool,
    /// The namespaces, CRDs and data that the delete reaches, whose data is to be listed.
    pub reached: Vec<ObjectId>,
    /// The StorageClasses, which decide whether a volume is kept.
    pub classes: bool,
}

impl Graph {
    /// None for a release that neither is nor has anything that the policy protects.
    pub fn look_ups_for(&self, deleted: &Object, policy: &Policy, now: Timestamp) -> LookUps {
        let (id, impact) = (&deleted.id, self.impact_once_resumed(deleted, policy));
        let is_by_policy = deleted.protect_label().is_none() && policy.would_protect(deleted);
        let is_chart_claim = policy.may_protect_chart_claim(deleted);
        let parents = id.kind.is_container()
            || is_chart_claim
            || is_by_policy
            || !impact.protected().is_empty()
            || deleted.installs_helmfence()
            || id.kind.is_source()
            || policy.is_flux_component(id);
        // A chart's own claims are protected only by the label, and the cache has those.
        let losses = impact
            .losses
            .into_iter()
            .filter(|loss| !(loss.edge == Edge::Uninstalls && loss.id.kind.is_volume()));
        let mut reached = Vec::from_iter(losses.map(|loss| loss.id));
        reached.extend(id.kind.is_container().then(|| id.clone()));
        reached.retain(|id| {
            id.is_local() && (id.kind.is_container() || policy.is_data_kind(&id.kind))
        });
        let is_young = deleted.created_at.is_some_and(|it| now.duration_since(it).as_hours() < 24);
        let may_be_reverted =
            is_by_policy && is_young && deleted.applying_kustomization().is_some();
        LookUps { parents, reached, classes: may_be_reverted || is_chart_claim }
    }
}
