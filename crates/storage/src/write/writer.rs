//! Writes rows into staged files: one a partition, however many threads feed it.
//!
//! Rows wait in a buffer. When it is full, each partition's rows are appended to its file as a unit,
//! while a second buffer fills. No file stays open between units.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use arrow_array::ArrayRef;
use foldhash::HashMap;
use llap_catalog::Partition;
use llap_core::array::{AsLayout, Rows};
use llap_core::transaction::Transactional;
use llap_core::{Code, Error, Result, StorageDescriptor, Table, Value};
use llap_formats::{FileWriter, ForEach, Format, Schema, Settings, format_of};
use llap_store::Location;
use parking_lot::Mutex;
use uuid::Uuid;

use super::buffer::{Batch, Buffer, Grouped};
use super::scratch::Scratch;
use crate::acid::{AcidWrite, Deletes, Inserts, WriteKind, event_file_name};
use crate::{DEFAULT_PARTITION, partition_name};
use crate::{StatisticsCollector, schema_of};

/// A file that has grown this large is finished, and the partition gets another.
const FILE_BYTES: u64 = 1 << 30;

pub struct TableWriter {
    table: Arc<Table>,
    options: WriteOptions,
    existing: HashMap<Vec<String>, StorageDescriptor>,
    scratch: Arc<Scratch>,
    state: Mutex<State>,
    /// Held for the whole of a flush, so that units keep their order. Taken before `state`.
    flush_turn: Mutex<()>,
    /// Each feeding thread borrows one.
    collectors: Mutex<Vec<StatisticsCollector>>,
    writers: Writers,
}

/// Counts the open writers. Storage holds one, and each writer a clone.
#[derive(Clone, Default)]
pub(crate) struct Writers(Arc<()>);

impl Writers {
    fn count(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }
}

#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct WriteOptions {
    pub settings: Settings,
    /// The values of the leading partition columns that the statement fixes. The rest are dynamic.
    pub static_values: Vec<String>,
    /// Partitions that may be written to, which keep their own location and format.
    pub existing_partitions: Vec<Partition>,
    /// `hive.exec.max.dynamic.partitions`
    pub max_dynamic_partitions: usize,
    /// For rows that wait to be encoded. A writer takes an equal share with all others that are open.
    pub memory_bytes: usize,
    /// `hive.stats.autogather`
    pub gathers_statistics: bool,
    /// The bucket of all the rows, which Hive reads from a file's name.
    pub bucket: u32,
    /// Present for a transactional table, whose files [`crate::Storage::publish_acid`] puts in place.
    pub acid: Option<AcidWrite>,
}

impl WriteOptions {
    fn is_delete(&self) -> bool {
        self.acid.is_some_and(|write| write.kind == WriteKind::Delete)
    }
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self {
            settings: Settings::default(),
            static_values: Vec::new(),
            existing_partitions: Vec::new(),
            max_dynamic_partitions: usize::MAX,
            memory_bytes: 1 << 30,
            gathers_statistics: true,
            bucket: 0,
            acid: None,
        }
    }
}

/// Finished files that no reader sees yet. Dropped without a commit, they are removed.
pub struct Staged {
    /// Sorted by their values' text. A table without partition columns has one, with no values.
    pub partitions: Vec<StagedPartition>,
    /// Of the data columns of all the rows written, if gathered.
    pub statistics: Option<StatisticsCollector>,
    pub(crate) scratch: Arc<Scratch>,
    pub(crate) acid: Option<(AcidWrite, Transactional)>,
}

impl Staged {
    pub fn rows(&self) -> u64 {
        self.partitions.iter().map(|partition| partition.rows).sum()
    }
}

#[derive(Clone, Debug)]
pub struct StagedPartition {
    pub values: Vec<String>,
    pub storage: StorageDescriptor,
    pub rows: u64,
    pub bytes: u64,
    /// Where each file is, and the name that it will have.
    pub(crate) files: Vec<(PathBuf, String)>,
    /// The same of those that a daemon has put in the scratch on a remote store.
    pub(crate) uploaded: Vec<(Location, String)>,
}

impl StagedPartition {
    pub(super) fn empty(values: Vec<String>, storage: StorageDescriptor) -> Self {
        Self { values, storage, rows: 0, bytes: 0, files: Vec::new(), uploaded: Vec::new() }
    }

    pub fn file_count(&self) -> usize {
        self.files.len() + self.uploaded.len()
    }
}

#[derive(Default)]
struct State {
    buffer: Buffer,
    outputs: Vec<Arc<Mutex<Output>>>,
    output_of_key: HashMap<Vec<Value>, u32>,
    /// Several keys can have one text, as NULL and the empty string do.
    output_of_text: HashMap<Vec<String>, u32>,
    flush: Option<Arc<Flush>>,
}

/// The files of one partition.
struct Output {
    staged: StagedPartition,
    format: &'static dyn Format,
    schema: Arc<Schema>,
    bucket: u32,
    /// The last file's writer and size, until it is finished.
    open: Option<(Box<dyn FileWriter>, u64)>,
    /// Present in a full transactional table.
    events: Option<AcidWrite>,
    deletes: Option<Deletes>,
}

/// A flush under way. Threads that would wait for it help with it.
struct Flush {
    grouped: Grouped,
    /// For each group, its output until a thread takes it. That thread holds the lock as it writes.
    tasks: Vec<Mutex<Option<Arc<Mutex<Output>>>>>,
}

impl TableWriter {
    pub(crate) fn new(
        table: &Arc<Table>,
        mut options: WriteOptions,
        scratch: Arc<Scratch>,
        writers: Writers,
    ) -> Result<Self> {
        AcidWrite::check(options.acid, table)?;
        options.gathers_statistics &= !options.is_delete();
        let existing = std::mem::take(&mut options.existing_partitions);
        let writer = Self {
            table: table.clone(),
            options,
            existing: existing.into_iter().map(|partition| (partition.values, partition.storage)).collect(),
            scratch,
            state: Mutex::default(),
            flush_turn: Mutex::new(()),
            collectors: Mutex::default(),
            writers,
        };
        if writer.dynamic_count() == 0 {
            writer.output_for(&[], &mut writer.state.lock())?;
        }
        Ok(writer)
    }

    /// Takes the table's data columns first and its dynamic partition columns last, in the table's types.
    /// Many threads may call it at once. The rows of one thread keep their order in each partition.
    pub fn write(&self, mut rows: Rows, for_each: &ForEach) -> Result<()> {
        if rows.len == 0 {
            return Ok(());
        }
        let runs = key_runs(&rows.columns[rows.columns.len() - self.dynamic_count()..], rows.len);
        rows.columns.truncate(if self.options.is_delete() { 1 } else { self.table.columns.len() });
        if self.options.gathers_statistics {
            let collector = self.collectors.lock().pop();
            let mut collector = collector.unwrap_or_else(|| StatisticsCollector::new(&self.table.columns));
            collector.update(&rows);
            self.collectors.lock().push(collector);
        }
        let batch = Batch::new(rows, !runs.is_empty());

        let budget_bytes = self.budget_bytes() / 2;
        let mut state = self.state.lock();
        let outputs = runs.iter().map(|(key, run)| Ok((self.output_for(key, &mut state)?, run.len())));
        let outputs = outputs.collect::<Result<Vec<_>>>()?;
        state.buffer.push(batch, outputs.iter().flat_map(|&(output, len)| std::iter::repeat_n(output, len)));
        if !state.buffer.is_full(budget_bytes) {
            return Ok(());
        }
        let under_way = state.flush.clone();
        drop(state);
        if let Some(flush) = under_way {
            (0..flush.tasks.len())
                .rev()
                .try_for_each(|task| self.write_group(&flush, task, &one_by_one(for_each)))?;
        }
        let _turn =
            self.flush_turn.try_lock().unwrap_or_else(|| llap_core::waiting(|| self.flush_turn.lock()));
        let is_still_full = self.state.lock().buffer.is_full(budget_bytes);
        if is_still_full { self.flush(for_each) } else { Ok(()) }
    }

    /// The most that its rows take while they wait: one buffer that fills, and one that is written.
    pub fn budget_bytes(&self) -> usize {
        self.options.memory_bytes / self.writers.count()
    }

    /// Call it only if every `write` succeeded.
    pub fn finish(self, for_each: &ForEach) -> Result<Staged> {
        self.flush(for_each)?;
        let outputs = self.state.into_inner().outputs;
        for_each(outputs.len(), &|output| outputs[output].lock().finish_file(&self.scratch))?;
        let mut partitions: Vec<_> = outputs.iter().map(|output| output.lock().staged.clone()).collect();
        partitions.sort_by(|a, b| a.values.cmp(&b.values));
        let statistics = self.options.gathers_statistics.then(|| {
            let mut total = StatisticsCollector::new(&self.table.columns);
            self.collectors.lock().iter().for_each(|collector| total.merge(collector));
            total
        });
        let acid = self.options.acid.zip(self.table.transactional());
        Ok(Staged { partitions, statistics, scratch: self.scratch, acid })
    }

    fn dynamic_count(&self) -> usize {
        self.table.partition_columns.len().saturating_sub(self.options.static_values.len())
    }

    fn output_for(&self, key: &[Value], state: &mut State) -> Result<u32> {
        if let Some(output) = state.output_of_key.get(key) {
            return Ok(*output);
        }
        let mut values = self.options.static_values.clone();
        for (value, column) in key.iter().zip(&self.table.partition_columns[values.len()..]) {
            let mut text = Vec::new();
            if !value.is_null() {
                llap_core::text::write_scalar(
                    &mut text,
                    &column.data_type,
                    value,
                    &self.options.settings.zone,
                );
            }
            let text = String::from_utf8(text).map_err(|_| {
                Error::new(
                    Code::Execution,
                    format!("A value of partition column {} is not UTF-8", column.name),
                )
            })?;
            values.push(if text.is_empty() { DEFAULT_PARTITION.into() } else { text });
        }
        let next = state.outputs.len() as u32;
        let output = state.output_of_text.get(&values).copied().unwrap_or(next);
        if output == next {
            if !key.is_empty() && state.outputs.len() >= self.options.max_dynamic_partitions {
                return Err(too_many_partitions(&self.table, &self.options));
            }
            let new = self.new_output(values.clone(), state.outputs.last())?;
            state.outputs.push(Arc::new(Mutex::new(new)));
            state.output_of_text.insert(values, output);
        }
        state.output_of_key.insert(key.to_vec(), output);
        Ok(output)
    }

    fn new_output(&self, values: Vec<String>, previous: Option<&Arc<Mutex<Output>>>) -> Result<Output> {
        let storage = self.existing.get(&values).cloned();
        let storage = storage.unwrap_or_else(|| usual_storage(&self.table, &values));
        let schema = schema_of(&self.table, &storage, &self.options.settings, |_| true);
        let shared = previous.and_then(|previous| Some(previous.try_lock()?.schema.clone()));
        let events = self.options.acid.filter(|_| self.table.transactional() == Some(Transactional::Full));
        Ok(Output {
            format: format_of(&storage)?,
            schema: shared.filter(|shared| **shared == schema).unwrap_or_else(|| Arc::new(schema)),
            staged: StagedPartition::empty(values, storage),
            bucket: self.options.bucket,
            open: None,
            events,
            deletes: events.filter(|_| self.options.is_delete()).map(|write| Deletes::new(write.write_id)),
        })
    }

    fn flush(&self, for_each: &ForEach) -> Result<()> {
        let mut state = self.state.lock();
        let (buffer, outputs) = (std::mem::take(&mut state.buffer), state.outputs.clone());
        drop(state);
        if !buffer.has_partitions() {
            let batches = buffer.into_rows();
            if batches.is_empty() {
                return Ok(());
            }
            return outputs[0].lock().write_unit(&batches, &self.scratch, for_each);
        }
        let grouped = buffer.group(for_each)?;
        let tasks =
            grouped.groups.iter().map(|(output, _)| Mutex::new(Some(outputs[*output].clone()))).collect();
        let flush = Arc::new(Flush { grouped, tasks });
        self.state.lock().flush = Some(flush.clone());
        let written = self.write_groups(&flush, for_each);
        self.state.lock().flush = None;
        // Waits for the helpers.
        flush.tasks.iter().for_each(|task| drop(task.lock().take()));
        written
    }

    /// A dominant partition spreads its columns over the threads. The others are spread whole.
    fn write_groups(&self, flush: &Flush, for_each: &ForEach) -> Result<()> {
        let sizes = flush.grouped.groups.iter().map(|(_, rows)| rows.len());
        let total: usize = sizes.clone().sum();
        for (task, _) in sizes.enumerate().filter(|(_, rows)| *rows > total / 4) {
            self.write_group(flush, task, for_each)?;
        }
        for_each(flush.tasks.len(), &|task| self.write_group(flush, task, &one_by_one(for_each)))
    }

    /// Does nothing if another thread has taken the task.
    fn write_group(&self, flush: &Flush, task: usize, for_each: &ForEach) -> Result<()> {
        let Some(mut slot) = flush.tasks[task].try_lock() else { return Ok(()) };
        let Some(output) = slot.take() else { return Ok(()) };
        let mut units = flush.grouped.units(task);
        units.try_for_each(|unit| output.lock().write_unit(&[unit], &self.scratch, for_each))
    }
}

/// Where and how a new partition is stored.
pub(super) fn usual_storage(table: &Table, values: &[String]) -> StorageDescriptor {
    let mut storage = table.storage.clone();
    if !values.is_empty() {
        let name = partition_name(&table.partition_columns, values);
        storage.location = format!("{}/{name}", storage.location.trim_end_matches('/'));
    }
    storage
}

pub(super) fn too_many_partitions(table: &Table, options: &WriteOptions) -> Error {
    let (table, limit) = (&table.name, options.max_dynamic_partitions);
    let message = format!("The write to {table} makes more than {limit} dynamic partitions");
    let hint = "Raise hive.exec.max.dynamic.partitions and its .pernode".to_string();
    Error::new(Code::Execution, message).with_hint(hint)
}

/// Stays on this thread, but lets `for_each` stop or pause the work between tasks.
fn one_by_one(
    for_each: &ForEach,
) -> impl Fn(usize, &(dyn Fn(usize) -> Result<()> + Sync)) -> Result<()> + Sync {
    |tasks, work| (0..tasks).try_for_each(|task| for_each(1, &|_| work(task)))
}

impl Output {
    fn write_unit(&mut self, batches: &[Rows], scratch: &Scratch, for_each: &ForEach) -> Result<()> {
        self.staged.rows += batches.iter().map(|batch| batch.len as u64).sum::<u64>();
        if let Some(deletes) = &mut self.deletes {
            return batches.iter().try_for_each(|rows| deletes.add(rows));
        }
        let (writer, size) = match &mut self.open {
            Some(open) => open,
            None => {
                let writer = match self.events {
                    Some(write) => Box::new(Inserts::new(&self.schema, write, self.bucket)?),
                    None => self.format.writer(&self.schema)?,
                };
                let plain_name = || new_file_name(self.bucket, writer.extension());
                self.begin_file(
                    self.events.map_or_else(plain_name, |_| event_file_name(self.bucket)),
                    scratch,
                )?;
                self.open.insert((writer, 0))
            }
        };
        let mut bytes = Vec::new();
        writer.write_unit(batches, for_each, &mut bytes)?;
        *size += bytes.len() as u64;
        // A delta has one file for a bucket.
        let is_large = *size >= FILE_BYTES && self.events.is_none();
        self.append(&bytes, scratch)?;
        if is_large { self.finish_file(scratch) } else { Ok(()) }
    }

    fn begin_file(&mut self, name: String, scratch: &Scratch) -> Result<()> {
        let path = scratch.staging_path(&Location::parse(&self.staged.storage.location)?)?;
        self.staged.files.push((path, name));
        Ok(())
    }

    fn finish_file(&mut self, scratch: &Scratch) -> Result<()> {
        for (name, bytes) in self.deletes.take().map_or(Ok(Vec::new()), |it| it.into_files(&self.schema))? {
            self.begin_file(name, scratch)?;
            self.append(&bytes, scratch)?;
        }
        let Some((writer, _)) = self.open.take() else { return Ok(()) };
        let mut bytes = Vec::new();
        writer.finish(&mut bytes)?;
        if bytes.is_empty() { Ok(()) } else { self.append(&bytes, scratch) }
    }

    fn append(&mut self, bytes: &[u8], scratch: &Scratch) -> Result<()> {
        self.staged.bytes += bytes.len() as u64;
        scratch.disk().append(&self.staged.files.last().expect("a file was begun").0, bytes)
    }
}

/// Unique, so that concurrent inserts never meet, and sorted by age, as scans then read them.
/// Hive takes the number before the first dot for the bucket.
fn new_file_name(bucket: u32, extension: &str) -> String {
    let micros = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
    format!("{bucket:06}_0.{micros:014x}{:08x}{extension}", Uuid::new_v4().as_fields().0)
}

/// The runs of adjacent rows with one partition key.
fn key_runs(keys: &[ArrayRef], len: usize) -> Vec<(Vec<Value>, Range<usize>)> {
    if keys.is_empty() {
        return Vec::new();
    }
    let runs = arrow_ord::partition::partition(keys);
    let runs = runs.map_or_else(|_| (0..len).map(|row| row..row + 1).collect(), |runs| runs.ranges());
    runs.into_iter().map(|run| (keys.iter().map(|key| key.value_at(run.start)).collect(), run)).collect()
}
