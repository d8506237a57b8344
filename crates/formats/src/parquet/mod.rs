//! Parquet as a format: a unit is a row group, and has several parts if it has a page index.
//!
//! The `parquet` crate decodes pages and assembles nested values. It is shown a schema without logical
//! types, so what a value means is decided in one place, [`leaf`], by Hive's rules.

mod decode;
pub mod delta;
mod fetch;
mod index;
mod leaf;
mod pages;
mod screen;
mod shred;
mod thrift;
mod write;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use hashbrown::HashMap;
use llap_core::array::Part;
use llap_core::{ColumnStatistics, Error, Result, Value};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

pub(crate) use self::index::ChunkIndex;
use self::leaf::Dialect;
use crate::extremes::exact_extremes;
use crate::{ByteSource, Estimate, FileReader, FileWriter, Format, Index, Schema, Unit};

const BY_POSITION: &str = "parquet.column.index.access";
/// Holds the footer of most files.
const TAIL_GUESS_BYTES: u64 = 16 * 1024;

pub struct Parquet;

impl Format for Parquet {
    fn open(&self, source: &dyn ByteSource, schema: &Arc<Schema>) -> Result<Box<dyn FileReader>> {
        let metadata = read_footer(source)?;
        let mut units = Vec::new();
        for group in metadata.row_groups() {
            let rows = u32::try_from(group.num_rows())
                .map_err(|_| source.corrupt("a row group has an impossible length"))?;
            // Every row has at least one entry in every column.
            if group.columns().iter().any(|chunk| chunk.num_values() < group.num_rows()) {
                return Err(source.corrupt("a row group has more rows than values"));
            }
            let bytes = group
                .columns()
                .iter()
                .fold(0_u64, |sum, chunk| sum.saturating_add(chunk.compressed_size() as u64));
            // Or a corrupt footer could claim parts without limit.
            let part_rows = pages::part_rows(group, rows, source.size() / metadata.num_row_groups() as u64);
            units.extend(
                (rows > 0).then(|| Unit { bytes: bytes.min(source.size()), part_rows: Some(part_rows) }),
            );
        }
        let groups = (0..metadata.num_row_groups())
            .filter(|&group| metadata.row_group(group).num_rows() > 0)
            .collect();
        let schema = &delta::named_as_in_file(schema, metadata.file_metadata().schema())
            .ok_or_else(|| source.corrupt("its table finds columns by their ids, and it has none"))?;
        let mut dialect = Dialect::new(metadata.file_metadata(), &schema.settings.zone);
        if schema.flag(delta::IS_DELTA) {
            dialect = dialect.of_delta(delta::Calendars::of(metadata.file_metadata()));
        }
        Ok(Box::new(ParquetFile {
            columns: locate_columns(&metadata, schema),
            dialect,
            schema: schema.clone(),
            metadata,
            groups,
            units,
        }))
    }

    fn writer(&self, schema: &Arc<Schema>) -> Result<Box<dyn FileWriter>> {
        Ok(Box::new(write::Writer::new(schema)?))
    }

    fn has_schema_in_files(&self) -> bool {
        true
    }

    fn is_columnar(&self) -> bool {
        true
    }

    fn reads_table_property(&self, key: &str) -> bool {
        key == BY_POSITION
    }
}

pub(crate) fn own_columns(source: &dyn ByteSource) -> Result<Vec<llap_core::Field>> {
    let metadata = read_footer(source)?;
    let schema = parquet::arrow::parquet_to_arrow_schema(metadata.file_metadata().schema_descr(), None);
    llap_arrow::hive_fields(schema.map_err(|cause| source.corrupt(&cause.to_string()))?.fields())
}

struct ParquetFile {
    metadata: ParquetMetaData,
    dialect: Dialect,
    schema: Arc<Schema>,
    /// For each column of the schema, the first of its leaves, if the file has it.
    columns: Vec<Option<usize>>,
    /// The row group of each unit. Empty ones are left out.
    groups: Vec<usize>,
    units: Vec<Unit>,
}

impl FileReader for ParquetFile {
    fn memory_bytes(&self) -> usize {
        size_of::<Self>()
            + self.metadata.memory_size()
            + size_of_val(&self.columns[..])
            + self.units.iter().map(|unit| size_of::<Unit>() + unit.part_count() * 4).sum::<usize>()
    }

    fn units(&self) -> &[Unit] {
        &self.units
    }

    fn index(&self, source: &dyn ByteSource, unit: usize, column: usize) -> Result<Option<Box<dyn Index>>> {
        guard(source, || self.chunk_index(source, unit, column)).map(Some)
    }

    fn decode(
        &self,
        source: &dyn ByteSource,
        unit: usize,
        parts: &[usize],
        columns: &[usize],
    ) -> Result<Vec<Vec<Part>>> {
        let group = self.metadata.row_group(self.groups[unit]);
        let rows = group.num_rows() as usize;
        let wanted: Vec<_> = if parts.len() == self.units[unit].part_count() {
            Vec::from_iter(Some(0..rows))
        } else {
            let runs = parts.chunk_by(|left, right| left + 1 == *right);
            runs.map(|run| pages::rows_of_parts(run[0]..run[0] + run.len(), rows)).collect()
        };
        guard(source, || self.decode_rows(source, group, &wanted, columns))
    }

    fn extremes(&self, column: usize) -> Option<(Value, Value)> {
        let summaries = self.groups.iter().map(|&group| self.summary(group, column));
        exact_extremes(&self.schema.columns[column].data_type, summaries)
    }

    fn summaries(&self, column: usize) -> Option<Vec<llap_core::ColumnSummary>> {
        Some(self.groups.iter().map(|&group| self.summary(group, column)).collect())
    }

    fn estimate(&self, _source: &dyn ByteSource) -> Result<Estimate> {
        let statistics = |column: usize| {
            let summaries: Vec<_> = self.groups.iter().map(|&group| self.summary(group, column)).collect();
            let nulls = |group: &usize| {
                self.metadata.row_group(*group).column(self.columns[column]?).statistics()?.null_count_opt()
            };
            ColumnStatistics {
                distinct: None,
                nulls: self.groups.iter().try_fold(0, |sum, group| nulls(group)?.checked_add(sum)),
                min: summaries.iter().filter_map(|summary| summary.min.clone()).min(),
                max: summaries.iter().filter_map(|summary| summary.max.clone()).max(),
            }
        };
        let rows = self.units.iter().filter_map(Unit::rows).sum();
        Ok(Estimate { rows, columns: (0..self.columns.len()).map(statistics).collect(), sample: None })
    }
}

/// Why a call into the `parquet` crate, or our work on its result, failed.
enum Failure {
    /// The cause completes the sentence "The file is corrupt: ...".
    Corrupt(String),
    Ours(Error),
}

impl From<ParquetError> for Failure {
    fn from(error: ParquetError) -> Self {
        Self::Corrupt(error.to_string())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Ours(error)
    }
}

/// The `parquet` crate panics on some corrupt input. That is the file's fault too.
fn guard<T>(source: &dyn ByteSource, work: impl FnOnce() -> Result<T, Failure>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(Failure::Ours(error))) => Err(error),
        Ok(Err(Failure::Corrupt(cause))) => Err(source.corrupt(&cause)),
        Err(_) => Err(source.corrupt("its Parquet structures contradict each other")),
    }
}

fn read_footer(source: &dyn ByteSource) -> Result<ParquetMetaData> {
    let tail = source
        .read(source.size().saturating_sub(TAIL_GUESS_BYTES.max(source.gap_bytes() / 8))..source.size())?;
    let length = match tail[..] {
        [.., a, b, c, d, b'P', b'A', b'R', b'1'] => u32::from_le_bytes([a, b, c, d]) as usize,
        [.., b'P', b'A', b'R', b'E'] => {
            return Err(Error::unsupported(format!("The encryption of {}", source.name())));
        }
        _ => {
            return Err(source
                .corrupt("it does not end as a Parquet file does, so it is cut short or in another format"));
        }
    };
    let footer = match (tail.len() - 8).checked_sub(length) {
        Some(start) => tail.slice(start..start + length),
        None => source.read((source.size() - 8).wrapping_sub(length as u64)..source.size() - 8)?,
    };
    if !screen::is_sane_footer(&footer) {
        return Err(source.corrupt("its footer is malformed, or its types are nested too deeply"));
    }
    guard(source, || Ok(ParquetMetaDataReader::decode_metadata(&footer)?))
}

fn locate_columns(metadata: &ParquetMetaData, schema: &Schema) -> Vec<Option<usize>> {
    let stored = metadata.file_metadata().schema_descr();
    let fields = stored.root_schema().get_fields();
    let mut first_leaves = vec![None; fields.len()];
    (0..stored.num_columns())
        .rev()
        .for_each(|leaf| first_leaves[stored.get_column_root_idx(leaf)] = Some(leaf));
    if schema.flag(BY_POSITION) {
        first_leaves.resize(schema.columns.len(), None);
        return first_leaves;
    }
    let by_name: HashMap<_, _> =
        fields.iter().map(|field| field.name().to_lowercase()).zip(first_leaves).rev().collect();
    let locate = |(index, column): (usize, &llap_core::Field)| {
        (*by_name.get(&column.name.to_lowercase())?).filter(|_| delta::constant_of(schema, index).is_none())
    };
    schema.columns.iter().enumerate().map(locate).collect()
}
