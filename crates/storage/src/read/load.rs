//! Finds a segment's columns in the cache, or loads them into it, from the disk cache or from files.
//!
//! A load first rules out members by their indexes, then reads those that the cached columns lack, and
//! replaces each column with the union. It finishes what it has claimed before it waits for another
//! load, so loads never wait in a circle, and it never looks at its query's cancellation.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow_buffer::BooleanBuffer;
use llap_cache::{Claim, Label, Priority};
use llap_core::array::Part;
use llap_core::{ColumnRange, Result, VirtualColumn};
use llap_formats::{ByteSource, FileReader};
use llap_vector::{Extremes, ScanCounters};
use parking_lot::Mutex;

use super::derived::{Deleted, Origins};
use super::entry::{Column, Decoded, Entry, Indexes, Item, Key, SegmentCache, UnitIndex};
use super::extremes;
use super::file::WHOLE_READ_BYTES;
use super::group::Group;
use super::lasting::Lasting;
use crate::epoch::Epoch;

/// Pruning that spares less than this share of the members is ignored: a column that is cached whole
/// serves later scans with no look at any index.
const LEAST_PRUNED_SHARE: usize = 8;

/// What the loads of one scan share.
pub(super) struct Loader {
    cache: Arc<SegmentCache>,
    pub lasting: Option<Lasting>,
    /// Whether it is there to fill both tiers. What is in memory is then also written to disk.
    pub is_warming: bool,
    pub warmed_indexes: Vec<Item>,
    epoch: Arc<Epoch>,
    pub ranges: Vec<ColumnRange>,
    hits: AtomicU64,
    misses: AtomicU64,
    pub bytes_read: Arc<AtomicU64>,
    pub latest_deleted: Mutex<Option<Deleted>>,
}

/// Some members of a segment.
#[derive(Clone)]
pub(super) struct Selection {
    pub group: Arc<Group>,
    pub origins: Option<Arc<Origins>>,
    /// The unit of a large file, whose parts are the members. Otherwise the group's files are.
    pub unit: Option<usize>,
    pub wanted: BooleanBuffer,
}

pub(super) struct Loaded {
    /// Those that were asked for, less those that indexes ruled out. If there are none, nor are there columns.
    pub members: BooleanBuffer,
    pub columns: Vec<Entry>,
}

pub(crate) struct OpenFile {
    pub source: Box<dyn ByteSource>,
    pub reader: Arc<dyn FileReader>,
}

/// The files that one load has opened for their indexes, and not yet decoded.
pub(super) type OpenFiles = Vec<Option<OpenFile>>;

impl Loader {
    pub fn new(
        (cache, lasting): (Arc<SegmentCache>, Option<Lasting>),
        epoch: Arc<Epoch>,
        mut ranges: Vec<ColumnRange>,
    ) -> Self {
        ranges.retain(|range| VirtualColumn::at(range.column).is_none());
        Self {
            cache,
            lasting,
            is_warming: false,
            warmed_indexes: Vec::new(),
            epoch,
            ranges,
            hits: 0.into(),
            misses: 0.into(),
            bytes_read: Arc::default(),
            latest_deleted: Mutex::default(),
        }
    }

    pub fn counters(&self) -> ScanCounters {
        ScanCounters {
            cache_hits: self.hits.load(Ordering::Relaxed),
            cache_misses: self.misses.load(Ordering::Relaxed),
            bytes_read: self.bytes_read.load(Ordering::Relaxed),
            parts_skipped: 0,
        }
    }

    /// The columns, if the cache has all that is needed.
    pub fn find(&self, selection: &Selection, items: &[Item]) -> Option<Loaded> {
        if self.is_warming {
            return None;
        }
        let get = |items: &[Item], members: &BooleanBuffer| {
            self.cache.get_all(items.iter().map(|item| selection.key(*item)), |entry| entry.holds(members))
        };
        let mut members = selection.wanted.clone();
        let columns = get(items, &members).or_else(|| {
            let indexes = self.index_items(selection);
            members = self.prune(selection, &get(&indexes, &members).filter(|_| !indexes.is_empty())?);
            if members.count_set_bits() == 0 { Some(Vec::new()) } else { get(items, &members) }
        })?;
        self.hits.fetch_add(columns.len() as u64, Ordering::Relaxed);
        Some(Loaded { members, columns })
    }

    pub fn load(&self, selection: &Selection, items: &[Item]) -> Result<Loaded> {
        let mut open: OpenFiles = selection.group.files.iter().map(|_| None).collect();
        let mut indexes = self.index_items(selection);
        let recalled = self.recall_unpruned(selection, items, &indexes).inspect(|_| indexes.clear());
        if self.is_warming && selection.group.reading.format.is_columnar() {
            indexes.clone_from(&self.warmed_indexes);
        }
        let (indexes, _) = self.obtain(selection, (&indexes, Vec::new()), |claimed| {
            self.read_indexes(selection, claimed, &mut open)
        })?;
        let selection = Selection { wanted: self.prune(selection, &indexes), ..selection.clone() };
        if selection.wanted.count_set_bits() == 0 {
            return Ok(Loaded { members: selection.wanted, columns: Vec::new() });
        }
        let (columns, hits) = self.obtain(&selection, (items, recalled.unwrap_or_default()), |claimed| {
            self.read_items(&selection, claimed, &mut open)
        })?;
        self.hits.fetch_add(hits as u64, Ordering::Relaxed);
        self.misses.fetch_add((items.len() - hits) as u64, Ordering::Relaxed);
        Ok(Loaded { members: selection.wanted, columns })
    }

    /// If either tier has it, the file is not opened.
    pub fn metadata(&self, group: &Group, file: usize) -> Result<Arc<dyn FileReader>> {
        match self.cache.peek(&Key { group: group.id, position: file, item: Item::Metadata }) {
            Some(_) if self.is_warming && self.empty_footer_slot(group, file).is_some() => {
                self.read_footer(group, file, &*group.files[file].open(&self.epoch, &self.bytes_read)?)
            }
            Some(entry) => Ok(entry.metadata().clone()),
            None if group.is_large() => Ok(self.open(group, file)?.reader),
            None => self.recall_footer(group, file).map_or_else(|| Ok(self.open(group, file)?.reader), Ok),
        }
    }

    /// Whether the cache is on, and lacks a large file's metadata.
    pub fn would_keep_metadata(&self, group: &Group) -> bool {
        let key = Key { group: group.id, position: 0, item: Item::Metadata };
        self.cache.peek(&key).is_none() && self.cache.counters().capacity_bytes > 0
    }

    /// What one file's footer proves of a column. On a hit the file is not opened.
    pub fn extremes(&self, group: &Group, file: usize, column: Option<usize>) -> Result<Option<Extremes>> {
        let load = || Ok(Entry::Extremes(extremes::of_file(&*self.metadata(group, file)?, column).into()));
        let key = Key { group: group.id, position: file, item: Item::Extremes(column) };
        Ok(self.get_or_load(group, key, load)?.extremes())
    }

    pub fn peek(&self, key: &Key) -> Option<Entry> {
        self.cache.peek(key)
    }

    /// An entry that is loaded whole, for the sake of `group`.
    pub fn get_or_load(
        &self,
        group: &Group,
        key: Key,
        load: impl FnOnce() -> Result<Entry>,
    ) -> Result<Entry> {
        self.cache.get_or_load(key, || load().map(|entry| (entry.clone(), label(group, &entry))))
    }

    pub fn open(&self, group: &Group, file: usize) -> Result<OpenFile> {
        self.open_source(group, file, group.files[file].open(&self.epoch, &self.bytes_read)?)
    }

    /// Opens together those `members` of a run of small files that are remote and not yet open.
    pub fn open_remote(&self, group: &Group, members: &BooleanBuffer, open: &mut OpenFiles) -> Result<()> {
        let is_due = |file: &usize| {
            !group.is_large() && group.files[*file].location.is_remote() && open[*file].is_none()
        };
        let due: Vec<_> = members.set_indices().filter(is_due).collect();
        let files: Vec<_> = due.iter().map(|file| &*group.files[*file]).collect();
        for (file, source) in due.into_iter().zip(super::file::DataFile::fetch_all(&files, &self.bytes_read)?)
        {
            open[file] = source.map(|source| self.open_source(group, file, Box::new(source))).transpose()?;
        }
        Ok(())
    }

    fn open_source(&self, group: &Group, file: usize, source: Box<dyn ByteSource>) -> Result<OpenFile> {
        let read = || self.read_footer(group, file, &*source);
        // A tiny file's footer would take more memory than its columns, and comes with any read of it.
        let reader = if source.size() <= WHOLE_READ_BYTES {
            read()?
        } else {
            let key = Key { group: group.id, position: file, item: Item::Metadata };
            let load = || self.recall_footer(group, file).map_or_else(read, Ok).map(Entry::Metadata);
            self.get_or_load(group, key, load)?.metadata().clone()
        };
        Ok(OpenFile { source, reader })
    }

    /// An entry with the wanted members for each item, and how many were in either tier. `recalled` are
    /// some that have already come from disk. `read` is given the items that fall to this load, each with
    /// its old entry, and returns their new ones.
    fn obtain(
        &self,
        selection: &Selection,
        (items, mut recalled): (&[Item], Vec<(Item, Entry)>),
        mut read: impl FnMut(&[(Item, Option<Entry>)]) -> Result<Vec<Entry>>,
    ) -> Result<(Vec<Entry>, usize)> {
        let suffices = |entry: &Entry| entry.holds(&selection.wanted);
        let (mut entries, mut hits) = (vec![None; items.len()], 0);
        while entries.iter().any(Option::is_none) {
            let (mut claimed, mut loads, mut waits) = (Vec::new(), Vec::new(), Vec::new());
            for (slot, item) in entries.iter_mut().zip(items).filter(|(slot, _)| slot.is_none()) {
                // Deriving an item again brings what it follows from to the disk.
                let is_redone = self.is_warming && self.lasting.is_some() && item.is_derived();
                match self.cache.claim(selection.key(*item), |entry| !is_redone && suffices(entry)) {
                    Claim::Hit(entry) => {
                        if self.is_warming {
                            self.keep_again(selection, *item, &entry);
                        }
                        (*slot, hits) = (Some(entry), hits + 1);
                    }
                    Claim::Wait(wait) => waits.push((slot, wait)),
                    Claim::Load(load, old) => {
                        let ready = recalled.iter().position(|(recalled, _)| recalled == item);
                        let ready = ready.map(|index| recalled.swap_remove(index).1);
                        match ready.or_else(|| self.recall(selection, *item)) {
                            Some(entry) if suffices(&entry) => {
                                load.finish(entry.clone(), label(&selection.group, &entry));
                                (*slot, hits) = (Some(entry), hits + 1);
                            }
                            partial => {
                                let known = partial.into_iter().chain(old.filter(|_| !is_redone));
                                claimed.push((*item, known.max_by_key(Entry::member_count)));
                                loads.push((slot, load, *item));
                            }
                        }
                    }
                }
            }
            let new_entries = if claimed.is_empty() { Vec::new() } else { read(&claimed)? };
            for ((slot, load, item), entry) in loads.into_iter().zip(new_entries) {
                load.finish(entry.clone(), label(&selection.group, &entry));
                self.keep(selection, item, &entry);
                *slot = Some(entry);
            }
            waits.into_iter().for_each(|(slot, wait)| *slot = wait.value().filter(suffices));
        }
        Ok((entries.into_iter().flatten().collect(), hits))
    }

    /// One for each range, unless the format has no indexes.
    fn index_items(&self, selection: &Selection) -> Vec<Item> {
        let ranges = self.ranges.iter().filter(|_| selection.group.reading.format.is_columnar());
        ranges.map(|range| Item::Index(range.column)).collect()
    }

    fn prune(&self, selection: &Selection, indexes: &[Entry]) -> BooleanBuffer {
        let wanted = &selection.wanted;
        let Some(first) = indexes.first().filter(|_| !self.ranges.is_empty()) else { return wanted.clone() };
        let may_match = |file: usize, unit: usize, part| {
            let mut tests = indexes.iter().zip(&self.ranges);
            tests.all(|(entry, range)| entry.indexes().files[file][unit].may_match(part, range))
        };
        let file_may_match = |file: usize| {
            let mut units = first.indexes().files[file].iter().enumerate();
            units.any(|(unit, index)| (0..index.parts).any(|part| may_match(file, unit, part)))
        };
        let kept = BooleanBuffer::collect_bool(wanted.len(), |member| {
            wanted.value(member)
                && if selection.unit.is_some() { may_match(0, 0, member) } else { file_may_match(member) }
        });
        if is_worth_pruning(wanted, &kept) { kept } else { wanted.clone() }
    }

    fn read_indexes(
        &self,
        selection: &Selection,
        claimed: &[(Item, Option<Entry>)],
        open: &mut OpenFiles,
    ) -> Result<Vec<Entry>> {
        let (group, wanted) = (&selection.group, &selection.wanted);
        let mut entries = Vec::new();
        for (item, old) in claimed {
            let Item::Index(column) = *item else { unreachable!("only indexes were claimed") };
            let old = old.as_ref().map(Entry::indexes);
            let mut files =
                old.map_or_else(|| vec![Arc::default(); group.files.len()], |old| old.files.clone());
            let missing = old.map_or_else(|| wanted.clone(), |old| wanted & &!&old.held);
            self.open_remote(group, &missing, open)?;
            for file in if selection.unit.is_some() { vec![0] } else { missing.set_indices().collect() } {
                let OpenFile { source, reader } =
                    open[file].take().map_or_else(|| self.open(group, file), Ok)?;
                let index = |unit: usize| {
                    Ok(UnitIndex {
                        parts: reader.units()[unit].part_count(),
                        index: reader.index(&*source, unit, column)?,
                    })
                };
                files[file] = selection.units(&*reader).map(index).collect::<Result<_>>()?;
                open[file] = Some(OpenFile { source, reader });
            }
            let held = match old {
                _ if selection.unit.is_some() => BooleanBuffer::new_set(wanted.len()),
                Some(old) => &old.held | wanted,
                None => missing,
            };
            entries.push(Entry::Indexes(Arc::new(Indexes { held, files })));
        }
        Ok(entries)
    }

    fn read_items(
        &self,
        selection: &Selection,
        claimed: &[(Item, Option<Entry>)],
        open: &mut OpenFiles,
    ) -> Result<Vec<Entry>> {
        let mut derived = Vec::new();
        for (item, old) in claimed.iter().filter(|(item, _)| item.is_derived()) {
            derived.push(self.derive(selection, *item, old.as_ref().map(|old| &**old.column()), open)?);
        }
        let stored: Vec<_> = claimed.iter().filter(|(item, _)| !item.is_derived()).cloned().collect();
        let stored =
            if stored.is_empty() { Vec::new() } else { self.read_columns(selection, &stored, open)? };
        let (mut derived, mut stored) = (derived.into_iter(), stored.into_iter());
        Ok(claimed
            .iter()
            .filter_map(|(item, _)| if item.is_derived() { derived.next() } else { stored.next() })
            .collect())
    }

    fn read_columns(
        &self,
        selection: &Selection,
        claimed: &[(Item, Option<Entry>)],
        open: &mut OpenFiles,
    ) -> Result<Vec<Entry>> {
        let (group, wanted) = (&selection.group, &selection.wanted);
        let lacks =
            |old: &Option<Entry>, member| old.as_ref().is_none_or(|old| !old.column().held.value(member));
        let members = BooleanBuffer::collect_bool(wanted.len(), |member| {
            wanted.value(member) && claimed.iter().any(|(_, old)| lacks(old, member))
        });
        let columns = claimed
            .iter()
            .filter_map(|(item, _)| if let Item::Column(column) = item { Some(*column) } else { None });
        let columns: Vec<_> = columns.collect();
        let (mut rows, mut pieces) = (vec![0; members.len()], vec![Vec::new(); columns.len()]);
        self.open_remote(group, &members, open)?;
        let mut open = |file: usize| open[file].take().map_or_else(|| self.open(group, file), Ok);
        if let Some(unit) = selection.unit {
            let (file, parts) = (open(0)?, members.set_indices().collect::<Vec<_>>());
            let total = file.decode(unit, &parts, &columns, &mut pieces)?;
            let part_rows = &file.reader.units()[unit].part_rows;
            for part in parts {
                rows[part] = part_rows.as_ref().map_or(total, |rows| rows[part].into());
            }
        } else {
            for member in members.set_indices() {
                let file = open(member)?;
                for (unit, shape) in file.reader.units().iter().enumerate() {
                    let parts: Vec<_> = (0..shape.part_count()).collect();
                    rows[member] += file.decode(unit, &parts, &columns, &mut pieces)?;
                }
            }
        }

        let decoded = Decoded { members, rows };
        let mut pieces = pieces.into_iter().zip(columns).map(|(mut pieces, column)| {
            if pieces.is_empty() {
                pieces.push(Part::Plain(llap_core::array::nulls(
                    &group.reading.schema.columns[column].data_type,
                    0,
                )));
            }
            pieces
        });
        let merge = |(_, old): &(Item, Option<Entry>)| {
            let old = old.as_ref().map(|old| &**old.column());
            Ok(Entry::Column(Arc::new(Column::merge(old, &decoded, pieces.next())?)))
        };
        claimed.iter().map(merge).collect()
    }
}

impl Loaded {
    /// Adds more columns of the segment. A load that found its own on disk may have ruled out fewer members.
    pub fn join(&mut self, mut other: Self) {
        self.members = &self.members & &other.members;
        self.columns.append(&mut other.columns);
        if self.members.count_set_bits() == 0 {
            self.columns.clear();
        }
    }
}

impl OpenFile {
    /// Appends to each column's pieces, and returns the number of rows. With no columns it only counts.
    fn decode(
        &self,
        unit: usize,
        parts: &[usize],
        columns: &[usize],
        pieces: &mut [Vec<Part>],
    ) -> Result<u64> {
        let part_rows = self.reader.units()[unit].part_rows.as_ref();
        let mut rows = part_rows.map(|rows| parts.iter().map(|part| u64::from(rows[*part])).sum());
        if rows != Some(0) && !columns.is_empty() {
            for (pieces, new) in
                pieces.iter_mut().zip(self.reader.decode(&*self.source, unit, parts, columns)?)
            {
                let len = new.iter().map(|piece| piece.len() as u64).sum();
                if *rows.get_or_insert(len) != len {
                    return Err(self.source.corrupt("its columns differ in length"));
                }
                pieces.extend(new.into_iter().filter(|piece| !piece.is_empty()));
            }
        }
        rows.map_or_else(|| self.reader.count_rows(&*self.source, unit), Ok)
    }
}

impl Selection {
    /// Those that the segment has of one of its files.
    pub fn units(&self, reader: &dyn FileReader) -> Range<usize> {
        self.unit.map_or(0..reader.units().len(), |unit| unit..unit + 1)
    }

    pub fn key(&self, item: Item) -> Key {
        Key { group: self.group.id, position: self.unit.unwrap_or(0), item }
    }
}

pub(super) fn is_worth_pruning(wanted: &BooleanBuffer, kept: &BooleanBuffer) -> bool {
    (wanted.count_set_bits() - kept.count_set_bits()) * LEAST_PRUNED_SHARE >= wanted.count_set_bits()
}

fn label(group: &Group, entry: &Entry) -> Label {
    let is_data = matches!(entry, Entry::Column(column) if column.chunk.is_some());
    Label {
        // No cache has room for a retired group's entry, so only its waiters get it.
        bytes: if group.is_retired() { usize::MAX } else { entry.memory_bytes() },
        owner: group.table_id,
        priority: if is_data { Priority::Normal } else { Priority::High },
    }
}
