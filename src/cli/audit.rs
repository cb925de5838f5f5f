//! `helmfence audit`

use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use clap::builder::PossibleValuesParser;
use flate2::bufread::MultiGzDecoder;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::json;

use super::args::{Connection, OutputArgs, namespace_name, one_of};
use super::exit::Exit;
use super::table::{Table, Text, Tone};
use super::{input, output};
use crate::audit::query::{self, Filter, MOST_GROUPS, Summary};
use crate::audit::reader::{Counts, LONGEST_LINE_MIB, Reader};
use crate::audit::{Record, Verdict};
use crate::chart;
use crate::cluster::retried;
use crate::kinds::{Kind, RECONCILED};
use crate::policy::parse_duration;
use crate::rules::{repair_ids, rule_ids};

const PART_SIZE: usize = 64 << 10;

/// Show what helmfence refused, warned about, repaired or let pass
///
/// Reads helmfence's records and the API server's audit log, one JSON object a line, plain or
/// gzipped, and passes over other lines. With no file it reads the logs of the server pods, which
/// reach back only as far as the kubelet keeps them: helmfence has no store of its own.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Log files, or - for standard input [default: the server pods' logs]. ks/NAME or hr/NAME, where no such file exists, selects one object's records
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Only records from this long ago (90m, 7d), this UTC date, or this RFC 3339 time on
    #[arg(long, value_name = "WHEN", value_parser = parse_since)]
    since: Option<Timestamp>,
    /// Only these rules or repairs
    #[arg(long, value_delimiter = ',', hide_possible_values = true)]
    #[arg(value_parser = PossibleValuesParser::new([rule_ids(), repair_ids()].concat()))]
    rule: Vec<String>,
    /// Only this writer; * and ? are wildcards. May be repeated
    #[arg(long)]
    user: Vec<String>,
    /// Only these verdicts
    #[arg(long, value_delimiter = ',', value_parser = one_of::<Verdict>())]
    verdict: Vec<Verdict>,
    /// Only records about this namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// Every namespace, which is the default
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// Only records about this kind: helmrelease, kustomization or all [default: all]
    #[arg(long, value_parser = ["helmrelease", "kustomization", "all"], ignore_case = true, hide_possible_values = true)]
    kind: Option<String>,
    /// Count the records by rule, writer and verdict
    #[arg(long)]
    summary: bool,
    /// Where helmfence is installed
    #[arg(long, value_name = "NAMESPACE", env = "HELMFENCE_NAMESPACE")]
    #[arg(default_value = chart::NAMESPACE, value_parser = namespace_name)]
    helmfence_namespace: String,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    connection: Connection,
}

fn parse_since(text: &str) -> Result<Timestamp, String> {
    let ago = || Timestamp::now().checked_sub(parse_duration(text).ok()?).ok();
    // jiff would also read a time with no offset as a date, and drop the time.
    let date = Some(text).filter(|text| text.len() == "2000-01-01".len());
    let midnight = || date?.parse::<jiff::civil::Date>().ok()?.to_zoned(TimeZone::UTC).ok();
    let since = text.parse().ok().or_else(ago).or_else(|| Some(midnight()?.timestamp()));
    since.ok_or_else(|| {
        "give a duration (7d), a date (2027-01-15) or a time (2027-01-15T08:00:00Z)".into()
    })
}

/// A name such as `ks/apps` among the files.
fn object_in(path: &Path) -> Option<(Kind, String)> {
    let (word, name) = path.to_str().filter(|_| !path.exists())?.split_once('/')?;
    let kind = RECONCILED.iter().find(|kind| kind.answers_to(word))?;
    crate::name::is_object(name).then(|| (*kind, name.to_owned()))
}

pub async fn run(mut args: Args) -> anyhow::Result<Exit> {
    let mut report = Report::new(&args);
    let named =
        args.files.iter().enumerate().find_map(|(index, path)| Some((index, object_in(path)?)));
    if let Some((index, (kind, name))) = named {
        args.files.remove(index);
        (report.filter.kinds, report.filter.name) = (vec![kind], Some(name));
    }
    let mut reader = Reader::default();
    let mut is_whole = true;
    if args.files.is_empty() {
        is_whole = read_pods(&args, &mut reader, &mut report).await?;
    }
    for path in &args.files {
        read_file(path, &mut reader, &mut report)?;
    }
    report.finish(reader.counts)?;
    Ok(Exit::success_if(is_whole))
}

fn read_file(path: &Path, reader: &mut Reader, report: &mut Report) -> anyhow::Result<()> {
    let bad_file = |error| input::bad_file(path, error);
    let mut file = BufReader::with_capacity(PART_SIZE, input::open(path)?);
    let mut file: Box<dyn Read> = match file.fill_buf().map_err(bad_file)? {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(file)),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            return Err(input::bad_file(path, "this is UTF-16; save it as UTF-8"));
        }
        _ => Box::new(file),
    };
    let mut part = vec![0; PART_SIZE];
    loop {
        match file.read(&mut part).map_err(bad_file)? {
            0 => return Ok(report.take(reader.end_line())?),
            size => report.take(reader.feed(&part[..size]))?,
        }
    }
}

/// Whether every log could be read. One that cannot does not hide the others.
async fn read_pods(args: &Args, reader: &mut Reader, report: &mut Report) -> anyhow::Result<bool> {
    let (cluster, namespace) = (args.connection.open().await?, &args.helmfence_namespace);
    let runs = retried(|| cluster.server_runs(namespace)).await?;
    anyhow::ensure!(
        !runs.is_empty(),
        "no helmfence server pod has run in namespace {namespace}; pass --helmfence-namespace, or \
         a file of records"
    );
    let (mut is_whole, mut part) = (true, vec![0; PART_SIZE]);
    for run in &runs {
        let mut log = retried(|| cluster.server_log(run, args.since)).await;
        while let Ok(open) = &mut log {
            match open.read(&mut part).await {
                Ok(0) => break,
                Ok(size) => report.take(reader.feed(&part[..size]))?,
                Err(error) => log = Err(error),
            }
        }
        report.take(reader.end_line())?;
        if let Err(error) = log {
            output::note(format!("Cannot read the log of {run}: {error}"));
            is_whole = false;
        }
    }
    Ok(is_whole)
}

/// Prints records as they come, or sums them up for the end.
struct Report {
    filter: Filter,
    is_json: bool,
    summary: Option<Summary>,
    table: Table,
    matched: u64,
}

impl Report {
    fn new(args: &Args) -> Self {
        Self {
            filter: Filter {
                since: args.since,
                rules: args.rule.clone(),
                users: args.user.iter().cloned().map(Into::into).collect(),
                verdicts: args.verdict.clone(),
                namespace: args.namespace.clone(),
                kinds: RECONCILED
                    .iter()
                    .copied()
                    .filter(|kind| args.kind.as_ref().is_some_and(|word| kind.answers_to(word)))
                    .collect(),
                name: None,
            },
            is_json: args.output.is_json(),
            summary: args.summary.then(Summary::default),
            table: Table::new(
                &["TIME", "VERDICT", "RULES", "RELEASE", "USER", "REASON"],
                &["REASON", "USER", "RULES"],
            ),
            matched: 0,
        }
    }

    fn take(&mut self, records: Vec<Record>) -> io::Result<()> {
        for record in records.iter().filter(|record| self.filter.accepts(record)) {
            self.matched += 1;
            match &mut self.summary {
                Some(summary) => summary.add(record, &self.filter),
                None if self.is_json => output::json_line(record)?,
                None => self.table.add([
                    Text::plain(format!("{:.0}", record.time)),
                    verdict_cell(record.verdict, if record.dry_run { " (dry run)" } else { "" }),
                    Text::plain(record.rules.join(", ")),
                    Text::plain(query::subject(record)),
                    Text::plain(&record.user),
                    Text::plain(&record.reason),
                ]),
            }
        }
        self.table.flush()
    }

    fn finish(self, counts: Counts) -> io::Result<()> {
        if let Some(summary) = self.summary {
            print_summary(summary, counts, self.is_json)?;
        }
        let Counts { records, other_lines, unreadable_lines } = counts;
        output::note(format!(
            "Records: {} of {records} matched. Other lines: {other_lines}. Unreadable lines: \
             {unreadable_lines}.",
            self.matched
        ));
        if unreadable_lines > 0 {
            output::note(format!(
                "A record or audit event must be one whole JSON object on one line of at most \
                 {LONGEST_LINE_MIB} MiB."
            ));
        }
        Ok(())
    }
}

fn verdict_cell(verdict: Verdict, remark: &str) -> Text {
    let tone = if query::is_refusal(verdict) { Tone::Alarm } else { Tone::Notice };
    Text::new(format!("{}{remark}", verdict.as_str()), tone)
}

fn print_summary(summary: Summary, counts: Counts, is_json: bool) -> io::Result<()> {
    let ungrouped = summary.ungrouped;
    if ungrouped > 0 {
        output::note(format!(
            "A summary has at most {MOST_GROUPS} groups, which left out {ungrouped} matches; \
             narrow the filter."
        ));
    }
    let groups = summary.into_groups();
    if is_json {
        return output::json(&json!({"groups": groups, "ungrouped": ungrouped, "read": counts}));
    }
    let mut table = Table::new(
        &["RULE", "USER", "VERDICT", "COUNT", "LAST", "LAST RELEASE"],
        &["LAST RELEASE", "LAST", "USER"],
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
