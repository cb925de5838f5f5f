//! `helmfence serve`: puts the webhook, the probes and the keeper together.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::args::{self, PolicyArgs};
use super::exit::{Exit, bad_input};
use super::{logging, output};
use crate::cluster::{Cache, Candidacy, Cluster, Connection, Events, FluxPresence};
use crate::fence::Author;
use crate::keeper::{self, Keeper};
use crate::webhook::{self, Admission, AuditLog};

/// Run the admission webhook and the keeper
///
/// Audit records go to stdout, and logs to stderr.
#[derive(clap::Args)]
pub struct Args {
    /// Where to serve /validate and /mutate [default: 0.0.0.0:9443; loopback with --dev]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
    /// Where to serve /healthz, /readyz and /metrics [default: 0.0.0.0:8080; loopback with --dev]
    #[arg(long, value_name = "ADDRESS")]
    probe_listen: Option<SocketAddr>,
    /// The serving certificate, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_key", required_unless_present = "dev")]
    tls_cert: Option<PathBuf>,
    /// Its private key, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Make a CA and a loopback certificate in certs-dev/, and print how to register them
    #[arg(long, conflicts_with = "tls_cert")]
    dev: bool,
    /// The namespace of the keeper's Lease [default: the pod's or the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// How to write logs
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub log_format: logging::Format,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    policy: PolicyArgs,
}

/// A review takes microseconds, so more threads than this would only cost memory.
pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4));
    tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()
}

pub async fn run(args: Args) -> anyhow::Result<Exit> {
    let policy = Arc::new(args.policy.load()?);
    let dev = args.dev.then(|| webhook::dev::generate(Path::new("certs-dev"))).transpose()?;
    let files = dev.as_ref().map(|dev| (&dev.certificate, &dev.key));
    let (certificate, key) =
        files.or(args.tls_cert.as_ref().zip(args.tls_key.as_ref())).context("no certificate")?;
    let tls = webhook::tls::from_files(certificate, key).map_err(bad_input)?;
    let cluster = match args::connect(&args.connection).await {
        Err(error) if args.dev && args.connection.kubeconfig.is_none() => {
            tracing::warn!("{error}; look-ups will fail");
            Cluster::none()
        }
        cluster => cluster?,
    };
    let host = if args.dev { [127, 0, 0, 1] } else { [0, 0, 0, 0] };
    let listener = bind(args.listen.unwrap_or((host, 9443).into())).await?;
    let probe_listener = bind(args.probe_listen.unwrap_or((host, 8080).into())).await?;
    tracing::info!(listen = %listener.local_addr()?, probe_listen = %probe_listener.local_addr()?, "serving");
    if let Some(dev) = dev {
        output::note(format!(
            "To register this server: helm upgrade --install helmfence manifests/helmfence -n helmfence-system \
             --create-namespace --set webhook.url=https://{} --set webhook.caBundle=\"$(base64 < {} | tr -d '\\n')\"",
            listener.local_addr()?,
            dev.ca.display()
        ));
    }

    let identity = format!(
        "{}-{}",
        std::env::var("HOSTNAME").as_deref().unwrap_or("helmfence"),
        std::process::id()
    );
    let mut registry = Registry::with_prefix("helmfence");
    let metrics = webhook::Metrics::register(&mut registry);
    let (cache, changes) = Cache::watch(&cluster);
    let flux = Arc::new(FluxPresence::new(cluster.clone(), &policy));
    let events = Events::start(&cluster, &identity, metrics.dropped_events.clone());
    let (audit_log, _flushed) = AuditLog::start(std::io::stdout(), metrics.dropped_records.clone());
    let keeper = Keeper {
        author: Author {
            cluster: cluster.clone(),
            policy: policy.clone(),
            user: identity.clone(),
            dry_run: false,
        },
        flux: flux.clone(),
        cache: cache.clone(),
        events: events.clone(),
        metrics: keeper::Metrics::register(&mut registry, cache.clone()),
    };
    let namespace = args.namespace.unwrap_or_else(|| cluster.default_namespace().to_owned());
    let stop = CancellationToken::new();
    let keeping = tokio::spawn(keeper.run(
        changes,
        Candidacy { namespace, lease: keeper::LEASE, identity },
        stop.clone(),
    ));
    let admission =
        Arc::new(Admission { policy, cluster, flux, cache, audit_log, events, metrics });

    let mut terminated = signal(SignalKind::terminate())?;
    tokio::select! {
        () = webhook::server::serve(listener, tls, webhook::routes::router(admission)) => {}
        served = axum::serve(probe_listener, webhook::probes::router(registry)) => served?,
        _ = terminated.recv() => {}
        _ = tokio::signal::ctrl_c() => {}
    }
    stop.cancel();
    keeping.await?;
    Ok(Exit::Success)
}

async fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}
