//! Looks at an installation of helmfence, for `doctor`. Nothing here changes anything.

use std::time::Duration;

use futures::future::try_join_all;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{self as core, Secret};
use k8s_openapi::api::storage::v1::StorageClass;
use k8s_openapi::apimachinery::pkg::version::Info;
use kube::api::PostParams;
use serde::de::IgnoredAny;
use serde_json::json;

use super::certificates::Webhook;
use super::guarded::requests_for;
use super::objects::requests;
use super::workloads::Partial;
use super::{Cluster, Error, Scope};
use crate::chart::{NAME, OWN_SECRET, PROBE_NAME};
use crate::diagnose::doctor::{
    Entry, Evidence, Fenced, Permission, Probe, Seen, Volumes, Workload, permissions,
};
use crate::kinds::Kind;
use crate::kinds::helmrelease::{GROUP, KIND};
use crate::object::Object;
use crate::policy::{Mode, Policy, ServiceAccount};
use crate::volumes::{Exception, State};

const CONTROLLER: &str = "helm-controller";
/// Longer than the API server's own limit on a write, so that its reason comes back.
const PROBE_TIMEOUT: Duration = Duration::from_secs(40);

/// What the caller has found out about an installation already.
pub struct Installation<'a> {
    pub namespace: &'a str,
    pub probe_namespace: &'a str,
    pub policy: &'a Policy,
    pub installed_mode: Seen<Option<Mode>>,
    pub entries: Seen<Vec<Entry>>,
}

async fn seen<T>(call: impl Future<Output = Result<T, Error>>) -> Seen<T> {
    call.await.map_err(|error| error.to_string())
}

impl Cluster {
    pub async fn kubernetes_version(&self) -> Result<String, Error> {
        let request = http::Request::get("/version").body(Vec::new());
        let request = request.map_err(kube::core::request::Error::BuildRequest)?;
        Ok(self.call::<Info>(request).await?.git_version)
    }

    /// The entries of both of helmfence's webhook configurations.
    pub async fn webhook_entries(&self) -> Seen<Vec<Entry>> {
        let entry = |Webhook { name, failure_policy, client_config: client, rules }| Entry {
            resources: rules.into_iter().filter_map(|rule| rule.resources).flatten().collect(),
            name,
            fails_closed: failure_policy.as_deref() != Some("Ignore"),
            ca_bundle: client.ca_bundle.unwrap_or_default().0,
            url: client.url,
            namespace: client.service.map(|service| service.namespace),
        };
        let configurations = seen(self.webhook_configurations()).await?;
        Ok(configurations.into_iter().flat_map(|it| it.webhooks).map(entry).collect())
    }

    /// A call that fails spoils only the checks that need it.
    pub async fn evidence(&self, kubernetes: String, installation: Installation<'_>) -> Evidence {
        let Installation { namespace, probe_namespace, policy, installed_mode, entries } =
            installation;
        let (probe, kinds, accounts, running_as, ownerless, workload) = tokio::join!(
            self.probe(probe_namespace),
            seen(self.kinds()),
            seen(try_join_all(policy.helm_controllers.iter().map(|account| async {
                Ok((account.clone(), self.is_flux_account(account).await?))
            }))),
            seen(self.helm_controller_accounts()),
            seen(self.ownerless_fences(policy)),
            seen(self.server_workload(namespace)),
        );
        let mut running_as = running_as.unwrap_or_default();
        if running_as.is_empty() && !accounts.iter().flatten().any(|(_, exists)| *exists) {
            running_as = seen(self.accounts_named_like_flux()).await.unwrap_or_default();
        }
        let deployed = workload.as_ref().ok().and_then(Option::as_ref);
        let mounted = deployed.and_then(|workload| workload.mounted_secret.as_deref());
        let secret = seen(self.get::<Secret>(Some(namespace), mounted.unwrap_or(OWN_SECRET))).await;
        let secret = secret.ok().flatten();
        let keeps_certificate = mounted.is_none() && (deployed.is_some() || secret.is_some());
        let needed = permissions(namespace, keeps_certificate, policy.keeps_volumes());
        Evidence {
            namespace: namespace.to_owned(),
            kubernetes,
            helmrelease_version: kinds.map(|it| Some(it.get(GROUP, KIND)?.version.clone())),
            installed_mode,
            accounts,
            running_as,
            ownerless,
            denied: seen(self.denied_to_server(namespace, &needed)).await,
            workload,
            entries,
            keeps_volumes: policy.keeps_volumes(),
            volumes: seen(self.volumes(policy)).await,
            certificate: secret.and_then(|secret| Some(secret.data?.remove("tls.crt")?.0)),
            probe: probe
                .unwrap_or_else(|it| Probe { error: Some(it.to_string()), warnings: vec![] }),
        }
    }

    async fn volumes(&self, policy: &Policy) -> Result<Volumes, Error> {
        let (waiting, mut kept): (Vec<_>, Vec<_>) = self
            .volume_listing(None)
            .await?
            .unclaimed()
            .into_iter()
            .partition(|it| it.state == State::Waiting);
        kept.retain(|it| it.state != State::Retained);
        let mut still_waiting = Vec::new();
        if !waiting.is_empty() {
            // Each volume waits for a moment.
            tokio::time::sleep(Duration::from_secs(2)).await;
            still_waiting = self.volume_listing(None).await?.unclaimed();
            still_waiting.retain(|it| waiting.contains(it));
        }
        let excepted = |class: StorageClass| {
            let name = class.metadata.name.clone()?;
            Exception::of_class(&name, Some(&class), &policy.keep_volumes).map(|why| (name, why))
        };
        Ok(Volumes {
            are_held_back: self.holds_back_volumes().await?,
            waiting: still_waiting.iter().map(|it| it.claim_id().to_string()).collect(),
            kept: kept.len(),
            excepted_classes: self.list_typed(&Scope::default(), excepted).await?,
        })
    }

    async fn probe(&self, namespace: &str) -> Result<Probe, Error> {
        let release = json!({
            "apiVersion": Kind::HelmRelease.api_version(),
            "kind": KIND,
            "metadata": {"name": PROBE_NAME},
            "spec": {"interval": "1h", "chartRef": {"kind": "OCIRepository", "name": PROBE_NAME}},
        });
        let dry_run = PostParams { dry_run: true, field_manager: None };
        let request = requests_for(Kind::HelmRelease, Some(namespace))
            .create(&dry_run, serde_json::to_vec(&release)?)?;
        let (sender, warnings) = std::sync::mpsc::channel();
        let cluster = self.with_warnings(move |it| _ = sender.send(it.to_owned()));
        let answer =
            cluster.without_retries().with_timeout(PROBE_TIMEOUT).call::<IgnoredAny>(request).await;
        Ok(Probe {
            warnings: warnings.try_iter().collect(),
            error: answer.err().map(|it| it.to_string()),
        })
    }

    /// Flux's own manifests set the label, on shards too. Charts such as k0rdent's and Giant Swarm's
    /// do not, and keep the name.
    async fn helm_controller_accounts(&self) -> Result<Vec<ServiceAccount>, Error> {
        let account = |deployment: Deployment| {
            let pod = deployment.spec?.template.spec?;
            let labels = deployment.metadata.labels.unwrap_or_default();
            let mut images = pod.containers.iter().filter_map(|container| container.image.as_ref());
            let is_it =
                labels.get("app.kubernetes.io/component").is_some_and(|it| it == CONTROLLER)
                    || deployment.metadata.name? == CONTROLLER
                    || images.any(|image| image.contains("fluxcd") && image.contains(CONTROLLER));
            let (namespace, name) = (deployment.metadata.namespace?, pod.service_account_name?);
            is_it.then_some(ServiceAccount { namespace, name })
        };
        self.list_typed(&Scope::default(), account).await
    }

    /// For a helm-controller that has no Deployment here.
    async fn accounts_named_like_flux(&self) -> Result<Vec<ServiceAccount>, Error> {
        let named =
            Scope { fields: Some(format!("metadata.name={CONTROLLER}")), ..Scope::default() };
        let account = |Partial { metadata }| {
            Some(ServiceAccount { namespace: metadata.namespace?, name: metadata.name? })
        };
        let accounts = requests::<core::ServiceAccount>(None);
        self.list(&named, |params| accounts.list_metadata(params), account).await
    }

    async fn ownerless_fences(&self, policy: &Policy) -> Result<Vec<Fenced>, Error> {
        let mut ownerless = Vec::new();
        for fence in &policy.fences {
            let mut may_have_owner = fence.owners.is_empty();
            for owner in &fence.owners {
                // An owner that is no ServiceAccount cannot be looked up.
                may_have_owner |= match ServiceAccount::try_from(owner.clone()) {
                    Ok(it) => {
                        self.is_present::<core::ServiceAccount>(&it.namespace, &it.name).await?
                    }
                    Err(_) => true,
                };
            }
            if !may_have_owner {
                let mut fenced = self.releases(&Scope::default()).await?;
                fenced.retain(|it| it.has_finalizer(&fence.finalizer));
                let fence = |it: Object| Fenced { fence: fence.finalizer.clone(), release: it.id };
                ownerless.extend(fenced.into_iter().map(fence));
            }
        }
        Ok(ownerless)
    }

    async fn server_workload(&self, namespace: &str) -> Result<Option<Workload>, Error> {
        Ok(self.get::<Deployment>(Some(namespace), NAME).await?.map(|deployment| {
            let spec = deployment.spec.unwrap_or_default();
            let mut volumes = spec.template.spec.and_then(|pod| pod.volumes).into_iter().flatten();
            let tls = volumes.find(|volume| volume.name == "tls");
            Workload {
                wanted: spec.replicas.unwrap_or(1),
                ready: deployment.status.and_then(|status| status.ready_replicas).unwrap_or(0),
                mounted_secret: tls.and_then(|volume| volume.secret?.secret_name),
            }
        }))
    }

    async fn denied_to_server(
        &self,
        namespace: &str,
        needed: &[Permission],
    ) -> Result<Vec<Permission>, Error> {
        let account = ServiceAccount { namespace: namespace.to_owned(), name: NAME.to_owned() };
        let answers =
            try_join_all(needed.iter().map(|it| self.account_access(&account, it.clone())));
        let denied = needed.iter().zip(answers.await?).filter(|(_, answer)| !answer.allowed);
        Ok(denied.map(|(permission, _)| permission.clone()).collect())
    }
}
