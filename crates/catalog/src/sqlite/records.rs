//! The JSON in which SQLite holds each object.
//!
//! These records are the stored format, and so are kept apart from the types that the rest of the
//! product is free to change. A field may be added with a default; any other change needs a
//! migration.

use std::collections::BTreeMap;

use llap_core::{
    Buckets, Code, ColumnDefinition, ColumnStatistics, Error, Result, Skew, StorageDescriptor, Table,
    TableKind, TableName, TableStatistics, Value,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::view_records::MaterializedRecord;
use crate::{Constraint, ConstraintKind, Database, TableDetails, type_name};

pub fn to_json(record: &impl Serialize) -> String {
    serde_json::to_string(record).expect("records hold only text, integers and lists")
}

pub fn from_json<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(damaged)
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::new(Code::CorruptFile, format!("The catalog holds a damaged record: {cause}"))
}

#[derive(Serialize, Deserialize)]
pub struct DatabaseRecord {
    comment: Option<String>,
    location: String,
    owner: String,
    properties: BTreeMap<String, String>,
}

impl DatabaseRecord {
    pub fn new(database: &Database) -> Self {
        let Database { name: _, comment, location, owner, properties } = database.clone();
        Self { comment, location, owner, properties }
    }

    pub fn into_database(self, name: String) -> Database {
        let Self { comment, location, owner, properties } = self;
        Database { name, comment, location, owner, properties }
    }
}

#[derive(Serialize, Deserialize)]
pub struct TableRecord {
    #[serde(flatten)]
    kind: KindRecord,
    columns: Vec<ColumnRecord>,
    partition_columns: Vec<ColumnRecord>,
    storage: StorageRecord,
    properties: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "table_type", rename_all = "SCREAMING_SNAKE_CASE")]
enum KindRecord {
    ExternalTable,
    ManagedTable,
    VirtualView { view_text: String, view_database: String, view_query_columns: Vec<String> },
    MaterializedView { materialized: MaterializedRecord },
}

impl TableRecord {
    pub fn new(table: &Table) -> Result<Self> {
        let columns =
            |columns: &[ColumnDefinition]| columns.iter().map(ColumnRecord::new).collect::<Result<_>>();
        Ok(Self {
            kind: match table.kind.clone() {
                TableKind::External => KindRecord::ExternalTable,
                TableKind::Managed => KindRecord::ManagedTable,
                TableKind::MaterializedView(view) => {
                    KindRecord::MaterializedView { materialized: MaterializedRecord::new(&view) }
                }
                TableKind::View { query, database, query_columns } => KindRecord::VirtualView {
                    view_text: query,
                    view_database: database,
                    view_query_columns: query_columns,
                },
            },
            columns: columns(&table.columns)?,
            partition_columns: columns(&table.partition_columns)?,
            storage: StorageRecord::new(&table.storage)?,
            properties: table.properties.clone(),
        })
    }

    pub fn into_table(self, id: u64, version: u64, name: TableName) -> Result<Table> {
        let columns = |records: Vec<ColumnRecord>| {
            records.into_iter().map(ColumnRecord::into_column).collect::<Result<_>>()
        };
        Ok(Table {
            id,
            version,
            name,
            kind: match self.kind {
                KindRecord::ExternalTable => TableKind::External,
                KindRecord::ManagedTable => TableKind::Managed,
                KindRecord::MaterializedView { materialized } => {
                    TableKind::MaterializedView(materialized.into_view().into())
                }
                KindRecord::VirtualView { view_text, view_database, view_query_columns } => TableKind::View {
                    query: view_text,
                    database: view_database,
                    query_columns: view_query_columns,
                },
            },
            columns: columns(self.columns)?,
            partition_columns: columns(self.partition_columns)?,
            storage: self.storage.into_storage()?,
            properties: self.properties,
        })
    }
}

#[derive(Serialize, Deserialize)]
struct ColumnRecord {
    name: String,
    #[serde(rename = "type")]
    type_name: String,
    comment: Option<String>,
}

impl ColumnRecord {
    fn new(column: &ColumnDefinition) -> Result<Self> {
        let type_name = column.data_type.to_string();
        if type_name::parse(&type_name).as_ref() != Some(&column.data_type) {
            return Err(Error::semantic(format!("Invalid type {type_name} of column {}", column.name))
                .with_hint("The name of a struct's field cannot hold a colon".to_owned()));
        }
        Ok(Self { name: column.name.clone(), type_name, comment: column.comment.clone() })
    }

    fn into_column(self) -> Result<ColumnDefinition> {
        let data_type = type_name::parse(&self.type_name);
        let data_type = data_type.ok_or_else(|| damaged(format!("unknown type {}", self.type_name)))?;
        Ok(ColumnDefinition { name: self.name, data_type, comment: self.comment })
    }
}

#[derive(Serialize, Deserialize)]
pub struct StorageRecord {
    location: String,
    input_format: String,
    output_format: String,
    serde: String,
    serde_properties: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    buckets: Option<BucketsRecord>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    skew: Option<SkewRecord>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    columns: Option<Vec<ColumnRecord>>,
}

#[derive(Serialize, Deserialize)]
struct SkewRecord {
    columns: Vec<String>,
    values: Vec<Vec<String>>,
    stored_as_directories: bool,
}

#[derive(Serialize, Deserialize)]
struct BucketsRecord {
    count: u32,
    columns: Vec<String>,
    sorted_by: Vec<(String, bool)>,
}

impl StorageRecord {
    pub fn new(storage: &StorageDescriptor) -> Result<Self> {
        let StorageDescriptor {
            location,
            input_format,
            output_format,
            serde,
            serde_properties,
            buckets,
            skew,
            own_columns,
        } = storage.clone();
        let buckets =
            buckets.map(|Buckets { count, columns, sorted_by }| BucketsRecord { count, columns, sorted_by });
        let skew = skew.map(|Skew { columns, values, is_stored_as_directories }| SkewRecord {
            columns,
            values,
            stored_as_directories: is_stored_as_directories,
        });
        let columns =
            own_columns.map(|columns| columns.iter().map(ColumnRecord::new).collect()).transpose()?;
        Ok(Self { location, input_format, output_format, serde, serde_properties, buckets, skew, columns })
    }

    pub fn into_storage(self) -> Result<StorageDescriptor> {
        let Self { location, input_format, output_format, serde, serde_properties, buckets, skew, columns } =
            self;
        let buckets =
            buckets.map(|BucketsRecord { count, columns, sorted_by }| Buckets { count, columns, sorted_by });
        let skew = skew.map(|SkewRecord { columns, values, stored_as_directories }| Skew {
            columns,
            values,
            is_stored_as_directories: stored_as_directories,
        });
        let own_columns = columns
            .map(|columns| columns.into_iter().map(ColumnRecord::into_column).collect())
            .transpose()?;
        Ok(StorageDescriptor {
            location,
            input_format,
            output_format,
            serde,
            serde_properties,
            buckets,
            skew,
            own_columns,
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct DetailsRecord {
    owner: String,
    created_at: i64,
    constraints: Vec<ConstraintRecord>,
}

#[derive(Serialize, Deserialize)]
struct ConstraintRecord {
    name: String,
    #[serde(flatten)]
    rule: RuleRecord,
    columns: Vec<String>,
    enable: bool,
    rely: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum RuleRecord {
    PrimaryKey,
    Unique,
    ForeignKey { parent_database: String, parent_table: String, parent_columns: Vec<String> },
    NotNull,
    Default { expression: String },
    Check { expression: String },
}

impl DetailsRecord {
    pub fn new(details: &TableDetails) -> Self {
        let TableDetails { owner, created_at, constraints } = details.clone();
        let record = |Constraint { name, kind, columns, is_enabled, is_relied_on }| {
            let rule = match kind {
                ConstraintKind::PrimaryKey => RuleRecord::PrimaryKey,
                ConstraintKind::Unique => RuleRecord::Unique,
                ConstraintKind::ForeignKey { parent, parent_columns } => RuleRecord::ForeignKey {
                    parent_database: parent.database,
                    parent_table: parent.name,
                    parent_columns,
                },
                ConstraintKind::NotNull => RuleRecord::NotNull,
                ConstraintKind::Default(expression) => RuleRecord::Default { expression },
                ConstraintKind::Check(expression) => RuleRecord::Check { expression },
            };
            ConstraintRecord { name, rule, columns, enable: is_enabled, rely: is_relied_on }
        };
        Self { owner, created_at, constraints: constraints.into_iter().map(record).collect() }
    }

    pub fn into_details(self) -> TableDetails {
        let constraint = |ConstraintRecord { name, rule, columns, enable, rely }| {
            let kind = match rule {
                RuleRecord::PrimaryKey => ConstraintKind::PrimaryKey,
                RuleRecord::Unique => ConstraintKind::Unique,
                RuleRecord::ForeignKey { parent_database, parent_table, parent_columns } => {
                    let parent = TableName { database: parent_database, name: parent_table };
                    ConstraintKind::ForeignKey { parent, parent_columns }
                }
                RuleRecord::NotNull => ConstraintKind::NotNull,
                RuleRecord::Default { expression } => ConstraintKind::Default(expression),
                RuleRecord::Check { expression } => ConstraintKind::Check(expression),
            };
            Constraint { name, kind, columns, is_enabled: enable, is_relied_on: rely }
        };
        let constraints = self.constraints.into_iter().map(constraint).collect();
        TableDetails { owner: self.owner, created_at: self.created_at, constraints }
    }
}

#[derive(Serialize, Deserialize)]
pub struct StatisticsRecord {
    rows: u64,
    columns: Vec<ColumnStatisticsRecord>,
}

#[derive(Serialize, Deserialize)]
struct ColumnStatisticsRecord {
    distinct: Option<u64>,
    nulls: Option<u64>,
    min: Option<BoundRecord>,
    max: Option<BoundRecord>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum BoundRecord {
    Boolean(bool),
    Int64(i64),
    Int128(i128),
    /// JSON has no NaN and no infinity.
    DoubleBits(u64),
    Bytes(Vec<u8>),
}

impl StatisticsRecord {
    pub fn new(statistics: &TableStatistics) -> Self {
        let bound = |value: &Option<Value>| match value.as_ref()? {
            Value::Bool(value) => Some(BoundRecord::Boolean(*value)),
            Value::Long(value) => Some(BoundRecord::Int64(*value)),
            Value::Wide(value) => Some(BoundRecord::Int128(*value)),
            Value::Double(value) => Some(BoundRecord::DoubleBits(value.to_bits())),
            Value::Bytes(value) => Some(BoundRecord::Bytes(value.to_vec())),
            Value::Null | Value::Nested(_) => None,
        };
        let record = |column: &ColumnStatistics| ColumnStatisticsRecord {
            distinct: column.distinct,
            nulls: column.nulls,
            min: bound(&column.min),
            max: bound(&column.max),
        };
        Self { rows: statistics.rows, columns: statistics.columns.iter().map(record).collect() }
    }

    pub fn into_statistics(self) -> TableStatistics {
        let value = |bound| match bound {
            BoundRecord::Boolean(value) => Value::Bool(value),
            BoundRecord::Int64(value) => Value::Long(value),
            BoundRecord::Int128(value) => Value::Wide(value),
            BoundRecord::DoubleBits(bits) => Value::Double(f64::from_bits(bits)),
            BoundRecord::Bytes(bytes) => Value::Bytes(bytes.into()),
        };
        let column = |ColumnStatisticsRecord { distinct, nulls, min, max }| ColumnStatistics {
            distinct,
            nulls,
            min: Option::map(min, value),
            max: Option::map(max, value),
        };
        TableStatistics { rows: self.rows, columns: self.columns.into_iter().map(column).collect() }
    }
}
