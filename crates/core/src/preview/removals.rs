//! The findings about objects that are deleted, or that leave Git and stay.

use super::charts::Release;
use super::deletions::{Deletion, Deletions, Reached, Reason};
use super::forced::{self, Rejection};
use super::installed::{self, agreed};
use super::namespaces::Namespaces;
use super::resource::{Resource, is_unresolved};
use super::tree::Node;
use super::ways::{self, Way};
use super::words::{self, Successor};
use super::{Effect, Finding, Sides, data, stateful_sets};
use crate::graph::{Graph, removes_contents};
use crate::kind::KUSTOMIZE_GROUP;
use crate::prelude::*;
use crate::rules::advice;

pub fn find(sides: &Sides, deletions: &Deletions, worlds: &[Graph]) -> Vec<Finding> {
    let admitted = Vec::from_iter(worlds.iter().map(|world| {
        deletions.reach(|edge| !(edge.is_judged() && is_refused(sides, &edge.resource.key, world)))
    }));
    let added = Vec::from_iter(sides.added());
    let namespaces = Namespaces::survey(sides, deletions);
    let finding = |(owner, resource): (&Node, &Resource)| {
        let key = &resource.key;
        if !deletions.possible.contains_key(key) {
            // A Kustomization that has left Git, and stays, goes on applying it.
            let is_applied = !deletions.possible.contains_key(owner.key())
                && sides.new_node(owner).is_none()
                && sides.interim(owner, key).flatten().is_some();
            let left = left_behind(sides, owner, resource, &added).filter(|_| !is_applied);
            return left.or_else(|| perhaps_forced(sides, owner, resource));
        }
        let (mut finding, route) = deleted(sides, deletions, resource, &added)?;
        if finding.effect == Effect::Unknown {
            return Some(finding);
        }
        finding.refused = agreed(key, admitted.iter().map(|deleted| !deleted.contains_key(key)));
        if finding.effect.destroys() {
            finding.data = match key.kind {
                Kind::Namespace => namespaces.data_in(key),
                Kind::Crd => data::of_container(resource, &worlds[0], sides.policy),
                _ => data_of(sides, deletions, resource, &added),
            };
            let (world, admitted) = worlds.last().zip(admitted.last())?;
            finding.heals = heals(sides, &finding, &route, world, admitted);
        }
        let (successor, data) = (successor(sides, resource, &added), finding.data.as_deref());
        finding.ways = ways::before_deletion(
            finding.effect,
            &route,
            successor.as_ref(),
            data.unwrap_or_default(),
        );
        Some(finding)
    };
    sides.old_objects().filter_map(finding).collect()
}

fn is_refused(sides: &Sides, id: &ObjectId, world: &Graph) -> bool {
    id.is_local() && world.get(id).is_some_and(|object| sides.refuses_delete(object, world))
}

fn data_of(
    sides: &Sides,
    deletions: &Deletions,
    resource: &Resource,
    added: &[&Resource],
) -> Option<Vec<ObjectId>> {
    let key = &resource.key;
    let is_swept = |id: &ObjectId| {
        deletions.possible.contains_key(&id.beside(Kind::Namespace, "", &id.namespace))
    };
    if key.kind == Kind::HelmRelease {
        let old = Release::in_git(resource, &sides.old);
        let Some(Successor::Renamed(new)) = successor(sides, resource, added) else {
            return data::of_release(sides, old, &is_swept);
        };
        let new = Release::in_git(sides.new.find(new)?, &sides.new);
        return data::of_replaced(sides, old, new, &is_swept);
    }
    // A StatefulSet that Flux creates again finds its claims.
    let is_created_again = stateful_sets::leaves_claims(resource)
        && !is_swept(key)
        && sides.updates_of(resource).next().is_some_and(|new| new.body == resource.body);
    match data::is_data_kind(resource, sides.policy) && !is_created_again {
        true => Some(data::of_object(resource, is_swept(key))),
        false => Some(Vec::new()),
    }
}

/// Whether a refusal only bridges the time until something else has taken the object over. In `world`,
/// each release whose chart is not known has a claim: without one, it has nothing to lose.
fn heals(
    sides: &Sides,
    finding: &Finding,
    route: &[Deletion],
    world: &Graph,
    admitted: &Reached,
) -> bool {
    let key = &finding.key;
    let is_taken_over = finding.follow_up.is_some()
        || (finding.effect == Effect::Race && sides.new.contains_key(key));
    let stays_stuck = |edge: &Deletion| {
        let id = &edge.resource.key;
        edge.reason == Reason::Forced
            || (id.kind == Kind::Kustomization && is_refused(sides, id, world))
    };
    if !is_taken_over || !key.is_local() || route.iter().any(stays_stuck) {
        return false;
    }
    if finding.refused == Some(true) {
        return true;
    }
    if finding.data.is_some() {
        return false;
    }
    // Git need not show the objects of a CRD's kind. The server refuses its delete while there are any.
    let is_protected_in_use = |crd: &Object| {
        let Some(kind) = crd.defined_kind() else { return false };
        let in_use = world.with(vec![ObjectId::new(kind, "", "any").into()]);
        sides.refuses_delete(crd, &in_use)
    };
    !admitted.contains_key(key)
        || (key.kind == Kind::Crd && world.get(key).is_some_and(is_protected_in_use))
}

/// With the deletes that lead to it.
fn deleted<'a>(
    sides: &Sides,
    deletions: &Deletions<'a>,
    resource: &Resource,
    added: &[&Resource],
) -> Option<(Finding, Vec<Deletion<'a>>)> {
    let (key, is_release) = (&resource.key, resource.key.kind == Kind::HelmRelease);
    resource.is_at_stake(sides.policy).then_some(())?;
    let is_orphaned =
        is_release && !removes_contents(&installed::release(resource, &sides.old), sides.policy);
    let harmful = |reached: &Reached| {
        let is_harmful = |edge: &Deletion| !is_orphaned || matches!(edge.reason, Reason::Host(_));
        reached.get(key)?.iter().position(is_harmful)
    };
    let (effect, reached, index) = match (harmful(&deletions.certain), harmful(&deletions.possible))
    {
        (Some(index), _) if is_release => (Effect::Uninstall, &deletions.certain, index),
        (Some(index), _) => (Effect::Delete, &deletions.certain, index),
        (None, Some(index)) => (Effect::Race, &deletions.possible, index),
        // The one that Flux creates anew adopts the Helm release.
        (None, None) if sides.new.contains_key(key) => return None,
        (None, None) => (Effect::Unmanaged, &deletions.possible, 0),
    };
    let edge = reached.get(key)?.get(index)?;

    if let Some(other) = lookalike(sides, resource, added).filter(|_| edge.origin().is_none()) {
        let cause = format!("It may be {:#}, or be pruned: that depends on a variable.", other.key);
        let finding = sides.finding(Effect::Unknown, key, edge.owner, cause, ways::GIVE_VARIABLES);
        return Some((finding, Vec::new()));
    }
    let (route, successor) = (route(edge, reached), successor(sides, resource, added));
    let cause = words::deletion(effect, &route, successor.as_ref());
    let finding = Finding {
        follow_up: follow_up(sides, resource).filter(|_| effect.destroys()),
        ..sides.finding(effect, key, edge.owner, cause, "")
    };
    Some((finding, route))
}

/// A HelmRelease that stays beside its heir has to be abandoned.
fn follow_up(sides: &Sides, old: &Resource) -> Option<String> {
    sides.heir(old).map(|_| advice::abandon(&old.key).command)
}

/// An update under `force` that the API server may or may not accept.
fn perhaps_forced(sides: &Sides, owner: &Node, resource: &Resource) -> Option<Finding> {
    (forced::rejection(sides, owner, resource)? == Rejection::Possible).then_some(())?;
    let cause =
        "Its spec changes under force. If the API server rejects the new one, Flux deletes it.";
    let way = "Turn force off in an earlier merge, or try the new manifest with `kubectl apply --server-side --dry-run=server`.";
    Some(sides.finding(Effect::Unknown, &resource.key, owner, cause, way))
}

/// The deletes that lead to this one, first to last. An object's first edge never leads back to it.
fn route<'a>(last: &Deletion<'a>, reached: &Reached<'a>) -> Vec<Deletion<'a>> {
    let earlier = |edge: &Deletion| reached.get(edge.origin()?)?.first().copied();
    let mut route = Vec::from_iter(std::iter::successors(Some(*last), earlier));
    route.reverse();
    route
}

/// An object that no Kustomization applies any more, and that nothing deletes.
fn left_behind(
    sides: &Sides,
    owner: &Node,
    resource: &Resource,
    added: &[&Resource],
) -> Option<Finding> {
    let key = &resource.key;
    let counts = resource.is_at_stake(sides.policy) || key.kind == Kind::Kustomization;
    if !counts || sides.new.contains_key(key) || sides.is_out_of_sight(owner) {
        return None;
    }
    let (by, now) = (owner.key(), sides.new_node(owner));
    let prunes = now.unwrap_or(owner).definition.object.spec.prune;
    if prunes && !resource.overwrites && resource.object.is_marked("prune", "disabled") {
        let cause = "It leaves Git. Its other marks keep Flux from updating it, so the live object may lack prune: disabled, and be pruned.";
        let annotate = advice::kubectl("annotate", key);
        let command = format!("{annotate} --overwrite {KUSTOMIZE_GROUP}/prune=disabled");
        let way = Way::running("Before the merge, run:", command);
        return Some(sides.finding(Effect::Unknown, key, owner, cause, way));
    }
    let why = match now {
        Some(now) if now.definition.object.target_cluster() != *key.cluster => return None,
        _ if !resource.object.is_pruned_by(&owner.definition.object.id) => {
            "its own label or annotation turns pruning off".to_owned()
        }
        Some(now) if now.is_suspended() => {
            format!("{by:#} is suspended and prunes nothing until it is resumed")
        }
        Some(_) => format!("{by:#} does not prune"),
        None if owner.is_suspended() => format!("{by:#} leaves Git while it is suspended"),
        None => format!("{by:#} leaves Git without pruning it"),
    };
    let mut cause = format!("It leaves Git and stays in the cluster, because {why}.");
    let mut way = ways::after_leaving(resource);
    if let Some(Successor::Claimant(other)) = successor(sides, resource, added) {
        cause +=
            &format!(" {other:#} claims the same Helm release, so the two will fight over it.");
        way = ways::abandon(resource);
    }
    let finding = sides.finding(Effect::Unmanaged, key, owner, cause, way);
    Some(Finding { follow_up: follow_up(sides, resource), ..finding })
}

/// What takes the place of an object that leaves Git.
fn successor<'a>(
    sides: &Sides<'a>,
    old: &Resource,
    added: &[&'a Resource],
) -> Option<Successor<'a>> {
    let is_release = old.key.kind == Kind::HelmRelease;
    let is_alike =
        |new: &&Resource| new.key.kind == old.key.kind && new.key.cluster == old.key.cluster;
    if is_release && let Some(new) = sides.new_releases.rivals(&old.object).next() {
        return Some(Successor::Claimant(sides.new.get_key_value(&new.id)?.0));
    }
    // Many releases share a chart, so a new name counts only under the same or a new Kustomization.
    let is_near = |new: &Resource| {
        let owner = new.object.kustomization();
        owner == old.object.kustomization() || owner.is_some_and(|id| sides.old_node(&id).is_none())
    };
    let has_same_chart = |new: &Resource| {
        let name = installed::chart_name(old, &sides.old);
        name.is_some() && name == installed::chart_name(new, &sides.new)
    };
    let candidates = || added.iter().copied().filter(is_alike);
    let is_claim = old.key.kind == Kind::VolumeClaim;
    let renamed = candidates()
        .filter(|new| is_near(new) && (is_claim || (is_release && has_same_chart(new))));
    let new = candidates().find(|new| new.key.name == old.key.name).or(renamed.exactly_one().ok());
    new.filter(|_| !sides.new.contains_key(&old.key)).map(|new| Successor::Renamed(&new.key))
}

/// An added object that may be this one, for all that is known of the variables in their names.
fn lookalike<'a>(sides: &Sides, old: &Resource, added: &[&'a Resource]) -> Option<&'a Resource> {
    let may_equal = |a: &str, b: &str| a == b || is_unresolved(a) || is_unresolved(b);
    added.iter().copied().filter(|_| !sides.new.contains_key(&old.key)).find(|new| {
        new.key.kind == old.key.kind
            && new.object.kustomization() == old.object.kustomization()
            && may_equal(&new.key.namespace, &old.key.namespace)
            && may_equal(&new.key.name, &old.key.name)
    })
}
