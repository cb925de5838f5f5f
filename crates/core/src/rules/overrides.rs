//! The override annotation: a reason that ends with the time.

use jiff::{SignedDuration, Timestamp};

use super::Write;
use crate::object::OVERRIDE_ANNOTATION;

/// How long an annotation lets a DELETE pass. It also bounds how far ahead a client's clock may be.
const DELETE_WINDOW: SignedDuration = SignedDuration::from_mins(1);

/// The annotation's value. The time makes a second use of the same reason a change.
pub fn override_value(reason: &str, now: Timestamp) -> String {
    format!("{reason} {now:.3}")
}

/// The reason, if the write asks for an override. Whether its writer may is another question.
pub fn requested_override<'a>(write: &Write<'a>, now: Timestamp) -> Option<&'a str> {
    let is_fresh = |value: &&str| {
        let time = value.split_whitespace().next_back().and_then(|time| time.parse().ok());
        time.is_some_and(|time| now.duration_since(time).abs() < DELETE_WINDOW)
    };
    match *write {
        Write::Update { old, new, .. } => new
            .annotation(OVERRIDE_ANNOTATION)
            .filter(|value| old.annotation(OVERRIDE_ANNOTATION) != Some(value)),
        Write::UpdateSource { old, new, .. } => {
            new.override_annotation().filter(|value| old.override_annotation() != Some(value))
        }
        Write::Delete(old) => old.annotation(OVERRIDE_ANNOTATION).filter(is_fresh),
    }
}
