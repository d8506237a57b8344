use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType;
use arrow_array::{ArrayRef, Date32Array, Float64Array, Int64Array, StringArray};
use llap_core::array::{AsLayout, from_values};
use llap_core::{DataType, Field, Layout, Value, text};

use super::*;

fn random_type(random: &mut fastrand::Rng, depth: u32) -> DataType {
    let mut inner = || random_type(&mut random.fork(), depth + 1);
    let (first, second) = if depth < 2 { (inner(), inner()) } else { (DataType::Int, DataType::Char(3)) };
    match random.u8(..9) {
        0 => DataType::Array(first.into()),
        1 => DataType::Map(DataType::String.into(), first.into()),
        2 => DataType::Struct([Field::new("a", first), Field::new("b", second)].into()),
        3 => DataType::Union([first, second].into()),
        4 => DataType::Decimal(random.u8(5..=38), 2),
        _ => DataType::WITHOUT_PARAMETERS[random.usize(..DataType::WITHOUT_PARAMETERS.len())].clone(),
    }
}

fn random_value(random: &mut fastrand::Rng, data_type: &DataType) -> Value {
    if random.u8(..5) == 0 || *data_type == DataType::Void {
        return Value::Null;
    }
    let items = 0..random.usize(..4);
    match (data_type, data_type.layout()) {
        (DataType::Array(item), _) => Value::Nested(items.map(|_| random_value(random, item)).collect()),
        (DataType::Map(_, value), _) => {
            let entry =
                |key: usize| Value::Nested(vec![Value::text(&key.to_string()), random_value(random, value)]);
            Value::Nested(items.map(entry).collect())
        }
        (_, Layout::Nested) => {
            Value::Nested(data_type.members().iter().map(|member| random_value(random, member)).collect())
        }
        (_, Layout::Bool) => Value::Bool(random.bool()),
        (_, Layout::Long) => Value::Long(random.i8(..).into()),
        (_, Layout::Wide) => Value::Wide(i128::from(random.i8(-99..99)) * 1000),
        (_, Layout::Double) => Value::Double(random.f32().into()),
        (_, Layout::Bytes) => {
            Value::Bytes(text::fit_text("é".repeat(random.usize(..12)).as_bytes(), data_type).into())
        }
    }
}

#[test]
fn what_is_exported_comes_back_the_same() {
    let mut random = fastrand::Rng::with_seed(4);
    for round in 0..600 {
        let data_type = random_type(&mut random, 0);
        let timestamps = [Timestamps::Microseconds, Timestamps::Nanoseconds, Timestamps::Exact][round % 3];
        let values: Vec<_> = (0..12).map(|_| random_value(&mut random, &data_type)).collect();
        let exported =
            export(&from_values(&data_type, &values).slice(1, 11), &data_type, timestamps).unwrap();
        assert_eq!(*exported.data_type(), arrow_type(&data_type, timestamps));
        exported.to_data().validate_full().unwrap();
        let back = import(&exported.slice(1, 10), &data_type).unwrap();
        assert_eq!(*back.data_type(), data_type.arrow());
        assert_eq!((0..10).map(|row| back.value_at(row)).collect::<Vec<_>>(), values[2..], "{data_type}");
    }
}

#[test]
fn a_timestamp_loses_nothing_unless_asked_to() {
    let exported = |text: &str, timestamps| {
        let value = text::parse_value(text.as_bytes(), &DataType::Timestamp);
        export(&from_values(&DataType::Timestamp, [&value]), &DataType::Timestamp, timestamps)
    };
    let micros = |array: ArrayRef| array.as_primitive::<TimestampMicrosecondType>().value(0);
    assert_eq!(
        micros(exported("9999-12-31 23:59:59", Timestamps::Microseconds).unwrap()),
        253_402_300_799_000_000
    );
    assert!(
        exported("9999-12-31 23:59:59", Timestamps::Nanoseconds).unwrap_err().message().contains("range")
    );
    let fine = "1969-12-31 23:59:59.999999999";
    assert!(exported(fine, Timestamps::Microseconds).unwrap_err().message().contains(fine));
    assert_eq!(micros(exported(fine, Timestamps::Truncated).unwrap()), -1);
}

#[test]
fn bytes_that_are_not_text_are_replaced() {
    let array = from_values(&DataType::String, [&Value::Bytes([0xc3].into()), &Value::Bytes([0xa9].into())]);
    let exported = export(&array, &DataType::String, Timestamps::Exact).unwrap();
    assert_eq!(exported.as_string::<i32>(), &StringArray::from(vec!["\u{fffd}"; 2]));
}

#[test]
fn a_value_that_does_not_fit_is_refused() {
    let cases: [(ArrayRef, DataType); 6] = [
        (Arc::new(Int64Array::from(vec![128])), DataType::TinyInt),
        (Arc::new(Int64Array::from(vec![1000])), DataType::Decimal(4, 2)),
        (Arc::new(Float64Array::from(vec![1.5])), DataType::Int),
        (Arc::new(Float64Array::from(vec![f64::NAN])), DataType::BigInt),
        (Arc::new(Date32Array::from(vec![i32::MAX])), DataType::Date),
        (Arc::new(StringArray::from(vec!["1"])), DataType::Int),
    ];
    for (array, data_type) in cases {
        assert_eq!(import(&array, &data_type).unwrap_err().code(), llap_core::Code::Execution, "{data_type}");
    }
}
