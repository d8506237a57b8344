//! Whole expressions: evaluating them, folding their constants, and asking what they may do.

use arrow_array::{ArrayRef, BooleanArray, UInt32Array};
use arrow_buffer::BooleanBuffer;
use arrow_select::filter::filter;
use arrow_select::take::take;
use llap_core::Result;
use llap_core::array::{self, AsLayout};
use llap_plan::{Column, ColumnId, Expr, Op, RoutineKind};

use crate::registry::{self, Failure};
use crate::typing::Call;
use crate::typing::conditional::expand_case;
use crate::{Datum, Environment, Kernel};

/// No query has this many columns.
const OPERAND: ColumnId = ColumnId(u32::MAX);

type Columns<'a> = &'a dyn Fn(ColumnId) -> ArrayRef;

/// Computes `expr` for `rows` rows, whose columns `column` gives.
pub fn evaluate(expr: &Expr, column: Columns, rows: usize, environment: &Environment) -> Result<ArrayRef> {
    Program::new(expr, environment)?.run(column, rows)?.into_array(rows)
}

/// An expression with a kernel for each node.
pub(crate) enum Program {
    Column(ColumnId),
    Constant(Datum),
    Node {
        op: Op,
        kernel: Kernel,
        args: Vec<Program>,
        can_fail: bool,
    },
    /// An operand that is computed once, and a `CASE` that reads it as the column [`OPERAND`].
    Guarded(Box<[Program; 2]>),
}

impl Program {
    pub fn new(expr: &Expr, environment: &Environment) -> Result<Self> {
        Ok(match &expr.op {
            Op::Column(id) => Self::Column(*id),
            Op::Literal(value) => Self::Constant(Datum::constant(value, &expr.data_type)),
            _ if guards_branches(expr) => {
                let mut args = expr.args.clone();
                args[0] = Column { id: OPERAND, data_type: args[0].data_type.clone() }.expr();
                let case = expand_case(Call { name: "case", args, environment })?;
                Self::Guarded(Box::new([
                    Self::new(&expr.args[0], environment)?,
                    Self::new(&case, environment)?,
                ]))
            }
            op => {
                let args: Vec<_> =
                    expr.args.iter().map(|arg| Self::new(arg, environment)).collect::<Result<_>>()?;
                let can_fail = fails_itself(expr) || args.iter().any(Self::can_fail);
                Self::Node { op: op.clone(), kernel: Kernel::new(expr, environment)?, args, can_fail }
            }
        })
    }

    fn can_fail(&self) -> bool {
        matches!(self, Self::Node { can_fail: true, .. } | Self::Guarded(_))
    }

    pub fn run(&self, column: Columns, rows: usize) -> Result<Datum> {
        match self {
            Self::Column(id) => Ok(column(*id).into()),
            Self::Constant(datum) => Ok(datum.clone()),
            Self::Guarded(parts) => {
                let operand = parts[0].run(column, rows)?.into_array(rows)?;
                parts[1].run(&|id| if id == OPERAND { operand.clone() } else { column(id) }, rows)
            }
            Self::Node { op, kernel, args, can_fail } => {
                let args = if *can_fail && matches!(op, Op::Case | Op::Coalesce | Op::And | Op::Or) {
                    Self::run_lazily(op, args, column, rows)?
                } else {
                    args.iter().map(|arg| arg.run(column, rows)).collect::<Result<_>>()?
                };
                kernel.evaluate(&args, rows).map(Datum::from)
            }
        }
    }

    /// Shows an argument that can fail only the rows that earlier arguments leave undecided.
    fn run_lazily(op: &Op, args: &[Self], column: Columns, rows: usize) -> Result<Vec<Datum>> {
        let mut undecided = BooleanBuffer::new_set(rows);
        let mut results: Vec<Datum> = Vec::with_capacity(args.len());
        for (index, arg) in args.iter().enumerate() {
            let decided = results.last().and_then(|previous| match op {
                Op::Case if index % 2 == 0 => None,
                Op::Coalesce => Some(previous.validity(rows)),
                _ => Some(previous.rows_that_are(*op != Op::And, rows)),
            });
            let chosen = decided.as_ref().filter(|_| *op == Op::Case).map(|decided| &undecided & decided);
            if let Some(decided) = decided {
                undecided = &undecided & &!&decided;
            }
            results.push(arg.run_where(chosen.as_ref().unwrap_or(&undecided), column)?);
        }
        Ok(results)
    }

    fn run_where(&self, wanted: &BooleanBuffer, column: Columns) -> Result<Datum> {
        let rows = wanted.count_set_bits();
        if !self.can_fail() || rows == wanted.len() {
            return self.run(column, wanted.len());
        }
        let mask = BooleanArray::new(wanted.clone(), None);
        let narrowed = |id| filter(&column(id), &mask).expect("columns are as long as the mask");
        let values = self.run(&narrowed, rows)?.into_array(rows)?;
        let mut positions = 0..;
        let positions: UInt32Array =
            wanted.iter().map(|is_wanted| is_wanted.then(|| positions.next())?).collect();
        Ok(take(&values, &positions, None)?.into())
    }
}

/// Replaces each part that reads no column by its value. A part that fails is left to fail if it runs.
pub fn fold(mut expr: Expr, environment: &Environment) -> Expr {
    expr.args = expr.args.into_iter().map(|arg| fold(arg, environment)).collect();
    fold_node(expr, environment)
}

/// Folds the top node alone.
pub(crate) fn fold_node(expr: Expr, environment: &Environment) -> Expr {
    let gives_rows = matches!(&expr.op, Op::Routine(routine) if routine.kind != RoutineKind::Scalar);
    if matches!(expr.op, Op::Column(_) | Op::Literal(_)) || gives_rows || is_volatile_itself(&expr) {
        return expr;
    }
    if expr.args.iter().any(|arg| arg.as_literal().is_none()) {
        return expr;
    }
    let args = expr.args.iter().map(|arg| Datum::from(array::from_values(&arg.data_type, arg.as_literal())));
    match Kernel::new(&expr, environment).and_then(|kernel| kernel.evaluate(&args.collect::<Vec<_>>(), 1)) {
        Ok(result) => Expr::literal(result.value_at(0), expr.data_type),
        Err(_) => unfoldable(expr),
    }
}

/// Each further attempt at a user's function would cost a worker, and perhaps its time limit.
fn unfoldable(mut expr: Expr) -> Expr {
    if let Op::Routine(routine) = &mut expr.op {
        std::sync::Arc::make_mut(routine).is_deterministic = false;
    }
    expr
}

/// Folds `expr` if the whole of it is constant.
pub(crate) fn fold_whole(expr: Expr, environment: &Environment) -> Expr {
    if any_node(&expr, &|node| node.as_column().is_some()) { expr } else { fold(expr, environment) }
}

/// Whether the same row always gives the same result within a statement.
pub fn is_deterministic(expr: &Expr) -> bool {
    !any_node(expr, &is_volatile_itself)
}

/// The same values, marked as such that another run might not give.
pub fn volatile(expr: Expr) -> Expr {
    let data_type = expr.data_type.clone();
    Expr::new(Op::Call("volatile".into()), vec![expr], data_type)
}

/// Whether some row can make it end the query, so that it must not see rows that SQL keeps from it.
pub fn can_fail(expr: &Expr) -> bool {
    any_node(expr, &fails_itself)
}

/// Whether `expr` is a `CASE x WHEN` that has stayed a call, and has a branch that can fail. Only
/// [`evaluate`] keeps that branch from the rows that do not take it.
pub fn guards_branches(expr: &Expr) -> bool {
    matches!(&expr.op, Op::Call(name) if &**name == "case") && expr.args[1..].iter().any(can_fail)
}

fn any_node(expr: &Expr, test: &impl Fn(&Expr) -> bool) -> bool {
    test(expr) || expr.args.iter().any(|arg| any_node(arg, test))
}

fn is_volatile_itself(expr: &Expr) -> bool {
    match &expr.op {
        Op::Call(name) => registry::find(name).is_some_and(|function| function.is_volatile),
        Op::Routine(routine) => !routine.is_deterministic,
        _ => false,
    }
}

fn fails_itself(expr: &Expr) -> bool {
    let Op::Call(name) = &expr.op else { return matches!(expr.op, Op::Routine(_)) };
    match registry::find(name).map(|function| function.failure) {
        None | Some(Failure::Never) => false,
        Some(Failure::UnlessConstant) => expr.args[1..].iter().any(|arg| arg.as_literal().is_none()),
        Some(Failure::Possible) => true,
    }
}
