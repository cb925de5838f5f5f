//! Self-managed certificates, from the install to the removal. One story, because the webhook
//! configurations belong to the whole cluster.

use base64::prelude::{BASE64_STANDARD, Engine};
use helmfence_harness::{
    Authority, HelmController, HelmRelease, Method, Process, eventually, http_get, render_chart,
};
use serde_json::{Value, json};

use crate::server::fleet::*;
use crate::server::local::{Local, wait_for_log};

#[tokio::test]
async fn a_replica_that_cannot_get_a_certificate_is_alive_and_unready_and_says_why() {
    let local = Local::prepare();
    let server = Process::spawn(&local.bare_command("--kubeconfig kubeconfig"));
    local.ports.wait_for_readiness(&server, "503 no certificate").await;
    wait_for_log(&server, "reading the webhook configurations: cannot reach the API server").await;
    assert_eq!(http_get(local.ports.probe.address(), "/healthz").await.unwrap().0, 200);
    assert!(!local.ports.metrics().await.contains("certificate_expiry"));
    assert!(server.terminate().await.success());
}

#[tokio::test(flavor = "multi_thread")]
async fn replicas_agree_on_a_certificate_heal_what_is_lost_and_leave_nothing_behind() {
    let fleet = Fleet::install(3).await;
    let log = |replica| if replica == 0 { "trace" } else { "info" };
    let replicas = [0, 1, 2].map(|replica| fleet.spawn(replica, log(replica), &[]));
    fleet.wait_for(&replicas).await;

    let first = those_that_started_together_agree(&fleet, &replicas).await;
    applying_the_chart_again_keeps_the_bundle(&fleet, &first).await;
    a_wiped_or_wrong_bundle_heals(&fleet, &first).await;
    let second = a_deleted_secret_heals_with_no_gap(&fleet, &first).await;
    an_old_ca_can_be_withdrawn(&fleet, &second).await;
    no_values_and_no_key_reach_the_fullest_log(&fleet, &replicas[0], [&first, &second]).await;

    fleet.plane.admin().helm(&["uninstall", "helmfence", "-n", NAMESPACE, "--no-hooks"]).await.ok();
    for replica in &replicas {
        assert!(replica.terminate().await.success(), "{}", replica.stderr());
    }
    eventually("the Secret is gone", || async {
        fleet.call(Method::GET, SECRET).await.code == 404
    })
    .await;
}

async fn those_that_started_together_agree(fleet: &Fleet, replicas: &[Process]) -> Value {
    let secret = fleet.settled_secret().await;
    let [authority] = &authorities(&secret)[..] else { panic!("{:?}", authorities(&secret)) };
    for ports in fleet.ports.iter() {
        assert!(ports.trusting(authority).is_trusted().await);
    }
    let writes =
        replicas.iter().map(|replica| replica.stderr().matches("wrote the Secret").count());
    assert_eq!(writes.sum::<usize>(), 1);
    secret
}

/// The generation would show a bundle that was wiped and healed in between.
async fn applying_the_chart_again_keeps_the_bundle(fleet: &Fleet, secret: &Value) {
    let generations = || async {
        let read = CONFIGURATIONS.map(|path| fleet.call(Method::GET, path));
        let read = futures::future::join_all(read).await;
        Vec::from_iter(read.iter().map(|reply| reply.ok()["metadata"]["generation"].take()))
    };
    let before = generations().await;
    let values = json!({"webhook": {"url": fleet.url()}});
    helm(&fleet.plane, &["upgrade"], &fleet.url()).await;
    for document in render_chart(&values, &["--no-hooks"]).await.unwrap() {
        fleet.plane.admin().apply(&document, "helm-controller").force().await.ok();
    }
    assert_eq!(generations().await, before);
    assert_eq!(fleet.settled_secret().await["data"], secret["data"]);

    let configuration = fleet.call(Method::GET, CONFIGURATIONS[0]).await.ok();
    for entry in configuration["metadata"]["managedFields"].as_array().unwrap() {
        assert_eq!(entry.to_string().contains("f:caBundle"), entry["manager"] == "helmfence");
    }
}

async fn a_wiped_or_wrong_bundle_heals(fleet: &Fleet, secret: &Value) {
    for bundle in [Value::Null, BASE64_STANDARD.encode(Authority::generate().pem()).into()] {
        fleet.edit_client_configs(|config| config["caBundle"] = bundle.clone()).await;
        assert_eq!(fleet.settled_secret().await["data"], secret["data"]);
        wait_until_guarded(&fleet.plane).await;
    }
}

async fn a_deleted_secret_heals_with_no_gap(fleet: &Fleet, old: &Value) -> Value {
    fleet.call(Method::DELETE, SECRET).await.ok();
    let new = fleet.settled_secret().await;
    assert_ne!(new["data"]["tls.key"], old["data"]["tls.key"]);
    assert_eq!(authorities(&new)[1..], authorities(old));
    for ports in fleet.ports.iter() {
        assert!(ports.trusting(&decoded(&new["data"]["ca.crt"])).is_trusted().await);
    }

    assert_eq!(new["type"], "Opaque");
    assert_eq!(new["metadata"]["labels"]["app.kubernetes.io/managed-by"], "Helm");
    assert_eq!(new["metadata"]["annotations"], old["metadata"]["annotations"]);
    assert_eq!(new["metadata"]["ownerReferences"][0]["kind"], "ValidatingWebhookConfiguration");
    helm(&fleet.plane, &["upgrade"], &fleet.url()).await;
    assert_eq!(fleet.settled_secret().await["data"], new["data"]);
    new
}

/// With the commands in the manual.
async fn an_old_ca_can_be_withdrawn(fleet: &Fleet, secret: &Value) {
    let manual = std::fs::read_to_string(helmfence_harness::repository().join("docs/server.md"));
    let manual = manual.unwrap();
    let commands = manual.split("```").find(|block| block.contains("patch secret")).unwrap();
    fleet.plane.admin().shell(commands.strip_prefix("sh").unwrap()).await.ok();

    let newest = &authorities(secret)[..1];
    assert_eq!(authorities(&fleet.settled_secret().await), newest);
    for ports in fleet.ports.iter() {
        let target = ports.trusting(&newest[0]);
        eventually("the replica serves the new certificate", || target.is_trusted()).await;
    }
    wait_until_guarded(&fleet.plane).await;
}

async fn no_values_and_no_key_reach_the_fullest_log(
    fleet: &Fleet,
    tracing: &Process,
    secrets: [&Value; 2],
) {
    let manifest = HelmRelease::new("default", "db").values(json!({"password": "hunter2"})).build();
    let release = HelmController::new(&fleet.plane).await.install(&manifest).await;
    let suspend = json!({"spec": {"suspend": true}});
    let suspended = fleet.plane.user("alice").merge_patch(&release, suspend).await.ok();

    // The Service may have chosen another replica.
    let target = fleet.ports[0].trusting(&authorities(secrets[1])[0]);
    let review = crate::server::client::update(release, suspended).to_string();
    let mut connection = target.connect(crate::server::client::HTTP2).await;
    connection.post("/mutate", review.clone()).await.response();
    let unreadable = review.replace(r#""suspend":true"#, r#""suspend":"hunter2""#);
    connection.post("/validate", unreadable).await.assert_rejected(400, "cannot be read");
    wait_for_log(tracing, "rejected with 400").await;

    let log = tracing.stderr() + &tracing.stdout();
    assert!(log.contains("TRACE") && log.contains("default/db") && !log.contains("hunter2"));
    for key in secrets.map(|secret| &secret["data"]["tls.key"]) {
        assert!(!log.contains(key.as_str().unwrap()));
        assert!(!log.contains(decoded(key).lines().nth(2).unwrap()));
    }
}
