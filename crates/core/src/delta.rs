//! What marks a table as one of Delta Lake, whose columns and files are in its log and not in the catalog.

use crate::{Table, TableKind};

/// Spark's name for the format of a table.
pub const PROVIDER: &str = "spark.sql.sources.provider";
/// The SerDe property in which Spark keeps the directory. Its `LOCATION` may be a placeholder.
pub const PATH: &str = "path";
/// On a definition that was read from the log: the table's id there, `@`, and its version.
pub const SNAPSHOT: &str = "llap.delta.snapshot";
/// On the same, if partition columns are not last in the log's schema: [`Table::declared_order`].
pub const COLUMN_ORDER: &str = "llap.delta.column.order";
const HANDLER: &str = "io.delta.hive.DeltaStorageHandler";

impl Table {
    pub fn is_delta(&self) -> bool {
        let has = |key, value| self.properties.get(key).is_some_and(|it| it.eq_ignore_ascii_case(value));
        (has(PROVIDER, "delta") || has("storage_handler", HANDLER))
            && !matches!(self.kind, TableKind::View { .. })
    }

    /// The directory of a Delta table, or the `LOCATION` of any other.
    pub fn directory(&self) -> &String {
        let path = self.storage.serde_properties.get(PATH).filter(|_| self.is_delta());
        path.unwrap_or(&self.storage.location)
    }

    /// The indexes of [`Table::all_columns`], in the order that `*` gives and an insert takes.
    pub fn declared_order(&self) -> Vec<usize> {
        let listed = self.properties.get(COLUMN_ORDER).filter(|_| self.is_delta());
        let mut order: Vec<_> =
            listed.into_iter().flat_map(|list| list.split(',')).filter_map(|it| it.parse().ok()).collect();
        order.extend(order.len()..self.columns.len() + self.partition_columns.len());
        order
    }
}
