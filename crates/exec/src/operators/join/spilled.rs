//! A join whose right input does not fit in memory.
//!
//! Both inputs are dealt into parts by a hash of their keys, and the parts are joined in pairs. Right rows
//! that no hash can part are built into a table a few at a time, and the left rows pass each table.

use llap_core::DataType;
use llap_vector::Batch;
use parking_lot::Mutex;

use super::build::Build;
use super::probe::Probe;
use super::{Shape, drops_unmatched_left, keeps_unmatched_right};
use crate::memory::Reservation;
use crate::pipeline::{Demand, Flow, Push, runs_of, split};
use crate::run::Run;
use crate::spill::{MOST_LEVELS, Piece, Stored, by_hash, part_count};

pub(super) struct SpilledJoin<'a, 'r> {
    pub run: &'a Run<'r>,
    pub shape: &'a Shape<'a>,
    pub memory: &'a Reservation<'a>,
    pub demand: &'a Demand<'a>,
    pub push: Push<'a>,
}

impl SpilledJoin<'_, '_> {
    /// The keys are the last columns of each input.
    pub fn join(&self, left: Stored, right: Stored, level: u32) -> Flow {
        let (shape, kind) = (self.shape, self.shape.join.kind);
        if (right.pieces.is_empty() && drops_unmatched_left(kind))
            || (left.pieces.is_empty() && !keeps_unmatched_right(kind))
        {
            return Ok(());
        }
        let (bytes, rows) = (right.working_bytes(shape.row_bytes()), right.rows());
        if shape.join.keys.is_empty() || level == MOST_LEVELS || bytes <= self.memory.allowance_bytes() {
            return self.in_passes(&left, &right);
        }
        let parts = part_count(bytes, self.memory);
        let rights = self.deal(right, &shape.right_types, level, parts)?;
        let lefts = self.deal(left, &shape.left_types, level, parts)?;
        lefts.into_iter().zip(rights).try_for_each(|(left, right)| {
            // A part that took nearly all the rows has one key that would take them again.
            let is_skewed = parts > 2 && right.rows() * 10 > rows * 9;
            self.join(left, right, if is_skewed { MOST_LEVELS } else { level + 1 })
        })
    }

    fn deal(
        &self,
        rows: Stored,
        types: &[&DataType],
        level: u32,
        parts: usize,
    ) -> Flow<Vec<Stored<'static>>> {
        let first_key = types.len() - self.shape.join.keys.len();
        self.run.deal(self.demand.consumer, rows, types, parts, &|batch| {
            Ok(by_hash(&batch.columns[first_key..], &types[first_key..], batch.len, level, parts))
        })
    }

    fn in_passes(&self, left: &Stored, right: &Stored) -> Flow {
        let Self { run, shape, memory, demand, push } = *self;
        let cost = |piece: &Piece| piece.working_bytes(shape.row_bytes());
        let mut passes = runs_of(&right.pieces, memory.allowance_bytes() + 1, cost);
        passes.resize(passes.len().max(1), &[]);
        // For each batch of each piece of the left input, which rows an earlier pass has matched.
        let matched: Vec<Mutex<Vec<Vec<bool>>>> = left.pieces.iter().map(|_| Mutex::default()).collect();
        let first_key = shape.left_types.len() - shape.join.keys.len();
        for (pass, pieces) in passes.iter().enumerate() {
            let right = Stored::from(pieces.to_vec());
            memory.set(right.working_bytes(shape.row_bytes()) + if pass > 0 { left.rows() } else { 0 });
            let table =
                Build::new(run, shape, right, demand.consumer)?.into_table(run, shape, demand.consumer)?;
            let probe = Probe::new(run, shape, &table);
            run.drive_each(
                demand,
                left.pieces.iter().zip(&matched).collect(),
                |worker, (piece, matched)| {
                    let (batches, mut matched): (Vec<Batch>, _) =
                        (split(&piece.load()?).collect(), matched.lock());
                    matched.resize(batches.len(), Vec::new());
                    batches.into_iter().zip(matched.iter_mut()).try_for_each(|(mut batch, matched)| {
                        let keys = batch.columns.split_off(first_key);
                        probe.push_pairs(worker, &batch, &keys, matched, push)?;
                        if pass + 1 < passes.len() {
                            return Ok(());
                        }
                        probe.push_left(worker, &batch, &std::mem::take(matched), push)
                    })
                },
            )?;
            probe.push_right(run, demand, push)?;
        }
        memory.set(0);
        Ok(())
    }
}
