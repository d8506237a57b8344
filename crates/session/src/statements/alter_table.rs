//! `ALTER TABLE` and `ALTER VIEW`: names, properties and storage.

use std::sync::Arc;

use llap_catalog::{Catalog, Change};
use llap_core::{Code, Error, Result, StorageDescriptor, Table, TableKind};
use llap_parser::ast::{AlterAction, AlterTable, ObjectName, PartitionSpec};
use llap_store::Location;

use super::definition::{self, EXTERNAL, TRANSLATED, already_exists, default_location, has_flag, owns_files};
use super::partition_spec::Spec;
use super::{columns, constraints, partition_columns, partitions, statistics, update_statistics};
use crate::Statement;
use crate::context::Context;
use crate::engine::Edit;
use crate::protected::{check_none_inside, check_not_shared};
use crate::temporary::is_temporary;

pub fn prepare(context: Context, statement: AlterTable) -> Result<Statement> {
    context.stored_table(&statement.name)?;
    Ok(match statement {
        AlterTable {
            name,
            is_view: false,
            partition,
            action: AlterAction::UpdateStatistics { column, values },
        } => update_statistics::prepare(context, name, partition, column, values),
        AlterTable { is_view: false, action: AlterAction::SetProperties(_), .. } => {
            Statement::command(move |client| {
                super::conversion::edit(&context, client.cancellation, |edit| {
                    alter(&context, statement.clone(), edit)
                })
            })
        }
        _ => context.into_edit(|context, edit| alter(context, statement, edit)),
    })
}

fn alter(context: &Context, alter: AlterTable, edit: &mut Edit) -> Result<()> {
    use AlterAction as Action;
    let old = context.stored_table(&alter.name)?;
    if old.is_delta() && !super::delta::is_of_catalog(&alter) {
        return Err(super::delta::refusal("This change", "Run it again with ALTER TABLE"));
    }
    let AlterTable { is_view, partition, action, .. } = alter;
    check_applies(&old, is_view, &action)?;
    super::materialized::before_alter(context, &old, &action, edit)?;
    if !partition.is_empty() {
        return alter_partition(context, &old, &partition, action, edit);
    }
    let old_details = context.catalog().details(old.id)?;
    let (mut table, mut details) = (Table::clone(&old), old_details.clone());
    match action {
        Action::AddPartitions { partitions, if_not_exists } => {
            return partitions::add(context, &old, &partitions, if_not_exists, edit);
        }
        Action::DropPartitions { partitions, if_exists, purge } => {
            if purge {
                edit.files.purge_all();
            }
            return partitions::drop(context, &old, &partitions, if_exists, edit);
        }
        Action::ExchangePartitions { source, .. } if context.stored_table(&source)?.is_delta() => {
            return Err(super::delta::refusal("EXCHANGE PARTITION", "Use INSERT and DELETE"));
        }
        Action::ExchangePartitions { partition, source } => {
            return partitions::exchange(context, &*context.writable_table(&source)?, &old, &partition, edit);
        }
        Action::Rename(name) => return rename(context, &old, &name, edit),
        Action::SetProperties(properties) => table.properties.extend(properties),
        Action::UnsetProperties { keys, if_exists } => {
            for key in keys {
                if table.properties.remove(&key).is_none() && !if_exists {
                    return Err(Error::semantic(format!(
                        "The property {key} does not exist in {}",
                        table.name
                    )));
                }
            }
        }
        Action::SetOwner(owner) => details.owner = owner,
        Action::AddConstraint(constraint) => constraints::add(context, &table, &mut details, &constraint)?,
        Action::DropConstraint(name) => {
            let index = details.constraints.iter().position(|constraint| constraint.name == name);
            let index =
                index.ok_or_else(|| Error::semantic(format!("{} has no constraint {name}", table.name)))?;
            details.constraints.remove(index);
        }
        Action::Touch => edit.changes.push(Change::AlterTable(definition::finish(context, table.clone())?)),
        Action::ChangePartitionColumn(column) => partition_columns::change_key(context, &mut table, column)?,
        Action::AddColumns { cascade, .. }
        | Action::ReplaceColumns { cascade, .. }
        | Action::ChangeColumn { cascade, .. } => {
            columns::alter(context, &mut table, &mut details, action)?;
            columns::check_types(context, &old, &table)?;
            table = definition::finish(context, table)?;
            partition_columns::after_change(context, &old, &table, cascade, edit)?;
        }
        action => alter_storage(context, &mut table.storage, action)?,
    }
    if !is_view && table.properties.get(EXTERNAL) != old.properties.get(EXTERNAL) {
        let is_managed =
            table.properties.get(EXTERNAL).is_none_or(|value| !value.eq_ignore_ascii_case("true"));
        table.kind = if is_managed { TableKind::Managed } else { TableKind::External };
    }
    if table.is_delta() != old.is_delta() {
        return Err(Error::unsupported("Making a Delta table by setting a property"));
    }
    super::transactional::alter(&old, &mut table)?;
    check_not_shared(
        context,
        &table,
        Some(&table.storage.location).filter(|it| **it != old.storage.location),
    )?;
    let types =
        |table: &Table| table.all_columns().map(|column| column.data_type.clone()).collect::<Vec<_>>();
    if types(&table) != types(&old) || table.storage != old.storage {
        edit.changes.push(statistics::forget(&table));
    }
    edit.changes.extend((details != old_details).then_some(Change::SetDetails { table_id: old.id, details }));
    if table != *old {
        edit.changes.push(Change::AlterTable(definition::finish(context, table)?));
    }
    Ok(())
}

fn check_applies(table: &Table, says_view: bool, action: &AlterAction) -> Result<()> {
    use AlterAction::{AddPartitions, DropPartitions, Rename, SetOwner, SetProperties, UnsetProperties};
    let suits_views = matches!(
        action,
        Rename(_)
            | SetProperties(_)
            | UnsetProperties { .. }
            | SetOwner(_)
            | AddPartitions { .. }
            | DropPartitions { .. }
    );
    match (matches!(table.kind, TableKind::View { .. }), says_view) {
        (true, false) => Err(Error::semantic("To alter a view you need to use the ALTER VIEW command")),
        (false, true) => {
            Err(Error::semantic("To alter a base table you need to use the ALTER TABLE command"))
        }
        (true, true) if !suits_views => Err(Error::unsupported("This change to a view")),
        _ => Ok(()),
    }
}

/// A `spec` that leaves columns open names all the partitions that have the values given.
fn alter_partition(
    context: &Context,
    table: &Table,
    spec: &PartitionSpec,
    action: AlterAction,
    edit: &mut Edit,
) -> Result<()> {
    use AlterAction::{AddColumns, ChangeColumn, RenamePartition, ReplaceColumns, SetLocation, Touch};
    if let RenamePartition(to) = &action {
        return partitions::rename(context, table, spec, to, edit);
    }
    let spec = Spec::partitioned(context, table, spec)?;
    let mut partitions = match action {
        Touch => return spec.find_one(context).map(drop),
        SetLocation(_) => vec![spec.find_one(context)?],
        _ if spec.complete().is_ok() => vec![spec.find_one(context)?],
        _ => spec.find_all(context)?,
    };
    for partition in &mut partitions {
        if matches!(action, AddColumns { .. } | ReplaceColumns { .. } | ChangeColumn { .. }) {
            partition_columns::alter(context, table, partition, action.clone())?;
        } else {
            alter_storage(context, &mut partition.storage, action.clone())?;
            definition::check_storage(context, table, &partition.storage)?;
        }
    }
    if let SetLocation(_) = action {
        check_not_shared(context, table, partitions.iter().map(|partition| &partition.storage.location))?;
    }
    edit.changes.extend(partitions::replace(table, partitions));
    edit.changes.push(statistics::forget(table));
    Ok(())
}

fn alter_storage(context: &Context, storage: &mut StorageDescriptor, action: AlterAction) -> Result<()> {
    match action {
        AlterAction::SetSerde(format) => definition::set_row_format(storage, &format),
        AlterAction::UnsetSerdeProperties(keys) => {
            storage.serde_properties.retain(|key, _| !keys.contains(key))
        }
        AlterAction::SetFileFormat(format) => definition::set_file_format(storage, &format)?,
        AlterAction::SetLocation(location) => storage.location = context.location(&location)?,
        AlterAction::SetBuckets(buckets) => storage.buckets = buckets.map(definition::buckets),
        AlterAction::SetBucketCount(count) => {
            let not_bucketed = || Error::new(Code::Numbered(10145), "Table is not bucketized");
            storage.buckets.as_mut().ok_or_else(not_bucketed)?.count = count;
        }
        AlterAction::NotSorted => storage.buckets.iter_mut().for_each(|buckets| buckets.sorted_by.clear()),
        AlterAction::SetSkew(skew) => storage.skew = skew,
        AlterAction::NotStoredAsDirectories => {
            let not_skewed =
                || Error::new(Code::Numbered(10196), "This operation is only valid on skewed table");
            storage.skew.as_mut().ok_or_else(not_skewed)?.is_stored_as_directories = false;
        }
        AlterAction::RenamePartition(_) => return Err(Error::semantic("Name the partition to rename")),
        _ => return Err(Error::unsupported("This change to a single partition")),
    }
    Ok(())
}

/// The directory moves too, if it is the table's own and has the table's name.
fn rename(context: &Context, old: &Arc<Table>, name: &ObjectName, edit: &mut Edit) -> Result<()> {
    let mut table = Table { name: context.qualify(name), ..Table::clone(old) };
    if context.catalog().table(&table.name)?.is_some() {
        return Err(already_exists(&table.name));
    }
    let (from, to) = (default_location(context, &old.name)?, default_location(context, &table.name)?);
    let is_ours = owns_files(old) && (old.kind == TableKind::Managed || has_flag(old, TRANSLATED));
    if is_ours
        && !is_temporary(old.id)
        && [&old.storage.location, old.directory()] == [&from; 2]
        && from != to
    {
        check_none_inside(context, [&Location::parse(&from)?], &[old.id].into())?;
        edit.files.rename_directory(&from, &to)?;
        let mut moved = context.catalog().partitions(old.id)?;
        for partition in &mut moved {
            let location = &mut partition.storage.location;
            if location.strip_prefix(&from).is_some_and(|rest| rest.is_empty() || rest.starts_with('/')) {
                location.replace_range(..from.len(), &to);
            }
        }
        edit.changes.extend(partitions::replace(old, moved));
        if old.is_delta() {
            table.storage.serde_properties.insert(llap_core::delta::PATH.to_owned(), to.clone());
        }
        table.storage.location = to;
    }
    edit.departures.extend((!is_temporary(old.id)).then(|| (old.name.clone(), Some(table.name.clone()))));
    constraints::redirect_foreign_keys(context, std::slice::from_ref(old), Some(&table.name), edit)?;
    edit.changes.push(Change::AlterTable(definition::finish(context, table)?));
    Ok(())
}
