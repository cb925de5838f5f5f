//! Careless commits to a repository that the real kustomize-controller applies. Each release that
//! the default policy protects has an unprotected twin, to which the same things happen.

use std::time::{Duration, Instant};

use helmfence_harness::{
    Actor, ControlPlane, Data, HelmRelease, KustomizeController, Repository, eventually,
    kustomization,
};
use proptest::sample::select;
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::sleep;

use crate::common::row;

pub const NAMESPACE: &str = "git";
const PAIRS: usize = 8;
const FOLDERS: [&str; 2] = ["left", "right"];
const PAUSE: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Accident {
    Reverted,
    Removed,
    Renamed,
    Moved,
    Retargeted,
    FolderRemoved,
    FolderRenamed,
    DeletedByHand,
}

const ACCIDENTS: [Accident; 8] = {
    use Accident::*;
    [Reverted, Removed, Renamed, Moved, Retargeted, FolderRemoved, FolderRenamed, DeletedByHand]
};

/// A HelmRelease's uid, and the file in its volume.
type State = (Value, Data);

pub struct Git {
    plane: ControlPlane,
    admin: Actor,
    repository: Repository,
    /// The protected releases and the twins at the start.
    protected: Vec<Option<State>>,
    twins: Vec<Option<State>>,
    _controller: KustomizeController,
}

/// Flux makes a twin that was still going at the revert again only when the interval has passed.
fn child(name: &str) -> Value {
    let mut child = kustomization(NAMESPACE, name);
    child["spec"]["interval"] = "20s".into();
    child
}

/// The repository with one accident to one pair, or to its folder.
fn tree(accident: Accident, victim: usize) -> Vec<(String, Vec<Value>)> {
    let home = victim % FOLDERS.len();
    let mut folders = FOLDERS.map(|name| {
        let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": NAMESPACE, "name": name}});
        (name.to_owned(), vec![settings])
    }).to_vec();
    for (pair, prefix) in (0..PAIRS).flat_map(|pair| [(pair, "db"), (pair, "twin")]) {
        let is = |it| pair == victim && accident == it;
        let name = format!("{prefix}-{pair}{}", if is(Accident::Renamed) { "-new" } else { "" });
        let mut release = HelmRelease::new(NAMESPACE, &name).claim(&name);
        if prefix == "twin" {
            release = release.label("helmfence.dev/protect", "false");
        }
        if is(Accident::Retargeted) {
            release = release.spec("releaseName", format!("{name}-other"));
        }
        if !is(Accident::Removed) {
            let folder = (pair + usize::from(is(Accident::Moved))) % FOLDERS.len();
            folders[folder].1.push(release.build());
        }
    }
    match accident {
        Accident::FolderRemoved => drop(folders.remove(home)),
        Accident::FolderRenamed => folders[home].0 += "-new",
        _ => {}
    }
    let root = folders.iter().map(|(name, _)| child(name)).collect();
    folders.push(("root".to_owned(), root));
    folders
}

impl Git {
    /// helm-controller must be running for its namespace.
    pub async fn deploy(plane: &ControlPlane) -> Self {
        plane.ensure_namespace(NAMESPACE).await;
        let mut git = Self {
            plane: plane.clone(),
            admin: plane.admin(),
            repository: Repository::create(plane, NAMESPACE).await,
            protected: Vec::new(),
            twins: Vec::new(),
            _controller: KustomizeController::start(plane, NAMESPACE).await,
        };
        git.repository.kustomization("root").await;
        git.commit(Accident::Reverted, 0).await;
        let installed = async |prefix| {
            eventually("every release is installed", || async {
                Some(git.states(prefix).await).filter(|states| states.iter().all(Option::is_some))
            })
            .await
        };
        (git.protected, git.twins) = (installed("db").await, installed("twin").await);
        git
    }

    async fn commit(&self, accident: Accident, victim: usize) {
        let tree = tree(accident, victim);
        self.repository
            .commit(&Vec::from_iter(tree.iter().map(|(name, objects)| (&**name, &objects[..]))))
            .await;
    }

    /// `None` where the HelmRelease or its claim is gone or going.
    async fn states(&self, prefix: &str) -> Vec<Option<State>> {
        let mut states = Vec::new();
        for name in (0..PAIRS).map(|pair| format!("{prefix}-{pair}")) {
            let metadata = self.admin.get((NAMESPACE, &*name)).await.body["metadata"].take();
            let is_live = metadata["uid"].is_string() && metadata["deletionTimestamp"].is_null();
            let uid = is_live.then(|| metadata["uid"].clone());
            states.push(uid.zip(self.plane.data(NAMESPACE, &name).await));
        }
        states
    }

    /// Gives the number of commits. Whoever restarts the API server holds `api_server` meanwhile.
    pub async fn commit_at_random(&self, api_server: &Mutex<()>, end: Instant) -> usize {
        let (mut dice, mut commits) = (TestRunner::deterministic(), 0);
        while Instant::now() < end {
            let (accident, victim) =
                (select(&ACCIDENTS[..]), 0..PAIRS).new_tree(&mut dice).unwrap().current();
            let is_up = api_server.lock().await;
            self.commit(accident, victim).await;
            for prefix in ["db", "twin"].iter().filter(|_| accident == Accident::DeletedByHand) {
                self.admin.delete((NAMESPACE, &*format!("{prefix}-{victim}"))).await;
            }
            drop(is_up);
            commits += 1;
            sleep(PAUSE).await;
        }
        commits
    }

    /// Reverts, and expects every release and Kustomization to be back with no command typed.
    pub async fn account(&self, commits: usize) {
        self.commit(Accident::Reverted, 0).await;
        // A twin may lack its claim: Helm installs over one that is still being deleted.
        let twins =
            (0..PAIRS).map(|it| HelmRelease::partial(NAMESPACE, &format!("twin-{it}")).build());
        for object in FOLDERS.map(child).into_iter().chain(twins) {
            eventually(
                &format!("the revert brings back {}", object["metadata"]["name"]),
                || async {
                    let read = self.admin.get_object(&object).await;
                    let is_live =
                        read.is_ok() && read.body["metadata"]["deletionTimestamp"].is_null();
                    if is_live { Ok(()) } else { Err(read.to_string()) }
                },
            )
            .await;
        }
        let twins = self.states("twin").await;
        let lost = |before: &[_], after: Vec<Option<State>>| {
            before.iter().zip(&after).filter(|(a, b)| a != b).count()
        };
        let (protected, twins) =
            (lost(&self.protected, self.states("db").await), lost(&self.twins, twins));
        row(
            format!("Soak: protected releases lost, in {commits} careless commits"),
            format!("{protected} of {PAIRS}"),
            format!("{twins} of {PAIRS} unprotected twins"),
            "none",
            protected == 0,
        );
        assert!(protected == 0 && twins > 0);
    }
}
