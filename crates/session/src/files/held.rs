//! The tables of the paths that were read last. All sessions share them, and so their cached data.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use llap_catalog::{Catalog, Change, Database, Partition, SqliteCatalog, TableDetails, table_not_found};
use llap_core::{Result, Table};
use llap_parser::ast::FILES_DATABASE;
use parking_lot::Mutex;

use crate::Engine;
use crate::temporary::new_id;

const MOST_TABLES: usize = 1024;

#[derive(Default)]
pub(crate) struct FileTables {
    catalog: OnceLock<SqliteCatalog>,
    /// The least recently read is first. Held while the catalog changes.
    ids: Mutex<VecDeque<u64>>,
}

impl FileTables {
    /// The catalog that has this table, if it is one of these.
    pub fn holder(&self, table_id: u64) -> Option<&SqliteCatalog> {
        self.catalog.get().filter(|_| self.ids.lock().contains(&table_id))
    }

    /// Gives files the table that they had in an earlier statement, unless they now make another.
    pub(super) fn hold(
        &self,
        engine: &Engine,
        table: Table,
        mut partitions: Vec<Partition>,
    ) -> Result<Arc<Table>> {
        let (mut ids, name) = (self.ids.lock(), table.name.clone());
        let catalog = self.open()?;
        let old = catalog.table(&name)?;
        if let Some(old) = &old {
            let mut old_partitions = catalog.partitions(old.id)?;
            for list in [&mut partitions, &mut old_partitions] {
                list.sort_by(|left, right| left.values.cmp(&right.values));
            }
            if partitions == old_partitions
                && **old == (Table { id: old.id, version: old.version, ..table.clone() })
            {
                ids.retain(|id| *id != old.id);
                ids.push_back(old.id);
                return Ok(old.clone());
            }
        }
        let (table_id, oldest) = (new_id(), ids.front().copied().filter(|_| ids.len() >= MOST_TABLES));
        let gone = old.map(|old| old.id).or(oldest);
        let mut changes = Vec::from_iter(gone.map(|table_id| Change::DropTable { table_id }));
        changes.push(Change::CreateTable(Table { id: table_id, ..table }, TableDetails::default()));
        changes.extend((!partitions.is_empty()).then_some(Change::AddPartitions { table_id, partitions }));
        catalog.apply(&changes)?;
        ids.retain(|id| Some(*id) != gone);
        ids.push_back(table_id);
        let held = catalog.table(&name)?.ok_or_else(|| table_not_found(&name));
        // A snapshot holds storage's locks while it asks for a holder.
        drop(ids);
        gone.into_iter().for_each(|table_id| engine.forget_table(table_id));
        held
    }

    fn open(&self) -> Result<&SqliteCatalog> {
        if let Some(catalog) = self.catalog.get() {
            return Ok(catalog);
        }
        let catalog = SqliteCatalog::in_memory()?;
        catalog.apply(&[Change::CreateDatabase(Database {
            name: FILES_DATABASE.to_owned(),
            ..Database::default()
        })])?;
        Ok(self.catalog.get_or_init(|| catalog))
    }
}
