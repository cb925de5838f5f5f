//! The one reader of YAML and JSON files, so that every file gets the same limits and messages.

use serde::de::DeserializeOwned;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};
use serde_saphyr::{Options, UserMessageFormatter};

/// Names the place and the cause. It never quotes the lines around it, which may hold secrets.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl From<serde_saphyr::Error> for Error {
    fn from(error: serde_saphyr::Error) -> Self {
        Self(error.render_with_formatter(&UserMessageFormatter))
    }
}

/// Reads a file of one document, or of none.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<Option<T>, Error> {
    let mut documents = parse_all(text)?;
    match documents.len() {
        0 | 1 => Ok(documents.pop()),
        count => Err(Error(format!("expected one document, but `---` divides it into {count}"))),
    }
}

/// Reads every document that is not empty.
pub fn parse_all<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, Error> {
    Ok(serde_saphyr::from_multiple_with_options(text, options())?)
}

/// Respells the plain scalars that kubectl reads differently: `tRuE` is text, and `1_000.5` a number.
pub fn as_kubectl_reads(text: &str) -> String {
    let (mut respelt, mut copied) = (String::new(), 0);
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        let Event::Scalar(word, ScalarStyle::Plain, _, None) = event else { continue };
        let Some(range) = span.byte_range() else { continue };
        let (lower, digits) = (word.to_lowercase(), word.replace('_', ""));
        let is_keyword = ["true", "false", "yes", "no", "on", "off", "null"].contains(&&*lower);
        let new = if is_keyword && word != word.to_uppercase() && word.get(1..) != lower.get(1..) {
            format!("'{word}'")
        } else if word.contains('.') && !word.starts_with('_') && digits.parse::<f64>().is_ok() {
            digits
        } else {
            continue;
        };
        respelt.extend([text.get(copied..range.start).unwrap_or_default(), &new]);
        copied = range.end;
    }
    respelt + text.get(copied..).unwrap_or_default()
}

/// The counts are wide enough that the limit on a file's size is the one that people meet, except
/// for aliases, with which a few lines can multiply into gigabytes.
fn options() -> Options {
    serde_saphyr::options! {
        with_snippet: false,
        legacy_octal_numbers: true,
        budget: serde_saphyr::budget! {
            max_depth: 100,
            max_documents: 100_000,
            max_nodes: 5_000_000,
            max_events: 10_000_000,
            max_recorded_anchor_events: 100_000,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 100_000 },
    }
}
