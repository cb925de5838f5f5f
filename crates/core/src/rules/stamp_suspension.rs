//! Records who began a suspension, as which holder, and when.

use super::{Case, Repair, RepairNote};
use crate::flux::Stamp;
use crate::prelude::*;

pub const REPAIR: Repair = Repair { id: "stamp-suspension", kinds: RECONCILED, apply };

fn apply(case: &Case, old: &Object, new: &mut Object) -> Option<RepairNote> {
    if old.is_terminating() {
        return None;
    }
    let stamp = match (old.is_suspended(), new.is_suspended()) {
        (false, true) => {
            let holder = new.holders().first().copied().or(case.writer.field_manager);
            [
                Some(case.writer.user.to_owned()),
                holder.map(str::to_owned),
                Some(format!("{:.0}", case.now)),
            ]
        }
        (true, true) => Stamp::KEYS.map(|key| old.annotation(key).map(str::to_owned)),
        (true, false) => Default::default(),
        // What an earlier suspension left behind may stay or go, but nothing may be made up.
        (false, false) => Stamp::KEYS.map(|key| {
            old.annotation(key).filter(|left| new.annotation(key) == Some(left)).map(str::to_owned)
        }),
    };
    for (key, value) in Stamp::KEYS.into_iter().zip(stamp) {
        new.set_annotation(key, value.as_deref());
    }
    // No stamp is worth the failure of the whole write.
    if new.overflows_annotations(0) {
        Stamp::KEYS.iter().for_each(|key| new.set_annotation(key, None));
    }
    None
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn the_stamp_is_the_webhooks_alone_and_goes_with_the_suspension() {
    use super::testing::*;
    let alices = || installed().suspended_by("flux").stamped("alice", "flux");
    let unstamped = |release: Object| Object { annotations: Default::default(), ..release };
    for (name, expected, attempt) in [
        ("begun", alices(), update(installed(), |r| r.suspended_by("flux"))),
        ("begun in another's name", alices(), update(installed(), |r| r.suspended_by("flux").stamped("bob", "x"))),
        ("joined", alices(), update(alices(), |r| r.applied_by("backup")).by("bob")),
        ("rewritten", alices(), update(alices(), |r| r.stamped("bob", "flux")).by("bob")),
        ("dropped", alices(), update(alices(), unstamped).by("bob")),
        ("added late", installed(), update(unstamped(alices()), |r| r.stamped("bob", "flux"))),
        ("added with no suspension", installed(), update(installed(), |r| r.stamped("bob", "flux"))),
        ("resumed", installed(), update(alices(), Object::resumed)),
    ] {
        assert_eq!(attempt.repaired().annotations, expected.annotations, "{name}");
        assert_eq!(attempt.judged(super::Phase::Mutate).verdict, None, "{name}");
    }
}
