//! What all the sessions of a daemon share.
//!
//! # Invariants
//!
//! - Whoever changes the catalog or a table's files holds `writer`, from its first check to its commit.
//! - A statement binds and takes its snapshots inside [`Engine::read`], so it sees one moment.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use llap_catalog::{Catalog, Change};
use llap_core::{Result, TableName};
use llap_exec::{MemoryPool, ObjectCache, Scheduler};
use llap_storage::{CacheCounters, Commit, DiskCounters, DiskOptions, Storage, StorageOptions};
use llap_workload::Manager;
use parking_lot::Mutex;

use crate::access::Access;
use crate::attach::open_catalog;
use crate::compaction::Compactor;
use crate::data_directory::DataDirectory;
use crate::reuse::Reuse;
use crate::settings::site::Site;
use crate::settings::{Settings, keys};
use crate::temporary::{SessionCatalog, is_temporary, remove_leftovers};
use crate::workload::{ClientLimits, Workload};
use crate::{Session, memory};

pub const DEFAULT_DATABASE: &str = "default";
/// Join tables that no query is using may keep one part of the memory in this many.
const OBJECT_SHARE: usize = 16;
const ATTEMPTS_WITHOUT_LOCK: usize = 2;

#[derive(Clone, Debug, Default)]
pub struct EngineOptions {
    pub data_dir: PathBuf,
    /// For the cache and queries together. By default, most of what the cgroup or the host allows.
    pub memory_bytes: Option<usize>,
    /// They override those of the site files.
    pub settings: Vec<(String, String)>,
}

pub struct Engine {
    /// What each session begins with.
    pub(crate) settings: Arc<Settings>,
    pub(crate) access: Access,
    pub(crate) compactor: Compactor,
    pub(crate) warehouse: crate::warehouse::Warehouse,
    pub(crate) storage: Arc<Storage>,
    pub(crate) scheduler: Arc<Scheduler>,
    pub(crate) workload: Workload,
    pub(crate) history: crate::history::History,
    pub(crate) worker: std::sync::OnceLock<Arc<llap_stages::Worker>>,
    pub(crate) query_memory: Arc<MemoryPool>,
    pub(crate) objects: Arc<ObjectCache>,
    pub(crate) reuse: Reuse,
    pub(crate) file_tables: crate::files::FileTables,
    pub(crate) services: std::sync::OnceLock<crate::Services>,
    pub(crate) short_lived: std::sync::OnceLock<Arc<dyn llap_stages::Cluster>>,
    pub(crate) cluster: std::sync::OnceLock<Arc<dyn llap_stages::Cluster>>,
    pub(crate) digests: crate::code::Digests,
    pub(crate) views: crate::views::Registry,
    memory_limit_bytes: usize,
    catalog: Arc<dyn Catalog>,
    writer: Mutex<()>,
    /// Last, so that it stays locked until all else is closed.
    pub(crate) directory: DataDirectory,
}

/// Changes to files and to the catalog that take effect together.
pub(crate) struct Edit<'a> {
    pub files: Commit<'a>,
    pub changes: Vec<Change>,
    /// The lasting tables that leave their names, each with its new one, if any.
    pub departures: Vec<(TableName, Option<TableName>)>,
    /// The ids of tables whose cached files can no longer be told from those that take their paths.
    pub displaced: Vec<u64>,
}

impl Engine {
    /// Locks the data directory, then finishes what a crash interrupted. Fails with
    /// `Code::DataDirectoryLocked` if another process holds the directory.
    pub fn open(options: EngineOptions) -> Result<Arc<Self>> {
        let directory = DataDirectory::lock(&options.data_dir)?;
        let Site { settings, of_stores } = Site::load(directory.root(), &options.settings)?;
        let memory_limit_bytes = memory::limit_bytes(options.memory_bytes)?;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);

        crate::kerberos::log_in_to_hadoop(&settings)?;
        let access = Access::open(&settings, directory.root())?;
        let catalog = open_catalog(&directory, &settings)?;
        let disk_cache = memory::disk_cache(memory_limit_bytes, &settings, directory.root());
        let disk_cache_bytes = disk_cache.as_ref().map_or(0, DiskOptions::memory_bytes);
        let options = StorageOptions {
            disk_cache,
            work_directory: directory.scratch(),
            // The memory pool sizes it.
            cache_bytes: 0,
            uses_lrfu: settings.flag(keys::USE_LRFU),
            lrfu_lambda: settings.fraction(keys::LRFU_LAMBDA),
            load_bytes: memory::load_bytes(memory_limit_bytes),
            io_threads: settings.number(keys::IO_THREADS).unwrap_or(cores),
            stores: Arc::new(llap_store::Stores::new(of_stores)?),
        };
        let storage = Arc::new(Storage::new(options, catalog.clone())?);
        let warehouse =
            crate::warehouse::Warehouse::open(&settings, storage.stores(), &directory, &*catalog)?;
        if !settings.flag(keys::TASKS_ONLY) {
            forget_missing(&storage, &*catalog);
        }
        remove_leftovers(&directory.temporary());
        let scheduler = Scheduler::new(settings.number(keys::EXECUTORS).unwrap_or(cores));
        crate::code::configure(&settings, scheduler.threads(), &directory.scratch())?;
        let settings = Arc::new(settings);
        let workload = Workload::open(scheduler.clone(), &settings, &*catalog)?;
        let history_size = settings.number(keys::HISTORY_SIZE).unwrap_or(0);
        Ok(Arc::new(Self {
            history: crate::history::History::new(directory.root(), history_size, workload.manager.clone()),
            worker: std::sync::OnceLock::new(),
            workload,
            scheduler,
            query_memory: memory::pool(
                (memory_limit_bytes, disk_cache_bytes),
                &settings,
                directory.scratch(),
                storage.cache(),
            ),
            objects: ObjectCache::new(memory_limit_bytes / OBJECT_SHARE),
            file_tables: Default::default(),
            reuse: Reuse::new(memory_limit_bytes, &settings),
            memory_limit_bytes,
            compactor: Compactor::start(catalog.clone(), storage.clone(), settings.clone())?,
            settings,
            storage,
            warehouse,
            access,
            catalog,
            cluster: std::sync::OnceLock::new(),
            services: std::sync::OnceLock::new(),
            short_lived: std::sync::OnceLock::new(),
            digests: crate::code::Digests::default(),
            views: Default::default(),
            writer: Mutex::default(),
            directory,
        }))
        .inspect(|engine| _ = engine.worker().meter.memory_limit_bytes.set(memory_limit_bytes as u64))
        .inspect(|engine| engine.simulate_cluster())
    }

    pub fn session(self: &Arc<Self>, user: &str) -> Session {
        Session::new(self.clone(), user)
    }

    /// It knows the statements that are running.
    pub fn workload(&self) -> &Arc<Manager> {
        &self.workload.manager
    }

    /// It holds secrets.
    pub fn authentication_settings(&self) -> std::collections::BTreeMap<String, String> {
        self.settings.for_authentication()
    }

    pub fn client_limits(&self) -> ClientLimits {
        ClientLimits::new(&self.settings)
    }

    /// Empties both tiers of the cache, and returns the bytes that it held in memory.
    pub fn purge_cache(&self) -> u64 {
        self.storage.purge() + self.objects.purge() + self.reuse.purge()
    }

    pub fn memory(&self) -> &Arc<MemoryPool> {
        &self.query_memory
    }

    /// For the whole process.
    pub fn memory_limit_bytes(&self) -> usize {
        self.memory_limit_bytes
    }

    pub fn cache_counters(&self) -> CacheCounters {
        self.storage.cache_counters()
    }

    pub fn results_cache_counters(&self) -> llap_cache::Counters {
        self.reuse.results.counters()
    }

    /// None unless the cache has a tier on disk, and could open it.
    pub fn disk_cache_counters(&self) -> Option<DiskCounters> {
        self.storage.disk_cache_counters()
    }

    /// Writes the history, before the process ends.
    pub fn flush_history(&self) {
        self.history.flush();
    }

    /// Lets the tier on disk finish its writes, before the process ends.
    pub fn flush_cache(&self) {
        self.storage.flush();
    }

    /// For reading. It has no session's temporary tables.
    pub fn catalog(&self) -> &dyn Catalog {
        &*self.catalog
    }

    /// Calls `read` so that no commit falls inside it: without a lock, and with writers kept out only
    /// if commits keep coming. So a query seldom waits for a write's syncs, and never starves.
    ///
    /// Every commit changes the catalog, and storage takes no snapshot between that and its last move.
    pub(crate) fn read<T>(&self, read: impl Fn() -> Result<T>) -> Result<T> {
        self.catalog.take_vanished().into_iter().for_each(|table_id| self.forget_table(table_id));
        for _ in 0..ATTEMPTS_WITHOUT_LOCK {
            let generation = self.catalog.generation();
            let result = read();
            if self.catalog.generation() == generation {
                return result;
            }
        }
        let _writer = self.writer.lock();
        read()
    }

    /// Calls `work` with writers kept out.
    pub(crate) fn exclusively<T>(&self, work: impl FnOnce() -> T) -> T {
        let _writer = self.writer.lock();
        work()
    }

    /// Commits what `plan` asks for. No other change comes between what it sees and that commit.
    pub(crate) fn edit(
        &self,
        catalog: &SessionCatalog,
        plan: impl FnOnce(&mut Edit) -> Result<()>,
    ) -> Result<()> {
        let _writer = self.writer.lock();
        let (changes, departures, displaced) = Default::default();
        let mut edit = Edit { files: self.storage.begin(), changes, departures, displaced };
        plan(&mut edit)?;
        let Edit { files, changes, departures, displaced } = edit;
        let is_drop = |change: &&Change| matches!(change, Change::DropTable { .. });
        let dropped: Vec<_> = changes.iter().filter(is_drop).filter_map(Change::table_id).collect();
        let may_end_name = changes.iter().any(|change| {
            matches!(change, Change::DropTable { .. } | Change::AlterTable(_) | Change::DropDatabase(_))
        });
        let (temporary, lasting): (Vec<_>, _) =
            changes.into_iter().partition(|change| change.table_id().is_some_and(is_temporary));
        self.access.follow(&*self.catalog, lasting, &departures, |changes| files.run(changes))?;
        catalog.apply_temporary(&temporary)?;
        let departed = departures.iter().filter(|(old, new)| new.as_ref() != Some(old));
        departed.for_each(|(name, _)| self.tell_daemons_of_departure(name));
        dropped.into_iter().chain(displaced).for_each(|table_id| self.forget_table(table_id));
        if may_end_name {
            forget_missing(&self.storage, &*self.catalog);
        }
        Ok(())
    }
}

/// What a failure leaves behind goes at the next drop or start.
fn forget_missing(storage: &Storage, catalog: &dyn Catalog) {
    if let Err(error) = storage.forget_missing(catalog) {
        log::warn!("The disk cache may hold dropped tables: {error}");
    }
}

/// The URI of an absolute path.
pub fn location_of(path: &Path) -> String {
    format!("file:{}", path.display())
}
