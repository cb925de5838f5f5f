//! Careless commits to a repository that the real kustomize-controller applies. Each protected
//! release has an unprotected twin, to which the same things happen.

use std::time::{Duration, Instant};

use helmfence_harness::{
    Actor, ControlPlane, HelmRelease, KustomizeController, Repository, eventually, kustomization,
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

pub struct Git {
    admin: Actor,
    repository: Repository,
    /// The uids of each HelmRelease and its claim at the start, the protected ones and the twins.
    protected: Vec<[Value; 2]>,
    twins: Vec<[Value; 2]>,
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
        if prefix == "db" {
            release = release.label("helmfence.dev/protect", "true");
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
                Some(git.uids(prefix).await)
                    .filter(|uids| uids.iter().flatten().all(Value::is_string))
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

    /// Null for what is gone or going.
    async fn uids(&self, prefix: &str) -> Vec<[Value; 2]> {
        let mut uids = Vec::new();
        for name in (0..PAIRS).map(|pair| format!("{prefix}-{pair}")) {
            let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"namespace": NAMESPACE, "name": name}});
            let both =
                [self.admin.get((NAMESPACE, &*name)).await, self.admin.get_object(&claim).await];
            uids.push(both.map(|mut read| match read.body["metadata"]["deletionTimestamp"] {
                Value::Null => read.body["metadata"]["uid"].take(),
                _ => Value::Null,
            }));
        }
        uids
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
        let twins =
            eventually("the revert brings back the Kustomizations and the twins", || async {
                let mut conditions = Vec::new();
                for name in FOLDERS {
                    let read = self.admin.get_object(&kustomization(NAMESPACE, name)).await;
                    if !read.is_ok() || !read.body["metadata"]["deletionTimestamp"].is_null() {
                        return Err(read.to_string());
                    }
                    conditions.push(read.body["status"]["conditions"].to_string());
                }
                let uids = self.uids("twin").await;
                if uids.iter().flatten().all(Value::is_string) {
                    Ok(uids)
                } else {
                    Err(format!("{uids:?}, under {}", conditions.join(" and ")))
                }
            })
            .await;
        let lost = |before: &[_], after: Vec<[Value; 2]>| {
            before.iter().zip(&after).filter(|(a, b)| a != b).count()
        };
        let (protected, twins) =
            (lost(&self.protected, self.uids("db").await), lost(&self.twins, twins));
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
