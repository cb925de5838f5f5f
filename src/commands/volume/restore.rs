//! `helmfence volume restore` and `helmfence volume move`

use helmfence_core::loss::{Loss, Losses, LostClaim, NamespaceState, Wish, restore_command};
use helmfence_core::restore::{Plan, Request};
use helmfence_core::volumes::{Claim, Replacement, State, marks};

use super::{Common, DRY_RUN, claim_in, conclude, report};
use crate::cli::args::searched;
use crate::commands::restore::{Holds, Job, Session, Wanted, ambiguous, refuse_if_on_its_way};
use crate::prelude::*;

/// Bind a kept volume to a claim again
///
/// If a claim of that name exists, usually the empty one that a revert made, it is deleted with
/// the pods that use it, and its volume is kept too. A rerun finishes an interrupted restore.
/// To bring back a whole application, use helmfence restore.
#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("which").required(true)))]
pub struct RestoreArgs {
    /// The volume's last claim, as NAME or NAMESPACE/NAME
    #[arg(group = "which")]
    claim: Option<String>,
    /// Every volume that the namespace has lost
    #[arg(long, group = "which", conflicts_with_all = ["into", "volume"])]
    all: bool,
    /// The claim to bind it to, as NAME or NAMESPACE/NAME [default: its last one]
    #[arg(long, value_name = "CLAIM")]
    into: Option<String>,
    #[command(flatten)]
    common: Common,
}

/// Give a live claim's volume to a claim of another name or namespace
///
/// It deletes the claim and the pods that use it, and then does what restore does.
#[derive(clap::Args)]
pub struct MoveArgs {
    /// The claim that has the volume, as NAME or NAMESPACE/NAME
    claim: String,
    /// The claim to bind it to, as NAME or NAMESPACE/NAME
    #[arg(long, value_name = "CLAIM")]
    into: String,
    #[command(flatten)]
    common: Common,
}

pub async fn restore(RestoreArgs { claim, into, common, .. }: RestoreArgs) -> Result<Exit> {
    let session = common.options.connect().await?;
    let Some(claim) = claim else { return restore_all(&session).await };
    let from = common.claim_id(&claim, &session)?;
    let into = into.map_or(Ok(from.clone()), |text| claim_in(&text, &from.namespace))?;
    let it = OneClaim::read(&session, &common, from, into).await?;
    let volume = match it.earlier_run() {
        Some(EarlierRun::Finished(volume)) => return it.conclude_as_done(&volume).await,
        Some(EarlierRun::Unfinished(volume)) => volume,
        None => it.choose()?,
    };
    let mut wanted = it.wanted("restore", &volume);
    if it.from == it.into {
        it.add_its_application(&mut wanted, &volume).await?;
    }
    let job = Job::prepare(&session, wanted, &it.source, &it.target).await?;
    carry_out(&session, &job, &format!("Restore {}?", it.from)).await
}

pub async fn move_volume(MoveArgs { claim, into, common }: MoveArgs) -> Result<Exit> {
    let session = common.options.connect().await?;
    let from = common.claim_id(&claim, &session)?;
    let into = claim_in(&into, &from.namespace)?;
    if from == into {
        return Err(bad_input("--into names the same claim"));
    }
    let it = OneClaim::read(&session, &common, from, into).await?;
    let OneClaim { from, into, .. } = &it;
    let volume = match it.earlier_run() {
        Some(EarlierRun::Finished(volume)) => return it.conclude_as_done(&volume).await,
        Some(EarlierRun::Unfinished(volume)) => volume,
        None => {
            let Some(claim) = it.source.now.claims.get(&from.name) else {
                bail!(
                    "there is no bound claim {from}.\nIf it has been deleted: helmfence volume restore {from} --into {into}"
                );
            };
            let volume =
                claim.volume_name().with_context(|| format!("claim {from} has no volume yet"))?;
            ensure!(
                it.is_meant(volume),
                "claim {from} has volume {volume}, and not the one that --volume names"
            );
            volume.to_owned()
        }
    };
    let job = Job::prepare(&session, it.wanted("move", &volume), &it.source, &it.target).await?;
    carry_out(&session, &job, &format!("Move {from}?")).await
}

async fn restore_all(session: &Session) -> Result<Exit> {
    let namespace = &session.namespace;
    let command = format!("helmfence volume restore --all -n {namespace}");
    let state = session.read_kept().await?.state(namespace).await?;
    let (losses, wish) = (Losses::of(&state), Wish { is_named: true, ..Wish::default() });
    let (mut wanted, mut loss) = (Wanted::default(), Loss::default());
    for application in losses.claims.iter().map(LostClaim::application).unique() {
        let chosen = losses.choose(application, wish);
        let chosen = chosen.map_err(|it| ambiguous(it, &restore_command(application)))?;
        if !chosen.claims.is_empty() {
            wanted.applications.push(application.clone());
            loss.extend(chosen);
        }
    }
    loss.claims.iter().try_for_each(|lost| refuse_if_on_its_way(lost, &command))?;
    if loss.claims.is_empty() && Holds::left_by(session, &command).await?.is_empty() {
        let has_any = losses.claims.iter().any(|lost| lost.kept.state != State::Retained)
            || state.now.volumes.values().any(|volume| marks::restored(volume).is_some());
        ensure!(has_any, "no volume is kept in {}", searched(Some(namespace)));
        session.output.say(format!(
            "No kept volume of namespace {namespace} is a loss, so nothing was changed."
        ));
        return report(session, &[]);
    }
    let other_volumes = loss.other_claims.iter().map(|lost| lost.kept.volume.clone()).collect();
    wanted.request =
        Request { command, pairs: loss.pairs_by_name(), is_whole_set: true, other_volumes };
    wanted.add_secrets(session, &loss).await?;
    let job = Job::prepare(session, wanted, &state, &state).await?;
    carry_out(session, &job, &format!("Restore {}?", counted(job.plan.bindings.len(), "claim")))
        .await
}

/// One volume that is to change hands.
struct OneClaim<'a> {
    session: &'a Session,
    common: &'a Common,
    from: ObjectId,
    into: ObjectId,
    source: NamespaceState,
    losses: Losses,
    target: NamespaceState,
}

/// Each with its volume.
enum EarlierRun {
    Unfinished(String),
    Finished(String),
}

impl<'a> OneClaim<'a> {
    async fn read(
        session: &'a Session,
        common: &'a Common,
        from: ObjectId,
        into: ObjectId,
    ) -> Result<Self> {
        let reader = session.read_kept().await?;
        let source = reader.state(&from.namespace).await?;
        let target = match into.namespace == from.namespace {
            true => source.clone(),
            false => reader.state(&into.namespace).await?,
        };
        Ok(Self { session, common, from, into, losses: Losses::of(&source), source, target })
    }

    fn is_meant(&self, volume: &str) -> bool {
        self.common.volume.as_ref().is_none_or(|given| given == volume)
    }

    fn kept(&self) -> impl Iterator<Item = &LostClaim> {
        self.losses.claims.iter().filter(|lost| lost.saved.id() == self.from)
    }

    /// By then the claim's name may stand for an empty volume, which a rerun must not take for the data.
    fn earlier_run(&self) -> Option<EarlierRun> {
        let reserved = self.kept().map(|lost| &lost.kept).find(|kept| {
            kept.reserved_for.as_ref() == Some(&self.into) && self.is_meant(&kept.volume)
        });
        if let Some(reserved) = reserved {
            return Some(EarlierRun::Unfinished(reserved.volume.clone()));
        }
        let claim =
            self.target.now.claims.get(&self.into.name).filter(|it| !it.is_terminating())?;
        let volume = self.target.now.volume_of(claim).filter(|it| self.is_meant(it.name()))?;
        let from = self.from.to_string();
        // Before the record on the volume itself, only the volume that it replaced told.
        let replacement = Replacement { volume: volume.name().to_owned(), from: from.clone() };
        let mut replaced = self.target.now.volumes.values().filter_map(marks::saved_claim);
        let is_done = marks::restored(volume).is_some_and(|record| record.from == from)
            || replaced.any(|saved| saved.replaced_by.as_ref() == Some(&replacement));
        is_done.then_some(EarlierRun::Finished(replacement.volume))
    }

    async fn conclude_as_done(&self, volume: &str) -> Result<Exit> {
        let Self { session, from, into, .. } = self;
        for verb in ["restore", "move"] {
            let mut wanted = self.wanted(verb, volume);
            if !Holds::left_by(session, &wanted.request.command).await?.is_empty() {
                wanted.request.pairs.clear();
                let job = Job::prepare(session, wanted, &self.source, &self.target).await?;
                return carry_out(session, &job, &format!("Finish the {verb} of {from}?")).await;
            }
        }
        let message = format!(
            "Claim {into} already has volume {volume} of claim {from}. To bind another in its place, pass --volume."
        );
        report(session, &[conclude(session, into.clone(), volume, Ok(("already-bound", message)))])
    }

    /// The volume that `--volume` names, or else the one that has the claim's data.
    fn choose(&self) -> Result<String> {
        let from = &self.from;
        let kept = Vec::from_iter(self.kept().map(|lost| lost.kept.clone()));
        let is_only_retained = kept.iter().all(|it| it.state == State::Retained);
        if self.common.volume.is_some() || is_only_retained {
            return Ok(self.common.choose(self.session, &kept, from)?.volume);
        }
        let into =
            if self.into == *from { String::new() } else { format!(" --into {}", self.into) };
        let command = format!("helmfence volume restore {from}{into}");
        let own = Losses { claims: self.kept().cloned().collect(), secrets: Vec::new() };
        let wish = Wish { is_named: true, ..Wish::default() };
        for application in own.claims.iter().map(LostClaim::application) {
            let loss =
                own.choose_claims(application, wish).map_err(|it| ambiguous(it, &command))?;
            if let Some(lost) = loss.claims.first() {
                return Ok(lost.kept.volume.clone());
            }
        }
        let choices = kept.iter().filter_map(|kept| {
            Some(format!(
                "To bind the one that is \"{}\": {command} --volume {}",
                kept.no_loss?.describe(),
                kept.volume
            ))
        });
        bail!(
            "no kept volume of claim {from} is a loss. Nothing was changed.\n{}",
            { choices }.join("\n")
        )
    }

    fn wanted(&self, verb: &str, volume: &str) -> Wanted {
        let Self { from, into, .. } = self;
        let target = if into == from { String::new() } else { format!(" --into {into}") };
        let command = format!("helmfence volume {verb} {from}{target} --volume {volume}");
        let others = self.kept().filter(|lost| lost.is_loss() && lost.kept.volume != volume);
        let other_volumes = others.map(|lost| lost.kept.volume.clone()).collect();
        let pairs = vec![(volume.to_owned(), into.clone())];
        Wanted {
            request: Request { command, pairs, is_whole_set: false, other_volumes },
            ..Wanted::default()
        }
    }

    /// Refuses one member of a set whose others need replacing too. An application's last volume brings its Secrets.
    async fn add_its_application(&self, wanted: &mut Wanted, volume: &str) -> Result<()> {
        let Some(lost) = self.kept().find(|lost| lost.kept.volume == volume) else { return Ok(()) };
        refuse_if_on_its_way(lost, &wanted.request.command)?;
        let application = lost.application();
        let wish = Wish { volume: Some(volume), copy: None, is_named: true };
        let whole = format!("{} --volume {volume}", restore_command(application));
        let loss = self
            .losses
            .choose(application, wish)
            .map_err(|it| ambiguous(it, &restore_command(application)))?;

        let in_set =
            loss.claims.iter().filter(|other| other.set().is_some() && other.set() == lost.set());
        let pairs = in_set.map(|other| (other.kept.volume.clone(), other.saved.id())).collect();
        let request = Request { pairs, is_whole_set: true, ..Request::default() };
        let now = &self.source.now;
        let [all, alone] =
            [&request, &wanted.request].map(|it| Plan::new(it, now, now, Timestamp::now()));
        // `Job::prepare` says what is in the way.
        let (Ok(all), Ok(alone)) = (all, alone) else { return Ok(()) };
        let keeps_its_volume =
            |claim: &&Claim| all.bindings.iter().any(|it| it.from.uid == claim.own_uid());
        let mut replaced = now
            .claims
            .values()
            .filter(|it| all.deletes.contains(it.own_uid()) && !keeps_its_volume(it));
        if let Some(other) = replaced.find(|claim| claim.id() != self.into) {
            bail!(
                "claim {} is one of a set, and claim {} needs replacing too. Nothing was changed.\nTo restore them together: {whole}",
                self.into,
                other.id()
            );
        }
        if loss.claims.len() == 1 || !alone.objects.is_empty() {
            wanted.applications.push(application.clone());
            wanted.add_secrets(self.session, &loss).await?;
        }
        Ok(())
    }
}

async fn carry_out(session: &Session, job: &Job, question: &str) -> Result<Exit> {
    job.lines.iter().for_each(|line| session.output.say(line));
    let ran = match session.confirm(question)? {
        true => Some(job.run(session).await),
        false => None,
    };
    let outcomes = job.plan.bindings.iter().map(|binding| {
        let (into, volume) = (binding.into.id(), &binding.volume);
        let result = match &ran {
            None => Ok((DRY_RUN, job.lines.iter().map(|line| line.trim()).join(" "))),
            Some(Ok(_)) => Ok(("bound", format!("Claim {into} now has volume {volume}."))),
            Some(Err(error)) => Err(anyhow::anyhow!("{error:#}")),
        };
        conclude(session, into, volume, result)
    });
    let outcomes = Vec::from_iter(outcomes);
    match ran {
        Some(Ok(remarks)) => remarks.iter().for_each(|line| session.output.say(line)),
        Some(Err(error)) if outcomes.is_empty() => return Err(error),
        _ => {}
    }
    report(session, &outcomes)
}
