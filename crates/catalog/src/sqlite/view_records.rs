//! The stored form of what makes a table a materialized view. [`super::records`] has the rules.

use llap_core::TableName;
use llap_core::materialized::{Build, Builder, Materialized};
use llap_core::transaction::ValidIds;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct MaterializedRecord {
    query: String,
    original_query: String,
    is_rewrite_enabled: bool,
    /// Each as its database and its name.
    sources: Vec<(String, String)>,
    build: Option<BuildRecord>,
}

/// A build of our own. A metastore keeps it too, as a parameter of the view.
#[derive(Serialize, Deserialize)]
pub struct BuildRecord {
    at: i64,
    /// Each as its watermark, its open ids and its aborted ones.
    writes: Vec<(i64, Vec<i64>, Vec<i64>)>,
    is_complete: bool,
    write_id: i64,
    meaning: u64,
    partitions: u64,
}

impl MaterializedRecord {
    pub fn new(view: &Materialized) -> Self {
        let Materialized { query, original_query, is_rewrite_enabled, sources, build } = view.clone();
        let sources = sources.into_iter().map(|source| (source.database, source.name)).collect();
        Self { query, original_query, is_rewrite_enabled, sources, build: build.and_then(BuildRecord::new) }
    }

    pub fn into_view(self) -> Materialized {
        let Self { query, original_query, is_rewrite_enabled, sources, build } = self;
        let sources = sources.into_iter().map(|(database, name)| TableName { database, name }).collect();
        let build = build.map(BuildRecord::into_build);
        Materialized { query, original_query, is_rewrite_enabled, sources, build }
    }
}

impl BuildRecord {
    /// `None` for one of Hive's.
    pub fn new(Build { at, writes, is_complete, builder }: Build) -> Option<Self> {
        let Builder::Own { write_id, meaning, partitions } = builder else { return None };
        let writes = writes.into_iter().map(|ids| (ids.high_watermark, ids.open, ids.aborted)).collect();
        Some(Self { at, writes, is_complete, write_id, meaning, partitions })
    }

    pub fn into_build(self) -> Build {
        let Self { at, writes, is_complete, write_id, meaning, partitions } = self;
        let ids = |(high_watermark, open, aborted)| ValidIds { high_watermark, open, aborted };
        let builder = Builder::Own { write_id, meaning, partitions };
        Build { at, writes: writes.into_iter().map(ids).collect(), is_complete, builder }
    }
}
