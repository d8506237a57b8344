use arrow_array::ArrayRef;
use llap_arrow::Timestamps;
use llap_core::array::{self, AsLayout};
use llap_core::{DataType, Value};

use crate::script::words;
use crate::wire::{Reply, Request, Verb, WORD};

const TYPES: [&str; 7] = [
    "boolean",
    "void",
    "array<varchar(3)>",
    "map<int,array<decimal(20,2)>>",
    "struct<a:timestamp,b:binary,c:float>",
    "uniontype<date,string>",
    "array<struct<a:boolean,b:interval_year_month>>",
];

fn random_value(random: &mut fastrand::Rng, data_type: &DataType, may_be_null: bool) -> Value {
    match data_type {
        _ if may_be_null && random.u8(..4) == 0 => Value::Null,
        DataType::Void => Value::Null,
        DataType::Boolean => Value::Bool(random.bool()),
        DataType::Float => Value::Double(random.f32().into()),
        DataType::Decimal(..) | DataType::Timestamp => Value::Wide(random.i64(..).into()),
        DataType::String | DataType::Varchar(_) | DataType::Binary => {
            Value::text(&"é".repeat(random.usize(..4)))
        }
        DataType::Array(item) => {
            Value::Nested((0..random.u8(..4)).map(|_| random_value(random, item, true)).collect())
        }
        DataType::Map(key, value) => {
            let count = random.u8(..3);
            let entry =
                |_| Value::Nested(vec![random_value(random, key, false), random_value(random, value, true)]);
            Value::Nested((0..count).map(entry).collect())
        }
        DataType::Struct(fields) => {
            Value::Nested(fields.iter().map(|field| random_value(random, &field.data_type, true)).collect())
        }
        DataType::Union(alternatives) => {
            let tag = random.usize(..alternatives.len());
            let mut members = vec![Value::Null; alternatives.len() + 1];
            (members[0], members[tag + 1]) =
                (Value::Long(tag as i64), random_value(random, &alternatives[tag], true));
            Value::Nested(members)
        }
        _ => Value::Long(random.i64(-1000..1000)),
    }
}

/// Some rows from the middle of an array, and the bytes that stand for them.
fn sample(random: &mut fastrand::Rng) -> (DataType, ArrayRef, Vec<u8>) {
    let data_type = llap_parser::parse_type(random.choice(TYPES).unwrap()).unwrap();
    let values: Vec<_> = (0..30).map(|_| random_value(random, &data_type, true)).collect();
    let array = array::from_values(&data_type, &values).slice(random.usize(..10), random.usize(..20));
    let mut request = Request::new(Verb::Call, Timestamps::Exact);
    request.array(&array, &data_type).unwrap();
    (data_type, array, request.finish().split_off(2 * WORD))
}

fn read(bytes: Vec<u8>, data_type: &DataType) -> llap_core::Result<Vec<Value>> {
    let array = Reply { rest: bytes.into(), timestamps: Timestamps::Exact }.array(data_type, None)?;
    assert_eq!(array.data_type(), &data_type.arrow());
    Ok(values_of(&array))
}

fn values_of(array: &ArrayRef) -> Vec<Value> {
    (0..array.len().min(100)).map(|row| array.value_at(row)).collect()
}

#[test]
fn arrays_arrive_as_they_were_sent() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let (data_type, array, bytes) = sample(&mut random);
        assert_eq!(read(bytes, &data_type), Ok(values_of(&array)), "{data_type}");
    }
}

#[test]
fn fuzz_a_damaged_reply_gives_values_of_its_type_or_an_error() {
    let iterations = std::env::var("LLAP_FUZZ_ITERATIONS").map_or(5000, |text| text.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..iterations {
        let (data_type, _, mut bytes) = sample(&mut random);
        for _ in 0..random.u8(1..4) {
            let place = random.usize(..bytes.len());
            bytes[place] = if random.bool() { random.u8(..) } else { bytes[place].wrapping_add(1) };
        }
        bytes.truncate(random.usize(..bytes.len() * 8));
        drop(read(bytes, &data_type));
    }
}

#[test]
fn commands_are_cut_at_spaces_outside_quotes() {
    assert_eq!(
        words(r#" sed  's/a b/"/' "it's" a' 'b ''"#).unwrap(),
        ["sed", "s/a b/\"/", "it's", "a' 'b", ""]
    );
    assert_eq!(words("é 'open end").unwrap(), ["é", "'open end"]);
    assert!(words("  ").is_err());
}
