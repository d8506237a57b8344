//! The statements that run and those that have ended, with what each did.
//!
//! A statement only joins a list when it begins and another when it ends. A thread of our own, or
//! whoever asks first, turns what it left into a [`Record`] and writes that to the [`journal`].
//!
//! # Invariants
//!
//! - At most `llap.history.size` records are kept, and at most [`MOST_BYTES`] of them.
//! - A record holds no secret. A failure to keep one never fails a statement.
//! - `Shared::past` is locked before `Shared::recent`, and a statement never waits for it.

mod activity;
mod journal;
mod plan;
mod record;
mod summary;

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use llap_core::Result;
use llap_exec::QueryId;
use llap_stages::Endings;
use llap_workload::{Manager, Running};
use parking_lot::{Condvar, Mutex, MutexGuard};

pub(crate) use activity::Activity;
use journal::Journal;
pub use record::{Operator, Record, Stage, State};

use crate::{Outcome, Session, Statement};

const MOST_BYTES: usize = 32 << 20;
/// Records are written in batches, so a crash loses those of this last while.
const WRITE_DELAY: Duration = Duration::from_secs(1);
/// The upper bounds of the buckets of [`Totals::durations`].
pub const DURATION_BOUNDS_SECONDS: [f64; 12] =
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 5.0, 30.0, 120.0, 600.0];

pub(crate) struct History(Arc<Shared>);

struct Shared {
    size: usize,
    manager: Arc<Manager>,
    recent: Mutex<Recent>,
    has_work: Condvar,
    past: Mutex<Past>,
}

#[derive(Default)]
struct Recent {
    running: BTreeMap<Arc<str>, Arc<Activity>>,
    /// Those that have no record yet, oldest first.
    ended: VecDeque<Arc<Activity>>,
    totals: Totals,
    has_writer: bool,
    is_writer_idle: bool,
    is_closed: bool,
}

struct Past {
    /// Oldest first.
    records: VecDeque<Arc<Record>>,
    bytes: usize,
    journal: Journal,
    /// Those of earlier processes are read when somebody first asks.
    has_earlier: bool,
}

/// Of all statements since the process started.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub endings: Endings,
    pub rows: u64,
    pub spilled_bytes: u64,
    pub seconds: f64,
    /// How many fell in each bucket, and last how many took longer.
    pub durations: [u64; DURATION_BOUNDS_SECONDS.len() + 1],
}

/// How a front door follows a statement. Its calls need a stack of [`llap_exec::STACK_BYTES`], and show
/// only what the statement's own user may see.
#[derive(Clone)]
pub struct Watch {
    history: Arc<Shared>,
    activity: Arc<Activity>,
}

impl History {
    pub fn new(directory: &Path, size: usize, manager: Arc<Manager>) -> Self {
        let journal = Journal::new(directory, size);
        let past = Mutex::new(Past { records: VecDeque::new(), bytes: 0, journal, has_earlier: false });
        Self(Arc::new(Shared { size, manager, recent: Mutex::default(), has_work: Condvar::new(), past }))
    }

    /// Records a statement that did not compile, and makes one that did record itself when it runs.
    pub fn follow(
        &self,
        session: &Session,
        sql: &str,
        activity: Arc<Activity>,
        prepared: Result<Statement>,
    ) -> Result<Statement> {
        let id = prepared.as_ref().map_or_else(|_| self.0.manager.new_id().into(), |it| it.id().into());
        activity.compiled(id, session, sql);
        let watch = Watch { history: self.0.clone(), activity };
        match prepared {
            Ok(mut statement) => {
                statement.watch = Some(watch);
                Ok(statement)
            }
            Err(error) => watch.run(|_| Err(error.clone())).and(Err(error)),
        }
    }

    /// Those that run and then those that have ended, each with the latest first.
    pub fn records(&self, is_wanted: impl Fn(&str, &str) -> bool) -> Vec<Arc<Record>> {
        let mut past = self.0.past.lock();
        past.read_earlier(self.0.size);
        let running = self.0.settle(&mut past);
        let ended = past.records.iter().rev().filter(|record| is_wanted(&record.id, &record.user));
        let ended: Vec<_> = ended.cloned().collect();
        drop(past);
        let listed = self.0.manager.statements();
        let running = running.iter().filter(|activity| is_wanted(&activity.id(), activity.user()));
        let mut records: Vec<_> = running.map(|activity| activity.record(&listed)).collect();
        records.sort_by_key(|record| std::cmp::Reverse(record.started_ms));
        [records, ended].concat()
    }

    pub fn totals(&self) -> Totals {
        self.0.recent.lock().totals
    }

    /// Writes the records of all statements that have ended.
    pub fn flush(&self) {
        if self.0.recent.lock().has_writer {
            thread::scope(|scope| {
                let _ = writer_thread().spawn_scoped(scope, || self.0.settle(&mut self.0.past.lock()));
            });
        }
    }
}

impl Drop for History {
    fn drop(&mut self) {
        self.flush();
        self.0.recent.lock().is_closed = true;
        self.0.has_work.notify_all();
    }
}

impl Shared {
    fn end(self: &Arc<Self>, activity: &Arc<Activity>, result: &Result<Outcome>, last: Option<Running>) {
        let (elapsed, rows, spilled_bytes) = activity.end(result, last);
        let mut recent = self.recent.lock();
        recent.running.remove(&activity.id());
        let totals = &mut recent.totals;
        totals.endings.count(result.as_ref().err().map(llap_core::Error::code));
        totals.rows += rows;
        totals.spilled_bytes += spilled_bytes;
        totals.seconds += elapsed.as_secs_f64();
        totals.durations[DURATION_BOUNDS_SECONDS.partition_point(|it| *it < elapsed.as_secs_f64())] += 1;
        if self.size == 0 || recent.is_closed {
            return;
        }
        recent.ended.push_back(activity.clone());
        let surplus = (recent.ended.len() > self.size).then(|| recent.ended.pop_front());
        if !recent.has_writer {
            let history = self.clone();
            recent.has_writer = writer_thread().spawn(move || history.write()).is_ok();
        } else if std::mem::take(&mut recent.is_writer_idle) {
            self.has_work.notify_one();
        }
        drop(recent);
        drop(surplus);
    }

    fn write(&self) {
        let mut recent = self.recent.lock();
        while !recent.is_closed {
            if recent.ended.is_empty() {
                recent.is_writer_idle = true;
                self.has_work.wait(&mut recent);
            } else if self.has_work.wait_for(&mut recent, WRITE_DELAY).timed_out() {
                MutexGuard::unlocked(&mut recent, || self.settle(&mut self.past.lock()));
            }
        }
    }

    /// Makes and writes the records that are due. Returns the statements that ran at that moment.
    fn settle(&self, past: &mut Past) -> Vec<Arc<Activity>> {
        let mut recent = self.recent.lock();
        let (ended, running) =
            (std::mem::take(&mut recent.ended), recent.running.values().cloned().collect());
        drop(recent);
        let records: Vec<_> = ended.into_iter().map(|activity| activity.record(&[])).collect();
        past.journal.append(&records);
        past.bytes += records.iter().map(|record| record.bytes()).sum::<usize>();
        past.records.extend(records);
        past.trim(self.size);
        running
    }
}

impl Past {
    fn read_earlier(&mut self, size: usize) {
        if std::mem::replace(&mut self.has_earlier, true) {
            return;
        }
        let own: std::collections::HashSet<_> = self.records.iter().map(|record| record.id.clone()).collect();
        for record in self.journal.latest_first().filter(|record| !own.contains(&record.id)) {
            if self.records.len() >= size || self.bytes >= MOST_BYTES {
                break;
            }
            self.bytes += record.bytes();
            self.records.push_front(Arc::new(record));
        }
    }

    fn trim(&mut self, size: usize) {
        while (self.records.len() > size || self.bytes > MOST_BYTES)
            && let Some(oldest) = self.records.pop_front()
        {
            self.bytes -= oldest.bytes();
        }
    }
}

impl Watch {
    /// The statement as it is now, whether it waits, runs or has ended.
    pub fn progress(&self) -> Arc<Record> {
        self.activity.record(&self.history.manager.statements()).for_limited_user()
    }

    /// `None` until [`Statement::run`] has returned.
    pub fn summary(&self) -> Option<Arc<Record>> {
        self.activity.has_ended().then(|| self.activity.record(&[]).for_limited_user())
    }

    pub(crate) fn count_rows(&self, rows: usize) {
        self.activity.count_rows(rows);
    }

    /// `work` is given the place for the workload manager's last word on the statement.
    pub(crate) fn run(&self, work: impl FnOnce(&mut Option<Running>) -> Result<Outcome>) -> Result<Outcome> {
        let (id, mut last) = (self.activity.id(), None);
        let _query_id = QueryId::enter(Some(id.clone()));
        self.history.recent.lock().running.insert(id, self.activity.clone());
        let result = work(&mut last);
        self.history.end(&self.activity, &result, last);
        result
    }
}

/// Describing a plan recurses as deeply as running it.
fn writer_thread() -> thread::Builder {
    thread::Builder::new().name("history".to_owned()).stack_size(llap_exec::STACK_BYTES)
}
