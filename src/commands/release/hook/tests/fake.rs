//! An API server in memory, for a paused clock. It knows just enough to be patched and listed.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::{Method, Request, Response};
use kube::client::Body;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    ReadDeployment,
    Scale,
    ListPods,
    List,
    Read,
    Write,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub verb: Verb,
    /// The last part of the path.
    pub name: String,
    /// Seconds since the start.
    pub at: f64,
}

pub enum Fault {
    Status(u16),
    RetryAfter(u64),
    Hang,
    Delay(u64),
}

type Faults = Box<dyn Fn(&Call) -> Option<Fault> + Send + Sync>;

pub struct Fake {
    pub start: Instant,
    pub releases: Mutex<BTreeMap<String, Value>>,
    pub calls: Mutex<Vec<Call>>,
    /// Whether the Deployment, whose grace period is 20 s, has a pod that never goes.
    pub has_pod: bool,
    faults: Faults,
}

impl Fake {
    pub fn new(releases: impl IntoIterator<Item = Value>) -> Self {
        let named =
            |release: Value| (release["metadata"]["name"].as_str().unwrap().into(), release);
        Self {
            start: Instant::now(),
            releases: Mutex::new(releases.into_iter().map(named).collect()),
            calls: Mutex::default(),
            has_pod: false,
            faults: Box::new(|_| None),
        }
    }

    pub fn with_pod(self) -> Self {
        Self { has_pod: true, ..self }
    }

    pub fn failing(self, faults: impl Fn(&Call) -> Option<Fault> + Send + Sync + 'static) -> Self {
        Self { faults: Box::new(faults), ..self }
    }

    pub fn cluster(self: &Arc<Self>) -> Cluster {
        let fake = self.clone();
        let service = tower::service_fn(move |request| {
            let fake = fake.clone();
            async move { Ok::<_, Infallible>(fake.answer(request).await) }
        });
        Cluster::new(kube::Client::new(service, "default"))
    }

    async fn answer(&self, request: Request<Body>) -> Response<Body> {
        let (head, body) = request.into_parts();
        let name = head.uri.path().rsplit('/').next().unwrap().to_owned();
        let verb = match name.as_str() {
            "scale" => Verb::Scale,
            "pods" => Verb::ListPods,
            "helmreleases" => Verb::List,
            _ if head.uri.path().contains("/deployments/") => Verb::ReadDeployment,
            _ if head.method == Method::GET => Verb::Read,
            _ => Verb::Write,
        };
        let call = Call { verb, name, at: self.start.elapsed().as_secs_f64() };
        self.calls.lock().unwrap().push(call.clone());
        let answer = Response::builder();
        let (answer, body) = match (self.faults)(&call) {
            Some(Fault::Status(code)) => (answer.status(code), Value::Null),
            Some(Fault::RetryAfter(seconds)) => {
                (answer.status(429).header("retry-after", seconds), Value::Null)
            }
            Some(Fault::Hang) => std::future::pending().await,
            fault => {
                if let Some(Fault::Delay(seconds)) = fault {
                    sleep(Duration::from_secs(seconds)).await;
                }
                match self.serve(&call, &body.collect_bytes().await.unwrap()) {
                    Ok(body) => (answer, body),
                    Err(code) => (answer.status(code), Value::Null),
                }
            }
        };
        answer.body(body.to_string().into_bytes().into()).unwrap()
    }

    fn serve(&self, call: &Call, body: &[u8]) -> Result<Value, u16> {
        let mut releases = self.releases.lock().unwrap();
        let list = |items: Vec<Value>| json!({"metadata": {}, "items": items});
        Ok(match call.verb {
            Verb::ReadDeployment => json!({"metadata": {}, "spec": {
                "selector": {"matchLabels": {"app": "plunger"}},
                "template": {"spec": {"containers": [], "terminationGracePeriodSeconds": 20}},
            }}),
            Verb::Scale => json!({}),
            Verb::ListPods => {
                list(Vec::from_iter(self.has_pod.then(|| json!({"metadata": {"name": "p"}}))))
            }
            Verb::List => list(releases.values().cloned().collect()),
            Verb::Read => releases.get(&call.name).ok_or(404_u16)?.clone(),
            Verb::Write => {
                let release = releases.get_mut(&call.name).ok_or(404_u16)?;
                let spec = release["spec"].clone();
                let patch: json_patch::Patch = serde_json::from_slice(body).unwrap();
                json_patch::patch(release, &patch).map_err(|_| 422_u16)?;
                let generation = release["metadata"]["generation"].as_i64().unwrap();
                release["metadata"]["generation"] =
                    (generation + i64::from(release["spec"] != spec)).into();
                touch(release);
                release.clone()
            }
        })
    }

    /// helm-controller uninstalls a deleted release.
    pub fn uninstall(&self, name: &str) {
        let mut releases = self.releases.lock().unwrap();
        let release = releases.get_mut(name).unwrap();
        release["status"] = json!({"observedGeneration": release["metadata"]["generation"]});
        touch(release);
    }
}

fn touch(release: &mut Value) {
    let version = &mut release["metadata"]["resourceVersion"];
    *version = format!("{}+", version.as_str().unwrap()).into();
}
