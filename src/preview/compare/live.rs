//! Adds what only the cluster knows to the findings. It never takes one away: a hold can end, and a
//! missing object be applied, before the change is merged.

use std::collections::BTreeMap;

use super::report::LiveFacts;
use super::{Effect, Finding};
use crate::kinds::Kind;
use crate::object::{Object, ObjectId};
use crate::policy::Policy;

pub fn add(findings: &mut [Finding], cluster: &[Object], policy: &Policy) {
    let by_id = BTreeMap::from_iter(cluster.iter().map(|object| (&object.id, object)));
    let claims = Vec::from_iter(cluster.iter().filter(|it| it.id.kind == Kind::VolumeClaim));
    let losing =
        findings.iter().filter(|it| it.key.is(Kind::Namespace) && it.effect != Effect::Unmanaged);
    let lost_namespaces = Vec::from_iter(losing.map(|it| it.key.name.clone()));
    for finding in findings.iter_mut().filter(|it| it.key.cluster.is_empty()) {
        let Some(id) = finding.key.id().filter(|id| crate::kinds::PROTECTABLE.contains(&id.kind))
        else {
            continue;
        };
        let Some(object) = by_id.get(&id) else {
            finding.live = Some(LiveFacts::default());
            continue;
        };
        let above = finding.chain.iter().filter_map(|path| {
            let (namespace, name) = path.split_once('/')?;
            by_id.get(&ObjectId::new(Kind::Kustomization, namespace, name))
        });
        let suspended = above.chain([object]).filter(|it| it.is_suspended());
        let is_lost = |claim: &&&Object| {
            let is_kept = object.is_release()
                && claim.has_keep_in_template()
                && !lost_namespaces.contains(&claim.id.namespace);
            finding.effect != Effect::Unmanaged && belongs_to(claim, object) && !is_kept
        };
        finding.live = Some(LiveFacts {
            exists: true,
            claims: claims.iter().filter(is_lost).map(|claim| claim.id.to_string()).collect(),
            holds: suspended
                .map(|it| format!("{:#} is suspended by {}", it.id, it.describe_holders()))
                .collect(),
            protection: policy.protection(object).map(|why| why.to_string()),
        });
    }
}

fn belongs_to(claim: &Object, object: &Object) -> bool {
    match object.id.kind {
        Kind::Namespace => claim.id.namespace == object.id.name,
        Kind::HelmRelease if object.spec.kube_config.is_some() => false,
        Kind::HelmRelease => match &object.status.inventory {
            Some(inventory) => inventory.lists(&claim.id),
            None => claim.parent_chart().as_ref() == Some(&object.id),
        },
        _ => claim.id == object.id,
    }
}
