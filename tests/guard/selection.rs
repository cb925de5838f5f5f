//! The chart's `matchConditions` against the rules, as the API server evaluates them.
//!
//! A witness entry with no conditions sends every write to the same server. The API server's
//! audit log then shows, write by write, what the rules said and which entries were called.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use helmfence_harness::{Actor, FLUX_FINALIZER, HelmRelease, eventually, finalizers};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use crate::fixture::*;

const EXEMPT: &str = "system:serviceaccount:tenant-a:db-cleanup";
const OTHER: &str = "example.com/other";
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
        Retarget,
        Chart,
        Values,
        Override,
    ];
    let managers = || select(vec![PLUNGER, HOLD, "flux", "helm-controller"]);
    prop_oneof![
        12 => (subsequence(changes, 1..=3), proptest::option::of(managers())).prop_map(|(changes, manager)| Write::Put(changes, manager)),
        4 => (managers(), any::<Option<bool>>(), any::<bool>()).prop_map(|(manager, suspend, fence)| Write::Apply { manager, suspend, fence }),
        1 => Just(Write::Delete),
    ]
}

async fn stage(fixture: &Fixture<'_>, name: &str, pasts: &[Past]) -> Value {
    let mut manifest = fixture.manifest(name);
    for (past, finalizer) in
        [(Past::ForeignFinalizer, OTHER), (Past::NeverInstalled, FLUX_FINALIZER)]
    {
        manifest = if pasts.contains(&past) { manifest.finalizer(finalizer) } else { manifest };
    }
    let release = fixture.admin.create(&manifest.build()).await.ok();
    if !pasts.contains(&Past::NeverInstalled) {
        fixture.flux.reconcile(&release).await.unwrap();
    }
    let apply = async |share: HelmRelease, manager| {
        drop(fixture.admin.apply(&share.build(), manager).await.ok())
    };
    for past in pasts {
        match past {
            Past::NeverInstalled | Past::ForeignFinalizer => {}
            Past::SuspendedByAlice => drop(
                fixture.alice.merge_patch(&release, set_suspend(true)).manager("flux").await.ok(),
            ),
            Past::Held => apply(partial(&release).suspend(true), HOLD).await,
            Past::Plunged => apply(partial(&release).suspend(true).finalizer(FENCE), PLUNGER).await,
            Past::Fenced => {
                apply(partial(&release).label("helmfence.dev/fence", "true"), "git").await
            }
            Past::Retargeted => drop(
                fixture
                    .admin
                    .merge_patch(&release, json!({"spec": {"targetNamespace": "default"}}))
                    .await
                    .ok(),
            ),
            Past::WithoutHistory => {
                drop(fixture.admin.patch_status(&release, json!({"history": null})).await.ok())
            }
            Past::Deleted => drop(fixture.admin.delete(&release).await.ok()),
            Past::PassedOver => drop(fixture.flux.reconcile(&release).await),
        }
    }
    release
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
            let share =
                suspend.iter().fold(partial(release), |share, suspend| share.suspend(*suspend));
            writer
                .apply(&if *fence { share.finalizer(FENCE) } else { share }.build(), manager)
                .force()
        }
        Write::Delete => writer.delete(release),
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
    let guard =
        private(json!({"policy": {"exempt": ["system:serviceaccount:tenant-?:*-cleanup"]}})).await;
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
    add_witnesses(&fixture).await;
    let calls_before = guard.calls().await;

    let mut runner = TestRunner::deterministic();
    let incidents = (pasts(), proptest::collection::vec((0..writers.len(), writes()), 20));
    let incidents: Vec<_> =
        (0..70).map(|_| incidents.new_tree(&mut runner).unwrap().current()).collect();
    stream::iter(incidents.iter().enumerate())
        .for_each_concurrent(4, async |(index, (pasts, writes))| {
            let read =
                fixture.admin.get(&stage(&fixture, &format!("case-{index}"), pasts).await).await;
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
            fired.extend(serde_json::from_str::<Vec<String>>(rules).unwrap());
        }
        strict_refusals += u64::from(said("strict", "verdict") == Some("denied"));
        let is_unprivileged = [fixture.alice.name(), robot.name()]
            .iter()
            .any(|name| event["user"]["username"] == *name);
        if is_unprivileged && said("lenient", "verdict") == Some("denied") {
            assert_eq!(
                said("lenient", "rules"),
                Some(r#"["hold-lifted"]"#),
                "this should fail closed: {event}"
            );
        }
    }
    assert_eq!(
        guard.calls().await.since(calls_before).strict,
        strict_refusals,
        "the strict entry got a safe write"
    );
    let needs_other_releases = ["deleted-before-dependents", "namespace-deleted-first"];
    let expected = helmfence::internals::rule_ids().into_iter().chain([
        "keep-hold",
        "keep-uninstall",
        "restore-flux-finalizer",
    ]);
    let missed: Vec<_> =
        expected.filter(|id| !fired.contains(*id) && !needs_other_releases.contains(id)).collect();
    assert!(missed.is_empty(), "no write fired {missed:?}");
}
