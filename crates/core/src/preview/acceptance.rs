//! Which findings are meant: by `allow-delete` in Git, or by a flag.

use super::{Effect, Finding, PreviewReport, Sides};
use crate::graph::Graph;
use crate::object::ALLOW_DELETE;
use crate::prelude::*;
use crate::rules::advice;
use crate::text::shell_word;

/// Marks what Git accepts, and says for the rest how to accept it.
pub(super) fn by_annotation(report: &mut PreviewReport, sides: &Sides, world: &Graph) {
    for finding in report.findings.iter_mut().filter(|it| it.effect.destroys()) {
        let object = world.get_or_bare(&finding.key);
        let in_chain = finding.chain.last().and_then(|it| it.split_once('/'));
        let owner =
            in_chain.map(|(namespace, name)| ObjectId::new(Kind::Kustomization, namespace, name));
        finding.allowed = object.protect_label() != Some(true)
            && world.allowing(&finding.key, owner.clone()).is_some();
        // One that the change removes cannot take the annotation.
        let living = world.lineage(owner).find(|it| sides.new.contains_key(&it.id));
        let how = match living {
            _ if object.protect_label() == Some(true) => {
                format!("first merge the label {PROTECT_LABEL}: \"false\"")
            }
            _ if finding.allowed || finding.effect == Effect::Race => continue,
            Some(kustomization) => advice::allow_delete(&[&finding.key], &kustomization.id),
            None => format!("pass --allow {}", shell_word(&finding.key.to_string())),
        };
        finding.advice += &format!(" If the loss is meant, {how}");
        finding.advice += if how.starts_with("first") { "." } else { "" };
    }
    for node in sides.rendering.new.nodes.values() {
        for entry in node.definition.object.allowed_deletes().filter(|it| !it.contains('*')) {
            let is_used = report.findings.iter().any(|it| it.key.answers_to(entry));
            if !is_used && sides.new.keys().any(|id| id.answers_to(entry)) {
                report.notes.push(format!(
                    "{ALLOW_DELETE} on {:#} names {entry}, which Git still has. Remove that entry to protect it again.",
                    node.key()
                ));
            }
        }
    }
}

impl PreviewReport {
    /// Accepts the findings that these patterns name, and notes each that has none.
    pub fn allow(&mut self, patterns: &[String], allows_unknown: bool) {
        let mut refused = Vec::new();
        for finding in self.findings.iter_mut().filter(|it| !it.allowed) {
            let Finding { key, effect, .. } = &*finding;
            finding.allowed = patterns.iter().any(|it| key.answers_to(it))
                || (allows_unknown && *effect == Effect::Unknown);
            let may_be_refused =
                finding.allowed && finding.effect.destroys() && finding.refused != Some(false);
            refused.extend(may_be_refused.then(|| finding.key.clone()));
        }
        let unused = patterns
            .iter()
            .filter(|pattern| !self.findings.iter().any(|it| it.key.answers_to(pattern)));
        self.notes.extend(unused.map(|pattern| format!("--allow {pattern} matches no finding.")));
        if !refused.is_empty() {
            let named = some_of_any_kind(&refused);
            self.notes.push(format!("--allow counts only here. Where {named} is protected, the cluster refuses the loss until {ALLOW_DELETE} in Git names it."));
        }
    }
}
