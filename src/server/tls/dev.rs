//! A CA and a loopback certificate for `serve --dev`.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use super::{Files, Order, read_certificates};
use crate::prelude::*;

const DIRECTORY: &str = "certs-dev";
const CA: &str = "certs-dev/ca.crt";
const VALIDITY: Duration = Duration::from_hours(90 * 24);

/// Keeps the files of an earlier run while they serve, so that its registration stays right.
pub fn prepare(listen: SocketAddr, more_names: &[String]) -> Result<Files> {
    let directory = Path::new(DIRECTORY);
    let files = Files { certificate: directory.join("tls.crt"), key: directory.join("tls.key") };
    let loopback = ["localhost", "127.0.0.1", "::1"].map(str::to_owned);
    let names = [&loopback[..], &[reachable(listen).ip().to_string()], more_names].concat();
    let (order, now) = (Order { names, validity: VALIDITY }, Timestamp::now());

    let authorities = fs::read(CA).ok().and_then(|pem| read_certificates(&pem).ok());
    if let (Ok(pair), Some(authorities)) = (files.load(), authorities)
        && pair.is_signed_by(&authorities)
        && pair.covers(&order.names)
        && now < pair.leaf.renewal_time()
    {
        return Ok(files);
    }
    let issued = order.issue(now)?;
    let write = || {
        fs::create_dir_all(directory)?;
        fs::write(CA, &issued.authority)?;
        fs::write(&files.certificate, &issued.certificate)?;
        let mut private = OpenOptions::new();
        private.write(true).create(true).truncate(true).mode(0o600);
        private.open(&files.key)?.write_all(issued.key.as_bytes())
    };
    write().with_context(|| format!("cannot write to {DIRECTORY}/"))?;
    Ok(files)
}

/// The command that points a cluster at this server, by its first `--tls-san` if it has one.
pub fn registration(listen: SocketAddr, more_names: &[String]) -> std::io::Result<String> {
    let address = match more_names.first() {
        Some(ipv6) if ipv6.contains(':') => format!("[{ipv6}]:{}", listen.port()),
        Some(host) => format!("{host}:{}", listen.port()),
        None => reachable(listen).to_string(),
    };
    Ok(format!(
        "helm upgrade --install helmfence manifests/helmfence -n helmfence-system \
         --create-namespace --set {} --set webhook.caBundle=\"$(base64 < {} | tr -d '\\n')\"",
        shell_word(&format!("webhook.url=https://{address}")),
        shell_word(&std::path::absolute(CA)?.to_string_lossy()),
    ))
}

fn reachable(listen: SocketAddr) -> SocketAddr {
    if listen.ip().is_unspecified() { (Ipv4Addr::LOCALHOST, listen.port()).into() } else { listen }
}
