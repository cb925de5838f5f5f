//! What deleting many Secrets costs: the server's memory, and the time of a delete.

mod common;

use std::time::{Duration, Instant};

use common::{HELMFENCE, MIB, figure, peak_memory, percentile, row, scaled};
use futures::{StreamExt, stream};
use helmfence_harness::{ControlPlane, Guard, Options, eventually, metric_sum, volume_claim};
use serde_json::{Value, json};

/// Few enough for each that nearly all are kept, which is what costs memory.
const SECRETS_PER_NAMESPACE: usize = 50;
const SINGLES: usize = 200;
const MOST_MIB: f64 = 16.0;
/// The allowance for noise in a median of a few milliseconds.
const NOISE: f64 = 1.1;

#[tokio::main]
async fn main() {
    let options = Options { controller_manager: false, ..Options::like_production() };
    let (plane, count) = (ControlPlane::start_with(options), scaled(10_000));
    for number in 0..count.max(SINGLES).div_ceil(SECRETS_PER_NAMESPACE) {
        let mut claim = volume_claim("data");
        claim["metadata"]["namespace"] = namespace(number).into();
        plane.ensure_namespace(&namespace(number)).await;
        plane.admin().apply(&claim, "helm-controller").await.ok();
    }
    let guard = Guard::start(&plane, HELMFENCE, json!({}), &[]).await;
    time_of_a_delete(&guard).await;
    memory(&guard, count).await;
}

/// The two kinds alternate, so that a machine that gets busier affects both alike.
async fn time_of_a_delete(guard: &Guard) {
    let (admin, calls) = (guard.plane().admin(), guard.calls().await);
    until(guard, "helmfence_secret_watch_up", 1).await;
    let (mut kept, mut unwatched) = (Vec::new(), Vec::new());
    for number in 0..SINGLES {
        for (r#type, times) in [("Opaque", &mut kept), ("helm.sh/release.v1", &mut unwatched)] {
            let mut secret = secret(number);
            secret["type"] = r#type.into();
            admin.apply(&secret, "helm-controller").await.ok();
            // Making the copy of the one before takes this machine's processors.
            tokio::time::sleep(Duration::from_millis(150)).await;
            let began = Instant::now();
            admin.delete_object(&secret).await.ok();
            times.push(began.elapsed());
        }
    }
    until(guard, "helmfence_kept_secrets", SINGLES).await;
    let (kept, unwatched) = (percentile(&kept, 0.5), percentile(&unwatched, 0.5));
    let calls = guard.calls().await.since(calls).total();
    row(
        "Secrets: median time of a delete",
        format!("{kept:.2?}, and {calls} webhook calls"),
        format!("{unwatched:.2?} for a type that is not watched"),
        "no slower",
        calls == 0 && kept.div_duration_f64(unwatched) <= NOISE,
    );
}

async fn memory(guard: &Guard, count: usize) {
    let admin = guard.plane().admin();
    // So that the restart has nothing to deal with again.
    guard.terminate().await;
    let forget = "kubectl -n helmfence-system delete secrets --all --wait=false && \
        kubectl -n helmfence-system patch configmap helmfence-secret-watch -p '{\"data\":null}'";
    admin.shell(forget).await.ok();
    guard.restart().await;
    until(guard, "helmfence_secret_watch_up", 1).await;
    let peak = || peak_memory(guard.pid()).expect("/proc tells a process's peak memory") / MIB;
    let before = peak();

    eprintln!("creating and deleting {count} Secrets");
    let create = async |number| _ = admin.apply(&secret(number), "helm-controller").await.ok();
    stream::iter(0..count).for_each_concurrent(8, create).await;
    let delete = async |number| _ = admin.delete_object(&secret(number)).await.ok();
    let began = Instant::now();
    stream::iter(0..count).for_each_concurrent(8, delete).await;
    let deleting = began.elapsed();
    // In steps, because each wait has a time-out.
    for kept in (0..=count).step_by(500).chain([count]) {
        until(guard, "helmfence_secret_writes_total", kept).await;
    }
    row(
        format!("Secrets: added peak memory for {count} that are deleted and kept"),
        format!("{:.1} MiB", peak() - before),
        format!("{before:.0} MiB before"),
        format!("under {MOST_MIB} MiB"),
        peak() - before < MOST_MIB,
    );
    figure(
        format!("Secrets: {count} deleted at once, until all are kept"),
        format!("{:.1?}", began.elapsed()),
        format!("{deleting:.1?} until all are deleted"),
    );
}

async fn until(guard: &Guard, metric: &str, least: usize) {
    eventually(&format!("{metric} is {least}"), || async {
        metric_sum(&guard.metrics().await, metric, &[]) >= least as f64
    })
    .await;
}

fn namespace(number: usize) -> String {
    format!("apps-{number}")
}

/// As a chart makes it, with 2 KiB of data.
fn secret(number: usize) -> Value {
    let (namespace, app) = (namespace(number / SECRETS_PER_NAMESPACE), format!("app-{number}"));
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {
            "namespace": namespace,
            "name": format!("{app}-postgresql"),
            "labels": {
                "app.kubernetes.io/instance": app, "app.kubernetes.io/managed-by": "Helm",
                "helm.toolkit.fluxcd.io/name": app, "helm.toolkit.fluxcd.io/namespace": namespace,
            },
            "annotations": {"meta.helm.sh/release-name": app, "meta.helm.sh/release-namespace": namespace},
        },
        "stringData": {"key": format!("{number:02048}")},
    })
}
