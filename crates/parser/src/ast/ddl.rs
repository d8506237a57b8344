//! Definitions of databases, tables and views, and changes to them.

use llap_core::{ColumnDefinition, Skew};

use super::{Expr, ObjectName, PartitionSpec, Properties, Query};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CreateDatabase {
    pub name: String,
    pub if_not_exists: bool,
    pub comment: Option<String>,
    pub location: Option<String>,
    pub managed_location: Option<String>,
    pub properties: Properties,
}

#[derive(Clone, Debug, PartialEq)]
pub enum AlterDatabase {
    SetProperties(Properties),
    SetLocation(String),
    SetManagedLocation(String),
    SetOwner(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateTable {
    pub name: ObjectName,
    pub if_not_exists: bool,
    pub is_temporary: bool,
    pub is_external: bool,
    pub is_managed: bool,
    pub is_transactional: bool,
    pub columns: Vec<ColumnDefinition>,
    /// Those of the table and those written on a column.
    pub constraints: Vec<Constraint>,
    pub comment: Option<String>,
    pub partition_columns: Vec<ColumnDefinition>,
    /// `PARTITIONED BY (a, b)` without types, which names columns of `query`.
    pub partition_names: Vec<String>,
    pub buckets: Option<Buckets>,
    pub skew: Option<Skew>,
    pub row_format: Option<RowFormat>,
    pub file_format: Option<FileFormat>,
    pub location: Option<String>,
    pub properties: Properties,
    pub like: Option<ObjectName>,
    /// `AS SELECT`.
    pub query: Option<Query>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Buckets {
    pub columns: Vec<String>,
    /// Each column, and whether it descends.
    pub sorted_by: Vec<(String, bool)>,
    pub count: u32,
}

/// `ROW FORMAT DELIMITED` has no `serde`, and its clauses become the properties that Hive stores
/// for them: `field.delim` with `serialization.format`, `escape.delim`, `collection.delim`,
/// `mapkey.delim`, `line.delim` and `serialization.null.format`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct RowFormat {
    pub serde: Option<String>,
    pub properties: Properties,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FileFormat {
    /// `orc`, `textfile` and so on.
    Named(String),
    Classes {
        input_format: String,
        output_format: String,
        serde: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Constraint {
    pub name: Option<String>,
    pub kind: ConstraintKind,
    /// Empty for a `CHECK` of the whole table.
    pub columns: Vec<String>,
    /// `ENABLE` or `ENFORCED`, which is the default. Only the kinds that Hive enforces have it.
    pub is_enabled: bool,
    pub rely: bool,
}

/// `text` is the expression's source, which `parse_expr` reads back.
#[derive(Clone, Debug, PartialEq)]
pub enum ConstraintKind {
    PrimaryKey,
    Unique,
    ForeignKey { table: ObjectName, columns: Vec<String> },
    NotNull,
    Default { expr: Expr, text: String },
    Check { expr: Expr, text: String },
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateView {
    pub name: ObjectName,
    /// `OR REPLACE`, or `ALTER VIEW ... AS`.
    pub or_replace: bool,
    /// `ALTER VIEW ... AS`.
    pub must_exist: bool,
    pub if_not_exists: bool,
    /// Names and comments; empty if the query names the columns.
    pub columns: Vec<(String, Option<String>)>,
    pub comment: Option<String>,
    /// `PARTITIONED ON`, which names the last columns.
    pub partition_names: Vec<String>,
    pub properties: Properties,
    pub query: Query,
    /// The source of `query`.
    pub text: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AlterTable {
    pub name: ObjectName,
    pub is_view: bool,
    /// `ALTER TABLE t PARTITION (...) action`: the partition that the action changes.
    pub partition: PartitionSpec,
    pub action: AlterAction,
}

#[derive(Clone, Debug, PartialEq)]
pub enum AlterAction {
    Rename(ObjectName),
    RenamePartition(PartitionSpec),
    SetProperties(Properties),
    UnsetProperties {
        keys: Vec<String>,
        if_exists: bool,
    },
    /// `SET SERDE`, or `SET SERDEPROPERTIES` if there is no `serde`.
    SetSerde(RowFormat),
    UnsetSerdeProperties(Vec<String>),
    SetFileFormat(FileFormat),
    SetLocation(String),
    SetOwner(String),
    /// `None` is `NOT CLUSTERED`.
    SetBuckets(Option<Buckets>),
    /// `INTO n BUCKETS`.
    SetBucketCount(u32),
    NotSorted,
    /// `None` is `NOT SKEWED`.
    SetSkew(Option<Skew>),
    NotStoredAsDirectories,
    Touch,
    /// `PARTITION COLUMN`.
    ChangePartitionColumn(ColumnDefinition),
    /// Of the table, if there is no `column`.
    UpdateStatistics {
        column: Option<String>,
        values: Properties,
    },
    AddColumns {
        columns: Vec<ColumnDefinition>,
        cascade: bool,
    },
    ReplaceColumns {
        columns: Vec<ColumnDefinition>,
        cascade: bool,
    },
    ChangeColumn {
        old_name: String,
        column: ColumnDefinition,
        constraints: Vec<Constraint>,
        position: Option<ColumnPosition>,
        cascade: bool,
    },
    /// Each partition with its location, if one is given.
    AddPartitions {
        partitions: Vec<(PartitionSpec, Option<String>)>,
        if_not_exists: bool,
    },
    /// Drops the partitions that meet all the conditions of any one list.
    DropPartitions {
        partitions: Vec<Vec<PartitionCondition>>,
        if_exists: bool,
        purge: bool,
    },
    /// Moves the partitions from `source` into the table.
    ExchangePartitions {
        partition: PartitionSpec,
        source: ObjectName,
    },
    AddConstraint(Constraint),
    DropConstraint(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum ColumnPosition {
    First,
    After(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct PartitionCondition {
    pub column: String,
    /// `=`, `<>`, `<`, `<=`, `>`, `>=` or `like`.
    pub operator: &'static str,
    pub value: Expr,
}
