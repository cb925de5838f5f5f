//! Answers the rules' questions from the cluster, within a bounded time.

use std::time::Duration;

use helmfence_core::forecast::Credential;
use helmfence_core::review::Review;
use helmfence_core::rules::{Question, Write};
use k8s_openapi::api::core::v1::ServiceAccount;
use tokio::time::{Instant, timeout};

use super::Admission;
use crate::prelude::*;

/// A review's look-ups add up to eight seconds at most, and the chart gives the webhook ten.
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

    /// With why it may be out of date.
    pub(super) async fn graph_for(&self, write: Write<'_>) -> (Graph, Option<String>) {
        let object = write.object();
        // Nothing that it would prune is a reason to refuse a Kustomization.
        if object.id.kind == Kind::Kustomization {
            return (self.cache.graph(), None);
        }
        let context = self.cache.read_delete_context(object).await;
        if let Some(cause) = &context.doubt {
            tracing::warn!(object = ?object.id.label(), cause, "in doubt about a write");
            self.metrics.count_failed_look_up("listing");
        }
        (context.graph, context.doubt)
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
