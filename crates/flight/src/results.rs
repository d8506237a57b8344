//! The results that have tickets out, and how far each has been read.
//!
//! A result stays while somebody reads it or may yet. Once it has left, nothing of it is held: its
//! statement has been cancelled if it had not ended, and so has every read.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use llap_core::{Cancellation, Code, Error, Result};
use llap_session::Parts;
use llap_workload::Request;
use parking_lot::{Condvar, Mutex};

use crate::pipe::{Format, POLL, Tap};
use crate::sessions::Key;

/// Each may hold a thread and a few megabytes.
const MOST_FOR_A_USER: usize = 256;
/// How long a part whose read broke off can be tried again. Most such reads come from a client that
/// wanted only the first rows, and its snapshot should not outstay it.
const RETRY_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Results(Mutex<HashMap<u128, Arc<OpenResult>>>);

pub struct OpenResult {
    pub id: u128,
    pub terms: Terms,
    pub source: Source,
    /// The statement's.
    cancellation: Cancellation,
    progress: Mutex<Progress>,
    changed: Condvar,
}

/// What is known of a result before its statement runs.
#[derive(Clone)]
pub struct Terms {
    pub user: String,
    pub session: Key,
    pub format: Format,
    pub request: Request,
    pub lifetime: Duration,
    pub is_reusable: bool,
}

pub enum Source {
    /// Each endpoint takes whichever rows come next, so none can be read twice.
    Stream(Tap),
    Parts(Arc<Parts>),
}

struct Progress {
    opened: Instant,
    endpoints: Vec<Endpoint>,
    reads: HashMap<u64, Cancellation>,
    next_read: u64,
    last_active: Instant,
    is_closed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Endpoint {
    Unread,
    /// With no read under way, it has broken off.
    Begun,
    Read,
}

/// One attempt at an endpoint. Dropping it unfinished cancels it.
pub struct Read {
    pub result: Arc<OpenResult>,
    pub part: usize,
    pub cancellation: Cancellation,
    number: u64,
    results: Arc<Results>,
}

impl Results {
    pub fn open(
        &self,
        terms: Terms,
        source: Source,
        endpoints: usize,
        cancellation: &Cancellation,
    ) -> Result<Arc<OpenResult>> {
        let mut all = self.0.lock();
        if all.values().filter(|other| other.terms.user == terms.user).count() >= MOST_FOR_A_USER {
            let message = format!("{} has {MOST_FOR_A_USER} results open already", terms.user);
            return Err(Error::new(Code::Busy, message).with_hint("Read or cancel them".to_owned()));
        }
        let (id, now) = (uuid::Uuid::new_v4().as_u128(), Instant::now());
        let progress = Mutex::new(Progress {
            opened: now,
            endpoints: vec![Endpoint::Unread; endpoints],
            reads: HashMap::new(),
            next_read: 0,
            last_active: now,
            is_closed: false,
        });
        let cancellation = cancellation.clone();
        let result =
            Arc::new(OpenResult { id, terms, source, cancellation, progress, changed: Condvar::new() });
        all.insert(id, result.clone());
        Ok(result)
    }

    pub fn begin(self: &Arc<Self>, id: u128, part: usize) -> Result<Read> {
        let gone = || Error::new(Code::Execution, "The ticket's result has been read, cancelled or closed");
        let result = self.0.lock().get(&id).cloned().ok_or_else(gone)?;
        let mut progress = result.progress.lock();
        let state = progress.endpoints.get(part).copied().filter(|_| !progress.is_closed).ok_or_else(gone)?;
        match (state, &result.source) {
            (Endpoint::Unread, _) => progress.endpoints[part] = Endpoint::Begun,
            (_, Source::Stream(_)) => return Err(gone()),
            (_, Source::Parts(_)) if progress.reads.len() >= 4 * progress.endpoints.len() => {
                return Err(Error::new(Code::Busy, "The result has too many readers at once"));
            }
            (_, Source::Parts(_)) => {}
        }
        let (number, cancellation) = (progress.next_read, Cancellation::default());
        progress.next_read += 1;
        progress.reads.insert(number, cancellation.clone());
        drop(progress);
        Ok(Read { result, part, cancellation, number, results: self.clone() })
    }

    /// Returns whether it was open.
    pub fn close(&self, id: u128) -> bool {
        let removed = self.0.lock().remove(&id);
        removed.inspect(|result| result.stop()).is_some()
    }

    pub fn close_where(&self, is_closing: impl Fn(&OpenResult) -> bool) {
        let removed: Vec<_> = self.0.lock().extract_if(|_, result| is_closing(result)).collect();
        removed.iter().for_each(|(_, result)| result.stop());
    }

    /// Whether any is being read, or was within the last `pause`.
    pub fn are_busy(&self, pause: Duration) -> bool {
        self.0.lock().values().any(|result| {
            let progress = result.progress.lock();
            !progress.reads.is_empty() || progress.last_active.elapsed() < pause
        })
    }
}

impl OpenResult {
    /// Whether nobody reads it, nor is expected to.
    pub fn is_over(&self, now: Instant) -> bool {
        let progress = self.progress.lock();
        let is_given_up =
            progress.endpoints.contains(&Endpoint::Begun) && now - progress.last_active >= RETRY_PATIENCE;
        let is_used_up = !self.is_reusable() && (progress.is_read() || is_given_up);
        progress.reads.is_empty() && (is_used_up || now - progress.opened >= self.terms.lifetime)
    }

    /// Blocks until it is closed, or its statement is cancelled. That is an error unless all has been read.
    pub fn wait(&self) -> Result<()> {
        let mut progress = self.progress.lock();
        while !self.cancellation.is_cancelled() {
            self.changed.wait_for(&mut progress, POLL);
        }
        if progress.is_read() { Ok(()) } else { self.cancellation.check() }
    }

    fn is_reusable(&self) -> bool {
        self.terms.is_reusable && matches!(self.source, Source::Parts(_))
    }

    fn stop(&self) {
        let mut progress = self.progress.lock();
        progress.is_closed = true;
        progress.reads.values().for_each(Cancellation::cancel);
        self.cancellation.cancel();
        self.changed.notify_all();
    }
}

impl Progress {
    fn is_read(&self) -> bool {
        self.endpoints.iter().all(|endpoint| *endpoint == Endpoint::Read)
    }
}

impl Read {
    pub fn finish(self) {
        self.result.progress.lock().endpoints[self.part] = Endpoint::Read;
    }
}

impl Drop for Read {
    fn drop(&mut self) {
        self.cancellation.cancel();
        let mut progress = self.result.progress.lock();
        progress.reads.remove(&self.number);
        progress.last_active = Instant::now();
        let has_lost_rows = matches!(self.result.source, Source::Stream(_))
            && progress.endpoints[self.part] != Endpoint::Read;
        drop(progress);
        if has_lost_rows || self.result.is_over(Instant::now()) {
            self.results.close(self.result.id);
        }
    }
}
