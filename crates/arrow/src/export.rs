//! From our layouts to standard Arrow.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Int8Type, Int16Type, Int32Type, Int64Type,
    IntervalMonthDayNanoType,
};
use arrow_array::{
    Array, ArrayRef, BinaryArray, ListArray, MapArray, NullArray, RecordBatch, RecordBatchOptions,
    StringArray, StructArray, make_array,
};
use arrow_buffer::{IntervalMonthDayNano, OffsetBuffer};
use arrow_schema::{DataType as ArrowType, SchemaRef};
use llap_core::array::{AsLayout, BytesArray, Rows};
use llap_core::text::{self, TimeZone};
use llap_core::{Code, DataType, Error, Field, Layout, Result, Value, view};

use crate::nested;
use crate::types::{Timestamps, arrow_type, in_column, key_type};

/// `schema` is what [`crate::schema`] gives for the same columns, with any metadata.
pub fn export_rows(
    rows: &Rows,
    columns: &[Field],
    schema: &SchemaRef,
    timestamps: Timestamps,
) -> Result<RecordBatch> {
    let column = |(array, field): (&ArrayRef, &Field)| {
        export(array, &field.data_type, timestamps).map_err(|error| in_column(&field.name, &error))
    };
    let arrays = rows.columns.iter().zip(columns).map(column).collect::<Result<_>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(rows.len));
    Ok(RecordBatch::try_new_with_options(schema.clone(), arrays, &options)?)
}

/// Gives an array of [`arrow_type`]. As in Hive, a `CHAR` is padded, and bytes that are not UTF-8 are replaced.
pub fn export(array: &ArrayRef, data_type: &DataType, timestamps: Timestamps) -> Result<ArrayRef> {
    let target = arrow_type(data_type, timestamps);
    Ok(match data_type {
        DataType::Void => Arc::new(NullArray::new(array.len())),
        DataType::Boolean | DataType::BigInt | DataType::Double => array.clone(),
        DataType::TinyInt => Arc::new(array.longs().unary::<_, Int8Type>(|value| value as i8)),
        DataType::SmallInt => Arc::new(array.longs().unary::<_, Int16Type>(|value| value as i16)),
        DataType::Int => Arc::new(array.longs().unary::<_, Int32Type>(|value| value as i32)),
        DataType::Date => Arc::new(array.longs().unary::<_, Date32Type>(|value| value as i32)),
        DataType::Float => Arc::new(array.doubles().unary::<_, Float32Type>(|value| value as f32)),
        DataType::Decimal(..) if data_type.layout() == Layout::Long => {
            Arc::new(array.longs().unary::<_, Decimal128Type>(i128::from).with_data_type(target))
        }
        DataType::Decimal(..) => Arc::new(array.wides().clone().with_data_type(target)),
        DataType::Binary => Arc::new(gather(array.bytes())?),
        DataType::String | DataType::Varchar(_) => match StringArray::try_from_binary(gather(array.bytes())?)
        {
            Ok(strings) => Arc::new(strings),
            Err(_) => as_clients_see(array, data_type)?,
        },
        DataType::Char(_) => as_clients_see(array, data_type)?,
        DataType::IntervalYearMonth => {
            Arc::new(array.longs().unary::<_, IntervalMonthDayNanoType>(|months| {
                IntervalMonthDayNano::new(months as i32, 0, 0)
            }))
        }
        DataType::Timestamp | DataType::TimestampLocalTz | DataType::IntervalDayTime => {
            ticks(array, data_type, target, timestamps)?
        }
        DataType::Array(_) | DataType::Map(..) | DataType::Struct(_) | DataType::Union(_) => {
            export_nested(array, data_type, target, timestamps)?
        }
    })
}

fn export_nested(
    array: &ArrayRef,
    data_type: &DataType,
    target: ArrowType,
    timestamps: Timestamps,
) -> Result<ArrayRef> {
    let nulls = array.nulls().cloned();
    let items = || {
        let list = array.as_list::<i32>();
        nested::items(list.offsets(), list.values(), list.nulls())
    };
    Ok(match (data_type, target) {
        (DataType::Array(item), ArrowType::List(field)) => {
            let (offsets, items) = items()?;
            Arc::new(ListArray::try_new(field, offsets, export(&items, item, timestamps)?, nulls)?)
        }
        (DataType::Map(key, value), ArrowType::Map(field, _)) => {
            let (offsets, entries) = items()?;
            if entries.as_struct().column(0).null_count() > 0 {
                return Err(Error::new(Code::Execution, "A map has a NULL key, which Arrow cannot hold"));
            }
            let entry = [Field::new("key", key_type(key).clone()), Field::new("value", (**value).clone())];
            let entries = export_nested(
                &entries,
                &DataType::Struct(entry.into()),
                field.data_type().clone(),
                timestamps,
            )?;
            Arc::new(MapArray::try_new(field, offsets, entries.as_struct().clone(), nulls, false)?)
        }
        (_, ArrowType::Struct(fields)) => {
            let members = nested::members(array.as_struct())?.into_iter().zip(data_type.members());
            let members = members.map(|(member, data_type)| export(&member, &data_type, timestamps));
            Arc::new(StructArray::try_new_with_length(
                fields,
                members.collect::<Result<_>>()?,
                nulls,
                array.len(),
            )?)
        }
        _ => return Err(Error::internal(format!("{data_type} is not nested"))),
    })
}

/// Copies the values into one buffer.
fn gather(array: &BytesArray) -> Result<BinaryArray> {
    let total: usize = array.views().iter().map(|&view| view::len(view)).sum();
    check_size(total)?;
    let (mut bytes, mut offsets) = (Vec::with_capacity(total + 16), Vec::with_capacity(array.len() + 1));
    offsets.push(0);
    for (row, &view) in array.views().iter().enumerate() {
        let view = if array.is_null(row) { 0 } else { view };
        if view::is_inline(view) {
            // A copy of a fixed size is two instructions, and one of a varying size is a call.
            let end = bytes.len() + view::len(view);
            bytes.extend_from_slice(&(view >> 32).to_le_bytes());
            bytes.truncate(end);
        } else {
            bytes.extend_from_slice(array.value(row));
        }
        offsets.push(bytes.len() as i32);
    }
    Ok(BinaryArray::try_new(OffsetBuffer::new(offsets.into()), bytes.into(), array.nulls().cloned())?)
}

fn as_clients_see(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    let (mut bytes, mut offsets, mut value) = (Vec::new(), vec![0], Vec::new());
    for row in 0..array.len() {
        if array.is_valid(row) {
            value.clear();
            text::write_value(&mut value, data_type, array, row, &TimeZone::UTC);
            bytes.extend_from_slice(String::from_utf8_lossy(&value).as_bytes());
            check_size(bytes.len())?;
        }
        offsets.push(bytes.len() as i32);
    }
    Ok(Arc::new(StringArray::try_new(
        OffsetBuffer::new(offsets.into()),
        bytes.into(),
        array.nulls().cloned(),
    )?))
}

fn check_size(bytes: usize) -> Result<()> {
    match i32::try_from(bytes) {
        Ok(_) => Ok(()),
        Err(_) => Err(Error::new(Code::LimitExceeded, "One batch has more than 2 GB of text")),
    }
}

fn ticks(
    array: &ArrayRef,
    data_type: &DataType,
    target: ArrowType,
    timestamps: Timestamps,
) -> Result<ArrayRef> {
    let refusal = |nanos: i128, why: &str| {
        let mut value = Vec::new();
        text::write_scalar(&mut value, data_type, &Value::Wide(nanos), &TimeZone::UTC);
        Error::new(Code::Execution, format!("The {data_type} {} {why}", String::from_utf8_lossy(&value)))
    };
    let ticks = match timestamps {
        Timestamps::Exact => return Ok(Arc::new(array.wides().clone().with_data_type(target))),
        Timestamps::Nanoseconds => array.wides().try_unary::<_, Int64Type, _>(|nanos| {
            i64::try_from(nanos).map_err(|_| refusal(nanos, "is outside the range of Arrow's nanoseconds"))
        }),
        Timestamps::Microseconds | Timestamps::Truncated => array.wides().try_unary(|nanos| {
            // Dividing 128 bits is many times slower.
            let micros = i64::try_from(nanos)
                .map_or_else(|_| nanos.div_euclid(1000), |nanos| nanos.div_euclid(1000).into());
            if micros * 1000 != nanos && timestamps == Timestamps::Microseconds {
                return Err(refusal(nanos, "has more digits than Arrow's microseconds"));
            }
            i64::try_from(micros).map_err(|_| refusal(nanos, "is outside the range of Arrow's microseconds"))
        }),
    };
    Ok(make_array(ticks?.into_data().into_builder().data_type(target).build()?))
}
