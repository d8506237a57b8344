//! The catalog trait, over a metastore and a local catalog for what only we know.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use llap_catalog::transactions::Transactions;
use llap_catalog::{
    Catalog, Change, Database, HiveFunction, JournalEntry, NamedRecords, Partition, Statistics, TableDetails,
};
use llap_core::partition::partition_name;
use llap_core::{Error, Result, Table, TableName};
use parking_lot::Mutex;

use crate::definition::{name_of, read_database, text};
use crate::fields::{database, table};
use crate::materialized::ViewList;
use crate::own_statistics::OwnStatistics;
use crate::remote::Remote;
use crate::tables::{Known, Tables, gone};
use crate::write::{self, Batch, Changed, Plan, Sequel};
use crate::{Client, MetastoreTransactions, constraints, partitions, statistics};

pub struct MetastoreCatalog {
    remote: Remote,
    /// Holds the journal and the named records.
    local: Arc<dyn Catalog>,
    transactions: MetastoreTransactions,
    tables: Tables,
    views: ViewList,
    own_statistics: OwnStatistics,
    generation: AtomicU64,
    /// Locked while a batch runs. Between runs, it holds one whose outcome is not known.
    pending: Mutex<Option<Pending>>,
    /// Whether `pending` is locked for a batch, or holds one.
    is_unsettled: AtomicBool,
    /// By the journal entry whose end they wait for.
    sequels: Mutex<HashMap<String, Vec<Sequel>>>,
}

struct Pending {
    batch: Batch,
    tables: Vec<Changed>,
    sequels: Vec<Sequel>,
    entry: Option<String>,
}

impl MetastoreCatalog {
    /// Fails unless the metastore answers. A change that an earlier process left is settled by the
    /// first call.
    pub fn open(client: Client, local: Arc<dyn Catalog>) -> Result<Self> {
        let client = Arc::new(client);
        let remote = Remote::new(client.clone());
        remote.database("default")?;
        let pending = Batch::recover(&*local)?.map(|batch| Pending {
            batch,
            tables: Vec::new(),
            sequels: Vec::new(),
            entry: None,
        });
        Ok(Self {
            remote,
            local,
            transactions: MetastoreTransactions::new(client),
            tables: Tables::new(),
            views: ViewList::default(),
            own_statistics: OwnStatistics::default(),
            generation: 0.into(),
            is_unsettled: pending.is_some().into(),
            pending: pending.into(),
            sequels: Mutex::default(),
        })
    }

    /// The metastore, once none of our changes is half made in it.
    fn settled(&self) -> Result<&Remote> {
        if self.is_unsettled.load(Ordering::SeqCst) {
            self.settle_earlier(&mut self.pending.lock())?;
        }
        Ok(&self.remote)
    }

    fn settle_earlier(&self, pending: &mut Option<Pending>) -> Result<()> {
        if let Err(refusal) = self.settle(pending)? {
            log::warn!("An interrupted change was taken back: {refusal}");
        }
        Ok(())
    }

    /// The inner result is the batch's outcome.
    fn settle(&self, slot: &mut Option<Pending>) -> Result<Result<()>> {
        let Some(pending) = slot else { return Ok(Ok(())) };
        self.generation.fetch_add(1, Ordering::SeqCst);
        let outcome = pending.batch.run(&self.remote, &*self.local).map_err(|error| {
            let hint =
                "The outcome of a change is unknown until it answers, and then it is completed or undone";
            error.with_hint(hint.to_owned())
        })?;
        if let Some(pending) = slot.take().filter(|_| outcome.is_ok()) {
            pending.tables.into_iter().for_each(|changed| self.note(changed));
            match pending.entry {
                Some(entry) => _ = self.sequels.lock().insert(entry, pending.sequels),
                None => Sequel::run_all(&pending.sequels, &self.remote),
            }
        }
        self.generation.fetch_add(1, Ordering::SeqCst);
        self.is_unsettled.store(false, Ordering::SeqCst);
        Ok(outcome)
    }

    fn note(&self, Changed { id, old, new, statistics }: Changed) {
        let records = self.local.named_records();
        let statistics = statistics.unwrap_or_else(|| self.own_statistics.get(records, &old));
        if new.as_ref().is_none_or(|new| new.name != old.name) {
            self.own_statistics.set(records, &old, None);
        }
        new.as_ref().inspect(|new| self.own_statistics.set(records, new, statistics));
        self.tables.changed(id, new.as_ref().map(|new| &new.name));
        if old.materialized().is_some() {
            self.views.outdate();
        }
    }

    fn known(&self, table_id: u64, wants_partitions: bool) -> Result<Option<Arc<Known>>> {
        self.tables.by_id(self.settled()?, table_id, wants_partitions)
    }

    /// Ours, unless Hive has counted the rows since.
    fn find_statistics(&self, known: &Known) -> Result<Option<Statistics>> {
        let partitions = known.partitions.as_ref().map_or(&[][..], |list| &list.partitions);
        let rows =
            known.summary.rows.filter(|_| known.table.partition_columns.is_empty() || !partitions.is_empty());
        let own = self.own_statistics.get(self.local.named_records(), &known.table);
        let Some(rows) = rows.filter(|rows| own.as_ref().is_none_or(|own| own.table.rows != *rows)) else {
            return Ok(own);
        };
        let table = statistics::fetch(&self.remote, &known.table, partitions, rows)?.into();
        Ok(Some(Statistics { table, sketches: Vec::new() }))
    }

    /// A directory that one of the metastore's settings names, for a database in it.
    fn in_warehouse(&self, keys: &[&str], name: &str) -> Result<Option<String>> {
        let remote = self.settled()?;
        let roots = keys.iter().map(|key| remote.setting(key)).collect::<Result<Vec<_>>>()?;
        let Some(mut root) = roots.into_iter().flatten().next() else { return Ok(None) };
        if root.starts_with('/') {
            // It is on the metastore's default file system, as the default database is.
            let default = remote.database("default")?.map(|raw| text(&raw, database::LOCATION));
            root.insert_str(0, file_system_of(&default.unwrap_or_default()));
        }
        let root = root.trim_end_matches('/').replacen(":///", ":/", 1);
        Ok(Some(if name == "default" { root } else { format!("{root}/{name}.db") }))
    }
}

const WAREHOUSE: &str = "metastore.warehouse.dir";
const EXTERNAL_WAREHOUSE: &str = "metastore.warehouse.external.dir";

/// The scheme and authority of a URI.
fn file_system_of(location: &str) -> &str {
    let authority = location.find("://").map_or(0, |position| position + "://".len());
    location[authority..].find('/').map_or(location, |length| &location[..authority + length])
}

impl Catalog for MetastoreCatalog {
    fn database_names(&self) -> Result<Vec<String>> {
        self.settled()?.database_names()
    }

    fn database(&self, name: &str) -> Result<Option<Database>> {
        Ok(self.settled()?.database(name)?.as_ref().map(read_database))
    }

    fn tables(&self, database: &str) -> Result<Vec<Arc<Table>>> {
        let remote = self.settled()?;
        let mut found = remote.tables(database, &remote.table_names(database)?)?;
        found.sort_by_cached_key(name_of);
        Ok(found.iter().map(|raw| self.tables.listed(raw)).collect())
    }

    fn table_names(&self, database: &str) -> Result<Vec<String>> {
        self.settled()?.table_names(database)
    }

    fn table(&self, name: &TableName) -> Result<Option<Arc<Table>>> {
        let Some(known) = self.tables.look(self.settled()?, name)? else { return Ok(None) };
        if known.table.materialized().is_some() {
            self.views.compare(&known.table);
        }
        known.refusal.clone().map_or_else(|| Ok(Some(known.table.clone())), Err)
    }

    fn materialized_views(&self, age: std::time::Duration) -> Result<Arc<[Arc<Table>]>> {
        self.views.get(self.settled()?, &self.tables, age)
    }

    fn details(&self, table_id: u64) -> Result<TableDetails> {
        let remote = self.settled()?;
        let raw = self.tables.raw(remote, table_id)?;
        Ok(TableDetails {
            owner: text(&raw, table::OWNER),
            created_at: raw.integer(table::CREATED_AT).unwrap_or_default(),
            constraints: constraints::fetch(remote, &name_of(&raw))?,
        })
    }

    fn partitions(&self, table_id: u64) -> Result<Vec<Partition>> {
        match self.known(table_id, true)? {
            Some(known) => {
                Ok(known.partitions.as_ref().map(|list| list.partitions.to_vec()).unwrap_or_default())
            }
            None if self.tables.is_unborn(table_id) => Ok(Vec::new()),
            // No partitions would pass for an empty table.
            None => Err(gone()),
        }
    }

    fn partition(&self, table_id: u64, values: &[String]) -> Result<Option<Partition>> {
        let Some(known) = self.known(table_id, false)?.filter(|_| !values.is_empty()) else {
            return Ok(None);
        };
        if let Some(list) = &known.partitions {
            let position = list.partitions.binary_search_by(|partition| partition.values[..].cmp(values));
            return Ok(position.ok().map(|position| list.partitions[position].clone()));
        }
        let name = partition_name(&known.table.partition_columns, values);
        Ok(partitions::read(&self.remote, &known.table, &[name])?.0.pop())
    }

    fn partitions_with(&self, table_id: u64, values: &[Option<String>]) -> Result<Vec<Partition>> {
        let known = self.known(table_id, false)?.ok_or_else(gone)?;
        let names = self.remote.partition_names(&known.table.name, values)?;
        let (mut found, _) = partitions::read(&self.remote, &known.table, &names)?;
        // The metastore takes the values for patterns.
        found.retain(|partition| partition.has(values));
        Ok(found)
    }

    fn statistics(&self, table_id: u64) -> Result<Option<Arc<Statistics>>> {
        let Some(known) = self.known(table_id, true)? else { return Ok(None) };
        if known.statistics.get().is_none() {
            let _ = known.statistics.set(self.find_statistics(&known)?.map(Arc::new));
        }
        Ok(known.statistics.get().cloned().flatten())
    }

    fn journal(&self) -> Result<Vec<JournalEntry>> {
        let mut pending = self.pending.lock();
        self.settle_earlier(&mut pending)?;
        write::drops::journal(&self.remote, &*self.local)
    }

    fn new_table_id(&self) -> Result<u64> {
        Ok(self.tables.new_id())
    }

    fn generation(&self) -> u64 {
        // A reader that waits here for a batch is spared a second attempt.
        let _running = self.is_unsettled.load(Ordering::SeqCst).then(|| self.pending.lock());
        self.generation.load(Ordering::SeqCst)
    }

    fn apply(&self, changes: &[Change]) -> Result<()> {
        let (mut added, mut removed) = (Vec::new(), Vec::new());
        for change in changes {
            match change {
                Change::AddJournalEntry(entry) => added.push(entry.clone()),
                Change::RemoveJournalEntry(id) => removed.push(id),
                _ => {}
            }
        }
        if removed.len() == changes.len() {
            self.local.apply(&removed.iter().flat_map(|id| write::drops::end(id)).collect::<Vec<_>>())?;
            let sequels = removed.into_iter().filter_map(|id| self.sequels.lock().remove(id));
            sequels.for_each(|sequels| Sequel::run_all(&sequels, &self.remote));
            self.generation.fetch_add(1, Ordering::SeqCst);
            return Ok(());
        }
        if !removed.is_empty() {
            return Err(Error::internal("A journal entry ends in a batch of its own"));
        }
        let mut pending = self.pending.lock();
        self.settle_earlier(&mut pending)?;
        let Plan { steps, sequels, tables } = write::plan(&self.remote, &self.tables, changes)?;
        let entry = added.first().map(|entry| entry.id.clone());
        *pending = Some(Pending { batch: Batch::begin(&*self.local, steps, added)?, tables, sequels, entry });
        self.is_unsettled.store(true, Ordering::SeqCst);
        self.settle(&mut pending)?
    }

    fn transactions(&self) -> &dyn Transactions {
        &self.transactions
    }

    fn named_records(&self) -> &dyn NamedRecords {
        self.local.named_records()
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn default_database_location(&self, name: &str) -> Result<Option<String>> {
        let keys = if self.remote.is_old() { &[WAREHOUSE][..] } else { &[EXTERNAL_WAREHOUSE, WAREHOUSE] };
        self.in_warehouse(keys, name)
    }

    fn managed_location(&self, database: &Database) -> Result<String> {
        let raw = self.settled()?.database(&database.name)?;
        let location = match raw.as_ref().and_then(|raw| raw.text(database::MANAGED_LOCATION)) {
            Some(location) => Some(location.to_owned()),
            None if self.remote.is_old() => None,
            None => self.in_warehouse(&[WAREHOUSE], &database.name)?,
        };
        Ok(location.unwrap_or_else(|| database.location.clone()))
    }

    fn hive_functions(&self) -> Result<Vec<HiveFunction>> {
        self.settled()?.functions()
    }

    fn hive_function(&self, name: &TableName) -> Result<Option<HiveFunction>> {
        self.settled()?.function(name)
    }

    fn put_hive_function(&self, function: &HiveFunction) -> Result<()> {
        self.settled()?.put_function(function)
    }

    fn drop_hive_function(&self, name: &TableName) -> Result<()> {
        self.settled()?.drop_function(name)
    }

    fn take_vanished(&self) -> Vec<u64> {
        self.tables.take_vanished()
    }
}
