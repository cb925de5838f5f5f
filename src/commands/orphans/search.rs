//! Finds Helm releases that no HelmRelease owns, with whatever rights the caller has.
//!
//! Claims are read after what is installed, and each finding is then read again, so that neither
//! an install nor an uninstall during the search looks like an orphan.

use std::collections::{BTreeMap, BTreeSet};

use helmfence_cluster::Error;
use helmfence_core::flux::helmrelease::storage::{self, Listed, Record, Revision};
use k8s_openapi::api::core::v1::Namespace;
use serde::Serialize;

use super::objects::{Labelled, Objects};
use super::orphan::{Claims, Doubt, Origin, Orphan};
use super::unmanaged::Unmanaged;
use crate::prelude::*;

#[derive(Default, Serialize)]
pub struct OrphanReport {
    pub orphans: Vec<Orphan>,
    pub unmanaged: Vec<Unmanaged>,
    /// False if Helm's storage or the HelmReleases were hidden where they were needed.
    pub conclusive: bool,
    pub unseen: Vec<String>,
}

pub struct Search<'a> {
    cluster: &'a Cluster,
    namespace: Option<&'a str>,
    objects: Objects<'a>,
    claims: Claims,
    knows_other_clusters: bool,
    sees_all_storage: bool,
    /// Whether HelmReleases could be listed in each namespace that was tried. `None` is all.
    listed: BTreeMap<Option<String>, bool>,
    findings: OrphanReport,
}

impl<'a> Search<'a> {
    pub async fn new(
        cluster: &'a Cluster,
        namespace: Option<&'a str>,
        remote_claims: Option<Claims>,
    ) -> Result<Self, Error> {
        let kinds = cluster.kinds().await?;
        Ok(Self {
            cluster,
            namespace,
            objects: Objects { cluster, kinds, unseen: BTreeMap::new() },
            knows_other_clusters: remote_claims.is_some(),
            claims: remote_claims.unwrap_or_default(),
            sees_all_storage: true,
            listed: BTreeMap::new(),
            findings: OrphanReport { conclusive: true, ..OrphanReport::default() },
        })
    }

    pub async fn run(mut self) -> Result<OrphanReport, Error> {
        let mut labelled = self.objects.labelled(self.namespace).await;
        let stored = self.storage(&labelled).await?;
        if !self.read_claims(None).await? && self.namespace.is_some() {
            self.read_claims(self.namespace).await?;
        }
        labelled.retain(|origin, _| !self.claims.has_installed(origin));
        for newest in stored {
            self.check_stored(newest, &mut labelled).await?;
        }
        for (origin, group) in labelled {
            self.check_labelled(origin, group).await?;
        }
        for (cause, kinds) in self.objects.unseen {
            self.findings.unseen.push(format!("{} ({cause})", Vec::from_iter(kinds).join(", ")));
        }
        Ok(self.findings)
    }

    /// Turns a refusal by RBAC into a note. Any other failure ends the search.
    fn allowed<T>(
        &mut self,
        what: &str,
        namespace: Option<&str>,
        result: Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        match result {
            Err(error) if error.is_forbidden() => {
                let place = namespace.unwrap_or("all namespaces");
                self.findings.unseen.push(format!("{what} in {place} ({})", error.briefly()));
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    /// A workload's storage can be in any namespace, and is most likely in its HelmRelease's.
    async fn storage(
        &mut self,
        labelled: &BTreeMap<Origin, Labelled>,
    ) -> Result<Vec<Record>, Error> {
        if let Some(all) = self.storage_in(None).await? {
            return Ok(all);
        }
        self.sees_all_storage = false;
        self.findings.conclusive &= self.namespace.is_some();
        let likely = labelled.keys().map(|origin| origin.owner.namespace.as_str());
        let mut stored = Vec::new();
        for namespace in BTreeSet::from_iter(likely.chain(self.namespace)) {
            let found = self.storage_in(Some(namespace)).await?;
            self.findings.conclusive &= found.is_some() || self.namespace != Some(namespace);
            stored.extend(found.into_iter().flatten());
        }
        Ok(stored)
    }

    async fn storage_in(&mut self, namespace: Option<&str>) -> Result<Option<Vec<Record>>, Error> {
        self.allowed(
            "Helm's storage Secrets",
            namespace,
            self.cluster.helm_releases(namespace).await,
        )
    }

    /// Adds a namespace's claims, once, and says whether they could be read.
    async fn read_claims(&mut self, namespace: Option<&str>) -> Result<bool, Error> {
        let scope = Scope::namespace(namespace);
        let everywhere = self.listed.get(&None).filter(|listed| **listed);
        if let Some(listed) = everywhere.or(self.listed.get(&scope.namespace)) {
            return Ok(*listed);
        }
        let listing = self.cluster.releases(&scope).await;
        let releases = self.allowed("HelmReleases", namespace, listing)?;
        releases.iter().flatten().for_each(|release| self.claims.add(release));
        self.listed.insert(scope.namespace, releases.is_some());
        Ok(releases.is_some())
    }

    /// Nothing is called an orphan unless its HelmRelease would have been seen.
    async fn can_judge(&mut self, owner: &ObjectId) -> Result<bool, Error> {
        let is_visible = self.read_claims(Some(&owner.namespace)).await?;
        self.findings.conclusive &= is_visible;
        Ok(is_visible)
    }

    /// Takes from `labelled` whatever this Helm release accounts for.
    async fn check_stored(
        &mut self,
        newest: Record,
        labelled: &mut BTreeMap<Origin, Labelled>,
    ) -> Result<(), Error> {
        let (namespace, name) = (&newest.storage_namespace, &newest.release_name);
        let is_stored_here = self.namespace.is_none_or(|wanted| wanted == namespace);
        let is_named = labelled.keys().any(|origin| origin.is_stored_as(name, None));
        if !(is_stored_here || is_named) || self.claims.has_stored(namespace, name, None) {
            return Ok(());
        }
        let revision = self.revision(&newest).await;
        let before = labelled.len();
        labelled.retain(|origin, _| !origin.is_stored_as(name, revision.as_ref()));
        let Some(revision) = revision.filter(|_| is_stored_here || labelled.len() < before) else {
            return Ok(());
        };
        let Some(owner) = revision.owner else { return Ok(()) };
        if !self.can_judge(&owner).await? || self.claims.has_stored(namespace, name, Some(&owner)) {
            return Ok(());
        }
        let orphan = Orphan {
            is_stuck: ClusterReader::new(self.cluster).blocks_adoption(&newest).await,
            helm_release: owner,
            release_name: Some(newest.release_name),
            target_namespace: Some(revision.target_namespace),
            storage_namespace: Some(newest.storage_namespace),
            helm_status: Some(newest.status),
            secret: Some(newest.secret),
            chart: Some(revision.chart.to_string()),
            installed_at: revision.first_deployed,
            ..Orphan::default()
        };
        self.report(orphan, &revision.objects).await;
        Ok(())
    }

    async fn revision(&mut self, newest: &Record) -> Option<Revision> {
        let cause = match self.cluster.helm_data(newest).await {
            Ok(data) => match storage::decode(&data?) {
                Ok(revision) => return Some(revision),
                Err(error) => error.to_string(),
            },
            Err(error) => error.briefly(),
        };
        let Record { storage_namespace, secret, .. } = newest;
        self.findings.unseen.push(format!("Secret {storage_namespace}/{secret} ({cause})"));
        self.findings.conclusive = false;
        None
    }

    async fn check_labelled(&mut self, origin: Origin, group: Labelled) -> Result<(), Error> {
        if !self.can_judge(&origin.owner).await? || self.claims.has_installed(&origin) {
            return Ok(());
        }
        let orphan = Orphan {
            helm_release: origin.owner,
            release_name: origin.release_name,
            target_namespace: origin.target_namespace,
            chart: group.chart,
            installed_at: group.oldest,
            doubts: Vec::from_iter((!self.sees_all_storage).then_some(Doubt::StorageUnseen)),
            ..Orphan::default()
        };
        self.report(orphan, &group.objects).await;
        Ok(())
    }

    async fn report(&mut self, mut orphan: Orphan, named: &[Listed]) {
        orphan.objects = self.objects.look_up(&orphan, named).await;
        if orphan.objects.is_empty() && orphan.storage_namespace.is_none() {
            return;
        }
        orphan.helm_release_exists = self.claims.exists(&orphan.helm_release);
        orphan.doubts.extend(self.sign_of_another_cluster(&orphan.helm_release).await);
        if self.listed.get(&None) != Some(&true) {
            orphan.doubts.push(Doubt::ClaimsUnseen);
        }
        self.findings.orphans.push(orphan.advised());
    }

    async fn sign_of_another_cluster(&self, owner: &ObjectId) -> Option<Doubt> {
        if self.knows_other_clusters {
            return None;
        }
        if self.objects.kinds.get(&Kind::HelmRelease).is_none() {
            return Some(Doubt::NoFluxHere);
        }
        let namespace = self.cluster.get::<Namespace>(None, &owner.namespace).await;
        matches!(namespace, Ok(None)).then_some(Doubt::NoOwnerNamespace)
    }
}
