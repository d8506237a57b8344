//! Runs the stages of a query on daemons.
//!
//! Ballista's scheduler, embedded in the coordinator, orders the stages, retries tasks and recomputes
//! lost rows. Its Flight service and client carry rows between daemons. Tasks travel as actions of that
//! same service, because Ballista's own task port cannot check a credential. So a daemon has one port,
//! and a coordinator has none.
//!
//! Only this crate knows Ballista and DataFusion, and none of their types is in its interface.

mod attempt;
mod coordinator;
mod courier;
mod daemon;
mod graph;
mod jobs;
mod peers;
mod pieces;
mod protocol;
mod scheduler;
mod trust;

pub use coordinator::Coordinator;
pub use daemon::Daemon;
pub use peers::{Address, Discovery};
pub use trust::{Trust, TrustOptions, new_secret};

use llap_core::{Error, Result};

/// They only carry messages. Rows are computed on the engine's executors.
const NETWORK_THREADS: usize = 2;
/// Each running task holds one.
const MOST_BLOCKING_THREADS: usize = 8192;

/// Its threads are not waited for when it is dropped, since a task's may take a moment to notice.
struct Runtime(Option<tokio::runtime::Runtime>);

impl Runtime {
    fn new() -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(NETWORK_THREADS)
            .max_blocking_threads(MOST_BLOCKING_THREADS)
            .thread_stack_size(llap_exec::STACK_BYTES)
            .thread_name("cluster")
            .enable_all()
            .build();
        Ok(Self(Some(runtime.map_err(|error| Error::io("start the cluster's threads", error))?)))
    }

    fn handle(&self) -> &tokio::runtime::Handle {
        self.0.as_ref().expect("it is taken only on drop").handle()
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(tokio::runtime::Runtime::shutdown_background);
    }
}
