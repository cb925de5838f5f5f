//! The sentences of a finding: its cause, and the safe way to make the change.

use super::Effect;
use super::deletions::{Deletion, Reason};
use super::resource::Resource;
use crate::forecast::Change;
use crate::prelude::*;
use crate::rules::advice;

const NO_PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune: disabled";
pub const GIVE_VARIABLES: &str = "Give the variable's value with --var NAME=VALUE.";
pub const SPEC_FIRST: &str = "Change the Kustomization's spec and its files in separate merges, \
    each of which is safe, or suspend it in an earlier one.";

/// What takes the place of an object that leaves Git.
pub enum Successor<'a> {
    /// A HelmRelease that stands for the same Helm release.
    Claimant(&'a ObjectId),
    Renamed(&'a ObjectId),
}

/// `route` is the deletes that lead to the object's, which is the last.
pub fn deletion(effect: Effect, route: &[Deletion], successor: Option<&Successor>) -> String {
    let Some(last) = route.last() else { return String::new() };
    let resource = last.resource;
    let name = |edge: &Deletion| match edge.resource.key == resource.key {
        true => "it".to_owned(),
        false => format!("{:#}", edge.resource.key),
    };
    let mut sentences = Vec::from_iter(route.iter().map(|edge| step(edge, &name(edge))));
    let target = resource.object.wanted_target();
    let opening = if effect == Effect::Race { "In that case this" } else { "This" };
    sentences.extend(match resource.key.kind {
        _ if effect == Effect::Unmanaged => {
            Some(format!("It is suspended, so Helm release {target} stays with no owner."))
        }
        Kind::HelmRelease if matches!(last.reason, Reason::Host(_)) => None,
        Kind::HelmRelease => Some(format!("{opening} uninstalls Helm release {target}.")),
        Kind::Namespace => Some(format!("{opening} deletes everything in it.")),
        Kind::Crd => Some(format!("{opening} deletes every object of its kind.")),
        _ => None,
    });
    sentences.extend(successor.map(|successor| match successor {
        Successor::Claimant(new) if effect == Effect::Unmanaged => format!("{new:#} adopts it."),
        Successor::Claimant(new) => {
            format!("{new:#} claims the same Helm release, and loses it too.")
        }
        Successor::Renamed(new) => format!("It looks renamed to {new:#}, which starts anew."),
    }));
    sentences.join(" ")
}

fn step(edge: &Deletion, it: &str) -> String {
    let owner = edge.owner.key();
    match (edge.reason, edge.new_owner) {
        (Reason::Removed | Reason::PruningChanged | Reason::OldSpec, Some(new_owner)) => {
            format!(
                "{owner:#} gives {it} up to {new_owner:#}, and prunes it if it reconciles first."
            )
        }
        (Reason::Removed, None) => format!("{owner:#} no longer has {it}, and prunes it."),
        (Reason::PruningChanged, None) => format!(
            "{owner:#} no longer has {it}. The same change turns its pruning on or off, or suspends \
             it, and it may reconcile before or after that is applied."
        ),
        (Reason::OldSpec, None) => format!(
            "{owner:#} prunes {it} if it reconciles the new files before its own new spec is applied."
        ),
        (Reason::Forced, _) => format!(
            "An immutable field changes under force, so Flux deletes {it} and creates it anew."
        ),
        (Reason::Owner(_), Some(new_owner)) => {
            format!(
                "Deleting {owner:#} prunes {it}, unless {new_owner:#} has taken it over by then."
            )
        }
        (Reason::Owner(_), None) if edge.is_race => {
            format!("Deleting {owner:#} prunes {it}, unless that has seen the new files first.")
        }
        (Reason::Owner(_), None) => format!("Deleting {owner:#} prunes {it}."),
        (Reason::Container(key), _) => format!("Deleting {key:#} deletes {it}."),
        (Reason::Host(key), _) => format!("{key:#} has its workloads or its Helm storage."),
    }
}

pub fn before_deletion(
    effect: Effect,
    route: &[Deletion],
    successor: Option<&Successor>,
) -> String {
    let Some(last) = route.last() else { return String::new() };
    let resource = last.resource;
    // What goes with a namespace or a CRD is saved only by keeping that.
    let pruned = route.iter().rfind(|edge| edge.is_judged()).unwrap_or(last);
    let racing = route.iter().find(|edge| edge.is_race);
    let annotate = |edge: &Deletion| {
        format!("First merge the annotation {NO_PRUNE} on {:#}", edge.resource.key)
    };
    match (racing, successor) {
        _ if effect == Effect::Unmanaged => {
            "To uninstall it, resume it in an earlier merge. To find what stays: helmfence orphans -A".into()
        }
        (Some(edge), _) if edge.new_owner.is_some() => {
            format!("{}. Move it in a second merge, and drop the annotation in a third.", annotate(edge))
        }
        (Some(_), _) => SPEC_FIRST.into(),
        _ if last.reason == Reason::Forced => {
            "Add a claim of another name, and copy the data before you remove this one.".into()
        }
        (None, Some(_)) if resource.key.kind == Kind::HelmRelease => format!(
            "{}. In a second merge, take the old HelmRelease out of Git and add the new one with {}, so that it adopts the Helm release. {}",
            annotate(pruned),
            helm_names(resource),
            abandon(resource)
        ),
        _ => format!("{} if it should stay.", annotate(pruned)),
    }
}

pub fn before_reinstall(old: &Resource, change: &Change) -> String {
    match change {
        Change::Target(_) => format!("To keep the Helm release, set {}.", helm_names(old)),
        Change::Chart(_) | Change::MissingSource(_) => {
            "To upgrade in place, set upgrade.chartNameChangeStrategy: InPlaceUpdate, \
                             which needs helm-controller 1.6."
                .into()
        }
    }
}

fn helm_names(release: &Resource) -> String {
    let [name, target, storage] = release.object.wanted_target().fields();
    format!("{name}, {target} and {storage}")
}

pub fn abandon(release: &Resource) -> String {
    let command = advice::abandon(&release.object.id).command;
    format!("After that merge, remove the old one with: {command}")
}

pub fn after_leaving(resource: &Resource) -> String {
    let id = &resource.key;
    let removal = match RECONCILED.contains(&id.kind) {
        true => advice::uninstall(id).command,
        false => advice::kubectl("delete", id),
    };
    format!("Nothing is lost. To remove it after the merge: {removal}")
}

pub fn map_source(source: &ObjectId) -> String {
    let name = shell_word(&format!("{}/{}", source.kind, source));
    format!("pass --source {name}=DIR, where DIR is . for this repository")
}
