//! Ends an object's protection.

use super::{Case, Finding, Rule, Severity, Write, advice};
use crate::prelude::*;

pub const RULE: Rule = Rule::new("protection-lifted", super::ANY_KIND, Severity::Warn, check);

fn check(case: &Case) -> Option<Finding> {
    let Write::Update { old, new, .. } = case.write else { return None };
    if old.protect_label() == new.protect_label() || case.policy.reason_to_protect(old).is_none() {
        return None;
    }
    let after = Object { labels: new.labels.clone(), ..old.clone() };
    case.policy.reason_to_protect(&after).is_none().then(|| Finding {
        stake: "is no longer protected, so a delete or a prune will go through.".to_owned(),
        advice: vec![advice::protect(&old.id)],
    })
}

/// For a label that is neither `true` nor `false`.
pub fn odd_label(object: &Object) -> Option<String> {
    let value = object.labels.get(PROTECT_LABEL)?;
    let is_odd = !["true", "false"].iter().any(|it| it.eq_ignore_ascii_case(value));
    is_odd.then(|| format!("The label {PROTECT_LABEL} is {value:?}, which counts as \"true\". Only \"false\" lifts protection."))
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn lifting_protection_passes_with_a_warning() {
    use super::testing::*;
    use super::testing::labelled_only::update;

    let db = || installed().stateful();
    let unlabelled = |object: Object| Object { labels: Default::default(), ..object };
    table(&RULE, [
        ("set to false", Warn, update(db().protected(), Object::unprotected)),
        ("dropped", Warn, update(db().protected(), unlabelled)),
        ("dropped, and the policy protects", Off, update(db().protected(), unlabelled).with_policy("protect: stateful")),
        ("false against the policy", Warn, update(db(), Object::unprotected).with_policy("protect: stateful")),
        ("false with nothing to lift", Off, update(db(), Object::unprotected)),
        ("a claim", Warn, update(bare(Kind::VolumeClaim, "apps", "data").protected(), unlabelled)),
        ("set", Off, update(db(), Object::protected)),
    ]);
}
