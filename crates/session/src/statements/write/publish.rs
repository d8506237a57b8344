//! Turns staged files into one commit: moves, new tables and partitions, and statistics.

use std::collections::{BTreeMap, BTreeSet};

use llap_catalog::{Catalog, Change, Partition};
use llap_core::{Code, Error, Result, Table};
use llap_storage::StatisticsCollector;

use super::stage::{Output, partitions_of};
use super::{Destination, Target, spelling};
use crate::context::Context;
use crate::engine::Edit;
use crate::statements::create_table::check_location_is_free;
use crate::statements::definition::{already_exists, has_flag};
use crate::statements::statistics;
use crate::temporary::is_temporary;

/// Whether it overwrites, and its files.
type Branch<'a> = (bool, &'a Output);

pub fn publish(context: &Context, outputs: &[(Destination, Output)], edit: &mut Edit) -> Result<()> {
    // The branches of a multi-insert may share a table.
    let mut by_table: BTreeMap<u64, (&Table, Vec<Branch>)> = BTreeMap::new();
    for (destination @ Destination { target, table, .. }, output) in outputs {
        let catalog = if is_temporary(table.id) { context.catalog() } else { context.engine().catalog() };
        let now = catalog.table(&table.name)?.filter(|now| is_temporary(now.id) == is_temporary(table.id));
        let now = match now {
            Some(old) if context.replaces(&old) => {
                crate::statements::drop::drop_tables(context, &[old], edit).map(|()| None)?
            }
            now => now,
        };
        let is_overwrite = match target {
            Target::Directory => {
                output.added.iter().try_for_each(|staged| edit.files.add(staged, true))?;
                continue;
            }
            Target::NewTable { if_not_exists: true, .. } if now.is_some() => continue,
            Target::NewTable { .. } if now.is_some() => return Err(already_exists(&table.name)),
            Target::NewTable { details, .. } => {
                check_location_is_free(context, table)?;
                edit.files.create_directory(&table.storage.location)?;
                edit.changes.push(Change::CreateTable(Table::clone(table), details.clone()));
                false
            }
            Target::Table { .. } | Target::Rows { .. } => {
                let is_same = |now: &Table| {
                    now.id == table.id && now.columns == table.columns && now.storage == table.storage
                };
                if !now.is_some_and(|now| is_same(&now) && now.transactional() == table.transactional()) {
                    return Err(changed_meanwhile(table));
                }
                matches!(target, Target::Table { is_overwrite: true, .. })
            }
        };
        if destination.is_journaled() {
            output.added.iter().try_for_each(|staged| edit.files.add(staged, is_overwrite))?;
        }
        by_table.entry(table.id).or_insert((table, Vec::new())).1.push((is_overwrite, output));
    }
    by_table.into_values().try_for_each(|(table, branches)| publish_table(context, table, &branches, edit))
}

fn publish_table(context: &Context, table: &Table, branches: &[Branch], edit: &mut Edit) -> Result<()> {
    let existing = context.catalog().partitions(table.id)?;
    let mut removed_rows = 0;
    for removed in branches.iter().flat_map(|(_, output)| &output.removed) {
        spelling::check(context, table, &existing, removed)?;
        removed_rows += removed.rows();
    }
    let mut existing: BTreeMap<_, _> = existing.into_iter().map(|it| (it.values, it.storage)).collect();
    if table.partition_columns.is_empty() && context.has_files(&table.storage.location)? {
        existing.insert(Vec::new(), table.storage.clone());
    }
    let (mut added, mut overwritten, mut has_strangers) = (BTreeMap::new(), BTreeSet::new(), false);
    let mut collected = Some(StatisticsCollector::new(&table.columns));
    let files = branches
        .iter()
        .flat_map(|(is_overwrite, output)| output.added.iter().map(move |staged| (is_overwrite, staged)));
    for (is_overwrite, staged) in files {
        collected = collected.zip(staged.statistics.as_ref()).map(|(mut total, more)| {
            total.merge(more);
            total
        });
        let appended = staged.partitions.iter().filter(|partition| {
            !is_overwrite && (has_flag(table, "immutable") || !existing.contains_key(&partition.values))
        });
        let filled = context.having_files(appended.map(|partition| &*partition.storage.location))?;
        for partition in &staged.partitions {
            crate::protected::skip_trash_if_asked(table, &partition.storage.location, edit)?;
            if !is_overwrite && has_flag(table, "immutable") && filled.contains(&*partition.storage.location)
            {
                let message =
                    format!("Inserting into a non-empty immutable table is not allowed: {}", table.name);
                return Err(Error::new(Code::Numbered(10256), message));
            }
            match existing.get(&partition.values) {
                Some(storage) if *storage != partition.storage => return Err(changed_meanwhile(table)),
                Some(_) => overwritten.extend(is_overwrite.then_some(&partition.values)),
                None => {
                    has_strangers |= !is_overwrite && filled.contains(&*partition.storage.location);
                    added.insert(partition.values.clone(), partition.storage.clone());
                }
            }
        }
    }
    let kept_share = (existing.len() - overwritten.len()) as f64 / existing.len().max(1) as f64;
    let all = existing.into_keys().chain(added.keys().cloned()).collect();
    edit.changes.push(statistics::after_write(
        context,
        table,
        collected.filter(|_| !has_strangers),
        kept_share,
        removed_rows,
        &all,
    )?);
    if !table.partition_columns.is_empty() {
        let partitions = added.into_iter().map(|(values, storage)| Partition { values, storage }).collect();
        edit.changes.push(Change::AddPartitions { table_id: table.id, partitions });
    }
    for (is_overwrite, output) in branches {
        edit.changes.push(statistics::written(table, partitions_of(output.files()), *is_overwrite));
    }
    Ok(())
}

pub fn changed_meanwhile(table: &Table) -> Error {
    let message =
        format!("{} was dropped, renamed or altered during the statement, which wrote nothing", table.name);
    Error::new(Code::Execution, message)
}
