//! From standard Arrow to our layouts.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type, Int64Type, IntervalMonthDayNanoType};
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType as ArrowType, IntervalUnit, TimeUnit};
use llap_core::array::{self, AsLayout, BytesArray, Rows};
use llap_core::text::calendar::{NANOS_PER_DAY, NANOS_PER_SECOND};
use llap_core::{Code, DataType, Error, Field, Layout, Result, text};

use crate::nested;
use crate::types::{EXACT_SECONDS, hive_type, in_column};

/// From 0000-01-01 to 9999-12-31.
const DAYS: std::ops::RangeInclusive<i128> = -719_528..=2_932_896;

/// Columns are matched by position.
pub fn import_rows(batch: &RecordBatch, columns: &[Field]) -> Result<Rows> {
    if batch.num_columns() != columns.len() {
        let message = format!("Expected {} columns, and got {}", columns.len(), batch.num_columns());
        return Err(Error::new(Code::ColumnCountMismatch, message));
    }
    let column = |(array, field): (&ArrayRef, &Field)| {
        import(array, &field.data_type).map_err(|error| in_column(&field.name, &error))
    };
    let columns = batch.columns().iter().zip(columns).map(column).collect::<Result<_>>()?;
    Ok(Rows { columns, len: batch.num_rows() })
}

/// Gives the values in the layout of `data_type`. Any Arrow type of the same kind will do: numbers for a
/// number, text for text, and whatever [`crate::export`] gives. Fractions are rounded to a `DECIMAL` or a
/// `FLOAT`, and text is cut to a `VARCHAR`, as by a cast. A struct's members are matched by position.
pub fn import(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    use ArrowType as A;
    let source = array.data_type();
    let is_bytes = || matches!(hive_type(source), Ok(DataType::String | DataType::Binary));
    match (source, data_type) {
        _ if array.logical_null_count() == array.len() => Ok(array::nulls(data_type, array.len())),
        (A::Dictionary(_, values), _) => import(&cast(array, values)?, data_type),
        (A::RunEndEncoded(_, values), _) => import(&cast(array, values.data_type())?, data_type),
        (A::Boolean, DataType::Boolean) => Ok(array.clone()),
        _ if source.is_numeric() && data_type.is_numeric() => number(array, data_type),
        _ if data_type.layout() == Layout::Bytes && is_bytes() => bytes(array, data_type),
        (A::Date32 | A::Date64 | A::Timestamp(..), DataType::Date) => {
            let days = nanoseconds(array, data_type)?.wides().try_unary::<_, Int64Type, _>(|nanos| {
                let day = i128::from(NANOS_PER_DAY);
                if nanos % day == 0 {
                    Ok((nanos / day) as i64)
                } else {
                    Err(misfit("A time of day", data_type))
                }
            });
            Ok(Arc::new(days?))
        }
        (
            A::Date32 | A::Date64 | A::Timestamp(..) | &EXACT_SECONDS,
            DataType::Timestamp | DataType::TimestampLocalTz,
        )
        | (A::Duration(_) | &EXACT_SECONDS, DataType::IntervalDayTime) => nanoseconds(array, data_type),
        (A::Interval(_), DataType::IntervalYearMonth) => {
            let intervals = cast(array, &A::Interval(IntervalUnit::MonthDayNano))?;
            let months = intervals.as_primitive::<IntervalMonthDayNanoType>().try_unary::<_, Int64Type, _>(
                |interval| {
                    let is_months = interval.days == 0 && interval.nanoseconds == 0;
                    if is_months {
                        Ok(interval.months.into())
                    } else {
                        Err(misfit("An interval of days", data_type))
                    }
                },
            );
            Ok(Arc::new(months?))
        }
        (A::LargeList(item) | A::FixedSizeList(item, _) | A::ListView(item) | A::LargeListView(item), _) => {
            import(&cast(array, &A::List(item.clone()))?, data_type)
        }
        (A::List(_) | A::Map(..), _) if let Some(element) = data_type.element() => {
            let (offsets, items) = match array.as_map_opt() {
                Some(map) => nested::items(map.offsets(), map.entries(), map.nulls())?,
                None => {
                    nested::items(array.as_list().offsets(), array.as_list::<i32>().values(), array.nulls())?
                }
            };
            Ok(array::list(offsets, import(&items, &element)?, array.nulls().cloned()))
        }
        (A::Struct(fields), DataType::Struct(_) | DataType::Union(_))
            if fields.len() == data_type.members().len() =>
        {
            let members = nested::members(array.as_struct())?.into_iter().zip(data_type.members());
            let members = members.map(|(member, data_type)| import(&member, &data_type));
            Ok(array::structs(members.collect::<Result<_>>()?, array.nulls().cloned(), array.len()))
        }
        _ => Err(misfit(format_args!("The Arrow type {source}"), data_type)),
    }
}

fn number(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    if let DataType::Decimal(precision, scale) = *data_type {
        let digits = cast(array, &ArrowType::Decimal128(precision, scale as i8))?;
        let digits = digits.wides();
        digits.validate_decimal_precision(precision).map_err(|_| misfit("A number", data_type))?;
        return Ok(match data_type.layout() {
            Layout::Long => Arc::new(digits.unary::<_, Int64Type>(|digits| digits as i64)),
            _ => Arc::new(digits.clone().with_data_type(data_type.arrow())),
        });
    }
    if !data_type.is_integer() {
        let doubles = cast(array, &ArrowType::Float64)?;
        let narrowed = || Arc::new(doubles.doubles().unary::<_, Float64Type>(|value| (value as f32).into()));
        return Ok(if *data_type == DataType::Float { narrowed() } else { doubles });
    }
    let longs = cast(array, &ArrowType::Int64)?;
    // pandas turns integers into doubles as soon as one is missing.
    if !array.data_type().is_integer() {
        let (whole, given) = (longs.longs().iter(), cast(array, &ArrowType::Float64)?);
        if let Some((_, Some(value))) = whole.zip(given.doubles()).find(|(a, b)| a.map(|a| a as f64) != *b) {
            return Err(misfit(format_args!("The number {value}"), data_type));
        }
    }
    let range = text::integer_range(data_type);
    let outside = match *data_type {
        DataType::BigInt => None,
        _ => longs.longs().iter().flatten().find(|value| !range.contains(value)),
    };
    outside.map_or(Ok(longs), |value| Err(misfit(format_args!("The number {value}"), data_type)))
}

fn bytes(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    let views = match array.data_type() {
        ArrowType::Utf8 | ArrowType::LargeUtf8 | ArrowType::Utf8View => {
            cast(array, &ArrowType::Utf8View)?.as_string_view().clone().to_binary_view()
        }
        ArrowType::FixedSizeBinary(_) => array.as_fixed_size_binary().iter().collect(),
        _ => cast(array, &ArrowType::BinaryView)?.bytes().clone(),
    };
    // Our kernels may read the view of a NULL, which Arrow lets hold anything.
    let has_hidden_text =
        views.nulls().is_some_and(|nulls| (!nulls.inner()).set_indices().any(|row| views.views()[row] != 0));
    if matches!(data_type, DataType::String | DataType::Binary) && !has_hidden_text {
        return Ok(Arc::new(views));
    }
    Ok(Arc::new(views.iter().map(|value| Some(text::fit_text(value?, data_type))).collect::<BytesArray>()))
}

fn nanoseconds(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    let tick = i128::from(match array.data_type() {
        ArrowType::Date32 => NANOS_PER_DAY,
        ArrowType::Date64 => 1_000_000,
        ArrowType::Timestamp(unit, _) | ArrowType::Duration(unit) => match unit {
            TimeUnit::Second => NANOS_PER_SECOND,
            TimeUnit::Millisecond => 1_000_000,
            TimeUnit::Microsecond => 1_000,
            TimeUnit::Nanosecond => 1,
        },
        _ => 1,
    });
    let nanos = match array.as_primitive_opt::<Decimal128Type>() {
        Some(exact) => exact.clone().with_data_type(DataType::Timestamp.arrow()),
        None => cast(array, &ArrowType::Int64)?.longs().unary(|ticks| i128::from(ticks) * tick),
    };
    let range = DAYS.start() * i128::from(NANOS_PER_DAY)..(DAYS.end() + 1) * i128::from(NANOS_PER_DAY);
    if *data_type != DataType::IntervalDayTime && nanos.iter().flatten().any(|nanos| !range.contains(&nanos))
    {
        return Err(misfit("A year outside 0000 to 9999", data_type));
    }
    Ok(Arc::new(nanos))
}

fn cast(array: &ArrayRef, target: &ArrowType) -> Result<ArrayRef> {
    let options = CastOptions { safe: false, ..CastOptions::default() };
    cast_with_options(array, target, &options).map_err(|error| Error::new(Code::Execution, error.to_string()))
}

fn misfit(what: impl std::fmt::Display, data_type: &DataType) -> Error {
    Error::new(Code::Execution, format!("{what} does not fit the type {data_type}"))
}
