//! Who can see a value, what a tenant can do to the store, and what the server may do.

use futures::{StreamExt, stream};
use helmfence_cluster::Cluster;
use helmfence_harness::{Method, eventually};
use serde_json::{Value, json};

use super::fixture::*;
use crate::flux::fixture::guard;
use crate::volumes::fixture::claim;

async fn until_event(it: &Fixture<'_>, words: &str) -> String {
    eventually("an Event says that a Secret was not kept", || async {
        let events =
            it.admin.kubectl(&["get", "events", "-n", &it.ns, "-o=json"]).await.ok().stdout;
        events.contains(words).then_some(events)
    })
    .await
}

#[tokio::test]
async fn no_value_shows_even_where_an_annotation_or_a_refusal_repeats_it() {
    let (it, _) = with_claim().await;
    let applied = secret(&it, "applied");
    let kubectl = format!("echo '{applied}' | kubectl apply -f -");
    it.admin.shell(&kubectl).await.ok();
    let original = it.admin.get_object(&applied).await.ok();
    assert!(
        original["metadata"]["annotations"]
            .to_string()
            .contains(text(&applied["data"]["password"]))
    );
    it.admin.delete_object(&applied).await.ok();
    let kept = kept(&it, &original).await;

    let object = |kind: &str, spec: Value| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": it.ns}, "spec": spec});
    let policy = json!({
        "matchConstraints": {
            "objectSelector": {"matchLabels": {"helmfence.dev/kept-from": it.ns}},
            "resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"], "operations": ["CREATE"]}],
        },
        "validations": [{"expression": "false", "messageExpression": "'too weak: ' + string(object.data.password)"}],
    });
    let binding = json!({"policyName": it.ns, "validationActions": ["Deny"]});
    it.plane
        .apply_all(&[
            object("ValidatingAdmissionPolicy", policy),
            object("ValidatingAdmissionPolicyBinding", binding),
        ])
        .await;
    let probe =
        with_metadata(secret(&it, "probe"), json!({"labels": {"helmfence.dev/kept-from": it.ns}}));
    eventually("the policy quotes the value", || async {
        it.admin
            .apply(&probe, "test")
            .dry_run()
            .await
            .message()
            .contains(text(&probe["data"]["password"]))
    })
    .await;
    lose(&it, &secret(&it, "refused")).await;

    assert_no_value("the Events", &until_event(&it, "its copy could not be stored").await);
    eventually("the refusal is logged", || async {
        it.guard.logs().contains("too weak: [hidden]")
    })
    .await;
    assert_no_value("the log", &it.guard.logs());
    assert_no_value("the records", &json!(it.guard.records()).to_string());
    assert_no_value("the metrics", &it.guard.metrics().await);
    let copy = cluster(&it).kept_secret_data(HOME, &kept).await;
    assert_no_value("Debug", &format!("{kept:?} {copy:?}"));
    assert_no_value(
        "the copy's metadata",
        &it.admin.get_object(&copy_of(&original)).await.ok()["metadata"].to_string(),
    );
}

#[tokio::test]
async fn a_tenant_can_neither_read_nor_forge_nor_delete_a_copy() {
    let (it, _) = with_claim().await;
    let original = lose(&it, &secret(&it, "db")).await;
    let kept = kept(&it, &original).await;
    let tenant = it.plane.user(&it.plane.unique("tenant"));
    it.plane.grant_cluster_role_in(&tenant, "admin", &it.ns).await;

    let as_tenant = Cluster::new(tenant.client());
    assert_eq!(as_tenant.kept_secrets(HOME, Some(&it.ns)).await.unwrap(), None);
    assert!(as_tenant.kept_secret_data(HOME, &kept).await.unwrap_err().is_forbidden());
    assert!(as_tenant.purge_kept_secret(HOME, &kept).await.unwrap_err().is_forbidden());
    let copy = cluster(&it).kept_secret_data(HOME, &kept).await.unwrap().unwrap();
    assert!(as_tenant.keep_secret(HOME, &kept, &copy).await.unwrap_err().is_forbidden());

    // In their own namespace, a Secret that looks like a copy is none.
    as_tenant.keep_secret(&it.ns, &kept, &copy).await.unwrap();
    as_tenant.delete_copy(&it.ns, &kept.name, None).await.unwrap();
    catch_up(&it).await;
    assert_eq!(copies(&it).await, [kept]);
}

#[tokio::test]
async fn a_flood_of_deletes_fills_only_its_own_namespaces_share() {
    let ((flooded, _), (quiet, _)) = tokio::join!(with_claim(), with_claim());
    let anothers = lose(&quiet, &secret(&quiet, "db")).await;
    let churn = async |number| _ = lose(&flooded, &secret(&flooded, &format!("s{number}"))).await;
    stream::iter(0..260).for_each_concurrent(8, churn).await;
    let old = json!({"annotations": {"helmfence.dev/data-since": "2020-01-01T00:00:00Z"}});
    let long_lived = lose(&flooded, &with_metadata(secret(&flooded, "long-lived"), old)).await;

    until_event(&flooded, "there is no room").await;
    catch_up(&flooded).await;
    kept(&flooded, &long_lived).await;
    kept(&quiet, &anothers).await;
    assert_eq!(copies(&flooded).await.len(), 250);
}

#[tokio::test]
async fn the_largest_secrets_are_kept_whole_up_to_a_namespaces_bytes() {
    let (it, _) = with_claim().await;
    let mut originals = Vec::new();
    for number in 0..4 {
        let mut large = secret(&it, &format!("large-{number}"));
        large["data"] = json!({});
        large["stringData"] = json!({"key": "x".repeat(1 << 20)});
        originals.push(lose(&it, &large).await);
    }
    catch_up(&it).await;
    assert_eq!(kept_names(&it).await, ["large-0", "large-1", "large-2"]);
    kept(&it, &originals[0]).await;
}

#[tokio::test]
async fn the_server_can_only_end_a_restore_on_a_claim() {
    let (it, _) = with_claim().await;
    let claim = claim(&it, "data", "standard");
    let (protection, restore) = ("kubernetes.io/pvc-protection", "helmfence.dev/restore");
    let metadata = |field: &str, value: Value| json!({"metadata": {field: value}});
    for patch in [
        metadata("finalizers", json!([protection, restore])),
        metadata("annotations", json!({"helmfence.dev/restore-since": "2027-01-15T08:00:00Z"})),
    ] {
        it.admin.patch_object(&claim, &patch).await.ok();
    }
    for (patch, is_allowed) in [
        (metadata("finalizers", json!([protection])), true),
        (metadata("annotations", json!({"helmfence.dev/restore-since": null})), true),
        (metadata("finalizers", json!([restore])), false),
        (metadata("finalizers", json!([protection, restore, "example.com/other"])), false),
        (metadata("annotations", json!({"helmfence.dev/restore-since": "later"})), false),
        (metadata("annotations", json!({"pv.kubernetes.io/bind-completed": null})), false),
        (metadata("labels", json!({"helmfence.dev/keep": "false"})), false),
        (
            metadata(
                "ownerReferences",
                json!([{"apiVersion": "v1", "kind": "Pod", "name": "gone", "uid": "1"}]),
            ),
            false,
        ),
    ] {
        let reply = it.guard.account().patch_object(&claim, &patch).dry_run().await;
        let is_confined = reply.code == 403 && reply.message().contains("helmfence-claim-writes");
        assert!(if is_allowed { reply.is_ok() } else { is_confined }, "{patch}: {reply}");
    }
}

#[tokio::test]
async fn without_read_all_the_server_reads_no_secret_and_earlier_copies_stay() {
    let guard = guard(json!({})).await;
    let it = Fixture::on(&guard).await;
    add_claim(&it).await;
    let (earlier, live) =
        (lose(&it, &secret(&it, "earlier")).await, create(&it, &secret(&it, "live")).await);
    kept(&it, &earlier).await;
    let may_list = async |path: &str| guard.account().request(Method::GET, path).await.is_ok();
    assert!(may_list("/api/v1/secrets").await && may_list("/api/v1/pods").await);
    assert_eq!(guard.account().get_object(&live).await.code, 403);
    assert_eq!(guard.account().delete_object(&live).dry_run().await.code, 403);

    guard.reconfigure(json!({"readAll": false})).await;

    assert!(!may_list("/api/v1/secrets").await && !may_list("/api/v1/pods").await);
    assert_eq!(guard.account().get_object(&copy_of(&earlier)).await.code, 403);
    let report = it.admin.shell("helmfence doctor").await.ok().stdout;
    assert!(
        report.contains("deleted Secrets are not kept") && report.contains("readAll"),
        "{report}"
    );
    eventually("the log says so", || async { guard.logs().contains("may not read Secrets") }).await;
    kept(&it, &earlier).await;
}
