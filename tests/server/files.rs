//! The files that the server is given, at start-up and as they change.

use std::fs;

use helmfence_harness::{Authority, Process, eventually};
use rcgen::{CertificateParams, KeyPair};
use time::{Duration, OffsetDateTime};

use crate::server::client::*;
use crate::server::local::{Local, wait_for_log};

/// A certificate and its key.
fn expiring_at(not_after: OffsetDateTime) -> (String, String) {
    let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    params.not_after = not_after;
    (params.self_signed(&key).unwrap().pem(), key.serialize_pem())
}

#[tokio::test]
async fn a_bad_policy_certificate_or_key_stops_start_up_with_the_file_place_and_cause() {
    let other = Authority::generate().loopback();
    let not_x509 = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    for (file, contents, expected) in [
        ("policy.yaml", "mode: enforce\nexmept: []\n", &["line 2", "exmept"][..]),
        ("tls.crt", "", &["BEGIN CERTIFICATE"]),
        ("tls.crt", &format!("# mine\n{}", &other.certificate[..200]), &["cut short"]),
        ("tls.crt", &format!("\n\n{not_x509}"), &["not an X.509 certificate"]),
        ("tls.crt", &"#".repeat(2 << 20), &["limit of 1 MiB"]),
        ("tls.key", &other.certificate, &["BEGIN PRIVATE KEY"]),
        ("tls.key", &not_x509.replace("CERTIFICATE", "PRIVATE KEY"), &["damaged"]),
        ("tls.key", &other.key, &["not the key of the first certificate in tls.crt"]),
    ] {
        let local = Local::prepare();
        local.scratch.write("policy.yaml", "mode: enforce");
        local.scratch.write(file, contents);
        let run = Process::run(&local.command("--policy policy.yaml"), None).await;
        assert!(run.code == 2 && run.stderr.contains(&format!("error: {file}: ")), "{run}");
        assert!(expected.iter().all(|words| run.stderr.contains(words)), "{run}");
    }
}

#[tokio::test]
async fn flags_that_cannot_work_stop_start_up() {
    let local = Local::prepare();
    for (words, expected) in [
        ("--tls-cert absent.crt --tls-key tls.key", "absent.crt: No such file"),
        ("--tls-cert tls.crt", "--tls-key"),
        ("--tls-cert tls.crt --tls-key tls.key --tls-validity 1h", "cannot be used with"),
        ("--tls-validity 1s", "from 10s to 3650d"),
        ("--tls-san https://example.org:9443", "leave out any scheme"),
        ("--service My/Service", "not a Kubernetes name"),
        ("", "pass --kubeconfig"),
    ] {
        let run = Process::run(&local.bare_command(words), None).await;
        assert!(run.code == 2 && run.stderr.contains(expected), "{words}: {run}");
    }
}

#[tokio::test]
async fn a_renewed_pair_is_picked_up_and_a_half_written_one_is_ignored() {
    let (local, server) = Local::start("").await;
    let mut open = local.target.connect(HTTP1).await;
    let authority = Authority::generate();
    let (renewed, by_new_ca) = (authority.loopback(), local.ports.trusting(&authority.pem()));

    for (written, complaint) in [
        (&renewed.certificate[..300], "tls.crt: an END line is missing"),
        (&renewed.certificate[..], "tls.key: not the key of the first certificate"),
    ] {
        local.scratch.write("tls.crt", written);
        wait_for_log(&server, complaint).await;
        assert!(local.target.is_trusted().await);
    }

    local.scratch.write("next.key", format!("\u{feff}{}", renewed.key.replace('\n', "\r\n")));
    let path = |name| local.scratch.path().join(name);
    fs::rename(path("next.key"), path("tls.key")).unwrap();
    eventually("the new certificate is served", || by_new_ca.is_trusted()).await;
    assert!(!local.target.is_trusted().await);
    wait_for_log(&server, "TLS handshake failed").await;
    open.post("/validate", ordinary().to_string()).await.response();
}

#[tokio::test]
async fn a_certificate_that_runs_out_makes_the_server_unready_and_stops_the_next_start() {
    let (local, server) = Local::start("").await;
    // On a busy machine the server may not see a short-lived certificate in time.
    for seconds in [4, 16, 64] {
        let expiry = OffsetDateTime::now_utc() + Duration::seconds(seconds);
        let (certificate, key) = expiring_at(expiry);
        local.scratch.write("tls.crt", certificate);
        local.scratch.write("tls.key", key);
        eventually("it has expired", || async { OffsetDateTime::now_utc() > expiry }).await;
        let reported = local.ports.metric("certificate_expiry_timestamp_seconds", &[]).await;
        if reported == expiry.unix_timestamp() as f64 {
            break;
        }
    }
    local.ports.wait_for_readiness(&server, "503 the certificate expired").await;

    server.kill().await;
    let run = Process::run(&local.command(""), None).await;
    assert!(
        run.code == 2 && run.stderr.contains("tls.crt: the first certificate expired"),
        "{run}"
    );
}
