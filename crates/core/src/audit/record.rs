//! The record's format, as a JSON line and as `auditAnnotations`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::prelude::*;
use crate::rules::Verdict;
use crate::text::clean_json;

/// Users keep these, so a field may be added but never changed or removed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub version: u32,
    pub time: Timestamp,
    /// The admission request's.
    pub uid: String,
    pub verdict: Verdict,
    pub rules: Vec<String>,
    /// What the operator calls the cluster, if anything.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    /// Older records lack it, and are about a HelmRelease or, with no name, a namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    pub namespace: String,
    /// Empty for a namespace itself.
    pub name: String,
    pub operation: String,
    pub user: String,
    pub field_manager: Option<String>,
    /// Before the write.
    pub holders: Vec<String>,
    /// An override's reason, or else what was at stake.
    pub reason: String,
    pub dry_run: bool,
    /// Only in the journal, where the other fields are those of the last repeat.
    #[serde(flatten)]
    pub repeats: Option<Repeats>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repeats {
    pub count: u64,
    pub first: Timestamp,
    pub last: Timestamp,
}

impl Repeats {
    pub fn and(self, other: Self) -> Self {
        Self {
            count: self.count.saturating_add(other.count),
            first: self.first.min(other.first),
            last: self.last.max(other.last),
        }
    }
}

impl Record {
    pub const VERSION: u32 = 1;

    pub fn kind(&self) -> &str {
        self.kind.as_deref().unwrap_or(if self.name.is_empty() {
            "Namespace"
        } else {
            "HelmRelease"
        })
    }

    pub fn repeats(&self) -> Repeats {
        self.repeats.unwrap_or(Repeats { count: 1, first: self.time, last: self.time })
    }

    pub fn shorten(&mut self, most_holders: usize, longest_name: usize, longest_reason: usize) {
        self.holders.truncate(most_holders);
        let names = [&mut self.uid, &mut self.namespace, &mut self.name, &mut self.user];
        let names = names.into_iter().chain(&mut self.field_manager).chain(&mut self.holders);
        for (text, longest) in
            names.map(|it| (it, longest_name)).chain([(&mut self.reason, longest_reason)])
        {
            *text = shorten(text, longest).into_owned();
        }
    }

    pub fn to_line(&self) -> Vec<u8> {
        format!("{}\n", clean_json(&serde_json::to_string(self).unwrap_or_default())).into_bytes()
    }

    /// The same facts for the API server's audit log, which puts the webhook's name before each
    /// key. A value that is not a string is written as JSON, and a null is left out.
    pub fn annotations(&self) -> BTreeMap<String, String> {
        use serde_json::Value;
        let Ok(Value::Object(fields)) = serde_json::to_value(self) else {
            return BTreeMap::new();
        };
        let as_text = |(key, value)| match value {
            Value::Null => None,
            Value::String(text) => Some((key, text)),
            other => Some((key, other.to_string())),
        };
        fields.into_iter().filter_map(as_text).collect()
    }
}

#[cfg(test)]
impl Record {
    /// An update of `apps/db` and its second, at that second.
    pub fn example(second: i64, user: &str, verdict: Verdict, rules: &[&str]) -> Self {
        Self {
            version: Self::VERSION,
            time: Timestamp::constant(second, 0),
            uid: second.to_string(),
            verdict,
            rules: rules.iter().map(ToString::to_string).collect(),
            cluster: None,
            kind: None,
            namespace: "apps".into(),
            name: format!("db{second}"),
            operation: "UPDATE".into(),
            user: user.into(),
            field_manager: None,
            holders: Vec::new(),
            reason: String::new(),
            dry_run: false,
            repeats: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VERSION_1: &str = r#"{"version":1,"time":"2027-01-15T08:00:00Z","uid":"u","verdict":"would-deny","rules":["fence-removed","orphaned"],"namespace":"apps","name":"db","operation":"UPDATE","user":"alice","fieldManager":null,"holders":["a,b"],"reason":"line\nbreak","dryRun":false}"#;

    #[test]
    fn a_version_1_record_reads_and_writes_unchanged() {
        let record: Record = serde_json::from_str(VERSION_1).unwrap();
        assert_eq!(serde_json::to_string(&record).unwrap(), VERSION_1);
    }

    #[test]
    fn annotations_carry_the_same_facts_as_text() {
        let annotations = serde_json::from_str::<Record>(VERSION_1).unwrap().annotations();
        assert_eq!(annotations["verdict"], "would-deny");
        assert_eq!(annotations["holders"], r#"["a,b"]"#);
        assert_eq!(annotations["dryRun"], "false");
        assert!(!annotations.contains_key("fieldManager"));
    }
}
