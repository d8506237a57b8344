//! Optimized plans.
//!
//! A plan is right whatever its tables hold, so it outlives writes. It is made again once their
//! statistics have changed enough for another to be faster.

use std::sync::Arc;

use llap_cache::{Cache, Label, Lrfu, Priority};
use llap_core::{Result, TableStatistics};
use llap_exec::Charge;
use llap_plan::Query;

use super::Shape;
use crate::context::Context;

/// About what a plan weighs for each byte of its serialized form.
const GROWTH: usize = 8;

pub(crate) struct Plans(Cache<Key, Arc<Kept>>);

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    shape: Shape,
    /// The number of binary digits in each count of rows and of distinct values.
    magnitudes: Vec<u8>,
}

struct Kept {
    query: Query,
    charge: Charge,
}

impl Plans {
    pub(super) fn new(bytes: usize) -> Self {
        Self(Cache::new(bytes, Box::new(Lrfu::new(1.0))))
    }

    pub(super) fn purge(&self) -> u64 {
        self.0.purge()
    }

    pub fn get_or_optimize(
        &self,
        context: &Context,
        shape: &Shape,
        statistics: &[Arc<TableStatistics>],
        optimize: impl FnOnce() -> Result<Query>,
    ) -> Result<Query> {
        let counts = statistics.iter().flat_map(|table| {
            table.columns.iter().map(|column| column.distinct.unwrap_or(0)).chain([table.rows])
        });
        let magnitudes = counts.map(|count| (u64::BITS - count.leading_zeros()) as u8).collect();
        let kept = self.0.get_or_load(Key { shape: shape.clone(), magnitudes }, || -> Result<_> {
            let query = optimize()?;
            let kept = Kept { query, charge: context.engine().memory().charge(GROWTH * shape.0.len()) };
            let label = Label { bytes: kept.charge.bytes(), owner: 0, priority: Priority::Normal };
            Ok((Arc::new(kept), label))
        })?;
        Ok(kept.query.clone())
    }
}
