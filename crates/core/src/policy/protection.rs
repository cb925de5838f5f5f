//! Which objects are protected, and which releases are stateful.

use serde::{Deserialize, Serialize};

use super::Policy;
use crate::flux::ReconciledExt;
use crate::prelude::*;

/// Which HelmReleases are protected without the label.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protect {
    #[default]
    Labelled,
    Stateful,
    All,
}

/// Why an object is protected, in the words that follow "because".
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, derive_more::Display, strum::IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Protection {
    #[display("it has the label helmfence.dev/protect")]
    Labelled,
    #[display("the policy protects stateful releases")]
    Stateful,
    #[display(
        "the policy protects stateful releases, and it has no inventory to tell by (Flux 2.8 and later write one when they install or upgrade it)"
    )]
    NoInventory,
    #[display("the policy protects all releases")]
    All,
}

/// `Kind` or `Kind.group`, in any letter case.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct StatefulKind {
    kind: String,
    group: Option<String>,
}

impl TryFrom<String> for StatefulKind {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (kind, group) = text.split_once('.').map_or((&*text, None), |(it, of)| (it, Some(of)));
        let is_kind = !kind.is_empty() && kind.chars().all(|c| c.is_ascii_alphanumeric());
        if !is_kind || !group.is_none_or(crate::name::is_object) {
            return Err(format!(
                "{text:?} is neither a kind nor KIND.GROUP, such as StatefulSet.apps"
            ));
        }
        Ok(Self { kind: kind.to_owned(), group: group.map(str::to_owned) })
    }
}

impl Policy {
    pub fn protection(&self, object: &Object) -> Option<Protection> {
        if let Some(label) = object.protect_label() {
            return (label && PROTECTABLE.contains(&object.id.kind))
                .then_some(Protection::Labelled);
        }
        match self.protect {
            _ if !object.is_release() => None,
            Protect::Labelled => None,
            Protect::All => Some(Protection::All),
            Protect::Stateful if object.status.inventory.is_none() => Some(Protection::NoInventory),
            Protect::Stateful => self.is_stateful(object).then_some(Protection::Stateful),
        }
    }

    /// Whether protection stands in the way of its delete: it is live, and has something to lose.
    pub fn protects(&self, object: &Object) -> bool {
        !object.is_terminating()
            && (!object.is_release() || object.may_be_installed())
            && self.protection(object).is_some()
    }

    pub fn is_stateful(&self, release: &Object) -> bool {
        release.entries().any(|entry| self.holds_state(&entry.kind))
    }

    pub fn holds_state(&self, kind: &Kind) -> bool {
        let (name, group) = (kind.name(), kind.group());
        self.stateful_kinds.iter().any(|it| {
            it.kind.eq_ignore_ascii_case(name) && it.group.as_ref().is_none_or(|it| it == group)
        })
    }
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn the_label_beats_the_policy_and_only_releases_go_by_the_policy() {
    use super::Profile;
    use crate::object::PROTECT_LABEL; use crate::fixture::*;
    use Protection::*;

    let label = |value| installed().stateful().labelled(PROTECT_LABEL, value);
    for (policy, object, expected) in [
        ("", installed().stateful(), None),
        ("", label("true"), Some(Labelled)),
        ("", label("yes"), Some(Labelled)),
        ("", label(""), Some(Labelled)),
        ("", bare(Kind::VolumeClaim, "apps", "data").protected(), Some(Labelled)),
        ("", bare(Kind::GitRepository, "apps", "git").protected(), None),
        ("protect: all", label("FALSE"), None),
        ("protect: all", installed(), Some(All)),
        ("protect: all", kustomization("apps", &[]), None),
        ("protect: stateful", installed().stateful().without_history(), Some(Stateful)),
        ("protect: stateful", installed(), Some(NoInventory)),
        ("protect: stateful", installed().listing(&["apps_web_apps_Deployment"]), None),
        ("protect: stateful", installed().listing(&["apps_pg_postgresql.cnpg.io_Cluster"]), Some(Stateful)),
        ("protect: stateful", installed().listing(&["apps_edge_cluster.x-k8s.io_Cluster"]), None),
        ("{protect: stateful, statefulKinds: [deployment]}", installed().listing(&["apps_web_apps_Deployment"]), Some(Stateful)),
    ] {
        let found = Policy::of(Profile::Flux).overlaid(policy, &[]).unwrap().protection(&object);
        assert_eq!(found, expected, "{policy}: {:?} {:?}", object.labels, object.status.inventory);
    }
    let mistake = Policy::of(Profile::Flux).overlaid("statefulKinds: [apps/v1]", &[]).unwrap_err();
    assert!(mistake.to_string().contains("neither a kind"), "{mistake}");
}
