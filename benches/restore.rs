//! How much longer a restore takes than restarting the application's pods. There is no kubelet, so a
//! pod stops and starts at once, and all of the difference is helmfence's, Flux's and the binder's.

mod common;

use std::time::{Duration, Instant};

use common::{HELMFENCE, row};
use futures::{StreamExt, stream};
use helmfence_harness::{
    ControlPlane, Data, Guard, HelmController, HelmRelease, Options, eventually,
};
use serde_json::json;

/// Restoring a StatefulSet that runs on empty volumes, beside deleting its pods and waiting for new ones.
#[tokio::main]
async fn main() {
    let plane = ControlPlane::start_with(Options::like_production());
    let (admin, flux) = (plane.admin(), HelmController::new(&plane).await);
    let guard = Guard::start(&plane, HELMFENCE, json!({}), &[]).await;
    for replicas in [1, 10] {
        let namespace = plane.namespace("restore").await;
        let _flux = flux.run(&namespace).await;
        let run =
            async |line: &str| admin.shell(&format!("{line} -n {namespace}")).await.ok().stdout;
        let is_running = async || {
            let has_pods =
                || async { run("kubectl get pods -o name").await.lines().count() == replicas };
            eventually("each member has a pod", has_pods).await;
        };
        let install = async || {
            let values = json!({"replicas": replicas, "whenDeleted": "Delete"});
            let release =
                HelmRelease::new(&namespace, "db").chart("ledger", "1.0.0").values(values);
            admin.create(&release.without_waiting().build()).await.ok();
            is_running().await;
            files(&plane, &namespace, replicas).await
        };
        let before = install().await;
        run("helmfence uninstall db --unprotect --yes").await;
        for ordinal in 0..replicas {
            let claim = format!("data-db-{ordinal}");
            guard
                .wait_for_record(&namespace, &claim, |record| record["rules"][0] == "volume-kept")
                .await;
        }
        install().await;

        let began = Instant::now();
        run("kubectl delete pods --all").await;
        is_running().await;
        let baseline = began.elapsed();
        let began = Instant::now();
        let plan = run("helmfence restore db --yes").await;
        let time = began.elapsed();

        assert!(plan.contains("Secret") && files(&plane, &namespace, replicas).await == before);
        row(
            format!(
                "Restore: a release with a Secret and {}",
                helmfence_core::text::counted(replicas, "claim")
            ),
            format!("{time:.1?}"),
            format!("{baseline:.1?} to delete its pods and wait for new ones"),
            "at most 10 s more",
            time <= baseline + Duration::from_secs(10),
        );
    }
}

async fn files(plane: &ControlPlane, namespace: &str, replicas: usize) -> Vec<Option<Data>> {
    let file = async |ordinal| plane.data(namespace, &format!("data-db-{ordinal}")).await;
    stream::iter(0..replicas).then(file).collect().await
}
