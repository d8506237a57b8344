//! `CREATE TABLE ... STORED BY DELTA`: a new log, or a name for one that exists.
//!
//! A table is registered as Spark registers it, so that Spark finds it in a metastore.

use std::sync::Arc;

use llap_catalog::{Change, TableDetails};
use llap_core::delta::{PATH, PROVIDER};
use llap_core::{ColumnDefinition, DataType, Error, Result, StorageDescriptor, Table};
use llap_delta::{Draft, State};
use llap_parser::ast::{self, CreateTable, DELTA_FORMAT, FileFormat};

use super::alter::{add_constraint, check_conditions, is_catalog_property};
use crate::context::Context;
use crate::engine::Edit;
use crate::query::Binder;
use crate::settings::keys;
use crate::statements::definition::{self, BUCKETING_VERSION, PURGE, TRANSLATED};

pub fn is_asked(create: &CreateTable, like: Option<&Table>, table: &Table) -> bool {
    table.is_delta()
        || match &create.file_format {
            Some(format) => *format == FileFormat::Named(DELTA_FORMAT.to_owned()),
            None => like.is_some_and(Table::is_delta),
        }
}

/// Makes a new definition that of a Delta table.
pub fn mark(create: &CreateTable, table: &mut Table) -> Result<()> {
    let is_other = |format: &FileFormat| !matches!(format, FileFormat::Named(name) if name == DELTA_FORMAT);
    let is_transactional = create.is_transactional || create.is_managed || table.transactional().is_some();
    let clauses = [
        ("TEMPORARY", create.is_temporary),
        ("TRANSACTIONAL or MANAGED", is_transactional),
        ("CLUSTERED BY", create.buckets.is_some()),
        ("SKEWED BY", create.skew.is_some()),
        ("ROW FORMAT", create.row_format.is_some()),
        ("STORED AS", create.file_format.as_ref().is_some_and(is_other)),
    ];
    if let Some((clause, _)) = clauses.iter().find(|(_, is_given)| *is_given) {
        return Err(Error::unsupported(format!("{clause} for a Delta table")));
    }
    table.properties.remove(BUCKETING_VERSION);
    table.properties.insert(PROVIDER.to_owned(), "delta".to_owned());
    let location = std::mem::take(&mut table.storage.location);
    table.storage = StorageDescriptor { location, ..llap_formats::stored_as("parquet")? };
    Ok(())
}

/// For a statement without a query. `table` has been marked.
pub fn create(
    context: &Context,
    create: &CreateTable,
    mut table: Table,
    details: TableDetails,
    edit: &mut Edit,
) -> Result<()> {
    let log = context.engine().storage.delta_log(&table)?;
    let is_new = !log.exists()?;
    let directory = &table.storage.location;
    if (is_new && context.has_files(directory)?) || (!is_new && create.location.is_none()) {
        let message = format!("A new Delta table cannot use {directory}: it is not empty");
        return Err(
            Error::semantic(message).with_hint("To use a table that is there, name its LOCATION".to_owned())
        );
    }
    let wanted = (!table.columns.is_empty()).then(|| {
        let mut draft = draft_of(&table, &create.partition_names)?;
        for constraint in &create.constraints {
            add_constraint(&mut draft, constraint)?;
        }
        let state = draft.finish(log.root())?;
        check_conditions(context, &state).map(|()| state)
    });
    match (wanted.transpose()?, is_new) {
        (Some(wanted), true) => {
            let mut change = super::change(context, "CREATE TABLE");
            change.define(None, &wanted);
            log.create(change)?;
        }
        (None, true) => {
            return Err(Error::semantic(format!("{directory} has no Delta table, so name the columns")));
        }
        (wanted, false) => {
            check_agrees(&table, wanted.as_deref(), &*log.latest()?)?;
            // It was not this statement that made the files.
            let is_implied = |key: &String| create.properties.iter().all(|(given, _)| given != key);
            table
                .properties
                .retain(|key, _| ![PURGE, TRANSLATED].contains(&key.as_str()) || !is_implied(key));
        }
    }
    register(context, &table, details, edit)
}

/// `keys` name partition columns among the table's data columns.
pub fn draft_of(table: &Table, keys: &[String]) -> Result<Draft> {
    let own_keys = table.partition_columns.iter().map(|column| column.name.clone());
    let mut draft = Draft::new(own_keys.chain(keys.iter().cloned()).collect());
    table.all_columns().try_for_each(|column| draft.add_column(column))?;
    for (key, value) in logged_properties(table) {
        draft.set_property(key, Some(value))?;
    }
    Ok(draft)
}

fn logged_properties(table: &Table) -> impl Iterator<Item = (&String, &String)> {
    table.properties.iter().filter(|(key, _)| !is_catalog_property(key) && *key != PROVIDER)
}

/// What a statement says of a table that exists must be true of it.
fn check_agrees(table: &Table, wanted: Option<&State>, found: &State) -> Result<()> {
    let differs = |what: &str| Err(Error::semantic(format!("The Delta table at {} has {what}", found.root)));
    let shape = |columns: &[llap_delta::Column]| -> Vec<_> {
        columns.iter().map(|it| (it.definition.name.clone(), it.definition.data_type.clone())).collect()
    };
    if let Some(State { columns, .. }) = wanted {
        if [&columns.data, &columns.partition].map(|it| shape(it))
            != [&found.columns.data, &found.columns.partition].map(|it| shape(it))
        {
            return differs("other columns")
                .map_err(|error: Error| error.with_hint("Leave them out".to_owned()));
        }
        let is_laxer =
            columns.all().zip(found.columns.all()).any(|(it, own)| !it.is_nullable() && own.is_nullable());
        if is_laxer || columns.checks.iter().any(|check| !found.columns.checks.contains(check)) {
            return differs("other constraints");
        }
    }
    let is_other = |(key, value): &(&String, &String)| {
        *key != definition::COMMENT
            && found.metadata.property(key).is_none_or(|own| !own.eq_ignore_ascii_case(value))
    };
    logged_properties(table)
        .find(is_other)
        .map_or(Ok(()), |(key, _)| differs(&format!("another value of {key}")))
}

/// Spark's placeholder column stands for those of the log, which may have types that Hive or Spark lacks.
pub fn register(context: &Context, table: &Table, details: TableDetails, edit: &mut Edit) -> Result<()> {
    let (mut table, data_type) = (table.clone(), DataType::Array(DataType::String.into()));
    table.columns = vec![ColumnDefinition { name: "col".to_owned(), data_type, comment: None }];
    table.partition_columns.clear();
    let location = table.storage.location;
    table.storage =
        StorageDescriptor { location: location.clone(), ..definition::default_storage("sequencefile")? };
    table.storage.serde_properties.insert(PATH.to_owned(), location);
    table.properties.retain(|key, _| is_catalog_property(key) || key == PROVIDER);
    table
        .properties
        .insert("spark.sql.sources.schema".to_owned(), r#"{"type":"struct","fields":[]}"#.to_owned());
    edit.changes.push(Change::CreateTable(definition::finish(context, table)?, details));
    Ok(())
}

/// The target of an insert, with those of the `listed` columns that it lacks, if the session allows that.
pub fn evolved(
    binder: &Binder,
    table: Arc<Table>,
    listed: &[String],
    query: &ast::Query,
) -> Result<Arc<Table>> {
    let is_new = |name: &String| table.all_columns().all(|column| column.name != *name);
    if !table.is_delta()
        || !listed.iter().any(is_new)
        || !binder.context.settings.flag(keys::DELTA_MERGES_SCHEMA)
    {
        return Ok(table);
    }
    let (mut evolved, output) = (Table::clone(&table), binder.bind(query)?.query.output);
    for (name, column) in listed.iter().zip(output).filter(|(name, _)| is_new(name)) {
        evolved.columns.push(ColumnDefinition {
            name: name.clone(),
            data_type: column.data_type,
            comment: None,
        });
    }
    Ok(Arc::new(evolved))
}
