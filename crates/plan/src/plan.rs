//! Plans. One tree serves from the binder to the executor: the optimizer removes the few forms that
//! are marked as logical here, and fixes the order and the build side of each join.

use std::sync::Arc;

use llap_core::{DataType, Error, Result, Table, Value};
use serde::{Deserialize, Serialize};

use crate::{AggregateCall, Column, ColumnId, Expr, Op, Routine, WindowCall};

/// A whole query. No expression in it refers to a column of an outer query.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Query {
    pub root: Plan,
    /// The result's columns, among those of `root`. One may appear twice.
    pub output: Vec<Column>,
    /// Subplans that `Node::Shared` reads, each computed at most once. One may read earlier ones.
    pub shared: Vec<Plan>,
    /// A name for each `ColumnId`, for `EXPLAIN`. Its length is the next free id.
    pub column_names: Vec<Arc<str>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub node: Node,
    pub inputs: Vec<Plan>,
    /// The optimizer's estimate of the rows that it gives.
    pub estimated_rows: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Node {
    Scan(Scan),
    Values {
        columns: Vec<Column>,
        rows: Vec<Vec<Value>>,
    },
    /// Reads `Query::shared[index]`, giving each of its listed columns an id of this node's own.
    Shared {
        index: usize,
        columns: Vec<(Column, ColumnId)>,
    },
    /// Keeps the rows for which every condition is true.
    Filter(Vec<Expr>),
    /// Gives these columns alone. One that is passed on keeps its id.
    Project(Vec<(ColumnId, Expr)>),
    Join(Join),
    Aggregate(Aggregate),
    Window(Window),
    Generate(Generate),
    Sort(Sort),
    /// Keeps the order of its input, as `Filter` and `Project` do.
    Limit {
        offset: u64,
        count: u64,
    },
    /// `UNION ALL`. `sources[i][j]` is the column of input `i` that feeds `columns[j]`, and has its type.
    Union {
        columns: Vec<Column>,
        sources: Vec<Vec<ColumnId>>,
    },
}

impl Node {
    /// A limit that drops no row. Nothing that could fail on a row hidden below it is moved past it.
    pub const BARRIER: Self = Self::Limit { offset: 0, count: i64::MAX as u64 };
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scan {
    pub table: Arc<Table>,
    /// Each with its index in `Table::all_columns`, or that of a `VirtualColumn`.
    pub columns: Vec<(Column, usize)>,
    /// Conditions on `columns`. Those on partition columns alone prune partitions.
    pub filters: Vec<Expr>,
}

impl Scan {
    pub fn is_partition_column(&self, id: ColumnId) -> bool {
        self.columns
            .iter()
            .any(|(column, index)| column.id == id && self.table.partition_place(*index).is_some())
    }
}

/// The right input is built into a table, and the left one streams through it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Join {
    pub kind: JoinKind,
    pub keys: Vec<JoinKey>,
    /// What else must be true of a matching pair.
    pub conditions: Vec<Expr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
    /// The left rows that have a match.
    Semi,
    /// The left rows that have none.
    Anti,
    RightSemi,
    RightAnti,
    /// Each left row, and a column that says whether it has a match. It is never NULL.
    Mark(ColumnId),
    /// A left join that fails the query if a left row has two matches: a scalar subquery.
    Single,
}

/// Both sides have one layout and, if they are decimals, one scale.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct JoinKey {
    pub left: Expr,
    pub right: Expr,
    /// Whether NULL matches NULL.
    pub null_safe: bool,
}

/// Gives the keys, then the calls. Without keys it gives one row, even for no input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Aggregate {
    /// A key that is a plain column may keep its id, unless there are grouping sets.
    pub keys: Vec<(ColumnId, Expr)>,
    pub calls: Vec<(ColumnId, AggregateCall)>,
    /// Logical: the optimizer rewrites it to a union.
    pub grouping_sets: Option<GroupingSets>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupingSets {
    /// Each set as Hive's `GROUPING__ID`: a bit is 1 for a key that is left out; the first key is highest.
    pub sets: Vec<u64>,
    /// A last output column, a `BIGINT`, that holds the row's set.
    pub id: ColumnId,
}

/// Gives its input's columns, then the calls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<SortKey>,
    pub calls: Vec<(ColumnId, WindowCall)>,
    /// Allows dropping the rows whose `rank()` in their partition exceeds this.
    pub rank_limit: Option<u64>,
}

/// Gives each input row once for each row of a table function, with that row's columns after it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Generate {
    pub function: String,
    pub args: Vec<Expr>,
    pub columns: Vec<Column>,
    /// Keeps an input row for which the function gives none, with NULLs.
    pub outer: bool,
}

impl Generate {
    /// The user's table function or script that it runs, if any, and the arguments of that.
    pub fn routine(&self) -> Option<(&Arc<Routine>, &[Expr])> {
        match &self.args[..] {
            [Expr { op: Op::Routine(routine), args, .. }] if self.function == crate::ROUTINE => {
                Some((routine, args))
            }
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sort {
    pub keys: Vec<SortKey>,
    /// Gives only this many first rows.
    pub limit: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SortKey {
    pub expr: Expr,
    pub descending: bool,
    pub nulls_first: bool,
}

impl Query {
    /// The shared plans, and then the root.
    pub fn plans(&self) -> impl Iterator<Item = &Plan> {
        self.shared.iter().chain([&self.root])
    }

    pub fn plans_mut(&mut self) -> impl Iterator<Item = &mut Plan> {
        self.shared.iter_mut().chain([&mut self.root])
    }

    /// The form in which a plan travels to another daemon of the same version.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        postcard::to_stdvec(self)
            .map_err(|error| Error::internal(format!("Cannot serialize a plan: {error}")))
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        postcard::from_bytes(bytes).map_err(|error| Error::internal(format!("Cannot read a plan: {error}")))
    }
}

impl Plan {
    pub fn new(node: Node, inputs: Vec<Plan>) -> Self {
        Self { node, inputs, estimated_rows: 0.0 }
    }

    /// The columns that it gives, in order.
    pub fn columns(&self) -> Vec<Column> {
        let mut columns = Vec::new();
        self.append_columns(&mut columns);
        columns
    }

    /// One list serves the whole walk, or each of a long chain of joins would copy it.
    fn append_columns(&self, all: &mut Vec<Column>) {
        let column = |id: &ColumnId, data_type: &DataType| Column { id: *id, data_type: data_type.clone() };
        let passed_on = match &self.node {
            Node::Join(Join { kind: JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_), .. }) => {
                &self.inputs[..1]
            }
            Node::Join(Join { kind: JoinKind::RightSemi | JoinKind::RightAnti, .. }) => &self.inputs[1..],
            Node::Project(_) | Node::Aggregate(_) | Node::Union { .. } => &[],
            _ => &self.inputs[..],
        };
        passed_on.iter().for_each(|input| input.append_columns(all));
        match &self.node {
            Node::Scan(scan) => all.extend(scan.columns.iter().map(|(column, _)| column.clone())),
            Node::Values { columns, .. } | Node::Union { columns, .. } => all.extend_from_slice(columns),
            Node::Shared { columns, .. } => all.extend(columns.iter().map(|(column, _)| column.clone())),
            Node::Project(exprs) => all.extend(exprs.iter().map(|(id, expr)| column(id, &expr.data_type))),
            Node::Join(Join { kind: JoinKind::Mark(id), .. }) => all.push(column(id, &DataType::Boolean)),
            Node::Join(_) | Node::Filter(_) | Node::Sort(_) | Node::Limit { .. } => {}
            Node::Aggregate(aggregate) => {
                all.extend(aggregate.keys.iter().map(|(id, expr)| column(id, &expr.data_type)));
                all.extend(aggregate.calls.iter().map(|(id, call)| column(id, &call.data_type)));
                all.extend(aggregate.grouping_sets.iter().map(|sets| column(&sets.id, &DataType::BigInt)));
            }
            Node::Window(window) => {
                all.extend(window.calls.iter().map(|(id, call)| column(id, &call.call.data_type)))
            }
            Node::Generate(generate) => all.extend_from_slice(&generate.columns),
        }
    }
}
