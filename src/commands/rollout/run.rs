//! Applies and resumes releases, dependencies first.

use std::collections::BTreeMap;

use anyhow::anyhow;
use helmfence_cluster::actions::resume::{self, Outcome, Share};
use helmfence_core::flux::substitution::Substituted;
use helmfence_core::forecast::{self, forecast};
use helmfence_core::ordering::{Direction, Plan, Problem, ProblemKind, Progress, Steps, readiness};

use super::apply;
use crate::cli::waves::event::{Event, Subject, Summary};
use crate::cli::waves::run::Run;
use crate::cli::waves::targets::Targets;
use crate::prelude::*;

pub struct Rollout<'a> {
    pub targets: Targets,
    pub args: &'a super::Args,
}

impl Rollout<'_> {
    /// Releases without the hold are in the plan too. That is how a rerun knows to wait for those
    /// that the last run resumed.
    pub async fn plan(&self, writer: &Writer, steps: Option<&Steps>) -> Result<Plan> {
        let mut plan = self.targets.plan(&writer.cluster, steps, Direction::Rollout).await?;
        let mut problems: Vec<_> = plan.releases().filter_map(|id| self.obstacle(id)).collect();

        let live = || plan.releases().filter_map(|id| self.targets.live.get(id));
        for release in live() {
            problems.extend(self.reinstall(writer, release).await);
        }
        problems.extend(live().filter_map(already_failing));
        for (id, dependencies) in outside_dependencies(&plan) {
            let (names, verb) =
                (some_of(&dependencies), if dependencies.len() == 1 { "is" } else { "are" });
            let words = format!("waits until {names} {verb} Ready, which {verb} not selected.");
            problems.push(ProblemKind::OutsideDependency.about(id, words));
        }
        problems.extend(self.held_kustomizations());
        let manual = plan.waves.iter().filter(|wave| wave.limit == Some(0));
        problems.extend(manual.filter_map(|wave| wave.step).dedup().map(|step| {
            let message = format!("Step {step} has maxUpdate 0, which allows no update.");
            ProblemKind::ManualStep.saying(message).in_step(step).refusing("Raise or remove it.")
        }));
        if let Some(hold) = &self.args.hold
            && !live().any(|it| has(it, hold))
        {
            let message = format!("No selected release has the hold {hold}.");
            problems.push(ProblemKind::HoldNotFound.saying(message));
        }
        plan.problems.append(&mut problems);
        Ok(plan)
    }

    /// A manifest is merged with what others have set, so its own spec is only a guess at the result.
    /// The release is looked at again before its hold is given up.
    async fn reinstall(&self, writer: &Writer, release: &Object) -> Option<Problem> {
        let hold = self.args.hold.as_deref().filter(|hold| has(release, hold));
        let manifest = self.targets.selection.manifest(&release.id).map(|it| &it.release);
        let wanted = manifest.or(hold.and(Some(release)))?;
        let state = ClusterReader::new(&writer.cluster).chart(release, wanted).await;
        let forecast = forecast(release, forecast::Event::Update(wanted), &writer.policy, &state);
        let would = if forecast.outcome.reinstall()?.is_certain() { "would" } else { "may" };
        let words = format!("{would} be reinstalled. {}", forecast.pending_reinstall(release)?);
        let problem = ProblemKind::Reinstall.about(&release.id, words);
        if wanted.protect_label() != Some(false)
            && writer.reader().protects(release, &writer.policy).await
        {
            return Some(
                problem.refusing(format!("It is protected. {}", advice::unprotect(&release.id))),
            );
        }
        let remedy = match advice::change_back(release) {
            Some(advice) => format!("Pass --reinstall to accept that. {advice}"),
            None => "Change it back, or pass --reinstall to accept that.".to_owned(),
        };
        Some(problem.refusing_unless(self.args.reinstall || manifest.is_some(), remedy))
    }

    fn held_kustomizations(&self) -> Option<Problem> {
        let (hold, all) = (self.args.hold.as_deref()?, self.targets.live.objects());
        let held =
            Vec::from_iter(all.filter(|it| !it.is_release() && has(it, hold)).map(|it| &it.id));
        let command =
            format!("helmfence resume -A --kind=kustomization --hold={}", shell_word(hold));
        let message = format!(
            "A rollout leaves the hold on Kustomizations: {}. Afterwards, run: {command}",
            some_of(&held)
        );
        (!held.is_empty()).then(|| ProblemKind::AlsoHeld.saying(message))
    }

    fn obstacle(&self, id: &ObjectId) -> Option<Problem> {
        let manifest = self.targets.selection.manifest(id);
        let sets_suspend = manifest.is_some_and(|it| it.release.spec.suspend.is_some());
        let (kind, words) = match self.targets.live.get(id) {
            Some(release) if release.is_terminating() => (
                ProblemKind::Terminating,
                "is being deleted, so the rollout will stop at its wave.",
            ),
            Some(release) if release.is_suspended() && !sets_suspend => {
                let own = self.args.hold.as_deref().map(Hold::manager_of);
                let words = format!(
                    "is suspended by {}, so its wave will wait for somebody else to resume it.",
                    release.describe_holders()
                );
                let is_last = own.is_some() && release.sole_holder() == own.as_deref();
                return (!is_last).then(|| ProblemKind::AlsoHeld.about(id, words));
            }
            None if manifest.is_none() => {
                (ProblemKind::Missing, "does not exist, so its wave will wait for it.")
            }
            _ => return None,
        };
        Some(kind.about(id, words))
    }

    /// Whether every release is Ready.
    pub async fn run(&self, run: Run<'_>, plan: &Plan, summary: &mut Summary) -> bool {
        let outside = outside_dependencies(plan);
        let advance = async |id: &ObjectId| {
            self.advance(run, id, outside.get(id).map_or(&[], Vec::as_slice)).await
        };
        run.waves(plan, summary, async |wave, summary| run.each(wave, summary, &advance).await)
            .await
    }

    async fn give_up(&self, run: Run<'_>, id: &ObjectId, hold: &str) -> Result<()> {
        let release = run.writer.cluster.read(id).await?;
        let Some(release) = release.filter(|release| has(release, hold)) else { return Ok(()) };
        match resume::run(run.writer, &release, &Share::Hold(hold.to_owned()), self.args.reinstall)
            .await?
        {
            Outcome::Kept(_, pending) => {
                bail!(
                    "it stays held. {} Change it back, or pass --reinstall to accept that.",
                    clean(&pending)
                )
            }
            // One that is being deleted keeps the hold, and the wait that follows says so.
            Outcome::Done(after, _) if !has(&after, hold) => {
                let (still_suspended, hold) = (after.is_suspended(), hold.to_owned());
                (run.emit)(Event::Resumed { release: after.id, hold, still_suspended });
            }
            Outcome::Done(..) | Outcome::Gone => {}
        }
        Ok(())
    }

    async fn advance(&self, run: Run<'_>, id: &ObjectId, outside: &[&ObjectId]) -> Result<()> {
        let mut wait = run.wait(Subject::Release(id.clone()));
        for dependency in outside {
            ensure!(dependency.is_well_formed(), "it needs {dependency}, which cannot exist");
            let needs = |words| format!("needs {dependency}, which {words}");
            let is_ready = |release: Option<&Object>| match readiness(release, str::to_owned) {
                Progress::Done => Progress::Done,
                Progress::Waiting(words) => Progress::Waiting(needs(words)),
                Progress::Stuck(words) => Progress::Stuck(needs(words)),
            };
            wait.until(dependency, is_ready).await?;
        }
        let mut substituted = Substituted::default();
        if let Some(manifest) = self.targets.selection.manifest(id) {
            let applied =
                apply::run(run.writer, manifest, self.args.force_conflicts, &mut substituted);
            let warnings =
                applied.await.map_err(|error| anyhow!(substituted.hide(&format!("{error:#}"))))?;
            (run.emit)(Event::Applied {
                release: id.clone(),
                substitutions: manifest.substitutions.len(),
                warnings: warnings.iter().map(|warning| substituted.hide(warning)).collect(),
            });
        }
        if let Some(hold) = &self.args.hold {
            self.give_up(run, id, hold).await?;
        }
        wait.until(id, |release| readiness(release, |message| substituted.hide(message))).await?;
        (run.emit)(Event::Ready { release: id.clone() });
        Ok(())
    }
}

fn outside_dependencies(plan: &Plan) -> BTreeMap<&ObjectId, Vec<&ObjectId>> {
    let mut outside = BTreeMap::<_, Vec<_>>::new();
    plan.outside_dependencies().for_each(|(id, it)| outside.entry(id).or_default().push(it));
    outside
}

fn already_failing(release: &Object) -> Option<Problem> {
    let failure = release
        .failure()
        .filter(|it| it.reason != "DependencyNotReady" && !release.is_terminating())?;
    // Flux's message can quote what an earlier run substituted.
    let words = format!(
        "is already failing ({}). Unless this fixes it, the rollout stops there, or with --keep-going leaves out what needs it.",
        failure.reason
    );
    Some(ProblemKind::AlreadyFailing.about(&release.id, words))
}

fn has(release: &Object, hold: &str) -> bool {
    release.holds().any(|held| held.name == hold)
}
