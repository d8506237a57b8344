//! Values as a log spells them: those of partitions, and the bounds in a file's statistics.

use std::collections::BTreeMap;

use llap_core::text::{self, TimeZone};
use llap_core::{Code, ColumnSummary, DataType, Error, Field, Layout, Result, Value};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::actions::File;
use crate::schema::Column;
use crate::state::State;

const NANOS_PER_MILLI: i128 = 1_000_000;
/// Some writers pass a decimal's bounds through a double.
const MOST_EXACT_DIGITS: u8 = 15;
const DEFAULT_INDEXED_COLUMNS: usize = 32;

impl Column {
    /// An instant without a zone is taken to be in UTC.
    pub fn partition_value(&self, file: &File) -> Result<Value> {
        let Field { name, data_type } = &self.stored;
        let values = &file.partition_values;
        let alike = || values.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, text)| text);
        let text = values.get(name).or_else(alike).and_then(Option::as_deref);
        let Some(text) = text.filter(|text| !text.is_empty()) else { return Ok(Value::Null) };
        Some(text::parse_value(text.as_bytes(), data_type)).filter(|value| !value.is_null()).ok_or_else(
            || {
                let name = &self.definition.name;
                let message =
                    format!("A Delta log gives partition column {name} a value that is no {data_type}");
                Error::new(Code::CorruptFile, message)
            },
        )
    }

    pub fn partition_text(&self, value: &Value) -> Option<String> {
        let data_type = &self.stored.data_type;
        match (value, data_type) {
            (Value::Null, _) => None,
            (Value::Wide(nanos), DataType::Timestamp) => Some(time_text(*nanos, ' ', 6)),
            (Value::Wide(nanos), DataType::TimestampLocalTz) => Some(time_text(*nanos, 'T', 6) + "Z"),
            _ => Some(plain_text(value, data_type)),
        }
    }
}

fn plain_text(value: &Value, data_type: &DataType) -> String {
    let mut out = Vec::new();
    text::write_scalar(&mut out, data_type, value, &TimeZone::UTC);
    String::from_utf8_lossy(&out).into_owned()
}

fn time_text(nanos: i128, separator: char, digits: usize) -> String {
    let text = plain_text(&Value::Wide(nanos), &DataType::Timestamp).replace(' ', &separator.to_string());
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    format!("{whole}.{fraction:0<digits$.digits$}")
}

type ByName = BTreeMap<String, Box<RawValue>>;

/// What a log says of one file's rows, deleted ones too. Numbers keep their digits.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Statistics {
    pub num_records: Option<u64>,
    min_values: ByName,
    max_values: ByName,
    null_count: ByName,
    #[serde(skip_serializing_if = "Option::is_none")]
    tight_bounds: Option<bool>,
}

impl Statistics {
    /// Statistics that do not parse say nothing.
    pub fn of(file: &File) -> Self {
        file.stats.as_deref().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// An estimate of those that its deletion vector leaves, if they are counted.
    pub fn live_rows(file: &File) -> Option<u64> {
        // A search is much quicker than a parse, and writers put the count first.
        let digits = file.stats.as_ref()?.split_once("\"numRecords\":")?.1.trim_start();
        let rows: u64 = digits[..digits.find(|it: char| !it.is_ascii_digit())?].parse().ok()?;
        rows.checked_sub(file.deletion_vector.as_ref().map_or(0, |vector| vector.cardinality as u64))
    }

    pub fn summary(&self, Field { name, data_type }: &Field) -> ColumnSummary {
        if data_type.layout() == Layout::Nested {
            return ColumnSummary::UNKNOWN;
        }
        let nulls = self.null_count.get(name).and_then(|count| count.get().parse::<u64>().ok());
        let bound = |bounds: &ByName| {
            let is_wide = matches!(data_type, DataType::Decimal(digits, _) if *digits > MOST_EXACT_DIGITS);
            let raw = bounds.get(name).filter(|_| has_bounds(data_type) && !is_wide)?.get();
            let text = if raw.starts_with('"') { serde_json::from_str(raw).ok()? } else { raw.to_owned() };
            let data_type = if data_type.is_text() { &DataType::String } else { data_type };
            Some(text::parse_value(text.as_bytes(), data_type)).filter(|it| !it.is_null() && raw != "null")
        };
        // Writers cut text short, and times to milliseconds.
        let max = bound(&self.max_values).map(|max| match (max, data_type) {
            (Value::Bytes(start), _) => Value::Bytes([&start[..], &[u8::MAX]].concat().into()),
            (Value::Wide(nanos), DataType::Timestamp | DataType::TimestampLocalTz) => {
                Value::Wide(nanos + NANOS_PER_MILLI)
            }
            (max, _) => max,
        });
        let has_values = nulls.is_none() || nulls != self.num_records;
        ColumnSummary { min: bound(&self.min_values), max, has_values, has_nulls: nulls != Some(0) }
    }

    /// Notes what is known of one column of a new file.
    pub fn add(&mut self, Field { name, data_type }: &Field, nulls: Option<u64>, bounds: Option<[Value; 2]>) {
        if data_type.layout() == Layout::Nested {
            return;
        }
        self.null_count.extend(nulls.and_then(|it| to_raw_value(&it).ok()).map(|it| (name.clone(), it)));
        let spell = |value: Value| match (&value, data_type) {
            (Value::Bytes(bytes), _) => to_raw_value(str::from_utf8(bytes).ok()?).ok(),
            (Value::Wide(nanos), DataType::Timestamp | DataType::TimestampLocalTz) => {
                let zone = if *data_type == DataType::Timestamp { "" } else { "Z" };
                to_raw_value(&(time_text(*nanos, 'T', 3) + zone)).ok()
            }
            (_, DataType::Date) => to_raw_value(&plain_text(&value, data_type)).ok(),
            _ => RawValue::from_string(plain_text(&value, data_type)).ok(),
        };
        if let Some([Some(min), Some(max)]) = bounds.filter(|_| has_bounds(data_type)).map(|it| it.map(spell))
        {
            self.min_values.insert(name.clone(), min);
            self.max_values.insert(name.clone(), max);
        }
    }

    /// For a file that gains a deletion vector.
    #[must_use]
    pub fn loosened(self, rows: u64) -> Self {
        Self { num_records: Some(rows), tight_bounds: Some(false), ..self }
    }

    pub fn to_text(&self) -> String {
        serde_json::to_string(self).expect("plain data serializes")
    }
}

/// Writers disagree on where NaN sorts, and on whether a `CHAR` is padded.
fn has_bounds(of: &DataType) -> bool {
    use DataType::{Date, Decimal, String, Timestamp, TimestampLocalTz, Varchar};
    of.is_integer() || matches!(of, Decimal(..) | String | Varchar(_) | Date | Timestamp | TimestampLocalTz)
}

impl State {
    /// How many of the first data columns get statistics.
    pub fn indexed_columns(&self) -> usize {
        let count = self.metadata.property("delta.dataSkippingNumIndexedCols");
        count.map_or(DEFAULT_INDEXED_COLUMNS, |count| count.parse().unwrap_or(usize::MAX))
    }
}
