//! Naming, building and reading HelmReleases.

use std::fmt;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// helm-controller's finalizer.
pub const FLUX_FINALIZER: &str = "finalizers.fluxcd.io";

pub(crate) const API_VERSION: &str = "helm.toolkit.fluxcd.io/v2";
pub(crate) const SOURCE_API_VERSION: &str = "source.toolkit.fluxcd.io/v1";
pub(crate) const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";

/// Which HelmRelease. Made from `&object` or `(namespace, name)`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ReleaseRef {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
}

impl ReleaseRef {
    /// Its path on the API server.
    pub fn path(&self) -> String {
        format!("{}/{}", self.collection(), self.name)
    }

    pub(crate) fn collection(&self) -> String {
        format!("/apis/{API_VERSION}/namespaces/{}/helmreleases", self.namespace)
    }
}

impl From<&Value> for ReleaseRef {
    fn from(object: &Value) -> Self {
        let metadata = &object["metadata"];
        match (metadata["namespace"].as_str(), metadata["name"].as_str()) {
            (Some(namespace), Some(name)) => (namespace, name).into(),
            _ => panic!("no namespace and name in {object}"),
        }
    }
}

impl<A: AsRef<str>, B: AsRef<str>> From<(A, B)> for ReleaseRef {
    fn from((namespace, name): (A, B)) -> Self {
        Self { namespace: namespace.as_ref().into(), name: name.as_ref().into() }
    }
}

impl From<&ReleaseRef> for ReleaseRef {
    fn from(release: &ReleaseRef) -> Self {
        release.clone()
    }
}

impl fmt::Display for ReleaseRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// Builds a HelmRelease manifest.
#[derive(Clone, Debug)]
#[must_use]
pub struct HelmRelease(Value);

impl HelmRelease {
    /// The smallest valid release.
    pub fn new(namespace: &str, name: &str) -> Self {
        let source =
            json!({"kind": "HelmRepository", "name": "charts", "namespace": "flux-system"});
        Self::partial(namespace, name)
            .spec("interval", "10m")
            .spec("chart", json!({"spec": {"chart": "app", "sourceRef": source}}))
    }

    /// Only its identity, for a server-side apply that should own nothing but what is added.
    pub fn partial(namespace: &str, name: &str) -> Self {
        Self(json!({
            "apiVersion": API_VERSION,
            "kind": "HelmRelease",
            "metadata": {"namespace": namespace, "name": name},
        }))
    }

    /// Sets any field of `spec`, such as `releaseName`, `targetNamespace` or `serviceAccountName`.
    pub fn spec(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.0["spec"][field] = value.into();
        self
    }

    /// Sets `spec.suspend`.
    pub fn suspend(self, suspend: bool) -> Self {
        self.spec("suspend", suspend)
    }

    /// Sets `spec.values`.
    pub fn values(self, values: Value) -> Self {
        self.spec("values", values)
    }

    /// Aims it at the remote cluster whose kubeconfig is in this Secret.
    pub fn kube_config(self, secret: &str) -> Self {
        self.spec("kubeConfig", json!({"secretRef": {"name": secret}}))
    }

    /// Takes this chart of the test repository.
    pub fn chart(mut self, name: &str, version: &str) -> Self {
        let spec = &mut self.0["spec"]["chart"]["spec"];
        (spec["chart"], spec["version"]) = (name.into(), version.into());
        self
    }

    /// Tells Helm not to wait, because no pod here becomes ready.
    pub fn without_waiting(mut self) -> Self {
        for action in ["install", "upgrade", "rollback", "uninstall"] {
            self.0["spec"][action]["disableWait"] = true.into();
        }
        self
    }

    /// Has the chart render this object as it stands, besides its ConfigMap.
    pub fn object(mut self, object: Value) -> Self {
        push(&mut self.0["spec"]["values"]["objects"], object);
        self.without_waiting()
    }

    /// Has the chart render a [`volume_claim`].
    pub fn claim(self, name: &str) -> Self {
        self.object(volume_claim(name))
    }

    /// Has the chart render a hook Job `NAME-EVENT`, for an event such as `pre-upgrade`. It runs until
    /// the test [ends it](crate::ControlPlane::end_job).
    pub fn hook(self, event: &str) -> Self {
        let name = format!("{}-{event}", text(&self.0["metadata"]["name"]));
        let pod =
            json!({"restartPolicy": "Never", "containers": [{"name": "hook", "image": "hook"}]});
        self.object(json!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": name, "annotations": {"helm.sh/hook": event}},
            "spec": {"template": {"spec": pod}},
        }))
    }

    /// Sets `spec.install.remediation` or `spec.upgrade.remediation`.
    pub fn remediation(mut self, action: &str, remediation: Value) -> Self {
        self.0["spec"][action]["remediation"] = remediation;
        self
    }

    /// Takes the chart from an OCIRepository or a HelmChart in its own namespace.
    pub fn chart_ref(mut self, kind: &str, name: &str) -> Self {
        self.0["spec"].as_object_mut().map(|spec| spec.remove("chart"));
        self.spec("chartRef", json!({"kind": kind, "name": name}))
    }

    /// Takes the chart from this place in the test registry. It needs helm-controller 1.7.
    pub fn oci_chart(self, path: &str) -> Self {
        let spec = json!({"url": crate::oci_url(path), "insecure": true});
        self.spec("chart", json!({"kind": "OCIRepository", "spec": spec}))
    }

    /// Adds a dependency.
    pub fn depends_on(mut self, release: impl Into<ReleaseRef>) -> Self {
        let ReleaseRef { namespace, name } = release.into();
        push(&mut self.0["spec"]["dependsOn"], json!({"namespace": namespace, "name": name}));
        self
    }

    /// Adds a finalizer.
    pub fn finalizer(mut self, finalizer: &str) -> Self {
        push(&mut self.0["metadata"]["finalizers"], finalizer.into());
        self
    }

    /// Sets a label.
    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.0["metadata"]["labels"][key] = value.into();
        self
    }

    /// Sets an annotation.
    pub fn annotation(mut self, key: &str, value: &str) -> Self {
        self.0["metadata"]["annotations"][key] = value.into();
        self
    }

    /// The manifest.
    pub fn build(self) -> Value {
        self.0
    }
}

/// A PersistentVolumeClaim that names no namespace, as most charts' templates do.
pub fn volume_claim(name: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    })
}

/// The status that helm-controller gives a release of the chart `app` once it has installed it.
pub fn installed_status(release: &Value) -> Value {
    let (namespace, name) = (&release["metadata"]["namespace"], &release["metadata"]["name"]);
    let ready = json!({
        "type": "Ready",
        "status": "True",
        "reason": "InstallSucceeded",
        "message": format!("Helm install succeeded for release {name} in {namespace}"),
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    });
    let digest = format!("sha256:{:064}", 0);
    let snapshot = json!({
        "name": name,
        "namespace": namespace,
        "version": 1,
        "status": "deployed",
        "chartName": "app",
        "chartVersion": "1.0.0",
        "digest": digest,
        "configDigest": digest,
        "firstDeployed": "2026-01-01T00:00:00Z",
        "lastDeployed": "2026-01-01T00:00:00Z",
    });
    json!({
        "storageNamespace": namespace,
        "observedGeneration": 1,
        "conditions": [ready],
        "history": [snapshot],
    })
}

/// An object's finalizers, in order.
pub fn finalizers(object: &Value) -> Vec<&str> {
    items(&object["metadata"]["finalizers"]).iter().filter_map(Value::as_str).collect()
}

/// An object's condition of this type, or null.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let conditions = items(&object["status"]["conditions"]);
    conditions.iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// Whether the controller has finished with the object's present generation.
pub fn is_observed(object: &Value) -> bool {
    object["status"]["observedGeneration"] == object["metadata"]["generation"]
}

pub(crate) fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

pub(crate) fn sha256(bytes: impl AsRef<[u8]>) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

fn push(list: &mut Value, item: Value) {
    *list = items(list).iter().cloned().chain([item]).collect();
}
