//! `status.inventory`: the objects that a HelmRelease or a Kustomization has applied.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use serde::Deserialize;

use super::{ObjectId, ResourceId};
use crate::kinds::Kind;

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Written<'de>")]
pub struct Inventory(Form);

#[derive(Clone, Debug)]
enum Form {
    Parsed(Ids),
    /// JSON, and its ids once somebody has asked for them.
    Unparsed(Arc<(Box<[u8]>, OnceLock<Ids>)>),
}

/// A line each. One string costs a cache far less than thousands.
type Ids = Box<str>;

#[derive(Default, Deserialize)]
struct Written<'a> {
    #[serde(borrow)]
    entries: Option<Vec<WrittenEntry<'a>>>,
}

#[derive(Deserialize)]
struct WrittenEntry<'a> {
    #[serde(borrow)]
    id: Cow<'a, str>,
}

impl Written<'_> {
    fn ids(&self) -> Ids {
        Vec::from_iter(self.entries.iter().flatten().map(|entry| &*entry.id)).join("\n").into()
    }
}

impl From<Written<'_>> for Inventory {
    fn from(written: Written) -> Self {
        Self(Form::Parsed(written.ids()))
    }
}

impl PartialEq for Inventory {
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            // Repairs compare an object with its copy, which is no reason to parse.
            (Form::Unparsed(one), Form::Unparsed(other)) if Arc::ptr_eq(one, other) => true,
            _ => self.ids() == other.ids(),
        }
    }
}

impl Eq for Inventory {}

impl Hash for Inventory {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.ids().hash(state);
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
    /// For a stored object, whose schema the API server has checked. Anything else lists nothing.
    pub fn unparsed(json: &[u8]) -> Self {
        Self(Form::Unparsed(Arc::new((json.into(), OnceLock::new()))))
    }

    fn ids(&self) -> &str {
        match &self.0 {
            Form::Parsed(ids) => ids,
            Form::Unparsed(shared) => {
                let (json, ids) = &**shared;
                ids.get_or_init(|| {
                    serde_json::from_slice::<Written>(json).unwrap_or_default().ids()
                })
            }
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.ids().lines().filter_map(Entry::parse)
    }

    pub fn retain(&mut self, keep: impl Fn(Entry) -> bool) {
        let kept = self.ids().lines().filter(|id| Entry::parse(id).is_some_and(&keep));
        self.0 = Form::Parsed(Vec::from_iter(kept).join("\n").into());
    }

    pub fn lists(&self, id: &ObjectId) -> bool {
        self.entries().any(|entry| entry.name == id.name && entry.id().as_ref() == Some(id))
    }
}
