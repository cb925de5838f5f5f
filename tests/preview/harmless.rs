//! Findings that do not fail the check, unless it is strict.

use helmfence_harness::{helm_repository, volume_claim};
use serde_json::{Value, json};

use crate::preview::fixture::*;
use crate::preview::installation::guarded_by;

fn namespace(labels: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "apps", "labels": labels}})
}

/// The Kustomization `apps` has these objects, and the change removes it.
async fn retiring(objects: &[Value]) -> Checkout {
    let it = Checkout::new().await;
    it.put("cluster/charts.yaml", &[helm_repository()]);
    it.put("cluster/root.yaml", &[kustomization("flux-system", json!({"path": "cluster"}))]);
    it.put("apps/db.yaml", objects);
    it.commit().await;
    it.shell("rm -r cluster/apps.yaml apps").await.ok();
    it
}

#[tokio::test]
async fn an_application_with_no_data_is_listed_with_its_namespace_and_passes() {
    let it = retiring(&[namespace(json!({}))]).await;
    let expected = "uninstall: HelmRelease apps/web. It has no data.\n\
        delete: Namespace apps. Git shows no data in it.\n\
        Found 1 uninstall, 1 delete; 2 harmless.\n";
    assert_eq!(it.preview("").await.ok().stdout, expected);
    assert_ends(&it.preview("--strict").await, 1, &["Found 1 uninstall, 1 delete."]);
    assert_ends(&it.preview("--no-charts").await, 1, &["Git does not show whether it has any."]);
}

#[tokio::test]
async fn closing_a_preview_environment_passes_only_with_both_labels() {
    let (protect, keep) = ("helmfence.dev/protect", "helmfence.dev/keep");
    let db = || release("db").claim("data");
    for (labels, db, code) in [
        (json!({protect: "false", keep: "false"}), db(), 0),
        (json!({protect: "false", keep: "false"}), db().chart("missing", "1.0.0"), 0),
        (json!({protect: "false", keep: "false"}), db().label(protect, "true"), 1),
        (json!({protect: "false", keep: "false"}), db().spec("targetNamespace", "prod"), 1),
        (json!({protect: "false"}), db(), 1),
        (json!({keep: "false"}), db(), 1),
    ] {
        let it = retiring(&[namespace(labels.clone()), db.build()]).await;
        let run = it.preview("").await;
        assert_eq!(run.code, code, "{labels}: {run}");
    }
}

#[tokio::test]
async fn one_annotation_accepts_a_whole_retirement() {
    let mut files = volume_claim("files");
    files["metadata"]["namespace"] = "apps".into();
    let db = release("db").object(release("child").claim("data").build());
    let it = retiring(&[namespace(json!({})), db.build(), files]).await;
    let annotate = |entries: &Value| {
        let mut root = kustomization("flux-system", json!({"path": "cluster"}));
        root["metadata"]["annotations"] = entries.clone();
        it.put("cluster/root.yaml", &[root]);
    };
    annotate(&json!({"helmfence.dev/allow-delete": "other/*"}));

    let report = it.preview("").await.stdout;
    let lines = Vec::from_iter(report.lines().filter(|it| it.contains("allow-delete")));
    assert!(lines.len() == 1 && lines[0].contains("\"other/*, "), "{report}");
    annotate(&helmfence_core::yaml::parse(lines[0]).unwrap().unwrap());
    let run = it.preview("").await;
    assert_ends(&run, 0, &["4 allowed"]);
    assert!(!run.stdout.contains("would refuse"), "{run}");
    annotate(&json!({"helmfence.dev/allow-delete": "apps/*"}));
    it.preview("").await.ok();
}

#[tokio::test]
async fn reorganising_passes_only_where_helmfence_is_known_to_guard() {
    let rename = "sed -i 's/\"name\":\"apps\"/\"name\":\"data\"/' cluster/apps.yaml";
    let image = |version: &str| {
        let pod =
            json!({"containers": [{"image": format!("fluxcd/kustomize-controller:{version}")}]});
        flux_object(
            "apps/v1",
            "Deployment",
            "kustomize-controller",
            json!({"template": {"spec": pod}}),
        )
    };
    let instance = |version: &str| {
        let spec = json!({"distribution": {"version": version}});
        flux_object("fluxcd.controlplane.io/v1", "FluxInstance", "flux", spec)
    };
    for (manifest, before, flux, code) in [
        ("flux.yaml", "true", vec![], 0),
        ("install.yaml", "true", vec![image("v1.10.3"), instance("2.x")], 0),
        ("flux.yaml", "true", vec![image("v1.8.5")], 1),
        ("flux.yaml", "true", vec![instance("2.8.x")], 1),
        ("flux.yaml", "printf '    policy: {mode: observe}\\n' >> infra/helmfence.yaml", vec![], 1),
        (
            "flux.yaml",
            "printf '    policy: {protect: labelled}\\n' >> infra/helmfence.yaml",
            vec![],
            1,
        ),
        ("install.yaml", "sed -i 's/mode: enforce/mode: observe/' infra/helmfence.yaml", vec![], 1),
        ("flux.yaml", "true > infra/helmfence.yaml", vec![], 1),
    ] {
        let it = guarded_by(manifest).await;
        it.put("cluster/flux.yaml", &flux);
        it.shell(before).await.ok();
        it.commit().await;
        it.shell(rename).await.ok();
        let run = it.preview("").await;
        assert_ends(&run, code, &["race: HelmRelease apps/db", "race: HelmRelease apps/web"]);
        if code == 0 {
            assert_eq!(it.preview("--strict").await.code, 1);
            it.preview("--no-charts").await.ok();
        }
    }
}

#[tokio::test]
async fn a_release_that_is_renamed_with_its_names_passes_and_the_last_line_says_what_follows() {
    let it = guarded_by("flux.yaml").await;
    let renamed = || release("postgres").spec("releaseName", "db");
    it.put("apps/db.yaml", &[renamed().claim("data").build()]);
    let last =
        "After the merge, run `helmfence abandon db -n apps --reason 'keep the workloads'`.\n";
    let run = it.preview("").await.ok();
    assert!(run.stdout.ends_with(last), "{run}");

    it.put("apps/db.yaml", &[renamed().claim("other").build()]);
    assert_ends(&it.preview("").await, 1, &["delete: PersistentVolumeClaim apps/data"]);

    it.shell("git checkout -q . && true > infra/helmfence.yaml").await.ok();
    it.commit().await;
    it.put("apps/db.yaml", &[renamed().claim("data").build()]);
    assert_ends(&it.preview("").await, 1, &["uninstall: HelmRelease apps/db", "prune: disabled"]);
}

#[tokio::test]
async fn no_advice_after_a_revert_puts_the_empty_volume_in_place() {
    let set = |name: &str| {
        let spec = json!({"volumeClaimTemplates": [{"metadata": {"name": "data"}}]});
        let set = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": name}, "spec": spec});
        release("db").object(set)
    };
    for (before, after, forward, back) in [
        (
            notes("1.0.0"),
            notes("2.0.0"),
            "helmfence restore db -n apps",
            "helmfence restore db -n apps",
        ),
        (
            set("a"),
            set("b"),
            "volume move apps/data-a-0 --into apps/data-b-0",
            "looks like a revert",
        ),
        (
            notes("1.0.0"),
            release("pg")
                .chart("notes", "1.0.0")
                .values(json!({"persistence": {"config": {"size": "1Gi"}}})),
            "helmfence move db --into pg -n apps",
            "looks like a revert",
        ),
    ] {
        let it = super::charts::with(before.clone().claim("data")).await;
        it.put("apps/db.yaml", &[after.claim("data").build()]);
        assert_ends(&it.preview("").await, 1, &[forward]);
        it.commit().await;
        it.put("apps/db.yaml", &[before.claim("data").build()]);
        let run = it.preview("").await;
        assert!(run.stdout.contains(back) && !run.stdout.contains("--into"), "{run}");
    }
}

/// Flux lists the CRDs of `crds/` in the release's inventory, so the server takes it for stateful.
#[tokio::test]
async fn the_removal_of_a_chart_with_a_crds_folder_is_said_to_be_refused() {
    let source =
        json!({"kind": "GitRepository", "name": "flux-system", "namespace": "flux-system"});
    let chart = json!({"spec": {"chart": "./charts/operator", "sourceRef": source}});
    for has_crds in [false, true] {
        let it = Checkout::new().await;
        it.write("charts/operator/Chart.yaml", "{apiVersion: v2, name: operator, version: 1.0.0}");
        if has_crds {
            it.put(
                "charts/operator/crds/widgets.yaml",
                &[crate::volumes::operator::crd_of("example.com", "Widget")],
            );
        }
        let mut operator = release("operator").build();
        operator["spec"]["chart"] = chart.clone();
        it.put("apps/operator.yaml", &[operator]);
        it.commit().await;

        it.remove("apps/operator.yaml");

        let finding = findings(&it.preview("-o json").await).remove(0);
        assert_eq!([&finding["refused"], &finding["fails"]], [has_crds; 2], "{finding}");
    }
}
