//! The executors that are held, the threads and jobs that want one, and the helper threads.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use llap_core::waiting;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::SPIN;
use super::share::{Clock, Share};
use super::turn::Turn;
use crate::STACK_BYTES;

/// How often a waiter looks whether it is cancelled, or the holders are stuck.
const WAITER_POLL: Duration = Duration::from_millis(40);
/// A helper that waits in the middle of a morsel is replaced, up to this many for each executor.
const HELPERS_PER_EXECUTOR: usize = 4;

/// Does one morsel as the given worker, or returns false if none is left.
pub(super) type Step<'a> = &'a (dyn Fn(usize) -> bool + Sync);

pub(super) struct Executors {
    pub count: usize,
    patience: Duration,
    state: Mutex<State>,
    /// Counts the requests that holders offer their executors at once. Written under `state`.
    requests: AtomicU64,
    job_opened: Signal,
    job_ended: Signal,
}

#[derive(Default)]
struct State {
    held: usize,
    /// Counts the turns that have begun or ended.
    turns: u64,
    /// The clock of the pool that was served last.
    served: Clock,
    waiters: Vec<Waiter>,
    jobs: Vec<Job>,
    /// Names waiters and jobs.
    last_ticket: u64,
    helpers: usize,
    idle_helpers: usize,
    is_stopping: bool,
}

/// A thread that is parked until it is taken off the list, and then holds an executor.
struct Waiter {
    ticket: u64,
    is_interrupted: bool,
    share: Arc<Share>,
    thread: Thread,
}

struct Job {
    ticket: u64,
    share: Arc<Share>,
    /// Valid while the job is listed.
    step: Step<'static>,
    idle_workers: Vec<usize>,
    is_exhausted: bool,
    panic: Option<Box<dyn Any + Send>>,
}

/// An index of `State::waiters` or `State::jobs`.
enum Next {
    Waiter(usize),
    Job(usize),
}

/// A condition variable that a thread can also spin on.
#[derive(Default)]
struct Signal {
    condvar: Condvar,
    /// Written under `Executors::state`.
    count: AtomicU64,
}

impl Executors {
    pub fn new(count: usize, patience: Duration) -> Arc<Self> {
        let (state, requests, job_opened, job_ended) = Default::default();
        let executors = Arc::new(Self { count, patience, state, requests, job_opened, job_ended });
        (1..count).for_each(|_| executors.start_helper(&mut executors.state.lock()));
        executors
    }

    pub fn load(&self) -> (usize, usize) {
        let state = self.state.lock();
        (state.held, state.waiters.len())
    }

    pub fn stop(&self) {
        let mut state = self.state.lock();
        state.is_stopping = true;
        self.job_opened.send();
    }

    pub fn requests(&self) -> u64 {
        self.requests.load(Relaxed)
    }

    /// Blocks until a statement that starts has an executor.
    pub fn take(self: &Arc<Self>, share: &Arc<Share>) {
        let mut state = self.state.lock();
        let ticket = self.enqueue(&mut state, share, false);
        if state.waiter(ticket).is_some() {
            self.requests.fetch_add(1, Relaxed);
            self.await_turn(&mut state, ticket, self.patience);
        }
    }

    /// Offers an executor to others, and blocks until it is this thread's turn again. A thread that
    /// `is_interrupted` before the end of its slice stays first in its level.
    pub fn offer(self: &Arc<Self>, share: &Arc<Share>, used: Duration, is_interrupted: bool) {
        let mut state = self.state.lock();
        state.end_turn(share, used);
        let ticket = self.enqueue(&mut state, share, is_interrupted);
        self.await_turn(&mut state, ticket, WAITER_POLL);
    }

    pub fn give_up(self: &Arc<Self>, share: &Share, used: Duration) {
        let mut state = self.state.lock();
        state.end_turn(share, used);
        self.hand_out(&mut state);
    }

    /// Takes an executor even if none is free. The next thread to reach a checkpoint settles that.
    pub fn take_back(&self, share: &Share) {
        let mut state = self.state.lock();
        state.begin_turn(share);
        if state.held > self.count {
            self.requests.fetch_add(1, Relaxed);
        }
    }

    /// Lets helpers call `step`, and returns the job's ticket.
    pub fn post(self: &Arc<Self>, step: Step<'static>, share: Arc<Share>) -> u64 {
        let idle_workers = (1..self.count).collect();
        let mut state = self.state.lock();
        let ticket = state.ticket();
        state.jobs.push(Job { ticket, share, step, idle_workers, is_exhausted: false, panic: None });
        self.hand_out(&mut state);
        ticket
    }

    /// Waits for the job's helpers to leave, and returns the panic of one of them.
    pub fn withdraw(&self, ticket: u64) -> Option<Box<dyn Any + Send>> {
        let unlist = |state: &mut State| {
            let index = state.job(ticket);
            state.jobs[index].is_exhausted = true;
            (state.jobs[index].idle_workers.len() == self.count - 1).then(|| state.jobs.swap_remove(index))
        };
        let mut state = self.state.lock();
        loop {
            if let Some(job) = unlist(&mut state) {
                return job.panic;
            }
            if !self.job_ended.spin(&mut state) {
                break;
            }
        }
        drop(state);
        waiting(|| {
            let mut state = self.state.lock();
            loop {
                match unlist(&mut state) {
                    Some(job) => return job.panic,
                    None => self.job_ended.condvar.wait(&mut state),
                }
            }
        })
    }

    fn enqueue(self: &Arc<Self>, state: &mut State, share: &Arc<Share>, is_interrupted: bool) -> u64 {
        let ticket = state.ticket();
        state.waiters.push(Waiter {
            ticket,
            is_interrupted,
            share: share.clone(),
            thread: thread::current(),
        });
        self.hand_out(state);
        ticket
    }

    fn await_turn(&self, state: &mut MutexGuard<State>, ticket: u64, patience: Duration) {
        let (mut turns, mut deadline) = (state.turns, Instant::now() + patience.max(self.patience));
        while let Some(index) = state.waiter(ticket) {
            let now = Instant::now();
            if state.waiters[index].share.cancellation.is_cancelled() {
                state.wake(index);
                self.requests.fetch_add(1, Relaxed);
            } else if now < deadline {
                MutexGuard::unlocked(state, || thread::park_timeout(WAITER_POLL.min(deadline - now)));
            } else {
                if state.turns == turns
                    && let Some(Next::Waiter(first)) = state.next(false)
                {
                    state.wake(first);
                }
                (turns, deadline) = (state.turns, now + WAITER_POLL.max(self.patience));
            }
        }
    }

    /// Gives free executors to waiters, until a job is next. Then returns its index.
    fn serve_waiters(&self, state: &mut State, has_helper: bool) -> Option<usize> {
        while state.held < self.count {
            match state.next(has_helper)? {
                Next::Waiter(index) => state.wake(index),
                Next::Job(index) => return Some(index),
            }
        }
        None
    }

    fn hand_out(self: &Arc<Self>, state: &mut State) {
        let has_helper = state.idle_helpers > 0 || state.helpers < self.count * HELPERS_PER_EXECUTOR;
        if self.serve_waiters(state, has_helper).is_none() {
            return;
        }
        if state.idle_helpers == 0 {
            self.start_helper(state);
        }
        if state.idle_helpers > 0 {
            self.job_opened.send();
        } else {
            self.serve_waiters(state, false);
        }
    }

    /// If the system has no thread to give, queries do with those that there are.
    fn start_helper(self: &Arc<Self>, state: &mut State) {
        let executors = self.clone();
        let thread = thread::Builder::new().name("executor".to_owned()).stack_size(STACK_BYTES);
        if thread.spawn(move || executors.help()).is_ok() {
            state.helpers += 1;
            state.idle_helpers += 1;
        }
    }

    fn help(self: &Arc<Self>) {
        let mut state = self.state.lock();
        while !state.is_stopping {
            if let Some(index) = self.serve_waiters(&mut state, true) {
                self.join(&mut state, index);
            } else if state.idle_helpers >= self.count {
                break;
            } else if state.held >= self.count || !self.job_opened.spin(&mut state) {
                self.job_opened.condvar.wait(&mut state);
            }
        }
        state.helpers -= 1;
        state.idle_helpers -= 1;
    }

    /// Works on a job for one slice.
    fn join(self: &Arc<Self>, state: &mut MutexGuard<State>, index: usize) {
        let job = &mut state.jobs[index];
        let (ticket, share, step) = (job.ticket, job.share.clone(), job.step);
        let worker = job.idle_workers.pop().expect("the job is open");
        share.choose(&state.served);
        state.begin_turn(&share);
        state.idle_helpers -= 1;
        if state.idle_helpers == 0 {
            self.hand_out(state);
        }
        let (has_more, used) = MutexGuard::unlocked(state, || {
            Turn::help(self, &share, || {
                catch_unwind(AssertUnwindSafe(|| {
                    while step(worker) {
                        if Turn::is_over() {
                            return true;
                        }
                    }
                    false
                }))
            })
        });
        state.idle_helpers += 1;
        state.end_turn(&share, used);
        let index = state.job(ticket);
        let job = &mut state.jobs[index];
        job.idle_workers.push(worker);
        job.is_exhausted |= !matches!(has_more, Ok(true));
        job.panic = job.panic.take().or(has_more.err());
        if job.is_exhausted {
            self.job_ended.send();
        }
    }
}

impl State {
    fn ticket(&mut self) -> u64 {
        self.last_ticket += 1;
        self.last_ticket
    }

    fn waiter(&self, ticket: u64) -> Option<usize> {
        self.waiters.iter().position(|waiter| waiter.ticket == ticket)
    }

    fn job(&self, ticket: u64) -> usize {
        self.jobs.iter().position(|job| job.ticket == ticket).expect("a job is listed while it has workers")
    }

    fn next(&self, has_helper: bool) -> Option<Next> {
        let waiters = self.waiters.iter().enumerate().map(|(index, waiter)| {
            let place = if waiter.is_interrupted { 0 } else { waiter.ticket };
            (waiter.share.rank(&self.served, false, place), Next::Waiter(index))
        });
        let is_open = |job: &Job| has_helper && !job.is_exhausted && !job.idle_workers.is_empty();
        let jobs = self.jobs.iter().enumerate().filter(|(_, job)| is_open(job));
        let jobs =
            jobs.map(|(index, job)| (job.share.rank(&self.served, true, job.ticket), Next::Job(index)));
        waiters.chain(jobs).min_by(|(one, _), (other, _)| one.cmp(other)).map(|(_, next)| next)
    }

    fn wake(&mut self, index: usize) {
        let Waiter { share, thread, .. } = self.waiters.remove(index);
        share.choose(&self.served);
        self.begin_turn(&share);
        thread.unpark();
    }

    fn begin_turn(&mut self, share: &Share) {
        share.begin_turn();
        self.held += 1;
        self.turns += 1;
    }

    fn end_turn(&mut self, share: &Share, used: Duration) {
        share.end_turn(&self.served, used);
        self.held -= 1;
        self.turns += 1;
    }
}

impl Signal {
    fn send(&self) {
        self.count.fetch_add(1, Relaxed);
        self.condvar.notify_all();
    }

    /// Returns whether the signal came within [`SPIN`].
    fn spin(&self, state: &mut MutexGuard<State>) -> bool {
        let seen = self.count.load(Relaxed);
        let has_come = || self.count.load(Relaxed) != seen;
        MutexGuard::unlocked(state, || {
            let start = Instant::now();
            while !has_come() && start.elapsed() < SPIN {
                std::hint::spin_loop();
            }
        });
        has_come()
    }
}
