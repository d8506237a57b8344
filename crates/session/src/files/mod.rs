//! ORC and Parquet files that a statement names by their path, as tables that nobody had to define.
//!
//! Each is a table in memory that no statement can list or change. It is read, cached and kept fresh like
//! any other.

mod held;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use llap_catalog::Partition;
use llap_core::TableName;
use llap_core::{
    Code, ColumnDefinition, DataType, Error, Field, Result, StorageDescriptor, Table, TableKind,
};
use llap_parser::ast::FILES_DATABASE;
use llap_storage::{DEFAULT_PARTITION, Location, SINGLE_FILE, unescape_path_name};

pub(crate) use self::held::FileTables;
use crate::context::Context;
use crate::statements::{default_storage, partition_text, partition_value};

/// The names of directories in which some files replace or delete others' rows.
const LAYOUT_PREFIXES: [&str; 3] = ["base_", "delta_", "delete_delta_"];

/// The `key=value` directories between the named one and a file.
type Keys = Vec<(String, String)>;

impl Context {
    /// Its columns are those of the first file, and then the keys of Hive's partition directories.
    pub fn files_as_table(&self, path: &str) -> Result<Arc<Table>> {
        self.grantee.as_ref().map_or(Ok(()), |grantee| grantee.need_admin("read files by their path"))?;
        let root = self.path(path, !path.starts_with('/') && !path.contains(':'))?;
        let files = self.find_files(&root)?;
        let first = files.first().map(|file| self.engine().storage.open_file(file)).transpose()?.flatten();
        let first = first.ok_or_else(|| refusal(&root, "there is no file with data there"))?;
        let (format, fields) = llap_formats::describe(&*first)?;
        let column = |Field { name, data_type }| ColumnDefinition {
            name: name.to_lowercase(),
            data_type,
            comment: None,
        };
        let mut table = Table {
            id: 0,
            version: 0,
            name: TableName { database: FILES_DATABASE.to_owned(), name: root.to_string() },
            kind: TableKind::External,
            columns: fields.into_iter().map(column).collect(),
            partition_columns: Vec::new(),
            storage: StorageDescriptor { location: root.to_string(), ..default_storage(format)? },
            properties: (files[0] == root)
                .then(|| (SINGLE_FILE.to_owned(), "true".to_owned()))
                .into_iter()
                .collect(),
        };
        let partitions = self.partition(&mut table, &root, &files)?;
        let mut names = BTreeSet::new();
        if let Some(twice) = table.all_columns().find(|column| !names.insert(&column.name)) {
            return Err(refusal(&root, &format!("it has two columns named {}", twice.name)));
        }
        self.engine().file_tables.hold(self.engine(), table, partitions)
    }

    fn find_files(&self, root: &Location) -> Result<Vec<Location>> {
        if root.as_local().is_some_and(|path| self.engine().directory.is_reserved(path)) {
            return Err(Error::new(Code::PermissionDenied, format!("{root} overlaps llap's own files")));
        }
        let stores = self.stores();
        // A device or a pipe may never end.
        let is_regular = root.as_local().is_none_or(|path| path.is_file());
        if is_regular && stores.entry(root)?.is_some_and(|entry| !entry.is_directory && entry.size > 0) {
            return Ok(vec![root.clone()]);
        }
        let mut files = stores.walk_visible(std::slice::from_ref(root))?.concat();
        files.retain(|file| file.size > 0);
        let is_of_layout = |directory: Location| {
            let mut ids = LAYOUT_PREFIXES.iter().filter_map(|prefix| directory.name().strip_prefix(prefix));
            directory.starts_with(root) && ids.any(|id| id.starts_with(|first: char| first.is_ascii_digit()))
        };
        if files.iter().any(|file| file.location.ancestors().skip(1).any(is_of_layout)) {
            return Err(refusal(root, "it holds a transactional table, which must be read by its name"));
        }
        // Only a log tells which of its table's files count, and the path may be above it or in a partition.
        let is_partition = |directory: &Location| directory.name().contains('=');
        let above = root.ancestors().take_while(is_partition).filter_map(|partition| partition.parent());
        let below =
            files.iter().flat_map(|file| file.location.ancestors().skip(1).take_while(|it| it != root));
        let tables = above.chain([root.clone()]).chain(below.filter(|it| !is_partition(it)));
        let logs = Vec::from_iter(BTreeSet::from_iter(tables).iter().map(|table| table.join("_delta_log")));
        if let Some(log) = stores.entries(&logs)?.into_iter().flatten().next() {
            let table = log.location.parent().unwrap_or(log.location);
            let hint = format!("Create a table that is STORED BY DELTA, with the LOCATION {table}");
            return Err(refusal(root, "it holds a Delta table, or a part of one").with_hint(hint));
        }
        Ok(files.into_iter().map(|file| file.location).collect())
    }

    /// Gives the table its partition columns, and returns its partitions.
    fn partition(&self, table: &mut Table, root: &Location, files: &[Location]) -> Result<Vec<Partition>> {
        let directories: BTreeMap<_, _> = files.iter().map(|file| partition_of(file, root)).collect();
        let names = |keys: &Keys| keys.iter().map(|(name, _)| name.clone()).collect::<Vec<_>>();
        let first = directories.values().next().map(names).unwrap_or_default();
        if let Some((odd, _)) = directories.iter().find(|(_, keys)| names(keys) != first) {
            return Err(refusal(root, &format!("{odd} is not partitioned as the others are")));
        }
        for (level, name) in first.into_iter().enumerate() {
            let texts =
                || directories.values().map(|keys| &keys[level].1).filter(|text| *text != DEFAULT_PARTITION);
            let column = |data_type| ColumnDefinition { name: name.clone(), data_type, comment: None };
            // A type is taken only if it loses nothing, as a number would the zero of 007.
            let keeps = |column: &ColumnDefinition, text: &String| {
                let value = partition_value(text, &column.data_type);
                partition_text(self, column, &value).is_ok_and(|spelled| spelled == *text)
            };
            let mut typed = [DataType::BigInt, DataType::Date].map(column).into_iter();
            let typed = typed.find(|column| texts().all(|text| keeps(column, text)));
            table.partition_columns.push(typed.unwrap_or_else(|| column(DataType::String)));
        }
        let partition = |(directory, keys): (Location, Keys)| Partition {
            values: keys.into_iter().map(|(_, value)| value).collect(),
            storage: StorageDescriptor { location: directory.to_string(), ..table.storage.clone() },
        };
        Ok(directories.into_iter().filter(|(_, keys)| !keys.is_empty()).map(partition).collect())
    }
}

fn partition_of(file: &Location, root: &Location) -> (Location, Keys) {
    let (mut directory, mut keys) = (root.clone(), Keys::new());
    for name in file.relative_to(root).and_then(|path| path.parent()).into_iter().flatten() {
        let Some((key, value)) = name.to_str().and_then(|name| name.split_once('=')) else { break };
        keys.push((unescape_path_name(key).to_lowercase(), unescape_path_name(value).to_string()));
        directory = directory.join(name);
    }
    (directory, keys)
}

fn refusal(root: &Location, reason: &str) -> Error {
    Error::semantic(format!("Cannot read {root} as a table: {reason}"))
}
