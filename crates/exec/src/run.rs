//! One execution of a query: the walk down its plan, and the steps that operators have in common.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use llap_core::{DataType, Error, Result};
use llap_plan::{Column, ColumnId, Expr, Node, Plan, Query};
use llap_vector::{Batch, Vector};

use crate::expr::{Compiler, Conjunction, Scope};
use crate::memory::Reservation;
use crate::pipeline::{Demand, Drain, Flow, Halt, JoinFilter, Push, Worker};
use crate::profile::Metrics;
use crate::slots::{Slots, places};
use crate::spill::{MOST_LATE_BATCHES, Stored};
use crate::{Profile, QueryContext};

pub(crate) struct Run<'a> {
    query: &'a Query,
    pub context: &'a QueryContext,
    profile: Profile,
    shared: Vec<OnceLock<Stored<'a>>>,
    morsels: AtomicU64,
    pub has_spilled: AtomicBool,
    /// Whether batches go to other processes, where each costs far more than here.
    pub calls_routine: bool,
}

impl<'a> Run<'a> {
    pub fn new(query: &'a Query, context: &'a QueryContext) -> Self {
        Metrics::start_lap();
        let mut calls_routine = false;
        llap_plan::walk::routines(query, &mut |_| calls_routine = true);
        Self {
            calls_routine,
            query,
            context,
            profile: context
                .profile
                .clone()
                .filter(|it| it.describes(query))
                .unwrap_or_else(|| Profile::new(query)),
            shared: query.shared.iter().map(|_| OnceLock::new()).collect(),
            morsels: AtomicU64::new(0),
            has_spilled: AtomicBool::new(false),
        }
    }

    pub fn root_demand(&self) -> Demand<'_> {
        let columns = self.query.output.iter().map(|column| column.id).collect();
        Demand { columns, ..Demand::all(&self.profile.output, Vec::new()) }
    }

    pub fn finish(self, flow: Flow) -> Result<Profile> {
        if let Err(Halt::Failed(error)) = flow { Err(error) } else { Ok(self.profile) }
    }

    pub fn threads(&self) -> usize {
        self.context.scheduler.threads()
    }

    pub fn next_morsel(&self) -> u64 {
        self.morsels.fetch_add(1, Ordering::Relaxed)
    }

    /// The query's own thread, on a new morsel.
    pub fn own_worker<'d>(&self, drain: Drain<'d>) -> Worker<'d> {
        Worker { index: 0, morsel: self.next_morsel(), drain }
    }

    /// For an operator that cannot spill: returns once the pool can hold `bytes` more for it.
    pub fn make_room(&self, memory: &Reservation, bytes: usize) -> Result<()> {
        if memory.has_room_for(bytes) {
            return Ok(());
        }
        if let Some(objects) = &self.context.objects {
            objects.purge();
        }
        memory.wait_for_room(bytes, &self.context.cancellation)
    }

    /// Whether one who keeps this many batches should copy the values of the next. A batch keeps its
    /// chunks alive, and nobody accounts for those that were evicted, or read from a spill file.
    pub fn should_detach(&self, kept_batches: usize) -> bool {
        self.has_spilled.load(Ordering::Relaxed)
            || (kept_batches >= MOST_LATE_BATCHES && self.context.memory.is_cache_nearly_full())
    }

    pub fn compiler<'s>(&'s self, slots: &'s mut Slots) -> Compiler<'s> {
        Compiler { slots, environment: &self.context.environment, is_fused: self.context.is_fused }
    }

    /// Pushes all the plan's rows. No batch is empty.
    pub fn produce(&self, plan: &Plan, demand: Demand, push: Push) -> Flow {
        let (metrics, consumer) = (self.profile.of(plan), demand.consumer);
        metrics.has_run.store(true, Ordering::Relaxed);
        consumer.take_lap();
        metrics.began.get_or_init(Metrics::lap_start);
        let push = &|worker: &Worker, mut batch: Batch| {
            if batch.len == 0 {
                return Ok(());
            }
            crate::checkpoint();
            self.context.cancellation.check()?;
            if !self.context.is_fused {
                batch.columns = batch.to_rows().columns.into_iter().map(Vector::plain).collect();
            }
            metrics.rows.fetch_add(batch.len as u64, Ordering::Relaxed);
            metrics.take_lap();
            let flow = push(worker, batch);
            consumer.take_lap();
            flow
        };
        let demand = Demand { consumer: metrics, ..demand };
        let input = || &plan.inputs[0];
        let flow = match &plan.node {
            Node::Scan(scan) => self.scan(scan, demand, push),
            Node::Values { columns, rows } => self.values(columns, rows, demand, push),
            Node::Shared { index, columns } => self.shared(*index, columns, demand, push),
            Node::Filter(conditions) => {
                self.filtered(conditions, Vec::new(), demand, push, |demand, push| {
                    self.produce(input(), demand, push)
                })
            }
            Node::Project(exprs) => self.project(input(), exprs, demand, push),
            Node::Union { columns, sources } => self.union(&plan.inputs, columns, sources, demand, push),
            Node::Limit { offset, count } => self.limit(input(), *offset, *count, demand, push),
            Node::Join(join) => self.join(plan, join, demand, push),
            Node::Aggregate(aggregate) => self.aggregate_or_look_up(plan, aggregate, demand, push),
            Node::Window(window) => self.window(input(), window, demand, push),
            Node::Generate(generate) => self.generate(input(), generate, demand, push),
            Node::Sort(sort) => self.sort(input(), sort, demand, push),
        };
        metrics.take_lap();
        *metrics.ended.lock() = Some(Metrics::lap_start());
        flow
    }

    /// Whether a sort decides the order of the plan's rows.
    pub fn is_sorted(&self, plan: &Plan) -> bool {
        match &plan.node {
            Node::Sort(_) => true,
            Node::Shared { index, .. } => self.is_sorted(&self.query.shared[*index]),
            Node::Filter(_) | Node::Project(_) | Node::Generate(_) | Node::Limit { .. } | Node::Window(_) => {
                self.is_sorted(&plan.inputs[0])
            }
            _ => false,
        }
    }

    /// Pushes batches of the values of `exprs` over the plan's rows.
    pub fn evaluate(&self, plan: &Plan, exprs: &[&Expr], demand: Demand, push: Push) -> Flow {
        let mut slots = Slots::default();
        let evaluators =
            exprs.iter().map(|expr| self.compiler(&mut slots).evaluator(expr)).collect::<Result<Vec<_>>>()?;
        self.produce(plan, Demand { columns: slots.columns, ..demand }, &|worker, batch| {
            let scope = Scope::new(&batch);
            let columns =
                evaluators.iter().map(|evaluator| evaluator.vector(&scope)).collect::<Result<_>>()?;
            push(worker, Batch { columns, len: batch.len })
        })
    }

    /// Joins the batches' first columns, of the given types, into one chunk each, followed by `nulls` rows of NULL.
    pub fn concat(
        &self,
        metrics: &Metrics,
        batches: &[Batch],
        types: &[&DataType],
        nulls: usize,
    ) -> Flow<Batch> {
        let len = batches.iter().map(|batch| batch.len).sum::<usize>() + nulls;
        if len >= u32::MAX as usize {
            return Err(
                Error::unsupported("Keeping over four billion rows for one join, sort or window").into()
            );
        }
        let columns = self
            .map(metrics, types.len(), len, |slot| Batch::concat_column(batches, slot, types[slot], nulls))?;
        Ok(Batch { columns, len })
    }

    /// Applies `conditions` and `filters` to what `source` pushes.
    pub fn filtered(
        &self,
        conditions: &[Expr],
        filters: Vec<JoinFilter>,
        demand: Demand,
        push: Push,
        source: impl FnOnce(Demand, Push) -> Flow,
    ) -> Flow {
        if conditions.is_empty() && filters.is_empty() {
            return source(demand, push);
        }
        let mut slots = Slots::default();
        let output = slots.of_each(&demand.columns);
        let conjunction = Conjunction::new(&mut self.compiler(&mut slots), conditions, &filters)?;
        source(Demand { columns: slots.columns, ..demand }, &|worker, batch| {
            push(worker, conjunction.filter(&batch, &output)?)
        })
    }

    /// Applies all the demand's filters to what `source` pushes.
    pub fn with_filters_applied(
        &self,
        mut demand: Demand,
        push: Push,
        source: impl FnOnce(Demand, Push) -> Flow,
    ) -> Flow {
        self.filtered(&[], std::mem::take(&mut demand.filters), demand, push, source)
    }

    fn shared(&self, index: usize, columns: &[(Column, ColumnId)], demand: Demand, push: Push) -> Flow {
        let plan = &self.query.shared[index];
        let stored = plan.columns();
        if self.shared[index].get().is_none() {
            let exprs: Vec<Expr> = stored.iter().map(Column::expr).collect();
            let everything = Demand::all(demand.consumer, Vec::new());
            let rows = self.store(plan, &exprs.iter().collect::<Vec<_>>(), everything)?;
            self.shared[index].get_or_init(|| rows);
        }
        self.with_filters_applied(demand, push, |demand, push| {
            let own = places(columns.iter().map(|(column, _)| column.id), &demand.columns)?;
            let sources: Vec<ColumnId> = own.into_iter().map(|place| columns[place].1).collect();
            let slots = places(stored.iter().map(|column| column.id), &sources)?;
            self.replay_stored(&demand, self.shared[index].wait(), &|worker, batch| {
                push(worker, batch.select(&slots))
            })
        })
    }
}
