//! What a list of conditions proves about the rows that pass them all. Each answer errs towards no.

use llap_core::{Layout, Value};
use llap_plan::{ColumnId, CompareOp, Expr, Op};

use crate::expression::as_membership;

pub struct Facts<'a> {
    conditions: &'a [Expr],
    /// Each column that must equal another, with the one that stands for all such.
    classes: Vec<(ColumnId, ColumnId)>,
}

impl<'a> Facts<'a> {
    pub fn new(conditions: &'a [Expr]) -> Self {
        let mut facts = Self { conditions, classes: Vec::new() };
        for (a, b) in conditions.iter().filter_map(interchangeable) {
            let (kept, merged) = (facts.class(a).unwrap_or(a), facts.class(b).unwrap_or(b));
            facts.classes.iter_mut().filter(|(_, class)| *class == merged).for_each(|(_, it)| *it = kept);
            facts.classes.extend([(a, kept), (b, kept)]);
        }
        facts
    }

    fn class(&self, id: ColumnId) -> Option<ColumnId> {
        self.classes.iter().find(|(member, _)| *member == id).map(|(_, class)| *class)
    }

    /// Whether both have the same value in each row.
    pub fn are_same(&self, a: &Expr, b: &Expr) -> bool {
        match (&a.op, &b.op) {
            _ if a.data_type != b.data_type => false,
            (Op::Column(a), Op::Column(b)) => {
                a == b || self.class(*a).is_some_and(|it| Some(it) == self.class(*b))
            }
            (Op::Literal(_), _) => a == b,
            (Op::Compare(op), Op::Compare(other))
                if op.flipped() == *other
                    && self.are_same(&a.args[0], &b.args[1])
                    && self.are_same(&a.args[1], &b.args[0]) =>
            {
                true
            }
            (op, other) => op == other && self.are_all_same(&a.args, &b.args),
        }
    }

    pub fn are_all_same(&self, a: &[Expr], b: &[Expr]) -> bool {
        a.len() == b.len() && a.iter().zip(b).all(|(a, b)| self.are_same(a, b))
    }

    /// Whether `goal` is true of each row.
    pub fn imply(&self, goal: &Expr) -> bool {
        interchangeable(goal).is_some_and(|(a, b)| self.class(a).is_some_and(|it| Some(it) == self.class(b)))
            || self.conditions.iter().any(|condition| self.follows(condition, goal))
            || goal.op == Op::Or && goal.args.iter().any(|term| self.imply(term))
            || goal.op == Op::And && goal.args.iter().all(|term| self.imply(term))
    }

    /// Whether `expr` has one value in all rows.
    pub fn fix(&self, expr: &Expr) -> bool {
        let mut memberships = self.conditions.iter().filter_map(as_membership);
        memberships.any(|(subject, values)| values.len() == 1 && self.are_same(subject, expr))
    }

    fn follows(&self, known: &Expr, goal: &Expr) -> bool {
        match (&known.op, &goal.op) {
            _ if self.are_same(known, goal) => true,
            (Op::Or, _) => known.args.iter().all(|term| self.follows(term, goal)),
            (_, Op::And) => goal.args.iter().all(|term| self.follows(known, term)),
            (_, Op::Or) => goal.args.iter().any(|term| self.follows(known, term)),
            (Op::And, _) => known.args.iter().any(|term| self.follows(term, goal)),
            (Op::Compare(CompareOp::NullSafeEq), _) => false,
            (Op::Compare(_) | Op::InList(_), Op::Not) if goal.args[0].op == Op::IsNull => {
                known.args.iter().any(|arg| self.are_same(arg, &goal.args[0].args[0]))
            }
            _ => self.narrows(known, goal).unwrap_or(false),
        }
    }

    /// Whether both test one subject against constants, and `goal` allows each value that `known` does.
    fn narrows(&self, known: &Expr, goal: &Expr) -> Option<bool> {
        use CompareOp::{Gt, GtEq, Lt, LtEq, NotEq};
        let subject = known.args.first().filter(|subject| subject.data_type.layout() != Layout::Nested)?;
        if !self.are_same(subject, goal.args.first()?) {
            return None;
        }
        if let Some((_, values)) = as_membership(known) {
            return Some(values.iter().all(|value| value.is_null() || allows(goal, value) == Some(true)));
        }
        let ((op, bound), (goal_op, goal_bound)) = (as_bound(known)?, as_bound(goal)?);
        Some(match (op, goal_op) {
            (Gt, Gt | GtEq | NotEq) | (GtEq, GtEq) => bound >= goal_bound,
            (GtEq, Gt | NotEq) => bound > goal_bound,
            (Lt, Lt | LtEq | NotEq) | (LtEq, LtEq) => bound <= goal_bound,
            (LtEq, Lt | NotEq) => bound < goal_bound,
            _ => false,
        })
    }
}

/// The columns of an equality, if one can stand for the other. 0.0 equals -0.0, and cannot.
fn interchangeable(condition: &Expr) -> Option<(ColumnId, ColumnId)> {
    let (Op::Compare(CompareOp::Eq), [a, b]) = (&condition.op, &condition.args[..]) else { return None };
    let is_exact =
        a.data_type == b.data_type && !matches!(a.data_type.layout(), Layout::Double | Layout::Nested);
    a.as_column().zip(b.as_column()).filter(|_| is_exact)
}

/// Whether a test against constants passes this value.
fn allows(test: &Expr, value: &Value) -> Option<bool> {
    if !is_ordinary(value) {
        return None;
    }
    if let Some((_, values)) = as_membership(test) {
        return Some(values.binary_search(value).is_ok());
    }
    let (op, bound) = as_bound(test)?;
    match op {
        CompareOp::NotEq => Some(value != bound),
        CompareOp::Lt => Some(value < bound),
        CompareOp::LtEq => Some(value <= bound),
        CompareOp::Gt => Some(value > bound),
        CompareOp::GtEq => Some(value >= bound),
        CompareOp::Eq | CompareOp::NullSafeEq => None,
    }
}

fn as_bound(test: &Expr) -> Option<(CompareOp, &Value)> {
    let (Op::Compare(op), [_, bound]) = (&test.op, &test.args[..]) else { return None };
    Some((*op, bound.as_literal().filter(|bound| is_ordinary(bound))?))
}

/// Whether `Value` orders it as a comparison does.
fn is_ordinary(value: &Value) -> bool {
    !value.is_null() && !matches!(value, Value::Double(number) if number.is_nan())
}
