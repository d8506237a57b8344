//! The catalog as one session sees it: its temporary tables in front of everyone's.
//!
//! Temporary tables live in a catalog in memory, and their ids are above all others. Their files are
//! in a directory that goes when the session ends, or else at the next start.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use llap_catalog::{
    Catalog, Change, Database, JournalEntry, Partition, SqliteCatalog, Statistics, TableDetails,
};
use llap_core::{Result, Table, TableName};

use crate::Engine;

const FIRST_TEMPORARY_ID: u64 = 1 << 62;
static NEXT_TEMPORARY_ID: AtomicU64 = AtomicU64::new(FIRST_TEMPORARY_ID);

pub fn is_temporary(table_id: u64) -> bool {
    table_id >= FIRST_TEMPORARY_ID
}

pub fn new_id() -> u64 {
    NEXT_TEMPORARY_ID.fetch_add(1, Ordering::Relaxed)
}

/// Removes the sessions' directories that an earlier process left, and nothing that a user put there.
pub fn remove_leftovers(directory: &Path) {
    for entry in directory.read_dir().into_iter().flatten().flatten() {
        if entry.file_name().to_str().and_then(|name| name.parse().ok()).is_some_and(is_temporary) {
            // What stays does no harm.
            let _ = std::fs::remove_dir_all(entry.path());
        }
    }
}

pub struct SessionCatalog {
    engine: Arc<Engine>,
    /// Most sessions never need it.
    temporary: OnceLock<Temporary>,
}

struct Temporary {
    catalog: SqliteCatalog,
    directory: PathBuf,
}

impl SessionCatalog {
    pub fn new(engine: Arc<Engine>) -> Self {
        Self { engine, temporary: OnceLock::new() }
    }

    /// The id and the directory for a new temporary table.
    pub fn new_temporary_table(&self) -> Result<(u64, PathBuf)> {
        let catalog = SqliteCatalog::in_memory()?;
        let directory = || self.engine.directory.temporary().join(new_id().to_string());
        let temporary = self.temporary.get_or_init(|| Temporary { catalog, directory: directory() });
        let id = new_id();
        Ok((id, temporary.directory.join(id.to_string())))
    }

    /// Changes temporary tables, which [`Catalog::apply`] cannot do in one transaction with the others.
    pub fn apply_temporary(&self, changes: &[Change]) -> Result<()> {
        let Some(catalog) = self.temporary() else { return Ok(()) };
        for change in changes {
            if let Change::CreateTable(table, _) | Change::AlterTable(table) = change
                && catalog.database(&table.name.database)?.is_none()
            {
                let database = Database { name: table.name.database.clone(), ..Database::default() };
                catalog.apply(&[Change::CreateDatabase(database)])?;
            }
        }
        catalog.apply(changes)
    }

    /// The lasting tables, even those that a temporary one hides, and then the temporary ones.
    pub fn tables_and_hidden(&self, database: &str) -> Result<Vec<Arc<Table>>> {
        let mut tables = self.engine.catalog().tables(database)?;
        tables.extend(self.temporary().map_or(Ok(Vec::new()), |catalog| catalog.tables(database))?);
        Ok(tables)
    }

    /// As [`Catalog::table`], but a Delta table has the catalog's definition and not its log's.
    pub fn stored_table(&self, name: &TableName) -> Result<Option<Arc<Table>>> {
        match self.temporary().map_or(Ok(None), |catalog| catalog.table(name))? {
            Some(table) => Ok(Some(table)),
            None => self.engine.catalog().table(name),
        }
    }

    fn temporary(&self) -> Option<&SqliteCatalog> {
        self.temporary.get().map(|temporary| &temporary.catalog)
    }

    fn holder(&self, table_id: u64) -> &dyn Catalog {
        let own = || self.engine.file_tables.holder(table_id).or(self.temporary());
        is_temporary(table_id).then(own).flatten().map_or(self.engine.catalog(), |catalog| catalog)
    }
}

impl Catalog for SessionCatalog {
    fn database_names(&self) -> Result<Vec<String>> {
        self.engine.catalog().database_names()
    }

    fn database(&self, name: &str) -> Result<Option<Database>> {
        self.engine.catalog().database(name)
    }

    fn tables(&self, database: &str) -> Result<Vec<Arc<Table>>> {
        let tables = self.tables_and_hidden(database)?;
        let by_name: BTreeMap<_, _> = tables.into_iter().map(|table| (table.name.clone(), table)).collect();
        Ok(by_name.into_values().collect())
    }

    fn table_names(&self, database: &str) -> Result<Vec<String>> {
        let mut names = self.engine.catalog().table_names(database)?;
        names.extend(self.temporary().map_or(Ok(Vec::new()), |catalog| catalog.table_names(database))?);
        names.sort();
        names.dedup();
        Ok(names)
    }

    fn table(&self, name: &TableName) -> Result<Option<Arc<Table>>> {
        match self.stored_table(name)? {
            Some(table) if table.is_delta() => {
                let present = self.engine.storage.delta_present(&table);
                Ok(Some(present.map_err(|error| self.engine.log_error(&table, error))?.table.clone()))
            }
            table => Ok(table),
        }
    }

    fn details(&self, table_id: u64) -> Result<TableDetails> {
        self.holder(table_id).details(table_id)
    }

    fn partitions(&self, table_id: u64) -> Result<Vec<Partition>> {
        self.holder(table_id).partitions(table_id)
    }

    fn partition(&self, table_id: u64, values: &[String]) -> Result<Option<Partition>> {
        self.holder(table_id).partition(table_id, values)
    }

    fn partitions_with(&self, table_id: u64, values: &[Option<String>]) -> Result<Vec<Partition>> {
        self.holder(table_id).partitions_with(table_id, values)
    }

    fn statistics(&self, table_id: u64) -> Result<Option<Arc<Statistics>>> {
        if llap_storage::delta::is_past(table_id) {
            Ok(None)
        } else {
            self.holder(table_id).statistics(table_id)
        }
    }

    fn journal(&self) -> Result<Vec<JournalEntry>> {
        self.engine.catalog().journal()
    }

    fn new_table_id(&self) -> Result<u64> {
        self.engine.catalog().new_table_id()
    }

    fn transactions(&self) -> &dyn llap_catalog::transactions::Transactions {
        self.engine.catalog().transactions()
    }

    fn named_records(&self) -> &dyn llap_catalog::NamedRecords {
        self.engine.catalog().named_records()
    }

    fn is_shared(&self) -> bool {
        self.engine.catalog().is_shared()
    }

    fn default_database_location(&self, name: &str) -> Result<Option<String>> {
        self.engine.catalog().default_database_location(name)
    }

    fn managed_location(&self, database: &Database) -> Result<String> {
        self.engine.catalog().managed_location(database)
    }

    fn generation(&self) -> u64 {
        self.engine.catalog().generation()
    }

    fn apply(&self, changes: &[Change]) -> Result<()> {
        self.engine.catalog().apply(changes)
    }
}

impl Drop for SessionCatalog {
    fn drop(&mut self) {
        let Some(Temporary { catalog, directory }) = self.temporary.get() else { return };
        for database in catalog.database_names().unwrap_or_default() {
            for table in catalog.tables(&database).unwrap_or_default() {
                self.engine.forget_table(table.id);
            }
        }
        // Whatever stays is removed at the next start.
        let _ = std::fs::remove_dir_all(directory);
    }
}
