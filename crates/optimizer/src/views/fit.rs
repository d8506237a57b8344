//! Computes one block of a query from one view.
//!
//! The view must have some of the block's tables, joined alike, and keep every row that the block does.
//! The block's other conditions and relations then go above it, and so does its aggregation.

use std::borrow::Cow;
use std::sync::Arc;

use llap_aggregates::{combine, partials, remerge};
use llap_core::{DataType, Field, Table};
use llap_plan::{Aggregate, AggregateCall, Column, ColumnId, Expr, Node, Op, Plan, Scan, walk};

use super::block::{Block, Relation};
use super::facts::Facts;
use super::{Definition, Verdict};
use crate::column_set::ColumnSet;
use crate::context::Context;
use crate::expression::{Renaming, column, renamed, tells_zeros_apart};
use crate::split::Keys;

/// A table that is joined to itself n times can be paired in n! ways.
const MOST_PAIRINGS: usize = 24;

/// For each relation of a view, the place of its counterpart in the query's block.
pub type Pairing = Vec<usize>;

pub struct Fit<'a> {
    reads: Reads<'a>,
    /// All but the view itself.
    rest: Block<'a>,
    /// A projection above the block.
    results: Option<Keys>,
}

impl<'a> Fit<'a> {
    pub fn into_block(mut self, view: Arc<Table>) -> (Block<'a>, Option<Keys>) {
        self.rest.relations.insert(0, Relation { plan: Cow::Owned(self.reads.into_scan(view)), outer: None });
        (self.rest, self.results)
    }
}

/// At least one. Most views end here, so it looks only at which tables and columns are read.
pub fn pairings(view: &Block, query: &Block) -> Result<Vec<Pairing>, Verdict> {
    let (mut pairings, mut verdict) = (vec![Vec::new()], Verdict::LacksColumns);
    for own in &view.relations {
        let scan = own.scan().ok_or(Verdict::OtherTables)?;
        let (mut longer, mut has_table) = (Vec::new(), false);
        for (place, relation) in query.relations.iter().enumerate() {
            let is_alike = |other: &&Scan| {
                other.table.id == scan.table.id && relation.outer.is_some() == own.outer.is_some()
            };
            let Some(other) = relation.scan().filter(is_alike) else { continue };
            has_table = true;
            if other.columns.iter().all(|(_, index)| scan.columns.iter().any(|(_, own)| own == index)) {
                let free = pairings.iter().filter(|pairing| !pairing.contains(&place));
                longer.extend(free.map(|pairing| [&pairing[..], &[place]].concat()));
            }
        }
        if !has_table {
            verdict = Verdict::OtherTables;
        }
        longer.truncate(MOST_PAIRINGS);
        pairings = longer;
    }
    if pairings.is_empty() { Err(verdict) } else { Ok(pairings) }
}

pub fn fit<'a>(
    definition: &'a Definition,
    query: &Block<'a>,
    pairing: &Pairing,
    context: &mut Context,
) -> Result<Fit<'a>, Verdict> {
    let view = definition.block.as_ref().ok_or(Verdict::OtherText)?;
    let (ids, covered) = counterparts(view, query, pairing);
    let translate = |exprs: &[Expr]| exprs.iter().map(|expr| renamed(expr, &ids)).collect::<Vec<_>>();
    for (own, place) in view.relations.iter().zip(pairing) {
        if let (Some(own), Some(on)) = (own.outer.as_deref().map(translate), &query.relations[*place].outer) {
            let implies = |a: &[Expr], b: &[Expr]| b.iter().all(|goal| Facts::new(a).imply(goal));
            (implies(&own, on) && implies(on, &own)).then_some(()).ok_or(Verdict::OtherTables)?;
        }
    }
    let (kept, wanted) = (translate(&view.predicates), Facts::new(&query.predicates));
    kept.iter().all(|predicate| wanted.imply(predicate)).then_some(()).ok_or(Verdict::LacksRows)?;

    let values = definition.values.iter().map(|(value, place)| (renamed(value, &ids), *place)).collect();
    let (reads, facts, groups) = (Reads::new(definition), Facts::new(&kept), view.aggregate());
    let mut fitter = Fitter { definition, reads, ids: &ids, covered, facts, values, groups, context };
    let mut predicates = query.predicates.clone();
    predicates.retain(|predicate| !fitter.facts.imply(predicate));
    fitter.express_all(&mut predicates)?;
    let others = query.relations.iter().enumerate().filter(|(place, _)| !pairing.contains(place));
    let mut relations: Vec<_> = others.map(|(_, relation)| relation.clone()).collect();
    relations.iter_mut().flat_map(|it| &mut it.outer).try_for_each(|on| fitter.express_all(on))?;

    let (top, results) = match (groups, query.aggregate()) {
        (None, _) => {
            let (mut top, mut outcome) = (query.top.clone(), Ok(()));
            walk::expressions_mut(&mut top, &mut |expr| outcome = outcome.and(fitter.express(expr)));
            outcome.map(|()| (top, None))?
        }
        (Some(_), None) => return Err(Verdict::LacksRows),
        (Some(groups), Some(aggregate)) => {
            // Without keys it has a row even where its tables have none, which must not become a group.
            let has_keys = !groups.keys.is_empty();
            (has_keys || aggregate.keys.is_empty()).then_some(()).ok_or(Verdict::LacksColumns)?;
            let is_fixed = |(_, key): &(_, Expr)| {
                let key = renamed(key, &ids);
                wanted.fix(&key) || aggregate.keys.iter().any(|(_, own)| wanted.are_same(own, &key))
            };
            let has_same_groups = relations.is_empty()
                && aggregate.grouping_sets.is_none()
                && if has_keys { !aggregate.keys.is_empty() } else { predicates.is_empty() }
                && groups.keys.iter().all(is_fixed);
            let mut keys = aggregate.keys.clone();
            keys.iter_mut().try_for_each(|(_, key)| fitter.express(key))?;
            match has_same_groups.then(|| fitter.look_up(aggregate)).flatten() {
                Some(calls) => (Node::Project([keys, calls].concat()), None),
                None => fitter.roll_up(keys, aggregate).ok_or(Verdict::LacksAggregates)?,
            }
        }
    };
    Ok(Fit { reads: fitter.reads, rest: Block { relations, predicates, top }, results })
}

/// The query's id for each column of the view's tables, and all those that the query reads of them.
fn counterparts(view: &Block, query: &Block, pairing: &Pairing) -> (Renaming, ColumnSet) {
    let (mut ids, mut covered) = (Renaming::default(), ColumnSet::default());
    let scans =
        view.relations.iter().zip(pairing).map(|(own, at)| own.scan().zip(query.relations[*at].scan()));
    for (own, other) in scans.flatten() {
        covered.extend(other.columns.iter().map(|(column, _)| column.id));
        for (column, index) in &own.columns {
            let counterpart = other.columns.iter().find(|(_, other)| other == index);
            ids.insert(column.id, counterpart.map_or(ColumnId(u32::MAX - column.id.0), |(it, _)| it.id));
        }
    }
    (ids, covered)
}

struct Fitter<'a, 'b, 'c> {
    definition: &'a Definition,
    reads: Reads<'a>,
    ids: &'b Renaming,
    covered: ColumnSet,
    /// What is true of the view's rows. As `values` do, it has the query's ids.
    facts: Facts<'b>,
    values: Vec<(Expr, usize)>,
    groups: Option<&'a Aggregate>,
    context: &'b mut Context<'c>,
}

impl Fitter<'_, '_, '_> {
    /// Makes `expr` read the view's columns in place of its tables'.
    fn express(&mut self, expr: &mut Expr) -> Result<(), Verdict> {
        if !self.covered.touches(expr) {
            return Ok(());
        }
        if self.groups.is_some() && tells_zeros_apart(expr) {
            return Err(Verdict::LacksColumns);
        }
        match self.values.iter().find(|(value, _)| self.facts.are_same(value, expr)) {
            Some((_, place)) => {
                *expr =
                    self.reads.column(*place, &expr.data_type, self.context).ok_or(Verdict::LacksColumns)?;
                Ok(())
            }
            None if expr.args.is_empty() => Err(Verdict::LacksColumns),
            None => self.express_all(&mut expr.args),
        }
    }

    fn express_all(&mut self, exprs: &mut [Expr]) -> Result<(), Verdict> {
        exprs.iter_mut().try_for_each(|expr| self.express(expr))
    }

    /// The column that holds a call's result for each of the view's groups.
    fn stored(&mut self, call: &AggregateCall) -> Option<Expr> {
        let is_same = |own: &AggregateCall| {
            (&own.function, &own.routine, own.distinct, &own.data_type)
                == (&call.function, &call.routine, call.distinct, &call.data_type)
                && self.facts.are_all_same(
                    &Vec::from_iter(own.args.iter().map(|it| renamed(it, self.ids))),
                    &call.args,
                )
        };
        let (_, place) = self.definition.calls.iter().find(|(own, _)| is_same(own))?;
        self.reads.column(*place, &call.data_type, self.context)
    }

    /// The calls' results, where each group is one of the view's.
    fn look_up(&mut self, aggregate: &Aggregate) -> Option<Keys> {
        let mut result = |call: &AggregateCall| {
            self.stored(call).or_else(|| {
                let parts = partials(call)?.iter().map(|part| self.stored(part)).collect::<Option<_>>()?;
                combine(call, parts).ok()
            })
        };
        aggregate.calls.iter().map(|(id, call)| Some((*id, result(call)?))).collect()
    }

    /// An aggregation of the view's groups, and the projection above it.
    fn roll_up(&mut self, keys: Keys, aggregate: &Aggregate) -> Option<(Node, Option<Keys>)> {
        let mut results: Keys = keys.iter().map(|(id, key)| (*id, column(*id, &key.data_type))).collect();
        results
            .extend(aggregate.grouping_sets.iter().map(|sets| (sets.id, column(sets.id, &DataType::BigInt))));
        let mut calls = Vec::new();
        for (id, call) in &aggregate.calls {
            let merge = |part: AggregateCall| Some(remerge(&part, self.stored(&part)?));
            let merges =
                partials(call).and_then(|parts| parts.into_iter().map(merge).collect::<Option<Vec<_>>>());
            if let Some(merges) = merges {
                let first = calls.len();
                calls.extend(merges.into_iter().map(|merge| (self.context.column_like(*id), merge)));
                let merged = calls[first..].iter().map(|(id, merge)| column(*id, &merge.data_type));
                results.push((*id, combine(call, merged.collect()).ok()?));
                continue;
            }
            // These do not care how many rows are behind one of the view's, if there are any.
            let ignores_copies = call.distinct || matches!(&*call.function, "min" | "max");
            let mut call = Some(call.clone())
                .filter(|_| ignores_copies && self.groups.is_some_and(|it| !it.keys.is_empty()))?;
            self.express_all(&mut call.args).ok()?;
            results.push((*id, column(*id, &call.data_type)));
            calls.push((*id, call));
        }
        let grouping_sets = aggregate.grouping_sets.clone();
        Some((Node::Aggregate(Aggregate { keys, calls, grouping_sets }), Some(results)))
    }
}

/// The columns that a plan takes from a view.
pub struct Reads<'a> {
    definition: &'a Definition,
    pub columns: Vec<(Column, usize)>,
}

impl<'a> Reads<'a> {
    pub fn new(definition: &'a Definition) -> Self {
        Self { definition, columns: Vec::new() }
    }

    /// A view stores a result in the type that Hive reports, which may be narrower than `data_type`.
    pub fn column(&mut self, place: usize, data_type: &DataType, context: &mut Context) -> Option<Expr> {
        let Field { name, data_type: stored } = self.definition.stored[place].as_ref()?;
        let known = self.columns.iter().position(|(_, own)| *own == place).unwrap_or_else(|| {
            self.columns
                .push((Column { id: context.new_column(name.as_str()), data_type: stored.clone() }, place));
            self.columns.len() - 1
        });
        let expr = self.columns[known].0.expr();
        Some(if stored == data_type { expr } else { Expr::new(Op::Cast, vec![expr], data_type.clone()) })
    }

    pub fn into_scan(mut self, table: Arc<Table>) -> Plan {
        self.columns.sort_by_key(|(_, place)| *place);
        Plan::new(Node::Scan(Scan { table, columns: self.columns, filters: Vec::new() }), Vec::new())
    }
}
