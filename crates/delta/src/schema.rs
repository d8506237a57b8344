//! A table's columns in our types, under their logical names and under those that its files use.
//!
//! Delta's `timestamp` is an instant, so it is our `TIMESTAMP WITH LOCAL TIME ZONE`, and `timestamp_ntz` is
//! our `TIMESTAMP`. Neither is ever converted, so a rewritten file has the same values in any session.

use deltalake_core::kernel::{
    ArrayType, DataType as DeltaType, MapType, MetadataValue, PrimitiveType, StructField, StructType,
};
use llap_core::{ColumnDefinition, DataType, Error, Field, Layout, Result, Value};

use crate::actions::{Metadata, Protocol};

pub(crate) const MAPPING_MODE: &str = "delta.columnMapping.mode";
pub(crate) const PHYSICAL_NAME: &str = "delta.columnMapping.physicalName";
pub(crate) const FIELD_ID: &str = "delta.columnMapping.id";
pub(crate) const COMMENT: &str = "comment";
pub(crate) const CONSTRAINT_PREFIX: &str = "delta.constraints.";
/// Where Spark keeps the length of a `CHAR` or a `VARCHAR`.
const TEXT_TYPE: &str = "__CHAR_VARCHAR_TYPE_STRING";
const INVARIANT: &str = "delta.invariants";

const PRIMITIVES: [(PrimitiveType, DataType); 12] = [
    (PrimitiveType::Boolean, DataType::Boolean),
    (PrimitiveType::Byte, DataType::TinyInt),
    (PrimitiveType::Short, DataType::SmallInt),
    (PrimitiveType::Integer, DataType::Int),
    (PrimitiveType::Long, DataType::BigInt),
    (PrimitiveType::Float, DataType::Float),
    (PrimitiveType::Double, DataType::Double),
    (PrimitiveType::String, DataType::String),
    (PrimitiveType::Binary, DataType::Binary),
    (PrimitiveType::Date, DataType::Date),
    (PrimitiveType::Timestamp, DataType::TimestampLocalTz),
    (PrimitiveType::TimestampNtz, DataType::Timestamp),
];

pub struct Columns {
    pub data: Vec<Column>,
    pub partition: Vec<Column>,
    /// For each column of the log's schema, its index among the data and then the partition columns.
    pub order: Vec<usize>,
    pub mapping: Mapping,
    /// The conditions that must be true of every row, each with its name and its SQL.
    pub checks: Vec<(String, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mapping {
    None,
    ByName,
    ById,
}

pub struct Column {
    /// In lower case.
    pub definition: ColumnDefinition,
    /// As files, partition values and statistics name it and its members.
    pub stored: Field,
    /// Its own and its members', depth first. Empty without a mapping.
    pub ids: Vec<i32>,
    pub(crate) field: StructField,
}

impl Mapping {
    pub(crate) fn of(metadata: &Metadata) -> Result<Self> {
        match metadata.property(MAPPING_MODE).map(str::to_lowercase).as_deref() {
            None | Some("none") => Ok(Self::None),
            Some("name") => Ok(Self::ByName),
            Some("id") => Ok(Self::ById),
            Some(other) => Err(Error::unsupported(format!("The column mapping mode '{other}'"))),
        }
    }
}

impl Columns {
    pub(crate) fn of(protocol: &Protocol, metadata: &Metadata) -> Result<Self> {
        let invalid = |cause: String| Error::unsupported(format!("The schema of a Delta table ({cause})"));
        let schema: StructType =
            serde_json::from_str(&metadata.schema_string).map_err(|cause| invalid(cause.to_string()))?;
        let is_mapped = protocol.min_reader_version == 2
            || protocol.reader_features.iter().flatten().any(|feature| feature == "columnMapping");
        let mapping = if is_mapped { Mapping::of(metadata)? } else { Mapping::None };
        let fields: Vec<_> = schema.fields().collect();
        let place = |name: &String| {
            let place = fields.iter().position(|field| field.name.eq_ignore_ascii_case(name));
            let is_flat = |place: &usize| matches!(fields[*place].data_type, DeltaType::Primitive(_));
            place.filter(is_flat).ok_or_else(|| invalid(format!("it cannot be partitioned by {name}")))
        };
        let keys = metadata.partition_columns.iter().map(place).collect::<Result<Vec<_>>>()?;
        let others: Vec<_> = (0..fields.len()).filter(|place| !keys.contains(place)).collect();
        if others.is_empty() || others.len() + keys.len() != fields.len() {
            return Err(invalid("it needs distinct partition columns, and one more column".to_owned()));
        }
        let mut order = vec![0; fields.len()];
        others.iter().chain(&keys).enumerate().for_each(|(index, place)| order[*place] = index);
        let columns = |places: &[usize]| -> Result<Vec<_>> {
            places.iter().map(|place| Column::of(fields[*place], mapping)).collect()
        };

        let named = metadata.configuration.iter().filter_map(|(key, condition)| {
            Some((key.strip_prefix(CONSTRAINT_PREFIX)?.to_owned(), condition.clone()))
        });
        let mut checks: Vec<_> = named.collect();
        for (field, rule) in fields.iter().filter_map(|field| Some((field, text_of(field, INVARIANT)?))) {
            let rule: serde_json::Value = serde_json::from_str(rule).unwrap_or_default();
            // Text that is no condition makes every write fail.
            let condition = rule["expression"]["expression"].as_str().unwrap_or_default();
            checks.push((format!("invariant_{}", field.name.to_lowercase()), condition.to_owned()));
        }
        Ok(Self { data: columns(&others)?, partition: columns(&keys)?, order, mapping, checks })
    }

    /// Data columns, then partition columns.
    pub fn all(&self) -> impl Iterator<Item = &Column> {
        self.data.iter().chain(&self.partition)
    }
}

impl Column {
    fn of(field: &StructField, mapping: Mapping) -> Result<Self> {
        let mut ids = Vec::new();
        let mut stored = our_field(field, &mut |field| {
            if mapping == Mapping::None {
                return Ok(field.name.clone());
            }
            let id = match field.metadata.get(FIELD_ID) {
                Some(MetadataValue::Number(id)) => i32::try_from(*id).ok(),
                _ => None,
            };
            let (name, id) = text_of(field, PHYSICAL_NAME).zip(id).ok_or_else(|| {
                Error::unsupported(format!("The Delta column {}, which lacks its mapping,", field.name))
            })?;
            ids.push(id);
            Ok(name.to_owned())
        })?;
        let Field { name, mut data_type } = our_field(field, &mut |field| Ok(field.name.to_lowercase()))?;
        if let Some(bounded) = text_of(field, TEXT_TYPE).and_then(bounded_text) {
            (data_type, stored.data_type) = (bounded.clone(), bounded);
        }
        let definition =
            ColumnDefinition { name, data_type, comment: text_of(field, COMMENT).map(Into::into) };
        Ok(Self { definition, stored, ids, field: field.clone() })
    }

    pub fn is_nullable(&self) -> bool {
        self.field.nullable
    }

    /// Whether an item or a member may not be NULL.
    pub fn has_required_parts(&self) -> bool {
        any_type(&self.field.data_type, &|of| match of {
            DeltaType::Array(array) => !array.contains_null,
            DeltaType::Map(map) => !map.value_contains_null,
            DeltaType::Struct(members) => members.fields().any(|member| !member.nullable),
            _ => false,
        })
    }

    /// Whether `value` has all of those.
    pub fn is_complete(&self, value: &Value) -> bool {
        is_complete(&self.field.data_type, true, value)
    }

    pub(crate) fn unenforceable_rule(&self) -> Option<&'static str> {
        let has_inside = |key: &str| {
            any_type(
                &self.field.data_type,
                &|of| matches!(of, DeltaType::Struct(it) if it.fields().any(|member| member.metadata.contains_key(key))),
            )
        };
        let is_nested = self.definition.data_type.layout() == Layout::Nested;
        if has_inside(TEXT_TYPE) || (is_nested && self.field.metadata.contains_key(TEXT_TYPE)) {
            return Some("a CHAR or a VARCHAR");
        }
        has_inside(INVARIANT).then_some("the feature invariants")
    }
}

fn is_complete(of: &DeltaType, is_nullable: bool, value: &Value) -> bool {
    let Value::Nested(parts) = value else { return is_nullable || !value.is_null() };
    match of {
        DeltaType::Array(it) => {
            parts.iter().all(|item| is_complete(&it.element_type, it.contains_null, item))
        }
        DeltaType::Map(it) => parts.iter().filter_map(Value::as_nested).all(|entry| {
            is_complete(&it.key_type, false, &entry[0])
                && is_complete(&it.value_type, it.value_contains_null, &entry[1])
        }),
        DeltaType::Struct(members) => members
            .fields()
            .zip(parts)
            .all(|(member, part)| is_complete(&member.data_type, member.nullable, part)),
        _ => true,
    }
}

/// Whether the type, or any inside it, passes.
pub(crate) fn any_type(of: &DeltaType, test: &dyn Fn(&DeltaType) -> bool) -> bool {
    test(of)
        || match of {
            DeltaType::Array(array) => any_type(&array.element_type, test),
            DeltaType::Map(map) => any_type(&map.key_type, test) || any_type(&map.value_type, test),
            DeltaType::Struct(members) => members.fields().any(|member| any_type(&member.data_type, test)),
            _ => false,
        }
}

fn text_of<'a>(field: &'a StructField, key: &str) -> Option<&'a str> {
    if let MetadataValue::String(text) = field.metadata.get(key)? { Some(text) } else { None }
}

fn bounded_text(name: &str) -> Option<DataType> {
    let (kind, length) = name.strip_suffix(')')?.split_once('(')?;
    let length = length.parse().ok()?;
    match kind {
        "varchar" => Some(DataType::Varchar(length)),
        "char" => Some(DataType::Char(length)),
        _ => None,
    }
}

type Namer<'a> = dyn FnMut(&StructField) -> Result<String> + 'a;

fn our_field(field: &StructField, name_of: &mut Namer) -> Result<Field> {
    Ok(Field::new(name_of(field)?, our_type(&field.data_type, &field.name, name_of)?))
}

fn our_type(of: &DeltaType, column: &str, name_of: &mut Namer) -> Result<DataType> {
    let refusal =
        |name: &dyn std::fmt::Display| Error::unsupported(format!("The Delta type {name} of {column}"));
    Ok(match of {
        DeltaType::Primitive(PrimitiveType::Decimal(it)) => DataType::Decimal(it.precision(), it.scale()),
        DeltaType::Primitive(primitive) => {
            PRIMITIVES.into_iter().find(|pair| pair.0 == *primitive).ok_or_else(|| refusal(primitive))?.1
        }
        DeltaType::Array(array) => DataType::Array(our_type(&array.element_type, column, name_of)?.into()),
        DeltaType::Map(map) => DataType::Map(
            our_type(&map.key_type, column, name_of)?.into(),
            our_type(&map.value_type, column, name_of)?.into(),
        ),
        DeltaType::Struct(members) => {
            DataType::Struct(members.fields().map(|it| our_field(it, name_of)).collect::<Result<_>>()?)
        }
        DeltaType::Variant(_) => return Err(refusal(&"variant (the feature variantType)")),
    })
}

/// A new, nullable column.
pub(crate) fn delta_field(column: &ColumnDefinition) -> Result<StructField> {
    let mut field = StructField::nullable(&column.name, delta_type(&column.data_type)?);
    let is_bounded = matches!(column.data_type, DataType::Char(_) | DataType::Varchar(_));
    let notes =
        [(TEXT_TYPE, is_bounded.then(|| column.data_type.to_string())), (COMMENT, column.comment.clone())];
    for (key, text) in notes {
        field.metadata.extend(text.map(|text| (key.to_owned(), MetadataValue::String(text))));
    }
    Ok(field)
}

pub(crate) fn delta_type(of: &DataType) -> Result<DeltaType> {
    Ok(match of {
        DataType::Char(_) | DataType::Varchar(_) => DeltaType::STRING,
        DataType::Decimal(precision, scale) => DeltaType::decimal(*precision, *scale).map_err(rejected)?,
        DataType::Array(item) => ArrayType::new(delta_type(item)?, true).into(),
        DataType::Map(key, value) => MapType::new(delta_type(key)?, delta_type(value)?, true).into(),
        DataType::Struct(members) => {
            let member = |it: &Field| Ok(StructField::nullable(&it.name, delta_type(&it.data_type)?));
            structure(members.iter().map(member).collect::<Result<_>>()?)?.into()
        }
        _ => {
            let pair = PRIMITIVES.into_iter().find(|pair| pair.1 == *of);
            pair.ok_or_else(|| Error::unsupported(format!("The type {of} in a Delta table")))?.0.into()
        }
    })
}

pub(crate) fn structure(fields: Vec<StructField>) -> Result<StructType> {
    StructType::try_new(fields).map_err(rejected)
}

fn rejected(cause: delta_kernel::Error) -> Error {
    Error::semantic(format!("Invalid schema for a Delta table: {cause}"))
}
