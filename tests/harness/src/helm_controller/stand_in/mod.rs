//! A stand-in for helm-controller, modelled on the source of version 1.5.5.
//!
//! It makes the same decisions and the same writes to a HelmRelease, in the same order:
//!
//! - Only a new generation or a new `reconcile.fluxcd.io/requestedAt` wakes it, and a pass may work
//!   from an outdated copy of the object.
//! - A live release gets Flux's finalizer first, even when suspended. `release` has the rest.
//! - A deleted, unsuspended release is uninstalled at once, with or without the finalizer and whatever
//!   depends on it. A deleted, suspended one only loses the finalizer. `uninstall` has the rest.
//! - A pass ends with up to three writes, each sent even if the one before failed: the conditions, the
//!   whole finalizer list without a lock, and the rest of the status.
//!
//! Unlike the real one, it works on one release at a time, waits for hooks and for nothing else, runs
//! no tests, impersonates nobody, and is not woken by a source.

mod background;
mod helm;
mod pass;
mod release;
mod uninstall;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde_json::Value;

pub(super) use self::background::Background;
use self::pass::Outcome;
pub use self::pass::{Pass, Step};
use super::{Journal, target};
use crate::{Actor, ReleaseRef};

/// The field manager of all its writes.
const MANAGER: &str = "helm-controller";

#[derive(Clone)]
pub(super) struct StandIn {
    pub actor: Actor,
    pub journal: Arc<Mutex<Journal>>,
    /// A controller never works on one release twice at once, though a test and the background both ask.
    locks: Arc<Mutex<HashMap<ReleaseRef, Arc<tokio::sync::Mutex<()>>>>>,
}

impl StandIn {
    pub fn new(actor: Actor, journal: Arc<Mutex<Journal>>) -> Self {
        Self { actor, journal, locks: Arc::default() }
    }

    pub fn begin(&self, object: &Value) -> Pass {
        Pass::new(self.clone(), object.clone())
    }

    /// Makes passes, each from a fresh read, for as long as one asks for another.
    pub async fn reconcile(&self, release: &ReleaseRef) -> Outcome {
        let lock = self.locks.lock().unwrap().entry(release.clone()).or_default().clone();
        let _working = lock.lock().await;
        loop {
            let outcome = match target::read(&self.actor, &release.path()).await {
                Ok(Some(object)) => self.begin(&object).outcome().await,
                Ok(None) => Outcome::Done,
                Err(error) => Outcome::Failed(format!("{error:#}")),
            };
            if outcome != Outcome::Again {
                return outcome;
            }
        }
    }
}
