//! File formats behind one trait. A format knows bytes and column types, and nothing of tables,
//! directories or the cache.
//!
//! A file is a sequence of *units* that decode on their own: ORC stripes, Parquet row groups, byte
//! ranges of text. A unit is a sequence of *parts*, the least that can be skipped: ORC row groups.
//! Callers name columns by their index in the [`Schema`]. Matching them to a file's own columns, and
//! converting their types, is the format's job.

mod avro;
mod builder;
mod codec;
mod describe;
mod events;
mod evolution;
mod extremes;
mod hadoop;
mod jar;
mod orc;
mod own_columns;
mod parquet;
mod registry;
mod source;
mod stored_index;
mod synced;
#[cfg(test)]
mod tests;
mod text;

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::tz::TimeZone;
use llap_core::array::{Part, Rows};
use llap_core::{ColumnRange, ColumnStatistics, Error, Field, Result, Value};

pub use self::parquet::delta as delta_files;
pub use codec::Codec;
pub use describe::describe;
pub use events::{EventKeys, EventWriter, Operation, TransactionalOrc};
pub use jar::readable_format;
pub use own_columns::open_in_partition;
pub use registry::{format_of, names_schema_file, stored_as};
pub use source::{ByteSource, MemorySource};
pub use stored_index::index_from_bytes;
use text::Text;
pub use text::script_lines;

pub trait Format: Send + Sync {
    /// Reads the metadata of a file that is not empty.
    fn open(&self, source: &dyn ByteSource, schema: &Arc<Schema>) -> Result<Box<dyn FileReader>>;

    fn writer(&self, schema: &Arc<Schema>) -> Result<Box<dyn FileWriter>>;

    /// Whether decoding some columns costs nothing for the others.
    fn is_columnar(&self) -> bool;

    /// Whether a file lists its own columns, so that those of its partition do not count.
    fn has_schema_in_files(&self) -> bool {
        false
    }

    /// Whether every column is a `STRING`, whatever type it is declared with.
    fn has_only_strings(&self) -> bool {
        false
    }

    /// The columns that a table really has, if its properties decide them.
    fn columns(&self, _schema: &Schema) -> Result<Option<Vec<Field>>> {
        Ok(None)
    }

    /// Whether a property names a file that decides how the table reads. Nothing watches such a file,
    /// so the table must not be cached.
    fn names_schema_file(&self, _key: &str) -> bool {
        false
    }

    /// Whether a table property changes how files are read. No other reaches [`Format::open`], so
    /// that a new comment or statistic leaves cached data valid.
    fn reads_table_property(&self, _key: &str) -> bool {
        false
    }
}

/// Everything but the bytes that decides how a file is read or written.
#[derive(Clone, Debug, PartialEq)]
pub struct Schema {
    pub columns: Vec<Field>,
    /// The SerDe's properties, overlaid with the table's.
    pub properties: BTreeMap<String, String>,
    pub settings: Settings,
}

impl Schema {
    pub fn property(&self, key: &str) -> Option<&str> {
        self.properties.get(key).map(String::as_str)
    }

    /// Whether a property is `true`, in any case.
    pub fn flag(&self, key: &str) -> bool {
        self.property(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }
}

/// The settings of a session that change what a file means.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Settings {
    /// `hive.local.time.zone`
    #[serde(with = "zone_name")]
    pub zone: TimeZone,
    /// `orc.force.positional.evolution`
    pub is_orc_positional: bool,
    /// `hive.lazysimple.extended_boolean_literal`
    pub has_extended_booleans: bool,
    /// `hive.exec.compress.output` and its codec. It is absent when reading.
    pub output_codec: Option<Codec>,
    /// The URL and the text of the table's schema file, if that is on a remote store.
    pub remote_schema: Option<(String, Result<String>)>,
    /// Users' jars, if there are any and the table has classes that we do not know.
    pub jars: Option<Result<llap_plan::Sandbox>>,
}

/// A time zone travels as its name.
mod zone_name {
    use llap_core::text::zone;
    use serde::{Deserialize, Deserializer, Serializer, de};

    use super::TimeZone;

    pub fn serialize<S: Serializer>(zone: &TimeZone, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&zone::name(zone))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<TimeZone, D::Error> {
        let name = String::deserialize(deserializer)?;
        zone::find(&name).ok_or_else(|| de::Error::custom(format!("unknown time zone '{name}'")))
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            zone: TimeZone::UTC,
            is_orc_positional: true,
            has_extended_booleans: false,
            output_codec: None,
            remote_schema: None,
            jars: None,
        }
    }
}

/// The metadata of one file. It is cached and shared by threads, so it holds no open file: each call
/// is given a source with the same bytes as the one it was opened on.
pub trait FileReader: Send + Sync {
    fn memory_bytes(&self) -> usize;

    fn units(&self) -> &[Unit];

    /// What can rule out parts of a unit by one column's values, if the file has anything sound.
    fn index(
        &self,
        _source: &dyn ByteSource,
        _unit: usize,
        _column: usize,
    ) -> Result<Option<Box<dyn Index>>> {
        Ok(None)
    }

    /// For each of `columns`, the rows of `parts` (ascending, not empty), cut into any number of pieces.
    fn decode(
        &self,
        source: &dyn ByteSource,
        unit: usize,
        parts: &[usize],
        columns: &[usize],
    ) -> Result<Vec<Vec<Part>>>;

    /// The number of rows of a unit. A format with units of unknown length overrides it.
    fn count_rows(&self, source: &dyn ByteSource, unit: usize) -> Result<u64> {
        let rows = self.units()[unit].rows();
        rows.ok_or_else(|| Error::internal(format!("{} does not say how many rows it has", source.name())))
    }

    /// The keys of a unit's events, which must all be of one kind. None if the file holds plain rows.
    fn event_keys(
        &self,
        _source: &dyn ByteSource,
        _unit: usize,
        _kind: Operation,
    ) -> Result<Option<EventKeys>> {
        Ok(None)
    }

    /// `BLOCK__OFFSET__INSIDE__FILE` for each row of a unit. Hive's value for most formats depends on how
    /// far its reader happens to have read.
    fn row_offsets(&self, source: &dyn ByteSource, _unit: usize) -> Result<Vec<i64>> {
        Err(offsets_unknown(source))
    }

    /// A column's least and greatest value, if the metadata has them exactly. NULL if it has no values.
    fn extremes(&self, _column: usize) -> Option<(Value, Value)> {
        None
    }

    /// What the metadata proves of a column in each unit, if it proves anything.
    fn summaries(&self, _column: usize) -> Option<Vec<llap_core::ColumnSummary>> {
        None
    }

    /// A cheap guess for the optimizer.
    fn estimate(&self, source: &dyn ByteSource) -> Result<Estimate>;
}

fn offsets_unknown(source: &dyn ByteSource) -> Error {
    Error::unsupported(format!("BLOCK__OFFSET__INSIDE__FILE in {}", source.name()))
        .with_hint("It is known only for uncompressed text files without footer lines".to_string())
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unit {
    /// Its size in the file.
    pub bytes: u64,
    /// The rows of each part. Without it, the unit is one part whose length only reading can tell.
    pub part_rows: Option<Vec<u32>>,
}

impl Unit {
    pub fn part_count(&self) -> usize {
        self.part_rows.as_ref().map_or(1, Vec::len)
    }

    pub fn rows(&self) -> Option<u64> {
        self.part_rows.as_ref().map(|parts| parts.iter().copied().map(u64::from).sum())
    }
}

/// The statistics and Bloom filters of one column of one unit. It is cached.
pub trait Index: Send + Sync {
    fn memory_bytes(&self) -> usize;

    /// False only if no row of the part has a value that `range` wants.
    fn may_match(&self, part: usize, range: &ColumnRange) -> bool;

    /// For [`index_from_bytes`].
    fn to_bytes(&self) -> Option<Vec<u8>>;
}

/// What a file's footer, or a sample of its rows, suggests. It never decides an answer.
#[derive(Clone, Debug, Default)]
pub struct Estimate {
    pub rows: u64,
    /// For each column of the schema, or empty if the file has no statistics.
    pub columns: Vec<ColumnStatistics>,
    /// Some rows, from a format that has no statistics.
    pub sample: Option<Rows>,
}

/// Runs `work(0)` to `work(tasks - 1)` on any threads, and returns when all have ended.
pub type ForEach<'a> = dyn Fn(usize, &(dyn Fn(usize) -> Result<()> + Sync)) -> Result<()> + Sync + 'a;

/// The [`ForEach`] that uses only the caller's thread.
pub fn serially(tasks: usize, work: &(dyn Fn(usize) -> Result<()> + Sync)) -> Result<()> {
    (0..tasks).try_for_each(work)
}

/// Encodes one file. Each call appends the file's next bytes to `out`, and the caller stores them.
/// Between calls a writer keeps only what its footer needs, so thousands can be alive at once.
pub trait FileWriter: Send {
    /// Encodes `batches`, which hold at least one row, as one unit.
    fn write_unit(&mut self, batches: &[Rows], for_each: &ForEach, out: &mut Vec<u8>) -> Result<()>;

    fn finish(self: Box<Self>, out: &mut Vec<u8>) -> Result<()>;

    /// What the file's name must end with, such as `.gz`.
    fn extension(&self) -> &'static str {
        ""
    }
}
