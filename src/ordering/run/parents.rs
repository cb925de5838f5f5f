//! What a teardown's plan says about Kustomizations and parent charts, and their other objects.

use std::collections::HashMap;

use super::Teardown;
use super::kustomizations::Doomed;
use super::namespace::protection;
use crate::cluster::Surveyor;
use crate::kinds::Kind;
use crate::object::{Object, ObjectId};
use crate::ordering::plan::{Plan, Problem, ProblemKind, hazards};
use crate::policy::Policy;
use crate::rules::advice;

impl Teardown {
    /// The selected ones that exist, parents first.
    pub(super) async fn survey_kustomizations(
        &self,
        surveyor: &Surveyor<'_>,
        problems: &mut Vec<Problem>,
    ) -> Vec<Doomed> {
        let (tree, mut doomed) = (self.survey.tree(), Vec::new());
        for id in self.survey.selected.iter().filter(|id| id.kind == Kind::Kustomization) {
            match tree.get(id) {
                Some(object) => {
                    doomed.push(Doomed::survey(object.clone(), self.consent, surveyor).await)
                }
                None => {
                    let words =
                        format!("is already gone, or was never in namespace {}.", id.namespace);
                    problems.push(Problem::about(id, ProblemKind::Missing, words));
                }
            }
        }
        doomed.sort_by_key(|it| tree.above(&it.object.id).len());
        doomed
    }

    /// An inventory decides, because an object keeps its labels when it is taken out of Git without
    /// being pruned. A parent that is in the plan is held, or goes next.
    pub(super) fn recreations(&self, plan: &Plan) -> Vec<Problem> {
        let (survey, tree) = (&self.survey, self.survey.tree());
        let is_active = |it: &&Object| {
            !it.is_suspended() && !it.is_terminating() && !survey.selected.contains(&it.id)
        };
        let mut listed_by = HashMap::new();
        for parent in survey.kustomizations.iter().flat_map(|all| all.values()).filter(is_active) {
            listed_by.extend(parent.entries().filter_map(|entry| Some((entry.id()?, parent))));
        }
        let recreation = |object: &Object| {
            let labelled = tree.above(&object.id).first().copied().filter(is_active);
            let by = match listed_by.get(&object.id).copied().or(labelled) {
                Some(parent) if object.is_prune_refused_for(parent) => return None,
                Some(parent) => parent.id.clone(),
                None => object.kustomization().filter(|_| survey.kustomizations.is_none())?,
            };
            let is_certain = survey.kustomizations.is_some() || by.kind == Kind::HelmRelease;
            Some(hazards::recreation(&object.id, &by, is_certain, self.consent))
        };
        let kustomizations = self.kustomizations.iter().map(|it| &it.object);
        kustomizations.chain(self.doomed(plan)).filter_map(recreation).collect()
    }

    /// Of the namespaces, claims and CRDs that the teardown deletes itself.
    pub(super) async fn hazards_of_other_objects(
        &self,
        plan: &Plan,
        surveyor: &Surveyor<'_>,
        policy: &Policy,
    ) -> Vec<Problem> {
        let pruned = self.kustomizations.iter().flat_map(|it| &it.deletes).filter_map(|(id, _)| {
            Some(ObjectId::new(
                Kind::of(&id.group, &id.kind)?,
                id.namespace.clone().unwrap_or_default(),
                &id.name,
            ))
        });
        let asked = self.namespace.iter().map(|name| ObjectId::new(Kind::Namespace, "", name));
        let (survey, mut problems) = (&self.survey, Vec::new());
        for id in pruned.clone().chain(asked) {
            if id.kind == Kind::Namespace {
                problems.extend(hazards::of_namespace(&id.name, plan, &survey.live, self.consent));
            }
            if [Kind::Namespace, Kind::VolumeClaim].contains(&id.kind) || id.is_flux_crd() {
                problems.extend(protection(&id, surveyor, policy, &survey.selected).await);
            }
        }
        for other in survey
            .kustomizations
            .iter()
            .flat_map(|all| all.keys())
            .filter(|id| !survey.selected.contains(id))
        {
            if pruned.clone().any(|id| id.kind == Kind::Namespace && id.name == other.namespace) {
                let words = format!(
                    "is not selected, but is in namespace {}, which would be deleted.",
                    other.namespace
                );
                let remedy = format!("Select it too, or first run: {}", advice::teardown([other]));
                problems.push(
                    Problem::about(other, ProblemKind::NamespaceInUse, words).refusing(remedy),
                );
            }
        }
        problems
    }
}
