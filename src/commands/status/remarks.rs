//! What `status` says below its tables. It goes to stderr, so that a pipe gets only rows.

use helmfence_core::policy::{Protect, Protection};

use super::StatusReport;
use crate::cli::output::note;
use crate::cli::remedy::{describe_risk, remedies_outside_git};
use crate::prelude::*;

pub fn print(listing: &StatusReport, policy: &Policy) {
    listing.unused_allowances.iter().for_each(note);
    for object in
        listing.objects.iter().filter(|it| it.protected.is_some() && !it.remedies.is_empty())
    {
        note(match object.detached {
            Some(detached) => {
                format!("Git no longer has {:#}: its Kustomization {detached}.", object.id)
            }
            None => format!("An upgrade has failed, because it would delete {:#}.", object.id),
        });
        object.remedies.iter().for_each(|it| note(format!("  {}", it.advice)));
    }
    let releases = listing.releases.iter().map(|it| (Kind::HelmRelease, it));
    let mut without_inventory = Vec::new();
    for (kind, summary) in
        releases.chain(listing.kustomizations.iter().map(|it| (Kind::Kustomization, it)))
    {
        let id = ObjectId::new(kind, &summary.namespace, &summary.name);
        summary.risks.iter().for_each(|risk| note(format!("{id}: {}", describe_risk(risk))));
        if let Some(detached) = summary.detached.filter(|_| summary.protected.is_some()) {
            note(format!("Git no longer has {id:#}: its Kustomization {detached}."));
            remedies_outside_git(&id, true).iter().for_each(|it| note(format!("  {}", it.advice)));
        }
        without_inventory
            .extend((summary.protected == Some(Protection::NoInventory)).then_some(id));
    }
    if !without_inventory.is_empty() {
        let verb = if without_inventory.len() == 1 { "is" } else { "are each" };
        note(format!(
            "{} {verb} protected because {}.",
            some_of(&without_inventory),
            Protection::NoInventory
        ));
    }
    let Some((releases, objects)) = listing.unprotected_stateful.zip(listing.unprotected_objects)
    else {
        return;
    };
    let counts = [(releases, "stateful release"), (objects, "other stateful object")].into_iter();
    let exposed = counts
        .filter(|(count, _)| *count > 0)
        .map(|(count, noun)| counted(count, noun))
        .join(" and ");
    let how = match policy.protect {
        Protect::Labelled => {
            "Use helmfence protect, or install helmfence with its default, policy.protect=stateful."
        }
        _ => "helmfence explain says why.",
    };
    match releases + objects {
        0 if listing.releases.is_empty() && listing.objects.is_empty() => {}
        0 => note("No stateful release is unprotected, nor any data that a Kustomization applies."),
        1 => note(format!("{exposed} is not protected. {how}")),
        _ => note(format!("{exposed} are not protected. {how}")),
    }
}
