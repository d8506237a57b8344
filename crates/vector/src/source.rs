//! The contract between storage, which loads a table's columns, and the executor, which scans them.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use llap_core::{Cancellation, ColumnRange, Result, Value};

use crate::Chunk;

/// A table's files at one moment. It reads the same rows for as long as it lives.
pub trait TableSource: Send + Sync {
    /// One for a table without partition columns.
    fn partition_count(&self) -> usize;

    /// For each partition column, its value in each partition.
    fn partition_values(&self) -> &[ArrayRef];

    /// Two sources with one version have the same rows. Absent if that cannot be known without a scan.
    fn version(&self) -> Option<u64> {
        None
    }

    /// Starts to load. Dropping the stream stops the loads that no other query waits for.
    fn scan(&self, request: ScanRequest) -> Result<Box<dyn SegmentStream>>;

    /// What a scan of these partitions, or of all, would find in a column of `Table::all_columns`, if
    /// the metadata of every file proves it.
    fn extremes(
        &self,
        _column: usize,
        _partitions: Option<&BooleanBuffer>,
        _cancellation: &Cancellation,
    ) -> Option<Extremes> {
        None
    }
}

/// The least and the greatest value are NULL if no row has a value.
#[derive(Clone, Debug, PartialEq)]
pub struct Extremes {
    pub rows: u64,
    pub min: Value,
    pub max: Value,
}

pub struct ScanRequest {
    /// Indexes of data columns and virtual columns, each once. None, if only the number of rows matters.
    pub columns: Vec<usize>,
    /// The partitions to read; all of them if absent. No file of another one is opened.
    pub partitions: Option<BooleanBuffer>,
    /// Rows outside any of these may be left out. The caller still filters.
    pub ranges: Vec<ColumnRange>,
    /// The caller may stop early, so loading should run ahead only as far as it has already read.
    pub is_limited: bool,
    pub cancellation: Cancellation,
}

/// Gives segments in the order of partitions, files and rows, but a transactional table's newer files
/// may come later. One thread calls it at a time.
pub trait SegmentStream: Send {
    /// Blocks until the next segment is loaded, or the query is cancelled.
    fn next(&mut self) -> Result<Option<Segment>>;

    fn counters(&self) -> ScanCounters;

    /// About what part of its segments it has given, from 0 to 1. It stays 0 if that is not known.
    fn part_given(&self) -> f32 {
        0.0
    }
}

/// The requested columns of one large stripe, or of many small files.
pub struct Segment {
    pub columns: Vec<Arc<Chunk>>,
    /// The rows to read, in as few runs as possible. The chunks may hold other rows too.
    pub runs: Vec<Run>,
}

/// Rows that are adjacent in every chunk of a segment.
pub struct Run {
    /// Where the run starts in each chunk.
    pub starts: Vec<u32>,
    /// Whose rows they are, in order: the index of a partition and a count.
    pub partitions: Vec<(u32, u32)>,
    /// A bit for each row, unset if the row is deleted. Without it, none is.
    pub live: Option<BooleanBuffer>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct ScanCounters {
    /// Column chunks that were found in the cache.
    pub cache_hits: u64,
    pub cache_misses: u64,
    /// Bytes that came from files.
    pub bytes_read: u64,
    /// Row groups and small files that statistics or Bloom filters ruled out.
    pub parts_skipped: u64,
}

impl std::ops::AddAssign for ScanCounters {
    fn add_assign(&mut self, more: Self) {
        self.cache_hits += more.cache_hits;
        self.cache_misses += more.cache_misses;
        self.bytes_read += more.bytes_read;
        self.parts_skipped += more.parts_skipped;
    }
}
