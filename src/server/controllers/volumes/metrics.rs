//! The gauges of kept volumes.

use helmfence_core::volumes::{KeptVolume, State};
use jiff::Timestamp;

use super::index::Index;
use crate::server::metrics::Gauge;

pub fn gauges(index: &Index) -> Vec<Gauge> {
    let (waiting, kept): (Vec<_>, Vec<_>) =
        index.unclaimed().partition(|it| it.state == State::Waiting);
    let bytes = kept.iter().map(|it| it.bytes).fold(0, u64::saturating_add);
    let old = Vec::from_iter(kept.iter().filter(|it| it.is_worth_an_alert()));
    let expires_soon = |it: &&&KeptVolume| {
        it.expires_at.is_some_and(|end| end.duration_since(Timestamp::now()).as_hours() < 24)
    };
    let expiring = old.iter().filter(expires_soon).count();
    vec![
        ("kept_volumes", "Volumes that are kept or reserved.", kept.len() as i64),
        ("kept_volume_bytes", "Their capacity.", bytes.try_into().unwrap_or(i64::MAX)),
        (
            "kept_old_volumes",
            "Those that had existed for over a day, and will expire.",
            old.len() as i64,
        ),
        ("expiring_old_volumes", "Those of them that expire within a day.", expiring as i64),
        (
            "waiting_volumes",
            "Volumes whose claim is gone, and that are not kept yet.",
            waiting.len() as i64,
        ),
    ]
}
