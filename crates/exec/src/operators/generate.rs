//! `LATERAL VIEW`: repeats each row beside the rows that a table function makes of it.

use llap_core::Result;
use llap_plan::{Generate, Plan};
use llap_vector::{Batch, Vector};

use super::routine::Call;
use crate::expr::Scope;
use crate::pipeline::{Demand, Flow, Push, split};
use crate::run::Run;
use crate::slots::{Slots, places};

impl Run<'_> {
    pub(crate) fn generate(&self, input: &Plan, generate: &Generate, demand: Demand, push: Push) -> Flow {
        let generated = || generate.columns.iter().map(|column| column.id);
        let (above, filters) =
            demand.filters.iter().cloned().partition(|filter| generated().any(|id| id == filter.column));
        self.filtered(&[], above, Demand { filters, ..demand }, push, |demand, push| {
            let mut slots = Slots::default();
            slots.of_each(
                &demand
                    .columns
                    .iter()
                    .copied()
                    .filter(|&column| generated().all(|id| id != column))
                    .collect::<Vec<_>>(),
            );
            let passed = slots.columns.len();
            let output = places(slots.columns.iter().copied().chain(generated()), &demand.columns)?;
            let args = generate
                .routine()
                .map_or(&generate.args[..], |(_, args)| args)
                .iter()
                .map(|arg| self.compiler(&mut slots).evaluator(arg))
                .collect::<Result<Vec<_>>>()?;
            let demand = Demand { columns: slots.columns, ..demand };
            if let Some((routine, _)) = generate.routine() {
                let call = Call { generate, routine, args: &args, passed };
                return self
                    .call_routine(input, &call, demand, &|worker, both| push(worker, both.select(&output)));
            }
            self.produce(input, demand, &|worker, batch| {
                let scope = Scope::new(&batch);
                let args = args.iter().map(|arg| arg.array(&scope)).collect::<Result<Vec<_>>>()?;
                let (sources, columns) = llap_aggregates::generate::evaluate(generate, &args, batch.len)?;
                let mut both: Batch = batch.take(0..passed, &sources.into());
                both.columns.extend(columns.into_iter().map(Vector::plain));
                split(&both.select(&output)).try_for_each(|batch| push(worker, batch))
            })
        })
    }
}
