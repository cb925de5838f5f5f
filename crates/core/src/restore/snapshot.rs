//! What the cluster shows before each step.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Pod;

use crate::prelude::*;
use crate::secrets::Secret;
use crate::volumes::{Claim, Volume};

/// Read the plan's volumes first, so that a claim which one names and which is not here has surely
/// gone. Read the pods after the claims, so that none is missed on a claim that is being deleted.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// Those of the plan, and those of the claims that it deletes.
    pub volumes: BTreeMap<String, Volume>,
    /// Of the namespaces that the plan touches.
    pub claims: BTreeMap<ObjectId, Claim>,
    pub pods: Vec<PodView>,
    /// Those that the plan deletes, as far as they are still there.
    pub objects: Vec<Object>,
    /// Those that the plan writes or takes from.
    pub secrets: BTreeMap<ObjectId, Secret>,
    /// The uid and the version of each live Secret of which this run has stored a copy.
    pub copied: BTreeSet<(String, String)>,
}

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct PodView {
    pub id: ObjectId,
    pub uid: String,
    /// Only a pod that has a node runs, or holds up its claim's delete.
    pub is_scheduled: bool,
    pub is_terminating: bool,
    pub has_ended: bool,
    /// `None` until the scheduler or a node has looked at it.
    pub is_ready: Option<bool>,
    /// The kind of what creates it again.
    pub controller: Option<String>,
    /// The claims and the Secrets that it uses.
    pub uses: Vec<ObjectId>,
}

impl Snapshot {
    pub fn version_of(secret: &Secret) -> (String, String) {
        let version = k8s_openapi::Metadata::metadata(secret).resource_version.clone();
        (secret.own_uid().to_owned(), version.unwrap_or_default())
    }

    pub fn volume_of(&self, claim: &Claim) -> Option<&Volume> {
        self.volumes.get(claim.volume_name()?)
    }

    pub fn pods_using<'a>(&'a self, claims: &[&Claim]) -> Vec<&'a PodView> {
        let ids = BTreeSet::from_iter(claims.iter().map(|claim| claim.id()));
        self.pods.iter().filter(|pod| pod.uses.iter().any(|id| ids.contains(id))).collect()
    }
}

impl PodView {
    pub fn of(pod: Pod) -> Option<Self> {
        let (namespace, spec) = (pod.metadata.namespace.as_ref()?, pod.spec.as_ref()?);
        let volumes = || spec.volumes.iter().flatten();
        let claims =
            volumes().filter_map(|it| Some(&it.persistent_volume_claim.as_ref()?.claim_name));

        let containers = || spec.containers.iter().chain(spec.init_containers.iter().flatten());
        let mounted = volumes().filter_map(|volume| volume.secret.as_ref()?.secret_name.as_ref());
        let sources = volumes().filter_map(|it| it.projected.as_ref()?.sources.as_ref()).flatten();
        let projected = sources.filter_map(|source| Some(&source.secret.as_ref()?.name));
        let variables = containers().flat_map(|container| container.env.iter().flatten());
        let by_key =
            variables.filter_map(|it| Some(&it.value_from.as_ref()?.secret_key_ref.as_ref()?.name));
        let imports = containers().flat_map(|container| container.env_from.iter().flatten());
        let whole = imports.filter_map(|import| Some(&import.secret_ref.as_ref()?.name));
        let secrets = mounted.chain(projected).chain(by_key).chain(whole);

        let claims = claims.map(|name| ObjectId::new(Kind::VolumeClaim, namespace, name));
        let secrets = secrets.map(|name| ObjectId::new(crate::secrets::kind(), namespace, name));
        let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
        let conditions = pod.status.as_ref().and_then(|status| status.conditions.as_ref());
        let controller = pod.owners().iter().find(|owner| owner.controller == Some(true));
        Some(Self {
            id: ObjectId::new(Kind::of("", "Pod"), namespace, pod.name()),
            uid: pod.own_uid().to_owned(),
            is_scheduled: spec.node_name.is_some(),
            is_terminating: pod.is_terminating(),
            has_ended: matches!(phase, Some("Succeeded" | "Failed")),
            is_ready: conditions
                .map(|all| all.iter().any(|it| it.type_ == "Ready" && it.status == "True")),
            controller: controller.map(|owner| owner.kind.clone()),
            uses: claims.chain(secrets).collect(),
        })
    }
}
