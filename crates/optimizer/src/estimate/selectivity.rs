//! The part of the rows for which a condition holds.

use llap_plan::{ColumnId, CompareOp, Expr, Op};

use super::column::position;
use super::{ColumnEstimate, Estimate};
use crate::expression::as_membership;

/// For a range without known bounds, or a comparison of two columns.
const RANGE_GUESS: f64 = 1.0 / 3.0;
/// For a function such as `LIKE`.
const FUNCTION_GUESS: f64 = 0.1;
/// A function that a filter compares with constants mostly sorts rows into a few kinds.
const MAX_FUNCTION_VALUES: f64 = 200.0;
/// Without statistics, too many rows are the safer error: too few would build a large table.
const MAX_GUESSED_VALUES: f64 = 10.0;

/// The columns that earlier conjuncts have restricted. Two bounds on a column are not independent.
type Narrowed = Vec<(ColumnId, ColumnEstimate)>;

impl Estimate {
    pub fn filter(&mut self, conditions: &[Expr]) {
        let mut narrowed = Narrowed::new();
        let fraction = conditions.iter().map(|condition| self.fraction(condition, &mut narrowed)).product();
        self.keep(fraction);
        for (id, restricted) in narrowed {
            if let Some(column) = self.columns.get_mut(&id) {
                let distinct = restricted.distinct.min(column.distinct);
                *column = ColumnEstimate { distinct, origin_rows: column.origin_rows, ..restricted };
            }
        }
    }

    pub fn selectivity(&self, condition: &Expr) -> f64 {
        self.fraction(condition, &mut Narrowed::new())
    }

    fn fraction(&self, condition: &Expr, narrowed: &mut Narrowed) -> f64 {
        let args = &condition.args[..];
        if let Some((subject, values)) = as_membership(condition) {
            return self.restrict(subject, narrowed, |column| {
                let at = |value| position(value, &args[args.len() - 1].data_type);
                if let (Some(first), Some(last)) = (values.first(), values.last()) {
                    (column.min, column.max) = (at(first), at(last));
                }
                let count = (values.len() as f64).min(column.distinct);
                count / column.distinct
            });
        }
        match (&condition.op, args) {
            (Op::Literal(value), _) => f64::from(u8::from(value.as_bool() == Some(true))),
            (Op::And, _) => args.iter().map(|arg| self.fraction(arg, narrowed)).product(),
            (Op::Or, _) => {
                let fails = |arg| 1.0 - self.fraction(arg, &mut narrowed.clone());
                1.0 - args.iter().map(fails).product::<f64>()
            }
            (Op::Not, [arg]) if arg.op == Op::IsNull => self.restrict(&arg.args[0], narrowed, |_| 1.0),
            (Op::Not, [arg]) => (1.0 - self.selectivity(arg)).max(0.01),
            (Op::IsNull, [arg]) => self.of(arg).null_fraction.max(0.001),
            (Op::Compare(op), [subject, bound]) if bound.as_literal().is_some() => {
                let at = self.of(bound).min;
                self.restrict(subject, narrowed, |column| compare_with_constant(column, *op, at))
            }
            (Op::Compare(op), [left, right]) => {
                let (left, right) = (self.of(left), self.of(right));
                let equal = 1.0 / left.distinct.max(right.distinct);
                match op {
                    CompareOp::Eq | CompareOp::NullSafeEq => equal,
                    CompareOp::NotEq => (1.0 - equal).max(0.5),
                    _ => RANGE_GUESS,
                }
            }
            (Op::Call(_) | Op::Routine(_), _) => FUNCTION_GUESS,
            _ => 0.5,
        }
    }

    /// `restrict` gives the part of the subject's values that pass. NULL never does.
    fn restrict(
        &self,
        subject: &Expr,
        narrowed: &mut Narrowed,
        restrict: impl FnOnce(&mut ColumnEstimate) -> f64,
    ) -> f64 {
        let inner =
            if subject.op == Op::Cast && !subject.data_type.is_text() { &subject.args[0] } else { subject };
        let known = inner.as_column().and_then(|id| narrowed.iter().position(|(own, _)| *own == id));
        let mut column = known.map_or_else(|| self.of(inner), |at| narrowed[at].1);
        if matches!(inner.op, Op::Call(_)) {
            column.distinct = column.distinct.min(MAX_FUNCTION_VALUES);
        }
        if !column.is_measured {
            column.distinct = column.distinct.min(MAX_GUESSED_VALUES);
        }
        let of_values = restrict(&mut column).clamp(0.0, 1.0);
        let of_rows = of_values * (1.0 - column.null_fraction);
        column.distinct = (column.distinct * of_values).max(1.0);
        column.domain = (column.domain * of_values).max(1.0);
        column.null_fraction = 0.0;
        match known {
            Some(at) => narrowed[at].1 = column,
            None => narrowed.extend(inner.as_column().map(|id| (id, column))),
        }
        of_rows
    }
}

fn compare_with_constant(column: &mut ColumnEstimate, op: CompareOp, constant: f64) -> f64 {
    let one_value = 1.0 / column.distinct;
    let step = (column.max - column.min) / (column.domain - 1.0).max(1.0);
    let (min, max) = match op {
        CompareOp::Eq | CompareOp::NullSafeEq => return one_value,
        CompareOp::NotEq => return (1.0 - one_value).max(0.1),
        _ if !(step + constant).is_finite() => return RANGE_GUESS,
        CompareOp::Lt => (column.min, column.max.min(constant - step)),
        CompareOp::LtEq => (column.min, column.max.min(constant)),
        CompareOp::Gt => (column.min.max(constant + step), column.max),
        CompareOp::GtEq => (column.min.max(constant), column.max),
    };
    let fraction = if step > 0.0 { (max - min + step) / (column.max - column.min + step) } else { 1.0 };
    (column.min, column.max) = (min, max.max(min));
    // The bounds may be stale, so a range beyond them is not taken to be empty.
    fraction.max(one_value)
}
