//! `helmfence audit`

mod journal;
mod logs;
mod report;

use std::path::{Path, PathBuf};

use clap::builder::PossibleValuesParser;
use helmfence_core::audit::changes;
use helmfence_core::audit::query::Filter;
use helmfence_core::audit::reader::{Counts, Reader};
use helmfence_core::chart;
use helmfence_core::policy::parse_duration;
use helmfence_core::rules::{Verdict, repair_ids, rule_ids};
use jiff::tz::TimeZone;
use journal::Journal;
use report::RecordPrinter;

use crate::cli::args::{Connection, OutputArgs, namespace_name, one_of};
use crate::prelude::*;

/// Show what helmfence refused, warned about or repaired, and who changed a hold or protection
///
/// With no file it reads the journal that the server keeps, in which repeats are one entry with a
/// count. A file has helmfence's records or the API server's audit log, one JSON object a line,
/// plain or gzipped; other lines are passed over.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Log files, or - for standard input [default: the journal]. ks/NAME or hr/NAME, where no such file exists, selects one object's records
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Only records from this long ago (90m, 7d), this UTC date, or this RFC 3339 time on
    #[arg(long, value_name = "WHEN", value_parser = parse_since)]
    since: Option<Timestamp>,
    /// Only these rules or repairs, or hold-taken, hold-released, protection-changed, or volume-kept, -expired, -retained, -reserved or -restored
    #[arg(long, value_delimiter = ',', hide_possible_values = true)]
    #[arg(value_parser = PossibleValuesParser::new([rule_ids(), repair_ids(), changes::IDS.into(), helmfence_core::volumes::changes::IDS.into(), vec![helmfence_core::secrets::MISSED]].concat()))]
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
    /// Read the server pods' logs, which have each repeat but go with the pods, in place of the journal
    #[arg(long)]
    pod_logs: bool,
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
    helmfence_core::name::is_object(name).then(|| (kind.clone(), name.to_owned()))
}

pub async fn run(mut args: Args) -> Result<Exit> {
    let named = args.files.iter().find_map(|path| Some((path.clone(), object_in(path)?)));
    args.files.retain(|path| named.as_ref().is_none_or(|(name, _)| name != path));
    let (kind, name) = named.map(|(_, object)| object).unzip();
    let kind = kind.as_ref().map(Kind::name).or(args.kind.as_deref()).unwrap_or_default();
    let filter = Filter {
        since: args.since,
        rules: args.rule.clone(),
        users: args.user.iter().cloned().map(Into::into).collect(),
        verdicts: args.verdict.clone(),
        namespace: args.namespace.clone(),
        kinds: RECONCILED.iter().filter(|it| it.answers_to(kind)).cloned().collect(),
        name,
    };
    let mut report = RecordPrinter::new(&args, filter);
    let mut reader = Reader::default();
    let mut is_whole = true;
    if args.files.is_empty() {
        let cluster = args.connection.open().await?;
        if !args.pod_logs {
            return print(Journal::read(&cluster, &args.helmfence_namespace).await?, report);
        }
        is_whole = logs::read_pods(&cluster, &args, &mut reader, &mut report).await?;
    } else if args.pod_logs {
        return Err(bad_input("give either --pod-logs or files"));
    }
    for path in &args.files {
        logs::read_file(path, &mut reader, &mut report)?;
    }
    report.finish(reader.counts)?;
    Ok(Exit::success_if(is_whole))
}

fn print(mut journal: Journal, mut report: RecordPrinter) -> Result<Exit> {
    let counts = Counts { records: journal.entries.len() as u64, ..Counts::default() };
    report.take(std::mem::take(&mut journal.entries))?;
    report.complete_since = journal.complete_since();
    report.finish(counts)?;
    output::note(journal.coverage());
    Ok(Exit::success_if(journal.is_whole()))
}
