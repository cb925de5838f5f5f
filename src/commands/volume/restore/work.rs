//! The restore or move of one volume: what the person is shown, and the loop that sends its steps.

use std::time::Duration;

use helmfence_cluster::volumes::VolumeListing;
use helmfence_core::volumes::restore::{Obstacle, Plan, Snapshot, Step};
use helmfence_core::volumes::{Claim, Volume};
use k8s_openapi::api::core::v1::{Namespace, Pod};
use kube::ResourceExt;
use kube::api::ObjectMeta;

use crate::commands::volume::{Progress, operator};
use crate::prelude::*;

pub struct Work {
    pub plan: Plan,
    seen: Snapshot,
    /// Those that use a claim which is deleted.
    pods: Vec<Pod>,
    /// The one that gets the claim. `None` where it has to be created.
    namespace: Option<Namespace>,
}

impl Work {
    /// It fails where the run would, as far as reads and dry runs can tell.
    pub async fn plan(
        cluster: &Cluster,
        listing: &VolumeListing,
        volume: &str,
        from: &ObjectId,
        into: &ObjectId,
    ) -> Result<Self> {
        let seen = look(cluster, volume, from, into).await?;
        let (mut plan, reader) =
            (Plan::new(&seen, into, Timestamp::now()), ClusterReader::new(cluster));
        ensure!(plan.from.id() == *from, "volume {volume} has gone to another claim meanwhile");
        let mut pods = Vec::new();
        for claim in seen.holder(&plan.from).into_iter().chain(seen.in_the_way()) {
            operator::refuse_if_owned(&reader, listing, claim, (volume, from, into)).await?;
            let refused = || format!("cannot delete claim {}, so nothing was changed", claim.id());
            cluster.delete_typed(claim, true).await.with_context(refused)?;
            pods.extend(cluster.pods_using(&claim.id()).await?);
        }
        let mut owners = Vec::new();
        // The garbage collector deletes a claim whose owner is gone, as its pod soon is.
        for owner in plan.into.owner_references.drain(..).filter(|it| it.kind != "Pod") {
            let live = reader.owner(&operator::owner_in(&into.namespace, &owner)).await;
            owners.extend(live.found().map(|_| owner));
        }
        plan.into.owner_references = owners;
        if let Err(obstacle) = plan.next_step(&seen, Timestamp::now()) {
            let advice = match obstacle {
                Obstacle::Mismatch { .. } => {
                    "\nChange the claim in Git to what the volume has, or copy the data from a second claim: add --into NAME."
                }
                _ => "",
            };
            bail!(
                "claim {into} cannot get volume {volume}: {obstacle}. Nothing was changed.{advice}"
            );
        }
        let namespace = cluster.get::<Namespace>(None, &into.namespace).await?;
        ensure!(
            namespace.as_ref().is_none_or(|it| it.metadata.deletion_timestamp.is_none()),
            "namespace {} is being deleted. Run this again when it has gone",
            into.namespace
        );
        if namespace.is_some() && seen.target.is_none() {
            let claim = plan.claim(&seen.volume);
            let refused = || format!("cannot create claim {into}, so nothing was changed");
            cluster.create(&claim, true).await.with_context(refused)?;
        }
        Ok(Self { plan, seen, pods, namespace })
    }

    pub fn describe(&self) -> Vec<String> {
        let Self { plan, seen, .. } = self;
        let (from, into, volume) = (plan.from.id(), plan.into.id(), &seen.volume);
        let holder = seen.holder(&plan.from);
        let origin = match (holder, plan.from.deleted_at) {
            (None, Some(time)) if from == into => format!("which it had until {time:.0}"),
            (Some(_), _) => format!("which claim {from} has now"),
            _ => format!("which claim {from} had"),
        };
        let mut lines = vec![format!(
            "Claim {into} gets volume {} ({}), {origin}.",
            plan.volume,
            volume.size()
        )];
        let mut add = |line: String| lines.push(format!("  {line}"));
        let namespace = &into.namespace;
        match (&self.namespace, &plan.from.namespace_uid) {
            (None, _) => add(format!("Namespace {namespace} is created.")),
            (Some(it), Some(uid))
                if from.namespace == *namespace && it.uid().as_ref() != Some(uid) =>
            {
                add(format!(
                    "Namespace {namespace} has been created anew since then. Whoever has it now gets the data."
                ));
            }
            _ => {}
        }
        if holder.is_some() {
            add(format!(
                "Claim {from} is deleted. If Git still has it, Flux creates it again, empty."
            ));
        }
        if let Some(claim) = seen.in_the_way() {
            let kept = claim.volume_name().map(|it| format!(" Its volume {it} is kept."));
            add(format!("The present claim {into} is deleted.{}", kept.unwrap_or_default()));
        }
        for pod in &self.pods {
            let comes_back = pod.owners().iter().any(|it| it.controller == Some(true));
            let (namespace, name) = (pod.namespace().unwrap_or_default(), pod.name_any());
            let rest = if comes_back { "" } else { ", and nothing creates it again" };
            add(format!("Pod {namespace}/{name} is deleted{rest}."));
        }
        if plan.into.spec.is_none() {
            add("helmfence never saw the claim, so the new one has the volume's size and class, and no labels.".into());
        }
        if let Some(places) = volume.places() {
            add(format!("Its pods can run only where {places}."));
        }
        lines
    }

    pub async fn run(&self, cluster: &Cluster, timeout: Duration) -> Result<()> {
        let (plan, mut progress) = (&self.plan, Progress::start(timeout));
        let (from, into) = (plan.from.id(), plan.into.id());
        if self.namespace.is_none() {
            let metadata =
                ObjectMeta { name: Some(into.namespace.clone()), ..ObjectMeta::default() };
            let namespace = Namespace { metadata, ..Namespace::default() };
            progress.after(cluster.create(&namespace, false).await.map(drop)).await?;
        }
        loop {
            let seen = look(cluster, &plan.volume, &from, &into).await?;
            let step = plan.next_step(&seen, Timestamp::now());
            let sent = match step
                .map_err(|it| anyhow::anyhow!("{it}. Run this again to see what can be done now"))?
            {
                Step::Write(volumes) => cluster.write_volume(&volumes[0], &volumes[1]).await,
                Step::DeleteClaim(claim) => cluster.delete_typed(&*claim, false).await,
                Step::CreateClaim(claim) => match cluster.create(&*claim, false).await {
                    // Unlike a failed test in a patch, this will not pass.
                    Err(error) if error.code() == Some(http::StatusCode::UNPROCESSABLE_ENTITY) => {
                        bail!(error)
                    }
                    created => created.map(drop),
                },
                Step::DeletePods(claim) => {
                    self.delete_pods(cluster, &claim, &mut progress).await?;
                    progress.wait_for(format!("claim {} to go", claim.id())).await?;
                    continue;
                }
                Step::WaitForBinding => {
                    progress.wait_for(format!("Kubernetes to bind claim {into}")).await?;
                    continue;
                }
                Step::Done => return Ok(()),
            };
            progress.after(sent).await?;
        }
    }

    /// A new pod is not scheduled while its claim is being deleted, and only a scheduled one holds that up.
    async fn delete_pods(
        &self,
        cluster: &Cluster,
        claim: &Claim,
        progress: &mut Progress,
    ) -> Result<()> {
        let id = claim.id();
        let pods = cluster.pods_using(&id).await?;
        for pod in pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none()) {
            if self.pods.iter().any(|planned| planned.uid() == pod.uid()) {
                progress.after(cluster.delete_typed(pod, false).await).await?;
            } else if pod.spec.as_ref().is_some_and(|it| it.node_name.is_some()) {
                let name = clean(&pod.name_any()).into_owned();
                bail!(
                    "pod {name} has begun to use claim {id} since the plan was made. Run this again to go on"
                );
            }
        }
        Ok(())
    }
}

async fn look(
    cluster: &Cluster,
    volume: &str,
    from: &ObjectId,
    into: &ObjectId,
) -> Result<Snapshot> {
    let read = async |name: &str| cluster.get::<Volume>(None, name).await;
    let volume = read(volume).await?.with_context(|| format!("volume {volume} has been erased"))?;
    let source = if from == into { None } else { cluster.claim(from).await? };
    let target = cluster.claim(into).await?;
    let target_volume = match target.as_ref().and_then(ClaimExt::volume_name) {
        Some(other) if other != volume.name() => read(other).await?,
        _ => None,
    };
    Ok(Snapshot { volume, source, target, target_volume })
}
