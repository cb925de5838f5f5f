//! The server's memory while its keeper follows 300, 1,000 and 10,000 held releases, and
//! with 10,000 Kustomizations as well.

mod common;

use std::time::{Duration, Instant};

use common::{
    HELMFENCE, MIB, create_installed, figure, inventory, peak_memory, row, scaled, values,
};
use futures::{StreamExt, stream};
use helmfence_harness::{
    Actor, ControlPlane, FLUX_FINALIZER, Guard, HelmRelease, Options, eventually, kustomization,
    metric_sum,
};
use serde_json::json;

const MOST_MIB: f64 = 64.0;
const MOST_MIB_WITH_KUSTOMIZATIONS: f64 = 128.0;
const INVENTORY_LENGTH: usize = 50;

#[tokio::main]
async fn main() {
    let plane = ControlPlane::start_with(Options::like_production());
    let guard = Guard::start(&plane, HELMFENCE, json!({}), &[]).await;
    let (admin, few) = (plane.admin(), scaled(1000));
    plane.ensure_namespace("apps").await;

    let (_, idle) = follow(&guard, 0, 0).await;
    let (typical, mut measured) = (few * 3 / 10, Vec::new());
    for range in [0..typical, typical..few, few..few * 10] {
        eprintln!("creating releases up to {}", range.end);
        guard.kill().await;
        let create = async |number| {
            let name = format!("app-{number}");
            let manifest = HelmRelease::new("apps", &name)
                .label("app.kubernetes.io/part-of", "fleet")
                .annotation("hold.helmfence.dev/backup", r#"{"reason":"nightly backup"}"#)
                .finalizer("helmfence.dev/uninstall-fence")
                .suspend(true);
            let release =
                create_installed(&admin, manifest.values(values(52)), "helmfence-hold/backup")
                    .await;
            let status = inventory("apps", &name, INVENTORY_LENGTH, "_PersistentVolumeClaim");
            admin.patch_status(&release, status).manager("helm-controller").await.ok();
        };
        stream::iter(range.clone()).for_each_concurrent(8, create).await;
        measured.push(follow(&guard, range.end, 0).await);
    }
    let size = admin.get(("apps", "app-0")).await.ok().to_string().len() as f64 / 1000.0;
    let [(_, usual), (small_time, small), (large_time, large)] = measured[..] else {
        unreachable!()
    };
    figure(
        format!("Keeper: peak memory for {typical} held releases of {size:.0} KB"),
        format!("{:.0} MiB", usual / MIB),
        format!("{:.0} MiB for none", idle / MIB),
    );
    row(
        format!("Keeper: peak memory for {} held releases of {size:.0} KB", few * 10),
        format!("{:.0} MiB", large / MIB),
        format!("{:.0} MiB for none", idle / MIB),
        format!("at most {MOST_MIB} MiB"),
        large / MIB <= MOST_MIB,
    );
    let (time, memory) = (large_time.div_duration_f64(small_time), (large - idle) / (small - idle));
    row(
        "Keeper: ten times the releases",
        format!("{time:.1} times the time to list them, {memory:.1} times the added memory"),
        format!("{small_time:.1?} and {:.1} MiB for {few}", (small - idle) / MIB),
        "about 10 times at most",
        time.max(memory) <= common::ABOUT_TEN,
    );

    eprintln!("creating Kustomizations");
    guard.kill().await;
    stream::iter(0..few * 10)
        .for_each_concurrent(8, |number| create_kustomization(&admin, number))
        .await;
    let (_, both) = follow(&guard, few * 10, few * 10).await;
    row(
        format!("Keeper: peak memory with {} Kustomizations as well", few * 10),
        format!("{:.0} MiB", both / MIB),
        format!("{:.0} MiB without them", large / MIB),
        format!("at most {MOST_MIB_WITH_KUSTOMIZATIONS} MiB"),
        both / MIB <= MOST_MIB_WITH_KUSTOMIZATIONS,
    );
}

async fn create_kustomization(admin: &Actor, number: usize) {
    let name = format!("app-{number}");
    let mut manifest = kustomization("apps", &name);
    manifest["metadata"]["finalizers"] = json!([FLUX_FINALIZER]);
    manifest["metadata"]["labels"] = json!({"kustomize.toolkit.fluxcd.io/name": "root", "kustomize.toolkit.fluxcd.io/namespace": "apps"});
    let created = admin.apply(&manifest, "kustomize-controller").await.ok();
    let mut status =
        inventory("apps", &name, INVENTORY_LENGTH, "helm.toolkit.fluxcd.io_HelmRelease");
    status["conditions"] = json!([{
        "type": "Ready",
        "status": "True",
        "reason": "ReconciliationSucceeded",
        "message": "Applied revision: main@sha1:0123456789abcdef0123456789abcdef01234567",
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    }]);
    admin.patch_object_status(&created, &status).manager("gotk-kustomize-controller").await.ok();
}

/// Restarts the server. Gives the time until it has every release, and its peak memory once the
/// keeper has looked at each: it then gets to one more, which is there to have its fence removed.
async fn follow(guard: &Guard, count: usize, kustomizations: usize) -> (Duration, f64) {
    let gauge = async |name| metric_sum(&guard.metrics().await, name, &[]);
    let began = Instant::now();
    guard.restart().await;
    eventually("the cache is full", || async { gauge("helmfence_releases").await >= count as f64 })
        .await;
    let took = began.elapsed();
    eventually("it has the Kustomizations", || async {
        gauge("helmfence_kustomizations").await >= kustomizations as f64
    })
    .await;
    eventually("it leads", || async { gauge("helmfence_keeper_leader").await == 1.0 }).await;
    let last = HelmRelease::new("apps", "last").finalizer("helmfence.dev/uninstall-fence").build();
    let admin = guard.plane().admin();
    admin.create(&last).await.ok();
    admin.delete(&last).await;
    admin.wait_until_gone(&last).await;
    (took, peak_memory(guard.pid()).expect("/proc tells a process's peak memory"))
}
