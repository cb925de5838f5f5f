//! Flux's source-controller, and the Git and Helm repositories that it fetches from on loopback.

mod charts;
mod git;

pub use self::charts::{chart_files, helm_repository, oci_repository, oci_url};
pub use self::git::{GitServer, Repository};
use crate::servers::flux_controller;
use crate::{ControlPlane, Port, Process, Scratch, condition, eventually, tools};

/// One serves all namespaces of a control plane.
pub(crate) struct SourceController {
    _process: Process,
    _storage: Port,
    _home: Scratch,
}

impl SourceController {
    /// Also creates the HelmRepository `flux-system/charts`.
    pub async fn start(plane: &ControlPlane) -> Self {
        let account = plane.service_account("flux-system", "source-controller").await;
        let (home, storage) = (Scratch::create(), Port::reserve());
        let program = tools::go_program("source-controller");
        let mut command = flux_controller(&program, home.path(), account.kubeconfig());
        command.args([
            format!("--storage-addr={}", storage.address()),
            format!("--storage-adv-addr={}", storage.address()),
            format!("--storage-path={}", home.folder("artifacts").display()),
            "--concurrent=8".to_owned(),
        ]);
        let process = Process::spawn(&command);

        let charts = helm_repository();
        plane.apply_all(std::slice::from_ref(&charts)).await;
        eventually("source-controller has the chart repository's index", || async {
            process.assert_running();
            let now = plane.admin().get_object(&charts).await.body;
            if condition(&now, "Ready")["status"] == "True" { Ok(()) } else { Err(now) }
        })
        .await;
        Self { _process: process, _storage: storage, _home: home }
    }
}
