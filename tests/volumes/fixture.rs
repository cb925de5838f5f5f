//! A guarded cluster with two provisioners, and what the tests do to claims.

use helmfence_harness::{
    ControlPlane, Data, Guard, NotificationController, Options, Port, Provisioner, eventually,
    labelled_only, volume_claim,
};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

pub use crate::flux::fixture::{Fixture, HELMFENCE, assert_ends, text};

/// The in-tree provisioner's, and that of the one on the library.
pub const CLASSES: [&str; 2] = ["standard", Provisioner::CLASS];

pub struct Cluster {
    pub guard: Guard,
    /// Where the server posts its notices. Only the shared cluster has a notification-controller there.
    pub events: Port,
    _provisioner: Provisioner,
}

impl Cluster {
    /// Only the label protects, so that Flux can delete while the server is down.
    pub async fn labelled() -> Self {
        Self::with(labelled_only(json!({}))).await
    }

    pub async fn with(mut values: Value) -> Self {
        let crds = vec![super::operator::crd()];
        let plane = ControlPlane::start_with(Options { crds, ..Options::like_production() });
        values["policy"]["keepVolumes"] = json!({"exceptClasses": ["scratch"]});
        let events = Port::reserve();
        let args = ["--events-addr", &format!("http://{}/", events.address())];
        let (guard, _provisioner) = tokio::join!(
            Guard::start(&plane, HELMFENCE, values, &args),
            Provisioner::start(&plane)
        );
        Self { guard, events, _provisioner }
    }

    pub async fn start_notifications(&self) -> NotificationController {
        NotificationController::start(self.guard.plane(), &self.events).await
    }
}

/// Under the shipped policy, apart from one excepted class.
pub async fn shared() -> Fixture<'static> {
    static CLUSTER: OnceCell<(Cluster, NotificationController)> = OnceCell::const_new();
    let start = async || {
        let cluster = Cluster::with(json!({})).await;
        let notifications = cluster.start_notifications().await;
        (cluster, notifications)
    };
    Fixture::on(&CLUSTER.get_or_init(start).await.0.guard).await
}

/// Lifts the protection of all that is in the fixture's namespace, or with `None` gives it back.
pub async fn label_protect(it: &Fixture<'_>, value: Option<&str>) {
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": it.ns}});
    let label = json!({"metadata": {"labels": {"helmfence.dev/protect": value}}});
    it.admin.patch_object(&namespace, &label).await.ok();
}

pub fn claim(it: &Fixture<'_>, name: &str, class: &str) -> Value {
    let mut claim = volume_claim(name);
    claim["metadata"]["namespace"] = json!(it.ns);
    claim["spec"]["storageClassName"] = class.into();
    claim
}

/// Creates the claim, and writes the file.
pub async fn fill(it: &Fixture<'_>, claim: &Value) -> Data {
    it.admin.apply(claim, "test").await.ok();
    let metadata = &claim["metadata"];
    it.claim_in(text(&metadata["namespace"]), text(&metadata["name"])).await.unwrap()
}

pub async fn delete(it: &Fixture<'_>, claim: &Value) {
    it.admin.delete_object(claim).await.ok();
    eventually("the claim is gone", || async { it.admin.get_object(claim).await.code == 404 })
        .await;
}

/// Fills a claim, deletes it, and waits until its volume is kept.
pub async fn lose(it: &Fixture<'_>, claim: &Value) -> Data {
    let data = fill(it, claim).await;
    delete(it, claim).await;
    kept(it, &data).await;
    data
}

pub fn object_of(data: &Data) -> Value {
    json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": data.volume}})
}

pub async fn until(
    it: &Fixture<'_>,
    data: &Data,
    what: &str,
    holds: impl Fn(&Value) -> bool,
) -> Value {
    eventually(&format!("volume {} {what}", data.volume), || async {
        let volume = it.admin.get_object(&object_of(data)).await.body;
        if holds(&volume) { Ok(volume) } else { Err(volume) }
    })
    .await
}

pub async fn kept(it: &Fixture<'_>, data: &Data) -> Value {
    let volume = until(it, data, "is kept", |volume| {
        let until = text(&volume["metadata"]["annotations"]["helmfence.dev/keep-until"]);
        volume["status"]["phase"] == "Released" && until.parse::<jiff::Timestamp>().is_ok()
    });
    let volume = volume.await;
    assert!(data.survives() && policy(&volume) == "Retain", "{volume}");
    volume
}

/// Waits until both its object and its folder are gone.
pub async fn erased(it: &Fixture<'_>, data: &Data) {
    until(it, data, "is erased", |volume| volume["code"] == 404 && !data.folder().exists()).await;
}

pub fn policy(volume: &Value) -> &str {
    text(&volume["spec"]["persistentVolumeReclaimPolicy"])
}

/// Apart from the record of a restore, which stays.
pub fn has_marks(volume: &Value) -> bool {
    let maps = ["labels", "annotations"].map(|it| volume["metadata"][it].as_object());
    let mut keys = maps.into_iter().flatten().flat_map(|map| map.keys());
    keys.any(|key| {
        key.starts_with("velero.io/")
            || key.starts_with("helmfence.dev/") && key != "helmfence.dev/restored"
    })
}

/// Makes a volume's reservation years old.
pub async fn age_reservation(it: &Fixture<'_>, data: &Data) {
    let volume = until(it, data, "is there", |_| true).await;
    let mut reservation: Value =
        text(&volume["metadata"]["annotations"]["helmfence.dev/restore"]).parse().unwrap();
    reservation["since"] = "2020-01-01T00:00:00Z".into();
    annotate(it, data, "restore", reservation.to_string()).await;
}

/// Creation times and Flux's history are in whole seconds.
pub async fn until_next_second() {
    let began = jiff::Timestamp::now().as_second();
    eventually("the next second", || async { jiff::Timestamp::now().as_second() > began }).await;
}

pub async fn annotate(it: &Fixture<'_>, data: &Data, key: &str, value: impl Into<Value>) {
    let patch =
        json!({"metadata": {"annotations": {format!("helmfence.dev/{key}"): value.into()}}});
    it.admin.patch_object(&object_of(data), &patch).await.ok();
}

pub async fn recorded(it: &Fixture<'_>, claim: &str, rule: &str) -> Value {
    it.guard.wait_for_record(&it.ns, claim, |record| record["rules"] == json!([rule])).await
}
