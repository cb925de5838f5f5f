//! Deletes releases, dependents first.

use std::collections::{BTreeMap, HashSet};

use helmfence_cluster::actions::uninstall::{self, Outcome};
use helmfence_cluster::actions::{self, Refusal, abandon};
use helmfence_core::forecast;
use helmfence_core::graph::Loss;
use helmfence_core::ordering::hazards::{self, Consent};
use helmfence_core::ordering::{
    Direction, Plan, Problem, ProblemKind, Steps, Wave, with_descendants,
};
use helmfence_core::steps::Action;

use super::kustomizations::PrunePlan;
use crate::cli::waves::event::{Deletion, Event, KustomizationPlan, Subject, Summary};
use crate::cli::waves::run::Run;
use crate::cli::waves::targets::{Selection, Targets};
use crate::cli::waves::wait::Wait;
use crate::prelude::*;

const ABANDON_REASON: &str = "helmfence teardown --suspended=abandon";

pub struct Teardown {
    pub targets: Targets,
    pub consent: Consent,
    /// To delete after the last wave.
    pub namespace: Option<String>,
    /// What is to be done with each release that exists.
    confirmed: BTreeMap<ObjectId, actions::Plan>,
    /// Parents first.
    pub kustomizations: Vec<PrunePlan>,
}

impl Teardown {
    pub fn new(targets: Targets, consent: Consent, namespace: Option<String>) -> Self {
        Self { targets, consent, namespace, confirmed: BTreeMap::new(), kustomizations: Vec::new() }
    }

    /// It also fixes what the run will be checked against.
    pub async fn plan(&mut self, writer: &Writer, steps: Option<&Steps>) -> Result<Plan> {
        let (cluster, mut selected) = (&writer.cluster, self.targets.selected.clone());
        let is_by_name = !matches!(self.targets.selection, Selection::Scope(_));
        let mut problems =
            with_descendants(&mut selected, is_by_name, &self.targets.live, self.consent);
        self.targets.selected = selected;
        let mut plan = self.targets.plan(cluster, steps, Direction::Teardown).await?.reversed();
        let reader = writer.reader();
        self.confirmed = self.decide(writer, &plan, &reader).await;
        self.kustomizations = self.plan_prunes(&reader, &writer.policy, &mut problems).await;
        let Self { targets, consent, .. } = &*self;
        let is_unreadable = |it: &&mut Problem| it.kind == ProblemKind::UnreadableDependency;
        for problem in plan.problems.iter_mut().filter(is_unreadable) {
            let remedy = "Pass --ignore-dependents to accept that.";
            *problem = problem.clone().refusing_unless(consent.ignore_dependents, remedy);
        }
        problems.extend(hazards::of_plan(&plan, &targets.live, *consent));
        problems.extend(self.confirmed.values().filter_map(|it| problem_of(it, &writer.policy)));
        problems.extend(
            self.kustomizations.iter().flat_map(|it| it.problems(*consent, &writer.policy)),
        );
        problems.extend(self.recreations(&plan));
        problems.extend(self.hazards_of_other_objects(&reader, &writer.policy).await);
        if targets.is_limited && self.has_work(&plan) {
            problems.push(hazards::partial_view(*consent));
        }
        plan.problems.append(&mut problems);
        Ok(plan)
    }

    /// The planned releases that exist.
    pub fn existing<'a>(&'a self, plan: &'a Plan) -> impl Iterator<Item = &'a Object> {
        plan.releases().filter_map(|id| self.targets.live.get(id))
    }

    pub fn has_work(&self, plan: &Plan) -> bool {
        self.namespace.is_some()
            || !self.kustomizations.is_empty()
            || self.existing(plan).next().is_some()
    }

    /// What it deletes besides Flux's own objects, or may.
    pub fn objects_at_risk(&self) -> Vec<ObjectId> {
        let uninstalled = self.confirmed.values().filter(|it| it.terms.action == Action::Uninstall);
        let installed = uninstalled.flat_map(|it| it.objects_at_risk()).cloned();
        let applied = self.kustomization_plans().into_iter().flat_map(|it| it.deletes);
        let namespace = self.namespace.iter().map(|it| ObjectId::of_namespace(it));
        installed.chain(applied).chain(namespace).collect()
    }

    pub fn kustomization_plans(&self) -> Vec<KustomizationPlan> {
        self.kustomizations.iter().map(PrunePlan::shown).collect()
    }

    async fn decide(
        &self,
        writer: &Writer,
        plan: &Plan,
        reader: &ClusterReader<'_>,
    ) -> BTreeMap<ObjectId, actions::Plan> {
        let planned = HashSet::<_>::from_iter(plan.releases());
        let decide = async |release: &Object| {
            let action = match self.consent.abandons(release) {
                true => Action::Abandon(ABANDON_REASON.to_owned()),
                false => Action::Uninstall,
            };
            let plan = actions::Plan::make(action, release.clone(), &writer.policy, reader);
            let mut plan = plan.await.unprotecting(self.consent.unprotect, &writer.policy);
            // Those go in an earlier wave, each by its own plan.
            let is_open =
                |it: &Loss| it.protected_by.as_ref().is_none_or(|id| !planned.contains(id));
            plan.impact.iter_mut().for_each(|it| it.losses.retain(is_open));
            (release.id.clone(), plan)
        };
        concurrently(self.existing(plan), decide).await.into_iter().collect()
    }

    /// So that a teardown does not stop halfway for want of the verb.
    pub async fn require_overrides(&self, writer: &Writer, plan: &Plan) -> Result<()> {
        for release in self.existing(plan).filter(|release| release.is_suspended()) {
            writer.require_override(&release.id).await?;
        }
        Ok(())
    }

    /// Whether everything is gone.
    pub async fn run(&self, run: Run<'_>, plan: &Plan, summary: &mut Summary) -> bool {
        if !self.hold_kustomizations(run).await {
            return false;
        }
        let run_wave = async |wave: &Wave, summary: &mut Summary| {
            let reader = run.writer.reader();
            let remove = async |id: &ObjectId| {
                let outcome = self.remove(run, id, &reader).await?;
                (run.emit)(Event::Deleted { subject: Subject::Release(id.clone()), outcome });
                Ok(())
            };
            run.each(wave, summary, remove).await;
        };
        let is_finished =
            run.waves(plan, summary, run_wave).await && self.remove_kustomizations(run).await;
        match &self.namespace {
            Some(name) if is_finished => {
                run.report(Subject::Namespace(name.clone()), self.delete_namespace(run, name).await)
            }
            _ => is_finished,
        }
    }

    async fn remove(
        &self,
        run: Run<'_>,
        id: &ObjectId,
        reader: &ClusterReader<'_>,
    ) -> Result<Deletion> {
        let Some(confirmed) = self.confirmed.get(id) else {
            return match run.writer.cluster.read(id).await? {
                Some(_) => bail!("it was created after the plan was made"),
                None => Ok(Deletion::AlreadyGone),
            };
        };
        let (release, mut wait) = (&confirmed.release, run.wait(Subject::Release(id.clone())));
        let (deletion, finalizers) = if confirmed.terms.action == Action::Uninstall {
            let Some(plan) = confirmed.renew(run.writer, reader).await? else {
                return Ok(Deletion::AlreadyGone);
            };
            wait.because("waits for Flux to uninstall it".to_owned());
            let report = uninstall::run(run.writer, plan, run.timeout).await?;
            (deletion(report.outcome, release, &wait)?, report.finalizers)
        } else {
            let report = abandon::run(run.writer, confirmed.clone(), Some(run.timeout)).await?;
            (abandonment(report.outcome, release, run)?, report.finalizers)
        };
        if !finalizers.is_empty() {
            wait.until_gone(release).await?;
        }
        Ok(deletion)
    }
}

fn problem_of(plan: &actions::Plan, policy: &Policy) -> Option<Problem> {
    let id = &plan.release.id;
    if let Some(Refusal { kind, why, advice }) = plan.refusal(policy) {
        let is_own = kind == ProblemKind::Protected
            && plan.impact.iter().all(|it| it.protected().is_empty());
        let remedy =
            if is_own { "Pass --unprotect to lift that.".to_owned() } else { advice.to_string() };
        return Some(kind.about(id, why).refusing(remedy));
    }
    if plan.lifts_protection() && plan.terms.action == Action::Uninstall {
        return Some(ProblemKind::Protected.about(id, "is protected, and that will be lifted."));
    }
    let why = plan.forecast.skip(&plan.state).filter(|_| plan.terms.action == Action::Uninstall)?;
    let words = format!("will not be uninstalled, because {why}. The teardown will stop there.");
    Some(ProblemKind::UninstallSkipped.about(id, words))
}

fn abandonment(outcome: abandon::Outcome, release: &Object, run: Run) -> Result<Deletion> {
    match outcome {
        abandon::Outcome::Abandoned => Ok(Deletion::Abandoned),
        abandon::Outcome::Lost(loss) => bail!("it was to be abandoned. {loss}"),
        abandon::Outcome::StillActing => bail!(
            "Flux has not been seen to stop within {:?}, and can still remove its workloads.{}",
            run.timeout,
            abandon::remedies_while_acting(release, &run.writer.policy)
        ),
    }
}

/// Workloads that may have stayed still need their dependencies, so they stop the teardown too.
fn deletion(outcome: Outcome, release: &Object, wait: &Wait) -> Result<Deletion> {
    let (explain, orphans) =
        (advice::explain(&release.id), advice::find_orphans(&release.target()));
    let (cause, advice) = match outcome {
        Outcome::Uninstalled => return Ok(Deletion::Uninstalled),
        Outcome::NothingInstalled => return Ok(Deletion::NothingInstalled),
        Outcome::Unknown => ("it is gone, but no uninstall was seen".into(), orphans),
        Outcome::TimedOut => (wait.timed_out(), explain),
        Outcome::Failed(why) => bail!("UninstallFailed: {} {explain}", clean(&why)),
        Outcome::Incomplete(left) => {
            (format!("Flux's uninstall left {}", forecast::list(&left)), orphans)
        }
        Outcome::Skipped => ("Flux skipped the uninstall, so its workloads stay".into(), orphans),
        Outcome::StorageGone => {
            ("its Helm storage was gone, so Flux removed none of its workloads".into(), orphans)
        }
    };
    bail!("{cause}. {advice}")
}
