//! The object cache: join tables that queries share.
//!
//! A table is known by all that decides its contents: the plan of its input, the versions of the tables
//! that this reads, and the filters that other joins put on it. Queries that need one at the same time
//! wait for a single build. An input that may give other rows each time is never shared.

use std::sync::Arc;

use foldhash::HashMap;
use llap_cache::{Cache, Claim, Label, Lrfu, Priority};
use llap_functions::is_deterministic;
use llap_plan::{ColumnId, Expr, Join, JoinKind, Node, Plan, walk};

use super::Built;
use crate::expr::IntegerSet;
use crate::pipeline::{Flow, JoinFilter};
use crate::run::Run;

/// A table of fewer rows is built about as quickly as it is looked up.
const LEAST_ROWS: f64 = 4096.0;

pub struct ObjectCache(Cache<Arc<Key>, Arc<Built>>);

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Key {
    plan: Vec<u8>,
    filters: Vec<(ColumnId, Arc<IntegerSet>, bool)>,
}

impl ObjectCache {
    /// It keeps the tables that were used last, up to `bytes`. They count as memory of queries.
    pub fn new(bytes: usize) -> Arc<Self> {
        Arc::new(Self(Cache::new(bytes, Box::new(Lrfu::new(1.0)))))
    }

    pub fn purge(&self) -> u64 {
        self.0.purge()
    }

    /// `build` gives `Err` for a table that does not fit in memory, which each query then meets alone.
    pub(super) fn get_or_build<T>(
        &self,
        run: &Run,
        key: Arc<Key>,
        build: impl FnOnce() -> Flow<Result<Arc<Built>, T>>,
    ) -> Flow<Result<Arc<Built>, T>> {
        let wait = match self.0.claim(key.clone(), |_| true) {
            Claim::Hit(built) => return Ok(Ok(built)),
            Claim::Wait(wait) => wait,
            Claim::Load(load, _) => {
                return Ok(build()?.inspect(|built| {
                    let filter_bytes: usize =
                        key.filters.iter().map(|(_, keys, _)| keys.memory_bytes()).sum();
                    let bytes = built.charge.bytes() + key.plan.len() + filter_bytes;
                    load.finish(built.clone(), Label { bytes, owner: 0, priority: Priority::Normal });
                }));
            }
        };
        let built = llap_core::waiting(|| wait.value_unless(|| run.context.cancellation.is_cancelled()));
        run.context.cancellation.check()?;
        built.map_or_else(build, |built| Ok(Ok(built)))
    }
}

impl Key {
    /// Of a table that holds `exprs` over the rows of `input`.
    pub fn new(
        run: &Run,
        join: &Join,
        input: &Plan,
        exprs: &[&Expr],
        filters: &[JoinFilter],
    ) -> Option<Arc<Self>> {
        let (mut versions, mut ids, mut most_rows) = (Vec::new(), HashMap::default(), 0f64);
        let mut is_repeatable = exprs.iter().all(|expr| is_deterministic(expr));
        walk::nodes(input, &mut |plan| {
            most_rows = most_rows.max(plan.estimated_rows);
            is_repeatable &= !matches!(plan.node, Node::Shared { .. });
            walk::expressions(&plan.node, &mut |expr| is_repeatable &= is_deterministic(expr));
            walk::listed_columns(&plan.node, &mut |id| {
                let next = ColumnId(ids.len() as u32);
                ids.entry(id).or_insert(next);
            });
            if let Node::Scan(scan) = &plan.node {
                versions.push(&scan.table);
            }
        });
        if !is_repeatable || most_rows < LEAST_ROWS {
            return None;
        }
        let versions: Vec<u64> = versions
            .iter()
            .map(|table| run.context.tables.get(&table.id)?.version())
            .collect::<Option<_>>()?;

        // Each query numbers its columns in its own way.
        let (mut input, mut exprs) = (input.clone(), exprs.iter().copied().cloned().collect::<Vec<_>>());
        walk::rename_columns(&mut input, &ids);
        walk::rewrite(&mut input, &mut |plan| plan.estimated_rows = 0.0);
        exprs.iter_mut().for_each(|expr| walk::rename(expr, &|id| ids[&id]));
        let kind = if let JoinKind::Mark(_) = join.kind { JoinKind::Mark(ColumnId(0)) } else { join.kind };
        let keys: Vec<_> =
            join.keys.iter().map(|key| (key.null_safe, key.left.as_column().is_some())).collect();
        let zone = format!("{:?}", run.context.environment.zone);
        let whole =
            (input, exprs, versions, kind, keys, join.conditions.is_empty(), zone, run.context.is_fused);
        Some(Arc::new(Self {
            plan: postcard::to_stdvec(&whole).ok()?,
            filters: filters
                .iter()
                .map(|filter| (ids[&filter.column], filter.keys.clone(), filter.is_required))
                .collect(),
        }))
    }
}
