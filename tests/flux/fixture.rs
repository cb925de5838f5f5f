//! A namespace of its own for each test, on a guarded cluster with the watch cache of a real one.

use helmfence_harness::{
    Actor, ControlPlane, Data, Guard, HelmController, HelmRelease, Options, Run, eventually,
    labelled_only,
};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

pub const HELMFENCE: &str = env!("CARGO_BIN_EXE_helmfence");
pub const OWN_FENCE: &str = "helmfence.dev/uninstall-fence";

pub struct Fixture<'a> {
    pub guard: &'a Guard,
    pub plane: &'a ControlPlane,
    pub ns: String,
    pub admin: Actor,
    pub flux: HelmController,
}

/// Installed with these values, beside a stand-in for a database operator's CRD.
pub async fn guard(values: Value) -> Guard {
    let crds = vec![crate::volumes::operator::crd_of("postgresql.cnpg.io", "Cluster")];
    let options = Options { crds, ..Options::like_production() };
    Guard::start(&ControlPlane::start_with(options), HELMFENCE, values, &[]).await
}

impl Fixture<'static> {
    /// Under the shipped policy.
    pub async fn new() -> Self {
        static GUARD: OnceCell<Guard> = OnceCell::const_new();
        Self::on(GUARD.get_or_init(|| guard(json!({}))).await).await
    }

    /// Only the label protects: for a test of what protection would refuse first.
    pub async fn labelled() -> Self {
        static GUARD: OnceCell<Guard> = OnceCell::const_new();
        Self::on(GUARD.get_or_init(|| guard(labelled_only(json!({})))).await).await
    }

    /// On a cluster where `target-changed` refuses, and so not only for protected releases.
    pub async fn strict() -> Self {
        static GUARD: OnceCell<Guard> = OnceCell::const_new();
        let values = labelled_only(json!({"policy": {"rules": {"target-changed": "deny"}}}));
        Self::on(GUARD.get_or_init(|| guard(values)).await).await
    }
}

impl<'a> Fixture<'a> {
    pub async fn on(guard: &'a Guard) -> Self {
        let plane = guard.plane();
        let (ns, flux) = (plane.namespace("apps").await, HelmController::new(plane).await);
        Self { guard, plane, ns, admin: plane.admin(), flux }
    }

    /// With a helm-controller of its own, which the test may kill.
    pub async fn with_private_flux(self) -> Self {
        Self { flux: HelmController::private(self.plane).await, ..self }
    }

    /// `db`, with the volume claim `data` and its Helm name spelt out.
    pub fn db(&self) -> HelmRelease {
        HelmRelease::new(&self.ns, "db").spec("releaseName", "db").claim("data")
    }

    pub async fn install(&self, release: HelmRelease) -> Value {
        self.flux.install(&release.build()).await
    }

    pub async fn create(&self, release: HelmRelease) -> Value {
        self.admin.create(&release.build()).await.ok()
    }

    pub async fn get(&self, release: &Value) -> Value {
        self.admin.get(release).await.ok()
    }

    pub async fn set(&self, release: &Value, spec: Value) {
        self.admin.merge_patch(release, json!({"spec": spec})).await.ok();
    }

    /// A write that passes every rule and repair.
    pub async fn force(&self, release: &Value, mut patch: Value) {
        patch["metadata"]["annotations"]["helmfence.dev/override"] =
            self.plane.unique("test").into();
        self.admin.merge_patch(release, patch).await.ok();
    }

    /// Takes the hold `freeze` on `db`.
    pub async fn hold(&self) -> Run {
        self.run("suspend db --hold freeze").await.ok()
    }

    /// Runs `helmfence` in this namespace, as the administrator.
    pub async fn run(&self, line: &str) -> Run {
        self.admin.shell(&format!("helmfence {line} -n {}", self.ns)).await
    }

    /// The same as a command, for a test that acts while it runs.
    pub fn command(&self, line: &str) -> std::process::Command {
        let mut command = self.admin.command(HELMFENCE);
        command.args(line.split(' ')).args(["-n", &self.ns]);
        command
    }

    pub async fn explain(&self) -> Value {
        self.run("explain db -o json").await.ok().json()
    }

    /// The file in the volume of the claim `data` here, unless the claim is gone or going.
    pub async fn claim(&self) -> Option<Data> {
        self.claim_in(&self.ns, "data").await
    }

    pub async fn claim_in(&self, namespace: &str, name: &str) -> Option<Data> {
        self.plane.data(namespace, name).await
    }

    /// Reconciles until Flux succeeds, as its retries would.
    pub async fn settle(&self, release: &Value) {
        eventually("Flux succeeds", || self.flux.reconcile(release)).await;
    }

    /// Waits until the hook Job `db-EVENT` runs.
    pub async fn hook(&self, event: &str) -> Value {
        self.plane.wait_for_job(&self.ns, &format!("db-{event}")).await
    }

    pub async fn end_hook(&self, event: &str, succeeded: bool) {
        self.plane.end_job(&self.hook(event).await, succeeded).await;
    }

    /// Waits for a record about `db` that names this rule.
    pub async fn record(&self, rule: &str) -> Value {
        let names_it = |record: &Value| record["rules"].as_array().unwrap().contains(&json!(rule));
        self.guard.wait_for_record(&self.ns, "db", names_it).await
    }

    /// Whether a release has a record of `orphaned`. Records are written in order, so that of a dry
    /// run on another release marks the end.
    pub async fn is_recorded_as_orphan(&self, name: &str) -> bool {
        let marker = self.plane.unique("marker");
        let release = self.install(HelmRelease::new(&self.ns, &marker)).await;
        let rename = json!({"spec": {"releaseName": "other"}});
        self.admin.merge_patch(&release, rename).dry_run().await;
        self.guard.wait_for_record(&self.ns, &marker, |_| true).await;
        let records = self.guard.records_for(&self.ns, name);
        records.iter().any(|record| record["rules"].to_string().contains("orphaned"))
    }

    /// Pastes the command that follows "To PURPOSE" in a message.
    pub async fn paste(&self, words: &str, purpose: &str) -> Run {
        let (_, rest) =
            words.split_once(&format!("To {purpose}")).unwrap_or_else(|| panic!("{words}"));
        let command = rest.split_once(": ").unwrap().1.lines().next().unwrap();
        self.admin.shell(command).await
    }

    /// Pastes the command of one of the `ways` of `explain` or of an orphan.
    pub async fn follow(&self, report: &Value, purpose: &str) -> Run {
        let ways = report["ways"].as_array().unwrap().iter();
        let lines =
            ways.map(|way| format!("To {}: {}\n", text(&way["purpose"]), text(&way["command"])));
        self.paste(&String::from_iter(lines), purpose).await.ok()
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The text of the cause with this id.
#[track_caller]
pub fn cause<'a>(report: &'a Value, id: &str) -> &'a str {
    let found = report["causes"].as_array().unwrap().iter().find(|cause| cause["id"] == id);
    text(&found.unwrap_or_else(|| panic!("no cause {id} in {report:#}"))["text"])
}

/// Asserts the exit code, and that the output has each of these phrases.
#[track_caller]
pub fn assert_ends(run: &Run, code: i32, phrases: &[&str]) {
    let is_said = |phrase: &&str| run.stdout.contains(phrase) || run.stderr.contains(phrase);
    assert!(
        run.code == code && phrases.iter().all(is_said),
        "expected exit {code} and {phrases:?}, got {run}"
    );
}

/// False where `make conformance` runs an older helm-controller.
pub fn is_flux_2_10() -> bool {
    helmfence_harness::controller_version("helm-controller") >= [1, 7, 0]
}
