//! Tables as files: consistent snapshots, scans through the cache, and atomic writes.
//!
//! Storage knows no SQL, and no file format but through [`llap_formats::Format`].
//! `docs/storage.md` describes the design.

pub mod acid;
pub mod delta;
mod epoch;
mod read;
mod statistics;
#[cfg(test)]
mod tests;
mod write;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use llap_cache::{Cache, Disk as DiskCache, Fifo, Lrfu, Policy};
use llap_catalog::{Catalog, Partition};
use llap_core::transaction::Visibility;
use llap_core::{Field, Result, StorageDescriptor, Table, TableName};
use llap_formats::Schema;

pub use llap_cache::{Counters as CacheCounters, DiskCounters, DiskOptions};
pub use llap_core::partition::{DEFAULT_PARTITION, escape_path_name, partition_name, unescape_path_name};
pub use llap_formats::{ForEach, Settings, format_of, serially, stored_as};
pub use llap_store::{Location, Stores};
pub use read::Increment;
use read::Lasting;
pub use read::Portion;
pub use read::{Departure, Export, Mirrors, Reference, Share, owner_of};
pub use read::{Holding, HoldingKind};
use read::{IoPool, RemoteView, SegmentCache, Tables};
pub use read::{Snapshot, Warmed, Warming, Witness, disk_format};
pub use statistics::{StatisticsCollector, fingerprint, mix};
pub use write::{Commit, Outbox, Receipt, Staged, StagedPartition, TableWriter, WriteOptions};
use write::{Committer, Disk, Writers};

/// The property of a table whose location is one file, which no listing of an object store would find.
pub const SINGLE_FILE: &str = "llap.single.file";

/// One for each process, shared by all its sessions.
pub struct Storage {
    cache: Arc<SegmentCache>,
    disk_cache: Option<DiskCache>,
    io: Arc<IoPool>,
    tables: Arc<Tables>,
    delta: delta::DeltaTables,
    committer: Committer,
    writers: Writers,
    stores: Arc<Stores>,
}

#[derive(Clone, Debug)]
pub struct StorageOptions {
    /// For staged and replaced files, best on the warehouse's file system.
    pub work_directory: PathBuf,
    /// `hive.llap.io.memory.size`. Zero turns the cache off.
    pub cache_bytes: usize,
    /// Its format must be [`disk_format`].
    pub disk_cache: Option<DiskOptions>,
    /// `hive.llap.io.use.lrfu`
    pub uses_lrfu: bool,
    /// `hive.llap.io.lrfu.lambda`
    pub lrfu_lambda: f64,
    /// `hive.llap.io.threadpool.size`
    pub io_threads: usize,
    /// Bounds what all scans load ahead, and what is decoded at once, by its size in the files.
    pub load_bytes: u64,
    pub stores: Arc<Stores>,
}

impl StorageOptions {
    pub fn new(work_directory: impl Into<PathBuf>) -> Self {
        Self {
            work_directory: work_directory.into(),
            cache_bytes: 1 << 30,
            disk_cache: None,
            uses_lrfu: true,
            lrfu_lambda: Lrfu::DEFAULT_LAMBDA,
            io_threads: 10,
            load_bytes: 1 << 30,
            stores: Arc::default(),
        }
    }
}

impl Storage {
    /// Finishes or undoes the writes of an earlier process, so the caller must have locked it out.
    pub fn new(options: StorageOptions, catalog: Arc<dyn Catalog>) -> Result<Self> {
        let policy: Box<dyn Policy> = if options.uses_lrfu {
            Box::new(Lrfu::new(options.lrfu_lambda))
        } else {
            Box::new(Fifo::default())
        };
        let cache = Arc::new(Cache::new(options.cache_bytes, policy));
        Ok(Self {
            committer: Committer::recover(
                catalog,
                Arc::new(Disk::new(options.stores.clone())),
                &options.work_directory,
            )?,
            io: Arc::new(IoPool::new(options.io_threads, options.load_bytes)?),
            tables: Arc::new(Tables::new(cache.clone())),
            disk_cache: options.disk_cache.as_ref().and_then(DiskCache::open),
            writers: Writers::default(),
            delta: delta::DeltaTables::default(),
            stores: options.stores,
            cache,
        })
    }

    /// The table's files as they are now. Take one for each query: files that later commits replace stay
    /// on disk until it is dropped.
    ///
    /// `partitions` is called, for any table, only if its version or its files have changed. A
    /// transactional table needs the `visibility` of an open transaction, which keeps its files from cleaners.
    pub fn snapshot(
        &self,
        table: &Arc<Table>,
        partitions: &dyn Fn() -> Result<Vec<Partition>>,
        settings: &Settings,
        visibility: Option<&Visibility>,
    ) -> Result<Arc<Snapshot>> {
        let lasting =
            self.disk_cache.as_ref().and_then(|disk| disk.shelf(&shelf_name(&table.name))).map(Lasting::new);
        let view = table.is_delta().then(|| self.delta_view(table)).transpose()?;
        let list = || {
            if let Some(view) = &view {
                return self.tables.logged_contents(view, &self.stores, lasting.as_ref());
            }
            self.tables.contents(table, partitions, settings, (&self.stores, visibility), lasting.as_ref())
        };
        let home = || Location::parse(&table.storage.location).ok();
        loop {
            let mut commits = self.committer.read();
            if commits.has_unfinished() && !commits.is_settled(home().iter()) {
                drop(commits);
                self.committer.settle(home().iter())?;
                continue;
            }
            // Such a table is listed here and now, and its own lock keeps out all that would move its files.
            let contents = match visibility.is_some() && home().is_some_and(|home| home.is_remote()) {
                true => parking_lot::RwLockReadGuard::unlocked(&mut commits, list)?,
                false => list()?,
            };
            if !commits.is_settled(contents.directories()) {
                drop(commits);
                self.committer.settle(contents.directories())?;
                continue;
            }
            let (epoch, cache) = (commits.epoch.clone(), (self.cache.clone(), lasting.clone()));
            if !contents.is_remote {
                return Ok(Arc::new(Snapshot::new(contents, epoch, cache, self.io.clone())));
            }
            if table.transactional().is_some() || view.is_some() {
                return Ok(Arc::new(Snapshot::new(contents, epoch, cache, self.io.for_remote()?)));
            }
            let reader = self.committer.add_reader(contents.remote_homes());
            let view =
                RemoteView::new(contents.clone(), self.tables.clone(), self.stores.clone(), epoch.clone());
            return Ok(Arc::new(
                Snapshot::new(contents, epoch, cache, self.io.for_remote()?).with_remote(view, reader),
            ));
        }
    }

    pub fn stores(&self) -> &Arc<Stores> {
        &self.stores
    }

    /// Any file as it is now, read past the cache. None if it is empty, missing or a directory.
    pub fn open_file(&self, location: &Location) -> Result<Option<Box<dyn llap_formats::ByteSource>>> {
        let entry = self.stores.entry(location)?.filter(|entry| entry.size > 0);
        entry
            .map(|entry| {
                read::DataFile::remote(entry, &self.stores, None).open(&Arc::default(), &Arc::default())
            })
            .transpose()
    }

    /// Stages rows for a table, which need not be in the catalog yet.
    pub fn writer(&self, table: &Arc<Table>, options: WriteOptions) -> Result<TableWriter> {
        TableWriter::new(table, options, self.committer.scratch(), self.writers.clone())
    }

    /// Begins an atomic change to any number of tables' files and to the catalog.
    pub fn begin(&self) -> Commit<'_> {
        Commit::new(&self.committer)
    }

    /// None unless the table has been read.
    pub fn name_of(&self, table_id: u64) -> Option<TableName> {
        self.tables.name_of(table_id)
    }

    /// Frees all that is held for a dropped table.
    pub fn forget(&self, table_id: u64) {
        if let Some(disk) = &self.disk_cache {
            self.tables.name_of(table_id).inspect(|name| disk.remove(&shelf_name(name)));
        }
        self.tables.forget(table_id);
        self.delta.forget(table_id);
    }

    /// Removes from the disk cache each table that `catalog` lacks, even if only an earlier process read it.
    pub fn forget_missing(&self, catalog: &dyn Catalog) -> Result<()> {
        let Some(disk) = &self.disk_cache else { return Ok(()) };
        let mut shelves = disk.shelf_names();
        if shelves.is_empty() {
            return Ok(());
        }
        for database in catalog.database_names()? {
            let prefix = shelf_name(&TableName { database: database.clone(), name: String::new() });
            if shelves.iter().any(|shelf| shelf.starts_with(&prefix)) {
                let names: HashSet<_> = catalog.table_names(&database)?.into_iter().collect();
                shelves.retain(|shelf| shelf.strip_prefix(&prefix).is_none_or(|name| !names.contains(name)));
            }
        }
        shelves.iter().for_each(|shelf| disk.remove(shelf));
        Ok(())
    }

    /// Waits, but not for long, until the disk cache has written what it was given.
    pub fn flush(&self) {
        self.disk_cache.as_ref().map(DiskCache::flush);
    }

    pub fn disk_cache_counters(&self) -> Option<DiskCounters> {
        self.disk_cache.as_ref().map(DiskCache::counters)
    }

    /// Empties both tiers of the cache, and returns the bytes of memory freed.
    pub fn purge(&self) -> u64 {
        self.disk_cache.iter().for_each(DiskCache::purge);
        self.cache.purge()
    }

    pub fn cache(&self) -> CacheControl {
        CacheControl(self.cache.clone())
    }

    /// What the cache holds in memory.
    pub fn holdings(&self) -> Vec<Holding> {
        self.tables.owners.holdings(&self.cache)
    }

    pub fn cache_counters(&self) -> CacheCounters {
        self.cache.counters()
    }
}

/// Lets the owner of the memory budget size the cache.
pub struct CacheControl(Arc<SegmentCache>);

impl CacheControl {
    pub fn set_capacity(&self, bytes: usize) {
        self.0.set_capacity(bytes);
    }

    pub fn counters(&self) -> CacheCounters {
        self.0.counters()
    }
}

/// A table's id can differ in the next process.
fn shelf_name(table: &TableName) -> String {
    format!("{}.{}", table.database, table.name)
}

/// As in Hive, a table's properties win over its SerDe's.
fn schema_of(
    table: &Table,
    storage: &StorageDescriptor,
    settings: &Settings,
    takes_table_property: impl Fn(&str) -> bool,
) -> Schema {
    let of_table = table.properties.iter().filter(|(key, _)| takes_table_property(key));
    let properties = storage.serde_properties.iter().chain(of_table);
    Schema {
        columns: table
            .columns
            .iter()
            .map(|column| Field::new(&column.name, column.data_type.clone()))
            .collect(),
        properties: properties.map(|(key, value)| (key.clone(), value.clone())).collect(),
        settings: settings.clone(),
    }
}
