//! Answers parts of a query from materialized views.
//!
//! ```text
//! Aggregate: [avg(amount)] by region        =>  Project: [region, s / n]
//!   Join: sale.shop = shop.id                     Aggregate: [sum(total) as s, $sum0(sales) as n] by region
//!     Scan: sale                                    Join: by_shop.shop = shop.id
//!     Scan: shop                                      Scan: by_shop
//!                                                     Scan: shop
//! ```
//!
//! Each [`Block`] of the query is fitted to the views of its tables, and the cheapest plan wins. A view
//! whose query is no block stands only for a subplan that is the same, node for node.
//!
//! Whether a view is fresh, and whether the user may read it, is for the caller to say.

mod block;
mod definition;
mod facts;
mod fit;
mod increment;

use std::sync::Arc;

use llap_core::{Result, Table, TableStatistics};
use llap_functions::Environment;
use llap_plan::{Node, Plan, Query, build, walk};

use self::block::Block;
pub use self::definition::Definition;
use self::fit::{Reads, fit};
pub use self::increment::{Maintenance, Parts};
use crate::column_set::ColumnSet;
use crate::context::Context;
use crate::expression::Renaming;
use crate::rules::{inline_shared, prune_columns, simplify};
use crate::{Options, Rule, Statistics, equivalence, planner, tree};

/// Of the views that fit a block and cover the same tables, only so many of the smallest are costed.
const MOST_RIVALS: usize = 2;

/// A view that a query might read.
pub trait Candidate {
    fn definition(&self) -> &Definition;

    /// Asked only if it has the tables and columns of some block.
    fn rows(&self) -> u64;

    /// Asked only if it fits. `None` if it cannot be read after all.
    fn open(&self) -> Option<Arc<Table>>;
}

/// How far a view came, in the part of the query where it came furthest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    OtherTables,
    OtherText,
    LacksRows,
    LacksColumns,
    LacksAggregates,
    Outranked,
    Closed,
    Costlier,
    Used,
}

/// Gives a verdict for each candidate. If none is used, the query stays as it is.
pub fn rewrite(
    query: &mut Query,
    candidates: &[&dyn Candidate],
    statistics: &dyn Statistics,
    env: &Arc<Environment>,
) -> Result<Vec<Verdict>> {
    // These two would be given grouping sets and `DISTINCT` calls, which they do not expect.
    let mut options = Options::default();
    [Rule::EagerAggregation, Rule::ConditionalCalls].into_iter().for_each(|rule| options.set(rule, false));
    let mut copy = query.clone();
    let mut context = Context::new(std::mem::take(&mut copy.column_names), statistics, &options, env);
    inline_shared::inline_single_readers(&mut copy, &mut context)?;

    let has_block = |candidate: &&dyn Candidate| candidate.definition().block.is_some();
    let first = |candidate| if has_block(candidate) { Verdict::OtherTables } else { Verdict::OtherText };
    let verdicts = candidates.iter().map(first).collect();
    let mut rewriter = Rewriter { candidates, verdicts, context, needed: ColumnSet::default() };
    if !candidates.iter().all(has_block) {
        rewriter.each_plan(&mut copy, Rewriter::replace_copies)?;
    }
    prune_columns::apply(&mut copy, &mut rewriter.context)?;
    simplify::apply(&mut copy, &mut rewriter.context)?;
    rewriter.each_plan(&mut copy, Rewriter::replace_blocks)?;

    if rewriter.verdicts.contains(&Verdict::Used) {
        *query = Query { column_names: rewriter.context.into_column_names(), ..copy };
    }
    Ok(rewriter.verdicts)
}

struct Rewriter<'a> {
    candidates: &'a [&'a dyn Candidate],
    verdicts: Vec<Verdict>,
    context: Context<'a>,
    /// What the nodes above have read. Ids are unique in a query, so one set serves every branch.
    needed: ColumnSet,
}

impl Rewriter<'_> {
    /// Readers come before the shared plans that they read.
    fn each_plan(&mut self, query: &mut Query, visit: fn(&mut Self, &mut Plan) -> Result<()>) -> Result<()> {
        self.needed = query.output.iter().map(|column| column.id).collect();
        [&mut query.root].into_iter().chain(query.shared.iter_mut().rev()).try_for_each(|it| visit(self, it))
    }

    fn need_inputs_of(&mut self, node: &Node) {
        walk::expressions(node, &mut |expr| self.needed.insert_read_by(expr));
        match node {
            Node::Union { sources, .. } => self.needed.extend(sources.iter().flatten().copied()),
            Node::Shared { columns, .. } => self.needed.extend(columns.iter().map(|(_, source)| *source)),
            _ => {}
        }
    }

    fn note(&mut self, view: usize, verdict: Verdict) {
        self.verdicts[view] = self.verdicts[view].max(verdict);
    }

    fn replace_copies(&mut self, plan: &mut Plan) -> Result<()> {
        for (view, candidate) in self.candidates.iter().enumerate() {
            let (definition, mut ids) = (candidate.definition(), Renaming::default());
            let Some((_, outputs)) =
                definition.whole.as_ref().filter(|(whole, _)| equivalence::matches(whole, plan, &mut ids))
            else {
                continue;
            };
            let (mut reads, mut columns) = (Reads::new(definition), plan.columns());
            columns.retain(|column| self.needed.contains(column.id));
            let exprs = columns.iter().map(|column| {
                let place = outputs.iter().position(|output| Some(output) == ids.get(&column.id))?;
                Some((column.id, reads.column(place, &column.data_type, &mut self.context)?))
            });
            let Some(exprs) = exprs.collect::<Option<Vec<_>>>() else {
                self.note(view, Verdict::LacksColumns);
                continue;
            };
            let Some(table) = candidate.open() else {
                self.note(view, Verdict::Closed);
                continue;
            };
            let replacement = build::project(reads.into_scan(table), build::once_each(exprs));
            if self.cost(replacement.clone())? <= self.cost(plan.clone())? {
                self.note(view, Verdict::Used);
                *plan = replacement;
                return Ok(());
            }
            self.note(view, Verdict::Costlier);
        }
        self.need_inputs_of(&plan.node);
        plan.inputs.iter_mut().try_for_each(|input| self.replace_copies(input))
    }

    fn replace_blocks(&mut self, plan: &mut Plan) -> Result<()> {
        // Another view may cover other tables of the same block.
        while let Some(replacement) = self.cheapest(plan)? {
            *plan = replacement;
        }
        if block::is_part(plan) {
            return self.below(plan);
        }
        self.need_inputs_of(&plan.node);
        let is_block = block::is_top(plan);
        plan.inputs
            .iter_mut()
            .try_for_each(|it| if is_block { self.below(it) } else { self.replace_blocks(it) })
    }

    /// Passes through the nodes of a block that has been tried.
    fn below(&mut self, plan: &mut Plan) -> Result<()> {
        if !block::is_part(plan) {
            return self.replace_blocks(plan);
        }
        self.need_inputs_of(&plan.node);
        let padded = block::padded_input(plan).filter(|padded| !block::is_one_table(&plan.inputs[*padded]));
        for (place, input) in plan.inputs.iter_mut().enumerate() {
            if Some(place) == padded { self.replace_blocks(input) } else { self.below(input) }?;
        }
        Ok(())
    }

    /// `None` unless a view is cheaper than the block that begins at `plan`.
    fn cheapest(&mut self, plan: &Plan) -> Result<Option<Plan>> {
        let Some(block) = Block::new(plan, &self.needed, &self.context) else { return Ok(None) };
        let mut ranked = Vec::new();
        for (view, candidate) in self.candidates.iter().enumerate() {
            match candidate.definition().block.as_ref().map(|own| fit::pairings(own, &block)) {
                Some(Ok(pairings)) => ranked.push((candidate.rows(), view, pairings)),
                Some(Err(verdict)) => self.note(view, verdict),
                None => {}
            }
        }
        ranked.sort_unstable_by_key(|(rows, view, _)| (*rows, *view));

        let (mut best, mut least_cost, mut costed) = (None, None, Vec::new());
        for (_, view, pairings) in ranked {
            let candidate = self.candidates[view];
            let mut covered = pairings[0].clone();
            covered.sort_unstable();
            if costed.iter().filter(|other| **other == covered).count() >= MOST_RIVALS {
                self.note(view, Verdict::Outranked);
                continue;
            }
            let fitted = pairings.iter().find_map(|pairing| {
                let fitted = fit(candidate.definition(), &block, pairing, &mut self.context);
                fitted.map_err(|verdict| self.note(view, verdict)).ok()
            });
            let Some(fitted) = fitted else { continue };
            let Some(table) = candidate.open() else {
                self.note(view, Verdict::Closed);
                continue;
            };
            costed.push(covered);
            self.note(view, Verdict::Costlier);
            let (replacement, results) = fitted.into_block(table);
            let cost = self.cost(replacement.sketch())?;
            let least = least_cost.map_or_else(|| self.cost(block.sketch()), Ok)?;
            if cost < least || cost == least && best.is_none() {
                best = Some((view, replacement, results));
            }
            least_cost = Some(cost.min(least));
        }
        Ok(best.map(|(view, replacement, results)| {
            self.note(view, Verdict::Used);
            results.into_iter().fold(replacement.to_plan(), build::project)
        }))
    }

    fn cost(&mut self, mut plan: Plan) -> Result<f64> {
        crate::rules::push_filters::push(&mut plan, Vec::new(), &self.context);
        if tree::is_empty(&plan) { Ok(0.0) } else { planner::cost(&mut plan, &mut self.context) }
    }
}

/// For the steps that weigh no costs.
struct NoStatistics;

impl Statistics for NoStatistics {
    fn table(&self, _: &Arc<Table>) -> Result<Arc<TableStatistics>> {
        Ok(Arc::default())
    }
}
