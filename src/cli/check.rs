//! `helmfence check`: the server's verdict and words, offline.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::args::{OutputArgs, PolicyArgs};
use super::exit::{Exit, bad_input};
use super::{input, output};
use crate::audit::Verdict;
use crate::kinds::Kind;
use crate::kinds::helmrelease::{GROUP, KIND};
use crate::object::Object;
use crate::policy::Policy;
use crate::rules::{Case, Facts, Phase, Question, RULES, Write, judge};
use crate::webhook::Review;

/// Judge a write offline, as the webhook would
///
/// Give an AdmissionReview, or a HelmRelease before and after the write. Exit 1 means that the
/// write would be refused.
#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("after").args(["new", "delete"]).requires("old")))]
pub struct Args {
    /// An AdmissionReview, or - for standard input
    #[arg(value_name = "REVIEW", required_unless_present = "old", conflicts_with_all = ["old", "user", "field_manager"])]
    review: Option<PathBuf>,
    /// The release as it is, from `kubectl get -o yaml --show-managed-fields`
    #[arg(long, value_name = "FILE", requires = "after")]
    old: Option<PathBuf>,
    /// The release as the write would leave it
    #[arg(long, value_name = "FILE")]
    new: Option<PathBuf>,
    /// Judge a DELETE of --old
    #[arg(long)]
    delete: bool,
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
struct Report {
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

pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let policy = args.policy.load()?;
    let review = match (&args.review, &args.old) {
        (Some(path), _) => review_in(path)?,
        (None, Some(old)) => read(old, &review_of_manifests(old, args)?)?,
        (None, None) => return Err(bad_input("give a review, or --old")),
    };
    let report = report(&review, &policy);
    if args.output.is_json() {
        output::json(&report)?;
    } else {
        print(&report);
    }
    Ok(Exit::success_if(report.allowed))
}

fn review_in(path: &Path) -> anyhow::Result<Review> {
    let text = input::text(path)?;
    match input::objects_in(path, &text).as_deref() {
        Ok([review]) => name_mistyped_field(path, review).and_then(|()| read(path, review)),
        Ok(objects) => {
            Err(input::bad_file(path, format!("expected one object, found {}", objects.len())))
        }
        // The API server's own JSON may nest deeper than a tree can.
        Err(error) => Review::read(text.as_bytes()).map_err(|_| bad_input(error)),
    }
}

/// The server's reader would place a fault by its column, in JSON that the user has never seen.
fn name_mistyped_field(path: &Path, review: &Value) -> anyhow::Result<()> {
    for side in ["oldObject", "object"] {
        let object = &review["request"][side];
        if object["kind"] == KIND {
            Object::from_manifest(object)
                .map_err(|cause| input::bad_file(path, format!("request.{side}.{cause}")))?;
        }
    }
    Ok(())
}

fn read(path: &Path, review: &Value) -> anyhow::Result<Review> {
    Review::read(review.to_string().as_bytes()).map_err(|error| input::bad_file(path, error))
}

/// The one HelmRelease in a file, which may hold other objects too.
fn manifest(path: &Path) -> anyhow::Result<Value> {
    let mut releases = input::objects(path)?;
    releases.retain(|object| object["kind"] == KIND);
    let [manifest] = <[Value; 1]>::try_from(releases).map_err(|releases| {
        input::bad_file(path, format!("expected one HelmRelease, found {}", releases.len()))
    })?;
    Object::from_manifest(&manifest)
        .map_err(|error| input::bad_file(path, format!("not a valid HelmRelease: {error}")))?;
    match manifest["metadata"]["name"].as_str() {
        Some(_) => Ok(manifest),
        None => Err(input::bad_file(path, "the HelmRelease has no metadata.name")),
    }
}

/// The review that the API server would send, so that manifests take the server's own path.
fn review_of_manifests(old: &Path, args: &Args) -> anyhow::Result<Value> {
    if old == Path::new("-") && args.new.as_deref() == Some(old) {
        return Err(bad_input("only one of --old and --new can be standard input"));
    }
    let old = manifest(old)?;
    let mut new = args.new.as_deref().map(manifest).transpose()?;
    if let Some(metadata) = new.as_mut().map(|new| &mut new["metadata"]) {
        if metadata["name"] != old["metadata"]["name"] {
            return Err(bad_input(format!(
                "--old is {} and --new is {}",
                old["metadata"]["name"], metadata["name"]
            )));
        }
        // A write that leaves managedFields out keeps them.
        if metadata["managedFields"].is_null() {
            metadata["managedFields"] = old["metadata"]["managedFields"].clone();
        }
    }
    let request = json!({
        "uid": "",
        "kind": {"group": GROUP, "kind": KIND},
        "operation": if args.delete { "DELETE" } else { "UPDATE" },
        "userInfo": {"username": args.user.as_deref().unwrap_or("somebody")},
        "options": {"fieldManager": args.field_manager},
        "oldObject": old,
        "object": new,
    });
    Ok(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}))
}

/// Repairs first and then rules, as the API server asks.
fn report(review: &Review, policy: &Policy) -> Report {
    let mut report = Report { allowed: true, verdict: "admitted", ..Report::default() };
    if review.source_update().is_some() {
        report
            .notes
            .push("Could not judge target-changed: it needs the cluster's releases.".into());
        report.unjudged.push("target-changed");
        return report;
    }
    let Some(write) = review.write() else {
        report.notes.push(
            "helmfence guards only updates and deletes of HelmReleases, updates of their chart \
             sources, and deletes of namespaces."
                .into(),
        );
        return report;
    };
    let facts = Facts { may_override: Some(true), flux_is_absent: Some(false), ..Facts::default() };
    let mut case =
        Case { policy, write, writer: review.writer(), now: Timestamp::now(), facts: &facts };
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
    report.warnings = [mutated.warnings, validated.warnings].concat();
    if verdict == Some(Verdict::Overridden) {
        report.notes.push("This assumes that the writer has the RBAC verb override.".into());
    }
    note_what_is_unknown(&write, &mut report);
    report
}

fn note_what_is_unknown(write: &Write, report: &mut Report) {
    let mut unjudged = |rules: Vec<&'static str>, why: &str| {
        report.notes.push(format!("Could not judge {}: {why}", rules.join(", ")));
        report.unjudged.extend(rules);
    };
    match write {
        Write::Update { old, .. } if old.managers.is_empty() => unjudged(
            RULES.iter().filter(|rule| rule.reads_holders).map(|rule| rule.id).collect(),
            "managedFields are missing, so nobody counts as a holder. Get the release with kubectl's --show-managed-fields.",
        ),
        Write::Update { .. } | Write::UpdateSource { .. } => {}
        Write::Delete(old) if old.id.kind == Kind::Namespace => {
            unjudged(vec!["namespace-deleted-first"], "it needs the cluster's releases.")
        }
        Write::Delete(_) => {
            unjudged(vec!["deleted-before-dependents"], "it needs the cluster's other releases.")
        }
    }
    if write.object().id.kind == Kind::HelmRelease && !write.object().is_installed() {
        report.notes.push("The release has no status.storageNamespace, so it counts as not installed and no rule fires.".into());
    }
}

fn print(report: &Report) {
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
