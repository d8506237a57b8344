//! The query that brings a view up to date after inserts.
//!
//! A join gains the rows in which at least one table's row is new. Each is found once, by the first such
//! table: `ΔA ⋈ B ⋈ C`, `A₀ ⋈ ΔB ⋈ C` and `A₀ ⋈ B₀ ⋈ ΔC`, where `A₀` has the old rows alone. An aggregate
//! merges the partial results of those rows with the ones that the view stores.

use std::collections::HashMap;
use std::sync::Arc;

use llap_core::{Result, Table, VirtualColumn};
use llap_functions::Environment;
use llap_plan::{Aggregate, AggregateCall, Column, ColumnId, Expr, JoinKind, Node, Plan, Query, build, walk};

use super::block::Block;
use super::fit::Reads;
use super::{Definition, NoStatistics};
use crate::context::Context;
use crate::expression::{column, columns_read, equality, null};
use crate::split::{Split, result_columns};
use crate::{Options, tree};

/// A table that has gained rows, as two tables.
pub struct Parts {
    pub old: Arc<Table>,
    pub new: Arc<Table>,
}

/// What to do with the rows of an increment, which begin with the view's columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Maintenance {
    Append,
    /// They are all the view's rows.
    Overwrite,
    /// They are the groups that change, each with the members of the `ROW__ID` that it has, or NULLs.
    Merge,
}

impl Definition {
    /// Whether inserts into its tables, unless those are padded by an outer join, need no full rebuild.
    pub fn is_incremental(&self) -> bool {
        let Some(block) = &self.block else { return false };
        block.aggregate().is_none_or(|aggregate| {
            let is_stored = |call: &AggregateCall| self.calls.iter().any(|(own, _)| own == call);
            aggregate.keys.iter().all(|(id, _)| self.place_of(*id).is_some())
                && aggregate.calls.iter().all(|(_, call)| {
                    llap_aggregates::partials(call).is_some_and(|parts| parts.iter().all(is_stored))
                })
        })
    }

    /// `changed` is by table id, and not empty. `None` if the view must be rebuilt in full.
    pub fn increment(
        &self,
        changed: &HashMap<u64, Parts>,
        (view, can_merge): (&Arc<Table>, bool),
        env: &Arc<Environment>,
    ) -> Result<Option<(Query, Maintenance)>> {
        let options = Options::default();
        let mut context = Context::new(self.column_names.clone(), &NoStatistics, &options, env);
        let Some(block) = self.block.as_ref().filter(|_| self.is_incremental()) else { return Ok(None) };
        let Some(rows) = new_rows(block, changed, &mut context) else { return Ok(None) };
        let (mut shared, mut outputs) = (Vec::new(), self.outputs.clone());
        let (plan, maintenance) = match block.aggregate() {
            None => (build::above(rows, block.top.clone()), Maintenance::Append),
            Some(aggregate) => {
                // A group that is updated must stay in its partition.
                let is_key = |place| self.values.iter().any(|(_, own)| *own == place);
                let merges = can_merge
                    && !aggregate.keys.is_empty()
                    && (view.columns.len()..outputs.len()).all(is_key);
                let merger = Merger {
                    definition: self,
                    view,
                    shared: merges.then_some(&mut shared),
                    context: &mut context,
                };
                let Some((plan, row_id)) = merger.merge(aggregate, rows)? else { return Ok(None) };
                outputs.extend(row_id);
                (plan, if merges { Maintenance::Merge } else { Maintenance::Overwrite })
            }
        };
        let name = |place| view.all_columns().nth(place).map_or("row__id", |column| column.name.as_str());
        let exprs =
            outputs.into_iter().enumerate().map(|(place, expr)| (context.new_column(name(place)), expr));
        let root = build::project(plan, exprs.collect());
        Ok(Some((
            Query { output: root.columns(), root, shared, column_names: context.into_column_names() },
            maintenance,
        )))
    }

    /// The column that stores a key or a call's result.
    fn place_of(&self, id: ColumnId) -> Option<usize> {
        (0..self.outputs.len())
            .find(|at| self.outputs[*at].as_column() == Some(id) && self.stored[*at].is_some())
    }
}

/// What the block's top has gained as input. `None` if a row that was padded may now have a match.
fn new_rows(block: &Block, changed: &HashMap<u64, Parts>, context: &mut Context) -> Option<Plan> {
    let (mut earlier, mut branches) = (block.clone(), Vec::new());
    for (place, relation) in block.relations.iter().enumerate() {
        let Some(Parts { old, new }) = changed.get(&relation.scan()?.table.id) else { continue };
        if relation.outer.is_some() {
            return None;
        }
        let mut read = |table: &Arc<Table>| {
            if let Node::Scan(scan) = &mut earlier.relations[place].plan.to_mut().node {
                scan.table = table.clone();
            }
            earlier.join(|relation| Plan::clone(&relation.plan))
        };
        branches.push(read(new));
        read(old);
    }
    if branches.len() <= 1 {
        return branches.pop();
    }
    let mut exprs = Vec::new();
    walk::expressions(&block.top, &mut |expr| exprs.push(expr));
    let columns = columns_read(exprs);
    let sources = branches.iter_mut().map(|branch| {
        let ids = tree::renumber(branch, context);
        columns.iter().map(|column| ids[&column.id]).collect()
    });
    let sources = sources.collect();
    Some(Plan::new(Node::Union { columns, sources }, branches))
}

struct Merger<'a, 'b> {
    definition: &'a Definition,
    view: &'a Arc<Table>,
    /// Present if only the groups that change are wanted.
    shared: Option<&'a mut Vec<Plan>>,
    context: &'a mut Context<'b>,
}

impl Merger<'_, '_> {
    /// A plan that gives the aggregate's own columns, and the members of `ROW__ID` if they are wanted.
    fn merge(self, aggregate: &Aggregate, rows: Plan) -> Result<Option<(Plan, Vec<Expr>)>> {
        let Self { definition, view, shared, context } = self;
        let Some(split) = Split::new(&aggregate.calls, context) else { return Ok(None) };
        let keys: Vec<_> = aggregate
            .keys
            .iter()
            .map(|(id, key)| Column { id: *id, data_type: key.data_type.clone() })
            .collect();
        let mut columns: Vec<_> = keys.iter().cloned().chain(result_columns(&split.partials)).collect();
        let mut gained = build::aggregate(rows, aggregate.keys.clone(), split.partials.clone());
        tree::renumber(&mut gained, context);

        let place_of =
            |part: &AggregateCall| definition.calls.iter().find(|(own, _)| own == part).map(|it| it.1);
        let places = keys.iter().map(|key| definition.place_of(key.id));
        let places = places.chain(split.partials.iter().map(|(_, part)| place_of(part)));
        let mut reads = Reads::new(definition);
        let stored =
            places.zip(&columns).map(|(place, column)| reads.column(place?, &column.data_type, context));
        let Some(mut stored) = stored.collect::<Option<Vec<_>>>() else { return Ok(None) };

        let (mut step, mut row_id, mut wanted) = (split.finish(context)?, Vec::new(), None);
        if let Some(shared) = shared {
            let given = gained.columns();
            let [reader, key_reader] =
                [&given[..], &given[..keys.len()]].map(|it| tree::read_shared(0, it, context).0);
            shared.push(std::mem::replace(&mut gained, reader));
            wanted = Some(key_reader);
        }
        let mut gained_values: Vec<_> = gained.columns().iter().map(Column::expr).collect();
        for member in VirtualColumn::ROW_ID.into_iter().filter(|_| wanted.is_some()) {
            let definition = member.definition();
            let [read, united, result] = [(); 3].map(|()| Column {
                id: context.new_column(definition.name.as_str()),
                data_type: definition.data_type.clone(),
            });
            stored.push(read.expr());
            reads.columns.push((read, member.index()));
            gained_values.push(null(&united.data_type));
            step.add(result.id, llap_aggregates::bind("max", vec![united.expr()], false, context.env)?);
            row_id.push(column(result.id, &result.data_type));
            columns.push(united);
        }
        let mut kept = reads.into_scan(view.clone());
        if let Some(wanted) = wanted {
            let pairs =
                stored.iter().zip(wanted.columns()).map(|(own, key)| equality(own.clone(), key.expr(), true));
            let conditions = pairs.collect();
            kept = build::join(JoinKind::Semi, kept, wanted, conditions);
        }

        let inputs = [(kept, stored), (gained, gained_values)].map(|(plan, values)| {
            let exprs =
                columns.iter().zip(values).map(|(column, value)| (context.column_like(column.id), value));
            build::project(plan, exprs.collect())
        });
        let sources = inputs.iter().map(|input| input.columns().iter().map(|it| it.id).collect()).collect();
        let united = Plan::new(Node::Union { columns, sources }, inputs.into());
        Ok(Some((step.into_nodes(build::pass_on(&keys)).into_iter().fold(united, build::above), row_id)))
    }
}
