//! What only an upgrade renders, and values that come from Secrets.

use helmfence_harness::{HelmRelease, helm_repository};
use serde_json::{Value, json};

use crate::preview::charts::{claim_if, from_git, with, write_chart};
use crate::preview::fixture::*;

fn vault(version: &str, values: Value) -> HelmRelease {
    release("db").chart("vault", version).values(values)
}

fn from_secret(db: HelmRelease) -> HelmRelease {
    db.spec("valuesFrom", json!([{"kind": "Secret", "name": "values"}]))
}

fn secret(namespace: &str, name: &str, data: Value) -> Value {
    let metadata = json!({"namespace": namespace, "name": name});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})
}

/// As SOPS leaves it.
fn encrypted(name: &str, key: &str, ciphertext: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Secret\nmetadata: {{namespace: {name}}}\nstringData:\n  \
         {key}: ENC[AES256_GCM,data:{ciphertext}]\nsops:\n  mac: ENC[AES256_GCM,data:{ciphertext}]\n"
    )
}

#[tokio::test]
async fn a_claim_that_only_an_install_renders_or_a_hook_replaces_is_deleted() {
    for (values, expected) in [
        (json!({}), ""),
        (json!({"existingSecret": "elsewhere"}), ""),
        (json!({"onlyAtInstall": true}), "delete db"),
        (json!({"onlyAtInstall": true, "existingSecret": "elsewhere"}), "delete db"),
        (json!({"hook": "pre-install,pre-upgrade"}), "delete db"),
        (json!({"hook": "pre-install"}), ""),
    ] {
        let it = with(vault("1.0.0", values.clone())).await;
        it.put("apps/db.yaml", &[vault("1.1.0", values.clone()).build()]);
        let run = it.preview("-o json").await;
        assert_eq!(effects(&run), expected, "{values}: {run}");
        assert_eq!(run.json()["notes"], json!([]), "{values}");
    }
}

#[tokio::test]
async fn a_claim_that_goes_by_the_revision_or_by_its_own_absence_is_deleted() {
    let absent = "not (lookup \"v1\" \"PersistentVolumeClaim\" .Release.Namespace \"data\")";
    for condition in ["eq .Release.Revision 1", "not .Release.IsUpgrade", absent] {
        let it = with(from_git(json!({}))).await;
        write_chart(&it, "db", "", &claim_if(condition, "data"));
        it.commit().await;
        it.put("apps/db.yaml", &[from_git(json!({})).values(json!({"a": 1})).build()]);
        assert_eq!(it.findings("").await, "delete data", "{condition}");
    }
}

#[tokio::test]
async fn a_generated_secret_that_is_dropped_is_a_finding_and_one_drawn_anew_is_named() {
    let it = with(vault("1.0.0", json!({}))).await;
    it.put("apps/db.yaml", &[vault("1.0.0", json!({"existingSecret": "other"})).build()]);
    let phrases =
        ["delete: Secret apps/db", "may open only with them", "helmfence restore db -n apps"];
    assert_ends(&it.preview("").await, 1, &phrases);

    it.put("apps/db.yaml", &[vault("1.0.0", json!({"forgetful": true})).build()]);
    assert_ends(
        &it.preview("").await,
        0,
        &["draws new values for Secret apps/db", "no longer open"],
    );

    // Git has this one, so nothing is lost with it.
    let given = |values: Value| vault("1.0.0", values).build();
    it.put("apps/db.yaml", &[given(json!({"forgetful": true, "password": "hunter2"}))]);
    it.commit().await;
    for values in
        [json!({"existingSecret": "other"}), json!({"forgetful": true, "password": "new"})]
    {
        it.put("apps/db.yaml", &[given(values)]);
        assert_eq!(it.preview("").await.ok().stdout.lines().count(), 1);
    }
    assert_eq!(it.shell("grep -r hunter2 ../.cache ../tmp").await.stdout, "");
}

#[tokio::test]
async fn values_that_git_has_in_a_plain_secret_are_read() {
    let db = |version| from_secret(release("db").chart("notes", version));
    let values = |text: &str| [secret("apps", "values", json!({"values.yaml": text}))];
    let it = with(db("1.0.0")).await;
    it.put("cluster/more.yaml", &[kustomization("secrets", json!({}))]);
    it.put("secrets/all.yaml", &values("persistence: {config: {size: hunter2}}"));
    it.commit().await;

    it.put("apps/db.yaml", &[db("2.0.0").build()]);
    assert_eq!(it.findings("").await, "delete db");
    it.put("apps/db.yaml", &[db("1.0.0").build()]);
    it.put("secrets/all.yaml", &values("revision: hunter2"));
    let run = it.preview("").await;
    assert_ends(&run, 1, &["delete: PersistentVolumeClaim apps/db"]);
    assert!(!run.to_string().contains("hunter2"), "{run}");
}

#[tokio::test]
async fn an_upgrade_whose_values_are_encrypted_or_outside_git_is_unchecked() {
    let db = |version| from_secret(release("db").chart("notes", version));
    let is_unchecked = async |it: &Checkout| {
        let run = it.preview("").await.ok();
        let last = "This change uninstalls nothing. Not checked: 1 upgrade.\n";
        assert!(run.stdout.ends_with(last) && run.stdout.contains("Secret apps/values"), "{run}");
    };
    let it = with(db("1.0.0")).await;
    it.put("apps/db.yaml", &[db("2.0.0").build()]);
    is_unchecked(&it).await;
    // The Secret may have what the template demands.
    it.put("apps/db.yaml", &[from_secret(release("db").values(json!({"fail": "no"}))).build()]);
    it.commit().await;
    it.put("apps/db.yaml", &[from_secret(release("db").values(json!({"fail": "still"}))).build()]);
    is_unchecked(&it).await;

    it.put("apps/db.yaml", &[db("1.0.0").build()]);
    it.write("apps/values.yaml", encrypted("apps, name: values", "values.yaml", "one"));
    it.commit().await;
    it.put("apps/web.yaml", &[release("web").spec("interval", "1h").build()]);
    assert_eq!(it.preview("").await.ok().stdout, "This change uninstalls nothing.\n");
    it.write("apps/values.yaml", encrypted("apps, name: values", "values.yaml", "two"));
    is_unchecked(&it).await;
    it.remove("apps/values.yaml");
    assert_eq!(it.findings("").await, "unknown db");
}

#[tokio::test]
async fn a_release_with_data_that_loses_its_values_secret_is_unknown() {
    for (db, expected) in [
        (notes("1.0.0"), "unknown db"),
        // Only the Secret can have turned its claim on.
        (release("db").chart("notes", "1.0.0"), "unknown db"),
        (release("db"), ""),
    ] {
        let it = with(from_secret(db.clone())).await;
        it.put("apps/db.yaml", &[db.build()]);
        assert_eq!(it.findings("").await, expected);
    }
}

#[tokio::test]
async fn a_value_that_becomes_a_variable_from_a_secret_is_unknown() {
    let it = Checkout::new().await;
    let from = json!({"postBuild": {"substituteFrom": [{"kind": "Secret", "name": "settings"}]}});
    it.put("cluster/apps.yaml", &[kustomization("apps", from), helm_repository()]);
    let db = |revision: &str| {
        let values = json!({"persistence": {"config": {"size": "1Gi"}}, "revision": revision});
        [notes("1.0.0").values(values).build()]
    };
    it.put("apps/db.yaml", &db("one"));
    it.commit().await;
    for (revision, flags, expected) in [
        ("${REVISION}", "", "unknown db"),
        ("${REVISION}", "--var REVISION=two", ""),
        ("app.${DOMAIN}", "", ""),
        ("$${IN_A_SCRIPT}", "", ""),
    ] {
        it.put("apps/db.yaml", &db(revision));
        assert_eq!(it.findings(flags).await, expected, "{revision} {flags}");
    }

    let settings = |text| encrypted("flux-system, name: settings", "REVISION", text);
    it.put("apps/db.yaml", &db("${REVISION}"));
    it.write("cluster/settings.yaml", settings("one"));
    it.commit().await;
    it.write("cluster/settings.yaml", settings("two"));
    assert_ends(
        &it.preview("").await,
        0,
        &["Not checked: 1 upgrade.", "Secret flux-system/settings"],
    );
}
