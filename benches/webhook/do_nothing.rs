//! A server on helmfence's own TLS and HTTP stack that reads the body and admits.

use axum::routing::post;
use axum::{Json, Router};
use helmfence::internals::{Bodies, Files, Rejections, Server, Serving, Shutdown};
use serde_json::{Value, json};

/// The same as helmfence's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Followed by the address. The certificate is in the working directory.
pub const FLAG: &str = "--do-nothing";
pub const CAPTURED: &str = "review.json";

const ADMIT: &str = r#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"","allowed":true}}"#;

pub async fn serve() {
    let listener =
        tokio::net::TcpListener::bind(std::env::args().next_back().unwrap()).await.unwrap();
    let serving = Serving::default();
    serving
        .switch_to(Files { certificate: "tls.crt".into(), key: "tls.key".into() }.load().unwrap());
    let bodies = Bodies::default();
    let admit = move |request| async move { bodies.read(request).await.map(|_| ADMIT) };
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
        .with_state(());
    let tls = Some(serving.config().unwrap());
    Server { router, tls, shutdown: Shutdown::default(), rejections: Rejections::default() }
        .run(listener)
        .await;
}
