//! How far the watch of Secrets has come, which a replica stores so that a restart misses nothing.

use crate::flux::helmrelease::storage::Strings;
use crate::prelude::*;

/// It stands in the `rules` of the record of a gap.
pub const MISSED: &str = "secrets-missed";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position {
    /// Every delete up to this one has been dealt with.
    pub resource_version: String,
    pub time: Timestamp,
}

/// Where a watch goes on.
#[derive(Debug, PartialEq, Eq)]
pub struct Start {
    pub position: Position,
    /// Deletes from this time until the position's were missed.
    pub gap_since: Option<Timestamp>,
}

impl Position {
    pub fn read(data: &Strings) -> Option<Self> {
        let resource_version = data.get("resourceVersion")?.clone();
        Some(Self { resource_version, time: data.get("time")?.parse().ok()? })
    }

    pub fn to_data(&self) -> Strings {
        let time = format!("{:.0}", self.time);
        [("resourceVersion".into(), self.resource_version.clone()), ("time".into(), time)].into()
    }

    fn number(&self) -> Option<u128> {
        self.resource_version.parse().ok()
    }
}

impl Start {
    /// `known` has this replica's own position and the stored one, which another replica may have moved
    /// on. `forgotten` is one that the API server no longer remembers.
    pub fn choose(known: &[Position], forgotten: Option<&Position>, now: Position) -> Self {
        // After a restore of etcd, a watch from a later version would wait in silence.
        let is_usable = |position: &&Position| {
            position.number() <= now.number()
                && position.number() > forgotten.and_then(Position::number)
        };
        match known.iter().filter(is_usable).max_by_key(|position| position.number()) {
            Some(position) => Self { position: position.clone(), gap_since: None },
            None => Self { position: now, gap_since: known.iter().map(|it| it.time).max() },
        }
    }
}

#[cfg(test)]
#[test]
fn a_watch_goes_on_from_the_latest_usable_position_or_else_has_a_gap() {
    use super::fixture::hours;

    let at =
        |version: i64| Position { resource_version: version.to_string(), time: hours(version) };
    let garbled = Position { resource_version: "x".into(), ..at(3) };
    for (case, known, forgotten, version, gap_since) in [
        ("the first start", vec![], None, 100, None),
        ("a restart", vec![at(9)], None, 9, None),
        ("another replica is ahead", vec![at(9), at(20)], None, 20, None),
        ("too old", vec![at(9), at(5)], Some(at(9)), 100, Some(9)),
        ("too old, and another replica went on", vec![at(9), at(20)], Some(at(9)), 20, None),
        ("etcd was restored", vec![at(200)], None, 100, Some(200)),
        ("somebody has edited it", vec![garbled], None, 100, Some(3)),
    ] {
        let expected = Start { position: at(version), gap_since: gap_since.map(hours) };
        assert_eq!(Start::choose(&known, forgotten.as_ref(), at(100)), expected, "{case}");
    }
    assert_eq!(Position::read(&at(9).to_data()), Some(at(9)));
}
