//! `OPTIMIZE`, `RESTORE`, `VACUUM` and `TRUNCATE`.

use std::sync::Arc;
use std::time::Duration;

use llap_catalog::Partition;
use llap_core::array::{self, Rows};
use llap_core::{DataType, Error, Field, Result, Table, Value};
use llap_delta::File;
use llap_formats::ForEach;
use llap_parser::ast::{AsOf, Expr, ObjectName, PartitionSpec};
use llap_storage::WriteOptions;
use llap_storage::delta::{PartitionFiles, View};

use super::alter::forget_statistics;
use super::{in_turn, present};
use crate::context::Context;
use crate::protected::Protected;
use crate::query::Sources;
use crate::settings::keys;
use crate::statement::{Client, text_columns};
use crate::statements::definition::owns_files;
use crate::statements::partition_spec::{Spec, from_text};
use crate::statements::show_partitions;
use crate::statements::write::buffer_bytes;
use crate::{Outcome, Statement};

/// `OPTIMIZE` joins files that are smaller.
const SMALL_FILE_BYTES: u64 = 256 << 20;

/// For each partition column, the value that the texts give it, if any.
pub fn typed_spec<'a>(table: &Table, texts: impl Iterator<Item = Option<&'a String>>) -> Vec<Option<Value>> {
    let typed = |text, of: &DataType| match (from_text(text, of), of) {
        // The log has it to the microsecond, and an overwrite must find the files that are there.
        (Value::Wide(nanos), DataType::Timestamp | DataType::TimestampLocalTz) => {
            Value::Wide(nanos - nanos.rem_euclid(1000))
        }
        (value, _) => value,
    };
    texts.zip(&table.partition_columns).map(|(text, it)| Some(typed(text?, &it.data_type))).collect()
}

/// The files of each partition that has the `wanted` values.
pub fn files_in(view: &View, wanted: &[Option<Value>]) -> Result<Vec<PartitionFiles>> {
    let mut partitions = view.files()?;
    partitions.retain(|(values, _)| {
        wanted.iter().zip(values).all(|(it, own)| it.as_ref().is_none_or(|it| it == own))
    });
    Ok(partitions)
}

fn named_files(context: &Context, view: &View, spec: &PartitionSpec) -> Result<Vec<PartitionFiles>> {
    let texts = Spec::new(context, &view.table, spec)?.values;
    files_in(view, &typed_spec(&view.table, texts.iter().map(Option::as_ref)))
}

/// A statement whose result is one row of counts.
fn counting<const N: usize>(
    names: Option<[&str; N]>,
    count: impl FnOnce(&Client) -> Result<[u64; N]> + Send + 'static,
) -> Statement {
    let columns = names.map(|names| names.map(|name| Field::new(name, DataType::BigInt)).to_vec());
    let has_result = columns.is_some();
    Statement::new(columns, move |client| {
        let columns = count(client)?.map(|count| array::longs(vec![count as i64], None)).to_vec();
        if has_result {
            (client.consume)(Rows { columns, len: 1 })?;
        }
        Ok(Outcome::default())
    })
}

pub(super) fn optimize(
    context: Context,
    name: ObjectName,
    spec: PartitionSpec,
    filter: Option<Expr>,
    has_result: bool,
) -> Statement {
    counting(has_result.then_some(["num_removed_files", "num_added_files"]), move |client| {
        in_turn(&context, &name, client, |view| {
            let mut partitions = named_files(&context, view, &spec)?;
            if let Some(filter) = &filter {
                let listed = partitions.iter().map(|(values, _)| Partition {
                    values: llap_storage::delta::partition_texts(&view.table, values),
                    ..Partition::default()
                });
                let truth = Expr::Cast(Box::new(filter.clone()), DataType::Boolean);
                let results =
                    show_partitions::evaluate(&context, &view.table, &listed.collect::<Vec<_>>(), &truth)
                        .map_err(|error| {
                            error.with_hint("Only partition columns can choose files".to_owned())
                        })?;
                let mut results = results.into_iter();
                partitions.retain(|_| results.next() == Some(Value::Bool(true)));
            }
            let mut chosen = Vec::new();
            for (_, mut files) in partitions {
                files.retain(|file| file.deletion_vector.is_some() || file.size < Some(SMALL_FILE_BYTES));
                if files.len() > 1 || files.iter().any(|file| file.deletion_vector.is_some()) {
                    chosen.push(files);
                }
            }
            if chosen.is_empty() { Ok([0, 0]) } else { compact(&context, view, &chosen, client) }
        })
    })
}

/// Each partition's rows keep their order, and with it whatever their files' statistics could skip.
fn compact(
    context: &Context,
    view: &View,
    partitions: &[Vec<Arc<File>>],
    client: &Client,
) -> Result<[u64; 2]> {
    let options = WriteOptions {
        memory_bytes: buffer_bytes(context.engine().memory()),
        gathers_statistics: false,
        ..Default::default()
    };
    let writer = context.engine().storage.delta_writer(&view.table, view.state.clone(), options, false)?;
    let execution = Sources(Default::default()).query_context(context, client);
    let (memory, bytes) =
        (execution.memory.reserve("a write"), partitions.iter().flatten().filter_map(|it| it.size));
    // Rows take many times the room of their files.
    memory.set(writer.budget_bytes().min(bytes.sum::<u64>().saturating_mul(16) as usize));
    let for_each: &ForEach =
        &|tasks, work| execution.scheduler.for_each(tasks, &execution.cancellation, work);
    for_each(partitions.len(), &|task| {
        let compact =
            |file: &Arc<File>| execution.cancellation.check().and_then(|()| writer.compact(file, for_each));
        partitions[task].iter().try_for_each(compact)
    })?;
    let mut written = writer.finish(for_each)?;
    let mut change = super::change(context, "OPTIMIZE");
    change.actions = std::mem::take(&mut written.actions);
    change.actions.added.iter_mut().for_each(|file| file.data_change = false);
    let counts = [change.actions.removed.len() as u64, change.actions.added.len() as u64];
    change.metrics = vec![("numRemovedFiles", counts[0]), ("numAddedFiles", counts[1])];
    let commit = || view.shared.log.commit(&view.state, change, client.cancellation);
    super::publish(context, Some(&view.shared), &written, commit).map(|_| counts)
}

pub(super) fn restore(context: Context, name: ObjectName, as_of: AsOf) -> Statement {
    counting(Some(["num_removed_files", "num_restored_files"]), move |client| {
        in_turn(&context, &name, client, |view| {
            let (log, _uncommitted) = (&view.shared.log, view.shared.uncommitted.read());
            let past = log.at(super::past::version(&context, view, &as_of)?)?;
            let mut change = log.restoration(&view.state, &past)?;
            change.user = context.session.user().to_owned();
            let counts = [change.actions.removed.len() as u64, change.actions.added.len() as u64];
            log.commit(&view.state, change, client.cancellation)?;
            forget_statistics(&context, &view.table);
            Ok(counts)
        })
    })
}

pub(super) fn truncate(context: Context, name: ObjectName, spec: PartitionSpec, force: bool) -> Statement {
    Statement::command(move |client| {
        in_turn(&context, &name, client, |view| {
            if !owns_files(&view.table) && !force {
                let error = Error::semantic(format!("Cannot truncate non-managed table {}", view.table.name));
                return Err(error.with_hint("DELETE removes its rows".to_owned()));
            }
            view.state.check_may_remove_rows()?;
            let mut change = super::change(&context, "TRUNCATE");
            let files = named_files(&context, view, &spec)?.into_iter().flat_map(|(_, files)| files);
            change.actions.removed = files.map(|file| file.removal(true)).collect();
            change.reads_rows = true;
            view.shared.log.commit(&view.state, change, client.cancellation)?;
            forget_statistics(&context, &view.table);
            Ok(())
        })
    })
}

/// Lists the files that it deletes.
pub(super) fn vacuum(context: Context, name: ObjectName, hours: Option<u32>, is_dry_run: bool) -> Statement {
    Statement::new(Some(text_columns(&["path"])), move |client| {
        let view = present(&context, &name)?;
        let least = view.state.retention()?;
        let retention = hours.map_or(least, |hours| Duration::from_secs(u64::from(hours) * 3600));
        if retention < least && context.settings.flag(keys::DELTA_CHECKS_RETENTION) {
            let message = format!(
                "{} retains files for {} hours, and a shorter time could delete some that queries and writers still need",
                view.table.name,
                least.as_secs().div_ceil(3600)
            );
            let hint = format!("If none does, set {} to false", keys::DELTA_CHECKS_RETENTION.key);
            return Err(Error::semantic(message).with_hint(hint));
        }
        if Protected::of_others(&context, &[&view.table])?.covers(&view.state.root) {
            return Err(Error::semantic(format!(
                "The directory of {} is or holds another table's",
                view.table.name
            )));
        }
        let exclusion = llap_core::waiting(|| view.shared.uncommitted.write());
        let garbage = llap_store::cancellable(client.cancellation, || view.shared.log.garbage(retention))?;
        let garbage: Vec<_> = garbage.into_iter().map(|entry| entry.location).collect();
        if !is_dry_run {
            context.stores().remove_files(&garbage)?;
        }
        drop(exclusion);
        client.list(1, &garbage.iter().map(|file| vec![file.to_string()]).collect::<Vec<_>>())?;
        Ok(Outcome::default())
    })
}
