//! One call to the API server, with everything that came back.

use std::fmt;

use anyhow::{Context, Result};
use futures::future::BoxFuture;
use http::Method;
use http::header::{CONTENT_TYPE, USER_AGENT, WARNING};
use serde_json::Value;

use crate::release::text;
use crate::{Actor, TIMEOUT};

/// A call that is sent when awaited. It is sent once: nothing is retried.
#[must_use = "a request is only sent when awaited"]
pub struct Request {
    actor: Actor,
    method: Method,
    uri: String,
    body: Option<(&'static str, Vec<u8>)>,
}

impl Request {
    pub(crate) fn new(actor: Actor, method: Method, uri: &str) -> Self {
        Self { actor, method, uri: uri.into(), body: None }
    }

    /// Sets a JSON body.
    pub fn json(self, body: &Value) -> Self {
        self.body("application/json", body)
    }

    /// Sets a body of another type, such as a patch.
    pub fn body(mut self, content_type: &'static str, body: &Value) -> Self {
        self.body = Some((content_type, body.to_string().into_bytes()));
        self
    }

    /// Passes a `fieldManager`. Without one, the API server names the manager after the actor.
    pub fn manager(self, manager: &str) -> Self {
        self.query("fieldManager", manager)
    }

    /// Makes it a dry run.
    pub fn dry_run(self) -> Self {
        self.query("dryRun", "All")
    }

    /// Lets a server-side apply take fields from other managers.
    pub fn force(self) -> Self {
        self.query("force", "true")
    }

    /// Adds a query parameter.
    pub fn query(mut self, name: &str, value: &str) -> Self {
        let separator = if self.uri.contains('?') { '&' } else { '?' };
        let encoded: String = value
            .bytes()
            .map(|byte| match byte {
                _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
                _ => format!("%{byte:02X}"),
            })
            .collect();
        self.uri = format!("{}{separator}{name}={encoded}", self.uri);
        self
    }

    /// Like awaiting it, but an unreachable API server is an error and not a panic.
    pub async fn try_send(self) -> Result<Reply> {
        let call = format!("{} {} as {}", self.method, self.uri, self.actor.name());
        tokio::time::timeout(TIMEOUT, self.exchange()).await.context(call.clone())?.context(call)
    }

    async fn exchange(self) -> Result<Reply> {
        let (content_type, body) = self.body.unwrap_or(("application/json", Vec::new()));
        let request = http::Request::builder()
            .method(self.method)
            .uri(self.uri)
            .header(CONTENT_TYPE, content_type)
            .header(USER_AGENT, self.actor.short_name())
            .body(body.into())?;
        let (head, body) = self.actor.client().send(request).await?.into_parts();
        let bytes = body.collect_bytes().await?;
        let warnings = head.headers.get_all(WARNING).iter();
        Ok(Reply {
            code: head.status.as_u16(),
            body: serde_json::from_slice(&bytes)
                .unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into()),
            warnings: warnings
                .map(|header| warning_text(&String::from_utf8_lossy(header.as_bytes())))
                .collect(),
        })
    }
}

impl IntoFuture for Request {
    type Output = Reply;
    type IntoFuture = BoxFuture<'static, Reply>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { self.try_send().await.unwrap_or_else(|error| panic!("{error:#}")) })
    }
}

/// The text of a header such as `299 - "a \"quoted\" word"`.
fn warning_text(header: &str) -> String {
    let mut quoted = header.chars().skip_while(|&c| c != '"').skip(1);
    let mut text = String::new();
    while let Some(c) = quoted.next() {
        match c {
            '"' => break,
            '\\' => text.extend(quoted.next()),
            _ => text.push(c),
        }
    }
    text
}

/// The API server's answer.
#[derive(Clone, Debug)]
pub struct Reply {
    /// The HTTP status code.
    pub code: u16,
    /// The object, the `Status` of a failure, or a string if the body was not JSON.
    pub body: Value,
    /// The texts of the `Warning` headers.
    pub warnings: Vec<String>,
}

impl Reply {
    /// Whether the code is 2xx.
    pub fn is_ok(&self) -> bool {
        (200..300).contains(&self.code)
    }

    /// The message of a failure; otherwise empty.
    pub fn message(&self) -> &str {
        text(&self.body["message"])
    }

    /// Whether some warning contains these words.
    pub fn warns(&self, words: &str) -> bool {
        self.warnings.iter().any(|warning| warning.contains(words))
    }

    /// The object. Panics unless the call succeeded.
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!(self.is_ok(), "expected success, got {self}");
        self.body.clone()
    }

    /// The message. Panics unless the answer is a 403.
    #[track_caller]
    pub fn refused(&self) -> String {
        assert!(self.code == 403, "expected a refusal, got {self}");
        self.message().into()
    }

    /// The body, or the refusal as an error.
    pub fn into_result(self) -> Result<Value> {
        anyhow::ensure!(self.is_ok(), "{self}");
        Ok(self.body)
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HTTP {} {}", self.code, self.body.as_str().unwrap_or(self.message()))?;
        self.warnings.iter().try_for_each(|warning| write!(f, "\nwarning: {warning}"))
    }
}
