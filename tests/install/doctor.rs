//! `helmfence doctor` against one fault after another. lifecycle.rs has those of the workload.

use base64::prelude::{BASE64_STANDARD, Engine};
use helmfence_harness::{Authority, ControlPlane, ENTRIES, Guard, HelmRelease, Method, eventually};
use serde_json::json;

use crate::install::report::Report;
use crate::install::{HELMFENCE, NAMESPACE};

const VALIDATING: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/helmfence";

#[tokio::test]
async fn doctor_names_each_fault_and_changes_nothing() {
    let plane = ControlPlane::start();
    let doctor = plane.user("doctor");
    plane.grant_cluster_role(&doctor, "cluster-admin").await;
    let absent = Report::of(&doctor, &[]).await;
    absent.assert("policy", "detail", "not installed");
    absent.assert("policy", "fix", "helm install helmfence");
    assert_eq!(doctor.run(HELMFENCE, &["doctor"]).await.stdout.lines().count(), 4);

    let guard = Guard::start(&plane, HELMFENCE, json!({}), &[]).await;
    Report::finding(&doctor, &[]).await;
    let text = doctor.run(HELMFENCE, &["doctor"]).await.ok().stdout;
    assert!(text.lines().all(|line| line.starts_with("ok  ")), "{text}");

    // Alice may not look, which is not the same as all being well.
    let blind = Report::of(&plane.user("alice"), &["--probe-namespace=default"]).await;
    blind.assert("rbac", "status", "unknown");
    blind.assert(ENTRIES[0], "status", "ok");

    let admin = plane.admin();
    let fenced =
        HelmRelease::new("default", "db").finalizer("flux-plunger.cozystack.io/uninstall-fence");
    admin.create(&fenced.build()).await.ok();
    Report::finding(&doctor, &["fences"]).await.assert("fences", "detail", "default/db");
    plane.service_account("cozy-fluxcd", "flux-plunger").await;

    admin.kubectl(&["delete", "rolebinding", "helmfence", "-n", NAMESPACE]).await.ok();
    Report::finding(&doctor, &["rbac"]).await.assert("rbac", "detail", "get,patch leases");

    let stranger = BASE64_STANDARD.encode(Authority::generate().pem());
    let patch =
        json!([{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": stranger}]);
    admin.request(Method::PATCH, VALIDATING).body("application/json-patch+json", &patch).await.ok();
    let report = Report::finding(&doctor, &["rbac", "ca", ENTRIES[0]]).await;
    report.assert("ca", "detail", "unknown authority");

    guard.reconfigure(json!({"profile": "cozystack", "policy": {"mode": "observe"}})).await;
    let report = Report::finding(&doctor, &["accounts", "mode"]).await;
    report.assert("accounts", "detail", "cozy-fluxcd:flux does not exist");
    report.assert("mode", "fix", "policy.mode");

    // An account that exists, but is not the one that helm-controller runs as.
    plane.service_account("cozy-fluxcd", "flux").await;
    let report = Report::finding(&doctor, &["accounts", "mode"]).await;
    report.assert("accounts", "fix", "[system:serviceaccount:flux-system:helm-controller]");

    guard.reconfigure(json!({})).await;
    guard.kill().await;
    let report =
        Report::finding(&doctor, &[&["ca"], &ENTRIES[..], &["cache", "version"]].concat()).await;
    report.assert(ENTRIES[0], "detail", "connection refused");
    report.assert(ENTRIES[1], "detail", "lets its writes pass");

    let writes = eventually("the probes are in the audit log", || async {
        let mut calls = plane.calls_by("doctor");
        calls.retain(|call| call["verb"] != "get" && call["verb"] != "list");
        calls.retain(|call| call["objectRef"]["apiGroup"] != "authorization.k8s.io");
        (!calls.is_empty()).then_some(calls)
    })
    .await;
    for write in writes {
        assert!(write["requestURI"].as_str().unwrap().contains("dryRun=All"), "{write}");
    }
}
