//! How a call fails.

use std::time::Duration;

use http::StatusCode;
use kube::core::Status;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{message}")]
    Api { code: StatusCode, message: String, retry_after: Option<Duration> },
    #[error("the API server did not answer within {0:?}")]
    TimedOut(Duration),
    #[error("cannot reach the API server: {0}")]
    Transport(String),
    #[error("cannot read the API server's answer: {0}")]
    Json(#[from] serde_json::Error),
    #[error("cannot build the request: {0}")]
    Request(#[from] kube::core::request::Error),
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        if let kube::Error::Api(status) = error {
            let code =
                StatusCode::from_u16(status.code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
            return Self::Api { code, message: status.message, retry_after: None };
        }
        // The outer layers say "client error (Connect)"; the innermost says why.
        Self::Transport(anyhow::Error::new(error).root_cause().to_string())
    }
}

impl Error {
    pub(super) fn from_answer(head: &http::response::Parts, body: &[u8]) -> Self {
        let message = serde_json::from_slice::<Status>(body).map(|status| status.message);
        let message = message.ok().filter(|message| !message.is_empty());
        let retry_after = head.headers.get(http::header::RETRY_AFTER);
        Self::Api {
            code: head.status,
            message: message.unwrap_or_else(|| format!("the API server answered {}", head.status)),
            retry_after: retry_after
                .and_then(|value| value.to_str().ok()?.parse().ok())
                .map(Duration::from_secs),
        }
    }

    pub fn code(&self) -> Option<StatusCode> {
        match self {
            Self::Api { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(StatusCode::NOT_FOUND)
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(StatusCode::FORBIDDEN)
    }

    pub fn is_conflict(&self) -> bool {
        self.code() == Some(StatusCode::CONFLICT)
    }

    /// The object changed since it was read. A failed `test` in a JSON patch is a 422, not a 409.
    pub fn is_lost_race(&self) -> bool {
        matches!(self.code(), Some(StatusCode::CONFLICT | StatusCode::UNPROCESSABLE_ENTITY))
    }

    /// The same call may well succeed in a moment.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Api { code, .. } => {
                code.is_server_error() || *code == StatusCode::TOO_MANY_REQUESTS
            }
            Self::TimedOut(_) | Self::Transport(_) => true,
            Self::Json(_) | Self::Request(_) => false,
        }
    }

    /// For a list of what could not be read, where RBAC's long message would repeat each line.
    pub fn briefly(&self) -> String {
        if self.is_forbidden() { "forbidden by RBAC".to_owned() } else { self.to_string() }
    }

    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Api { retry_after, .. } => *retry_after,
            _ => None,
        }
    }
}

/// Turns "not found" into `None`.
pub(super) fn found<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}
