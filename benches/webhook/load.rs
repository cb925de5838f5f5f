//! Starts a server on its own, and sends it reviews over TLS.

use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use helmfence_harness::{Guard, Port, Process, eventually, repository, tool};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{SendRequest, handshake};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::common::HELMFENCE;
use crate::do_nothing;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Helmfence,
    Opa,
    DoNothing,
}

/// It serves with the guard's certificate.
pub struct Server {
    pub process: Process,
    pub port: Port,
    path: &'static str,
    tls: tokio_rustls::TlsConnector,
}

pub struct Connection(SendRequest<Full<Bytes>>, &'static str);

impl Server {
    pub async fn start(kind: Kind, guard: &Guard, cores: &str) -> Self {
        let port = Port::reserve();
        let address = port.address().to_string();
        let mut command = guard.account().command("taskset");
        command.current_dir(guard.directory()).args(["-c", cores]);
        match kind {
            Kind::Helmfence => command
                .args([HELMFENCE, "serve", "--listen", &address, "--probe-listen", "127.0.0.1:0"])
                .args(["--tls-cert", "tls.crt", "--tls-key", "tls.key"]),
            Kind::Opa => command
                .arg(tool("opa"))
                .args([
                    "run",
                    "--server",
                    "--skip-version-check",
                    "--log-level=error",
                    "--addr",
                    &address,
                ])
                .args(["--tls-cert-file", "tls.crt", "--tls-private-key-file", "tls.key"])
                .args(
                    ["rules.rego", "stamp.rego"]
                        .map(|file| repository().join("benches/webhook").join(file)),
                ),
            Kind::DoNothing => {
                command.arg(std::env::current_exe().unwrap()).args([do_nothing::FLAG, &address])
            }
        };
        let path = if kind == Kind::Opa { "/" } else { "/validate" };
        let server =
            Self { process: Process::spawn(&command), port, path, tls: connector(&guard.ca_pem()) };
        eventually("the server listens", || {
            server.process.assert_running();
            server.connect()
        })
        .await;
        server
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.port.address())
    }

    pub async fn connect(&self) -> anyhow::Result<Connection> {
        let address = self.port.address();
        let stream = tokio::net::TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let stream = self.tls.connect(address.ip().into(), stream).await?;
        let (sender, connection) = handshake(hyper_util::rt::TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(Connection(sender, self.path))
    }

    /// Admitted reviews a second, with this many connections for this long.
    pub async fn rate(&self, review: &Bytes, connections: usize, time: Duration) -> f64 {
        let began = Instant::now();
        let send = async |_| {
            let (mut connection, mut count) = (self.connect().await.unwrap(), 0_u32);
            while began.elapsed() < time {
                connection.admit(review).await;
                count += 1;
            }
            count
        };
        let counts = futures::future::join_all((0..connections).map(send)).await;
        f64::from(counts.iter().sum::<u32>()) / began.elapsed().as_secs_f64()
    }
}

impl Connection {
    pub async fn admit(&mut self, review: &Bytes) {
        let request = http::Request::post(self.1)
            .header("host", "localhost")
            .header("content-type", "application/json");
        self.0.ready().await.unwrap();
        let response =
            self.0.send_request(request.body(Full::new(review.clone())).unwrap()).await.unwrap();
        let answer = response.into_body().collect().await.unwrap().to_bytes();
        let answer = String::from_utf8_lossy(&answer);
        assert!(answer.contains(r#""allowed":true"#), "{answer}");
    }
}

fn connector(ca: &str) -> tokio_rustls::TlsConnector {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(ca.as_bytes()).unwrap()).unwrap();
    let config = rustls::ClientConfig::builder_with_provider(Arc::new(provider()));
    let config = config.with_safe_default_protocol_versions().unwrap();
    Arc::new(config.with_root_certificates(roots).with_no_client_auth()).into()
}

/// Keeps the load off the server's core.
pub fn pin_self(cores: &str) {
    let pinned = Command::new("taskset")
        .args(["-a", "-cp", cores, &std::process::id().to_string()])
        .output();
    assert!(pinned.expect("taskset is installed").status.success());
}

/// The same as helmfence's.
#[allow(deprecated)]
pub fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}
