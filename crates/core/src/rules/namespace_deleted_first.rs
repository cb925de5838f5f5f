//! Deletes a namespace that holds installed releases, their Helm storage or their workloads.

use super::advice::{self, Advice};
use super::{Case, Finding, Rule, Severity};
use crate::prelude::*;

pub const RULE: Rule =
    Rule::new("namespace-deleted-first", &[Kind::Namespace], Severity::Warn, check)
        .reading_others();

fn check(case: &Case) -> Option<Finding> {
    let id = Some(&case.write.object().id).filter(|_| case.write.is_delete())?;
    let (name, residents) = (id.name.as_str(), case.graph?.residents(id, case.policy));
    let installed = residents.iter().filter(|it| it.is_release() && it.is_installed());
    let releases = &Some(Vec::from_iter(installed.map(|it| &it.id))).filter(|it| !it.is_empty())?;
    let stored_here =
        Vec::from_iter(releases.iter().copied().filter(|id| id.namespace != name).take(20));
    let mut advice = Vec::new();
    if !stored_here.is_empty() {
        let command = advice::teardown(stored_here);
        advice.push(Advice::new(
            "first uninstall the releases that other namespaces keep here",
            command,
        ));
    }
    let command = format!("helmfence teardown -n {} --delete-namespace", shell_word(name));
    advice.push(Advice::new("uninstall its releases in order, and then delete it", command));
    Some(Finding {
        stake: format!(
            "holds the HelmRelease, the Helm storage or the workloads of {}. Deleting it destroys \
             every workload and volume claim in it, whether or not a release is suspended. Helm's \
             storage goes at once, so whatever is installed elsewhere would stay with no owner.",
            some_of(releases)
        ),
        advice,
    })
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn a_namespace_goes_after_its_releases() {
    use super::testing::*;
    use super::testing::labelled_only::{delete, delete_namespace};
    table(&RULE, [
        ("storage", Warn, delete_namespace("data").needed_by("db")),
        ("releases", Warn, delete_namespace("apps").needed_by("db")),
        ("empty", Off, delete_namespace("apps")),
        ("a release's delete", Off, delete(installed()).needed_by("web")),
    ]);
}
