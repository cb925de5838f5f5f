//! Flux's own helm-controller, behind a proxy that decides which HelmReleases it sees.
//!
//! ```text
//! helm-controller ─► proxy ─► API server, with the token of flux-system/helm-controller
//!        ▲             │
//!        └─ its watch ─┴─ gate ◄─ the test
//! ```
//!
//! It is much like a shard that is told by label which releases are its own, but leaves no label.

mod gate;
mod proxy;

use std::path::Path;
use std::pin::pin;
use std::process::Command;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::timeout;

use self::gate::Gate;
use super::{Journal, anonymous_kubeconfig, target};
use crate::release::{API_VERSION, is_observed, is_terminating, text};
use crate::servers::flux_controller;
use crate::{Actor, ControlPlane, Port, Process, ReleaseRef, Scratch, TIMEOUT, condition};

pub(super) struct Real {
    process: Mutex<Arc<Process>>,
    command: Command,
    gate: Arc<Mutex<Gate>>,
    actor: Actor,
    port: Port,
    _tasks: JoinSet<()>,
    _home: Scratch,
}

impl Real {
    pub async fn start(
        plane: &ControlPlane,
        program: &Path,
        actor: &Actor,
        journal: &Arc<Mutex<Journal>>,
    ) -> Self {
        plane.sources();
        let (port, gate, mut tasks) =
            (Port::reserve(), Arc::<Mutex<Gate>>::default(), JoinSet::new());
        let listener = TcpListener::bind(port.address()).await.expect("listen on loopback");
        let proxy =
            proxy::Proxy { actor: actor.clone(), gate: gate.clone(), journal: journal.clone() };
        tasks.spawn(proxy.serve(listener));
        let (events, fed) = (actor.watch(API_VERSION, "HelmRelease", None), gate.clone());
        tasks.spawn(async move {
            let mut events = pin!(events);
            while let Some(event) = events.next().await {
                fed.lock().unwrap().follow(event);
            }
        });

        let home = Scratch::create();
        let server = format!("http://{}", port.address());
        let kubeconfig = home.write("kubeconfig", anonymous_kubeconfig(&server));
        let mut command = flux_controller(program, home.path(), &kubeconfig);
        // The proxy answers a listing and then a watch, and not the two in one.
        command.env("KUBE_FEATURE_WatchListClient", "false");
        let process = Mutex::new(Arc::new(Process::spawn(&command)));
        Self { process, command, gate, actor: actor.clone(), port, _tasks: tasks, _home: home }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.port.address())
    }

    /// Lets it make one pass after another, until it is done or fails.
    pub async fn reconcile(&self, release: &ReleaseRef) -> Result<()> {
        let passes = async {
            let mut current = target::read(&self.actor, &release.path()).await?;
            while let Some(before) = current {
                let has_begun = is_terminating(&before)
                    || crate::finalizers(&before).contains(&crate::FLUX_FINALIZER);
                let pass = self.gate.lock().unwrap().open_for_one_pass(before);
                _ = pass.await;
                current = target::read(&self.actor, &release.path()).await?;
                let Some(after) = current.as_ref().filter(|_| has_begun) else { continue };
                let ready = condition(after, "Ready");
                let is_idle = is_terminating(after) || after["spec"]["suspend"] == true;
                if is_observed(after) && (is_idle || ready["status"] == "True") {
                    break;
                }
                // It waits for the chart, or has uninstalled in order to install anew.
                let goes_on = ["ArtifactFailed", "SourceNotReady", "UninstallSucceeded"];
                let is_stalled = condition(after, "Stalled")["status"] == "True";
                if is_idle || is_stalled || !goes_on.contains(&text(&ready["reason"])) {
                    bail!("{}: {}", ready["reason"], ready["message"]);
                }
            }
            Ok(())
        };
        let log = || self.process.lock().unwrap().stderr();
        timeout(TIMEOUT, passes).await.with_context(|| format!("no end of passes:\n{}", log()))?
    }
}

pub(super) struct Background {
    real: Arc<Real>,
    namespace: String,
}

impl Background {
    pub fn start(real: Arc<Real>, namespace: &str) -> Self {
        real.gate.lock().unwrap().open_namespace(namespace);
        Self { real, namespace: namespace.into() }
    }

    pub async fn kill(self) {
        let real = self.real.clone();
        let process = real.process.lock().unwrap().clone();
        process.kill().await;
        drop(self);
        *real.process.lock().unwrap() = Arc::new(Process::spawn(&real.command));
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.real.gate.lock().unwrap().close_namespace(&self.namespace);
    }
}
