//! Which of an operator's keys to hash its rows by.
//!
//! Any of them brings equal rows together. One with many values spreads the rows as well as all would, is
//! quicker to hash, and more often suits the next operator too, which then needs no exchange.

use llap_plan::{ColumnId, Expr, JoinKind, Node, Op, Plan};

use super::{Planner, input_with, is_hashable};

/// With so many values for each daemon, their shares differ by a few percent.
const VALUES_A_DAEMON: f64 = 1000.0;
/// All NULLs go to one task, so they may be at most this part of its share.
const MOST_NULLS: f64 = 0.2;

impl Planner<'_> {
    /// Places among `keys`, which are over the plan as the optimizer gave it.
    pub(super) fn keys_to_hash<'e>(&self, plan: &Plan, keys: impl Iterator<Item = &'e Expr>) -> Vec<usize> {
        let mut hashable: Vec<_> = keys.enumerate().filter(|(_, key)| is_hashable(key)).collect();
        let is_enough = |(_, key): &(usize, &Expr)| {
            let values = key.as_column().and_then(|column| self.values_of(plan, column));
            values.is_some_and(|values| values >= VALUES_A_DAEMON * f64::from(self.daemons))
        };
        if hashable.len() > 1
            && let Some(key) = hashable.iter().copied().find(is_enough)
        {
            hashable = vec![key];
        }
        hashable.into_iter().map(|(place, _)| place).collect()
    }

    /// About how many values a column has, if that is known and few of its rows are NULL.
    fn values_of(&self, plan: &Plan, column: ColumnId) -> Option<f64> {
        let defined = |exprs: &[(ColumnId, Expr)]| exprs.iter().find(|(id, _)| *id == column)?.1.as_column();
        let keeps_values = |condition: &Expr| condition.op == Op::Not && condition.args[0].op == Op::IsNull;
        let is_tested =
            |all: &[Expr]| all.iter().any(|it| !keeps_values(it) && it.columns().contains(&column));
        let values = match &plan.node {
            Node::Scan(scan) if !is_tested(&scan.filters) => {
                let (_, index) = scan.columns.iter().find(|(own, _)| own.id == column)?;
                let table = (self.facts.statistics)(&scan.table)?;
                let of_column = table.columns.get(*index)?;
                let most_nulls = MOST_NULLS * table.rows as f64 / f64::from(self.daemons);
                of_column.distinct.filter(|_| of_column.nulls.is_some_and(|it| it as f64 <= most_nulls))?
                    as f64
            }
            Node::Shared { index, columns } => {
                let (_, source) = columns.iter().find(|(own, _)| own.id == column)?;
                self.values_of(&self.query.shared[*index], *source)?
            }
            Node::Filter(conditions) if !is_tested(conditions) => self.values_of(&plan.inputs[0], column)?,
            Node::Window(_) | Node::Sort(_) => self.values_of(&plan.inputs[0], column)?,
            Node::Project(exprs) => self.values_of(&plan.inputs[0], defined(exprs)?)?,
            Node::Aggregate(aggregate) => self.values_of(&plan.inputs[0], defined(&aggregate.keys)?)?,
            Node::Join(join) => {
                let side = input_with(plan, column)?;
                let may_be_padded = match join.kind {
                    JoinKind::Left | JoinKind::Single => side == 1,
                    JoinKind::Right => side == 0,
                    kind => kind == JoinKind::Full,
                };
                let is_key =
                    join.keys.iter().any(|key| [&key.left, &key.right][side].as_column() == Some(column));
                let most = if is_key { plan.inputs[1 - side].estimated_rows } else { f64::MAX };
                self.values_of(&plan.inputs[side], column).filter(|_| !may_be_padded)?.min(most)
            }
            _ => return None,
        };
        Some(values.min(plan.estimated_rows))
    }
}
