//! What the sweep does to a release in each state, and what it says.

use helmfence_harness::{Action, FLUX_FINALIZER, Write, finalizers};
use serde_json::{Value, json};

use crate::guard::fixture::{
    FENCE, HELMFENCE, PLUNGER, holders, is_suspended, partial, set_suspend,
};
use crate::hook::proxy::{Fault, Verb};
use crate::hook::site::*;

const UNHANDLED: &str =
    "released FENCE from NS/db without an uninstall: helm-controller had not handled it";

fn with_finalizers(list: &[&str]) -> Value {
    json!({"metadata": {"finalizers": list}})
}

#[tokio::test]
async fn a_suspension_is_lifted_only_where_the_managers_apply_holds_it_alone() {
    let site = Site::new().await;
    let fence_only = async |name: &str| {
        let release = site.install(name).await;
        site.plunger_applies(&release, partial(&release).finalizer(FENCE)).await.ok()
    };
    let alone = site.fenced("alone").await;
    let twice = fence_only("twice").await;
    let both = json!({"spec": {"suspend": true}});
    site.alice.merge_patch(&twice, both).manager(PLUNGER).await.ok();
    assert_eq!(holders(&site.plunge(&twice).await), [PLUNGER, PLUNGER]);
    let shared = site.suspend_as(&site.fenced("shared").await, "backup").await;
    let by_update = fence_only("by-update").await;
    site.alice.merge_patch(&by_update, set_suspend(true)).manager(PLUNGER).await.ok();
    let anothers = site.suspend_as(&fence_only("anothers").await, "backup").await;
    let is_false = fence_only("false").await;
    site.alice.merge_patch(&is_false, set_suspend(false)).await.ok();
    let (absent, unfenced) = (fence_only("absent").await, site.install("unfenced").await);
    let unfenced = site.suspend_as(&unfenced, PLUNGER).await;
    let mut untouched = Vec::new();
    for release in [&shared, &by_update, &anothers, &is_false, &absent] {
        untouched.push(site.get(release).await);
    }

    let run = site.hook(&[]).await.ok();

    assert!(run.stdout.ends_with("released 7 of 7 fenced HelmReleases, 0 without an uninstall\n"));
    for lifted in [&alone, &twice] {
        let after = site.get(lifted).await;
        assert!(!is_suspended(&after) && finalizers(&after) == [FLUX_FINALIZER], "{after}");
    }
    for before in &untouched {
        let after = site.get(before).await;
        assert_eq!(finalizers(&after), [FLUX_FINALIZER]);
        assert_eq!(after["spec"], before["spec"]);
    }
    assert_eq!(holders(&site.get(&shared).await), ["backup"]);
    assert_eq!(holders(&site.get(&by_update).await), [PLUNGER]);
    assert_eq!(site.get(&unfenced).await, unfenced);
    assert_eq!(site.records(&shared).await, [] as [Value; 0]);
}

#[tokio::test]
async fn every_copy_goes_the_other_finalizers_keep_their_order_and_the_release_counts_once() {
    let site = Site::new().await;
    let db = site.fenced("db").await;
    let list = ["x.io/z", FENCE, FLUX_FINALIZER, FENCE, "x.io/a"];
    assert_eq!(finalizers(&site.admin.merge_patch(&db, with_finalizers(&list)).await.ok()), list);

    site.expect(&site.hook(&[]).await, 0, &[DB_RELEASED, ONE_OF_ONE]);

    assert_eq!(finalizers(&site.get(&db).await), ["x.io/z", FLUX_FINALIZER, "x.io/a"]);
}

#[tokio::test]
async fn a_release_that_has_vanished_counts_as_released() {
    let site = Site::new().await;
    let db = site.admin.create(&site.manifest("db").finalizer(FENCE).build()).await.ok();
    let admin = site.admin.clone();
    let proxy = site.intercepting(move |call| {
        let (clear, delete) = (admin.merge_patch(&db, with_finalizers(&[])), admin.delete(&db));
        async move {
            if call.verb == Verb::Write {
                clear.await.ok();
                delete.await.ok();
            }
            None
        }
    });
    site.expect(&site.through(&proxy.await, &[]).await, 0, &[DB_RELEASED, ONE_OF_ONE]);
}

#[tokio::test]
async fn a_holder_who_joins_just_before_the_write_keeps_the_suspension() {
    let site = Site::new().await;
    let db = site.fenced("db").await;
    let (alice, share) = (site.alice.clone(), partial(&db).suspend(true).build());
    let proxy = site.intercepting(move |call| {
        let join = alice.apply(&share, "backup");
        async move {
            if (call.verb, call.nth) == (Verb::Write, 0) {
                join.await.ok();
            }
            None
        }
    });
    site.expect(&site.through(&proxy.await, &[]).await, 0, &[DB_RELEASED, ONE_OF_ONE]);
    assert_eq!(holders(&site.get(&db).await), ["backup"]);
}

#[tokio::test]
async fn a_deleted_release_with_fluxs_finalizer_or_already_handled_is_released_at_once() {
    let site = Site::new().await;
    let db = site.delete(&site.fenced("db").await).await;
    let handled = site.fenced_delete("handled").await;
    site.plunger_applies(&handled, partial(&handled).finalizer(FENCE)).await.ok();
    site.flux.reconcile(&handled).await.unwrap();
    let proxy = site.failing(|_| None).await;

    let run = site.through(&proxy, &[]).await;

    let summary = "released 2 of 2 fenced HelmReleases, 0 without an uninstall";
    site.expect(&run, 0, &[DB_RELEASED, "released FENCE from NS/handled", summary]);
    assert_eq!(proxy.count(Verb::Read), 0);
    assert!(!site.admin.exists(&handled).await);
    site.flux.reconcile(&db).await.unwrap();
    assert!(!site.admin.exists(&db).await && !site.flux.workloads_exist(&db).await);
}

#[tokio::test]
async fn flux_dropping_its_finalizer_between_two_writes_makes_the_hook_wait_for_the_uninstall() {
    let site = Site::new().await;
    let db = site.delete(&site.fenced("db").await).await;
    let (flux, suspended) = (site.flux.clone(), db.clone());
    let pass = std::sync::Mutex::new(Some(flux.pause_before(Write::Finalizers, &db).await));
    let proxy = site.intercepting(move |call| {
        let (flux, suspended) = (flux.clone(), suspended.clone());
        let pass = pass.lock().unwrap().take_if(|_| (call.verb, call.nth) == (Verb::Write, 1));
        async move {
            match (call.verb, call.nth) {
                (Verb::Write, 1) => pass.unwrap().finish().await,
                (Verb::Read, 1) => return Some(Fault::Status(500)),
                (Verb::Read, 2) => flux.reconcile(&suspended).await.unwrap(),
                _ => {}
            }
            None
        }
    });

    site.expect(&site.through(&proxy.await, &[]).await, 0, &[DB_RELEASED, ONE_OF_ONE]);

    assert_eq!(site.flux.actions(&db), [Action::Installed, Action::Uninstalled]);
    assert!(!site.admin.exists(&db).await);
}

#[tokio::test]
async fn a_wait_that_runs_out_is_reported_audited_and_no_failure() {
    let site = Site::new().await;
    let db = site.fenced_delete("db").await;

    site.expect(&site.hook(SHORT).await, 0, &[UNHANDLED, ONE_LOST]);

    let record = site.record(&db, "overridden", "fence-removed").await;
    assert_eq!(record["user"], site.account.name());
    assert!(record["reason"].as_str().unwrap().contains("had not handled it"), "{record}");
    assert!(!site.admin.exists(&db).await && site.flux.workloads_exist(&db).await);
}

#[tokio::test]
async fn a_delete_under_anothers_suspension_is_not_turned_into_an_uninstall() {
    let site = Site::new().await;
    let db = site.suspend_as(&site.fenced("db").await, "backup").await;
    site.delete_and_pass_over(&db).await;
    let _flux = site.flux.run(&site.namespace).await;

    let line = "released FENCE from NS/db without an uninstall: it is still suspended, not by flux-plunger";
    site.expect(&site.hook(&[]).await, 0, &[line, ONE_LOST]);

    site.record(&db, "overridden", "fence-removed").await;
    assert!(!site.admin.exists(&db).await && site.flux.workloads_exist(&db).await);
}

#[tokio::test]
async fn an_uninstall_that_helm_controller_skips_is_reported_and_audited() {
    let site = Site::new().await;
    let db = site.flux.install(&site.manifest("db").kube_config("missing").build()).await;
    site.delete_and_pass_over(&site.plunge(&db).await).await;
    let _flux = site.flux.run(&site.namespace).await;

    let line = "released FENCE from NS/db without an uninstall: helm-controller skipped it";
    site.expect(&site.hook(&[]).await, 0, &[line, ONE_LOST]);

    site.record(&db, "warned", "orphaned").await;
}

#[tokio::test]
async fn a_release_that_cannot_be_read_to_the_end_of_the_wait_goes_by_the_last_object_seen() {
    let site = Site::new().await;
    let db = site.fenced_delete("db").await;
    let proxy = site.failing(|call| (call.verb == Verb::Read).then_some(Fault::Status(500))).await;

    let line =
        "released FENCE from NS/db; whether helm-controller had handled it could not be read";
    site.expect(&site.through(&proxy, SHORT).await, 0, &[line, ONE_OF_ONE]);

    site.record(&db, "overridden", "fence-removed").await;
}

#[tokio::test]
async fn a_removal_whose_answer_is_lost_is_still_reported_as_a_loss() {
    let site = Site::new().await;
    site.fenced_delete("db").await;
    let proxy = site
        .failing(|call| ((call.verb, call.nth) == (Verb::Write, 1)).then_some(Fault::LoseAnswer))
        .await;
    site.expect(&site.through(&proxy, SHORT).await, 0, &[UNHANDLED, ONE_LOST]);
}

#[tokio::test]
async fn a_fence_that_the_policy_does_not_know_is_released_in_every_namespace() {
    const UNKNOWN: &str = "example.com/unknown-fence";
    let (site, other) = (Site::new().await, Site::new().await);
    let mut releases = Vec::new();
    for site in [&site, &other] {
        let db = site.install("db").await;
        let share = partial(&db).suspend(true).finalizer(UNKNOWN).build();
        releases.push(site.alice.apply(&share, "stranger").await.ok());
    }
    site.delete_and_pass_over(&releases[0]).await;
    let _flux = site.flux.run(&site.namespace).await;
    let args = ["release", "--fence", UNKNOWN, "--termination-log=/dev/null"];

    let run = site.account.run(HELMFENCE, &args).await;
    assert!(run.code == 2 && run.stderr.contains("pass --manager"), "{run}");

    let run =
        site.account.run(HELMFENCE, &[&args[..], &["--manager=stranger"]].concat()).await.ok();
    assert!(run.stdout.ends_with("released 2 of 2 fenced HelmReleases, 0 without an uninstall\n"));
    assert!(!site.flux.workloads_exist(&releases[0]).await);
    assert!(!is_suspended(&site.get(&releases[1]).await));
    site.record(&releases[0], "overridden", "resumed-into-uninstall").await;
}

#[tokio::test]
async fn a_dry_run_writes_nothing_and_waits_for_nothing() {
    let site = Site::new().await;
    let (controller, _) = (site.controller().await, site.fenced("db").await);
    site.fenced_delete("deleted").await;
    let proxy = site.failing(|_| None).await;

    let run = site.through(&proxy, &[&controller, "--dry-run"]).await;

    let report = [
        "scaled the plunger Deployment in NS to zero (dry run)",
        "released FENCE from NS/db (dry run)",
        "released FENCE from NS/deleted once helm-controller has handled it (dry run)",
        "released 2 of 2 fenced HelmReleases, 0 without an uninstall (dry run)",
    ];
    site.expect(&run, 0, &report);
    assert_eq!((proxy.count(Verb::Scale), proxy.count(Verb::Write)), (0, 0));
}

#[tokio::test]
async fn the_json_report_is_one_document() {
    let site = Site::new().await;
    let (controller, _) = (site.controller().await, site.fenced("db").await);
    site.delete(&site.suspend_as(&site.fenced("held").await, "backup").await).await;
    let id = |name: &str| format!("{}/{name}", site.namespace);

    let run = site.hook(&[&controller, "-o", "json"]).await.ok();

    let expected = json!({
        "fence": FENCE, "manager": PLUNGER, "dryRun": false, "scaledToZero": id("plunger"),
        "releases": [
            {"release": id("db"), "result": "released", "reason": null, "detail": null},
            {"release": id("held"), "result": "without-uninstall", "reason": "still-suspended", "detail": null},
        ],
        "fenced": 2, "released": 2, "withoutUninstall": 1, "error": null,
        "summary": "released 2 of 2 fenced HelmReleases, 1 without an uninstall",
    });
    assert_eq!(run.json(), expected);
}
