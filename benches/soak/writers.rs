//! People and programs that write at random, with no regard for each other or for failures.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use helmfence_harness::{Actor, ControlPlane, HelmController, HelmRelease, finalizers};
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use crate::common::HELMFENCE;

pub const NAMESPACE: &str = "apps";
pub const FENCE: &str = "flux-plunger.cozystack.io/uninstall-fence";
const WRITERS: usize = 8;
const PAUSE: Duration = Duration::from_millis(100);

pub struct Fleet {
    pub admin: Actor,
    pub flux: HelmController,
    person: Actor,
    robot: Actor,
    plunger: Actor,
    /// For each place in the fleet, how many releases have gone from it. Each has a new name.
    generations: RefCell<Vec<usize>>,
    dice: RefCell<TestRunner>,
}

fn manifest(place: usize, generation: usize) -> Value {
    HelmRelease::new(NAMESPACE, &format!("app-{place}-{generation}")).build()
}

impl Fleet {
    pub async fn install(plane: &ControlPlane, count: usize) -> Self {
        plane.ensure_namespace(NAMESPACE).await;
        let fleet = Self {
            admin: plane.admin(),
            flux: HelmController::new(plane).await,
            person: plane.user("alice"),
            robot: plane.service_account("ops", "backup").await,
            plunger: plane.service_account("cozy-fluxcd", "flux-plunger").await,
            generations: RefCell::new(vec![0; count]),
            dice: RefCell::new(TestRunner::deterministic()),
        };
        plane.grant_helmreleases(&fleet.robot).await;
        plane.grant_helmreleases(&fleet.plunger).await;
        for place in 0..count {
            fleet.flux.install(&manifest(place, 0)).await;
        }
        fleet
    }

    pub fn every_release(&self) -> Vec<Value> {
        let generations = self.generations.borrow();
        let of_place = |(place, last): (usize, &usize)| {
            (0..=*last).map(move |generation| manifest(place, generation))
        };
        generations.iter().enumerate().flat_map(of_place).collect()
    }

    fn roll(&self, sides: usize) -> usize {
        (0..sides).new_tree(&mut self.dice.borrow_mut()).unwrap().current()
    }

    pub async fn write_at_random(&self, end: Instant) {
        let writer = async |_| {
            while Instant::now() < end {
                let places = self.generations.borrow().len();
                _ = self.write(self.roll(places)).await;
                tokio::time::sleep(PAUSE).await;
            }
        };
        futures::future::join_all((0..WRITERS).map(writer)).await;
    }

    async fn write(&self, place: usize) -> anyhow::Result<()> {
        let generation = self.generations.borrow()[place];
        let read = self.admin.get(&manifest(place, generation)).try_send().await?;
        if read.code == 404 {
            self.generations.borrow_mut()[place] = generation + 1;
            self.person.create(&manifest(place, generation + 1)).try_send().await?;
        }
        anyhow::ensure!(read.is_ok());
        let (release, name) = (&read.body, read.body["metadata"]["name"].as_str().unwrap());
        let suspend = |value: Value| json!({"spec": {"suspend": value}});
        let hold = ["freeze", "backup"][self.roll(2)];
        let helmfence = async |actor: &Actor, args: &[&str]| {
            drop(actor.run(HELMFENCE, &[args, &[name, "-n", NAMESPACE]].concat()).await)
        };
        let request = match self.roll(24) {
            0..=1 => self.person.merge_patch(release, suspend(true.into())).manager("flux"),
            2..=3 => self.person.merge_patch(release, suspend(Value::Null)),
            4 => self.robot.merge_patch(release, suspend(true.into())),
            5 => self.robot.merge_patch(release, suspend(false.into())),
            6..=8 => self.person.delete(release),
            9 => self.person.merge_patch(release, json!({"metadata": {"finalizers": null}})),
            10 => self.person.merge_patch(release, json!({"metadata": {"managedFields": [{}]}})),
            11 => {
                let mut rebuilt = manifest(place, generation);
                rebuilt["metadata"]["resourceVersion"] =
                    release["metadata"]["resourceVersion"].clone();
                rebuilt["spec"]["values"] = json!({"roll": self.roll(100)});
                self.robot.put(&rebuilt)
            }
            12..=17 => self.plunger.apply(&plungers_next_share(release), "flux-plunger"),
            roll => {
                match roll {
                    18..=19 => helmfence(&self.person, &["suspend", "--hold", hold]).await,
                    20..=21 => helmfence(&self.person, &["resume", "--hold", hold]).await,
                    22 => helmfence(&self.admin, &["uninstall", "--yes", "--timeout=5s"]).await,
                    _ => helmfence(&self.admin, &["abandon", "--yes", "--reason=soak"]).await,
                }
                return Ok(());
            }
        };
        request.try_send().await.map(drop)
    }
}

/// It takes both, or gives up its suspension, and its fence once that may go.
fn plungers_next_share(release: &Value) -> Value {
    let share = HelmRelease::partial(NAMESPACE, release["metadata"]["name"].as_str().unwrap());
    let is_terminating = release["metadata"]["deletionTimestamp"].is_string();
    let mut share = match (finalizers(release).contains(&FENCE), is_terminating) {
        (false, false) => share.suspend(true).finalizer(FENCE),
        (true, true) if release["status"]["storageNamespace"].is_string() => share.finalizer(FENCE),
        _ => share,
    }
    .build();
    for field in ["uid", "resourceVersion"] {
        share["metadata"][field] = release["metadata"][field].clone();
    }
    share
}
