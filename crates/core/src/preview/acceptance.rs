//! Which findings are meant: by `allow-delete` in Git, or by a flag.

use super::{Effect, PreviewReport, Sides};
use crate::graph::{Graph, unused_allowance};
use crate::object::ALLOW_DELETE;
use crate::prelude::*;
use crate::rules::advice;
use crate::text::shell_word;

/// Marks what Git accepts, and says for the rest how to accept it.
pub(super) fn by_annotation(report: &mut PreviewReport, sides: &Sides, world: &Graph) {
    let losses = report.findings.iter_mut();
    for finding in losses.filter(|it| it.effect.destroys() || it.removes_helmfence) {
        let object = world.get_or_bare(&finding.key);
        let in_chain = finding.chain.last().and_then(|it| it.split_once('/'));
        let owner =
            in_chain.map(|(namespace, name)| ObjectId::new(Kind::Kustomization, namespace, name));
        let named = || finding.release.iter().chain([&finding.key]);
        let is_labelled = named().any(|it| world.get_or_bare(it).protect_label() == Some(true));
        let is_allowed = match object.protect_label() {
            _ if finding.removes_helmfence => world
                .lineage(owner.clone())
                .flat_map(|it| it.allowed_deletes())
                .any(|entry| finding.answers_to(entry)),
            Some(true) => false,
            // An entry that names a release does not get past its label, but one that names its object does.
            _ if is_labelled => world.allowing(&finding.key, owner.clone()).is_some(),
            _ => named().any(|it| world.allowing(it, owner.clone()).is_some()),
        };
        finding.allowed = is_allowed;
        // One that the change removes cannot take the annotation.
        let living = world.lineage(owner).find(|it| sides.new.contains_key(&it.id));
        let how = match living {
            _ if object.protect_label() == Some(true) => {
                format!("first merge the label {PROTECT_LABEL}: \"false\".")
            }
            _ if finding.allowed => continue,
            _ if finding.effect == Effect::Race && !finding.removes_helmfence => continue,
            Some(kustomization) => advice::allow_delete(&[&finding.key], &kustomization.id),
            None => format!("pass --allow {}", shell_word(&finding.key.to_string())),
        };
        finding.how_to_accept = format!("If the loss is meant, {how}");
        finding.advice += &format!(" {}", finding.how_to_accept);
    }
    for node in sides.rendering.new.nodes.values() {
        for entry in node.definition.object.allowed_deletes().filter(|it| !it.contains('*')) {
            let is_used = report.findings.iter().any(|it| it.answers_to(entry));
            if !is_used && sides.new.keys().any(|id| id.answers_to(entry)) {
                report.notes.push(unused_allowance(node.key(), entry));
            }
        }
    }
}

impl PreviewReport {
    /// Accepts the findings that these patterns name, and notes each that has none.
    pub fn allow(&mut self, patterns: &[String], allows_unknown: bool) {
        let mut refused = Vec::new();
        for finding in self.findings.iter_mut().filter(|it| !it.allowed) {
            finding.allowed = patterns.iter().any(|it| finding.answers_to(it))
                || (allows_unknown
                    && finding.effect == Effect::Unknown
                    && !finding.removes_helmfence);
            let may_be_refused =
                finding.allowed && finding.effect.destroys() && finding.refused != Some(false);
            refused.extend(may_be_refused.then(|| finding.key.clone()));
        }
        let unused = patterns
            .iter()
            .filter(|pattern| !self.findings.iter().any(|it| it.answers_to(pattern)));
        self.notes.extend(unused.map(|pattern| format!("--allow {pattern} matches no finding.")));
        if !refused.is_empty() {
            let named = some_of_any_kind(&refused);
            self.notes.push(format!("--allow counts only here. Where {named} is protected, the cluster refuses the loss until {ALLOW_DELETE} in Git names it."));
        }
    }
}
