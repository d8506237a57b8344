//! `UPDATE`, `DELETE` and `MERGE`: which tables allow them, and the write that each becomes.

use llap_catalog::Catalog;
use llap_core::transaction::Transactional;
use llap_core::{Code, DataType, Error, Result, Table, TableKind, Value};
use llap_parser::ast::{self, Clause, Modify, RowAction};

use super::constraints::default_of;
use super::write::{Target, Write};
use super::{drop, write};
use crate::Statement;
use crate::context::Context;
use crate::query::Binder;
use crate::settings::keys;

pub fn prepare(context: Context, statement: Modify) -> Result<Statement> {
    let deletes_all = statement.condition.is_none() && !statement.adds_rows();
    // Such a table cannot lose single rows, but Hive lets it lose them all.
    if deletes_all && context.table(&statement.table)?.transactional() == Some(Transactional::InsertOnly) {
        return Ok(drop::truncate(context, statement.table, Vec::new(), false));
    }
    write::prepare(context, move |binder| bind(binder, &statement))
}

pub fn bind(binder: &Binder, statement: &Modify) -> Result<Vec<Write>> {
    let context = binder.context;
    let table = context.table(&statement.table)?;
    check_allows(&table, statement)?;
    if table.is_delta() {
        // The rows must be read in the very version that the commit follows.
        binder.add(table.clone());
    }
    let details = context.catalog().details(table.id)?;
    let default =
        |name| Ok(default_of(&details, name)?.unwrap_or(ast::Expr::Literal(Value::Null, DataType::Void)));
    let defaults = table.all_columns().map(|column| default(&column.name)).collect::<Result<Vec<_>>>()?;
    let checks_cardinality = context.settings.flag(keys::CHECK_MERGE_CARDINALITY);
    let modified = llap_binder::Modified { table: &table, defaults: &defaults, checks_cardinality };
    let query = binder.bind_modify(statement, &modified)?;

    let verb = match (&statement.source, &statement.clauses[0].action) {
        (Some(_), _) => "Merge into",
        (None, RowAction::Delete) => "Delete from",
        (None, _) => "Update",
    };
    let target = if statement.removes_rows() {
        let inserts = statement.clauses.iter().any(Clause::is_insert);
        Target::Rows { details, verb, adds_rows: statement.adds_rows(), adds_partitions: inserts }
    } else {
        Target::Table { details, is_overwrite: false }
    };
    Ok(vec![Write::of_typed(context, target, table, Vec::new(), query)?])
}

/// As in Hive, a `MERGE` that only inserts suits any table.
fn check_allows(table: &Table, statement: &Modify) -> Result<()> {
    if matches!(table.kind, TableKind::View { .. } | TableKind::MaterializedView(_)) {
        let message = format!("You cannot update or delete records in a view: {}", table.name);
        return Err(Error::new(Code::Numbered(10402), message));
    }
    let (number, kind) = match table.transactional() {
        Some(Transactional::InsertOnly) if statement.removes_rows() => (10414, "insert-only transactional"),
        None if statement.removes_rows() && !table.is_delta() => (10297, "not transactional"),
        _ => return Ok(()),
    };
    let message = format!("Attempt to do update or delete on table {} that is {kind}", table.name.name);
    let hint = "CREATE TRANSACTIONAL TABLE ... STORED AS ORC makes a table that allows it".to_owned();
    Err(Error::new(Code::Numbered(number), message).with_hint(hint))
}
