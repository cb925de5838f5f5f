//! Random accidents, reverts and routine work on one application. Whatever `status` advises is
//! followed, and the application must then have its newest data and the password that opens it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::world::{World, db, of_db};
use crate::prelude::*;
use crate::secrets::Cause;
use crate::volumes::fixture::stateful_set;

const TEMPLATES: [&str; 2] = ["data", "logs"];

#[derive(Clone, Copy, Debug)]
enum Event {
    /// A StatefulSet's claims outlast it, unless it says otherwise.
    Uninstall {
        deletes_claims: bool,
    },
    Retire,
    DeleteNamespace,
    RemediationLoop,
    UpgradeDropsSecret,
    /// With its hook, which makes a Secret anew.
    Upgrade,
    RebuildEveryReplica,
    ScaleTo(usize),
    DeleteOneOfTwoClaims,
    RotateSecret,
    Revert,
    Wait(i64),
    FollowAdvice,
}

/// What is on one disk.
#[derive(Clone, Debug, PartialEq)]
struct Disk {
    /// How often the real data has been written. 0 where it began empty.
    writes: u32,
    /// The one that it was set up with.
    password: Value,
}

struct Application {
    world: World,
    replicas: usize,
    /// By volume.
    disks: BTreeMap<String, Disk>,
    newest: u32,
}

impl Application {
    fn deploy(replicas: usize) -> Self {
        let mut it = Self { world: World::new(), replicas, disks: BTreeMap::new(), newest: 1 };
        it.install();
        it.disks.values_mut().for_each(|disk| disk.writes = 1);
        it
    }

    fn is_installed(&self) -> bool {
        !self.world.releases.is_empty()
    }

    fn install(&mut self) {
        let mut set = stateful_set("db", &TEMPLATES);
        set.release = Some(db());
        self.world.here.stateful_sets = vec![set];
        self.world.releases = vec![db().into()];
        self.world.is_allowed = false;
        self.upgrade();
    }

    fn upgrade(&mut self) {
        self.world.wait(1);
        let mut hook = of_db();
        hook["annotations"] = json!({"helm.sh/hook": "pre-install,pre-upgrade"});
        self.world.delete_secret("migration", Cause::Upgrade);
        self.world.create_secret("migration", &hook);
        if self.world.password("auth").is_none() {
            self.world.create_secret("auth", &of_db());
        }
        self.start_members();
    }

    fn uninstall(&mut self, deletes_claims: bool, cause: Cause) {
        self.world.delete_secret("auth", cause);
        if deletes_claims {
            self.world.delete_all_claims();
        }
        self.world.releases.clear();
    }

    fn volumes(&self, template: &str) -> Vec<String> {
        let claims = (0..self.replicas)
            .map(|ordinal| &self.world.here.claims[&format!("{template}-db-{ordinal}")]);
        claims.map(|claim| claim.volume_name().unwrap().to_owned()).collect()
    }

    /// A member copies from the peer that has the most.
    fn start_members(&mut self) {
        let password = self.world.password("auth").unwrap();
        for (template, ordinal) in TEMPLATES.into_iter().cartesian_product(0..3) {
            let name = format!("{template}-db-{ordinal}");
            match (self.world.here.claims.contains_key(&name), ordinal < self.replicas) {
                (false, true) => {
                    let volume = self.world.create_claim(&name, &json!({}));
                    self.disks
                        .entry(volume)
                        .or_insert(Disk { writes: 0, password: password.clone() });
                }
                (true, false) => self.world.delete_claim(&name),
                _ => {}
            }
        }
        for volumes in TEMPLATES.map(|template| self.volumes(template)) {
            let best = volumes
                .iter()
                .rev()
                .map(|it| &self.disks[it])
                .max_by_key(|it| it.writes)
                .unwrap()
                .clone();
            self.disks.extend(volumes.into_iter().map(|volume| (volume, best.clone())));
        }
    }

    fn running_disks(&self) -> Vec<String> {
        TEMPLATES.iter().flat_map(|template| self.volumes(template)).collect()
    }

    fn is_itself(&self) -> bool {
        let password = self.world.password("auth");
        let is_right =
            |disk: &Disk| disk.writes == self.newest && Some(&disk.password) == password.as_ref();
        self.is_installed()
            && self.running_disks().iter().all(|volume| is_right(&self.disks[volume]))
    }

    fn write(&mut self) {
        self.newest += 1;
        let password = self.world.password("auth").unwrap();
        let disk = Disk { writes: self.newest, password };
        self.disks.extend(self.running_disks().into_iter().map(|volume| (volume, disk.clone())));
    }

    fn suffer(&mut self, event: Event) {
        let was_itself = self.is_itself();
        match event {
            Event::Wait(seconds) => self.world.wait(seconds),
            Event::FollowAdvice => {
                self.world.follow_advice();
                assert_eq!(self.world.advised(), [""; 0], "it advises another restore");
                if self.is_installed() {
                    self.upgrade();
                    assert!(
                        self.is_itself(),
                        "the application is not back: {:#?}",
                        self.world.losses()
                    );
                }
            }
            Event::Revert => self.install(),
            _ if !self.is_installed() => {}
            Event::Uninstall { deletes_claims } => self.uninstall(deletes_claims, Cause::Uninstall),
            Event::Retire => {
                self.world.is_allowed = true;
                self.uninstall(true, Cause::Uninstall);
                assert!(
                    !was_itself || self.world.advised().is_empty(),
                    "a retirement is advised against"
                );
            }
            Event::DeleteNamespace => {
                self.uninstall(true, Cause::Namespace);
                self.world.create_namespace("apps");
            }
            Event::RemediationLoop => {
                for _ in 0..3 {
                    self.uninstall(true, Cause::Uninstall);
                    self.install();
                    self.world.wait(300);
                }
            }
            Event::UpgradeDropsSecret => {
                self.world.delete_secret("auth", Cause::Upgrade);
                self.upgrade();
            }
            Event::Upgrade => self.upgrade(),
            Event::RebuildEveryReplica if self.replicas > 1 => {
                for ordinal in 0..self.replicas {
                    TEMPLATES
                        .iter()
                        .for_each(|it| self.world.delete_claim(&format!("{it}-db-{ordinal}")));
                    self.world.wait(1);
                    self.start_members();
                    self.world.wait(60);
                }
            }
            Event::ScaleTo(replicas) => {
                self.replicas = replicas;
                self.start_members();
            }
            Event::DeleteOneOfTwoClaims => {
                self.world.delete_claim("logs-db-0");
                self.world.wait(1);
                self.start_members();
            }
            // Only somebody who can log in can change the password.
            Event::RotateSecret if was_itself => {
                self.world.delete_secret("auth", Cause::Alone);
                self.upgrade();
                self.write();
            }
            Event::RebuildEveryReplica | Event::RotateSecret => {}
        }
        self.world.wait(2);
        if self.is_itself() {
            assert_eq!(
                self.world.advised(),
                [""; 0],
                "a healthy application is advised to restore"
            );
            self.write();
        }
    }
}

fn random_event(random: &mut fastrand::Rng) -> Event {
    let events = [
        Event::Uninstall { deletes_claims: random.bool() },
        Event::Retire,
        Event::DeleteNamespace,
        Event::RemediationLoop,
        Event::UpgradeDropsSecret,
        Event::Upgrade,
        Event::RebuildEveryReplica,
        Event::ScaleTo(random.usize(1..=3)),
        Event::DeleteOneOfTwoClaims,
        Event::RotateSecret,
        Event::Wait([30, 1800, 7200, 100_000][random.usize(..4)]),
        Event::Revert,
        Event::Revert,
        Event::FollowAdvice,
        Event::FollowAdvice,
    ];
    events[random.usize(..events.len())]
}

/// `HELMFENCE_TEST_SEEDS` runs more.
#[test]
fn following_whatever_status_advises_ends_with_the_newest_data() {
    let seeds = std::env::var("HELMFENCE_TEST_SEEDS").map_or(60, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let mut random = fastrand::Rng::with_seed(seed);
        let replicas = random.usize(1..=3);
        let events = Vec::from_iter((0..8).map(|_| random_event(&mut random)));
        println!("seed {seed}: {replicas} replicas, {events:?}");
        let mut application = Application::deploy(replicas);
        application.world.wait(2);
        for event in events.into_iter().chain([Event::Revert, Event::FollowAdvice]) {
            application.suffer(event);
        }
    }
}
