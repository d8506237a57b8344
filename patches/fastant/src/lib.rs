//! The little that foyer needs of `fastant`.
//!
//! The real crate spins for 20 ms before `main` to calibrate the processor's counter, which is most of
//! the time of a short `llap sql`. foyer reads the clock only to throttle its disk.

use std::sync::atomic::Ordering;
use std::sync::{Mutex, PoisonError};
pub use std::time::Instant;

#[derive(Debug)]
pub struct Atomic(Mutex<Instant>);

impl Atomic {
    pub fn new(instant: Instant) -> Self {
        Self(Mutex::new(instant))
    }

    pub fn load(&self, _: Ordering) -> Instant {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn store(&self, instant: Instant, _: Ordering) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = instant;
    }
}
