//! The findings about updates of a workload that cost its pods their data.

use std::collections::HashSet;

use super::mounts::{self, Detachment};
use super::resource::Resource;
use super::stateful_sets::{self, Update};
use super::tree::Node;
use super::ways::{self, Way};
use super::{Effect, Finding, Sides, data};
use crate::prelude::*;

/// `subject` is what makes the update, as the start of a sentence.
pub(super) fn update(
    sides: &Sides,
    owner: &Node,
    old: &Resource,
    new: &Resource,
    subject: &str,
) -> Option<Finding> {
    if old.body == new.body && old.key == new.key {
        return None;
    }
    let used = data::used_claims([new]);
    let added = data::only_in(&used, &data::used_claims([old]));
    let of_set = stateful_sets::update(old, new).filter(|(update, claims)| {
        // The pods may mount by name what a template used to make.
        *update != Update::TemplateDropped || !data::only_in(claims, &used).is_empty()
    });
    let (effect, what, claims, mut ways): (_, _, _, Vec<Way>) = match of_set {
        Some((Update::ScaledDown, claims)) => (
            Effect::Delete,
            "stops replicas under whenScaled: Delete, so Kubernetes deletes their claims",
            claims,
            vec!["Keep its replicas. Without that field, it has one.".into(), ways::RETAIN_FIRST.into()],
        ),
        Some((Update::MayScaleDown, claims)) => (
            Effect::Unknown,
            "may stop replicas under whenScaled: Delete. That depends on a variable",
            claims,
            vec![ways::GIVE_VARIABLES.into()],
        ),
        Some((Update::Renumbered, claims)) => (
            Effect::Detach,
            "changes ordinals.start, so no pod uses the claims of the old numbers",
            claims,
            vec!["Keep ordinals.start as it is.".into()],
        ),
        Some((Update::TemplateDropped, claims)) => (
            Effect::Detach,
            "drops or renames a claim template. Kubernetes accepts that only if it is created anew, and its pods then start without the old claims",
            claims,
            vec!["Keep the names of its claim templates.".into()],
        ),
        None => match mounts::detached(old, new)? {
            (Detachment::OtherFolder, claims) => (
                Effect::Detach,
                "changes the subPath of a claim, so the pods no longer see their files",
                claims,
                vec![
                    "Keep the subPath as it is. Nothing is deleted, so a revert also brings the files back.".into(),
                    "Stop the pods, and move the files to the new folder of the volume before you merge.".into(),
                ],
            ),
            (Detachment::OtherVolume, claims) => (
                Effect::Detach,
                "gives the pods another volume, so they no longer see their files",
                claims,
                vec!["Keep the pods on the claim that they have.".into()],
            ),
        },
    };
    let left = data::only_in(&claims, &used);
    if effect == Effect::Detach && !left.is_empty() && !added.is_empty() {
        ways.push(ways::move_claims(&left, &added));
    }
    Some(Finding {
        data: Some(claims),
        ways,
        refused: effect.destroys().then_some(false),
        ..sides.finding(effect, &old.key, owner, format!("{subject} {what}."), "")
    })
}

/// A workload that follows its claim to a new name adds nothing to the finding about that claim.
pub(super) fn drop_repeats(findings: &mut Vec<Finding>) {
    let of_claims = findings.iter().filter(|it| it.key.kind == Kind::VolumeClaim);
    let reported = HashSet::<_>::from_iter(
        of_claims.filter(|it| it.effect.destroys()).map(|it| it.key.clone()),
    );
    findings.retain(|finding| {
        let is_of_workload =
            finding.effect == Effect::Detach && finding.key.kind != Kind::VolumeClaim;
        !(is_of_workload && finding.data.iter().flatten().all(|claim| reported.contains(claim)))
    });
}
