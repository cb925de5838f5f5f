//! Tells what Flux installed and no HelmRelease claims, from what is claimed.

mod remedies;

use std::collections::HashSet;

use helmfence_core::flux::helmrelease::storage::Revision;
use serde::Serialize;

use crate::cli::remedy::Remedy;
use crate::prelude::*;

/// What the HelmReleases that could be read lay claim to.
#[derive(Debug, Default)]
pub struct Claims {
    ids: HashSet<ObjectId>,
    /// By storage namespace.
    stored: HashSet<Claim>,
    /// By target namespace.
    installed: HashSet<Claim>,
}

/// A namespace and a Helm name. A kubeconfig may or may not lead here, so a HelmRelease that has one
/// claims only what carries its own name.
type Claim = (String, String, Option<ObjectId>);

fn is_claimed(claims: &HashSet<Claim>, at: &str, name: &str, owner: Option<&ObjectId>) -> bool {
    [None, owner.cloned()].into_iter().any(|by| claims.contains(&(at.into(), name.into(), by)))
}

impl Claims {
    /// A release claims both what it has installed and what its spec asks for.
    pub fn add(&mut self, release: &Object) {
        self.ids.insert(release.id.clone());
        for target in [release.target(), release.wanted_target()] {
            let (name, by) =
                (target.release_name, release.spec.kube_config.as_ref().map(|_| &release.id));
            self.stored.insert((target.storage_namespace, name.clone(), by.cloned()));
            self.installed.insert((target.target_namespace, name, by.cloned()));
        }
    }

    pub fn exists(&self, id: &ObjectId) -> bool {
        self.ids.contains(id)
    }

    /// Without an `owner`, this can be asked before the release's data is read.
    pub fn has_stored(&self, namespace: &str, name: &str, owner: Option<&ObjectId>) -> bool {
        is_claimed(&self.stored, namespace, name, owner)
    }

    /// A HelmRelease that has moved to another namespace no longer claims what it left behind,
    /// although the labels still name it.
    pub fn has_installed(&self, origin: &Origin) -> bool {
        match origin.target_namespace.as_ref().zip(origin.release_name.as_ref()) {
            Some((at, name)) => is_claimed(&self.installed, at, name, Some(&origin.owner)),
            None => self.exists(&origin.owner),
        }
    }
}

/// What an object's labels and annotations say installed it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    pub owner: ObjectId,
    pub release_name: Option<String>,
    pub target_namespace: Option<String>,
}

impl Origin {
    pub fn of(object: &Object) -> Option<Self> {
        let [release_name, target_namespace] = object.helm_names().map(|it| it.map(str::to_owned));
        Some(Self { owner: object.parent_chart()?, release_name, target_namespace })
    }

    /// Whether a stored Helm release accounts for the object. One that could not be read may.
    pub fn is_stored_as(&self, name: &str, revision: Option<&Revision>) -> bool {
        match &self.release_name {
            Some(own) if own != name => false,
            Some(_) => revision.is_none_or(|revision| {
                self.target_namespace.as_ref().is_none_or(|own| *own == revision.target_namespace)
            }),
            None => revision.is_some_and(|revision| revision.owner.as_ref() == Some(&self.owner)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ObjectState {
    Present,
    /// It is there, and removing the orphan should leave it.
    Kept,
    /// Another Helm release, another tool or a controller manages it now.
    TakenOver,
    /// It could not be read.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Leftover {
    #[serde(flatten, serialize_with = "ObjectId::serialize_parts")]
    pub id: ObjectId,
    pub state: ObjectState,
    /// Helm goes by its manifest, and not by the annotation on the live object.
    #[serde(skip)]
    pub is_kept_by_helm: bool,
}

/// Why a finding might be no orphan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Doubt {
    NoFluxHere,
    NoOwnerNamespace,
    ClaimsUnseen,
    StorageUnseen,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Orphan {
    /// The HelmRelease that Flux installed it for.
    pub helm_release: ObjectId,
    /// That HelmRelease is there, and now stands for another Helm release.
    pub helm_release_exists: bool,
    pub release_name: Option<String>,
    pub target_namespace: Option<String>,
    /// `None` where only workloads are left.
    pub storage_namespace: Option<String>,
    pub helm_status: Option<String>,
    /// The Secret of its newest revision.
    #[serde(skip)]
    pub secret: Option<String>,
    /// Whether an adoption fails on that revision, because it is unfinished and Flux may not unlock it.
    #[serde(skip)]
    pub is_stuck: bool,
    pub chart: Option<String>,
    pub installed_at: Option<Timestamp>,
    /// Less those that are gone.
    pub objects: Vec<Leftover>,
    pub doubts: Vec<Doubt>,
    pub adopt: String,
    #[serde(rename = "ways")]
    pub remedies: Vec<Remedy>,
}

#[cfg(test)]
mod tests {
    use helmfence_core::fixture::installed;

    use super::*;

    fn claims(release: &Object) -> Claims {
        let mut claims = Claims::default();
        claims.add(release);
        claims
    }

    #[test]
    fn a_release_claims_what_it_has_and_what_it_asks_for() {
        let mut release = installed();
        release.spec.storage_namespace = Some("new".into());
        let claims = claims(&release);
        assert!(claims.has_stored("apps", "db", None) && claims.has_stored("new", "db", None));
        assert!(!claims.has_stored("other", "db", Some(&release.id)));
    }

    #[test]
    fn a_release_with_a_kubeconfig_claims_only_what_is_labelled_for_it() {
        let mut release = installed();
        release.spec.kube_config = Some(Default::default());
        let claims = claims(&release);
        assert!(claims.has_stored("apps", "db", Some(&release.id)));
        assert!(!claims.has_stored("apps", "db", Some(&ObjectId::release("apps", "local"))));
    }

    #[test]
    fn storage_of_the_same_name_for_another_namespace_accounts_for_nothing() {
        let origin = Origin {
            owner: ObjectId::release("flux", "db"),
            release_name: Some("db".into()),
            target_namespace: Some("apps".into()),
        };
        let aimed_at =
            |name: &str| Revision { target_namespace: name.into(), ..Default::default() };
        assert!(origin.is_stored_as("db", Some(&aimed_at("apps"))));
        assert!(!origin.is_stored_as("db", Some(&aimed_at("staging"))));
        assert!(origin.is_stored_as("db", None) && !origin.is_stored_as("web", None));
    }
}
