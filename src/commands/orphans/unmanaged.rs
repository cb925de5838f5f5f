//! Finds the HelmReleases and Kustomizations that no Kustomization manages any more.

use std::collections::HashSet;

use helmfence_core::flux::kustomization::Detached;
use serde::Serialize;

use crate::cli::remedy::{Remedy, remedies_outside_git};
use crate::prelude::*;

#[derive(Clone, Debug, Serialize)]
pub struct Unmanaged {
    pub kind: Kind,
    pub object: ObjectId,
    pub kustomization: ObjectId,
    pub cause: Detached,
    pub protected: bool,
    #[serde(rename = "ways")]
    pub remedies: Vec<Remedy>,
}

impl Unmanaged {
    /// `parent` is the Kustomization that its labels name, if that exists.
    pub fn of(object: &Object, parent: Option<&Object>, protected: bool) -> Option<Self> {
        let cause = object.detachment(parent).filter(|_| !object.is_terminating())?;

        Some(Self {
            kind: object.id.kind.clone(),
            object: object.id.clone(),
            kustomization: object.kustomization()?,
            cause,
            protected,
            remedies: remedies_outside_git(&object.id, protected),
        })
    }

    pub fn describe(&self) -> String {
        let Self { object, kustomization, cause, .. } = self;
        let doubt = match cause {
            Detached::KustomizationGone => {
                " If it is on another cluster, pass --managed-from CONTEXT."
            }
            _ => "",
        };
        format!("Git no longer has {object:#}: {kustomization:#} {cause}.{doubt}")
    }
}

/// `elsewhere` has the other clusters' Kustomizations that apply through a kubeconfig. It also gives
/// what could not be read.
pub async fn unmanaged(
    cluster: &Cluster,
    namespace: Option<&str>,
    policy: &Policy,
    elsewhere: &HashSet<ObjectId>,
) -> (Vec<Unmanaged>, Vec<String>) {
    let (reader, mut found) = (ClusterReader::new(cluster), Vec::new());
    let graph = reader.graph(&ObjectId::of_namespace(namespace.unwrap_or_default())).await;
    let unmanaged = async |object: &Object, graph| {
        let parent = reader.kustomization_of(object, graph).await.known()?;
        Unmanaged::of(object, parent.as_deref(), reader.protects(object, policy).await)
    };
    let is_in_scope = |it: &&Object| {
        RECONCILED.contains(&it.id.kind)
            && namespace.is_none_or(|name| name == it.id.namespace)
            && it.kustomization().is_some_and(|id| !elsewhere.contains(&id))
    };
    for object in graph.iter().flat_map(|it| it.objects()).filter(is_in_scope) {
        // The two listings were made at different times, so both objects are read again.
        if unmanaged(object, graph.as_deref()).await.is_some()
            && let Lookup::Found(now) = reader.read(&object.id).await
            && now.kustomization() == object.kustomization()
        {
            found.extend(unmanaged(&now, None).await);
        }
    }
    // The search for Helm releases has said what it could not see of the HelmReleases.
    (found, reader.unseen().into_iter().filter(|gap| gap.starts_with("Kustomization")).collect())
}
