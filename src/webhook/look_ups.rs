//! Answers the rules' questions from the cluster, within a bounded time.

use std::time::Duration;

use k8s_openapi::api::core::v1::ServiceAccount;
use tokio::time::{Instant, timeout};

use super::{Admission, Review};
use crate::forecast::Credential;
use crate::rules::{Facts, Question, Write};

/// A review makes three look-ups at most, and the chart gives the webhook ten seconds.
const TIMEOUT: Duration = Duration::from_secs(2);

/// The values of the metric's label.
pub(super) const NAMES: [&str; 5] =
    ["override", "helm-controller", "service-account", "chart-source", "release"];

impl Admission {
    /// A failed or slow look-up grants no override, and never shows that something is gone.
    pub(super) async fn find_out(
        &self,
        question: Question,
        review: &Review,
        write: Write<'_>,
        arrived: Instant,
        facts: &mut Facts,
    ) {
        let (cluster, subject) = (&self.cluster, &write.object().id);
        match question {
            Question::MayOverride => {
                let allowed = cluster.user_may_override(review.user.clone(), subject);
                facts.may_override = Some(self.look_up("override", allowed).await == Some(true));
            }
            Question::FluxIsAbsent => {
                let is_absent = self.look_up("helm-controller", self.flux.is_absent(arrived)).await;
                facts.flux_is_absent = Some(is_absent == Some(true));
            }
            Question::ServiceAccount(name) => {
                let exists = cluster.is_present::<ServiceAccount>(&subject.namespace, &name);
                let is_missing = self.look_up("service-account", exists).await == Some(false);
                facts.around.missing_credential =
                    is_missing.then_some(Credential::ServiceAccount(name));
                facts.has_looked_for_account = true;
            }
            Question::ChartSource(id) => {
                let source = self.look_up("chart-source", cluster.chart_source(&id)).await;
                facts.around.chart_source = Some((id, source.into()));
            }
            Question::CurrentRelease => {
                let current = self.look_up("release", cluster.read(subject)).await;
                facts.current = Some(current.flatten().map(Box::new));
            }
        }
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
