//! Holds Flux during a restore, so that it creates nothing again too early.

use helmfence_cluster::actions::idle::{self, Idle};
use helmfence_core::flux::HoldNote;
use helmfence_core::restore::{HOLD, Plan, Snapshot};
use helmfence_core::steps::holds;
use helmfence_core::volumes::RESERVATION_TIME;

use super::Session;
use super::job::Wanted;
use crate::cli::progress::Progress;
use crate::prelude::*;

/// The releases and Kustomizations of one job, parents first, as they were when it was planned.
#[derive(Default)]
pub struct Holds {
    pub objects: Vec<Object>,
    /// The reason of each hold, by which a rerun finds it.
    command: String,
}

/// The command that has this object held, if one has.
fn held_by(object: &Object) -> Option<String> {
    let reason = object.holds().find(|hold| hold.name == HOLD)?.note.reason;
    reason.filter(|reason| reason.starts_with("helmfence "))
}

/// `restore -n NS` finishes every `restore` of its namespace.
fn finishes(own: &str, other: &str) -> bool {
    let covered = own.strip_prefix("helmfence restore").filter(|rest| rest.starts_with(" -n "));
    own == other
        || covered.is_some_and(|it| other.starts_with("helmfence restore") && other.ends_with(it))
}

impl Holds {
    /// Those that an earlier run of the command has left.
    pub async fn left_by(session: &Session, command: &str) -> Result<Vec<Object>> {
        let mut left = Vec::new();
        let is_its =
            |it: Object| held_by(&it).is_some_and(|by| finishes(command, &by)).then_some(it);
        for kind in RECONCILED {
            for namespace in [None, Some(&*session.namespace)] {
                match session.cluster.select(kind, &Scope::namespace(namespace), is_its).await {
                    Err(error) if error.is_forbidden() => continue,
                    listed => left.extend(listed?),
                }
                break;
            }
        }
        Ok(left)
    }

    pub async fn find(
        session: &Session,
        wanted: &Wanted,
        plan: &Plan,
        seen: &Snapshot,
    ) -> Result<Self> {
        let mut objects = Self::left_by(session, &plan.command).await?;
        let touches_more_than_claims = !plan.secrets.is_empty() || !plan.objects.is_empty();
        let mut next = Vec::from_iter(seen.objects.iter().filter_map(Object::parent));
        if wanted.is_for_application || touches_more_than_claims {
            next.extend(
                wanted.applications.iter().filter(|id| id.kind != Kind::Namespace).cloned(),
            );
        }
        while let Some(id) = next.pop() {
            let is_known = objects.iter().any(|it| it.id == id) || plan.objects.contains(&id);
            let Some(object) = session.cluster.read(&id).await?.filter(|_| !is_known) else {
                continue;
            };
            // The Kustomization that applies it is far enough up.
            next.extend(object.parent().filter(|_| id.kind != Kind::Kustomization));
            if !RECONCILED.contains(&id.kind) {
                continue;
            }
            if object.is_terminating() {
                bail!("{id:#} is being deleted\n{}", advice::explain(&id));
            }
            // Taking it and giving it up would end somebody's own hold.
            if held_by(&object).is_none() && object.holds().any(|hold| hold.name == HOLD) {
                bail!(
                    "{id:#} has a hold named {HOLD} that no restore has taken\nWhen its holder is done: helmfence resume {} --hold {HOLD}",
                    id.as_own_arguments()
                );
            }
            if let Some(other) = held_by(&object).filter(|other| !finishes(&plan.command, other)) {
                bail!(
                    "{id:#} is held by another restore\nIf that is not running, finish it first: {}",
                    clean(&other)
                );
            }
            objects.push(object);
        }
        objects.sort_by_key(Object::is_release);
        Ok(Self { objects, command: plan.command.clone() })
    }

    /// Whether an earlier run took them.
    pub fn are_from_earlier_run(&self) -> bool {
        self.objects.iter().any(|object| held_by(object).is_some())
    }

    /// Whether one of them creates the object when it is missing.
    pub fn applies(&self, id: &ObjectId) -> bool {
        self.objects
            .iter()
            .any(|held| held.status.inventory.as_ref().is_some_and(|it| it.lists(id)))
    }

    pub fn check_comes_back(&self, object: &Object) -> Result<()> {
        let id = &object.id;
        let applier = object.applying_kustomization().or(object.installed_by());
        let applier = self.objects.iter().find(|held| Some(&held.id) == applier.as_ref());
        let is_listed = |it: &&Object| it.status.inventory.as_ref().is_none_or(|it| it.lists(id));
        let Some(applier) = applier
            .filter(is_listed)
            .filter(|applier| !object.is_prune_refused_for(applier) && !object.is_skipped())
        else {
            bail!(
                "{id:#} would have to be deleted, and Flux would not create it again\n\
                 Save its manifest, delete it, run this again, and then create it."
            );
        };
        let own = Hold::manager_of(HOLD);
        if applier.is_suspended() && applier.holders() != [&*own].into() {
            bail!(
                "{id:#} would have to be deleted, and {:#} would not create it again while it is suspended by {}",
                applier.id,
                applier.describe_holders()
            );
        }
        Ok(())
    }

    /// Returns when Flux has stopped working on each.
    pub async fn take(&self, writer: &Writer, progress: &mut Progress) -> Result<()> {
        let now = Timestamp::now().round(jiff::Unit::Second)?;
        let note = HoldNote {
            reason: Some(self.command.clone()),
            by: Some(writer.user.clone()),
            since: Some(now),
            until: now.checked_add(RESERVATION_TIME).ok(),
            joined: Vec::new(),
        };
        for object in &self.objects {
            let take =
                |it: &Object| Ok(holds::take(it, HOLD, &note).filter(|_| !it.is_terminating()));
            let Some(held) = writer.converge(object.clone(), take).await? else { continue };
            if let Some(running) = held.running() {
                progress.say(format!("Flux to end its {} of {:#}", running.action, held.id));
            }
            if let Idle::TimedOut(_) = idle::wait(writer, held, progress.time_left()).await? {
                bail!(
                    "the time ran out while Flux was at work on {:#}. Run this again to go on",
                    object.id
                );
            }
        }
        Ok(())
    }

    /// Children first. With a token, the write that resumes a release also forces an upgrade: an
    /// ordinary reconcile would come first otherwise, and a request to a suspended release is lost.
    pub async fn end(&self, writer: &Writer, force: Option<&str>) -> Result<()> {
        let manager = Hold::manager_of(HOLD);
        for object in self.objects.iter().rev() {
            let Some(held) = writer.read_again(object).await? else { continue };
            let state = writer.reader().chart(&held, &held).await;
            if let Some(pending) =
                holds::reinstall_on_resume(&held, &manager, &writer.policy, &state)
            {
                bail!(
                    "{:#} stays held. {}\n{}",
                    held.id,
                    clean(&pending),
                    advice::explain(&held.id)
                );
            }
            let give_up = |it: &Object| {
                let Some(mut edit) = holds::give_up(it, HOLD) else { return Ok(None) };
                for key in
                    ["requestedAt", "forceAt"].iter().filter(|_| it.is_release() && force.is_some())
                {
                    edit.wanted.set_annotation(&format!("reconcile.fluxcd.io/{key}"), force);
                }
                Ok(Some(edit))
            };
            writer.converge(held, give_up).await?;
        }
        Ok(())
    }
}
