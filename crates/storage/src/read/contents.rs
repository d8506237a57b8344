//! A table's partitions and files, which every query shares until something changes.

mod of_log;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use arrow_array::ArrayRef;
use foldhash::HashMap;
use llap_catalog::Partition;
use llap_core::array::AsLayout;
use llap_core::transaction::{Transactional, Visibility};
use llap_core::{DataType, Error, Result, StorageDescriptor, Table, TableStatistics, Value};
use llap_formats::{Settings, TransactionalOrc, readable_format};
use llap_store::{Location, Stores};

use super::file::new_id;
use super::group::{GONE, PlacedFile, PlacedGroup, Reading, group_files};
use super::lasting::Lasting;
use super::layout::Layout;
use super::listing::{Evidence, Listing};
use super::regroup::{add_origins, regroup};
use super::watch::Watcher;
use crate::schema_of;

pub(crate) struct Contents {
    /// Never reused, so it stands for these rows.
    pub(super) version: u64,
    pub(super) table: Arc<Table>,
    pub(super) settings: Settings,
    /// Sorted by typed value, so that a range of dates is a run of files.
    pub(super) partitions: Vec<ListedPartition>,
    pub(super) partition_values: Vec<ArrayRef>,
    pub(super) groups: Vec<PlacedGroup>,
    pub(super) estimate: OnceLock<TableStatistics>,
    /// Shared by those that differ only in the listings of remote partitions.
    pub(super) lineage: u64,
    /// Whether any partition is on a remote store.
    pub is_remote: bool,
    /// Present for a transactional table, where it stands in for `evidence`.
    pub(super) layout: Option<Arc<Layout>>,
    /// Present if these are one daemon's splits, and it has only some units of a file.
    pub(super) unit_share: Option<super::Share>,
    readings: Vec<Arc<Reading>>,
    evidence: Evidence,
    /// The watcher's count when the evidence last held.
    checked_at: AtomicU64,
}

#[derive(Clone)]
pub(super) struct ListedPartition {
    pub values: Vec<String>,
    pub listing: Arc<Listing>,
    pub directory: Location,
    reading: Arc<Reading>,
}

impl Contents {
    /// Takes from `old` whatever is unchanged. `events` is the watcher's count from before the call.
    pub(super) fn list(
        table: &Arc<Table>,
        partitions: Vec<Partition>,
        settings: &Settings,
        old: Option<&Self>,
        (watcher, events): (&Watcher, u64),
    ) -> Result<Self> {
        let (partitions, partition_values) = sort_partitions(table, partitions);
        let directories = partitions.iter().map(|partition| Location::parse(&partition.storage.location));
        let directories = directories.collect::<Result<Vec<_>>>()?;
        let mut evidence = watch_ancestors(
            table,
            &directories.iter().filter_map(Location::as_local).collect::<Vec<_>>(),
            watcher,
        );

        let old_partitions = old.iter().flat_map(|old| &old.partitions);
        let old_listings: HashMap<_, _> = old_partitions.map(|old| (&old.directory, &old.listing)).collect();
        let mut readings =
            Readings { table, settings, old: old.map_or(&[], |old| &old.readings), used: Vec::new() };
        let mut listed = Vec::new();
        for (partition, directory) in partitions.into_iter().zip(directories) {
            let old = old_listings.get(&directory).copied();
            let listing = match directory.as_local() {
                Some(path) => Listing::of(path, old, watcher)?,
                None => old.cloned().unwrap_or_else(|| Arc::new(Listing::unlisted())),
            };
            evidence.extend(&listing.evidence);
            let reading = readings.find(partition.storage)?;
            listed.push(ListedPartition { values: partition.values, listing, directory, reading });
        }
        Ok(Self {
            version: new_id(),
            table: table.clone(),
            settings: settings.clone(),
            groups: group_partitions(table, &listed, old),
            lineage: new_id(),
            is_remote: listed.iter().any(|partition| partition.directory.is_remote()),
            partitions: listed,
            partition_values,
            estimate: OnceLock::new(),
            unit_share: None,
            readings: readings.used.into_iter().map(|(_, reading)| reading).collect(),
            evidence,
            layout: None,
            checked_at: AtomicU64::new(events),
        })
    }

    /// As [`Self::list`], for a transactional table.
    pub(super) fn lay_out(
        table: &Arc<Table>,
        partitions: Vec<Partition>,
        settings: &Settings,
        old: Option<&Self>,
        (stores, kind, visibility): (&Arc<Stores>, Transactional, &Visibility),
        lasting: Option<&Lasting>,
    ) -> Result<Self> {
        let (partitions, partition_values) = sort_partitions(table, partitions);
        let directories = partitions.iter().map(|partition| Location::parse(&partition.storage.location));
        let directories = directories.collect::<Result<Vec<_>>>()?;
        let layout = Layout::list(
            stores,
            &directories,
            (kind, visibility),
            old.and_then(|old| old.layout.as_deref()),
            old.is_some_and(|old| old.table.version != table.version),
        )?;
        let mut readings =
            Readings { table, settings, old: old.map_or(&[], |old| &old.readings), used: Vec::new() };
        let mut listed = Vec::new();
        for ((partition, directory), sources) in
            partitions.into_iter().zip(directories).zip(&layout.partitions)
        {
            let files = sources.inserts.iter().flat_map(|source| source.files.iter().cloned());
            let (listing, reading) =
                (Arc::new(Listing::of_files(files.collect())), readings.find(partition.storage)?);
            listed.push(ListedPartition { values: partition.values, listing, directory, reading });
        }
        let files = placed_files(&listed);
        let recalled = lasting.filter(|_| old.is_none()).map(|it| it.recall_groups(table.id, &files, stores));
        let old_groups = old.map_or(recalled.as_deref().unwrap_or_default(), |old| &old.groups);
        let mut groups = regroup(table.id, &files, old_groups);
        let id = |placed: &PlacedGroup| placed.group.id;
        if let Some(lasting) = lasting.filter(|_| groups.iter().map(id).ne(old_groups.iter().map(id))) {
            lasting.keep_groups(&groups);
        }
        if kind == Transactional::Full {
            add_origins(&mut groups, &layout.partitions, old_groups);
        }
        Ok(Self {
            version: new_id(),
            table: table.clone(),
            settings: settings.clone(),
            groups,
            lineage: new_id(),
            is_remote: listed.iter().any(|partition| partition.directory.is_remote()),
            partitions: listed,
            partition_values,
            estimate: OnceLock::new(),
            unit_share: None,
            readings: readings.used.into_iter().map(|(_, reading)| reading).collect(),
            evidence: Evidence::default(),
            layout: Some(Arc::new(layout)),
            checked_at: AtomicU64::new(0),
        })
    }

    /// Only what a scan needs, for a table that another process has listed.
    pub(super) fn of_groups(
        table: Arc<Table>,
        partition_values: Vec<ArrayRef>,
        groups: Vec<PlacedGroup>,
        is_remote: bool,
    ) -> Self {
        Self {
            version: new_id(),
            table,
            settings: Settings::default(),
            partitions: Vec::new(),
            partition_values,
            groups,
            estimate: OnceLock::new(),
            unit_share: None,
            lineage: new_id(),
            is_remote,
            layout: None,
            readings: Vec::new(),
            evidence: Evidence::default(),
            checked_at: AtomicU64::new(0),
        }
    }

    /// The same, with this listing for each partition. The estimate stays unless known files changed.
    pub(super) fn with_listings(self: &Arc<Self>, listings: Vec<Arc<Listing>>) -> Arc<Self> {
        let pairs = self.partitions.iter().map(|partition| &partition.listing).zip(&listings);
        let replaced: Vec<_> =
            pairs.filter(|(old, new)| !Arc::ptr_eq(old, new)).map(|(old, _)| old).collect();
        if replaced.is_empty() {
            return self.clone();
        }
        let estimate =
            if replaced.iter().any(|old| old.is_listed) { OnceLock::new() } else { self.estimate.clone() };
        let partitions = self
            .partitions
            .iter()
            .zip(listings)
            .map(|(old, listing)| ListedPartition { listing, ..old.clone() });
        let partitions: Vec<_> = partitions.collect();
        Arc::new(Self {
            version: new_id(),
            table: self.table.clone(),
            settings: self.settings.clone(),
            groups: group_partitions(&self.table, &partitions, Some(self)),
            partitions,
            partition_values: self.partition_values.clone(),
            estimate,
            unit_share: None,
            readings: self.readings.clone(),
            evidence: self.evidence.clone(),
            layout: None,
            checked_at: AtomicU64::new(self.checked_at.load(Ordering::Relaxed)),
            ..**self
        })
    }

    /// The same files, each a partition of its own with its URI as one more value. Groups stay as they
    /// are, and so does what is cached of them.
    pub(super) fn by_file(&self) -> Self {
        let (mut partitions, mut groups, mut parents, mut names) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for placed in &self.groups {
            let mut own = vec![GONE; placed.partitions.len()];
            for (place, parent) in placed.files() {
                let file = &placed.group.files[place];
                let listing = Arc::new(Listing::of_files(vec![file.clone()]));
                own[place] = partitions.len() as u32;
                partitions.push(ListedPartition { listing, ..self.partitions[parent].clone() });
                parents.push(parent);
                names.push(Value::text(&file.location.to_string()));
            }
            groups.push(PlacedGroup {
                group: placed.group.clone(),
                partitions: own,
                origins: placed.origins.clone(),
            });
        }
        let inherited =
            self.partition_values.iter().zip(&self.table.partition_columns).map(|(array, column)| {
                let values: Vec<_> = parents.iter().map(|parent| array.value_at(*parent)).collect();
                llap_core::array::from_values(&column.data_type, &values)
            });
        Self {
            version: new_id(),
            table: self.table.clone(),
            settings: self.settings.clone(),
            partitions,
            partition_values: inherited
                .chain([llap_core::array::from_values(&DataType::String, &names)])
                .collect(),
            groups,
            estimate: OnceLock::new(),
            unit_share: None,
            readings: self.readings.clone(),
            evidence: Evidence::default(),
            layout: self.layout.clone(),
            checked_at: AtomicU64::new(0),
            ..*self
        }
    }

    pub(super) fn is_current(&self, table: &Table, events: u64, visibility: Option<&Visibility>) -> bool {
        if let Some(layout) = &self.layout {
            return self.table.version == table.version && visibility.is_some_and(|it| layout.holds(it));
        }
        let has_new_events = self.checked_at.load(Ordering::Relaxed) != events;
        let is_current = self.table.version == table.version && self.evidence.holds(has_new_events);
        if is_current {
            self.checked_at.store(events, Ordering::Relaxed);
        }
        is_current
    }

    /// Beside those of groups, the ids that entries of the cache are kept under.
    pub(super) fn layout_ids(&self) -> impl Iterator<Item = u64> {
        let sources = self.layout.iter().flat_map(|layout| layout.sources()).map(|source| source.id);
        sources.chain(self.groups.iter().filter_map(PlacedGroup::mask))
    }

    pub fn directories(&self) -> impl Iterator<Item = &Location> + Clone {
        self.partitions.iter().map(|partition| &partition.directory)
    }
}

fn group_partitions(
    table: &Table,
    partitions: &[ListedPartition],
    old: Option<&Contents>,
) -> Vec<PlacedGroup> {
    group_files(table.id, &placed_files(partitions), old.map_or(&[], |old| &old.groups))
}

pub(super) fn placed_files<'a>(
    partitions: impl IntoIterator<Item = &'a ListedPartition>,
) -> Vec<PlacedFile<'a>> {
    let files = partitions.into_iter().zip(0..).flat_map(|(listed, partition)| {
        listed.listing.files.iter().map(move |file| PlacedFile { file, reading: &listed.reading, partition })
    });
    files.collect()
}

/// Also gives each partition column's values. A table without such columns is its own one partition.
fn sort_partitions(table: &Table, partitions: Vec<Partition>) -> (Vec<Partition>, Vec<ArrayRef>) {
    let columns = &table.partition_columns;
    if columns.is_empty() {
        return (vec![Partition::whole(table)], Vec::new());
    }
    let typed = |partition: Partition| {
        let values = partition.values.iter().zip(columns);
        let values =
            values.map(|(text, column)| llap_core::text::parse_value(text.as_bytes(), &column.data_type));
        (values.collect::<Vec<_>>(), partition)
    };
    let mut typed: Vec<_> = partitions.into_iter().map(typed).collect();
    typed.sort_by(|a, b| a.0.cmp(&b.0));
    let arrays = columns.iter().enumerate().map(|(index, column)| {
        let values = typed.iter().map(|(values, _)| values.get(index).unwrap_or(&Value::Null));
        llap_core::array::from_values(&column.data_type, values)
    });
    let arrays = arrays.collect();
    (typed.into_iter().map(|(_, partition)| partition).collect(), arrays)
}

/// Evidence that each directory's path still leads to the same inode.
///
/// Directories between the table's and its partitions' are watched. The table's own path is resolved for
/// each query, which covers everything above it with one call and no watch on a busy `/tmp`.
fn watch_ancestors(table: &Table, directories: &[&Path], watcher: &Watcher) -> Evidence {
    let root = Location::parse(&table.storage.location).ok();
    let (mut resolved, mut watched) = (BTreeSet::new(), BTreeSet::new());
    for directory in directories {
        let root = root.as_ref().and_then(Location::as_local).filter(|root| directory.starts_with(root));
        let top = root.or(directory.parent()).unwrap_or(directory);
        resolved.insert(top);
        watched.extend(directory.ancestors().skip(1).take_while(|ancestor| ancestor.starts_with(top)));
    }
    let mut evidence = Evidence::default();
    resolved.into_iter().for_each(|top| evidence.add_resolved(top));
    // Parents sort first, and each is watched before its entries are looked at.
    for (path, is_watched) in
        watched.iter().map(|path| (*path, true)).chain(directories.iter().map(|path| (&**path, false)))
    {
        if path.is_symlink() {
            evidence.add_resolved(path);
        }
        if is_watched && path.is_dir() {
            evidence.add_mark(watcher.watch_directory(path));
        }
    }
    evidence
}

pub(super) fn reading_of(
    table: &Table,
    storage: &StorageDescriptor,
    settings: &Settings,
) -> Result<Arc<Reading>> {
    Readings { table, settings, old: &[], used: Vec::new() }.find(storage.clone())
}

/// Gives partitions that are stored alike the same [`Reading`], and the same as last time.
struct Readings<'a> {
    table: &'a Table,
    settings: &'a Settings,
    old: &'a [Arc<Reading>],
    used: Vec<(StorageDescriptor, Arc<Reading>)>,
}

impl Readings<'_> {
    fn find(&mut self, mut storage: StorageDescriptor) -> Result<Arc<Reading>> {
        storage.location.clear();
        if let Some((_, reading)) = self.used.iter().rfind(|(used, _)| *used == storage) {
            return Ok(reading.clone());
        }
        let has_events = self.table.transactional() == Some(Transactional::Full);
        if has_events && !storage.input_format.ends_with(".OrcInputFormat") {
            let (table, format) = (&self.table.name, &storage.input_format);
            return Err(Error::unsupported(format!("The full transactional table {table} with {format}")));
        }
        let format = if has_events { &TransactionalOrc } else { readable_format(&storage, self.settings)? };
        let schema = schema_of(self.table, &storage, self.settings, |key| format.reads_table_property(key));
        let classes = [storage.serde.clone(), storage.input_format.clone()];
        let own_columns = storage.own_columns.clone().filter(|_| !format.has_schema_in_files());
        let old = self.old.iter().find(|old| {
            old.classes == classes
                && old.has_events == has_events
                && *old.schema == schema
                && old.own_columns == own_columns
        });
        let new = || {
            Arc::new(Reading {
                classes,
                has_events,
                format,
                own_columns,
                schema: Arc::new(schema.clone()),
                digest: OnceLock::new(),
            })
        };
        let reading = old.cloned().unwrap_or_else(new);
        self.used.push((storage, reading.clone()));
        Ok(reading)
    }
}
