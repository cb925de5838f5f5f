//! Reviews as the API server sends them to the chart's lenient entry.

use bytes::Bytes;
use helmfence_harness::{Guard, HelmRelease, eventually};
use serde_json::json;

use crate::common::{create_installed, inventory, values};
use crate::do_nothing::CAPTURED;
use crate::load::{Kind, Server};
use crate::peers::ALL_CORES;

pub struct Captured {
    pub review: Bytes,
    pub entries: usize,
}

/// A small one and a large one. It leaves that entry pointing at a server that is gone.
pub async fn reviews(guard: &Guard) -> [Captured; 2] {
    let admin = guard.plane().admin();
    let server = Server::start(Kind::DoNothing, guard, ALL_CORES).await;
    let url = format!("{}/capture", server.url());
    let patch = json!([
        {"op": "test", "path": "/webhooks/1/clientConfig/url", "value": format!("{}/validate", guard.url())},
        {"op": "replace", "path": "/webhooks/1/clientConfig/url", "value": url},
    ]);
    let configuration = "validatingwebhookconfiguration/helmfence";
    admin.kubectl(&["patch", configuration, "--type=json", "-p", &patch.to_string()]).await.ok();

    let capture = async |name: &str, settings, entries| {
        let manifest = HelmRelease::new("helmfence", name).values(values(settings));
        let release = create_installed(&admin, manifest, "kustomize-controller").await;
        let status = inventory("helmfence", name, entries, "_PersistentVolumeClaim");
        admin.patch_status(&release, status).manager("helm-controller").await.ok();
        let file = guard.directory().join(CAPTURED);
        let review = eventually("a review is captured", || async {
            let _ = std::fs::remove_file(&file);
            let name_spelt_out = json!({"spec": {"releaseName": name}});
            admin.merge_patch(&release, name_spelt_out).dry_run().await.ok();
            std::fs::read(&file).ok().map(Bytes::from)
        });
        Captured { review: review.await, entries }
    };
    [capture("small", 52, 50).await, capture("large", 1900, 2000).await]
}
