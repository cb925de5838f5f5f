//! What the tests do to Secrets, and how they find the copies.

use base64::prelude::{BASE64_STANDARD, Engine};
use helmfence_cluster::Cluster;
use helmfence_core::secrets::KeptSecret;
use helmfence_harness::{Data, Guard, eventually, metric_sum};
use serde_json::{Value, json};

pub use crate::flux::fixture::{Fixture, HELMFENCE, text};
use crate::volumes::fixture::{claim, fill};

pub const HOME: &str = "helmfence-system";
/// Every password begins with these twelve bytes, and so its base64 with that of these.
const PREFIX: &str = "open-sesame-";

/// A namespace with the claim `data`.
pub async fn with_claim() -> (Fixture<'static>, Data) {
    let it = crate::volumes::fixture::shared().await;
    let data = add_claim(&it).await;
    (it, data)
}

pub async fn add_claim(it: &Fixture<'_>) -> Data {
    let data = fill(it, &claim(it, "data", "standard")).await;
    until_metric(it.guard, "secret_watch_up", 1.0).await;
    data
}

pub fn secret(it: &Fixture<'_>, name: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"namespace": it.ns, "name": name},
        "data": {"password": BASE64_STANDARD.encode(format!("{PREFIX}{}-{name}", it.ns))},
    })
}

pub fn with_metadata(mut secret: Value, metadata: Value) -> Value {
    json_patch::merge(&mut secret["metadata"], &metadata);
    secret
}

pub async fn create(it: &Fixture<'_>, secret: &Value) -> Value {
    it.admin.apply(secret, "test").await.ok()
}

/// Creates it and deletes it, and gives it as it was.
pub async fn lose(it: &Fixture<'_>, secret: &Value) -> Value {
    let created = create(it, secret).await;
    it.admin.delete_object(secret).await.ok();
    created
}

pub fn copy_of(original: &Value) -> Value {
    let name = format!("kept-{}", text(&original["metadata"]["uid"]));
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": HOME, "name": name}})
}

/// Waits for its copy, which must have its data.
pub async fn kept(it: &Fixture<'_>, original: &Value) -> KeptSecret {
    let what = format!("Secret {} is kept", original["metadata"]["name"]);
    let copy =
        eventually(&what, || async { it.admin.get_object(&copy_of(original)).await.into_result() });
    let copy = copy.await;
    assert_eq!(copy["data"], original["data"]);
    KeptSecret::of(&serde_json::from_value(copy["metadata"].clone()).unwrap()).unwrap()
}

pub async fn until_gone(it: &Fixture<'_>, object: &Value) {
    let what = format!("{} is gone", object["metadata"]["name"]);
    eventually(&what, || async { it.admin.get_object(object).await.code == 404 }).await;
}

/// Waits until the server has dealt with every earlier delete. It may deal with one marker together with
/// those, and not with two.
pub async fn catch_up(it: &Fixture<'_>) {
    let elsewhere = Fixture::on(it.guard).await;
    add_claim(&elsewhere).await;
    for name in ["first", "second"] {
        kept(&elsewhere, &lose(&elsewhere, &secret(&elsewhere, name)).await).await;
    }
}

pub fn cluster(it: &Fixture<'_>) -> Cluster {
    Cluster::new(it.admin.client())
}

pub async fn copies(it: &Fixture<'_>) -> Vec<KeptSecret> {
    cluster(it).kept_secrets(HOME, Some(&it.ns)).await.unwrap().unwrap()
}

pub async fn kept_names(it: &Fixture<'_>) -> Vec<String> {
    let mut names = Vec::from_iter(copies(it).await.into_iter().map(|kept| kept.saved.name));
    names.sort();
    names
}

pub async fn until_metric(guard: &Guard, name: &str, least: f64) {
    let name = format!("helmfence_{name}");
    eventually(&format!("{name} is {least}"), || async {
        metric_sum(&guard.metrics().await, &name, &[]) >= least
    })
    .await;
}

#[track_caller]
pub fn assert_no_value(place: &str, text: &str) {
    let bytes = format!("{:?}", PREFIX.as_bytes());
    for spelling in [PREFIX, &BASE64_STANDARD.encode(PREFIX), bytes.trim_matches(['[', ']'])] {
        let line = text.lines().find(|line| line.contains(spelling));
        assert_eq!(line, None, "a value is in {place}");
    }
}
