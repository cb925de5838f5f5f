//! Whether a rollout may go on past a release.

use crate::prelude::*;

/// Helm's errors can quote a whole manifest.
const LONGEST_MESSAGE: usize = 1000;

/// How a wait stands. The words follow the release's name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    Done,
    Waiting(String),
    /// Waiting longer would not help.
    Stuck(String),
}

/// Only Ready at the current generation counts. `quote` is given each message of Flux's.
pub fn readiness(release: Option<&Object>, quote: impl Fn(&str) -> String) -> Progress {
    let Some(release) = release else { return Progress::Waiting("does not exist".to_owned()) };
    if release.is_terminating() {
        return Progress::Stuck("is being deleted".to_owned());
    }
    if release.is_suspended() {
        return Progress::Waiting(format!("is suspended by {}", release.describe_holders()));
    }
    let generation = release.generation;
    let current = |kind| {
        let condition = release.condition(kind)?;
        let seen = condition.observed_generation.or(release.status.observed_generation);
        (seen == Some(generation)).then_some(condition)
    };
    let explain = |state: &str, reason: &str, message: &str| {
        format!("is {state} ({reason}): {}", clean(&shorten(&quote(message), LONGEST_MESSAGE)))
    };
    match (current("Ready"), current("Stalled")) {
        (_, Some(stalled)) if stalled.status == "True" => {
            Progress::Stuck(explain("stalled", &stalled.reason, &stalled.message))
        }
        (Some(ready), _) if ready.status != "True" => {
            Progress::Waiting(explain("not Ready", &ready.reason, &ready.message))
        }
        (Some(_), _) if release.status.observed_generation == Some(generation) => Progress::Done,
        _ => Progress::Waiting(format!("waits for Flux to reconcile generation {generation}")),
    }
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn only_ready_at_the_current_generation_counts() {
    use crate::object::Condition; use crate::fixture::installed;
    let with = |kind: &str, status: &str, generation: i64, observed: i64| {
        let mut release = Object { generation, ..installed() };
        release.status.observed_generation = Some(observed);
        release.status.conditions.push(Condition { last_transition_time: None,
            r#type: kind.into(), status: status.into(), reason: "Why".into(), message: "text".into(), observed_generation: Some(1),
        });
        Some(release)
    };
    let waiting = |words: &str| Progress::Waiting(words.into());
    for (release, expected) in [
        (with("Ready", "True", 1, 1), Progress::Done),
        (with("Ready", "True", 2, 1), waiting("waits for Flux to reconcile generation 2")),
        (with("Ready", "True", 2, 2), waiting("waits for Flux to reconcile generation 2")),
        (with("Ready", "True", 1, -1), waiting("waits for Flux to reconcile generation 1")),
        (with("Ready", "Unknown", 1, 1), waiting("is not Ready (Why): text")),
        (with("Ready", "False", 1, 1), waiting("is not Ready (Why): text")),
        (with("Stalled", "True", 1, 1), Progress::Stuck("is stalled (Why): text".into())),
        (with("Stalled", "True", 2, 1), waiting("waits for Flux to reconcile generation 2")),
        (with("Ready", "True", 1, 1).map(|r| r.suspended_by("backup")), waiting("is suspended by backup")),
        (with("Ready", "True", 1, 1).map(Object::deleted), Progress::Stuck("is being deleted".into())),
        (Some(installed()), waiting("waits for Flux to reconcile generation 1")),
        (None, waiting("does not exist")),
    ] {
        assert_eq!(readiness(release.as_ref(), str::to_owned), expected, "{release:?}");
    }
}
