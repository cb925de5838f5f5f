//! What a teardown's plan says about Kustomizations and parent charts, and their other objects.

use std::collections::HashMap;

use helmfence_core::ordering::{Plan, Problem, hazards};

use super::kustomizations::PrunePlan;
use super::namespace::protection;
use super::run::Teardown;
use crate::cli::waves::targets::Targets;
use crate::prelude::*;

impl Teardown {
    /// The selected ones that exist, parents first.
    pub async fn plan_prunes(
        &self,
        reader: &ClusterReader<'_>,
        policy: &Policy,
        problems: &mut Vec<Problem>,
    ) -> Vec<PrunePlan> {
        let (graph, mut plans) = (&self.targets.live, Vec::new());
        for id in self.targets.selected.iter().filter(|id| id.kind == Kind::Kustomization) {
            match graph.get(id) {
                Some(object) => {
                    plans.push(PrunePlan::make(object.clone(), self.consent, reader, policy).await)
                }
                None => problems.push(hazards::missing(id)),
            }
        }
        plans.sort_by_key(|it| graph.above(&it.object.id).len());
        plans
    }

    /// An inventory decides, because an object keeps its labels when it is taken out of Git without
    /// being pruned. A parent that is in the plan is held, or goes next.
    pub fn recreations(&self, plan: &Plan) -> Vec<Problem> {
        let (targets, graph) = (&self.targets, &self.targets.live);
        let is_active = |it: &&Object| {
            !it.is_suspended() && !it.is_terminating() && !targets.selected.contains(&it.id)
        };
        let mut listed_by = HashMap::new();
        for parent in graph.objects().filter(|it| !it.is_release() && is_active(it)) {
            listed_by.extend(parent.entries().map(|id| (id, parent)));
        }
        let recreation = |object: &Object| {
            let labelled = graph.above(&object.id).first().copied().filter(is_active);
            let by = match listed_by.get(&object.id).copied().or(labelled) {
                Some(parent) if object.is_prune_refused_for(parent) => return None,
                Some(parent) => parent.id.clone(),
                None => object.kustomization().filter(|_| !targets.sees_kustomizations)?,
            };
            let is_certain = targets.sees_kustomizations || by.kind == Kind::HelmRelease;
            Some(hazards::recreation(&object.id, &by, is_certain, self.consent))
        };
        let kustomizations = self.kustomizations.iter().map(|it| &it.object);
        kustomizations.chain(self.existing(plan)).filter_map(recreation).collect()
    }

    /// Of the objects that the teardown deletes itself.
    pub async fn hazards_of_other_objects(
        &self,
        reader: &ClusterReader<'_>,
        policy: &Policy,
    ) -> Vec<Problem> {
        let (Targets { live, selected, .. }, mut problems, mut asked) =
            (&self.targets, Vec::new(), None);
        if let Some(id) = self.namespace.as_deref().map(ObjectId::of_namespace) {
            asked = Some(reader.read(&id).await.known().flatten().unwrap_or(id.into()));
        }
        let planned = &selected.iter().cloned().chain(self.unprotected_objects()).collect();
        for object in self.kustomizations.iter().flat_map(|it| &it.deletes).chain(&asked) {
            if object.id.kind == Kind::Namespace {
                let name = &object.id.name;
                problems.extend(hazards::of_namespace(name, selected, live, policy, self.consent));
            }
            problems.extend(protection(object, reader, policy, planned).await);
        }
        problems
    }
}
