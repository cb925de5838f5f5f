//! Real `helm uninstall`s, with a stand-in for the kubelet.

use std::fs;

use helmfence_harness::{
    Actor, ControlPlane, FLUX_FINALIZER, HelmController, HelmRelease, Kubelet, Options, Scratch,
    eventually, finalizers, repository, tool,
};
use serde_json::json;

use crate::guard::fixture::{
    FENCE, Fixture, HELMFENCE, OWN_FENCE, PLUNGER, holders, partial, without,
};
use crate::hook::chart::COPY;
use crate::hook::site::deployment;

/// The names of the accounts, roles and bindings that a hook left.
async fn rights_left(admin: &Actor, instance: &str) -> String {
    let kinds = "serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings";
    let selector = format!("app.kubernetes.io/instance={instance}");
    admin.kubectl(&["get", kinds, "-A", "-l", &selector, "-o", "name"]).await.ok().stdout
}

#[tokio::test]
async fn uninstalling_a_chart_with_the_copied_file_releases_its_controllers_fences() {
    let fixture = Fixture::shared().await;
    let _flux = fixture.flux.run(&fixture.namespace).await;
    for helm in ["helm", "helm3"] {
        let (home, fence) = (fixture.plane.namespace(helm).await, format!("example.com/{helm}"));
        let chart = Scratch::create();
        fs::create_dir(chart.path().join("templates")).unwrap();
        chart.write("Chart.yaml", "apiVersion: v2\nname: plunger\nversion: 1.0.0\n");
        chart.write("templates/deployment.yaml", deployment(&home).to_string());
        chart.write("templates/helmfence-hook.yaml", fs::read(repository().join(COPY)).unwrap());
        let hook = json!({
            "image": "helmfence", "fence": fence, "manager": "m", "deployment": format!("{home}/plunger"),
        });
        chart.write("values.yaml", json!({"hook": hook}).to_string());
        let path = chart.path().to_str().unwrap();
        fixture.admin.run(tool(helm), &["install", &home, path, "-n", &home]).await.ok();
        let db = fixture.admin.create(&fixture.manifest(helm).build()).await.ok();
        eventually("it is installed", || async {
            fixture.get(&db).await["status"]["observedGeneration"] == 1
        })
        .await;
        fixture.alice.apply(&partial(&db).suspend(true).finalizer(&fence).build(), "m").await.ok();
        fixture.delete(&db).await;
        eventually("only the fence is left", || async {
            finalizers(&fixture.get(&db).await) == [&fence]
        })
        .await;
        let kubelet = Kubelet::start(fixture.plane, &home, HELMFENCE);

        let uninstall = fixture.admin.run(tool(helm), &["uninstall", &home, "-n", &home]).await;

        let jobs = kubelet.finished();
        assert!(uninstall.code == 0 && jobs.len() == 1, "{uninstall}\n{jobs:?}");
        assert!(jobs[0].run.stdout.starts_with("scaled the plunger Deployment"), "{jobs:?}");
        assert_eq!(jobs[0].termination_message, crate::hook::site::ONE_OF_ONE);
        assert!(!fixture.admin.exists(&db).await && !fixture.flux.workloads_exist(&db).await);
        assert_eq!(rights_left(&fixture.admin, &home).await, "");
        let job = format!("job/{home}-unfence");
        fixture.admin.kubectl(&["get", &job, "-n", &home]).await.ok();
    }
}

#[tokio::test]
async fn uninstalling_helmfence_while_no_server_answers_leaves_no_fence_and_starts_no_uninstall() {
    const HOME: &str = "helmfence-system";
    // The API server then goes by the Service's endpoints, finds none, and dials nothing.
    let api_server_args = vec!["--enable-aggregator-routing=true".to_owned()];
    let plane = ControlPlane::start_with(Options { api_server_args, ..Options::default() });
    let (admin, flux) = (plane.admin(), HelmController::new(&plane).await);
    let apps = plane.namespace("apps").await;
    let fenced = async |name, fence, manager| {
        let release = flux.install(&HelmRelease::new(&apps, name).build()).await;
        admin.apply(&partial(&release).suspend(true).finalizer(fence).build(), manager).await.ok()
    };
    let held = fenced("held", OWN_FENCE, "helmfence-hold/freeze").await;
    let deleted = fenced("deleted", OWN_FENCE, "helmfence-hold/freeze").await;
    let plunged = fenced("plunged", FENCE, PLUNGER).await;
    for release in [&deleted, &plunged] {
        admin.delete(release).await.ok();
        flux.reconcile(release).await.unwrap();
    }
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    let metadata = json!({"name": HOME, "labels": labels});
    plane
        .apply_all(&[json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})])
        .await;
    let chart = repository().join("manifests/helmfence");
    let values = format!("hook.enabled=true,hook.fence={FENCE}");
    let install = ["install", "helmfence", chart.to_str().unwrap(), "-n", HOME, "--set", &values];
    admin.helm(&install).await.ok();
    eventually("the strict entry fails closed", || async {
        let unfence = without(&admin.get(&deleted).await.ok(), OWN_FENCE);
        let reply = plane.user("alice").merge_patch(&deleted, unfence).dry_run().await;
        reply.message().contains("strict.helmfence.dev").then_some(()).ok_or(reply)
    })
    .await;
    let mut claim = helmfence_harness::volume_claim("data");
    claim["metadata"]["namespace"] = json!(apps);
    plane.apply_all(std::slice::from_ref(&claim)).await;
    let waiting = plane.data(&apps, "data").await.unwrap();
    let release = r#"--subresource=status --dry-run=server -p '{"status":{"phase":"Released"}}'"#;
    eventually("the admission policy is in force", || async {
        admin
            .shell(&format!("kubectl patch pv {} {release}", waiting.volume))
            .await
            .stderr
            .contains("helmfence-keep-volumes")
    })
    .await;
    admin.kubectl(&["delete", "pvc", "data", "-n", &apps]).await.ok();
    let (kubelet, _flux) = (Kubelet::start(&plane, HOME, HELMFENCE), flux.run(&apps).await);

    let uninstall = admin.helm(&["uninstall", "helmfence", "-n", HOME]).await;

    let jobs = kubelet.finished();
    assert!(uninstall.code == 0 && jobs.len() == 2, "{uninstall}\n{jobs:?}");
    assert!(
        jobs[1].run.stdout.contains(&format!("retained volume {}", waiting.volume)),
        "{jobs:?}"
    );
    let volume = [
        "get",
        "pv",
        &waiting.volume,
        "-o",
        "jsonpath={.status.phase} {.spec.persistentVolumeReclaimPolicy}",
    ];
    eventually("the volume is released", || async {
        admin.kubectl(&volume).await.stdout == "Released Retain"
    })
    .await;
    assert!(waiting.survives());
    assert!(!admin.exists(&plunged).await && !flux.workloads_exist(&plunged).await);
    let abandoned = format!(
        "released {OWN_FENCE} from {apps}/deleted without an uninstall: it is still suspended, so \
         its held delete is abandoned\n"
    );
    assert!(jobs[1].run.stdout.contains(&abandoned), "{}", jobs[1].run);
    assert!(!admin.exists(&deleted).await && flux.workloads_exist(&deleted).await);
    let held = admin.get(&held).await.ok();
    assert_eq!(finalizers(&held), [FLUX_FINALIZER]);
    assert_eq!(holders(&held), ["helmfence-hold/freeze"]);
    assert_eq!(rights_left(&admin, "helmfence").await, "");

    // Neither helmfence nor Flux is there any more.
    admin.merge_patch(&held, json!({"metadata": {"finalizers": null}})).await.ok();
    admin.kubectl(&["delete", "crd", "helmreleases.helm.toolkit.fluxcd.io"]).await.ok();
    let run = admin.run(HELMFENCE, &["release", "--fence", FENCE, "--termination-log=/dev/null"]);
    let none = "released 0 of 0 fenced HelmReleases, 0 without an uninstall\n";
    assert_eq!(run.await.ok().stdout, none);
}
