//! What the tests share: a namespace on a guarded cluster, and who writes to it.

use helmfence_harness::{
    Actor, ControlPlane, Guard, HelmController, HelmRelease, Options, Reply, Run, finalizers,
};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

pub const HELMFENCE: &str = env!("CARGO_BIN_EXE_helmfence");
pub const FENCE: &str = "flux-plunger.cozystack.io/uninstall-fence";
pub const OWN_FENCE: &str = "helmfence.dev/uninstall-fence";
pub const PLUNGER: &str = "flux-plunger";

/// A namespace of its own on a guarded cluster.
pub struct Fixture<'a> {
    pub guard: &'a Guard,
    pub plane: &'a ControlPlane,
    pub namespace: String,
    /// Does nothing until a test tells it to.
    pub flux: HelmController,
    pub admin: Actor,
    /// May write HelmReleases, and may not override.
    pub alice: Actor,
}

impl Fixture<'static> {
    /// On the cluster that all tests share, with the default policy.
    pub async fn shared() -> Self {
        Self::on(shared().await).await
    }

    /// With the default policy, for a test that counts records.
    pub async fn counting() -> Self {
        static GUARD: OnceCell<Guard> = OnceCell::const_new();
        Self::on(GUARD.get_or_init(|| private_counting(json!({}))).await).await
    }
}

/// The guarded cluster that the suites share.
pub async fn shared() -> &'static Guard {
    static GUARD: OnceCell<Guard> = OnceCell::const_new();
    GUARD.get_or_init(|| private(json!({}))).await
}

/// A cluster for one test alone, with these chart values.
pub async fn private(values: Value) -> Guard {
    Guard::start(&ControlPlane::start(), HELMFENCE, values, &[]).await
}

/// The same, for a test that counts calls or records.
pub async fn private_counting(values: Value) -> Guard {
    Guard::start(&ControlPlane::start_with(Options::counting()), HELMFENCE, values, &[]).await
}

impl<'a> Fixture<'a> {
    pub async fn on(guard: &'a Guard) -> Self {
        let plane = guard.plane();
        let (namespace, flux) = (plane.namespace("apps").await, HelmController::new(plane).await);
        Self { guard, plane, namespace, flux, admin: plane.admin(), alice: plane.user("alice") }
    }

    /// A service account that may write HelmReleases.
    pub async fn robot(&self, namespace: &str, name: &str) -> Actor {
        let robot = self.plane.service_account(namespace, name).await;
        self.plane.grant_helmreleases(&robot).await;
        robot
    }

    pub async fn plunger(&self) -> Actor {
        self.robot("cozy-fluxcd", PLUNGER).await
    }

    pub fn manifest(&self, name: &str) -> HelmRelease {
        HelmRelease::new(&self.namespace, name)
    }

    pub async fn install(&self, name: &str) -> Value {
        self.flux.install(&self.manifest(name).build()).await
    }

    pub async fn get(&self, release: &Value) -> Value {
        self.admin.get(release).await.ok()
    }

    /// Joins or begins a suspension by server-side apply.
    pub async fn suspend_as(&self, release: &Value, manager: &str) -> Value {
        self.alice.apply(&partial(release).suspend(true).build(), manager).force().await.ok()
    }

    /// Suspends and fences, as flux-plunger does.
    pub async fn plunge(&self, release: &Value) -> Value {
        let share = partial(release).suspend(true).finalizer(FENCE);
        self.plunger_applies(release, share).await.ok()
    }

    /// flux-plunger ties each Apply to the version that it read.
    pub async fn plunger_applies(&self, release: &Value, share: HelmRelease) -> Reply {
        let (read, mut share) = (self.get(release).await, share.build());
        for field in ["uid", "resourceVersion"] {
            share["metadata"][field] = read["metadata"][field].clone();
        }
        self.plunger().await.apply(&share, PLUNGER).await
    }

    /// Deletes, and gives the object that its finalizers keep.
    pub async fn delete(&self, release: &Value) -> Value {
        self.admin.delete(release).await.ok();
        self.get(release).await
    }

    /// Deletes a suspended release and lets helm-controller drop its finalizer.
    pub async fn delete_and_pass_over(&self, release: &Value) -> Value {
        self.delete(release).await;
        self.flux.reconcile(release).await.unwrap();
        self.get(release).await
    }

    /// An installed release that only flux-plunger's fence keeps.
    pub async fn fenced_delete(&self, name: &str) -> Value {
        let release = self.plunge(&self.install(name).await).await;
        self.delete_and_pass_over(&release).await
    }

    /// Runs `helmfence` in this namespace.
    pub async fn helmfence(&self, actor: &Actor, args: &[&str]) -> Run {
        actor.run(HELMFENCE, &[args, &["-n", &self.namespace]].concat()).await
    }

    pub async fn hold(&self, release: &Value, hold: &str, reason: &str) -> Value {
        self.helmfence(
            &self.alice,
            &["suspend", name(release), "--hold", hold, "--reason", reason],
        )
        .await
        .ok();
        self.get(release).await
    }

    /// An installed release that only the own fence keeps.
    pub async fn held_delete(&self, name: &str) -> Value {
        self.delete_and_pass_over(
            &self.hold(&self.install(name).await, "freeze", "incident 42").await,
        )
        .await
    }

    /// Waits for a record about the release with this verdict and rule.
    pub async fn record(&self, release: &Value, verdict: &str, rule: &str) -> Value {
        let matches = |record: &Value| {
            record["verdict"] == verdict
                && record["rules"].as_array().unwrap().contains(&json!(rule))
        };
        self.guard.wait_for_record(&self.namespace, name(release), matches).await
    }

    /// Every record of a rule or repair about the release so far. Records are written in order, so
    /// a dry run on another release marks the end.
    pub async fn records(&self, release: &Value) -> Vec<Value> {
        let marker =
            self.suspend_as(&self.install(&self.plane.unique("marker")).await, "marker").await;
        self.alice.delete(&marker).dry_run().await.ok();
        self.record(&marker, "warned", "deleted-while-suspended").await;
        let mut records = self.guard.records_for(&self.namespace, name(release));
        records.retain(|record| record["verdict"] != "admitted");
        records
    }

    pub async fn events(&self, release: &Value) -> Vec<Value> {
        let path = format!("/apis/events.k8s.io/v1/namespaces/{}/events", self.namespace);
        let events = self.admin.request(http::Method::GET, &path).await.ok();
        let about = |event: &&Value| event["regarding"]["uid"] == release["metadata"]["uid"];
        events["items"].as_array().unwrap().iter().filter(about).cloned().collect()
    }
}

pub fn name(release: &Value) -> &str {
    release["metadata"]["name"].as_str().unwrap()
}

pub fn partial(release: &Value) -> HelmRelease {
    HelmRelease::partial(release["metadata"]["namespace"].as_str().unwrap(), name(release))
}

pub fn is_suspended(release: &Value) -> bool {
    release["spec"]["suspend"] == true
}

pub fn has(release: &Value, finalizer: &str) -> bool {
    finalizers(release).contains(&finalizer)
}

/// The merge patch that removes a finalizer.
pub fn without(release: &Value, finalizer: &str) -> Value {
    let kept: Vec<_> = finalizers(release).into_iter().filter(|kept| *kept != finalizer).collect();
    json!({"metadata": {"finalizers": kept}})
}

pub fn set_suspend(value: impl Into<Value>) -> Value {
    json!({"spec": {"suspend": value.into()}})
}

/// Read from the entries that the API server wrote, not through helmfence.
pub fn holders(release: &Value) -> Vec<&str> {
    let entries = release["metadata"]["managedFields"].as_array().into_iter().flatten();
    let owners = entries.filter(|entry| {
        is_suspended(release) && entry["fieldsV1"]["f:spec"]["f:suspend"].is_object()
    });
    let mut holders: Vec<_> = owners.map(|entry| entry["manager"].as_str().unwrap()).collect();
    holders.sort_unstable();
    holders
}

pub fn merged(release: &Value, patch: &Value) -> Value {
    let mut merged = release.clone();
    json_patch::merge(&mut merged, patch);
    merged
}
