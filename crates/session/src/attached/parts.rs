//! Cuts a large result with no order into parts, which clients read side by side.
//!
//! # Invariants
//!
//! - Every row is in one part, and a part gives the same rows of the same snapshot wherever it is read.
//! - The statement runs, and so keeps its snapshot and its locks, until the outlet is done with the parts.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use llap_core::array::Rows;
use llap_core::{Cancellation, Layout, Result};
use llap_plan::{Node, Plan, Query};
use llap_stages::{Courier, Job, Limits, Members};
use llap_storage::Portion;

use crate::context::Context;
use crate::query::Sources;
use crate::settings::keys;
use crate::statement::{Client, catch_panic};

/// A front door that can give one result to several readers. It is called on the statement's thread.
pub trait Outlet: Send + Sync {
    /// The rows will come as usual, and may be dealt to this many readers.
    fn expect(&self, readers: usize);

    /// Blocks until nobody will read the parts again. Returns false at once if it cannot use them.
    fn serve(&self, parts: Parts, cancellation: &Cancellation) -> Result<bool>;
}

pub struct Parts {
    pub job: Arc<Job>,
    /// The place of each of the result's columns among those that the job's tasks give.
    pub places: Vec<usize>,
    /// Present if each part is a task, whose daemon caches its rows.
    pub courier: Option<Arc<dyn Courier>>,
    portions: Vec<Portion>,
    sources: Sources,
    context: Context,
}

impl Parts {
    pub fn count(&self) -> usize {
        self.portions.len()
    }

    /// Computes a part in this process. Call it as [`crate::Statement::run`] is called, inside its pool.
    pub fn read(
        &self,
        part: usize,
        cancellation: &Cancellation,
        consume: &mut dyn FnMut(Rows) -> Result<()>,
    ) -> Result<()> {
        catch_panic(|| {
            let client = Client { cancellation, log: &|_| {}, consume };
            let mut execution = self.sources.query_context(&self.context, &client);
            let (query, tables) = self.job.in_place(&self.sources.0, &self.portions[part])?;
            execution.tables = tables;
            let mut pass_on = |Rows { columns, len }| {
                (client.consume)(Rows {
                    columns: self.places.iter().map(|place| columns[*place].clone()).collect(),
                    len,
                })
            };
            llap_exec::execute(query, &execution, &mut pass_on).map(drop)
        })
    }
}

/// Whether an outlet has served the query's result. If not, the caller runs it.
pub fn offer(context: &Context, sources: &Sources, bound: &Query, client: &Client) -> Result<bool> {
    let attached = context.attached.as_ref().filter(|attached| attached.is_query.load(Ordering::Relaxed));
    let Some(outlet) = attached.and_then(|attached| attached.outlet.as_ref()) else { return Ok(false) };
    let most = context.settings.number(keys::FLIGHT_ENDPOINTS).unwrap_or(1).min(MOST_PARTS);
    if most < 2 || sources.0.is_empty() || is_ordered(bound, &bound.root) {
        outlet.expect(1);
        return Ok(false);
    }
    let query = llap_store::cancellable(client.cancellation, || sources.optimize(context, bound.clone()))?;
    let part_bytes = context.settings.number(keys::FLIGHT_ENDPOINT_BYTES).unwrap_or(usize::MAX).max(1);
    let wanted = ((estimated_bytes(&query) / part_bytes as f64) as usize).clamp(1, most);
    if wanted > 1
        && let Some(parts) = divide(context, sources, &query, wanted, client)?
        && outlet.serve(parts, client.cancellation)?
    {
        return Ok(true);
    }
    outlet.expect(wanted);
    Ok(false)
}

/// Each reader has a thread.
const MOST_PARTS: usize = 256;

fn divide(
    context: &Context,
    sources: &Sources,
    query: &Query,
    wanted: usize,
    client: &Client,
) -> Result<Option<Parts>> {
    let execution = sources.query_context(context, client);
    let (job, courier, portions) = match sources.stage(context, query, &execution)? {
        Some(staged) if staged.is_short_lived => return Ok(None),
        Some(staged) => {
            let shares = (0..staged.job.stage(0).tasks).map(|task| staged.job.share(task)).collect();
            let Some(courier) = staged.cluster.courier() else { return Ok(None) };
            (staged.job, Some(courier), shares)
        }
        None => {
            let members = Members { slots: (0..wanted as u32).collect(), share_local_files: true };
            let limits = Limits {
                in_place: None,
                broadcast_bytes: context.settings.number(keys::BROADCAST_BYTES).unwrap_or(0) as u64,
                reducer_bytes: 0,
                reducers: 1,
                ..Limits::default()
            };
            let Some(job) = Job::plan(query, &execution, &sources.0, members, &limits, &|_| None)? else {
                return Ok(None);
            };
            let count @ 2.. = wanted.min(job.split_count()) as u32 else { return Ok(None) };
            (Arc::new(job), None, (0..count).map(|number| Portion::Run { number, count }).collect())
        }
    };
    let (sources, context) = (Sources(sources.0.clone()), context.clone());
    Ok(job.passed_columns().map(|places| Parts { job, places, courier, portions, sources, context }))
}

/// Whether a client could rely on the order of the rows. It errs towards true.
fn is_ordered(query: &Query, plan: &Plan) -> bool {
    match &plan.node {
        Node::Sort(_) => true,
        Node::Aggregate(_) | Node::Join(_) => false,
        Node::Shared { index, .. } => is_ordered(query, &query.shared[*index]),
        _ => plan.inputs.iter().any(|input| is_ordered(query, input)),
    }
}

fn estimated_bytes(query: &Query) -> f64 {
    let widths = query.output.iter().map(|column| match column.data_type.layout() {
        Layout::Bool | Layout::Long | Layout::Double | Layout::Wide => 8.0,
        Layout::Bytes | Layout::Nested => 24.0,
    });
    query.root.estimated_rows * widths.sum::<f64>()
}
