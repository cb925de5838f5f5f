//! Streams the logs of helmfence's server pods.

use std::pin::Pin;
use std::time::Duration;

use futures::{AsyncRead, AsyncReadExt, TryFutureExt};
use helmfence_core::chart::{NAME, SERVER_LABELS};
use helmfence_core::prelude::*;
use k8s_openapi::api::core::v1::Pod;
use kube::api::LogParams;

use crate::objects::requests;
use crate::{Cluster, Error, Scope, within};

/// One run of a server's container. The kubelet keeps the current one and the one before.
#[derive(Clone, Debug, derive_more::Display)]
#[display("pod {namespace}/{pod}{}", if *is_previous { " before its restart" } else { "" })]
pub struct ServerRun {
    namespace: String,
    pod: String,
    is_previous: bool,
}

impl Cluster {
    /// Pod by pod, and the earlier run of each first.
    pub async fn server_runs(&self, namespace: &str) -> Result<Vec<ServerRun>, Error> {
        let scope = Scope::namespace(Some(namespace)).labelled(SERVER_LABELS);
        let runs = |pod: Pod| {
            let statuses = pod.status.and_then(|status| status.container_statuses);
            let status = statuses.into_iter().flatten().find(|status| status.name == NAME)?;
            let has_ended_before = status.last_state.is_some_and(|last| last.terminated.is_some());
            // While a container waits, its current log is that of the run before.
            let has_current = status.state.is_some_and(|state| state.waiting.is_none());
            let (namespace, pod) = (namespace.to_owned(), pod.metadata.name?);
            let current = ServerRun { namespace, pod, is_previous: false };
            let previous = ServerRun { is_previous: true, ..current.clone() };
            Some([has_ended_before.then_some(previous), has_current.then_some(current)])
        };
        Ok(self.list_typed(&scope, runs).await?.into_iter().flatten().flatten().collect())
    }

    /// The log in parts. The time-out is for each part, as the whole may be of any length.
    pub async fn server_log(
        &self,
        run: &ServerRun,
        since: Option<Timestamp>,
    ) -> Result<Log, Error> {
        let params = LogParams {
            container: Some(NAME.to_owned()),
            previous: run.is_previous,
            since_time: since.filter(|since| *since > Timestamp::UNIX_EPOCH),
            ..LogParams::default()
        };
        let request = requests::<Pod>(Some(&run.namespace)).logs(&run.pod, &params)?;
        let log = self
            .retry(|| within(self.timeout, self.client.request_stream(request.clone())))
            .await?;
        Ok(Log(Box::pin(log), self.timeout))
    }
}

pub struct Log(Pin<Box<dyn AsyncRead>>, Duration);

impl Log {
    pub async fn read(&mut self, part: &mut [u8]) -> Result<usize, Error> {
        within(self.1, self.0.read(part).map_err(kube::Error::ReadEvents)).await
    }
}
