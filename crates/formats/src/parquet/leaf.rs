//! What the physical values of a leaf column mean.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Int32Type};
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType as ArrowType;
use llap_core::array::{self, AsLayout, BytesArray};
use llap_core::java_time::{EPOCH_JULIAN_DAY, WriterZone, proleptic_day, proleptic_nanos};
use llap_core::text::calendar::{NANOS_PER_SECOND, midnight};
use llap_core::text::{TimeZone, zone};
use llap_core::{DataType, Layout, Result};
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical};
use parquet::file::metadata::FileMetaData;
use parquet::schema::types::ColumnDescriptor;

use super::delta::Calendars;
use crate::evolution;

pub const PROLEPTIC_KEY: &str = "writer.date.proleptic";

/// How a file's writer counted time.
pub struct Dialect {
    pub has_hybrid_dates: bool,
    /// Java's writers store INT96 as instants, the others as clock readings. An error holds the name
    /// of a zone that we do not know.
    int96_zone: Result<WriterZone, String>,
    session_zone: TimeZone,
    /// Present for a file of a Delta table.
    delta: Option<Calendars>,
}

impl Dialect {
    pub fn new(metadata: &FileMetaData, session_zone: &TimeZone) -> Self {
        let value =
            |key: &str| metadata.key_value_metadata()?.iter().find(|pair| pair.key == key)?.value.as_deref();
        let flag = |key| value(key).map(|value| value.eq_ignore_ascii_case("true"));
        let is_java = metadata.created_by().is_some_and(|writer| writer.starts_with("parquet-mr"));
        let named_zone = value("writer.time.zone");
        let zone = match named_zone {
            _ if !is_java => Ok(TimeZone::UTC),
            Some(name) => zone::find(name).ok_or_else(|| name.to_owned()),
            None => Ok(session_zone.clone()),
        };
        let is_legacy = flag("writer.zone.conversion.legacy").unwrap_or(named_zone.is_none());
        Self {
            has_hybrid_dates: flag(PROLEPTIC_KEY) != Some(true),
            int96_zone: zone.map(|zone| WriterZone::new(zone, is_legacy)),
            session_zone: session_zone.clone(),
            delta: None,
        }
    }

    pub(super) fn of_delta(self, calendars: Calendars) -> Self {
        Self { has_hybrid_dates: calendars.of_dates, delta: Some(calendars), ..self }
    }

    /// [`stored_type`], in this file.
    pub fn stored_type(&self, leaf: &ColumnDescriptor, wanted: &DataType) -> Option<DataType> {
        let is_time = leaf.physical_type() == Physical::INT96 || time_unit(leaf).is_some();
        let wants_time = matches!(wanted, DataType::Timestamp | DataType::TimestampLocalTz);
        if self.delta.is_some() && is_time && wants_time {
            return Some(wanted.clone());
        }
        stored_type(leaf, wanted)
    }

    /// Physical `values` as values of `wanted`.
    pub fn read(&self, leaf: &ColumnDescriptor, values: &ArrayRef, wanted: &DataType) -> Result<ArrayRef> {
        if values.null_count() == values.len() {
            return Ok(array::nulls(wanted, values.len()));
        }
        let stored =
            self.stored_type(leaf, wanted).ok_or_else(|| evolution::mismatch(describe(leaf), wanted))?;
        let nulls = values.nulls().cloned();
        let values = match (stored.layout(), values.data_type()) {
            (Layout::Bytes, ArrowType::Binary) => Arc::new(BytesArray::from(values.as_binary::<i32>())),
            (Layout::Bytes, ArrowType::FixedSizeBinary(_)) => {
                Arc::new(values.as_fixed_size_binary().iter().collect::<BytesArray>())
            }
            (Layout::Double, ArrowType::Float32) => array::doubles(
                values.as_primitive::<Float32Type>().values().iter().map(|&value| value.into()).collect(),
                nulls,
            ),
            (Layout::Long, ArrowType::Int32) => array::longs(self.int32s(leaf, &stored, values), nulls),
            (Layout::Long, ArrowType::Int64) | (Layout::Bool | Layout::Double | Layout::Bytes, _) => {
                values.clone()
            }
            (Layout::Long, _) => array::longs(map_bytes(values, |bytes| big_endian(bytes) as i64), nulls),
            _ => array::wides(self.wides(leaf, values)?, nulls),
        };
        evolution::convert(&values, &stored, wanted, &self.session_zone)
    }

    fn int32s(&self, leaf: &ColumnDescriptor, stored: &DataType, values: &ArrayRef) -> Vec<i64> {
        let values = values.as_primitive::<Int32Type>().values().iter();
        match stored {
            DataType::Date if self.has_hybrid_dates => values.map(|&day| proleptic_day(day.into())).collect(),
            _ if leaf.converted_type() == ConvertedType::UINT_32 => {
                values.map(|&value| (value as u32).into()).collect()
            }
            _ => values.map(|&value| value.into()).collect(),
        }
    }

    fn wides(&self, leaf: &ColumnDescriptor, values: &ArrayRef) -> Result<Vec<i128>> {
        let counted = |nanos, is_hybrid| if is_hybrid { proleptic_nanos(nanos) } else { nanos };
        Ok(match leaf.physical_type() {
            Physical::INT96 if let Some(calendars) = self.delta => {
                map_bytes(values, |bytes| counted(Self::int96_instant(bytes), calendars.of_int96))
            }
            Physical::INT96 => {
                let unknown =
                    |name| llap_core::Error::unsupported(format!("The writer's time zone {name:?}"));
                let zone = self.int96_zone.as_ref().map_err(unknown)?;
                map_bytes(values, |bytes| Self::int96(bytes, zone))
            }
            Physical::INT64 => {
                let values = values.longs().values().iter();
                match time_unit(leaf) {
                    Some((nanos, _)) => {
                        let is_hybrid = self.delta.is_some_and(|calendars| calendars.of_dates);
                        values.map(|&value| counted(i128::from(value) * nanos, is_hybrid)).collect()
                    }
                    None => values.map(|&value| (value as u64).into()).collect(),
                }
            }
            _ => map_bytes(values, big_endian),
        })
    }

    /// Nanoseconds of the day, then a Julian day number.
    fn int96_instant(bytes: &[u8]) -> i128 {
        let nanos = bytes.first_chunk().map_or(0, |&nanos| i64::from_le_bytes(nanos));
        let day = bytes.last_chunk().map_or(0, |&day| i32::from_le_bytes(day));
        midnight(i64::from(day) - EPOCH_JULIAN_DAY) + i128::from(nanos)
    }

    /// Hive always reads it in the hybrid calendar.
    fn int96(bytes: &[u8], zone: &WriterZone) -> i128 {
        let instant = Self::int96_instant(bytes);
        let second = i128::from(NANOS_PER_SECOND);
        let offset = zone
            .fixed_offset_seconds()
            .unwrap_or_else(|| zone.offset_seconds(instant.div_euclid(second) as i64));
        proleptic_nanos(instant + i128::from(offset) * second)
    }
}

/// The type that a leaf holds, if Hive has one. Where the file leaves it open, `wanted` decides.
pub fn stored_type(leaf: &ColumnDescriptor, wanted: &DataType) -> Option<DataType> {
    if let Some((_, is_instant)) = time_unit(leaf) {
        return Some(if is_instant { DataType::TimestampLocalTz } else { DataType::Timestamp });
    }
    Some(match (leaf.physical_type(), leaf.converted_type()) {
        (_, ConvertedType::DECIMAL) => {
            let precision = u8::try_from(leaf.type_precision())
                .ok()
                .filter(|&digits| digits <= DataType::MAX_PRECISION)?;
            DataType::Decimal(precision, leaf.type_scale().try_into().ok()?)
        }
        (_, ConvertedType::INTERVAL) => return None,
        _ if leaf.logical_type_ref() == Some(&LogicalType::Float16) => return None,
        (Physical::BOOLEAN, _) => DataType::Boolean,
        (Physical::INT32, ConvertedType::DATE) => DataType::Date,
        (Physical::INT32, ConvertedType::INT_8) => DataType::TinyInt,
        (Physical::INT32, ConvertedType::INT_16 | ConvertedType::UINT_8) => DataType::SmallInt,
        (Physical::INT32, ConvertedType::UINT_32) => DataType::BigInt,
        (Physical::INT32, _) => DataType::Int,
        (Physical::INT64, ConvertedType::UINT_64) => DataType::Decimal(20, 0),
        (Physical::INT64, _) => DataType::BigInt,
        (Physical::INT96, _) if *wanted == DataType::TimestampLocalTz => return None,
        (Physical::INT96, _) => DataType::Timestamp,
        (Physical::FLOAT, _) => DataType::Float,
        (Physical::DOUBLE, _) => DataType::Double,
        (Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY, _) => DataType::String,
    })
}

/// The nanoseconds in one unit of an INT64 timestamp, and whether it is an instant.
fn time_unit(leaf: &ColumnDescriptor) -> Option<(i128, bool)> {
    match (leaf.logical_type_ref(), leaf.converted_type()) {
        (Some(LogicalType::Timestamp(timestamp)), _) => {
            let nanos = match timestamp.unit {
                TimeUnit::MILLIS => 1_000_000,
                TimeUnit::MICROS => 1_000,
                TimeUnit::NANOS => 1,
            };
            Some((nanos, timestamp.is_adjusted_to_u_t_c))
        }
        (_, ConvertedType::TIMESTAMP_MILLIS) => Some((1_000_000, true)),
        (_, ConvertedType::TIMESTAMP_MICROS) => Some((1_000, true)),
        _ => None,
    }
}

fn describe(leaf: &ColumnDescriptor) -> String {
    format!("{} ({})", leaf.physical_type(), leaf.converted_type())
}

/// Applies `read` to the bytes of every row, NULL or not.
fn map_bytes<T>(values: &ArrayRef, read: impl Fn(&[u8]) -> T) -> Vec<T> {
    let rows = 0..values.len();
    if let Some(fixed) = values.as_fixed_size_binary_opt() {
        match fixed.value_length() as usize {
            0 => rows.map(|_| read(&[])).collect(),
            length => fixed.value_data().chunks_exact(length).take(rows.len()).map(read).collect(),
        }
    } else if let Some(views) = values.as_binary_view_opt() {
        rows.map(|row| read(views.value(row))).collect()
    } else {
        let binary = values.as_binary::<i32>();
        rows.map(|row| read(binary.value(row))).collect()
    }
}

#[inline]
fn big_endian(bytes: &[u8]) -> i128 {
    let sign = bytes.first().map_or(0, |&first| first as i8 >> 7);
    if bytes.len() <= 8 {
        bytes.iter().fold(i64::from(sign), |value, &byte| value << 8 | i64::from(byte)).into()
    } else {
        bytes.iter().fold(i128::from(sign), |value, &byte| value << 8 | i128::from(byte))
    }
}
