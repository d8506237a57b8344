//! What a thread knows of the executor that it holds.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use llap_core::{Executor, Result};

use super::executors::Executors;
use super::share::{Share, Standing, Work};

/// How long a thread computes before others of its level get a turn. Each change costs it its caches.
const SLICE: Duration = Duration::from_millis(4);
/// How long a helper gets to end its morsel, after which it can leave and need not wait.
const GRACE: Duration = Duration::from_millis(1);

thread_local! {
    static TURN: RefCell<Option<Turn>> = const { RefCell::new(None) };
}

static HELD: Executor = Executor {
    give_up: || {
        with_turn(Turn::give_up);
    },
    take_back: || {
        with_turn(Turn::take_back);
    },
    cancellation: || with_turn(|turn| turn.share.cancellation.clone()),
};

pub(super) struct Turn {
    executors: Arc<Executors>,
    share: Arc<Share>,
    /// Up to when the share has been charged. `None` while the executor is given up.
    charged: Option<Instant>,
    slice_end: Instant,
    /// The requests that this thread has answered.
    requests: u64,
    role: Role,
}

#[derive(PartialEq)]
enum Role {
    Owner,
    Helper,
    /// A helper that will leave its job at the end of the morsel.
    Leaving,
}

/// Ends a turn when it is dropped, and brings back the one that the thread had given up for it.
pub(super) struct Held(Option<Turn>);

/// Lets another query go first if it is its turn. Long work calls it between batches, holding no
/// lock that other queries need. It makes no system call unless another query wants the executor.
pub fn checkpoint() {
    with_turn(Turn::offer_if_due);
}

/// A [`checkpoint`] for code that has no query at hand, which fails if this thread's is cancelled.
pub fn check_in() -> Result<()> {
    checkpoint();
    with_turn(|turn| turn.share.cancellation.check()).unwrap_or(Ok(()))
}

/// Adds to the counters of the statement that this thread works for.
pub fn count(work: Work, amount: u64) {
    with_turn(|turn| turn.share.add(work, amount));
}

/// The pool of the statement that this thread works for.
pub fn standing() -> Option<Standing> {
    with_turn(|turn| turn.share.standing())
}

fn with_turn<T>(act: impl FnOnce(&mut Turn) -> T) -> Option<T> {
    TURN.with_borrow_mut(|turn| turn.as_mut().map(act))
}

impl Turn {
    pub fn wait_for(executors: &Arc<Executors>, share: &Arc<Share>) -> Held {
        executors.take(share);
        Held(Self::begin(executors, share, Role::Owner))
    }

    /// Runs `work`, which must not unwind, on an executor that the caller has taken and will give up.
    /// Also returns the time that is still to be charged.
    pub fn help<T>(
        executors: &Arc<Executors>,
        share: &Arc<Share>,
        work: impl FnOnce() -> T,
    ) -> (T, Duration) {
        Self::begin(executors, share, Role::Helper);
        let outcome = work();
        Executor::hold(None);
        (outcome, TURN.take().map_or(Duration::ZERO, |mut turn| turn.take_used()))
    }

    /// Whom this thread works for, and whether it holds an executor now.
    pub fn current(executors: &Arc<Executors>) -> Option<(Arc<Share>, bool)> {
        with_turn(|turn| {
            Arc::ptr_eq(&turn.executors, executors).then(|| (turn.share.clone(), turn.charged.is_some()))
        })?
    }

    /// Whether a helper that is between morsels should leave its job.
    pub fn is_over() -> bool {
        with_turn(|turn| turn.role == Role::Leaving || turn.is_due(Instant::now())).unwrap_or(true)
    }

    fn begin(executors: &Arc<Executors>, share: &Arc<Share>, role: Role) -> Option<Self> {
        let (now, requests) = (Instant::now(), executors.requests());
        let (executors, share) = (executors.clone(), share.clone());
        Executor::hold(Some(&HELD));
        TURN.replace(Some(Self {
            executors,
            share,
            charged: Some(now),
            slice_end: now + SLICE,
            requests,
            role,
        }))
    }

    fn is_due(&self, now: Instant) -> bool {
        now >= self.slice_end || self.requests != self.executors.requests()
    }

    fn offer_if_due(&mut self) {
        let now = Instant::now();
        if self.charged.is_none() || !self.is_due(now) {
            return;
        }
        if self.role == Role::Helper {
            (self.role, self.slice_end, self.requests) =
                (Role::Leaving, now + GRACE, self.executors.requests());
            return;
        }
        let (used, is_interrupted) = (self.take_used(), now < self.slice_end);
        self.executors.offer(&self.share, used, is_interrupted);
        let resumed = Instant::now();
        self.slice_end = resumed + if is_interrupted { self.slice_end - now } else { SLICE };
        (self.charged, self.requests) = (Some(resumed), self.executors.requests());
    }

    fn take_used(&mut self) -> Duration {
        self.charged.take().map_or(Duration::ZERO, |charged| charged.elapsed())
    }

    fn give_up(&mut self) {
        let used = self.take_used();
        self.executors.give_up(&self.share, used);
    }

    fn take_back(&mut self) {
        self.executors.take_back(&self.share);
        self.charged = Some(Instant::now());
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        Executor::hold(None);
        if let Some(mut turn) = TURN.replace(self.0.take()) {
            turn.give_up();
        }
    }
}
