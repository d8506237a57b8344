//! Values shared by every query, under a byte budget. The cache knows no file format and no SQL.
//!
//! Readers that miss on the same key wait for a single load. [`Disk`] is a second tier, for the loader to ask.
//!
//! # Invariants
//!
//! - The entries never weigh more than the budget. One that a reader still uses stays alive after
//!   its eviction, and is then the reader's to account for.
//! - Waiters get a loaded value from its loader, so loads are shared even if nothing can be kept.
//! - A [`Load`] that is dropped unfinished wakes its waiters, and one of them takes over.

mod disk;
mod load;
mod policy;
#[cfg(test)]
mod tests;

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

pub use disk::{Digest, Disk, DiskCounters, DiskOptions, Shelf};
use load::Flight;
pub use load::{Load, Wait};
pub use policy::{Fifo, Lrfu, Policy, Priority};

pub struct Cache<K, V> {
    state: Mutex<State<K, V>>,
}

/// What an entry costs and whose it is.
#[derive(Clone, Copy, Debug)]
pub struct Label {
    pub bytes: usize,
    /// Entries of one owner, such as a table, can be removed together.
    pub owner: u64,
    pub priority: Priority,
}

/// What a reader that needs a value does next.
pub enum Claim<'a, K: Hash + Eq + Clone, V: Clone> {
    Hit(V),
    /// The reader must load it, and may build on the value that was not good enough.
    Load(Load<'a, K, V>, Option<V>),
    /// Another reader is loading it. Waiting while holding a [`Load`] can deadlock.
    Wait(Wait<V>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Counters {
    pub capacity_bytes: u64,
    pub used_bytes: u64,
    pub entries: u64,
    pub hits: u64,
    pub misses: u64,
    pub evictions: u64,
    /// The weight of the values that hits found, and of those that misses loaded.
    pub hit_bytes: u64,
    pub loaded_bytes: u64,
}

struct State<K, V> {
    slot_of: HashMap<K, usize>,
    slots: Vec<Option<Entry<K, V>>>,
    free_slots: Vec<usize>,
    flights: HashMap<K, Arc<Flight<V>>>,
    policy: Box<dyn Policy>,
    counters: Counters,
}

struct Entry<K, V> {
    key: K,
    value: V,
    label: Label,
}

impl<K: Hash + Eq + Clone, V: Clone> Cache<K, V> {
    pub fn new(capacity_bytes: usize, policy: Box<dyn Policy>) -> Self {
        let state = State {
            slot_of: HashMap::default(),
            slots: Vec::new(),
            free_slots: Vec::new(),
            flights: HashMap::default(),
            policy,
            counters: Counters { capacity_bytes: capacity_bytes as u64, ..Counters::default() },
        };
        Self { state: Mutex::new(state) }
    }

    /// A value, without counting as a use of it.
    pub fn peek(&self, key: &K) -> Option<V> {
        self.state.lock().find(key).map(|(_, value)| value.clone())
    }

    /// The values of all the keys, if each is present and good enough. Otherwise none counts as used.
    pub fn get_all(&self, keys: impl Iterator<Item = K>, suffices: impl Fn(&V) -> bool) -> Option<Vec<V>> {
        let mut state = self.state.lock();
        let found = keys.map(|key| {
            state.find(&key).filter(|(_, value)| suffices(value)).map(|(slot, value)| (slot, value.clone()))
        });
        let (slots, values): (Vec<_>, _) = found.collect::<Option<_>>()?;
        slots.into_iter().for_each(|slot| state.hit(slot));
        Some(values)
    }

    /// Finds a value that is good enough, or settles who loads one.
    pub fn claim(&self, key: K, suffices: impl FnOnce(&V) -> bool) -> Claim<'_, K, V> {
        let mut state = self.state.lock();
        let old = match state.find(&key).map(|(slot, value)| (slot, value.clone())) {
            Some((slot, value)) if suffices(&value) => {
                state.hit(slot);
                return Claim::Hit(value);
            }
            found => found.map(|(_, value)| value),
        };
        if let Some(flight) = state.flights.get(&key) {
            return Claim::Wait(Wait::new(flight.clone()));
        }
        let flight = Arc::new(Flight::default());
        state.flights.insert(key.clone(), flight.clone());
        state.counters.misses += 1;
        Claim::Load(Load::new(self, key, flight), old)
    }

    /// Finds a value, waits for it or loads it. A failed load is not remembered.
    pub fn get_or_load<E>(&self, key: K, load: impl FnOnce() -> Result<(V, Label), E>) -> Result<V, E> {
        loop {
            match self.claim(key.clone(), |_| true) {
                Claim::Hit(value) => return Ok(value),
                Claim::Load(claim, _) => {
                    let (value, label) = load()?;
                    claim.finish(value.clone(), label);
                    return Ok(value);
                }
                Claim::Wait(wait) => {
                    if let Some(value) = wait.value() {
                        return Ok(value);
                    }
                }
            }
        }
    }

    /// Removes the entries that `is_unwanted` picks, and returns their bytes.
    pub fn remove_where(&self, is_unwanted: impl Fn(&K, &Label) -> bool) -> u64 {
        let mut state = self.state.lock();
        let mut removed = Vec::new();
        for slot in 0..state.slots.len() {
            if state.slots[slot].as_ref().is_some_and(|entry| is_unwanted(&entry.key, &entry.label)) {
                removed.push(state.remove(slot));
            }
        }
        drop(state);
        removed.iter().map(|entry| entry.label.bytes as u64).sum()
    }

    /// Visits the entries, letting readers in between times. One that comes or goes meanwhile may be missed.
    pub fn for_each(&self, mut visit: impl FnMut(&K, &Label)) {
        const SLOTS_AT_A_TIME: usize = 1024;
        for start in (0..).step_by(SLOTS_AT_A_TIME) {
            let state = self.state.lock();
            let Some(rest) = state.slots.get(start..) else { return };
            rest.iter().take(SLOTS_AT_A_TIME).flatten().for_each(|entry| visit(&entry.key, &entry.label));
            parking_lot::MutexGuard::unlock_fair(state);
        }
    }

    pub fn remove_owner(&self, owner: u64) -> u64 {
        self.remove_where(|_, label| label.owner == owner)
    }

    pub fn purge(&self) -> u64 {
        self.remove_where(|_, _| true)
    }

    /// Changes the budget, and evicts what no longer fits.
    pub fn set_capacity(&self, bytes: usize) {
        let mut state = self.state.lock();
        state.counters.capacity_bytes = bytes as u64;
        let evicted = state.evict();
        drop(state);
        drop(evicted);
    }

    pub fn counters(&self) -> Counters {
        self.state.lock().counters
    }

    /// Ends the flight for `key`, and keeps what it loaded if the policy wants it.
    fn land(&self, key: &K, loaded: Option<(V, Label)>) {
        let mut state = self.state.lock();
        state.flights.remove(key);
        let Some((value, label)) = loaded else { return };
        if label.bytes as u64 > state.counters.capacity_bytes {
            return;
        }
        state.counters.loaded_bytes += label.bytes as u64;
        let replaced = state.insert(Entry { key: key.clone(), value, label });
        let evicted = state.evict();
        // Freeing large values takes a while, and other readers need the lock.
        drop(state);
        drop((replaced, evicted));
    }
}

impl<K: Hash + Eq + Clone, V> State<K, V> {
    fn find(&self, key: &K) -> Option<(usize, &V)> {
        let slot = *self.slot_of.get(key)?;
        self.slots[slot].as_ref().map(|entry| (slot, &entry.value))
    }

    fn hit(&mut self, slot: usize) {
        self.counters.hits += 1;
        self.counters.hit_bytes += self.slots[slot].as_ref().map_or(0, |entry| entry.label.bytes as u64);
        self.policy.touch(slot);
    }

    /// An entry that replaces another inherits its history.
    fn insert(&mut self, entry: Entry<K, V>) -> Option<Entry<K, V>> {
        let slot = if let Some(&slot) = self.slot_of.get(&entry.key) {
            self.policy.touch(slot);
            slot
        } else {
            let slot = self.free_slots.pop().unwrap_or_else(|| {
                self.slots.push(None);
                self.slots.len() - 1
            });
            self.slot_of.insert(entry.key.clone(), slot);
            self.policy.insert(slot, entry.label.priority);
            self.counters.entries += 1;
            slot
        };
        self.counters.used_bytes += entry.label.bytes as u64;
        let replaced = self.slots[slot].replace(entry);
        self.counters.used_bytes -= replaced.as_ref().map_or(0, |entry| entry.label.bytes as u64);
        replaced
    }

    fn evict(&mut self) -> Vec<Entry<K, V>> {
        let mut evicted = Vec::new();
        while self.counters.used_bytes > self.counters.capacity_bytes
            && let Some(slot) = self.policy.victim()
        {
            evicted.push(self.remove(slot));
            self.counters.evictions += 1;
        }
        evicted
    }

    fn remove(&mut self, slot: usize) -> Entry<K, V> {
        let entry = self.slots[slot].take().expect("the policy knows only occupied slots");
        self.slot_of.remove(&entry.key);
        self.free_slots.push(slot);
        self.policy.remove(slot);
        self.counters.used_bytes -= entry.label.bytes as u64;
        self.counters.entries -= 1;
        entry
    }
}
