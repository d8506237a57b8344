//! Columns in forms that can be scanned as they are, and vectors that decode them late.
//!
//! A [`Chunk`] is an encoded column. A [`Vector`] is a chunk and a list of positions in it, so a
//! filter or a join moves row numbers, and a value is decoded only where it is used.

mod batch;
mod chunk;
mod encode;
mod interner;
mod packed;
mod simd;
mod source;
mod stored;
mod vector;

pub use batch::Batch;
pub use chunk::Chunk;
pub use encode::concat;
pub use interner::{Interner, Translation};
pub use packed::{CodeTest, Packed};
pub use simd::{PREFETCH_DISTANCE, count_set, keep_set, map, prefetch};
pub use source::{Extremes, Run, ScanCounters, ScanRequest, Segment, SegmentStream, TableSource};
pub use stored::compacted;
pub use vector::{Ids, Positions, Vector};
