//! `CREATE TABLE`, with columns, `LIKE` or `AS SELECT`.
//!
//! As in Hive 4, a table created without `EXTERNAL` is an external table that is marked for purge,
//! unless it is transactional.

use std::collections::BTreeMap;
use std::sync::Arc;

use llap_catalog::{Catalog, Change, TableDetails};
use llap_core::{ColumnDefinition, Error, Result, StorageDescriptor, Table, TableKind};
use llap_parser::ast::{CreateTable, FILES_DATABASE, ObjectName};

use super::definition::{self, BUCKETING_VERSION, COMMENT, EXTERNAL, PURGE, TRANSLATED, already_exists};
use super::write::{Target, Write};
use super::{constraints, conversion, delta, transactional};
use crate::context::Context;
use crate::engine::{Edit, location_of};
use crate::query::Binder;
use crate::settings::keys;
use crate::temporary::is_temporary;

pub fn create(context: &Context, create: &CreateTable, edit: &mut Edit) -> Result<()> {
    if !is_needed(context, create)? {
        return Ok(());
    }
    let (table, details) = define(context, create, create.columns.clone(), create.partition_columns.clone())?;
    if table.is_delta() {
        return delta::create(context, create, table, details, edit);
    }
    if !create.partition_names.is_empty() {
        return Err(Error::semantic("Partition columns need types, unless the table is created AS SELECT"));
    }
    if table.transactional().is_some() {
        conversion::check_has_no_writes(context, &table)?;
        let named = create.location.as_ref().map(|_| &table.storage.location);
        crate::protected::check_not_shared(context, &table, named)?;
    }
    edit.files.create_directory(&table.storage.location)?;
    edit.changes.push(Change::CreateTable(table, details));
    Ok(())
}

/// `AS SELECT`. The table appears with its rows, in one commit.
pub fn bind(binder: &Binder, create: &CreateTable) -> Result<Vec<Write>> {
    let context = binder.context;
    let Some(query) = &create.query else { return Ok(Vec::new()) };
    if !is_needed(context, create)? {
        return Ok(Vec::new());
    }
    if !create.columns.is_empty() || !create.partition_columns.is_empty() || create.like.is_some() {
        return Err(Error::semantic(
            "CREATE TABLE AS SELECT takes its columns and their types from the query",
        ));
    }
    let bound = binder.bind_with_views(query)?;
    let mut columns: Vec<_> = bound.column_names.into_iter().zip(&bound.query.output).collect();
    for name in &create.partition_names {
        let position = columns.iter().position(|(selected, _)| selected == name);
        let position =
            position.ok_or_else(|| Error::semantic(format!("The query has no partition column {name}")))?;
        columns[position..].rotate_left(1);
    }
    let values = columns.iter().map(|(_, column)| column.expr()).collect();
    let mut columns: Vec<_> = (columns.into_iter())
        .map(|(name, column)| ColumnDefinition { name, data_type: column.data_type.clone(), comment: None })
        .collect();
    let partition_columns = columns.split_off(columns.len().saturating_sub(create.partition_names.len()));
    let width = columns.len();
    let (table, details) = define(context, create, columns, partition_columns)?;
    if table.columns.len() != width {
        let wanted = table.columns.len();
        return Err(Error::semantic(format!(
            "The query has {width} columns, and the table's schema {wanted}"
        )));
    }
    check_location_is_free(context, &table)?;
    crate::protected::check_not_shared(
        context,
        &table,
        create.location.as_ref().map(|_| &table.storage.location),
    )?;
    let target = Target::NewTable { details, if_not_exists: create.if_not_exists };
    Ok(vec![Write::new(context, target, Arc::new(table), Vec::new(), query, bound.query, values)?])
}

/// Files that are already there would become rows of the table.
pub fn check_location_is_free(context: &Context, table: &Table) -> Result<()> {
    if context.has_files(&table.storage.location)? {
        let location = &table.storage.location;
        return Err(Error::semantic(format!(
            "CREATE TABLE AS SELECT cannot use {location}: it is not empty"
        )));
    }
    if table.is_delta() { check_has_no_log(context, table) } else { Ok(()) }
}

pub fn check_has_no_log(context: &Context, table: &Table) -> Result<()> {
    match context.engine().storage.delta_log(table)?.exists()? {
        true => Err(Error::semantic(format!("There is already a Delta table at {}", table.storage.location))),
        false => Ok(()),
    }
}

/// Fails if the name is taken, unless the statement says `IF NOT EXISTS`.
pub fn is_needed(context: &Context, create: &CreateTable) -> Result<bool> {
    let name = context.qualify(&create.name);
    let existing = match create.is_temporary {
        true => context.catalog().table(&name)?.filter(|table| is_temporary(table.id)),
        false => context.engine().catalog().table(&name)?,
    };
    match existing.filter(|table| !context.replaces(table)) {
        Some(_) if !create.if_not_exists => Err(already_exists(&name)),
        existing => Ok(existing.is_none()),
    }
}

pub fn define(
    context: &Context,
    create: &CreateTable,
    columns: Vec<ColumnDefinition>,
    partition_columns: Vec<ColumnDefinition>,
) -> Result<(Table, TableDetails)> {
    let name = context.qualify(&create.name);
    let mut location = definition::default_location(context, &name)?;
    let id = if create.is_temporary {
        let (id, directory) = context.catalog().new_temporary_table()?;
        location = location_of(&directory);
        id
    } else {
        context.catalog().new_table_id()?
    };
    if let Some(given) = &create.location {
        location = context.location(given)?;
    }
    let mut properties = BTreeMap::from([(BUCKETING_VERSION.to_owned(), "2".to_owned())]);
    properties.extend(create.properties.iter().cloned());
    properties.extend(create.comment.clone().map(|comment| (COMMENT.to_owned(), comment)));
    let (kind, storage) = (TableKind::Managed, default_storage(context, create)?);
    let mut table = Table { id, version: 0, name, kind, columns, partition_columns, storage, properties };

    let find = |like: &ObjectName| match like.database.as_deref() {
        Some(FILES_DATABASE) => context.files_as_table(&like.name),
        _ => context.table(like),
    };
    let like = create.like.as_ref().map(find).transpose()?;
    if let Some(like) = &like {
        table.columns = like.columns.clone();
        if table.partition_columns.is_empty() {
            table.partition_columns = like.partition_columns.clone();
        }
        if !matches!(like.kind, TableKind::View { .. }) {
            table.storage = like.storage.clone();
        }
    }
    table.storage.location = location;
    if delta::is_asked(create, like.as_deref(), &table) {
        delta::mark(create, &mut table)?;
        set_ownership(context, create, &mut table)?;
        // A table that exists brings its own columns.
        let table = if table.columns.is_empty() { table } else { definition::finish(context, table)? };
        return Ok((table, definition::new_details(context)));
    }
    definition::set_formats(&mut table.storage, &create.file_format, &create.row_format)?;
    table.storage.buckets = create.buckets.clone().map(definition::buckets).or(table.storage.buckets);
    table.storage.skew = create.skew.clone().or(table.storage.skew);

    transactional::choose(context, create, like.as_deref(), &mut table)?;
    set_ownership(context, create, &mut table)?;

    if context.replaced().is_some() && !create.is_temporary {
        // Write ids go by the name, and would leave with the old table.
        if table.transactional().is_some() {
            return Err(Error::unsupported("Replacing a table by a different, transactional one"));
        }
        // The old files stay until the commit.
        table.storage.location = format!("{}-{id}", table.storage.location);
    }

    let table = definition::finish(context, table)?;
    let mut details = definition::new_details(context);
    for constraint in &create.constraints {
        constraints::add(context, &table, &mut details, constraint)?;
    }
    Ok((table, details))
}

fn default_storage(context: &Context, create: &CreateTable) -> Result<StorageDescriptor> {
    let settings = &context.settings;
    let defaults = [(keys::DEFAULT_MANAGED_FORMAT, !create.is_external), (keys::DEFAULT_FORMAT, true)];
    let default = defaults.into_iter().find(|(setting, applies)| *applies && !settings.is(setting, "none"));
    // `INPUTFORMAT` without a SerDe means text's.
    let default = default.filter(|_| create.file_format.is_none());
    definition::default_storage(default.map_or("textfile", |(setting, _)| settings.text(setting)))
}

/// Only a transactional or a temporary table stays managed.
fn set_ownership(context: &Context, create: &CreateTable, table: &mut Table) -> Result<()> {
    let is_transactional = table.transactional().is_some();
    let is_translated = !create.is_external && !create.is_temporary && !is_transactional;
    for key in [TRANSLATED, PURGE].into_iter().filter(|_| is_translated) {
        table.properties.entry(key.to_owned()).or_insert_with(|| "TRUE".to_owned());
    }
    if create.is_external || is_translated || is_transactional && definition::has_flag(table, EXTERNAL) {
        table.kind = TableKind::External;
        table.properties.insert(EXTERNAL.to_owned(), "TRUE".to_owned());
    } else if is_transactional && create.location.is_none() {
        let database = context.database_named(&table.name.database)?;
        let directory = context.engine().managed_location(&database)?;
        table.storage.location = format!("{directory}/{}", table.name.name);
    }
    Ok(())
}
