//! The findings about releases whose new spec makes Flux uninstall them first.

use serde_json::json;

use super::deletions::Deletions;
use super::installed::{self, agreed, chart_source};
use super::resource::{Resource, is_unresolved, parsed};
use super::tree::Node;
use super::{Effect, Finding, Sides, words};
use crate::forecast::{ClusterState, Event, Forecast, Lookup, Outcome, forecast};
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
    let copies = || sides.new.get(&old.key).into_iter().flatten();
    let applied = copies().filter(|(node, new)| !node.is_suspended() && old.is_updated_to(new));
    // Where nothing updates the release, its chart's source may change all the same.
    let unchanged = applied.clone().next().is_none().then_some(old);
    let lasting = applied.map(|it| it.1).chain(unchanged).map(|new| (new, false));
    let is_passing =
        sides.new_node(owner).is_some() || deletions.possible.contains_key(owner.key());
    let interim = sides.interim(owner, &old.key).flatten().filter(|new| old.is_updated_to(new));
    let mut versions = lasting.chain(interim.map(|new| (new, is_passing)));
    let (new, is_race, forecast) = versions.find_map(|(new, is_race)| {
        let forecast = forecast_of(sides, old, new);
        forecast.outcome.is_reinstall().then_some((new, is_race, forecast))
    })?;
    let Outcome::Reinstall(change) = &forecast.outcome else { return None };
    let place = (&sides.rendering.old, Some(owner));
    let what = change.describe(&installed::release(old, &sides.old));
    if is_unresolved(&what) && !is_race {
        let cause =
            format!("It may change {what}, and be reinstalled: that depends on a variable.");
        return Some(Finding::new(Effect::Unknown, &old.key, place, cause, words::GIVE_VARIABLES));
    }
    let (effect, opening, advice) = match is_race {
        true => {
            let by = owner.key();
            let opening =
                format!("If {by:#} applies the new files with its old spec, that changes");
            (Effect::Race, opening, words::SPEC_FIRST.to_owned())
        }
        false => (Effect::Reinstall, "It changes".into(), words::before_reinstall(old, change)),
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
    Some(Finding { refused, ..Finding::new(effect, &old.key, place, cause, advice) })
}

fn forecast_of(sides: &Sides, old: &Resource, new: &Resource) -> Forecast {
    let mut release = installed::release(old, &sides.old);
    let mut state =
        ClusterState { chart_source: chart_source(new, &sides.new), ..ClusterState::UNKNOWN };
    if let Some((name, template)) = new.folder_chart.as_ref().zip(new.object.spec.chart.as_ref()) {
        // Flux reads a folder's name into the HelmChart that it makes for the release.
        release.status.helm_chart = Some(old.key.to_string().into());
        let chart = json!({"metadata": {"namespace": release.id.namespace}, "spec": template.spec, "status": {"observedChartName": name}});
        state.chart_source = release.generated_source().zip(parsed(&chart).map(Lookup::Found));
    }
    forecast(&release, Event::Update(&new.object), sides.policy, &state)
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
    [update].into_iter().chain(of_source).any(|write| {
        let case = Case {
            state,
            graph: Some(world),
            ..Case::new(sides.policy, write, writer, Timestamp::MIN)
        };
        judge(Phase::Validate, &case).refusal.is_some()
    })
}
