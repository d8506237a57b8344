//! The two ends of a shared load.

use std::hash::Hash;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crate::{Cache, Label};

const POLL: Duration = Duration::from_micros(500);

/// Set once when the load ends: to its value, or to none if it was given up.
pub(crate) type Flight<V> = OnceLock<Option<V>>;

/// The duty to load one key.
pub struct Load<'a, K: Hash + Eq + Clone, V: Clone> {
    cache: &'a Cache<K, V>,
    key: K,
    flight: Arc<Flight<V>>,
}

impl<'a, K: Hash + Eq + Clone, V: Clone> Load<'a, K, V> {
    pub(crate) fn new(cache: &'a Cache<K, V>, key: K, flight: Arc<Flight<V>>) -> Self {
        Self { cache, key, flight }
    }

    pub fn finish(self, value: V, label: Label) {
        self.cache.land(&self.key, Some((value.clone(), label)));
        self.flight.get_or_init(|| Some(value));
    }
}

impl<K: Hash + Eq + Clone, V: Clone> Drop for Load<'_, K, V> {
    fn drop(&mut self) {
        if self.flight.get().is_none() {
            self.cache.land(&self.key, None);
            self.flight.get_or_init(|| None);
        }
    }
}

/// Another reader's load.
pub struct Wait<V>(Arc<Flight<V>>);

impl<V: Clone> Wait<V> {
    pub(crate) fn new(flight: Arc<Flight<V>>) -> Self {
        Self(flight)
    }

    pub fn is_over(&self) -> bool {
        self.0.get().is_some()
    }

    /// Blocks until the load ends. If it gave no value, or one that is not good enough, claim again.
    pub fn value(self) -> Option<V> {
        self.0.wait().clone()
    }

    /// The same, but it also gives none as soon as the reader `gives_up`.
    pub fn value_unless(self, gives_up: impl Fn() -> bool) -> Option<V> {
        while !self.is_over() && !gives_up() {
            std::thread::sleep(POLL);
        }
        self.0.get().cloned().flatten()
    }
}
