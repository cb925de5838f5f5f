//! One helm-controller process, behind a proxy that decides which HelmReleases it sees.
//!
//! ```text
//! helm-controller ─► proxy ─► API server, with the token of flux-system/helm-controller
//!        ▲             │
//!        └─ its watch ─┴─ gate ◄─ the tests
//! ```
//!
//! It is much like a shard that is told by label which releases are its own, but leaves no label.

use std::pin::pin;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::proxy::Proxy;
use super::{anonymous_kubeconfig, target};
use crate::daemon::Daemon;
use crate::release::{API_VERSION, SOURCE_API_VERSION, is_observed, is_terminating, text};
use crate::servers::flux_controller;
use crate::{ControlPlane, Process, ReleaseRef, Scratch, TIMEOUT, condition, tools};

pub(crate) struct Instance {
    process: Mutex<Arc<Process>>,
    command: Command,
    pub(super) proxy: Arc<Proxy>,
    pub(super) url: String,
    _daemons: [Daemon; 2],
    _home: Scratch,
}

impl Instance {
    pub(super) async fn start(plane: &ControlPlane) -> Arc<Self> {
        let actor = plane.service_account("flux-system", "helm-controller").await;
        let proxy = Arc::new(Proxy::new(actor));
        let (server, address) = Daemon::serve(proxy.clone().router());
        let fed = proxy.clone();
        let watch = Daemon::spawn(async move {
            let mut events = pin!(fed.actor.watch(API_VERSION, "HelmRelease", None));
            while let Some(event) = events.next().await {
                fed.gate().follow(event);
            }
        });

        let (home, url) = (Scratch::create(), format!("http://{address}"));
        let kubeconfig = home.write("kubeconfig", anonymous_kubeconfig(&url));
        let program = tools::go_program("helm-controller");
        let mut command = flux_controller(&program, home.path(), &kubeconfig);
        // A test that has ended may leave a worker waiting for a hook.
        command.args(["--concurrent=64", "--http-retry=0"]);
        // The proxy answers a listing and then a watch, and not the two in one.
        command.env("KUBE_FEATURE_WatchListClient", "false");
        let process = Mutex::new(Arc::new(Process::spawn(&command)));
        plane.start_source_controller().await;
        Arc::new(Self { process, command, proxy, url, _daemons: [server, watch], _home: home })
    }

    /// Lets it make one pass after another, until it is done or fails.
    pub(super) async fn reconcile(&self, release: &ReleaseRef) -> Result<()> {
        let passes = async {
            let mut current = target::read(&self.proxy.actor, &release.path()).await?;
            while let Some(before) = current {
                let has_begun = is_terminating(&before)
                    || crate::finalizers(&before).contains(&crate::FLUX_FINALIZER);
                let pass = self.proxy.gate().open_for_one_pass(before);
                _ = pass.await;
                current = target::read(&self.proxy.actor, &release.path()).await?;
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
                self.wait_for_chart(after).await?;
            }
            Ok(())
        };
        let log = || self.process.lock().unwrap().last_words();
        timeout(TIMEOUT, passes).await.with_context(|| format!("no end of passes:\n{}", log()))?
    }

    /// Each further pass until then would only cost writes.
    async fn wait_for_chart(&self, release: &Value) -> Result<()> {
        let Some((namespace, name)) = text(&release["status"]["helmChart"]).split_once('/') else {
            return Ok(());
        };
        let path = format!("/apis/{SOURCE_API_VERSION}/namespaces/{namespace}/helmcharts/{name}");
        while target::read(&self.proxy.actor, &path)
            .await?
            .is_some_and(|chart| !is_observed(&chart))
        {
            sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    }

    pub(super) async fn kill(&self) {
        let process = self.process.lock().unwrap().clone();
        process.kill().await;
    }

    pub(super) fn restart(&self) {
        *self.process.lock().unwrap() = Arc::new(Process::spawn(&self.command));
    }
}
