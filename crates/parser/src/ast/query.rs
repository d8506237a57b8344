//! Queries.

use super::{Expr, Function, ObjectName, OrderItem, WindowSpec};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Query {
    pub with: Vec<CommonTable>,
    pub body: QueryBody,
    pub order_by: Vec<OrderItem>,
    /// `CLUSTER BY` fills both this and `sort_by`.
    pub distribute_by: Vec<Expr>,
    pub sort_by: Vec<OrderItem>,
    pub limit: Option<Limit>,
}

impl From<QueryBody> for Query {
    fn from(body: QueryBody) -> Self {
        Self { with: vec![], body, order_by: vec![], distribute_by: vec![], sort_by: vec![], limit: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CommonTable {
    pub name: String,
    /// Empty if the query names the columns.
    pub columns: Vec<String>,
    pub query: Query,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Limit {
    pub offset: u64,
    pub count: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum QueryBody {
    Select(Box<Select>),
    /// `VALUES`. `names` holds the aliases of the first row, as in `VALUES (1 a, 2 b)`, or nothing.
    Values {
        names: Vec<String>,
        rows: Vec<Vec<Expr>>,
    },
    /// One operator over two or more inputs, applied from left to right. As in Hive, `INTERSECT`
    /// binds no tighter than `UNION`.
    SetOperation {
        operator: SetOperator,
        is_all: bool,
        inputs: Vec<QueryBody>,
    },
    /// A query in parentheses that has clauses of its own.
    Nested(Box<Query>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SetOperator {
    Union,
    Intersect,
    Except,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Select {
    pub distinct: bool,
    pub items: Vec<SelectItem>,
    /// The script that `items` are given to.
    pub transform: Option<Box<super::Transform>>,
    pub from: Option<Relation>,
    pub filter: Option<Expr>,
    pub group_by: Option<GroupBy>,
    pub having: Option<Expr>,
    pub windows: Vec<(String, WindowSpec)>,
    pub qualify: Option<Expr>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SelectItem {
    /// `*` or `t.*`.
    Star(Option<String>),
    /// Only a table function may have more than one alias.
    Expr { expr: Expr, aliases: Vec<String> },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GroupBy {
    pub keys: Vec<Expr>,
    pub grouping: Grouping,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Grouping {
    Plain,
    Rollup,
    Cube,
    Sets(Vec<Vec<Expr>>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Relation {
    Table {
        name: ObjectName,
        alias: Option<String>,
    },
    /// `columns` is empty unless the alias has a column list.
    Subquery {
        query: Box<Query>,
        alias: String,
        columns: Vec<String>,
    },
    /// Left-deep. A comma is an inner join without a condition, and binds as tightly as `JOIN`.
    Join(Box<Join>),
    LateralView(Box<LateralView>),
    /// A Delta table with `AS OF`, or in `table_changes`.
    Past {
        name: ObjectName,
        alias: Option<String>,
        past: Box<super::Past>,
    },
    /// A table with `TABLESAMPLE`.
    Sample {
        name: ObjectName,
        alias: Option<String>,
        sample: Sample,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Sample {
    /// `BUCKET number OUT OF count`. Without `ON`, the table's own bucket columns are hashed.
    Bucket {
        number: u32,
        count: u32,
        on: Vec<Expr>,
    },
    Rows(u64),
    /// `PERCENT`, in millionths of the table.
    Share(u32),
    Bytes(u64),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Join {
    pub left: Relation,
    pub right: Relation,
    pub kind: JoinKind,
    pub condition: JoinCondition,
}

/// `CROSS JOIN` is `Inner`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
    Semi,
    Anti,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum JoinCondition {
    None,
    On(Expr),
    Using(Vec<String>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LateralView {
    pub input: Relation,
    pub function: Function,
    pub is_outer: bool,
    pub alias: String,
    /// Empty if the function names the columns.
    pub columns: Vec<String>,
}
