//! The listener behind every port that speaks HTTP/1.1 or HTTP/2.
//!
//! It knows no users and no SQL: a handler asks who the caller is.
//!
//! # Invariants
//!
//! - Every request has a [`Connection`] among its extensions.
//! - All listeners share one small runtime, which starts with the first of them. A handler that
//!   blocks must do so inside [`blocking`].

mod connection;
mod listener;

use std::sync::OnceLock;

pub use connection::Connection;
pub use listener::{Limits, Listener};
use llap_core::{Error, Result};
use tokio::runtime::{Builder, Runtime};

const WORKER_THREADS: usize = 2;
/// Statements are planned on the blocking threads, and planning recurses as deeply as the SQL nests.
pub const STACK_BYTES: usize = 256 << 20;
const MAX_BLOCKING_THREADS: usize = 4096;

/// The runtime that serves every listener.
pub fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: OnceLock<std::io::Result<Runtime>> = OnceLock::new();
    let built = RUNTIME.get_or_init(|| {
        Builder::new_multi_thread()
            .thread_name("http")
            .worker_threads(WORKER_THREADS)
            .max_blocking_threads(MAX_BLOCKING_THREADS)
            .thread_stack_size(STACK_BYTES)
            .enable_all()
            .build()
    });
    built.as_ref().map_err(|cause| Error::io("start the HTTP threads", cause))
}

/// Runs `work` on a thread that may block. It runs to its end even if the client leaves.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|cause| Error::internal(cause.to_string()))
}
