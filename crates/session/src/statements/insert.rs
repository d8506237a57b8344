//! `INSERT`: matches a query's columns to those of its target.

use std::borrow::Cow;
use std::sync::Arc;

use llap_binder::Bound;
use llap_catalog::{Catalog, TableDetails};
use llap_core::{Code, ColumnDefinition, DataType, Error, Result, Table, TableKind, TableName, Value};
use llap_parser::ast::{
    self, FileFormat, Insert, InsertTarget, PartitionSpec, QueryBody, RowFormat, SelectItem,
};
use llap_plan::Expr;

use super::constraints::default_of;
use super::definition::{self, column_index};
use super::partition_spec::Spec;
use super::write::{Target, Write};
use crate::context::Context;
use crate::query::Binder;
use crate::settings::keys;

pub fn bind(binder: &Binder, inserts: &[Insert]) -> Result<Vec<Write>> {
    let context = binder.context;
    let mut writes = Vec::new();
    for Insert { target, overwrite, query } in inserts {
        match target {
            InsertTarget::Table { name, partition, columns, if_not_exists } => {
                let table = context.writable_table(name)?;
                // An overwrite that read a later version would copy rows whose files it does not remove.
                binder.written.replace(table.is_delta().then(|| table.clone()));
                let table = super::delta::evolved(binder, table, columns, query)?;
                let static_values = static_values(context, &table, partition)?;
                if *if_not_exists && static_values.len() < table.partition_columns.len() {
                    return Err(Error::semantic("IF NOT EXISTS needs a value for each partition column"));
                }
                if *if_not_exists && !Spec::new(context, &table, partition)?.find_all(context)?.is_empty() {
                    continue;
                }
                let details = context.catalog().details(table.id)?;
                let (bound, values) =
                    bind_values(binder, &table, &details, static_values.len(), columns, query)?;
                let target = Target::Table { details, is_overwrite: *overwrite };
                writes.push(Write::new(context, target, table, static_values, query, bound.query, values)?);
            }
            InsertTarget::Directory { path, is_local, row_format, file_format } => {
                let location = context.location(&context.path(path, *is_local)?.to_string())?;
                let bound = binder.bind_with_views(query)?;
                let table = directory_as_table(location, &bound, row_format, file_format)?;
                let values = bound.query.output.iter().map(|column| column.expr()).collect();
                writes.push(Write::new(
                    context,
                    Target::Directory,
                    table,
                    Vec::new(),
                    query,
                    bound.query,
                    values,
                )?);
            }
        }
    }
    Ok(writes)
}

/// The values of the leading partition columns. The others are dynamic.
fn static_values(context: &Context, table: &Table, spec: &PartitionSpec) -> Result<Vec<String>> {
    let values = Spec::new(context, table, spec)?.values;
    let leading: Vec<_> = values.iter().map_while(Clone::clone).collect();
    if leading.len() == values.len() {
        return Ok(leading);
    }
    let refuse = |number, message: &str| {
        Err(Error::new(Code::Numbered(number), format!("Cannot insert into {}: {message}", table.name)))
    };
    if !spec.is_empty() && spec.len() < values.len() {
        return refuse(10006, "the PARTITION clause must name every partition column");
    }
    if values[leading.len()..].iter().any(Option::is_some) {
        return refuse(10094, "a dynamic partition cannot be the parent of a static partition");
    }
    if !context.settings.flag(keys::DYNAMIC_PARTITIONS) {
        return refuse(40000, "hive.exec.dynamic.partition is false, so each partition column needs a value");
    }
    // As in Hive, only a PARTITION clause is held to this.
    if leading.is_empty() && !spec.is_empty() && context.settings.is(keys::DYNAMIC_PARTITION_MODE, "strict") {
        return refuse(
            10096,
            "hive.exec.dynamic.partition.mode is strict, so one partition column needs a value",
        );
    }
    Ok(leading)
}

/// Binds the query, and gives the value of each data column and then of each dynamic partition column.
fn bind_values(
    binder: &Binder,
    table: &Table,
    details: &TableDetails,
    static_count: usize,
    listed: &[String],
    query: &ast::Query,
) -> Result<(Bound, Vec<Expr>)> {
    let environment = &binder.context.environment;
    let dynamic = table.columns.len() + static_count..table.all_columns().count();
    let written: Vec<_> = (0..table.columns.len()).chain(dynamic.clone()).collect();
    // The table's column for each of the query's.
    let mut fed = listed.iter().map(|name| column_index(table, name)).collect::<Result<Vec<_>>>()?;
    if listed.is_empty() {
        fed = table.declared_order();
        fed.retain(|column| !(table.columns.len()..dynamic.start).contains(column));
    }
    let default = |column: usize| {
        let default = default_of(details, &table.column(column).name)?;
        Ok(default.unwrap_or(ast::Expr::Literal(Value::Null, DataType::Void)))
    };
    let bound = binder.bind_with_views(&*fill_defaults(query, &fed, &default)?)?;
    if bound.query.output.len() != fed.len() {
        let (name, wanted, given) = (&table.name, fed.len(), bound.query.output.len());
        let message =
            format!("Cannot insert into {name}: it takes {wanted} columns, but query has {given} columns");
        return Err(Error::new(Code::ColumnCountMismatch, message));
    }

    let mut selected = vec![None; dynamic.end];
    for (column, output) in fed.into_iter().zip(&bound.query.output) {
        if selected[column].replace(output.expr()).is_some()
            || (table.columns.len()..dynamic.start).contains(&column)
        {
            return Err(Error::semantic(format!("Column {} is given two values", table.column(column).name)));
        }
    }
    let value = |column: usize| {
        let ColumnDefinition { name, data_type, .. } = table.column(column);
        let value = match selected[column].take() {
            Some(value) => value,
            None => llap_binder::bind_scalar(&default(column)?, &[], environment)?,
        };
        llap_functions::cast(value, data_type, environment).map_err(|error| {
            Error::new(
                Code::ColumnCountMismatch,
                format!("Cannot insert into column {name} of {}: {error}", table.name),
            )
        })
    };
    let values = written.into_iter().map(value).collect::<Result<_>>()?;
    Ok((bound, values))
}

/// Replaces each `DEFAULT` in a row of values or a select list with that of the column that it feeds.
fn fill_defaults<'a>(
    query: &'a ast::Query,
    fed: &[usize],
    default: &dyn Fn(usize) -> Result<ast::Expr>,
) -> Result<Cow<'a, ast::Query>> {
    let has_default = match &query.body {
        QueryBody::Values { rows, .. } => rows.iter().any(|row| row.contains(&ast::Expr::Default)),
        QueryBody::Select(select) => {
            select.items.iter().any(|item| matches!(item, SelectItem::Expr { expr: ast::Expr::Default, .. }))
        }
        _ => false,
    };
    if !has_default {
        return Ok(Cow::Borrowed(query));
    }
    let mut query = query.clone();
    let cells: Vec<_> = match &mut query.body {
        QueryBody::Values { rows, .. } => rows.iter_mut().flat_map(|row| row.iter_mut().zip(fed)).collect(),
        // After a star the positions are not known, and the binder refuses what is left.
        QueryBody::Select(select) => (select.items.iter_mut())
            .map_while(|item| if let SelectItem::Expr { expr, .. } = item { Some(expr) } else { None })
            .zip(fed)
            .collect(),
        _ => Vec::new(),
    };
    for (cell, column) in cells.into_iter().filter(|(cell, _)| **cell == ast::Expr::Default) {
        *cell = default(*column)?;
    }
    Ok(Cow::Owned(query))
}

/// A table, known to no catalog, that lies in the directory and has the query's columns.
fn directory_as_table(
    location: String,
    bound: &Bound,
    row_format: &Option<RowFormat>,
    file_format: &Option<FileFormat>,
) -> Result<Arc<Table>> {
    let mut storage = definition::default_storage("textfile")?;
    storage.location = location;
    definition::set_formats(&mut storage, file_format, row_format)?;
    let column = |(index, column): (usize, &llap_plan::Column)| {
        let data_type =
            if column.data_type == DataType::Void { DataType::String } else { column.data_type.clone() };
        ColumnDefinition { name: format!("_col{index}"), data_type, comment: None }
    };
    Ok(Arc::new(Table {
        id: 0,
        version: 0,
        name: TableName { database: String::new(), name: String::new() },
        kind: TableKind::External,
        columns: bound.query.output.iter().enumerate().map(column).collect(),
        partition_columns: Vec::new(),
        storage,
        properties: Default::default(),
    }))
}
