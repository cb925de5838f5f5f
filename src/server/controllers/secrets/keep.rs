//! Makes the copies of Secrets that have just been deleted.

use std::time::Duration;

use backon::Retryable;
use helmfence_cluster::{Error, back_off};
use helmfence_core::flux::helmrelease::storage::Record;
use helmfence_core::secrets::{
    Cause, Circumstances, Entry, Exception, KeptSecret, Secret, Surplus, helm_release_of,
    storage_namespaces,
};
use k8s_openapi::api::core::v1::Namespace;
use tokio::time::{Instant, timeout_at};

use super::SecretController;
use super::index::Index;
use super::metrics::{Dropped, Task};
use crate::prelude::*;

/// How long it holds on to a Secret while the API server fails. This process has the only copy.
const PATIENCE: Duration = Duration::from_mins(5);
/// For finding out why some Secrets went. An owner can be of a kind whose API server hangs.
const LOOK_UP_TIME: Duration = Duration::from_secs(5);

struct Candidate {
    secret: Secret,
    kept: KeptSecret,
}

impl SecretController {
    pub(super) async fn keep_all(&self, mut deleted: Vec<Secret>) {
        deleted.retain(|secret| Exception::of(secret, None).is_none());
        let by_namespace = deleted.into_iter().into_group_map_by(|it| it.namespace().to_owned());
        _ = self.index.subscribe().wait_for(Index::is_filled).await;
        let keep = async |(name, secrets): (String, _)| self.keep_from(&name, secrets).await;
        concurrently(by_namespace, keep).await;
    }

    async fn keep_from(&self, name: &str, mut secrets: Vec<Secret>) {
        let is_in_reach = |secret: &Secret| self.index.borrow().is_in_reach(secret);
        // Whatever is not known is no reason to let a Secret go.
        if !secrets.iter().all(is_in_reach)
            && persist(|| self.cluster.has_claim(name)).await.is_ok_and(|has_claim| !has_claim)
        {
            secrets.retain(is_in_reach);
        }
        if secrets.is_empty() {
            return;
        }
        let namespace = persist(|| self.cluster.get::<Namespace>(None, name)).await.ok();
        let namespace = Lookup::from(namespace.as_ref().map(Option::as_ref));
        let mut candidates = Vec::new();
        for secret in secrets {
            candidates.extend(self.candidate(secret, namespace.found().copied()).await);
        }

        let evicted = self.make_room(name, &mut candidates);
        let deadline = Instant::now() + LOOK_UP_TIME;
        let keep = async |mut candidate: Candidate| {
            candidate.kept.saved.cause =
                self.cause(&candidate.secret, namespace.clone(), deadline).await;
            self.store(candidate).await
        };
        // Otherwise a copy might go for one that never came. The sweep holds the bound.
        if concurrently(candidates, keep).await.into_iter().all(|is_stored| is_stored) {
            self.delete(Task::Evict, evicted).await;
        }
    }

    async fn candidate(&self, secret: Secret, namespace: Option<&Namespace>) -> Option<Candidate> {
        let namespace = namespace.filter(|namespace| secret.was_in(namespace));
        let policy = &self.context.writer.policy.keep_volumes;
        let kept = KeptSecret::new(&secret, namespace, Cause::Unknown, policy, Timestamp::now());
        if Exception::of(&secret, namespace).is_some() || self.index.borrow().store.has(&kept) {
            return None;
        }
        let by_command = self.index.borrow().store.copy_by_command(&kept).map(str::to_owned);
        if let Some(name) = by_command
            && let Ok(Some(copy)) = persist(|| self.cluster.get(Some(self.home()), &name)).await
            && secret.has_same_data(&copy)
        {
            return None;
        }
        Some(Candidate { secret, kept })
    }

    /// Leaves the candidates that fit, which then count as stored, and gives the copies that they evict.
    fn make_room(&self, namespace: &str, candidates: &mut Vec<Candidate>) -> Vec<(String, Entry)> {
        let entry = |candidate: &Candidate| Entry::from(&candidate.kept);
        let Surplus { refused, evicted } = {
            let index = self.index.borrow();
            index.store.surplus(
                namespace,
                candidates.iter().map(entry).collect(),
                &index.lost_volumes(),
            )
        };
        let is_refused =
            |it: &mut Candidate| refused.iter().any(|entry| entry.name == it.kept.name);
        let refused = Vec::from_iter(candidates.extract_if(.., is_refused).map(|it| it.secret));
        let why = "there is no room for more copies from its namespace";
        self.note_dropped(&refused, Dropped::NoRoom, why);
        self.index.send_modify(|index| {
            candidates.iter().for_each(|candidate| index.store.insert(namespace, entry(candidate)));
        });
        evicted.into_iter().map(|entry| (namespace.to_owned(), entry)).collect()
    }

    async fn store(&self, Candidate { secret, kept }: Candidate) -> bool {
        let outcome = persist(|| self.cluster.keep_secret(self.home(), &kept, &secret)).await;
        match &outcome {
            Ok(true) => self.note_write(Task::Keep, &secret.id().to_string(), &kept.name),
            // The other replica was first.
            Ok(false) => {}
            Err(error) => {
                self.index.send_modify(|index| index.store.remove(secret.namespace(), &kept.name));
                self.note_failure("store the copy of a Secret", error);
                self.note_dropped(&[secret], Dropped::Failed, "its copy could not be stored");
            }
        }
        outcome.is_ok()
    }

    /// The Secrets are of one namespace. Its Event is posted once a minute, so a flood silences no other.
    fn note_dropped(&self, secrets: &[Secret], reason: Dropped, why: &str) {
        let Some(first) = secrets.first() else { return };
        let counter = self.metrics.dropped.get_or_create(&[("reason", reason.into())]).clone();
        counter.inc_by(secrets.len() as u64);
        let note =
            format!("Not kept, because {why}: Secret {}", some_of(secrets.iter().map(Secret::id)));
        tracing::warn!("{note}");
        let object = Object { id: first.id(), uid: first.own_uid().into(), ..Object::default() };
        self.context.records.events.post_for(
            first.namespace(),
            &object,
            "SecretNotKept",
            reason.into(),
            &note,
        );
    }

    async fn cause(
        &self,
        secret: &Secret,
        namespace: Lookup<&Namespace>,
        deadline: Instant,
    ) -> Cause {
        let mut found = Circumstances {
            namespace,
            has_lost_owners: None,
            helm_record: Lookup::Unknown,
            is_release_gone: false,
        };
        if Cause::of(secret, &found) == Cause::Namespace {
            return Cause::Namespace;
        }
        let cache = &self.context.cache;
        let release = secret.release().map(|id| cache.get(&id));
        let (owners, record) = tokio::join!(
            timeout_at(deadline, persist(|| self.has_lost_owners(secret))),
            timeout_at(deadline, persist(|| self.helm_record(secret, release.clone().flatten()))),
        );
        found.has_lost_owners = owners.ok().and_then(Result::ok);
        found.helm_record = record.ok().and_then(Result::ok).into();
        found.is_release_gone =
            cache.is_filled() && release.is_some_and(|it| it.is_none_or(|it| it.is_terminating()));
        Cause::of(secret, &found)
    }

    async fn has_lost_owners(&self, secret: &Secret) -> Result<bool, Error> {
        for owner in secret.owners() {
            if self.cluster.is_owner_alive(secret.namespace(), owner).await? {
                return Ok(false);
            }
        }
        Ok(!secret.owners().is_empty())
    }

    /// As it was at the delete, because Helm may have finished since.
    async fn helm_record(
        &self,
        secret: &Secret,
        release: Option<std::sync::Arc<Object>>,
    ) -> Result<Option<Record>, Error> {
        let Some(name) = helm_release_of(secret) else { return Ok(None) };
        let version = kube::ResourceExt::resource_version(secret);
        for namespace in storage_namespaces(secret, release.as_deref()) {
            if let Some(record) =
                self.cluster.helm_record_at(&namespace, name, version.clone()).await?
            {
                return Ok(Some(record));
            }
        }
        Ok(None)
    }
}

async fn persist<T, F: Future<Output = Result<T, Error>>>(
    call: impl FnMut() -> F,
) -> Result<T, Error> {
    let pauses = back_off(Duration::from_millis(100), Duration::from_secs(5));
    call.retry(pauses.with_total_delay(Some(PATIENCE))).when(Error::is_transient).await
}
