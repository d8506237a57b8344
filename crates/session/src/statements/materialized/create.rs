//! `CREATE MATERIALIZED VIEW`. The view appears with its rows, as a table does that is created `AS SELECT`.

use std::sync::Arc;

use llap_catalog::transactions::Operation;
use llap_core::materialized::{Build, Materialized};
use llap_core::{ColumnDefinition, Error, Result, Table, TableKind};
use llap_parser::ast::{CreateMaterialized, CreateTable, FileFormat};
use llap_store::cancellable;

use super::{check_can_rewrite, compile};
use crate::Statement;
use crate::context::Context;
use crate::query::{Binder, bind_and_open};
use crate::settings::keys;
use crate::statements::definition::{self, EXTERNAL, PURGE, TRANSLATED};
use crate::statements::write::view::{self, DISTRIBUTE_COLUMNS, SORT_COLUMNS};
use crate::statements::write::{Target, Write};
use crate::statements::{create_table, view_text};
use crate::temporary::is_temporary;
use crate::views::MEANING_SETTINGS;
use crate::views::freshness::{self, WINDOW};

pub fn prepare(context: Context, create: CreateMaterialized) -> Result<Statement> {
    let (bound, sources) = bind_and_open(&context, |binder| bind(binder, &create))?;
    Ok(Statement::new(None, move |client| {
        let Some((write, build)) = bound else { return Ok(Default::default()) };
        let table = write.destination.table().clone();
        if table.transactional().is_none() {
            return view::run(&context, write, sources, build, client);
        }
        // Locks come before snapshots.
        context.transaction().lock(&table, Operation::Insert, client.cancellation)?;
        let (bound, sources) =
            cancellable(client.cancellation, || bind_and_open(&context, |it| bind(it, &create)))?;
        bound.map_or(Ok(Default::default()), |(write, build)| {
            view::run(&context, write, sources, build, client)
        })
    }))
}

/// `None` if the view exists, and the statement allows that.
pub fn bind(binder: &Binder, create: &CreateMaterialized) -> Result<Option<(Write, Option<Build>)>> {
    let context = binder.context;
    let needed = create_table::is_needed(context, &create.table)?;
    let Some(query) = create.table.query.as_ref().filter(|_| needed) else { return Ok(None) };
    let author = Binder::without_macros(context);
    let bound = author.bind(query)?;
    let sources: Vec<_> = author.into_tables().collect();
    sources.iter().try_for_each(|table| crate::system::check_has_files(table))?;
    if let Some(table) = sources.iter().find(|table| is_temporary(table.id)) {
        return Err(Error::semantic(format!("View definition references temporary table {}", table.name)));
    }
    let columns = bound.column_names.into_iter().zip(bound.query.output);
    let columns = columns.map(|(name, it)| ColumnDefinition { name, data_type: it.data_type, comment: None });
    let (mut table, details) = define(context, create, columns.collect())?;

    let names: Vec<_> = table.all_columns().map(|column| column.name.clone()).collect();
    let is_reordered = !table.partition_columns.is_empty();
    let mut materialized = Materialized {
        query: view_text::expand_as(context, &create.text, &names, &names, is_reordered)?,
        original_query: create.text.clone(),
        is_rewrite_enabled: create.is_rewrite_enabled,
        ..Materialized::default()
    };
    table.kind = TableKind::MaterializedView(Arc::new(materialized.clone()));
    let compiled = compile(binder, &table)?;
    if compiled.tables.is_empty() {
        return Err(Error::semantic("Materialized view must have a table defined."));
    }
    if create.is_rewrite_enabled {
        check_can_rewrite(&compiled)?;
    }
    materialized.sources = compiled.sources();
    table.kind = TableKind::MaterializedView(Arc::new(materialized));

    create_table::check_location_is_free(context, &table)?;
    let named = create.table.location.as_ref().map(|_| &table.storage.location);
    crate::protected::check_not_shared(context, &table, named)?;
    let build = freshness::new_build(context, &compiled)?;
    let target = Target::NewTable { details, if_not_exists: create.table.if_not_exists };
    Ok(Some((Write::of_view(context, target, Arc::new(table), compiled.query)?, build)))
}

/// The table that is to hold the rows.
fn define(
    context: &Context,
    create: &CreateMaterialized,
    mut columns: Vec<ColumnDefinition>,
) -> Result<(Table, llap_catalog::TableDetails)> {
    let settings = &context.settings;
    let mut partition_columns = Vec::new();
    for name in &create.table.partition_names {
        let place = columns.iter().position(|column| column.name == *name);
        let place =
            place.ok_or_else(|| Error::semantic(format!("The query has no partition column {name}")))?;
        partition_columns.push(columns.remove(place));
    }
    let default = || FileFormat::Named(settings.text(keys::VIEW_FORMAT).to_lowercase());
    let file_format = Some(create.table.file_format.clone().unwrap_or_else(default));
    let statement = CreateTable { file_format, query: None, ..create.table.clone() };
    let width = columns.len();
    let (mut table, details) = create_table::define(context, &statement, columns, partition_columns)?;
    if table.is_delta() || table.columns.len() != width {
        return Err(Error::unsupported(
            "A materialized view whose properties give it another layout or schema",
        ));
    }
    table.properties.retain(|key, _| ![EXTERNAL, PURGE, TRANSLATED].contains(&key.as_str()));
    if create.table.location.is_none() {
        let directory = context.engine().managed_location(&context.database_named(&table.name.database)?)?;
        table.storage.location = format!("{directory}/{}", table.name.name);
    }

    for setting in MEANING_SETTINGS {
        table.properties.remove(setting.key);
        let own = Some(settings.text(setting)).filter(|_| !settings.is(setting, setting.default));
        table.properties.extend(own.map(|value| (setting.key.to_owned(), value.to_owned())));
    }
    let window =
        table.properties.get(WINDOW).map_or(settings.text(keys::VIEW_WINDOW), String::as_str).to_owned();
    if freshness::parse_window(&window)? > 0 {
        table.properties.insert(WINDOW.to_owned(), window);
    }
    for (key, names) in [(DISTRIBUTE_COLUMNS, &create.distributed_on), (SORT_COLUMNS, &create.sorted_on)] {
        names.iter().try_for_each(|name| definition::column_index(&table, name).map(drop))?;
        let list = (!names.is_empty()).then(|| serde_json::json!(names).to_string());
        table.properties.extend(list.map(|list| (key.to_owned(), list)));
    }
    Ok((table, details))
}
