//! The names of objects.

use std::fmt;

use crate::kinds::Kind;
use crate::name;
use crate::text::shell_word;

/// Names an object of a kind that helmfence knows. It prints as `NAMESPACE/NAME`, and with `{:#}` as `KIND NAMESPACE/NAME`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId {
    pub kind: Kind,
    /// Empty for a kind that has none.
    pub namespace: String,
    pub name: String,
}

impl ObjectId {
    pub fn new(kind: Kind, namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self { kind, namespace: namespace.into(), name: name.into() }
    }

    pub fn release(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self::new(Kind::HelmRelease, namespace, name)
    }

    /// People type these, and the API server accepts any text in `spec.dependsOn`.
    pub fn is_well_formed(&self) -> bool {
        (!self.kind.row().is_namespaced || name::is_namespace(&self.namespace))
            && name::is_object(&self.name)
    }

    /// With its kind, unless it is a HelmRelease.
    pub fn label(&self) -> String {
        if self.kind == Kind::HelmRelease { self.to_string() } else { format!("{self:#}") }
    }

    pub fn resource(&self) -> ResourceId {
        let (row, Self { namespace, name, .. }) = (self.kind.row(), self.clone());
        let id = ResourceId {
            group: row.group.into(),
            kind: row.name.into(),
            namespace: Some(namespace),
            name,
        };
        id.scoped(row.is_namespaced)
    }

    pub fn is_flux_crd(&self) -> bool {
        self.kind == Kind::Crd && self.name.ends_with(".toolkit.fluxcd.io")
    }

    /// As helmfence's own commands take it.
    pub fn as_own_arguments(&self) -> String {
        match self.kind {
            Kind::HelmRelease => self.as_arguments(),
            kind => format!("{}/{}", kind.row().short, self.as_arguments()),
        }
    }

    /// `NAME -n NAMESPACE`, safe to paste into a shell.
    pub fn as_arguments(&self) -> String {
        let namespace =
            self.kind.row().is_namespaced.then(|| format!(" -n {}", shell_word(&self.namespace)));
        shell_word(&self.name) + &namespace.unwrap_or_default()
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = self.kind.row();
        if f.alternate() {
            write!(f, "{} ", row.name)?;
        }
        write!(f, "{}{}{}", self.namespace, if row.is_namespaced { "/" } else { "" }, self.name)
    }
}

impl serde::Serialize for ObjectId {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Names an object of any kind, such as one that a chart installs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, derive_more::Display)]
#[display("{kind} {}{name}", namespace.as_ref().map(|it| format!("{it}/")).unwrap_or_default())]
pub struct ResourceId {
    pub group: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
}

impl ResourceId {
    /// A manifest does not say whether a kind has namespaces.
    pub fn scoped(self, is_namespaced: bool) -> Self {
        Self { namespace: self.namespace.filter(|_| is_namespaced), ..self }
    }

    pub fn is_volume(&self) -> bool {
        self.group.is_empty() && self.kind.starts_with("PersistentVolume")
    }
}
