//! Talks to the admission port as the API server would, and also as it never would.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::Body;
use helmfence_harness::{FLUX_FINALIZER, HelmRelease};
use http_body_util::BodyExt;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

pub type Tls = tokio_rustls::client::TlsStream<TcpStream>;

pub const HTTP1: &str = "http/1.1";
pub const HTTP2: &str = "h2";

/// A server, and the CAs to trust it by.
#[derive(Clone)]
pub struct Target {
    pub address: SocketAddr,
    pub ca: String,
}

pub enum Connection {
    Http1(http1::SendRequest<Body>),
    Http2(http2::SendRequest<Body>),
}

#[derive(Debug)]
pub struct Answer {
    pub head: http::response::Parts,
    pub text: String,
}

impl Answer {
    /// The `response` of an AdmissionReview.
    #[track_caller]
    pub fn response(&self) -> Value {
        assert_eq!(self.head.status, 200, "{}", self.text);
        serde_json::from_str::<Value>(&self.text).unwrap()["response"].take()
    }

    #[track_caller]
    pub fn assert_rejected(&self, code: u16, words: &str) {
        assert!(self.head.status == code && self.text.contains(words), "{self:?}");
    }
}

impl Target {
    pub async fn handshake(&self, protocol: &str) -> io::Result<Tls> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(
            CertificateDer::pem_slice_iter(self.ca.as_bytes()).flatten(),
        );
        #[allow(deprecated, reason = "rustls deprecates ring, the one provider in this build")]
        let mut config =
            ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
        config.alpn_protocols = vec![protocol.into()];
        let stream = TcpStream::connect(self.address).await?;
        stream.set_nodelay(true)?;
        TlsConnector::from(Arc::new(config)).connect(self.address.ip().into(), stream).await
    }

    pub async fn is_trusted(&self) -> bool {
        self.handshake(HTTP1).await.is_ok()
    }

    pub async fn connect(&self, protocol: &str) -> Connection {
        let stream = self.handshake(protocol).await.unwrap();
        assert_eq!(stream.get_ref().1.alpn_protocol(), Some(protocol.as_bytes()));
        let stream = TokioIo::new(stream);
        if protocol == HTTP2 {
            let (sender, driver) = http2::handshake(TokioExecutor::new(), stream).await.unwrap();
            tokio::spawn(driver);
            return Connection::Http2(sender);
        }
        let (sender, driver) = http1::handshake(stream).await.unwrap();
        tokio::spawn(driver);
        Connection::Http1(sender)
    }

    pub async fn validate(&self, review: &Value) -> Answer {
        self.connect(HTTP1).await.post("/validate", review.to_string()).await
    }

    /// Sends these bytes and no more.
    pub async fn begin(&self, bytes: &str) -> Tls {
        let mut stream = self.handshake(HTTP1).await.unwrap();
        stream.write_all(bytes.as_bytes()).await.unwrap();
        stream.flush().await.unwrap();
        stream
    }

    /// Announces a body, and returns when the server is waiting for it.
    pub async fn announce(&self, length: usize) -> Tls {
        let mut stream = self.begin(&head(length)).await;
        read_until(&mut stream, "100 Continue\r\n\r\n").await;
        stream
    }
}

impl Connection {
    pub async fn post(&mut self, path: &str, body: impl Into<Body>) -> Answer {
        let request = http::Request::post(format!("https://localhost{path}"));
        let request = request.body(body.into()).unwrap();
        let response = match self {
            Self::Http1(sender) => {
                sender.ready().await.unwrap();
                sender.send_request(request).await
            }
            Self::Http2(sender) => sender.send_request(request).await,
        };
        let (head, body) = response.unwrap().into_parts();
        let text = String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
        Answer { head, text }
    }
}

pub fn head(length: usize) -> String {
    format!(
        "POST /validate HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n\
         Content-Length: {length}\r\n\r\n"
    )
}

/// All that was read by the time that `words` came.
pub async fn read_until(stream: &mut Tls, words: &str) -> String {
    let mut read = Vec::new();
    loop {
        let more = stream.read_buf(&mut read).await;
        let text = String::from_utf8_lossy(&read);
        if text.contains(words) {
            return text.into_owned();
        }
        assert!(matches!(more, Ok(1..)), "{more:?} before {words:?}, after {text:?}");
    }
}

/// An installed release that is suspended by `holders`.
pub fn release(holders: &[&str]) -> Value {
    let release = HelmRelease::new("apps", "db").finalizer(FLUX_FINALIZER);
    let mut release = release.suspend(!holders.is_empty()).build();
    let holds = |manager| json!({"manager": manager, "operation": "Apply", "fieldsV1": {"f:spec": {"f:suspend": {}}}});
    release["metadata"]["managedFields"] = holders.iter().map(holds).collect();
    release["status"] = json!({"storageNamespace": "apps"});
    release
}

pub fn update(old: Value, new: Value) -> Value {
    json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {
            "uid": "review-1",
            "kind": {"group": "helm.toolkit.fluxcd.io", "version": "v2", "kind": "HelmRelease"},
            "operation": "UPDATE",
            "userInfo": {"username": "alice"},
            "oldObject": old,
            "object": new,
        },
    })
}

pub fn ordinary() -> Value {
    update(release(&[]), release(&[]))
}

/// Ends a shared suspension, which leaves a warning and a record, and needs no look-up.
pub fn warned() -> Value {
    update(release(&["backup", "migration"]), release(&[]))
}
