//! Reads policy files, and lays one over another.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use serde::{Deserialize, Deserializer};

use super::{
    FenceSuspensions, KeepVolumes, Level, ManagedFence, Mode, Policy, Protect, ServiceAccount,
    StatefulKind, UserPattern,
};
use crate::prelude::*;
use crate::yaml;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Profile {
    #[default]
    Flux,
    Cozystack,
}

#[derive(Debug, thiserror::Error)]
pub enum PolicyError {
    #[error(transparent)]
    Syntax(#[from] yaml::Error),
    #[error("it is empty; for the profile as it is, write {{}} in it")]
    Empty,
    #[error("rules.{id}: no such rule; the rules are {known}")]
    UnknownRule { id: String, known: String },
    #[error("helmControllers: name at least one account, or helmfence would always stand down")]
    NoHelmController,
    #[error("fences[{index}]: {cause}")]
    Fence { index: usize, cause: &'static str },
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct PolicyFile {
    mode: Option<Mode>,
    helm_controllers: Option<Vec<ServiceAccount>>,
    fences: Option<Vec<ManagedFence>>,
    exempt: Option<Vec<UserPattern>>,
    never_refused: Option<Vec<UserPattern>>,
    fence_suspensions: Option<FenceSuspensions>,
    #[serde(deserialize_with = "optional_duration")]
    evict_unreachable_after: Option<Duration>,
    protect: Option<Protect>,
    stateful_kinds: Option<Vec<StatefulKind>>,
    keep_volumes: Option<KeepVolumesFile>,
    gke_autopilot: Option<bool>,
    rules: Option<BTreeMap<String, Level>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct KeepVolumesFile {
    #[serde(deserialize_with = "optional_duration")]
    at_least: Option<Duration>,
    #[serde(deserialize_with = "optional_duration")]
    at_most: Option<Duration>,
    except_classes: Option<Vec<String>>,
    scratch_owners: Option<Vec<String>>,
}

impl Policy {
    pub fn of(profile: Profile) -> Self {
        let text = match profile {
            Profile::Flux => include_str!("../../profiles/flux.yaml"),
            Profile::Cozystack => include_str!("../../profiles/cozystack.yaml"),
        };
        let empty = Self { namespace: crate::chart::NAMESPACE.to_owned(), ..Self::default() };
        empty.overlaid(text, &[]).expect("a test reads each built-in profile")
    }

    /// This policy with a file on top: lists replace, and `rules` and `keepVolumes` merge by key.
    pub fn overlaid(mut self, text: &str, known_rules: &[&str]) -> Result<Self, PolicyError> {
        let file = yaml::parse::<PolicyFile>(text)?.ok_or(PolicyError::Empty)?;
        self.mode = file.mode.unwrap_or(self.mode);
        self.helm_controllers = file.helm_controllers.unwrap_or(self.helm_controllers);
        self.fences = file.fences.unwrap_or(self.fences);
        self.exempt = file.exempt.unwrap_or(self.exempt);
        self.never_refused = file.never_refused.unwrap_or(self.never_refused);
        self.fence_suspensions = file.fence_suspensions.unwrap_or(self.fence_suspensions);
        self.evict_unreachable_after =
            file.evict_unreachable_after.or(self.evict_unreachable_after);
        self.protect = file.protect.unwrap_or(self.protect);
        self.stateful_kinds = file.stateful_kinds.unwrap_or(self.stateful_kinds);
        let (given, volumes) = (file.keep_volumes.unwrap_or_default(), self.keep_volumes);
        self.keep_volumes = KeepVolumes {
            at_least: given.at_least.unwrap_or(volumes.at_least),
            at_most: given.at_most.unwrap_or(volumes.at_most),
            except_classes: given.except_classes.unwrap_or(volumes.except_classes),
            scratch_owners: given.scratch_owners.unwrap_or(volumes.scratch_owners),
        };
        self.gke_autopilot = file.gke_autopilot.unwrap_or(self.gke_autopilot);
        self.rules.extend(file.rules.unwrap_or_default());
        self.validate(known_rules)?;
        Ok(self)
    }

    fn validate(&self, known_rules: &[&str]) -> Result<(), PolicyError> {
        if let Some(id) = self.rules.keys().find(|id| !known_rules.contains(&id.as_str())) {
            return Err(PolicyError::UnknownRule { id: id.clone(), known: known_rules.join(", ") });
        }
        if self.helm_controllers.is_empty() {
            return Err(PolicyError::NoHelmController);
        }
        for (index, fence) in self.fences.iter().enumerate() {
            let cause = if fence.finalizer.is_empty() || fence.manager.is_empty() {
                "finalizer and manager cannot be empty"
            } else if [FLUX_FINALIZER, OWN_FENCE].contains(&fence.finalizer.as_str()) {
                "that finalizer belongs to Flux or helmfence, and is no managed fence"
            } else if self.fences[..index].iter().any(|other| other.finalizer == fence.finalizer) {
                "that finalizer is listed twice"
            } else {
                continue;
            };
            return Err(PolicyError::Fence { index, cause });
        }
        Ok(())
    }
}

/// Reads a duration such as `90s`, `1h30m` or `7d`, for policies and flags alike.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    text.parse::<Span>()
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
        .and_then(Duration::try_from)
        .map_err(|_| format!("{text:?} is not a duration such as 90s, 5m, 1h30m or 7d"))
}

fn optional_duration<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    let text = Option::<String>::deserialize(from)?;
    text.as_deref().map(parse_duration).transpose().map_err(serde::de::Error::custom)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn overlaid(text: &str) -> Result<Policy, PolicyError> {
        Policy::of(Profile::Flux).overlaid(text, &["orphaned", "hold-lifted"])
    }

    #[test]
    fn the_profiles_differ_in_their_accounts() {
        let (flux, cozystack) = (Policy::of(Profile::Flux), Policy::of(Profile::Cozystack));
        assert!(flux.is_helm_controller("system:serviceaccount:flux-system:helm-controller"));
        assert!(cozystack.is_helm_controller("system:serviceaccount:cozy-fluxcd:flux"));
        let clean_up = "system:serviceaccount:tenant-a:db-cleanup";
        assert!(cozystack.is_exempt(clean_up) && !flux.is_exempt(clean_up));
        assert!(!cozystack.is_exempt("system:serviceaccount:tenant-a:db-cleanup-2"));
        assert_eq!(flux.fences, cozystack.fences);
    }

    #[test]
    fn lists_replace_and_rules_merge() {
        let first = overlaid("exempt: [a]\nrules: {orphaned: off}").unwrap();
        let policy = first
            .overlaid("exempt: [b]\nrules: {hold-lifted: warn}", &["orphaned", "hold-lifted"])
            .unwrap();
        assert!(policy.is_exempt("b") && !policy.is_exempt("a"));
        assert_eq!(Vec::from_iter(policy.rules.into_values()), [Level::Warn, Level::Off]);
        assert_eq!(policy.fences.len(), 1);
    }

    #[test]
    fn a_file_as_people_save_it_reads_like_a_clean_one() {
        for text in [
            "mode: observe\nevictUnreachableAfter: 5m",
            "\u{feff}---\r\n# a trial\r\n\r\nmode: observe # for now\r\nevictUnreachableAfter: 300s\r\n",
            "mode: observe\nevictUnreachableAfter: 5m\nrules:\n---\n",
            r#"{"mode": "observe", "evictUnreachableAfter": "5m"}"#,
        ] {
            let policy = overlaid(text).unwrap();
            assert_eq!(policy.mode, Mode::Observe, "{text}");
            assert_eq!(policy.evict_unreachable_after, Some(Duration::from_secs(300)));
        }
        assert!(matches!(overlaid("# nothing yet\n"), Err(PolicyError::Empty)));
    }

    #[test]
    fn a_bad_policy_names_the_place_and_the_cause() {
        for (text, expected) in [
            ("mode: enforce\nexmpt: []", ["exmpt", "line 2"]),
            ("mode: audit", ["audit", "line 1"]),
            ("rules:\n  orphand: off", ["rules.orphand", "orphaned"]),
            ("rules:\n  orphaned: block", ["block", "line 2"]),
            ("helmControllers: [helm-controller]", ["NAMESPACE:NAME", "line 1"]),
            ("helmControllers: []", ["helmControllers", "at least one"]),
            ("\nevictUnreachableAfter: 300", ["such as 90s", "line 2"]),
            ("fences: [{finalizer: finalizers.fluxcd.io, manager: m}]", ["fences[0]", "Flux"]),
        ] {
            let message = overlaid(text).unwrap_err().to_string();
            assert!(expected.iter().all(|part| message.contains(part)), "{text}: {message}");
        }
    }
}
