//! Answers the rules' questions from the cluster, within a bounded time.

use std::time::Duration;

use futures::future::join_all;
use helmfence_core::forecast::Credential;
use helmfence_core::review::Review;
use helmfence_core::rules::{Question, Write};
use k8s_openapi::api::core::v1::ServiceAccount;
use tokio::time::{Instant, timeout};

use super::Admission;
use crate::prelude::*;

/// A review makes four look-ups at most, and the chart gives the webhook ten seconds.
const TIMEOUT: Duration = Duration::from_secs(2);

/// The values of the metric's label.
pub(super) const NAMES: [&str; 6] =
    ["override", "helm-controller", "service-account", "chart-source", "release", "listing"];

impl Admission {
    /// A failed or slow look-up grants no override, and never shows that something is gone.
    pub(super) async fn find_out(
        &self,
        question: Question,
        review: &Review,
        write: Write<'_>,
        arrived: Instant,
        state: &mut ClusterState,
    ) {
        let (cluster, subject) = (&self.cluster, &write.object().id);
        match question {
            Question::MayOverride => {
                let allowed = cluster.user_may_override(review.user.clone(), subject);
                state.may_override = Some(self.look_up("override", allowed).await == Some(true));
            }
            Question::FluxIsAbsent => {
                let is_absent = self.look_up("helm-controller", self.flux.is_absent(arrived)).await;
                state.flux_is_absent = Some(is_absent == Some(true));
            }
            Question::ServiceAccount(name) => {
                let exists = cluster.is_present::<ServiceAccount>(&subject.namespace, &name);
                let found =
                    self.look_up("service-account", exists).await.map(|it| it.then_some(()));
                state.credential = Some((Credential::ServiceAccount(name), found.into()));
            }
            Question::ChartSource(id) => {
                let source = self.look_up("chart-source", cluster.chart_source(&id)).await;
                state.chart_source = Some((id, source.into()));
            }
            Question::CurrentRelease => {
                let current = self.look_up("release", cluster.read(subject)).await;
                state.current = Some(current.map(|it| it.map(Box::new)).into());
            }
        }
    }

    /// From the cache. A kind that it does not have yet is listed: everywhere and, in case that takes
    /// too long, in the one namespace that matters most.
    pub(super) async fn graph_around(&self, id: &ObjectId) -> Graph {
        let near = Some(id.place()).filter(|it| !it.is_empty());
        let of_kind = async |kind| {
            if let Some(cached) = self.cache.all(kind) {
                return cached;
            }
            let nearby =
                async { timeout(TIMEOUT, self.cache.list(kind, Some(near?))).await.ok()?.ok() };
            let (all, nearby) =
                tokio::join!(self.look_up("listing", self.cache.list(kind, None)), nearby);
            all.or(nearby).unwrap_or_default()
        };
        Graph::new(join_all(PROTECTABLE.iter().map(of_kind)).await.into_iter().flatten())
    }

    async fn look_up<T>(
        &self,
        what: &'static str,
        call: impl Future<Output = Result<T, impl ToString>>,
    ) -> Option<T> {
        let cause = match timeout(TIMEOUT, call).await {
            Ok(Ok(answer)) => return Some(answer),
            Ok(Err(error)) => error.to_string(),
            Err(elapsed) => elapsed.to_string(),
        };
        tracing::warn!(what, cause, "a look-up failed");
        self.metrics.count_failed_look_up(what);
        None
    }
}
