//! Delta Lake tables: the log of each that has been read, and the versions of it that statements use.
//!
//! The catalog has only a table's name and directory. A [`View`] gives one version the definition that
//! plans are bound to, and that definition leads back to the view, so a statement reads the very version
//! whose columns it saw.

mod rewrite;
mod view;
mod writer;

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use llap_core::{Code, Error, Result, Table};
use llap_delta::{Log, State};
use llap_store::Location;
use parking_lot::{Mutex, RwLock};
pub(crate) use rewrite::logged_entry;
pub use view::{PartitionFiles, Past, View, partition_texts};
pub use writer::{DeltaWriter, Written};

use crate::Storage;

/// Above the ids of catalogs, and below those of system tables and temporary ones.
const PAST_IDS: std::ops::Range<u64> = 1 << 61..3 << 60;
/// How many views of a table's past stay when no statement has them.
const IDLE_PASTS: usize = 4;
/// A cached plan has its table too, so not even those that seem to be in use stay without limit.
const MOST_VIEWS: usize = 64;

#[derive(Default)]
pub(crate) struct DeltaTables {
    by_id: Mutex<HashMap<u64, Arc<DeltaTable>>>,
    past_by_id: Mutex<HashMap<u64, Weak<View>>>,
}

/// What all the versions of a table share.
pub struct Shared {
    pub log: Log,
    /// Statements of this process that change rows take turns, which spares them conflicts.
    pub turn: Mutex<()>,
    /// Read-locked from when a statement's files are in the table's directory until its commit, during
    /// which time `VACUUM` would take them for garbage.
    pub uncommitted: RwLock<()>,
}

struct DeltaTable {
    directory: String,
    shared: Arc<Shared>,
    /// The most recently made is last.
    views: Mutex<VecDeque<Arc<View>>>,
}

/// Whether the id is of an earlier version of a table, or of its changes.
pub fn is_past(table_id: u64) -> bool {
    PAST_IDS.contains(&table_id)
}

fn next_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Storage {
    pub fn delta_log(&self, table: &Table) -> Result<Log> {
        Ok(Log::new(self.stores.clone(), Location::parse(table.directory())?))
    }

    /// The table as it is now. `stored` is what the catalog has.
    pub fn delta_present(&self, stored: &Arc<Table>) -> Result<Arc<View>> {
        let mut by_id = self.delta.by_id.lock();
        let table = match by_id.get(&stored.id).filter(|known| known.directory == *stored.directory()) {
            Some(known) => known.clone(),
            None => {
                let log = self.delta_log(stored)?;
                let shared = Arc::new(Shared { log, turn: Mutex::default(), uncommitted: RwLock::default() });
                let new =
                    DeltaTable { directory: stored.directory().clone(), shared, views: Mutex::default() };
                by_id.entry(stored.id).insert_entry(Arc::new(new)).get().clone()
            }
        };
        drop(by_id);
        let state = table.shared.log.latest()?;
        let mut views = table.views.lock();
        let is_later = |it: &State| it.lineage == state.lineage && it.version >= state.version;
        let latest = views.iter().rfind(|view| view.is_present());
        if let Some(view) = latest.filter(|it| it.stored.version == stored.version && is_later(&it.state)) {
            return Ok(view.clone());
        }
        let view = Arc::new(View::new(stored, &table.shared, state, None));
        add(&mut views, view.clone());
        Ok(view)
    }

    pub fn delta_past(&self, present: &View, past: Past) -> Result<Arc<View>> {
        let table = self.delta_table(present.table.id).ok_or_else(|| gone(&present.table))?;
        let (key, stored) = ((past, present.state.lineage), &present.stored);
        let is_same = |view: &&Arc<View>| view.past == Some(key) && view.stored.version == stored.version;
        if let Some(view) = table.views.lock().iter().find(is_same) {
            return Ok(view.clone());
        }
        let (Past::Rows(last) | Past::Changes { last, .. }) = past;
        let log = &present.shared.log;
        let mut view = View::new(stored, &present.shared, log.at(last)?, Some(key));
        if let Past::Changes { first, last } = past {
            view.changes = log.history()?.changes(first..=last, &view.state)?;
        }
        let (view, mut past_by_id) = (Arc::new(view), self.delta.past_by_id.lock());
        past_by_id.retain(|_, view| view.strong_count() > 0);
        past_by_id.insert(view.table.id, Arc::downgrade(&view));
        add(&mut table.views.lock(), view.clone());
        Ok(view)
    }

    /// The view that gave this definition.
    pub fn delta_view(&self, table: &Table) -> Result<Arc<View>> {
        self.find_view(table.id, &|view| view.table.version == table.version).ok_or_else(|| gone(table))
    }

    /// The last that was made of a table, without a look at its log. None for a table of another kind.
    pub fn last_delta_view(&self, table_id: u64) -> Option<Arc<View>> {
        self.find_view(table_id, &View::is_present)
    }

    fn find_view(&self, table_id: u64, is_wanted: &dyn Fn(&View) -> bool) -> Option<Arc<View>> {
        if is_past(table_id) {
            return self.delta.past_by_id.lock().get(&table_id)?.upgrade();
        }
        self.delta_table(table_id)?.views.lock().iter().rfind(|view| is_wanted(view)).cloned()
    }

    fn delta_table(&self, table_id: u64) -> Option<Arc<DeltaTable>> {
        self.delta.by_id.lock().get(&table_id).cloned()
    }
}

impl DeltaTables {
    pub fn forget(&self, table_id: u64) {
        self.by_id.lock().remove(&table_id);
    }
}

fn add(views: &mut VecDeque<Arc<View>>, new: Arc<View>) {
    views.push_back(new);
    let (mut kept, mut presents, mut pasts) = (VecDeque::new(), 0, 0);
    for view in views.drain(..).rev() {
        let (count, most_idle) =
            if view.is_present() { (&mut presents, 1) } else { (&mut pasts, IDLE_PASTS) };
        *count += 1;
        if *count <= most_idle || (*count <= MOST_VIEWS && Arc::strong_count(&view.table) > 1) {
            kept.push_front(view);
        }
    }
    *views = kept;
}

fn gone(table: &Table) -> Error {
    Error::new(Code::Busy, format!("{} was dropped or changed while the statement was prepared", table.name))
}
