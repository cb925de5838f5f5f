//! A CA and a loopback certificate for `serve --dev`.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

pub struct Files {
    pub ca: PathBuf,
    pub certificate: PathBuf,
    pub key: PathBuf,
}

/// Writes a new set, and never the CA's key.
pub fn generate(directory: &Path) -> anyhow::Result<Files> {
    let params = |names: &[&str], common_name: &str| {
        let mut params =
            CertificateParams::new(Vec::from_iter(names.iter().map(ToString::to_string)))?;
        params.distinguished_name.push(DnType::CommonName, common_name);
        params.not_before = time::OffsetDateTime::now_utc() - time::Duration::hours(1);
        params.not_after = params.not_before + time::Duration::days(90);
        Ok::<_, rcgen::Error>(params)
    };
    let mut ca = params(&[], "helmfence development CA")?;
    ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;
    let key = KeyPair::generate()?;
    let certificate =
        params(&["localhost", "127.0.0.1", "::1"], "helmfence")?.signed_by(&key, &ca)?;

    let files = Files {
        ca: directory.join("ca.crt"),
        certificate: directory.join("tls.crt"),
        key: directory.join("tls.key"),
    };
    fs::create_dir_all(directory)?;
    fs::write(&files.ca, ca.pem())?;
    fs::write(&files.certificate, certificate.pem())?;
    let mut private =
        OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&files.key)?;
    private.write_all(key.serialize_pem().as_bytes())?;
    Ok(files)
}
