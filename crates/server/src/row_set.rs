//! Results on the wire: the `TTableSchema` of their columns, and their rows as a columnar `TRowSet`.

use arrow_array::{Array, ArrayRef};
use jiff::tz::TimeZone;
use llap_core::array::{AsLayout, Rows};
use llap_core::{DataType, Field, text};
use llap_thrift::{Struct, Value, tag, write_bytes, write_sized};

pub fn schema(columns: &[Field]) -> Struct {
    // Nested types too are primitive entries: JDBC reads nothing else.
    let describe = |(field, position): (&Field, i32)| {
        let data_type = &field.data_type;
        let entry = Struct::new().with(1, type_id(data_type)).with_optional(2, qualifiers(data_type));
        let types = Struct::new().with(1, Value::structs([Struct::new().with(1, entry)]));
        Struct::new().with(1, field.name.as_str()).with(2, types).with(3, position)
    };
    Struct::new().with(1, Value::structs(columns.iter().zip(1..).map(describe)))
}

/// `TTypeId`.
pub fn type_id(data_type: &DataType) -> i32 {
    match data_type {
        DataType::Boolean => 0,
        DataType::TinyInt => 1,
        DataType::SmallInt => 2,
        DataType::Int => 3,
        DataType::BigInt => 4,
        DataType::Float => 5,
        DataType::Double => 6,
        DataType::String => 7,
        DataType::Timestamp => 8,
        DataType::Binary => 9,
        DataType::Array(_) => 10,
        DataType::Map(..) => 11,
        DataType::Struct(_) => 12,
        DataType::Union(_) => 13,
        DataType::Decimal(..) => 15,
        DataType::Void => 16,
        DataType::Date => 17,
        DataType::Varchar(_) => 18,
        DataType::Char(_) => 19,
        DataType::IntervalYearMonth => 20,
        DataType::IntervalDayTime => 21,
        DataType::TimestampLocalTz => 22,
    }
}

fn qualifiers(data_type: &DataType) -> Option<Struct> {
    let entry = |name: &str, value: u32| (name.into(), Struct::new().with(1, value as i32).into());
    let entries = match *data_type {
        DataType::Decimal(precision, scale) => {
            vec![entry("precision", precision.into()), entry("scale", scale.into())]
        }
        DataType::Char(length) | DataType::Varchar(length) => vec![entry("characterMaximumLength", length)],
        _ => return None,
    };
    Some(Struct::new().with(1, Value::Map(tag::BYTES, tag::STRUCT, entries)))
}

/// Even with no rows there is a typed entry for each column, which the Python clients index into.
pub fn encode(columns: &[Field], first_row: u64, batches: &[Rows], zone: &TimeZone) -> Struct {
    let columns = columns.iter().enumerate().map(|(index, field)| {
        let arrays: Vec<_> = batches.iter().map(|batch| &batch.columns[index]).collect();
        encode_column(&field.data_type, &arrays, zone)
    });
    Struct::new().with(1, first_row as i64).with(2, Value::structs([])).with(3, Value::structs(columns))
}

fn encode_column(data_type: &DataType, arrays: &[&ArrayRef], zone: &TimeZone) -> Struct {
    // The member of the `TColumn` union, and the type of its items.
    let (member, item_tag) = match data_type {
        DataType::Boolean => (1, tag::BOOL),
        DataType::TinyInt => (2, tag::BYTE),
        DataType::SmallInt => (3, tag::I16),
        DataType::Int => (4, tag::I32),
        DataType::BigInt => (5, tag::I64),
        DataType::Float | DataType::Double => (6, tag::DOUBLE),
        DataType::Binary => (8, tag::BYTES),
        _ => (7, tag::BYTES),
    };
    let len: usize = arrays.iter().map(|array| array.len()).sum();
    let mut items = Vec::with_capacity(len * 8);
    let mut nulls = vec![0u8; len.div_ceil(8)];
    let mut start = 0;
    for array in arrays {
        write_items(&mut items, data_type, array.as_ref(), zone);
        if let Some(valid) = array.nulls() {
            for row in (!valid.inner()).set_indices().map(|row| start + row) {
                nulls[row / 8] |= 1 << (row % 8);
            }
        }
        start += array.len();
    }
    // As in Hive, trailing zero bytes are left out: clients walk the mask bit by bit.
    nulls.resize(nulls.iter().rposition(|byte| *byte != 0).map_or(1, |last| last + 1), 0);
    let column = Struct::new().with(1, Value::EncodedList(item_tag, len, items)).with(2, nulls);
    Struct::new().with(member, column)
}

/// A NULL still takes a slot, whose value means nothing.
fn write_items(out: &mut Vec<u8>, data_type: &DataType, array: &dyn Array, zone: &TimeZone) {
    let longs = || array.longs().values().iter().copied();
    let doubles = || array.doubles().values().iter().copied();
    match data_type {
        DataType::Boolean => out.extend(array.bools().values().iter().map(u8::from)),
        DataType::TinyInt => out.extend(longs().map(|value| value as u8)),
        DataType::SmallInt => out.extend(longs().flat_map(|value| (value as i16).to_be_bytes())),
        DataType::Int => out.extend(longs().flat_map(|value| (value as i32).to_be_bytes())),
        DataType::BigInt => out.extend(longs().flat_map(i64::to_be_bytes)),
        DataType::Double => out.extend(doubles().flat_map(f64::to_be_bytes)),
        DataType::Float => {
            out.extend(doubles().flat_map(|value| widen_by_digits(value as f32).to_be_bytes()))
        }
        DataType::Binary => {
            array.bytes().iter().for_each(|value| write_bytes(out, value.unwrap_or_default()))
        }
        DataType::String | DataType::Varchar(_) => {
            array.bytes().iter().for_each(|value| write_text(out, value.unwrap_or_default()));
        }
        _ => {
            let mut value = Vec::new();
            for row in 0..array.len() {
                if array.is_valid(row) {
                    text::write_value(&mut value, data_type, array, row, zone);
                }
                write_text(out, &value);
                value.clear();
            }
        }
    }
}

/// Python's Thrift fails a whole fetch on one string that is not UTF-8. Java replaces such bytes.
fn write_text(out: &mut Vec<u8>, bytes: &[u8]) {
    if bytes.is_ascii() {
        write_bytes(out, bytes);
    } else {
        write_sized(out, |out| out.extend_from_slice(String::from_utf8_lossy(bytes).as_bytes()));
    }
}

/// Hive sends the float 1.1 as the double 1.1, not as 1.100000023841858.
fn widen_by_digits(value: f32) -> f64 {
    ryu::Buffer::new().format(value).parse().unwrap_or(value.into())
}

#[cfg(test)]
mod tests {
    use llap_core::Value as Cell;
    use llap_core::array::from_values;

    use super::*;

    /// The items and the null mask of a column made of `batches`.
    fn encoded(data_type: &DataType, batches: &[&[Cell]]) -> (Vec<u8>, Vec<u8>) {
        let arrays: Vec<_> = batches.iter().map(|cells| from_values(data_type, *cells)).collect();
        let column = encode_column(data_type, &arrays.iter().collect::<Vec<_>>(), &TimeZone::UTC);
        let column = column.member().unwrap().as_struct().unwrap();
        let Some(Value::EncodedList(_, _, items)) = column.get(1) else { panic!("no items") };
        (items.clone(), column.bytes(2).unwrap().to_vec())
    }

    #[test]
    fn null_bits_continue_across_batches_and_stop_at_the_last_null() {
        let ones = vec![Cell::Long(1); 9];
        let (items, nulls) = encoded(&DataType::TinyInt, &[&[Cell::Null], &ones, &[Cell::Null], &ones]);
        assert_eq!((items.len(), nulls), (20, vec![0b1, 0b100]));
        assert_eq!(encoded(&DataType::Int, &[]), (vec![], vec![0]));
    }

    #[test]
    fn a_float_keeps_its_short_digits() {
        let (items, _) = encoded(&DataType::Float, &[&[Cell::Double(1.1f32.into())]]);
        assert_eq!(items, 1.1f64.to_be_bytes());
        assert_eq!(widen_by_digits(f32::NEG_INFINITY), f64::NEG_INFINITY);
    }

    #[test]
    fn only_binary_carries_bytes_that_are_not_text() {
        let cells = [Cell::Bytes([0xff].into())];
        assert_eq!(encoded(&DataType::Binary, &[&cells]).0, b"\0\0\0\x01\xff");
        assert_eq!(encoded(&DataType::String, &[&cells]).0, b"\0\0\0\x03\xef\xbf\xbd");
    }
}
