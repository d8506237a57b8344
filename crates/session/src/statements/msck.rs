//! `MSCK`: compares a table's partitions with its directories, and repairs the catalog.

use std::collections::HashSet;

use llap_catalog::{Catalog, Change, Partition};
use llap_core::{Error, Result, StorageDescriptor, Table};
use llap_parser::ast::ObjectName;
use llap_storage::{DEFAULT_PARTITION, Location, partition_name, unescape_path_name};

use super::partition_spec::{from_text, to_text};
use super::statistics;
use crate::Statement;
use crate::context::Context;
use crate::settings::keys;

pub fn check(context: Context, name: ObjectName, adds: bool, drops: bool) -> Statement {
    Statement::command(move |client| {
        context.edit(|edit| {
            let table = context.writable_table(&name)?;
            if table.partition_columns.is_empty() {
                return Ok(());
            }
            let report = |subject: &str, partitions: &[Partition]| {
                for partition in partitions {
                    (client.log)(&format!(
                        "{subject}: {}",
                        partition_name(&table.partition_columns, &partition.values)
                    ));
                }
            };
            let (unknown, missing) = compare(&context, &table)?;
            report("Partition not in metastore", &unknown);
            report("Partition missing from filesystem", &missing);
            if adds && !unknown.is_empty() || drops && !missing.is_empty() {
                super::materialized::forget_builds(&context, &table, edit)?;
            }
            if adds && !unknown.is_empty() {
                let change = Change::AddPartitions { table_id: table.id, partitions: unknown };
                edit.changes.extend([change, statistics::forget(&table)]);
            }
            if drops && !missing.is_empty() {
                let partitions = missing.into_iter().map(|partition| partition.values).collect();
                edit.changes.extend([
                    Change::DropPartitions { table_id: table.id, partitions },
                    statistics::forget(&table),
                ]);
            }
            Ok(())
        })
    })
}

/// The partitions that only the store has, and those that only the catalog has.
fn compare(context: &Context, table: &Table) -> Result<(Vec<Partition>, Vec<Partition>)> {
    let partitions = context.catalog().partitions(table.id)?;
    let directories = partitions.iter().map(|partition| Location::parse(&partition.storage.location));
    let directories = directories.collect::<Result<Vec<_>>>()?;
    let mut unseen: HashSet<_> = directories.iter().cloned().collect();
    let mut names: HashSet<_> = partitions.iter().map(|partition| partition.values.clone()).collect();
    let mut unknown = Vec::new();
    for (directory, values) in find_directories(context, table, &mut unseen)? {
        if names.insert(values.clone()) {
            let storage = StorageDescriptor { location: directory.to_string(), ..table.storage.clone() };
            unknown.push(Partition { values, storage });
        }
    }
    for entry in context.stores().entries(&Vec::from_iter(unseen.iter().cloned()))?.into_iter().flatten() {
        unseen.remove(&entry.location);
    }
    let missing = partitions.into_iter().zip(directories).filter(|(_, directory)| unseen.contains(directory));
    Ok((unknown, missing.map(|(partition, _)| partition).collect()))
}

/// Descends one level for each partition column. A directory that is `known` is taken out of that set,
/// and passed over.
fn find_directories(
    context: &Context,
    table: &Table,
    known: &mut HashSet<Location>,
) -> Result<Vec<(Location, Vec<String>)>> {
    let mut level = vec![(Location::parse(&table.storage.location)?, Vec::new())];
    for column in &table.partition_columns {
        let value_of = |directory: &Location| {
            let (name, text) = directory.name().split_once('=')?;
            let text = unescape_path_name(text);
            let value = from_text(&text, &column.data_type);
            let is_valid = unescape_path_name(name).eq_ignore_ascii_case(&column.name)
                && (!value.is_null() || text == DEFAULT_PARTITION);
            to_text(context, column, &value).ok().filter(|_| is_valid)
        };
        let (parents, values): (Vec<_>, Vec<_>) = std::mem::take(&mut level).into_iter().unzip();
        for (entries, values) in context.stores().list_all(&parents)?.into_iter().zip(values) {
            let directories =
                entries.into_iter().filter(|entry| entry.is_directory).map(|entry| entry.location);
            for directory in directories.filter(|directory| !directory.is_hidden()) {
                match value_of(&directory) {
                    _ if known.remove(&directory) => {}
                    Some(value) => level.push((directory, [&values[..], &[value]].concat())),
                    None if context.settings.is(keys::MSCK_PATH_VALIDATION, "skip") => {}
                    None => {
                        let message = format!("{directory} does not name a value of {}", column.name);
                        let hint = "Set hive.msck.path.validation=skip to pass over it".to_owned();
                        return Err(Error::semantic(message).with_hint(hint));
                    }
                }
            }
        }
    }
    Ok(level)
}
