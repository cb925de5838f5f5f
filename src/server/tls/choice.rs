//! Which pair a replica serves: the newest that every API server can be expected to trust.

use std::sync::Arc;

use super::secret::Contents;
use super::{Certificate, Order, Pair};
use crate::prelude::*;

#[derive(Default)]
pub struct Choice {
    /// The Secret's current certificate, and since when this replica has seen it trusted.
    trusted: Option<(Certificate, Timestamp)>,
}

impl Choice {
    /// `bundles` has the `caBundle` of each webhook entry. `None` where no pair would be accepted.
    pub fn choose(
        &mut self,
        order: &Order,
        contents: &Contents,
        serving: Option<&Arc<Pair>>,
        bundles: &[Vec<Certificate>],
        now: Timestamp,
    ) -> Option<Arc<Pair>> {
        let settling = order.settling_time();
        let is_accepted = |pair: &&Arc<Pair>| {
            !pair.leaf.has_expired(now + settling)
                && pair.covers(&order.names)
                && bundles.iter().all(|bundle| pair.is_signed_by(bundle))
        };
        let current = contents.current.as_ref().filter(is_accepted);
        self.trusted = current.map(|pair| match self.trusted.take() {
            Some(known) if known.0 == pair.leaf => known,
            // A replica that has just started cannot know, and goes by the time of issue.
            _ if serving.is_none() => {
                (pair.leaf.clone(), now.min(pair.leaf.not_before + order.backdating()))
            }
            _ => (pair.leaf.clone(), now),
        });
        let has_settled = self.trusted.as_ref().is_some_and(|(_, since)| now >= *since + settling);
        let older = serving.into_iter().chain(&contents.previous).find(is_accepted);
        current.filter(|_| has_settled).or(older).or(current).cloned()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::server::tls::secret::Data;
    use crate::server::tls::secret::tests::{authorities, day, order, revised};

    #[test]
    fn a_new_certificate_is_served_only_once_every_entry_has_trusted_it_for_a_while() {
        let order = order("a");
        let first = revised(&Data::new(), &order, &[], day(0));
        let second = revised(&first, &order, &[], day(60));
        let (only_old, both) = (authorities(&first), authorities(&second));
        let only_new = both[..1].to_vec();
        let contents = Contents::read(&second, day(60));
        let (old, new) = (contents.previous.as_ref(), contents.current.as_ref());

        // Each story is one replica's: seconds since the renewal, what it serves, two entries'
        // bundles, and what it should serve.
        for (number, story) in [
            vec![
                (0, old, [&only_old, &only_old], old),
                (100, old, [&both, &only_old], old),
                (200, old, [&both, &both], old),
                (259, old, [&both, &both], old),
                (260, old, [&both, &both], new),
            ],
            vec![
                (0, old, [&both, &both], old),
                (30, old, [&both, &only_old], old),
                (70, old, [&both, &both], old),
            ],
            vec![(1, None, [&both, &both], old)],
            vec![(900, None, [&both, &both], new)],
            vec![(900, None, [&only_old, &only_old], old)],
            vec![(1, old, [&only_new, &only_new], new)],
            vec![(1, None, [&both, &Vec::new()], None)],
        ]
        .into_iter()
        .enumerate()
        {
            let mut choice = Choice::default();
            for (seconds, serving, bundles, expected) in story {
                let now = day(60) + Duration::from_secs(seconds);
                let chosen =
                    choice.choose(&order, &contents, serving, &bundles.map(Vec::clone), now);
                assert!(
                    chosen.as_ref().map(|pair| &pair.leaf) == expected.map(|pair| &pair.leaf),
                    "story {number} at {seconds} s"
                );
            }
        }
    }
}
