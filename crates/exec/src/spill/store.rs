//! Rows that an operator keeps: in memory while its allowance lasts, and after that on disk.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use foldhash::HashSet;
use llap_core::{Layout, Result};
use llap_plan::{Expr, Plan};
use llap_vector::{Batch, Chunk, Positions, Vector};
use parking_lot::Mutex;

use super::file::{Extent, SpillFile};
use crate::memory::Reservation;
use crate::pipeline::{BATCH_ROWS, Demand, Flow, Ordered, Push, Worker, runs_of, split};
use crate::profile::Metrics;
use crate::run::Run;

/// A batch keeps the cache's chunks alive, evicted or not. Past this many, that could be a whole table.
pub(crate) const MOST_LATE_BATCHES: usize = 64;

/// Workers add to it at the same time.
pub(crate) struct Store<'a, 'm> {
    run: &'m Run<'a>,
    pieces: Ordered<Piece>,
    batches: AtomicUsize,
    memory: Reservation<'a>,
    /// The addresses of the chunks that `memory` counts whole. The pieces keep them alive.
    counted: Mutex<HashSet<usize>>,
    has_memory: bool,
    file: OnceLock<Result<Arc<SpillFile>>>,
    metrics: &'m Metrics,
}

/// Rows, in the order in which one thread would have made them.
pub(crate) struct Stored<'a> {
    pub pieces: Vec<Piece>,
    _memory: Option<Reservation<'a>>,
}

#[derive(Clone)]
pub(crate) struct Piece {
    place: Place,
    pub rows: usize,
    /// About what it takes to work on the rows, beyond what is held for them already.
    pub bytes: usize,
}

#[derive(Clone)]
enum Place {
    Memory(Batch),
    Disk(Extent),
}

impl<'a, 'm> Store<'a, 'm> {
    /// What it spills is counted in `metrics`.
    pub fn new(run: &'m Run<'a>, metrics: &'m Metrics) -> Self {
        Self {
            run,
            pieces: Ordered::new(),
            batches: AtomicUsize::new(0),
            memory: run.context.memory.reserve("intermediate rows"),
            counted: Mutex::default(),
            has_memory: true,
            file: OnceLock::new(),
            metrics,
        }
    }

    /// One for an operator whose memory is used up.
    pub fn on_disk(run: &'m Run<'a>, metrics: &'m Metrics) -> Self {
        Self { has_memory: false, ..Self::new(run, metrics) }
    }

    pub fn add(&self, worker: &Worker, mut batch: Batch) -> Result<()> {
        if self.has_memory && self.run.should_detach(self.batches.fetch_add(1, Ordering::Relaxed)) {
            batch = batch.detached();
        }
        let piece = if self.has_memory && self.try_to_hold(&batch) {
            Piece { rows: batch.len, bytes: batch.decoded_bytes(), place: Place::Memory(batch) }
        } else {
            self.run.has_spilled.store(true, Ordering::Relaxed);
            let file = self.file.get_or_init(|| SpillFile::create(&self.memory.pool.budget.spill_directory));
            Piece::spilled(&batch, file.as_ref().map_err(Clone::clone)?, self.metrics)?
        };
        self.pieces.add(worker, piece);
        Ok(())
    }

    /// Rows that a filter or a join picked from a computed column keep all of that column alive.
    fn try_to_hold(&self, batch: &Batch) -> bool {
        let is_picked = |column: &&Vector| matches!((&*column.chunk, &column.positions), (Chunk::Plain(array), Positions::Ids { .. }) if array.len() <= BATCH_ROWS);
        let address = |column: &Vector| Arc::as_ptr(&column.chunk).addr();
        let whole_bytes = |column: &Vector| {
            let whole = column.at(Positions::Range { start: 0, len: column.chunk.len() });
            if column.chunk.layout() == Layout::Bytes { whole.memory_bytes() } else { whole.decoded_bytes() }
        };
        let (picked, bytes) = (batch.columns.iter().filter(is_picked), batch.memory_bytes());
        let mut counted = self.counted.lock();
        let new = picked.clone().filter(|column| !counted.contains(&address(column)));
        let fits = self.memory.try_grow(bytes + new.map(whole_bytes).sum::<usize>());
        counted.extend(picked.filter(|_| fits).map(address));
        fits
    }

    pub fn has_spilled(&self) -> bool {
        self.file.get().is_some()
    }

    pub fn finish(self) -> Stored<'a> {
        Stored { pieces: self.pieces.take(), _memory: Some(self.memory) }
    }

    /// The rows so far, for a consumer that drops them before more come.
    pub fn take(&self) -> Vec<Piece> {
        self.memory.set(0);
        self.batches.store(0, Ordering::Relaxed);
        self.counted.lock().clear();
        self.pieces.take()
    }
}

impl Piece {
    /// What an operator needs that spends `row_bytes` on each row, besides its values.
    pub fn working_bytes(&self, row_bytes: usize) -> usize {
        self.bytes + self.rows * row_bytes
    }

    pub(super) fn spilled(batch: &Batch, file: &Arc<SpillFile>, metrics: &Metrics) -> Result<Self> {
        let extent = file.append(batch)?;
        metrics.spilled_bytes.fetch_add(extent.len as u64, Ordering::Relaxed);
        Ok(Self { rows: batch.len, bytes: batch.decoded_bytes() + extent.len, place: Place::Disk(extent) })
    }

    pub fn load(&self) -> Result<Batch> {
        match &self.place {
            Place::Memory(batch) => Ok(batch.clone()),
            Place::Disk(extent) => Ok(Batch { columns: extent.read()?, len: self.rows }),
        }
    }

    pub fn into_batch(self) -> Result<Batch> {
        if let Place::Memory(batch) = self.place { Ok(batch) } else { self.load() }
    }
}

impl From<Vec<Piece>> for Stored<'_> {
    fn from(pieces: Vec<Piece>) -> Self {
        Self { pieces, _memory: None }
    }
}

impl Stored<'_> {
    pub fn rows(&self) -> usize {
        self.pieces.iter().map(|piece| piece.rows).sum()
    }

    pub fn working_bytes(&self, row_bytes: usize) -> usize {
        self.pieces.iter().map(|piece| piece.working_bytes(row_bytes)).sum()
    }

    pub fn is_in_memory(&self) -> bool {
        self.pieces.iter().all(|piece| matches!(piece.place, Place::Memory(_)))
    }
}

impl<'a> Run<'a> {
    /// All the values of `exprs` over the plan's rows.
    pub(crate) fn store(&self, plan: &Plan, exprs: &[&Expr], demand: Demand) -> Flow<Stored<'a>> {
        let store = Store::new(self, demand.consumer);
        self.evaluate(plan, exprs, demand, &|worker, batch| Ok(store.add(worker, batch)?))?;
        Ok(store.finish())
    }

    /// The time goes to `metrics`.
    pub(crate) fn load(&self, metrics: &Metrics, stored: &Stored) -> Flow<Vec<Batch>> {
        if stored.is_in_memory() {
            return Ok(stored.pieces.iter().map(Piece::load).collect::<Result<_>>()?);
        }
        self.map(metrics, stored.pieces.len(), stored.rows(), |index| stored.pieces[index].load())
    }

    /// Pushes stored rows through the operators above.
    pub(crate) fn replay_stored(&self, demand: &Demand, stored: &Stored, push: Push) -> Flow {
        self.drive_each(demand, runs_of(&stored.pieces, BATCH_ROWS, |piece| piece.rows), |worker, pieces| {
            pieces
                .iter()
                .try_for_each(|piece| split(&piece.load()?).try_for_each(|batch| push(worker, batch)))
        })
    }
}
