//! Counts and logs the requests that get no verdict, and the connections that are cut off.

use std::fmt::Display;
use std::net::SocketAddr;

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;

use super::body::{BODY_TIME, LARGEST_BODY};
use crate::text::{clean, shorten};

/// Why a request gets no verdict.
#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    #[error("{}", clean(&shorten(.0, 512)))]
    Malformed(String),
    #[error("the body is larger than the limit of {} MiB", LARGEST_BODY >> 20)]
    TooLarge,
    #[error("the body did not arrive within the limit of {BODY_TIME:?}")]
    TooSlow,
    #[error("too many bytes are buffered, and this request has held the most for the longest")]
    Displaced,
}

impl Rejection {
    fn status_and_reason(&self) -> (StatusCode, &'static str) {
        match self {
            Self::Malformed(_) => (StatusCode::BAD_REQUEST, "malformed"),
            Self::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "too-large"),
            Self::TooSlow => (StatusCode::REQUEST_TIMEOUT, "too-slow"),
            Self::Displaced => (StatusCode::SERVICE_UNAVAILABLE, "displaced"),
        }
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        (self.status_and_reason().0, format!("{self}\n")).into_response()
    }
}

/// Why a connection was cut off.
#[derive(Debug, thiserror::Error)]
pub(super) enum Cutoff {
    #[error("the TLS handshake failed ({0}); if that is the API server, run `helmfence doctor`")]
    Handshake(std::io::Error),
    #[error("its first request did not arrive in time")]
    TooSlow,
    #[error("there are too many connections, and this one was idle for the longest")]
    Displaced,
}

impl Cutoff {
    fn reason(&self) -> &'static str {
        match self {
            Self::Handshake(_) => "handshake",
            Self::TooSlow => "too-slow",
            Self::Displaced => "displaced",
        }
    }
}

type ByReason = Family<[(&'static str, &'static str); 1], Counter>;

#[derive(Clone, Default)]
pub struct Rejections {
    requests: ByReason,
    connections: ByReason,
}

impl Rejections {
    pub fn register(registry: &mut Registry) -> Self {
        let Self { requests, connections } = Self::default();
        for reason in ["malformed", "too-large", "too-slow", "displaced"] {
            requests.get_or_create_owned(&[("reason", reason)]);
        }
        for reason in ["handshake", "too-slow", "displaced"] {
            connections.get_or_create_owned(&[("reason", reason)]);
        }
        registry.register("requests_rejected", "Requests that got no verdict", requests.clone());
        registry.register("connections_dropped", "Connections cut off", connections.clone());
        Self { requests, connections }
    }

    /// The cause stays out of the log, because a parser's message may quote the body.
    pub fn request(&self, rejection: &Rejection) {
        let (status, reason) = rejection.status_and_reason();
        count(&self.requests, reason, format_args!("a request was rejected with {status}"));
    }

    pub(super) fn connection(&self, peer: SocketAddr, cutoff: &Cutoff) {
        let message = format_args!("dropped a connection from {peer}: {cutoff}");
        count(&self.connections, cutoff.reason(), message);
    }
}

/// Warns the first, second, fourth, eighth time and so on, so that a flood cannot fill the log.
fn count(family: &ByReason, reason: &'static str, message: impl Display) {
    let total = family.get_or_create(&[("reason", reason)]).inc() + 1;
    if total.is_power_of_two() {
        tracing::warn!(reason, total, "{message}");
    } else {
        tracing::debug!(reason, total, "{message}");
    }
}
