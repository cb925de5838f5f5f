//! Selects records, and sums them up.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::{Record, Repeats};
use crate::policy::UserPattern;
use crate::prelude::*;
use crate::rules::Verdict;

/// With the limit on a name, this bounds a summary's memory however long the log is.
pub const MOST_GROUPS: usize = 10_000;
const LONGEST_NAME: usize = 512;

/// A record must pass every filter that is set, by matching any of its values.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub since: Option<Timestamp>,
    pub rules: Vec<String>,
    pub users: Vec<UserPattern>,
    pub verdicts: Vec<Verdict>,
    pub namespace: Option<String>,
    pub kinds: Vec<Kind>,
    pub name: Option<String>,
}

impl Filter {
    pub fn accepts(&self, record: &Record) -> bool {
        self.since.is_none_or(|since| record.time >= since)
            && self.namespace.as_ref().is_none_or(|namespace| record.namespace == *namespace)
            && self.name.as_ref().is_none_or(|name| record.name == *name)
            && is_any(&self.kinds, |kind| kind.name() == record.kind())
            && is_any(&self.rules, |rule| record.rules.contains(rule))
            && is_any(&self.users, |user| user.matches(&record.user))
            && is_any(&self.verdicts, |verdict| record.verdict == *verdict)
    }
}

fn is_any<T>(wanted: &[T], matches: impl Fn(&T) -> bool) -> bool {
    wanted.is_empty() || wanted.iter().any(matches)
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Group {
    pub rule: String,
    pub user: String,
    pub verdict: Verdict,
    pub count: u64,
    pub first: Timestamp,
    pub last: Timestamp,
    /// What the latest record is about.
    pub last_subject: String,
}

#[derive(Default)]
pub struct Summary {
    groups: BTreeMap<(String, String, Verdict), Group>,
    /// How often a record would have begun a group beyond the limit.
    pub ungrouped: u64,
}

impl Summary {
    /// Counts the record under each of its rules that the filter asks for.
    pub fn add(&mut self, record: &Record, filter: &Filter) {
        let short = |name: &str| shorten(name, LONGEST_NAME).into_owned();
        let Repeats { count, first, .. } = record.repeats();
        // A stand-down can have no rule to name.
        let no_rule = record.rules.is_empty().then_some("");
        let rules = record.rules.iter().map(String::as_str).chain(no_rule);
        for rule in rules.filter(|rule| is_any(&filter.rules, |wanted| wanted == rule)) {
            let key = (short(rule), short(&record.user), record.verdict);
            if self.groups.len() >= MOST_GROUPS && !self.groups.contains_key(&key) {
                self.ungrouped += 1;
                continue;
            }
            let group = self.groups.entry(key).or_insert_with_key(|(rule, user, verdict)| Group {
                rule: rule.clone(),
                user: user.clone(),
                verdict: *verdict,
                count: 0,
                first: record.time,
                last: record.time,
                last_subject: String::new(),
            });
            group.count = group.count.saturating_add(count);
            group.first = group.first.min(first);
            if record.time >= group.last {
                (group.last, group.last_subject) = (record.time, short(&subject(record)));
            }
        }
    }

    /// Refusals first, and then the most frequent.
    pub fn into_groups(self) -> Vec<Group> {
        let mut groups = Vec::from_iter(self.groups.into_values());
        groups.sort_by_key(|group| Reverse((is_refusal(group.verdict), group.count)));
        groups
    }
}

pub fn is_refusal(verdict: Verdict) -> bool {
    matches!(verdict, Verdict::Denied | Verdict::WouldDeny)
}

/// As `explain` takes it.
pub fn subject(record: &Record) -> String {
    let Record { namespace, name, .. } = record;
    match Kind::named(record.kind()) {
        Some(Kind::HelmRelease) => format!("{namespace}/{name}"),
        Some(Kind::Namespace) => format!("namespace/{namespace}"),
        Some(kind) if !kind.is_namespaced() => format!("{}/{name}", kind.short()),
        None if namespace.is_empty() => format!("{}/{name}", record.kind()),
        Some(kind) if !kind.short().is_empty() => format!("{}/{namespace}/{name}", kind.short()),
        _ => format!("{}/{namespace}/{name}", record.kind()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::Verdict;

    #[test]
    fn a_summary_counts_each_rule_whatever_the_order_and_puts_refusals_first() {
        let mut summary = Summary::default();
        for record in [
            Record::example(3, "bob", Verdict::Warned, &["a", "b"]),
            Record::example(1, "bob", Verdict::Warned, &["b"]),
            Record::example(2, "bob", Verdict::WouldDeny, &["b"]),
        ] {
            summary.add(&record, &Filter::default());
        }
        let row = |group: Group| {
            let Group { rule, verdict, count, first, last_subject, .. } = group;
            format!("{rule} {} {count} {} {last_subject}", verdict.as_str(), first.as_second())
        };
        assert_eq!(
            Vec::from_iter(summary.into_groups().into_iter().map(row)),
            ["b would-deny 1 2 apps/db2", "b warned 2 1 apps/db3", "a warned 1 3 apps/db3"]
        );
    }

    #[test]
    fn a_summary_stops_growing_and_counts_what_it_leaves_out() {
        let mut summary = Summary::default();
        for user in (0..MOST_GROUPS + 2).chain([0]) {
            summary.add(
                &Record::example(0, &user.to_string(), Verdict::Denied, &["a"]),
                &Filter::default(),
            );
        }
        assert_eq!(summary.ungrouped, 2);
        let groups = summary.into_groups();
        assert_eq!((groups.len(), groups[0].count), (MOST_GROUPS, 2));
    }
}
