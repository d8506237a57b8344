//! A view's query, taken apart once for all the queries that may read the view.

use std::collections::BTreeSet;
use std::sync::Arc;

use llap_core::{Field, Result};
use llap_functions::Environment;
use llap_plan::{AggregateCall, ColumnId, Expr, Node, Plan, Query, walk};

use super::NoStatistics;
use super::block::Block;
use crate::Options;
use crate::column_set::ColumnSet;
use crate::context::Context;
use crate::expression::Definitions;
use crate::rules::{inline_shared, prune_columns, remove_sorts, simplify};

pub struct Definition {
    /// The columns that its rows depend on, each as a table's id and an index.
    pub reads: BTreeSet<(u64, usize)>,
    /// Each of the view's columns. `None` for one that may not give back what was written.
    pub(super) stored: Vec<Option<Field>>,
    /// All its relations are tables.
    pub(super) block: Option<Block<'static>>,
    /// For each column, what it makes of the results of the block's top.
    pub(super) outputs: Vec<Expr>,
    /// The columns that have one value for all the rows behind one of the view's, by their places.
    pub(super) values: Vec<(Expr, usize)>,
    pub(super) calls: Vec<(AggregateCall, usize)>,
    /// If it has no block, the plan as it was bound, and the id in it of each column.
    pub(super) whole: Option<(Plan, Vec<ColumnId>)>,
    pub(super) column_names: Vec<Arc<str>>,
}

impl Definition {
    /// `query` has an output for each of `stored`. Whether it is deterministic is for the caller to see.
    pub fn new(mut query: Query, stored: Vec<Option<Field>>, env: &Arc<Environment>) -> Result<Self> {
        let options = Options::default();
        let mut context = Context::new(std::mem::take(&mut query.column_names), &NoStatistics, &options, env);
        inline_shared::inline_single_readers(&mut query, &mut context)?;
        let whole = whole(&query);
        prune_columns::apply(&mut query, &mut context)?;
        let mut reads = BTreeSet::new();
        for plan in query.shared.iter().chain([&query.root]) {
            walk::nodes(plan, &mut |plan| {
                if let Node::Scan(scan) = &plan.node {
                    reads.extend(scan.columns.iter().map(|(_, index)| (scan.table.id, *index)));
                }
            });
        }
        simplify::apply(&mut query, &mut context)?;
        remove_sorts::apply_unordered(&mut query.root);

        let (block, outputs) = take_apart(&query, &context).unzip();
        let (outputs, mut values, mut calls) = (outputs.unwrap_or_default(), Vec::new(), Vec::new());
        let (keys, results) = match block.as_ref().map(|block| &block.top) {
            Some(Node::Aggregate(aggregate)) => (&aggregate.keys[..], &aggregate.calls[..]),
            Some(Node::Project(exprs)) => (&exprs[..], &[][..]),
            _ => Default::default(),
        };
        let (key_ids, keys): (ColumnSet, _) =
            (keys.iter().map(|(id, _)| *id).collect(), Definitions::new(keys));
        for (place, output) in outputs.iter().enumerate().filter(|(place, _)| stored[*place].is_some()) {
            if key_ids.covers(output) {
                let mut value = output.clone();
                keys.substitute(&mut value);
                values.push((value, place));
            }
            let call = results.iter().find(|(id, _)| output.as_column() == Some(*id));
            calls.extend(call.map(|(_, call)| (call.clone(), place)));
        }
        let (whole, column_names) = (whole.filter(|_| block.is_none()), context.into_column_names());
        Ok(Self { reads, stored, block, outputs, values, calls, whole, column_names })
    }

    /// Whether any query could be answered from it.
    pub fn can_answer(&self) -> bool {
        self.block.is_some() || self.whole.is_some()
    }
}

fn take_apart(query: &Query, context: &Context) -> Option<(Block<'static>, Vec<Expr>)> {
    let needed = query.output.iter().map(|column| column.id).collect();
    let mut block = Block::new(&query.root, &needed, context)?;
    let mut outputs: Vec<_> = query.output.iter().map(|column| column.expr()).collect();
    if let (Node::Project(exprs), [only], []) = (&block.top, &block.relations[..], &block.predicates[..])
        && let Node::Aggregate(_) = only.plan.node
    {
        let definitions = Definitions::new(exprs);
        outputs.iter_mut().for_each(|output| _ = definitions.substitute(output));
        block = Block::new(&only.plan, &needed, context)?.into_owned();
    }
    let has_sets = block.aggregate().is_some_and(|aggregate| aggregate.grouping_sets.is_some());
    let has_only_tables = block.relations.iter().all(|relation| relation.scan().is_some());
    (has_only_tables && !has_sets).then(|| (block.into_owned(), outputs))
}

/// Without the projections at its top that only choose columns. A view's files keep no order.
fn whole(query: &Query) -> Option<(Plan, Vec<ColumnId>)> {
    let (mut plan, mut ids) = (&query.root, query.output.iter().map(|it| it.id).collect::<Vec<_>>());
    while let Node::Project(exprs) = &plan.node {
        let source = |id: &ColumnId| exprs.iter().find(|(own, _)| own == id)?.1.as_column();
        let Some(sources) = ids.iter().map(source).collect() else { break };
        (plan, ids) = (&plan.inputs[0], sources);
    }
    let mut is_ordered = false;
    walk::nodes(plan, &mut |plan| is_ordered |= matches!(plan.node, Node::Sort(_) | Node::Limit { .. }));
    (!is_ordered && query.shared.is_empty()).then(|| (plan.clone(), ids))
}
