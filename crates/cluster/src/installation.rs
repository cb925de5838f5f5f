//! The calls that only `doctor` makes.

use helmfence_core::chart::PROBE_NAME;
use helmfence_core::policy::ServiceAccount;
use helmfence_core::prelude::*;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::version::Info;
use kube::api::PostParams;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::guarded::requests_for;
use crate::{Cluster, Duration, Error, Scope};

/// Longer than the API server's own limit on a write, so that its reason comes back.
const PROBE_TIMEOUT: Duration = Duration::from_secs(40);

impl Cluster {
    pub async fn kubernetes_version(&self) -> Result<String, Error> {
        let request = http::Request::get("/version").body(Vec::new());
        let request = request.map_err(kube::core::request::Error::BuildRequest)?;
        Ok(self.call::<Info>(request).await?.git_version)
    }

    /// A dry run that every webhook entry answers. It gives the API server's warnings too.
    pub async fn probe(&self, namespace: &str) -> (Result<(), Error>, Vec<String>) {
        let release = json!({
            "apiVersion": Kind::HelmRelease.api_version(),
            "kind": Kind::HelmRelease,
            "metadata": {"name": PROBE_NAME},
            "spec": {"interval": "1h", "chartRef": {"kind": "OCIRepository", "name": PROBE_NAME}},
        });
        let (sender, warnings) = std::sync::mpsc::channel();
        let cluster = self.with_warnings(move |it| _ = sender.send(it.to_owned()));
        let send = async {
            let dry_run = PostParams { dry_run: true, field_manager: None };
            let request = requests_for(&Kind::HelmRelease, Some(namespace))
                .create(&dry_run, serde_json::to_vec(&release)?)?;
            cluster.without_retries().with_timeout(PROBE_TIMEOUT).call::<IgnoredAny>(request).await
        };
        (send.await.map(drop), warnings.try_iter().collect())
    }

    pub async fn accounts_named(&self, name: &str) -> Result<Vec<ServiceAccount>, Error> {
        let named = Scope::default().with_fields(format!("metadata.name={name}"));
        let account = |namespace| ServiceAccount { namespace, name: name.to_owned() };
        self.list_metadata::<core::ServiceAccount, _>(&named, |it| it.namespace.map(account)).await
    }
}
