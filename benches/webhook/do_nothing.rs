//! A server on the same TLS and HTTP libraries as helmfence, that reads the body and admits.

use axum::extract::DefaultBodyLimit;
use axum::routing::post;
use axum::{Json, Router};
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use serde_json::{Value, json};

/// The same as helmfence's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Followed by the address. The certificate is in the working directory.
pub const FLAG: &str = "--do-nothing";
pub const CAPTURED: &str = "review.json";

const ADMIT: &str = r#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"","allowed":true}}"#;

pub async fn serve() {
    let address: std::net::SocketAddr = std::env::args().next_back().unwrap().parse().unwrap();
    _ = crate::load::provider().install_default();
    let tls = RustlsConfig::from_pem_file("tls.crt", "tls.key").await.unwrap();
    let admit = async |_: bytes::Bytes| ADMIT;
    let capture = async |body: bytes::Bytes| {
        std::fs::write(CAPTURED, &body).unwrap();
        let mut answer: Value = ADMIT.parse().unwrap();
        answer["response"]["uid"] =
            json!(serde_json::from_slice::<Value>(&body).unwrap()["request"]["uid"]);
        Json(answer)
    };
    let router = Router::new()
        .route("/validate", post(admit))
        .route("/capture", post(capture))
        .layer(DefaultBodyLimit::max(8 << 20));
    let server =
        axum_server::bind(address).acceptor(RustlsAcceptor::new(tls).acceptor(NoDelayAcceptor));
    server.serve(router.into_make_service()).await.unwrap();
}
