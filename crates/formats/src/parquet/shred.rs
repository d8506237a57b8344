//! Hive's types as Parquet types, and nested values as leaves with definition and repetition levels.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, UInt32Array};
use llap_core::text::POWERS_OF_TEN;
use llap_core::{Code, DataType, Error, Layout, Result};
use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::schema::types::{Type, TypePtr};

use super::delta::Flavor;
use super::write::failed;

/// The type of a field, with the standard shapes for lists and maps.
pub(super) fn field_type(field: &llap_core::Field, flavor: &mut Flavor) -> Result<TypePtr> {
    parquet_type((&field.name, flavor.ids.next()), &field.data_type, Repetition::OPTIONAL, flavor)
}

fn parquet_type(
    (name, id): (&str, Option<i32>),
    data_type: &DataType,
    repetition: Repetition,
    flavor: &mut Flavor,
) -> Result<TypePtr> {
    let group = |name: &str, repetition, logical, fields| {
        let group = Type::group_type_builder(name).with_repetition(repetition).with_logical_type(logical);
        let id = id.filter(|_| repetition != Repetition::REPEATED);
        group.with_id(id).with_fields(fields).build().map(Arc::new).map_err(failed)
    };
    let leaf =
        |physical| Type::primitive_type_builder(name, physical).with_repetition(repetition).with_id(id);
    let annotated = |physical, logical| leaf(physical).with_logical_type(Some(logical));
    let leaf = match data_type {
        DataType::Boolean => leaf(Physical::BOOLEAN),
        DataType::TinyInt => annotated(Physical::INT32, LogicalType::integer(8, true)),
        DataType::SmallInt => annotated(Physical::INT32, LogicalType::integer(16, true)),
        DataType::Int => leaf(Physical::INT32),
        DataType::BigInt => leaf(Physical::INT64),
        DataType::Float => leaf(Physical::FLOAT),
        DataType::Double => leaf(Physical::DOUBLE),
        DataType::Date => annotated(Physical::INT32, LogicalType::Date),
        DataType::Timestamp | DataType::TimestampLocalTz if flavor.is_delta => {
            let is_instant = *data_type == DataType::TimestampLocalTz;
            annotated(Physical::INT64, LogicalType::timestamp(is_instant, TimeUnit::MICROS))
        }
        DataType::Timestamp => leaf(Physical::INT96),
        DataType::Binary => leaf(Physical::BYTE_ARRAY),
        DataType::String | DataType::Varchar(_) | DataType::Char(_) => {
            annotated(Physical::BYTE_ARRAY, LogicalType::String)
        }
        // Hive before version 4 reads decimals in no other form.
        &DataType::Decimal(precision, scale) => {
            let bits = POWERS_OF_TEN[usize::from(precision)].ilog2() + 2;
            let decimal = annotated(
                Physical::FIXED_LEN_BYTE_ARRAY,
                LogicalType::decimal(scale.into(), precision.into()),
            );
            decimal
                .with_length(bits.div_ceil(8) as i32)
                .with_precision(precision.into())
                .with_scale(scale.into())
        }
        DataType::Array(item) => {
            let item = parquet_type(("element", None), item, Repetition::OPTIONAL, flavor)?;
            let items = group("list", Repetition::REPEATED, None, vec![item])?;
            return group(name, repetition, Some(LogicalType::List), vec![items]);
        }
        DataType::Map(key, value) => {
            let entry = vec![
                parquet_type(("key", None), key, Repetition::REQUIRED, flavor)?,
                parquet_type(("value", None), value, Repetition::OPTIONAL, flavor)?,
            ];
            return group(
                name,
                repetition,
                Some(LogicalType::Map),
                vec![group("key_value", Repetition::REPEATED, None, entry)?],
            );
        }
        DataType::Struct(fields) => {
            let fields = fields.iter().map(|field| field_type(field, flavor));
            return group(name, repetition, None, fields.collect::<Result<_>>()?);
        }
        _ => return Err(Error::unsupported(format!("Type {data_type} in a Parquet file"))),
    };
    leaf.build().map(Arc::new).map_err(failed)
}

/// What one leaf column gets from a batch.
pub struct Leaf {
    /// Without NULLs.
    pub values: ArrayRef,
    pub definitions: Vec<i16>,
    /// Empty outside lists.
    pub repetitions: Vec<i16>,
}

/// One entry of every leaf below some node of the type.
#[derive(Clone, Copy)]
struct Slot {
    /// In the node's array. `None` if something above is NULL or empty.
    row: Option<u32>,
    definition: i16,
    repetition: i16,
}

/// The leaves of a top-level column, in the order of the schema.
pub fn shred(values: &ArrayRef, data_type: &DataType) -> Result<Vec<Leaf>> {
    if data_type.layout() != Layout::Nested {
        let Some(nulls) = values.nulls() else {
            return Ok(vec![Leaf {
                values: values.clone(),
                definitions: vec![1; values.len()],
                repetitions: Vec::new(),
            }]);
        };
        let values = arrow_select::filter::filter(values, &BooleanArray::new(nulls.inner().clone(), None))?;
        return Ok(vec![Leaf {
            values,
            definitions: nulls.iter().map(i16::from).collect(),
            repetitions: Vec::new(),
        }]);
    }
    let slots = (0..values.len() as u32).map(|row| Slot { row: Some(row), definition: 0, repetition: 0 });
    let mut leaves = Vec::new();
    descend(values, data_type, optional(values, slots), 0, &mut leaves)?;
    Ok(leaves)
}

fn optional(values: &ArrayRef, slots: impl Iterator<Item = Slot>) -> Vec<Slot> {
    let enter = |slot: Slot| {
        let row = slot.row.filter(|&row| values.is_valid(row as usize));
        Slot { row, definition: slot.definition + i16::from(row.is_some()), ..slot }
    };
    slots.map(enter).collect()
}

/// `slots` point only at rows that are not NULL. `depth` counts the lists above.
fn descend(
    values: &ArrayRef,
    data_type: &DataType,
    slots: Vec<Slot>,
    depth: i16,
    leaves: &mut Vec<Leaf>,
) -> Result<()> {
    let mut child = |values: &ArrayRef, data_type: &DataType, slots: &[Slot], depth| {
        descend(values, data_type, optional(values, slots.iter().copied()), depth, leaves)
    };
    match data_type {
        DataType::Struct(fields) => {
            let mut members = values.as_struct().columns().iter().zip(fields.iter());
            members.try_for_each(|(member, field)| child(member, &field.data_type, &slots, depth))
        }
        DataType::Array(item) => {
            child(values.as_list::<i32>().values(), item, &items(values, &slots, depth + 1), depth + 1)
        }
        DataType::Map(key, value) => {
            let (entries, slots) =
                (values.as_list::<i32>().values().as_struct(), items(values, &slots, depth + 1));
            let (keys, values) = (entries.column(0), entries.column(1));
            if slots.iter().filter_map(|slot| slot.row).any(|row| keys.is_null(row as usize)) {
                return Err(Error::new(Code::Execution, "A Parquet file cannot hold a map with a NULL key"));
            }
            let value_slots = optional(values, slots.iter().copied());
            descend(keys, key, slots, depth + 1, leaves)?;
            descend(values, value, value_slots, depth + 1, leaves)
        }
        _ => {
            let rows = UInt32Array::from_iter_values(slots.iter().filter_map(|slot| slot.row));
            leaves.push(Leaf {
                values: arrow_select::take::take(values, &rows, None)?,
                definitions: slots.iter().map(|slot| slot.definition).collect(),
                repetitions: slots.iter().filter(|_| depth > 0).map(|slot| slot.repetition).collect(),
            });
            Ok(())
        }
    }
}

/// A slot for each item of each list, and one for each list without items.
fn items(lists: &ArrayRef, slots: &[Slot], depth: i16) -> Vec<Slot> {
    let offsets = lists.as_list::<i32>().value_offsets();
    let mut items = Vec::with_capacity(slots.len());
    for &slot in slots {
        let rows =
            slot.row.map_or(0..0, |row| offsets[row as usize] as u32..offsets[row as usize + 1] as u32);
        items.extend(rows.is_empty().then_some(Slot { row: None, ..slot }));
        items.extend(rows.clone().map(|row| Slot {
            row: Some(row),
            definition: slot.definition + 1,
            repetition: if row == rows.start { slot.repetition } else { depth },
        }));
    }
    items
}
