//! Points a release at another Helm release or chart, which makes Flux uninstall the present one first.

use super::{Case, Finding, Question, RELEASES, Rule, Severity, Write, advice};
use crate::flux::helmrelease::chart::ChartSource;
use crate::forecast::{Change, Event, Forecast, Outcome};
use crate::prelude::*;

pub const RULE: Rule = Rule::new("target-changed", RELEASES, Severity::DenyIfProtected, check)
    .asking(asks)
    .failing_closed(include_str!("target_changed.cel"));

pub(super) fn asks(case: &Case) -> Option<Question> {
    case.update().filter(|(old, new)| has_new_chart(old, new) && !old.is_terminating())?;
    case.chart_question()
}

fn has_new_chart(old: &Object, new: &Object) -> bool {
    let is_same_template = old.chart_location() == new.chart_location()
        || old.named_chart().is_some() && old.named_chart() == new.named_chart();
    !is_same_template || old.spec.chart_ref != new.spec.chart_ref
}

pub(super) fn check(case: &Case) -> Option<Finding> {
    if let Write::UpdateSource { release, old, new, others } = case.write {
        return through_source(case, release, source_change(release, old, new)?, new, others);
    }
    let (old, new) = case.update()?;
    let forecast = case.forecast(old, Event::Update(new));
    // Going back to what is installed, before Flux has acted, takes the danger away.
    let wanted = new.wanted_target();
    let change = if wanted != old.wanted_target() && wanted != old.target() {
        Change::Target(wanted)
    } else {
        Change::of_chart(old, new, case.state).filter(|_| has_new_chart(old, new))?
    };
    let effect = match forecast.outcome {
        Outcome::Nothing => return None,
        // A deleted release is uninstalled as it was installed, in all but the namespace.
        _ if old.is_terminating() => forecast.misdirection()?,
        Outcome::Reinstall(_) => effect(&forecast, &change),
        _ => "Flux has no history of the first, which stays behind with no owner.".to_owned(),
    };
    let stake = format!("changes {}. {effect}", change.describe(old));
    Some(Finding { stake, advice: vec![advice::abandon(&old.id)] })
}

fn effect(forecast: &Forecast, change: &Change) -> String {
    const HINT: &str =
        "The name can be told for an OCIRepository or a HelmChart that is already there.";
    let remark = match change {
        Change::Chart(None) => Some(HINT.to_owned()),
        _ => forecast.misdirection(),
    };
    [forecast.reinstall(change)].into_iter().chain(remark).join(" ")
}

fn through_source(
    case: &Case,
    release: &Object,
    change: Change,
    new: &ChartSource,
    others: &[Object],
) -> Option<Finding> {
    let forecast = case.forecast(release, Event::Resume);
    let others = match &Vec::from_iter(others.iter().map(|it| &it.id))[..] {
        [] => String::new(),
        others => format!(" The same goes for {}.", some_of(others)),
    };
    (forecast.outcome != Outcome::Nothing).then(|| Finding {
        stake: format!(
            "changes {}, through {:#}. {}{others}",
            change.describe(release),
            new.id(),
            forecast.reinstall(&change)
        ),
        advice: vec![advice::abandon(&release.id)],
    })
}

/// What an update of the source that a live release refers to changes of its chart.
pub fn source_change(release: &Object, old: &ChartSource, new: &ChartSource) -> Option<Change> {
    let is_affected =
        release.is_installed() && !release.is_terminating() && !release.changes_chart_in_place();
    let (old, new) = (old.unfetched(), new.unfetched());
    let (before, after) = (old.chart_name(None), new.chart_name(None));
    let is_same = match after {
        Some(_) => after == before || after == release.installed_chart(),
        None => old.location() == new.location(),
    };
    (is_affected && !is_same).then(|| Change::Chart(after.map(str::to_owned)))
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn only_a_change_of_the_effective_names_or_of_the_charts_name_counts() {
    use super::testing::*;
    use super::testing::labelled_only::{update, update_source};
    use crate::object::Spec;
    use serde_json::json;
    let change = |edit: fn(&mut Spec)| update(installed(), |mut r| { edit(&mut r.spec); r });
    let mut moving = installed();
    moving.spec.storage_namespace = Some("elsewhere".into());
    let chart = |kind, name| update(installed(), move |r| r.with_chart(kind, name));
    let to_oci = || update(installed(), |r| r.with_chart_ref("OCIRepository", "chart"));
    let never_stored = installed().without_history().reporting("Released", "False", "InstallFailed");
    let oci = |chart| installed().with_oci_chart(chart);
    let folder_in = |namespace| installed().with_template(json!({"spec": {"chart": "./db", "sourceRef": {"kind": "GitRepository", "name": "git", "namespace": namespace}}}));
    let unknown = |place| installed().with_template(json!({"kind": "Future", "spec": {"place": place}}));
    let unknown_ref = |kind| installed().with_chart_ref(kind, "chart");
    table(&RULE, [
        ("name", Warn, change(|spec| spec.release_name = Some("pg".into()))),
        ("storage", Warn, change(|spec| spec.storage_namespace = Some("data".into()))),
        ("target namespace, which prefixes the name", Warn, change(|spec| spec.target_namespace = Some("apps".into()))),
        ("name spelt out", Off, change(|spec| spec.release_name = Some("db".into()))),
        ("storage spelt out", Off, change(|spec| spec.storage_namespace = Some("apps".into()))),
        ("a change taken back", Off, update(moving, |_| installed())),
        ("while the history is empty", Warn, update(installed().without_history(), |r| r.named("pg"))),
        ("nothing was stored", Off, update(never_stored, |r| r.named("pg"))),
        ("the namespace of a deleted one", Warn, update(installed().deleted(), |r| r.aimed_at("data"))),
        ("the name of a deleted one", Off, update(installed().deleted(), |r| r.named("pg"))),
        ("protected", Deny, update(installed().protected(), |r| r.named("pg"))),
        ("protected, behind a hold", Deny, update(installed().protected().held("a", ""), |r| r.named("pg"))),
        ("protected, by flux-operator", Deny, update(installed().protected(), |r| r.named("pg")).by("system:serviceaccount:flux-system:flux-operator")),
        ("protected, with the label dropped", Deny, update(installed().protected(), |_| installed().named("pg"))),
        ("protected, with the label set to false", Warn, update(installed().protected(), |r| r.named("pg").unprotected())),
        ("protected, through its source", Deny, update_source("postgres", "mysql").with_policy("protect: all")),
        ("another chart", Warn, chart("HelmRepository", "mysql")),
        ("a chart taken back", Off, update(installed().with_chart("HelmRepository", "mysql"), |_| installed())),
        ("a folder", Warn, chart("GitRepository", "./charts/postgres")),
        ("another URL", Warn, update(oci("postgres"), |_| oci("mysql"))),
        ("the same chart at a URL", Off, update(installed(), |_| oci("postgres"))),
        ("a folder of another namespace's source", Warn, update(folder_in(""), |_| folder_in("other"))),
        ("its own namespace spelt out", Off, update(folder_in(""), |_| folder_in("apps"))),
        ("a template of an unknown kind", Warn, update(unknown("a"), |_| unknown("b"))),
        ("one that stays as it is", Off, update(unknown("a"), |r| r.suspended_by("flux"))),
        ("from one unknown kind of source to another", Warn, update(unknown_ref("Future"), |_| unknown_ref("Later"))),
        ("a source that is not there", Warn, to_oci()),
        ("a source of another chart", Warn, to_oci().with_source(oci_repository("mysql"))),
        ("a source of the same chart", Off, to_oci().with_source(oci_repository("postgres"))),
        ("the source's URL", Warn, update_source("postgres", "mysql")),
        ("the source's URL taken back", Off, update_source("mysql", "postgres")),
        ("a mirror's other registry", Off, update_source("pg", "elsewhere/pg")),
    ]);
}
