//! Passes the controller's calls on to the API server, except its watch of HelmReleases.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Result;
use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use http::header::{ACCEPT_ENCODING, CONTENT_TYPE, HOST, TRANSFER_ENCODING};
use http::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::sync::oneshot::{self, Receiver, Sender};

use super::gate::Gate;
use super::journal::Journal;
use crate::release::{API_VERSION, items};
use crate::{Actor, ReleaseRef};

/// The writes to a HelmRelease with which a pass ends, in order. Each is sent even if the one before failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Write {
    /// `status.conditions`.
    Conditions,
    /// The whole list, with no lock.
    Finalizers,
    /// The rest of the status.
    Status,
}

pub(super) struct Proxy {
    pub actor: Actor,
    pub journal: Mutex<Journal>,
    /// By storage namespace and Helm name.
    pub helm_errors: Mutex<HashMap<ReleaseRef, String>>,
    gate: Mutex<Gate>,
    pauses: Mutex<HashMap<(ReleaseRef, Write), Pause>>,
}

struct Pause {
    arrived: Sender<()>,
    resumed: Receiver<()>,
}

impl Proxy {
    pub fn new(actor: Actor) -> Self {
        let (journal, helm_errors, gate, pauses) = Default::default();
        Self { actor, journal, helm_errors, gate, pauses }
    }

    pub fn gate(&self) -> MutexGuard<'_, Gate> {
        self.gate.lock().unwrap()
    }

    /// The first tells when the write has arrived. It is held until the second is dropped.
    pub fn pause_before(&self, write: Write, release: ReleaseRef) -> (Receiver<()>, Sender<()>) {
        let ((arrived, arrival), (resume, resumed)) = (oneshot::channel(), oneshot::channel());
        self.pauses.lock().unwrap().insert((release, write), Pause { arrived, resumed });
        (arrival, resume)
    }

    pub fn router(self: Arc<Self>) -> Router {
        Router::new().fallback(async move |request: Request| {
            let answer = self.answer(request).await;
            answer.unwrap_or_else(|error| failure(StatusCode::BAD_GATEWAY, &format!("{error:#}")))
        })
    }

    async fn answer(&self, request: Request) -> Result<Response> {
        let uri = request.uri().clone();
        let query = uri.query().unwrap_or_default();
        match Vec::from_iter(uri.path().split('/').skip(1))[..] {
            ["apis", _, _, "helmreleases"] if query.contains("watch=true") => {
                let lines = self.gate().connect();
                Ok(as_json(StatusCode::OK, Body::from_stream(lines.map(Ok::<_, Infallible>))))
            }
            ["apis", _, _, "helmreleases"] => {
                let metadata = json!({"resourceVersion": "1"});
                let list = json!({"apiVersion": API_VERSION, "kind": "HelmReleaseList", "metadata": metadata, "items": []});
                Ok(as_json(StatusCode::OK, list.to_string().into()))
            }
            ["apis", _, _, "namespaces", namespace, "helmreleases", name, "status"] => {
                self.write_status(request, &(namespace, name).into()).await
            }
            ["apis", _, _, "namespaces", namespace, "helmreleases", name]
                if request.method() == Method::PATCH =>
            {
                self.pause(Write::Finalizers, &(namespace, name).into()).await;
                self.forward_write(request).await
            }
            ["api", "v1", "namespaces", namespace, "secrets"]
                if request.method() == Method::GET =>
            {
                match self.helm_error(namespace, query) {
                    Some(message) => Ok(failure(StatusCode::INTERNAL_SERVER_ERROR, &message)),
                    None => self.forward(request).await,
                }
            }
            _ => self.forward(request).await,
        }
    }

    /// Helm looks for a release's revisions by the label `name`.
    fn helm_error(&self, namespace: &str, query: &str) -> Option<String> {
        let name = query.split_once("name%3D")?.1.split(['%', '&']).next()?;
        self.helm_errors.lock().unwrap().get(&(namespace, name).into()).cloned()
    }

    async fn write_status(&self, request: Request, release: &ReleaseRef) -> Result<Response> {
        let (head, body) = request.into_parts();
        let sent = to_bytes(body, usize::MAX).await?;
        let status = &serde_json::from_slice::<Value>(&sent)?["status"];
        let write = if status["conditions"].is_null() { Write::Status } else { Write::Conditions };
        self.pause(write, release).await;
        // Before the write: once that is answered, a release still in the cache can get another pass.
        let _pass = self.gate().acknowledge(release, &status["lastHandledReconcileAt"]);
        let response = self.forward_write(Request::from_parts(head, sent.into())).await?;
        self.journal.lock().unwrap().observe(release, items(&status["conditions"]));
        Ok(response)
    }

    async fn pause(&self, write: Write, release: &ReleaseRef) {
        let pause = self.pauses.lock().unwrap().remove(&(release.clone(), write));
        if let Some(Pause { arrived, resumed }) = pause {
            _ = arrived.send(());
            _ = resumed.await;
        }
    }

    /// The controller writes conditions over its cached version, and soon gives up on conflicts.
    async fn forward_write(&self, mut request: Request) -> Result<Response> {
        request.headers_mut().remove(ACCEPT_ENCODING);
        let (mut head, body) = self.forward(request).await?.into_parts();
        head.headers.remove(TRANSFER_ENCODING);
        let body = to_bytes(body, usize::MAX).await?;
        if head.status.is_success() {
            self.gate().catch_up(&serde_json::from_slice(&body)?);
        }
        Ok(Response::from_parts(head, body.into()))
    }

    async fn forward(&self, request: Request) -> Result<Response> {
        let (mut head, body) = request.into_parts();
        let body = to_bytes(body, usize::MAX).await?.to_vec();
        head.headers.remove(HOST);
        let request = http::Request::from_parts(head, body.into());
        Ok(self.actor.client().send(request).await?.map(Body::new))
    }
}

fn failure(code: StatusCode, message: &str) -> Response {
    let status = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code.as_u16(), "message": message});
    as_json(code, status.to_string().into())
}

fn as_json(code: StatusCode, body: Body) -> Response {
    (code, [(CONTENT_TYPE, "application/json")], body).into_response()
}
