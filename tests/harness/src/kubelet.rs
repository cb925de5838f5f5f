//! A stand-in for the Job controller and the kubelet, enough for Helm's hook Jobs.
//!
//! It pulls no image. Once the API server would admit a Job's pod, it runs a local program with the
//! container's arguments and environment, as the pod's ServiceAccount, and marks the Job complete or
//! failed by the exit code. Each Job runs once, and `activeDeadlineSeconds` is not enforced.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::release::{items, now, text};
use crate::{ControlPlane, Process, Run, Scratch, eventually};

const PACE: Duration = Duration::from_millis(100);

/// A Job that has run.
#[derive(Clone, Debug)]
pub struct JobRun {
    /// The Job's name.
    pub name: String,
    /// Its container's exit code and log.
    pub run: Run,
    /// What the container left as its termination message.
    pub termination_message: String,
}

/// Runs the Jobs of one namespace, one at a time, on the current runtime.
#[must_use = "no Job runs once this is dropped"]
pub struct Kubelet {
    task: JoinHandle<()>,
    finished: Arc<Mutex<Vec<JobRun>>>,
}

impl Kubelet {
    /// `program` stands for the entrypoint of every image.
    pub fn start(plane: &ControlPlane, namespace: &str, program: impl AsRef<Path>) -> Self {
        let finished = Arc::<Mutex<Vec<JobRun>>>::default();
        let node = Node {
            plane: plane.clone(),
            namespace: namespace.into(),
            program: program.as_ref().into(),
            finished: finished.clone(),
        };
        Self { task: tokio::spawn(node.work()), finished }
    }

    /// The Jobs that have ended, in order. A Job is here before Helm can see that it has ended.
    pub fn finished(&self) -> Vec<JobRun> {
        self.finished.lock().unwrap().clone()
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct Node {
    plane: ControlPlane,
    namespace: String,
    program: PathBuf,
    finished: Arc<Mutex<Vec<JobRun>>>,
}

impl Node {
    async fn work(self) {
        let path = format!("/apis/batch/v1/namespaces/{}/jobs", self.namespace);
        let mut seen = HashSet::new();
        loop {
            let listing = self.plane.read(&path).await.unwrap_or_default();
            for job in items(&listing["items"]) {
                let is_new = job["status"]["startTime"].is_null();
                if is_new && seen.insert(text(&job["metadata"]["uid"]).to_owned()) {
                    let ended = self.run(job).await;
                    let succeeded = ended.run.code == 0;
                    self.finished.lock().unwrap().push(ended);
                    self.plane.end_job(job, succeeded).await;
                }
            }
            tokio::time::sleep(PACE).await;
        }
    }

    async fn run(&self, job: &Value) -> JobRun {
        let (name, spec) = (text(&job["metadata"]["name"]), &job["spec"]["template"]["spec"]);
        // Admission checks that the account exists, and the namespace's Pod Security level.
        let pods = format!("/api/v1/namespaces/{}/pods", self.namespace);
        let pod = json!({"metadata": {"name": name}, "spec": spec});
        eventually(&format!("the pod of the Job {name} is admitted"), || async {
            self.plane.admin().request(Method::POST, &pods).json(&pod).dry_run().await.into_result()
        })
        .await;

        let account = spec["serviceAccountName"].as_str().unwrap_or("default");
        let account = self.plane.service_account(&self.namespace, account).await;
        let (container, scratch) = (&spec["containers"][0], Scratch::create());
        let message = scratch.write("termination-log", "");
        let mut command = account.command(&self.program);
        let arguments =
            items(&container["command"]).iter().skip(1).chain(items(&container["args"]));
        command.args(arguments.map(text)).env("HELMFENCE_TERMINATION_LOG", &message);
        for variable in items(&container["env"]) {
            command.env(text(&variable["name"]), text(&variable["value"]));
        }
        let run = Process::run(&command, None).await;
        let termination_message = fs::read_to_string(message).expect("read a temporary file");
        JobRun { name: name.into(), run, termination_message }
    }
}

impl ControlPlane {
    /// Waits until a Job of this name exists and has not ended. No Job ends by itself.
    pub async fn wait_for_job(&self, namespace: &str, name: &str) -> Value {
        eventually(&format!("Job {namespace}/{name} runs"), || async {
            let job =
                self.read(&format!("/apis/batch/v1/namespaces/{namespace}/jobs/{name}")).await;
            job.ok().filter(|job| job["status"]["startTime"].is_null())
        })
        .await
    }

    /// Marks a Job complete or failed.
    pub async fn end_job(&self, job: &Value, succeeded: bool) {
        let (mut status, kinds) = if succeeded {
            (json!({"succeeded": 1, "completionTime": now()}), ["SuccessCriteriaMet", "Complete"])
        } else {
            (json!({"failed": 1}), ["FailureTarget", "Failed"])
        };
        status["startTime"] = job["metadata"]["creationTimestamp"].clone();
        let mut job = job.clone();
        (job["apiVersion"], job["kind"]) = ("batch/v1".into(), "Job".into());
        let mut refusals = Vec::new();
        // Newer API servers require the interim condition, and older ones refuse it.
        for kinds in [&kinds[..], &kinds[1..]] {
            let condition = |kind| json!({"type": kind, "status": "True"});
            status["conditions"] = kinds.iter().map(condition).collect();
            let reply = self.admin().patch_object_status(&job, &status).await;
            if reply.is_ok() || reply.code == 404 {
                return;
            }
            refusals.push(reply.to_string());
        }
        panic!("cannot end the Job: {refusals:?}");
    }
}
