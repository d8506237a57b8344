//! Runs an aggregate's sums, averages and counts, with their arguments, as one loop of machine code.
//!
//! The loop updates the accumulators' own states, so it can take over from the kernels at any batch,
//! and hand a batch back to them at any row. One worker compiles while the others carry on.

mod describe;
mod input;
mod ledger;
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use llap_aggregates::{Accumulator, Groups, StateLayout};
use llap_codegen::{MachineCode, Program, Stop};
use llap_core::Result;
use llap_functions::{Environment, can_fail, is_deterministic};
use llap_plan::{AggregateCall, ColumnId};

use self::describe::Description;
use self::input::{Column, Decoded, Source};
use self::ledger::{Estimate, Ledger};
use crate::expr::{Compiler, Scope};
use crate::slots::Slots;
use crate::{Codegen, QueryContext};

/// Compiling cannot be cancelled, and takes more than linear time on huge functions.
const MAX_SIZE: usize = 2000;

/// Shared by the workers of one aggregate. It describes and compiles nothing until that may pay.
pub(super) struct Compiled<'a> {
    calls: &'a [&'a AggregateCall],
    /// Some for each call that the loop takes on.
    layouts: Vec<Option<StateLayout>>,
    /// The columns of the batches.
    columns: Vec<ColumnId>,
    environment: &'a Arc<Environment>,
    is_fused: bool,
    is_forced: bool,
    is_reusing: bool,
    ledger: Ledger,
    recipe: OnceLock<Result<Recipe>>,
    /// One for the forms of the first batch, and one for any batch, in case the forms change.
    loops: [Loop; 2],
}

struct Recipe {
    program: Program,
    sources: Vec<Source>,
    estimate: Estimate,
}

#[derive(Default)]
struct Loop {
    is_claimed: AtomicBool,
    code: OnceLock<(Result<Arc<MachineCode>>, Duration)>,
}

impl<'a> Compiled<'a> {
    pub fn new(
        context: &'a QueryContext,
        calls: &'a [&'a AggregateCall],
        columns: &[ColumnId],
        expected_rows: usize,
    ) -> Self {
        // A loop computes every branch of a CASE, and a batch that it hands back is computed again.
        let layout = |call: &&AggregateCall| {
            let is_pure = || call.args.iter().all(|arg| is_deterministic(arg) && !can_fail(arg));
            let layout = llap_aggregates::accumulator(call).ok()?.state_layout();
            layout.filter(|_| context.codegen != Codegen::Never && is_pure())
        };
        Self {
            calls,
            layouts: calls.iter().map(layout).collect(),
            columns: columns.to_vec(),
            environment: &context.environment,
            is_fused: context.is_fused,
            is_forced: context.codegen == Codegen::Always,
            is_reusing: context.codegen == Codegen::Reusing,
            ledger: Ledger::new(expected_rows, context.scheduler.threads()),
            recipe: OnceLock::new(),
            loops: Default::default(),
        }
    }

    /// Adds a batch to the accumulators, which are those of the calls. What no loop does is left to
    /// `kernels`, which takes the index of a call, its accumulator, and the first row to add.
    pub fn update(
        &self,
        scope: &Scope,
        groups: Groups,
        group_count: usize,
        accumulators: &mut [Box<dyn Accumulator>],
        mut kernels: impl FnMut(usize, &mut dyn Accumulator, usize) -> Result<()>,
    ) -> Result<()> {
        let mut own = Vec::new();
        for (call, accumulator) in accumulators.iter_mut().enumerate() {
            match self.layouts[call] {
                Some(_) => own.push((call, accumulator.states(group_count), accumulator)),
                None => kernels(call, &mut **accumulator, 0)?,
            }
        }
        if own.is_empty() {
            return Ok(());
        }
        let start = Instant::now();
        let mut stop = None;
        if let Some((code, columns)) = self.prepare(scope, groups)? {
            let decoded = columns.iter().zip(code.forms()).map(|(column, &form)| column.decode(form));
            stop = Some(decoded.collect::<Option<Vec<_>>>().map_or_else(Stop::default, |decoded| {
                let inputs: Vec<_> = decoded.iter().map(Decoded::input).collect();
                let states: Vec<_> = own.iter().map(|&(_, states, _)| states).collect();
                let groups = if let Groups::Each(groups) = groups { groups } else { &[] };
                // SAFETY: each update was described from the layout of its call's accumulator, which
                // has grown to `group_count` states and is borrowed exclusively.
                unsafe { code.run(scope.len(), &inputs, groups, group_count, &states) }
            }));
        }
        for (update, (call, _, accumulator)) in own.into_iter().enumerate() {
            let first_row = stop.unwrap_or_default().first_row_left(update);
            if first_row < scope.len() {
                kernels(call, &mut **accumulator, first_row)?;
            }
        }
        let pace = stop.map_or(&self.ledger.kernels, |stop| {
            self.ledger.compiled_rows.fetch_add(stop.row, Ordering::Relaxed);
            &self.ledger.offered
        });
        pace.record(scope.len(), start.elapsed());
        Ok(())
    }

    /// What `EXPLAIN ANALYZE` says, if anything was compiled.
    pub fn note(&self) -> Option<String> {
        let (mut time, mut loops) = (Duration::ZERO, 0);
        for (code, own_time) in self.loops.iter().filter_map(|candidate| candidate.code.get()) {
            if let Err(error) = code {
                return Some(format!("not compiled: {error}"));
            }
            (time, loops) = (time + *own_time, loops + 1);
        }
        let calls = self.calls.iter().zip(&self.layouts).filter(|(_, layout)| layout.is_some());
        let names: Vec<&str> = calls.map(|(call, _)| call.function.as_str()).collect();
        let (milliseconds, names) = (time.as_secs_f64() * 1e3, names.join(" "));
        (loops > 0).then(|| format!("compiled=[{names}], compile time={milliseconds:.2} ms, {}", self.ledger))
    }

    /// The loop to run the batch through, and its inputs. Compiles it if the time has come.
    fn prepare(&self, scope: &Scope, groups: Groups) -> Result<Option<(&MachineCode, Vec<Column>)>> {
        let is_worth = |estimate: Estimate| {
            estimate.size <= MAX_SIZE && (self.is_forced || self.ledger.repays(estimate))
        };
        let has_loop = self.loops[0].code.get().is_some_and(|(code, _)| code.is_ok());
        let is_unclaimed = !self.loops[0].is_claimed.load(Ordering::Relaxed);
        let goes_on = if has_loop {
            self.is_forced || !self.ledger.is_loss()
        } else {
            is_unclaimed && is_worth(Estimate::BEST)
        };
        if !goes_on {
            return Ok(None);
        }
        let Recipe { program, sources, estimate } = self.recipe()?;
        let may_compile = || is_worth(*estimate);
        if !has_loop && !may_compile() {
            return Ok(None);
        }
        let columns = sources.iter().map(|source| source.column(scope)).collect::<Result<Vec<_>>>()?;
        for (candidate, form) in self.loops.iter().zip([Column::own_form, Column::general_form]) {
            if candidate.code.get().is_none()
                && may_compile()
                && !candidate.is_claimed.swap(true, Ordering::Relaxed)
            {
                let (start, forms) = (Instant::now(), columns.iter().map(form).collect());
                let is_grouped = matches!(groups, Groups::Each(_));
                let code = match self.is_reusing {
                    true => MachineCode::reuse(program, forms, is_grouped),
                    false => MachineCode::compile(program, forms, is_grouped).map(Arc::new),
                };
                candidate.code.get_or_init(|| (code, start.elapsed()));
            }
            let Some((Ok(code), _)) = candidate.code.get() else { break };
            if columns.iter().zip(code.forms()).all(|(column, &form)| column.fits(form)) {
                return Ok(Some((code, columns)));
            }
        }
        Ok(None)
    }

    fn recipe(&self) -> Result<&Recipe> {
        let recipe = self.recipe.get_or_init(|| {
            let mut description = Description::default();
            for (call, layout) in self.calls.iter().zip(&self.layouts) {
                if let Some(layout) = *layout {
                    description.add(call, layout);
                }
            }
            let slots = &mut Slots::default();
            slots.of_each(&self.columns);
            let compiler = &mut Compiler { slots, environment: self.environment, is_fused: self.is_fused };
            let sources = description.inputs.iter().map(|expr| Source::new(compiler, expr));
            let estimate = Estimate::of(&description.program, description.inputs.len());
            Ok(Recipe { sources: sources.collect::<Result<_>>()?, program: description.program, estimate })
        });
        recipe.as_ref().map_err(Clone::clone)
    }
}
