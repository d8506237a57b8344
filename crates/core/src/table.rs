//! What the catalog says about a table, as the binder, the optimizer and storage see it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{DataType, Value, VirtualColumn};

/// Both parts are in lower case.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TableName {
    pub database: String,
    pub name: String,
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.name)
    }
}

/// One version of a table's or a view's definition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Table {
    /// Never reused, and kept by a rename.
    pub id: u64,
    /// Grows with each change to the definition or to the set of partitions.
    pub version: u64,
    pub name: TableName,
    pub kind: TableKind,
    /// The columns that the files hold.
    pub columns: Vec<ColumnDefinition>,
    pub partition_columns: Vec<ColumnDefinition>,
    pub storage: StorageDescriptor,
    pub properties: BTreeMap<String, String>,
}

impl Table {
    /// Data columns, then partition columns. A column's index counts in this order.
    pub fn all_columns(&self) -> impl Iterator<Item = &ColumnDefinition> {
        self.columns.iter().chain(&self.partition_columns)
    }

    /// Whether buckets are chosen by `murmur_hash`, rather than by the older `hash`.
    pub fn has_murmur_buckets(&self) -> bool {
        self.properties.get("bucketing_version").is_some_and(|version| version == "2")
    }

    /// The index may also be that of a [`VirtualColumn`].
    pub fn column(&self, index: usize) -> &ColumnDefinition {
        let own = VirtualColumn::at(index).map(VirtualColumn::definition).or(self.columns.get(index));
        own.unwrap_or_else(|| &self.partition_columns[index - self.columns.len()])
    }

    /// A column's place among the partition columns, if it is one.
    pub fn partition_place(&self, index: usize) -> Option<usize> {
        index.checked_sub(self.columns.len()).filter(|place| *place < self.partition_columns.len())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TableKind {
    External,
    Managed,
    /// Unqualified names in `query` belong to `database`, which was current when the view was made.
    View {
        query: String,
        database: String,
        /// The names that `query` then gave its columns. A star in it may give others now.
        query_columns: Vec<String>,
    },
    /// It has files, as a managed table does.
    MaterializedView(Arc<crate::materialized::Materialized>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ColumnDefinition {
    pub name: String,
    pub data_type: DataType,
    pub comment: Option<String>,
}

/// Where the files of a table or a partition are and how to read them, in the metastore's terms.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StorageDescriptor {
    /// A URI such as `file:/data/sales`.
    pub location: String,
    pub input_format: String,
    pub output_format: String,
    pub serde: String,
    pub serde_properties: BTreeMap<String, String>,
    pub buckets: Option<Buckets>,
    pub skew: Option<Skew>,
    /// A partition's data columns, if they are not its table's. A change without `CASCADE` leaves them so.
    pub own_columns: Option<Arc<[ColumnDefinition]>>,
}

/// `SKEWED BY`: frequent values, which Hive plans by. It changes no answer, and we only keep it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Skew {
    pub columns: Vec<String>,
    /// Each has a value for each column.
    pub values: Vec<Vec<String>>,
    pub is_stored_as_directories: bool,
}

/// `CLUSTERED BY`. The table property `bucketing_version` selects the hash.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Buckets {
    pub count: u32,
    pub columns: Vec<String>,
    /// The order of each file's rows: a column, and whether it descends.
    pub sorted_by: Vec<(String, bool)>,
}

/// Estimates for the optimizer. They may be stale, so they never decide an answer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TableStatistics {
    pub rows: u64,
    /// In the order of [`Table::all_columns`].
    pub columns: Vec<ColumnStatistics>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ColumnStatistics {
    pub distinct: Option<u64>,
    pub nulls: Option<u64>,
    pub min: Option<Value>,
    pub max: Option<Value>,
}
