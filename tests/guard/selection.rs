//! The chart's `matchConditions` against the rules, as the API server evaluates them.
//!
//! A witness entry with no conditions sends every write to the same server. The API server's
//! audit log then shows, write by write, what the rules said and which entries were called.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use helmfence_harness::{
    Actor, FLUX_FINALIZER, HelmRelease, eventually, finalizers, kustomization,
};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use crate::guard::fixture::*;

const EXEMPT: &str = "system:serviceaccount:tenant-a:db-cleanup";
const OTHER: &str = "example.com/other";
const FINALIZING: &str = "gotk-kustomize-controller";
const HOLD: &str = "helmfence-hold/freeze";

/// What has happened to a release before the write, in this order.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Past {
    NeverInstalled,
    ForeignFinalizer,
    SuspendedByAlice,
    Held,
    Plunged,
    Fenced,
    Retargeted,
    Protected,
    SharingAClaim,
    WithOwnClaim,
    WithoutHistory,
    Deleted,
    PassedOver,
}

#[derive(Clone, Copy, Debug)]
enum Change {
    Drop(&'static str),
    DropAll,
    Suspend(Option<bool>),
    Wipe,
    Rename,
    Stamp,
    Label(&'static str),
    Protect(Option<&'static str>),
    Retarget,
    Chart,
    Values,
    Override,
}

#[derive(Clone, Debug)]
enum Write {
    Put(Vec<Change>, Option<&'static str>),
    Apply { manager: &'static str, suspend: Option<bool>, fence: bool },
    Delete,
}

fn pasts() -> impl Strategy<Value = Vec<Past>> {
    use Past::*;
    let chances = [
        (NeverInstalled, 0.05),
        (ForeignFinalizer, 0.3),
        (SuspendedByAlice, 0.4),
        (Held, 0.35),
        (Plunged, 0.35),
        (Fenced, 0.2),
        (Retargeted, 0.3),
        (Protected, 0.2),
        (SharingAClaim, 0.3),
        (WithoutHistory, 0.25),
        (Deleted, 0.5),
        (PassedOver, 0.5),
    ];
    chances
        .map(|(past, chance)| proptest::option::weighted(chance, Just(past)))
        .prop_map(|pasts| pasts.into_iter().flatten().collect())
}

fn writes() -> impl Strategy<Value = Write> {
    use Change::*;
    let changes = vec![
        Drop(FLUX_FINALIZER),
        Drop(FENCE),
        Drop(OWN_FENCE),
        Drop(OTHER),
        DropAll,
        Suspend(Some(true)),
        Suspend(Some(false)),
        Suspend(None),
        Wipe,
        Rename,
        Stamp,
        Label("true"),
        Label("false"),
        Protect(Some("False")),
        Protect(None),
        Retarget,
        Chart,
        Values,
        Override,
    ];
    let managers = || {
        select(vec![PLUNGER, HOLD, "flux", "helm-controller", "kustomize-controller", FINALIZING])
    };
    prop_oneof![
        12 => (subsequence(changes, 1..=3), proptest::option::of(managers())).prop_map(|(changes, manager)| Write::Put(changes, manager)),
        4 => (managers(), any::<Option<bool>>(), any::<bool>()).prop_map(|(manager, suspend, fence)| Write::Apply { manager, suspend, fence }),
        1 => Just(Write::Delete),
    ]
}

/// A part of a manifest, for an object of either kind.
fn share(object: &Value, part: impl FnOnce(HelmRelease) -> HelmRelease) -> Value {
    merged(
        &part(partial(object)).build(),
        &json!({"apiVersion": object["apiVersion"], "kind": object["kind"]}),
    )
}

/// The test writes the status itself: a hundred real installs would only cost time.
async fn stage(fixture: &Fixture<'_>, name: &str, is_release: bool, pasts: &[Past]) -> Value {
    let (admin, is_installed) = (&fixture.admin, !pasts.contains(&Past::NeverInstalled));
    let mut manifest = match is_release {
        true => fixture.manifest(name).build(),
        false => kustomization(&fixture.namespace, name),
    };
    let foreign = pasts.contains(&Past::ForeignFinalizer).then_some(OTHER);
    manifest["metadata"]["finalizers"] =
        Vec::from_iter(foreign.into_iter().chain([FLUX_FINALIZER])).into();
    let object = admin.apply(&manifest, "creator").await.ok();
    let status = async |status| drop(admin.patch_object_status(&object, &status).await.ok());
    let listing = |id: &str| json!({"inventory": {"entries": [{"id": id, "v": "v1"}]}});
    match (is_installed, is_release) {
        (true, true) => status(helmfence_harness::installed_status(&object)).await,
        (true, false) => status(listing("apps_settings__ConfigMap")).await,
        (false, _) => {}
    }
    let apply = async |part: fn(HelmRelease) -> HelmRelease, manager| {
        drop(admin.apply(&share(&object, part), manager).await)
    };
    for past in pasts {
        match past {
            Past::NeverInstalled | Past::ForeignFinalizer => {}
            Past::SuspendedByAlice => drop(
                fixture.alice.patch_object(&object, &set_suspend(true)).manager("flux").await.ok(),
            ),
            Past::Held => apply(|it| it.suspend(true), HOLD).await,
            Past::Plunged => apply(|it| it.suspend(true).finalizer(FENCE), PLUNGER).await,
            Past::Fenced => apply(|it| it.label("helmfence.dev/fence", "true"), "git").await,
            Past::Retargeted => apply(|it| it.spec("targetNamespace", "default"), "mover").await,
            Past::Protected => {
                apply(|it| it.label("helmfence.dev/protect", "true"), "protector").await
            }
            Past::SharingAClaim => status(listing("apps_data__PersistentVolumeClaim")).await,
            Past::WithOwnClaim => {
                status(listing(&format!("apps_{name}__PersistentVolumeClaim"))).await
            }
            Past::WithoutHistory => status(json!({"history": null})).await,
            Past::Deleted => drop(admin.delete_object(&object).await),
            Past::PassedOver if is_release => drop(fixture.flux.reconcile(&object).await),
            Past::PassedOver => drop(
                admin
                    .patch_object(&object, &without(&object, FLUX_FINALIZER))
                    .manager(FINALIZING)
                    .await,
            ),
        }
    }
    object
}

fn changed(mut release: Value, change: &Change) -> Value {
    let patch = match *change {
        Change::Drop(finalizer) => without(&release, finalizer),
        Change::DropAll => json!({"metadata": {"finalizers": null}}),
        Change::Suspend(suspend) => set_suspend(suspend),
        Change::Wipe => json!({"metadata": {"managedFields": [{}]}}),
        Change::Rename => {
            let renamed = release["metadata"]["managedFields"]
                .to_string()
                .replace("\"flux\"", "\"flux-plunger\"")
                .replace(HOLD, "renamed");
            json!({"metadata": {"managedFields": renamed.parse::<Value>().unwrap()}})
        }
        Change::Stamp => {
            json!({"metadata": {"annotations": {"helmfence.dev/suspended-by": "mallory"}}})
        }
        Change::Label(value) => json!({"metadata": {"labels": {"helmfence.dev/fence": value}}}),
        Change::Protect(value) => json!({"metadata": {"labels": {"helmfence.dev/protect": value}}}),
        Change::Retarget => json!({"spec": {"storageNamespace": "elsewhere"}}),
        Change::Chart => json!({"spec": {"chart": {"spec": {"chart": "other"}}}}),
        Change::Values => json!({"spec": {"values": {"n": finalizers(&release).len()}}}),
        Change::Override => {
            json!({"metadata": {"annotations": {"helmfence.dev/override": "because"}}})
        }
    };
    json_patch::merge(&mut release, &patch);
    release
}

async fn try_write(writer: &Actor, release: &Value, write: &Write) {
    let request = match write {
        Write::Put(changes, manager) => {
            let request = writer.put(&changes.iter().fold(release.clone(), changed));
            manager.iter().fold(request, |request, manager| request.manager(manager))
        }
        Write::Apply { manager, suspend, fence } => {
            let part = |part| {
                let part =
                    suspend.iter().fold(part, |it, suspend| HelmRelease::suspend(it, *suspend));
                if *fence { part.finalizer(FENCE) } else { part }
            };
            writer.apply(&share(release, part), manager).force()
        }
        Write::Delete => writer.delete_object(release),
    };
    let reply = request.dry_run().await;
    assert!(
        reply.code < 500 && !reply.message().contains("resulted in error"),
        "{write:?}: {reply}"
    );
}

/// Copies of the chart's entries with no conditions. By their name they run after the chart's.
async fn add_witnesses(fixture: &Fixture<'_>) {
    for (kind, index) in
        [("validatingwebhookconfiguration", 1), ("mutatingwebhookconfiguration", 0)]
    {
        let chart = fixture.admin.kubectl(&["get", kind, "helmfence", "-o", "json"]).await.json();
        let entry = merged(
            &chart["webhooks"][index],
            &json!({"name": "witness.helmfence.dev", "matchConditions": null, "failurePolicy": "Fail"}),
        );
        let witness = json!({"apiVersion": chart["apiVersion"], "kind": chart["kind"], "metadata": {"name": "witness"}, "webhooks": [entry]});
        fixture.plane.apply_all(&[witness]).await;
    }
    eventually("both witnesses are called", || async {
        fixture.admin.create(&fixture.manifest("witnessed").build()).dry_run().await.ok();
        let metrics = fixture.plane.metrics().await;
        ["admit", "validating"].iter().all(|kind| {
            helmfence_harness::metric_sum(
                &metrics,
                "apiserver_admission_webhook_request_total",
                &[("name", "witness.helmfence.dev"), ("type", kind)],
            ) > 0.0
        })
    })
    .await;
}

#[tokio::test]
async fn every_write_on_which_a_rule_or_repair_fires_is_selected_once() {
    // Protection would refuse the deletes that lead to most rules.
    let fired = hold_the_chart_against_the_rules(json!({"protect": "labelled"}), 100).await;
    let needs_other_objects = [
        // flux::kustomize::removals holds these three against the chart.
        "helmfence-removed",
        "deletes-pending",
        "flux-removed",
        "deleted-before-dependents",
        "namespace-deleted-first",
        "protected-contents",
        "crd-deleted",
        "contents-unknown",
    ];
    let repairs = ["keep-hold", "keep-uninstall", "restore-flux-finalizer"];
    let of_releases = helmfence_core::rules::rule_ids()
        .into_iter()
        .chain(repairs)
        .filter(|id| !needs_other_objects.contains(id));
    let of_kustomizations = [
        "protected-deleted",
        "protection-lifted",
        "hold-lifted",
        "keep-hold",
        "flux-finalizer-removed",
        "suspension-shared",
        "holders-erased",
        "deleted-while-suspended",
        "orphaned",
    ];
    let expected = of_releases
        .map(|id| format!("HelmRelease {id}"))
        .chain(of_kustomizations.map(|id| format!("Kustomization {id}")));
    let missed: Vec<_> = expected.filter(|id| !fired.contains(id)).collect();
    assert!(missed.is_empty(), "no write fired {missed:?}");
}

/// Its strict entry also gets the writes to releases in which only the server sees nothing to lose.
#[tokio::test]
async fn so_it_is_under_the_shipped_policy() {
    let fired = hold_the_chart_against_the_rules(json!({}), 30).await;
    assert!(fired.contains("HelmRelease protected-deleted"), "{fired:?}");
}

#[tokio::test]
async fn so_it_is_where_the_policy_sets_other_levels() {
    let rules = json!({"target-changed": "deny", "suspension-shared": "off", "fence-removed": "warn", "deleted-while-suspended": "deny", "protection-lifted": "deny", "flux-finalizer-removed": "deny"});
    let fired = hold_the_chart_against_the_rules(json!({"rules": rules}), 30).await;
    assert!(
        fired.contains("HelmRelease protected-deleted")
            && !fired.contains("HelmRelease suspension-shared"),
        "{fired:?}"
    );
}

/// Gives each kind with the rules that fired for it.
async fn hold_the_chart_against_the_rules(policy: Value, count: usize) -> BTreeSet<String> {
    let (has_default_levels, is_labelled) =
        (policy["rules"].is_null(), policy["protect"] == "labelled");
    let exempt = json!({"exempt": ["system:serviceaccount:tenant-?:*-cleanup"]});
    let guard = private_counting(json!({"policy": merged(&policy, &exempt)})).await;
    let fixture = Fixture::on(&guard).await;
    let (robot, exempt) =
        (fixture.robot("ops", "backup").await, fixture.robot("tenant-a", "db-cleanup").await);
    assert_eq!(exempt.name(), EXEMPT);
    let (plunger, operator) =
        (fixture.plunger().await, fixture.robot("flux-system", "flux-operator").await);
    let writers = [
        &fixture.alice,
        &fixture.alice,
        &robot,
        &robot,
        &exempt,
        &plunger,
        &operator,
        fixture.flux.actor(),
        &fixture.admin,
    ];
    let kustomizations = json!([{"apiGroups": ["kustomize.toolkit.fluxcd.io"], "resources": ["kustomizations"], "verbs": ["get", "update", "patch", "delete"]}]);
    for writer in [&fixture.alice, &robot, &exempt, &plunger, &operator] {
        fixture.plane.grant_rules(writer, kustomizations.clone()).await;
    }
    add_witnesses(&fixture).await;
    let calls_before = guard.calls().await;

    let mut runner = TestRunner::deterministic();
    let incidents = (pasts(), proptest::collection::vec((0..writers.len(), writes()), 20));
    let random = (0..count).map(|_| incidents.new_tree(&mut runner).unwrap().current());
    // Chance seldom leaves a release unsuspended and unprotected, as some rules need it.
    let suspension = |writer| (writer, Write::Put(vec![Change::Suspend(Some(true))], None));
    let plain = [Past::Deleted, Past::WithOwnClaim, Past::WithoutHistory]
        .map(|past| (vec![past], Vec::from_iter((0..writers.len()).map(suspension))));
    let incidents = Vec::from_iter(random.chain(plain));
    stream::iter(incidents.iter().enumerate())
        .for_each_concurrent(4, async |(index, (pasts, writes))| {
            let read = fixture
                .admin
                .get_object(&stage(&fixture, &format!("case-{index}"), index % 10 < 7, pasts).await)
                .await;
            for (writer, write) in
                writes.iter().chain([&(0, Write::Delete)]).filter(|_| read.is_ok())
            {
                try_write(writers[*writer], &read.body, write).await;
            }
        })
        .await;
    let last = fixture.install("last").await;
    let log = eventually("the audit log is complete", || async {
        Some(fixture.plane.audit_log())
            .filter(|log| log.iter().any(|event| event["objectRef"]["name"] == name(&last)))
    })
    .await;

    let (mut fired, mut strict_refusals) = (BTreeSet::new(), 0);
    for event in &log {
        let annotations = &event["annotations"];
        let said = |entry: &str, field: &str| {
            annotations[format!("{entry}.helmfence.dev/{field}")].as_str()
        };
        let mutation = |index: u8| {
            annotations[format!("mutation.webhook.admission.k8s.io/round_0_index_{index}")].as_str()
        };
        let is_repairable = mutation(1).is_some_and(|witness| witness.contains("\"mutated\":true"));
        assert!(!is_repairable || mutation(0).is_some(), "a repair was not selected: {event}");
        let selected: Vec<_> =
            ["strict", "lenient"].iter().filter_map(|entry| said(entry, "rules")).collect();
        assert_eq!(selected, Vec::from_iter(said("witness", "rules")), "{event}");
        for rules in ["witness", "mutating"].iter().filter_map(|entry| said(entry, "rules")) {
            let kind = said("witness", "kind").or(said("mutating", "kind")).unwrap();
            fired.extend(
                serde_json::from_str::<Vec<String>>(rules)
                    .unwrap()
                    .iter()
                    .map(|id| format!("{kind} {id}")),
            );
        }
        // No verb takes a protected release's change of target past a server that is down.
        let is_overridden_change = said("strict", "verdict") == Some("overridden")
            && selected[0].contains("target-changed");
        strict_refusals +=
            u64::from(said("strict", "verdict") == Some("denied") || is_overridden_change);
        let is_unprivileged = [fixture.alice.name(), robot.name()]
            .iter()
            .any(|name| event["user"]["username"] == *name);
        if said("lenient", "verdict") == Some("denied") {
            let fails_open = ["hold-lifted", "resumed-into-reinstall", "deleted-while-shared"];
            let rules: Vec<String> = serde_json::from_str(selected[0]).unwrap();
            let may_fail_open = |id: &String| {
                id != "protected-deleted"
                    && (fails_open.contains(&&**id) || !is_unprivileged || !has_default_levels)
            };
            assert!(rules.iter().all(may_fail_open), "this should fail closed: {event}");
        }
    }
    let strict_calls = guard.calls().await.since(calls_before).strict;
    assert!(
        strict_calls == strict_refusals || !is_labelled,
        "the strict entry got a safe write: {strict_calls} calls, {strict_refusals} refusals"
    );
    fired
}
