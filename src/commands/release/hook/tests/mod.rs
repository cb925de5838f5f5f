//! The hook's timing, on a paused clock, with the default 180 s window and 240 s deadline.

mod fake;

use std::cell::RefCell;
use std::ops::RangeBounds;
use std::sync::Arc;

use fake::{Fake, Fault, Verb};
use helmfence_core::fixture::{FENCE, PLUNGER};
use helmfence_core::policy::Profile;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::rate_limiter::{CONCURRENCY, LOOK_PACE};
use super::*;
use crate::prelude::*;

fn live(name: &str) -> Value {
    json!({
        "apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease",
        "metadata": {
            "namespace": "apps", "name": name, "uid": name, "resourceVersion": "1", "generation": 2,
            "finalizers": [FLUX_FINALIZER, FENCE],
        },
        "spec": {},
        "status": {"storageNamespace": "apps", "observedGeneration": 1},
    })
}

/// Deleted, and kept by the fence alone until helm-controller gets to it.
fn waiting(name: &str) -> Value {
    let mut release = live(name);
    release["metadata"]["finalizers"] = json!([FENCE]);
    release["metadata"]["deletionTimestamp"] = json!("2027-01-15T08:00:00Z");
    release
}

/// The same, under the suspension of the fence's manager.
fn plunged(name: &str) -> Value {
    let mut release = waiting(name);
    release["spec"]["suspend"] = json!(true);
    release["metadata"]["managedFields"] = json!([
        {"manager": PLUNGER, "operation": "Apply", "fieldsV1": {"f:spec": {"f:suspend": {}}}},
    ]);
    release
}

fn many(count: usize, release: fn(&str) -> Value) -> impl Iterator<Item = Value> {
    (0..count).map(move |index| release(&format!("many-{index}")))
}

struct Ran {
    fake: Arc<Fake>,
    lines: Vec<(f64, String)>,
    is_success: bool,
    ended: f64,
}

impl Ran {
    /// Asserts that the line was printed once, in that span of seconds.
    #[track_caller]
    fn printed(&self, line: &str, span: impl RangeBounds<f64>) -> &Self {
        let times = self.lines.iter().filter(|(_, printed)| printed == line).map(|(at, _)| *at);
        let times: Vec<_> = times.collect();
        let tail = &self.lines[self.lines.len().saturating_sub(8)..];
        assert!(matches!(times[..], [at] if span.contains(&at)), "{line} at {times:?}: {tail:#?}");
        self
    }

    fn times(&self, verb: Verb) -> Vec<f64> {
        let calls = self.fake.calls.lock().unwrap();
        calls.iter().filter(|call| call.verb == verb).map(|call| call.at).collect()
    }
}

async fn run(fake: Fake) -> Ran {
    run_with(fake, (240, 180), async |_, _| {}).await
}

async fn run_with(
    fake: Fake,
    (deadline, window): (u64, u64),
    meanwhile: impl AsyncFnOnce(&Fake, &CancellationToken),
) -> Ran {
    let (fake, lines) = (Arc::new(fake), RefCell::new(Vec::new()));
    let now = || fake.start.elapsed().as_secs_f64();
    let print = |line| {
        if let Line::Report(text) = line {
            lines.borrow_mut().push((now(), text));
        }
    };
    let schedule = Schedule::start(Duration::from_secs(deadline), Duration::from_secs(window));
    let writer = Writer {
        cluster: fake.cluster().without_retries().with_timeout(schedule.call_timeout()),
        policy: Arc::new(Policy::of(Profile::Flux)),
        user: "hook".into(),
        dry_run: false,
    };
    let fence = Fence { finalizer: FENCE, manager: Some(PLUNGER) };
    let (report, terminated) = (HookReport::new(fence, false, &print), CancellationToken::new());
    let deployment = Some(&ObjectId::new(Kind::of("apps", "Deployment"), "flux", "plunger"));
    let hook = Hook { writer, fence, deployment, pod_wait: None, schedule, report: &report };
    tokio::join!(hook.run(&terminated), meanwhile(&fake, &terminated));
    report.finish();
    Ran { is_success: report.is_success(), ended: now(), lines: lines.take(), fake: fake.clone() }
}

fn released(name: &str) -> String {
    format!("released {FENCE} from apps/{name}")
}

fn unhandled(name: &str) -> String {
    released(name) + " without an uninstall: helm-controller had not handled it"
}

const POD_STAYS: &str = "plunger pods are still running, sweeping anyway: pod/p";

#[tokio::test(start_paused = true)]
async fn the_wait_for_pods_is_their_grace_period_and_15_seconds() {
    let ran = run(Fake::new([live("db")]).with_pod()).await;
    ran.printed(POD_STAYS, 35.0..35.1).printed(&released("db"), 35.0..35.1);
    assert_eq!(ran.times(Verb::List).len(), 2);
}

#[tokio::test(start_paused = true)]
async fn the_wait_for_pods_is_cut_to_the_window_down_to_a_single_look() {
    let scalable_from = |time: f64| {
        Fake::new([live("db")]).with_pod().failing(move |call| {
            (call.verb == Verb::Scale && call.at < time).then_some(Fault::Status(500))
        })
    };
    run(scalable_from(160.0)).await.printed(POD_STAYS, 180.0..180.1);

    let ran = run(scalable_from(180.0)).await;
    ran.printed(POD_STAYS, 180.0..180.1).printed(&released("db"), 180.0..180.1);
    assert_eq!(ran.times(Verb::ListPods).len(), 1);

    let hangs = |call: &fake::Call| (call.verb == Verb::ListPods).then_some(Fault::Hang);
    run(Fake::new([live("db")]).failing(hangs)).await.printed(&released("db"), 35.0..35.1);
}

#[tokio::test(start_paused = true)]
async fn a_release_is_let_go_soon_after_helm_controller_has_handled_it() {
    let ran = run_with(Fake::new([plunged("db")]), (240, 180), async |fake, _| {
        sleep(Duration::from_secs(40)).await;
        fake.uninstall("db");
    });
    ran.await.printed(&released("db"), 40.0..41.1);
}

#[tokio::test(start_paused = true)]
async fn the_wait_for_helm_controller_ends_with_a_sixth_of_the_window_left() {
    let ran = run(Fake::new([waiting("a"), plunged("b")])).await;
    ran.printed(&unhandled("a"), 150.0..150.1).printed(&unhandled("b"), 150.0..150.1);
    assert!(ran.is_success);

    let short = run_with(Fake::new([plunged("db")]), (7, 6), async |_, _| {}).await;
    short.printed(&unhandled("db"), 5.0..5.1);
}

#[tokio::test(start_paused = true)]
async fn a_release_resumed_late_gets_a_sixth_of_the_window_within_the_deadline() {
    let writable_from = |time: u64| {
        Fake::new([plunged("db")]).failing(move |call| {
            (call.verb == Verb::Write && call.at < 1.0).then_some(Fault::RetryAfter(time))
        })
    };
    run(writable_from(170)).await.printed(&unhandled("db"), 200.0..200.1);
    run(writable_from(220)).await.printed(&unhandled("db"), 230.0..240.0);
}

#[tokio::test(start_paused = true)]
async fn a_failed_read_does_not_end_the_wait() {
    let unreadable_until = |time: f64, fault: fn() -> Fault| {
        Fake::new([waiting("db")])
            .failing(move |call| (call.verb == Verb::Read && call.at < time).then(fault))
    };
    let unverified = released("db") + "; whether helm-controller had handled it could not be read";
    let fails = || Fault::Status(500);
    run(unreadable_until(100.0, fails)).await.printed(&unhandled("db"), 150.0..150.1);
    run(unreadable_until(999.0, fails)).await.printed(&unverified, 150.0..150.1);
    run(unreadable_until(999.0, || Fault::Hang)).await.printed(&unverified, 150.0..180.0);
}

#[tokio::test(start_paused = true)]
async fn a_failed_call_is_retried_with_back_off_and_once_more_at_the_end_of_the_window() {
    for verb in [Verb::ReadDeployment, Verb::Scale, Verb::List, Verb::Write] {
        let fails = move |call: &fake::Call| (call.verb == verb).then_some(Fault::Status(403));
        let ran = run(Fake::new([live("db")]).failing(fails)).await;
        let times = ran.times(verb);
        assert!(times[1] < 0.3 && times[8] - times[7] >= 5.0, "{verb:?}: {times:?}");
        assert!((180.0..180.1).contains(times.last().unwrap()), "{verb:?}: {times:?}");
        assert!(!ran.is_success);
    }
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_honoured_on_every_call() {
    use Verb::*;
    for verb in [ReadDeployment, Scale, ListPods, List, Read, Write] {
        let busy = move |call: &fake::Call| (call.verb == verb).then_some(Fault::RetryAfter(17));
        let times = run(Fake::new([plunged("db")]).failing(busy)).await.times(verb);
        assert!(times.len() > 1, "{verb:?}");
        assert!(times.windows(2).all(|pair| pair[1] - pair[0] > 16.99), "{verb:?}: {times:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_after_beyond_the_deadline_ends_the_retries() {
    let busy =
        |call: &fake::Call| (call.verb == Verb::Write).then_some(Fault::RetryAfter(u64::MAX));
    let ran = run(Fake::new([live("db")]).failing(busy)).await;
    ran.printed("NOT released apps/db: the fence could not be removed", ..1.0);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_hangs_is_timed_out_and_made_again() {
    let hangs =
        |call: &fake::Call| (call.verb == Verb::Write && call.at < 1.0).then_some(Fault::Hang);
    run(Fake::new([live("db")]).failing(hangs)).await.printed(&released("db"), 30.0..31.0);
}

#[tokio::test(start_paused = true)]
async fn releases_go_concurrently_with_a_bound() {
    let slow = |call: &fake::Call| (call.verb == Verb::Write).then_some(Fault::Delay(1));
    let ran = run(Fake::new(many(CONCURRENCY * 3, live)).failing(slow)).await;
    assert_eq!(ran.times(Verb::Write).iter().filter(|at| **at < 0.5).count(), CONCURRENCY);
    assert!(ran.is_success && ran.ended < 3.1, "{}", ran.ended);
}

#[tokio::test(start_paused = true)]
async fn releases_that_fail_for_ever_take_no_turn_from_the_others() {
    let fails = |call: &fake::Call| call.name.starts_with("many").then_some(Fault::Status(500));
    let ran = run(Fake::new(many(CONCURRENCY * 2, live).chain([live("z")])).failing(fails)).await;
    ran.printed(&released("z"), ..0.1);
}

#[tokio::test(start_paused = true)]
async fn releases_that_wait_take_no_turn_from_the_others_and_read_at_a_shared_pace() {
    let ran = run(Fake::new(many(200, waiting).chain([live("z")]))).await;
    ran.printed(&released("z"), ..0.1)
        .printed("released 201 of 201 fenced HelmReleases, 200 without an uninstall", 150.0..151.0);
    let most = 150.0 / LOOK_PACE.as_secs_f64();
    assert!((most * 0.9..=most).contains(&(ran.times(Verb::Read).len() as f64)));
}

#[tokio::test(start_paused = true)]
async fn reads_that_hang_keep_nobody_from_writing() {
    let fake = Fake::new(many(CONCURRENCY * 2, waiting).chain([live("z")]));
    let ran = run(fake.failing(|call| match call.verb {
        Verb::Read => Some(Fault::Hang),
        Verb::Write if call.at < 1.0 => Some(Fault::RetryAfter(10)),
        _ => None,
    }));
    ran.await.printed(&released("z"), 10.0..10.1);
}

#[tokio::test(start_paused = true)]
async fn after_the_window_each_release_still_gets_one_attempt() {
    let ran = run(Fake::new([live("a"), live("b")]).failing(|call| match call.verb {
        Verb::List if call.at < 180.0 => Some(Fault::Status(500)),
        Verb::Write if call.name == "a" => Some(Fault::Status(500)),
        _ => None,
    }))
    .await;
    ran.printed("NOT released apps/a: the fence could not be removed", 180.0..180.1)
        .printed(&released("b"), 180.0..180.1);
    assert_eq!(ran.times(Verb::Write).len(), 2);
}

#[tokio::test(start_paused = true)]
async fn the_second_listing_may_use_all_the_rest_of_the_window() {
    let ran = run(Fake::new([waiting("db")]).with_pod().failing(|call| {
        (call.verb == Verb::List && (100.0..180.0).contains(&call.at)).then_some(Fault::Status(500))
    }))
    .await;
    assert!(ran.is_success && ran.ended >= 180.0, "{:#?}", ran.lines);
}

#[tokio::test(start_paused = true)]
async fn the_report_comes_before_the_deadline_whatever_hangs() {
    let hangs = |call: &fake::Call| (call.verb == Verb::Write).then_some(Fault::Hang);
    let ran = run(Fake::new(many(CONCURRENCY * 9, live)).failing(hangs)).await;
    ran.printed("NOT released apps/many-0: the fence could not be removed", ..240.0)
        .printed("NOT released apps/many-99: the deadline came first", ..240.0)
        .printed("released 0 of 288 fenced HelmReleases, 0 without an uninstall", ..240.0);

    for verb in [Verb::ReadDeployment, Verb::Scale, Verb::ListPods, Verb::List, Verb::Read] {
        let hangs = move |call: &fake::Call| (call.verb == verb).then_some(Fault::Hang);
        let ran =
            run_with(Fake::new([waiting("db")]).failing(hangs), (7, 6), async |_, _| {}).await;
        assert!(ran.ended < 7.0 && !ran.lines.is_empty(), "{verb:?}: {:#?}", ran.lines);
    }
}

#[tokio::test(start_paused = true)]
async fn a_signal_ends_any_stage_at_once_with_what_is_left_undone() {
    for (hangs, from, signal_at, expected) in [
        (Verb::ListPods, 0.0, 10, "the hook was told to stop; no fence was touched"),
        (Verb::List, 0.0, 40, NOT_LISTED),
        (Verb::Write, 0.0, 40, "NOT released apps/db: the hook was told to stop"),
        (Verb::List, 35.5, 40, NOT_LISTED_AGAIN),
    ] {
        let fake = Fake::new([live("db")]).with_pod().failing(move |call| {
            let slow = (call.verb == Verb::Write).then_some(Fault::Delay(1));
            (call.verb == hangs && call.at >= from).then_some(Fault::Hang).or(slow)
        });
        let ran = run_with(fake, (240, 180), async |_, terminated| {
            sleep(Duration::from_secs(signal_at)).await;
            terminated.cancel();
        })
        .await;
        let at = signal_at as f64;
        assert!(!ran.printed(expected, at..at + 0.1).is_success);
    }
}

#[tokio::test(start_paused = true)]
async fn the_second_listing_does_not_report_again_what_the_sweep_could_not_release() {
    let fails = |call: &fake::Call| (call.verb == Verb::Write).then_some(Fault::Status(500));
    let ran = run(Fake::new([live("db")]).with_pod().failing(fails)).await;
    assert_eq!(ran.times(Verb::List).len(), 2);
    assert_eq!(ran.lines.iter().filter(|(_, line)| line.starts_with("NOT")).count(), 1);
    ran.printed("released 0 of 1 fenced HelmReleases, 0 without an uninstall", ..);
}
