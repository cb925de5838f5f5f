//! Adds what only the cluster knows to the findings. It never takes one away: a hold can end, and a
//! missing object be applied, before the change is merged.

use std::collections::BTreeSet;

use super::report::LiveState;
use super::{Effect, Finding};
use crate::graph::Graph;
use crate::prelude::*;
use crate::volumes::Classes;

/// What `--live` has read.
pub struct Live {
    /// The HelmReleases, Kustomizations, namespaces and claims.
    pub objects: Vec<Object>,
    pub classes: Classes,
    /// helmfence is installed, and not only to observe.
    pub is_enforcing: bool,
    /// Those of Flux's controllers, as far as they may be read.
    pub flux_images: Vec<String>,
}

pub fn add(findings: &mut [Finding], cluster: &Graph, policy: &Policy) {
    let losing = findings
        .iter()
        .filter(|it| it.key.kind == Kind::Namespace && it.effect != Effect::Unmanaged);
    let lost_namespaces = BTreeSet::from_iter(losing.map(|it| it.key.name.clone()));
    for finding in
        findings.iter_mut().filter(|it| it.key.is_local() && CACHED.contains(&it.key.kind))
    {
        let Some(object) = cluster.get(&finding.key) else {
            finding.live = Some(LiveState::default());
            continue;
        };
        let above = finding.chain.iter().filter_map(|path| {
            let (namespace, name) = path.split_once('/')?;
            cluster.get(&ObjectId::new(Kind::Kustomization, namespace, name))
        });
        let suspended = above.chain([object]).filter(|it| it.is_suspended());
        let lost = cluster.impact_once_resumed(object, policy).losses.into_iter().map(|it| it.id);
        // A claim that the chart keeps still goes with its namespace.
        let swept = object.entries().filter(|id| lost_namespaces.contains(&id.namespace));
        let mut claims = BTreeSet::from_iter(lost.chain(swept).chain([object.id.clone()]));
        claims.retain(|id| {
            id.kind == Kind::VolumeClaim
                && cluster.get(id).is_some()
                && finding.effect != Effect::Unmanaged
        });
        finding.live = Some(LiveState {
            exists: true,
            is_labelled: object.protect_label() == Some(true),
            claims: claims.iter().map(ObjectId::to_string).collect(),
            holds: suspended
                .map(|it| format!("{:#} is suspended by {}", it.id, it.describe_holders()))
                .collect(),
            protection: cluster.standing(object, policy).protection().map(|why| why.to_string()),
        });
    }
}
