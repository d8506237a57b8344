//! What each node of a plan did: rows, time and cache hits.
//!
//! Fused operators share a call stack, so each thread keeps a stopwatch, and whenever a batch passes
//! from one operator to another, the time since the last such moment goes to the one that it leaves.

use std::cell::Cell;
use std::fmt::Write;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use foldhash::HashMap;
use llap_plan::{Plan, Query, walk};
use llap_vector::ScanCounters;
use parking_lot::Mutex;

thread_local! {
    static LAP_START: Cell<Instant> = Cell::new(Instant::now());
}

/// Nodes are known by their address, so it describes a query only while that query is not moved.
/// Clones are the same profile, and may be read while the query runs.
#[derive(Clone, Default)]
pub struct Profile {
    nodes: Arc<HashMap<usize, Metrics>>,
    /// The time spent in the caller's hands.
    pub(crate) output: Arc<Metrics>,
}

/// What one node has done so far.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Measures {
    pub has_run: bool,
    pub rows: u64,
    /// Summed over the workers.
    pub nanoseconds: u64,
    pub spilled_bytes: u64,
    pub scan: Option<ScanCounters>,
    /// The part of its table that a scan has read, from 0 to 1.
    pub part_scanned: f32,
    pub notes: Vec<String>,
    /// They mean nothing to another process.
    #[serde(skip)]
    pub began: Option<Instant>,
    #[serde(skip)]
    pub ended: Option<Instant>,
}

#[derive(Default)]
pub(crate) struct Metrics {
    pub began: OnceLock<Instant>,
    pub ended: Mutex<Option<Instant>>,
    /// The bits of an `f32`.
    pub part_scanned: AtomicU32,
    pub has_run: AtomicBool,
    pub rows: AtomicU64,
    pub spilled_bytes: AtomicU64,
    nanoseconds: AtomicU64,
    pub scan: Mutex<Option<ScanCounters>>,
    notes: Mutex<Vec<String>>,
}

impl Profile {
    pub fn new(query: &Query) -> Self {
        let mut nodes = HashMap::default();
        let mut pending: Vec<&Plan> = query.plans().collect();
        while let Some(plan) = pending.pop() {
            nodes.insert(std::ptr::from_ref(plan).addr(), Metrics::default());
            pending.extend(&plan.inputs);
        }
        Self { nodes: Arc::new(nodes), output: Arc::default() }
    }

    pub(crate) fn describes(&self, query: &Query) -> bool {
        self.nodes.contains_key(&std::ptr::from_ref(&query.root).addr())
    }

    /// For each node, parents first, of the query's root and then of its shared plans.
    pub fn measures(&self, query: &Query) -> Vec<Measures> {
        let mut all = Vec::new();
        for plan in [&query.root].into_iter().chain(&query.shared) {
            walk::nodes(plan, &mut |plan| all.push(self.of(plan).read()));
        }
        all
    }

    pub fn spilled_bytes(&self) -> u64 {
        self.nodes.values().map(|metrics| metrics.spilled_bytes.load(Ordering::Relaxed)).sum()
    }

    pub(crate) fn of(&self, plan: &Plan) -> &Metrics {
        &self.nodes[&std::ptr::from_ref(plan).addr()]
    }

    /// What `EXPLAIN ANALYZE` adds to the node's line. Its time is summed over the workers.
    pub fn describe(&self, plan: &Plan) -> Option<String> {
        let metrics = self.nodes.get(&std::ptr::from_ref(plan).addr())?;
        if !metrics.has_run.load(Ordering::Relaxed) {
            return Some("not run".to_owned());
        }
        let milliseconds = metrics.nanoseconds.load(Ordering::Relaxed) as f64 / 1e6;
        let mut text =
            format!("actual rows={}, time={milliseconds:.2} ms", metrics.rows.load(Ordering::Relaxed));
        if let Some(scan) = *metrics.scan.lock() {
            let _ = write!(text, ", cache hits={}, misses={}", scan.cache_hits, scan.cache_misses);
            let extras = [("bytes read", scan.bytes_read), ("parts skipped", scan.parts_skipped)];
            text.extend(
                extras
                    .iter()
                    .filter(|(_, count)| *count > 0)
                    .map(|(name, count)| format!(", {name}={count}")),
            );
        }
        if let bytes @ 1.. = metrics.spilled_bytes.load(Ordering::Relaxed) {
            let _ = write!(text, ", spilled bytes={bytes}");
        }
        text.extend(metrics.notes.lock().iter().map(|note| format!(", {note}")));
        Some(text)
    }

    pub fn scan_counters(&self) -> ScanCounters {
        let scans = self.nodes.values().filter_map(|metrics| *metrics.scan.lock());
        scans.fold(ScanCounters::default(), |total, scan| ScanCounters {
            cache_hits: total.cache_hits + scan.cache_hits,
            cache_misses: total.cache_misses + scan.cache_misses,
            bytes_read: total.bytes_read + scan.bytes_read,
            parts_skipped: total.parts_skipped + scan.parts_skipped,
        })
    }
}

impl Metrics {
    /// Starts this thread's stopwatch anew.
    pub fn start_lap() {
        LAP_START.set(Instant::now());
    }

    /// Takes the time on this thread's stopwatch, and starts it anew.
    pub fn take_lap(&self) {
        let now = Instant::now();
        self.nanoseconds.fetch_add((now - LAP_START.replace(now)).as_nanos() as u64, Ordering::Relaxed);
    }

    /// When this thread's stopwatch was last started.
    pub fn lap_start() -> Instant {
        LAP_START.get()
    }

    fn read(&self) -> Measures {
        Measures {
            has_run: self.has_run.load(Ordering::Relaxed),
            rows: self.rows.load(Ordering::Relaxed),
            nanoseconds: self.nanoseconds.load(Ordering::Relaxed),
            spilled_bytes: self.spilled_bytes.load(Ordering::Relaxed),
            scan: *self.scan.lock(),
            part_scanned: f32::from_bits(self.part_scanned.load(Ordering::Relaxed)),
            notes: self.notes.lock().clone(),
            began: self.began.get().copied(),
            ended: *self.ended.lock(),
        }
    }

    pub fn note(&self, note: impl Into<String>) {
        self.notes.lock().push(note.into());
    }
}
