//! Uninstalls a Helm release, or a stateful object, that another HelmRelease claims.

use super::{Case, Finding, RELEASES, Rule, Severity, advice};
use crate::graph::Shared;

pub const RULE: Rule =
    Rule::new("deleted-while-shared", RELEASES, Severity::DenyIfProtected, check).reading_others();

fn check(case: &Case) -> Option<Finding> {
    let (old, Shared { what, with, .. }) = (case.delete()?, case.shared()?);
    Some(Finding {
        stake: format!("shares {what} with {with:#}. Its uninstall could destroy that for both."),
        advice: vec![advice::abandon(&old.id)],
    })
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn an_uninstall_that_hits_another_release_is_refused_if_either_is_protected() {
    use super::testing::*;
    use super::testing::labelled_only::delete;

    let db = || installed().stateful();
    let renamed = || db().called("postgres");
    let crds = ["_widgets.example.com_apiextensions.k8s.io_CustomResourceDefinition"];
    table(&RULE, [
        ("the other is protected", Deny, delete(db()).among([renamed().protected()])),
        ("this one is", Deny, delete(db().protected()).among([renamed()])),
        ("neither is", Warn, delete(db()).among([renamed()])),
        ("one Helm release", Warn, delete(installed()).among([installed().called("postgres").named("db")])),
        ("only CRDs", Off, delete(installed().listing(&crds)).among([installed().called("web").listing(&crds)])),
        ("the other is being uninstalled", Off, delete(db()).among([renamed().deleted()])),
        ("suspended", Off, delete(db().suspended_by("flux")).among([renamed().protected()])),
        ("alone", Off, delete(db()).among([db()])),
    ]);
}
