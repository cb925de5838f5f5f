//! What a write to a volume's marks is recorded as, whoever makes it.

use super::Volume;
use super::marks::{self, KeepUntil};
use crate::prelude::*;

/// They stand in a record's `rules`.
pub const IDS: [&str; 5] = [KEPT, EXPIRED, RETAINED, RESERVED, RESTORED];
const KEPT: &str = "volume-kept";
const EXPIRED: &str = "volume-expired";
const RETAINED: &str = "volume-retained";
const RESERVED: &str = "volume-reserved";
const RESTORED: &str = "volume-restored";

#[derive(Clone, Debug)]
pub struct Change {
    pub id: &'static str,
    pub claim: ObjectId,
    pub reason: String,
}

/// `None` where the write changes nothing about whether and how long the volume is kept.
pub fn between(old: &Volume, new: &Volume) -> Option<Change> {
    let (was_kept, is_kept) = (marks::is_kept(old), marks::is_kept(new));
    let (was_reserved, reservation) = (marks::reservation(old).is_some(), marks::reservation(new));
    let saved = marks::saved_claim(old);
    let is_rebound = saved.is_some_and(|it| new.claim_uid().is_some_and(|uid| uid != it.uid))
        && old.phase() == "Bound";
    let (until, mut claim) = (marks::keep_until(new), new.claim_id());
    let (id, what) = if let Some(reservation) = reservation {
        claim = Some(reservation.claim.id());
        (!was_reserved).then(|| (RESERVED, "is reserved for this claim".to_owned()))?
    } else if is_kept && (!was_kept || was_reserved || until != marks::keep_until(old)) {
        let time = match until {
            KeepUntil::Time(_) => format!("until {until}"),
            KeepUntil::Pending => "before a command deletes its claim".to_owned(),
            KeepUntil::Never => "with no expiry".to_owned(),
        };
        let why = if was_reserved { ", as a restore did not finish" } else { "" };
        (KEPT, format!("is kept {time}{why}"))
    } else if is_kept || !(was_kept || was_reserved) {
        return None;
    } else if is_rebound {
        (RESTORED, "is bound to this claim".to_owned())
    } else if new.is_erased_on_release() && old.phase() != "Bound" {
        (EXPIRED, "is no longer kept, and its disk will be erased".to_owned())
    } else {
        (!new.is_erased_on_release())
            .then(|| (RETAINED, "is now an ordinary retained volume".to_owned()))?
    };
    let claim = claim.or_else(|| Some(marks::saved_claim(old)?.id()))?;
    Some(Change { id, claim, reason: format!("Volume {} ({}) {what}.", new.name(), new.size()) })
}
