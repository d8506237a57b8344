//! Chooses the exchanges of an optimized plan.
//!
//! ```text
//! Sort                       Sort                            on the coordinator
//!   Aggregate: avg(x)          Project: sum / count
//!     Join               =>      Aggregate: sum(sum), sum(count)
//!       Scan: sales                Scan: stage 1
//!       Scan: stores         Aggregate: sum(x), count(x)     stage 1, on each daemon
//!                              Join
//!                                Scan: a share of sales
//!                                Scan: stores
//! ```
//!
//! Each subplan is either *whole*, or *divided* among tasks. An operator stays in the stage of its input
//! unless it needs rows that other tasks have.
//!
//! # Invariants
//!
//! - The rows of a divided plan are the union of its tasks' rows, and a task with no input gives none.
//! - Several tasks compute a whole plan only if it is sure to give each of them the same rows.

mod aggregate;
mod filters;
mod finish;
mod join;
mod keys;
mod repeatable;
mod spread;
mod write;

use std::collections::BTreeSet;
use std::sync::Arc;

use llap_core::{Layout, Result, Table};
use llap_functions::is_deterministic;
use llap_plan::{Column, ColumnId, Expr, Node, Plan, Query, Scan, Window, build, walk};

use self::finish::Draft;
use self::spread::Spread;
use crate::exchange;
use crate::job::{Limits, Statistics};
use crate::stage::{Input, Source, Sources, Stages};

/// A table that rows stream from is divided from this fraction of the size that is broadcast.
const STREAMED_FRACTION: u64 = 8;

struct Planner<'a> {
    query: &'a Query,
    limits: &'a Limits,
    daemons: u32,
    facts: &'a Facts<'a>,
    column_names: Vec<Arc<str>>,
    /// The columns that are read above the node being planned. Only they cross an exchange.
    needed: Vec<ColumnId>,
    /// Of the scans that do not read a whole table.
    sources: Sources,
    shared: Vec<Shared>,
    stages: Vec<Draft>,
}

enum Shared {
    /// Each stage that reads it computes it.
    Kept(Plan),
    Sent {
        stage: usize,
        spread: Spread,
    },
}

struct Placed {
    plan: Plan,
    spread: Spread,
}

/// What is known of the tables before they are read.
pub(crate) struct Facts<'a> {
    /// The size of the files that a scan reads.
    pub bytes_of: &'a dyn Fn(&Scan) -> u64,
    pub statistics: &'a Statistics<'a>,
}

/// `None` if no table is worth dividing.
pub(crate) fn plan(query: &Query, limits: &Limits, daemons: u32, facts: &Facts) -> Result<Option<Stages>> {
    let mut planner = Planner {
        query,
        limits,
        daemons,
        facts,
        column_names: query.column_names.clone(),
        needed: Vec::new(),
        sources: Sources::new(),
        shared: Vec::new(),
        stages: Vec::new(),
    };
    query.shared.iter().try_for_each(|plan| planner.share(plan))?;
    planner.needed = query.output.iter().map(|column| column.id).collect();
    let (root, receipt) = match &limits.file_keys {
        Some(keys) => planner.write(keys)?,
        None => {
            let root = planner.place(&query.root, true)?;
            (planner.gather(root), None)
        }
    };
    let output = receipt.map_or_else(|| query.output.clone(), |receipt| vec![receipt]);
    let divides = planner.sources.values().any(|source| matches!(source, Source::Share(_)));
    Ok(divides.then(|| planner.finish(root, output)))
}

impl Planner<'_> {
    /// `is_streamed` is false where the rows are built into a join's table.
    fn place(&mut self, plan: &Plan, is_streamed: bool) -> Result<Placed> {
        let above = self.need_reads_of(plan);
        let placed = match &plan.node {
            Node::Scan(scan) => self.scan(plan, scan, is_streamed),
            Node::Values { .. } => whole(plan.clone()),
            Node::Shared { index, columns } => self.read_shared(plan, *index, columns),
            Node::Join(join) => self.join(plan, join, is_streamed)?,
            Node::Union { .. } => self.union(plan, is_streamed)?,
            _ => {
                let input = self.place(&plan.inputs[0], is_streamed)?;
                self.above(plan, input)?
            }
        };
        self.needed.truncate(above);
        Ok(placed)
    }

    /// Gives the length of `needed` before it.
    fn need_reads_of(&mut self, plan: &Plan) -> usize {
        let above = self.needed.len();
        walk::expressions(&plan.node, &mut |expr| self.needed.extend(expr.columns()));
        if let Node::Union { sources, .. } = &plan.node {
            self.needed.extend(sources.iter().flatten());
        }
        above
    }

    /// Places an operator that has one input.
    fn above(&mut self, plan: &Plan, mut input: Placed) -> Result<Placed> {
        if input.spread == Spread::Whole {
            return Ok(input.under(plan));
        }
        let input = match &plan.node {
            Node::Aggregate(aggregate) => return self.aggregate(plan, aggregate, input),
            Node::Window(window) => {
                let keys: Vec<_> = window.partition_by.iter().collect();
                let most_rows = plan.estimated_rows * f64::from(input.spread.tasks());
                // A row that is beyond the limit among those of its task is beyond it among all.
                if window.rank_limit.is_some()
                    && !input.spread.is_together_by(keys.iter().copied())
                    && 2.0 * most_rows < input.plan.estimated_rows
                    && window
                        .order_by
                        .iter()
                        .map(|key| &key.expr)
                        .chain(&window.partition_by)
                        .all(is_deterministic)
                {
                    input = input.under(plan);
                    input.plan.node = Node::Window(Window { calls: Vec::new(), ..window.clone() });
                    input.plan.estimated_rows = most_rows;
                }
                let places = self.keys_to_hash(&plan.inputs[0], keys.iter().copied());
                self.bring_together(input, &keys, &places)
            }
            Node::Project(exprs) => Placed { spread: input.spread.projected(exprs), ..input },
            Node::Generate(generate)
                if generate.routine().and_then(|(it, _)| it.script()).is_some_and(|it| it.is_reducer) =>
            {
                whole(self.gather(input))
            }
            Node::Sort(sort) => {
                if sort.limit.is_some() && sort.keys.iter().all(|key| is_deterministic(&key.expr)) {
                    input = input.under(plan);
                }
                whole(self.gather(input))
            }
            Node::Limit { offset, count } => {
                input = input.under(plan);
                input.plan.node = Node::Limit { offset: 0, count: offset.saturating_add(*count) };
                whole(self.gather(input))
            }
            _ => input,
        };
        Ok(input.under(plan))
    }

    fn scan(&mut self, plan: &Plan, scan: &Scan, is_streamed: bool) -> Placed {
        let most_whole_bytes = self.limits.broadcast_bytes / if is_streamed { STREAMED_FRACTION } else { 1 };
        if (self.facts.bytes_of)(scan) <= most_whole_bytes {
            return whole(plan.clone());
        }
        let id = self.add_source(Source::Share(scan.table.id));
        let scan = Scan { table: Arc::new(Table { id, ..Table::clone(&scan.table) }), ..scan.clone() };
        let plan = Plan { node: Node::Scan(scan), inputs: Vec::new(), estimated_rows: plan.estimated_rows };
        Placed { plan, spread: Spread::anyhow(self.daemons) }
    }

    fn union(&mut self, plan: &Plan, is_streamed: bool) -> Result<Placed> {
        let inputs = plan.inputs.iter().map(|input| self.place(input, is_streamed));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let is_whole = inputs.iter().all(|input| input.spread == Spread::Whole);
        let tasks = inputs.iter().map(|input| input.spread.tasks()).max().unwrap_or(1);
        let inputs = inputs.into_iter().map(|input| {
            if is_whole || input.spread != Spread::Whole {
                return input.plan;
            }
            // Its one partition goes to the first task.
            self.send(input, None, false)
        });
        let spread = if is_whole { Spread::Whole } else { Spread::anyhow(tasks) };
        Ok(Placed { plan: with_inputs(plan, inputs.collect()), spread })
    }

    /// A shared plan that is divided, or could differ between its readers, is computed once as a stage.
    fn share(&mut self, plan: &Plan) -> Result<()> {
        let columns = plan.columns();
        self.needed = columns.iter().map(|column| column.id).collect();
        let placed = self.place(plan, true)?;
        let shared = if placed.spread == Spread::Whole && repeatable::is_repeatable(&placed.plan) {
            Shared::Kept(placed.plan)
        } else {
            let is_small = self.reducers(&placed.plan) == 1;
            let spread = if is_small { Spread::Whole } else { placed.spread.clone() };
            let stage = self.add_stage(placed, &columns, None);
            self.stages[stage].is_shared = true;
            Shared::Sent { stage, spread }
        };
        self.shared.push(shared);
        Ok(())
    }

    fn read_shared(&mut self, plan: &Plan, index: usize, columns: &[(Column, ColumnId)]) -> Placed {
        let Shared::Sent { stage, spread } = &self.shared[index] else { return whole(plan.clone()) };
        let (stage, sent) = (*stage, self.query.shared[index].columns());
        let spread = spread.clone().renamed(columns.iter().map(|(column, id)| (column.id, Some(*id))));
        let place = |id: &ColumnId| sent.iter().position(|column| column.id == *id);
        let columns = columns.iter().filter_map(|(column, id)| Some((column.clone(), place(id)?))).collect();
        let input = Input { stage, is_whole: spread == Spread::Whole };
        Placed { plan: self.read(input, columns, plan.estimated_rows), spread }
    }

    /// All the rows in one place.
    fn gather(&mut self, placed: Placed) -> Plan {
        if placed.spread == Spread::Whole { placed.plan } else { self.send(placed, None, true) }
    }

    /// All the rows in each task.
    fn broadcast(&mut self, placed: Placed) -> Plan {
        if placed.spread == Spread::Whole && repeatable::is_repeatable(&placed.plan) {
            return placed.plan;
        }
        self.send(placed, None, true)
    }

    /// Rows with equal `keys` in the same task. If they must move, those at `places` are hashed.
    fn bring_together(&mut self, placed: Placed, keys: &[&Expr], places: &[usize]) -> Placed {
        if placed.spread.is_together_by(keys.iter().copied()) {
            return placed;
        }
        let keys: Vec<_> = places.iter().map(|place| keys[*place].clone()).collect();
        match self.reducers(&placed.plan) {
            tasks @ 2.. if !keys.is_empty() => self.shuffle(placed, keys, tasks),
            _ => whole(self.gather(placed)),
        }
    }

    fn shuffle(&mut self, placed: Placed, keys: Vec<Expr>, tasks: u32) -> Placed {
        let ids =
            keys.iter().map(|key| Some(vec![key.as_column()?])).collect::<Option<_>>().unwrap_or_default();
        Placed {
            plan: self.send(placed, Some((keys, tasks)), false),
            spread: Spread::Divided { tasks, keys: ids },
        }
    }

    /// Ends a stage with the plan, and gives the scan of its rows.
    fn send(&mut self, placed: Placed, hash: Option<(Vec<Expr>, u32)>, is_whole: bool) -> Plan {
        let (columns, rows) = (self.needed_of(&placed.plan), placed.plan.estimated_rows);
        let stage = self.add_stage(placed, &columns, hash);
        self.read(Input { stage, is_whole }, columns.into_iter().zip(0..).collect(), rows)
    }

    fn add_stage(&mut self, placed: Placed, columns: &[Column], hash: Option<(Vec<Expr>, u32)>) -> usize {
        let (keys, hashed_into) = hash.unzip();
        let (mut output, mut computed) = (columns.to_vec(), Vec::new());
        for key in keys.into_iter().flatten() {
            let id = key.as_column().unwrap_or_else(|| self.new_column("key"));
            output.push(Column { id, data_type: key.data_type.clone() });
            computed.extend(key.as_column().is_none().then_some((id, key)));
        }
        let plan = if computed.is_empty() { placed.plan } else { build::extend(placed.plan, computed) };
        let types: Vec<_> = columns.iter().map(|column| column.data_type.clone()).collect();
        self.stages.push(Draft {
            bytes: plan.estimated_rows * exchange::row_bytes(&types),
            rows: Placed { plan, spread: placed.spread },
            output,
            types,
            hashed_into,
            filters: Vec::new(),
            is_shared: false,
            writes: false,
        });
        self.stages.len() - 1
    }

    fn read(&mut self, input: Input, columns: Vec<(Column, usize)>, estimated_rows: f64) -> Plan {
        let id = self.add_source(Source::Exchange(input));
        let table = exchange::table(id, input, &self.stages[input.stage].types);
        let scan = Scan { table: Arc::new(table), columns, filters: Vec::new() };
        Plan { node: Node::Scan(scan), inputs: Vec::new(), estimated_rows }
    }

    /// Gives it a `Table::id` from the top of the range, which no catalog reaches.
    fn add_source(&mut self, source: Source) -> u64 {
        let id = u64::MAX - self.sources.len() as u64;
        self.sources.insert(id, source);
        id
    }

    fn new_column(&mut self, name: &str) -> ColumnId {
        self.column_names.push(name.into());
        ColumnId(self.column_names.len() as u32 - 1)
    }

    fn needed_of(&self, plan: &Plan) -> Vec<Column> {
        let mut needed: BTreeSet<_> = self.needed.iter().collect();
        plan.columns().into_iter().filter(|column| needed.remove(&column.id)).collect()
    }

    /// The estimated size of what the plan would send.
    fn bytes(&self, plan: &Plan) -> f64 {
        plan.estimated_rows * exchange::row_bytes(self.needed_of(plan).iter().map(|it| &it.data_type))
    }

    /// Among how many tasks its rows should be dealt. A task uses all of a daemon, so more than one
    /// for each would gain nothing.
    fn reducers(&self, plan: &Plan) -> u32 {
        self.limits.tasks_for(self.bytes(plan) * self.limits.most_factor).min(self.daemons)
    }
}

impl Placed {
    /// The operator of `plan`, over these rows and in their tasks.
    fn under(self, plan: &Plan) -> Self {
        Self { plan: with_inputs(plan, vec![self.plan]), spread: self.spread }
    }
}

fn whole(plan: Plan) -> Placed {
    Placed { plan, spread: Spread::Whole }
}

/// The input that gives a column which the plan passes on.
fn input_with(plan: &Plan, column: ColumnId) -> Option<usize> {
    plan.inputs.iter().rposition(|input| input.columns().iter().any(|known| known.id == column))
}

fn with_inputs(plan: &Plan, inputs: Vec<Plan>) -> Plan {
    Plan { node: plan.node.clone(), inputs, estimated_rows: plan.estimated_rows }
}

/// Any of the keys brings equal rows together. Doubles are left out, also inside nested values, because
/// equal ones can differ in their bits.
fn is_hashable(key: &Expr) -> bool {
    !matches!(key.data_type.layout(), Layout::Double | Layout::Nested) && is_deterministic(key)
}
