//! Looks at an installation of helmfence, for `doctor`. Nothing here changes anything.

use std::time::Duration;

use futures::future::try_join_all;
use helmfence_cluster::Error;
use helmfence_cluster::certificates::Webhook;
use helmfence_core::chart::{
    KEEP_VOLUMES_POLICY, NAME, OWN_SECRET, SECRET_WATCH, webhook_configuration,
};
use helmfence_core::policy::{Mode, ServiceAccount};
use helmfence_core::volumes::{Exception, State, marks};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::api::storage::v1::StorageClass;

use super::checks::{
    Entry, Evidence, Exposure, Fenced, Fetched, Permission, Probe, Secrets, Volumes, Workload,
    exposure, permissions,
};
use crate::prelude::*;

const CONTROLLER: &str = "helm-controller";

async fn seen<T>(call: impl Future<Output = Result<T, Error>>) -> Fetched<T> {
    call.await.map_err(|error| error.to_string())
}

/// The entries of both of helmfence's webhook configurations.
pub async fn webhook_entries(cluster: &Cluster) -> Fetched<Vec<Entry>> {
    let entry = |Webhook { name, failure_policy, client_config: client, rules }| Entry {
        resources: rules.into_iter().filter_map(|rule| rule.resources).flatten().collect(),
        name,
        fails_closed: failure_policy.as_deref() != Some("Ignore"),
        ca_bundle: client.ca_bundle.unwrap_or_default().0,
        url: client.url,
        namespace: client.service.map(|service| service.namespace),
    };
    let configurations = seen(cluster.webhook_configurations()).await?;
    Ok(configurations.into_iter().flat_map(|it| it.webhooks).map(entry).collect())
}

pub async fn probe(cluster: &Cluster, args: &super::Args) -> Probe {
    let namespace =
        args.probe_namespace.as_ref().unwrap_or(&args.common.policy.helmfence_namespace);
    let (answer, warnings) = cluster.probe(namespace).await;
    Probe { warnings, error: answer.err().map(|it| it.to_string()) }
}

/// A call that fails spoils only the checks that need it.
pub async fn evidence(
    cluster: &Cluster,
    kubernetes: String,
    args: &super::Args,
    (policy, installed_mode): (&Policy, Fetched<Option<Mode>>),
    entries: Fetched<Vec<Entry>>,
) -> Evidence {
    let namespace = &*args.common.policy.helmfence_namespace;
    let (probe, kinds, accounts, running_as, ownerless, workload) = tokio::join!(
        probe(cluster, args),
        seen(cluster.kinds()),
        seen(try_join_all(policy.helm_controllers.iter().map(|account| async {
            Ok((account.clone(), cluster.is_flux_account(account).await?))
        }))),
        seen(helm_controller_accounts(cluster,)),
        seen(ownerless_fences(cluster, policy)),
        seen(server_workload(cluster, namespace)),
    );
    let mut running_as = running_as.unwrap_or_default();
    if running_as.is_empty() && !accounts.iter().flatten().any(|(_, exists)| *exists) {
        running_as = seen(cluster.accounts_named(CONTROLLER)).await.unwrap_or_default();
    }
    let deployed = workload.as_ref().ok().and_then(Option::as_ref);
    let mounted = deployed.and_then(|workload| workload.mounted_secret.as_deref());
    let secret = seen(cluster.get::<Secret>(Some(namespace), mounted.unwrap_or(OWN_SECRET))).await;
    let secret = secret.ok().flatten();
    let keeps_certificate = mounted.is_none() && (deployed.is_some() || secret.is_some());
    let secrets = seen(secrets(cluster, namespace)).await;
    let reads_all = secrets.as_ref().is_ok_and(Secrets::reads_all);
    let needed = permissions(namespace, keeps_certificate, reads_all, policy);
    Evidence {
        namespace: namespace.to_owned(),
        kubernetes,
        helmrelease_version: kinds.map(|it| Some(it.get(&Kind::HelmRelease)?.version.clone())),
        installed_mode,
        accounts,
        running_as,
        ownerless,
        denied: seen(denied_to_server(cluster, namespace, &needed)).await,
        workload,
        entries,
        exposures: seen(exposures(cluster, policy)).await,
        keeps_volumes: policy.keeps_volumes(),
        is_autopilot: policy.gke_autopilot,
        volumes: seen(volumes(cluster, policy)).await,
        secrets,
        certificate: secret.and_then(|secret| Some(secret.data?.remove("tls.crt")?.0)),
        probe,
    }
}

async fn exposures(cluster: &Cluster, policy: &Policy) -> Result<Vec<Exposure>, Error> {
    let (webhook, namespace) = (webhook_configuration(), &policy.namespace);
    let admission_policy = Kind::of(webhook.kind.group(), "ValidatingAdmissionPolicy");
    let own = [
        webhook,
        ObjectId::new(admission_policy, "", KEEP_VOLUMES_POLICY),
        ObjectId::new(Kind::of("apps", "Deployment"), namespace, NAME),
        ObjectId::of_namespace(namespace),
    ];
    let found = try_join_all(own.iter().map(|id| cluster.read(id))).await?;
    let mut objects = Vec::from_iter(found.into_iter().flatten());
    if let Some(release) = objects.iter().find_map(|it| it.installed_by()) {
        objects.extend(cluster.read(&release).await?);
    }
    let graph = Graph::new(cluster.select(&Kind::Kustomization, &Scope::default(), Some).await?);
    Ok(objects.iter().filter_map(|it| exposure(it, &graph, policy)).collect())
}

async fn secrets(cluster: &Cluster, namespace: &str) -> Result<Secrets, Error> {
    let (verb, resource) = (Some("watch".into()), Some("secrets".into()));
    let watch = Permission { verb, resource, ..Permission::default() };
    Ok(Secrets {
        may_watch: denied_to_server(cluster, namespace, &[watch]).await?.is_empty(),
        can_resume: cluster.is_present::<core::ConfigMap>(namespace, SECRET_WATCH).await?,
        kept: cluster.kept_secrets(namespace, None).await?.map(|copies| copies.len()),
    })
}

async fn volumes(cluster: &Cluster, policy: &Policy) -> Result<Volumes, Error> {
    let listing = cluster.volume_listing(None).await?;
    let unerased = listing.volumes.iter().filter(|it| marks::is_unerased(it, Timestamp::now()));
    let (waiting, mut kept): (Vec<_>, Vec<_>) =
        listing.unclaimed().into_iter().partition(|it| it.state == State::Waiting);
    kept.retain(|it| it.state != State::Retained);
    let mut still_waiting = Vec::new();
    if !waiting.is_empty() {
        // Each volume waits for a moment.
        tokio::time::sleep(Duration::from_secs(2)).await;
        still_waiting = cluster.volume_listing(None).await?.unclaimed();
        still_waiting.retain(|it| waiting.contains(it));
    }
    let excepted = |class: StorageClass| {
        Exception::of_class(&class, &policy.keep_volumes).map(|why| (class.name().to_owned(), why))
    };
    Ok(Volumes {
        are_held_back: cluster.holds_back_volumes().await?,
        waiting: still_waiting.iter().map(|it| it.claim_id().to_string()).collect(),
        unerased: unerased.map(|it| it.name().to_owned()).collect(),
        kept: kept.len(),
        never_expiring: kept.iter().filter(|it| it.never_expires()).count(),
        excepted_classes: cluster.list_typed(&Scope::default(), excepted).await?,
    })
}

/// Flux's own manifests set the label, on shards too. Charts such as k0rdent's and Giant Swarm's
/// do not, and keep the name.
async fn helm_controller_accounts(cluster: &Cluster) -> Result<Vec<ServiceAccount>, Error> {
    let account = |deployment: Deployment| {
        let pod = deployment.spec?.template.spec?;
        let labels = deployment.metadata.labels.unwrap_or_default();
        let mut images = pod.containers.iter().filter_map(|container| container.image.as_ref());
        let is_it = labels.get("app.kubernetes.io/component").is_some_and(|it| it == CONTROLLER)
            || deployment.metadata.name? == CONTROLLER
            || images.any(|image| image.contains("fluxcd") && image.contains(CONTROLLER));
        let (namespace, name) = (deployment.metadata.namespace?, pod.service_account_name?);
        is_it.then_some(ServiceAccount { namespace, name })
    };
    cluster.list_typed(&Scope::default(), account).await
}

async fn ownerless_fences(cluster: &Cluster, policy: &Policy) -> Result<Vec<Fenced>, Error> {
    let mut ownerless = Vec::new();
    for fence in &policy.fences {
        let mut may_have_owner = fence.owners.is_empty();
        for owner in &fence.owners {
            // An owner that is no ServiceAccount cannot be looked up.
            may_have_owner |= match ServiceAccount::try_from(owner.clone()) {
                Ok(it) => {
                    cluster.is_present::<core::ServiceAccount>(&it.namespace, &it.name).await?
                }
                Err(_) => true,
            };
        }
        if !may_have_owner {
            let mut fenced = cluster.releases(&Scope::default()).await?;
            fenced.retain(|it| it.has_finalizer(&fence.finalizer));
            let fence = |it: Object| Fenced { fence: fence.finalizer.clone(), release: it.id };
            ownerless.extend(fenced.into_iter().map(fence));
        }
    }
    Ok(ownerless)
}

async fn server_workload(cluster: &Cluster, namespace: &str) -> Result<Option<Workload>, Error> {
    Ok(cluster.get::<Deployment>(Some(namespace), NAME).await?.map(|deployment| {
        let spec = deployment.spec.unwrap_or_default();
        let mut volumes = spec.template.spec.and_then(|pod| pod.volumes).into_iter().flatten();
        let tls = volumes.find(|volume| volume.name == "tls");
        let status = deployment.status.unwrap_or_default();
        let changes = status.conditions.into_iter().flatten().map(|it| it.last_update_time);
        Workload {
            changed_at: changes
                .chain([deployment.metadata.creation_timestamp])
                .flatten()
                .map(|it| it.0)
                .max(),
            wanted: spec.replicas.unwrap_or(1),
            ready: status.ready_replicas.unwrap_or(0),
            mounted_secret: tls.and_then(|volume| volume.secret?.secret_name),
        }
    }))
}

async fn denied_to_server(
    cluster: &Cluster,
    namespace: &str,
    needed: &[Permission],
) -> Result<Vec<Permission>, Error> {
    let account = ServiceAccount { namespace: namespace.to_owned(), name: NAME.to_owned() };
    let answers =
        try_join_all(needed.iter().map(|it| cluster.account_access(&account, it.clone())));
    let denied = needed.iter().zip(answers.await?).filter(|(_, answer)| !answer.allowed);
    Ok(denied.map(|(permission, _)| permission.clone()).collect())
}
