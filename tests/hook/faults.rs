//! Calls that fail, and a hook that is cut short.

use std::fs;

use helmfence_harness::{FLUX_FINALIZER, eventually, finalizers};
use nix::sys::signal::Signal;
use serde_json::json;

use crate::guard::fixture::{FENCE, HELMFENCE, OWN_FENCE, is_suspended, set_suspend};
use crate::hook::proxy::{Fault, Proxy, Verb};
use crate::hook::site::*;

fn termination_message(proxy: &Proxy) -> String {
    fs::read_to_string(proxy.scratch.path().join("termination-log")).unwrap()
}

#[tokio::test]
async fn each_call_may_fail_twice_in_any_way() {
    let site = Site::new().await;
    let controller = site.controller().await;
    let db = site.install("db").await;
    for fault in [Fault::Status(500), Fault::Status(403), Fault::Truncate, Fault::LoseAnswer] {
        site.alice.merge_patch(&db, set_suspend(json!(null))).await.ok();
        site.plunge(&db).await;
        let proxy = site
            .failing(move |call| (call.nth < 2 && call.verb != Verb::ListPods).then_some(fault))
            .await;

        let run = site.through(&proxy, &[&controller]).await;

        site.expect(&run, 0, &[SCALED, DB_RELEASED, ONE_OF_ONE]);
        assert_eq!(termination_message(&proxy), ONE_OF_ONE);
        assert!(!site.is_fenced(&db).await, "{fault:?}");
    }
}

#[tokio::test]
async fn a_call_that_hangs_is_timed_out_and_made_again() {
    let site = Site::new().await;
    site.fenced("db").await;
    let proxy = site
        .failing(|call| ((call.verb, call.nth) == (Verb::Write, 0)).then_some(Fault::Hang))
        .await;
    site.expect(
        &site.through(&proxy, &["--retry-window=12s"]).await,
        0,
        &[DB_RELEASED, ONE_OF_ONE],
    );
}

#[tokio::test]
async fn a_partial_or_expired_listing_starts_again() {
    let site = Site::new().await;
    for name in ["a", "b", "c"] {
        site.admin.create(&site.manifest(name).finalizer(FENCE).build()).await.ok();
    }
    let faults = [Fault::Status(410), Fault::Truncate, Fault::Status(500)];
    let proxy = site
        .failing(move |call| faults.get(call.nth).copied().filter(|_| call.verb == Verb::NextPage))
        .await;

    let run = site.through(&proxy, &[]).await.ok();

    assert!(run.stdout.ends_with("released 3 of 3 fenced HelmReleases, 0 without an uninstall\n"));
    assert_eq!(proxy.count(Verb::List), 4);
}

#[tokio::test]
async fn a_listing_that_never_gets_to_its_end_is_not_taken_as_the_answer() {
    let site = Site::new().await;
    let controller = site.controller().await;
    for name in ["a", "b", "c"] {
        site.admin.create(&site.manifest(name).finalizer(FENCE).build()).await.ok();
    }
    let proxy =
        site.failing(|call| (call.verb == Verb::NextPage).then_some(Fault::Status(410))).await;

    let run = site.through(&proxy, &[SHORT, &[&controller]].concat()).await;

    let not_listed = "could not list fenced HelmReleases";
    site.expect(&run, 1, &[SCALED, not_listed, LEFT_AT_ZERO]);
    assert_eq!(termination_message(&proxy), not_listed);
    assert_eq!((proxy.count(Verb::Write), site.replicas().await), (0, json!(0)));
}

#[tokio::test]
async fn volumes_that_cannot_be_retained_fail_the_hook_under_their_own_name() {
    let site = Site::new().await;
    site.fenced("db").await;
    let proxy =
        site.failing(|call| (call.name == "persistentvolumes").then_some(Fault::Status(500))).await;

    let run = site.through(&proxy, &["--retain-volumes"]).await;

    let cause = "could not list the volumes: the API server answered 500 Internal Server Error";
    site.expect(&run, 1, &[DB_RELEASED, cause, "could not retain every volume", ONE_OF_ONE]);
    assert_eq!(run.stderr, "could not retain every volume: see the lines above\n");
}

#[tokio::test]
async fn a_release_that_keeps_its_fence_is_named_with_the_cause_and_holds_up_no_other() {
    let site = Site::new().await;
    for name in ["db", "unreadable", "unliftable", "refused", "invalid"] {
        site.fenced(name).await;
    }
    let proxy = site.failing(|call| match (call.verb, call.name.as_str(), call.nth) {
        (Verb::Write, "unreadable", _) => Some(Fault::Status(409)),
        (Verb::Read, "unreadable", _) | (Verb::Write, "unliftable", _) => Some(Fault::Status(500)),
        (Verb::Write, "refused", 1..) => Some(Fault::Status(403)),
        (Verb::Write, "invalid", 1..) => Some(Fault::Status(422)),
        _ => None,
    });

    let run = site.through(&proxy.await, SHORT).await;

    let report = [
        DB_RELEASED,
        "NOT released NS/unreadable: it could not be read",
        "NOT released NS/unliftable: its suspension could not be lifted",
        "NOT released NS/refused: the fence could not be removed",
        "NOT released NS/invalid: the fence could not be removed",
        "released 1 of 5 fenced HelmReleases, 0 without an uninstall",
    ];
    site.expect(&run, 1, &report);
    assert!(run.stderr.contains("/refused: the API server answered 403"), "{run}");
    assert!(site.is_fenced(&site.manifest("unliftable").build()).await);
}

#[tokio::test]
async fn the_own_fence_keeps_coming_back_while_the_server_runs() {
    let site = Site::new().await;
    site.hold(&site.install("db").await, "freeze", "incident").await;
    let proxy = site.failing(|_| None).await;
    let kubeconfig = format!("--kubeconfig={}", proxy.kubeconfig.display());
    let args = ["release", "--fence", OWN_FENCE, "--termination-log=/dev/null", &kubeconfig];

    let run = site.account.run(HELMFENCE, &args).await;

    site.expect(&run, 1, &["NOT released NS/db: the fence keeps coming back", NONE_OF_ONE]);
}

#[tokio::test]
async fn a_policy_that_cannot_be_read_matters_only_for_the_managers_default() {
    let site = Site::new().await;
    site.fenced("db").await;
    let proxy =
        site.failing(|call| (call.verb == Verb::ReadPolicy).then_some(Fault::Status(400))).await;

    let run = site.through(&proxy, &["--retry-window=1s"]).await;
    let line = "could not read helmfence's policy: the API server answered 400 Bad Request; \
                no fence was touched";
    site.expect(&run, 1, &[line]);

    let run = site.through(&proxy, &["--manager=flux-plunger"]).await;
    site.expect(&run, 0, &[DB_RELEASED, ONE_OF_ONE]);
}

#[tokio::test]
async fn sigterm_brings_the_report_and_the_termination_message() {
    let site = Site::new().await;
    let controller = site.controller().await;
    let (_, deleted) = (site.fenced("db").await, site.fenced_delete("deleted").await);
    let proxy = site.failing(|_| None).await;
    let hook = site.start(&proxy, &[&controller]);
    eventually("only the wait is left", || async {
        hook.stdout_lines().len() == 2 && proxy.count(Verb::Read) > 0
    })
    .await;

    hook.signal(Signal::SIGTERM);

    let stopped = "NOT released NS/deleted: the hook was told to stop";
    let summary = "released 1 of 2 fenced HelmReleases, 0 without an uninstall";
    site.expect(&hook.finish().await, 1, &[SCALED, DB_RELEASED, stopped, LEFT_AT_ZERO, summary]);
    assert_eq!(termination_message(&proxy), summary);
    assert!(site.is_fenced(&deleted).await);
}

#[tokio::test]
async fn a_rerun_after_a_kill_at_any_write_converges() {
    let kill_at = async |write, is_deleted: bool| {
        let site = Site::new().await;
        let (controller, db) = (site.controller().await, site.fenced("db").await);
        let twice = json!({"metadata": {"finalizers": [FLUX_FINALIZER, FENCE, FENCE]}});
        site.admin.merge_patch(&db, twice).await.ok();
        if is_deleted {
            site.delete_and_pass_over(&db).await;
        }
        let _flux = if is_deleted { Some(site.flux.run(&site.namespace).await) } else { None };
        let proxy = site
            .failing(move |call| ((call.verb, call.nth) == write).then_some(Fault::LandAndHang))
            .await;
        let hook = site.start(&proxy, &[&controller]);
        eventually("the write has landed", || async { proxy.has_hung() }).await;
        hook.kill().await;

        let rerun = site.hook(&[&controller]).await.ok();

        assert!(rerun.stdout.ends_with(", 0 without an uninstall\n"), "{write:?}: {rerun}");
        let after = site.admin.get(&db).await;
        if is_deleted {
            assert!(after.code == 404 && !site.flux.workloads_exist(&db).await, "{write:?}");
        } else {
            assert!(!is_suspended(&after.ok()) && finalizers(&after.body) == [FLUX_FINALIZER]);
        }
    };
    for write in [(Verb::Scale, 0), (Verb::Write, 0), (Verb::Write, 1), (Verb::Write, 2)] {
        tokio::join!(kill_at(write, false), kill_at(write, true));
    }
}
