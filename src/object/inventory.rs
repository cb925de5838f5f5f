//! `status.inventory`: the objects that a HelmRelease or a Kustomization has applied.

use std::borrow::Cow;

use serde::Deserialize;

use super::{ObjectId, ResourceId};
use crate::kinds::Kind;

/// The ids, a line each. One string costs a review and a cache far less than thousands.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "Written<'de>")]
pub struct Inventory(Box<str>);

#[derive(Deserialize)]
struct Written<'a> {
    #[serde(borrow)]
    entries: Option<Vec<WrittenEntry<'a>>>,
}

#[derive(Deserialize)]
struct WrittenEntry<'a> {
    #[serde(borrow)]
    id: Cow<'a, str>,
}

impl From<Written<'_>> for Inventory {
    fn from(written: Written) -> Self {
        let ids = Vec::from_iter(written.entries.iter().flatten().map(|entry| &*entry.id));
        Self(ids.join("\n").into())
    }
}

/// The parts of `NAMESPACE_NAME_GROUP_KIND`. In the name, `__` stands for a colon.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Entry<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub group: &'a str,
    pub kind: &'a str,
}

impl<'a> Entry<'a> {
    pub fn parse(id: &'a str) -> Option<Self> {
        let (namespace, rest) = id.split_once('_')?;
        let (rest, kind) = rest.rsplit_once('_')?;
        let (name, group) = rest.rsplit_once('_')?;
        Some(Self { namespace, name, group, kind })
    }

    pub fn resource(self) -> ResourceId {
        let (group, kind, name) =
            (self.group.into(), self.kind.into(), self.name.replace("__", ":"));
        ResourceId { group, kind, namespace: Some(self.namespace.into()), name }
            .scoped(!self.namespace.is_empty())
    }

    /// `None` for a kind that helmfence does not know.
    pub fn id(self) -> Option<ObjectId> {
        Some(ObjectId::new(Kind::of(self.group, self.kind)?, self.namespace, self.name))
    }
}

impl Inventory {
    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.0.lines().filter_map(Entry::parse)
    }

    pub fn retain(&mut self, keep: impl Fn(Entry) -> bool) {
        let kept = self.0.lines().filter(|id| Entry::parse(id).is_some_and(&keep));
        self.0 = Vec::from_iter(kept).join("\n").into();
    }

    pub fn lists(&self, id: &ObjectId) -> bool {
        self.entries().any(|entry| entry.name == id.name && entry.id().as_ref() == Some(id))
    }
}
