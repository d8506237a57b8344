//! Scalar expressions. Each is typed, and every conversion in it is an explicit `Cast`.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use llap_core::{DataType, Value};
use serde::{Deserialize, Serialize};

use crate::Routine;

/// Names a column throughout a query. One node defines it; the nodes above pass it on unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ColumnId(pub u32);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Column {
    pub id: ColumnId,
    pub data_type: DataType,
}

/// Equal expressions can stand for each other, so the literals 0.0 and -0.0 are not equal.
#[derive(Clone, Debug, Eq, Serialize, Deserialize)]
pub struct Expr {
    pub op: Op,
    pub args: Vec<Expr>,
    pub data_type: DataType,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Op {
    Column(ColumnId),
    Literal(Value),
    /// Converts the argument to the expression's type.
    Cast,
    /// Both arguments have one layout and, if they are decimals, one scale.
    Compare(CompareOp),
    /// On numbers. Decimal arguments keep their own precision and scale.
    Arithmetic(ArithmeticOp),
    /// Any number of arguments.
    And,
    /// Any number of arguments.
    Or,
    Not,
    IsNull,
    /// The argument against constants of its own type, sorted and distinct; NULL may be among them.
    InList(Arc<[Value]>),
    /// Conditions and results in turn, then the `ELSE` result. Results have the expression's type.
    Case,
    /// Arguments have the expression's type.
    Coalesce,
    /// A scalar function, by its canonical name.
    Call(Arc<str>),
    /// A user's function. One that gives rows stands only as the lone argument of a `Generate`.
    Routine(Arc<Routine>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum CompareOp {
    Eq,
    NotEq,
    Lt,
    LtEq,
    Gt,
    GtEq,
    /// `<=>`, which is never NULL.
    NullSafeEq,
}

impl CompareOp {
    /// The operator that gives the same result with the arguments exchanged.
    #[must_use]
    pub fn flipped(self) -> Self {
        match self {
            Self::Lt => Self::Gt,
            Self::LtEq => Self::GtEq,
            Self::Gt => Self::Lt,
            Self::GtEq => Self::LtEq,
            symmetric => symmetric,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ArithmeticOp {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// `DIV`.
    IntegerDivide,
    Remainder,
}

impl Column {
    pub fn expr(&self) -> Expr {
        Expr::new(Op::Column(self.id), Vec::new(), self.data_type.clone())
    }
}

impl Expr {
    pub fn new(op: Op, args: Vec<Expr>, data_type: DataType) -> Self {
        Self { op, args, data_type }
    }

    pub fn literal(value: Value, data_type: DataType) -> Self {
        Self::new(Op::Literal(value), Vec::new(), data_type)
    }

    pub fn boolean(value: bool) -> Self {
        Self::literal(Value::Bool(value), DataType::Boolean)
    }

    pub fn predicate(op: Op, args: Vec<Expr>) -> Self {
        Self::new(op, args, DataType::Boolean)
    }

    pub fn as_column(&self) -> Option<ColumnId> {
        if let Op::Column(id) = self.op { Some(id) } else { None }
    }

    pub fn as_literal(&self) -> Option<&Value> {
        if let Op::Literal(value) = &self.op { Some(value) } else { None }
    }

    /// Visits this expression and all inside it, parents first.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Expr)) {
        visit(self);
        self.args.iter().for_each(|arg| arg.walk(visit));
    }

    /// The columns that it reads, each once, in order of appearance.
    pub fn columns(&self) -> Vec<ColumnId> {
        let mut columns = Vec::new();
        self.walk(&mut |expr| columns.extend(expr.as_column().filter(|id| !columns.contains(id))));
        columns
    }
}

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        let is_same_op = match (&self.op, &other.op) {
            (Op::Literal(a), Op::Literal(b)) => are_identical(a, b),
            (a, b) => a == b,
        };
        is_same_op && self.args == other.args && self.data_type == other.data_type
    }
}

impl Hash for Expr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.op, &self.args, &self.data_type).hash(state);
    }
}

/// Whether two values are the same to the last bit, which 0.0 and -0.0 are not.
pub fn are_identical(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Double(a), Value::Double(b)) => a.total_cmp(b).is_eq(),
        (Value::Nested(a), Value::Nested(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| are_identical(a, b))
        }
        _ => a == b,
    }
}
