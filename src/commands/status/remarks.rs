//! What `status` says below its tables. It goes to stderr, so that a pipe gets only rows.

use helmfence_core::policy::Protection;

use super::StatusReport;
use crate::cli::output::note;
use crate::cli::remedy::{describe_risk, remedies_outside_git};
use crate::prelude::*;

pub fn print(listing: &StatusReport) {
    listing.volumes.lines().into_iter().for_each(note);
    if !listing.protected.is_empty() {
        note(format!("Also protected: {:#}.", listing.protected.iter().format(", ")));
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
    match listing.unprotected_stateful.filter(|_| !listing.releases.is_empty()) {
        None => {}
        Some(0) => note("No stateful release is unprotected."),
        Some(count) => note(format!(
            "{count} stateful {} not protected. Use helmfence protect, or set the chart value policy.protect to stateful.",
            if count == 1 { "release is" } else { "releases are" }
        )),
    }
}
