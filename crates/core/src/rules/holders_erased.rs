//! Leaves a suspension on, but drops somebody else's share of it.

use super::{Case, Finding, Rule, Severity, advice, keep_hold};
use crate::prelude::*;

pub const RULE: Rule = Rule::new("holders-erased", RECONCILED, Severity::DenyInUninstall, check)
    .reading_holders()
    .failing_closed(include_str!("holders_erased.cel"));

fn check(case: &Case) -> Option<Finding> {
    let (old, new) = case.update()?;
    let (before, after) = (old.holders(), new.holders());
    if !new.is_suspended() || after.len() >= before.len() {
        return None;
    }
    // `keep-hold` drops the writer's own share even where the request names no manager.
    let repaired = new.has_hold() && !old.is_terminating();
    let own =
        case.writer.field_manager.or(keep_hold::stamped_share(case, old).filter(|_| repaired));
    let erased = before.difference(&after).find(|holder| Some(**holder) != own)?;
    Some(Finding {
        stake: format!(
            "stays suspended, but this write drops {erased} as a holder. \
             The next resume would then release {} to Flux without regard to it.",
            old.contents()
        ),
        advice: advice::end_suspension(old),
    })
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn a_share_is_dropped_only_by_its_own_manager() {
    use super::testing::*;
    let shared = || installed().applied_by("a").applied_by("b");
    table(&RULE, [
        ("terminating", Deny, update(shared().deleted(), |r| r.given_up_by("a")).under("b")),
        ("live, with no manager named", Warn, update(shared(), |r| r.given_up_by("a"))),
        ("its own and another's", Warn, update(shared(), |r| r.given_up_by("a").given_up_by("b")).under("a")),
        ("its own", Off, update(shared().deleted(), |r| r.given_up_by("a")).under("a")),
        ("renamed", Off, update(shared().deleted(), |r| r.given_up_by("a").applied_by("c"))),
        ("resumed", Off, update(shared(), |r| r.resumed())),
    ]);
}
