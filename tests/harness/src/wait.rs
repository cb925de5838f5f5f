//! Waiting on conditions.

use std::fmt::Display;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use crate::setting;

/// How long any one wait may take: enough for a loaded machine, and soon over when a test fails.
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// The answer of a check in [`eventually`]: a `bool`, an `Option` or a `Result`.
pub trait Outcome {
    /// What a successful check yields.
    type Value;

    /// The value, or what was seen instead.
    fn settle(self) -> Result<Self::Value, String>;
}

impl Outcome for bool {
    type Value = ();

    fn settle(self) -> Result<(), String> {
        self.then_some(()).ok_or_else(|| "false".into())
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;

    fn settle(self) -> Result<T, String> {
        self.ok_or_else(|| "nothing".into())
    }
}

impl<T, E: Display> Outcome for Result<T, E> {
    type Value = T;

    fn settle(self) -> Result<T, String> {
        self.map_err(|error| format!("{error:#}"))
    }
}

/// Repeats `check` until it succeeds, and panics with `what` and the last answer after [`TIMEOUT`].
/// Where real pods must start, `HELMFENCE_TEST_WAIT_SECONDS` allows longer.
pub async fn eventually<O, F>(what: &str, mut check: impl FnMut() -> F) -> O::Value
where
    O: Outcome,
    F: Future<Output = O>,
{
    let patience = Duration::from_secs(setting("HELMFENCE_TEST_WAIT_SECONDS", TIMEOUT.as_secs()));
    let deadline = Instant::now() + patience;
    let mut pause = Duration::from_millis(10);
    let mut last = String::from("no answer");
    while Instant::now() < deadline {
        match timeout_at(deadline, check()).await.map(O::settle) {
            Ok(Ok(value)) => return value,
            Ok(Err(seen)) => last = seen,
            Err(_) => break,
        }
        sleep(pause).await;
        pause = (pause * 3 / 2).min(Duration::from_millis(200));
    }
    panic!("waited {patience:?} in vain for: {what}\nlast seen: {last}");
}
