//! Applies one manifest: substitute, put the result to the rules, write.

use helmfence_cluster::Apply;
use helmfence_cluster::actions::{self, MOST_WRITES, Sent};
use helmfence_core::flux::substitution::Substituted;
use helmfence_core::ordering::Manifest;
use helmfence_core::rules::{Case, Identity, Phase, Question, Write, judge};
use serde_json::Value;

use crate::prelude::*;

const MANAGER: &str = "helmfence-rollout";

/// Gives the rules' warnings and the API server's. Those, and errors, may quote what is in `substituted`.
pub async fn run(
    writer: &Writer,
    manifest: &Manifest,
    force: bool,
    substituted: &mut Substituted,
) -> Result<Vec<String>> {
    let (cluster, id) = (&writer.cluster, &manifest.release.id);
    let mut object = substitute(cluster, manifest, substituted).await?;
    let mut old = cluster.read(id).await?;
    for _ in 0..MOST_WRITES {
        ensure!(!old.as_ref().is_some_and(Object::is_terminating), "it is being deleted");
        object["metadata"]["resourceVersion"] =
            old.as_ref().map(|old| &*old.resource_version).into();
        let version = &manifest.version;
        let apply = Apply { id, version, object: &object, manager: MANAGER, force, dry_run: false };
        let settled = match (write(writer, old.as_ref(), apply).await, &old) {
            (Err(actions::Error::Cluster(error)), Some(old)) if error.is_lost_race() => {
                writer.settle(old, Err(error)).await
            }
            (Err(error), _) => Err(error),
            (Ok(warnings), _) => return Ok(warnings),
        };
        old = match settled {
            Ok(Sent::Overtaken(newer) | Sent::Written(newer)) => Some(newer),
            Ok(Sent::Gone) => cluster.read(id).await?,
            Err(actions::Error::Cluster(error)) if error.is_conflict() => {
                bail!("{error}. To take those fields over, pass --force-conflicts")
            }
            Err(error) => return Err(error.into()),
        };
    }
    Err(actions::Error::Contended(id.clone()).into())
}

async fn substitute(
    cluster: &Cluster,
    manifest: &Manifest,
    substituted: &mut Substituted,
) -> Result<Value> {
    let mut object = manifest.object.clone();
    if manifest.substitutions.is_empty() {
        return Ok(object);
    }
    // Only now, because an earlier wave may have installed the source's CRD.
    let kinds = cluster.kinds().await?;
    for substitution in &manifest.substitutions {
        let source = &substitution.source;
        let found = cluster.object(&kinds, source, substitution.version.as_deref()).await?.with_context(|| {
            format!(
                "its source {source:#} does not exist. If a release installs it, add that one to spec.dependsOn"
            )
        })?;
        substitution.carry_out(&found, &mut object, substituted).map_err(anyhow::Error::msg)?;
    }
    let is_kept = |field| object.pointer(field) == manifest.object.pointer(field);
    ensure!(
        ["/apiVersion", "/kind", "/metadata/namespace", "/metadata/name"].into_iter().all(is_kept),
        "a substitution changes which object the manifest is"
    );
    Ok(object)
}

/// Only the API server can merge an apply, so the rules judge the result of a dry run.
async fn write(
    writer: &Writer,
    old: Option<&Object>,
    apply: Apply<'_>,
) -> Result<Vec<String>, actions::Error> {
    // They may quote what was substituted, so they are handed back and not shown.
    let (sender, from_server) = std::sync::mpsc::channel();
    let cluster = &writer.cluster.with_warnings(move |warning| _ = sender.send(warning.to_owned()));
    let mut warnings = Vec::new();
    if let Some(old) = old {
        let new = cluster.apply_manifest(Apply { dry_run: true, ..apply }).await?;
        let state = ClusterReader::new(cluster).chart(old, &new).await;
        let judged = |may_override| {
            let write = Write::Update { old, new: &new, only_finalizers: false };
            let identity = Identity { user: &writer.user, field_manager: Some(MANAGER) };
            let state = &ClusterState { may_override, ..state.clone() };
            let case = Case::new(&writer.policy, write, identity, Timestamp::now());
            judge(Phase::Validate, &Case { state, ..case })
        };
        let mut judgement = judged(None);
        if judgement.question == Some(Question::MayOverride) {
            judgement = judged(Some(cluster.may_override(&old.id).await?));
        }
        if let Some(refusal) = judgement.refusal {
            return Err(actions::Error::Refused(refusal));
        }
        warnings = judgement.warnings;
    }
    let applied = cluster.apply_manifest(apply).await?;
    warnings.extend(advice::hand_over(&applied, MANAGER).map(|advice| advice.to_string()));
    Ok(warnings.into_iter().chain(from_server.try_iter()).unique().collect())
}
