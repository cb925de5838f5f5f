//! From `helm install` to a guarded cluster and back, with the chart as it ships.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use helmfence_harness::{
    Actor, ENTRIES, FLUX_FINALIZER, HelmController, HelmRelease, Kubelet, Kubernetes, Method, Run,
    Scratch, eventually, finalizers, render_chart, repository, tool, volume_claim,
};
use serde_json::{Value, json};

use crate::guides::page::Page;
use crate::install::node::Node;
use crate::install::report::Report;
use crate::install::{HELMFENCE, NAMESPACE, alerts, items};

async fn kubectl(actor: &Actor, line: &str) -> Run {
    actor.shell(&format!("kubectl -n {NAMESPACE} {line}")).await.ok()
}

/// Every `caBundle`, and the serving certificate.
async fn trust(admin: &Actor) -> String {
    let objects = "validatingwebhookconfiguration/helmfence mutatingwebhookconfiguration/helmfence secret/helmfence-tls";
    kubectl(admin, &format!(r"get {objects} -o 'jsonpath={{..caBundle}} {{..tls\.crt}}'"))
        .await
        .stdout
}

async fn kept_keys(admin: &Actor) -> String {
    kubectl(admin, "get secrets -l helmfence.dev/kept-from -o 'jsonpath={..data.key}'").await.stdout
}

async fn lose_a_secret(admin: &Actor) {
    let mut claim = volume_claim("data");
    claim["metadata"]["namespace"] = "default".into();
    admin.apply(&claim, "test").await.ok();
    let lose = "kubectl -n default create secret generic db --from-literal=key=old && kubectl -n default delete secret db";
    admin.shell(lose).await.ok();
    eventually("the Secret is kept", || async { !kept_keys(admin).await.is_empty() }).await;
}

async fn try_enforce_and_remove(helm: &str, kubernetes: Kubernetes) {
    let node = Node::start(kubernetes).await;
    let (plane, admin, alice) = (&node.plane, node.plane.admin(), node.plane.user("alice"));
    let jobs = Kubelet::start(plane, NAMESPACE, HELMFENCE);
    let mut guide = Page::guide("operations");
    // No Deployment here gets the status that `--wait` goes by, so `doctor` is repeated instead.
    let paste = async |block: String| {
        let (first, rest) = block.split_once('\n').unwrap();
        let line = first.replace(" --wait", "").replacen(
            "helm ",
            &format!("{} ", tool(helm).display()),
            1,
        );
        let run = admin
            .shell(&format!("cd '{}' && IMAGE=helmfence && {line}", repository().display()))
            .await
            .ok();
        eventually(rest, || async { Some(admin.shell(rest).await).filter(|it| it.code == 0) })
            .await;
        run
    };
    let flux = HelmController::new(plane).await;
    let leaving = flux.install(&HelmRelease::new("default", "leaving").build()).await;
    let held = flux.install(&HelmRelease::new("default", "held").build()).await;
    admin.delete(&leaving).await.ok();
    let unsafe_write = || alice.merge_patch(&leaving, json!({"spec": {"suspend": true}})).dry_run();

    let notes = paste(guide.take("helm install")).await.stdout;
    assert!(notes.contains("observe mode") && notes.contains("helmfence doctor"), "{notes}");
    Report::finding(&admin, &["mode"]).await;
    let reply = unsafe_write().await;
    assert!(reply.is_ok() && reply.warns("suspended-during-uninstall"), "{reply}");

    alice
        .merge_patch(&leaving, json!({"metadata": {"labels": {"helmfence.dev/protect": "false"}}}))
        .await
        .ok();
    let journal = async || admin.run(HELMFENCE, &["audit", "--rule=protection-changed"]).await;
    let trial = eventually("the trial is in the journal", || async {
        Some(journal().await).filter(|run| run.code == 0 && run.stdout.contains("alice"))
    })
    .await;

    paste(guide.take("helmfence audit")).await;

    let before = trust(&admin).await;
    assert_eq!(before.split_whitespace().count(), 4, "{before}");
    paste(guide.take("mode=enforce")).await;
    assert_eq!(trust(&admin).await, before);
    paste(guide.take("helm upgrade")).await;
    assert_eq!((node.starts(), trust(&admin).await), (2, before));
    let kept = journal().await.ok();
    assert_eq!((kept.stdout, kept.stderr), (trial.stdout, trial.stderr));
    assert!(unsafe_write().await.refused().contains("suspended-during-uninstall"));
    assert!(!node.logs().contains("forbidden"), "{}", node.logs());

    alice.run(HELMFENCE, &["suspend", "held", "--hold=backup", "--reason=nightly"]).await.ok();
    assert!(finalizers(&admin.get(&held).await.ok()).contains(&"helmfence.dev/uninstall-fence"));
    lose_a_secret(&admin).await;
    paste(guide.take("helm uninstall")).await;
    let folder = Scratch::create();
    let in_folder = async |block: String| {
        admin.shell(&format!("cd '{}' && {block}", folder.path().display())).await.ok()
    };
    in_folder(guide.take("> kept-secrets.yaml")).await;
    // As deleting the namespace would.
    kubectl(&admin, "delete secrets -l helmfence.dev/kept-from").await;
    assert_eq!(jobs.finished().len(), 1);
    assert_eq!(finalizers(&admin.get(&held).await.ok()), [FLUX_FINALIZER]);
    let kinds = "validatingwebhookconfigurations,mutatingwebhookconfigurations,clusterroles,\
                 clusterrolebindings,roles,rolebindings,serviceaccounts,secrets,configmaps,services,\
                 deployments,pods,jobs,leases,networkpolicies,poddisruptionbudgets,resourcequotas";
    let left = kubectl(&admin, &format!("get {kinds} -o name")).await.stdout;
    let is_own = |name: &&str| name.contains("helmfence") && !name.contains("-harness");
    assert_eq!(
        Vec::from_iter(left.lines().filter(is_own).filter(|name| !name.contains("-journal-"))),
        ["job.batch/helmfence-removal", "lease.coordination.k8s.io/helmfence-keeper"]
    );
    eventually("nothing blocks the write", || async { unsafe_write().await.is_ok().then_some(()) })
        .await;

    let install = Page::read("docs/getting-started.md").only("helm install");
    assert!(Page::read("README.md").only("helm install").contains(install.lines().next().unwrap()));
    paste(install).await;
    assert!(journal().await.ok().stdout.contains("alice"));
    in_folder(guide.take("kubectl create")).await;
    assert_eq!(kept_keys(&admin).await, BASE64_STANDARD.encode("old"));
    for emergency in ["kubectl delete", "helmfence release"] {
        paste(guide.take(emergency)).await;
    }
}

#[tokio::test]
async fn helm_4_installs_a_trial_enforces_it_and_removes_it() {
    try_enforce_and_remove("helm", Kubernetes::Current).await;
}

#[tokio::test]
async fn helm_3_does_the_same_on_the_oldest_kubernetes() {
    try_enforce_and_remove("helm3", Kubernetes::Oldest).await;
}

/// Each verb that the chart grants the server, worded as `doctor` words it.
async fn granted() -> BTreeSet<String> {
    let documents = render_chart(&json!({}), &["--no-hooks"]).await.unwrap();
    let mut granted = BTreeSet::new();
    let roles = documents.iter().filter(|document| document["metadata"]["name"] == "helmfence");
    for rule in roles.flat_map(|role| items(&role["rules"])) {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        for (verb, resource) in items(&rule["verbs"])
            .iter()
            .flat_map(|verb| items(&rule["resources"]).iter().map(move |resource| (verb, resource)))
        {
            let names = Vec::from_iter(
                items(&rule["resourceNames"]).iter().map(|it| format!("/{}", text(it))),
            );
            for name in if names.is_empty() { vec![String::new()] } else { names } {
                granted.insert(format!("{} {}{name}", text(verb), text(resource)));
            }
        }
    }
    granted
}

#[tokio::test]
async fn the_plain_manifest_guards_and_doctor_finds_what_is_taken_from_it() {
    let node = Node::start(Kubernetes::from_env()).await;
    let admin = node.plane.admin();
    let manifest = repository().join("manifests/install.yaml").display().to_string();
    admin.kubectl(&["apply", "-f", &manifest]).await.ok();
    Report::finding(&admin, &[]).await.assert("server", "detail", "2 of 2");
    let before = trust(&admin).await;
    admin.kubectl(&["apply", "-f", &manifest]).await.ok();
    assert_eq!(trust(&admin).await, before);
    let metrics = node.metrics().await;

    kubectl(&admin, "scale deployment helmfence --replicas=0").await;
    let silent = [&ENTRIES[..], &["cache", "version"]].concat();
    let down = Report::finding(&admin, &[&["server"], &silent[..]].concat()).await;
    alerts::assert_their_metrics_are_in(&(metrics + &node.plane.metrics().await));
    admin.shell(down.says("server", "fix")).await.ok();
    Report::finding(&admin, &[]).await;

    // Under `Ignore` the API server says nothing of a wrong CA, and without its rights the server cannot mend it.
    kubectl(&admin, "delete clusterrolebinding,rolebinding helmfence").await;
    let granted = granted().await;
    eventually("doctor misses every right that the chart grants", || async {
        let report = Report::of(&admin, &[]).await;
        let detail = report.says("rbac", "detail");
        let objects = detail.split_once("may not ").map_or("", |(_, list)| list).split("; ");
        let missed =
            objects.filter_map(|phrase| phrase.split_once(' ')).flat_map(|(verbs, object)| {
                verbs.split(',').map(move |verb| format!("{verb} {object}"))
            });
        (BTreeSet::from_iter(missed) == granted).then_some(()).ok_or(detail.to_owned())
    })
    .await;
    let stranger = BASE64_STANDARD.encode(helmfence_harness::Authority::generate().pem());
    let patch =
        json!([{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": stranger}]);
    let path = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/helmfence";
    admin.request(Method::PATCH, path).body("application/json-patch+json", &patch).await.ok();
    let report = Report::finding(&admin, &["rbac", "ca", ENTRIES[2], "secrets"]).await;
    report.assert("ca", "detail", "no CA in the caBundle of mutating");

    // The way out, as the manual gives it, and then removal.
    for words in ["kubectl delete", "helmfence release"] {
        admin.shell(&Page::guide("operations").only(words)).await.ok();
    }
    Report::of(&admin, &[]).await.assert(ENTRIES[0], "detail", "not registered");
    admin.kubectl(&["delete", "--ignore-not-found", "-f", &manifest]).await.ok();
}

#[tokio::test]
async fn an_operator_brings_a_certificate_of_her_own_and_the_server_reads_no_secret() {
    let node = Node::start(Kubernetes::from_env()).await;
    let admin = node.plane.admin();
    let own = rcgen::generate_simple_self_signed([format!("helmfence.{NAMESPACE}.svc")]).unwrap();
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "hers", "namespace": NAMESPACE},
        "stringData": {"tls.crt": own.cert.pem(), "tls.key": own.signing_key.serialize_pem()},
    });
    let values = json!({
        "readAll": false,
        "certificates": {"mode": "secret", "secretName": "hers"},
        "webhook": {"caBundle": BASE64_STANDARD.encode(own.cert.pem())},
    });
    let mut documents = render_chart(&values, &["--no-hooks"]).await.unwrap();
    documents.push(secret);
    node.plane.apply_all(&documents).await;
    Report::finding(&admin, &[]).await.assert("ca", "detail", "valid until");
    let calls = node.plane.calls_by(&format!("system:serviceaccount:{NAMESPACE}:helmfence"));
    let mut on_secrets = calls.iter().filter(|call| call["objectRef"]["resource"] == "secrets");
    assert!(!calls.is_empty() && on_secrets.all(|call| call["responseStatus"]["code"] == 403));
}
