//! One statement or metadata call, between the thread that runs it and the client that polls it.
//!
//! Clients fetch only once they are told FINISHED. So a query whose result outgrows the buffer is
//! reported finished early and goes on as the client fetches; a later failure fails the fetch.
//!
//! # Invariants
//!
//! - The state follows what the statement did: a write that committed is never reported cancelled.
//! - A fetch returns no rows only at the end of the result.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant, SystemTime};

use jiff::tz::TimeZone;
use llap_core::array::{AsLayout, Rows};
use llap_core::{Cancellation, Code, Field, Layout, Result};
use llap_session::{Outcome, Record, Statement, Watch};
use llap_workload::{Phase, stand_aside};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::buffer::{BUFFER_BYTES, Buffer, Buffers};
use crate::progress::STARTED_LINE_PREFIX;
use crate::protocol::{Failure, state};

/// Begins the line of the log that says where a statement's data came from.
pub const CACHE_LINE_PREFIX: &str = "INFO  : Read ";

pub struct Operation {
    /// `None` for a statement without a result set.
    pub columns: Option<Vec<Field>>,
    /// Empty for a metadata call.
    pub query_id: String,
    pub zone: TimeZone,
    pub started: SystemTime,
    cancellation: Cancellation,
    /// Set when it begins to run, if its client may be told its progress.
    watch: OnceLock<Watch>,
    has_shown_progress: AtomicBool,
    progress: Mutex<Progress>,
    changed: Condvar,
}

/// Guarded by `Operation::progress`.
struct Progress {
    /// Set once the statement has returned.
    end: Option<Result<Option<u64>>>,
    /// When the client could first fetch.
    completed: Option<(SystemTime, Instant)>,
    /// The statement's thread, while it is parked because the buffer is full.
    blocked: Option<Thread>,
    unread: VecDeque<Rows>,
    unread_buffer: Buffer,
    /// All rows fetched so far, unless they outgrew their buffer.
    read: Option<Vec<Rows>>,
    read_buffer: Buffer,
    next_row: u64,
    log: Vec<String>,
    next_log_line: usize,
}

pub struct Status {
    /// One of [`state`].
    pub state: i32,
    pub failure: Option<Failure>,
    pub completed: Option<SystemTime>,
    pub modified_rows: Option<u64>,
}

pub struct Page {
    pub first_row: u64,
    pub batches: Vec<Rows>,
}

impl Operation {
    pub fn new(columns: Option<Vec<Field>>, query_id: &str, zone: TimeZone, buffers: &Arc<Buffers>) -> Self {
        let progress = Progress {
            end: None,
            completed: None,
            blocked: None,
            unread: VecDeque::new(),
            unread_buffer: Buffer::new(buffers),
            read: Some(Vec::new()),
            read_buffer: Buffer::new(buffers),
            next_row: 0,
            log: Vec::new(),
            next_log_line: 0,
        };
        Self {
            columns,
            query_id: query_id.to_owned(),
            zone,
            started: SystemTime::now(),
            cancellation: Cancellation::default(),
            watch: OnceLock::new(),
            has_shown_progress: AtomicBool::new(false),
            progress: Mutex::new(progress),
            changed: Condvar::new(),
        }
    }

    /// An operation whose rows are all known.
    pub fn finished(columns: Vec<Field>, rows: Rows, buffers: &Arc<Buffers>) -> Result<Self> {
        let operation = Self::new(Some(columns), "", TimeZone::UTC, buffers);
        operation.push(rows)?;
        operation.end(Ok(None));
        Ok(operation)
    }

    pub fn run(&self, statement: Statement) {
        if let Some(watch) = statement.watch().filter(|_| statement.shows_progress) {
            self.watch.get_or_init(|| watch);
        }
        let log = |line: &str| self.log(line);
        let outcome = statement.run(&self.cancellation, &log, &mut |rows| self.push(rows));
        if let Ok(Outcome { scan, .. }) = &outcome
            && let chunks @ 1.. = scan.cache_hits + scan.cache_misses
        {
            let (hits, kibibytes) = (scan.cache_hits, scan.bytes_read.div_ceil(1024));
            log(&format!(
                "{CACHE_LINE_PREFIX}{hits} of {chunks} chunks from the cache, {kibibytes} KiB from files"
            ));
        } else if outcome.as_ref().is_ok_and(|outcome| outcome.is_reused) {
            log(&format!("{CACHE_LINE_PREFIX}from the results cache"));
        }
        self.end(outcome.map(|outcome| outcome.modified_rows));
    }

    /// `None` for a statement that was ready at the first asking, so that short ones draw nothing.
    pub fn progress(&self, is_ready: bool) -> Option<Arc<Record>> {
        let watch = self.watch.get()?;
        if !is_ready && !self.has_shown_progress.swap(true, Ordering::Relaxed) {
            self.log(&format!("{STARTED_LINE_PREFIX}(queryId={})", self.query_id));
        }
        self.has_shown_progress.load(Ordering::Relaxed).then(|| watch.progress())
    }

    fn log(&self, line: &str) {
        self.progress.lock().log.push(line.to_owned());
    }

    /// Blocks while the buffer is full.
    fn push(&self, rows: Rows) -> Result<()> {
        let bytes = wire_bytes(&rows);
        let mut progress = self.progress.lock();
        while progress.unread_buffer.is_full() && !self.cancellation.is_cancelled() {
            progress.complete();
            progress.blocked = Some(thread::current());
            self.changed.notify_all();
            MutexGuard::unlocked(&mut progress, || stand_aside(Phase::WaitingForClient, thread::park));
        }
        self.cancellation.check()?;
        if rows.len > 0 {
            let unread_bytes = progress.unread_buffer.bytes() + bytes;
            progress.unread_buffer.set(unread_bytes);
            progress.unread.push_back(rows);
            if progress.completed.is_some() {
                self.changed.notify_all();
            }
        }
        Ok(())
    }

    fn end(&self, end: Result<Option<u64>>) {
        let mut progress = self.progress.lock();
        // After a failure no row can be fetched.
        if end.is_err() {
            progress.unread.clear();
            progress.unread_buffer.set(0);
        }
        progress.end = Some(end);
        progress.complete();
        drop(progress);
        self.changed.notify_all();
    }

    pub fn cancel(&self) {
        self.cancellation.cancel();
        self.progress.lock().unblock();
    }

    /// Since when the client can fetch.
    pub fn ready_since(&self) -> Option<Instant> {
        self.progress.lock().completed.map(|(_, instant)| instant)
    }

    /// Waits up to `patience` for the statement to return.
    pub fn join(&self, patience: Duration) {
        self.changed.wait_while_for(&mut self.progress.lock(), |progress| progress.end.is_none(), patience);
    }

    /// Waits up to `patience` for a state other than RUNNING.
    pub fn status(&self, patience: Duration) -> Status {
        let mut progress = self.progress.lock();
        self.changed.wait_while_for(&mut progress, |progress| progress.completed.is_none(), patience);
        let state = match &progress.end {
            None if progress.completed.is_none() => state::RUNNING,
            None | Some(Ok(_)) => state::FINISHED,
            Some(Err(error)) if error.code() == Code::Cancelled => state::CANCELED,
            Some(Err(error)) if error.code() == Code::TimedOut => state::TIMEDOUT,
            Some(Err(_)) => state::ERROR,
        };
        let modified_rows = if let Some(Ok(rows)) = progress.end { rows } else { None };
        let completed = progress.completed.map(|(time, _)| time);
        Status { state, failure: progress.failure(), completed, modified_rows }
    }

    /// Goes back to the first row.
    pub fn rewind(&self) -> Result<(), Failure> {
        let progress = &mut *self.progress.lock();
        let Some(read) = &mut progress.read else {
            return Err(Failure::of_request("The result is too large to fetch again; run the query again"));
        };
        read.drain(..).rev().for_each(|rows| progress.unread.push_front(rows));
        progress.unread_buffer.set(progress.unread_buffer.bytes() + progress.read_buffer.bytes());
        progress.read_buffer.set(0);
        progress.next_row = 0;
        Ok(())
    }

    /// The next rows, or `None` if `patience` ran out before there were any.
    pub fn fetch(&self, max_rows: usize, patience: Duration) -> Result<Option<Page>, Failure> {
        let deadline = Instant::now() + patience;
        let mut progress = self.progress.lock();
        while progress.end.is_none() && (progress.completed.is_none() || progress.unread.is_empty()) {
            if self.changed.wait_until(&mut progress, deadline).timed_out() {
                return Ok(None);
            }
        }
        if let Some(failure) = progress.failure() {
            return Err(failure);
        }
        let page = progress.take(max_rows);
        if !progress.unread_buffer.is_full() {
            progress.unblock();
        }
        Ok(Some(page))
    }

    pub fn fetch_log(&self, max_lines: usize, from_start: bool) -> Vec<String> {
        let mut progress = self.progress.lock();
        let start = if from_start { 0 } else { progress.next_log_line };
        let end = progress.log.len().min(start + max_lines);
        progress.next_log_line = end;
        progress.log[start..end].to_vec()
    }
}

impl Progress {
    fn complete(&mut self) {
        self.completed.get_or_insert_with(|| (SystemTime::now(), Instant::now()));
    }

    fn unblock(&mut self) {
        self.blocked.take().inspect(Thread::unpark);
    }

    fn failure(&self) -> Option<Failure> {
        Some(self.end.as_ref()?.as_ref().err()?.clone().into())
    }

    fn take(&mut self, max_rows: usize) -> Page {
        let mut page = Page { first_row: self.next_row, batches: Vec::new() };
        // One batch of long values can be larger than the message that a client accepts.
        let unread_rows: usize = self.unread.iter().map(|rows| rows.len).sum();
        let mut wanted =
            max_rows.min((unread_rows * BUFFER_BYTES / self.unread_buffer.bytes().max(1)).max(1));
        while wanted > 0
            && let Some(mut rows) = self.unread.pop_front()
        {
            if rows.len > wanted {
                self.unread.push_front(slice(&rows, wanted, rows.len - wanted));
                rows = slice(&rows, 0, wanted);
            }
            wanted -= rows.len;
            self.next_row += rows.len as u64;
            page.batches.push(rows);
        }
        let bytes = page.batches.iter().map(wire_bytes).sum();
        let unread_bytes = self.unread_buffer.bytes().saturating_sub(bytes);
        self.unread_buffer.set(if self.unread.is_empty() { 0 } else { unread_bytes });
        if let Some(read) = &mut self.read {
            read.extend(page.batches.iter().cloned());
            self.read_buffer.set(self.read_buffer.bytes() + bytes);
        }
        if self.read_buffer.is_full() {
            self.read = None;
            self.read_buffer.set(0);
        }
        page
    }
}

fn slice(rows: &Rows, start: usize, len: usize) -> Rows {
    Rows { columns: rows.columns.iter().map(|column| column.slice(start, len)).collect(), len }
}

/// About what the rows take once encoded. Arrow's own figure would count a shared dictionary for
/// every batch.
fn wire_bytes(rows: &Rows) -> usize {
    let variable_bytes = rows.columns.iter().map(|column| match column.layout() {
        Layout::Bytes => column.bytes().lengths().map(|len| len as usize).sum(),
        Layout::Nested => 256 * rows.len,
        _ => 0,
    });
    16 * rows.len * rows.columns.len() + variable_bytes.sum::<usize>()
}

#[cfg(test)]
mod tests {
    use llap_core::array::{from_values, longs};
    use llap_core::{DataType, Error, Value};

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(60);
    const BATCH_ROWS: i64 = 100_000;

    fn operation() -> Operation {
        Operation::new(
            Some(vec![Field::new("n", DataType::BigInt)]),
            "",
            TimeZone::UTC,
            &Buffers::new(llap_exec::MemoryPool::new(1 << 30), usize::MAX),
        )
    }

    /// Pushes consecutive numbers as a statement would, then ends with `end`.
    fn produce(operation: &Operation, batches: i64, end: Result<Option<u64>>) {
        let pushed = (0..batches).try_for_each(|batch| {
            let values = (batch * BATCH_ROWS..(batch + 1) * BATCH_ROWS).collect();
            operation.push(Rows { columns: vec![longs(values, None)], len: BATCH_ROWS as usize })
        });
        operation.end(pushed.and(end));
    }

    fn fetch(operation: &Operation, max_rows: usize) -> Result<Vec<i64>, Failure> {
        let page = operation.fetch(max_rows, PATIENCE)?.unwrap();
        Ok(page.batches.iter().flat_map(|rows| rows.columns[0].longs().values().to_vec()).collect())
    }

    #[test]
    fn a_large_result_streams_through_a_bounded_buffer() {
        let operation = operation();
        thread::scope(|scope| {
            scope.spawn(|| produce(&operation, 30, Ok(None)));
            assert_eq!(operation.status(PATIENCE).state, state::FINISHED);
            assert!(operation.progress.lock().end.is_none());
            let pages = std::iter::repeat_with(|| fetch(&operation, 77_777).unwrap());
            assert!(pages.take_while(|page| !page.is_empty()).flatten().eq(0..30 * BATCH_ROWS));
        });
        assert!(operation.rewind().unwrap_err().message.contains("too large"));
    }

    #[test]
    fn a_small_result_can_be_fetched_again() {
        let operation = operation();
        produce(&operation, 1, Ok(None));
        assert_eq!(fetch(&operation, 2).unwrap(), [0, 1]);
        assert_eq!(fetch(&operation, 1).unwrap(), [2]);
        operation.rewind().unwrap();
        assert_eq!(fetch(&operation, 4).unwrap(), [0, 1, 2, 3]);
    }

    #[test]
    fn long_values_make_short_pages() {
        let operation = operation();
        let values = vec![Value::Bytes(vec![0; 1 << 20].into()); 40];
        operation.push(Rows { columns: vec![from_values(&DataType::Binary, &values)], len: 40 }).unwrap();
        operation.end(Ok(None));
        let page_rows =
            || operation.fetch(1000, PATIENCE).unwrap().unwrap().batches.first().map(|rows| rows.len);
        assert_eq!(std::iter::from_fn(page_rows).collect::<Vec<_>>(), [15, 15, 10]);
    }

    #[test]
    fn a_late_failure_never_looks_like_the_end_of_the_result() {
        let operation = operation();
        thread::scope(|scope| {
            scope.spawn(|| produce(&operation, 30, Err(Error::new(Code::CorruptFile, "bad stripe"))));
            loop {
                match fetch(&operation, 100_000) {
                    Ok(page) => assert!(!page.is_empty()),
                    Err(failure) => break assert!(failure.message.ends_with("bad stripe")),
                }
            }
        });
    }

    #[test]
    fn cancelling_frees_a_blocked_statement() {
        let operation = operation();
        thread::scope(|scope| {
            scope.spawn(|| produce(&operation, 30, Ok(None)));
            operation.status(PATIENCE);
            operation.cancel();
        });
        assert_eq!(operation.status(PATIENCE).state, state::CANCELED);
    }
}
