//! Points a release at another Helm release, which makes Flux uninstall the present one first.

use super::{Case, Finding, Rule, Severity, advice};

pub const RULE: Rule =
    Rule { id: "target-changed", severity: Severity::Warn, reads_holders: false, check };

fn check(case: &Case) -> Option<Finding> {
    let (old, new) = case.update()?;
    let (installed, wanted) = (old.target(), new.wanted_target());
    // Going back to what is installed, before Flux has acted, takes the danger away.
    (wanted != old.wanted_target() && wanted != installed).then(|| Finding {
        stake: format!(
            "changes its Helm release from {installed} to {wanted}. Flux uninstalls the first, \
             with its volumes, before it installs the second."
        ),
        advice: vec![advice::abandon(&old.id)],
    })
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn only_a_change_of_the_effective_names_counts() {
    use super::testing::*;
    use crate::helmrelease::Spec;
    let change = |edit: fn(&mut Spec)| update(installed(), |mut r| { edit(&mut r.spec); r });
    let mut moving = installed();
    moving.spec.storage_namespace = Some("elsewhere".into());
    table(&RULE, [
        ("name", Warn, change(|spec| spec.release_name = Some("pg".into()))),
        ("storage", Warn, change(|spec| spec.storage_namespace = Some("data".into()))),
        ("target namespace, which prefixes the name", Warn, change(|spec| spec.target_namespace = Some("apps".into()))),
        ("name spelt out", Off, change(|spec| spec.release_name = Some("db".into()))),
        ("storage spelt out", Off, change(|spec| spec.storage_namespace = Some("apps".into()))),
        ("a change taken back", Off, update(moving, |_| installed())),
    ]);
}
