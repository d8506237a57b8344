//! Join filters for the scans of earlier stages.
//!
//! ```text
//! Stage 1: returns, hashed               Stage 1: returns, hashed
//! Stage 2: sales, hashed          =>     Stage 2: the keys of stage 1
//! Stage 3: Join of 2 and 1               Stage 3: Semi join of sales and all of stage 2, hashed
//!                                        Stage 4: Join of 3 and 1
//! ```
//!
//! The executor makes a semi join's keys into a filter, which prunes partitions and travels into scans. So
//! a stage gets the filters that one daemon would have pushed into it, by the same routes.
//!
//! Holds back where the join is not expected to drop rows, where the keys would outnumber the rows that
//! they filter, and where they could differ from those that the join will see. A stage that computes a
//! shared plan is never filtered, since its other readers need all of it.

use llap_core::Layout;
use llap_functions::is_deterministic;
use llap_plan::{Column, ColumnId, Expr, Join, JoinKey, JoinKind, Node, Plan, build};

use super::repeatable::is_repeatable;
use super::{Placed, Planner, Spread, input_with, whole};
use crate::stage::{Input, Source};

/// A scan is filtered only by keys that are this many times fewer than its rows.
const LEAST_RATIO: f64 = 3.0;
/// A join that keeps more of its left rows than this is not worth waiting for.
const MOST_KEPT: f64 = 0.8;

/// Keeps the rows of a stage whose `column` is among the `key`s of a plan.
pub(super) struct Filter {
    column: Expr,
    keys: Plan,
    key: Expr,
}

/// A column of a stage's rows that comes straight from a table.
struct Target {
    stage: usize,
    column: Column,
    scanned_rows: f64,
}

impl Planner<'_> {
    /// `sides` are the inputs of `plan`, as its own stage reads them.
    pub(super) fn filter_earlier_stages(&mut self, plan: &Plan, join: &Join, sides: [&Placed; 2]) {
        use JoinKind::{Anti, Full, Inner, Left, Mark, Right, RightAnti, RightSemi, Semi, Single};
        let [left_rows, right_rows] = sides.map(|side| side.plan.estimated_rows);
        let filters_left = match join.kind {
            Inner | Semi if plan.estimated_rows <= MOST_KEPT * left_rows => true,
            Right | RightSemi | RightAnti => true,
            Left | Anti | Mark(_) | Single if left_rows * LEAST_RATIO < right_rows => false,
            Inner | Semi | Left | Anti | Mark(_) | Single | Full => return,
        };
        let (source, filtered) = (sides[usize::from(filters_left)], sides[usize::from(!filters_left)]);
        if !self.limits.filters_stages {
            return;
        }
        for JoinKey { left, right, null_safe } in &join.keys {
            let (key, other) = if filters_left { (right, left) } else { (left, right) };
            let is_filterable = !null_safe && key.data_type.layout() == Layout::Long;
            let Some(column) = other.as_column().filter(|_| is_filterable) else { continue };
            let Some((source, key)) = self.at_hand(source, key) else { continue };
            let mut targets = Vec::new();
            self.trace(&filtered.plan, column, &mut targets);
            targets.retain(|target| {
                let copies = f64::from(self.stages[target.stage].rows.spread.tasks());
                source.plan.estimated_rows * copies.max(LEAST_RATIO) < target.scanned_rows
            });
            if targets.is_empty() {
                continue;
            }
            let (keys, key) = self.keys_of(source, key);
            for Target { stage, column, .. } in targets {
                let filter = Filter { column: column.expr(), keys: keys.clone(), key: key.clone() };
                self.stages[stage].filters.push(filter);
            }
        }
    }

    /// Rows that have all the values of `key` in `side`, and the key over them. To compute divided rows
    /// twice would cost more than their keys can save, so these are an earlier stage's.
    fn at_hand(&self, side: &Placed, key: &Expr) -> Option<(Placed, Expr)> {
        if side.spread == Spread::Whole {
            let is_same_twice = is_repeatable(&side.plan) && is_deterministic(key);
            return is_same_twice.then(|| (whole(side.plan.clone()), key.clone()));
        }
        let (mut plan, mut id) = (&side.plan, key.as_column()?);
        loop {
            let defined = |exprs: &[(ColumnId, Expr)]| exprs.iter().find(|it| it.0 == id)?.1.as_column();
            (plan, id) = match &plan.node {
                Node::Scan(_) => break,
                Node::Project(exprs) => (&plan.inputs[0], defined(exprs)?),
                Node::Aggregate(aggregate) => (&plan.inputs[0], defined(&aggregate.keys)?),
                Node::Filter(_) | Node::Window(_) | Node::Join(_) => {
                    (&plan.inputs[input_with(plan, id)?], id)
                }
                _ => return None,
            };
        }
        let spread =
            if self.input_of(plan)?.is_whole { Spread::Whole } else { Spread::anyhow(side.spread.tasks()) };
        Some((Placed { plan: plan.clone(), spread }, Column { id, data_type: key.data_type.clone() }.expr()))
    }

    /// A plan that gives any task all values of the key, and the key over that plan.
    fn keys_of(&mut self, Placed { plan, spread }: Placed, key: Expr) -> (Plan, Expr) {
        if spread == Spread::Whole {
            return (plan, key);
        }
        let column = Column { id: self.new_column("key"), data_type: key.data_type.clone() };
        let plan = build::aggregate(plan, vec![(column.id, key)], Vec::new());
        self.needed.push(column.id);
        (self.gather(Placed { plan, spread }), column.expr())
    }

    fn input_of(&self, plan: &Plan) -> Option<Input> {
        let Node::Scan(scan) = &plan.node else { return None };
        if let Source::Exchange(input) = self.sources.get(&scan.table.id)? { Some(*input) } else { None }
    }

    /// Follows a column down as far as rows may be dropped by it. Adds the earlier stages in which it comes
    /// from a table, and gives the rows that it comes from in the stage of `plan`.
    fn trace(&self, plan: &Plan, column: ColumnId, targets: &mut Vec<Target>) -> f64 {
        let mut below = |input: usize, column: Option<ColumnId>| {
            column.map_or(0.0, |column| self.trace(&plan.inputs[input], column, targets))
        };
        let defined = |exprs: &[(ColumnId, Expr)]| exprs.iter().find(|(id, _)| *id == column)?.1.as_column();
        match &plan.node {
            Node::Scan(scan) => {
                match self.input_of(plan).map(|input| (input.stage, &self.stages[input.stage])) {
                    None => plan.estimated_rows,
                    Some((stage, draft)) => {
                        let own = scan.columns.iter().find(|(own, _)| own.id == column && !draft.is_shared);
                        let Some((own, _)) = own else { return 0.0 };
                        let scanned_rows = self.trace(&draft.rows.plan, column, targets);
                        targets.push(Target { stage, column: own.clone(), scanned_rows });
                        0.0
                    }
                }
            }
            Node::Values { .. } | Node::Shared { .. } | Node::Limit { .. } => 0.0,
            Node::Filter(_) => below(0, Some(column)),
            Node::Sort(sort) => below(0, sort.limit.is_none().then_some(column)),
            Node::Generate(_) => below(0, input_with(plan, column).map(|_| column)),
            Node::Project(exprs) => below(0, defined(exprs)),
            Node::Aggregate(it) => below(0, defined(&it.keys).filter(|_| it.grouping_sets.is_none())),
            Node::Window(it) => {
                below(0, it.partition_by.iter().find_map(|it| it.as_column().filter(|id| *id == column)))
            }
            Node::Union { columns, sources } => {
                let place = columns.iter().position(|known| known.id == column);
                sources.iter().enumerate().map(|(input, ids)| below(input, place.map(|it| ids[it]))).sum()
            }
            Node::Join(join) => {
                use JoinKind::{Full, Inner, Right, RightAnti, RightSemi};
                let Some(side) = input_with(plan, column) else { return 0.0 };
                // Dropping the rows of a side that is padded with NULLs would only pad more.
                let may_drop = match side {
                    0 => !matches!(join.kind, Right | Full),
                    _ => matches!(join.kind, Inner | Right | RightSemi | RightAnti),
                };
                // A row whose key fails the filter can only match rows that fail it too.
                let pairs = join.keys.iter().map(|key| [key.left.as_column(), key.right.as_column()]);
                let twins =
                    pairs.filter(|pair| pair[side] == Some(column)).map(|pair| (1 - side, pair[1 - side]));
                let routes = twins.chain([(side, Some(column))]).filter(|_| may_drop);
                routes.map(|(input, column)| below(input, column)).sum()
            }
        }
    }
}

impl Filter {
    pub(super) fn apply(self, rows: Plan) -> Plan {
        let keys = vec![JoinKey { left: self.column, right: self.key, null_safe: false }];
        Plan {
            node: Node::Join(Join { kind: JoinKind::Semi, keys, conditions: Vec::new() }),
            estimated_rows: rows.estimated_rows,
            inputs: vec![rows, self.keys],
        }
    }
}
