//! One restore or move, from what a command wants to a plan that is known to be possible.

use helmfence_cluster::actions;
use helmfence_core::loss::{Loss, NamespaceState};
use helmfence_core::restore::{Plan, Request, SecretBack, Snapshot};
use helmfence_core::secrets::{Cause, KeptSecret, Secret};
use helmfence_core::volumes::{Claim, owner_id, stateful_set_kind};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::PropagationPolicy;

use super::Session;
use super::holds::Holds;
use super::named_secrets::NamedSecret;
use crate::prelude::*;

/// What a command wants done.
#[derive(Default)]
pub struct Wanted {
    pub request: Request,
    /// The applications that get something. Flux is held for them.
    pub applications: Vec<ObjectId>,
    /// The command ends with a running application, and not only with bound claims.
    pub is_for_application: bool,
    pub secrets: Vec<SecretBack>,
    /// The live Secrets that go with `uninstall`.
    pub taken_secrets: Vec<ObjectId>,
    /// The copies that were not chosen.
    pub other_copies: Vec<KeptSecret>,
    /// Of the release that moves.
    pub uninstall: Option<actions::Plan>,
    /// Its Helm name, which a chart may rightly change wherever a Secret has it.
    pub old_name: Option<String>,
    /// For the plan.
    pub notes: Vec<String>,
}

pub struct Job {
    pub wanted: Wanted,
    pub plan: Plan,
    /// As it was when the plan was made.
    pub seen: Snapshot,
    pub holds: Holds,
    /// The namespace that gets the claims, where it has to be created.
    pub missing_namespace: Option<String>,
    pub named_secrets: Vec<NamedSecret>,
    /// The plan in words.
    pub lines: Vec<String>,
}

impl Wanted {
    pub async fn add_secrets(&mut self, session: &Session, loss: &Loss) -> Result<()> {
        self.other_copies.extend(loss.other_secrets.iter().map(|lost| lost.kept.clone()));
        for lost in &loss.secrets {
            let id = lost.kept.saved.id();
            if let Some(supplier) = lost.left_to {
                self.notes.push(format!("Secret {id} is skipped, because {supplier} supplies it."));
                continue;
            }
            if let Some(supplier) = lost.kept.saved.supplier() {
                self.notes.push(format!(
                    "Secret {id} came from {supplier}, which overwrites it again if it still manages it."
                ));
            }
            let data = session.cluster.kept_secret_data(&session.home, &lost.kept).await?;
            let data = data.with_context(|| format!("the copy of Secret {id} has just expired"))?;
            self.secrets.push(SecretBack::new(lost.kept.clone(), data));
        }
        Ok(())
    }
}

/// The copy that a command stores of a live Secret.
pub fn copy_of(secret: &Secret, session: &Session) -> KeptSecret {
    let policy = &session.writer.policy.keep_volumes;
    KeptSecret::new(secret, None, Cause::Command, policy, Timestamp::now())
}

impl Job {
    /// It fails where the run would, as far as reads and dry runs can tell.
    pub async fn prepare(
        session: &Session,
        wanted: Wanted,
        source: &NamespaceState,
        target: &NamespaceState,
    ) -> Result<Self> {
        Self::try_prepare(session, wanted, source, target).await.map_err(|error| {
            let text = format!("{error:#}");
            let (reason, advice) = text.split_once('\n').unwrap_or((&text, ""));
            let message =
                format!("{}. Nothing was changed.\n{advice}", reason.trim_end_matches('.'));
            anyhow::anyhow!("{}", message.trim_end())
        })
    }

    async fn try_prepare(
        session: &Session,
        wanted: Wanted,
        source: &NamespaceState,
        target: &NamespaceState,
    ) -> Result<Self> {
        let cluster = &session.cluster;
        let namespace = cluster.get::<Namespace>(None, &target.name).await?;
        if namespace.as_ref().is_some_and(Namespace::is_terminating) {
            bail!("namespace {} is being deleted\nRun this again when it has gone.", target.name);
        }
        let mut plan = Plan::new(&wanted.request, &source.now, &target.now, Timestamp::now())?;
        plan.secrets.clone_from(&wanted.secrets);
        plan.taken_secrets.clone_from(&wanted.taken_secrets);
        if let Some(uninstall) = &wanted.uninstall {
            plan.delete_object(uninstall.release.id.clone(), &uninstall.release.uid);
        }
        add_objects(cluster, &mut plan, source, target).await?;
        add_owned_secrets(session, &mut plan).await?;
        drop_gone_owners(cluster, &mut plan).await;

        let seen = cluster.snapshot(&plan).await?;
        let pods = seen.pods_using(&plan.old_claims(&seen));
        plan.pods = pods.iter().map(|pod| pod.uid.clone()).collect();
        plan.check_unchanged(&seen)?;
        plan.next_steps(&seen, Timestamp::now()).map_err(|obstacle| {
            let advice = match obstacle {
                helmfence_core::restore::Obstacle::Mismatch { .. } => {
                    "\nChange the claim in Git to what the volume has, or copy the data from a second claim: helmfence volume restore CLAIM --into NAME"
                }
                _ => "",
            };
            anyhow::anyhow!("{obstacle}{advice}")
        })?;

        let holds = Holds::find(session, &wanted, &plan, &seen).await?;
        let missing_namespace = namespace.is_none().then(|| target.name.clone());
        let named_secrets = NamedSecret::read_all(cluster, &plan, &seen).await?;
        let mut job =
            Self { wanted, plan, seen, holds, missing_namespace, named_secrets, lines: Vec::new() };
        job.check_objects(session).await?;
        job.check_claims(cluster).await?;
        job.check_secrets(session).await?;
        job.lines = super::describe::plan(cluster, &job, source, target).await;
        Ok(job)
    }

    async fn check_objects(&self, session: &Session) -> Result<()> {
        let (reader, policy) = (session.writer.reader(), &session.writer.policy);
        for object in self.seen.objects.iter().filter(|it| !it.is_release() && !it.is_terminating())
        {
            let id = &object.id;
            self.holds.check_comes_back(object)?;
            let graph = reader.graph(id).await.context("cannot list the objects that hold data")?;
            let is_its = |it: &&Object| it.owners.iter().any(|(_, uid)| *uid == object.uid);
            let mut owned = graph.objects().filter(is_its);
            let data = owned
                .find(|it| it.id.kind != Kind::VolumeClaim && policy.is_data_kind(&it.id.kind));
            if let Some(data) = data.filter(|_| id.kind != stateful_set_kind()) {
                bail!("{id:#} would have to be deleted, and would take {:#} with it", data.id);
            }
            // The label that Git sets comes back with the object.
            if object.protect_label() != Some(true) || object.protect_label_applier().is_none() {
                let dry_run = session.cluster.delete_propagating(object, propagation(id), true);
                dry_run.await.with_context(|| format!("cannot delete {id:#}"))?;
            }
        }
        Ok(())
    }

    async fn check_claims(&self, cluster: &Cluster) -> Result<()> {
        for claim in self.plan.old_claims(&self.seen) {
            if !claim.is_protected() || !self.may_unprotect(cluster, claim).await? {
                let dry_run = cluster.delete_typed(claim, true).await;
                dry_run.with_context(|| format!("cannot delete claim {}", claim.id()))?;
            }
        }
        for binding in self.plan.bindings.iter().filter(|_| self.missing_namespace.is_none()) {
            let id = binding.into.id();
            let Some(volume) = self.seen.volumes.get(&binding.volume) else { continue };
            if !self.seen.claims.contains_key(&id) {
                let dry_run = cluster.create(&binding.claim(volume), true).await;
                dry_run.with_context(|| format!("cannot create claim {id}"))?;
            }
        }
        Ok(())
    }

    /// Where the label is how the application's claims are, and not one that somebody gave this claim.
    async fn may_unprotect(&self, cluster: &Cluster, claim: &Claim) -> Result<bool> {
        let had_label = self.plan.bindings.iter().any(|binding| {
            let is_true = |value: &String| !value.eq_ignore_ascii_case("false");
            binding.into.id() == claim.id()
                && binding.from.labels.get(PROTECT_LABEL).is_some_and(is_true)
        });
        let is_moved = self.plan.bindings.iter().any(|it| it.from.uid == claim.own_uid());
        let is_from_flux = || async {
            let object = cluster.read(&claim.id()).await?;
            Ok(object.is_some_and(|object| object.protect_label_applier().is_some()))
        };
        match (had_label, is_moved) {
            (true, _) => Ok(true),
            (_, true) => Ok(self.wanted.is_for_application),
            _ => is_from_flux().await,
        }
    }

    async fn check_secrets(&self, session: &Session) -> Result<()> {
        let cluster = &session.cluster;
        if let Some(live) = self.seen.secrets.values().next() {
            let copy = copy_of(live, session).to_copy(live, &session.home);
            match cluster.put_secret(&copy, true).await {
                Err(error) if error.is_conflict() => {}
                tried => tried.with_context(|| {
                    format!("cannot keep a copy of {:#} in namespace {}", live.id(), session.home)
                })?,
            }
        }
        for back in self.plan.secrets.iter().filter(|_| self.missing_namespace.is_none()) {
            let written = match self.seen.secrets.get(&back.into.id()) {
                Some(live) => back.into.put_into(live, &back.data),
                None => Some(back.into.to_secret(&back.data)),
            };
            if let Some(secret) = written {
                let dry_run = cluster.put_secret(&secret, true).await;
                dry_run.with_context(|| format!("cannot write {:#}", secret.id()))?;
            }
        }
        Ok(())
    }
}

/// A database object takes what it owns with it. A StatefulSet leaves its other claims alone.
pub fn propagation(id: &ObjectId) -> PropagationPolicy {
    match id.kind == stateful_set_kind() {
        true => PropagationPolicy::Orphan,
        false => PropagationPolicy::Foreground,
    }
}

/// Adds the objects that would give a member an empty volume, although they have no claim in the way.
async fn add_objects(
    cluster: &Cluster,
    plan: &mut Plan,
    source: &NamespaceState,
    target: &NamespaceState,
) -> Result<()> {
    let mut ids = Vec::new();
    for binding in &plan.bindings {
        let Some(volume) = source.now.volumes.get(&binding.volume) else { continue };
        let misses_it = target.now.stateful_sets.iter().filter(|set| {
            let template = set.template_of(&binding.into.name);
            template.is_some_and(|template| !binding.is_found_by(template, volume))
        });
        ids.extend(misses_it.map(|set| (set.id.clone(), None)));
        // An operator takes up claims only while its object is new.
        let operator = helmfence_core::volumes::operator_among(&binding.into.owner_references);
        ids.extend(operator.map(|it| (owner_id(&target.name, it), Some(it.uid.clone()))));
    }
    for (id, former_uid) in ids.into_iter().unique() {
        if let Some(live) =
            cluster.read(&id).await?.filter(|it| Some(&it.uid) != former_uid.as_ref())
        {
            plan.delete_object(id, &live.uid);
        }
    }
    Ok(())
}

/// A database object's Secrets go with it, so those that were never lost have to come back too.
async fn add_owned_secrets(session: &Session, plan: &mut Plan) -> Result<()> {
    let databases =
        plan.objects.iter().filter(|id| id.kind.is_custom() && id.kind != Kind::HelmRelease);
    for namespace in Vec::from_iter(databases.map(|id| id.namespace.clone()).unique()) {
        let secrets = session.cluster.secrets_in(&namespace).await;
        for live in secrets.with_context(|| format!("cannot list the Secrets of {namespace}"))? {
            let is_planned = plan.secrets.iter().any(|back| back.into.id() == live.id());
            if !is_planned && plan.is_owned_by_deleted(live.owners()) {
                plan.secrets.push(SecretBack::new(copy_of(&live, session), live));
            }
        }
    }
    Ok(())
}

/// The garbage collector would delete a claim whose owner is gone, as its pod soon is.
async fn drop_gone_owners(cluster: &Cluster, plan: &mut Plan) {
    let reader = ClusterReader::new(cluster);
    for binding in &mut plan.bindings {
        let mut lasting = Vec::new();
        for owner in std::mem::take(&mut binding.into.owner_references) {
            let reference = (owner_id(&binding.into.namespace, &owner), owner.uid.clone());
            let is_going = owner.kind == "Pod" || plan.object_uids.contains(&owner.uid);
            if !is_going && reader.owner(&reference).await.found().is_some() {
                lasting.push(owner);
            }
        }
        binding.into.owner_references = lasting;
    }
}
