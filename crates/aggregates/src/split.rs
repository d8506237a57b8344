//! Splits an aggregate into partial results that can be aggregated again, for aggregation below
//! joins, rollups and `DISTINCT`.
//!
//! ```text
//! avg(x)  =  sum(sum(x)) / $sum0(count(x))
//! ```
//!
//! A partial sum that overflowed would be NULL, and the next sum would skip it. So a decimal is
//! split only if its sum has all ten spare digits, which no part of under 10^10 rows can use up.

use llap_core::{DataType, Error, Result};
use llap_plan::{AggregateCall, ArithmeticOp, Expr, Op};

use crate::function::{Kind, SUM_DIGITS, kind, plain_call, sum_type};

/// The calls from whose results [`remerge`] and [`combine`] compute `call`, if there are any.
pub fn partials(call: &AggregateCall) -> Option<Vec<AggregateCall>> {
    if call.distinct {
        return None;
    }
    let count = || plain_call(Kind::Count, call.args.clone(), DataType::BigInt);
    let sum = |arg: Expr, data_type| plain_call(Kind::Sum { starts_at_zero: false }, vec![arg], data_type);
    let may_overflow = || match call.args[0].data_type {
        DataType::Decimal(precision, _) => precision + SUM_DIGITS > DataType::MAX_PRECISION,
        _ => false,
    };
    match kind(&call.function)? {
        Kind::Sum { .. } | Kind::Average if may_overflow() => None,
        Kind::Count | Kind::Sum { .. } | Kind::Extreme { .. } => Some(vec![call.clone()]),
        Kind::Average => {
            let arg = call.args[0].clone();
            // The total behind an average does not wrap.
            let total = match &arg.data_type {
                DataType::BigInt => DataType::Decimal(DataType::MAX_PRECISION, 0),
                other => sum_type(other),
            };
            Some(vec![sum(arg, total), count()])
        }
        _ => None,
    }
}

/// The call that aggregates `column`, which holds results of `partial`, and keeps their type.
pub fn remerge(partial: &AggregateCall, column: Expr) -> AggregateCall {
    let data_type = partial.data_type.clone();
    match kind(&partial.function) {
        Some(Kind::Count) => plain_call(Kind::Sum { starts_at_zero: true }, vec![column], data_type),
        _ => AggregateCall {
            function: partial.function.clone(),
            args: vec![column],
            distinct: false,
            routine: None,
            data_type,
        },
    }
}

/// The value of `call`, from its [`partials`] over all rows.
pub fn combine(call: &AggregateCall, merged: Vec<Expr>) -> Result<Expr> {
    let mut merged = merged.into_iter();
    let mut next = || merged.next().ok_or_else(|| Error::internal("A partial aggregate is missing"));
    Ok(match (kind(&call.function), &call.data_type) {
        (Some(Kind::Average), DataType::Decimal(..)) => {
            let (sum, count) = (next()?, cast(next()?, DataType::Decimal(DataType::MAX_LONG_PRECISION, 0)));
            Expr::new(Op::Arithmetic(ArithmeticOp::Divide), vec![sum, count], call.data_type.clone())
        }
        (Some(Kind::Average), _) => {
            let args = [next()?, next()?].map(|arg| cast(arg, DataType::Double));
            Expr::new(Op::Arithmetic(ArithmeticOp::Divide), args.into(), DataType::Double)
        }
        _ => next()?,
    })
}

fn cast(expr: Expr, to: DataType) -> Expr {
    if expr.data_type == to { expr } else { Expr::new(Op::Cast, vec![expr], to) }
}
