//! The forecast from views. `tests/flux` holds it against the controller.

use serde::Deserialize;
use serde_json::json;

use super::*;
use crate::fixture::*;
use crate::flux::helmrelease::HelmController;
use crate::flux::helmrelease::chart::ChartSource;
use crate::object::ActionSpec;
use crate::policy::Profile;
use crate::prelude::*;

fn of(release: &Object, event: Event, state: &ClusterState) -> Forecast {
    forecast(release, event, &Policy::of(Profile::Flux), state)
}

#[test]
#[rustfmt::skip]
fn a_release_with_no_history_is_nothing_only_after_an_install_that_stored_nothing() {
    use Outcome::*;
    let bare = || installed().without_history();
    let failed = || bare().running_action("install").reporting("Released", "False", "InstallFailed").reporting("Ready", "False", "InstallFailed");
    let fixed = || Object { generation: 2, ..failed() }.running_action("install");
    let remediated = installed().reporting("Remediated", "True", "UninstallSucceeded");
    for (name, release, event, expected) in [
        ("failed to render", failed(), Event::Delete, Nothing),
        ("remediated", remediated.clone(), Event::Delete, Nothing),
        ("installing again", remediated.running_action("install"), Event::Delete, Uninstall),
        ("a failed adoption", bare().reporting("Released", "False", "UpgradeFailed"), Event::Delete, Orphan(Skip::NoHistory)),
        ("an upgrade that has cleared it", bare().running_action("upgrade"), Event::Delete, Uninstall),
        ("cut off", bare().running_action("install").deleted(), Event::Finalize, Orphan(Skip::NoHistory)),
        ("cut off on its second try", fixed().deleted().reporting("Ready", "False", "InstallFailed"), Event::Finalize, Orphan(Skip::NoHistory)),
    ] {
        assert_eq!(of(&release, event, &ClusterState::UNKNOWN).outcome, expected, "{name}");
    }
}

#[test]
#[rustfmt::skip]
fn removing_a_fence_costs_the_uninstall_unless_flux_still_has_the_release() {
    use Outcome::*;
    let fenced = || installed().with(FENCE);
    for (release, expected) in [
        (fenced(), Keep),
        (fenced().deleted(), Uninstall),
        (fenced().deleted().without(FLUX_FINALIZER), Orphan(Skip::NotHandled)),
        (fenced().suspended_by("flux").deleted(), Orphan(Skip::Suspended)),
        (fenced().deleted().passed_over(), Orphan(Skip::Skipped)),
        (fenced().deleted().passed_over().uninstalled(), Nothing),
    ] {
        assert_eq!(of(&release, Event::Unfence, &ClusterState::UNKNOWN).outcome, expected, "{release:?}");
    }
}

fn claim() -> Resource {
    let (id, uid) = (ObjectId::new(Kind::VolumeClaim, "apps", "data"), Lookup::Found("1".into()));
    let (is_disowned, other_owner, same_name) = Default::default();
    Resource {
        id,
        uid,
        is_kept: Some(false),
        follows_target: Some(true),
        is_disowned,
        other_owner,
        same_name,
    }
}

fn helm_chart(path: &str, name: &str) -> ChartSource {
    let spec = json!({"chart": path, "sourceRef": {"kind": "GitRepository", "name": "charts"}});
    ChartSource::deserialize(
        json!({"kind": "HelmChart", "metadata": {"namespace": "apps"}, "spec": spec, "status": {"observedChartName": name}}),
    )
    .unwrap()
}

#[test]
#[rustfmt::skip]
fn a_charts_name_comes_from_the_spec_or_its_source_or_cannot_be_told() {
    use Lookup::*;
    let oci = |name| installed().with_chart_ref("OCIRepository", name);
    let in_git = |path| {
        let mut release = installed().with_chart("GitRepository", path);
        release.status.helm_chart = Some("apps/apps-db".into());
        release
    };
    let from_url = |chart| {
        let mut release = installed().with_oci_chart(chart);
        release.status.helm_chart = Some("OCIRepository/apps/apps-db".into());
        release
    };
    let generated = ObjectId::new(Kind::OciRepository, "apps", "apps-db");
    assert_eq!(from_url("mysql").generated_source(), Some(generated));
    let mut in_place = installed().with_chart("HelmRepository", "mysql");
    in_place.spec.upgrade = ActionSpec::deserialize(json!({"chartNameChangeStrategy": "InPlaceUpdate"})).unwrap();
    let mut mirrored = oci("chart");
    mirrored.status.latest.as_mut().unwrap().oci_digest = Some("sha256:1".into());
    let mirror = ChartSource::deserialize(json!({"spec": {"url": "oci://mirror/pg"}, "status": {"artifact": {"revision": "1@sha256:1"}}})).unwrap();
    let named = |name: &str| Some(Some(name.to_owned()));
    for (name, release, wanted, source, expected) in [
        ("another name", installed(), installed().with_chart("HelmRepository", "mysql"), Unknown, named("mysql")),
        ("a path in a registry", installed(), installed().with_chart("HelmRepository", "org/postgres"), Unknown, None),
        ("in place", installed(), in_place, Unknown, None),
        ("to a source of the same chart", installed(), oci("chart"), Found(oci_repository("postgres")), None),
        ("to a source of another", installed(), oci("chart"), Found(oci_repository("mysql")), named("mysql")),
        ("to a source that is not there", oci("old"), oci("new"), Missing, Some(None)),
        ("to a source that cannot be read", oci("old"), oci("new"), Unknown, Some(None)),
        ("the same source, which cannot be read", oci("chart"), oci("chart"), Unknown, None),
        ("a mirror of what is installed", mirrored.clone(), mirrored, Found(mirror), None),
        ("another folder", in_git("./a"), in_git("./b"), Unknown, Some(None)),
        ("the same folder spelt otherwise", in_git("./a"), in_git("a/"), Unknown, None),
        ("a folder that changed during a hold", in_git("./b"), in_git("./b"), Found(helm_chart("./a", "postgres")), Some(None)),
        ("a folder taken back", in_git("./b"), in_git("./a"), Found(helm_chart("./a", "postgres")), None),
        ("renamed in its Chart.yaml", in_git("./a"), in_git("./a"), Found(helm_chart("./a", "pg")), named("pg")),
        ("to a URL of the same chart", installed(), installed().with_oci_chart("postgres"), Unknown, None),
        ("another URL", installed().with_oci_chart("postgres"), installed().with_oci_chart("mysql"), Unknown, named("mysql")),
        ("a URL that changed during a hold", from_url("mysql"), from_url("mysql"), Found(oci_repository("postgres")), named("mysql")),
        ("while the history is empty", installed().without_history(), installed().with_chart("HelmRepository", "mysql"), Unknown, named("mysql")),
    ] {
        let chart_source = source_to_look_up(&release, &wanted).map(|id| (id, source));
        let state = ClusterState { chart_source, ..ClusterState::UNKNOWN };
        assert_eq!(Change::of_chart(&release, &wanted, &state), expected.map(Change::Chart), "{name}");
    }
}

#[test]
#[rustfmt::skip]
fn each_object_has_a_fate_and_what_is_not_known_says_so() {
    use Fate::*;
    let same_name = || Some(SameName { uid: "2".into(), owner: "HelmRelease data/other".into(), is_disowned: true });
    let moved = || installed().aimed_at("data");
    for (name, release, object, expected) in [
        ("plain", installed(), claim(), vec![Goes]),
        ("kept", installed(), Resource { is_kept: Some(true), ..claim() }, vec![Stays]),
        ("perhaps kept", installed(), Resource { is_kept: None, ..claim() }, vec![Unknown]),
        ("gone already", installed(), Resource { uid: Lookup::Missing, ..claim() }, vec![]),
        ("suspended", installed().suspended_by("flux"), claim(), vec![Stays]),
        ("retargeted", moved(), Resource { same_name: same_name(), ..claim() }, vec![Stays, Goes]),
        ("retargeted, and names its namespace", moved(), Resource { follows_target: Some(false), same_name: same_name(), ..claim() }, vec![Goes]),
        ("retargeted, with no manifest", moved(), Resource { follows_target: None, same_name: same_name(), ..claim() }, vec![Unknown, Unknown]),
        ("a first install under way", installed().without_history().running_action("install"), claim(), vec![Unknown]),
    ] {
        let state = ClusterState { objects: Some(vec![object]), helm_controller: HelmController::Before1_7, ..ClusterState::UNKNOWN };
        let fates = of(&release, Event::Delete, &state).objects.unwrap().into_iter().map(|object| object.fate);
        assert_eq!(Vec::from_iter(fates), expected, "{name}");
    }
    for (helm_controller, taken_over, retargeted) in [
        (HelmController::Before1_7, Goes, vec![Stays, Goes]),
        (HelmController::From1_7, Stays, vec![Stays]),
        (HelmController::Unknown, Unknown, vec![Stays, Unknown]),
    ] {
        let fates = |release, object| {
            let state = ClusterState { objects: Some(vec![object]), helm_controller, ..ClusterState::UNKNOWN };
            Vec::from_iter(of(&release, Event::Delete, &state).objects.unwrap().iter().map(|it| it.fate))
        };
        assert_eq!(fates(installed(), claim()), [Goes]);
        assert_eq!(fates(installed(), Resource { is_disowned: true, ..claim() }), [taken_over]);
        assert_eq!(fates(moved(), Resource { same_name: same_name(), ..claim() }), retargeted);
    }
}

#[test]
fn a_spec_that_changed_during_a_first_install_may_mean_a_reinstall() {
    let resumed = |changes: i64, namespace: &str| {
        let mut release = installed().without_history().running_action("install");
        release.status.conditions.iter_mut().for_each(|it| it.observed_generation = Some(1));
        release.generation = 1 + changes;
        let id = ObjectId::new(Kind::VolumeClaim, namespace, "data");

        let objects = Some(vec![Resource { id, ..claim() }]);
        let state = ClusterState { objects, ..ClusterState::UNKNOWN };
        of(&release, Event::Resume, &state).objects.map(|objects| objects[0].fate)
    };
    assert_eq!(resumed(0, "apps"), Some(Fate::Stays));
    assert_eq!(resumed(1, "apps"), Some(Fate::Unknown));
    assert_eq!(resumed(1, "earlier"), None);
}
