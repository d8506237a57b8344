//! Writes the files of one commit to a Delta table, and the actions that describe them.
//!
//! New files are in the table's directory before the commit, under names that nobody else has. They count
//! once the log names them, and `VACUUM` removes those that it never does.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use foldhash::HashMap;
use llap_core::array::{self, AsLayout, Rows};
use llap_core::text::parse_value;
use llap_core::{Code, ColumnSummary, DataType, Error, Result, Table, Value};
use llap_delta::{Actions, CHANGE_DIRECTORY, File, RowPositions, State, Statistics, VectorFile};
use llap_formats::{FileReader, ForEach, Settings};
use llap_store::{Location, Stores};
use parking_lot::Mutex;

use super::view::stored_table;
use crate::read::{DataFile, Opener};
use crate::{DEFAULT_PARTITION, Staged, StatisticsCollector, Storage, TableWriter, WriteOptions};

pub struct DeltaWriter {
    /// Gives the columns, and the files that rows are removed from.
    pub(super) state: Arc<State>,
    pub(super) stores: Arc<Stores>,
    pub(super) opener: Opener,
    pub(super) data: TableWriter,
    /// Present if the table keeps a change data feed, and rows may be removed.
    changes: Option<TableWriter>,
    /// By the identity of their file, the rows that are deleted and those that are updated.
    pub(super) removed_rows: Mutex<HashMap<i64, [RowPositions; 2]>>,
    pub(super) vectors: Mutex<VectorFile>,
    pub(super) actions: Mutex<Actions>,
}

/// Finished files, which are not yet in the table's directory.
pub struct Written {
    pub actions: Actions,
    /// Of all the rows in the new data files.
    pub statistics: Option<StatisticsCollector>,
    /// The partitions of those files.
    pub partitions: Vec<Vec<Value>>,
    pub rows: u64,
    pub bytes: u64,
    files: Vec<(PathBuf, Location)>,
    vectors: Option<(Location, Vec<u8>)>,
    _staged: Vec<Staged>,
}

impl Storage {
    /// `named` gives the table's name, and `state` all else.
    pub fn delta_writer(
        &self,
        named: &Table,
        state: Arc<State>,
        options: WriteOptions,
        removes_rows: bool,
    ) -> Result<DeltaWriter> {
        if let Some(column) =
            state.columns.partition.iter().find(|it| it.stored.data_type == DataType::Binary)
        {
            let name = &column.definition.name;
            return Err(Error::unsupported(format!("Writing the binary partition column {name}")));
        }
        let options = WriteOptions { settings: Settings::default(), ..options };
        let table = Arc::new(stored_table(named, &state, false));
        let changes = (removes_rows && state.writes_change_files()).then(|| {
            let mut table = stored_table(named, &state, true);
            table.storage.location = state.root.join(CHANGE_DIRECTORY).to_string();
            self.writer(&Arc::new(table), WriteOptions { gathers_statistics: false, ..options.clone() })
        });
        Ok(DeltaWriter {
            opener: Opener::for_partition(&table, &table.storage, &options.settings)?,
            changes: changes.transpose()?,
            data: self.writer(&table, options)?,
            stores: self.stores.clone(),
            state,
            removed_rows: Mutex::default(),
            vectors: Mutex::default(),
            actions: Mutex::default(),
        })
    }
}

impl DeltaWriter {
    /// Takes the data columns and then all the partition columns. Many threads may call it at once.
    pub fn add(&self, rows: Rows, is_update: bool, for_each: &ForEach) -> Result<()> {
        let is_whole = |(column, values): &(&llap_delta::Column, &ArrayRef)| {
            // An empty string is NULL to a partition.
            let is_key = self.state.columns.partition.iter().any(|key| std::ptr::eq(key, *column));
            let is_blank =
                || is_key && column.stored.data_type.is_text() && values.bytes().lengths().any(|it| it == 0);
            (column.is_nullable() || (values.null_count() == 0 && !is_blank()))
                && (!column.has_required_parts()
                    || (0..rows.len).all(|row| column.is_complete(&values.value_at(row))))
        };
        if let Some((column, _)) = self.state.columns.all().zip(&rows.columns).find(|it| !is_whole(it)) {
            let name = &column.definition.name;
            let message = format!("Either CHECK or NOT NULL constraint violated: {name} NOT NULL");
            return Err(Error::new(Code::Execution, message));
        }
        self.note_change(&rows, if is_update { "update_postimage" } else { "insert" }, for_each)?;
        self.data.write(rows, for_each)
    }

    /// Takes `ROW__ID`s of the state that the writer was made for.
    pub fn remove(&self, row_ids: &dyn Array, is_update: bool) {
        let [files, _, positions] = row_ids.as_struct().columns() else {
            unreachable!("it has three members")
        };
        let (mut positions, mut removed) = (positions.longs().values().iter(), self.removed_rows.lock());
        for run in files.longs().values().chunk_by(PartialEq::eq) {
            let rows = positions.by_ref().take(run.len()).map(|position| *position as u64);
            removed.entry(run[0]).or_default()[usize::from(is_update)].extend(rows);
        }
    }

    /// The most that its rows take while they wait.
    pub fn budget_bytes(&self) -> usize {
        self.data.budget_bytes() + self.changes.as_ref().map_or(0, TableWriter::budget_bytes)
    }

    /// Call it only if every other call succeeded.
    pub fn finish(self, for_each: &ForEach) -> Result<Written> {
        self.apply_removals(for_each)?;
        let Self { state, stores, opener, data, changes, vectors, actions, .. } = self;
        let (data, vectors) = (data.finish(for_each)?, vectors.into_inner());
        let changes = changes.map(|writer| writer.finish(for_each)).transpose()?;
        let mut written = Written {
            actions: actions.into_inner(),
            statistics: data.statistics.clone(),
            partitions: Vec::new(),
            rows: data.rows(),
            bytes: data.partitions.iter().map(|partition| partition.bytes).sum(),
            files: Vec::new(),
            vectors: vectors.location(&state.root).map(|location| (location, vectors.bytes)),
            _staged: Vec::new(),
        };
        let added = written.describe(&state, &data, true)?;
        let described: Vec<_> = added.into_iter().zip(&written.files).map(Mutex::new).collect();
        for_each(described.len(), &|index| {
            let (action, (path, _)) = &mut *described[index].lock();
            let file = opener.open(&DataFile::remote(local_entry(&stores, path)?, &stores, None))?;
            action.stats = Some(statistics_of(&state, &*file.reader, &*file.source)?.to_text());
            Ok(())
        })?;
        let added: Vec<_> = described.into_iter().map(|pair| pair.into_inner().0).collect();
        written.actions.added.extend(added);
        if let Some(changes) = &changes {
            written.actions.changes = written.describe(&state, changes, false)?;
        }
        written._staged = [data].into_iter().chain(changes).collect();
        Ok(written)
    }

    pub(super) fn has_change_files(&self) -> bool {
        self.changes.is_some()
    }

    pub(super) fn note_change(&self, rows: &Rows, change_type: &str, for_each: &ForEach) -> Result<()> {
        let Some(changes) = &self.changes else { return Ok(()) };
        let (mut rows, change_type) = (rows.clone(), Value::text(change_type));
        let column = array::from_values(&DataType::String, std::iter::repeat_n(&change_type, rows.len));
        rows.columns.insert(self.state.columns.data.len(), column);
        changes.write(rows, for_each)
    }
}

impl Written {
    /// Puts the files in the table's directory, durably.
    pub fn upload(&self, stores: &Stores) -> Result<()> {
        stores.put_files(&self.files)?;
        self.vectors.iter().try_for_each(|(location, bytes)| stores.write(location, bytes.clone().into()))
    }

    /// Takes them out again, once it is sure that no commit names them.
    pub fn withdraw(&self, stores: &Stores) {
        let files = self.files.iter().map(|it| &it.1).chain(self.vectors.as_ref().map(|it| &it.0));
        if let Err(error) = stores.remove_files(&files.cloned().collect::<Vec<_>>()) {
            log::warn!("Files that no commit names are left for VACUUM: {error}");
        }
    }

    fn describe(&mut self, state: &State, staged: &Staged, is_data: bool) -> Result<Vec<File>> {
        let mut actions = Vec::new();
        for partition in staged.partitions.iter().filter(|partition| !partition.files.is_empty()) {
            let (mut values, mut partition_values) = (Vec::new(), BTreeMap::new());
            for (column, text) in state.columns.partition.iter().zip(&partition.values) {
                let value = match text.as_str() {
                    DEFAULT_PARTITION => Value::Null,
                    text => parse_value(text.as_bytes(), &column.stored.data_type),
                };
                // As the log has it, which is to the microsecond.
                let text = column.partition_text(&value);
                values.push(
                    text.as_ref()
                        .map_or(Value::Null, |it| parse_value(it.as_bytes(), &column.stored.data_type)),
                );
                partition_values.insert(column.stored.name.clone(), text);
            }
            self.partitions.extend(is_data.then_some(values));
            for (path, name) in &partition.files {
                let location = Location::parse(&partition.storage.location)?.join(name);
                let relative = location.relative_to(&state.root).and_then(Path::to_str);
                let relative = relative.ok_or_else(|| Error::internal("A new file is outside its table"))?;
                let size =
                    path.metadata().map_err(|it| Error::io(format_args!("read {}", path.display()), it))?;
                actions.push(File {
                    path: File::encode_path(relative),
                    partition_values: partition_values.clone(),
                    size: Some(size.len()),
                    modification_time: is_data.then(llap_delta::now_millis),
                    data_change: is_data,
                    ..File::default()
                });
                self.files.push((path.clone(), location));
            }
        }
        Ok(actions)
    }
}

fn local_entry(stores: &Stores, path: &Path) -> Result<llap_store::Entry> {
    stores.entry(&Location::local(path))?.ok_or_else(|| llap_store::changed(path.display()))
}

fn statistics_of(
    state: &State,
    reader: &dyn FileReader,
    source: &dyn llap_formats::ByteSource,
) -> Result<Statistics> {
    let (estimate, mut statistics) = (reader.estimate(source)?, Statistics::default());
    statistics.num_records = Some(estimate.rows);
    for (index, column) in state.columns.data.iter().enumerate().take(state.indexed_columns()) {
        let summaries = reader.summaries(index).unwrap_or_else(|| vec![ColumnSummary::UNKNOWN]);
        let bounds = summaries.into_iter().filter(|it| it.has_values).map(|it| Some([it.min?, it.max?]));
        let widen = |[low, high]: [Value; 2], [min, max]: [Value; 2]| [low.min(min), high.max(max)];
        let bounds = bounds.collect::<Option<Vec<_>>>().and_then(|all| all.into_iter().reduce(widen));
        statistics.add(&column.stored, estimate.columns[index].nulls, bounds);
    }
    Ok(statistics)
}
