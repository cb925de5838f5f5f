//! How fast, and in how much memory, the hook releases 5,000 fences with helmfence enforcing.

mod common;

use std::ops::Range;
use std::time::{Duration, Instant};

use common::{HELMFENCE, MIB, create_installed, peak_memory, percentile, row, scaled};
use futures::{StreamExt, stream};
use helmfence_harness::{
    Actor, ControlPlane, FLUX_FINALIZER, Guard, HelmRelease, Options, Process, eventually,
    labelled_only, render_chart,
};
use serde_json::{Value, json};

const FENCE: &str = "flux-plunger.cozystack.io/uninstall-fence";
const MANAGER: &str = "flux-plunger";
const NAMESPACE: &str = "apps";

/// The hook's own bound.
const CONCURRENCY: usize = 32;
const WINDOW: Duration = Duration::from_secs(180);
const MOST_MIB: f64 = 64.0;
const LEAST_SHARE: f64 = 0.7;
/// Whether the hook has the turn. Neither it nor the bare client is always first.
const TURNS: [bool; 6] = [false, true, true, false, false, true];

fn main() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.expect("a runtime").block_on(measure(scaled(5000)));
}

async fn measure(count: usize) {
    let plane = ControlPlane::start_with(Options::like_production());
    let _guard = Guard::start(&plane, HELMFENCE, labelled_only(json!({})), &[]).await;
    let (admin, account) = (plane.admin(), hook_account(&plane).await);
    plane.ensure_namespace(NAMESPACE).await;

    let few = count / 5;
    eprintln!("releasing {few} fences with the hook and a bare client by turns");
    each(0..few, async |name| install(&admin, name).await).await;
    let (mut hook_rates, mut bare_rates) = (Vec::new(), Vec::new());
    for is_hook in TURNS {
        each(0..few, async |name| fence(&admin, name).await).await;
        let began = Instant::now();
        if is_hook {
            run_hook(&account, few).await;
        } else {
            each(0..few, async |name| release(&account, name).await).await;
        }
        let rates = if is_hook { &mut hook_rates } else { &mut bare_rates };
        rates.push((2 * few) as f64 / began.elapsed().as_secs_f64());
    }
    let [hook, bare] = [hook_rates, bare_rates].map(|rates| percentile(&rates, 0.5));

    eprintln!("releasing {count} fences with the hook");
    each(few..count, async |name| install(&admin, name).await).await;
    each(0..count, async |name| fence(&admin, name).await).await;
    let (took, mib) = run_hook(&account, count).await;
    row(
        format!("Hook: time to release {count} fences"),
        format!("{took:.0?}"),
        "",
        format!("under {WINDOW:?}"),
        took < WINDOW,
    );
    row(
        "Hook: writes a second",
        format!("{hook:.0}, {:.0}%", hook / bare * 100.0),
        format!("{bare:.0} (bare client)"),
        format!("{:.0}%", LEAST_SHARE * 100.0),
        hook / bare >= LEAST_SHARE,
    );
    row(
        "Hook: peak memory",
        format!("{mib:.0} MiB"),
        "",
        format!("at most {MOST_MIB} MiB"),
        mib <= MOST_MIB,
    );
}

async fn hook_account(plane: &ControlPlane) -> Actor {
    let values =
        json!({"hook": {"enabled": true, "fence": FENCE}, "removalHook": {"enabled": false}});
    let mut rights = render_chart(&values, &["-s", "templates/hook.yaml"]).await.unwrap();
    rights.retain(|object| object["kind"] != "Job");
    plane.apply_all(&rights).await;
    let account = plane.service_account("helmfence-system", "helmfence-hook").await;
    eventually("the hook's rights are in force", || account.can("patch", NAMESPACE)).await;
    account
}

async fn each(numbers: Range<usize>, work: impl AsyncFn(&str)) {
    let work = |number| {
        let work = &work;
        async move { work(&format!("release-{number}")).await }
    };
    stream::iter(numbers).for_each_concurrent(CONCURRENCY, work).await;
}

/// About 7 KB, most of it values.
async fn install(admin: &Actor, name: &str) {
    let values = json!({"config": "x".repeat(5500)});
    create_installed(admin, HelmRelease::new(NAMESPACE, name).values(values), "git").await;
}

async fn fence(admin: &Actor, name: &str) {
    let share = HelmRelease::partial(NAMESPACE, name).suspend(true).finalizer(FENCE);
    admin.apply(&share.build(), MANAGER).force().await.ok();
}

/// The hook's two writes, with no listing, no rules and no test of the version.
async fn release(account: &Actor, name: &str) {
    let replace = |path: &str, value: Value| {
        let patch = json!([{"op": "replace", "path": path, "value": value}]);
        account.json_patch((NAMESPACE, name), patch).manager(MANAGER)
    };
    replace("/spec/suspend", json!(false)).await.ok();
    replace("/metadata/finalizers", json!([FLUX_FINALIZER])).await.ok();
}

/// From its start to its exit, and its peak resident memory in MiB.
async fn run_hook(account: &Actor, count: usize) -> (Duration, f64) {
    let mut command = account.command(HELMFENCE);
    command.args(["release", "--fence", FENCE, "--termination-log=/dev/null"]);
    let (began, hook, mut peak) = (Instant::now(), Process::spawn(&command), None);
    while hook.status().is_none() {
        peak = peak_memory(hook.pid()).or(peak);
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    let (took, run) = (began.elapsed(), hook.finish().await);
    let summary =
        format!("released {count} of {count} fenced HelmReleases, 0 without an uninstall");
    assert_eq!(run.stdout.lines().last(), Some(summary.as_str()), "{}", run.stderr);
    (took, peak.expect("/proc tells a process's peak memory") / MIB)
}
