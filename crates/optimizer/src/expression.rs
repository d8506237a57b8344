//! Building, taking apart and asking about expressions.

use foldhash::{HashMap, HashSet};
use llap_core::{DataType, Layout, Value};
use llap_functions::{can_fail, is_deterministic};
use llap_plan::{Column, ColumnId, CompareOp, Expr, Op, build, walk};

use crate::column_set::ColumnSet;

/// Substitution does not grow an expression beyond this many nodes. Without a bound, nested
/// subqueries that each read a column twice would double it at every level.
const MAX_NODES: usize = 200;

pub fn column(id: ColumnId, data_type: &DataType) -> Expr {
    Expr::new(Op::Column(id), Vec::new(), data_type.clone())
}

pub fn null(data_type: &DataType) -> Expr {
    Expr::literal(Value::Null, data_type.clone())
}

/// `CASE WHEN condition THEN value END`.
pub fn when(condition: Expr, value: Expr) -> Expr {
    let data_type = value.data_type.clone();
    Expr::new(Op::Case, vec![condition, value, null(&data_type)], data_type)
}

pub fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::boolean(true))
}

pub fn conjuncts(expr: &Expr) -> &[Expr] {
    if expr.op == Op::And { &expr.args } else { std::slice::from_ref(expr) }
}

/// Adds the terms of an `AND`, except `TRUE`.
pub fn push_conjuncts(conditions: &mut Vec<Expr>, expr: Expr) {
    walk::split(expr, &Op::And, &mut |term| {
        if !matches!(term.op, Op::Literal(Value::Bool(true))) {
            conditions.push(term);
        }
    });
}

/// Keeps the first of each set of equal, deterministic expressions.
pub fn remove_duplicates(exprs: &mut Vec<Expr>) {
    const FEW: usize = 8;
    let is_repeat = |index: usize| exprs[..index].contains(&exprs[index]);
    if exprs.len() <= FEW && !(1..exprs.len()).any(is_repeat) {
        return;
    }
    let mut seen = HashSet::default();
    let keep: Vec<bool> = exprs.iter().map(|expr| seen.insert(expr) || !is_deterministic(expr)).collect();
    crate::tree::retain(exprs, &keep);
}

pub fn is_never_true(expr: &Expr) -> bool {
    matches!(expr.op, Op::Literal(Value::Null | Value::Bool(false)))
}

/// Whether evaluating it more often, or on other rows, goes unnoticed.
pub fn is_harmless(expr: &Expr) -> bool {
    expr.args.is_empty() && !matches!(expr.op, Op::Call(_) | Op::Routine(_))
        || is_deterministic(expr) && !can_fail(expr)
}

/// Whether a condition may leave the place where it was written. An equality of columns may even
/// if it can fail, as in Hive, because a join without its key would never finish.
pub fn is_movable(condition: &Expr) -> bool {
    if is_key(condition) { is_deterministic(condition) } else { is_harmless(condition) }
}

/// Whether it is an equality of which both sides read columns.
pub fn is_key(condition: &Expr) -> bool {
    as_equality(condition)
        .is_some_and(|(left, right, _)| [left, right].iter().all(|side| walk::reads(side, &|_| true)))
}

/// Whether it may give other results for 0.0 and -0.0, which are one group and one partition.
pub fn tells_zeros_apart(expr: &Expr) -> bool {
    let shows_sign = match &expr.op {
        Op::Cast => expr.data_type.layout() == Layout::Bytes,
        Op::Call(name) => matches!(&**name, "format_number" | "hash" | "murmur_hash" | "power" | "printf"),
        Op::Routine(_) => true,
        _ => false,
    };
    expr.args
        .iter()
        .any(|arg| shows_sign && arg.data_type.layout() == Layout::Double || tells_zeros_apart(arg))
}

/// The columns that they read, each once, in order of appearance.
pub fn columns_read<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Vec<Column> {
    let (mut columns, mut seen) = (Vec::new(), ColumnSet::default());
    for expr in exprs {
        expr.walk(&mut |part| {
            if let Some(id) = part.as_column().filter(|id| seen.insert(*id)) {
                columns.push(Column { id, data_type: part.data_type.clone() });
            }
        });
    }
    columns
}

/// The sides of `=` or `<=>`, and whether it is the latter.
pub fn as_equality(expr: &Expr) -> Option<(&Expr, &Expr, bool)> {
    match (&expr.op, &expr.args[..]) {
        (Op::Compare(CompareOp::Eq), [left, right]) => Some((left, right, false)),
        (Op::Compare(CompareOp::NullSafeEq), [left, right]) => Some((left, right, true)),
        _ => None,
    }
}

pub fn equality(left: Expr, right: Expr, null_safe: bool) -> Expr {
    build::compare(if null_safe { CompareOp::NullSafeEq } else { CompareOp::Eq }, left, right)
}

/// The subject of `=` or `IN`, with the constants that it may equal.
pub fn as_membership(expr: &Expr) -> Option<(&Expr, &[Value])> {
    match (&expr.op, &expr.args[..]) {
        (Op::Compare(CompareOp::Eq), [subject, constant]) => {
            Some((subject, std::slice::from_ref(constant.as_literal()?)))
        }
        (Op::InList(values), [subject]) => Some((subject, values)),
        _ => None,
    }
}

/// Whether `condition` cannot be true for a row in which all the `padded` columns are NULL.
pub fn rejects_nulls(condition: &Expr, padded: &ColumnSet) -> bool {
    match &condition.op {
        Op::And => condition.args.iter().any(|arg| rejects_nulls(arg, padded)),
        Op::Or => condition.args.iter().all(|arg| rejects_nulls(arg, padded)),
        Op::Not if condition.args[0].op == Op::IsNull => becomes_null(&condition.args[0].args[0], padded),
        _ => becomes_null(condition, padded),
    }
}

/// Whether `expr` is surely NULL when all the `padded` columns are.
pub fn becomes_null(expr: &Expr, padded: &ColumnSet) -> bool {
    const STRICT_FUNCTIONS: [&str; 12] = [
        "abs", "date_add", "date_sub", "datediff", "length", "like", "lower", "month", "round", "substr",
        "upper", "year",
    ];
    let is_null = |arg: &Expr| becomes_null(arg, padded);
    match &expr.op {
        Op::Column(id) => padded.contains(*id),
        Op::Literal(value) => value.is_null(),
        Op::Compare(CompareOp::NullSafeEq) | Op::IsNull => false,
        Op::Cast | Op::Compare(_) | Op::Arithmetic(_) | Op::Not | Op::InList(_) => {
            expr.args.iter().any(is_null)
        }
        Op::And | Op::Or | Op::Coalesce => expr.args.iter().all(is_null),
        Op::Case => expr.args.chunks(2).filter_map(<[Expr]>::last).all(is_null),
        Op::Routine(_) => false,
        Op::Call(name) => STRICT_FUNCTIONS.contains(&&**name) && expr.args.first().is_some_and(is_null),
    }
}

pub fn renamed(expr: &Expr, ids: &Renaming) -> Expr {
    let mut copy = expr.clone();
    walk::rename(&mut copy, &|id| ids.get(&id).copied().unwrap_or(id));
    copy
}

/// From old ids to new ones.
pub type Renaming = HashMap<ColumnId, ColumnId>;

pub fn node_count(expr: &Expr) -> usize {
    1 + expr.args.iter().map(node_count).sum::<usize>()
}

/// The expressions behind the columns that a node computes.
pub struct Definitions<'a>(HashMap<ColumnId, &'a Expr>);

impl<'a> Definitions<'a> {
    pub fn new(exprs: &'a [(ColumnId, Expr)]) -> Self {
        Self(
            exprs
                .iter()
                .filter(|(id, expr)| expr.as_column() != Some(*id))
                .map(|(id, expr)| (*id, expr))
                .collect(),
        )
    }

    pub fn get(&self, id: ColumnId) -> Option<&'a Expr> {
        self.0.get(&id).copied()
    }

    /// Whether each definition that `expr` needs is `allowed`, and the result would be of modest size.
    pub fn can_substitute(&self, expr: &Expr, allowed: impl Fn(&Expr) -> bool) -> bool {
        let (mut nodes, mut growth, mut is_allowed) = (0, 0, true);
        expr.walk(&mut |part| {
            nodes += 1;
            if let Some(definition) =
                part.as_column().and_then(|id| self.get(id)).filter(|_| growth <= MAX_NODES)
            {
                growth += node_count(definition) - 1;
                is_allowed &= allowed(definition);
            }
        });
        is_allowed && (growth == 0 || nodes + growth <= MAX_NODES)
    }

    /// Says whether anything but a column took a column's place.
    pub fn substitute(&self, expr: &mut Expr) -> bool {
        if let Some(definition) = expr.as_column().and_then(|id| self.get(id)) {
            *expr = definition.clone();
            return definition.as_column().is_none();
        }
        expr.args.iter_mut().fold(false, |changed, arg| self.substitute(arg) | changed)
    }
}
