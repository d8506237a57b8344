//! Runs an optimized plan.
//!
//! Operators push batches to their parents. A chain of filters, projections and join probes is one
//! call stack that a worker runs over one morsel, from the scan up to the next operator that needs
//! all its input. Batches carry row numbers and codes; values are decoded where they are used.

mod expr;
mod keys;
mod memory;
mod operators;
mod order;
mod pipeline;
mod profile;
mod query_id;
mod run;
mod scheduler;
mod slots;
mod spill;

use std::collections::HashMap;
use std::sync::Arc;

use llap_core::array::Rows;
use llap_core::{Cancellation, Layout, Result};
use llap_functions::Environment;
use llap_plan::Query;
use llap_vector::TableSource;

pub use memory::{Budget, Charge, Lender, MemoryPool, Reservation};
pub use operators::ObjectCache;
pub use profile::{Measures, Profile};
pub use query_id::QueryId;
pub use scheduler::{
    Allotment, Scheduler, Share, Standing, Work, checkpoint, count, lock_patiently, standing,
};

use crate::run::Run;

/// The stack that a thread needs for the deepest statement that the parser lets through.
pub const STACK_BYTES: usize = 256 << 20;

pub struct QueryContext {
    pub user: String,
    pub cancellation: Cancellation,
    pub memory: Arc<MemoryPool>,
    pub objects: Option<Arc<ObjectCache>>,
    pub scheduler: Arc<Scheduler>,
    pub environment: Arc<Environment>,
    /// If false, each operator gives plain arrays, and no join filters a scan. Tests compare the two.
    pub is_fused: bool,
    pub codegen: Codegen,
    /// Whether `min` and `max` may come from the statistics in files.
    pub uses_statistics: bool,
    /// Where a run of the query that it was made for records itself, so that others can watch.
    pub profile: Option<Profile>,
    /// By `Table::id`.
    pub tables: HashMap<u64, Arc<dyn TableSource>>,
}

/// When an aggregate's arguments and updates are compiled into one loop of machine code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Codegen {
    /// When the rows that are left should repay the time that compiling takes.
    Auto,
    /// The same, but a loop that an earlier query compiled is not compiled again.
    Reusing,
    Always,
    Never,
}

/// Gives the rows in order, on the caller's thread. While `consume` blocks, no worker is held.
pub fn execute(
    query: &Query,
    context: &QueryContext,
    consume: &mut dyn FnMut(Rows) -> Result<()>,
) -> Result<Profile> {
    let run = Run::new(query, context);
    let mut batches = 0;
    let flow = run.in_order(&query.root, run.root_demand(), None, &mut |mut batch| {
        // Rows may wait long for a client, and a string keeps all the text of its chunk alive.
        if run.should_detach(batches) {
            let columns = batch.columns.iter_mut();
            columns
                .filter(|column| matches!(column.chunk.layout(), Layout::Bytes | Layout::Nested))
                .for_each(|column| *column = column.detached());
        }
        batches += 1;
        Ok(consume(batch.to_rows())?)
    });
    run.finish(flow)
}

/// The partitions that pass a scan's own conditions, unless all do.
pub fn partitions_read(
    scan: &llap_plan::Scan,
    context: &QueryContext,
) -> Result<Option<arrow_buffer::BooleanBuffer>> {
    let root = llap_plan::build::one_row();
    let query = Query { root, output: Vec::new(), shared: Vec::new(), column_names: Vec::new() };
    Run::new(&query, context).prune_by_own_conditions(scan)
}

/// Gives the rows as they are encoded: in order, or else on every worker at once.
pub fn execute_encoded(
    query: &Query,
    context: &QueryContext,
    is_ordered: bool,
    consume: &(dyn Fn(llap_vector::Batch) -> Result<()> + Sync),
) -> Result<Profile> {
    let run = Run::new(query, context);
    let flow = match is_ordered {
        true => run.in_order(&query.root, run.root_demand(), None, &mut |batch| Ok(consume(batch)?)),
        false => run.produce(&query.root, run.root_demand(), &|_, batch| Ok(consume(batch)?)),
    };
    run.finish(flow)
}

/// Gives the rows on every worker at once.
pub fn execute_unordered(
    query: &Query,
    context: &QueryContext,
    consume: &(dyn Fn(Rows) -> Result<()> + Sync),
) -> Result<Profile> {
    execute_encoded(query, context, false, &|batch| consume(batch.to_rows()))
}
