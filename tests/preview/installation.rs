//! Changes to helmfence's own installation.

use helmfence_harness::{helm_repository, repository};
use serde_json::json;

use crate::preview::fixture::*;

const FIRST_LINE: &str = "This change removes helmfence from Git.";

/// The Kustomization `infra` applies a shipped manifest, and `db` has a claim.
pub async fn guarded_by(manifest: &str) -> Checkout {
    let it = Checkout::new().await;
    let shipped = std::fs::read(repository().join("manifests").join(manifest)).unwrap();
    it.write("infra/helmfence.yaml", shipped);
    it.put("cluster/infra.yaml", &[kustomization("infra", json!({}))]);
    it.put("cluster/charts.yaml", &[helm_repository()]);
    it.put("apps/db.yaml", &[release("db").claim("data").build()]);
    it.commit().await;
    it
}

#[tokio::test]
async fn a_change_that_forgets_helmfence_says_so_first_and_promises_no_refusal() {
    for manifest in ["flux.yaml", "install.yaml"] {
        let it = guarded_by(manifest).await;
        it.remove("apps/db.yaml");
        assert_ends(&it.preview("").await, 1, &["helmfence would refuse it"]);

        it.write("cluster/kustomization.yaml", "resources: [charts.yaml]\n");
        for format in ["text", "markdown"] {
            let run = it.preview(&format!("-o {format}")).await;
            assert!(
                run.code == 1 && run.stdout.lines().next().unwrap().contains(FIRST_LINE),
                "{run}"
            );
            assert!(!run.stdout.contains("would refuse"), "{run}");
        }
        let found = findings(&it.preview("-o json").await);
        assert!(found[0]["name"] == "helmfence" && found[0]["removesHelmfence"] == true);
        assert!(found.iter().all(|it| it["refused"] != true), "{found:?}");
    }
}

#[tokio::test]
async fn only_its_exact_name_accepts_the_removal_of_helmfence() {
    for (manifest, name) in [
        ("flux.yaml", "HelmRelease/flux-system/helmfence"),
        ("install.yaml", "Deployment/helmfence-system/helmfence"),
    ] {
        let it = guarded_by(manifest).await;
        it.put("infra/helmfence.yaml", &[]);
        assert_ends(&it.preview("--allow '*' --allow-unknown").await, 1, &[FIRST_LINE, name]);
        for (entries, code) in [("*".to_owned(), 1), (format!("*, {name}"), 0)] {
            let mut infra = kustomization("infra", json!({}));
            infra["metadata"]["annotations"] = json!({"helmfence.dev/allow-delete": entries});
            it.put("cluster/infra.yaml", &[infra]);
            assert_ends(&it.preview("").await, code, &[FIRST_LINE]);
        }
    }
}

#[tokio::test]
async fn a_reinstall_removes_helmfence_and_a_new_kustomization_does_not() {
    let it = guarded_by("flux.yaml").await;
    it.put("cluster/infra.yaml", &[kustomization("platform", json!({"path": "infra"}))]);
    let run = it.preview("").await;
    assert!(run.code < 2 && !run.stdout.contains(FIRST_LINE), "{run}");

    let rename = "sed -i 's/releaseName: helmfence/releaseName: guard/' infra/helmfence.yaml";
    it.shell(&format!("git checkout -q . && {rename}")).await.ok();
    assert_ends(
        &it.preview("").await,
        1,
        &[FIRST_LINE, "reinstall: HelmRelease flux-system/helmfence"],
    );
}

#[tokio::test]
async fn a_chart_of_another_name_that_drops_the_server_removes_helmfence() {
    let labels =
        json!({"app.kubernetes.io/name": "helmfence", "app.kubernetes.io/component": "server"});
    let metadata = json!({"name": "helmfence", "labels": labels});
    let server = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata});
    let it = Checkout::new().await;
    it.put("cluster/charts.yaml", &[helm_repository()]);
    it.put("apps/platform.yaml", &[release("platform").object(server).build()]);
    it.commit().await;
    for objects in [vec![release("platform").build()], vec![]] {
        it.put("apps/platform.yaml", &objects);
        assert_ends(&it.preview("").await, 1, &[FIRST_LINE, "HelmRelease apps/platform"]);
    }
}
