//! Turns the plan that the binder made into the one that the executor runs.
//!
//! Rewrites come first, each in a file of `rules`. Then one pass from the scans upwards estimates
//! rows, orders joins and places aggregations. [`optimize`] lists the steps in order.
//!
//! # Invariants
//!
//! - Statistics and declared constraints never decide an answer, only a cost.
//! - An expression that is not deterministic is never copied, and neither it nor one that can fail
//!   is given rows that it would not have seen. The exception is an equality that may be a join key.
//! - The result has no grouping sets and no `DISTINCT` calls, and each node has `estimated_rows`.

mod check;
mod column_set;
mod context;
mod equivalence;
mod estimate;
mod explain;
mod expression;
mod joins;
mod options;
mod planner;
mod rules;
mod split;
mod tree;
pub mod views;

use std::sync::Arc;

use llap_core::{Result, Table, TableStatistics};
use llap_functions::Environment;
use llap_plan::Query;

use context::Context;
pub use explain::{describe_nodes, explain};
pub use options::{Options, Rule};

/// Asked once for each table that a query scans.
pub trait Statistics {
    fn table(&self, table: &Arc<Table>) -> Result<Arc<TableStatistics>>;
}

type Step = fn(&mut Query, &mut Context) -> Result<()>;

/// Each step, with the rule that switches it off if it is optional.
const STEPS: &[(&str, Option<Rule>, Step)] = &[
    ("prune columns", None, rules::prune_columns::apply),
    ("simplify", Some(Rule::Simplify), rules::simplify::apply),
    ("inline plans read once", Some(Rule::InlineShared), rules::inline_shared::inline_single_readers),
    ("merge projections", Some(Rule::MergeProjections), rules::merge_projections::apply),
    ("scalar subqueries", Some(Rule::ScalarSubqueries), rules::scalar_subqueries::apply),
    ("merge aggregates", Some(Rule::MergeAggregates), rules::merge_aggregates::apply),
    ("share subplans", Some(Rule::ShareSubplans), rules::share_subplans::apply),
    (
        "distinct after semi joins",
        Some(Rule::DistinctAfterSemiJoins),
        rules::distinct_after_semi_joins::apply,
    ),
    ("push filters", Some(Rule::PushFilters), rules::push_filters::apply),
    ("anti joins", Some(Rule::AntiJoins), rules::anti_joins::apply),
    ("remove sorts", Some(Rule::RemoveSorts), rules::remove_sorts::apply),
    ("push limits", Some(Rule::PushLimits), rules::push_limits::apply),
    ("prune columns", None, rules::prune_columns::apply),
    ("grouping sets", None, rules::grouping_sets::apply),
    ("distinct calls", None, rules::distinct_calls::apply),
    ("inline plans read once", Some(Rule::InlineShared), rules::inline_shared::inline_single_readers),
    ("merge projections", Some(Rule::MergeProjections), rules::merge_projections::apply),
    ("constant keys", Some(Rule::ConstantKeys), rules::constant_keys::apply),
    ("dependent keys", Some(Rule::DependentKeys), rules::dependent_keys::apply),
    ("rank limits", Some(Rule::RankLimits), rules::rank_limits::apply),
    ("plan joins", None, planner::apply),
    ("shared totals", Some(Rule::SharedTotals), rules::shared_totals::apply),
    ("common expressions", Some(Rule::CommonExpressions), rules::common_expressions::apply),
    ("merge projections", Some(Rule::MergeProjections), rules::merge_projections::apply_to_neighbors),
    ("prune columns", None, rules::prune_columns::apply),
];

/// Gives a query with the same result columns and the same answer.
pub fn optimize(
    mut query: Query,
    statistics: &dyn Statistics,
    options: &Options,
    env: &Arc<Environment>,
) -> Result<Query> {
    let mut context = Context::new(std::mem::take(&mut query.column_names), statistics, options, env);
    for (name, rule, step) in STEPS {
        if rule.is_none_or(|rule| options.is_enabled(rule)) {
            step(&mut query, &mut context)?;
            if cfg!(debug_assertions) {
                check::check(&query, name)?;
            }
        }
    }
    query.column_names = context.into_column_names();
    Ok(query)
}
