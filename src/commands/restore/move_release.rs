//! `helmfence move`

use helmfence_cluster::actions::{self, Refusal};
use helmfence_core::loss::{Losses, NamespaceState, Wish, restore_command};
use helmfence_core::restore::pairing::Rename;
use helmfence_core::restore::{Request, SecretBack};
use helmfence_core::secrets::{Cause, KeptSecret, Secret};
use helmfence_core::steps::Action;
use helmfence_core::volumes::{SavedClaim, marks, operator_among};

use super::job::copy_of;
use super::report::{self, Report, ambiguous};
use super::{Holds, Job, Options, Session, Wanted, refuse_if_on_its_way};
use crate::prelude::*;

/// Give a release's volumes and generated Secrets to another release
///
/// Use it after you rename a release or change its namespace. It pairs claims and Secrets by name, and
/// uninstalls the old release first. If that has gone already, it takes them from what was kept.
/// What the new release had is kept. A rerun finishes an interrupted move.
#[derive(clap::Args)]
pub struct Args {
    /// The HelmRelease that has the data, as NAME or NAMESPACE/NAME
    old: String,
    /// The HelmRelease that gets it, as NAME or NAMESPACE/NAME
    #[arg(long, value_name = "RELEASE")]
    into: String,
    #[command(flatten)]
    options: Options,
}

/// The two sides of a move.
struct Move<'a> {
    session: &'a Session,
    command: String,
    old: ObjectId,
    /// `None` once it has gone.
    live_old: Option<Object>,
    new: Object,
    source: NamespaceState,
    losses: Losses,
    target: NamespaceState,
}

pub async fn run(args: Args) -> Result<Exit> {
    let session = args.options.connect().await?;
    let parse = |text: &str, namespace: &str| {
        let id = ObjectId::parse(Kind::HelmRelease, text, namespace);
        id.ok_or_else(|| {
            bad_input(format!("{text:?} is not a HelmRelease's NAME or NAMESPACE/NAME"))
        })
    };
    let old = parse(&args.old, &session.namespace)?;
    let into = parse(&args.into, &old.namespace)?;
    if old == into {
        return Err(bad_input("--into names the same release"));
    }
    let it = Move::read(&session, old, &into).await?;
    let old = &it.old;
    let Some(wanted) = it.wanted().await? else {
        let message = format!("HelmRelease {into} already has the data of {old}.");
        return Report::default().end(&session, "already-moved", message);
    };
    let job = Job::prepare(&session, wanted, &it.source, &it.target).await?;
    let done = ("moved", format!("HelmRelease {into} now has the data of {old}."));
    report::carry_out(&session, &[job], &format!("Move {old} into {into}?"), done).await
}

impl<'a> Move<'a> {
    async fn read(session: &'a Session, old: ObjectId, into: &ObjectId) -> Result<Self> {
        let new = session.cluster.read(into).await?.filter(|new| new.is_installed());
        let new = new.with_context(|| {
            format!("HelmRelease {into} is not installed. Merge it first, and run this when Flux has installed it")
        })?;
        let live_old = session.cluster.read(&old).await?;
        if let Some(remote) = live_old.iter().chain([&new]).find(|it| it.spec.kube_config.is_some())
        {
            bail!("{:#} installs on another cluster", remote.id);
        }
        let reader = session.read_kept().await?;
        let mut states = Vec::new();
        for namespace in reader.namespaces_of(&old).await? {
            states.push(reader.state(&namespace).await?);
        }
        let has_data = |state: &NamespaceState| {
            !state.claims_of(&old).is_empty() || Losses::of(state).application_of(&old).is_some()
        };
        let (mut with_data, mut others): (Vec<_>, Vec<_>) = states.into_iter().partition(has_data);
        ensure!(
            with_data.len() <= 1,
            "{old:#} has data in several namespaces. Nothing was changed.\nMove each claim with: helmfence volume move"
        );
        let source = with_data.pop().or(others.pop()).context("the release has no namespace")?;
        Ok(Self {
            command: format!("helmfence move {old} --into {into}"),
            target: reader.state(&new.target().target_namespace).await?,
            losses: Losses::of(&source),
            session,
            old,
            live_old,
            new,
            source,
        })
    }

    /// `None` where an earlier run has done it all.
    async fn wanted(&self) -> Result<Option<Wanted>> {
        let old_name = self.old_helm_name();
        let new_name = self.new.target().release_name;
        let rename = Rename { old: &old_name, new: &new_name };
        let moved = Vec::from_iter(self.target.now.volumes.values().filter_map(marks::restored));
        let has_moved_some = moved.iter().any(|record| record.command == self.command);
        let mut wanted = Wanted {
            request: Request {
                command: self.command.clone(),
                is_whole_set: true,
                ..Request::default()
            },
            applications: vec![self.new.id.clone()],
            is_for_application: true,
            old_name: Some(old_name.clone()),
            ..Wanted::default()
        };
        // A release of the old name that is there by then is a new, empty one.
        let live_old = self.live_old.as_ref().filter(|_| !has_moved_some);
        self.add_volumes(&mut wanted, rename, has_moved_some)?;
        self.add_secrets(&mut wanted, rename, live_old.is_some()).await?;
        if wanted.request.pairs.is_empty() && wanted.secrets.is_empty() {
            match (has_moved_some, Holds::left_by(self.session, &self.command).await?.is_empty()) {
                (_, false) => {}
                (true, true) => return Ok(None),
                (false, true) => bail!("{:#} has no volume and no Secret to move", self.old),
            }
        }
        if let Some(release) = live_old {
            self.add_uninstall(&mut wanted, release).await?;
        }
        Ok(Some(wanted))
    }

    fn old_helm_name(&self) -> String {
        let claims = self.losses.claims.iter().filter(|lost| *lost.application() == self.old);
        let secrets = self.losses.secrets.iter().filter(|lost| lost.application == self.old);
        let mut annotations = (claims.map(|lost| &lost.saved.annotations))
            .chain(secrets.map(|lost| &lost.kept.saved.annotations));
        let saved = annotations.find_map(|it| it.get("meta.helm.sh/release-name").cloned());
        let live = self.live_old.as_ref().map(|release| release.target().release_name);
        live.or(saved).unwrap_or_else(|| self.old.name.clone())
    }

    fn add_volumes(&self, wanted: &mut Wanted, rename: Rename, has_moved_some: bool) -> Result<()> {
        let wish = Wish { is_named: true, ..Wish::default() };
        let loss = self.losses.choose_claims(&self.old, wish);
        let loss = loss.map_err(|ambiguity| ambiguous(ambiguity, &restore_command(&self.old)))?;
        let (pairs, mut unpaired) = (&mut wanted.request.pairs, Vec::<(String, SavedClaim)>::new());
        for lost in &loss.claims {
            refuse_if_on_its_way(lost, &self.command)?;
            match &lost.reservation {
                Some(it) if it.command == self.command => {
                    pairs.push((lost.kept.volume.clone(), it.claim.id()))
                }
                _ if has_moved_some => {}
                _ if self.live_old.is_some() => bail!(
                    "{:#} has lost the volume of claim {}. Nothing was changed.\nRestore it first, or add --dismiss: {}",
                    self.old,
                    lost.saved.id(),
                    restore_command(&self.old)
                ),
                _ => unpaired.push((lost.kept.volume.clone(), lost.saved.clone())),
            }
        }
        wanted.request.other_volumes =
            loss.other_claims.iter().map(|it| it.kept.volume.clone()).collect();
        for claim in self.source.now.claims.values().filter(|_| !has_moved_some) {
            let application = self.source.application_of_live(claim);
            // A StatefulSet's claims outlast it, and then have nothing but their names.
            let is_left_behind = application == claim.id()
                && self.live_old.is_none()
                && rename.guess(claim.name()).is_some()
                && self
                    .counterpart(claim.name(), rename)
                    .is_some_and(|name| self.is_from_template(&name));
            let volume = claim.volume_name().filter(|name| !pairs.iter().any(|it| it.0 == *name));
            if let Some(volume) = volume.filter(|_| application == self.old || is_left_behind) {
                unpaired.push((volume.to_owned(), SavedClaim::of(claim)));
            }
        }
        let mut own = self.target.claims_of(&self.new.id);
        own.retain(|claim| self.target.now.member_of_live(claim).is_none());
        let is_only_one = unpaired.len() == 1 && pairs.is_empty();
        for (volume, claim) in &unpaired {
            let from = claim.id();
            if let Some(operator) = operator_among(&claim.owner_references) {
                bail!(
                    "claim {from} belongs to {} {}, whose operator finds its data by that name. Nothing was changed.\n\
                     Keep the name by giving the new HelmRelease the old releaseName, or use the operator's own way to copy a database.",
                    operator.kind,
                    operator.name
                );
            }
            let only =
                || Some(own.iter().exactly_one().ok().filter(|_| is_only_one)?.name().to_owned());
            let into = self.counterpart(&claim.name, rename).or_else(only);
            let into = into.map(|name| ObjectId::new(Kind::VolumeClaim, &self.target.name, name));
            let Some(into) =
                into.filter(|into| *into != from && !pairs.iter().any(|it| it.1 == *into))
            else {
                let verb = if self.source.now.claims.contains_key(&claim.name) {
                    "move"
                } else {
                    "restore"
                };
                bail!(
                    "no claim of {:#} has a name like {from}. Nothing was changed.\n\
                     Name the claim yourself, and then run this again: helmfence volume {verb} {from} --into {}/CLAIM",
                    self.new.id,
                    self.target.name
                );
            };
            pairs.push((volume.clone(), into));
        }
        Ok(())
    }

    fn is_from_template(&self, claim: &str) -> bool {
        self.target.now.stateful_sets.iter().any(|set| set.template_of(claim).is_some())
    }

    /// Among the new release's claims, and those that its StatefulSets have yet to create.
    fn counterpart(&self, claim: &str, rename: Rename) -> Option<String> {
        let live = self.target.claims_of(&self.new.id).into_iter().map(|it| it.name().to_owned());
        let ordinal = claim.rsplit('-').next().filter(|last| last.parse::<u32>().is_ok());
        let sets = self
            .target
            .now
            .stateful_sets
            .iter()
            .filter(|it| it.release.as_ref() == Some(&self.new.id));
        let future = sets.flat_map(|set| {
            set.templates
                .iter()
                .filter_map(move |it| Some(format!("{}-{}-{}", it.name(), set.id.name, ordinal?)))
        });
        let names = Vec::from_iter(live.chain(future).unique());
        rename
            .counterpart(claim, &Vec::from_iter(names.iter().map(String::as_str)))
            .map(str::to_owned)
    }

    async fn add_secrets(
        &self,
        wanted: &mut Wanted,
        rename: Rename<'_>,
        is_old_live: bool,
    ) -> Result<()> {
        let olds = match is_old_live {
            true => self.secrets_of(&self.old, &self.source.name).await?,
            false => self.kept_secrets().await?,
        };
        if is_old_live {
            wanted.taken_secrets = olds.iter().map(|(copy, _)| copy.saved.id()).collect();
        }
        let news = self.secrets_of(&self.new.id, &self.target.name).await?;
        let names = Vec::from_iter(news.iter().map(|(_, secret)| secret.name()));
        for (copy, data) in olds {
            let id = copy.saved.id();
            let name = rename.counterpart(&id.name, &names);
            let new = news.iter().find(|(_, secret)| Some(secret.name()) == name);
            let why_not = match (new, copy.saved.supplier()) {
                (_, Some(supplier)) => format!("{supplier} supplies it"),
                _ if copy.saved.r#type == "kubernetes.io/tls" => {
                    "its certificate is for the old name".into()
                }
                (None, _) => "the new release has none like it".to_owned(),
                (Some((new, _)), _) => {
                    let mut into = new.saved.clone();
                    into.created_at = copy.saved.created_at;
                    wanted.secrets.push(SecretBack { copy, data, into });
                    continue;
                }
            };
            wanted
                .notes
                .push(format!("Secret {id} is not moved, because {why_not}. A copy is kept."));
        }
        Ok(())
    }

    async fn secrets_of(
        &self,
        release: &ObjectId,
        namespace: &str,
    ) -> Result<Vec<(KeptSecret, Secret)>> {
        let all = self.session.cluster.secrets_in(namespace).await;
        let all = all.with_context(|| format!("cannot list the Secrets of {namespace}"))?;
        let with_copies = all.into_iter().map(|secret| (copy_of(&secret, self.session), secret));
        Ok(with_copies.filter(|(copy, _)| copy.saved.release().as_ref() == Some(release)).collect())
    }

    /// Of each name the copy that an earlier run stored, or else the one that a restore would choose.
    async fn kept_secrets(&self) -> Result<Vec<(KeptSecret, Secret)>> {
        let Session { cluster, home, .. } = self.session;
        let own = self
            .losses
            .secrets
            .iter()
            .filter(|it| it.application == self.old && it.no_loss.is_none());
        let stored = own.clone().rev().filter(|lost| lost.kept.saved.cause == Cause::Command);
        let mut found = Vec::new();
        for lost in stored.chain(own).unique_by(|lost| &lost.kept.saved.name) {
            let data = cluster.kept_secret_data(home, &lost.kept).await?;
            found.extend(data.map(|data| (lost.kept.clone(), data)));
        }
        Ok(found)
    }

    async fn add_uninstall(&self, wanted: &mut Wanted, release: &Object) -> Result<()> {
        let (writer, old) = (&self.session.writer, &self.old);
        let plan = actions::Plan::make(
            Action::Uninstall,
            release.clone(),
            &writer.policy,
            &writer.reader(),
        )
        .await;
        let plan = plan.unprotecting(true, &writer.policy);
        if let Some(Refusal { why, advice, .. }) = plan.refusal(&writer.policy) {
            bail!("HelmRelease {old} {} Nothing was changed.\n{advice}", clean(&why));
        }
        if let Some(why) = plan.forecast.skip(&plan.state) {
            bail!(
                "Flux would not uninstall {old}, because {why}. Nothing was changed.\n{}",
                advice::explain(old)
            );
        }
        let is_moved = |id: &ObjectId| {
            let claim = self.source.now.claims.get(&id.name).filter(|claim| claim.id() == *id);
            claim.is_some_and(|claim| {
                claim
                    .volume_name()
                    .is_none_or(|name| wanted.request.pairs.iter().any(|it| it.0 == name))
            })
        };
        let has_data = |id: &&ObjectId| {
            matches!(id.kind, Kind::Namespace | Kind::Crd | Kind::HelmRelease)
                || writer.policy.is_data_kind(&id.kind)
        };
        if let Some(other) = plan.objects_at_risk().filter(has_data).find(|id| !is_moved(id)) {
            bail!(
                "uninstalling {old} would delete {other:#}, which cannot be moved. Nothing was changed"
            );
        }
        if release.is_suspended() {
            writer.require_override(old).await?;
            wanted.notes.push(format!(
                "This ends the suspension of {old} by {}.",
                release.describe_holders()
            ));
        }
        if let Some(parent) = writer.reader().kustomization_of(release, None).await.found()
            && release.detachment(Some(parent)).is_none()
        {
            wanted.notes.push(format!(
                "{:#} still has {old}, and will install it again, empty.",
                parent.id
            ));
        }
        wanted.uninstall = Some(plan);
        Ok(())
    }
}
