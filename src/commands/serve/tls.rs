//! The flags that say where the certificate comes from.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use helmfence_core::policy::parse_duration;
use helmfence_core::{chart, name};
use rustls::pki_types::{DnsName, ServerName};

use crate::prelude::*;
use crate::server::tls::managed::Managed;
use crate::server::tls::{Files, Order, Serving, dev};

#[derive(clap::Args)]
#[command(next_help_heading = "Certificates")]
pub struct TlsArgs {
    /// Serve this certificate (PEM) and follow changes to it, in place of a self-managed one
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key (PEM)
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Make a CA and a loopback certificate in certs-dev/, and print how to register them
    #[arg(long, conflicts_with = "tls_cert")]
    pub dev: bool,
    /// The Secret in which the replicas keep their self-managed certificate
    #[arg(long, value_name = "NAME", default_value = chart::OWN_SECRET, value_parser = object_name)]
    #[arg(conflicts_with_all = ["tls_cert", "dev"])]
    tls_secret: String,
    /// The Service that the self-managed certificate is for
    #[arg(long, value_name = "NAME", default_value = chart::NAME, value_parser = object_name)]
    #[arg(conflicts_with_all = ["tls_cert", "dev"])]
    service: String,
    /// A further name or address for the certificate; may be repeated
    #[arg(long, value_name = "NAME_OR_IP", value_parser = host, conflicts_with = "tls_cert")]
    pub tls_san: Vec<String>,
    /// How long a self-managed certificate lasts. It is renewed after two thirds of that
    #[arg(long, value_name = "DURATION", default_value = "365d", value_parser = validity)]
    #[arg(conflicts_with_all = ["tls_cert", "dev"])]
    tls_validity: Duration,
}

impl TlsArgs {
    /// Starts serving from files, unless the certificate is self-managed.
    pub fn load_files(&self, listen: SocketAddr, serving: &Serving) -> Result<Option<Files>> {
        let files = match self.tls_cert.clone().zip(self.tls_key.clone()) {
            Some((certificate, key)) => Files { certificate, key },
            None if self.dev => dev::prepare(listen, &self.tls_san)?,
            None => return Ok(None),
        };
        serving.switch_to(files.load().map_err(bad_input)?);
        Ok(Some(files))
    }

    pub fn managed(&self, cluster: Cluster, namespace: &str, serving: Serving) -> Managed {
        let service = format!("{}.{namespace}.svc", self.service);
        let names = [format!("{service}.cluster.local"), service];
        Managed {
            cluster,
            secret: ObjectId::new(Kind::of("", "Secret"), namespace, &self.tls_secret),
            order: Order {
                names: [&names[..], &self.tls_san].concat(),
                validity: self.tls_validity,
            },
            serving,
        }
    }
}

fn object_name(text: &str) -> Result<String, &'static str> {
    // A certificate has to carry it, and DNS also limits each label.
    let is_name = name::is_object(text) && DnsName::try_from(format!("{text}.svc")).is_ok();
    is_name.then(|| text.to_owned()).ok_or("not a Kubernetes name, such as helmfence")
}

fn host(text: &str) -> Result<String, &'static str> {
    let host = text.trim_end_matches('.');
    let parsed = ServerName::try_from(host).map(|_| host.to_owned());
    parsed.map_err(|_| "not a DNS name or an IP address; leave out any scheme, port or brackets")
}

fn validity(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_secs(10)..=Duration::from_hours(3650 * 24);
    Some(parse_duration(text)?)
        .filter(|validity| allowed.contains(validity))
        .ok_or_else(|| "it must be from 10s to 3650d".to_owned())
}

#[cfg(test)]
#[test]
fn a_name_that_no_certificate_could_carry_is_refused() {
    assert!(object_name(&"a".repeat(63)).is_ok() && object_name(&"a".repeat(64)).is_err());
}
