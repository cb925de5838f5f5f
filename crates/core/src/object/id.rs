//! The names of objects.

use std::cmp::Ordering;
use std::fmt;

use serde::{Serialize, Serializer};

use crate::kind::Kind;
use crate::name;
use crate::text::shell_word;

/// Names any object. It prints as `NAMESPACE/NAME`, and with `{:#}` as `KIND NAMESPACE/NAME`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ObjectId {
    pub kind: Kind,
    pub name: String,
    /// Empty for a kind that has none.
    pub namespace: String,
    /// The kubeconfigs that lead to its cluster. Empty for the one that Flux runs in.
    pub cluster: Box<str>,
}

impl Ord for ObjectId {
    fn cmp(&self, other: &Self) -> Ordering {
        compare(&self.cluster, &other.cluster)
            .then_with(|| self.kind.cmp(&other.kind))
            .then_with(|| compare(&self.namespace, &other.namespace))
            .then_with(|| compare(&self.name, &other.name))
    }
}

impl PartialOrd for ObjectId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// With AVX-512, glibc's `memcmp` is 60 times slower on an empty string, whose pointer dangles. For the
/// same reason, the fields that are often empty come last in the struct, where `==` seldom gets.
fn compare(a: &str, b: &str) -> Ordering {
    if a.is_empty() || b.is_empty() { a.len().cmp(&b.len()) } else { a.cmp(b) }
}

impl ObjectId {
    pub fn new(kind: Kind, namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self { cluster: Box::default(), kind, namespace: namespace.into(), name: name.into() }
    }

    pub fn release(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self::new(Kind::HelmRelease, namespace, name)
    }

    pub fn of_namespace(name: &str) -> Self {
        Self::new(Kind::Namespace, "", name)
    }

    /// Reads `NAME` or `NAMESPACE/NAME`.
    pub fn parse(kind: Kind, text: &str, default_namespace: &str) -> Option<Self> {
        let (namespace, name) = match text.split_once('/') {
            _ if !kind.is_namespaced() => ("", text),
            parts => parts.unwrap_or((default_namespace, text)),
        };
        Some(Self::new(kind, namespace, name)).filter(Self::is_well_formed)
    }

    /// Another object on the same cluster.
    pub fn beside(&self, kind: Kind, namespace: &str, name: &str) -> Self {
        Self::new(kind, namespace, name).on(&self.cluster)
    }

    pub fn on(self, cluster: &str) -> Self {
        Self { cluster: cluster.into(), ..self }
    }

    /// The namespace that it is in, or is.
    pub fn place(&self) -> &str {
        if self.kind == Kind::Namespace { &self.name } else { &self.namespace }
    }

    pub fn is_local(&self) -> bool {
        self.cluster.is_empty()
    }

    /// A manifest does not say whether a kind has namespaces.
    pub fn scoped(self, is_namespaced: bool) -> Self {
        if is_namespaced { self } else { Self { namespace: String::new(), ..self } }
    }

    /// People type these, and the API server accepts any text in `spec.dependsOn`.
    pub fn is_well_formed(&self) -> bool {
        (!self.kind.is_namespaced() || name::is_namespace(&self.namespace))
            && name::is_object(&self.name)
    }

    /// With its kind, unless it is a HelmRelease.
    pub fn label(&self) -> String {
        if self.kind == Kind::HelmRelease { self.to_string() } else { format!("{self:#}") }
    }

    /// The pattern that names only this object.
    pub fn as_pattern(&self) -> String {
        format!("{}/{self}", self.kind)
    }

    pub fn is_flux_crd(&self) -> bool {
        self.kind == Kind::Crd && self.name.ends_with(".toolkit.fluxcd.io")
    }

    /// As helmfence's own commands take it.
    pub fn as_own_arguments(&self) -> String {
        match &self.kind {
            Kind::HelmRelease => self.as_arguments(),
            kind if kind.short().is_empty() => {
                format!("{}/{}", shell_word(&kind.resource()), self.as_arguments())
            }
            kind => format!("{}/{}", kind.short(), self.as_arguments()),
        }
    }

    /// `NAME -n NAMESPACE`, safe to paste into a shell.
    pub fn as_arguments(&self) -> String {
        match &*self.namespace {
            "" => shell_word(&self.name),
            namespace => format!("{} -n {}", shell_word(&self.name), shell_word(namespace)),
        }
    }

    /// For JSON output that gives the parts, and not `NAMESPACE/NAME`.
    pub fn serialize_parts<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.parts().serialize(serializer)
    }

    pub fn serialize_all<S: Serializer>(ids: &[Self], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(ids.iter().map(Self::parts))
    }

    fn parts(&self) -> serde_json::Value {
        let namespace = Some(&self.namespace).filter(|it| !it.is_empty());
        serde_json::json!({"group": self.kind.group(), "kind": self.kind, "namespace": namespace, "name": self.name})
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if f.alternate() {
            write!(f, "{} ", self.kind)?;
        }
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{}{slash}{}", self.namespace, self.name)
    }
}

impl Serialize for ObjectId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
#[test]
fn ids_sort_by_cluster_kind_namespace_and_name() {
    let sorted = [
        ObjectId::release("", "z"),
        ObjectId::release("a", "z"),
        ObjectId::release("b", ""),
        ObjectId::release("b", "a"),
        ObjectId::of_namespace("a"),
        ObjectId::release("a", "a").on("edge"),
    ];
    assert!(sorted.is_sorted_by(|a, b| a.cmp(b).is_lt() && b.cmp(a).is_gt()));
}
