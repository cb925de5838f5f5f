//! `status.inventory`: the objects that a HelmRelease or a Kustomization has applied.

use std::borrow::{Borrow, Cow};
use std::collections::BTreeSet;

use itertools::Itertools;
use serde::Deserialize;

use super::ObjectId;
use crate::kind::Kind;

/// A line for each id. One string costs a cache far less than thousands.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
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
        Self(written.entries.iter().flatten().map(|entry| &*entry.id).join("\n").into())
    }
}

/// Reads `NAMESPACE_NAME_GROUP_KIND`. In the name, `__` stands for a colon.
fn parse(entry: &str) -> Option<ObjectId> {
    let (namespace, rest) = entry.split_once('_')?;
    let (rest, kind) = rest.rsplit_once('_')?;
    let (name, group) = rest.rsplit_once('_')?;
    Some(ObjectId::new(Kind::of(group, kind), namespace, name.replace("__", ":")))
}

fn line(ObjectId { kind, namespace, name, .. }: &ObjectId) -> String {
    format!("{namespace}_{}_{}_{kind}", name.replace(':', "__"), kind.group())
}

impl<T: Borrow<ObjectId>> FromIterator<T> for Inventory {
    fn from_iter<I: IntoIterator<Item = T>>(ids: I) -> Self {
        Self(ids.into_iter().map(|id| line(id.borrow())).join("\n").into())
    }
}

impl Inventory {
    pub fn entries(&self) -> impl Iterator<Item = ObjectId> {
        self.0.lines().filter_map(parse)
    }

    /// Only these namespaces, and what is in them.
    pub fn within(&self, namespaces: &BTreeSet<String>) -> Self {
        let counts = |line: &&str| {
            let place = line.strip_prefix('_').unwrap_or(line).split('_').next();
            place.is_some_and(|place| namespaces.contains(place))
        };
        Self(self.0.lines().filter(counts).join("\n").into())
    }

    pub fn lists(&self, id: &ObjectId) -> bool {
        let wanted = line(id);
        self.0.lines().any(|line| line == wanted)
    }
}
