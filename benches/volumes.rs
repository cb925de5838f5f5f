//! How much later a deleted claim's volume is released with helmfence, and the server's memory for
//! bound volumes.

mod common;

use std::collections::HashSet;
use std::ops::Range;
use std::pin::pin;
use std::time::{Duration, Instant};

use common::{HELMFENCE, MIB, peak_memory, percentile, row, scaled};
use futures::{Stream, StreamExt, stream};
use helmfence_harness::{Actor, ControlPlane, Guard, Options, TIMEOUT, eventually, metric_sum};
use kube::runtime::watcher::Event;
use serde_json::{Value, json};

const NAMESPACE: &str = "apps";
const SINGLES: usize = 21;
const MOST_MIB: f64 = 32.0;
/// Two runs without helmfence differ by less than this.
const NOISE: f64 = 1.02;

#[tokio::main]
async fn main() {
    time_to_release().await;
    memory().await;
}

/// kube-controller-manager would take minutes to bind the claims, so it starts when they are bound.
async fn plane() -> ControlPlane {
    let options = Options { controller_manager: false, ..Options::like_production() };
    let plane = ControlPlane::start_with(options);
    plane.ensure_namespace(NAMESPACE).await;
    plane
}

async fn time_to_release() {
    let (plane, burst) = (plane().await, scaled(1000));
    let (admin, each) = (plane.admin(), SINGLES + burst);
    create_bound(&admin, 0..2 * each).await;
    // Its defaults, which the tests raise.
    let defaults = ["--kube-api-qps=20", "--kube-api-burst=30", "--pvclaimbinder-sync-period=15s"];
    plane.start_controller_manager(&defaults).await;

    let mut events = pin!(admin.watch("v1", "PersistentVolume", None));
    while !matches!(events.next().await, Some(Event::InitDone)) {}
    let mut measure = async |first: usize| {
        eprintln!("deleting {each} claims");
        let mut singles = Vec::new();
        for number in first..first + SINGLES {
            // Stays within kube-controller-manager's rate limit.
            tokio::time::sleep(Duration::from_millis(500)).await;
            singles.push(release(&admin, &mut events, number..number + 1).await);
        }
        (
            percentile(&singles, 0.5),
            release(&admin, &mut events, first + SINGLES..first + each).await,
        )
    };
    let (bare_median, bare_burst) = measure(0).await;
    let guard = Guard::start(&plane, HELMFENCE, json!({}), &[]).await;
    has_kept(&guard, 0).await;
    let (median, all) = measure(each).await;
    has_kept(&guard, each).await;

    row(
        "Volumes: median from a claim's deletion to `Released`",
        format!("{median:.0?}"),
        format!("{bare_median:.0?} without helmfence"),
        "under 1 s",
        median < Duration::from_secs(1),
    );
    let ratio = all.div_duration_f64(bare_burst);
    row(
        format!("Volumes: {burst} claims deleted at once, until all are `Released`"),
        format!("{all:.1?}, {ratio:.2} times"),
        format!("{bare_burst:.1?} without helmfence"),
        "no slower",
        ratio <= NOISE,
    );
}

/// Deletes the claims, and gives the time until the last of their volumes is `Released`.
async fn release(
    admin: &Actor,
    events: &mut (impl Stream<Item = Event<Value>> + Unpin),
    numbers: Range<usize>,
) -> Duration {
    let (began, mut left) = (Instant::now(), HashSet::<_>::from_iter(numbers.clone().map(name)));
    let delete = async |number| _ = admin.delete_object(&claim(number)).await.ok();
    let follow = async {
        while !left.is_empty() {
            let event = tokio::time::timeout(TIMEOUT, events.next()).await.expect("progress");
            if let Some(Event::Apply(volume) | Event::InitApply(volume)) = event
                && volume["status"]["phase"] == "Released"
                && left.remove(volume["metadata"]["name"].as_str().unwrap())
                && volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
            {
                // As a driver does. kube-controller-manager would read it again at every pass.
                admin.delete_object(&volume).await.ok();
            }
        }
    };
    tokio::join!(stream::iter(numbers).for_each_concurrent(16, delete), follow);
    began.elapsed()
}

async fn memory() {
    let (plane, count) = (plane().await, scaled(10_000));
    let (admin, guard) = (plane.admin(), Guard::start(&plane, HELMFENCE, json!({}), &[]).await);
    let mut peaks = Vec::new();
    for (kept, numbers) in [(1, 0..1), (2, 1..count + 2)] {
        guard.terminate().await;
        create_bound(&admin, numbers.clone()).await;
        // The controller keeps this one only once it has listed everything.
        let gone = claim(numbers.start);
        admin.patch_object(&gone, &json!({"metadata": {"finalizers": null}})).await.ok();
        admin.delete_object(&gone).await.ok();
        guard.restart().await;
        has_kept(&guard, kept).await;
        peaks.push(peak_memory(guard.pid()).expect("/proc tells a process's peak memory") / MIB);
    }
    row(
        format!("Volumes: added peak memory for {count} bound ones"),
        format!("{:.0} MiB", peaks[1] - peaks[0]),
        format!("{:.0} MiB for none", peaks[0]),
        format!("at most {MOST_MIB} MiB"),
        peaks[1] - peaks[0] <= MOST_MIB,
    );
}

async fn has_kept(guard: &Guard, count: usize) {
    eventually(&format!("it leads, and has kept {count} volumes"), || async {
        let metrics = guard.metrics().await;
        metric_sum(&metrics, "helmfence_keeper_leader", &[]) == 1.0
            && metric_sum(&metrics, "helmfence_kept_volumes", &[]) == count as f64
    })
    .await;
}

fn name(number: usize) -> String {
    format!("pvc-00000000-0000-0000-0000-{number:012}")
}

/// As a chart makes it, and the binder leaves it.
fn claim(number: usize) -> Value {
    let app = format!("app-{number}");
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {
            "namespace": NAMESPACE,
            "name": format!("data-{app}"),
            "labels": {
                "app.kubernetes.io/instance": app, "app.kubernetes.io/managed-by": "Helm",
                "app.kubernetes.io/name": "postgresql", "helm.sh/chart": "postgresql-16.7.27",
                "helm.toolkit.fluxcd.io/name": app, "helm.toolkit.fluxcd.io/namespace": NAMESPACE,
            },
            "annotations": {
                "meta.helm.sh/release-name": app, "meta.helm.sh/release-namespace": NAMESPACE,
                "pv.kubernetes.io/bind-completed": "yes", "volume.kubernetes.io/storage-provisioner": "csi.example.com",
            },
        },
        "spec": {
            "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}},
            "storageClassName": "fast", "volumeName": name(number),
        },
    })
}

async fn create_bound(admin: &Actor, numbers: Range<usize>) {
    eprintln!("creating {} bound volumes", numbers.len());
    let create = async |number| {
        let (claim, size) =
            (admin.apply(&claim(number), "helm-controller").await.ok(), json!({"storage": "1Gi"}));
        let metadata = &claim["metadata"];
        let volume = json!({
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": name(number), "annotations": {"pv.kubernetes.io/provisioned-by": "csi.example.com"}},
            "spec": {
                "accessModes": ["ReadWriteOnce"], "capacity": size, "storageClassName": "fast",
                "persistentVolumeReclaimPolicy": "Delete",
                "claimRef": {"namespace": NAMESPACE, "name": metadata["name"], "uid": metadata["uid"]},
                "csi": {"driver": "csi.example.com", "volumeHandle": format!("vol-{number:017}"), "fsType": "ext4"},
            },
        });
        admin.apply(&volume, "provisioner").await.ok();
        admin.patch_object_status(&volume, &json!({"phase": "Bound"})).await.ok();
        let status = json!({"phase": "Bound", "accessModes": ["ReadWriteOnce"], "capacity": size});
        admin.patch_object_status(&claim, &status).await.ok();
    };
    stream::iter(numbers).for_each_concurrent(8, create).await;
}
