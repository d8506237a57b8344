//! The one list of the statements that are running, and their way onto it and off it.
//!
//! A statement is listed, waits for a place in its pool, runs on its caller's thread, and is unlisted
//! however it ends. Stopping one sets its cancellation and notes the reason, which becomes its error.

mod state;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use llap_core::{Cancellation, Code, Error, Result, waiting};
use llap_exec::Scheduler;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::ResourcePlan;
use state::State;

/// How often timeouts and triggers are checked, while there are any.
const TICK: Duration = Duration::from_millis(20);
/// The watching thread outlasts its work by this much, so that short statements do not each start one.
const WATCH_LINGER: Duration = Duration::from_secs(10);
/// How often a queued statement looks whether its client has cancelled it.
const QUEUE_POLL: Duration = Duration::from_millis(40);

thread_local! {
    static CURRENT: RefCell<Option<(Arc<Manager>, u64)>> = const { RefCell::new(None) };
}

pub struct Manager {
    scheduler: Arc<Scheduler>,
    /// Tells this start of the daemon from others.
    id_prefix: String,
    last_id: AtomicU64,
    state: Mutex<State>,
    statement_ended: Condvar,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// How many unmanaged queries run at once.
    pub running: usize,
    /// How many queries may wait for each pool.
    pub queued: usize,
    /// Whether a statement may ask for a pool that its user is not mapped to.
    pub allows_any_pool: bool,
}

/// What is known of a statement before it runs.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub id: String,
    pub user: String,
    /// Needed only if [`Manager::maps_groups`].
    pub groups: Vec<String>,
    pub text: String,
    /// Another name for `KILL QUERY`, which statements may share.
    pub tag: Option<String>,
    pub application: Option<String>,
    /// The pool that it asks for.
    pub pool: Option<String>,
    /// It counts until the statement ends or first waits for its client.
    pub timeout: Option<Duration>,
    /// Whether it needs a place in a pool, and executors. Others start at once, however busy the daemon is.
    pub is_query: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Queued,
    Running,
    WaitingForLock,
    WaitingForClient,
}

/// A statement at one moment.
#[derive(Clone, Debug)]
pub struct Running {
    pub request: Arc<Request>,
    /// `None` if it is unmanaged.
    pub pool: Option<String>,
    pub phase: Phase,
    pub started: SystemTime,
    pub elapsed: Duration,
    /// The part of `elapsed` since it left the queue.
    pub execution: Duration,
    /// Summed over its threads.
    pub cpu: Duration,
    pub bytes_read: u64,
    pub bytes_written: u64,
    pub files_written: u64,
}

/// A pool at one moment.
#[derive(Clone, Debug, serde::Serialize)]
pub struct PoolLoad {
    /// `None` for the queries that no plan places.
    pub path: Option<String>,
    /// The part of the executors that it is sure of.
    pub fraction: f64,
    pub parallelism: usize,
    pub running: usize,
    pub queued: usize,
    pub queue_limit: usize,
    pub triggers: Vec<String>,
}

impl Manager {
    pub fn new(scheduler: Arc<Scheduler>, limits: Limits) -> Arc<Self> {
        let id_prefix =
            format!("llap_{}_{}", jiff::Timestamp::now().strftime("%Y%m%d%H%M%S"), std::process::id());
        let (state, last_id, statement_ended) = (Mutex::new(State::new(limits)), 0.into(), Condvar::new());
        Arc::new(Self { scheduler, id_prefix, last_id, state, statement_ended })
    }

    /// For [`Request::id`].
    pub fn new_id(&self) -> String {
        format!("{}_{}", self.id_prefix, self.last_id.fetch_add(1, Ordering::Relaxed) + 1)
    }

    pub fn maps_groups(&self) -> bool {
        self.state.lock().plan.maps_groups()
    }

    /// Statements that have started go on, in the pools that the new plan gives them.
    pub fn activate(self: &Arc<Self>, plan: Option<&ResourcePlan>) {
        let mut state = self.state.lock();
        if state.activate(plan.cloned().unwrap_or_default()) {
            self.watch(&mut state).unwrap_or_else(|error| log::warn!("{error}"));
        }
    }

    /// Runs `work` on this thread once its pool has room, or refuses it if too many wait already.
    pub fn run<T>(
        self: &Arc<Self>,
        request: Request,
        cancellation: &Cancellation,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.run_and_report(request, cancellation, &mut None, work)
    }

    /// Also leaves in `last` the statement as it was when it ended, unless it was refused.
    pub fn run_and_report<T>(
        self: &Arc<Self>,
        request: Request,
        cancellation: &Cancellation,
        last: &mut Option<Running>,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let is_query = request.is_query;
        let mut state = self.state.lock();
        let (number, share) = state.add(request, cancellation)?;
        let watched = if state.needs_watching(number) { self.watch(&mut state) } else { Ok(()) };
        while watched.is_ok() && state.entry(number).phase == Phase::Queued && !cancellation.is_cancelled() {
            MutexGuard::unlocked(&mut state, || thread::park_timeout(QUEUE_POLL));
        }
        drop(state);

        let _listed = Listed { manager: self, number, outer: CURRENT.replace(Some((self.clone(), number))) };
        let work = || watched.and_then(|()| cancellation.check()).and_then(|()| work());
        let outcome = if is_query { self.scheduler.take_turns(&share, work) } else { work() };
        let mut state = self.state.lock();
        *last = Some(state.statement(number));
        let reason = state.entry(number).stop_reason.take();
        drop(state);
        outcome.map_err(|error| reason.filter(|_| error.code() == Code::Cancelled).unwrap_or(error))
    }

    /// In the order in which they came.
    pub fn statements(&self) -> Vec<Running> {
        self.state.lock().statements()
    }

    /// That of the queries that no plan places comes first.
    pub fn pools(&self) -> Vec<PoolLoad> {
        self.state.lock().pools()
    }

    pub fn is_draining(&self) -> bool {
        self.state.lock().is_draining
    }

    /// Stops the statements, other than the caller's, that have this id or tag. Gives them `patience` to
    /// end, and returns how many there were.
    pub fn kill(&self, id_or_tag: &str, reason: &Error, patience: Duration) -> usize {
        let own = CURRENT.with_borrow(|current| current.as_ref().map(|(_, number)| *number));
        let mut state = self.state.lock();
        let killed = state.stop_where(reason, |number, request| {
            Some(number) != own && (request.id == id_or_tag || request.tag.as_deref() == Some(id_or_tag))
        });
        let is_running = |state: &mut State| killed.iter().any(|number| state.has(*number));
        self.statement_ended.wait_while_for(&mut state, is_running, patience);
        killed.len()
    }

    /// Refuses new statements from now on. Those that run or are queued go on.
    pub fn drain(&self) {
        self.state.lock().is_draining = true;
    }

    fn watch(self: &Arc<Self>, state: &mut State) -> Result<()> {
        if !state.is_watched {
            let manager = Arc::downgrade(self);
            let thread = thread::Builder::new().name("triggers".to_owned());
            thread.spawn(move || watch(&manager)).map_err(|cause| Error::io("start a thread", cause))?;
            state.is_watched = true;
        }
        Ok(())
    }
}

fn watch(manager: &Weak<Manager>) {
    let mut needed = Instant::now();
    loop {
        thread::sleep(TICK);
        let Some(manager) = manager.upgrade() else { return };
        let (mut state, now) = (manager.state.lock(), Instant::now());
        if state.enforce(now) {
            needed = now;
        } else if now - needed > WATCH_LINGER {
            state.is_watched = false;
            return;
        }
    }
}

/// Unlists a statement, even after a panic.
struct Listed<'a> {
    manager: &'a Manager,
    number: u64,
    outer: Option<(Arc<Manager>, u64)>,
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        CURRENT.set(self.outer.take());
        self.manager.state.lock().remove(self.number);
        self.manager.statement_ended.notify_all();
    }
}

/// Runs `wait`, which can take any time, without the executor and the place in its pool of the statement
/// that this thread runs. Afterwards the statement goes on even if the pool is full, since it may hold
/// what the others there need. The thread is unparked if the statement is killed or times out.
pub fn stand_aside<T>(phase: Phase, wait: impl FnOnce() -> T) -> T {
    with_current(|state, number| state.set_phase(number, phase));
    let outcome = waiting(wait);
    with_current(|state, number| state.set_phase(number, Phase::Running));
    outcome
}

/// Applies the triggers of this thread's statement now, so that it cannot commit between two checks.
pub fn enforce_triggers() {
    with_current(|state, number| state.fire_triggers(number, Instant::now()));
}

fn with_current(act: impl FnOnce(&mut State, u64)) {
    CURRENT.with_borrow(|current| {
        if let Some((manager, number)) = current {
            act(&mut manager.state.lock(), *number);
        }
    });
}
