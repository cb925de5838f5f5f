//! `make soak`: ten minutes of random writers on 500 releases, of careless commits and of lost claims,
//! while a replica is killed, the Service loses its endpoints and the API server restarts. It panics if the promise is broken.

mod accounting;
mod claims;
#[path = "../common/mod.rs"]
mod common;
mod git;
mod service;
mod writers;

use std::time::{Duration, Instant};

use claims::Claims;
use common::{HELMFENCE, MIB, percentile, resident_memory, row, scaled};
use git::Git;
use helmfence_harness::{ControlPlane, Guard, Options, Port, Process, eventually, finalizers};
use serde_json::{Value, json};
use service::Service;
use tokio::sync::Mutex;
use tokio::time::sleep;
use writers::{FENCE, Fleet, NAMESPACE};

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let api_server_args = vec!["--audit-log-maxsize=4000".to_owned()];
    let options = Options { api_server_args, ..Options::default() };
    let plane = ControlPlane::start_with(options);
    let guard = Guard::start(&plane, HELMFENCE, json!({}), &[]).await;
    let (survivor, port) = second_replica(&guard);
    let service = Service::start(&plane, [guard.address(), port.address()]).await;
    let fleet = Fleet::install(&plane, scaled(500)).await;
    let (flux, _flux_for_git) =
        (fleet.flux.run(NAMESPACE).await, fleet.flux.run(git::NAMESPACE).await);
    let (git, api_server) = (Git::deploy(&plane).await, Mutex::new(()));
    let claims = Claims::fill(&plane).await;

    let end = Instant::now() + Duration::from_secs(scaled(600) as u64);
    let mut memory = Vec::new();
    let sample = async {
        while Instant::now() < end {
            sleep(Duration::from_secs(2)).await;
            memory.push(resident_memory(survivor.pid()).expect("the second replica lives"));
        }
    };
    let soak = async {
        let (faults, commits, losses, ..) = tokio::join!(
            cause_faults(&guard, &service, &api_server, end),
            git.commit_at_random(&api_server, end),
            claims.lose_at_random(end),
            fleet.write_at_random(end),
            sample
        );
        eprintln!("settling");
        git.account(commits).await;
        settle(&fleet).await;
        claims.account(losses).await;
        faults
    };
    let faults = tokio::select! {
        faults = soak => faults,
        () = claims.follow_folders() => unreachable!(),
    };
    drop(flux);
    let records = guard
        .records()
        .into_iter()
        .chain(survivor.stdout_lines().into_iter().map(|line| line.parse().unwrap()));
    accounting::every_release(&plane, &fleet, records, faults).await;

    // The first fifth is for warming up.
    let fifth = |index: usize| {
        percentile(&memory[memory.len() * index / 5..memory.len() * (index + 1) / 5], 0.5) / MIB
    };
    let is_flat = fifth(4) <= fifth(1) * 1.15;
    row(
        "Soak: resident memory in the last fifth",
        format!("{:.1} MiB", fifth(4)),
        format!("{:.1} MiB in the second", fifth(1)),
        "within 15%",
        is_flat,
    );
    assert!(is_flat);
}

/// It is never killed, so that its memory can be followed.
fn second_replica(guard: &Guard) -> (Process, Port) {
    let port = Port::reserve();
    let mut command = guard.account().command(HELMFENCE);
    command.args([
        "serve",
        "--listen",
        &port.address().to_string(),
        "--probe-listen",
        "127.0.0.1:0",
    ]);
    command.args(["--tls-cert", "tls.crt", "--tls-key", "tls.key"]).current_dir(guard.directory());
    (Process::spawn(&command), port)
}

async fn cause_faults(
    guard: &Guard,
    service: &Service,
    api_server: &Mutex<()>,
    end: Instant,
) -> usize {
    let (pause, outage) = (Duration::from_secs(15), Duration::from_secs(3));
    let mut count = 0;
    while Instant::now() + pause < end {
        sleep(pause).await;
        match count % 4 {
            1 => {
                eprintln!("no replica can be reached");
                service.set_reachable(false);
                sleep(outage).await;
                service.set_reachable(true);
            }
            3 => {
                eprintln!("restarting the API server");
                let _is_down = api_server.lock().await;
                guard.plane().restart_api_server().await;
            }
            _ => {
                eprintln!("killing a replica");
                guard.kill().await;
                sleep(outage).await;
                guard.restart().await;
            }
        }
        count += 1;
    }
    count
}

/// After the hook, only held deletes may be left, and a decision ends each of those.
async fn settle(fleet: &Fleet) {
    let terminating = async || {
        let listed = fleet
            .admin
            .kubectl(&["get", "helmreleases", "-n", NAMESPACE, "-o", "json"])
            .await
            .json();
        let mut releases = listed["items"].as_array().unwrap().clone();
        releases.retain(|release| release["metadata"]["deletionTimestamp"].is_string());
        releases
    };
    fleet.admin.run(HELMFENCE, &["release", "--fence", FENCE]).await.ok();
    let is_held = |release: &Value| {
        release["spec"]["suspend"] == true
            && finalizers(release) == ["helmfence.dev/uninstall-fence"]
    };
    eventually("every delete is finished or held", || async {
        terminating().await.into_iter().find(|release| !is_held(release)).map_or(Ok(()), Err)
    })
    .await;
    for (index, release) in terminating().await.iter().enumerate() {
        let decision: &[&str] =
            if index % 2 == 0 { &["uninstall"] } else { &["abandon", "--reason=soak"] };
        let name = release["metadata"]["name"].as_str().unwrap();
        fleet
            .admin
            .run(HELMFENCE, &[decision, &[name, "-n", NAMESPACE, "--yes"]].concat())
            .await
            .ok();
    }
    assert_eq!(terminating().await, [] as [Value; 0]);
}
