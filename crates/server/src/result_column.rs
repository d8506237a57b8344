//! What a client needs to know of a result's column to print it.

use llap_core::{DataType, Field};
use llap_thrift::{Struct, Value};

use crate::row_set::type_id;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResultColumn {
    pub name: String,
    pub kind: ColumnKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnKind {
    Boolean,
    Number,
    Decimal,
    Timestamp,
    Nested,
    Text,
}

impl ResultColumn {
    pub fn of(Field { name, data_type }: &Field) -> Self {
        Self { name: name.clone(), kind: ColumnKind::of(data_type) }
    }

    /// Of a `TColumnDesc`.
    pub(crate) fn decode(column: &Struct) -> Self {
        let entry = column.child(2).and_then(|types| types.list(1).first()).and_then(Value::as_struct);
        let id = entry.and_then(|entry| entry.child(1)?.integer(1));
        let name = String::from_utf8_lossy(column.bytes(1).unwrap_or_default()).into_owned();
        Self { name, kind: id.map_or(ColumnKind::Text, ColumnKind::of_id) }
    }
}

impl ColumnKind {
    pub fn is_number(self) -> bool {
        matches!(self, Self::Number | Self::Decimal)
    }

    fn of(data_type: &DataType) -> Self {
        Self::of_id(type_id(data_type).into())
    }

    /// Of a `TTypeId`.
    fn of_id(id: i64) -> Self {
        match id {
            0 => Self::Boolean,
            1..=6 => Self::Number,
            8 => Self::Timestamp,
            10..=13 => Self::Nested,
            15 => Self::Decimal,
            _ => Self::Text,
        }
    }
}
