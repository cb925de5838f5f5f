//! The one reader of YAML and JSON files, so that every file gets the same limits and messages.

use serde::de::DeserializeOwned;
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
