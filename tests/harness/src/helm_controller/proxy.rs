//! Passes the controller's calls on to the API server, except its watch of HelmReleases.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use futures::StreamExt;
use http::header::{CONTENT_TYPE, HOST};
use http::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::gate::Gate;
use crate::helm_controller::Journal;
use crate::release::{API_VERSION, items};
use crate::{Actor, ReleaseRef};

#[derive(Clone)]
pub(super) struct Proxy {
    pub actor: Actor,
    pub gate: Arc<Mutex<Gate>>,
    pub journal: Arc<Mutex<Journal>>,
}

impl Proxy {
    pub async fn serve(self, listener: TcpListener) {
        let router = Router::new().fallback(async move |request: Request| {
            let answer = self.answer(request).await;
            answer.unwrap_or_else(|error| failure(StatusCode::BAD_GATEWAY, &format!("{error:#}")))
        });
        let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
        axum::serve(listener, router).await.expect("serve the proxy");
    }

    async fn answer(&self, request: Request) -> Result<Response> {
        let uri = request.uri().clone();
        let query = uri.query().unwrap_or_default();
        match Vec::from_iter(uri.path().split('/').skip(1))[..] {
            ["apis", _, _, "helmreleases"] if query.contains("watch=true") => {
                let lines = self.gate.lock().unwrap().connect();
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
        self.journal.lock().unwrap().helm_errors.get(&(namespace, name).into()).cloned()
    }

    async fn write_status(&self, request: Request, release: &ReleaseRef) -> Result<Response> {
        let (head, body) = request.into_parts();
        let sent = to_bytes(body, usize::MAX).await?;
        let status = &serde_json::from_slice::<Value>(&sent)?["status"];
        // Before the write: once that is answered, a release still in the cache can get another pass.
        let _pass =
            self.gate.lock().unwrap().acknowledge(release, &status["lastHandledReconcileAt"]);
        let response = self.forward(Request::from_parts(head, sent.into())).await?;
        self.journal.lock().unwrap().observe(release, items(&status["conditions"]));
        Ok(response)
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
