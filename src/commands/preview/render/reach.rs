//! Which Kustomizations a change can reach. The others are not built.

use std::collections::{BTreeSet, HashSet};

use helmfence_core::kind::SOURCE_GROUP;
use helmfence_core::preview::resource::{CONFIG_MAP, Resource, SECRET, type_of};

use super::inputs::Inputs;
use super::request::Plan;
use super::walk::Walk;
use crate::prelude::*;

#[derive(Default)]
pub struct Reach {
    pub is_everything: bool,
    keys: HashSet<ObjectId>,
}

impl Reach {
    pub fn includes(&self, plan: &Plan) -> bool {
        self.is_everything
            || self.keys.contains(&plan.request.owner)
            || plan.inputs.as_ref().is_ok_and(|it| it.may_lead_on)
    }

    /// Takes in the Kustomizations whose files or recipes differ, and says whether any was new.
    /// Until the walks `are_complete`, one that a side lacks may yet turn up there.
    pub fn take_in_changes(&mut self, old: &Walk, new: &Walk, are_complete: bool) -> bool {
        let is_changed = |key: &&ObjectId| match (old.plans.get(key), new.plans.get(key)) {
            (Some(old), Some(new)) => old.request != new.request,
            _ => are_complete,
        };
        let before = self.keys.len();
        self.keys.extend(old.plans.keys().chain(new.plans.keys()).filter(is_changed).cloned());
        self.keys.len() > before && !self.is_everything
    }

    /// Takes in what complete walks show to matter, and says whether there was any.
    pub fn widen(&mut self, old: &Walk, new: &Walk, policy: &Policy) -> bool {
        if self.is_everything {
            return false;
        }
        if self.take_in_changes(old, new, true) {
            return true;
        }
        let before = self.keys.len();
        let (olds, news) = (old.objects(), new.objects());
        let all = || olds.values().chain(news.values());
        let is_on_one_side =
            |it: &Resource| olds.contains_key(&it.key) != news.contains_key(&it.key);
        // Whatever goes can take the objects of any other Kustomization along, or be claimed by them.
        self.is_everything = all().any(|it| {
            is_on_one_side(it) && (it.is_at_stake(policy) || RECONCILED.contains(&it.key.kind))
        });
        if self.is_everything {
            return true;
        }

        let sources =
            old.tree.nodes.values().chain(new.tree.nodes.values()).map(|it| it.definition.source());
        let is_unbuilt =
            |it: &Resource| new.plans.get(&it.key).is_some_and(|plan| !self.includes(plan));
        let references = all().filter(|it| !is_unbuilt(it)).flat_map(|it| it.references());
        let needed = references
            .chain(sources)
            .filter(|id| !(olds.contains_key(id) && news.contains_key(id)));
        let changed = all().filter(|it| {
            let differs =
                olds.get(&it.key).map(|it| &it.body) != news.get(&it.key).map(|it| &it.body);
            // A HelmChart may change with its files or its repository.
            it.key.kind == Kind::HelmChart
                || (differs
                    && (it.key.kind.group() == SOURCE_GROUP
                        || [CONFIG_MAP, SECRET].contains(&type_of(&it.key))))
        });
        let (needed, changed) =
            (BTreeSet::from_iter(needed), BTreeSet::from_iter(changed.map(|it| &it.key)));
        for (key, plan) in &new.plans {
            let Some(inputs) = plan.inputs.as_ref().ok().filter(|_| !self.includes(plan)) else {
                continue;
            };
            let spec = plan.request.spec.to_string();
            let may_define = |id: &ObjectId| {
                (id.kind.group().is_empty() || inputs.has(&format!("{SOURCE_GROUP}/v1")))
                    && may_name(inputs, &spec, id)
            };
            let may_use = |id: &&ObjectId| inputs.has("Helm") && may_name(inputs, &spec, id);
            if needed.iter().any(may_define) || changed.iter().any(may_use) {
                self.keys.insert(key.clone());
            }
        }
        self.keys.len() > before
    }
}

/// Whether the object's kind and name can occur in what is built of these files with that spec.
fn may_name(inputs: &Inputs, spec: &str, id: &ObjectId) -> bool {
    // Without its first letter, the kind also matches `configMapGenerator`.
    let kind = id.kind.name().get(1..).unwrap_or_default();
    let is_spelt = |text: &str| {
        let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"-.".contains(c));
        text.contains(&id.name) && words.any(|it| it == id.name)
    };
    let is_composed = |text: &str| {
        let has_variable = || text.lines().any(|it| it.contains("name") && it.contains("${"));
        ["namePrefix", "nameSuffix", "replacements"].iter().any(|it| text.contains(it))
            || (text.contains(kind) && has_variable())
    };
    let has_name = |text: &str| is_spelt(text) || is_composed(text);
    (spec.contains(kind) || inputs.has(kind)) && (has_name(spec) || inputs.any(has_name))
}
