//! What the catalog says about a materialized view, beyond what it says about any table.

use serde::{Deserialize, Serialize};

use crate::transaction::ValidIds;
use crate::{Table, TableKind, TableName};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Materialized {
    /// Names each table's database, and gives the columns in the order of [`Table::all_columns`].
    pub query: String,
    /// As its author wrote it.
    pub original_query: String,
    pub is_rewrite_enabled: bool,
    /// The tables that its rows came from, ascending.
    pub sources: Vec<TableName>,
    /// `None` if nothing tells which rows of the sources it holds.
    pub build: Option<Build>,
}

/// The state of the sources from which a view's rows were last computed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Build {
    /// Milliseconds since 1970.
    pub at: i64,
    /// One for each source.
    pub writes: Vec<ValidIds>,
    /// Whether the rows are known to be in place. Until then, a build only tells its writer from others.
    pub is_complete: bool,
    pub builder: Builder,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Builder {
    /// It records a build before this transaction of its own commits.
    Hive { transaction: i64 },
    Own {
        /// The write to the view, or zero unless that is transactional.
        write_id: i64,
        /// A digest of the definitions and the settings that gave the query its meaning.
        meaning: u64,
        /// A digest of the sources' partitions, which can come and go without a write id.
        partitions: u64,
    },
}

impl Default for Builder {
    fn default() -> Self {
        Self::Hive { transaction: 0 }
    }
}

impl Table {
    pub fn materialized(&self) -> Option<&Materialized> {
        if let TableKind::MaterializedView(view) = &self.kind { Some(view) } else { None }
    }
}

impl ValidIds {
    /// Whether an id in the range is valid here, and had neither committed nor aborted for `earlier`.
    /// An aborted id is forgotten once its files are gone, and then passes for a valid one.
    pub fn adds_to(&self, earlier: &Self, range: std::ops::RangeInclusive<i64>) -> bool {
        earlier.open.iter().any(|id| range.contains(id) && self.is_valid(*id))
            || self.any_valid(earlier.high_watermark.saturating_add(1).max(*range.start())..=*range.end())
    }

    /// Whether a table has the same rows under both.
    pub fn agrees_with(&self, other: &Self) -> bool {
        !self.adds_to(other, 1..=i64::MAX) && !other.adds_to(self, 1..=i64::MAX)
    }

    /// As Hive's `ValidReadTxnList` and `ValidReaderWriteIdList` read it.
    pub fn to_text(&self) -> String {
        let list = |ids: &[i64]| ids.iter().map(i64::to_string).collect::<Vec<_>>().join(",");
        let least_open = self.least_open().unwrap_or(i64::MAX);
        format!("{}:{least_open}:{}:{}", self.high_watermark, list(&self.open), list(&self.aborted))
    }
}
