//! Counts and logs the requests that get no verdict, and the connections that are cut off.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use prometheus_client::registry::Registry;
use strum::{IntoStaticStr, VariantNames};

use super::body::{BODY_TIME, LARGEST_BODY};
use crate::prelude::*;
use crate::server::metrics::{Counters, register, start_at_zero};

/// Why a request gets no verdict.
#[derive(Debug, thiserror::Error, IntoStaticStr, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Rejection {
    #[error("{}", clean(&shorten(.0, 512)))]
    Malformed(String),
    #[error("the body is larger than the limit of {} MiB", LARGEST_BODY >> 20)]
    TooLarge,
    #[error("the body did not arrive within the limit of {BODY_TIME:?}")]
    TooSlow,
    #[error("too many bodies of this size are being read")]
    Displaced,
}

impl Rejection {
    fn status(&self) -> StatusCode {
        match self {
            Self::Malformed(_) => StatusCode::BAD_REQUEST,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::Displaced => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        (self.status(), format!("{self}\n")).into_response()
    }
}

#[derive(Clone, Default)]
pub struct Rejections {
    requests: Counters<1>,
    connections: Counters<1>,
}

impl Rejections {
    pub fn register(into: &mut Registry) -> Self {
        let requests = register(into, "requests_rejected", "Requests that got no verdict");
        start_at_zero(&requests, "reason", Rejection::VARIANTS);
        let connections = register(into, "connections_dropped", "Connections cut off");
        start_at_zero(&connections, "reason", &["handshake", "too-slow", "displaced"]);
        Self { requests, connections }
    }

    /// The cause stays out of the log, because a parser's message may quote the body.
    pub fn request(&self, rejection: &Rejection) {
        let (status, reason) = (rejection.status(), rejection.into());
        count(&self.requests, reason, format_args!("a request was rejected with {status}"));
    }

    pub(super) fn connection(&self, peer: Option<&SocketAddr>, error: &io::Error) {
        let Some(peer) = peer else { return tracing::warn!(%error, "cannot accept a connection") };
        let (reason, advice) = match error.kind() {
            // A check that the port is open.
            ErrorKind::UnexpectedEof => return,
            ErrorKind::TimedOut => ("too-slow", ""),
            ErrorKind::Other => ("displaced", ""),
            _ => (
                "handshake",
                ". The TLS handshake failed; if that is the API server, run `helmfence doctor`",
            ),
        };
        count(
            &self.connections,
            reason,
            format_args!("dropped a connection from {peer}: {error}{advice}"),
        );
    }
}

/// Warns the first, second, fourth, eighth time and so on, so that a flood cannot fill the log.
fn count(family: &Counters<1>, reason: &'static str, message: impl Display) {
    let total = family.get_or_create(&[("reason", reason)]).inc() + 1;
    if total.is_power_of_two() {
        tracing::warn!(reason, total, "{message}");
    } else {
        tracing::debug!(reason, total, "{message}");
    }
}
