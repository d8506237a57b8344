//! The listed statements and their pools: who is admitted, moved or stopped. Nothing here waits.
//!
//! # Invariants
//!
//! - A statement is queued only while its pool is full, and a pool admits in the order of arrival.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::{self, Thread};
use std::time::{Duration, Instant, SystemTime};

use llap_core::{Cancellation, Code, Error, Result};
use llap_exec::{Allotment, Share, Work};

use super::{Limits, Phase, PoolLoad, Request, Running};
use crate::ResourcePlan;
use crate::plan::Counter;

/// The index of the pool of queries that no plan places.
const UNMANAGED: usize = 0;

pub(super) struct State {
    limits: Limits,
    /// Empty if none is active.
    pub plan: ResourcePlan,
    pools: Vec<Pool>,
    entries: BTreeMap<u64, Entry>,
    last_number: u64,
    pub is_draining: bool,
    /// Whether a thread calls [`State::enforce`].
    pub is_watched: bool,
}

struct Pool {
    path: Option<String>,
    parallelism: usize,
    allotment: Arc<Allotment>,
    triggers: Vec<String>,
}

pub(super) struct Entry {
    request: Arc<Request>,
    /// An index of `State::pools`.
    pool: usize,
    pub phase: Phase,
    pub stop_reason: Option<Error>,
    cancellation: Cancellation,
    share: Arc<Share>,
    /// It is parked while the statement is queued.
    thread: Thread,
    started: SystemTime,
    arrived: Instant,
    admitted: Option<Instant>,
    deadline: Option<Instant>,
    /// A trigger fires once, so that two pools cannot pass a statement back and forth.
    fired: Vec<String>,
}

impl State {
    pub fn new(limits: Limits) -> Self {
        let plan = ResourcePlan::default();
        let (pools, entries) = (pools_of(&plan, limits), BTreeMap::new());
        Self { limits, plan, pools, entries, last_number: 0, is_draining: false, is_watched: false }
    }

    /// Returns whether a listed statement now has triggers.
    pub fn activate(&mut self, plan: ResourcePlan) -> bool {
        if plan == self.plan {
            return false;
        }
        (self.pools, self.plan) = (pools_of(&plan, self.limits), plan);
        for number in self.numbers() {
            let request = &self.entries[&number].request;
            let pool = self.route(request).unwrap_or_else(|_| self.index_of(self.plan.mapped_pool(request)));
            self.place(number, pool);
        }
        self.admit();
        self.entries.keys().any(|number| self.needs_watching(*number))
    }

    /// Lists a statement for this thread.
    pub fn add(&mut self, request: Request, cancellation: &Cancellation) -> Result<(u64, Arc<Share>)> {
        if self.is_draining {
            return Err(Error::new(Code::Busy, "The daemon is shutting down, and takes no new statements"));
        }
        let pool = self.route(&request)?;
        let is_queued = request.is_query && self.count(pool, Phase::Running) >= self.pools[pool].parallelism;
        if is_queued && self.count(pool, Phase::Queued) >= self.limits.queued {
            return Err(self.refusal(pool));
        }
        let (share, now) =
            (Share::new(self.pools[pool].allotment.clone(), cancellation.clone()), Instant::now());
        let entry = Entry {
            deadline: request.timeout.and_then(|timeout| now.checked_add(timeout)),
            request: Arc::new(request),
            pool,
            phase: if is_queued { Phase::Queued } else { Phase::Running },
            stop_reason: None,
            cancellation: cancellation.clone(),
            share: share.clone(),
            thread: thread::current(),
            started: SystemTime::now(),
            arrived: now,
            admitted: (!is_queued).then_some(now),
            fired: Vec::new(),
        };
        self.last_number += 1;
        self.entries.insert(self.last_number, entry);
        Ok((self.last_number, share))
    }

    pub fn remove(&mut self, number: u64) {
        self.entries.remove(&number);
        self.admit();
    }

    pub fn has(&self, number: u64) -> bool {
        self.entries.contains_key(&number)
    }

    pub fn entry(&mut self, number: u64) -> &mut Entry {
        self.entries.get_mut(&number).expect("a statement is listed until it ends")
    }

    pub fn set_phase(&mut self, number: u64, phase: Phase) {
        let entry = self.entry(number);
        entry.phase = phase;
        entry.deadline = entry.deadline.filter(|_| phase != Phase::WaitingForClient);
        self.admit();
    }

    pub fn statements(&self) -> Vec<Running> {
        let now = Instant::now();
        self.entries.values().map(|entry| entry.at(now, self.pools[entry.pool].path.clone())).collect()
    }

    pub fn statement(&self, number: u64) -> Running {
        let entry = &self.entries[&number];
        entry.at(Instant::now(), self.pools[entry.pool].path.clone())
    }

    pub fn pools(&self) -> Vec<PoolLoad> {
        let unplanned = if self.plan.pools.is_empty() { 1.0 } else { 0.0 };
        let load = |(index, pool): (usize, &Pool)| PoolLoad {
            path: pool.path.clone(),
            fraction: pool.path.as_ref().map_or(unplanned, |path| self.plan.own_fraction(path)),
            parallelism: pool.parallelism,
            running: self.count(index, Phase::Running),
            queued: self.count(index, Phase::Queued),
            queue_limit: self.limits.queued,
            triggers: pool.triggers.clone(),
        };
        self.pools.iter().enumerate().map(load).collect()
    }

    /// Returns the numbers of those that it stopped.
    pub fn stop_where(&mut self, reason: &Error, is_meant: impl Fn(u64, &Request) -> bool) -> Vec<u64> {
        let mut numbers = self.numbers();
        numbers.retain(|number| is_meant(*number, &self.entries[number].request));
        numbers.iter().for_each(|number| self.entry(*number).stop(reason.clone()));
        numbers
    }

    pub fn needs_watching(&self, number: u64) -> bool {
        let entry = &self.entries[&number];
        entry.deadline.is_some() || (entry.request.is_query && !self.pools[entry.pool].triggers.is_empty())
    }

    /// Applies timeouts and triggers. Returns whether any statement has one.
    pub fn enforce(&mut self, now: Instant) -> bool {
        let mut watched = self.numbers();
        watched.retain(|number| self.needs_watching(*number));
        for number in &watched {
            let entry = self.entry(*number);
            if entry.deadline.is_some_and(|deadline| now >= deadline) {
                let seconds = entry.request.timeout.unwrap_or_default().as_secs_f64();
                entry.stop(Error::new(Code::TimedOut, format!("Query timed out after {seconds} seconds")));
            }
            self.fire_triggers(*number, now);
        }
        !watched.is_empty()
    }

    /// As in Hive, a trigger that kills goes before one that moves.
    pub fn fire_triggers(&mut self, number: u64, now: Instant) {
        let entry = &self.entries[&number];
        if !entry.request.is_query || entry.phase == Phase::Queued || entry.cancellation.is_cancelled() {
            return;
        }
        let running = entry.at(now, None);
        let names = self.pools[entry.pool].triggers.iter().filter(|name| !entry.fired.contains(name));
        let violated = names
            .map(|name| (name, &self.plan.triggers[name]))
            .filter(|(_, trigger)| running.counter(trigger.counter) > trigger.limit);
        let Some((name, trigger)) = violated.min_by_key(|(_, trigger)| trigger.move_to.is_some()) else {
            return;
        };
        let value = running.counter(trigger.counter);
        let violation = format!("Trigger {name} ({}) violated. Current value: {value}", trigger.condition);
        let (name, move_to) = (name.clone(), trigger.move_to.clone());
        let action = move_to.as_ref().map_or("Killing".to_owned(), |path| format!("Moving to pool {path}"));
        log::info!("{action} query {}: {violation}", entry.request.id);
        self.entry(number).fired.push(name);
        let Some(path) = move_to else {
            return self
                .entry(number)
                .stop(Error::new(Code::Cancelled, format!("Query was killed. {violation}")));
        };
        // The pool may be full, but killing the query for that, as Hive does, would waste its work.
        self.place(number, self.index_of(Some(&path)));
        self.admit();
        self.fire_triggers(number, now);
    }

    fn admit(&mut self) {
        if !self.entries.values().any(|entry| entry.phase == Phase::Queued) {
            return;
        }
        let mut running: Vec<_> =
            (0..self.pools.len()).map(|pool| self.count(pool, Phase::Running)).collect();
        for entry in self.entries.values_mut().filter(|entry| entry.phase == Phase::Queued) {
            if running[entry.pool] < self.pools[entry.pool].parallelism {
                running[entry.pool] += 1;
                (entry.phase, entry.admitted) = (Phase::Running, Some(Instant::now()));
                entry.thread.unpark();
            }
        }
    }

    fn route(&self, request: &Request) -> Result<usize> {
        if !request.is_query || self.plan.pools.is_empty() {
            return Ok(UNMANAGED);
        }
        Ok(self.index_of(self.plan.route(request, self.limits.allows_any_pool)?))
    }

    fn place(&mut self, number: u64, pool: usize) {
        let allotment = self.pools[pool].allotment.clone();
        let entry = self.entry(number);
        entry.pool = pool;
        entry.share.move_to(allotment);
    }

    fn refusal(&self, pool: usize) -> Error {
        let (Pool { path, parallelism, .. }, queued) = (&self.pools[pool], self.limits.queued);
        let place = path.as_ref().map_or("The daemon".to_owned(), |path| format!("Pool {path}"));
        let message =
            format!("{place} is full: it runs {parallelism} queries at once and lets {queued} wait");
        let hint = "Try again later, or raise hive.server2.async.exec.wait.queue.size".to_owned();
        Error::new(Code::Busy, message).with_hint(hint)
    }

    fn index_of(&self, path: Option<&str>) -> usize {
        self.pools.iter().position(|pool| pool.path.as_deref() == path).unwrap_or(UNMANAGED)
    }

    fn count(&self, pool: usize, phase: Phase) -> usize {
        let is_counted =
            |entry: &&Entry| entry.request.is_query && (entry.pool, entry.phase) == (pool, phase);
        self.entries.values().filter(is_counted).count()
    }

    fn numbers(&self) -> Vec<u64> {
        self.entries.keys().copied().collect()
    }
}

fn pools_of(plan: &ResourcePlan, limits: Limits) -> Vec<Pool> {
    let unmanaged = Pool {
        path: None,
        parallelism: limits.running,
        allotment: Allotment::new(if plan.pools.is_empty() { 1.0 } else { Allotment::LEFTOVER }, false),
        triggers: plan.unmanaged_triggers.iter().cloned().collect(),
    };
    let managed = plan.pools.iter().map(|(path, pool)| Pool {
        path: Some(path.clone()),
        parallelism: pool.parallelism as usize,
        allotment: Allotment::new(plan.own_fraction(path), pool.is_fifo()),
        triggers: pool.triggers.iter().cloned().collect(),
    });
    [unmanaged].into_iter().chain(managed).collect()
}

impl Entry {
    fn stop(&mut self, reason: Error) {
        if !self.cancellation.is_cancelled() {
            self.stop_reason = Some(reason);
            self.cancellation.cancel();
            self.thread.unpark();
        }
    }

    fn at(&self, now: Instant, pool: Option<String>) -> Running {
        Running {
            request: self.request.clone(),
            pool,
            phase: self.phase,
            started: self.started,
            elapsed: now - self.arrived,
            execution: now - self.admitted.unwrap_or(now),
            cpu: Duration::from_nanos(self.share.done(Work::Nanoseconds)),
            bytes_read: self.share.done(Work::BytesRead),
            bytes_written: self.share.done(Work::BytesWritten),
            files_written: self.share.done(Work::FilesWritten),
        }
    }
}

impl Running {
    fn counter(&self, counter: Counter) -> u64 {
        match counter {
            Counter::ElapsedTime => self.elapsed.as_millis() as u64,
            Counter::ExecutionTime => self.execution.as_millis() as u64,
            Counter::CpuTime => self.cpu.as_millis() as u64,
            Counter::BytesRead => self.bytes_read,
            Counter::BytesWritten => self.bytes_written,
            Counter::CreatedFiles => self.files_written,
        }
    }
}
