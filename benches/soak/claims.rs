//! Claims that are deleted, created again and restored at random, by commands that may be killed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures::StreamExt;
use helmfence_harness::{Actor, ControlPlane, Data, eventually, volume_claim};
use kube::runtime::watcher::Event;
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use serde_json::Value;
use tokio::time::sleep;

use crate::common::row;

const NAMESPACE: &str = "claims";
const CLAIMS: usize = 4;

pub struct Claims {
    plane: ControlPlane,
    admin: Actor,
    files: Vec<Data>,
    /// Of every volume that the cluster has had.
    folders: Mutex<BTreeSet<PathBuf>>,
}

fn create(index: usize) -> String {
    format!("echo '{}' | kubectl create -n {NAMESPACE} -f -", volume_claim(&name(index)))
}

fn name(index: usize) -> String {
    format!("data-{index}")
}

fn folder_of(volume: &Value) -> Option<PathBuf> {
    volume["spec"]["hostPath"]["path"].as_str().map(PathBuf::from)
}

impl Claims {
    pub async fn fill(plane: &ControlPlane) -> Self {
        plane.ensure_namespace(NAMESPACE).await;
        let (admin, mut files) = (plane.admin(), Vec::new());
        for index in 0..CLAIMS {
            admin.shell(&create(index)).await.ok();
            files.extend(plane.data(NAMESPACE, &name(index)).await);
        }
        Self { plane: plane.clone(), admin, files, folders: Mutex::default() }
    }

    /// Never returns.
    pub async fn follow_folders(&self) {
        let mut events = pin!(self.admin.watch("v1", "PersistentVolume", None));
        while let Some(event) = events.next().await {
            if let Event::Apply(volume) | Event::InitApply(volume) = event {
                self.folders.lock().unwrap().extend(folder_of(&volume));
            }
        }
    }

    fn restore(&self, index: usize) -> String {
        let (claim, volume) = (name(index), &self.files[index].volume);
        format!(
            "helmfence volume restore {NAMESPACE}/{claim} --volume {volume} --timeout 10s --yes"
        )
    }

    /// Gives the number of deletes and of restores that succeeded. Under the faults, any may fail.
    pub async fn lose_at_random(&self, end: Instant) -> [usize; 2] {
        let (mut dice, mut counts) = (TestRunner::deterministic(), [0; 2]);
        while Instant::now() < end {
            let (action, index, millis) =
                (0..4_usize, 0..CLAIMS, 20..400).new_tree(&mut dice).unwrap().current();
            let command = match action {
                0 => format!("kubectl delete pvc {} -n {NAMESPACE} --wait=false", name(index)),
                1 => self.restore(index),
                2 => format!("timeout --signal=KILL 0.{millis:03} {}", self.restore(index)),
                _ => create(index),
            };
            let run = self.admin.shell(&command).await;
            if let Some(count) = counts.get_mut(action) {
                *count += usize::from(run.code == 0 && !run.stdout.contains("already has"));
            }
            sleep(Duration::from_secs(1)).await;
        }
        counts
    }

    /// Restores every claim and purges the rest. Only the disks of live claims may then be left.
    pub async fn account(&self, [deletes, restores]: [usize; 2]) {
        let lost = self.files.iter().filter(|file| !file.survives()).count();
        for (index, file) in self.files.iter().enumerate().filter(|(_, file)| file.survives()) {
            eventually("the claim has its file again", || async {
                let run = self.admin.shell(&self.restore(index)).await;
                let found = self.plane.data(NAMESPACE, &name(index)).await;
                if found.as_ref() == Some(file) { Ok(()) } else { Err(run.to_string()) }
            })
            .await;
        }
        self.admin.shell("helmfence volume purge -A --yes").await.ok();

        let mut listed = self.admin.kubectl(&["get", "pv", "-o", "json"]).await.json();
        let volumes = listed["items"].as_array_mut().unwrap();
        volumes.retain(|it| {
            it["status"]["phase"] == "Bound"
                && it["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
        });
        let (in_use, folders) = (
            BTreeSet::from_iter(volumes.iter().filter_map(folder_of)),
            self.folders.lock().unwrap(),
        );
        let leaked = Vec::from_iter(folders.difference(&in_use).filter(|it| Path::exists(it)));
        row(
            format!(
                "Soak: volumes, in {deletes} deletes and {restores} restores of {CLAIMS} claims"
            ),
            format!("{lost} files lost, {} disks leaked", leaked.len()),
            format!("{} disks were made", folders.len()),
            "none",
            lost == 0 && leaked.is_empty(),
        );
        assert!(lost == 0 && leaked.is_empty() && restores > 0, "{leaked:?}");
    }
}
