//! Runs one query into files that no reader sees yet.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use llap_catalog::Catalog;
use llap_core::array::{AsLayout, Rows};
use llap_core::{Result, Table};
use llap_exec::{MemoryPool, Profile, QueryContext};
use llap_formats::ForEach;
use llap_plan::Query;
use llap_storage::acid::{AcidWrite, WriteKind};
use llap_storage::{Staged, Storage, TableWriter, WriteOptions};
use parking_lot::Mutex;

use super::effects::{self, Effects};
use super::spelling::Spellings;
use super::{Destination, Target};
use crate::context::Context;
use crate::settings::keys;
use crate::statements::constraints::Checks;

/// The share of the memory for queries in which the rows of all writes may wait to be encoded.
const BUFFER_SHARE: usize = 4;

pub struct Output {
    /// The files of each bucket that has rows, or those of the whole table.
    pub added: Vec<Staged>,
    /// What marks rows as deleted.
    pub removed: Option<Staged>,
    /// An updated row is added and removed, and counts once.
    pub modified_rows: u64,
}

impl Output {
    pub fn files(&self) -> impl Iterator<Item = &Staged> {
        self.added.iter().chain(&self.removed)
    }
}

/// The values of each partition that the files are for.
pub fn partitions_of<'a>(files: impl IntoIterator<Item = &'a Staged>) -> BTreeSet<&'a Vec<String>> {
    files.into_iter().flat_map(|staged| &staged.partitions).map(|partition| &partition.values).collect()
}

/// `branch` is the write's position in its statement.
pub fn stage(
    context: &Context,
    destination: &Destination,
    branch: u32,
    query: &Query,
    execution: &QueryContext,
) -> Result<(Output, Profile)> {
    let Destination { target, table, checks, .. } = destination;
    let mut options = options(context, destination, branch)?;
    let spellings = match target {
        Target::Rows { .. } => Spellings::make_usual(context, table, &mut options.existing_partitions)?,
        _ => Spellings::default(),
    };
    let remover = matches!(target, Target::Rows { .. }).then(|| {
        let acid = options.acid.map(|write| AcidWrite { statement: 0, kind: WriteKind::Delete, ..write });
        let options = WriteOptions {
            acid,
            gathers_statistics: false,
            max_dynamic_partitions: usize::MAX,
            ..options.clone()
        };
        context.engine().storage.writer(table, options)
    });
    let remover = remover.transpose()?;
    let for_each: &ForEach =
        &|tasks, work| execution.scheduler.for_each(tasks, &execution.cancellation, work);

    let modified_rows = AtomicU64::new(0);
    let (delete_memory, deleted_rows) = (execution.memory.reserve("the rows to delete"), Mutex::new(0));
    // Deletes the rows that go, and returns those that come.
    let to_add = |rows: Rows| {
        modified_rows.fetch_add(rows.len as u64, Ordering::Relaxed);
        let Some(remover) = &remover else { return Ok(rows) };
        let Effects { added, removed } = effects::split(table, &rows)?;
        let mut count = deleted_rows.lock();
        *count += removed.len;
        // Each waits in the writer's buffer, and is then kept as a number until the statement ends.
        let waiting_bytes =
            remover.budget_bytes().min(*count * (removed.columns.len() + 1) * size_of::<u128>());
        delete_memory.set(waiting_bytes + *count * size_of::<i64>());
        drop(count);
        remover.write(removed, for_each).map(|()| added)
    };

    let (storage, is_ordered) = (&*context.engine().storage, destination.is_ordered);
    let (staged, profile) = if target.adds_rows() {
        Files { storage, table, options, checks, is_ordered }.fill(query, execution, &to_add)?
    } else {
        let profile = llap_exec::execute_unordered(query, execution, &|rows| to_add(rows).map(drop))?;
        (vec![storage.writer(table, options)?.finish(for_each)?], profile)
    };
    let mut staged = hand_in(table, staged)?;
    let mut removed = remover.map(|remover| remover.finish(for_each)).transpose()?;
    staged.iter_mut().chain(&mut removed).for_each(|staged| spellings.restore(staged));
    Ok((Output { added: staged, removed, modified_rows: modified_rows.into_inner() }, profile))
}

/// Where the rows of one process go.
pub struct Files<'a> {
    pub storage: &'a Storage,
    pub table: &'a Arc<Table>,
    pub options: WriteOptions,
    pub checks: &'a Checks,
    pub is_ordered: bool,
}

impl Files<'_> {
    /// Writes what `to_add` leaves of the query's rows. Gives the files of each bucket, or of the table.
    pub fn fill(
        &self,
        query: &Query,
        execution: &QueryContext,
        to_add: &(dyn Fn(Rows) -> Result<Rows> + Sync),
    ) -> Result<(Vec<Staged>, Profile)> {
        let Self { storage, table, options, checks, is_ordered } = self;
        let open = |bucket| storage.writer(table, WriteOptions { bucket, ..options.clone() });
        let for_each: &ForEach =
            &|tasks, work| execution.scheduler.for_each(tasks, &execution.cancellation, work);
        let (memory, written_bytes) = (execution.memory.reserve("a write"), Mutex::new(0));
        let write = |writer: &TableWriter, rows: Rows| {
            let mut bytes = written_bytes.lock();
            *bytes += rows.len * rows.columns.len() * size_of::<u128>();
            memory.set(writer.budget_bytes().min(*bytes));
            drop(bytes);
            checks.enforce(&rows, &execution.environment)?;
            writer.write(rows, for_each)
        };

        let (mut staged, mut bucket, mut writer) = (Vec::new(), options.bucket, open(options.bucket)?);
        let profile = if table.storage.buckets.is_some() {
            llap_exec::execute(query, execution, &mut |rows| {
                for (next, rows) in split_by_bucket(to_add(rows)?, table.columns.len()) {
                    if std::mem::replace(&mut bucket, next) != next {
                        staged.push(std::mem::replace(&mut writer, open(next)?).finish(for_each)?);
                    }
                    write(&writer, rows)?;
                }
                Ok(())
            })?
        } else if *is_ordered {
            llap_exec::execute(query, execution, &mut |rows| write(&writer, to_add(rows)?))?
        } else {
            llap_exec::execute_unordered(query, execution, &|rows| write(&writer, to_add(rows)?))?
        };
        staged.push(writer.finish(for_each)?);
        Ok((staged, profile))
    }
}

/// Readies finished files for their commit, and shows them to the statement's triggers.
pub fn hand_in(table: &Table, staged: Vec<Staged>) -> Result<Vec<Staged>> {
    if table.transactional().is_none() {
        staged.iter().try_for_each(Staged::upload)?;
    }
    for partition in staged.iter().flat_map(|staged| &staged.partitions) {
        llap_exec::count(llap_exec::Work::BytesWritten, partition.bytes);
        llap_exec::count(llap_exec::Work::FilesWritten, partition.file_count() as u64);
    }
    llap_workload::enforce_triggers();
    Ok(staged)
}

pub fn buffer_bytes(memory: &MemoryPool) -> usize {
    memory.budget().query_bytes / BUFFER_SHARE
}

pub fn options(
    context: &Context,
    Destination { target, table, static_values, .. }: &Destination,
    branch: u32,
) -> Result<WriteOptions> {
    let settings = &context.settings;
    let existing_partitions = match target {
        Target::Table { .. } | Target::Rows { .. } if static_values.len() < table.partition_columns.len() => {
            context.catalog().partitions(table.id)?
        }
        Target::Table { .. } => Vec::from_iter(context.catalog().partition(table.id, static_values)?),
        Target::NewTable { .. } | Target::Rows { .. } | Target::Directory => Vec::new(),
    };
    let limits = [keys::MAX_DYNAMIC_PARTITIONS, keys::MAX_DYNAMIC_PARTITIONS_PER_NODE];
    let limits =
        limits.into_iter().filter(|_| !matches!(target, Target::Rows { adds_partitions: false, .. }));
    // As in Hive, an update's deletes are statement 0 and its inserts statement 1.
    let (statement, kind) = match target {
        Target::Table { is_overwrite: true, .. } => (branch, WriteKind::Overwrite),
        Target::Rows { .. } => (1, WriteKind::Insert),
        _ => (branch, WriteKind::Insert),
    };
    let write_id = table.transactional().map(|_| context.transaction().write_id(table)).transpose()?;
    context.environment.surrogate_keys.begin_write(write_id);
    let has_new_name = !settings.is(keys::OUTPUT_CODEC, keys::OUTPUT_CODEC.default);
    let codec = settings.text(if has_new_name { keys::OUTPUT_CODEC } else { keys::OLD_OUTPUT_CODEC });
    let output_codec = settings.flag(keys::COMPRESS_OUTPUT).then(|| llap_formats::Codec::of_class(codec));
    Ok(WriteOptions {
        settings: llap_formats::Settings {
            output_codec: output_codec.transpose()?,
            ..context.format_settings(table)
        },
        static_values: static_values.clone(),
        existing_partitions,
        max_dynamic_partitions: limits.filter_map(|limit| settings.number(limit)).min().unwrap_or(usize::MAX),
        memory_bytes: buffer_bytes(context.engine().memory()),
        gathers_statistics: settings.flag(keys::GATHER_STATISTICS) && !matches!(target, Target::Directory),
        bucket: 0,
        acid: write_id.map(|write_id| AcidWrite { write_id, statement, kind }),
    })
}

/// Takes the bucket column out, and cuts the rows wherever its value changes.
fn split_by_bucket(mut rows: Rows, bucket_column: usize) -> Vec<(u32, Rows)> {
    let buckets = rows.columns.remove(bucket_column);
    let mut start = 0;
    let cut = |run: &[i64]| {
        let columns = rows.columns.iter().map(|column| column.slice(start, run.len())).collect();
        start += run.len();
        (run[0] as u32, Rows { columns, len: run.len() })
    };
    buckets.longs().values().chunk_by(PartialEq::eq).map(cut).collect()
}
