//! helmfence's own installation: whether it guards the cluster, and whether the change removes it.

use strum::VariantArray;

use super::charts::{Contents, Release};
use super::deletions::Deletions;
use super::resource::{DEPLOYMENT, FLUX_INSTANCE, Resource, text, type_of};
use super::tree::{Index, Node};
use super::{Effect, Live, PreviewReport, Sides, installed, mounts};
use crate::chart;
use crate::policy::{Mode, Profile};
use crate::prelude::*;
use crate::rules::rule_ids;

const KEEP_IT: &str = "Keep it in Git, with the same names and namespace.";

fn is_server(resource: &Resource) -> bool {
    let has = |(name, value)| resource.object.labels.get(name).is_some_and(|it| it == value);
    let mut labels = chart::SERVER_LABELS.split(',').filter_map(|it| it.split_once('='));
    type_of(&resource.key) == DEPLOYMENT && labels.all(has)
}

/// The server's Deployment, or a HelmRelease of helmfence's chart. That chart is seldom at hand, so
/// its name has to tell.
fn is_helmfence(resource: &Resource, side: &Index) -> bool {
    if !resource.key.is_local() {
        return false;
    }
    if resource.key.kind != Kind::HelmRelease {
        return is_server(resource);
    }
    let name = installed::chart_name(resource, side).unwrap_or_else(|| {
        let helm_chart = resource.object.referenced_source().and_then(|id| side.find(&id));
        let holder = helm_chart.unwrap_or(resource);
        holder.chart_in_source().map_or("", |(_, spec)| text(&spec["chart"])).to_owned()
    });
    name.trim_end_matches('/').rsplit('/').next() == Some(chart::NAME)
}

/// What a release's chart has on that side, if it has been rendered.
fn contents<'a>(sides: &Sides<'a>, release: &Resource, side: &Index) -> Option<&'a Contents> {
    if release.key.kind != Kind::HelmRelease || sides.charts.known.rendered.is_empty() {
        return None;
    }
    let install = Release::in_git(release, side).install();
    let old = sides.old.find(&release.key).map(|old| Release::in_git(old, &sides.old).install());
    sides.charts.at_hand(&match old {
        Some(old) => install.after(&old),
        None => install,
    })
}

/// The objects in Git that install helmfence on one side, themselves or through their charts.
fn installers<'a>(sides: &Sides, side: &'a Index<'a>) -> Vec<(&'a Node, &'a Resource)> {
    let installs_it = |resource: &Resource| {
        let below = contents(sides, resource, side).into_iter().flat_map(|it| it.objects.values());
        below.chain([resource]).any(|object| is_helmfence(object, side))
    };
    let objects = side.values().filter_map(|copies| copies.first().copied());
    objects.filter(|(_, resource)| installs_it(resource)).collect()
}

/// The policy with which one side installs helmfence, if Git shows that.
pub(super) fn policy(sides: &Sides, side: &Index) -> Option<Policy> {
    let (_, installer) = *installers(sides, side).first()?;
    if installer.key.kind == Kind::HelmRelease && is_helmfence(installer, side) {
        return policy_in_values(Release::in_git(installer, side));
    }
    let config_map = match contents(sides, installer, side) {
        Some(chart) => chart.objects.values().find(|it| it.key.name == chart::POLICY_CONFIG_MAP),
        None => {
            let (kind, namespace) = (Kind::of("", "ConfigMap"), &installer.key.namespace);
            side.find(&ObjectId::new(kind, namespace, chart::POLICY_CONFIG_MAP))
        }
    };
    let file = config_map?.body[chart::POLICY_KEY].as_str()?;
    Policy::of(Profile::default()).overlaid(file, &rule_ids()).ok()
}

fn policy_in_values(release: Release) -> Option<Policy> {
    let values = release.install().values.ok()?;
    if values.gap().is_some() || values.merged["replicas"] == 0 {
        return None;
    }
    let is_named = |it: &&Profile| values.merged["profile"] == <&str>::from(**it);
    let profile = Profile::VARIANTS.iter().find(is_named).copied().unwrap_or_default();
    let overlay = values.merged["policy"].as_object().cloned().unwrap_or_default();
    Policy::of(profile).overlaid(&serde_json::json!(overlay).to_string(), &rule_ids()).ok()
}

/// Whether helmfence is known to refuse prunes all through the change, and Flux to try them again.
pub(super) fn is_guarded(
    report: &PreviewReport,
    sides: &Sides,
    deletions: &Deletions,
    live: Option<&Live>,
) -> bool {
    let enforces = |policy: &Option<Policy>| policy.as_ref().map(|it| it.mode == Mode::Enforce);
    let [old, new] = sides.installed_policies.each_ref().map(enforces);
    let is_installed = match live {
        Some(live) => live.is_enforcing && new != Some(false),
        None => old == Some(true) && new == Some(true),
    };
    is_installed
        && !report.removes_helmfence()
        && !may_be_pruned_unrefused(sides, deletions)
        && !shows_flux_before_2_9(sides, live)
}

/// Without its mark against pruning, a server cannot hold on to plain manifests. Nor could those
/// versions whose HelmRelease had only the label.
fn may_be_pruned_unrefused(sides: &Sides, deletions: &Deletions) -> bool {
    let mut deleted = deletions.possible.keys().filter_map(|key| sides.old.find(key));
    deleted.any(|it| {
        is_server(it) || (it.object.protect_label() == Some(false) && is_helmfence(it, &sides.old))
    })
}

/// Such a Flux forgets an object whose prune was refused.
fn shows_flux_before_2_9(sides: &Sides, live: Option<&Live>) -> bool {
    let is_before = |version: &str, major: &str, minor: u32| {
        let rest = version.trim_start_matches(['v', '~', '=']).strip_prefix(major);
        let found = rest.and_then(|it| it.split('.').next()?.parse::<u32>().ok());
        found.is_some_and(|found| found < minor)
    };
    let is_old_image = |image: &str| {
        image
            .split_once("kustomize-controller:")
            .is_some_and(|(_, tag)| is_before(tag, "1.", 9) || is_before(tag, "0.", u32::MAX))
    };
    let shows_it = |resource: &Resource| {
        let instance = match type_of(&resource.key) {
            FLUX_INSTANCE => &*resource.body,
            // The values of flux-operator's chart for a FluxInstance.
            _ => &resource.body["values"]["instance"],
        };
        is_before(text(&instance["distribution"]["version"]), "2.", 9)
            || mounts::containers(resource).iter().any(|it| is_old_image(text(&it["image"])))
    };
    let in_git = sides.old.values().chain(sides.new.values()).flatten();
    in_git.into_iter().any(|(_, resource)| resource.key.is_local() && shows_it(resource))
        || live.is_some_and(|live| live.flux_images.iter().any(|image| is_old_image(image)))
}

/// Marks the finding that removes helmfence, and adds one where there is none.
///
/// A server may refuse its own removal, and Flux may leave it, but Git does not show that for sure.
pub fn mark_removal(report: &mut PreviewReport, sides: &Sides, deletions: &Deletions) {
    for (owner, installer) in installers(sides, &sides.old) {
        let key = &installer.key;
        let place = report.findings.iter().position(|it| it.key == *key);
        let is_reinstalled =
            place.is_some_and(|it| report.findings[it].effect == Effect::Reinstall);
        let is_destroyed = is_reinstalled || deletions.certain.contains_key(key);
        if !is_destroyed && !has_left_git(sides, owner, installer) {
            // Its chart is seldom at hand, and has no data. The server refuses this prune.
            let racing = report.findings.iter_mut().filter(|it| it.effect == Effect::Race);
            for finding in racing.filter(|it| it.key == *key && is_helmfence(installer, &sides.old))
            {
                finding.heals = true;
            }
            continue;
        }
        let place = place.unwrap_or_else(|| {
            let (effect, cause) = match (is_destroyed, sides.new.contains_key(key)) {
                (true, _) => (Effect::Delete, "Flux deletes it, or its namespace."),
                (false, true) => (Effect::Delete, "Its upgrade drops helmfence."),
                (false, false) => (Effect::Unmanaged, "It leaves Git and stays in the cluster."),
            };
            report.findings.push(sides.finding(effect, key, owner, cause, ""));
            report.findings.len() - 1
        });
        let finding = &mut report.findings[place];
        finding.removes_helmfence = true;
        finding.cause = format!("It installs helmfence. {}", finding.cause);
        finding.ways = vec![KEEP_IT.into()];
        finding.follow_up = None;
    }
    if report.removes_helmfence() {
        for finding in report.findings.iter_mut().filter(|it| it.effect.destroys()) {
            finding.refused = None;
        }
    }
}

fn has_left_git(sides: &Sides, owner: &Node, installer: &Resource) -> bool {
    if sides.is_out_of_sight(owner) || !installers(sides, &sides.new).is_empty() {
        return false;
    }
    match sides.updates_of(installer).next() {
        Some(new) => contents(sides, new, &sides.new).is_some(),
        None => !sides.new.contains_key(&installer.key),
    }
}
