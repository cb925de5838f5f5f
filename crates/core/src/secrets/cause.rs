//! Why a Secret went. A watch does not say who deleted it, so this goes by what else was happening.

use k8s_openapi::api::core::v1::Namespace;
use serde::{Deserialize, Serialize};

use super::Secret;
use super::exceptions::is_hook;
use crate::flux::helmrelease::storage::Record;
use crate::forecast::Lookup;
use crate::object::RESOURCE_POLICY;
use crate::prelude::*;

const RELEASE_NAME: &str = "meta.helm.sh/release-name";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    Namespace,
    /// Its owner was gone or going.
    Owner,
    /// Helm was uninstalling its release, or installing that anew over a hook that had stayed.
    Uninstall,
    /// Helm was upgrading its release, or rolling it back.
    Upgrade,
    /// It was probably rotated.
    Alone,
    /// A command copied it while it was live, before replacing it.
    Command,
    #[default]
    #[serde(other)]
    Unknown,
}

/// What the server has found out about a deleted Secret.
pub struct Circumstances<'a> {
    /// The one of that name now.
    pub namespace: Lookup<&'a Namespace>,
    /// Whether it has an owner, and none that lives on. `None` where that is not known.
    pub has_lost_owners: Option<bool>,
    /// The newest revision of [`helm_release_of`] it, at the moment of the delete.
    pub helm_record: Lookup<Record>,
    /// The HelmRelease in its labels is gone or going.
    pub is_release_gone: bool,
}

impl Cause {
    /// Whether losing it was part of something larger, and so was probably not meant.
    pub fn is_with_application(self) -> bool {
        matches!(self, Self::Namespace | Self::Owner | Self::Uninstall | Self::Upgrade)
    }

    pub fn of(secret: &Secret, found: &Circumstances) -> Self {
        let went_with_namespace = match found.namespace {
            Lookup::Found(namespace) => namespace.is_terminating() || !secret.was_in(namespace),
            Lookup::Missing => true,
            Lookup::Unknown => false,
        };
        if went_with_namespace {
            return Self::Namespace;
        }
        if found.has_lost_owners == Some(true) {
            return Self::Owner;
        }
        match found.helm_record.found().map(|record| record.status.as_str()) {
            Some("uninstalling") => return Self::Uninstall,
            Some("pending-install") if is_hook(secret) => return Self::Uninstall,
            Some("pending-upgrade" | "pending-rollback") => return Self::Upgrade,
            // The storage was somewhere that only the HelmRelease knew, or is too long ago to read.
            None if found.is_release_gone && secret.is_uninstalled_by_helm() => {
                return Self::Uninstall;
            }
            _ => {}
        }
        let is_sure = !matches!(found.namespace, Lookup::Unknown)
            && found.has_lost_owners.is_some()
            && !matches!(found.helm_record, Lookup::Unknown);
        if is_sure { Self::Alone } else { Self::Unknown }
    }
}

impl Secret {
    fn is_uninstalled_by_helm(&self) -> bool {
        self.annotation(RELEASE_NAME).is_some() && self.annotation(RESOURCE_POLICY).is_none()
    }

    /// A namespace that is younger than the Secret has been created anew.
    pub fn was_in(&self, namespace: &Namespace) -> bool {
        namespace.metadata.creation_timestamp <= self.0.metadata.creation_timestamp
    }
}

/// The name of the Helm release that installed it. Helm does not mark a hook, so that goes by the
/// labels that charts set.
pub fn helm_release_of(secret: &Secret) -> Option<&str> {
    let name = match secret.annotation(RELEASE_NAME) {
        None if is_hook(secret) => {
            secret.label("app.kubernetes.io/instance").or(secret.label("release"))
        }
        name => name,
    };
    // It goes into a label selector.
    name.filter(|name| name.len() <= 63 && crate::name::is_object(name))
}

/// Where that release may be stored, the likeliest first. `release` is the HelmRelease in its labels.
pub fn storage_namespaces(secret: &Secret, release: Option<&Object>) -> Vec<String> {
    let named = [
        release.map(|release| release.target().storage_namespace),
        secret.release().map(|id| id.namespace),
        secret.annotation("meta.helm.sh/release-namespace").map(str::to_owned),
        Some(secret.namespace().to_owned()),
    ];
    named.into_iter().flatten().filter(|name| crate::name::is_namespace(name)).unique().collect()
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn a_secret_went_alone_only_if_nothing_else_was_going() {
    use Lookup::{Found, Missing, Unknown};
    use serde_json::json;

    use super::fixture::*;

    let live: Namespace = typed(json!({"metadata": {"creationTimestamp": hours(-48)}}));
    let going: Namespace = typed(json!({"metadata": {"deletionTimestamp": NOW}}));
    let new: Namespace = typed(json!({"metadata": {"creationTimestamp": NOW}}));
    let helm = |status: &str| Found(Record { status: status.into(), ..Record::default() });
    let (plain, hook) = (with_metadata(json!({})), with_metadata(json!({"annotations": {"helm.sh/hook": "pre-install"}})));
    for (secret, namespace, has_lost_owners, helm_record, expected) in [
        (&plain, Found(&live), Some(false), Missing, Cause::Alone),
        (&plain, Found(&live), Some(false), helm("deployed"), Cause::Alone),
        (&plain, Found(&live), Some(false), helm("failed"), Cause::Alone),
        (&plain, Found(&going), None, Unknown, Cause::Namespace),
        (&plain, Missing, None, Unknown, Cause::Namespace),
        (&plain, Found(&new), Some(false), Missing, Cause::Namespace),
        (&plain, Found(&live), Some(true), Missing, Cause::Owner),
        (&plain, Found(&live), Some(false), helm("uninstalling"), Cause::Uninstall),
        (&plain, Found(&live), Some(false), helm("pending-upgrade"), Cause::Upgrade),
        (&plain, Found(&live), Some(false), helm("pending-rollback"), Cause::Upgrade),
        (&plain, Found(&live), Some(false), helm("pending-install"), Cause::Alone),
        (&hook, Found(&live), Some(false), helm("pending-install"), Cause::Uninstall),
        (&plain, Unknown, Some(false), Missing, Cause::Unknown),
        (&plain, Found(&live), None, Missing, Cause::Unknown),
        (&plain, Found(&live), Some(false), Unknown, Cause::Unknown),
    ] {
        let case = format!("{has_lost_owners:?} {helm_record:?}");
        assert_eq!(Cause::of(secret, &Circumstances { namespace, has_lost_owners, helm_record, is_release_gone: false }), expected, "{case}");
    }

    let installed = with_metadata(json!({"annotations": {RELEASE_NAME: "db"}}));
    let left_behind = with_metadata(json!({"annotations": {RELEASE_NAME: "db", RESOURCE_POLICY: "keep"}}));
    for (case, secret, helm_record, expected) in [
        ("uninstalled", &installed, Missing, Cause::Uninstall),
        ("uninstalled long ago", &installed, Unknown, Cause::Uninstall),
        ("orphaned", &installed, helm("deployed"), Cause::Alone),
        ("left by the uninstall", &left_behind, Missing, Cause::Alone),
    ] {
        let found = Circumstances { namespace: Found(&live), has_lost_owners: Some(false), helm_record, is_release_gone: true };
        assert_eq!(Cause::of(secret, &found), expected, "{case}");
    }
}
