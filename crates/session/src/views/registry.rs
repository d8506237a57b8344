//! The materialized views by their sources, each with its query bound at most once for many statements.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use llap_core::{Result, Table, TableName};
use parking_lot::{Mutex, RwLock};

use super::{Compiled, Reading};
use crate::settings::keys;
use crate::{Engine, Session};

/// Sessions in different time zones bind a query differently.
const MOST_READINGS: usize = 4;

#[derive(Default)]
pub struct Registry {
    index: RwLock<Arc<Index>>,
}

#[derive(Default)]
struct Index {
    /// The catalog's list, from which the rest was made.
    listed: Arc<[Arc<Table>]>,
    by_id: HashMap<u64, Arc<Entry>>,
    by_source: HashMap<TableName, Vec<Arc<Entry>>>,
}

pub struct Entry {
    pub view: Arc<Table>,
    rows: OnceLock<u64>,
    /// Oldest first. A failure is kept until the catalog's list changes.
    bindings: Mutex<Vec<(Reading, Result<Arc<Compiled>>)>>,
}

impl Registry {
    /// The views that read any of the tables, in the order of their ids.
    pub fn of_sources(&self, engine: &Engine, tables: &[Arc<Table>]) -> Vec<Arc<Entry>> {
        let Some(index) = self.index(engine) else { return Vec::new() };
        let found = tables.iter().filter_map(|table| index.by_source.get(&table.name));
        let mut entries: Vec<_> = found.flatten().cloned().collect();
        entries.sort_by_key(|entry| entry.view.id);
        entries.dedup_by_key(|entry| entry.view.id);
        entries
    }

    /// A view's query, over the tables and views that the catalog has now.
    pub fn compiled(&self, session: &Session, view: &Arc<Table>, reading: &Reading) -> Result<Arc<Compiled>> {
        let entry = self.index(session.engine()).and_then(|index| index.by_id.get(&view.id).cloned());
        let entry = entry.unwrap_or_else(|| Arc::new(Entry::new(view, None)));
        let is_current = |table: &Table| {
            let now = llap_catalog::Catalog::table(session.catalog(), &table.name).ok().flatten();
            now.is_some_and(|now| (now.id, now.version) == (table.id, table.version))
        };
        entry.compiled(session, reading, &[], &is_current)
    }

    /// `None` if there are no views.
    fn index(&self, engine: &Engine) -> Option<Arc<Index>> {
        let catalog = engine.catalog();
        let period = || engine.settings.duration(keys::VIEW_REFRESH_PERIOD).unwrap_or_default();
        let listed =
            catalog.materialized_views(if catalog.is_shared() { period() } else { Default::default() });
        let listed = listed.inspect_err(|error| log::warn!("Cannot list the materialized views: {error}"));
        let listed = listed.ok().filter(|listed| !listed.is_empty())?;
        let old = self.index.read().clone();
        if Arc::ptr_eq(&old.listed, &listed) {
            return Some(old);
        }
        let mut index = Index { listed: listed.clone(), ..Index::default() };
        for view in listed.iter() {
            let entry = Arc::new(Entry::new(view, old.by_id.get(&view.id)));
            for source in view.materialized().iter().flat_map(|view| &view.sources) {
                index.by_source.entry(source.clone()).or_default().push(entry.clone());
            }
            index.by_id.insert(view.id, entry);
        }
        let index = Arc::new(index);
        *self.index.write() = index.clone();
        Some(index)
    }
}

impl Entry {
    /// No statement changes a view's query, so `old` has bound the same.
    fn new(view: &Arc<Table>, old: Option<&Arc<Self>>) -> Self {
        let old = old.filter(|old| (&old.view.columns, &old.view.storage) == (&view.columns, &view.storage));
        let mut bindings = old.map(|old| old.bindings.lock().clone()).unwrap_or_default();
        let same = old.filter(|old| old.view.kind == view.kind);
        // A rebuild may have read logical views that have changed.
        bindings.retain(|(_, it)| it.as_ref().is_ok_and(|it| same.is_some() || it.views.is_empty()));
        let rows = same.map(|old| old.rows.clone());
        Self { view: view.clone(), rows: rows.unwrap_or_default(), bindings: Mutex::new(bindings) }
    }

    /// Binds it anew, to the `known` tables where it names them, unless all that it read `is_current`.
    pub fn compiled(
        &self,
        session: &Session,
        reading: &Reading,
        known: &[Arc<Table>],
        is_current: &dyn Fn(&Table) -> bool,
    ) -> Result<Arc<Compiled>> {
        let kept = self.bindings.lock().iter().find(|(own, _)| own == reading).map(|(_, it)| it.clone());
        if let Some(kept) = kept.transpose()?.filter(|kept| kept.inputs().all(|it| is_current(it))) {
            return Ok(kept);
        }
        let compiled = Compiled::new(session, &self.view, reading, known).map(Arc::new);
        let mut bindings = self.bindings.lock();
        bindings.retain(|(own, _)| own != reading);
        if bindings.len() == MOST_READINGS {
            drop(bindings.remove(0));
        }
        bindings.push((reading.clone(), compiled.clone()));
        compiled
    }

    pub fn forget(&self) {
        self.bindings.lock().clear();
    }

    /// An estimate. A view without statistics counts as the largest.
    pub fn rows(&self, engine: &Engine) -> u64 {
        let stored = || engine.catalog().statistics(self.view.id).ok().flatten();
        *self.rows.get_or_init(|| stored().map_or(u64::MAX, |statistics| statistics.table.rows))
    }
}
