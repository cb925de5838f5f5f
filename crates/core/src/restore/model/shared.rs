//! Makes the check quick: the same few volumes and claims occur in very many states.

use std::any::Any;
use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

/// A value that is compared by a hash of its JSON, which is made once.
#[derive(Debug)]
pub struct Shared<T>(Arc<T>, u64);

impl<T> Shared<T> {
    pub fn keyed(value: T, key: &impl serde::Serialize) -> Self {
        let key = hash(serde_json::to_string(key).unwrap());
        Self(Arc::new(value), key)
    }
}

impl<T: serde::Serialize> From<T> for Shared<T> {
    fn from(value: T) -> Self {
        let key = hash(serde_json::to_string(&value).unwrap());
        Self(Arc::new(value), key)
    }
}

impl<T> std::ops::Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), self.1)
    }
}

impl<T> PartialEq for Shared<T> {
    fn eq(&self, other: &Self) -> bool {
        self.1 == other.1
    }
}

impl<T> Hash for Shared<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.1);
    }
}

/// Works out a result once for each place that calls this and each `key`, which must be all that it depends on.
#[track_caller]
pub fn memo<T: Clone + 'static>(key: impl Hash, work: impl FnOnce() -> T) -> T {
    thread_local!(static RESULTS: RefCell<HashMap<u64, Box<dyn Any>>> = RefCell::default());
    let key = hash((std::panic::Location::caller().line(), key));
    let known = RESULTS.with_borrow(|it| it.get(&key)?.downcast_ref().cloned());
    known.unwrap_or_else(|| {
        let result = work();
        RESULTS.with_borrow_mut(|it| it.insert(key, Box::new(result.clone())));
        result
    })
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
