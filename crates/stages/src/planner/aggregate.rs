//! An aggregate over divided rows: in place if its groups are together, and otherwise as partial results
//! that are merged after an exchange. The rows themselves are sent if a call has no partial results, or if
//! most rows are groups of their own.

use llap_aggregates::{combine, partials, remerge};
use llap_core::Result;
use llap_functions::is_deterministic;
use llap_plan::{Aggregate, AggregateCall, Column, Expr, Node, Plan, build};

use super::{Placed, Planner, Spread, whole};

/// With more groups than this for each row, partial results would cost a pass and save little.
const MOST_GROUPS: f64 = 0.5;

impl Planner<'_> {
    pub(super) fn aggregate(&mut self, plan: &Plan, aggregate: &Aggregate, input: Placed) -> Result<Placed> {
        if aggregate.grouping_sets.is_some() {
            return Ok(whole(self.gather(input)).under(plan));
        }
        let keys: Vec<_> = aggregate.keys.iter().map(|(_, key)| key).collect();
        let places = self.keys_to_hash(&plan.inputs[0], keys.iter().copied());
        let can_split =
            |call: &AggregateCall| partials(call).is_some() && call.args.iter().all(is_deterministic);
        let keeps_most = plan.estimated_rows > MOST_GROUPS * input.plan.estimated_rows
            && !places.is_empty()
            && self.reducers(&input.plan) > 1;
        if !input.spread.is_together_by(keys.iter().copied())
            && aggregate.calls.iter().all(|(_, call)| can_split(call))
            && !keeps_most
        {
            return self.in_two_steps(plan, aggregate, input, &places);
        }
        let (mut input, mut aggregate) = (input, aggregate.clone());
        if !input.spread.is_together_by(keys.iter().copied()) {
            input = self.with_keys_computed(input, &mut aggregate);
        }
        let keys: Vec<_> = aggregate.keys.iter().map(|(_, key)| key).collect();
        let Placed { plan: rows, spread } = self.bring_together(input, &keys, &places);
        let spread = spread.projected(&aggregate.keys);
        let plan =
            Plan { estimated_rows: plan.estimated_rows, ..build::above(rows, Node::Aggregate(aggregate)) };
        Ok(Placed { plan, spread })
    }

    /// Before an exchange, a key of a small table's column is computed once for each of that table's rows.
    fn with_keys_computed(&mut self, input: Placed, aggregate: &mut Aggregate) -> Placed {
        let mut exprs = Vec::new();
        for (_, key) in aggregate.keys.iter_mut().filter(|(_, key)| key.as_column().is_none()) {
            let column = Column { id: self.new_column("key"), data_type: key.data_type.clone() };
            self.needed.push(column.id);
            exprs.push((column.id, std::mem::replace(key, column.expr())));
        }
        if exprs.is_empty() {
            return input;
        }
        let args = aggregate.calls.iter().flat_map(|(_, call)| &call.args);
        let read: Vec<_> =
            aggregate.keys.iter().map(|(_, key)| key).chain(args).flat_map(Expr::columns).collect();
        let mut kept = input.plan.columns();
        kept.retain(|column| read.contains(&column.id));
        exprs.extend(build::pass_on(&kept));
        Placed {
            spread: input.spread.projected(&exprs),
            plan: build::project(input.plan, build::once_each(exprs)),
        }
    }

    fn in_two_steps(
        &mut self,
        plan: &Plan,
        aggregate: &Aggregate,
        input: Placed,
        places: &[usize],
    ) -> Result<Placed> {
        let keys =
            aggregate.keys.iter().map(|(id, key)| Column { id: *id, data_type: key.data_type.clone() });
        let keys = build::pass_on(&keys.collect::<Vec<_>>());
        let (mut partial_calls, mut merge_calls, mut results) = (Vec::new(), Vec::new(), keys.clone());
        for (id, call) in &aggregate.calls {
            let mut merged: Vec<Expr> = Vec::new();
            for partial in partials(call).into_iter().flatten() {
                let [sent, total] = [(); 2].map(|()| Column {
                    id: self.new_column(&partial.function),
                    data_type: partial.data_type.clone(),
                });
                merge_calls.push((total.id, remerge(&partial, sent.expr())));
                partial_calls.push((sent.id, partial));
                merged.push(total.expr());
            }
            results.push((*id, combine(call, merged)?));
        }

        self.needed.extend(keys.iter().map(|(id, _)| *id).chain(partial_calls.iter().map(|(id, _)| *id)));
        let mut partial = build::aggregate(input.plan, aggregate.keys.clone(), partial_calls);
        partial.estimated_rows = plan.estimated_rows;
        let spread = Spread::anyhow(input.spread.tasks());
        let merged_keys: Vec<_> = keys.iter().map(|(_, key)| key).collect();
        let sent = self.bring_together(Placed { plan: partial, spread }, &merged_keys, places);
        let merged = build::aggregate(sent.plan, keys, merge_calls);
        Ok(Placed { plan: build::project(merged, results), spread: sent.spread })
    }
}
