//! Empties the parts of a review that the view does not read, before it is parsed.
//!
//! They are most of a review, and serde_json skips them token by token. Finding the brace that ends
//! one, 64 bytes at a time, is several times faster.
//!
//! A SIMD parser is no way out: sonic-rs would put much `unsafe` code in front of every request, and
//! simd-json and jiter refuse nesting that the API server accepts.

use wide::u8x64;

const BLOCK: usize = 64;
/// Room for what is left of a usual review.
const USUAL_LENGTH: usize = 8 << 10;

pub struct Trimmed<'a> {
    /// The review, with `{}` for each part.
    pub json: Vec<u8>,
    /// The old object's `status.inventory`, which is one of them: few reviews need it.
    pub inventory: Option<&'a [u8]>,
}

struct Part {
    start: usize,
    depth: usize,
    is_inventory: bool,
}

/// It goes by the API server's compact form. JSON in another form keeps those parts, and reads alike.
pub fn trim(json: &[u8]) -> Trimmed<'_> {
    let (mut kept, mut kept_from) = (Vec::with_capacity(USUAL_LENGTH), 0);
    let (mut path, mut depth) = ([&[][..]; 5], 0_usize);
    let (mut emptied, mut inventory) = (None::<Part>, None);
    for_each_brace(json, |at| {
        if json[at] == b'}' {
            depth = depth.saturating_sub(1);
            if let Some(part) = emptied.take_if(|part| part.depth == depth) {
                kept_from = at;
                if part.is_inventory {
                    inventory = Some(&json[part.start..=at]);
                }
            }
            return;
        }
        if emptied.is_none() {
            let key = key_at_end(&json[..at]);
            let parents = path.get(..depth).unwrap_or_default();
            let is_inventory =
                matches!((parents, key), ([_, _, b"oldObject", b"status"], b"inventory"));
            if is_inventory || is_unread(parents, key) {
                kept.extend_from_slice(&json[kept_from..=at]);
                (kept_from, emptied) = (json.len(), Some(Part { start: at, depth, is_inventory }));
            } else if let Some(step) = path.get_mut(depth) {
                *step = key;
            }
        }
        depth += 1;
    });
    kept.extend_from_slice(&json[kept_from..]);
    Trimmed { json: kept, inventory }
}

/// `parents` are the keys from the top down, and none for a part that lies deep.
fn is_unread(parents: &[&[u8]], key: &[u8]) -> bool {
    matches!(
        (parents, key),
        (_, b"values" | b"f:values" | b"f:chart" | b"f:status")
            | ([_, _], b"resource" | b"requestKind" | b"requestResource")
            | ([_, _, b"object"], b"status")
    )
}

/// The key whose value comes next. Empty in a list, or where the key has a quote in it.
fn key_at_end(json: &[u8]) -> &[u8] {
    let Some(json) = json.strip_suffix(b"\":") else { return &[] };
    match json.iter().rposition(|&byte| byte == b'"').map(|quote| json.split_at(quote)) {
        Some(([.., b'{' | b','], [_, key @ ..])) => key,
        _ => &[],
    }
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
        let spread = |odd: u64, by: u32| odd ^ (odd << by);
        let odd = spread(spread(spread(spread(spread(spread(quotes, 1), 2), 4), 8), 16), 32);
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

#[inline(always)]
fn positions(block: &[u8; BLOCK], byte: u8) -> u64 {
    u8x64::from_array(*block).simd_eq(u8x64::splat(byte)).to_bitmask()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;

    fn review(name: &str, unread: &Value, inventory: &Value) -> Value {
        let kept = json!({"kept": name});
        let object = |status: &Value| {
            let fields =
                json!({"f:spec": {"f:chart": unread, "f:values": unread}, "f:status": unread});
            json!({
                "metadata": {"name": name, "managedFields": [{"fieldsV1": fields}]},
                "resource": kept,
                "spec": {"values": unread, "x\"values": kept, "inventory": kept},
                "status": status,
            })
        };
        let stored = json!({"inventory": inventory, "object": {"status": kept, "inventory": kept}});
        json!({"request": {
            "kind": kept, "object": object(unread), "oldObject": object(&stored),
            "requestKind": unread, "requestResource": unread, "resource": unread,
        }})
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
            name in text(), unread in object(), inventory in object(),
        ) {
            let whole = review(&name, &unread, &inventory).to_string();
            let trimmed = trim(whole.as_bytes());
            let expected = review(&name, &json!({}), &json!({})).to_string();
            prop_assert_eq!(String::from_utf8(trimmed.json).unwrap(), expected);
            let inventory = inventory.to_string();
            prop_assert_eq!(trimmed.inventory.unwrap_or(b"{}"), inventory.as_bytes());
        }
    }

    #[test]
    fn a_review_that_is_cut_short_stays_malformed() {
        let whole = review("a", &json!({"b": {"c": "}"}}), &json!({"d": 1})).to_string();
        for length in 0..whole.len() {
            let trimmed = trim(&whole.as_bytes()[..length]);
            assert!(serde_json::from_slice::<Value>(&trimmed.json).is_err(), "{length}");
        }
    }
}
