//! Users' table functions and scripts, which give rows in their own time.

use std::sync::Arc;

use llap_core::array::{self, Rows};
use llap_core::{Error, Result};
use llap_plan::{Generate, Plan, Routine, Script};
use llap_vector::{Batch, Vector};
use llap_workers::{TableCall, Transform};

use crate::expr::{Evaluator, Scope};
use crate::pipeline::{Demand, Flow, PerWorker, Push, Worker, split};
use crate::run::Run;

/// What a `Generate` that runs users' code takes from its input.
pub(super) struct Call<'a> {
    pub generate: &'a Generate,
    pub routine: &'a Arc<Routine>,
    pub args: &'a [Evaluator],
    /// These many first columns of the input are passed on, before the routine's.
    pub passed: usize,
}

impl Run<'_> {
    pub(super) fn call_routine(&self, input: &Plan, call: &Call, demand: Demand, push: Push) -> Flow {
        let push = &|worker: &Worker, batch: Batch| split(&batch).try_for_each(|batch| push(worker, batch));
        match call.routine.script() {
            Some(script) => self.transform(input, call, script, demand, push),
            None => self.table_function(input, call, demand, push),
        }
    }

    /// One process sees all rows, in their order. As in Hive, none is started for no rows.
    fn transform(&self, input: &Plan, call: &Call, script: &Script, demand: Demand, push: Push) -> Flow {
        if call.passed > 0 {
            return Err(Error::unsupported("TRANSFORM in a correlated subquery").into());
        }
        let (drain, mut started) = (demand.drain, None);
        let pass_on = |transform: &mut Transform| -> Flow {
            while let Some(Rows { columns, len }) = transform.next_rows()? {
                push(&self.own_worker(drain), Batch { columns: plain(columns), len })?;
            }
            Ok(())
        };
        self.in_order(input, demand, None, &mut |batch| {
            let transform = match &mut started {
                Some(transform) => transform,
                none => none.insert(Transform::start(call.routine, script, &self.context.environment.zone)?),
            };
            transform.feed(&Rows { columns: call.arrays(&batch)?, len: batch.len })?;
            pass_on(transform)
        })?;
        let Some(transform) = &mut started else { return Ok(()) };
        transform.finish();
        pass_on(transform)
    }

    fn table_function(&self, input: &Plan, call: &Call, demand: Demand, push: Push) -> Flow {
        // Each with the last row that it saw, which Hive puts beside the rows that it gives at the end.
        let (drain, instances) = (demand.drain, PerWorker::new(self, || None::<(TableCall, Batch)>));
        let process = |worker: &Worker, batch: Batch| {
            let mut own = instances.get(worker);
            let mut instance =
                own.take().map_or_else(|| TableCall::new(call.routine.clone()), |it| Ok(it.0))?;
            instance.process(&call.arrays(&batch)?, batch.len)?;
            call.pass_on(&mut instance, &batch, call.generate.outer, &|batch| push(worker, batch))?;
            *own = Some((instance, batch.slice(batch.len - 1, 1)));
            Ok(())
        };
        // A function over sorted rows may count on seeing them all, in turn.
        if self.is_sorted(input) {
            self.in_order(input, demand, None, &mut |batch| process(&self.own_worker(drain), batch))?;
        } else {
            self.produce(input, demand, &process)?;
        }
        for (mut instance, last) in instances.into_values().flatten() {
            instance.finish()?;
            call.pass_on(&mut instance, &last, false, &|batch| push(&self.own_worker(drain), batch))?;
        }
        Ok(())
    }
}

impl Call<'_> {
    fn arrays(&self, batch: &Batch) -> Result<Vec<arrow_array::ArrayRef>> {
        let scope = Scope::new(batch);
        self.args.iter().map(|arg| arg.array(&scope)).collect()
    }

    /// Puts the rows that the function gives beside those of `input`.
    fn pass_on(
        &self,
        call: &mut TableCall,
        input: &Batch,
        is_outer: bool,
        push: &dyn Fn(Batch) -> Flow,
    ) -> Flow {
        let beside = |sources: Vec<u32>, columns| {
            let mut both = input.take(0..self.passed, &sources.into());
            both.columns.extend(plain(columns));
            push(both)
        };
        // The input rows before this one have been dealt with.
        let mut next = 0;
        while let Some((sources, Rows { columns, len })) = call.next_rows()? {
            if !is_outer {
                beside(sources, columns)?;
                continue;
            }
            let (mut all, mut places) = (Vec::with_capacity(len), Vec::with_capacity(len));
            for (place, source) in (0..).zip(sources) {
                all.extend(next..source);
                places.resize(all.len(), None);
                all.push(source);
                places.push(Some(place));
                next = next.max(source + 1);
            }
            let places = arrow_array::UInt32Array::from(places);
            let spread = |column| Ok(arrow_select::take::take(column, &places, None)?);
            beside(all, columns.iter().map(AsRef::as_ref).map(spread).collect::<Result<_>>()?)?;
        }
        let barren: Vec<_> = (next..input.len as u32).filter(|_| is_outer).collect();
        let nulls =
            self.generate.columns.iter().map(|it| array::nulls(&it.data_type, barren.len())).collect();
        if barren.is_empty() { Ok(()) } else { beside(barren, nulls) }
    }
}

fn plain(columns: Vec<arrow_array::ArrayRef>) -> Vec<Vector> {
    columns.into_iter().map(Vector::plain).collect()
}
