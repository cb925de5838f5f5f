//! The ways to go on with a change. Those that keep the data as it is come first.

use serde::Serialize;

use super::deletions::{Deletion, Reason};
use super::resource::Resource;
use super::words::Successor;
use super::{Effect, Finding};
use crate::object::RESOURCE_POLICY;
use crate::prelude::*;
use crate::rules::advice;

const NO_PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune: disabled";
const IN_PLACE: &str = "upgrade.chartNameChangeStrategy: InPlaceUpdate";
pub const GIVE_VARIABLES: &str = "Give the variable's value with --var NAME=VALUE.";
pub const SPEC_FIRST: &str = "Change the Kustomization's spec and its files in separate merges, \
    each of which is safe, or suspend it in an earlier one.";
const AFTER_A_REVERT: &str = "This looks like a revert, after which the application finds its \
    earlier claims again. Move nothing, unless you have moved the data since the first change.";

/// One or two sentences. With a command, they end with a colon.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Way {
    pub text: String,
    pub command: Option<String>,
    /// It works only where helmfence keeps deleted volumes.
    #[serde(skip)]
    needs_keeping: bool,
    /// It puts the old side's volumes in place of the new side's. In a revert, they are the empty ones.
    #[serde(skip)]
    replaces_volumes: bool,
}

impl<T: Into<String>> From<T> for Way {
    fn from(text: T) -> Self {
        Self { text: text.into(), command: None, needs_keeping: false, replaces_volumes: false }
    }
}

impl std::fmt::Display for Way {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.command {
            Some(command) => write!(f, "{} `{command}`", self.text),
            None => f.write_str(&self.text),
        }
    }
}

impl Way {
    pub fn running(text: impl Into<String>, command: String) -> Self {
        Self { command: Some(command), ..Self::from(text) }
    }

    pub(super) fn replaces_volumes(&self) -> bool {
        self.replaces_volumes
    }
}

/// Whether helmfence keeps the volumes that a change deletes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Keeping {
    Yes,
    IfInstalled,
    No,
}

/// Leaves out the ways that would not work, or would make things worse.
pub(super) fn fit(ways: Vec<Way>, keeping: Keeping, is_revert: bool) -> Vec<Way> {
    let fitted = ways.into_iter().filter_map(|way| match keeping {
        _ if is_revert && way.replaces_volumes => Some(AFTER_A_REVERT.into()),
        Keeping::No if way.needs_keeping => None,
        Keeping::IfInstalled if way.needs_keeping => {
            let text = way.text.replacen("Merge", "If helmfence runs in the cluster, merge", 1);
            Some(Way { text, ..way })
        }
        _ => Some(way),
    });
    fitted.dedup().collect()
}

/// It chooses the volume that has the data, which after a revert is the older one.
pub(super) fn restore(release: &ObjectId) -> Way {
    let command = format!("helmfence restore {}", release.as_own_arguments());
    Way { needs_keeping: true, ..Way::running("Merge, and then bring the data back:", command) }
}

/// It comes back under its old name.
pub(super) fn restore_secret(release: &ObjectId) -> Way {
    Way { text: "Merge, and then bring this Secret back:".into(), ..restore(release) }
}

fn move_release(old: &ObjectId, new: &ObjectId) -> Way {
    let into = if new.namespace == old.namespace { new.name.clone() } else { new.to_string() };
    let [name, into, namespace] = [&old.name, &into, &old.namespace].map(|it| shell_word(it));
    let command = format!("helmfence move {name} --into {into} -n {namespace}");
    let text = "Merge, and then move the data to the new release:";
    Way { needs_keeping: true, replaces_volumes: true, ..Way::running(text, command) }
}

/// For claims that still exist after the merge.
pub(super) fn move_claims(left: &[ObjectId], added: &[ObjectId]) -> Way {
    let Some(pairs) = pairs(left, added) else {
        let text = format!(
            "Merge, and then use `helmfence volume move` to give each of {} to the one of {} that \
             takes its place.",
            some_of(left),
            some_of(added)
        );
        return Way { replaces_volumes: true, ..text.into() };
    };
    let command = |[old, new]: [&ObjectId; 2]| {
        let [old, new] = [old, new].map(|it| shell_word(&it.to_string()));
        format!("helmfence volume move {old} --into {new}")
    };
    // A replica that starts beside an empty peer may copy from it.
    let stop = if pairs.len() > 1 { " stop all replicas," } else { "" };
    let text = format!(
        "Merge,{stop} and then move the data to the new claims. If this change is a revert, the \
         data may be there already, so look first:"
    );
    Way {
        replaces_volumes: true,
        ..Way::running(text, pairs.into_iter().map(command).join(" && "))
    }
}

/// Only one claim, or one template's, shows which became which. A wrong guess would swap data.
fn pairs<'a>(left: &'a [ObjectId], added: &'a [ObjectId]) -> Option<Vec<[&'a ObjectId; 2]>> {
    let series = |claim: &ObjectId| match claim.name.rsplit_once('-') {
        Some((series, ordinal)) if ordinal.parse::<u64>().is_ok() => series.to_owned(),
        _ => claim.name.clone(),
    };
    let is_one_series = |claims: &[ObjectId]| claims.iter().map(series).all_equal();
    let is_clear = left.len() <= added.len() && is_one_series(left) && is_one_series(added);
    is_clear.then(|| left.iter().zip(added).map(<[_; 2]>::from).collect())
}

/// `route` is the deletes that lead to the object's, which is the last.
pub(super) fn before_deletion(
    effect: Effect,
    route: &[Deletion],
    successor: Option<&Successor>,
    data: &[ObjectId],
) -> Vec<Way> {
    let Some(last) = route.last() else { return Vec::new() };
    let resource = last.resource;
    if effect == Effect::Unmanaged {
        return match successor {
            Some(Successor::Claimant(_)) => Vec::new(),
            _ => vec!["To uninstall it, resume it in an earlier merge.".into()],
        };
    }
    // A chart's Kustomization goes whatever its annotations say, but its objects need not.
    let can_be_marked = |edge: &&Deletion| !matches!(edge.reason, Reason::Dropped(_));
    let annotate =
        |edge: &Deletion| format!("merge the annotation `{NO_PRUNE}` on {:#}", edge.resource.key);
    if let Some(edge) = route.iter().find(|edge| edge.is_race) {
        let in_steps = format!(
            "First {}. Move it in a second merge, and drop the annotation in a third.",
            annotate(edge)
        );
        return vec![if edge.new_owner.is_some() { in_steps.into() } else { SPEC_FIRST.into() }];
    }
    if let Some(edge) = route.iter().find(|edge| edge.reason == Reason::Forced) {
        return vec![match RECONCILED.contains(&edge.resource.key.kind) {
            true => "Fix the spec: a duration has only the units ms, s, m and h.".into(),
            false => "Add an object of another name, and copy the data before you remove this one."
                .into(),
        }];
    }
    // What goes with a namespace or a CRD is saved only by keeping that.
    let pruned = route.iter().filter(can_be_marked).rfind(|edge| edge.is_judged()).unwrap_or(last);
    let first = annotate(pruned);
    let remove_old = advice::abandon(&resource.key).command;
    match successor {
        Some(Successor::Claimant(_)) => {
            let text = format!("First {first}. Then merge this change, and remove the old one:");
            vec![Way::running(text, remove_old)]
        }
        Some(Successor::Renamed(new)) if new.kind == Kind::HelmRelease => {
            let text = format!(
                "Keep the Helm release. First {first}. Then merge this change with {} in the new \
                 HelmRelease, and remove the old one:",
                helm_names(resource)
            );
            let mut ways = vec![Way::running(text, remove_old)];
            // An operator finds its data by its object's name, and a bucket goes with the uninstall.
            if !data.iter().any(|it| it.kind.is_custom()) {
                ways.push(move_release(&resource.key, new));
            }
            ways
        }
        Some(Successor::Renamed(new)) if new.kind == Kind::VolumeClaim => {
            let moved = move_claims(std::slice::from_ref(&resource.key), &[(*new).clone()]);
            let text =
                moved.text.replacen("Merge,", &format!("First {first}. Merge this change,"), 1);
            vec!["Keep its name and its namespace.".into(), Way { text, ..moved }]
        }
        _ => vec![
            format!("Keep {:#} in Git.", route[0].resource.key).into(),
            format!("To keep it running outside Git, first {first}.").into(),
        ],
    }
}

/// For an object that an upgrade deletes or leaves. `added` are the claims that may take its place.
pub(super) fn before_upgrade(
    finding: &Finding,
    release: &ObjectId,
    added: &[ObjectId],
) -> Vec<Way> {
    let mut lost = finding.data.clone().unwrap_or_default();
    lost.retain(|it| it.kind == Kind::VolumeClaim);
    let is_renamed = !lost.is_empty() && !added.is_empty();
    let keep_name = format!(
        "Set the values so that the pods go on using {}. Many charts have fullnameOverride or \
         existingClaim for that.",
        some_of(&lost)
    );
    match finding.effect {
        Effect::Detach if is_renamed => vec![keep_name.into(), move_claims(&lost, added)],
        Effect::Detach => vec![keep_name.into()],
        _ if is_renamed => {
            vec!["Set the values so that it keeps its name.".into(), restore(release)]
        }
        _ if finding.key.kind.name() == "StatefulSet" => vec![STAYS.into(), RETAIN_FIRST.into()],
        _ => vec![STAYS.into(), keep_in_cluster(&finding.key)],
    }
}

pub const STAYS: &str = "Set the values so that it stays.";
pub const RETAIN_FIRST: &str =
    "To keep the claims, first merge Retain in its persistentVolumeClaimRetentionPolicy.";

/// An upgrade goes by the annotation of the live object.
pub(super) fn keep_in_cluster(id: &ObjectId) -> Way {
    let command = format!("{} --overwrite {RESOURCE_POLICY}=keep", advice::kubectl("annotate", id));
    Way::running("To have Helm leave it in the cluster, run this before the merge:", command)
}

/// `gone` are the stateful objects that only the old chart has, if both were rendered.
pub(super) fn before_another_chart(release: &ObjectId, gone: Option<Vec<ObjectId>>) -> Vec<Way> {
    let in_place = format!("Set `{IN_PLACE}`, which needs Flux 2.9");
    let Some(gone) = gone else {
        return vec![
            format!(
                "{in_place}, and run preview with charts. That upgrade deletes every claim that the \
                 new chart names otherwise."
            )
            .into(),
        ];
    };
    if gone.is_empty() {
        return vec![format!("{in_place}. The new chart has the same stateful objects.").into()];
    }
    let mut ways = vec![
        format!(
            "Install the new chart as another release, and copy the data. Even an upgrade in place \
             loses {}.",
            some_of_any_kind(&gone)
        )
        .into(),
    ];
    if matches!(&gone[..], [only] if only.kind == Kind::VolumeClaim) {
        ways.push(restore(release));
    }
    ways
}

pub(super) fn helm_names(release: &Resource) -> String {
    let [name, target, storage] = release.object.wanted_target().fields();
    format!("`{name}`, `{target}` and `{storage}`")
}

pub(super) fn abandon(release: &Resource) -> Way {
    Way::running("After the merge, remove the old one:", advice::abandon(&release.key).command)
}

pub(super) fn after_leaving(resource: &Resource) -> Way {
    let id = &resource.key;
    let removal = match RECONCILED.contains(&id.kind) {
        true => advice::uninstall(id).command,
        false => advice::kubectl("delete", id),
    };
    Way::running("Nothing is lost. If you want it deleted, run this after the merge:", removal)
}
