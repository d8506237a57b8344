//! `GROUP BY`, aggregates and grouping sets.
//!
//! Expressions after grouping are first bound over the input's columns. Then each part of them that
//! equals a key becomes that key's column, and an input column that is left over is an error.

use std::collections::HashMap;
use std::ops::Range;

use llap_core::{Code, DataType, Error, Result, Value};
use llap_parser::ast;
use llap_plan::{
    Aggregate, AggregateCall, Column, ColumnId, Expr, GroupingSets, Node, Op, Plan, build, walk,
};

use crate::binder::Binder;
use crate::block::{Aliases, Block, Stage};
use crate::errors;
use crate::scope::Scope;
use crate::subquery::Subquery;

/// `GROUPING__ID` has a bit for each key.
const MAX_KEYS_OF_SETS: usize = 63;
const MAX_SETS: usize = 4096;

#[derive(Default)]
pub struct Grouping {
    keys: Vec<(Column, Expr)>,
    calls: Vec<(ColumnId, AggregateCall)>,
    sets: Option<GroupingSets>,
    /// The ids of the columns of the `FROM` clause.
    pub input_ids: Range<u32>,
    /// Whether the query groups at all. It is known once the select list is bound.
    pub is_active: bool,
}

impl Block<'_> {
    pub fn group_by(&mut self, group_by: &ast::GroupBy, items: &[ast::SelectItem]) -> Result<()> {
        let has_sets = group_by.grouping != ast::Grouping::Plain;
        let mut positions = Vec::with_capacity(group_by.keys.len());
        for key in &group_by.keys {
            let key = self.group_key(key, items)?;
            positions.push(self.grouping.position(&key).unwrap_or_else(|| {
                let column = match key.as_column() {
                    Some(id) if !has_sets && self.grouping.input_ids.contains(&id.0) => {
                        Column { id, data_type: key.data_type.clone() }
                    }
                    _ => self.binder.column_for(&key),
                };
                self.grouping.keys.push((column, key));
                self.grouping.keys.len() - 1
            }));
        }
        if has_sets {
            let sets = self.grouping_sets(&group_by.grouping, &positions, items)?;
            let id = self.binder.column("grouping__id", DataType::BigInt).id;
            self.grouping.sets = Some(GroupingSets { sets, id });
        }
        self.grouping.is_active = true;
        Ok(())
    }

    fn group_key(&mut self, key: &ast::Expr, items: &[ast::SelectItem]) -> Result<Expr> {
        let position = crate::order::position(key).filter(|_| self.binder.options.group_by_position);
        let Some(position) = position else { return self.expr_at(Stage::Rows, key) };
        let until = usize::try_from(position).ok().and_then(|position| items.get(..position));
        match until {
            Some(until) if until.iter().any(|item| matches!(item, ast::SelectItem::Star(_))) => {
                Err(Error::unsupported("A GROUP BY position at or after a star"))
            }
            Some([.., ast::SelectItem::Expr { expr, .. }]) => self.expr_at(Stage::Rows, expr),
            _ => Err(errors::invalid_position("Group By", position, items.len())),
        }
    }

    /// `positions` has the place among the distinct keys of each key as it was written.
    fn grouping_sets(
        &mut self,
        grouping: &ast::Grouping,
        positions: &[usize],
        items: &[ast::SelectItem],
    ) -> Result<Vec<u64>> {
        let count = match grouping {
            ast::Grouping::Cube => 1_usize.checked_shl(positions.len() as u32).unwrap_or(usize::MAX),
            ast::Grouping::Sets(sets) => sets.len(),
            ast::Grouping::Plain | ast::Grouping::Rollup => positions.len() + 1,
        };
        let width = self.grouping.keys.len();
        if width > MAX_KEYS_OF_SETS || count > MAX_SETS {
            let message = format!("GROUP BY allows {MAX_SETS} grouping sets over {MAX_KEYS_OF_SETS} keys");
            return Err(Error::new(Code::LimitExceeded, message));
        }
        let keep = |set: u64, position: &usize| set & !(1 << (width - 1 - position));
        let nothing = (1 << width) - 1;
        match grouping {
            ast::Grouping::Plain | ast::Grouping::Rollup => {
                Ok((0..count).rev().map(|kept| positions[..kept].iter().fold(nothing, keep)).collect())
            }
            ast::Grouping::Cube => {
                let set = |left_out: usize| {
                    let kept = positions.iter().rev().enumerate().filter(|(bit, _)| left_out >> bit & 1 == 0);
                    kept.map(|(_, position)| position).fold(nothing, keep)
                };
                Ok((0..count).map(set).collect())
            }
            ast::Grouping::Sets(sets) => {
                let mut add = |set, key| {
                    let key = self.group_key(key, items)?;
                    let position = self.grouping.position(&key).ok_or_else(|| {
                        Error::new(Code::NotInGroupBy, "Grouping sets expression is not in GROUP BY key")
                    })?;
                    Ok(keep(set, &position))
                };
                sets.iter().map(|set| set.iter().try_fold(nothing, &mut add)).collect()
            }
        }
    }

    pub fn aggregate(&mut self, function: &ast::Function) -> Result<Expr> {
        let name = function.name.as_str();
        if self.stage < Stage::Groups {
            return Err(errors::misplaced_aggregate(name));
        }
        if function.ignore_nulls {
            return Err(Error::semantic(format!("IGNORE NULLS does not apply to the function {name}")));
        }
        let call = self.at(Stage::Rows, Aliases::default(), |block| block.aggregate_call(function))?;
        let start = self.grouping.input_ids.start;
        let reads = |is_outer| call.args.iter().any(|arg| walk::reads(arg, &|id| (id.0 < start) == is_outer));
        if self.binder.outer.is_some() && reads(true) && !reads(false) {
            return Err(Error::unsupported(format!("{name} over the columns of an outer query alone")));
        }
        let (data_type, marked) = (call.data_type.clone(), crate::routine::result_of(&call));
        let known = self.grouping.calls.iter().find(|(_, known)| *known == call).map(|(id, _)| *id);
        let id = known.unwrap_or_else(|| {
            let id = self.binder.column(name, data_type.clone()).id;
            self.grouping.calls.push((id, call));
            id
        });
        Ok(marked(Column { id, data_type }.expr()))
    }

    /// The call of an aggregate or a window function, apart from its window.
    pub fn aggregate_call(&mut self, function: &ast::Function) -> Result<AggregateCall> {
        let (name, env) = (function.name.as_str(), self.binder.env);
        let counts_rows = name == "count" && !function.distinct && function.args == [ast::Expr::Star(None)];
        let args = if counts_rows { Vec::new() } else { self.args(&function.args)? };
        if let Some(found) = self.binder.user_function(name)? {
            return self.binder.routine_aggregate(&found, function, args);
        }
        match &function.within_group[..] {
            [] => llap_aggregates::window::bind(name, args, function.distinct, env),
            _ if function.distinct => Err(Error::unsupported("DISTINCT with WITHIN GROUP")),
            order => llap_aggregates::bind_within_group(name, args, self.plain_sort_keys(order)?, env),
        }
    }

    pub fn grouping_id(&self, name: &str) -> Result<Expr> {
        let sets = self.grouping.sets.as_ref().filter(|_| self.stage >= Stage::Groups);
        let sets = sets.ok_or_else(|| errors::not_in_group_by(name))?;
        Ok(Column { id: sets.id, data_type: DataType::BigInt }.expr())
    }

    /// `grouping(a, b)` has a bit for each argument, the first highest: 1 where it is left out.
    pub fn grouping_function(&mut self, args: &[ast::Expr]) -> Result<Expr> {
        if self.stage < Stage::Groups || args.is_empty() || args.len() > MAX_KEYS_OF_SETS {
            return Err(Error::semantic("grouping takes keys of GROUP BY, and stands only after grouping"));
        }
        let binder = self.binder;
        let mut result = None;
        for arg in args {
            let key = self.at(Stage::Rows, Aliases::default(), |block| block.expr(arg))?;
            let position = self.grouping.position(&key).ok_or_else(|| {
                Error::new(Code::NotInGroupBy, "Expression in GROUPING function not present in GROUP BY")
            })?;
            if self.grouping.sets.is_none() {
                continue;
            }
            let shift = Value::Long((self.grouping.keys.len() - 1 - position) as i64);
            let shifted = vec![self.grouping_id("grouping")?, Expr::literal(shift, DataType::Int)];
            let bit = binder.call("&", vec![binder.call("shiftright", shifted)?, build::bigint(1)])?;
            result = Some(match result {
                Some(higher) => {
                    binder.call("+", vec![binder.call("*", vec![higher, build::bigint(2)])?, bit])?
                }
                None => bit,
            });
        }
        Ok(result.unwrap_or_else(|| build::bigint(0)))
    }
}

impl Grouping {
    pub fn has_calls(&self) -> bool {
        !self.calls.is_empty()
    }

    fn position(&self, expr: &Expr) -> Option<usize> {
        self.keys.iter().position(|(_, key)| key == expr)
    }

    /// Rewrites an expression over the input to one over the groups.
    pub fn apply(&self, expr: &mut Expr, input: &Scope) -> Result<()> {
        if !self.is_active {
            return Ok(());
        }
        // A constant stays one: a function may need it to be.
        if !matches!(expr.op, Op::Literal(_))
            && let Some(position) = self.position(expr)
        {
            *expr = self.keys[position].0.expr();
            return Ok(());
        }
        if let Some(id) = expr.as_column().filter(|id| self.input_ids.contains(&id.0)) {
            let named = input.iter().find(|named| named.column.id == id);
            return Err(errors::not_in_group_by(named.map_or("", |named| &named.name)));
        }
        if matches!(expr.op, Op::And | Op::Or) {
            self.apply_to_terms(&expr.op, &mut expr.args);
        }
        expr.args.iter_mut().try_for_each(|arg| self.apply(arg, input))
    }

    /// Finds the keys among the `terms` of an `AND` or an `OR`, which takes in those of its own kind:
    /// the key `x BETWEEN 1 AND 2` is two terms of `x BETWEEN 1 AND 2 AND y`.
    pub fn apply_to_terms(&self, op: &Op, terms: &mut Vec<Expr>) {
        for (column, key) in self.keys.iter().filter(|(_, key)| key.op == *op && !key.args.is_empty()) {
            while let Some(start) = terms.windows(key.args.len()).position(|run| run == key.args) {
                terms.splice(start..start + key.args.len(), [column.expr()]);
            }
        }
    }

    pub fn apply_to_subqueries(&self, subqueries: &mut [Subquery], input: &Scope) -> Result<()> {
        let mut result = Ok(());
        for subquery in subqueries.iter_mut().filter(|_| self.is_active) {
            subquery.each_outer_expr(&mut |expr| {
                if result.is_ok() && walk::reads(expr, &|id| self.input_ids.contains(&id.0)) {
                    result = self.apply(expr, input);
                }
            });
        }
        result
    }

    /// Takes out the node that does the grouping.
    pub fn take_node(&mut self) -> Node {
        Node::Aggregate(Aggregate {
            keys: self.keys.iter().map(|(column, key)| (column.id, key.clone())).collect(),
            calls: std::mem::take(&mut self.calls),
            grouping_sets: self.sets.clone(),
        })
    }
}

/// Whether `plan` aggregates all its input into one row.
pub fn is_total(plan: &Plan) -> bool {
    matches!(&plan.node, Node::Aggregate(aggregate) if aggregate.keys.is_empty() && aggregate.grouping_sets.is_none())
}

/// Whether `plan` aggregates by a grouping set without keys, which gives a row even for no input.
pub fn has_empty_set(plan: &Plan) -> bool {
    let Node::Aggregate(Aggregate { keys, grouping_sets: Some(sets), .. }) = &plan.node else { return false };
    sets.sets.contains(&empty_set(keys.len()))
}

fn empty_set(keys: usize) -> u64 {
    u64::MAX.checked_shr(u64::BITS.saturating_sub(keys as u32)).unwrap_or(0)
}

impl Binder<'_> {
    /// A union of an aggregation by its other sets, and of one without keys for each empty set.
    pub fn split_off_empty_sets(self, plan: Plan) -> Plan {
        let Node::Aggregate(Aggregate { keys, grouping_sets: Some(GroupingSets { sets, .. }), .. }) =
            &plan.node
        else {
            return plan;
        };
        let (empty, others): (Vec<u64>, Vec<u64>) =
            sets.iter().partition(|set| **set == empty_set(keys.len()));
        let (mut inputs, mut sources) = (Vec::new(), Vec::new());
        for sets in empty.chunks(1).chain([&others[..]]).filter(|sets| !sets.is_empty()) {
            let mut branch = self.copy_of(&plan);
            let columns = branch.columns();
            if let Node::Aggregate(aggregate) = &mut branch.node {
                aggregate.grouping_sets.iter_mut().for_each(|all| all.sets = sets.to_vec());
                if let Some(all) = aggregate.grouping_sets.take_if(|_| sets != others) {
                    let null = |(id, key): (ColumnId, Expr)| (id, Expr::literal(Value::Null, key.data_type));
                    let constants = aggregate
                        .keys
                        .drain(..)
                        .map(null)
                        .chain([(all.id, build::bigint(sets[0] as i64))])
                        .collect();
                    branch = build::extend(branch, constants);
                }
            }
            sources.push(columns.iter().map(|column| column.id).collect());
            inputs.push(branch);
        }
        Plan::new(Node::Union { columns: plan.columns(), sources }, inputs)
    }

    /// The same plan with new ids for the columns that it defines.
    fn copy_of(self, plan: &Plan) -> Plan {
        let (mut copy, mut ids) = (plan.clone(), HashMap::new());
        walk::nodes(plan, &mut |part| {
            for column in part.columns() {
                ids.entry(column.id).or_insert_with(|| self.column_like(&column).id);
            }
        });
        walk::rename_columns(&mut copy, &ids);
        copy
    }
}
