//! Statements, apart from the bodies of table definitions.

use std::fmt;

use llap_core::Field;

use super::{AlterDatabase, AlterTable, CreateDatabase, CreateTable, CreateView, Expr, Query};
use super::{FileFormat, RowFormat};

#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    Query(Box<Query>),
    /// One insert, or the branches of a multi-insert, each with a copy of its `WITH` and `FROM`.
    Insert(Vec<Insert>),
    Modify(Box<super::Modify>),
    Load(Load),
    Explain {
        kind: ExplainKind,
        /// `FORMATTED`.
        is_json: bool,
        statement: Box<Statement>,
    },
    Set(Set),
    /// The settings to reset; all of them if empty.
    Reset(Vec<String>),
    Use(String),
    Code(super::Code),
    CreateDatabase(CreateDatabase),
    AlterDatabase(String, AlterDatabase),
    DropDatabase {
        name: String,
        if_exists: bool,
        cascade: bool,
    },
    CreateTable(Box<CreateTable>),
    /// Also `ALTER VIEW`, apart from `ALTER VIEW ... AS`, which is a `CreateView`.
    AlterTable(Box<AlterTable>),
    DropTable {
        name: ObjectName,
        if_exists: bool,
        purge: bool,
    },
    Truncate {
        table: ObjectName,
        partition: PartitionSpec,
        force: bool,
    },
    CreateView(Box<CreateView>),
    DropView {
        name: ObjectName,
        if_exists: bool,
    },
    Materialized(super::Materialized),
    CreateMacro {
        name: String,
        parameters: Vec<Field>,
        body: Expr,
    },
    DropMacro {
        name: String,
        if_exists: bool,
    },
    /// `MSCK`. Without `repair` it only reports. `SYNC PARTITIONS` both adds and drops.
    Msck {
        table: ObjectName,
        repair: bool,
        add: bool,
        drop: bool,
    },
    Analyze(Analyze),
    CacheTable(Box<CacheTable>),
    ShowCache,
    Show(Show),
    Describe(Describe),
    ShowActivity(super::ShowActivity),
    AbortTransactions(Vec<i64>),
    Compact(super::Compact),
    Delta(Box<super::Delta>),
    Workload(super::Workload),
    Access(super::Access),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExplainKind {
    Plan,
    Analyze,
    Dependency,
    Authorization,
}

/// The database of a name that is really the path of a file or a directory.
pub const FILES_DATABASE: &str = "<files>";

/// The name of a table or a view, as written.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ObjectName {
    pub database: Option<String>,
    pub name: String,
}

impl fmt::Display for ObjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.database {
            Some(database) => write!(f, "{database}.{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

/// `PARTITION (a = 1, b)`; empty where the clause is absent. A column without a value is dynamic.
pub type PartitionSpec = Vec<(String, Option<Expr>)>;

/// Keys and values, in the order and the case in which they were written.
pub type Properties = Vec<(String, String)>;

#[derive(Clone, Debug, PartialEq)]
pub struct Insert {
    pub target: InsertTarget,
    pub overwrite: bool,
    /// `INSERT ... VALUES` has a `QueryBody::Values`.
    pub query: Query,
}

#[derive(Clone, Debug, PartialEq)]
pub enum InsertTarget {
    /// `columns` is empty without a column list. `if_not_exists` is about the partition.
    Table {
        name: ObjectName,
        partition: PartitionSpec,
        columns: Vec<String>,
        if_not_exists: bool,
    },
    Directory {
        path: String,
        is_local: bool,
        row_format: Option<RowFormat>,
        file_format: Option<FileFormat>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Load {
    pub path: String,
    pub is_local: bool,
    pub overwrite: bool,
    pub table: ObjectName,
    pub partition: PartitionSpec,
}

/// Keys and values are the trimmed text as written, with any prefix such as `hivevar:`.
#[derive(Clone, Debug, PartialEq)]
pub enum Set {
    /// `SET`, or `SET -v` for all settings.
    List {
        is_all: bool,
    },
    Show(String),
    /// `SET TIME ZONE` assigns `hive.local.time.zone`.
    Assign(String, String),
}

/// `CACHE TABLE`, or `ANALYZE TABLE ... CACHE METADATA`.
#[derive(Clone, Debug, PartialEq)]
pub struct CacheTable {
    pub table: ObjectName,
    /// All of them if empty.
    pub columns: Vec<String>,
    pub partition: PartitionSpec,
    pub filter: Option<Expr>,
    pub is_metadata_only: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Analyze {
    pub table: ObjectName,
    pub partition: PartitionSpec,
    /// `FOR COLUMNS`; an empty list means all.
    pub columns: Option<Vec<String>>,
    pub no_scan: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Show {
    Databases {
        pattern: Option<String>,
    },
    Tables {
        database: Option<String>,
        pattern: Option<String>,
        table_type: Option<String>,
    },
    /// `SHOW EXTENDED TABLES`.
    TableTypes {
        database: Option<String>,
        pattern: Option<String>,
        table_type: Option<String>,
    },
    /// `SHOW TABLE EXTENDED`.
    TableStatus {
        database: Option<String>,
        pattern: Option<String>,
        partition: PartitionSpec,
    },
    Views {
        database: Option<String>,
        pattern: Option<String>,
    },
    MaterializedViews {
        database: Option<String>,
        pattern: Option<String>,
    },
    Columns {
        table: ObjectName,
        pattern: Option<String>,
        is_sorted: bool,
    },
    Partitions {
        table: ObjectName,
        partition: PartitionSpec,
        filter: Option<Expr>,
        order_by: Vec<super::OrderItem>,
        limit: Option<u64>,
    },
    Functions {
        pattern: Option<String>,
    },
    CreateTable(ObjectName),
    CreateDatabase(String),
    TableProperties {
        table: ObjectName,
        key: Option<String>,
    },
    Conf(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Describe {
    Database {
        name: String,
        is_extended: bool,
    },
    Function {
        name: String,
        is_extended: bool,
    },
    /// `column` is a column and then members inside it, or empty for the whole table.
    Table {
        name: ObjectName,
        partition: PartitionSpec,
        column: Vec<String>,
        style: DescribeStyle,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DescribeStyle {
    Plain,
    Extended,
    Formatted,
}
