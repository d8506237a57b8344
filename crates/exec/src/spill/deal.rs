//! Deals stored rows into parts on disk.

use std::hash::BuildHasher;
use std::sync::atomic::Ordering;

use arrow_array::{Array, ArrayRef};
use foldhash::fast::FixedState;
use llap_core::array::AsLayout;
use llap_core::{DataType, Layout, Result, Value};
use llap_vector::{Batch, Ids, Vector};

use super::file::SpillFile;
use super::{Piece, Stored};
use crate::keys::{Buckets, mix, serialize};
use crate::memory::Reservation;
use crate::pipeline::{Flow, runs_of};
use crate::profile::Metrics;
use crate::run::Run;

/// More parts at once would make each write too small.
const MOST_PARTS: usize = 64;
/// Rows that this many hashes have not parted share one key.
pub(crate) const MOST_LEVELS: u32 = 4;
/// How much one worker deals at a time.
const RUN_BYTES: std::ops::RangeInclusive<usize> = 256 << 10..=16 << 20;

/// Enough parts that each should fit, with room to spare for uneven ones.
pub(crate) fn part_count(working_bytes: usize, memory: &Reservation) -> usize {
    (working_bytes.saturating_mul(2) / memory.allowance_bytes().max(1)).clamp(2, MOST_PARTS)
}

impl Run<'_> {
    /// `route` gives each row of a batch its part. Rows keep their order within a part.
    pub(crate) fn deal(
        &self,
        metrics: &Metrics,
        stored: Stored,
        types: &[&DataType],
        parts: usize,
        route: &(dyn Fn(&Batch) -> Result<Vec<u32>> + Sync),
    ) -> Flow<Vec<Stored<'static>>> {
        self.has_spilled.store(true, Ordering::Relaxed);
        let memory = self.context.memory.reserve("rows that are being spilled");
        let run_bytes =
            (memory.allowance_bytes() / 4 / self.threads()).clamp(*RUN_BYTES.start(), *RUN_BYTES.end());
        memory.set(4 * self.threads() * run_bytes);
        let file = SpillFile::create(&self.context.memory.budget.spill_directory)?;
        let runs = runs_of(&stored.pieces, run_bytes, |piece| piece.working_bytes(16));
        let dealt = self.map(metrics, runs.len(), stored.rows(), |index| {
            let batches = runs[index].iter().map(Piece::load).collect::<Result<Vec<_>>>()?;
            let batch = Batch::concat(&batches, types)?;
            let buckets = Buckets::new(parts, &route(&batch)?);
            let spill = |part: usize| {
                let rows = batch.take(0..types.len(), &Ids::from(buckets.get(part).to_vec()));
                Ok((part, Piece::spilled(&rows, &file, metrics)?))
            };
            (0..parts).filter(|&part| !buckets.get(part).is_empty()).map(spill).collect::<Result<Vec<_>>>()
        })?;
        let mut pieces = vec![Vec::new(); parts];
        dealt.into_iter().flatten().for_each(|(part, piece)| pieces[part].push(piece));
        Ok(pieces.into_iter().map(Stored::from).collect())
    }
}

/// A part for each of `rows`. Equal keys get the same one in any encoding, and each `level` hashes anew.
pub(crate) fn by_hash(
    keys: &[Vector],
    types: &[&DataType],
    rows: usize,
    level: u32,
    parts: usize,
) -> Vec<u32> {
    let mut hashes = vec![mix(u64::from(level) + 1); rows];
    for (key, data_type) in keys.iter().zip(types) {
        let array = key.to_array();
        let is_nested = data_type.layout() == Layout::Nested;
        add_hashes(&if is_nested { serialize(data_type, &array).to_array() } else { array }, &mut hashes);
    }
    hashes.iter().map(|hash| (((hash >> 32) * parts as u64) >> 32) as u32).collect()
}

fn add_hashes(array: &ArrayRef, hashes: &mut [u64]) {
    fn add(array: &ArrayRef, hashes: &mut [u64], word: impl Fn(usize) -> u64) {
        let nulls = array.nulls();
        for (row, hash) in hashes.iter_mut().enumerate() {
            let word = if nulls.is_some_and(|nulls| nulls.is_null(row)) { u64::MAX } else { word(row) };
            *hash = mix(hash.wrapping_add(word));
        }
    }
    let hasher = FixedState::default();
    match array.layout() {
        Layout::Bool => add(array, hashes, |row| array.bools().value(row).into()),
        Layout::Long => {
            let values = array.longs().values();
            add(array, hashes, |row| values[row] as u64);
        }
        Layout::Double => {
            let values = array.doubles().values();
            add(array, hashes, |row| Value::double_key(values[row]) as u64);
        }
        Layout::Wide => {
            let values = array.wides().values();
            add(array, hashes, |row| hasher.hash_one(values[row]));
        }
        Layout::Bytes | Layout::Nested => {
            let values = array.bytes();
            add(array, hashes, |row| hasher.hash_one(values.value(row)));
        }
    }
}
