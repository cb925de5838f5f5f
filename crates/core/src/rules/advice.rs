//! The commands that messages suggest. Each works when pasted into a POSIX shell.

use serde_json::{Value, json};

use super::{Write, override_value};
use crate::flux::helmrelease::chart::ChartSource;
use crate::object::OVERRIDE_ANNOTATION;
use crate::prelude::*;

/// kustomize-controller takes over what a manager called `kubectl*` wrote, and then removes it.
const LASTING: &str = "--field-manager=helmfence";

/// A next step, read as "To PURPOSE: COMMAND".
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, derive_more::Display)]
#[display("To {purpose}: {command}")]
pub struct Advice {
    pub purpose: String,
    pub command: String,
}

impl Advice {
    pub fn new(purpose: impl Into<String>, command: String) -> Self {
        Self { purpose: purpose.into(), command }
    }
}

pub fn explain(id: &ObjectId) -> Advice {
    Advice::new("see what it waits for", format!("helmfence explain {}", id.as_own_arguments()))
}

pub fn uninstall(id: &ObjectId) -> Advice {
    let command = if id.kind == Kind::Kustomization { "teardown" } else { "uninstall" };
    Advice::new("uninstall it", format!("helmfence {command} {}", id.as_own_arguments()))
}

pub fn uninstall_protected(id: &ObjectId) -> Advice {
    Advice::new("uninstall it", uninstall(id).command + " --unprotect")
}

pub fn abandon(id: &ObjectId) -> Advice {
    Advice::new(
        format!("remove the {} and keep the workloads", id.kind.name()),
        format!("helmfence abandon {} --reason 'keep the workloads'", id.as_own_arguments()),
    )
}

pub fn protect(id: &ObjectId) -> Advice {
    Advice::new("protect it again", format!("helmfence protect {}", id.as_own_arguments()))
}

pub fn unprotect(id: &ObjectId) -> Advice {
    Advice::new(
        format!("lift the protection of {id:#}"),
        format!("helmfence unprotect {}", id.as_own_arguments()),
    )
}

/// The words that follow "If the loss is meant,".
pub fn allow_delete(entries: &[String], kustomization: &ObjectId) -> String {
    let entries = entries.join(", ");
    format!(
        "give {kustomization:#} this annotation in Git: {}: \"{entries}\"",
        crate::object::ALLOW_DELETE
    )
}

/// Has Flux leave an object that its chart or its Kustomization no longer has.
pub fn keep(object: &Object) -> Option<Advice> {
    let (parent, annotate) = (object.parent()?, kubectl("annotate", &object.id) + " --overwrite");
    Some(match parent.kind {
        Kind::HelmRelease => Advice::new(
            "keep it, and let the upgrade finish",
            format!(
                "{annotate} {}=keep && {} --reset",
                crate::object::RESOURCE_POLICY,
                reconcile(&parent)
            ),
        ),
        _ => Advice::new(
            "keep it outside Git",
            format!(
                "{annotate} {}/prune=disabled && {}",
                crate::kind::KUSTOMIZE_GROUP,
                wake_flux(&parent)
            ),
        ),
    })
}

/// For an object that only Flux may not delete.
pub fn delete(object: &Object) -> Advice {
    let release = object.parent().filter(|it| it.kind == Kind::HelmRelease);
    let reset = release.map(|it| format!(" && {} --reset", reconcile(&it)));
    Advice::new(
        "delete it, with its data",
        kubectl("delete", &object.id) + &reset.unwrap_or_default(),
    )
}

pub fn reconcile(id: &ObjectId) -> String {
    format!("flux reconcile {} {}", id.kind.name().to_lowercase(), id.as_arguments())
}

pub fn list_unprotected() -> Advice {
    Advice::new("see what is not protected", "helmfence status -A --all".into())
}

pub fn find_unmanaged() -> Advice {
    Advice::new("see what nothing manages afterwards", "helmfence orphans -A".into())
}

pub fn wait(id: &ObjectId, hold: &str) -> Advice {
    let command =
        format!("helmfence suspend {} --hold={} --wait", id.as_own_arguments(), shell_word(hold));
    Advice::new("wait until Flux has stopped", command)
}

/// The two ways in which a delete can end. The one that keeps the data comes first.
pub fn decisions(id: &ObjectId) -> Vec<Advice> {
    vec![abandon(id), uninstall(id)]
}

pub fn find_orphans(target: &HelmTarget) -> Advice {
    let namespace = shell_word(&target.storage_namespace);
    Advice::new("adopt or remove it afterwards", format!("helmfence orphans -n {namespace}"))
}

/// Ends one holder's share of a live release's suspension.
pub fn give_up(id: &ObjectId, holder: &str) -> Advice {
    let (purpose, flag) = match Hold::name_of(holder) {
        Some(hold) => (format!("give up only hold {hold}"), format!("--hold={}", shell_word(hold))),
        None => (
            format!("end only the suspension by {holder}"),
            format!("--holder={}", shell_word(holder)),
        ),
    };
    Advice::new(purpose, format!("helmfence resume {} {flag}", id.as_own_arguments()))
}

/// For the last holder of a release that Flux would reinstall.
pub fn before_reinstall(release: &Object, holder: &str, is_protected: bool) -> Vec<Advice> {
    let mut command = format!("{} --reinstall", give_up(&release.id, holder).command);
    if is_protected {
        command = format!("{} && {command}", unprotect(&release.id).command);
    }
    change_back(release)
        .into_iter()
        .chain([Advice::new("resume it and accept a reinstall", command)])
        .collect()
}

/// The ways to end the suspension of a live object of any kind.
pub fn resume(object: &Object) -> Vec<Advice> {
    let id = &object.id;
    if object.has_hold() || object.holders().len() > 1 && RECONCILED.contains(&id.kind) {
        return end_suspension(object);
    }
    let kind = match &id.kind {
        Kind::GitRepository => "source git".to_owned(),
        Kind::OciRepository => "source oci".to_owned(),
        Kind::Bucket => "source bucket".to_owned(),
        kind => kind.name().to_lowercase(),
    };
    vec![Advice::new(format!("resume {id:#}"), format!("flux resume {kind} {}", id.as_arguments()))]
}

/// How to end a suspension in good order: share by share, or by deciding a delete.
pub(super) fn end_suspension(release: &Object) -> Vec<Advice> {
    const MOST_SUGGESTED: usize = 3;
    if release.is_terminating() {
        return decisions(&release.id);
    }
    let holders = release.holders().into_iter().take(MOST_SUGGESTED);
    holders.map(|holder| give_up(&release.id, holder)).collect()
}

/// Has helm-controller look at a release now.
pub fn wake_flux(id: &ObjectId) -> String {
    format!(
        "{} --overwrite reconcile.fluxcd.io/requestedAt=\"$(date +%s)\"",
        kubectl("annotate", id)
    )
}

pub fn teardown<'a>(releases: impl IntoIterator<Item = &'a ObjectId>) -> String {
    let names = Vec::from_iter(releases.into_iter().map(|id| match id.kind {
        Kind::Kustomization => shell_word(&format!("ks/{id}")),
        _ => shell_word(&id.to_string()),
    }));
    format!("helmfence teardown {}", names.join(" "))
}

/// `kubectl VERB` on one object. What it writes survives a Kustomization's reconcile.
pub fn kubectl(verb: &str, id: &ObjectId) -> String {
    let command =
        format!("kubectl {verb} {} {}", shell_word(&id.kind.resource()), id.as_arguments());
    if verb == "delete" { command } else { format!("{command} {LASTING}") }
}

/// Where a release's annotations leave no room for an override or a hold's note.
pub fn make_room(release: &Object) -> Advice {
    let key = release.other_annotations.largest.as_deref().unwrap_or("KEY");
    let command =
        format!("{} {}", kubectl("annotate", &release.id), shell_word(&format!("{key}-")));
    Advice::new("first make room in its annotations, which are at the limit of 256 KiB", command)
}

/// For a release that a Kustomization applies too. Git cannot remove a field that `manager` owns, until
/// kustomize-controller takes that over, as it does from every manager called `kubectl*`.
pub fn hand_over(release: &Object, manager: &str) -> Option<Advice> {
    let by = release.kustomization()?;
    let index = release.managers.iter().position(|it| it.manager == manager)?;
    let (path, name) =
        (format!("/metadata/managedFields/{index}/manager"), format!("kubectl-{manager}"));
    let command =
        tested_patch(&release.id, manager, json!({"op": "replace", "path": path, "value": name}));
    Some(Advice::new(format!("hand these fields over to {by:#}, once Git has them"), command))
}

/// The command fails, and edits nothing else, unless the operation's path still has this value.
pub fn tested_patch(id: &ObjectId, value: &str, operation: serde_json::Value) -> String {
    let patch = json!([{"op": "test", "path": operation["path"], "value": value}, operation]);
    format!("{} --type=json -p {}", kubectl("patch", id), shell_word(&patch.to_string()))
}

/// `kubectl patch` with a merge patch.
pub fn merge_patch(id: &ObjectId, patch: &serde_json::Value) -> String {
    format!("{} --type=merge -p {}", kubectl("patch", id), shell_word(&patch.to_string()))
}

/// Sets the three names back to what is installed. `None` if they are that already.
pub fn change_back(release: &Object) -> Option<Advice> {
    let installed = release.target();
    let mut reverted = release.clone();
    let mut spec = serde_json::Map::new();
    // The namespace first: without a `releaseName`, it is a part of the name.
    if reverted.wanted_target().target_namespace != installed.target_namespace {
        let is_default = installed.target_namespace == release.id.namespace;
        reverted.spec.target_namespace = (!is_default).then(|| installed.target_namespace.clone());
        spec.insert("targetNamespace".into(), json!(reverted.spec.target_namespace));
    }
    let wanted = reverted.wanted_target();
    for (field, wanted, installed) in [
        ("releaseName", wanted.release_name, installed.release_name),
        ("storageNamespace", wanted.storage_namespace, installed.storage_namespace),
    ] {
        spec.extend((wanted != installed).then(|| (field.to_owned(), installed.into())));
    }
    let purpose = match release.kustomization() {
        Some(by) => format!("change it back (in Git too, or Kustomization {by} changes it again)"),
        None => "change it back".to_owned(),
    };
    (!spec.is_empty())
        .then(|| Advice::new(purpose, merge_patch(&release.id, &json!({"spec": spec}))))
}

/// The part of a refused write that the rules object to, with an override.
pub(super) fn force(write: &Write, rule: &str, now: Timestamp) -> Advice {
    let reason = format!("accepting {rule}");
    let command = match *write {
        Write::Update { old, new, .. } => patch(old, new, &override_value(&reason, now)),
        Write::UpdateSource { new, .. } => patch_source(new, &override_value(&reason, now)),
        Write::Delete(old) => format!(
            "{} --overwrite {OVERRIDE_ANNOTATION}=\"{reason} $(date -u +%FT%TZ)\" && {} --wait=false",
            kubectl("annotate", &old.id),
            kubectl("delete", &old.id)
        ),
    };
    Advice::new("do it anyway (audited; needs the override verb)", command)
}

fn patch_source(new: &ChartSource, override_value: &str) -> String {
    let spec = match &new.spec.url {
        Some(url) => json!({"url": url}),
        None => json!({"chart": new.spec.chart}),
    };
    let patch =
        json!({"metadata": {"annotations": {OVERRIDE_ANNOTATION: override_value}}, "spec": spec});
    merge_patch(&new.id(), &patch)
}

fn patch(old: &Object, new: &Object, override_value: &str) -> String {
    let kept = new.holders();
    let erased: Vec<_> =
        old.holders().into_iter().filter(|holder| !kept.contains(holder)).collect();
    if new.is_suspended() && !erased.is_empty() {
        // A merge patch cannot edit one entry of managedFields.
        let mut wanted = old.clone();
        wanted.finalizers.clone_from(&new.finalizers);
        wanted.set_annotation(OVERRIDE_ANNOTATION, Some(override_value));
        erased.iter().for_each(|holder| wanted.drop_share(holder));
        let patch = shell_word(&old.guarded_patch_to(&wanted).to_string());
        return format!("{} --type=json -p {patch}", kubectl("patch", &old.id));
    }
    let mut patch = json!({"metadata": {"annotations": {OVERRIDE_ANNOTATION: override_value}}});
    if old.finalizers != new.finalizers {
        patch["metadata"]["finalizers"] = json!(new.finalizers);
    }
    let (before, after) = (&old.spec, &new.spec);
    let template = |it: &Object| json!(it.spec.chart.as_ref().map(|chart| chart.to_json()));
    for (field, before, after) in [
        ("suspend", json!(before.suspend), json!(after.suspend)),
        ("releaseName", json!(before.release_name), json!(after.release_name)),
        ("targetNamespace", json!(before.target_namespace), json!(after.target_namespace)),
        ("storageNamespace", json!(before.storage_namespace), json!(after.storage_namespace)),
        ("chart", template(old), template(new)),
        ("chartRef", json!(before.chart_ref), json!(after.chart_ref)),
    ] {
        if before != after {
            patch["spec"][field] = replacing(&before, after);
        }
    }
    merge_patch(&old.id, &patch)
}

/// `after`, as a merge patch that also removes the fields which only `before` has.
fn replacing(before: &Value, mut after: Value) -> Value {
    if let (Some(before), Some(after)) = (before.as_object(), after.as_object_mut()) {
        for (key, old) in before {
            let new = after.entry(key).or_insert(Value::Null);
            *new = replacing(old, new.take());
        }
    }
    after
}
