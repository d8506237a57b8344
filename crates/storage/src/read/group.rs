//! Cuts a table's files into groups: each large file alone, and runs of small ones together.
//!
//! Whether a run ends after a file depends on that file, not on its place in the table. So a new file
//! changes the run that it falls into, and the others keep their identity and their cached columns.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use llap_core::Result;
use llap_formats::{ByteSource, FileReader, Format, Schema, open_in_partition};

use super::derived::Origins;
use super::file::{DataFile, new_id};
use super::lasting::Identity;
use crate::statistics::{fingerprint, mix};

const LARGE_FILE_BYTES: u64 = 4 << 20;
const MEAN_RUN_BYTES: u64 = 8 << 20;
const MOST_RUN_BYTES: u64 = 2 * MEAN_RUN_BYTES;
/// What a file counts for at least, since opening it costs something too.
const LEAST_FILE_BYTES: u64 = 8 << 10;

/// In place of the partition of a file that has left the table, while its group lives on.
pub(super) const GONE: u32 = u32::MAX;

pub(super) struct Group {
    /// Never reused, so it stands for these versions of these files, read in this way.
    pub id: u64,
    pub table_id: u64,
    pub reading: Arc<Reading>,
    pub files: Vec<Arc<DataFile>>,
    pub bytes: u64,
    /// For each file, what bucket pruning has learned of it.
    pub bucket_verdicts: Vec<AtomicU64>,
    /// What the disk cache knows it by.
    pub identity: OnceLock<Option<Identity>>,
    is_retired: AtomicBool,
}

/// All that decides how files are decoded. Groups compare it by address.
pub(super) struct Reading {
    /// The SerDe and the input format.
    pub classes: [String; 2],
    /// Whether the table is a full transactional one.
    pub has_events: bool,
    pub format: &'static dyn Format,
    pub schema: Arc<Schema>,
    /// The partition's columns, if they are not the table's.
    pub own_columns: Option<Arc<[llap_core::ColumnDefinition]>>,
    /// Of all the above, for the disk cache.
    pub digest: OnceLock<[u8; 32]>,
}

/// A group in one snapshot.
#[derive(Clone)]
pub(super) struct PlacedGroup {
    pub group: Arc<Group>,
    /// The partition of each file, or [`GONE`].
    pub partitions: Vec<u32>,
    /// Present in a full transactional table, and in a Delta table.
    pub origins: Option<Arc<Origins>>,
}

#[derive(Clone, Copy)]
pub(super) struct PlacedFile<'a> {
    pub file: &'a Arc<DataFile>,
    pub reading: &'a Arc<Reading>,
    pub partition: u32,
}

impl Reading {
    pub fn open(&self, source: &dyn ByteSource) -> Result<Arc<dyn FileReader>> {
        open_in_partition(self.format, source, &self.schema, self.own_columns.as_deref()).map(Arc::from)
    }
}

impl PlacedGroup {
    /// Each file that is in the table, with its partition.
    pub fn files(&self) -> impl Iterator<Item = (usize, usize)> {
        let files = self.partitions.iter().enumerate().filter(|(_, partition)| **partition != GONE);
        files.map(|(file, partition)| (file, *partition as usize))
    }

    /// The id of the mask of its live rows, unless all are.
    pub fn mask(&self) -> Option<u64> {
        self.origins.as_ref()?.mask
    }
}

impl Group {
    pub fn new(table_id: u64, reading: &Arc<Reading>, files: Vec<Arc<DataFile>>) -> Self {
        Self {
            id: new_id(),
            table_id,
            reading: reading.clone(),
            bytes: files.iter().map(|file| file.size()).sum(),
            bucket_verdicts: files.iter().map(|_| AtomicU64::new(0)).collect(),
            files,
            identity: OnceLock::new(),
            is_retired: AtomicBool::new(false),
        }
    }

    pub fn is_large(&self) -> bool {
        self.files[0].size() >= LARGE_FILE_BYTES
    }

    /// No new query will want the group, so what older ones still load of it is not cached.
    pub fn retire(&self) {
        self.is_retired.store(true, Ordering::Relaxed);
    }

    pub fn is_retired(&self) -> bool {
        self.is_retired.load(Ordering::Relaxed)
    }

    fn consists_of(&self, run: &[PlacedFile]) -> bool {
        Arc::ptr_eq(&self.reading, run[0].reading)
            && self.files.iter().map(|file| file.id).eq(run.iter().map(|placed| placed.file.id))
    }
}

/// Reuses each of the `old` groups that is unchanged.
pub(super) fn group_files(table_id: u64, files: &[PlacedFile], old: &[PlacedGroup]) -> Vec<PlacedGroup> {
    let old: HashMap<_, _> = old.iter().map(|placed| (placed.group.files[0].id, &placed.group)).collect();
    let place = |run: &[PlacedFile]| {
        let unchanged = old.get(&run[0].file.id).filter(|group| group.consists_of(run));
        let group = unchanged.map(|group| Arc::clone(group)).unwrap_or_else(|| {
            Arc::new(Group::new(
                table_id,
                run[0].reading,
                run.iter().map(|placed| placed.file.clone()).collect(),
            ))
        });
        PlacedGroup { group, partitions: run.iter().map(|placed| placed.partition).collect(), origins: None }
    };
    let mut run_bytes = 0;
    let continues = |last: &PlacedFile, next: &PlacedFile| {
        let weight = last.file.size().max(LEAST_FILE_BYTES);
        let draw =
            mix(fingerprint(last.file.location.path().as_os_str().as_encoded_bytes())) % MEAN_RUN_BYTES;
        run_bytes += weight;
        let continues = draw >= weight
            && run_bytes < MOST_RUN_BYTES
            && (last.partition == next.partition || !super::remote::ends_block_after(last.file))
            && last.file.size().max(next.file.size()) < LARGE_FILE_BYTES
            && Arc::ptr_eq(last.reading, next.reading);
        run_bytes = if continues { run_bytes } else { 0 };
        continues
    };
    files.chunk_by(continues).map(place).collect()
}
