//! The catalog that needs nothing installed: one SQLite file.
//!
//! # Invariants
//!
//! - What a query asks for is in memory, so that it runs no SQL and never waits for a sync.
//! - `memory` changes only while `connection` is locked, and only to what the file holds.

mod named_records;
mod records;
mod schema;
mod sql;
#[cfg(test)]
mod tests;
mod transactions;
mod view_records;
mod write;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use llap_core::{Code, Error, Result, Table, TableName};
use parking_lot::{Mutex, RwLock};
use rusqlite::{Connection, Row, params};

use self::named_records::RecordsByKind;
use self::records::{
    DatabaseRecord, DetailsRecord, StatisticsRecord, StorageRecord, TableRecord, from_json, to_json,
};
use self::sql::{failed, get, query};
use self::transactions::SqliteTransactions;
pub use self::view_records::BuildRecord;
use crate::transactions::Transactions;
use crate::{Catalog, Change, Database, JournalEntry, NamedRecords, Partition, Statistics, TableDetails};

pub struct SqliteCatalog {
    /// Locked before `memory`.
    connection: Arc<Mutex<Connection>>,
    memory: Arc<RwLock<Memory>>,
    transactions: SqliteTransactions,
    no_records: Arc<BTreeMap<String, String>>,
    last_table_id: AtomicU64,
}

#[derive(Default)]
struct Memory {
    generation: u64,
    databases: BTreeMap<String, Database>,
    tables: BTreeMap<TableName, Arc<Table>>,
    names_by_id: HashMap<u64, TableName>,
    /// Those of `tables` that are materialized views.
    views: Arc<[Arc<Table>]>,
    /// Read at their first use, because sketches are large and starting up must be quick.
    statistics: HashMap<u64, Option<Arc<Statistics>>>,
    records: RecordsByKind,
}

const SELECT_TABLES: &str = "SELECT id, version, database, name, definition FROM tables";

impl SqliteCatalog {
    /// Creates the file if there is none.
    pub fn open(path: &Path) -> Result<Self> {
        let opened = Connection::open(path).map_err(failed).and_then(Self::new);
        opened.map_err(|error| Error::new(error.code(), format!("{}: {}", path.display(), error.message())))
    }

    /// A catalog that ends with the process.
    pub fn in_memory() -> Result<Self> {
        Self::new(Connection::open_in_memory().map_err(failed)?)
    }

    fn new(connection: Connection) -> Result<Self> {
        schema::initialize(&connection)?;
        let mut memory = Memory { databases: read_databases(&connection)?, ..Memory::default() };
        query(&connection, SELECT_TABLES, [], read_table)?.into_iter().for_each(|table| memory.insert(table));
        memory.list_views();
        let sql = "SELECT seq FROM sqlite_sequence WHERE name = 'tables'";
        let last_id = query(&connection, sql, [], |row| get::<i64>(row, 0))?.pop().unwrap_or_default();
        memory.records = named_records::read(&connection)?;
        let (connection, memory) = (Arc::new(Mutex::new(connection)), Arc::new(RwLock::new(memory)));
        Ok(Self {
            transactions: SqliteTransactions::new(connection.clone(), memory.clone())?,
            connection,
            memory,
            no_records: Arc::default(),
            last_table_id: (last_id as u64).into(),
        })
    }
}

impl Memory {
    fn insert(&mut self, table: Table) {
        self.names_by_id.insert(table.id, table.name.clone());
        self.tables.insert(table.name.clone(), Arc::new(table));
    }

    fn list_views(&mut self) {
        self.views = self.tables.values().filter(|table| table.materialized().is_some()).cloned().collect();
    }

    fn remove(&mut self, table_id: u64) {
        self.statistics.remove(&table_id);
        if let Some(name) = self.names_by_id.remove(&table_id) {
            self.tables.remove(&name);
        }
    }
}

impl Catalog for SqliteCatalog {
    fn database_names(&self) -> Result<Vec<String>> {
        Ok(self.memory.read().databases.keys().cloned().collect())
    }

    fn database(&self, name: &str) -> Result<Option<Database>> {
        Ok(self.memory.read().databases.get(name).cloned())
    }

    fn tables(&self, database: &str) -> Result<Vec<Arc<Table>>> {
        let memory = self.memory.read();
        let tables = memory.tables.range(TableName { database: database.to_owned(), name: String::new() }..);
        Ok(tables.take_while(|(name, _)| name.database == database).map(|(_, table)| table.clone()).collect())
    }

    fn table(&self, name: &TableName) -> Result<Option<Arc<Table>>> {
        Ok(self.memory.read().tables.get(name).cloned())
    }

    fn materialized_views(&self, _: std::time::Duration) -> Result<Arc<[Arc<Table>]>> {
        Ok(self.memory.read().views.clone())
    }

    fn details(&self, table_id: u64) -> Result<TableDetails> {
        let read = |row: &Row| from_json::<DetailsRecord>(&get::<String>(row, 0)?);
        let sql = "SELECT details FROM tables WHERE id = ?";
        let record = query(&self.connection.lock(), sql, [table_id as i64], read)?.pop();
        record.map(DetailsRecord::into_details).ok_or_else(table_is_gone)
    }

    fn partitions(&self, table_id: u64) -> Result<Vec<Partition>> {
        let sql = "SELECT key_values, storage FROM partitions WHERE table_id = ?";
        let mut partitions = query(&self.connection.lock(), sql, [table_id as i64], read_partition)?;
        partitions.sort_by(|a, b| a.values.cmp(&b.values));
        Ok(partitions)
    }

    fn partition(&self, table_id: u64, values: &[String]) -> Result<Option<Partition>> {
        let sql = "SELECT key_values, storage FROM partitions WHERE table_id = ? AND key_values = ?";
        Ok(query(&self.connection.lock(), sql, params![table_id as i64, to_json(&values)], read_partition)?
            .pop())
    }

    fn statistics(&self, table_id: u64) -> Result<Option<Arc<Statistics>>> {
        if let Some(statistics) = self.memory.read().statistics.get(&table_id) {
            return Ok(statistics.clone());
        }
        let connection = self.connection.lock();
        let sql = "SELECT summary, sketches FROM statistics WHERE table_id = ?";
        let read = |row: &Row| {
            let table = from_json::<StatisticsRecord>(&get::<String>(row, 0)?)?.into_statistics();
            Ok(Arc::new(Statistics { table: Arc::new(table), sketches: get(row, 1)? }))
        };
        let statistics = query(&connection, sql, [table_id as i64], read)?.pop();
        self.memory.write().statistics.insert(table_id, statistics.clone());
        Ok(statistics)
    }

    fn journal(&self) -> Result<Vec<JournalEntry>> {
        let read = |row: &Row| Ok(JournalEntry { id: get(row, 0)?, payload: get(row, 1)? });
        query(&self.connection.lock(), "SELECT id, payload FROM journal ORDER BY position", [], read)
    }

    fn new_table_id(&self) -> Result<u64> {
        Ok(self.last_table_id.fetch_add(1, Ordering::Relaxed) + 1)
    }

    fn generation(&self) -> u64 {
        self.memory.read().generation
    }

    fn apply(&self, changes: &[Change]) -> Result<()> {
        let mut connection = self.connection.lock();
        let transaction = connection.transaction().map_err(failed)?;
        changes.iter().try_for_each(|change| write::apply(&transaction, change))?;

        // Read back before the commit, so that nothing can fail after it.
        let databases = read_databases(&transaction)?;
        let changed: BTreeSet<_> = changes.iter().filter_map(Change::table_id).collect();
        let select = format!("{SELECT_TABLES} WHERE id = ?");
        let mut tables = Vec::new();
        for id in &changed {
            tables.extend(query(&transaction, &select, [*id as i64], read_table)?);
        }
        transaction.commit().map_err(failed)?;

        let mut memory = self.memory.write();
        memory.generation += 1;
        memory.databases = databases;
        let changes_views = tables.iter().any(|table| table.materialized().is_some())
            || memory.views.iter().any(|view| changed.contains(&view.id));
        changed.into_iter().for_each(|id| memory.remove(id));
        tables.into_iter().for_each(|table| memory.insert(table));
        if changes_views {
            memory.list_views();
        }
        drop(memory);
        for change in changes {
            if let Change::DropTable { table_id } = change {
                self.transactions.forget(*table_id);
            }
        }
        Ok(())
    }

    fn transactions(&self) -> &dyn Transactions {
        &self.transactions
    }

    fn named_records(&self) -> &dyn NamedRecords {
        self
    }
}

fn read_databases(connection: &Connection) -> Result<BTreeMap<String, Database>> {
    let read = |row: &Row| {
        let database = from_json::<DatabaseRecord>(&get::<String>(row, 1)?)?.into_database(get(row, 0)?);
        Ok((database.name.clone(), database))
    };
    Ok(query(connection, "SELECT name, definition FROM databases", [], read)?.into_iter().collect())
}

fn read_table(row: &Row) -> Result<Table> {
    let name = TableName { database: get(row, 2)?, name: get(row, 3)? };
    let record: TableRecord = from_json(&get::<String>(row, 4)?)?;
    record.into_table(get::<i64>(row, 0)? as u64, get::<i64>(row, 1)? as u64, name)
}

fn read_partition(row: &Row) -> Result<Partition> {
    let storage = from_json::<StorageRecord>(&get::<String>(row, 1)?)?.into_storage()?;
    Ok(Partition { values: from_json(&get::<String>(row, 0)?)?, storage })
}

fn table_is_gone() -> Error {
    Error::new(Code::TableNotFound, "Table not found: another statement has dropped it")
}
