//! The rules that a table's definition obeys, however it comes about.

use std::collections::HashSet;

use llap_catalog::TableDetails;
use llap_core::transaction::Transactional;
use llap_core::{
    Buckets, Code, ColumnDefinition, DataType, Error, Field, Layout, Result, StorageDescriptor, Table,
    TableKind, TableName,
};
use llap_parser::ast::{self, FileFormat, RowFormat};

use super::transactional;
use crate::context::Context;

pub const COMMENT: &str = "comment";
pub const EXTERNAL: &str = "EXTERNAL";
pub const PURGE: &str = "external.table.purge";
/// Marks a table that was created without `EXTERNAL`.
pub const TRANSLATED: &str = "TRANSLATED_TO_EXTERNAL";
pub const BUCKETING_VERSION: &str = "bucketing_version";
const LAST_DDL_TIME: &str = "transient_lastDdlTime";

/// A name becomes a directory's, with `.db` after it if it is a database's.
const MAX_NAME_BYTES: usize = 250;

pub fn has_flag(table: &Table, key: &str) -> bool {
    is_flagged(&table.properties, key)
}

/// Hive takes these keys in either case.
pub fn is_flagged(properties: &std::collections::BTreeMap<String, String>, key: &str) -> bool {
    properties
        .iter()
        .any(|(name, value)| name.eq_ignore_ascii_case(key) && value.eq_ignore_ascii_case("true"))
}

/// Whether dropping the table, or a partition of it, removes files.
pub fn owns_files(table: &Table) -> bool {
    match table.kind {
        TableKind::Managed | TableKind::MaterializedView(_) => true,
        TableKind::External => has_flag(table, PURGE),
        TableKind::View { .. } => false,
    }
}

/// Checks the name of a database, a table or a view.
pub fn check_name(name: &str) -> Result<()> {
    let is_forbidden = |letter: char| letter.is_control() || matches!(letter, '.' | '/');
    if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains(is_forbidden) {
        let hint = format!("A name has 1 to {MAX_NAME_BYTES} bytes, and no dot, slash or control character");
        return Err(Error::semantic(format!("[{name}]: is not a valid name")).with_hint(hint));
    }
    Ok(())
}

pub fn default_location(context: &Context, name: &TableName) -> Result<String> {
    check_name(&name.name)?;
    Ok(format!("{}/{}", context.database_named(&name.database)?.location, name.name))
}

pub fn new_details(context: &Context) -> TableDetails {
    let created_at = jiff::Timestamp::now().as_second();
    TableDetails { owner: context.session.user().to_owned(), created_at, constraints: Vec::new() }
}

pub fn already_exists(name: &TableName) -> Error {
    Error::new(Code::AlreadyExists, format!("Table {name} already exists"))
}

pub fn data_fields(table: &Table) -> Vec<Field> {
    table.columns.iter().map(|column| Field::new(&column.name, column.data_type.clone())).collect()
}

pub fn type_name(table: &Table) -> &'static str {
    match table.kind {
        TableKind::External => "EXTERNAL_TABLE",
        TableKind::Managed => "MANAGED_TABLE",
        TableKind::View { .. } => "VIRTUAL_VIEW",
        TableKind::MaterializedView(_) => "MATERIALIZED_VIEW",
    }
}

/// Its index in `Table::all_columns`.
pub fn column_index(table: &Table, name: &str) -> Result<usize> {
    table.all_columns().position(|column| column.name == name).ok_or_else(|| {
        Error::new(
            Code::ColumnNotFound,
            format!("Invalid column reference '{name}': {} has no such column", table.name),
        )
    })
}

/// Checks a new or changed definition, and notes the time.
pub fn finish(context: &Context, mut table: Table) -> Result<Table> {
    check_name(&table.name.name)?;
    if !matches!(table.kind, TableKind::View { .. }) {
        take_columns_of_format(context, &mut table)?;
    }
    check_columns(&table)?;
    if !matches!(table.kind, TableKind::View { .. }) {
        transactional::check(&table)?;
        check_storage(context, &table, &table.storage)?;
        if llap_formats::format_of(&table.storage).is_ok_and(|format| format.has_only_strings()) {
            table.columns.iter_mut().for_each(|column| column.data_type = DataType::String);
        }
    }
    table.properties.insert(LAST_DDL_TIME.into(), jiff::Timestamp::now().as_second().to_string());
    Ok(table)
}

/// An Avro schema among the properties wins over the declared columns.
fn take_columns_of_format(context: &Context, table: &mut Table) -> Result<()> {
    let properties = table.storage.serde_properties.clone().into_iter().chain(table.properties.clone());
    let schema = llap_formats::Schema {
        columns: data_fields(table),
        properties: properties.collect(),
        settings: context.format_settings(table),
    };
    if let Some(fields) = readable_format(context, table, &table.storage)?.columns(&schema)? {
        let column = |Field { name, data_type }| {
            let comment =
                table.columns.iter().find(|old| old.name == name).and_then(|old| old.comment.clone());
            ColumnDefinition { name, data_type, comment }
        };
        table.columns = fields.into_iter().map(column).collect();
    }
    Ok(())
}

fn check_columns(table: &Table) -> Result<()> {
    if table.columns.is_empty() {
        return Err(Error::semantic(format!(
            "{} needs at least one column that is not a partition column",
            table.name
        )));
    }
    let is_view = matches!(table.kind, TableKind::View { .. });
    let mut names = HashSet::new();
    for ColumnDefinition { name, data_type, .. } in table.all_columns() {
        if !names.insert(name) {
            return Err(Error::new(Code::Numbered(10036), format!("Duplicate column name: {name}")));
        }
        if name.is_empty() || name.contains(['.', ':']) {
            return Err(Error::semantic(format!("Invalid column name '{name}'")));
        }
        if !is_view && !is_storable(data_type) {
            let hint = "Cast it to another type".to_owned();
            return Err(
                Error::semantic(format!("Column {name} cannot have the type {data_type}")).with_hint(hint)
            );
        }
    }
    for ColumnDefinition { name, data_type, .. } in &table.partition_columns {
        if data_type.layout() == Layout::Nested {
            return Err(Error::semantic(format!("Partition column {name} must be of primitive type")));
        }
        // Its directories would be hidden.
        if name.starts_with('_') {
            return Err(Error::unsupported(format!("Partition column {name}, which begins with '_',")));
        }
    }
    Ok(())
}

fn is_storable(data_type: &DataType) -> bool {
    *data_type != DataType::Void && data_type.element().iter().chain(&data_type.members()).all(is_storable)
}

/// To name a class of a jar, or give it properties, is to run code.
pub fn readable_format(
    context: &Context,
    table: &Table,
    storage: &StorageDescriptor,
) -> Result<&'static dyn llap_formats::Format> {
    llap_formats::format_of(storage).or_else(|_| {
        let format = llap_formats::readable_format(storage, &context.format_settings(table))?;
        context
            .limited_user()
            .map_or(Ok(()), |user| user.need_admin("use a format from a jar"))
            .map(|()| format)
    })
}

pub fn check_storage(context: &Context, table: &Table, storage: &StorageDescriptor) -> Result<()> {
    readable_format(context, table, storage)?;
    if table.transactional() == Some(Transactional::Full) {
        transactional::check_storage(table, storage)?;
    }
    storage.skew.iter().try_for_each(|skew| check_skew(table, skew))?;
    let Some(buckets) = &storage.buckets else { return Ok(()) };
    if buckets.count == 0 {
        return Err(Error::semantic("A table needs at least one bucket"));
    }
    for name in buckets.columns.iter().chain(buckets.sorted_by.iter().map(|(name, _)| name)) {
        if column_index(table, name)? >= table.columns.len() {
            return Err(Error::semantic(format!("Partition column {name} cannot choose or order buckets")));
        }
    }
    Ok(())
}

fn check_skew(table: &Table, skew: &llap_core::Skew) -> Result<()> {
    if let Some(name) = skew.columns.iter().find(|name| table.columns.iter().all(|it| it.name != **name)) {
        return Err(Error::new(Code::Numbered(10203), format!("Invalid skewed column name: {name}")));
    }
    if skew.values.iter().any(|values| values.len() != skew.columns.len()) {
        let message =
            "The number of skewed column names and the number of skewed column values are different";
        return Err(Error::new(Code::Numbered(10206), message));
    }
    Ok(())
}

pub fn buckets(ast::Buckets { columns, sorted_by, count }: ast::Buckets) -> Buckets {
    Buckets { count, columns, sorted_by }
}

pub fn set_formats(
    storage: &mut StorageDescriptor,
    file: &Option<FileFormat>,
    row: &Option<RowFormat>,
) -> Result<()> {
    file.iter().try_for_each(|format| set_file_format(storage, format))?;
    row.iter().for_each(|format| set_row_format(storage, format));
    Ok(())
}

/// What `STORED AS` changes.
pub fn set_file_format(storage: &mut StorageDescriptor, format: &FileFormat) -> Result<()> {
    match format.clone() {
        FileFormat::Named(name) => {
            let StorageDescriptor { input_format, output_format, serde, .. } =
                llap_formats::stored_as(&name)?;
            *storage = StorageDescriptor { input_format, output_format, serde, ..std::mem::take(storage) };
        }
        FileFormat::Classes { input_format, output_format, serde } => {
            (storage.input_format, storage.output_format) = (input_format, output_format);
            storage.serde = serde.unwrap_or_else(|| storage.serde.clone());
        }
    }
    Ok(())
}

/// What `ROW FORMAT` changes.
pub fn set_row_format(storage: &mut StorageDescriptor, format: &RowFormat) {
    storage.serde = format.serde.as_ref().unwrap_or(&storage.serde).clone();
    storage.serde_properties.extend(format.properties.iter().cloned());
}

/// The storage of a table that says nothing of its format.
pub fn default_storage(format: &str) -> Result<StorageDescriptor> {
    let mut storage = llap_formats::stored_as(format)?;
    storage.serde_properties.insert("serialization.format".into(), "1".into());
    Ok(storage)
}
