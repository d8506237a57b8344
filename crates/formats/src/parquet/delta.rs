//! Where the Parquet files of a Delta table differ from Hive's, and the properties that ask for that.
//!
//! Dates and times are in the proleptic calendar unless Spark says otherwise. The table's type, not the
//! file's, says whether a timestamp is an instant, so no time zone is ever applied.

use std::sync::Arc;

use hashbrown::HashMap;
use llap_core::array::{self, Part};
use llap_core::{DataType, Field, Value};
use parquet::file::metadata::FileMetaData;
use parquet::schema::types::Type;

use crate::Schema;

/// `true` for the files of a Delta table.
pub const IS_DELTA: &str = "llap.parquet.delta";
/// The id of each column and struct member, depth first and with commas. New files get them.
pub const FIELD_IDS: &str = "llap.parquet.field.ids";
/// `true` if columns are found by those ids, and not by name.
pub const BY_FIELD_ID: &str = "llap.parquet.by.field.id";
/// A text that every row has in the last column, which is then not read from the file.
pub const LAST_COLUMN_TEXT: &str = "llap.parquet.last.column";

/// Says how fields are to be written, in the order of [`FIELD_IDS`].
pub(super) struct Flavor {
    pub is_delta: bool,
    pub ids: std::vec::IntoIter<i32>,
}

impl Flavor {
    pub fn of(schema: &Schema) -> Self {
        let ids = schema.property(FIELD_IDS).unwrap_or_default().split(',');
        let ids: Vec<_> = ids.filter_map(|id| id.parse().ok()).collect();
        Self { is_delta: schema.flag(IS_DELTA), ids: ids.into_iter() }
    }
}

/// Which values are counted in the hybrid calendar.
#[derive(Clone, Copy)]
pub(super) struct Calendars {
    pub of_dates: bool,
    pub of_int96: bool,
}

impl Calendars {
    /// Spark changed its calendar in 3.0, and for INT96 in 3.1. Later it marks the files that keep the old.
    pub fn of(metadata: &FileMetaData) -> Self {
        let find = |key: &str| metadata.key_value_metadata()?.iter().find(|pair| pair.key == key);
        let version = find("org.apache.spark.version").and_then(|pair| pair.value.as_deref());
        let is_before = |later: &str| version.is_some_and(|version| version < later);
        Self {
            of_dates: is_before("3.0.0") || find("org.apache.spark.legacyDateTime").is_some(),
            of_int96: is_before("3.1.0") || find("org.apache.spark.legacyINT96").is_some(),
        }
    }
}

/// The schema with the names that this file gives its ids. None if the file has no ids to go by.
pub(super) fn named_as_in_file(schema: &Arc<Schema>, root: &Type) -> Option<Arc<Schema>> {
    if !schema.flag(BY_FIELD_ID) {
        return Some(schema.clone());
    }
    let (mut names, mut pending) = (HashMap::new(), vec![root]);
    while let Some(field) = pending.pop() {
        let info = field.get_basic_info();
        names.extend(info.has_id().then(|| (info.id(), info.name())));
        pending.extend(field.is_group().then(|| field.get_fields()).into_iter().flatten().map(|it| &**it));
    }
    let mut ids = Flavor::of(schema).ids;
    let mut name_of = |own: &str| match ids.next() {
        // No file has a column of this name.
        Some(id) => names.get(&id).copied().unwrap_or("\0").to_owned(),
        None => own.to_owned(),
    };
    let columns = rename(&schema.columns, &mut name_of);
    (!names.is_empty()).then(|| Arc::new(Schema { columns, ..Schema::clone(schema) }))
}

fn rename(fields: &[Field], name_of: &mut dyn FnMut(&str) -> String) -> Vec<Field> {
    fields.iter().map(|it| Field::new(name_of(&it.name), rename_members(&it.data_type, name_of))).collect()
}

fn rename_members(data_type: &DataType, name_of: &mut dyn FnMut(&str) -> String) -> DataType {
    match data_type {
        DataType::Array(item) => DataType::Array(rename_members(item, name_of).into()),
        DataType::Map(key, value) => {
            DataType::Map(rename_members(key, name_of).into(), rename_members(value, name_of).into())
        }
        DataType::Struct(fields) => DataType::Struct(rename(fields, name_of).into()),
        other => other.clone(),
    }
}

/// The text of [`LAST_COLUMN_TEXT`], if this is that column.
pub(super) fn constant_of(schema: &Schema, column: usize) -> Option<&str> {
    schema.property(LAST_COLUMN_TEXT).filter(|_| {
        column + 1 == schema.columns.len() && schema.columns[column].data_type == DataType::String
    })
}

/// The rows share one small array, however many a footer claims.
pub(super) fn repeated(text: &str, rows: usize) -> Vec<Part> {
    const PIECE_ROWS: usize = 1 << 16;
    let value = Value::text(text);
    let piece = array::from_values(&DataType::String, std::iter::repeat_n(&value, rows.min(PIECE_ROWS)));
    let starts = (0..rows).step_by(PIECE_ROWS);
    starts.map(|start| Part::Plain(piece.slice(0, PIECE_ROWS.min(rows - start)))).collect()
}
