//! What deleting many Secrets costs: the server's memory, and the time of a delete.

mod common;

use std::ops::Range;
use std::time::{Duration, Instant};

use common::{HELMFENCE, MIB, figure, peak_memory, percentile, row, scaled};
use futures::{StreamExt, stream};
use helmfence_harness::{
    Actor, ControlPlane, Guard, Options, eventually, metric_sum, volume_claim,
};
use serde_json::{Value, json};

/// Few enough for each that nearly all are kept, which is what costs memory.
const SECRETS_PER_NAMESPACE: usize = 50;
const ROUNDS: usize = 4;
const SINGLES_PER_ROUND: usize = 50;
const MOST_MIB: f64 = 16.0;
/// Two runs without helmfence differ by less than this.
const NOISE: f64 = 1.1;

#[tokio::main]
async fn main() {
    let options = Options { controller_manager: false, ..Options::like_production() };
    let (plane, count) = (ControlPlane::start_with(options), scaled(10_000));
    for number in 0..count.div_ceil(SECRETS_PER_NAMESPACE) {
        let mut claim = volume_claim("data");
        claim["metadata"]["namespace"] = namespace(number).into();
        plane.ensure_namespace(&namespace(number)).await;
        plane.admin().apply(&claim, "helm-controller").await.ok();
    }
    let guard = Guard::start(&plane, HELMFENCE, json!({}), &[]).await;
    time_of_a_delete(&guard).await;
    memory(&guard, count).await;
}

/// The rounds alternate, so that a machine that gets busier affects both alike.
async fn time_of_a_delete(guard: &Guard) {
    let admin = guard.plane().admin();
    let (mut with, mut without) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        guard.terminate().await;
        without.extend(delete_singly(&admin).await);
        guard.restart().await;
        until(guard, "helmfence_secret_watch_up", 1).await;
        with.extend(delete_singly(&admin).await);
    }
    let (with, without) = (percentile(&with, 0.5), percentile(&without, 0.5));
    row(
        "Secrets: median time of a delete",
        format!("{with:.2?}"),
        format!("{without:.2?} with the server stopped"),
        "no slower",
        with.div_duration_f64(without) <= NOISE,
    );
}

async fn delete_singly(admin: &Actor) -> Vec<Duration> {
    create(admin, 0..SINGLES_PER_ROUND).await;
    let mut times = Vec::new();
    for number in 0..SINGLES_PER_ROUND {
        // The copy of the one before shares this machine's processors.
        tokio::time::sleep(Duration::from_millis(100)).await;
        let began = Instant::now();
        admin.delete_object(&secret(number)).await.ok();
        times.push(began.elapsed());
    }
    times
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
    create(&admin, 0..count).await;
    let delete = async |number| _ = admin.delete_object(&secret(number)).await.ok();
    let began = Instant::now();
    stream::iter(0..count).for_each_concurrent(8, delete).await;
    let deleting = began.elapsed();
    // In steps, because each wait has a time-out.
    for kept in (0..=count).step_by(500).chain([count]) {
        until(guard, "helmfence_kept_secrets", kept).await;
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

async fn create(admin: &Actor, numbers: Range<usize>) {
    let create = async |number| _ = admin.apply(&secret(number), "helm-controller").await.ok();
    stream::iter(numbers).for_each_concurrent(8, create).await;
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
