//! The executors that all queries share.
//!
//! An executor is a permit to compute, not a thread. A query's own thread takes one and works on its
//! pipelines, so a lone query is handed to nobody. Helper threads take those that are left, and join
//! in a morsel at a time. Executors change hands between batches, in the order that `share` gives.
//!
//! # Invariants
//!
//! - A thread waits for an executor only when its statement starts and at a [`checkpoint`].
//! - More threads than executors compute only until one of them reaches a checkpoint. That happens
//!   when a thread returns from [`waiting`], or when no holder has answered a waiter in time. So a
//!   holder that blocks, or misses a checkpoint, costs speed and never a deadlock.

mod executors;
mod share;
#[cfg(test)]
mod tests;
mod turn;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use llap_core::{Cancellation, Result, waiting};
use parking_lot::{Mutex, MutexGuard};

use executors::{Executors, Step};
pub use share::{Allotment, Share, Standing, Work};
use turn::Turn;
pub use turn::{check_in, checkpoint, count, standing};

/// Waking a thread takes longer than many pipelines run, so a thread waits this long before it sleeps.
const SPIN: Duration = Duration::from_micros(150);
/// How long a new statement waits for any holder to reach a checkpoint, before it starts regardless.
const PATIENCE: Duration = Duration::from_millis(3);

pub struct Scheduler {
    executors: Arc<Executors>,
    /// For work that no statement asked for.
    background: Arc<Allotment>,
}

impl Scheduler {
    pub fn new(threads: usize) -> Arc<Self> {
        Self::with_patience(threads, PATIENCE)
    }

    fn with_patience(threads: usize, patience: Duration) -> Arc<Self> {
        let background = Allotment::new(Allotment::LEFTOVER, false);
        Arc::new(Self { executors: Executors::new(threads.max(1), patience), background })
    }

    pub fn threads(&self) -> usize {
        self.executors.count
    }

    /// How many threads hold an executor, and how many wait for one.
    pub fn load(&self) -> (usize, usize) {
        self.executors.load()
    }

    /// Waits for an executor, then runs `work` on this thread. It and its helpers are charged to `share`.
    pub fn take_turns<T>(&self, share: &Arc<Share>, work: impl FnOnce() -> T) -> T {
        waiting(|| {
            let _turn = Turn::wait_for(&self.executors, share);
            work()
        })
    }

    /// Runs `work` for each task number, in parallel, and stops at the first error.
    pub fn for_each(
        &self,
        tasks: usize,
        cancellation: &Cancellation,
        work: &(dyn Fn(usize) -> Result<()> + Sync),
    ) -> Result<()> {
        let (next, failure) = (AtomicUsize::new(0), Mutex::new(Ok(())));
        self.run(tasks > 1, &|_| {
            let task = next.fetch_add(1, Ordering::Relaxed);
            if task < tasks
                && let Err(error) = cancellation.check().and_then(|()| work(task))
            {
                next.store(tasks, Ordering::Relaxed);
                *failure.lock() = Err(error);
            }
            task < tasks
        });
        failure.into_inner()
    }

    /// Calls `step` until it returns false. No two calls at once have the same worker number, and
    /// the caller is worker 0.
    pub(crate) fn run(&self, is_parallel: bool, step: Step) {
        let share = match Turn::current(&self.executors) {
            Some((share, true)) => share,
            given_up => {
                let background = || Share::new(self.background.clone(), Cancellation::default());
                let share = given_up.map_or_else(background, |(share, _)| share);
                return self.take_turns(&share, || self.run(is_parallel, step));
            }
        };
        let work = || {
            while step(0) {
                checkpoint();
            }
        };
        if !is_parallel || self.threads() == 1 {
            return work();
        }
        // SAFETY: helpers call `step` only while the job is listed and they hold one of its worker
        // numbers. `withdraw` waits for every number and unlists the job, and nothing between here and
        // there unwinds.
        let id = self.executors.post(unsafe { std::mem::transmute::<Step, Step<'static>>(step) }, share);
        let outcome = catch_unwind(AssertUnwindSafe(work));
        if let Some(panic) = self.executors.withdraw(id).or(outcome.err()) {
            resume_unwind(panic);
        }
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        self.executors.stop();
    }
}

/// Takes a lock whose holder may be waiting for I/O or for an executor.
pub fn lock_patiently<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.try_lock_for(SPIN).unwrap_or_else(|| waiting(|| mutex.lock()))
}
