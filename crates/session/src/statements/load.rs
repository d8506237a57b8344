//! `LOAD DATA`: copies or moves files, as they are, into a table or a partition.

use std::ffi::OsStr;
use std::sync::Arc;

use llap_catalog::{Catalog, Partition};
use llap_core::{Code, Error, Result, StorageDescriptor, Table};
use llap_formats::Schema;
use llap_parser::ast::Load;
use llap_store::{Entry, Location, Stores};

use super::definition::data_fields;
use super::partition_spec::{Spec, new_partition};
use super::write::transactional;
use super::{load_rows, statistics};
use crate::Statement;
use crate::context::Context;
use crate::engine::Edit;

pub fn prepare(context: Context, load: Load) -> Statement {
    Statement::command(move |client| {
        let table = context.writable_table(&load.table)?;
        if load_rows::is_needed(&context, &table, &load)? {
            return load_rows::load(&context, &table, &load, client);
        }
        match transactional::lock(&context, &load.table, load.overwrite, client.cancellation)? {
            Some(table) => load_in_transaction(&context, &table, &load),
            None => context.edit(|edit| load_plain(&context, &load, edit)),
        }
    })
}

fn load_plain(context: &Context, load: &Load, edit: &mut Edit) -> Result<()> {
    let table = transactional::plain_table(context, &load.table)?;
    let (partition, files) = resolve(context, &table, load)?;
    let location = &partition.storage.location;
    if load.overwrite {
        edit.files.empty_directory(location)?;
        crate::protected::skip_trash_if_asked(&table, location, edit)?;
    }
    files.iter().try_for_each(|file| edit.files.load(file, location, load.is_local))?;
    edit.changes.extend(statistics::replaced_files(&table, &[partition], load.overwrite));
    Ok(())
}

/// The files are copied, and go only once the transaction has committed.
fn load_in_transaction(context: &Context, table: &Arc<Table>, load: &Load) -> Result<()> {
    let (stores, (partition, files)) = (context.stores(), resolve(context, table, load)?);
    let directory = stores.canonical(&Location::parse(&partition.storage.location)?);
    let mut entries = Vec::new();
    for (entry, file) in stores.entries(&files)?.into_iter().zip(&files) {
        if !load.is_local && stores.canonical(file).starts_with(&directory) {
            return Err(Error::semantic(format!("{file} is already in {directory}")));
        }
        let entry = entry.filter(|entry| !entry.is_directory);
        entries.push(entry.ok_or_else(|| Error::semantic(format!("Cannot load {file}: it is not a file")))?);
    }
    transactional::load(context, table, &[partition], &entries, load.overwrite)?;
    let hint = "The rows have been loaded".to_owned();
    if load.is_local { Ok(()) } else { stores.remove_all(&files).map_err(|error| error.with_hint(hint)) }
}

/// Where the files go, and the files. A table without partition columns is its own one partition.
fn resolve(context: &Context, table: &Table, load: &Load) -> Result<(Partition, Vec<Location>)> {
    if table.storage.buckets.is_some() {
        return Err(Error::new(Code::Execution, format!("{} was given buckets during the load", table.name)));
    }
    let values = Spec::new(context, table, &load.partition)?.complete()?;
    let partition = match values.is_empty() {
        true => Partition::whole(table),
        false => {
            context.catalog().partition(table.id, &values)?.unwrap_or_else(|| new_partition(table, values))
        }
    };
    let files = checked_files(context, table, &partition.storage, load)?;
    Ok((partition, files))
}

pub(super) fn checked_files(
    context: &Context,
    table: &Table,
    storage: &StorageDescriptor,
    load: &Load,
) -> Result<Vec<Location>> {
    let files = find_files(context, load)?;
    for file in &files {
        if !load.is_local && context.engine().is_reserved(file) {
            return Err(Error::new(Code::PermissionDenied, format!("{file} is llap's own")));
        }
        check_format(context, table, storage, file)?;
    }
    Ok(files)
}

/// The path names a file or a directory of files, or several by a pattern such as `*.csv`.
pub(super) fn find_files(context: &Context, load: &Load) -> Result<Vec<Location>> {
    let (stores, path) = (context.stores(), context.path(&load.path, load.is_local)?);
    let invalid =
        |cause: &dyn std::fmt::Display| Error::semantic(format!("Invalid path '{}': {cause}", load.path));
    let named = match stores.entry(&path)? {
        Some(entry) => vec![entry],
        None => find_matches(stores, &path, &invalid)?,
    };
    let (directories, mut files): (Vec<_>, Vec<_>) = named.into_iter().partition(|entry| entry.is_directory);
    let directories: Vec<_> = directories.into_iter().map(|entry| entry.location).collect();
    files.extend(
        stores.list_all(&directories)?.into_iter().flatten().filter(|entry| !entry.location.is_hidden()),
    );
    if files.is_empty() {
        return Err(invalid(&"No files matching path"));
    }
    Ok(files.into_iter().map(|entry| entry.location).collect())
}

/// Descends one name of the pattern at a time. Only a name with a wildcard needs a listing.
fn find_matches(
    stores: &Stores,
    pattern: &Location,
    invalid: &dyn Fn(&dyn std::fmt::Display) -> Error,
) -> Result<Vec<Entry>> {
    let mut level = vec![pattern.root()];
    for name in pattern.path().iter().skip(1).map(OsStr::to_string_lossy) {
        if !name.contains(['*', '?', '[']) {
            level.iter_mut().for_each(|location| *location = location.join(&*name));
            continue;
        }
        let wildcard = glob::Pattern::new(&name).map_err(|cause| invalid(&cause))?;
        let parents = stores.entries(&level)?.into_iter().flatten().filter(|entry| entry.is_directory);
        let listed = stores.list_all(&parents.map(|entry| entry.location).collect::<Vec<_>>())?;
        let listed = listed.into_iter().flatten().map(|entry| entry.location);
        level = listed.filter(|location| wildcard.matches(location.name())).collect();
    }
    Ok(stores.entries(&level)?.into_iter().flatten().filter(|entry| !entry.location.is_hidden()).collect())
}

/// A file in another format would fail every later query of the table.
pub(super) fn check_format(
    context: &Context,
    table: &Table,
    storage: &StorageDescriptor,
    file: &Location,
) -> Result<()> {
    let Some(source) = context.engine().storage.open_file(file)? else { return Ok(()) };
    let properties = storage.serde_properties.clone().into_iter().chain(table.properties.clone()).collect();
    let schema = Arc::new(Schema {
        columns: data_fields(table),
        properties,
        settings: context.format_settings(table),
    });
    llap_formats::readable_format(storage, &schema.settings)?.open(&*source, &schema).map(drop).map_err(
        |cause| match cause.code() {
            Code::Io => cause,
            _ => Error::semantic(format!(
                "The file to load does not match the file format of {}: {cause}",
                table.name
            )),
        },
    )
}
