//! The latest [`Contents`] of each table that has been read.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use llap_catalog::Partition;
use llap_core::transaction::Visibility;
use llap_core::{Error, Result, Table};
use llap_formats::Settings;
use llap_store::Stores;
use parking_lot::Mutex;

use super::contents::Contents;
use super::entry::{Item, SegmentCache};
use super::holdings::Owners;
use super::lasting::Lasting;
use super::watch::Watcher;

/// Sessions in different time zones read a table differently.
const MOST_SETTINGS: usize = 8;

pub(crate) struct Tables {
    pub(crate) watcher: Watcher,
    pub(crate) owners: Owners,
    cache: Arc<SegmentCache>,
    by_id: Mutex<HashMap<u64, Arc<Slot>>>,
}

/// One for each of the settings in use, oldest first. Locked while the table is listed, so that queries
/// that arrive together share one listing and the same groups.
type Slot = Mutex<Vec<Arc<Contents>>>;

impl Tables {
    pub fn new(cache: Arc<SegmentCache>) -> Self {
        Self { watcher: Watcher::new(), owners: Owners::default(), cache, by_id: Mutex::default() }
    }

    pub fn contents(
        &self,
        table: &Arc<Table>,
        partitions: &dyn Fn() -> Result<Vec<Partition>>,
        settings: &Settings,
        (stores, visibility): (&Arc<Stores>, Option<&Visibility>),
        lasting: Option<&Lasting>,
    ) -> Result<Arc<Contents>> {
        let slot = self.by_id.lock().entry(table.id).or_default().clone();
        let mut slot = slot.lock();
        let events = self.watcher.drain();
        let position = slot.iter().position(|contents| contents.settings == *settings);
        let old = position.map(|position| &slot[position]);
        if let Some(old) = old.filter(|old| old.is_current(table, events, visibility)) {
            return Ok(old.clone());
        }
        let old = old.map(Arc::as_ref);
        let new = Arc::new(match (table.transactional(), visibility) {
            (None, _) => Contents::list(table, partitions()?, settings, old, (&self.watcher, events))?,
            (Some(kind), Some(it)) => {
                Contents::lay_out(table, partitions()?, settings, old, (stores, kind, it), lasting)?
            }
            (Some(_), None) => {
                return Err(Error::internal(format!("{} was read outside a transaction", table.name)));
            }
        });
        self.owners.remember(table, &self.cache);
        slot.push(new.clone());
        if let Some(position) = position.or((slot.len() > MOST_SETTINGS).then_some(0)) {
            self.retire(slot.remove(position), Some(&new));
        }
        Ok(new)
    }

    /// The same for a Delta table. Its past, and a version that has been overtaken, share what they can with
    /// the latest contents, and leave those in place.
    pub fn logged_contents(
        &self,
        view: &crate::delta::View,
        stores: &Arc<Stores>,
        lasting: Option<&Lasting>,
    ) -> Result<Arc<Contents>> {
        if let Some(contents) = view.past_contents.get() {
            return Ok(contents.clone());
        }
        let slot = self.by_id.lock().entry(view.stored.id).or_default().clone();
        let mut slot = slot.lock();
        let old = slot.last().cloned();
        if let Some(old) =
            old.as_ref().filter(|old| old.table.version == view.table.version && old.table.is_delta())
        {
            return Ok(old.clone());
        }
        let new = Arc::new(Contents::of_log(view, old.as_deref(), stores, lasting)?);
        if !view.is_present()
            || old.is_some_and(|old| old.table.is_delta() && old.table.version > new.table.version)
        {
            return Ok(view.past_contents.get_or_init(|| new).clone());
        }
        std::mem::replace(&mut *slot, vec![new.clone()])
            .into_iter()
            .for_each(|old| self.retire(old, Some(&new)));
        Ok(new)
    }

    /// Lets `revise` list some partitions anew, in the table's latest contents if those are a revision
    /// of `own`, and in `own` if the table has changed since.
    pub(super) fn revise(
        &self,
        own: &Arc<Contents>,
        revise: impl FnOnce(&Arc<Contents>) -> Arc<Contents>,
    ) -> Arc<Contents> {
        let slot = self.by_id.lock().get(&own.table.id).cloned().unwrap_or_default();
        let mut slot = slot.lock();
        let Some(latest) = slot.iter_mut().find(|latest| latest.lineage == own.lineage) else {
            return revise(own);
        };
        let new = revise(latest);
        if !Arc::ptr_eq(&new, latest) {
            self.retire(std::mem::replace(latest, new.clone()), Some(&new));
        }
        new
    }

    /// Makes the next snapshot of a transactional table list it again.
    pub fn outdate(&self, table_id: u64) {
        let slot = self.by_id.lock().get(&table_id).cloned().unwrap_or_default();
        slot.lock().iter().flat_map(|contents| &contents.layout).for_each(|layout| layout.outdate());
    }

    /// None unless the table has been read.
    pub fn name_of(&self, table_id: u64) -> Option<llap_core::TableName> {
        let slot = self.by_id.lock().get(&table_id).cloned()?;
        slot.lock().last().map(|contents| contents.table.name.clone())
    }

    pub fn forget(&self, table_id: u64) {
        self.owners.forget(table_id);
        let Some(slot) = self.by_id.lock().remove(&table_id) else { return };
        slot.lock().drain(..).for_each(|contents| self.retire(contents, None));
        self.cache.remove_owner(table_id);
    }

    /// Frees what only `old` needed. Left to the policy, much-used columns of replaced files would linger.
    fn retire(&self, old: Arc<Contents>, new: Option<&Contents>) {
        let kept: HashSet<_> = new.iter().flat_map(|new| &new.groups).map(|placed| placed.group.id).collect();
        let gone = old.groups.iter().map(|placed| &placed.group).filter(|group| !kept.contains(&group.id));
        let mut gone: HashSet<_> = gone.inspect(|group| group.retire()).map(|group| group.id).collect();
        let kept: HashSet<_> = new.iter().flat_map(|new| new.layout_ids()).collect();
        gone.extend(old.layout_ids().filter(|id| !kept.contains(id)));
        if !gone.is_empty() {
            drop(old);
            self.cache.remove_where(|key, _| {
                gone.contains(&key.group) || matches!(key.item, Item::Live(mask) if gone.contains(&mask))
            });
            self.watcher.sweep();
        }
    }
}
