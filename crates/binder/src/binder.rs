//! Where in a statement we are, and what the statement has defined so far.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;

use llap_core::{Code, DataType, Error, Result, TableName};
use llap_functions::Environment;
use llap_plan::{Column, ColumnId, Expr, Node, Plan, Query, build, walk};

use crate::guard::Guards;
use crate::query::CommonTables;
use crate::scope::{Named, Outer, Scope};
use crate::virtual_columns::VirtualColumns;
use crate::{Options, Tables};

/// The parser limits one text. This limits what views and common tables add up to.
const MAX_DEPTH: usize = 4 * llap_parser::MAX_DEPTH;
/// Views and macros that use each other twice grow exponentially when they are expanded.
const MAX_SIZE: usize = 5_000_000;

/// A place in a statement. A nested query is bound by a changed copy.
#[derive(Clone, Copy)]
pub struct Binder<'a> {
    pub tables: &'a dyn Tables,
    pub options: &'a Options,
    pub env: &'a Arc<Environment>,
    /// The database of unqualified table names.
    pub database: &'a str,
    /// The view whose text this is.
    pub view_name: Option<&'a TableName>,
    pub common_tables: Option<&'a CommonTables<'a>>,
    pub outer: Option<&'a Outer<'a>>,
    pub definitions: &'a Definitions,
}

/// What all parts of a statement share.
#[derive(Default)]
pub struct Definitions {
    column_names: RefCell<Vec<Arc<str>>>,
    shared: RefCell<Vec<Plan>>,
    depth: Cell<usize>,
    size: Cell<usize>,
    pub virtual_columns: VirtualColumns,
    /// Those, and any others that were named and not found.
    pub missed_columns: Cell<VirtualColumns>,
    pub guards: Guards,
    /// Whether a `DISTRIBUTE BY` has been bound.
    pub has_distribution: Cell<bool>,
}

/// A plan, and the names under which its columns are seen.
pub struct Relation {
    pub plan: Plan,
    pub scope: Scope,
}

impl Definitions {
    pub fn with(virtual_columns: VirtualColumns) -> Self {
        Self { virtual_columns, missed_columns: Cell::new(virtual_columns), ..Self::default() }
    }

    pub fn into_query(self, root: Plan, output: Vec<Column>) -> Query {
        let (shared, column_names) = (self.shared.into_inner(), self.column_names.into_inner());
        let mut query = Query { root, output, shared, column_names };
        self.guards.remove_needless_barriers(&mut query);
        query
    }
}

impl<'a> Binder<'a> {
    pub fn new(
        tables: &'a dyn Tables,
        options: &'a Options,
        env: &'a Arc<Environment>,
        definitions: &'a Definitions,
    ) -> Self {
        Self {
            tables,
            options,
            env,
            database: &env.database,
            view_name: None,
            common_tables: None,
            outer: None,
            definitions,
        }
    }

    /// The same place, without the columns of the queries around it.
    pub fn detached<'b>(self, database: &'b str, common_tables: Option<&'b CommonTables<'b>>) -> Binder<'b>
    where
        'a: 'b,
    {
        Binder { database, common_tables, outer: None, ..self }
    }

    pub fn with_common_tables<'b>(self, common_tables: &'b CommonTables<'b>) -> Binder<'b>
    where
        'a: 'b,
    {
        Binder { common_tables: Some(common_tables), ..self }
    }

    pub fn with_outer<'b>(self, outer: &'b Outer<'b>) -> Binder<'b>
    where
        'a: 'b,
    {
        Binder { outer: Some(outer), ..self }
    }

    /// Ids grow, so a column of an outer query has a lower id than any of this one's.
    pub fn next_id(&self) -> ColumnId {
        ColumnId(self.definitions.column_names.borrow().len() as u32)
    }

    pub fn column(&self, name: impl Into<Arc<str>>, data_type: DataType) -> Column {
        let id = self.next_id();
        self.definitions.column_names.borrow_mut().push(name.into());
        Column { id, data_type }
    }

    /// A new column with the name and the type of another.
    pub fn column_like(&self, column: &Column) -> Column {
        let name = Arc::clone(&self.definitions.column_names.borrow()[column.id.0 as usize]);
        self.column(name, column.data_type.clone())
    }

    /// A new column to hold `expr`.
    pub fn column_for(&self, expr: &Expr) -> Column {
        let data_type = expr.data_type.clone();
        match expr.as_column() {
            Some(id) => self.column_like(&Column { id, data_type }),
            None => self.column("expr", data_type),
        }
    }

    /// A new column that the query can name.
    pub fn define(&self, table: Option<&Arc<str>>, name: &str, data_type: &DataType) -> Named {
        let name: Arc<str> = name.into();
        Named::new(table.cloned(), Arc::clone(&name), self.column(name, data_type.clone()))
    }

    /// Moves a plan to `Query::shared`, and returns its index.
    pub fn share(&self, plan: Plan) -> usize {
        let mut shared = self.definitions.shared.borrow_mut();
        shared.push(plan);
        shared.len() - 1
    }

    /// Shares `plan`, and leaves a reader that gives the same columns. Returns the index, and those
    /// columns as the shared plan has them.
    pub fn share_in_place(&self, plan: &mut Plan) -> (usize, Vec<Column>) {
        let own = plan.columns();
        let sources: Vec<_> = own.iter().map(|column| self.column_like(column)).collect();
        let ids: HashMap<_, _> = own.iter().zip(&sources).map(|(own, source)| (own.id, source.id)).collect();
        walk::rename_columns(plan, &ids);
        let index = self.share(build::take(plan));
        let columns = own.into_iter().zip(sources.iter().map(|source| source.id)).collect();
        *plan = Plan::new(Node::Shared { index, columns }, Vec::new());
        (index, sources)
    }

    /// Reads `sources` from a shared plan into new columns.
    pub fn read_shared(&self, index: usize, sources: &[Column]) -> (Plan, Vec<Column>) {
        let own: Vec<_> = sources.iter().map(|source| self.column_like(source)).collect();
        let columns = own.iter().cloned().zip(sources.iter().map(|source| source.id)).collect();
        (Plan::new(Node::Shared { index, columns }, Vec::new()), own)
    }

    /// Runs `bind` one level deeper.
    pub fn nested<T>(self, bind: impl FnOnce() -> Result<T>) -> Result<T> {
        let depth = self.definitions.depth.get();
        if depth == MAX_DEPTH {
            return Err(too_deep());
        }
        self.grow(1)?;
        self.definitions.depth.set(depth + 1);
        let result = bind();
        self.definitions.depth.set(depth);
        result
    }

    /// Refuses to stack so many joins that the plan would be too deep.
    pub fn check_joins(&self, joins: usize) -> Result<()> {
        if self.definitions.depth.get() + joins > MAX_DEPTH {
            return Err(too_deep());
        }
        Ok(())
    }

    /// Counts `parts` expressions or columns against the limit of a statement.
    pub fn grow(&self, parts: usize) -> Result<()> {
        let size = self.definitions.size.get().saturating_add(parts);
        self.definitions.size.set(size);
        if size > MAX_SIZE {
            let message =
                format!("The query has more than {MAX_SIZE} parts once its views and macros are expanded");
            return Err(Error::new(Code::LimitExceeded, message));
        }
        Ok(())
    }

    pub fn call(&self, name: &str, args: Vec<Expr>) -> Result<Expr> {
        llap_functions::call(name, args, self.env)
    }

    pub fn cast(&self, expr: Expr, to: &DataType) -> Result<Expr> {
        llap_functions::cast(expr, to, self.env)
    }
}

fn too_deep() -> Error {
    Error::new(
        Code::LimitExceeded,
        format!("The query has more than {MAX_DEPTH} levels of nesting and joins"),
    )
}
