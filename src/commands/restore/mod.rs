//! `helmfence restore`, and the machinery that `move`, `volume restore` and `volume move` share with it.
//!
//! ```text
//! Losses ─► Wanted ─► Job::prepare ─► the person confirms ─► hold ─► steps ─► finish
//! ```

mod describe;
mod dismiss;
mod finish;
mod holds;
mod job;
pub mod move_release;
mod named_secrets;
mod report;
mod run;
mod session;

use helmfence_cluster::LossReader;
use helmfence_core::loss::{Loss, Losses, LostClaim, NamespaceState, Wish, restore_command};
use helmfence_core::restore::Request;
use helmfence_core::secrets::{self, Cause};
use helmfence_core::volumes::State;
pub use holds::Holds;
pub use job::{Job, Wanted};
use report::Report;
pub use report::ambiguous;
pub use session::{Options, Session};

use crate::prelude::*;

/// Bring an application back, with its volumes, its Secrets and all its replicas
///
/// It shows a plan and asks. Whatever it replaces is kept too, so it can be undone with --volume.
/// You can run it before or after you revert the commit. A rerun finishes an interrupted restore.
#[derive(clap::Args)]
pub struct Args {
    /// A HelmRelease, any KIND/NAME that had claims, or secret/NAME [default: every loss of the namespace]
    name: Option<String>,
    /// Choose this volume and what went with it, also where that is no loss
    #[arg(long, value_name = "PV")]
    volume: Option<String>,
    /// Choose this copy of a Secret
    #[arg(long, value_name = "NAME")]
    copy: Option<String>,
    /// Restore nothing, and record that the loss was meant. What is kept stays until it expires
    #[arg(long, conflicts_with_all = ["volume", "copy"])]
    dismiss: bool,
    #[command(flatten)]
    options: Options,
}

/// What is to be restored in one namespace.
struct Selection {
    state: NamespaceState,
    losses: Losses,
    /// A namespace stands for the Secrets that have no owner.
    applications: Vec<ObjectId>,
}

pub async fn run(args: Args) -> Result<Exit> {
    let session = args.options.connect().await?;
    let reader = session.read_kept().await?;
    let (subject, selections) = select(&session, &reader, &args).await?;
    let command = restore_command(&subject);
    if args.dismiss {
        return dismiss::run(&session, &subject, &selections).await;
    }
    let wish = Wish {
        volume: args.volume.as_deref(),
        copy: args.copy.as_deref(),
        is_named: subject.kind != Kind::Namespace,
    };
    let (mut jobs, mut is_chosen) = (Vec::new(), [wish.volume.is_none(), wish.copy.is_none()]);
    let mut is_unfinished = !Holds::left_by(&session, &command).await?.is_empty();
    for selection in selections.iter().rev() {
        let loss = selection.choose(&subject, wish).map_err(|it| ambiguous(it, &command))?;
        is_chosen[0] |= loss.claims.iter().any(|lost| Some(&*lost.kept.volume) == wish.volume);
        is_chosen[1] |= loss.secrets.iter().any(|lost| Some(&*lost.kept.name) == wish.copy);
        let has_anything = !loss.claims.is_empty() || !loss.secrets.is_empty();
        let is_last_chance = selection.state.name == session.namespace;
        if !loss.is_empty() || is_unfinished && (has_anything || is_last_chance) {
            jobs.push(selection.job(&session, &reader, &loss, &command).await?);
            is_unfinished = false;
        }
    }
    let is_in_use = |name: &str| {
        let mut claims = selections.iter().flat_map(|it| it.state.now.claims.values());
        claims.any(|claim| claim.volume_name() == Some(name))
    };
    if let Some(volume) = wish.volume.filter(|name| !is_chosen[0] && !is_in_use(name)) {
        bail!(
            "no volume {volume} of {subject:#} is kept.\nTo see those that are: helmfence volume list -A"
        );
    }
    if let Some(copy) = wish.copy.filter(|_| !is_chosen[1]) {
        bail!(
            "no copy {copy} of {subject:#} is kept.\nTo see those that are: helmfence volume list -A"
        );
    }
    if jobs.is_empty() {
        return nothing_lost(&session, &reader, &subject, &selections);
    }
    let mut message = format!("Restored {subject:#}.");
    if subject.kind == Kind::HelmRelease && session.cluster.read(&subject).await?.is_none() {
        message += " It starts on its data when Git has it again.";
    }
    report::carry_out(&session, &jobs, &format!("Restore {subject:#}?"), ("restored", message))
        .await
}

/// What the person has named, and what belongs to that in each namespace.
async fn select(
    session: &Session,
    reader: &LossReader<'_>,
    args: &Args,
) -> Result<(ObjectId, Vec<Selection>)> {
    let read = async |namespace: &str| {
        let state = reader.state(namespace).await?;
        anyhow::Ok(Selection { losses: Losses::of(&state), state, applications: Vec::new() })
    };
    let Some(name) = &args.name else {
        let mut all = read(&session.namespace).await?;
        let of_volume =
            all.losses.claims.iter().find(|it| Some(&it.kept.volume) == args.volume.as_ref());
        all.applications = match of_volume {
            Some(lost) => vec![lost.application().clone()],
            None => all.losses.advised().into_iter().cloned().collect(),
        };
        return Ok((ObjectId::of_namespace(&session.namespace), vec![all]));
    };
    let mut first = None;
    for id in meanings(session, name).await? {
        let namespaces = match id.kind {
            Kind::HelmRelease => reader.namespaces_of(&id).await?,
            _ => vec![id.namespace.clone()],
        };
        let (mut subject, mut selections) = (id.clone(), Vec::new());
        for namespace in namespaces {
            let mut selection = read(&namespace).await?;
            let application = match id.kind == secrets::kind() {
                true => selection.losses.application_of_secret(&id.name),
                false => selection.losses.application_of(&id).inspect(|it| subject = it.clone()),
            };
            selection.applications.extend(application);
            selections.push(selection);
        }
        if selections.iter().any(|selection| !selection.applications.is_empty()) {
            return Ok((subject, selections));
        }
        first.get_or_insert((subject, selections));
    }
    first.ok_or_else(|| bad_input(format!("{name:?} is not NAME, NAMESPACE/NAME or KIND/NAME")))
}

/// The object may be gone, so a name cannot be looked up. `kafka/main` is a Kafka, or a release in `kafka`.
async fn meanings(session: &Session, text: &str) -> Result<Vec<ObjectId>> {
    let mut ids = Vec::new();
    if let Some((word, rest)) = text.split_once('/') {
        let served = session.cluster.known_kinds().await?.called(word);
        let kind = served.map(|served| served.kind.clone());
        ids.extend(kind.and_then(|kind| ObjectId::parse(kind, rest, &session.namespace)));
    }
    ids.extend(ObjectId::parse(Kind::HelmRelease, text, &session.namespace));
    Ok(ids.into_iter().filter(|id| !id.namespace.is_empty()).collect())
}

impl Selection {
    fn choose(
        &self,
        subject: &ObjectId,
        wish: Wish,
    ) -> Result<Loss, helmfence_core::loss::Ambiguity> {
        if subject.kind == secrets::kind() {
            return self.losses.choose_secret(&subject.name, wish);
        }
        let mut loss = Loss::default();
        for application in &self.applications {
            loss.extend(self.losses.choose(application, wish)?);
        }
        // A Secret that has no owner and went with the namespace may be any application's.
        let namespace = ObjectId::of_namespace(&self.state.name);
        let is_undo = loss.claims.iter().any(|lost| !lost.is_loss()) && wish.volume.is_some();
        if !loss.is_empty() && !is_undo && !self.applications.contains(&namespace) {
            let mut ownerless = self.losses.choose(&namespace, wish)?;
            ownerless.secrets.retain(|lost| lost.kept.saved.cause == Cause::Namespace);
            ownerless.other_secrets.clear();
            loss.extend(ownerless);
        }
        Ok(loss)
    }

    async fn job(
        &self,
        session: &Session,
        reader: &LossReader<'_>,
        loss: &Loss,
        command: &str,
    ) -> Result<Job> {
        loss.claims.iter().try_for_each(|lost| refuse_if_on_its_way(lost, command))?;
        let request = Request {
            command: command.to_owned(),
            pairs: loss.pairs(&self.state).map_err(report::unpaired)?,
            is_whole_set: true,
            other_volumes: loss.other_claims.iter().map(|lost| lost.kept.volume.clone()).collect(),
        };
        let applications = self.applications.clone();
        let mut wanted =
            Wanted { request, applications, is_for_application: true, ..Wanted::default() };
        wanted.add_secrets(session, loss).await?;
        if !reader.sees_secrets() {
            wanted.notes.push(NO_SECRETS.to_owned());
        } else if loss.secrets.is_empty() && self.state.now.namespace.is_none() {
            wanted.notes.push(
                "No Secret was kept with it, so passwords that it generates will be new.".into(),
            );
        }
        let is_own = |lost: &&LostClaim| self.applications.contains(lost.application());
        for lost in
            self.losses.claims.iter().filter(is_own).filter(|it| it.kept.state == State::Retained)
        {
            let (id, volume) = (lost.saved.id(), &lost.kept.volume);
            if !wanted.request.pairs.iter().any(|(chosen, _)| chosen == volume) {
                wanted.notes.push(format!(
                    "Volume {volume} of claim {id} is left alone, because somebody else retains it. \
                     To bind it: helmfence volume restore {id} --volume {volume}"
                ));
            }
        }
        Job::prepare(session, wanted, &self.state, &self.state).await
    }
}

const NO_SECRETS: &str =
    "You may not read kept Secrets, so none is put back. An administrator can do that.";

/// Only the command that began to move a volume knows where the rest is to go.
pub fn refuse_if_on_its_way(lost: &LostClaim, command: &str) -> Result<()> {
    let Some(reservation) = &lost.reservation else { return Ok(()) };
    let is_move = reservation.command.starts_with("helmfence move ");
    ensure!(
        !is_move || reservation.command == command,
        "volume {} is being moved to claim {}. Nothing was changed.\nTo finish that: {}",
        lost.kept.volume,
        reservation.claim.id(),
        clean(&reservation.command)
    );
    Ok(())
}

fn nothing_lost(
    session: &Session,
    reader: &LossReader,
    subject: &ObjectId,
    selections: &[Selection],
) -> Result<Exit> {
    let mut lines =
        vec![format!("{subject:#} has lost nothing that is kept, so nothing was changed.")];
    lines.extend((!reader.sees_secrets()).then(|| NO_SECRETS.to_owned()));
    for other in selections.iter().flat_map(|selection| selection.losses.advised()) {
        lines.push(format!("To restore {other:#}: {}", restore_command(other)));
    }
    if let Some(selection) = selections.iter().find(|it| !it.losses.claims.is_empty()) {
        lines.push(format!(
            "To see what is kept: helmfence volume list -n {}",
            selection.state.name
        ));
    }
    Report::default().end(session, "nothing-lost", lines.join("\n"))
}
