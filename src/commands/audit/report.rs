//! Prints records, or their summary.

use std::io;

use helmfence_core::audit::query::{self, Filter, MOST_GROUPS, Summary};
use helmfence_core::audit::reader::{Counts, LONGEST_LINE_MIB};
use helmfence_core::audit::{Record, Repeats};
use helmfence_core::rules::Verdict;
use serde_json::json;

use super::Args;
use crate::cli::table::{Table, Text, Tone};
use crate::prelude::*;

/// Prints records as they come, or sums them up for the end.
pub struct RecordPrinter {
    filter: Filter,
    /// Only the journal can tell.
    pub complete_since: Option<Timestamp>,
    is_json: bool,
    summary: Option<Summary>,
    table: Table,
    matched: u64,
}

impl RecordPrinter {
    pub fn new(args: &Args, filter: Filter) -> Self {
        let titles = ["TIME", "VERDICT", "RULES", "OBJECT", "USER", "REASON"];
        let table = Table::new(&titles, &["REASON", "USER", "RULES"]);
        let (is_json, summary) = (args.output.is_json(), args.summary.then(Summary::default));
        Self { filter, complete_since: None, is_json, summary, table, matched: 0 }
    }

    pub fn take(&mut self, records: Vec<Record>) -> io::Result<()> {
        for record in records.iter().filter(|record| self.filter.accepts(record)) {
            self.matched += 1;
            match &mut self.summary {
                Some(summary) => summary.add(record, &self.filter),
                None if self.is_json => output::json_line(record)?,
                None => self.table.add([
                    Text::plain(format!("{:.0}", record.time)),
                    verdict_cell(record.verdict, &remark(record)),
                    Text::plain(record.rules.join(", ")),
                    Text::plain(query::subject(record)),
                    Text::plain(&record.user),
                    Text::plain(&record.reason),
                ]),
            }
        }
        self.table.flush()
    }

    pub fn finish(self, counts: Counts) -> io::Result<()> {
        if let Some(summary) = self.summary {
            print_summary(summary, counts, self.complete_since, self.is_json)?;
        }
        let Counts { records, other_lines, unreadable_lines } = counts;
        let lines = match self.complete_since {
            Some(_) => String::new(),
            None => format!(" Other lines: {other_lines}. Unreadable lines: {unreadable_lines}."),
        };
        output::note(format!("Records: {} of {records} matched.{lines}", self.matched));
        if unreadable_lines > 0 {
            output::note(format!(
                "A record or audit event must be one whole JSON object on one line of at most \
                 {LONGEST_LINE_MIB} MiB."
            ));
        }
        Ok(())
    }
}

fn remark(record: &Record) -> String {
    let Repeats { count, first, .. } = record.repeats();
    let dry_run = if record.dry_run { " (dry run)" } else { "" };
    if count > 1 { format!("{dry_run} {count} times since {first:.0}") } else { dry_run.to_owned() }
}

fn verdict_cell(verdict: Verdict, remark: &str) -> Text {
    let tone = if query::is_refusal(verdict) { Tone::Alarm } else { Tone::Notice };
    Text::new(format!("{}{remark}", verdict.as_str()), tone)
}

fn print_summary(
    summary: Summary,
    counts: Counts,
    complete_since: Option<Timestamp>,
    is_json: bool,
) -> io::Result<()> {
    let ungrouped = summary.ungrouped;
    if ungrouped > 0 {
        output::note(format!(
            "A summary has at most {MOST_GROUPS} groups, which left out {ungrouped} matches; \
             narrow the filter."
        ));
    }
    let groups = summary.into_groups();
    if is_json {
        return output::json(
            &json!({"groups": groups, "ungrouped": ungrouped, "read": counts, "completeSince": complete_since}),
        );
    }
    let mut table = Table::new(
        &["RULE", "USER", "VERDICT", "COUNT", "LAST", "LAST OBJECT"],
        &["LAST OBJECT", "LAST", "USER"],
    );
    for group in groups {
        table.add([
            Text::plain(group.rule),
            Text::plain(group.user),
            verdict_cell(group.verdict, ""),
            Text::plain(group.count),
            Text::plain(format!("{:.0}", group.last)),
            Text::plain(group.last_subject),
        ]);
    }
    table.flush()
}
