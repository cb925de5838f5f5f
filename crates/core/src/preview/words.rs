//! The sentences of a finding's cause.

use super::Effect;
use super::deletions::{Deletion, Reason};
use crate::prelude::*;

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
        (Reason::Forced, _) if edge.is_race => format!(
            "The API server rejects the update, so Flux deletes {it} if {owner:#} still has force when it sees the new files."
        ),
        (Reason::Forced, _) => {
            format!("The API server rejects the update, so under force Flux deletes {it}.")
        }
        (Reason::Dropped(release), _) => {
            format!("Flux deletes {it} from the chart of {release:#}.")
        }
        (Reason::Owner(release), _) if release.kind == Kind::HelmRelease => {
            format!("Uninstalling {release:#} deletes {it}.")
        }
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

pub fn map_source(source: &ObjectId) -> String {
    let name = shell_word(&format!("{}/{}", source.kind, source));
    format!("pass --source {name}=DIR, where DIR is . for this repository")
}
