//! The statement that a thread works for, by which the log names its lines.

use std::cell::RefCell;
use std::sync::Arc;

thread_local! {
    static CURRENT: RefCell<Option<Arc<str>>> = const { RefCell::new(None) };
}

/// While it lives, its thread works for one statement.
pub struct QueryId {
    outer: Option<Arc<str>>,
}

impl QueryId {
    pub fn enter(id: Option<Arc<str>>) -> Self {
        Self { outer: CURRENT.replace(id) }
    }

    pub fn current() -> Option<Arc<str>> {
        // A thread may log while it ends.
        CURRENT.try_with(|id| id.borrow().clone()).ok().flatten()
    }
}

impl Drop for QueryId {
    fn drop(&mut self) {
        CURRENT.set(self.outer.take());
    }
}
