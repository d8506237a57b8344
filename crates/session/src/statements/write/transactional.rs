//! Commits writes to transactional tables.
//!
//! The catalog hears of a write first, so that a cleaner finds its partitions and Hive distrusts its
//! statistics whatever happens next. Its rows appear only when the transaction commits.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use llap_catalog::Partition;
use llap_catalog::transactions::{Operation, Written};
use llap_core::{Cancellation, Code, Error, Result, Table};
use llap_parser::ast::ObjectName;
use llap_storage::acid::{AcidWrite, WriteKind};
use llap_storage::partition_name;
use llap_store::Entry;

use super::stage::{Output, partitions_of};
use super::{Destination, publish};
use crate::context::Context;
use crate::statements::statistics;

/// Each table in `outputs` is transactional and in the catalog.
pub fn commit(
    context: &Context,
    outputs: &[(Destination, Output)],
    cancellation: &Cancellation,
) -> Result<()> {
    check_overwrites_are_alone(outputs)?;
    if !outputs.is_empty() {
        context.edit(|edit| cancellation.check().and_then(|()| publish::publish(context, outputs, edit)))?;
    }
    let mut written = Vec::new();
    for (Destination { target, table, .. }, Output { added, removed, .. }) in outputs {
        let operation = target.operation();
        let adding = if operation == Operation::Overwrite { operation } else { Operation::Insert };
        written.extend(describe(table, adding, partitions_of(added)));
        written.extend(describe(table, operation, partitions_of(removed)));
    }
    context.transaction().commit(&written, || {
        let mut files = outputs.iter().flat_map(|(_, output)| output.files());
        files.try_for_each(|staged| context.engine().storage.publish_acid(staged))
    })
}

/// If the table is transactional, waits for its lock, and gives the table as it then is.
pub fn lock(
    context: &Context,
    name: &ObjectName,
    is_overwrite: bool,
    cancellation: &Cancellation,
) -> Result<Option<Arc<Table>>> {
    let find = || Ok(Some(context.writable_table(name)?).filter(|table| table.transactional().is_some()));
    let Some(table) = find()? else { return Ok(None) };
    context.transaction().lock(&table, operation_of(is_overwrite), cancellation)?;
    find()
}

/// For a statement that found no reason to [`lock`] its table.
pub fn plain_table(context: &Context, name: &ObjectName) -> Result<Arc<Table>> {
    let table = context.writable_table(name)?;
    let is_plain = table.transactional().is_none() && !table.is_delta();
    if is_plain { Ok(table) } else { Err(publish::changed_meanwhile(&table)) }
}

/// Copies files into partitions of a locked table. An overwrite with no files empties them.
pub fn load(
    context: &Context,
    table: &Arc<Table>,
    partitions: &[Partition],
    files: &[Entry],
    is_overwrite: bool,
) -> Result<()> {
    let kind = if is_overwrite { WriteKind::Overwrite } else { WriteKind::Insert };
    let write = AcidWrite { write_id: context.transaction().write_id(table)?, statement: 0, kind };
    context.edit(|edit| {
        edit.changes = statistics::replaced_files(table, partitions, is_overwrite);
        Ok(())
    })?;
    let written =
        describe(table, operation_of(is_overwrite), partitions.iter().map(|it| &it.values).collect());
    context.transaction().commit(written.as_slice(), || {
        let load = |partition: &Partition| {
            context.engine().storage.load_acid(table, &partition.storage, write, files)
        };
        partitions.iter().try_for_each(load)
    })
}

/// A partition has one base for a write id, and that hides the deltas of the same id.
fn check_overwrites_are_alone(outputs: &[(Destination, Output)]) -> Result<()> {
    let mut first_writers = BTreeMap::new();
    for (branch, (Destination { target, table, .. }, output)) in outputs.iter().enumerate() {
        let is_overwrite = target.operation() == Operation::Overwrite;
        for values in partitions_of(&output.added) {
            let (first, first_overwrites) =
                *first_writers.entry((table.id, values)).or_insert((branch, is_overwrite));
            if first != branch && (is_overwrite || first_overwrites) {
                let place = format!("{} {}", table.name, partition_name(&table.partition_columns, values));
                let message =
                    format!("The same output cannot be present multiple times: {}", place.trim_end());
                return Err(Error::new(Code::Numbered(10087), message));
            }
        }
    }
    Ok(())
}

fn operation_of(is_overwrite: bool) -> Operation {
    if is_overwrite { Operation::Overwrite } else { Operation::Insert }
}

/// None if no partition is written.
fn describe(table: &Arc<Table>, operation: Operation, values: BTreeSet<&Vec<String>>) -> Option<Written> {
    let names = values.iter().filter(|values| !values.is_empty());
    let partitions = names.map(|values| partition_name(&table.partition_columns, values)).collect();
    (!values.is_empty()).then(|| Written { table: table.clone(), partitions, operation })
}
