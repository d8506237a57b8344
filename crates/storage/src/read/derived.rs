//! Columns that follow from where rows lie: the mask of those not deleted, and the virtual columns.
//!
//! They are cached beside the data and apart from it. A delete gives the groups of its partitions new
//! masks, which are made from cached identities and cached sets of deletes, so only its own files are read.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray};
use arrow_buffer::BooleanBuffer;
use llap_core::array::{self, Part};
use llap_core::{Error, Result, VirtualColumn};

use super::entry::{Column, Decoded, Entry, Item, Key};
use super::file::new_id;
use super::load::{Loader, OpenFile, OpenFiles, Selection};
use super::source::{Opener, Source};
use crate::acid::{Identities, RowSet};

/// Where the files of a group lie in a full transactional table, or what a Delta log says of them.
pub(super) struct Origins {
    /// Stands for all that decides which rows are live. None if all are.
    pub mask: Option<u64>,
    /// None for a file that has left the table.
    pub files: Vec<Option<Origin>>,
    /// The same for a Delta table, which has none of those. Empty for any other.
    pub logged: Vec<Option<super::LoggedFile>>,
}

#[derive(Clone)]
pub(super) struct Origin {
    pub source: Arc<Source>,
    pub file: usize,
    /// The delete deltas of its partition.
    pub deletes: Arc<[Arc<Source>]>,
}

/// Some delete deltas, and the rows that each names.
pub(super) type Deleted = (Arc<[Arc<Source>]>, Arc<[Arc<RowSet>]>);

impl Origins {
    /// Keeps the mask of `old`, which are of the same group, if it is still right for every file.
    pub fn new(files: Vec<Option<Origin>>, old: Option<&Self>) -> Self {
        let is_same = |(new, old): (&Option<Origin>, &Option<Origin>)| {
            new.as_ref()
                .is_none_or(|new| old.as_ref().is_some_and(|old| old.source_ids().eq(new.source_ids())))
        };
        let kept = old.filter(|old| files.iter().zip(&old.files).all(is_same)).and_then(|old| old.mask);
        let mask = files.iter().flatten().any(Origin::hides_rows).then(|| kept.unwrap_or_else(new_id));
        Self { mask, files, logged: Vec::new() }
    }

    pub fn hides_rows(&self, file: usize) -> bool {
        self.files[file].as_ref().is_some_and(Origin::hides_rows)
            || self.logged.get(file).and_then(Option::as_ref).is_some_and(super::LoggedFile::hides_rows)
    }
}

impl Origin {
    fn hides_rows(&self) -> bool {
        self.source.valid.is_some() || !self.deletes.is_empty()
    }

    fn identities_key(&self, selection: &Selection) -> Key {
        Key {
            group: self.source.id,
            position: selection.unit.unwrap_or(0),
            item: Item::Identities(self.file),
        }
    }

    fn source_ids(&self) -> impl Iterator<Item = u64> {
        [&self.source].into_iter().chain(&*self.deletes).map(|source| source.id)
    }
}

fn origin_of(selection: &Selection, file: usize) -> Option<&Origin> {
    selection.origins.as_ref()?.files[file].as_ref()
}

impl Loader {
    /// The entry of a derived item: `old`, with the wanted members that it lacks.
    pub(super) fn derive(
        &self,
        selection: &Selection,
        item: Item,
        old: Option<&Column>,
        open: &mut OpenFiles,
    ) -> Result<Entry> {
        let members = old.map_or_else(|| selection.wanted.clone(), |old| &selection.wanted & &!&old.held);
        let (mut rows, mut pieces) = (vec![0; members.len()], Vec::new());
        if let Some(unit) = selection.unit {
            let values = self.values(selection, 0, item, open)?;
            let part_rows = self.metadata(&selection.group, 0)?.units()[unit].part_rows.clone();
            let mut first = 0;
            for (part, len) in part_rows.unwrap_or_else(|| vec![values.len() as u32]).into_iter().enumerate()
            {
                if members.value(part) {
                    rows[part] = len.into();
                    pieces.push(Part::Plain(values.slice(first, len as usize)));
                }
                first += len as usize;
            }
        } else {
            let unknown = BooleanBuffer::collect_bool(members.len(), |file| {
                members.value(file)
                    && origin_of(selection, file).is_none_or(|it| {
                        !self.has_of_source((&selection.group, &it.source), it.identities_key(selection))
                    })
            });
            self.open_remote(&selection.group, &unknown, open)?;
            for file in members.set_indices() {
                let values = self.values(selection, file, item, open)?;
                rows[file] = values.len() as u64;
                pieces.push(Part::Plain(values));
            }
        }
        Ok(Entry::Column(Arc::new(Column::merge(old, &Decoded { members, rows }, Some(pieces))?)))
    }

    /// For each row of a small file, or of the selected unit of a large one.
    fn values(
        &self,
        selection: &Selection,
        file: usize,
        item: Item,
        open: &mut OpenFiles,
    ) -> Result<ArrayRef> {
        let column = if let Item::Column(index) = item { VirtualColumn::at(index) } else { None };
        if column == Some(VirtualColumn::BlockOffset) {
            let OpenFile { source, reader } = self.keep_open(selection, file, open)?;
            let offsets = selection.units(&**reader).map(|unit| reader.row_offsets(&**source, unit));
            return Ok(array::longs(offsets.collect::<Result<Vec<_>>>()?.concat(), None));
        }
        if let Some(logged) = selection.origins.as_ref().and_then(|it| it.logged.get(file)?.as_ref()) {
            return self.logged_values(selection, (file, logged), column, open);
        }
        let origin = origin_of(selection, file)
            .ok_or_else(|| Error::internal("The table's rows have no identities"))?;
        let identities = self.identities(selection, (file, origin), open)?;
        let values = match column {
            Some(VirtualColumn::WriteId) => identities.repeat(|run| run.write_id),
            Some(VirtualColumn::Bucket) => identities.repeat(|run| run.bucket),
            Some(_) => identities.numbers(),
            None => {
                let live = identities.live(origin.source.valid.as_ref(), &self.deleted(selection, origin)?);
                return Ok(Arc::new(BooleanArray::new(live, None)));
            }
        };
        Ok(array::longs(values, None))
    }

    fn identities(
        &self,
        selection: &Selection,
        (file, origin): (usize, &Origin),
        open: &mut OpenFiles,
    ) -> Result<Arc<Identities>> {
        let entry =
            self.get_of_source((&selection.group, &origin.source), origin.identities_key(selection), || {
                let open = self.keep_open(selection, file, open)?;
                let units = selection.units(&*open.reader);
                let identities =
                    origin.source.identities(&self.opener(selection), (origin.file, open), units)?;
                Ok(Entry::Identities(Arc::new(identities)))
            })?;
        let Entry::Identities(identities) = entry else { unreachable!("the item is identities") };
        Ok(identities)
    }

    /// A scan keeps those of its latest partition, or without a cache each stripe would read them all again.
    fn deleted(&self, selection: &Selection, origin: &Origin) -> Result<Arc<[Arc<RowSet>]>> {
        let latest = self.latest_deleted.lock().clone();
        if let Some((_, sets)) = latest.filter(|(deltas, _)| Arc::ptr_eq(deltas, &origin.deletes)) {
            return Ok(sets);
        }
        let set = |delta: &Arc<Source>| {
            let key = Key { group: delta.id, position: 0, item: Item::Deleted };
            let load = || Ok(Entry::Deleted(Arc::new(delta.deleted(&self.opener(selection))?)));
            let Entry::Deleted(rows) = self.get_of_source((&selection.group, delta), key, load)? else {
                unreachable!("the item is deleted rows")
            };
            Ok(rows)
        };
        let sets: Arc<[_]> = origin.deletes.iter().map(set).collect::<Result<_>>()?;
        *self.latest_deleted.lock() = Some((origin.deletes.clone(), sets.clone()));
        Ok(sets)
    }

    /// Leaves the file for the load's stored columns.
    pub(super) fn keep_open<'a>(
        &self,
        selection: &Selection,
        file: usize,
        open: &'a mut OpenFiles,
    ) -> Result<&'a OpenFile> {
        let opened = open[file].take().map_or_else(|| self.open(&selection.group, file), Ok)?;
        Ok(open[file].insert(opened))
    }

    fn opener(&self, selection: &Selection) -> Opener {
        Opener { reading: selection.group.reading.clone(), bytes_read: self.bytes_read.clone() }
    }
}
