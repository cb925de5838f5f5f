//! `serve --dev`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use helmfence_harness::{ControlPlane, Process, repository};

use crate::server::HELMFENCE;
use crate::server::client::*;
use crate::server::fleet::wait_until_guarded;
use crate::server::local::{Local, wait_for_log};

#[tokio::test]
async fn it_serves_quietly_with_no_cluster_and_keeps_its_certificate_for_the_next_run() {
    let local = Local::prepare();
    let server = local.run(&local.bare_command("--dev")).await;
    let directory = local.scratch.path().join("certs-dev");
    let target = local.ports.trusting(&fs::read_to_string(directory.join("ca.crt")).unwrap());
    assert_eq!(fs::metadata(directory.join("tls.key")).unwrap().permissions().mode() & 0o077, 0);

    assert_eq!(target.validate(&warned()).await.response()["allowed"], true);
    assert!(server.terminate().await.success());
    let log = server.stderr();
    assert!(
        log.contains("no cluster") && !log.contains("WARN") && log.lines().count() < 10,
        "{log}"
    );

    let _again = local.run(&local.bare_command("--dev")).await;
    assert!(target.is_trusted().await);
}

#[tokio::test]
async fn the_command_that_it_prints_registers_it() {
    let (plane, local) = (ControlPlane::start(), Local::prepare());
    let directory = local.scratch.path().join("my project's");
    fs::create_dir(&directory).unwrap();
    let mut command = plane.admin().command(HELMFENCE);
    command.args(local.ports.serve_args()).arg("--dev").current_dir(directory);
    let server = Process::spawn(&command);
    wait_for_log(&server, "serving").await;

    let lines = server.stderr_lines();
    let printed = lines.iter().find(|line| line.contains("helm upgrade")).expect("a command");
    let mut shell = plane.admin().command("sh");
    Process::run(shell.args(["-c", printed]).current_dir(repository()), None).await.ok();
    wait_until_guarded(&plane).await;
}
