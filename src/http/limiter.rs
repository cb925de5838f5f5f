//! Limits the memory for request bodies, or the number of connections, by evicting the largest and oldest.
//!
//! Making newcomers wait, or turning them away, would let a few slow clients shut the API server
//! out. Its requests are small and over in a moment, so they are the last to be displaced.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;
use tokio::time::Instant;

#[derive(Clone)]
pub struct Limiter(Arc<Mutex<Occupancy>>);

struct Occupancy {
    capacity: usize,
    used: usize,
    last_id: u64,
    occupants: HashMap<u64, Occupant>,
}

struct Occupant {
    size: usize,
    since: Instant,
    displaced: Arc<Notify>,
}

/// A place in a [`Limiter`], until it is dropped or displaced.
pub struct Permit {
    limiter: Limiter,
    id: u64,
    displaced: Arc<Notify>,
}

impl Limiter {
    pub fn new(capacity: usize) -> Self {
        let empty = Occupancy { capacity, used: 0, last_id: 0, occupants: HashMap::new() };
        Self(Arc::new(Mutex::new(empty)))
    }

    pub fn enter(&self, size: usize) -> Permit {
        let displaced = Arc::new(Notify::new());
        let mut limiter = self.lock();
        limiter.last_id += 1;
        let id = limiter.last_id;
        let occupant = Occupant { size: 0, since: Instant::now(), displaced: displaced.clone() };
        limiter.occupants.insert(id, occupant);
        limiter.resize(id, size);
        Permit { limiter: self.clone(), id, displaced }
    }

    fn lock(&self) -> MutexGuard<'_, Occupancy> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Occupancy {
    fn resize(&mut self, id: u64, size: usize) {
        let Some(occupant) = self.occupants.get_mut(&id) else { return };
        self.used = self.used - std::mem::replace(&mut occupant.size, size) + size;
        if self.used <= self.capacity {
            return;
        }
        let now = Instant::now();
        let hogged =
            |occupant: &Occupant| occupant.size as u128 * (now - occupant.since).as_nanos();
        let mut hogs = Vec::from_iter(
            self.occupants.iter().map(|(id, occupant)| (Reverse(hogged(occupant)), *id)),
        );
        hogs.sort_unstable();
        for (_, hog) in hogs {
            if self.used <= self.capacity {
                break;
            }
            self.remove(hog).inspect(|occupant| occupant.displaced.notify_one());
        }
    }

    fn remove(&mut self, id: u64) -> Option<Occupant> {
        self.occupants.remove(&id).inspect(|occupant| self.used -= occupant.size)
    }
}

impl Permit {
    pub fn resize(&self, size: usize) {
        self.limiter.lock().resize(self.id, size);
    }

    /// Counts its time from now, because it is being put to use.
    pub fn renew(&self) {
        if let Some(occupant) = self.limiter.lock().occupants.get_mut(&self.id) {
            occupant.since = Instant::now();
        }
    }

    /// Runs `work`, and gives it up if the permit is displaced first.
    pub async fn keep_for<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            done = work => Some(done),
            () = self.displaced.notified() => None,
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.limiter.lock().remove(self.id);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::FutureExt;

    use super::*;

    fn is_displaced(permit: &Permit) -> bool {
        permit.keep_for(std::future::pending::<()>()).now_or_never().is_some()
    }

    async fn pass(milliseconds: u64) {
        tokio::time::advance(Duration::from_millis(milliseconds)).await;
    }

    #[tokio::test(start_paused = true)]
    async fn the_large_and_the_slow_go_before_the_small_and_quick() {
        let limiter = Limiter::new(100);
        let slow = limiter.enter(5);
        pass(1000).await;
        let (quick, large) = (limiter.enter(5), limiter.enter(90));
        pass(1).await;

        let first = limiter.enter(5);
        assert_eq!([&slow, &quick, &large].map(is_displaced), [true, false, false]);
        let second = limiter.enter(5);
        assert_eq!(
            [&quick, &large, &first, &second].map(is_displaced),
            [false, true, false, false]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_seat_in_use_outlasts_an_idle_one_and_a_dropped_one_frees_its_place() {
        let limiter = Limiter::new(2);
        let (busy, idle) = (limiter.enter(1), limiter.enter(1));
        pass(10).await;
        busy.renew();
        drop(limiter.enter(1));
        let _last = limiter.enter(1);
        assert_eq!([&busy, &idle].map(is_displaced), [false, true]);
    }
}
