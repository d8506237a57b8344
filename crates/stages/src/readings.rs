//! What a process reports of itself. Every page, bean, metric and `sys` table shows these numbers.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use llap_core::{Code, Error};
use llap_exec::{MemoryPool, Scheduler};
use llap_storage::{CacheCounters, DiskCounters, Holding, Storage};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Readings {
    pub version: String,
    pub uptime_ms: u64,
    pub web_port: Option<u16>,
    pub executors: u64,
    pub busy_executors: u64,
    /// Statements and tasks that wait for one.
    pub waiting_for_executors: u64,
    pub cpu_ms: u64,
    pub memory_limit_bytes: u64,
    pub resident_bytes: u64,
    pub query_bytes: u64,
    pub cache: CacheCounters,
    pub disk_cache: Option<DiskCounters>,
    pub running_tasks: u64,
    pub tasks: Endings,
    /// Empty unless they were asked for.
    pub holdings: Vec<Holding>,
}

/// How many statements or tasks have ended in each way.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Endings {
    pub succeeded: u64,
    pub failed: u64,
    pub killed: u64,
    /// There was no room for them.
    pub rejected: u64,
}

/// A daemon as its coordinator knows it.
#[derive(Clone, Debug)]
pub struct Report {
    pub slot: u32,
    pub host: String,
    pub port: u16,
    pub is_draining: bool,
    /// `None` if it did not answer in time.
    pub readings: Option<Readings>,
}

pub struct Meter {
    storage: Arc<Storage>,
    scheduler: Arc<Scheduler>,
    memory: Arc<MemoryPool>,
    started: Instant,
    /// How many run, and how the others ended.
    tasks: Mutex<(u64, Endings)>,
    /// For the whole process, which is more than the pool's budget.
    pub memory_limit_bytes: OnceLock<u64>,
    pub web_port: OnceLock<u16>,
}

impl Meter {
    pub(crate) fn new(storage: &Arc<Storage>, scheduler: &Arc<Scheduler>, memory: &Arc<MemoryPool>) -> Self {
        let (storage, scheduler, memory) = (storage.clone(), scheduler.clone(), memory.clone());
        let (tasks, memory_limit_bytes, web_port) = Default::default();
        Self { storage, scheduler, memory, started: Instant::now(), tasks, memory_limit_bytes, web_port }
    }

    /// Holdings take a pass over the whole cache.
    pub fn read(&self, has_holdings: bool) -> Readings {
        let ((busy, waiting), (running_tasks, tasks)) = (self.scheduler.load(), *self.tasks.lock());
        let (cpu_ms, resident_bytes) = process_usage().unwrap_or_default();
        Readings {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            uptime_ms: self.started.elapsed().as_millis() as u64,
            web_port: self.web_port.get().copied(),
            executors: self.scheduler.threads() as u64,
            busy_executors: busy.min(self.scheduler.threads()) as u64,
            waiting_for_executors: waiting as u64,
            cpu_ms,
            memory_limit_bytes: self.memory_limit_bytes.get().copied().unwrap_or_default(),
            resident_bytes,
            query_bytes: self.memory.used_bytes() as u64,
            cache: self.storage.cache_counters(),
            disk_cache: self.storage.disk_cache_counters(),
            running_tasks,
            tasks,
            holdings: if has_holdings { self.storage.holdings() } else { Vec::new() },
        }
    }

    /// Counts `task` as running until it returns or unwinds.
    pub(crate) fn count<T>(&self, task: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        struct Running<'a>(&'a Meter, Option<Code>);
        impl Drop for Running<'_> {
            fn drop(&mut self) {
                let (running, endings) = &mut *self.0.tasks.lock();
                *running -= 1;
                endings.count(self.1);
            }
        }
        self.tasks.lock().0 += 1;
        let mut running = Running(self, Some(Code::Internal));
        let result = task();
        running.1 = result.as_ref().err().map(Error::code);
        result
    }
}

impl Endings {
    pub fn count(&mut self, failure: Option<Code>) {
        *match failure {
            None => &mut self.succeeded,
            Some(Code::Cancelled | Code::TimedOut) => &mut self.killed,
            Some(Code::Busy) => &mut self.rejected,
            Some(_) => &mut self.failed,
        } += 1;
    }
}

/// The processor time in milliseconds and the resident bytes, from the fields that `proc_pid_stat(5)` lists.
fn process_usage() -> Option<(u64, u64)> {
    /// The first field after the program's name, which may hold spaces.
    const STATE: usize = 3;
    const USER_TICKS: usize = 14;
    const SYSTEM_TICKS: usize = 15;
    const RESIDENT_PAGES: usize = 24;
    let text = std::fs::read_to_string("/proc/self/stat").ok()?;
    let fields: Vec<_> = text.rsplit_once(')')?.1.split_whitespace().collect();
    let field = |number: usize| fields.get(number - STATE)?.parse::<u64>().ok();
    let ticks = field(USER_TICKS)? + field(SYSTEM_TICKS)?;
    let resident_bytes = field(RESIDENT_PAGES)? * rustix::param::page_size() as u64;
    Some((ticks * 1000 / rustix::param::clock_ticks_per_second(), resident_bytes))
}
