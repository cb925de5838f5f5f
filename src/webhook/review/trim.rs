//! Empties the large parts of a review that the view does not read, before it is parsed.
//!
//! They are most of a review, and serde_json skips them token by token. Finding the brace that ends
//! one, 64 bytes at a time, is several times faster.

use wide::u8x16;

const BLOCK: usize = 64;

/// The review with `{}` for Helm values, for their managed fields, and for the new object's status.
///
/// It goes by the API server's compact form. JSON in another form keeps those parts, and reads alike.
pub fn trim(json: &[u8]) -> Vec<u8> {
    let (mut kept, mut kept_from) = (Vec::new(), 0);
    let (mut depth, mut is_in_new_object, mut emptied_at_depth) = (0_isize, false, None);
    for_each_brace(json, |at| {
        if json[at] == b'}' {
            if emptied_at_depth.take_if(|it| *it == depth).is_some() {
                kept_from = at;
            }
            depth -= 1;
            return;
        }
        depth += 1;
        if emptied_at_depth.is_some() {
            return;
        }
        let follows = |key: &[u8]| matches!(json[..at].strip_suffix(key), Some([.., b'{' | b',']));
        // The review, its request, an object, a part of the object.
        if depth == 3 {
            is_in_new_object = follows(br#""object":"#);
        } else if follows(br#""values":"#)
            || follows(br#""f:values":"#)
            || (depth == 4 && is_in_new_object && follows(br#""status":"#))
        {
            kept.extend_from_slice(&json[kept_from..=at]);
            (kept_from, emptied_at_depth) = (json.len(), Some(depth));
        }
    });
    kept.extend_from_slice(&json[kept_from..]);
    kept
}

/// Visits the position of each brace that is not in a string. It may leave out a pair with nothing in it.
fn for_each_brace(json: &[u8], mut visit: impl FnMut(usize)) {
    let (blocks, rest) = json.as_chunks::<BLOCK>();
    let mut last = [b' '; BLOCK];
    last[..rest.len()].copy_from_slice(rest);
    let mut scanner = Scanner::default();
    for (index, block) in blocks.iter().chain([&last]).enumerate() {
        let mut braces = scanner.braces(block);
        while braces != 0 {
            visit(index * BLOCK + braces.trailing_zeros() as usize);
            braces &= braces - 1;
        }
    }
}

/// What one block tells the next. In a mask, bit `n` stands for the block's byte `n`.
#[derive(Default)]
struct Scanner {
    ends_in_string: bool,
    ends_in_escape: bool,
}

impl Scanner {
    fn braces(&mut self, block: &[u8; BLOCK]) -> u64 {
        let quotes = positions(block, b'"') & !self.escaped(positions(block, b'\\'));
        // A byte is in a string if an odd number of quotes lead up to it.
        let odd = [1, 2, 4, 8, 16, 32].iter().fold(quotes, |odd, shift| odd ^ (odd << shift));
        let in_string = if self.ends_in_string { !odd } else { odd };
        self.ends_in_string = in_string.leading_ones() > 0;
        let (opening, closing) = (positions(block, b'{'), positions(block, b'}'));
        // Managed fields are mostly these.
        let empty = opening & (closing >> 1);
        (opening | closing) & !(in_string | empty | empty << 1)
    }

    /// The bytes that follow a backslash which is not itself escaped.
    fn escaped(&mut self, mut backslashes: u64) -> u64 {
        let mut escaped = u64::from(std::mem::take(&mut self.ends_in_escape));
        backslashes &= !escaped;
        while backslashes != 0 {
            let first = 1 << backslashes.trailing_zeros();
            escaped |= first << 1;
            backslashes &= !(first | escaped);
            self.ends_in_escape = first == 1 << (BLOCK - 1);
        }
        escaped
    }
}

fn positions(block: &[u8; BLOCK], byte: u8) -> u64 {
    block.as_chunks::<16>().0.iter().rev().fold(0, |mask, &lanes| {
        mask << 16 | u64::from(u8x16::from_array(lanes).simd_eq(u8x16::splat(byte)).to_bitmask())
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;

    fn review(name: &str, values: &Value, sent_status: &Value) -> Value {
        let object = |status: &Value| {
            let managed = json!([{"fieldsV1": {"f:spec": {"f:values": values}}}]);
            json!({
                "metadata": {"name": name, "managedFields": managed},
                "spec": {"values": values, "x\"values": {"kept": name}},
                "status": status,
            })
        };
        let stored = json!({"object": {"status": {"kept": name}}});
        json!({"request": {"object": object(sent_status), "oldObject": object(&stored)}})
    }

    /// Dense in the bytes that matter, and long enough to put them at each edge of a block.
    fn text() -> impl Strategy<Value = String> {
        let pieces = vec!["\"", "\\", "{", "}", ",\"values\":{", "\n", "é", "x"];
        prop::collection::vec(prop::sample::select(pieces), 0..40).prop_map(|it| it.concat())
    }

    fn object() -> impl Strategy<Value = Value> {
        let map = |inner| prop::collection::vec((text(), inner), 0..3).prop_map(Value::from_iter);
        map(text().prop_map(Value::from).prop_recursive(3, 12, 3, map).boxed())
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn it_empties_those_parts_and_keeps_every_other_byte(
            name in text(), values in object(), status in object(),
        ) {
            let trimmed = trim(review(&name, &values, &status).to_string().as_bytes());
            let expected = review(&name, &json!({}), &json!({})).to_string();
            prop_assert_eq!(String::from_utf8(trimmed).unwrap(), expected);
        }
    }

    #[test]
    fn a_review_that_is_cut_short_stays_malformed() {
        let whole = review("a", &json!({"b": {"c": "}"}}), &json!({"d": 1})).to_string();
        for length in 0..whole.len() {
            let trimmed = trim(&whole.as_bytes()[..length]);
            assert!(serde_json::from_slice::<Value>(&trimmed).is_err(), "{length}");
        }
    }
}
