//! What the cache holds, by table and column.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use llap_core::{Table, TableName, VirtualColumn};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::entry::{Item, SegmentCache};

/// Nobody tells a daemon that a table was dropped, so beyond this many, those without entries go.
const MOST_TABLES: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holding {
    pub table: TableName,
    /// A temporary table, or one that has been renamed since, shares its name with another.
    pub table_id: u64,
    /// `None` for what belongs to whole files.
    pub column: Option<String>,
    pub kind: HoldingKind,
    pub entries: u64,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HoldingKind {
    Data,
    Index,
    Metadata,
    /// Which rows are deleted, and the identities by which that is found.
    Deletes,
}

/// The tables that may own entries, by their ids.
#[derive(Default)]
pub(crate) struct Owners(Mutex<HashMap<u64, Arc<Table>>>);

impl Owners {
    pub fn remember(&self, table: &Arc<Table>, cache: &SegmentCache) {
        let mut tables = self.0.lock();
        // Only at powers of two, so that a cache that is full of small tables is not searched for each new one.
        if tables.len() >= MOST_TABLES && tables.len().is_power_of_two() && !tables.contains_key(&table.id) {
            let mut kept = HashMap::default();
            cache.for_each(|_, label| kept.extend(tables.remove_entry(&label.owner)));
            *tables = kept;
        }
        tables.insert(table.id, table.clone());
    }

    pub fn forget(&self, table_id: u64) {
        self.0.lock().remove(&table_id);
    }

    /// In the order of tables' names, and of their columns.
    pub fn holdings(&self, cache: &SegmentCache) -> Vec<Holding> {
        let mut sums = HashMap::<_, (u64, u64)>::default();
        cache.for_each(|key, label| {
            let sum = sums.entry((label.owner, classify(key.item))).or_default();
            *sum = (sum.0 + 1, sum.1 + label.bytes as u64);
        });
        let (tables, mut holdings) = (self.0.lock(), BTreeMap::new());
        for ((owner, (index, kind)), (entries, bytes)) in sums {
            let Some(table) = tables.get(&owner) else { continue };
            let definition =
                |index| VirtualColumn::at(index).map(VirtualColumn::definition).or(table.columns.get(index));
            let column = index.and_then(definition).map(|column| column.name.clone());
            let holding =
                Holding { table: table.name.clone(), table_id: owner, column, kind, entries, bytes };
            holdings.insert((&table.name, owner, index, kind), holding);
        }
        holdings.into_values().collect()
    }
}

fn classify(item: Item) -> (Option<usize>, HoldingKind) {
    match item {
        Item::Column(index) => (Some(index), HoldingKind::Data),
        Item::Index(index) => (Some(index), HoldingKind::Index),
        Item::RowCounts | Item::Metadata | Item::Extremes(_) => (None, HoldingKind::Metadata),
        _ => (None, HoldingKind::Deletes),
    }
}

impl HoldingKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Data => "data",
            Self::Index => "index",
            Self::Metadata => "metadata",
            Self::Deletes => "deletes",
        }
    }
}
