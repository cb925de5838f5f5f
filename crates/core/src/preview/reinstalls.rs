//! The findings about releases whose new spec makes Flux uninstall them first.

use super::charts::Release;
use super::deletions::Deletions;
use super::installed::{self, agreed, chart_source, forecast_of};
use super::resource::{Resource, is_unresolved};
use super::tree::Node;
use super::ways::{self, Way};
use super::{Effect, Finding, Sides, data};
use crate::forecast::{Change, ClusterState, Outcome};
use crate::graph::Graph;
use crate::object::KUSTOMIZE_MANAGER;
use crate::prelude::*;
use crate::rules::{Case, Identity, Phase, Write, judge};

pub fn find(sides: &Sides, deletions: &Deletions, worlds: &[Graph]) -> Vec<Finding> {
    let releases = sides.old_objects().filter(|(_, old)| {
        old.key.kind == Kind::HelmRelease && !deletions.certain.contains_key(&old.key)
    });
    releases.filter_map(|(owner, old)| finding(sides, deletions, worlds, owner, old)).collect()
}

fn finding(
    sides: &Sides,
    deletions: &Deletions,
    worlds: &[Graph],
    owner: &Node,
    old: &Resource,
) -> Option<Finding> {
    let applied = sides.updates_of(old);
    // Where nothing updates the release, its chart's source may change all the same.
    let unchanged = applied.clone().next().is_none().then_some(old);
    let lasting = applied.chain(unchanged).map(|new| (new, false));
    let (interim, is_passing) = sides.interim_update(owner, old, deletions);
    let mut versions = lasting.chain(interim.map(|new| (new, is_passing)));
    let (new, is_race, forecast) = versions.find_map(|(new, is_race)| {
        let forecast = forecast_of(sides, old, new);
        forecast.outcome.is_reinstall().then_some((new, is_race, forecast))
    })?;
    let Outcome::Reinstall(change) = &forecast.outcome else { return None };

    let what = change.describe(&installed::release(old, &sides.old));
    if is_unresolved(&what) && !is_race {
        let cause =
            format!("It may change {what}, and be reinstalled: that depends on a variable.");
        return Some(sides.finding(Effect::Unknown, &old.key, owner, cause, ways::GIVE_VARIABLES));
    }
    let (effect, opening, ways) = match is_race {
        true => {
            let by = owner.key();
            let opening =
                format!("If {by:#} applies the new files with its old spec, that changes");
            (Effect::Race, opening, vec![ways::SPEC_FIRST.into()])
        }
        false => (Effect::Reinstall, "It changes".into(), safe_ways(sides, old, new, change)),
    };
    let sentences = [
        Some(format!("{opening} {what}. {}", forecast.reinstall(change))),
        forecast.misdirection(),
        new.object
            .is_suspended()
            .then(|| "It is suspended, so that happens when it is resumed.".into()),
    ];
    let cause = sentences.into_iter().flatten().join(" ");
    let refused = agreed(&old.key, worlds.iter().map(|world| is_refused(sides, world, old, new)));
    let (before, after) = (Release::in_git(old, &sides.old), Release::in_git(new, &sides.new));
    let data = data::of_replaced(sides, before, after, &|_| false);
    Some(Finding { refused, data, ways, ..sides.finding(effect, &old.key, owner, cause, "") })
}

fn safe_ways(sides: &Sides, old: &Resource, new: &Resource, change: &Change) -> Vec<Way> {
    if let Change::Target(_) = change {
        return vec![format!("To keep the Helm release, set {}.", ways::helm_names(old)).into()];
    }
    let stateful = |release: Release| {
        let objects = sides.charts.contents(release.install())?.objects.values();
        let at_stake = objects.filter(|it| it.is_at_stake(sides.policy));
        Some(Vec::from_iter(at_stake.flat_map(|it| data::of_object(it, true))))
    };
    let before = stateful(Release::in_git(old, &sides.old));
    let after = stateful(Release::in_git(new, &sides.new));
    let gone = before.zip(after).map(|(before, after)| data::only_in(&before, &after));
    ways::before_another_chart(&old.key, gone)
}

/// Whether the webhook refuses the update of the release, or that of its chart's source.
fn is_refused(sides: &Sides, world: &Graph, old: &Resource, new: &Resource) -> bool {
    let Some(release) = world.get(&old.key) else { return false };
    // An apply leaves what others have set.
    let mut wanted = release.clone();
    wanted.spec = new.object.spec.clone();
    if old.object.spec.suspend.is_none() {
        wanted.spec.suspend = wanted.spec.suspend.or(release.spec.suspend);
    }
    if old.object.protect_label().is_some() {
        wanted.labels.remove(PROTECT_LABEL);
    }
    wanted.labels.extend(new.object.labels.clone());
    wanted.annotations.extend(new.object.annotations.clone());
    let (before, after) = (chart_source(old, &sides.old), chart_source(old, &sides.new));
    let of_source = before.as_ref().zip(after.as_ref()).and_then(|((_, old), (_, new))| {
        Some(Write::UpdateSource { release, old: old.found()?, new: new.found()?, others: &[] })
    });
    let chart_source = chart_source(new, &sides.new);
    // kustomize-controller may override, if Git has the annotation.
    let state = &ClusterState { may_override: Some(true), chart_source, ..ClusterState::UNKNOWN };
    let writer = Identity { user: "", field_manager: Some(KUSTOMIZE_MANAGER) };
    let update = Write::Update { old: release, new: &wanted, only_finalizers: false };
    let writes = Vec::from_iter([update].into_iter().chain(of_source));
    let refuses = |policy, write| {
        let case =
            Case { state, graph: Some(world), ..Case::new(policy, write, writer, Timestamp::MIN) };
        judge(Phase::Validate, &case).refusal.is_some()
    };
    sides.policies().all(|policy| writes.iter().any(|write| refuses(policy, *write)))
}
