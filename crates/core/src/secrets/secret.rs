//! A Secret that can be compared and copied, and not printed.

use std::collections::BTreeMap;
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::{ByteString, Metadata, NamespaceResourceScope, Resource};
use serde::{Deserialize, Serialize};

use crate::flux::helmrelease::storage::labelled_owner;
use crate::prelude::*;

/// A shorter value would match in any sentence.
const SHORTEST_HIDDEN: usize = 4;

/// It is serialized for the API server alone.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secret(pub(super) core::Secret);

pub fn kind() -> Kind {
    Kind::of("", Secret::KIND)
}

impl Secret {
    pub fn id(&self) -> ObjectId {
        ObjectId::new(kind(), self.namespace(), self.name())
    }

    pub fn namespace(&self) -> &str {
        self.0.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub(super) fn r#type(&self) -> &str {
        self.0.type_.as_deref().unwrap_or("Opaque")
    }

    pub(super) fn is_immutable(&self) -> bool {
        self.0.immutable == Some(true)
    }

    pub(super) fn data(&self) -> &BTreeMap<String, ByteString> {
        static NONE: BTreeMap<String, ByteString> = BTreeMap::new();
        self.0.data.as_ref().unwrap_or(&NONE)
    }

    /// The HelmRelease that Flux's labels name.
    pub fn release(&self) -> Option<ObjectId> {
        labelled_owner(self.0.metadata.labels.as_ref()?)
    }

    /// What its keys and values take in etcd.
    pub fn data_bytes(&self) -> usize {
        const FRAMING: usize = 8;
        self.data().iter().map(|(key, value)| key.len() + value.0.len() + FRAMING).sum()
    }

    /// Its keys that `live` lacks, or has another value for. A key that only `live` has is no
    /// difference: a later chart may have added it.
    pub fn differing_keys(&self, live: &Self) -> Vec<&str> {
        let differing = self.data().iter().filter(|(key, it)| live.data().get(*key) != Some(it));
        differing.map(|(key, _)| key.as_str()).collect()
    }

    pub fn value_contains(&self, key: &str, text: &str) -> bool {
        self.data().get(key).is_some_and(|value| String::from_utf8_lossy(&value.0).contains(text))
    }

    pub fn has_same_data(&self, other: &Self) -> bool {
        self.data() == other.data()
    }

    /// For the answer to a write, in which an admission policy may quote the object.
    pub fn hide_values_in(&self, text: &str) -> String {
        let spellings = self.data().values().flat_map(|ByteString(value)| {
            [BASE64_STANDARD.encode(value), String::from_utf8_lossy(value).trim().to_owned()]
        });
        // A short value may be part of a longer one.
        let longest_first = spellings.sorted_by_key(|it| std::cmp::Reverse(it.len()));
        longest_first
            .filter(|spelling| spelling.len() >= SHORTEST_HIDDEN)
            .fold(text.to_owned(), |text, spelling| text.replace(&spelling, "[hidden]"))
    }
}

/// Annotations can repeat the data, so it has none of those either.
impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", self.id())
    }
}

impl Resource for Secret {
    const API_VERSION: &'static str = core::Secret::API_VERSION;
    const GROUP: &'static str = core::Secret::GROUP;
    const KIND: &'static str = core::Secret::KIND;
    const VERSION: &'static str = core::Secret::VERSION;
    const URL_PATH_SEGMENT: &'static str = core::Secret::URL_PATH_SEGMENT;
    type Scope = NamespaceResourceScope;
}

impl Metadata for Secret {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.0.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.0.metadata
    }
}

#[cfg(test)]
mod tests {
    use crate::secrets::fixture::*;

    #[test]
    fn a_copy_differs_only_by_its_own_keys() {
        let copy = with_data(&[("password", "old"), ("user", "app")]);
        for (live, expected) in [
            (&[("password", "old"), ("user", "app")][..], &[][..]),
            (&[("password", "new"), ("user", "app")], &["password"]),
            (&[("user", "app")], &["password"]),
            (&[("password", "old"), ("user", "app"), ("added", "later")], &[]),
        ] {
            assert_eq!(copy.differing_keys(&with_data(live)), expected, "{live:?}");
        }
    }

    #[test]
    fn a_message_loses_each_value_in_both_spellings() {
        let secret = with_data(&[("a", "hunter2\n"), ("b", "hunter2-and-more"), ("c", "1")]);
        let hidden = secret.hide_values_in("1: hunter2-and-more, hunter2 or aHVudGVyMgo= is weak");
        assert_eq!(hidden, "1: [hidden], [hidden] or [hidden] is weak");
    }
}
