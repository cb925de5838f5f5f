//! Keeps text that people and clusters supply from acting as anything but text.

use std::borrow::Cow;
use std::fmt::Display;

use itertools::Itertools;

/// Spells out whatever could move a cursor, start a line or reorder what a reader sees.
pub fn clean(text: &str) -> Cow<'_, str> {
    escape(text, is_active, |character| character.escape_default().to_string())
}

/// The same JSON value, with the active characters that JSON itself lets through, such as
/// U+009B, as escapes.
pub fn clean_json(json: &str) -> Cow<'_, str> {
    let is_raw = |character| character != '\n' && is_active(character);
    escape(json, is_raw, |character| format!("\\u{:04x}", u32::from(character)))
}

fn escape(text: &str, is_escaped: fn(char) -> bool, spell: fn(char) -> String) -> Cow<'_, str> {
    if !text.contains(is_escaped) {
        return Cow::Borrowed(text);
    }
    text.chars().map(|it| if is_escaped(it) { spell(it) } else { it.to_string() }).collect()
}

fn is_active(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One word of a suggested command, which a POSIX shell passes on unchanged.
pub fn shell_word(text: &str) -> String {
    let text = clean(text);
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=@,".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        return text.into_owned();
    }
    // Single quotes keep a JSON patch readable, which a library's mixed quoting does not.
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// A reader's complaint, without the text that it found in the wrong place. A `spec` that was written
/// as one block of text holds the values.
pub fn without_values(error: &impl Display) -> String {
    let message = error.to_string();
    let found = message.split_once(" string \"").zip(message.rsplit_once("\", expected"));
    found.map_or(message.clone(), |((before, _), (_, after))| {
        format!("{before} string, expected{after}")
    })
}

/// The first few of what may be thousands.
pub fn some_of(items: impl IntoIterator<Item: Display>) -> String {
    const MOST_NAMED: usize = 5;
    let mut items = items.into_iter().fuse();
    let named = items.by_ref().take(MOST_NAMED).join(", ");
    match items.count() {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

pub fn some_of_any_kind(objects: impl IntoIterator<Item: Display>) -> String {
    some_of(objects.into_iter().map(|id| format!("{id:#}")))
}

/// Such as `1 volume` or `2 volumes`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// How often each occurs, such as `2 PersistentVolumeClaim, 1 StatefulSet`.
pub fn tally(sorted: impl Iterator<Item: Display + PartialEq>) -> String {
    sorted.dedup_with_count().map(|(count, item)| format!("{count} {item}")).join(", ")
}

/// A JSON string as it is, and any other value as JSON.
pub fn unquoted(value: &serde_json::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// At most `max_bytes` of `text`, with an ellipsis where it was cut.
pub fn shorten(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return Cow::Borrowed(text);
    }
    let end = text.floor_char_boundary(max_bytes.saturating_sub('…'.len_utf8()));
    Cow::Owned(format!("{}…", &text[..end]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_line_breaks_are_spelt_out() {
        assert_eq!(clean("a\x1b[2J\nb\u{202e}é"), r"a\u{1b}[2J\nb\u{202e}é");
    }

    #[test]
    fn cleaned_json_is_inert_and_means_the_same() {
        let text = "a\u{9b}2J\n\u{202e}é";
        let json = clean_json(&serde_json::json!(text).to_string()).into_owned();
        assert_eq!(clean(&json), json);
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
    }

    #[test]
    fn a_shell_gives_a_word_back_unchanged() {
        for word in ["plain", "", "it's", "$(id) `id` !1 \"x\" \\ * ~", "a;b"] {
            let script = format!("printf %s {}", shell_word(word));
            let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
            assert_eq!(String::from_utf8(output.stdout).unwrap(), word);
        }
    }

    #[test]
    fn shortening_never_splits_a_character() {
        assert_eq!(shorten("ééééé", 8), "éé…");
        assert_eq!(shorten("éé", 4), "éé");
    }
}
