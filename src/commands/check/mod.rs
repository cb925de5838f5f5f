//! `helmfence check`: the server's verdict and words, offline.

mod files;

use std::path::PathBuf;

use helmfence_core::review::Review;
use helmfence_core::rules::{Case, Phase, Question, RULES, Verdict, Write, judge};
use serde::Serialize;

use crate::cli::args::{OutputArgs, PolicyArgs};
use crate::cli::names::KindArgs;
use crate::prelude::*;

/// Judge a write offline, as the webhook would
///
/// Give an AdmissionReview, or an object of any kind before and after the write. Exit 1 means that the
/// write would be refused. To judge a prune, pass --as with one of Flux's accounts.
#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("after").args(["new", "delete"]).requires("old")))]
pub struct Args {
    /// An AdmissionReview, or - for standard input
    #[arg(value_name = "REVIEW", required_unless_present = "old", conflicts_with_all = ["old", "user", "field_manager"])]
    review: Option<PathBuf>,
    /// The object as it is, from `kubectl get -o yaml --show-managed-fields`
    #[arg(long, value_name = "FILE", requires = "after")]
    old: Option<PathBuf>,
    /// The object as the write would leave it
    #[arg(long, value_name = "FILE")]
    new: Option<PathBuf>,
    /// Judge a DELETE of --old
    #[arg(long)]
    delete: bool,
    /// The cluster's other objects, for the rules that need them. May be repeated
    #[arg(long, value_name = "FILE")]
    others: Vec<PathBuf>,
    /// Which object of --old and --new is meant, such as ks/NAME [default: the only one, or the only HelmRelease]
    #[arg(long, value_name = "KIND/NAME", requires = "old")]
    object: Option<String>,
    #[command(flatten)]
    kind: KindArgs,
    /// The writer's user name [default: a person with no part in the policy]
    #[arg(long = "as", value_name = "USER")]
    user: Option<String>,
    /// The write's field manager
    #[arg(long, value_name = "NAME")]
    field_manager: Option<String>,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Default, Serialize)]
struct CheckReport {
    allowed: bool,
    /// A record's verdict, or `admitted`.
    verdict: &'static str,
    rules: Vec<&'static str>,
    message: Option<String>,
    warnings: Vec<String>,
    /// What the repairs would change.
    patch: json_patch::Patch,
    /// The rules that could not be judged.
    unjudged: Vec<&'static str>,
    notes: Vec<String>,
}

pub fn run(args: &Args) -> Result<Exit> {
    let policy = args.policy.load()?;
    let review = match (&args.review, &args.old) {
        (Some(path), _) => files::review_in(path)?,
        (None, Some(old)) => files::review_of_manifests(old, args)?,
        (None, None) => return Err(bad_input("give a review, or --old")),
    };
    let others = (!args.others.is_empty()).then(|| files::others_in(&args.others)).transpose()?;
    let report = report(&review, &policy, others.map(Graph::new).as_ref());
    if args.output.is_json() {
        output::json(&report)?;
    } else {
        print(&report);
    }
    Ok(Exit::success_if(report.allowed))
}

/// Repairs first and then rules, as the API server asks.
fn report(review: &Review, policy: &Policy, others: Option<&Graph>) -> CheckReport {
    let mut report = CheckReport { allowed: true, verdict: "admitted", ..CheckReport::default() };
    report.warnings.extend(review.typing_warnings());
    if review.source_update().is_some() {
        report
            .notes
            .push("Could not judge target-changed: it needs the cluster's releases.".into());
        report.unjudged.push("target-changed");
        return report;
    }
    let Some(write) = review.write() else {
        report.notes.push("helmfence guards only updates and deletes, and no subresource.".into());
        return report;
    };
    let state = &ClusterState {
        may_override: Some(true),
        flux_is_absent: Some(false),
        ..ClusterState::UNKNOWN
    };
    let mut case = Case {
        policy,
        write,
        writer: review.writer(),
        now: Timestamp::now(),
        state,
        graph: others,
    };
    let mutated = judge(Phase::Mutate, &case);
    if let (Write::Update { old, new, .. }, Some(repaired)) = (write, &mutated.repaired) {
        report.patch = new.patch_to(repaired);
        case.write = Write::Update { old, new: repaired, only_finalizers: false };
    }
    let validated = judge(Phase::Validate, &case);
    match &validated.question {
        Some(Question::ChartSource(source)) => report.notes.push(format!(
            "The server would read {source:#} for the chart's name, and may say otherwise."
        )),
        Some(Question::ServiceAccount(name)) => {
            report.notes.push(format!("This assumes that the ServiceAccount {name} exists."));
        }
        _ => {}
    }
    let verdict = validated.verdict.or(mutated.verdict);
    report.allowed = validated.refusal.is_none();
    report.verdict = verdict.map_or(report.verdict, Verdict::as_str);
    report.rules = [mutated.rules, validated.rules].concat();
    report.message = validated.refusal;
    report.warnings.extend([mutated.warnings, validated.warnings].concat());
    if verdict == Some(Verdict::Overridden) {
        report.notes.push("This assumes that the writer has the RBAC verb override.".into());
    }
    note_what_is_unknown(&write, others.is_some(), &mut report);
    report
}

fn note_what_is_unknown(write: &Write, knows_others: bool, report: &mut CheckReport) {
    let mut unjudged = |rules: Vec<&'static str>, why: &str| {
        report.notes.push(format!("Could not judge {}: {why}", rules.join(", ")));
        report.unjudged.extend(rules);
    };
    match write {
        Write::Update { old, .. }
            if old.managers.is_empty() && RECONCILED.contains(&old.id.kind) =>
        {
            unjudged(
                RULES.iter().filter(|rule| rule.reads_holders).map(|rule| rule.id).collect(),
                "managedFields are missing, so nobody counts as a holder. Get the release with kubectl's --show-managed-fields.",
            )
        }
        Write::Update { .. } | Write::UpdateSource { .. } => {}
        Write::Delete(old)
            if !knows_others
                && RULES.iter().any(|it| it.reads_others && it.applies_to(&old.id.kind)) =>
        {
            let rules =
                RULES.iter().filter(|rule| rule.reads_others && rule.applies_to(&old.id.kind));
            unjudged(
                rules.map(|rule| rule.id).collect(),
                "they need the cluster's other objects; pass --others.",
            );
        }
        Write::Delete(_) => {}
    }
    if write.object().id.kind == Kind::HelmRelease
        && !write.object().is_installed()
        && report.rules.is_empty()
    {
        report.notes.push("The release has no status.storageNamespace, so it counts as not installed and no rule fires.".into());
    }
}

fn print(report: &CheckReport) {
    match report.rules.as_slice() {
        [] => output::say(report.verdict),
        rules => output::say(format!("{}: {}", report.verdict, rules.join(", "))),
    }
    report.message.iter().flat_map(|message| message.lines()).for_each(output::say);
    report.warnings.iter().for_each(|warning| output::say(format!("Warning: {warning}")));
    if report.allowed && !report.patch.is_empty() {
        output::say(format!("Patch: {}", report.patch));
    }
    report.notes.iter().for_each(|note| output::say(format!("Note: {note}")));
}
