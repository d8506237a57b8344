//! The pass that weighs costs. From the scans upwards it estimates each node, orders each region
//! of joins, and decides whether an aggregation starts below them.

use llap_core::Result;
use llap_plan::{Aggregate, Expr, Node, Plan, Query, build};

use crate::Rule;
use crate::column_set::ColumnSet;
use crate::context::Context;
use crate::estimate::{Estimate, cost, estimate_node};
use crate::expression::as_equality;
use crate::joins::{Graph, Region, Relation, assemble, is_join};
use crate::rules::{conditional_calls, eager_aggregation, existence_inputs, inner_to_semi};
use crate::split::{Keys, Regrouping};
use crate::tree;

/// The part of its rows that a relation is taken to keep under a run-time filter of unknown strength.
const FILTERED_FROM_ABOVE: f64 = 0.5;

pub fn apply(query: &mut Query, context: &mut Context) -> Result<()> {
    let mut planner = Planner { context, shared: Vec::new(), keyed: ColumnSet::default() };
    for plan in tree::plans(query) {
        let estimate = planner.plan(plan)?;
        planner.shared.push(estimate);
    }
    Ok(())
}

/// Nanoseconds of one thread, for a plan that reads no shared one.
pub fn cost(plan: &mut Plan, context: &mut Context) -> Result<f64> {
    Ok(Planner { context, shared: Vec::new(), keyed: ColumnSet::default() }.plan(plan)?.cost)
}

struct Planner<'a, 'b> {
    context: &'a mut Context<'b>,
    /// The estimates of the shared plans so far.
    shared: Vec<Estimate>,
    /// The columns that joins seen so far use as keys. Run-time filters on them may come from above.
    keyed: ColumnSet,
}

/// A region whose relations are planned, and not yet joined.
pub struct Unordered {
    pub region: Region,
    /// One for each relation.
    pub estimates: Vec<Estimate>,
}

impl Unordered {
    pub fn new(relations: impl IntoIterator<Item = (Relation, Estimate)>, predicates: Vec<Expr>) -> Self {
        let mut joins = Self { region: Region::default(), estimates: Vec::new() };
        joins.region.predicates = predicates;
        for (relation, estimate) in relations {
            joins.region.add(relation);
            joins.estimates.push(estimate);
        }
        joins
    }
    fn estimate(&self) -> Estimate {
        Graph::new(&self.region, &self.estimates).unordered_estimate()
    }
}

impl Planner<'_, '_> {
    fn plan(&mut self, plan: &mut Plan) -> Result<Estimate> {
        let estimate;
        if is_join(plan) {
            let joins = self.plan_relations(build::take(plan))?;
            (*plan, estimate) = self.order(joins);
        } else if let Node::Aggregate(aggregate) = &mut plan.node {
            let aggregate = std::mem::replace(
                aggregate,
                Aggregate { keys: Vec::new(), calls: Vec::new(), grouping_sets: None },
            );
            let mut filtered = ColumnSet::default();
            aggregate
                .keys
                .iter()
                .filter(|(id, _)| self.keyed.contains(*id))
                .for_each(|(_, key)| filtered.extend(key.as_column()));
            let mut joins = self.plan_relations(plan.inputs.remove(0))?;
            self.stop_at_first_matches(&aggregate, &mut joins);
            (*plan, estimate) = self.aggregate(aggregate, joins, &filtered)?;
        } else {
            let inputs = plan.inputs.iter_mut().map(|input| self.plan(input)).collect::<Result<_>>()?;
            estimate = estimate_node(&plan.node, inputs, &self.shared, self.context)?;
            plan.estimated_rows = estimate.rows;
        }
        Ok(estimate)
    }

    fn plan_relations(&mut self, plan: Plan) -> Result<Unordered> {
        let mut region = Region::new(plan, Vec::new());
        let links = region.relations.iter().filter_map(|relation| relation.link.as_ref());
        let conditions = region.predicates.iter().chain(links.flat_map(|link| &link.conditions));
        let keys = conditions
            .filter_map(as_equality)
            .filter(|(key, _, null_safe)| cost::is_filterable(key, *null_safe));
        self.keyed.extend(keys.flat_map(|(a, b, _)| [a, b]).filter_map(Expr::as_column));
        let estimates = region
            .relations
            .iter_mut()
            .map(|relation| self.plan_relation(relation))
            .collect::<Result<_>>()?;
        Ok(Unordered { region, estimates })
    }

    fn plan_relation(&mut self, relation: &mut Relation) -> Result<Estimate> {
        let is_enabled = self.context.is_enabled(Rule::ExistenceInputs);
        let Some(distinct) = is_enabled.then(|| existence_inputs::optional_distinct(relation)).flatten()
        else {
            return self.plan(&mut relation.plan);
        };
        let mut joins = self.plan_relations(build::take(&mut relation.plan))?;
        self.stop_at_first_matches(&distinct.aggregate, &mut joins);
        let estimate;
        (relation.plan, estimate) =
            if distinct.may_pay && existence_inputs::pays(&distinct.aggregate, &joins.estimate()) {
                self.aggregate(distinct.aggregate, joins, &ColumnSet::default())?
            } else {
                self.order(joins)
            };
        Ok(estimate)
    }

    fn stop_at_first_matches(&self, consumer: &Aggregate, joins: &mut Unordered) {
        if self.context.is_enabled(Rule::InnerToSemi) && inner_to_semi::ignores_duplicates(consumer) {
            let args = consumer.calls.iter().flat_map(|(_, call)| &call.args);
            inner_to_semi::apply(joins, consumer.keys.iter().map(|(_, key)| key).chain(args));
        }
    }

    fn order(&self, Unordered { mut region, mut estimates }: Unordered) -> (Plan, Estimate) {
        if region.relations.len() == 1 && region.predicates.is_empty() {
            return (region.relations.remove(0).plan, estimates.remove(0));
        }
        let graph = Graph::new(&region, &estimates);
        assemble(region, &graph, self.context.is_enabled(Rule::JoinOrder))
    }

    /// Prefers to build the relations that a filter from above may shrink, so that it reaches the others.
    fn order_under_filters(&self, mut joins: Unordered, filtered: &ColumnSet) -> (Plan, Estimate) {
        if filtered.is_empty() {
            return self.order(joins);
        }
        let unfiltered = joins.estimate();
        for estimate in joins.estimates[1..]
            .iter_mut()
            .filter(|estimate| estimate.columns.keys().any(|id| filtered.contains(*id)))
        {
            estimate.keep(FILTERED_FROM_ABOVE);
        }
        let (plan, Estimate { cost, .. }) = self.order(joins);
        (plan, Estimate { cost, ..unfiltered })
    }

    /// `filtered` has the input columns on which a join above may put a run-time filter.
    fn aggregate(
        &mut self,
        mut aggregate: Aggregate,
        mut joins: Unordered,
        filtered: &ColumnSet,
    ) -> Result<(Plan, Estimate)> {
        let by_conditions =
            self.context.is_enabled(Rule::ConditionalCalls) && conditional_calls::may_apply(&aggregate);
        let by_join_keys = self.context.is_enabled(Rule::EagerAggregation) && joins.estimates.len() > 1;
        if !by_conditions && (!by_join_keys || aggregate.keys.is_empty()) {
            return self.add(self.order(joins), Node::Aggregate(aggregate));
        }
        let input = joins.estimate();
        let mut last_step = None;
        if by_conditions
            && let Some((first, last)) = conditional_calls::split(&aggregate, &input, self.context)?
        {
            (aggregate, last_step) = (first, Some(last));
        }
        let eager = if by_join_keys {
            eager_aggregation::split(&aggregate, &mut joins, &input, self.context)?
        } else {
            None
        };
        let planned = match eager {
            Some(eager) => {
                let (plan, estimate) = self.add(self.order(eager.early), Node::Aggregate(eager.first))?;
                let late = eager.late.with_first(plan, estimate);
                self.regroup(self.order_under_filters(late, filtered), (aggregate.keys, eager.last))?
            }
            None => self.add(self.order(joins), Node::Aggregate(aggregate))?,
        };
        match last_step {
            Some(step) => self.regroup(planned, step),
            None => Ok(planned),
        }
    }

    fn regroup(
        &mut self,
        input: (Plan, Estimate),
        (keys, step): (Keys, Regrouping),
    ) -> Result<(Plan, Estimate)> {
        step.into_nodes(keys).into_iter().try_fold(input, |input, node| self.add(input, node))
    }

    /// Puts a node above a plan.
    fn add(&mut self, (input, estimate): (Plan, Estimate), node: Node) -> Result<(Plan, Estimate)> {
        let estimate = estimate_node(&node, vec![estimate], &self.shared, self.context)?;
        Ok((Plan { node, inputs: vec![input], estimated_rows: estimate.rows }, estimate))
    }
}
