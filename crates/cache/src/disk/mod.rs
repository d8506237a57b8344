//! Values on local disk, which outlast the process.
//!
//! Each value lies on a [`Shelf`], sealed with that shelf's secret. The seal is its checksum, and lets a
//! whole shelf be removed at once: without the secret, what is left in the blocks is noise.
//!
//! # Invariants
//!
//! - A value that is found is the one that was put under that digest on that shelf.
//! - Nothing here fails. Whatever goes wrong is a miss, and the first such thing is logged.
//! - Putting a value never waits for the disk. If too much is waiting already, it is dropped.

mod blocks;
mod directory;
mod queue;
mod secret;
#[cfg(test)]
mod tests;

use std::fmt::Display;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;

use blocks::Blocks;
use directory::Directory;
use queue::{Job, Queue};
pub use secret::Digest;
use secret::Secret;

/// How long a stop waits for a slow disk.
const STOP_PATIENCE: Duration = Duration::from_secs(10);

pub struct Disk {
    shared: Arc<Shared>,
    secrets: Mutex<HashMap<String, Arc<Secret>>>,
    writer: Option<JoinHandle<()>>,
}

#[derive(Clone, Debug)]
pub struct DiskOptions {
    /// The cache is a directory of its own inside this one.
    pub parent: PathBuf,
    pub capacity_bytes: usize,
    /// The most memory that values may hold while they wait to be written.
    pub queue_bytes: usize,
    /// Names the form of the values. A cache that was made with another starts empty.
    pub format: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct DiskCounters {
    pub capacity_bytes: u64,
    pub hits: u64,
    pub misses: u64,
    pub read_bytes: u64,
    pub written_bytes: u64,
    /// The values that wait to be written.
    pub pending_writes: u64,
    /// Those that were not, because the disk lagged or had failed.
    pub dropped_writes: u64,
    pub errors: u64,
}

/// The values of one owner, such as a table. Once it is removed, it finds and keeps nothing.
#[derive(Clone)]
pub struct Shelf {
    shared: Arc<Shared>,
    secret: Arc<Secret>,
}

struct Shared {
    blocks: Blocks,
    queue: Queue,
    counters: Mutex<DiskCounters>,
    /// Last, so that it stays locked until the blocks are closed.
    directory: Directory,
}

impl DiskOptions {
    /// What an open cache takes: its queue, its buffers, and an index of values that average 64 KiB.
    pub fn memory_bytes(&self) -> usize {
        self.queue_bytes + blocks::BUFFER_BYTES + self.capacity_bytes / 1024
    }
}

impl Disk {
    /// None, and a line in the log, if the directory cannot be used.
    pub fn open(options: &DiskOptions) -> Option<Self> {
        let parent = options.parent.display();
        Self::try_open(options)
            .inspect_err(|cause| log::warn!("The disk cache in {parent} is off: {cause}"))
            .ok()
    }

    fn try_open(options: &DiskOptions) -> io::Result<Self> {
        let shape = blocks::Shape::of(options.capacity_bytes)?;
        let directory = Directory::lock(&options.parent, &format!("{}, {shape}", options.format))?;
        let (secrets, has_damaged_secret) = Secret::read_all(&directory.secrets())?;
        let is_damaged = has_damaged_secret || directory.was_damaged || shape.is_cut(&directory.blocks())?;
        let shared = Arc::new(Shared {
            blocks: Blocks::open(&directory.blocks(), shape)?,
            queue: Queue::new(options.queue_bytes),
            counters: Mutex::new(DiskCounters { capacity_bytes: shape.bytes() as u64, ..Default::default() }),
            directory,
        });
        let own = shared.clone();
        let writer = std::thread::Builder::new().name("llap-disk".into()).spawn(move || own.write_jobs())?;
        if is_damaged {
            shared.report("has damaged files, and keeps what is whole");
        }
        Ok(Self { shared, secrets: Mutex::new(secrets), writer: Some(writer) })
    }

    pub fn shelf(&self, name: &str) -> Option<Shelf> {
        let mut secrets = self.secrets.lock();
        if !secrets.contains_key(name) {
            secrets.insert(name.to_owned(), Arc::new(Secret::new(name).ok()?));
        }
        Some(Shelf { shared: self.shared.clone(), secret: secrets[name].clone() })
    }

    pub fn shelf_names(&self) -> Vec<String> {
        self.secrets.lock().keys().cloned().collect()
    }

    /// Makes all that is on a shelf unreadable. Its space is reused in its turn.
    pub fn remove(&self, name: &str) {
        let secret = self.secrets.lock().remove(name);
        if let Some(Err(cause)) = secret.map(|secret| secret.destroy(&self.shared.directory.secrets())) {
            self.shared.report(format_args!("cannot remove what it holds of {name}: {cause}"));
        }
    }

    pub fn purge(&self) {
        self.shelf_names().iter().for_each(|name| self.remove(name));
    }

    /// Waits a limited time until all that has been put is written, and says whether it is.
    pub fn flush(&self) -> bool {
        self.shared.queue.wait_for(self.shared.queue.mark(), STOP_PATIENCE)
    }

    pub fn counters(&self) -> DiskCounters {
        DiskCounters { pending_writes: self.shared.queue.pending(), ..*self.shared.counters.lock() }
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        self.shared.queue.close();
        if self.flush() {
            self.writer.take().map(JoinHandle::join);
        }
    }
}

impl Shelf {
    /// Whether [`Self::get`] is likely to find it. This reads nothing.
    pub fn contains(&self, digest: Digest) -> bool {
        !self.secret.is_destroyed() && self.shared.blocks.contains(self.secret.address(digest))
    }

    pub fn get<T>(&self, digest: Digest, decode: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
        let read = || {
            if self.secret.is_destroyed() {
                return Ok(None);
            }
            let Some(mut sealed) = self.shared.blocks.read(self.secret.address(digest))? else {
                return Ok(None);
            };
            let value = self.secret.open(digest, &mut sealed).and_then(decode).ok_or_else(blocks::damaged)?;
            io::Result::Ok(Some((value, sealed.len() as u64)))
        };
        let found = read()
            .inspect_err(|cause| self.shared.report(format_args!("skips what it cannot read: {cause}")));
        let mut counters = self.shared.counters.lock();
        let Ok(Some((value, bytes))) = found else {
            counters.misses += 1;
            return None;
        };
        counters.hits += 1;
        counters.read_bytes += bytes;
        Some(value)
    }

    /// `encode` runs on another thread and holds `bytes` until then. It appends the value, or gives None.
    /// A value that `is_wanted_surely` is queued beyond the limit, so its caller must [`Self::flush`] often.
    pub fn put(
        &self,
        digest: Digest,
        (bytes, is_wanted_surely): (usize, bool),
        encode: impl FnOnce(&mut Vec<u8>) -> Option<()> + Send + 'static,
    ) {
        let job = Job { secret: self.secret.clone(), digest, bytes, encode: Box::new(encode) };
        if !self.shared.queue.push(job, is_wanted_surely) {
            self.shared.counters.lock().dropped_writes += 1;
        }
    }

    /// Waits until all that has been put is written, or until `check` fails.
    pub fn flush<E>(&self, check: impl Fn() -> Result<(), E>) -> Result<(), E> {
        let mark = self.shared.queue.mark();
        while !self.shared.queue.wait_for(mark, Duration::from_millis(20)) {
            check()?;
        }
        Ok(())
    }
}

impl Shared {
    /// After a failed write foyer may have lost track of blocks, so there is no second try.
    fn write_jobs(&self) {
        while let Some(jobs) = self.queue.take(blocks::BATCH_BYTES) {
            let (count, bytes) = (jobs.len() as u64, jobs.iter().map(Job::weight).sum());
            match self.write(jobs) {
                Ok(written) => self.counters.lock().written_bytes += written,
                Err(cause) => {
                    self.report(format_args!("takes no more data until a restart: {cause}"));
                    self.counters.lock().dropped_writes += count + self.queue.abandon();
                }
            }
            self.queue.finish(count, bytes);
        }
    }

    fn write(&self, jobs: Vec<Job>) -> io::Result<u64> {
        let (mut batch, mut written) = (self.blocks.batch(), 0);
        for Job { secret, digest, encode, .. } in jobs {
            if secret.save(&self.directory.secrets())?
                && let Some(sealed) = secret.seal(digest, encode)
            {
                written += batch.write(secret.address(digest), &sealed)?;
            }
        }
        batch.flush().map(|()| written)
    }

    fn report(&self, problem: impl Display) {
        let mut counters = self.counters.lock();
        counters.errors += 1;
        if counters.errors == 1 {
            log::warn!("The disk cache in {} {problem}", self.directory.root.display());
        }
    }
}
