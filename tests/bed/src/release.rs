//! Naming, building and reading HelmReleases.

use std::fmt;

use serde_json::{Value, json};

/// helm-controller's finalizer.
pub const FLUX_FINALIZER: &str = "finalizers.fluxcd.io";

pub(crate) const API_VERSION: &str = "helm.toolkit.fluxcd.io/v2";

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
        let source = json!({"kind": "HelmRepository", "name": "charts"});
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

fn push(list: &mut Value, item: Value) {
    *list = items(list).iter().cloned().chain([item]).collect();
}
