//! Databases, tables, partitions and statistics, behind one trait.
//!
//! The catalog knows no SQL dialect and touches no table's files. Names are in lower case.

mod change;
mod function;
mod named_records;
mod objects;
mod sqlite;
pub mod transactions;
pub mod type_name;

use std::sync::Arc;

use llap_core::{Result, Table, TableName};

pub use change::Change;
pub use function::{HiveFunction, HiveResource};
pub use named_records::{NamedRecords, RecordChange};
pub use objects::{
    Constraint, ConstraintKind, Database, JournalEntry, Partition, Statistics, TableDetails,
    database_not_empty, database_not_found, table_not_found,
};
pub use sqlite::{BuildRecord, SqliteCatalog};

/// Any thread may call any method. Each call sees all of a batch of changes or none of it.
pub trait Catalog: Send + Sync {
    /// In ascending order.
    fn database_names(&self) -> Result<Vec<String>>;

    fn database(&self, name: &str) -> Result<Option<Database>>;

    /// Tables and views in the order of their names. None for a database that does not exist.
    fn tables(&self, database: &str) -> Result<Vec<Arc<Table>>>;

    /// The same tables' names.
    fn table_names(&self, database: &str) -> Result<Vec<String>> {
        Ok(self.tables(database)?.iter().map(|table| table.name.name.clone()).collect())
    }

    /// Every query calls it, so it is cheap. Fails for a table that a scan would misread.
    fn table(&self, name: &TableName) -> Result<Option<Arc<Table>>>;

    /// Those of all databases, in the order of their names. It is cheap, and gives the same `Arc` until
    /// one of them changes, but may lack what other programs have done within the last `age`.
    fn materialized_views(&self, _age: std::time::Duration) -> Result<Arc<[Arc<Table>]>> {
        Ok(Arc::default())
    }

    /// Fails if the table is gone.
    fn details(&self, table_id: u64) -> Result<TableDetails>;

    /// In the order of their values, compared as text.
    fn partitions(&self, table_id: u64) -> Result<Vec<Partition>>;

    fn partition(&self, table_id: u64, values: &[String]) -> Result<Option<Partition>>;

    /// Those that have each of the `values` that is given.
    fn partitions_with(&self, table_id: u64, values: &[Option<String>]) -> Result<Vec<Partition>> {
        let mut partitions = self.partitions(table_id)?;
        partitions.retain(|partition| partition.has(values));
        Ok(partitions)
    }

    /// Every query calls it, so it is cheap.
    fn statistics(&self, table_id: u64) -> Result<Option<Arc<Statistics>>>;

    /// The commits that are not finished, oldest first. Fails while a commit's outcome is unknown.
    fn journal(&self) -> Result<Vec<JournalEntry>>;

    /// An id for [`Change::CreateTable`].
    fn new_table_id(&self) -> Result<u64>;

    /// Grows with each [`Catalog::apply`], before another call can see its changes. Calls between two
    /// readings of one generation agree.
    fn generation(&self) -> u64;

    /// Makes all the changes, in order, or none. Once it returns they survive a power cut.
    ///
    /// After an error, a remote catalog may not know which. Only [`Catalog::journal`] then tells, by
    /// holding or lacking the batch's entry.
    fn apply(&self, changes: &[Change]) -> Result<()>;

    fn transactions(&self) -> &dyn transactions::Transactions;

    /// They are kept in the data directory, whichever catalog holds the tables.
    fn named_records(&self) -> &dyn NamedRecords;

    /// Whether it is Hive's too. Then a look at all its tables is slow, it keeps foreign keys right by
    /// itself, and a view's text must mean the same in any database.
    fn is_shared(&self) -> bool {
        false
    }

    /// Where a new database goes, if the catalog has a warehouse of its own.
    fn default_database_location(&self, _name: &str) -> Result<Option<String>> {
        Ok(None)
    }

    /// The directory in which a database's new managed tables go.
    fn managed_location(&self, database: &Database) -> Result<String> {
        Ok(database.location.clone())
    }

    /// The functions that are Hive's too. Only a shared catalog has any.
    fn hive_functions(&self) -> Result<Vec<HiveFunction>> {
        Ok(Vec::new())
    }

    fn hive_function(&self, _name: &TableName) -> Result<Option<HiveFunction>> {
        Ok(None)
    }

    /// Creates or replaces it.
    fn put_hive_function(&self, function: &HiveFunction) -> Result<()> {
        Err(llap_core::Error::internal(format!("This catalog cannot share {} with Hive", function.name)))
    }

    /// Does nothing if there is none.
    fn drop_hive_function(&self, _name: &TableName) -> Result<()> {
        Ok(())
    }

    /// The ids of tables that other programs were seen to have dropped since the last call.
    fn take_vanished(&self) -> Vec<u64> {
        Vec::new()
    }
}
