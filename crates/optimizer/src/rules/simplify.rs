//! Folds constants and brings conditions into the form that the other rules and the scan know.
//!
//! ```text
//! not (1 + 1 < a)                          =>  a <= 2
//! cast(a as bigint) = b                    =>  a = b
//! a = 1 or a = 2                           =>  a in (1, 2)
//! (k = j and a = 1) or (k = j and b = 2)   =>  k = j and (a = 1 or b = 2)
//! ```
//!
//! Each rewrite holds in three-valued logic. Terms that are not deterministic are never merged,
//! and a term that can fail stays behind the terms that may guard it.

use foldhash::{HashMap, HashSet};
use llap_core::{DataType, Layout, Result, Value};
use llap_functions::{fold, is_deterministic};
use llap_plan::build::{and, compare, connect, not, or};
use llap_plan::{AggregateCall, CompareOp, Expr, Node, Op, Query, walk};

use crate::context::Context;
use crate::expression::{
    as_membership, conjuncts, is_harmless, is_never_true, push_conjuncts, remove_duplicates, take,
};
use crate::tree;

pub fn apply(query: &mut Query, context: &mut Context) -> Result<()> {
    tree::rewrite_query(query, |plan, _| {
        walk::expressions_mut(&mut plan.node, &mut |expr| simplify(expr, context));
        match &mut plan.node {
            Node::Filter(conditions) => split(conditions),
            Node::Aggregate(aggregate) => {
                aggregate.calls.iter_mut().for_each(|(_, call)| simplify_call(call))
            }
            Node::Join(join) => {
                split(&mut join.conditions);
                for key in &mut join.keys {
                    remove_widening(&mut key.left);
                    remove_widening(&mut key.right);
                }
            }
            _ => {}
        }
        Ok(())
    })
}

fn split(conditions: &mut Vec<Expr>) {
    std::mem::take(conditions).into_iter().for_each(|condition| push_conjuncts(conditions, condition));
}

/// `count(1)` is `count(*)`.
pub fn simplify_call(call: &mut AggregateCall) {
    let is_value = |arg: &Expr| arg.as_literal().is_some_and(|value| !value.is_null());
    if call.function == "count" && !call.distinct && call.args.iter().all(is_value) {
        call.args.clear();
    }
}

pub fn simplify(expr: &mut Expr, context: &Context) {
    if expr.args.is_empty() && !matches!(expr.op, Op::Call(_) | Op::Routine(_)) {
        return;
    }
    expr.args.iter_mut().for_each(|arg| simplify(arg, context));
    if expr.args.iter().all(|arg| arg.as_literal().is_some()) {
        *expr = fold(take(expr), context.env);
    }
    match expr.op {
        Op::And | Op::Or => *expr = connective(take(expr)),
        Op::Not => *expr = negate(take(&mut expr.args[0])),
        Op::Compare(op) => comparison(expr, op),
        Op::InList(_) => in_list(expr),
        Op::Case => case(expr),
        Op::Coalesce => coalesce(expr),
        _ => {}
    }
}

/// A comparison needs one layout and scale, not one type. Without the cast, an operand is a plain
/// column, which a scan can test in its encoded form.
fn remove_widening(expr: &mut Expr) {
    use DataType::{BigInt, Char, Decimal, Double, Float, Int, SmallInt, String, TinyInt, Varchar};
    while expr.op == Op::Cast {
        let keeps_value = match (&expr.args[0].data_type, &expr.data_type) {
            (TinyInt, SmallInt) | (TinyInt | SmallInt, Int) | (TinyInt | SmallInt | Int, BigInt) => true,
            (Float, Double) | (Char(_) | Varchar(_), String) => true,
            (Char(from), Char(to) | Varchar(to)) | (Varchar(from), Varchar(to)) => from <= to,
            (from @ Decimal(precision, scale), to @ Decimal(wider, same_scale)) => {
                precision <= wider && scale == same_scale && from.layout() == to.layout()
            }
            _ => false,
        };
        if !keeps_value {
            return;
        }
        *expr = take(&mut expr.args[0]);
    }
}

fn comparison(expr: &mut Expr, op: CompareOp) {
    expr.args.iter_mut().for_each(remove_widening);
    if expr.args[0].as_literal().is_some() && expr.args[1].as_literal().is_none() {
        expr.args.swap(0, 1);
        expr.op = Op::Compare(op.flipped());
    }
    if expr.args[1].as_literal().is_some_and(Value::is_null) {
        *expr = match op {
            CompareOp::NullSafeEq => Expr::predicate(Op::IsNull, vec![take(&mut expr.args[0])]),
            _ => Expr::literal(Value::Null, DataType::Boolean),
        };
    }
}

fn in_list(expr: &mut Expr) {
    remove_widening(&mut expr.args[0]);
    if let Op::InList(values) = &expr.op
        && let [value] = &values[..]
    {
        let constant = Expr::literal(value.clone(), expr.args[0].data_type.clone());
        *expr = compare(CompareOp::Eq, take(&mut expr.args[0]), constant);
    }
}

fn negate(mut expr: Expr) -> Expr {
    use CompareOp::{Eq, Gt, GtEq, Lt, LtEq, NotEq, NullSafeEq};
    match expr.op {
        Op::Not => take(&mut expr.args[0]),
        Op::Literal(Value::Bool(value)) => Expr::boolean(!value),
        Op::And | Op::Or => {
            let op = if expr.op == Op::And { Op::Or } else { Op::And };
            connective(Expr::predicate(op, expr.args.into_iter().map(negate).collect()))
        }
        Op::Compare(op) => {
            expr.op = Op::Compare(match op {
                Eq => NotEq,
                NotEq => Eq,
                Lt => GtEq,
                LtEq => Gt,
                Gt => LtEq,
                GtEq => Lt,
                NullSafeEq => return not(expr),
            });
            expr
        }
        _ => not(expr),
    }
}

/// Simplifies an `AND` or an `OR` whose terms are already simple.
pub fn connective(expr: Expr) -> Expr {
    let deciding = expr.op == Op::Or;
    let mut terms = Vec::with_capacity(expr.args.len());
    for term in expr.args {
        match term.op {
            Op::Literal(Value::Bool(value)) if value == deciding => return term,
            Op::Literal(Value::Bool(_)) => {}
            _ if term.op == expr.op => terms.extend(term.args),
            _ => terms.push(term),
        }
    }
    remove_duplicates(&mut terms);
    if deciding && terms.len() > 1 { factor(terms) } else { connect(expr.op, terms) }
}

/// Moves the conjuncts that all the alternatives have out of an `OR`.
fn factor(alternatives: Vec<Expr>) -> Expr {
    let mut common: Vec<&Expr> = conjuncts(&alternatives[0]).iter().collect();
    for alternative in &alternatives[1..] {
        match conjuncts(alternative) {
            _ if common.is_empty() => break,
            few if few.len() <= 16 => common.retain(|term| few.contains(term)),
            many => {
                let many: HashSet<&Expr> = many.iter().collect();
                common.retain(|term| many.contains(term));
            }
        }
    }
    let mut common: Vec<Expr> = common.into_iter().filter(|term| is_harmless(term)).cloned().collect();
    if common.is_empty() {
        return or(merge_memberships(alternatives));
    }
    let moved: HashSet<&Expr> = common.iter().collect();
    let without_common = |alternative: Expr| {
        let mut terms = Vec::new();
        push_conjuncts(&mut terms, alternative);
        terms.retain(|term| !moved.contains(term));
        and(terms)
    };
    let rest = connective(Expr::predicate(Op::Or, alternatives.into_iter().map(without_common).collect()));
    push_conjuncts(&mut common, rest);
    and(common)
}

/// Turns the alternatives that test one subject against constants into one `IN`.
fn merge_memberships(alternatives: Vec<Expr>) -> Vec<Expr> {
    let mut merged: Vec<(Expr, Vec<Value>)> = Vec::with_capacity(alternatives.len());
    let mut positions = HashMap::default();
    for alternative in alternatives {
        let membership = as_membership(&alternative)
            .filter(|(subject, _)| has_fast_lookup(subject) && is_deterministic(subject));
        if let Some((subject, values)) = membership {
            let position = *positions.entry(subject.clone()).or_insert(merged.len());
            if let Some((_, more)) = merged.get_mut(position) {
                more.extend_from_slice(values);
                continue;
            }
        }
        merged.push((alternative, Vec::new()));
    }
    let finish = |(mut first, mut values): (Expr, Vec<Value>)| {
        if let Some((_, own)) = as_membership(&first).filter(|_| !values.is_empty()) {
            values.extend_from_slice(own);
            values.sort();
            values.dedup();
            first.args.truncate(1);
            first.op = Op::InList(values.into());
        }
        first
    };
    merged.into_iter().map(finish).collect()
}

/// `IN` looks doubles and nested values up one at a time, so a few equalities are faster.
fn has_fast_lookup(subject: &Expr) -> bool {
    !matches!(subject.data_type.layout(), Layout::Double | Layout::Nested)
}

fn case(expr: &mut Expr) {
    if expr.args.chunks_exact(2).all(|branch| branch[0].as_literal().is_none()) {
        return;
    }
    let mut args = std::mem::take(&mut expr.args).into_iter();
    while let Some(first) = args.next() {
        match args.next() {
            Some(_) if is_never_true(&first) => {}
            Some(result) if first.as_literal().is_some() => {
                expr.args.push(result);
                break;
            }
            Some(result) => expr.args.extend([first, result]),
            None => expr.args.push(first),
        }
    }
    unwrap_only_result(expr);
}

fn coalesce(expr: &mut Expr) {
    let is_value = |arg: &Expr| arg.as_literal().is_some_and(|value| !value.is_null());
    if let Some(last) = expr.args.iter().position(is_value) {
        expr.args.truncate(last + 1);
        expr.args.retain(|arg| !arg.as_literal().is_some_and(Value::is_null));
    }
    unwrap_only_result(expr);
}

fn unwrap_only_result(expr: &mut Expr) {
    if matches!(&expr.args[..], [result] if result.data_type == expr.data_type) {
        *expr = take(&mut expr.args[0]);
    }
}
