//! A column chunk's statistics, page index and Bloom filter, reduced to what is certain about its decoded values.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, BooleanArray, Float32Array, Int32Array};
use llap_core::array::{self, AsLayout};
use llap_core::java_time::GREGORIAN_START_DAY;
use llap_core::{ColumnRange, ColumnSummary, DataType, Layout, Value, text};
use parquet::basic::{ConvertedType, SortOrder, Type as Physical};
use parquet::bloom_filter::Sbbf;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescriptor;

use super::pages::{self, Page, PageStatistics};
use super::{Failure, ParquetFile};
use crate::{ByteSource, Index, evolution, stored_index};

/// Those whose Bloom filters are consulted.
const FILTERED_TYPES: [Physical; 3] = [Physical::INT32, Physical::INT64, Physical::BYTE_ARRAY];

pub(crate) struct ChunkIndex {
    summary: ColumnSummary,
    /// The rows of each page. Empty if the chunk has no page index.
    pages: Vec<(Range<usize>, ColumnSummary)>,
    filter: Option<Sbbf>,
    physical: Physical,
    /// Lesser numbers are stored otherwise than they are read.
    first_plain: i64,
}

impl ChunkIndex {
    pub fn from_fields(bytes: &[u8]) -> Option<Self> {
        let (summary, pages, filter, first_plain): (_, _, Option<(usize, &[u8])>, _) =
            postcard::from_bytes(bytes).ok()?;
        let physical = *FILTERED_TYPES.get(filter.map_or(0, |(physical, _)| physical))?;
        Some(Self { summary, pages, filter: filter.map(|(_, bits)| Sbbf::new(bits)), physical, first_plain })
    }

    fn may_contain(&self, value: &Value) -> bool {
        self.filter.as_ref().is_none_or(|filter| match (self.physical, value) {
            (_, Value::Long(number)) if *number < self.first_plain => true,
            (Physical::INT32, Value::Long(number)) => filter.check(&(*number as i32)),
            (Physical::INT64, Value::Long(number)) => filter.check(number),
            (Physical::BYTE_ARRAY, Value::Bytes(bytes)) => filter.check(&bytes[..]),
            _ => true,
        })
    }
}

impl Index for ChunkIndex {
    fn memory_bytes(&self) -> usize {
        let bounds = self.pages.iter().flat_map(|(_, page)| page.min.iter().chain(&page.max));
        size_of::<Self>()
            + size_of_val(&self.pages[..])
            + bounds.filter_map(Value::as_bytes).map(<[u8]>::len).sum::<usize>()
            + self.filter.as_ref().map_or(0, |filter| filter.num_blocks() * 32)
    }

    fn may_match(&self, part: usize, range: &ColumnRange) -> bool {
        let may_match = |summary| range.may_match(summary, &|value| self.may_contain(value));
        let Some((last_rows, _)) = self.pages.last() else { return may_match(&self.summary) };
        let rows = pages::rows_of_parts(part..part + 1, last_rows.end);
        let pages = &self.pages[pages::overlapping(&self.pages, |(rows, _)| rows, &rows)];
        range.may_match(&self.summary, &|_| true) && pages.iter().any(|(_, page)| may_match(page))
    }

    fn to_bytes(&self) -> Option<Vec<u8>> {
        let Self { summary, pages, filter, physical, first_plain } = self;
        let mut bits = Vec::new();
        filter.iter().try_for_each(|filter| filter.write_bitset(&mut bits)).ok()?;
        let physical = filter.as_ref().and(FILTERED_TYPES.iter().position(|it| it == physical));
        stored_index::write(stored_index::PARQUET, &(summary, pages, physical.zip(Some(bits)), first_plain))
    }
}

impl ParquetFile {
    pub(super) fn chunk_index(
        &self,
        source: &dyn ByteSource,
        unit: usize,
        column: usize,
    ) -> Result<Box<dyn Index>, Failure> {
        let (group, wanted) = (self.groups[unit], &self.schema.columns[column].data_type);
        let summary = self.summary(group, column);
        let Some((chunk, stored)) = self.flat_chunk(group, column) else { return Ok(Box::new(summary)) };
        let start = chunk.bloom_filter_offset().filter(|_| evolution::is_widening(&stored, wanted));
        let filter = match (start.map(|start| start as u64), chunk.bloom_filter_length()) {
            (None, _) => 0..0,
            (Some(start), Some(length)) => start..start.saturating_add(length as u64),
            // Older footers give no length, but the filter's header starts with the size of its bits.
            (Some(start), None) => {
                start..start + filter_length(&source.read(start..start.saturating_add(32))?)
            }
        };
        let page_index = pages::locations_range(chunk).zip(pages::statistics_range(chunk));
        let (locations, statistics) =
            page_index.filter(|_| self.units[unit].part_count() > 1).unwrap_or_default();
        let read = source.read_each(&[filter, locations, statistics])?;

        let rows = self.metadata.row_group(group).num_rows() as usize;
        let pages = pages::locate(&read[1], chunk, rows).unwrap_or_default();
        let statistics = pages::statistics(&read[2], pages.len()).unwrap_or_default();
        let summarize = |(page, statistics): (Page, PageStatistics)| {
            let PageStatistics { is_marked_null, bounds, nulls } = statistics;
            // Some writers also mark a page for which they have no bounds, such as one of NaNs.
            let has_values = !is_marked_null || nulls != Some(page.rows.len() as i64);
            let bounds = (!is_marked_null).then(|| self.bounds(chunk, bounds, &stored, wanted));
            let (min, max) = bounds.flatten().unwrap_or_default();
            let has_nulls = nulls != Some(0) || is_marked_null || !evolution::is_widening(&stored, wanted);
            (page.rows, ColumnSummary { min, max, has_values, has_nulls })
        };
        let is_hybrid = *wanted == DataType::Date && self.dialect.has_hybrid_dates;
        Ok(Box::new(ChunkIndex {
            summary,
            pages: pages.into_iter().zip(statistics).map(summarize).collect(),
            filter: Sbbf::from_bytes(&read[0]).ok().filter(|filter| filter.num_blocks() > 0),
            physical: chunk.column_type(),
            first_plain: if is_hybrid { GREGORIAN_START_DAY } else { i64::MIN },
        }))
    }

    pub(super) fn summary(&self, group: usize, column: usize) -> ColumnSummary {
        if self.columns[column].is_none() && super::delta::constant_of(&self.schema, column).is_none() {
            return ColumnSummary::ALL_NULL;
        }
        let wanted = &self.schema.columns[column].data_type;
        let Some((chunk, stored)) = self.flat_chunk(group, column) else { return ColumnSummary::UNKNOWN };
        let nulls = chunk.statistics().and_then(Statistics::null_count_opt);
        let (min, max) = chunk_bounds(chunk)
            .and_then(|bounds| self.bounds(chunk, bounds, &stored, wanted))
            .unwrap_or_default();
        let has_nulls = nulls != Some(0) || !evolution::is_widening(&stored, wanted);
        ColumnSummary { min, max, has_values: nulls != Some(chunk.num_values() as u64), has_nulls }
    }

    /// The chunk and stored type of a column that is not nested.
    fn flat_chunk(&self, group: usize, column: usize) -> Option<(&ColumnChunkMetaData, DataType)> {
        let (chunk, wanted) = (
            self.metadata.row_group(group).column(self.columns[column]?),
            &self.schema.columns[column].data_type,
        );
        let leaf = chunk.column_descr();
        let is_flat =
            leaf.path().parts().len() == 1 && leaf.max_rep_level() == 0 && wanted.layout() != Layout::Nested;
        Some((chunk, self.dialect.stored_type(leaf, wanted).filter(|_| is_flat)?))
    }

    fn bounds(
        &self,
        chunk: &ColumnChunkMetaData,
        bounds: [&[u8]; 2],
        stored: &DataType,
        wanted: &DataType,
    ) -> Option<(Option<Value>, Option<Value>)> {
        let leaf = chunk.column_descr();
        let bounds =
            physical_bounds(leaf.physical_type(), bounds).filter(|_| self.are_sound_bounds(leaf, bounds))?;
        let is_cut_text = stored.is_text() && wanted.is_text();
        let is_same_clock =
            *wanted == DataType::Timestamp && self.schema.settings.zone == text::TimeZone::UTC;
        let keeps_order = evolution::is_widening(stored, wanted)
            || (*stored == DataType::TimestampLocalTz && is_same_clock);
        let as_type = if is_cut_text { stored } else { keeps_order.then_some(wanted)? };
        let bounds = self.dialect.read(leaf, &bounds, as_type).ok()?;
        Some(match (bounds.value_at(0), bounds.value_at(1)) {
            (Value::Null, _) | (_, Value::Null) => return None,
            // Writers leave NaN out, which is the greatest value.
            (Value::Double(min), Value::Double(max)) => ((min <= max).then_some(Value::Double(min)), None),
            (Value::Long(min), Value::Long(max))
                if *wanted == DataType::Date && min < GREGORIAN_START_DAY =>
            {
                (None, Some(Value::Long(max.max(GREGORIAN_START_DAY))))
            }
            (Value::Bytes(min), max) => {
                // Dropping a CHAR's trailing spaces can move a value before any that has a blank there.
                let word = min.split(|&byte| byte <= b' ' && matches!(wanted, DataType::Char(_))).next()?;
                let word = if stored == wanted {
                    word
                } else {
                    word.utf8_chunks().next().map_or("", |chunk| chunk.valid()).as_bytes()
                };
                (Some(Value::Bytes(text::fit_text(word, wanted).into())), Some(max))
            }
            (min, max) => (Some(min), Some(max)),
        })
    }

    /// A decimal's bytes must be whole, and Arrow's writer ordered them wrongly before it was renamed.
    fn are_sound_bounds(&self, leaf: &ColumnDescriptor, bounds: [&[u8]; 2]) -> bool {
        let writer = self.metadata.file_metadata().created_by().unwrap_or_default();
        !is_bytes(leaf)
            || leaf.converted_type() != ConvertedType::DECIMAL
            || (bounds.map(<[u8]>::len) == [leaf.type_length() as usize; 2]
                && !writer.starts_with("parquet-cpp "))
    }
}

fn is_bytes(leaf: &ColumnDescriptor) -> bool {
    matches!(leaf.physical_type(), Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY)
}

/// The minimum and the maximum in a footer. The first statistics compared everything, even bytes, as signed.
fn chunk_bounds(chunk: &ColumnChunkMetaData) -> Option<[&[u8]; 2]> {
    let (statistics, leaf) = (chunk.statistics()?, chunk.column_descr());
    let is_ordered_rightly = !statistics.is_min_max_deprecated()
        || leaf.physical_type() == Physical::BOOLEAN
        || (!is_bytes(leaf) && leaf.sort_order() == SortOrder::SIGNED);
    is_ordered_rightly.then_some([statistics.min_bytes_opt()?, statistics.max_bytes_opt()?])
}

/// Plainly encoded bounds, as the library would decode them from a page.
fn physical_bounds(physical: Physical, [min, max]: [&[u8]; 2]) -> Option<ArrayRef> {
    fn both<T, const N: usize>(min: &[u8], max: &[u8], read: fn([u8; N]) -> T) -> Option<Vec<T>> {
        Some(vec![read(min.try_into().ok()?), read(max.try_into().ok()?)])
    }
    Some(match physical {
        Physical::BOOLEAN => Arc::new(BooleanArray::from(both(min, max, |[byte]| byte != 0)?)),
        Physical::INT32 => Arc::new(Int32Array::from(both(min, max, i32::from_le_bytes)?)),
        Physical::INT64 => array::longs(both(min, max, i64::from_le_bytes)?, None),
        Physical::FLOAT => Arc::new(Float32Array::from(both(min, max, f32::from_le_bytes)?)),
        Physical::DOUBLE => array::doubles(both(min, max, f64::from_le_bytes)?, None),
        Physical::INT96 => return None,
        Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY => {
            Arc::new(BinaryArray::from_vec(vec![min, max]))
        }
    })
}

/// The bytes of a filter with its header: a field tag, a zigzag varint, and 13 bytes that never vary.
fn filter_length(header: &[u8]) -> u64 {
    let digits = header.iter().skip(1).take(4).take_while(|&&byte| byte >= 0x80).count() + 1;
    let doubled = header[1..=digits].iter().rev().fold(0, |value, &byte| value << 7 | u64::from(byte & 0x7f));
    1 + digits as u64 + 13 + doubled / 2
}
