//! What the Secret should hold. Replicas of two versions share it, so its keys never change.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::ByteString;

use super::issue::is_our_authority;
use super::{Certificate, Order, Pair, read_certificates};
use crate::prelude::*;

const BUNDLE: &str = "ca.crt";
const CURRENT: [&str; 2] = ["tls.crt", "tls.key"];
const PREVIOUS: [&str; 2] = ["previous.crt", "previous.key"];

/// Rotation needs two. More come only from deleting the Secret again and again.
const MOST_AUTHORITIES: usize = 8;

pub type Data = BTreeMap<String, ByteString>;

/// The parts of a Secret that are intact and have not expired.
pub struct Contents {
    /// Newest first.
    authorities: Vec<Certificate>,
    pub current: Option<Arc<Pair>>,
    pub previous: Option<Arc<Pair>>,
}

impl Contents {
    pub fn read(data: &Data, now: Timestamp) -> Self {
        let get = |key: &str| data.get(key).map_or(&[][..], |bytes| &bytes.0);
        let mut authorities = read_certificates(get(BUNDLE)).unwrap_or_default();
        authorities.retain(|authority| !authority.has_expired(now));
        let pair = |[certificate, key]: [&str; 2]| {
            let pair = Pair::from_pem(get(certificate), get(key)).ok()?;
            (!pair.leaf.has_expired(now) && pair.is_signed_by(&authorities)).then(|| Arc::new(pair))
        };
        Self { current: pair(CURRENT), previous: pair(PREVIOUS), authorities }
    }

    pub fn bundle(&self) -> Vec<u8> {
        String::from_iter(self.authorities.iter().map(Certificate::to_pem)).into_bytes()
    }

    /// When time alone will call for a revision.
    pub fn next_change(&self) -> Option<Timestamp> {
        let renewal = self.current.iter().map(|pair| pair.leaf.renewal_time());
        self.authorities.iter().map(|authority| authority.not_after).chain(renewal).min()
    }
}

/// The data to write and why, unless the Secret is as it should be. `trusted` is what the webhook
/// configurations trust now.
///
/// An old CA stays until it expires. By then no replica can be using it, so none has to be asked.
pub fn revise(
    data: &Data,
    order: &Order,
    trusted: &[Certificate],
    now: Timestamp,
) -> Result<Option<(Data, &'static str)>, rcgen::Error> {
    let mut contents = Contents::read(data, now);
    let (mut revised, mut order) = (data.clone(), order.clone());
    if contents.previous.is_none() {
        revised.retain(|key, _| !PREVIOUS.contains(&key.as_str()));
    }
    let reason = match &contents.current {
        None => {
            // Other replicas may be serving what the Secret held before it was lost.
            let in_use = trusted.iter().filter(|ca| is_our_authority(ca) && !ca.has_expired(now));
            for authority in in_use {
                if !contents.authorities.contains(authority) {
                    contents.authorities.push(authority.clone());
                }
            }
            "it held no usable certificate"
        }
        Some(pair) if now >= pair.leaf.renewal_time() => "the certificate was due for renewal",
        Some(pair) if !pair.covers(&order.names) => {
            // Or else replicas with different flags would replace each other's for ever.
            order.names.extend_from_slice(&pair.leaf.names);
            "the certificate lacked a name"
        }
        Some(_) => {
            revised.insert(BUNDLE.to_owned(), ByteString(contents.bundle()));
            return Ok((revised != *data).then_some((revised, "it held what is no longer needed")));
        }
    };
    let issued = order.issue(now)?;
    for ((current, previous), new) in
        CURRENT.into_iter().zip(PREVIOUS).zip([issued.certificate, issued.key])
    {
        let old = revised.insert(current.to_owned(), ByteString(new.into_bytes()));
        revised
            .extend(old.filter(|_| contents.current.is_some()).map(|old| (previous.into(), old)));
    }
    contents.authorities.truncate(MOST_AUTHORITIES - 1);
    let bundle = [issued.authority.into_bytes(), contents.bundle()].concat();
    revised.insert(BUNDLE.to_owned(), ByteString(bundle));
    Ok(Some((revised, reason)))
}

#[cfg(test)]
pub(super) mod tests {
    use std::time::Duration;

    use super::*;

    pub fn day(number: u64) -> Timestamp {
        Timestamp::constant(1_800_000_000, 0) + Duration::from_hours(24 * number)
    }

    pub fn order(name: &str) -> Order {
        Order { names: vec![name.to_owned()], validity: Duration::from_hours(24 * 90) }
    }

    /// One revision, after which no other is due.
    pub fn revised(data: &Data, order: &Order, trusted: &[Certificate], now: Timestamp) -> Data {
        let (data, _) = revise(data, order, trusted, now).unwrap().expect("a revision");
        assert!(revise(&data, order, trusted, now).unwrap().is_none());
        data
    }

    pub fn authorities(data: &Data) -> Vec<Certificate> {
        read_certificates(&data[BUNDLE].0).unwrap()
    }

    #[test]
    fn it_is_renewed_at_two_thirds_and_the_old_ca_goes_when_it_expires() {
        let order = order("a");
        let first = revised(&Data::new(), &order, &[], day(0));
        assert!(revise(&first, &order, &[], day(59)).unwrap().is_none());

        let second = revised(&first, &order, &[], day(60));
        assert_eq!(authorities(&second)[1..], authorities(&first));
        assert_eq!(second["previous.key"], first["tls.key"]);
        assert_eq!(Contents::read(&second, day(60)).next_change(), Some(day(90)));
        assert!(revise(&second, &order, &[], day(90)).unwrap().is_none());

        let third = revised(&second, &order, &[], day(91));
        assert_eq!(authorities(&third), authorities(&second)[..1]);
        assert_eq!(Vec::from_iter(third.keys()), ["ca.crt", "tls.crt", "tls.key"]);
        assert_eq!(third["tls.crt"], second["tls.crt"]);
    }

    #[test]
    fn damage_to_any_key_is_repaired_and_what_replicas_serve_stays_trusted() {
        let first = revised(&Data::new(), &order("a"), &[], day(0));
        let foreign = rcgen::generate_simple_self_signed([]).unwrap().cert.pem();
        let trusted =
            [authorities(&first), read_certificates(foreign.as_bytes()).unwrap()].concat();
        for key in first.keys() {
            let mut damaged = first.clone();
            damaged.get_mut(key).unwrap().0.truncate(100);
            let repaired = revised(&damaged, &order("a"), &trusted, day(1));
            assert_eq!(authorities(&repaired)[1..], authorities(&first), "{key}");
        }
    }

    #[test]
    fn replicas_that_want_different_names_settle_on_both() {
        let first = revised(&Data::new(), &order("::1"), &[], day(0));
        let second = revised(&first, &order("b"), &[], day(1));
        assert!(revise(&second, &order("::1"), &[], day(1)).unwrap().is_none());
    }

    #[test]
    fn a_replica_whose_clock_is_behind_accepts_a_new_certificate() {
        let first = revised(&Data::new(), &order("a"), &[], day(1));
        assert!(revise(&first, &order("a"), &[], day(0)).unwrap().is_none());
    }
}
