//! How code that blocks lets another query use its executor meanwhile.

use std::cell::Cell;

use crate::Cancellation;

thread_local! {
    static EXECUTOR: Cell<Option<&'static Executor>> = const { Cell::new(None) };
}

/// The right of a thread to compute, as far as code below the scheduler knows it.
pub struct Executor {
    pub give_up: fn(),
    /// Never blocks, because the thread may hold locks that other queries wait for.
    pub take_back: fn(),
    pub cancellation: fn() -> Option<Cancellation>,
}

impl Executor {
    /// Says what this thread holds from now on, and returns what it held.
    pub fn hold(executor: Option<&'static Self>) -> Option<&'static Self> {
        EXECUTOR.replace(executor)
    }
}

/// That of the statement for which this thread holds an executor, for a wait that could be long.
pub fn cancellation() -> Option<Cancellation> {
    EXECUTOR.get().and_then(|executor| (executor.cancellation)())
}

/// Runs `wait`, which blocks on I/O, a lock or a client, without this thread's executor. On a busy
/// daemon that is a hand-over between threads, so first try whether there is any need to wait.
pub fn waiting<T>(wait: impl FnOnce() -> T) -> T {
    struct TakeBack(&'static Executor);
    impl Drop for TakeBack {
        fn drop(&mut self) {
            (self.0.take_back)();
            Executor::hold(Some(self.0));
        }
    }
    let _take_back = Executor::hold(None).map(|executor| {
        (executor.give_up)();
        TakeBack(executor)
    });
    wait()
}
