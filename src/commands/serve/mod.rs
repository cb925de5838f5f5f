//! `helmfence serve`: puts the webhook, the probes, the certificates and the controllers together.

mod life;
mod tls;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use helmfence_cluster::{Cache, Candidacy, Events, FluxPresence};
use helmfence_core::chart;
use helmfence_core::policy::parse_duration;
use helmfence_core::steps::keeper::Task;
use http::Uri;
use life::Life;
use prometheus_client::registry::Registry;
use strum::VariantNames;
use tls::TlsArgs;
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::cli::args::{self, Connection, PolicyArgs};
use crate::cli::logging;
use crate::prelude::*;
use crate::server::controllers::{CONTROLLERS, Context, Writes};
use crate::server::http::{Rejections, Server, Shutdown};
use crate::server::journal::Journal;
use crate::server::metrics::register;
use crate::server::notifier::{Destination, Notifier};
use crate::server::records::Records;
use crate::server::tls::{Serving, dev};
use crate::server::webhook::{self, Admission, routes};
use crate::server::{lines, probes};

/// Run the admission webhook, the keeper and the volume controller
///
/// Audit records go to stdout and the journal, and logs to stderr. Without --tls-cert or --dev, the replicas keep
/// their own certificate in a Secret, and its CA in the webhook configurations.
#[derive(clap::Args)]
pub struct Args {
    /// Where to serve /validate and /mutate [default: port 9443 of every address; loopback with --dev]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
    /// Where to serve /healthz, /readyz and /metrics [default: port 8080, likewise]
    #[arg(long, value_name = "ADDRESS")]
    probe_listen: Option<SocketAddr>,
    /// The namespace of the Secret, the Service, the journal and the keeper's Lease [default: the pod's or the context's]
    #[arg(short, long, value_parser = args::namespace_name)]
    namespace: Option<String>,
    /// How long to keep answering after SIGTERM, while the Service stops sending reviews here
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = parse_duration)]
    shutdown_delay: Duration,
    /// What to call this cluster in audit records
    #[arg(long, value_name = "NAME")]
    cluster_name: Option<String>,
    /// Where to post losses [default: the Service notification-controller in Flux's namespace, if there is one]
    #[arg(long, value_name = "URL", value_parser = http_url)]
    events_addr: Option<Uri>,
    /// Post nothing to notification-controller
    #[arg(long, conflicts_with = "events_addr")]
    no_notifications: bool,
    /// How to write logs
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: logging::Format,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    tls: TlsArgs,
}

fn http_url(text: &str) -> Result<Uri, &'static str> {
    let url = text.parse::<Uri>().ok().filter(|url| url.scheme_str() == Some("http"));
    url.ok_or("expected the likes of http://notification-controller.flux-system")
}

/// A review takes microseconds, so more threads than this would only cost memory.
pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4));
    tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()
}

pub async fn run(args: Args) -> Result<Exit> {
    let mut registry = Registry::with_prefix("helmfence");
    let (stderr, logs) = lines::queue(std::io::stderr(), "log_lines_dropped", &mut registry);
    logging::start(args.log_format, "info", stderr);
    let exit = serve(&args, registry).await;
    _ = tokio::time::timeout(Duration::from_secs(1), logs.finish()).await;
    exit
}

async fn serve(args: &Args, mut registry: Registry) -> Result<Exit> {
    let policy = args.policy.load()?;
    let metrics = webhook::Metrics::register(&mut registry);
    let serving = Serving::default();
    registry.register_collector(Box::new(serving.clone()));
    let addresses = args.addresses(args.listen, 9443);
    let files = args.tls.load_files(addresses[0], &serving)?;
    let cluster = args.connect().await?;
    let has_cluster = cluster.is_some();
    let cluster = cluster.unwrap_or_else(Cluster::none).without_retries();
    let namespace = args.namespace.as_deref().unwrap_or(cluster.default_namespace()).to_owned();
    let policy = Arc::new(Policy { namespace: namespace.clone(), ..policy });

    let mut life = Life::begin()?;
    let listener = bind(&addresses, "--listen").await?;
    let probe_listener = bind(&args.addresses(args.probe_listen, 8080), "--probe-listen").await?;
    let (listen, probe_listen) = (listener.local_addr()?, probe_listener.local_addr()?);
    if args.tls.dev {
        output::note(
            "To register this server with a test cluster, run this in helmfence's source:",
        );
        output::note(format!("  {}", dev::registration(listen, &args.tls.tls_san)?));
    }

    let version = env!("CARGO_PKG_VERSION");
    tracing::info!(%listen, %probe_listen, version, "serving");

    match files {
        Some(files) => life.background.spawn(files.follow(serving.clone())),
        None => {
            let managed = args.tls.managed(cluster.clone(), &namespace, serving.clone());
            life.background.spawn(managed.run())
        }
    };

    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "helmfence".to_owned());
    let identity = format!("{host}-{}", std::process::id());
    let (cache, watches) = Cache::watch(&cluster, &policy);
    let journal = || Journal::start(&cluster, &namespace, &identity, &metrics.journal_failures);
    let (stdout, printer) = lines::queue(std::io::stdout(), "audit_records_dropped", &mut registry);
    let records = Records {
        cluster: args.cluster_name.clone().filter(|name| !name.is_empty()),
        own_user: format!("system:serviceaccount:{namespace}:{}", chart::NAME),
        stdout,
        journal: has_cluster.then(journal).unwrap_or_default(),
        events: Events::start(&cluster, &identity, metrics.dropped_events.clone()),
    };
    let (flux, records) =
        (Arc::new(FluxPresence::new(cluster.clone(), &policy)), Arc::new(records));
    let (leadership, is_leader) = watch::channel(false);
    let context = Arc::new(Context {
        writer: Writer {
            cluster: cluster.clone(),
            policy: policy.clone(),
            user: identity.clone(),
            dry_run: false,
        },
        flux: flux.clone(),
        cache: cache.clone(),
        records: records.clone(),
        notifier: Notifier::new(args.destination(&policy), &cluster, &mut registry),
        with_changed_copies: Default::default(),
        is_leader,
        keeper_writes: Writes::register(&mut registry, "keeper", Task::VARIANTS),
    });
    let controllers =
        Vec::from_iter(CONTROLLERS.iter().map(|start| start(&context, &mut registry)));
    let gauge = register(&mut registry, "keeper_leader", "1 on the replica that holds the Lease");
    if has_cluster {
        let (cluster, closing) = (cluster.clone(), life.shutdown.closing.clone());
        let candidacy = Candidacy { namespace, lease: chart::KEEPER_LEASE, identity, gauge };
        life.draining.spawn(async move { cluster.campaign(candidacy, leadership, closing).await });
        life.background.spawn(watches);
        controllers.into_iter().for_each(|it| life.spawn_until_closing(it));
    }
    let admission = Arc::new(Admission { policy, cluster, flux, cache, records, metrics });

    let reviews = Server {
        router: routes::router(admission.clone()),
        tls: Some(serving.config()?),
        shutdown: life.shutdown.clone(),
        rejections: admission.metrics.rejections.clone(),
    };
    // It answers to the end, and its clients are not the API server, so they are not counted.
    let probes = Server {
        router: probes::router(
            registry,
            serving,
            has_cluster.then(|| admission.cache.clone()),
            life.shutdown.clone(),
        ),
        tls: None,
        shutdown: Shutdown::default(),
        rejections: Rejections::default(),
    };
    life.draining.spawn(reviews.run(listener));
    life.background.spawn(probes.run(probe_listener));
    life.run(args.shutdown_delay, &admission.records.journal, printer).await
}

impl Args {
    fn destination(&self, policy: &Policy) -> Destination {
        if self.no_notifications {
            return Destination::Nowhere;
        }
        if let Some(url) = &self.events_addr {
            return Destination::Url(url.clone());
        }
        let namespaces = policy.helm_controllers.iter().map(|account| account.namespace.clone());
        Destination::ServiceIn(namespaces.unique().collect())
    }

    /// Those to try, in order. IPv6's wildcard takes IPv4 too, but not every kernel has it.
    fn addresses(&self, given: Option<SocketAddr>, port: u16) -> Vec<SocketAddr> {
        let hosts: &[IpAddr] = match given {
            Some(address) => return vec![address],
            None if self.tls.dev => &[Ipv4Addr::LOCALHOST.into()],
            None => &[Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()],
        };
        hosts.iter().map(|host| SocketAddr::new(*host, port)).collect()
    }

    /// `None` for `--dev` where no cluster is named or configured.
    async fn connect(&self) -> Result<Option<Cluster>> {
        let is_named = self.connection.kubeconfig.is_some()
            || self.connection.context.is_some()
            || std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
        match self.connection.open().await {
            Err(error) if self.tls.dev && !is_named => {
                tracing::info!("no cluster is configured: the keeper is off, and look-ups fail");
                tracing::debug!(%error);
                Ok(None)
            }
            cluster => cluster.map(Some),
        }
    }
}

async fn bind(addresses: &[SocketAddr], flag: &str) -> Result<TcpListener> {
    let bound = TcpListener::bind(addresses).await;
    bound.with_context(|| format!("cannot listen on {} (see {flag})", addresses[0]))
}
