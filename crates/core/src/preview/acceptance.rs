//! Which findings fail the check: those that put data at stake or cannot tell, and that nobody has accepted.

use std::collections::{BTreeMap, HashSet};

use super::report::{Acceptance, Harmless};
use super::resource::text;
use super::{Effect, Finding, Options, PreviewReport, Sides, Way, forced};
use crate::graph::{Graph, unused_allowance};
use crate::object::{ALLOW_DELETE, AllowDelete, AllowEntry};
use crate::prelude::*;
use crate::rules::advice;
use crate::volumes::KEEP_LABEL;

/// `world` is the cluster as Git has it. `is_guarded` if helmfence is known to refuse what it should.
pub(super) fn decide(
    report: &mut PreviewReport,
    sides: &Sides,
    world: &Graph,
    options: &Options,
    is_guarded: bool,
) {
    for finding in &mut report.findings {
        finding.allowed = is_allowed_in_git(finding, sides, world);
    }
    report.notes.extend(unused_allowances(report, sides));
    by_flags(report, options);
    with_their_data(&mut report.findings);
    for finding in &mut report.findings {
        if !options.is_strict && !finding.allowed {
            finding.harmless = why_harmless(finding, sides, world, is_guarded);
        }
        let counts = finding.effect != Effect::Unmanaged || finding.removes_helmfence;
        finding.fails = counts && !finding.allowed && finding.harmless.is_none();
    }
    report.acceptances = how_to_accept(&mut report.findings, sides, world);
}

fn why_harmless(
    finding: &Finding,
    sides: &Sides,
    world: &Graph,
    is_guarded: bool,
) -> Option<Harmless> {
    if finding.removes_helmfence || finding.effect == Effect::Unmanaged {
        return None;
    }
    if finding.heals && is_guarded {
        return Some(Harmless::Refused);
    }
    // Flux would be stuck until somebody accepts it.
    if finding.refused == Some(true) && !finding.heals {
        return None;
    }
    let has_live_claims = finding.live.as_ref().is_some_and(|live| !live.claims.is_empty());
    if finding.effect.destroys() && finding.is_stateless() && !has_live_claims {
        return Some(Harmless::NoData);
    }
    is_disposable(finding, sides, world).then_some(Harmless::Disposable)
}

/// Whether all that it loses is in namespaces that have opted out of both protection and keeping.
fn is_disposable(finding: &Finding, sides: &Sides, world: &Graph) -> bool {
    let opts_out =
        |namespace: &Object| namespace.protect_label() == Some(false) && !keeps_volumes(namespace);
    let key = &finding.key;
    let is_in_one = |name: &str| {
        let id = key.beside(Kind::Namespace, "", name);
        world.get(&id).is_some_and(opts_out)
            && sides.old.find(&id).is_none_or(|old| opts_out(&old.object))
            && sides.new.find(&id).is_none_or(|new| opts_out(&new.object))
    };
    let object = world.get_or_bare(key);
    let home = match (&key.kind, sides.old_node(key)) {
        (Kind::HelmRelease, _) => object.target().target_namespace,
        (_, Some(node)) => match text(&node.definition.body["targetNamespace"]) {
            "" => key.namespace.clone(),
            target => target.to_owned(),
        },
        _ => key.place().to_owned(),
    };
    let is_labelled = |id: &ObjectId| world.get_or_bare(id).protect_label() == Some(true);
    let data = || finding.data.iter().flatten();
    is_in_one(&home)
        && data().all(|id| is_in_one(id.place()))
        && !data().chain([key]).chain(&finding.release).any(is_labelled)
}

pub(super) fn keeps_volumes(namespace: &Object) -> bool {
    !namespace.labels.get(KEEP_LABEL).is_some_and(|it| it.eq_ignore_ascii_case("false"))
}

fn can_be_accepted_in_git(finding: &Finding) -> bool {
    finding.effect.destroys() || finding.removes_helmfence
}

fn owner_of(finding: &Finding) -> Option<ObjectId> {
    let (namespace, name) = finding.chain.last()?.split_once('/')?;
    Some(ObjectId::new(Kind::Kustomization, namespace, name))
}

/// The releases that a release's chart installs. The server wants an entry for each.
fn protected_children(finding: &Finding, sides: &Sides, world: &Graph) -> Vec<ObjectId> {
    if finding.key.kind != Kind::HelmRelease {
        return Vec::new();
    }
    let children = world.below(&finding.key, Object::is_release).into_iter();
    children.filter(|it| world.protects(it, sides.policy)).map(|it| it.id.clone()).collect()
}

fn is_allowed_in_git(finding: &Finding, sides: &Sides, world: &Graph) -> bool {
    if !can_be_accepted_in_git(finding) {
        return false;
    }
    if finding.removes_helmfence {
        let mut entries =
            world.lineage(owner_of(finding)).flat_map(|it| AllowDelete::of(it).entries);
        return entries.any(|entry| finding.is_named_by(&entry));
    }
    let is_labelled = |id: &ObjectId| world.get_or_bare(id).protect_label() == Some(true);
    let is_named = |id: &ObjectId| world.allowing(id, owner_of(finding)).is_some();
    if is_labelled(&finding.key) || !protected_children(finding, sides, world).is_empty() {
        return false;
    }
    // An entry that names a release does not get past its label, but one that names its object does.
    is_named(&finding.key) || finding.release.iter().any(|it| is_named(it) && !is_labelled(it))
}

fn unused_allowances(report: &PreviewReport, sides: &Sides) -> Vec<String> {
    let mut notes = Vec::new();
    for node in sides.rendering.new.nodes.values() {
        let allowed = AllowDelete::of(&node.definition.object);
        notes.extend(allowed.complaint(node.key()));
        for entry in allowed.entries.iter().filter(|entry| entry.is_exact()) {
            let is_used = report.findings.iter().any(|it| it.is_named_by(entry));
            if !is_used && sides.new.keys().any(|id| entry.names(id)) {
                notes.push(unused_allowance(node.key(), entry));
            }
        }
    }
    notes
}

/// Accepts the findings that `--allow` names, and notes each pattern that has none.
fn by_flags(report: &mut PreviewReport, options: &Options) {
    let names = |pattern: &str, finding: &Finding| {
        AllowEntry::parse(pattern).is_some_and(|it| finding.is_named_by(&it))
    };
    let mut refused = Vec::new();
    for finding in report.findings.iter_mut().filter(|it| !it.allowed) {
        let is_unknown = finding.effect == Effect::Unknown && !finding.removes_helmfence;
        finding.allowed = options.allowed.iter().any(|pattern| names(pattern, finding))
            || (options.allows_unknown && is_unknown);
        if finding.allowed && finding.effect.destroys() && finding.refused != Some(false) {
            refused.push(finding.key.clone());
        }
    }
    for pattern in options.allowed {
        if !report.findings.iter().any(|finding| names(pattern, finding)) {
            report.notes.push(format!("--allow {pattern} matches no finding."));
        }
    }
    if !refused.is_empty() {
        let named = some_of_any_kind(&refused);
        report.notes.push(format!("--allow counts only here. Where {named} is protected, the cluster refuses the loss until {ALLOW_DELETE} in Git names it."));
    }
}

/// A namespace needs no entry of its own once the loss of all its data is accepted.
fn with_their_data(findings: &mut [Finding]) {
    let allowed = findings.iter().filter(|it| it.allowed);
    let accepted = HashSet::<_>::from_iter(allowed.flat_map(|it| it.data.clone()).flatten());
    for finding in findings.iter_mut().filter(|it| it.key.kind == Kind::Namespace) {
        let data = finding.data.as_deref().unwrap_or_default();
        let mut live_claims = finding.live.iter().flat_map(|live| &live.claims);
        finding.allowed |= !data.is_empty()
            && data.iter().all(|id| accepted.contains(id))
            && live_claims.all(|claim| data.iter().any(|id| id.to_string() == *claim))
            && finding.refused != Some(true);
    }
}

/// One annotation for all losses below the same root, on the lowest Kustomization that is above them
/// all and stays in Git.
fn how_to_accept(findings: &mut [Finding], sides: &Sides, world: &Graph) -> Vec<Acceptance> {
    let mut groups = BTreeMap::<Option<&ObjectId>, (Vec<&Object>, Vec<ObjectId>)>::new();
    for finding in findings.iter_mut().filter(|it| it.fails && can_be_accepted_in_git(it)) {
        if world.get_or_bare(&finding.key).protect_label() == Some(true) {
            let way = format!(
                "If the loss is meant, first merge the label `{PROTECT_LABEL}: \"false\"`."
            );
            finding.ways.push(way.into());
            continue;
        }
        if finding.live.as_ref().is_some_and(|live| live.is_labelled) {
            let text = "If the loss is meant, first take its label off in the cluster:";
            finding.ways.push(Way::running(text, advice::unprotect(&finding.key).command));
        }
        // Nobody means a loss that happens only now and then, or that hits the release which stays.
        let is_never_meant = finding.effect == Effect::Race || finding.follow_up.is_some();
        if is_never_meant && !finding.removes_helmfence {
            continue;
        }
        let stays =
            |it: &&Object| it.id.kind == Kind::Kustomization && sides.new.contains_key(&it.id);
        let above = Vec::from_iter(world.lineage(owner_of(finding)).filter(stays));
        let root = above.last().map(|it| &it.id);
        let (common, losses) = groups.entry(root).or_insert_with(|| (above.clone(), Vec::new()));
        common.retain(|it| above.iter().any(|other| other.id == it.id));
        losses.push(finding.key.clone());
        losses.extend(protected_children(finding, sides, world));
    }
    // No wildcard covers helmfence itself.
    let needs_exact_entries = findings.iter().any(|it| it.removes_helmfence);
    let acceptance = |(common, losses): (Vec<&Object>, Vec<ObjectId>)| {
        let namespaces =
            losses.iter().filter(|id| id.kind == Kind::Namespace && !needs_exact_entries);
        let namespaces = Vec::from_iter(namespaces.map(|id| id.name.clone()));
        let (lowest, losses) = (common.first().copied(), losses.into_iter().unique().collect());
        Acceptance::of(sides, lowest, losses, &namespaces)
    };
    groups.into_values().map(acceptance).collect()
}

impl Acceptance {
    /// Only flags can, where Git has no Kustomization above them.
    ///
    /// `namespaces` go with their data. The cluster may have claims there that Git does not show, so each
    /// gets one entry for all that is in it.
    fn of(
        sides: &Sides,
        kustomization: Option<&Object>,
        losses: Vec<ObjectId>,
        namespaces: &[String],
    ) -> Self {
        let Some(kustomization) = kustomization else {
            let flags = losses.iter().map(|it| format!("--allow {}", shell_word(&it.as_pattern())));
            return Self {
                instruction: "pass:".into(),
                code: flags.format(" ").to_string(),
                losses,
            };
        };
        // The annotation replaces the one that is there.
        let present = AllowDelete::of(kustomization).entries.into_iter().map(|it| it.to_string());
        let entry = |id: &ObjectId| match namespaces.iter().find(|name| *name == id.place()) {
            Some(namespace) => format!("{namespace}/*"),
            None => id.as_pattern(),
        };
        let entries = present.chain(losses.iter().map(entry)).unique().join(", ");
        let is_blocked = forced::blocks_root(sides, &kustomization.id);
        let place = if is_blocked { "an earlier merge" } else { "Git" };
        Self {
            instruction: format!("give {:#} this annotation in {place}:", kustomization.id),
            code: format!("{ALLOW_DELETE}: {}", serde_json::json!(entries)),
            losses,
        }
    }
}
