//! The findings about objects that are deleted, or that leave Git and stay.

use super::deletions::{Deletion, Deletions, Reached, Reason};
use super::installed::{self, agreed};
use super::resource::{Resource, is_unresolved};
use super::tree::Node;
use super::words::{self, Successor};
use super::{Effect, Finding, Sides};
use crate::graph::{Graph, removes_contents};
use crate::prelude::*;
use crate::rules::refuses_delete;

pub fn find(sides: &Sides, deletions: &Deletions, worlds: &[Graph]) -> Vec<Finding> {
    let admitted = Vec::from_iter(worlds.iter().map(|world| {
        deletions.reach(|edge| {
            let id = &edge.resource.key;
            let object = world.get(id);
            !(edge.is_judged()
                && id.is_local()
                && object.is_some_and(|it| refuses_delete(it, sides.policy, Some(world))))
        })
    }));
    let added = Vec::from_iter(sides.added());
    let finding = |(owner, resource): (&Node, &Resource)| {
        let key = &resource.key;
        if !deletions.possible.contains_key(key) {
            // A Kustomization that has left Git, and stays, goes on applying it.
            let is_applied = !deletions.possible.contains_key(owner.key())
                && sides.new_node(owner).is_none()
                && sides.interim(owner, key).flatten().is_some();
            return left_behind(sides, owner, resource, &added).filter(|_| !is_applied);
        }
        let finding = deleted(sides, deletions, resource, &added)?;
        let refused = agreed(key, admitted.iter().map(|deleted| !deleted.contains_key(key)));
        Some(Finding { refused: refused.filter(|_| finding.effect != Effect::Unknown), ..finding })
    };
    sides.old_objects().filter_map(finding).collect()
}

fn deleted(
    sides: &Sides,
    deletions: &Deletions,
    resource: &Resource,
    added: &[&Resource],
) -> Option<Finding> {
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
    let place = (&sides.rendering.old, Some(edge.owner));
    if let Some(other) = lookalike(sides, resource, added).filter(|_| edge.origin().is_none()) {
        let cause = format!("It may be {:#}, or be pruned: that depends on a variable.", other.key);
        return Some(Finding::new(Effect::Unknown, key, place, cause, words::GIVE_VARIABLES));
    }
    let (route, successor) = (route(edge, reached), successor(sides, resource, added));
    let cause = words::deletion(effect, &route, successor.as_ref());
    let advice = words::before_deletion(effect, &route, successor.as_ref());
    Some(Finding::new(effect, key, place, cause, advice))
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
    let mut advice = words::after_leaving(resource);
    if let Some(Successor::Claimant(other)) = successor(sides, resource, added) {
        cause +=
            &format!(" {other:#} claims the same Helm release, so the two will fight over it.");
        advice = words::abandon(resource);
    }
    Some(Finding::new(Effect::Unmanaged, key, (&sides.rendering.old, Some(owner)), cause, advice))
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
    let mut all = sides.new.values().flatten().map(|it| it.1).filter(is_alike);
    if is_release && let Some(new) = all.find(|it| old.object.shares_helm_release_with(&it.object))
    {
        return Some(Successor::Claimant(&new.key));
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
    let renamed = candidates().filter(|new| is_release && is_near(new) && has_same_chart(new));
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
