//! Under `force`, Flux deletes an object whenever the API server calls its update invalid.

use serde_json::Value;

use super::Sides;
use super::resource::{
    DAEMON_SET, DEPLOYMENT, Resource, STATEFUL_SET, is_unresolved, text, type_of,
};
use super::tree::Node;
use crate::prelude::*;
use crate::volumes::quantity;

const FIXED_IN_A_CLAIM: &str =
    "accessModes dataSource dataSourceRef selector storageClassName volumeMode volumeName";
const FIXED_IN_A_STATEFUL_SET: &str =
    "podManagementPolicy selector serviceName volumeClaimTemplates";
const DURATIONS: [&str; 3] = ["interval", "retryInterval", "timeout"];
/// The fields of a HelmRelease or a Kustomization that take whatever has got through a build.
const FREE: &str = "/chart/spec/version /chart/spec/chart /commonMetadata /components /dependsOn \
    /force /images /interval /patches /path /postBuild/substitute /postRenderers /prune \
    /retryInterval /suspend /timeout /values /wait";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rejection {
    /// Only the object's schema or its webhooks can tell.
    Possible,
    /// By a Kustomization that loses its `force` in the same change.
    IfOldSpecRuns,
    Certain,
}

/// Whether the update of an object is rejected, where that would have Flux delete it.
pub(super) fn rejection(sides: &Sides, owner: &Node, old: &Resource) -> Option<Rejection> {
    let under = |node: &Node, new: &Resource| {
        // Flux looks for the annotation on the live object too.
        let is_forced = node.definition.body["force"] == true
            || [old, new].iter().any(|it| it.object.is_marked("force", "enabled"));
        (is_forced && !node.is_suspended() && new.overwrites && old.body != new.body)
            .then(|| of_update(old, new, sides.policy))?
    };
    let lasting = sides.new.get(&old.key).into_iter().flatten().map(|(node, new)| under(node, new));
    let passing = sides.interim(owner, &old.key).flatten().and_then(|new| under(owner, new));
    lasting.chain([passing.map(|it| it.min(Rejection::IfOldSpecRuns))]).max()?
}

/// Flux makes such a delete before it applies anything. While that is refused, a root cannot apply its
/// own new `allow-delete`.
pub(super) fn blocks_root(sides: &Sides, kustomization: &ObjectId) -> bool {
    let root = sides.old_node(kustomization).filter(|node| node.parent.is_none());
    root.is_some_and(|root| {
        let mut at_stake = root.resources().filter(|it| it.is_at_stake(sides.policy));
        at_stake.any(|it| rejection(sides, root, it) == Some(Rejection::Certain))
    })
}

fn of_update(old: &Resource, new: &Resource, policy: &Policy) -> Option<Rejection> {
    let (before, after) = (&*old.body, &*new.body);
    let differs_in = |fields: &str| fields.split(' ').any(|it| before[it] != after[it]);
    let size = |spec: &Value| quantity::bytes(&unquoted(&spec["resources"]["requests"]["storage"]));
    let (is_certain, is_possible) = match old.key.kind {
        Kind::VolumeClaim => {
            let sizes = [before, after].map(size);
            let is_unread = sizes.contains(&0) && differs_in("resources");
            (differs_in(FIXED_IN_A_CLAIM) || (!is_unread && sizes[1] < sizes[0]), is_unread)
        }
        Kind::HelmRelease | Kind::Kustomization => {
            let is_bad = |field| after.get(field).is_some_and(|it| !is_duration(text(it)));
            (DURATIONS.into_iter().any(is_bad), checked(before) != checked(after))
        }
        _ if type_of(&old.key) == STATEFUL_SET => (differs_in(FIXED_IN_A_STATEFUL_SET), true),
        _ if [DEPLOYMENT, DAEMON_SET].contains(&type_of(&old.key)) => (false, false),
        _ => (false, old.is_at_stake(policy)),
    };
    is_certain.then_some(Rejection::Certain).or(is_possible.then_some(Rejection::Possible))
}

fn checked(spec: &Value) -> Value {
    let mut spec = spec.clone();
    for (parent, field) in FREE.split_whitespace().filter_map(|it| it.rsplit_once('/')) {
        spec.pointer_mut(parent).and_then(Value::as_object_mut).map(|it| it.remove(field));
    }
    spec
}

/// As Flux's CRDs have it: `1h30m`, and not `1d`.
fn is_duration(text: &str) -> bool {
    let is_digits = |it: &str| !it.is_empty() && it.bytes().all(|byte| byte.is_ascii_digit());
    let is_part = |part: &str| {
        part.strip_suffix(['s', 'm', 'h'])
            .is_some_and(|number| number.splitn(2, '.').all(is_digits))
    };
    let parts = text.replace("ms", "s");
    is_unresolved(text) || (!text.is_empty() && parts.split_inclusive(['s', 'm', 'h']).all(is_part))
}

#[cfg(test)]
#[test]
fn a_duration_has_no_days() {
    assert!(["10m", "1h30m", "0.5s", "250ms", "${INTERVAL}"].into_iter().all(is_duration));
    assert!(!["1d", "", "10", "m", "1.h", "1h 30m", "-1s"].into_iter().any(is_duration));
}
