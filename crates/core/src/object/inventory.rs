//! `status.inventory`: the objects that a HelmRelease or a Kustomization has applied.

use std::borrow::{Borrow, Cow};
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use itertools::Itertools;
use serde::Deserialize;

use super::ObjectId;
use crate::kind::Kind;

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
        self.entries.iter().flatten().map(|entry| &*entry.id).join("\n").into()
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
        Self(Form::Parsed(ids.into_iter().map(|id| line(id.borrow())).join("\n").into()))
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

    pub fn entries(&self) -> impl Iterator<Item = ObjectId> {
        self.ids().lines().filter_map(parse)
    }

    pub fn lists(&self, id: &ObjectId) -> bool {
        let wanted = line(id);
        self.ids().lines().any(|line| line == wanted)
    }
}
