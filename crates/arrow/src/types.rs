//! Which Arrow type stands for each of Hive's, and the other way round.

use std::sync::Arc;

use arrow_schema::{
    DataType as ArrowType, Field as ArrowField, FieldRef, Fields, IntervalUnit, Schema, TimeUnit,
};
use llap_core::{DataType, Error, Field, Result};
use serde::{Deserialize, Serialize};

/// How timestamps and day-time intervals leave. No Arrow timestamp holds both nanoseconds and the year 9999.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Timestamps {
    /// A value with finer digits is an error.
    #[default]
    Microseconds,
    /// Microseconds, without the finer digits.
    Truncated,
    /// A value outside the years 1677 to 2262 is an error.
    Nanoseconds,
    /// Seconds as `decimal128(38, 9)`, which holds every value.
    Exact,
}

pub(crate) const EXACT_SECONDS: ArrowType = ArrowType::Decimal128(38, 9);

pub fn schema(columns: &[Field], timestamps: Timestamps) -> Schema {
    Schema::new(arrow_fields(columns, timestamps))
}

/// A union is a struct of a `tag` and the members `field0`, `field1` and so on, because few programs read
/// Arrow's own unions.
pub fn arrow_type(data_type: &DataType, timestamps: Timestamps) -> ArrowType {
    let unit =
        if timestamps == Timestamps::Nanoseconds { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
    match data_type {
        DataType::Void => ArrowType::Null,
        DataType::Boolean => ArrowType::Boolean,
        DataType::TinyInt => ArrowType::Int8,
        DataType::SmallInt => ArrowType::Int16,
        DataType::Int => ArrowType::Int32,
        DataType::BigInt => ArrowType::Int64,
        DataType::Float => ArrowType::Float32,
        DataType::Double => ArrowType::Float64,
        DataType::Decimal(precision, scale) => ArrowType::Decimal128(*precision, *scale as i8),
        DataType::String | DataType::Varchar(_) | DataType::Char(_) => ArrowType::Utf8,
        DataType::Binary => ArrowType::Binary,
        DataType::Date => ArrowType::Date32,
        DataType::Timestamp | DataType::TimestampLocalTz | DataType::IntervalDayTime
            if timestamps == Timestamps::Exact =>
        {
            EXACT_SECONDS
        }
        DataType::Timestamp => ArrowType::Timestamp(unit, None),
        DataType::TimestampLocalTz => ArrowType::Timestamp(unit, Some("UTC".into())),
        DataType::IntervalDayTime => ArrowType::Duration(unit),
        DataType::IntervalYearMonth => ArrowType::Interval(IntervalUnit::MonthDayNano),
        DataType::Array(item) => ArrowType::new_list(arrow_type(item, timestamps), true),
        DataType::Map(key, value) => {
            let key = ArrowField::new("key", arrow_type(key_type(key), timestamps), false);
            let value = ArrowField::new("value", arrow_type(value, timestamps), true);
            ArrowType::Map(Arc::new(ArrowField::new_struct("entries", vec![key, value], false)), false)
        }
        DataType::Struct(fields) => ArrowType::Struct(arrow_fields(fields, timestamps)),
        DataType::Union(alternatives) => {
            let member =
                |(index, member): (usize, &DataType)| Field::new(format!("field{index}"), member.clone());
            let members = alternatives.iter().enumerate().map(member);
            let fields: Vec<_> = [Field::new("tag", DataType::TinyInt)].into_iter().chain(members).collect();
            ArrowType::Struct(arrow_fields(&fields, timestamps))
        }
    }
}

/// Arrow has no map whose keys are of the null type. Such a map is empty, so any type will do.
pub(crate) fn key_type(key: &DataType) -> &DataType {
    if *key == DataType::Void { &DataType::Boolean } else { key }
}

fn arrow_fields(fields: &[Field], timestamps: Timestamps) -> Fields {
    fields
        .iter()
        .map(|field| ArrowField::new(&field.name, arrow_type(&field.data_type, timestamps), true))
        .collect()
}

/// The fields, in the types that [`hive_type`] gives them.
pub fn hive_fields(fields: &Fields) -> Result<Vec<Field>> {
    let field = |field: &FieldRef| match hive_type(field.data_type()) {
        Ok(data_type) => Ok(Field::new(field.name(), data_type)),
        Err(error) => Err(in_column(field.name(), &error)),
    };
    fields.iter().map(field).collect()
}

/// The narrowest type that holds every value of `arrow`.
pub fn hive_type(arrow: &ArrowType) -> Result<DataType> {
    use ArrowType as A;
    Ok(match arrow {
        A::Null => DataType::Void,
        A::Boolean => DataType::Boolean,
        A::Int8 => DataType::TinyInt,
        A::Int16 | A::UInt8 => DataType::SmallInt,
        A::Int32 | A::UInt16 => DataType::Int,
        A::Int64 | A::UInt32 => DataType::BigInt,
        A::UInt64 => DataType::Decimal(20, 0),
        A::Float16 | A::Float32 => DataType::Float,
        A::Float64 => DataType::Double,
        A::Decimal32(precision, scale)
        | A::Decimal64(precision, scale)
        | A::Decimal128(precision, scale)
        | A::Decimal256(precision, scale)
            if (1..=DataType::MAX_PRECISION).contains(precision)
                && (0..=*precision as i8).contains(scale) =>
        {
            DataType::Decimal(*precision, *scale as u8)
        }
        A::Utf8 | A::LargeUtf8 | A::Utf8View => DataType::String,
        A::Binary | A::LargeBinary | A::BinaryView | A::FixedSizeBinary(_) => DataType::Binary,
        A::Date32 | A::Date64 => DataType::Date,
        A::Timestamp(_, None) => DataType::Timestamp,
        A::Timestamp(_, Some(_)) => DataType::TimestampLocalTz,
        A::Duration(_) => DataType::IntervalDayTime,
        A::Interval(IntervalUnit::YearMonth | IntervalUnit::MonthDayNano) => DataType::IntervalYearMonth,
        A::List(item)
        | A::LargeList(item)
        | A::FixedSizeList(item, _)
        | A::ListView(item)
        | A::LargeListView(item) => DataType::Array(hive_type(item.data_type())?.into()),
        A::Map(entries, _) => match <[DataType; 2]>::try_from(hive_type(entries.data_type())?.members()) {
            Ok([key, value]) => DataType::Map(key.into(), value.into()),
            Err(_) => return Err(Error::unsupported("A map whose entries are not a key and a value")),
        },
        A::Struct(fields) if !fields.is_empty() => {
            let lowered = |field: Field| Field::new(field.name.to_lowercase(), field.data_type);
            DataType::Struct(hive_fields(fields)?.into_iter().map(lowered).collect())
        }
        A::Dictionary(_, values) => hive_type(values)?,
        A::RunEndEncoded(_, values) => hive_type(values.data_type())?,
        _ => return Err(Error::unsupported(format_args!("The Arrow type {arrow}"))),
    })
}

pub(crate) fn in_column(name: &str, error: &Error) -> Error {
    Error::new(error.code(), format!("Column {name}: {}", error.message()))
        .with_hint(error.hint().map(str::to_owned))
}
