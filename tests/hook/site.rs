//! A namespace with a controller to stop, and the hook's account as the chart makes it.

use std::ops::Deref;

use helmfence_harness::{Actor, Method, Process, Run, eventually, render_chart};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::guard::fixture::{FENCE, Fixture, HELMFENCE, has};
use crate::hook::proxy::{Call, Fault, Proxy};

/// For the tests in which the window has to run out.
pub const SHORT: &[&str] = &["--retry-window=4s", "--deadline=100s"];

pub struct Site {
    fixture: Fixture<'static>,
    pub account: Actor,
}

impl Deref for Site {
    type Target = Fixture<'static>;

    fn deref(&self) -> &Self::Target {
        &self.fixture
    }
}

impl Site {
    pub async fn new() -> Self {
        static RIGHTS: OnceCell<Vec<Value>> = OnceCell::const_new();
        let render = || async {
            let hook = json!({"enabled": true, "fence": FENCE, "deployment": "anywhere/plunger"});
            let values = json!({"hook": hook, "removalHook": {"enabled": false}});
            render_chart(&values, &["-s", "templates/hook.yaml"]).await.unwrap()
        };
        let (fixture, mut rights) =
            (Fixture::shared().await, RIGHTS.get_or_init(render).await.clone());
        rights.retain(|object| object["kind"] != "Job");
        for object in &mut rights {
            if object["metadata"]["namespace"] == "anywhere" {
                object["metadata"]["namespace"] = fixture.namespace.as_str().into();
            }
        }
        fixture.plane.apply_all(&rights).await;
        let account = fixture.plane.service_account("helmfence-system", "helmfence-hook").await;
        let pods = format!("/api/v1/namespaces/{}/pods", fixture.namespace);
        eventually("the hook's rights are in force", || async {
            account.can("override", "").await && account.request(Method::GET, &pods).await.is_ok()
        })
        .await;
        Self { fixture, account }
    }

    /// Makes the Deployment `plunger`, and gives the flag that names it.
    pub async fn controller(&self) -> String {
        self.plane.apply_all(&[deployment(&self.namespace)]).await;
        format!("--deployment={}/plunger", self.namespace)
    }

    pub async fn replicas(&self) -> Value {
        let path = format!("/apis/apps/v1/namespaces/{}/deployments/plunger", self.namespace);
        self.admin.request(Method::GET, &path).await.ok()["spec"]["replicas"].clone()
    }

    pub async fn pod(&self, name: &str, app: &str) -> Value {
        let pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "namespace": self.namespace, "labels": {"app": app}},
            "spec": {"containers": [{"name": "main", "image": "none"}]},
        });
        // Admission waits for the namespace's default account.
        eventually("the pod is made", || async { self.admin.apply(&pod, "test").await.is_ok() })
            .await;
        pod
    }

    /// An installed release that flux-plunger has suspended and fenced.
    pub async fn fenced(&self, name: &str) -> Value {
        self.plunge(&self.install(name).await).await
    }

    pub async fn is_fenced(&self, release: &Value) -> bool {
        has(&self.get(release).await, FENCE)
    }

    /// A proxy that decides each call's fate by the call alone.
    pub async fn failing(
        &self,
        fault: impl Fn(&Call) -> Option<Fault> + Send + Sync + 'static,
    ) -> Proxy {
        self.intercepting(move |call| std::future::ready(fault(&call))).await
    }

    /// A proxy that can do something of its own before a call goes on.
    pub async fn intercepting<F: Future<Output = Option<Fault>> + Send + 'static>(
        &self,
        intercept: impl Fn(Call) -> F + Send + Sync + 'static,
    ) -> Proxy {
        Proxy::start(&self.account, &self.namespace, intercept).await
    }

    pub fn start(&self, proxy: &Proxy, args: &[&str]) -> Process {
        let mut command = self.account.command(HELMFENCE);
        command.args(["release", "--fence", FENCE]).args(args);
        command.env("KUBECONFIG", &proxy.kubeconfig);
        command.env("HELMFENCE_TERMINATION_LOG", proxy.scratch.write("termination-log", ""));
        Process::spawn(&command)
    }

    pub async fn through(&self, proxy: &Proxy, args: &[&str]) -> Run {
        self.start(proxy, args).finish().await
    }

    /// Runs the hook with nothing in its way.
    pub async fn hook(&self, args: &[&str]) -> Run {
        self.through(&self.failing(|_| None).await, args).await
    }

    /// Asserts the exit code and the whole report, with `FENCE` and `NS` filled in. Only the last
    /// line's place is checked, since releases end in any order.
    #[track_caller]
    pub fn expect(&self, run: &Run, code: i32, lines: &[&str]) {
        let fill = |line: &&str| line.replace("FENCE", FENCE).replace("NS", &self.namespace);
        let mut expected: Vec<_> = lines.iter().map(fill).collect();
        let mut printed: Vec<_> = run.stdout.lines().map(str::to_owned).collect();
        assert_eq!(printed.last(), expected.last(), "{run}");
        expected.sort();
        printed.sort();
        assert_eq!((run.code, printed), (code, expected), "{run}");
    }
}

pub fn deployment(namespace: &str) -> Value {
    let selector = json!({"key": "app", "operator": "In", "values": ["plunger"]});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "plunger", "namespace": namespace},
        "spec": {
            "replicas": 2,
            "selector": {"matchExpressions": [selector]},
            "template": {
                "metadata": {"labels": {"app": "plunger"}},
                "spec": {"containers": [{"name": "main", "image": "none"}]},
            },
        },
    })
}

pub const SCALED: &str = "scaled the plunger Deployment in NS to zero";
pub const LEFT_AT_ZERO: &str = "the plunger Deployment in NS is left at zero replicas. Run the \
    uninstall again, or go back with: kubectl scale deployment plunger -n NS --replicas=2";
pub const DB_RELEASED: &str = "released FENCE from NS/db";
pub const ONE_OF_ONE: &str = "released 1 of 1 fenced HelmReleases, 0 without an uninstall";
pub const NONE_OF_ONE: &str = "released 0 of 1 fenced HelmReleases, 0 without an uninstall";
pub const ONE_LOST: &str = "released 1 of 1 fenced HelmReleases, 1 without an uninstall";
