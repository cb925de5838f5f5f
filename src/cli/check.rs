//! `helmfence check`: the server's verdict and words, offline.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::args::{OutputArgs, PolicyArgs};
use super::exit::{Exit, bad_input};
use super::names::KindArgs;
use super::{input, output};
use crate::audit::Verdict;
use crate::kinds::{Kind, PROTECTABLE, RECONCILED};
use crate::object::Object;
use crate::policy::Policy;
use crate::rules::{Case, Facts, Phase, Question, RULES, Write, judge};
use crate::webhook::Review;

/// Judge a write offline, as the webhook would
///
/// Give an AdmissionReview, or an object before and after the write: a HelmRelease, a
/// Kustomization, a namespace, a volume claim or a Flux CRD. Exit 1 means that the
/// write would be refused.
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
    /// The cluster's other HelmReleases, Kustomizations, namespaces and claims, for the rules that need them. May be repeated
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
    let others = (!args.others.is_empty()).then(|| others_in(&args.others)).transpose()?;
    let report = report(&review, &policy, others.as_deref());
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
        if kind_of(object).is_some() {
            Object::from_manifest(object)
                .map_err(|cause| input::bad_file(path, format!("request.{side}.{cause}")))?;
        }
    }
    Ok(())
}

fn read(path: &Path, review: &Value) -> anyhow::Result<Review> {
    Review::read(review.to_string().as_bytes()).map_err(|error| input::bad_file(path, error))
}

fn kind_of(manifest: &Value) -> Option<Kind> {
    let kind = Kind::named(manifest["kind"].as_str()?)?;
    // kustomize has a Kustomization of its own.
    let is_fluxs =
        manifest["apiVersion"].as_str().is_none_or(|it| it.starts_with(kind.row().group));
    Some(kind).filter(|kind| is_fluxs && (PROTECTABLE.contains(kind) || *kind == Kind::Crd))
}

fn view(path: &Path, manifest: &Value, kind: Kind) -> anyhow::Result<Object> {
    let name = kind.row().name;
    let object = Object::from_manifest(manifest)
        .map_err(|error| input::bad_file(path, format!("not a valid {name}: {error}")))?;
    if object.id.name.is_empty() {
        Err(input::bad_file(path, format!("the {name} has no metadata.name")))
    } else {
        Ok(object)
    }
}

fn others_in(paths: &[PathBuf]) -> anyhow::Result<Vec<Object>> {
    let mut others = Vec::new();
    for path in paths {
        for manifest in input::objects(path)? {
            others.extend(kind_of(&manifest).map(|kind| view(path, &manifest, kind)).transpose()?);
        }
    }
    Ok(others)
}

/// The one object that is meant in a file, which may hold others too.
fn manifest(path: &Path, args: &Args) -> anyhow::Result<(Kind, Value)> {
    let named = args.object.as_deref().map(|it| it.split_once('/').unwrap_or(("", it)));
    let is_meant = |(kind, manifest): &(Kind, Value)| {
        args.kind.given().is_none_or(|kinds| kinds.contains(kind))
            && named.is_none_or(|(word, name)| {
                (word.is_empty() || kind.answers_to(word)) && manifest["metadata"]["name"] == name
            })
    };
    let guarded = input::objects(path)?.into_iter().filter_map(|it| Some((kind_of(&it)?, it)));
    let mut found = Vec::from_iter(guarded.filter(is_meant));
    if args.kind.given().is_none() && found.iter().any(|(kind, _)| *kind == Kind::HelmRelease) {
        found.retain(|(kind, _)| *kind == Kind::HelmRelease);
    }
    let [(kind, manifest)] = <[_; 1]>::try_from(found).map_err(|found| {
        let kind = found.first().map_or(args.kind.kinds()[0], |(kind, _)| *kind).row().name;
        input::bad_file(path, format!("expected one {kind}, found {}", found.len()))
    })?;
    view(path, &manifest, kind).map(|_| (kind, manifest))
}

/// The review that the API server would send, so that manifests take the server's own path.
fn review_of_manifests(old: &Path, args: &Args) -> anyhow::Result<Value> {
    if old == Path::new("-") && args.new.as_deref() == Some(old) {
        return Err(bad_input("only one of --old and --new can be standard input"));
    }
    let (kind, old) = manifest(old, args)?;
    let mut new = args.new.as_deref().map(|path| manifest(path, args)).transpose()?.map(|it| it.1);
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
        "kind": {"group": kind.row().group, "kind": kind.row().name},
        "operation": if args.delete { "DELETE" } else { "UPDATE" },
        "userInfo": {"username": args.user.as_deref().unwrap_or("somebody")},
        "options": {"fieldManager": args.field_manager},
        "oldObject": old,
        "object": new,
    });
    Ok(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}))
}

/// Repairs first and then rules, as the API server asks.
fn report(review: &Review, policy: &Policy, others: Option<&[Object]>) -> Report {
    let mut report = Report { allowed: true, verdict: "admitted", ..Report::default() };
    report.warnings.extend(review.label_warning());
    if review.source_update().is_some() {
        report
            .notes
            .push("Could not judge target-changed: it needs the cluster's releases.".into());
        report.unjudged.push("target-changed");
        return report;
    }
    let Some(write) = review.write() else {
        report.notes.push(
            "helmfence guards only updates and deletes of HelmReleases, Kustomizations, namespaces and \
             volume claims, updates of chart sources, and deletes of Flux's CRDs."
                .into(),
        );
        return report;
    };
    let facts = match (write, others) {
        (Write::Delete(old), Some(others)) => {
            Facts::of_delete(old, &Vec::from_iter(others), policy)
        }
        _ => Facts::default(),
    };
    let facts = Facts { may_override: Some(true), flux_is_absent: Some(false), ..facts };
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
    report.warnings.extend([mutated.warnings, validated.warnings].concat());
    if verdict == Some(Verdict::Overridden) {
        report.notes.push("This assumes that the writer has the RBAC verb override.".into());
    }
    note_what_is_unknown(&write, others.is_some(), &mut report);
    report
}

fn note_what_is_unknown(write: &Write, knows_others: bool, report: &mut Report) {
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
        Write::Delete(old) if !knows_others && old.id.kind != Kind::VolumeClaim => {
            let rules =
                RULES.iter().filter(|rule| rule.reads_others && rule.kinds.contains(&old.id.kind));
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
