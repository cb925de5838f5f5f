//! The guides about helmfence's neighbours. Only notification-controller is the real one.

use std::net::Ipv4Addr;

use helmfence_harness::{Chat, Provisioner, eventually, render_chart};
use serde_json::json;

use super::page::{Page, assert_shows};
use crate::flux::kustomize::fleet::with;
use crate::volumes::application::App;
use crate::volumes::fixture::*;

#[tokio::test]
async fn the_guides_alert_passes_on_the_message_that_the_guide_shows() {
    let app = App::new().await;
    let (it, chat) = (app.it(), Chat::start());
    let mut guide = Page::guide("notifications");
    let [provider, _] = chat.manifests(Ipv4Addr::LOCALHOST, &it.ns, &[]);
    let mut alert = guide.yaml("kind: Alert");
    alert["metadata"]["namespace"] = json!(it.ns);
    alert["spec"]["eventSources"][1]["namespace"] = json!(it.ns);
    it.plane.apply_all(&[provider, alert]).await;
    app.deploy_db(json!({"claims": ["data"]})).await;
    app.contents(&["db-data"], "db-auth").await;

    app.deploy_db(json!({"claims": ["main"]})).await;

    let event = chat.wait_for("VolumeLost").await;
    let sample = guide.take("has lost").replace("2027-03-11T09:14:05Z", "…");
    assert_shows(&sample.replace("apps", &it.ns), text(&event["message"]));
    let events = guide.commands("flux events").replace("apps", &it.ns);
    eventually("flux shows the Event", || async {
        it.admin.shell(&events).await.stdout.contains("VolumeLost")
    })
    .await;
}

#[tokio::test]
async fn the_guides_scratch_claim_is_erased_at_once_and_another_is_purged() {
    let it = shared().await;
    let mut guide = Page::guide("scratch-volumes");
    let here = json!({"metadata": {"namespace": it.ns}, "spec": {"storageClassName": "standard"}});
    let scratch = with(guide.yaml("PersistentVolumeClaim"), here);
    let cache = fill(&it, &scratch).await;
    delete(&it, &scratch).await;
    erased(&it, &cache).await;

    let data = lose(&it, &claim(&it, "data", "standard")).await;
    let commands = guide.commands("purge").replace("-n ci", &format!("-n {}", it.ns));
    it.admin.shell(&format!("set -e\n{} --yes", commands.trim())).await.ok();
    erased(&it, &data).await;

    render_chart(&guide.yaml("scratchOwners"), &[]).await.unwrap();
}

#[tokio::test]
async fn a_claim_from_a_backup_gets_its_kept_volume_as_the_guide_says() {
    let it = shared().await;
    let mut guide = Page::guide("velero");
    let original = claim(&it, "db", Provisioner::CLASS);
    let data = lose(&it, &original).await;
    let here =
        |block: String| block.trim().replace("apps", &it.ns).replace("pvc-3f1c", &data.volume);

    let from_backup = with(original, json!({"spec": {"volumeName": data.volume}}));
    it.admin.apply(&from_backup, "velero").await.ok();

    let status = here(guide.commands("status"));
    let remarks = eventually("status says why the claim is Pending", || async {
        Some(it.admin.shell(&status).await.stderr).filter(|text| text.contains("is Pending"))
    })
    .await;
    assert_shows(&here(guide.take("is Pending")), &remarks);
    let purge = here(guide.commands("volume purge"));
    assert_ends(&it.admin.shell(&format!("{purge} --dry-run")).await, 0, &[&data.volume]);
    let restore = here(guide.commands("volume restore"));
    it.admin.shell(&format!("{restore} --yes")).await.ok();
    assert_eq!(it.claim_in(&it.ns, "db").await.as_ref(), Some(&data));
}

#[tokio::test]
async fn the_chart_takes_the_values_for_managed_clouds() {
    let mut guide = Page::guide("managed-clouds");
    for key in ["gkeAutopilot", "atMost"] {
        render_chart(&guide.yaml(key), &[]).await.unwrap();
    }
    let documents = render_chart(&guide.yaml("failurePolicy"), &[]).await.unwrap();
    let webhooks = documents.iter().filter_map(|document| document["webhooks"].as_array());
    let webhooks = Vec::from_iter(webhooks.flatten());
    assert!(!webhooks.is_empty());
    for webhook in webhooks {
        assert_eq!(webhook["failurePolicy"], "Ignore", "{}", webhook["name"]);
        assert!(webhook["namespaceSelector"].is_null(), "{}", webhook["name"]);
    }
}
