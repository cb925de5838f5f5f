//! A namespace of its own for each test, on a cluster that has never had helmfence.

use std::process::Command;

use helmfence_harness::{Actor, ControlPlane, HelmController, HelmRelease, Process, Run};
use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_helmfence");
pub const PLUNGER_FENCE: &str = "flux-plunger.cozystack.io/uninstall-fence";

pub struct Fixture {
    pub plane: ControlPlane,
    pub ns: String,
    pub admin: Actor,
    pub flux: HelmController,
}

impl Fixture {
    pub async fn new() -> Self {
        Self::on(ControlPlane::shared()).await
    }

    pub async fn on(plane: &ControlPlane) -> Self {
        let (ns, flux) = (plane.namespace("apps").await, HelmController::new(plane).await);
        Self { plane: plane.clone(), ns, admin: plane.admin(), flux }
    }

    pub fn release(&self, name: &str) -> HelmRelease {
        HelmRelease::new(&self.ns, name)
    }

    pub async fn install(&self, release: HelmRelease) -> Value {
        self.flux.install(&release.build()).await
    }

    /// Suspends and fences, as flux-plunger does.
    pub async fn plunge(&self, name: &str) {
        let fenced = HelmRelease::partial(&self.ns, name).suspend(true).finalizer(PLUNGER_FENCE);
        self.admin.apply(&fenced.build(), "flux-plunger").await.ok();
    }

    /// Deletes the release, and gives helm-controller one pass, which may fail.
    pub async fn delete(&self, release: &Value) {
        self.admin.delete(release).await.ok();
        let _ = self.flux.reconcile(release).await;
    }

    /// helmfence in this namespace, with no setting of the developer's terminal.
    pub fn command(&self, actor: &Actor, args: &[&str]) -> Command {
        let mut command = plain(actor.command(BINARY));
        command.args(args).args(["-n", &self.ns]);
        command
    }

    pub async fn run_as(&self, actor: &Actor, args: &[&str]) -> Run {
        Process::run(&self.command(actor, args), None).await
    }

    pub async fn run(&self, args: &[&str]) -> Run {
        self.run_as(&self.admin, args).await
    }

    pub async fn json(&self, args: &[&str]) -> Value {
        self.run(&[args, &["-o", "json"]].concat()).await.ok().json()
    }

    /// Pastes into a shell the command of the way whose purpose begins with these words.
    pub async fn follow(&self, report: &Value, purpose: &str, more: &str) -> Run {
        let is_it = |way: &&Value| way["purpose"].as_str().unwrap().starts_with(purpose);
        let way = report["ways"].as_array().unwrap().iter().find(is_it);
        let way = way.unwrap_or_else(|| panic!("no way to {purpose} in {report:#}"));
        self.admin.shell(&format!("{} {more}", way["command"].as_str().unwrap())).await.ok()
    }
}

fn plain(mut command: Command) -> Command {
    for name in ["COLUMNS", "NO_COLOR", "CLICOLOR_FORCE", "HELMFENCE_NAMESPACE"] {
        command.env_remove(name);
    }
    command
}

/// helmfence with no cluster.
pub async fn offline(args: &[&str], stdin: &str) -> Run {
    let mut command = plain(Command::new(BINARY));
    Process::run(command.env("KUBECONFIG", "/dev/null").args(args), Some(stdin)).await
}

/// One field of each item of a list, as text.
pub fn column<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    let items = list.as_array().unwrap_or_else(|| panic!("not a list: {list}"));
    items.iter().map(|item| item[field].as_str().unwrap_or("null")).collect()
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
pub fn assert_says(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in:\n{text}");
    }
}
