//! Stopping the controller, and looking again where it may not have stopped.

use helmfence_harness::{HelmRelease, Method};
use serde_json::json;

use crate::guard::fixture::{FENCE, PLUNGER};
use crate::hook::proxy::{Fault, Verb};
use crate::hook::site::*;

const POD_STAYS: &str = "plunger pods are still running, sweeping anyway: pod/stuck";

#[tokio::test]
async fn the_sweep_begins_once_the_deployments_own_pods_are_gone() {
    let site = Site::new().await;
    let (controller, _) = (site.controller().await, site.fenced("db").await);
    let pod = site.pod("plunger-1", "plunger").await;
    site.pod("bystander", "another").await;
    site.pod("evicted", "plunger").await;
    let status = format!("/api/v1/namespaces/{}/pods/evicted/status", site.namespace);
    let evict = site.admin.request(Method::PATCH, &status);
    evict.body("application/merge-patch+json", &json!({"status": {"phase": "Failed"}})).await.ok();
    let admin = site.admin.clone();
    let proxy = site.intercepting(move |call| {
        let delete = admin.delete_object(&pod);
        async move {
            if (call.verb, call.nth) == (Verb::ListPods, 1) {
                delete.await.ok();
            }
            None
        }
    });
    let proxy = proxy.await;

    let run = site.through(&proxy, &[&controller]).await;

    site.expect(&run, 0, &[SCALED, DB_RELEASED, ONE_OF_ONE]);
    assert_eq!(site.replicas().await, 0);
    assert_eq!((proxy.count(Verb::ListPods), proxy.count(Verb::List)), (2, 1));
}

#[tokio::test]
async fn with_no_such_deployment_it_sweeps() {
    let site = Site::new().await;
    site.fenced("db").await;
    let run = site.hook(&[&format!("--deployment={}/plunger", site.namespace)]).await;
    site.expect(
        &run,
        0,
        &["no plunger Deployment in NS; nothing to stop", DB_RELEASED, ONE_OF_ONE],
    );
}

#[tokio::test]
async fn a_deployment_that_cannot_be_read_or_scaled_means_no_call_about_any_release() {
    let site = Site::new().await;
    let (controller, _) = (site.controller().await, site.fenced("db").await);
    let (site, controller) = (&site, &controller);
    let attempt = async |verb, word| {
        let proxy =
            site.failing(move |call| (call.verb == verb).then_some(Fault::Status(500))).await;
        let run = site.through(&proxy, &[SHORT, &[controller]].concat()).await;
        let line = format!(
            "could not {word} the plunger Deployment in NS: the API server answered 500 Internal \
             Server Error; no fence was touched"
        );
        site.expect(&run, 1, &[&line]);
        assert_eq!([Verb::List, Verb::Read, Verb::Write].map(|verb| proxy.count(verb)), [0; 3]);
    };
    tokio::join!(attempt(Verb::ReadDeployment, "read"), attempt(Verb::Scale, "scale"));
}

#[tokio::test]
async fn a_pod_that_stays_means_a_second_listing_which_finds_what_it_fenced_meanwhile() {
    let site = Site::new().await;
    let (controller, _) = (site.controller().await, site.fenced("db").await);
    site.fenced("again").await;
    site.install("late").await;
    site.pod("stuck", "plunger").await;
    let (plunger, namespace) = (site.plunger().await, site.namespace.clone());
    let proxy = site.intercepting(move |call| {
        let fence = ["again", "late"].map(|name| {
            plunger.apply(&HelmRelease::partial(&namespace, name).finalizer(FENCE).build(), PLUNGER)
        });
        async move {
            for request in fence.into_iter().filter(|_| (call.verb, call.nth) == (Verb::List, 1)) {
                request.await.ok();
            }
            None
        }
    });

    let run = site.through(&proxy.await, &[&controller, "--pod-wait=0s"]).await;

    let report = [
        SCALED,
        POD_STAYS,
        DB_RELEASED,
        "released FENCE from NS/again",
        "NOT released NS/again: fenced after the sweep",
        "NOT released NS/late: fenced after the sweep",
        LEFT_AT_ZERO,
        "released 1 of 3 fenced HelmReleases, 0 without an uninstall",
    ];
    site.expect(&run, 1, &report);
    assert_eq!(site.replicas().await, 0);
    let way_back = run.stdout.lines().find_map(|line| line.split_once("go back with: ")).unwrap().1;
    site.admin.shell(way_back).await.ok();
    assert_eq!(site.replicas().await, 2);
}

#[tokio::test]
async fn a_wait_that_fails_with_no_pod_left_lists_once_only() {
    let site = Site::new().await;
    let (controller, _) = (site.controller().await, site.fenced("db").await);
    let proxy = site
        .failing(|call| {
            ((call.verb, call.nth) == (Verb::ListPods, 0)).then_some(Fault::Status(503))
        })
        .await;
    let run = site.through(&proxy, &[&controller]).await;
    let none_left = "the wait for plunger pods to go failed, but none is left";
    site.expect(&run, 0, &[SCALED, none_left, DB_RELEASED, ONE_OF_ONE]);
    assert_eq!(proxy.count(Verb::List), 1);
}

#[tokio::test]
async fn pods_that_cannot_be_listed_count_as_one_that_stayed() {
    let site = Site::new().await;
    let (controller, _) = (site.controller().await, site.fenced("db").await);
    let proxy =
        site.failing(|call| (call.verb == Verb::ListPods).then_some(Fault::Status(403))).await;
    let run = site.through(&proxy, &[&controller, "--pod-wait=200ms"]).await;
    let unknown = "could not tell whether plunger pods are still running; sweeping anyway";
    site.expect(&run, 0, &[SCALED, unknown, DB_RELEASED, ONE_OF_ONE]);
    assert_eq!(proxy.count(Verb::List), 2);
}

#[tokio::test]
async fn a_second_listing_that_never_succeeds_is_a_failure() {
    let site = Site::new().await;
    let (controller, _) = (site.controller().await, site.fenced("db").await);
    site.pod("stuck", "plunger").await;
    let proxy = site
        .failing(|call| (call.verb == Verb::List && call.nth > 0).then_some(Fault::Status(500)))
        .await;
    let run = site.through(&proxy, &[SHORT, &[&controller, "--pod-wait=0s"]].concat()).await;
    let not_listed = "could not list fenced HelmReleases again after the sweep";
    site.expect(&run, 1, &[SCALED, POD_STAYS, DB_RELEASED, not_listed, LEFT_AT_ZERO, ONE_OF_ONE]);
}

#[tokio::test]
async fn the_hooks_account_can_scale_its_one_deployment_and_nothing_more() {
    let site = Site::new().await;
    for (question, answer) in [
        ("patch deployment/plunger --subresource=scale", "yes"),
        ("patch deployment/another --subresource=scale", "no"),
        ("patch deployment/plunger", "no"),
        ("delete helmreleases", "no"),
        ("get secrets", "no"),
    ] {
        let line = format!("kubectl auth can-i {question} -n {}", site.namespace);
        assert_eq!(site.account.shell(&line).await.stdout.trim(), answer, "{question}");
    }
}
