//! Times the review of a namespace's delete in a small cluster, and in one with ten times the releases.

mod common;

use std::time::Instant;

use common::{HELMFENCE, create_installed, percentile, row, scaled};
use futures::{StreamExt, stream};
use helmfence_harness::{ControlPlane, Guard, HelmRelease, Options, kustomization};
use serde_json::json;

const RELEASES_IN_A_NAMESPACE: usize = 10;
/// Enough to outlast the work that the controllers do once, at the server's start.
const ROUNDS: usize = 400;
const MOST_GROWTH: f64 = 1.5;

#[tokio::main]
async fn main() {
    let plane = ControlPlane::start_with(Options::like_production());
    let guard = Guard::start(&plane, HELMFENCE, json!({}), &[]).await;
    let (few, many) = (scaled(1000), scaled(10_000));

    let small = grow_and_time(&guard, 0..few).await;
    let large = grow_and_time(&guard, few..many).await;

    row(
        format!("A namespace's delete among {many} releases"),
        format!("{large:.0} ms, {:.2} times as long", large / small),
        format!("{small:.0} ms among {few}"),
        format!("{MOST_GROWTH} times at most"),
        large / small <= MOST_GROWTH,
    );
}

/// Adds these releases, all from one Kustomization, and gives the median milliseconds of a refused dry run.
async fn grow_and_time(guard: &Guard, numbers: std::ops::Range<usize>) -> f64 {
    let (plane, admin) = (guard.plane(), guard.plane().admin());
    let namespace_of = |number: usize| format!("team-{}", number / RELEASES_IN_A_NAMESPACE);
    eprintln!("creating {} releases", numbers.len());
    let create = async |number: usize| {
        plane.ensure_namespace(&namespace_of(number)).await;
        create_installed(
            &admin,
            HelmRelease::new(&namespace_of(number), &format!("r{number}")),
            "git",
        )
        .await;
    };
    stream::iter(numbers.clone()).for_each_concurrent(8, create).await;
    let entry = |number| json!({"id": format!("{}_r{number}_helm.toolkit.fluxcd.io_HelmRelease", namespace_of(number)), "v": "v2"});
    let apps = admin.apply(&kustomization("flux-system", "apps"), "git").await.ok();
    let inventory = json!({"inventory": {"entries": Vec::from_iter((0..numbers.end).map(entry))}});
    admin.patch_object_status(&apps, &inventory).await.ok();
    // So that its cache has them all.
    guard.restart().await;

    let namespace =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace_of(0)}});
    let mut samples = Vec::new();
    for _ in 0..ROUNDS {
        let began = Instant::now();
        let reply = admin.delete_object(&namespace).dry_run().await;
        samples.push(began.elapsed().as_secs_f64() * 1000.0);
        assert!(reply.refused().contains("[protected-contents]"));
    }
    percentile(&samples, 0.5)
}
