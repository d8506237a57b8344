//! Syntax trees to typed plans: names are resolved by Hive's rules, and subqueries become joins.
//!
//! # Invariants
//!
//! - Types come from `llap_functions` and `llap_aggregates`; this crate has no coercions of its own.
//! - No expression in a finished plan refers to a column of an outer query.
//! - Plans are plain rather than fast: finding join keys, pushing filters down and pruning columns
//!   are the optimizer's work.

mod binder;
mod block;
mod decorrelate;
mod errors;
mod expr;
mod from;
mod grouping;
mod guard;
mod join;
mod many_windows;
mod modify;
mod names;
mod order;
mod precision;
mod query;
mod rewrite;
mod routine;
mod row_number;
mod sample;
mod scope;
mod select;
mod set_operation;
mod subquery;
#[cfg(test)]
mod tests;
mod tuples;
mod view;
mod virtual_columns;
mod window;

use std::collections::HashMap;
use std::sync::Arc;

use llap_core::{Code, DataType, Error, Field, Result, Table, TableName, Value};
use llap_functions::Environment;
use llap_parser::ast;
use llap_plan::{Expr, Query, Sandbox};
use llap_workers::Function;

use crate::binder::{Binder, Definitions};
use crate::block::{Block, Stage};
pub use crate::errors::unsafe_query;
pub use crate::guard::{Guard, Reader};
pub use crate::modify::{Effect, Modified};
pub use crate::routine::is_built_in;
use crate::scope::Scope;

/// The tables and views that a statement can see.
pub trait Tables {
    fn table(&self, name: &TableName) -> Result<Option<Arc<Table>>>;

    /// An earlier version of `table`, or its changes, as a table with an id of its own.
    fn past(&self, table: &Table, _past: &ast::Past) -> Result<Arc<Table>> {
        Err(Error::unsupported(format!("Reading the past of {}", table.name)))
    }

    /// Used only to suggest a name after a miss.
    fn table_names(&self, database: &str) -> Result<Vec<String>>;

    /// Says that the text of `view` names `table`.
    fn read_by_view(&self, _table: &Table, _view: &TableName) {}

    /// Fails if no column of `table` may be read. `None` if no one's access is controlled.
    fn guard(&self, _table: &Table, _reader: &Reader) -> Result<Option<Guard>> {
        Ok(None)
    }

    /// Fails unless these columns of a table that has a [`Guard`] may be read.
    fn check_columns(&self, _table: &Table, _reader: &Reader, _columns: &[&str]) -> Result<()> {
        Ok(())
    }

    /// Fails unless Java methods may be called by name.
    fn check_reflection(&self, _reader: &Reader) -> Result<()> {
        Ok(())
    }

    fn temporary_function(&self, _name: &str) -> Result<Option<Arc<Function>>> {
        Ok(None)
    }

    /// Fails unless it may be called.
    fn permanent_function(&self, _name: &TableName, _reader: &Reader) -> Result<Option<Arc<Function>>> {
        Ok(None)
    }

    /// Fails unless that function may be called, or with none a script be run.
    fn check_code(&self, _function: Option<&str>, _reader: &Reader) -> Result<()> {
        Ok(())
    }

    /// What a script is started with.
    fn script_sandbox(&self) -> Result<Sandbox> {
        Err(Error::unsupported("TRANSFORM in this place"))
    }

    /// What the user may know of an error in one of a table's filters or masks.
    fn policy_error(&self, _table: &Table, error: Error) -> Error {
        error
    }

    /// The size of a table's files.
    fn bytes(&self, table: &Arc<Table>) -> Result<u64> {
        Err(Error::unsupported(format!("Sampling {} by size", table.name)))
    }

    /// Asks that the table be read with each file as a partition, whose last value is the file's name.
    fn split_by_file(&self, table: &Table) -> Result<()> {
        Err(Error::unsupported(format!("Naming the files of {}", table.name)))
    }
}

/// The virtual column that names a row's file. A scan has it as its table's last partition column.
pub const FILE_NAME: &str = "input__file__name";
/// The virtual column that identifies a row within its partition of a full transactional table.
pub const ROW_ID: &str = "row__id";

/// The settings and definitions of a session that change binding.
#[derive(Clone, Debug)]
pub struct Options {
    /// `hive.default.nulls.last`: whether NULL sorts as the greatest value.
    pub nulls_last: bool,
    /// `hive.groupby.position.alias`
    pub group_by_position: bool,
    /// `hive.orderby.position.alias`
    pub order_by_position: bool,
    /// `hive.resultset.use.unique.column.names`: whether result names carry their table.
    pub unique_column_names: bool,
    /// `hive.support.quoted.identifiers=none`: whether a quoted name in a select list is a pattern.
    pub has_column_patterns: bool,
    /// `hive.strict.checks.orderby.no.limit`
    pub order_needs_limit: bool,
    /// `hive.strict.checks.offset.no.orderby`
    pub offset_needs_order: bool,
    /// `hive.exec.script.allow.partial.consumption`
    pub scripts_may_stop_reading: bool,
    pub macros: Arc<Macros>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            nulls_last: true,
            group_by_position: false,
            order_by_position: true,
            unique_column_names: true,
            has_column_patterns: false,
            order_needs_limit: false,
            offset_needs_order: false,
            scripts_may_stop_reading: false,
            macros: Arc::default(),
        }
    }
}

/// By name. A macro hides a built-in function.
pub type Macros = HashMap<String, Macro>;

/// What `CREATE TEMPORARY MACRO` defines.
#[derive(Clone, Debug)]
pub struct Macro {
    parameters: Vec<Field>,
    /// Its column ids are positions in `parameters`.
    body: Expr,
}

impl Macro {
    /// The body may call the macros that `options` already has.
    pub fn new(
        parameters: Vec<Field>,
        body: &ast::Expr,
        options: &Options,
        env: &Arc<Environment>,
    ) -> Result<Self> {
        let body = bind_over_columns(body, &parameters, options, env)?;
        Ok(Self { parameters, body })
    }
}

/// A bound query, and two names for each column of `query.output`.
#[derive(Clone, Debug)]
pub struct Bound {
    pub query: Query,
    /// As clients see them, such as `emp.id`.
    pub names: Vec<String>,
    /// As a table or a view made from the query names them: unqualified and distinct.
    pub column_names: Vec<String>,
    /// Whether the plan ends in a projection that only casts results to the narrower types that Hive reports.
    pub is_narrowed: bool,
}

pub fn bind_query(
    query: &ast::Query,
    tables: &dyn Tables,
    options: &Options,
    env: &Arc<Environment>,
) -> Result<Bound> {
    let (result, definitions) = bind_statement(tables, options, env, |binder| binder.query(query))?;
    let output = result.scope.columns();
    let query = precision::narrow_result(definitions.into_query(result.plan, output.clone()), env)?;
    Ok(Bound {
        names: names::for_clients(&result.scope, options.unique_column_names),
        column_names: names::for_table(&result.scope),
        is_narrowed: query.output != output,
        query,
    })
}

/// Gives, in the table's types: its data columns, unless the statement only deletes; its partition
/// columns; and `ROW__ID` and an [`Effect`], unless it only inserts.
pub fn bind_modify(
    statement: &ast::Modify,
    modified: &Modified,
    tables: &dyn Tables,
    options: &Options,
    env: &Arc<Environment>,
) -> Result<Query> {
    let ((plan, output), definitions) =
        bind_statement(tables, options, env, |binder| binder.modify(statement, modified))?;
    Ok(definitions.into_query(plan, output))
}

/// Binds again for as long as that finds virtual columns which scans lack.
fn bind_statement<T>(
    tables: &dyn Tables,
    options: &Options,
    env: &Arc<Environment>,
    bind: impl Fn(Binder) -> Result<T>,
) -> Result<(T, Definitions)> {
    let mut definitions = Definitions::default();
    loop {
        let result = bind(Binder::new(tables, options, env, &definitions));
        if definitions.missed_columns.get() == definitions.virtual_columns {
            let result = result?;
            definitions.guards.check_columns(tables)?;
            return Ok((result, definitions));
        }
        definitions = Definitions::with(definitions.missed_columns.get());
    }
}

/// The value of an expression that reads no column, such as that of a partition.
pub fn bind_constant(expr: &ast::Expr, env: &Arc<Environment>) -> Result<(Value, DataType)> {
    let expr = bind_scalar(expr, &[], env)?;
    Ok((expr::evaluate_constant(&expr, env)?, expr.data_type))
}

/// An expression over `columns`, whose positions are their column ids.
pub fn bind_scalar(expr: &ast::Expr, columns: &[Field], env: &Arc<Environment>) -> Result<Expr> {
    bind_over_columns(expr, columns, &Options::default(), env)
}

fn bind_over_columns(
    expr: &ast::Expr,
    columns: &[Field],
    options: &Options,
    env: &Arc<Environment>,
) -> Result<Expr> {
    let definitions = Definitions::default();
    let tables = NoTables(env);
    let binder = Binder::new(&tables, options, env, &definitions);
    let scope: Scope =
        columns.iter().map(|field| binder.define(None, &field.name, &field.data_type)).collect();
    Block::new(binder, &scope).expr_at(Stage::Alone, expr)
}

struct NoTables<'a>(&'a Environment);

impl Tables for NoTables<'_> {
    fn check_reflection(&self, _: &Reader) -> Result<()> {
        let message = "Permission denied: it takes the admin role to call reflect, reflect2 or java_method";
        if self.0.may_reflect { Ok(()) } else { Err(Error::new(Code::PermissionDenied, message)) }
    }

    fn table(&self, name: &TableName) -> Result<Option<Arc<Table>>> {
        Err(Error::unsupported(format!("Reading {name} in this expression")))
    }

    fn table_names(&self, _: &str) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}
