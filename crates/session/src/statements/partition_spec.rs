//! `PARTITION (a = 1, b)` clauses, resolved against a table.

use llap_catalog::{Catalog, Partition};
use llap_core::text::write_scalar;
use llap_core::{Code, ColumnDefinition, DataType, Error, Result, StorageDescriptor, Table, Value};
use llap_parser::ast::{self, PartitionSpec};
use llap_plan::Expr;
use llap_storage::{DEFAULT_PARTITION, partition_name};

use crate::context::Context;

pub struct Spec<'a> {
    table: &'a Table,
    /// For each partition column, its value as the catalog spells it, if the clause gives one.
    pub values: Vec<Option<String>>,
}

impl<'a> Spec<'a> {
    pub fn new(context: &Context, table: &'a Table, spec: &PartitionSpec) -> Result<Self> {
        let mut values = vec![None; table.partition_columns.len()];
        for (position, (name, value)) in spec.iter().enumerate() {
            let index = partition_index(table, name)?;
            if spec[..position].iter().any(|(earlier, _)| earlier == name) {
                return Err(Error::semantic(format!("Partition column {name} is named twice")));
            }
            let column = &table.partition_columns[index];
            let value = value.as_ref().map(|value| bind_value(context, column, value)).transpose()?;
            values[index] = value.map(|value| to_text(context, column, &value)).transpose()?;
        }
        Ok(Self { table, values })
    }

    /// Fails if the table has no partition columns.
    pub fn partitioned(context: &Context, table: &'a Table, spec: &PartitionSpec) -> Result<Self> {
        if table.partition_columns.is_empty() {
            return Err(Error::new(
                Code::Numbered(10241),
                format!("Table {} is not a partitioned table", table.name),
            ));
        }
        Self::new(context, table, spec)
    }

    /// Fails unless each column has a value.
    pub fn complete(&self) -> Result<Vec<String>> {
        self.values.iter().cloned().collect::<Option<_>>().ok_or_else(|| {
            let (name, count) = (&self.table.name, self.values.len());
            Error::semantic(format!("{name}: partition spec doesn't contain all ({count}) partition columns"))
        })
    }

    pub fn find_one(&self, context: &Context) -> Result<Partition> {
        let values = self.complete()?;
        self.find_all(context)?.pop().ok_or_else(|| {
            let name = partition_name(&self.table.partition_columns, &values);
            Error::new(Code::PartitionNotFound, format!("Partition not found {name}"))
        })
    }

    /// The partition that an optional clause names.
    pub fn find_if_given(
        context: &Context,
        table: &'a Table,
        spec: &PartitionSpec,
    ) -> Result<Option<Partition>> {
        (!spec.is_empty()).then(|| Self::partitioned(context, table, spec)?.find_one(context)).transpose()
    }

    /// The partitions that have the values given.
    pub fn find_all(&self, context: &Context) -> Result<Vec<Partition>> {
        if self.table.is_delta() {
            let wanted = super::delta::typed_spec(self.table, self.values.iter().map(Option::as_ref));
            let all = context.partitions(self.table)?;
            let has = |it: &&Partition| {
                let own = super::delta::typed_spec(self.table, it.values.iter().map(Some));
                wanted.iter().zip(own).all(|(wanted, own)| wanted.is_none() || *wanted == own)
            };
            return Ok(all.iter().filter(has).cloned().collect());
        }
        if let Ok(values) = self.complete() {
            return Ok(Vec::from_iter(context.catalog().partition(self.table.id, &values)?));
        }
        context.catalog().partitions_with(self.table.id, &self.values)
    }
}

/// Its index among the partition columns.
pub fn partition_index(table: &Table, name: &str) -> Result<usize> {
    let index = table.partition_columns.iter().position(|column| column.name == name);
    index.ok_or_else(|| Error::semantic(format!("Column {name} is not a partition key of {}", table.name)))
}

/// A partition with the table's format, in its usual directory.
pub fn new_partition(table: &Table, values: Vec<String>) -> Partition {
    let location =
        format!("{}/{}", table.storage.location, partition_name(&table.partition_columns, &values));
    Partition { values, storage: StorageDescriptor { location, ..table.storage.clone() } }
}

/// Converts a constant to a partition column's type. NULL stands for the default partition.
pub fn bind_value(context: &Context, column: &ColumnDefinition, value: &ast::Expr) -> Result<Value> {
    let environment = &context.environment;
    let (value, data_type) = llap_binder::bind_constant(value, environment)?;
    if value.is_null() || value == Value::text(DEFAULT_PARTITION) {
        return Ok(Value::Null);
    }
    let cast = llap_functions::cast(Expr::literal(value, data_type.clone()), &column.data_type, environment)?;
    llap_functions::fold(cast, environment).as_literal().filter(|value| !value.is_null()).cloned().ok_or_else(
        || {
            let ColumnDefinition { name, data_type: wanted, .. } = column;
            Error::new(
                Code::Numbered(10248),
                format!(
                    "The {data_type} given for partition column {name} cannot be converted to type {wanted}"
                ),
            )
        },
    )
}

/// The inverse of [`to_text`].
pub fn from_text(text: &str, data_type: &DataType) -> Value {
    if text == DEFAULT_PARTITION {
        Value::Null
    } else {
        llap_core::text::parse_value(text.as_bytes(), data_type)
    }
}

pub fn to_text(context: &Context, column: &ColumnDefinition, value: &Value) -> Result<String> {
    if value.is_null() {
        return Ok(DEFAULT_PARTITION.into());
    }
    let mut text = Vec::new();
    write_scalar(&mut text, &column.data_type, value, &context.environment.zone);
    String::from_utf8(text).ok().filter(|text| !text.is_empty()).ok_or_else(|| {
        Error::semantic(format!("The value of partition column {} is empty or is not UTF-8", column.name))
    })
}
