//! Visiting and renaming the parts of plans and expressions.

use std::collections::HashMap;
use std::hash::BuildHasher;

use crate::{ColumnId, Expr, Join, JoinKind, Node, Op, Plan, Query, Routine, Window};

/// Visits each node, parents first.
pub fn nodes<'a>(plan: &'a Plan, visit: &mut impl FnMut(&'a Plan)) {
    visit(plan);
    plan.inputs.iter().for_each(|input| nodes(input, visit));
}

/// Visits each node, parents first.
pub fn nodes_mut(plan: &mut Plan, visit: &mut impl FnMut(&mut Node)) {
    visit(&mut plan.node);
    plan.inputs.iter_mut().for_each(|input| nodes_mut(input, visit));
}

/// Visits each node after its inputs.
pub fn rewrite(plan: &mut Plan, visit: &mut dyn FnMut(&mut Plan)) {
    plan.inputs.iter_mut().for_each(|input| rewrite(input, visit));
    visit(plan);
}

/// Visits each use of a user's function or script.
pub fn routines<'a>(query: &'a Query, visit: &mut dyn FnMut(&'a Routine)) {
    for plan in query.plans() {
        nodes(plan, &mut |plan| {
            expressions(&plan.node, &mut |expr| {
                expr.walk(&mut |part| {
                    if let Op::Routine(routine) = &part.op {
                        visit(routine);
                    }
                });
            });
            match &plan.node {
                Node::Aggregate(it) => {
                    it.calls.iter().flat_map(|(_, call)| &call.routine).for_each(|it| visit(it))
                }
                Node::Window(it) => {
                    it.calls.iter().flat_map(|(_, it)| &it.call.routine).for_each(|it| visit(it))
                }
                _ => {}
            }
        });
    }
}

/// Visits the expressions of one node.
pub fn expressions<'a>(node: &'a Node, visit: &mut dyn FnMut(&'a Expr)) {
    match node {
        Node::Values { .. } | Node::Shared { .. } | Node::Limit { .. } | Node::Union { .. } => {}
        Node::Scan(scan) => scan.filters.iter().for_each(visit),
        Node::Filter(conditions) => conditions.iter().for_each(visit),
        Node::Project(exprs) => exprs.iter().map(|(_, expr)| expr).for_each(visit),
        Node::Join(join) => {
            join.keys.iter().flat_map(|key| [&key.left, &key.right]).chain(&join.conditions).for_each(visit);
        }
        Node::Aggregate(aggregate) => {
            let args = aggregate.calls.iter().flat_map(|(_, call)| &call.args);
            aggregate.keys.iter().map(|(_, key)| key).chain(args).for_each(visit);
        }
        Node::Window(window) => {
            let order = window.order_by.iter().map(|key| &key.expr);
            let args = window.calls.iter().flat_map(|(_, call)| &call.call.args);
            window.partition_by.iter().chain(order).chain(args).for_each(visit);
        }
        Node::Generate(generate) => generate.args.iter().for_each(visit),
        Node::Sort(sort) => sort.keys.iter().map(|key| &key.expr).for_each(visit),
    }
}

pub fn expressions_mut(node: &mut Node, visit: &mut dyn FnMut(&mut Expr)) {
    match node {
        Node::Values { .. } | Node::Shared { .. } | Node::Limit { .. } | Node::Union { .. } => {}
        Node::Scan(scan) => scan.filters.iter_mut().for_each(visit),
        Node::Filter(conditions) => conditions.iter_mut().for_each(visit),
        Node::Project(exprs) => exprs.iter_mut().map(|(_, expr)| expr).for_each(visit),
        Node::Join(join) => {
            let keys = join.keys.iter_mut().flat_map(|key| [&mut key.left, &mut key.right]);
            keys.chain(&mut join.conditions).for_each(visit);
        }
        Node::Aggregate(aggregate) => {
            let args = aggregate.calls.iter_mut().flat_map(|(_, call)| &mut call.args);
            aggregate.keys.iter_mut().map(|(_, key)| key).chain(args).for_each(visit);
        }
        Node::Window(window) => window_expressions_mut(window).for_each(visit),
        Node::Generate(generate) => generate.args.iter_mut().for_each(visit),
        Node::Sort(sort) => sort.keys.iter_mut().map(|key| &mut key.expr).for_each(visit),
    }
}

pub fn window_expressions_mut(window: &mut Window) -> impl Iterator<Item = &mut Expr> {
    let order = window.order_by.iter_mut().map(|key| &mut key.expr);
    let args = window.calls.iter_mut().flat_map(|(_, call)| &mut call.call.args);
    window.partition_by.iter_mut().chain(order).chain(args)
}

/// Visits the ids that a node lists as output, rather than taking them from its inputs.
pub fn listed_columns(node: &Node, visit: &mut dyn FnMut(ColumnId)) {
    match node {
        Node::Scan(scan) => scan.columns.iter().for_each(|(column, _)| visit(column.id)),
        Node::Values { columns, .. } | Node::Union { columns, .. } => {
            columns.iter().for_each(|column| visit(column.id))
        }
        Node::Shared { columns, .. } => columns.iter().for_each(|(column, _)| visit(column.id)),
        Node::Project(exprs) => exprs.iter().for_each(|(id, _)| visit(*id)),
        Node::Join(Join { kind: JoinKind::Mark(id), .. }) => visit(*id),
        Node::Aggregate(aggregate) => {
            aggregate.keys.iter().for_each(|(id, _)| visit(*id));
            aggregate.calls.iter().for_each(|(id, _)| visit(*id));
            aggregate.grouping_sets.iter().for_each(|sets| visit(sets.id));
        }
        Node::Window(window) => window.calls.iter().for_each(|(id, _)| visit(*id)),
        Node::Generate(generate) => generate.columns.iter().for_each(|column| visit(column.id)),
        Node::Filter(_) | Node::Join(_) | Node::Sort(_) | Node::Limit { .. } => {}
    }
}

pub fn listed_columns_mut(node: &mut Node, visit: &mut dyn FnMut(&mut ColumnId)) {
    match node {
        Node::Scan(scan) => scan.columns.iter_mut().for_each(|(column, _)| visit(&mut column.id)),
        Node::Values { columns, .. } | Node::Union { columns, .. } => {
            columns.iter_mut().for_each(|column| visit(&mut column.id));
        }
        Node::Shared { columns, .. } => columns.iter_mut().for_each(|(column, _)| visit(&mut column.id)),
        Node::Project(exprs) => exprs.iter_mut().for_each(|(id, _)| visit(id)),
        Node::Join(Join { kind: JoinKind::Mark(id), .. }) => visit(id),
        Node::Aggregate(aggregate) => {
            aggregate.keys.iter_mut().for_each(|(id, _)| visit(id));
            aggregate.calls.iter_mut().for_each(|(id, _)| visit(id));
            aggregate.grouping_sets.iter_mut().for_each(|sets| visit(&mut sets.id));
        }
        Node::Window(window) => window.calls.iter_mut().for_each(|(id, _)| visit(id)),
        Node::Generate(generate) => generate.columns.iter_mut().for_each(|column| visit(&mut column.id)),
        Node::Filter(_) | Node::Join(_) | Node::Sort(_) | Node::Limit { .. } => {}
    }
}

/// Gives some columns new ids, where they are defined and where they are read.
pub fn rename_columns(plan: &mut Plan, ids: &HashMap<ColumnId, ColumnId, impl BuildHasher>) {
    rewrite(plan, &mut |plan| rename_node(&mut plan.node, ids));
}

pub fn rename_node(node: &mut Node, ids: &HashMap<ColumnId, ColumnId, impl BuildHasher>) {
    let new_id = |id| ids.get(&id).copied().unwrap_or(id);
    listed_columns_mut(node, &mut |id| *id = new_id(*id));
    rename_reads(node, &new_id);
}

/// Replaces the id of each column that a node reads from its inputs.
pub fn rename_reads(node: &mut Node, new_id: &impl Fn(ColumnId) -> ColumnId) {
    expressions_mut(node, &mut |expr| rename(expr, new_id));
    if let Node::Union { sources, .. } = node {
        sources.iter_mut().flatten().for_each(|id| *id = new_id(*id));
    }
}

/// Replaces the id of each column that it reads.
pub fn rename(expr: &mut Expr, new_id: &impl Fn(ColumnId) -> ColumnId) {
    if let Op::Column(id) = &mut expr.op {
        *id = new_id(*id);
    }
    expr.args.iter_mut().for_each(|arg| rename(arg, new_id));
}

/// Whether `expr` reads a column that passes `test`.
pub fn reads(expr: &Expr, test: &impl Fn(ColumnId) -> bool) -> bool {
    expr.as_column().is_some_and(test) || expr.args.iter().any(|arg| reads(arg, test))
}

/// The column that it reads, if that is exactly one.
pub fn only_column(expr: &Expr) -> Option<ColumnId> {
    let (mut first, mut has_other) = (None, false);
    expr.walk(&mut |part| {
        if let Some(id) = part.as_column() {
            has_other |= *first.get_or_insert(id) != id;
        }
    });
    first.filter(|_| !has_other)
}

/// Takes `expr` apart into the operands of `op`, at any depth.
pub fn split(expr: Expr, op: &Op, visit: &mut impl FnMut(Expr)) {
    if expr.op == *op {
        expr.args.into_iter().for_each(|arg| split(arg, op, visit));
    } else {
        visit(expr);
    }
}
