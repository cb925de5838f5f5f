//! Deletes what may hold protected data, while the server cannot see the cluster as it is.

use super::advice::{self, Advice};
use super::{ANY_KIND, Case, Finding, Rule, Severity};
use crate::prelude::*;

pub const RULE: Rule = Rule::new("contents-unknown", ANY_KIND, Severity::Deny, check);

fn check(case: &Case) -> Option<Finding> {
    let (old, doubt) = (case.write.object(), case.state.doubt.as_ref()?);

    let is_in_doubt = match old.id.kind {
        // Flux retries by itself, so it can afford to wait for a label that may win over this one.
        Kind::Namespace | Kind::Crd => case.is_by_flux() || old.protect_label() != Some(false),
        _ => {
            let is_by_policy =
                case.policy.reason_to_protect(old).is_some_and(|it| it.is_only_from_flux());
            case.is_by_flux() && is_by_policy
        }
    };
    let anyway =
        format!("{} && {}", advice::unprotect(&old.id).command, advice::kubectl("delete", &old.id));
    (is_in_doubt && case.write.is_delete() && !old.is_terminating()).then(|| Finding {
        stake: format!("may hold protected data, and helmfence cannot tell just now: {doubt}. Try again in a minute."),
        advice: vec![
            Advice::new("see what is wrong, if this lasts", "helmfence doctor".into()),
            Advice::new("delete it, whatever it holds", anyway),
        ],
    })
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn in_doubt_a_container_or_fluxs_delete_of_data_waits() {
    use super::testing::*;

    let in_doubt = |object| {
        let mut attempt = delete(object).with_policy("protect: stateful");
        attempt.state.doubt = Some("its cache is stale".into());
        attempt
    };
    let apps = || bare(Kind::Namespace, "", "apps");
    table(&RULE, [
        ("a namespace", Deny, in_doubt(apps())),
        ("a CRD", Deny, in_doubt(crd("widgets", "example.com", "Widget"))),
        ("no doubt", Off, delete(apps())),
        ("labelled false, by a person", Off, in_doubt(apps().unprotected())),
        ("labelled false, by Flux", Deny, in_doubt(apps().unprotected()).by(KUSTOMIZE_CONTROLLER)),
        ("a chart's database", Deny, in_doubt(database().in_chart_of("db")).by(HELM_CONTROLLER)),
        ("the same, by a person", Off, in_doubt(database().in_chart_of("db"))),
        ("a chart's claim", Off, in_doubt(claim().in_chart_of("db")).by(HELM_CONTROLLER)),
        ("a release", Off, in_doubt(installed()).by(KUSTOMIZE_CONTROLLER)),
        ("with Flux gone", Warn, in_doubt(apps()).without_flux()),
    ]);
}
