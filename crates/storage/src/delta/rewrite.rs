//! Takes rows out of a Delta table's files: with deletion vectors if the table has them turned on, and
//! otherwise by copying each file's other rows to new ones.

use arrow_array::{ArrayRef, BooleanArray};
use arrow_buffer::BooleanBuffer;
use arrow_select::filter::FilterBuilder;
use llap_core::array::{self, Part, Rows};
use llap_core::{Error, Result};
use llap_delta::{File, RowPositions, Statistics, Vector};
use llap_formats::{ForEach, Unit};
use llap_store::Entry;

use super::DeltaWriter;
use crate::read::{DataFile, OpenFile, identity_of};

/// How many rows are decoded at once, if a row group can be read in parts.
const BATCH_ROWS: usize = 1 << 17;

impl DeltaWriter {
    /// Moves a file's rows into the new files, less those that are deleted.
    pub fn compact(&self, file: &File, for_each: &ForEach) -> Result<()> {
        let gone = self.deleted_from(file)?;
        self.read(file, &mut |first, rows| {
            self.data.write(pick(rows, first, &|position| !gone.contains(position))?, for_each)
        })?;
        self.actions.lock().removed.push(file.removal(false));
        Ok(())
    }

    /// A guess at the memory that the rows of the files with removed rows take, when they are copied.
    pub fn rewritten_bytes(&self) -> usize {
        const EXPANSION: u64 = 16;
        let (files, touched) = (self.state.files.len().max(1) as u64, self.removed_rows.lock().len() as u64);
        let mean_bytes = self.state.files.values().filter_map(|file| file.size).sum::<u64>() / files;
        mean_bytes.saturating_mul(touched * EXPANSION) as usize
    }

    pub(super) fn apply_removals(&self, for_each: &ForEach) -> Result<()> {
        let removed = std::mem::take(&mut *self.removed_rows.lock());
        let mut touched = Vec::new();
        for file in self.state.files.values().filter(|_| !removed.is_empty()) {
            let identity = identity_of(&file.location(&self.state.root)?);
            touched.extend(removed.get(&identity).map(|positions| (file, positions)));
        }
        if touched.len() != removed.len() {
            return Err(Error::internal("The rows to remove do not each name one file"));
        }
        for_each(touched.len(), &|task| self.remove_from(touched[task].0, touched[task].1, for_each))
    }

    fn remove_from(
        &self,
        file: &File,
        [deleted, updated]: &[RowPositions; 2],
        for_each: &ForEach,
    ) -> Result<()> {
        let gone = self.deleted_from(file)? | deleted | updated;
        let rows: u64 = self.open(file)?.reader.units().iter().filter_map(Unit::rows).sum();
        let (has_survivors, is_marked) = (gone.len() < rows, self.state.writes_deletion_vectors());
        let copies = has_survivors && !is_marked;
        if copies || self.has_change_files() {
            self.read(file, &mut |first, rows| {
                let kinds = [(deleted, "delete"), (updated, "update_preimage")];
                for (positions, change_type) in kinds.into_iter().filter(|_| self.has_change_files()) {
                    self.note_change(
                        &pick(rows, first, &|it| positions.contains(it))?,
                        change_type,
                        for_each,
                    )?;
                }
                match copies {
                    true => self.data.write(pick(rows, first, &|it| !gone.contains(it))?, for_each),
                    false => Ok(()),
                }
            })?;
        }
        let vector = (has_survivors && is_marked).then(|| self.vectors.lock().add(&gone)).transpose()?;
        let mut actions = self.actions.lock();
        actions.removed.push(file.removal(true));
        actions.added.extend(vector.map(|vector| File {
            data_change: true,
            stats: Some(Statistics::of(file).loosened(rows).to_text()),
            deletion_vector: Some(vector),
            ..file.clone()
        }));
        Ok(())
    }

    fn deleted_from(&self, file: &File) -> Result<RowPositions> {
        Vector::of(file, &self.state.root)?.map_or(Ok(RowPositions::new()), |it| it.read(&self.stores))
    }

    fn open(&self, file: &File) -> Result<OpenFile> {
        let entry = logged_entry(file, &self.state.root)?;
        self.opener.open(&DataFile::remote(entry, &self.stores, None))
    }

    /// Gives all its rows, with their partition columns, and the position of the first in each batch.
    fn read(&self, file: &File, visit: &mut dyn FnMut(u64, &Rows) -> Result<()>) -> Result<()> {
        let (OpenFile { source, reader }, columns) = (self.open(file)?, &self.state.columns);
        let keys = columns.partition.iter().map(|it| Ok((&it.stored.data_type, it.partition_value(file)?)));
        let (keys, all) = (keys.collect::<Result<Vec<_>>>()?, Vec::from_iter(0..columns.data.len()));
        let mut first = 0;
        for (unit, shape) in reader.units().iter().enumerate() {
            let part_rows = shape.part_rows.as_deref().unwrap_or_default();
            let parts = Vec::from_iter(0..part_rows.len());
            let batch_parts = BATCH_ROWS / part_rows.first().map_or(1, |rows| (*rows).max(1) as usize);
            for parts in parts.chunks(batch_parts.max(1)) {
                let len = parts.iter().map(|part| part_rows[*part] as usize).sum();
                let decoded = reader.decode(&*source, unit, parts, &all)?;
                let mut columns = decoded.iter().map(|pieces| join(pieces)).collect::<Result<Vec<_>>>()?;
                if columns.iter().any(|column| column.len() != len) {
                    return Err(source.corrupt("its columns differ in length"));
                }
                columns.extend(
                    keys.iter().map(|(of, key)| array::from_values(of, std::iter::repeat_n(key, len))),
                );
                visit(first, &Rows { columns, len })?;
                first += len as u64;
            }
        }
        Ok(())
    }
}

/// A logged file never changes, so whatever the store says of its time, it is that version.
pub(crate) fn logged_entry(file: &File, root: &llap_store::Location) -> Result<Entry> {
    Ok(Entry {
        location: file.location(root)?,
        is_directory: false,
        size: file.size.unwrap_or(0),
        modified_millis: file.modification_time.unwrap_or(0),
        tag: None,
        is_prefix: true,
    })
}

fn join(pieces: &[Part]) -> Result<ArrayRef> {
    let arrays: Vec<_> = pieces.iter().map(Part::to_array).collect();
    Ok(arrow_select::concat::concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
}

/// Those of `rows` whose positions, counted from `first`, are wanted.
fn pick(rows: &Rows, first: u64, is_wanted: &dyn Fn(u64) -> bool) -> Result<Rows> {
    let wanted = BooleanBuffer::collect_bool(rows.len, |row| is_wanted(first + row as u64));
    let filter = FilterBuilder::new(&BooleanArray::new(wanted, None)).optimize().build();
    let columns = rows.columns.iter().map(|column| filter.filter(column)).collect::<Result<_, _>>()?;
    Ok(Rows { columns, len: filter.count() })
}
