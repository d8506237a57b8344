//! One version of a Delta table, or the changes between two, as a table that plans can scan.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use llap_catalog::Partition;
use llap_core::delta::{COLUMN_ORDER, PROVIDER, SNAPSHOT};
use llap_core::text::{TimeZone, write_scalar};
use llap_core::{ColumnDefinition, DataType, Field, Result, StorageDescriptor, Table, Value};
use llap_delta::{ChangedRows, Column, File, Mapping, State, Statistics, Vector};
use llap_formats::delta_files::{BY_FIELD_ID, FIELD_IDS, IS_DELTA, LAST_COLUMN_TEXT};

use super::{PAST_IDS, Shared, next_number};
use crate::DEFAULT_PARTITION;
use crate::read::{Contents, LoggedFile};

pub(super) const CHANGE_TYPE: &str = "_change_type";

/// A partition's values, and its files.
pub type PartitionFiles = (Vec<Value>, Vec<Arc<File>>);

pub struct View {
    /// Its columns and properties are the log's.
    pub table: Arc<Table>,
    /// What the catalog has.
    pub stored: Arc<Table>,
    pub state: Arc<State>,
    pub shared: Arc<Shared>,
    /// With the lineage of the log in which it is the past.
    pub(super) past: Option<(Past, u64)>,
    pub(super) changes: Vec<ChangedRows>,
    /// Those of the present are kept with other tables', and give way to the next version's.
    pub(crate) past_contents: OnceLock<Arc<Contents>>,
    rows: OnceLock<Option<u64>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Past {
    Rows(u64),
    /// Both versions are included. There are none if `first` is the greater.
    Changes {
        first: u64,
        last: u64,
    },
}

/// The files with one value of each partition column.
pub(crate) struct LoggedPartition {
    pub values: Vec<Value>,
    /// In a feed, unless the files have it.
    pub change_type: Option<&'static str>,
    pub files: Vec<(Arc<File>, LoggedFile)>,
}

/// `stored`, with the directory, the columns and the properties that the log gives it.
fn definition_of(stored: &Table, state: &State) -> Table {
    let definitions = |columns: &[Column]| columns.iter().map(|column| column.definition.clone()).collect();
    let mut properties = stored.properties.clone();
    properties.retain(|key, _| !key.starts_with("delta.") && !key.starts_with("spark.sql."));
    properties.extend(state.metadata.configuration.clone());
    // Anybody who can write the log can write these, and they would change what a statement does to files.
    let is_of_catalog = |key: &str| {
        ["transactional", "external", "translated_to"].iter().any(|it| key.to_lowercase().starts_with(it))
            || llap_formats::names_schema_file(key)
    };
    properties.retain(|key, _| !is_of_catalog(key));
    let own = stored.properties.iter().filter(|it| is_of_catalog(it.0) && !it.0.starts_with("transactional"));
    properties.extend(own.map(|(key, value)| (key.clone(), value.clone())));
    properties.extend(state.metadata.description.clone().map(|text| ("comment".to_owned(), text)));
    properties.insert(PROVIDER.to_owned(), "delta".to_owned());
    properties.insert(SNAPSHOT.to_owned(), format!("{}@{}", state.metadata.id, state.version));
    let mut table = Table {
        columns: definitions(&state.columns.data),
        partition_columns: definitions(&state.columns.partition),
        storage: StorageDescriptor { location: stored.directory().clone(), ..parquet() },
        properties,
        ..stored.clone()
    };
    set_order(&mut table, &state.columns.order);
    table
}

fn set_order(table: &mut Table, order: &[usize]) {
    table.properties.remove(COLUMN_ORDER);
    if !order.is_sorted() {
        let indexes: Vec<_> = order.iter().map(usize::to_string).collect();
        table.properties.insert(COLUMN_ORDER.to_owned(), indexes.join(","));
    }
}

fn parquet() -> StorageDescriptor {
    llap_formats::stored_as("parquet").expect("Parquet is a format")
}

fn column(name: &str, data_type: DataType) -> ColumnDefinition {
    ColumnDefinition { name: name.to_owned(), data_type, comment: None }
}

/// The table as its files have it: plain Parquet, under physical names. `named` gives its name and its id.
pub(super) fn stored_table(named: &Table, state: &State, has_change_type: bool) -> Table {
    let stored = |Column { stored: Field { name, data_type }, .. }: &Column| column(name, data_type.clone());
    let ids: Vec<_> = state.columns.data.iter().flat_map(|it| &it.ids).map(i32::to_string).collect();
    let by_id = state.columns.mapping == Mapping::ById;
    let flavor = [(IS_DELTA, true.to_string()), (FIELD_IDS, ids.join(",")), (BY_FIELD_ID, by_id.to_string())];
    let serde_properties = flavor.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
    let compression = state.metadata.property("parquet.compression").unwrap_or("SNAPPY");
    let change_type = has_change_type.then(|| column(CHANGE_TYPE, DataType::String));
    Table {
        id: named.id,
        version: 0,
        name: named.name.clone(),
        kind: named.kind.clone(),
        columns: state.columns.data.iter().map(stored).chain(change_type).collect(),
        partition_columns: state.columns.partition.iter().map(stored).collect(),
        storage: StorageDescriptor { location: state.root.to_string(), serde_properties, ..parquet() },
        properties: BTreeMap::from([("parquet.compression".to_owned(), compression.to_owned())]),
    }
}

/// As a catalog spells them.
pub fn partition_texts(table: &Table, values: &[Value]) -> Vec<String> {
    let text = |(value, column): (&Value, &ColumnDefinition)| {
        if value.is_null() {
            return DEFAULT_PARTITION.to_owned();
        }
        let mut text = Vec::new();
        write_scalar(&mut text, &column.data_type, value, &TimeZone::UTC);
        String::from_utf8_lossy(&text).into_owned()
    };
    values.iter().zip(&table.partition_columns).map(text).collect()
}

impl View {
    pub(super) fn new(
        stored: &Arc<Table>,
        shared: &Arc<Shared>,
        state: Arc<State>,
        past: Option<(Past, u64)>,
    ) -> Self {
        let mut table = Table { version: next_number(), ..definition_of(stored, &state) };
        if past.is_some() {
            table.id = PAST_IDS.start + table.version;
        }
        if let Some((Past::Changes { .. }, _)) = past {
            let (data, all) = (table.columns.len(), state.columns.order.len());
            let own = state.columns.order.iter().map(|index| index + usize::from(*index >= data));
            set_order(&mut table, &own.chain([data, all + 1, all + 2]).collect::<Vec<_>>());
            table.columns.push(column(CHANGE_TYPE, DataType::String));
            table.partition_columns.push(column("_commit_version", DataType::BigInt));
            table.partition_columns.push(column("_commit_timestamp", DataType::TimestampLocalTz));
        }
        let (table, stored, shared) = (Arc::new(table), stored.clone(), shared.clone());
        let (changes, past_contents, rows) = Default::default();
        Self { table, stored, state, shared, past, changes, past_contents, rows }
    }

    pub fn is_present(&self) -> bool {
        self.past.is_none()
    }

    /// None unless the log has counted every file.
    pub fn rows(&self) -> Option<u64> {
        *self.rows.get_or_init(|| self.state.files.values().map(|file| Statistics::live_rows(file)).sum())
    }

    /// Those that have files, with the directories that Hive would give them.
    pub fn catalog_partitions(&self) -> Result<Vec<Partition>> {
        let partition = |LoggedPartition { values, .. }| {
            let (values, mut storage) = (partition_texts(&self.table, &values), self.table.storage.clone());
            storage.location +=
                &format!("/{}", crate::partition_name(&self.table.partition_columns, &values));
            Partition { values, storage }
        };
        let partitions = self.partitions()?.into_iter().filter(|it| !it.values.is_empty());
        let mut partitions: Vec<_> = partitions.map(partition).collect();
        partitions.sort_by(|a, b| a.values.cmp(&b.values));
        partitions.dedup();
        Ok(partitions)
    }

    pub fn files(&self) -> Result<Vec<PartitionFiles>> {
        let files = |it: LoggedPartition| (it.values, it.files.into_iter().map(|(file, _)| file).collect());
        Ok(self.partitions()?.into_iter().map(files).collect())
    }

    /// Sorted by their values, and each one's files by age. A table without partition columns has one.
    pub(crate) fn partitions(&self) -> Result<Vec<LoggedPartition>> {
        let State { root, columns, .. } = &*self.state;
        let mut by_texts: HashMap<_, Vec<_>> = HashMap::default();
        for change in &self.changes {
            let ChangedRows { version, millis, file, change_type, only, except } = change;
            let key = (&file.partition_values, Some((*version, *millis)), *change_type);
            by_texts.entry(key).or_default().push((Arc::new(file.clone()), only.clone(), except.clone()));
        }
        for file in self.state.files.values().filter(|_| !self.is_feed()) {
            let key = (&file.partition_values, None, None);
            by_texts.entry(key).or_default().push((file.clone(), None, Vector::of(file, root)?));
        }
        let mut by_values = BTreeMap::new();
        by_values.extend(self.table.partition_columns.is_empty().then(|| ((Vec::new(), None), Vec::new())));
        for ((_, commit, change_type), files) in by_texts {
            let values = columns.partition.iter().map(|column| column.partition_value(&files[0].0));
            let mut values = values.collect::<Result<Vec<_>>>()?;
            if let Some((version, millis)) = commit {
                values.extend([Value::Long(version as i64), Value::Wide(i128::from(millis) * 1_000_000)]);
            }
            let logged =
                |(file, only, except): (Arc<File>, _, _)| (file.clone(), LoggedFile::new(file, only, except));
            by_values.entry((values, change_type)).or_default().extend(files.into_iter().map(logged));
        }
        let partition = |((values, change_type), mut files): (_, Vec<(Arc<File>, _)>)| {
            files.sort_by(|(a, _), (b, _)| {
                (a.modification_time, &a.path).cmp(&(b.modification_time, &b.path))
            });
            LoggedPartition { values, change_type, files }
        };
        Ok(by_values.into_iter().map(partition).collect())
    }

    pub(crate) fn stored_table(&self) -> Table {
        stored_table(&self.stored, &self.state, self.is_feed())
    }

    pub(crate) fn storage_for(&self, stored: &Table, change_type: Option<&str>) -> StorageDescriptor {
        let mut storage = stored.storage.clone();
        storage
            .serde_properties
            .extend(change_type.map(|text| (LAST_COLUMN_TEXT.to_owned(), text.to_owned())));
        storage
    }

    fn is_feed(&self) -> bool {
        matches!(self.past, Some((Past::Changes { .. }, _)))
    }
}
