//! The `SHOW` family, in Hive's layouts.

use std::sync::Arc;

use llap_catalog::Catalog;
use llap_core::{Error, Result, Table, TableKind};
use llap_parser::ast::Show;
use regex::RegexBuilder;

use super::definition::type_name;
use super::partition_spec::Spec;
use super::{set, show_create, show_partitions, table_status};
use crate::Statement;
use crate::context::Context;

pub fn show(context: &Context, show: Show) -> Result<Statement> {
    Ok(match show {
        Show::Databases { pattern } => {
            let names = like(context.catalog().database_names()?, pattern)?;
            Statement::lines("database_name", context.session.visible_databases(names)?)
        }
        Show::Tables { database, pattern, table_type: None } => {
            let database = context.listed_database(database.as_ref().unwrap_or(&context.database))?;
            Statement::lines("tab_name", like(context.visible_table_names(&database)?, pattern)?)
        }
        Show::Tables { database, pattern, table_type } => Statement::lines(
            "tab_name",
            of_type(tables(context, database, pattern)?, table_type)?.iter().map(|table| &table.name.name),
        ),
        Show::Views { database, pattern } => {
            let mut views = tables(context, database, pattern)?;
            views.retain(|table| matches!(table.kind, TableKind::View { .. }));
            Statement::lines("tab_name", views.iter().map(|view| &view.name.name))
        }
        Show::MaterializedViews { database, pattern } => {
            super::materialized::listing(context, &tables(context, database, pattern)?)
        }
        Show::TableTypes { database, pattern, table_type } => {
            let row = |table: Arc<Table>| vec![table.name.name.clone(), type_name(&table).into()];
            let rows =
                of_type(tables(context, database, pattern)?, table_type)?.into_iter().map(row).collect();
            Statement::listing(&["tab_name", "table_type"], rows)
        }
        Show::TableStatus { database, pattern, partition } => {
            let mut lines = Vec::new();
            let is_open =
                |table: &Arc<Table>| context.limited_user().map_or(Ok(true), |it| it.sees_all_of(table));
            for table in crate::access::keep(tables(context, database, pattern)?, is_open)? {
                let partition = Spec::find_if_given(context, &table, &partition)?;
                lines.extend(table_status::lines(context, &table, partition.as_ref())?);
            }
            Statement::lines("tab_name", lines)
        }
        Show::Functions { pattern } => Statement::lines("tab_name", like(function_names(context)?, pattern)?),
        Show::Columns { table, pattern, is_sorted } => {
            let names =
                context.described_table(&table)?.all_columns().map(|column| column.name.clone()).collect();
            let mut names = matching(names, pattern, &[('*', ".*"), ('|', "|")])?;
            if is_sorted {
                names.sort();
            }
            Statement::lines("field", names)
        }
        Show::Partitions { table, partition, filter, order_by, limit } => {
            let table = context.table(&table)?;
            let names = show_partitions::names(context, &table, &partition, filter.as_ref(), &order_by)?;
            Statement::lines(
                "partition",
                names.into_iter().take(limit.map_or(usize::MAX, |limit| limit as usize)),
            )
        }
        Show::TableProperties { table, key } => properties(&*context.table(&table)?, key),
        Show::CreateTable(name) => {
            let table = context.table(&name)?;
            let details = context.details(&table)?;
            let statement = show_create::table(&table, &details, name.database.is_some());
            Statement::lines("createtab_stmt", statement.lines())
        }
        Show::CreateDatabase(name) => {
            Statement::lines("createdb_stmt", show_create::database(&context.database_named(&name)?).lines())
        }
        Show::Conf(key) => set::show_conf(&key)?,
    })
}

fn tables(context: &Context, database: Option<String>, pattern: Option<String>) -> Result<Vec<Arc<Table>>> {
    let database = context.database_named(database.as_ref().unwrap_or(&context.database))?;
    let mut tables = context.catalog().tables(&database.name)?;
    let names = like(tables.iter().map(|table| table.name.name.clone()).collect(), pattern)?;
    tables.retain(|table| names.binary_search(&table.name.name).is_ok());
    context.session.visible_tables(tables)
}

fn of_type(mut tables: Vec<Arc<Table>>, wanted: Option<String>) -> Result<Vec<Arc<Table>>> {
    const TYPES: [&str; 4] = ["EXTERNAL_TABLE", "MANAGED_TABLE", "MATERIALIZED_VIEW", "VIRTUAL_VIEW"];
    let Some(wanted) = wanted else { return Ok(tables) };
    if !TYPES.contains(&wanted.as_str()) {
        return Err(Error::semantic(format!("The table type {wanted} is none of {}", TYPES.join(", "))));
    }
    tables.retain(|table| type_name(table) == wanted);
    Ok(tables)
}

fn function_names(context: &Context) -> Result<Vec<String>> {
    let mut names: Vec<_> =
        llap_functions::names().chain(llap_aggregates::names()).map(String::from).collect();
    names.extend(context.macros.keys().cloned());
    names.extend(context.function_names()?);
    names.sort();
    names.dedup();
    Ok(names)
}

fn properties(table: &Table, key: Option<String>) -> Statement {
    let rows = match key {
        None => table.properties.iter().map(|(key, value)| vec![key.clone(), value.clone()]).collect(),
        Some(key) => match table.properties.get(&key) {
            Some(value) => vec![vec![key, value.clone()]],
            None => vec![vec![format!("Table {} does not have property: {key}", table.name)]],
        },
    };
    Statement::listing(&["prpt_name", "prpt_value"], rows)
}

/// Since Hive 4, only `SHOW COLUMNS` takes `*` and `|`.
fn like(names: Vec<String>, pattern: Option<String>) -> Result<Vec<String>> {
    matching(names, pattern, &[('%', ".*"), ('_', ".")])
}

/// `wildcards` gives the regular expression for each character that is not itself.
fn matching(
    mut names: Vec<String>,
    pattern: Option<String>,
    wildcards: &[(char, &str)],
) -> Result<Vec<String>> {
    let Some(pattern) = pattern else { return Ok(names) };
    let mut expression = String::new();
    let mut letters = pattern.chars();
    while let Some(letter) = letters.next() {
        match wildcards.iter().find(|(wildcard, _)| *wildcard == letter) {
            Some((_, meaning)) => expression += meaning,
            None if letter == '\\' => {
                expression += &regex::escape(&letters.next().unwrap_or(letter).to_string())
            }
            None => expression += &regex::escape(&letter.to_string()),
        }
    }
    let regex = RegexBuilder::new(&format!("^(?:{expression})$")).case_insensitive(true).build();
    let regex = regex.map_err(|_| Error::semantic("The name pattern is too long"))?;
    names.retain(|name| regex.is_match(name));
    Ok(names)
}
