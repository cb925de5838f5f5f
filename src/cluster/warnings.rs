//! Reads the `Warning` headers of an answer.

use http::response::Parts;

/// The text of each header such as `299 - "a \"quoted\" word"`. The API server escapes only quotes and
/// backslashes, as JSON does.
pub(super) fn of(head: &Parts) -> impl Iterator<Item = String> {
    let headers = head.headers.get_all(http::header::WARNING).iter();
    headers.filter_map(|header| {
        serde_json::from_slice(header.as_bytes().strip_prefix(b"299 - ")?).ok()
    })
}
