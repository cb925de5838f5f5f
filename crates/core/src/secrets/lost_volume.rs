//! Which Secrets a volume may need. Nothing says which password opens which disk, so this goes by
//! place and time.

use serde_json::Value;

use crate::prelude::*;
use crate::volumes::{Volume, marks};

/// Where a volume's Secrets can be.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reach {
    /// That of its claim, and of the claim that it had or is reserved for.
    pub namespaces: Vec<String>,
    /// Those that it names itself, such as an encryption key, each with its namespace.
    pub secrets: Vec<(String, String)>,
}

impl Reach {
    pub fn of(volume: &Volume) -> Self {
        let saved = marks::saved_claim(volume).map(|claim| claim.namespace);
        let namespaces = volume.claim_id().map(|id| id.namespace).into_iter().chain(saved);
        Self { namespaces: namespaces.dedup().collect(), secrets: named_secrets(volume) }
    }

    pub fn covers(&self, namespace: &str, name: &str) -> bool {
        self.namespaces.iter().any(|it| it == namespace)
            || self.secrets.iter().any(|it| it.0 == namespace && it.1 == name)
    }
}

/// Every kind of source calls them `secretRef` or `...SecretRef`.
fn named_secrets(volume: &Volume) -> Vec<(String, String)> {
    let Ok(Value::Object(spec)) = serde_json::to_value(&volume.spec) else { return Vec::new() };
    let fields = spec.values().filter_map(Value::as_object).flatten();
    let references = fields.filter(|(key, _)| *key == "secretRef" || key.ends_with("SecretRef"));
    let named = |it: &Value| Some((it["namespace"].as_str()?.into(), it["name"].as_str()?.into()));
    references.filter_map(|(_, reference)| named(reference)).unique().collect()
}

/// A volume that has lost its claim, and whose disk is still there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LostVolume {
    pub reach: Reach,
    created_at: Option<Timestamp>,
    lost_at: Option<Timestamp>,
}

impl LostVolume {
    /// Also one that somebody else has retained: its disk needs its key all the same.
    pub fn of(volume: &Volume) -> Option<Self> {
        let is_lost = marks::is_kept(volume)
            || marks::reservation(volume).is_some()
            || volume.phase() == "Released";
        if !is_lost || volume.is_erased_on_release() {
            return None;
        }
        let released_at = || Some(volume.status.as_ref()?.last_phase_transition_time.as_ref()?.0);
        let lost_at = match marks::saved_claim(volume) {
            Some(claim) => claim.deleted_at,
            None => released_at(),
        };
        Some(Self { reach: Reach::of(volume), created_at: volume.created(), lost_at })
    }

    /// Whether the Secret existed while the volume was in use. A time that is not known counts.
    pub(super) fn may_need(
        &self,
        namespace: &str,
        name: &str,
        created_at: Option<Timestamp>,
        deleted_at: Timestamp,
    ) -> bool {
        let went_before = self.created_at.is_some_and(|start| deleted_at < start);
        let came_after = self.lost_at.zip(created_at).is_some_and(|(end, created)| created > end);
        !went_before && !came_after && self.reach.covers(namespace, name)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::secrets::fixture::*;

    #[test]
    fn a_volume_needs_what_existed_in_its_reach_while_it_was_in_use() {
        // In use from 48 hours ago until now.
        let volume = LostVolume::of(&released("apps")).unwrap();
        for (namespace, name, created, deleted, expected) in [
            ("apps", "db", -50, 0, true),
            ("apps", "db", -50, -40, true),
            ("apps", "db", -1, 100, true),
            ("apps", "db", -60, -50, false),
            ("apps", "db", 1, 2, false),
            ("storage", "key", -50, 0, true),
            ("storage", "db", -50, 0, false),
        ] {
            let needs = volume.may_need(namespace, name, Some(hours(created)), hours(deleted));
            assert_eq!(needs, expected, "{namespace}/{name} {created} {deleted}");
        }
    }

    #[test]
    fn a_volume_that_is_in_use_or_is_being_erased_is_not_lost() {
        for (phase, policy, labels, expected) in [
            ("Released", "Retain", json!({}), true),
            ("Released", "Delete", json!({}), false),
            ("Bound", "Retain", json!({}), false),
            ("Bound", "Retain", json!({marks::KEPT_LABEL: "true"}), true),
        ] {
            let volume = typed(json!({
                "metadata": {"labels": labels},
                "spec": {"persistentVolumeReclaimPolicy": policy},
                "status": {"phase": phase},
            }));
            assert_eq!(LostVolume::of(&volume).is_some(), expected, "{phase} {policy} {labels}");
        }
    }
}
