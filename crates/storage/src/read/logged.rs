//! What a Delta log adds to a file: the rows of it that count, and statistics that spare opening it.

use std::sync::{Arc, OnceLock};

use arrow_array::{ArrayRef, BooleanArray};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use llap_core::{ColumnRange, ColumnSummary, Error, Result, VirtualColumn, array};
use llap_delta::{File, RowPositions, Statistics, Vector};
use llap_formats::Unit;
use llap_store::{Location, Stores};
use serde::{Deserialize, Serialize};

use super::derived::Origins;
use super::file::new_id;
use super::group::Group;
use super::load::{Loader, OpenFiles, Selection};
use crate::statistics::{fingerprint, mix};

/// Only the vectors travel to daemons, which skip files by their footers.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct LoggedFile {
    /// Its rows are those in `only`, if there is one, that are not in `except`.
    only: Option<Vector>,
    except: Option<Vector>,
    #[serde(skip)]
    action: Option<Arc<File>>,
    #[serde(skip)]
    summaries: OnceLock<Vec<ColumnSummary>>,
    /// Kept for the other row groups of a large file.
    #[serde(skip)]
    positions: OnceLock<[Option<RowPositions>; 2]>,
}

/// The `writeid` of a file's `ROW__ID`s, which is the same in every version and process.
pub(crate) fn identity_of(file: &Location) -> i64 {
    (mix(fingerprint(file.path().as_os_str().as_encoded_bytes())) >> 1) as i64
}

impl LoggedFile {
    pub fn new(action: Arc<File>, only: Option<Vector>, except: Option<Vector>) -> Self {
        Self { only, except, action: Some(action), ..Self::default() }
    }

    pub(super) fn hides_rows(&self) -> bool {
        self.only.is_some() || self.except.is_some()
    }

    fn may_match(&self, group: &Group, ranges: &[ColumnRange]) -> bool {
        let Some(action) = self.action.as_ref().filter(|action| action.stats.is_some()) else { return true };
        let summaries = self.summaries.get_or_init(|| {
            let statistics = Statistics::of(action);
            group.reading.schema.columns.iter().map(|column| statistics.summary(column)).collect()
        });
        ranges.iter().all(|range| summaries.get(range.column).is_none_or(|it| range.may_match(it, &|_| true)))
    }

    fn live(&self, stores: &Stores, first: u64, len: usize) -> Result<BooleanBuffer> {
        if self.positions.get().is_none() {
            let read = |vector: &Option<Vector>| vector.as_ref().map(|it| it.read(stores)).transpose();
            let positions = [read(&self.only)?, read(&self.except)?];
            self.positions.get_or_init(|| positions);
        }
        let [only, except] = self.positions.get().expect("they were just read");
        let mut live = BooleanBufferBuilder::new(len);
        live.append_n(len, only.is_none());
        for (positions, is_live) in [(only, true), (except, false)] {
            let Some(mut positions) = positions.as_ref().map(RowPositions::iter) else { continue };
            positions.advance_to(first);
            let rows = positions.map(|position| (position - first) as usize).take_while(|row| *row < len);
            rows.for_each(|row| live.set_bit(row, is_live));
        }
        Ok(live.finish())
    }
}

impl Origins {
    /// Keeps the mask of `old`, which are of the same group, if it is still right for every file.
    pub fn of_log(logged: Vec<Option<LoggedFile>>, old: Option<&Self>) -> Self {
        let is_same = |(new, old): (&Option<LoggedFile>, &Option<LoggedFile>)| {
            let Some(new) = new else { return true };
            old.as_ref().is_some_and(|old| (&old.only, &old.except) == (&new.only, &new.except))
        };
        let kept = old.filter(|old| logged.iter().zip(&old.logged).all(is_same)).and_then(|old| old.mask);
        let mask = logged.iter().flatten().any(LoggedFile::hides_rows).then(|| kept.unwrap_or_else(new_id));
        Self { mask, files: vec![None; logged.len()], logged }
    }

    /// False only if the log rules the file out.
    pub fn may_match(&self, group: &Group, file: usize, ranges: &[ColumnRange]) -> bool {
        let logged = self.logged.get(file).and_then(Option::as_ref);
        ranges.is_empty() || logged.is_none_or(|logged| logged.may_match(group, ranges))
    }
}

impl Loader {
    /// Of a run of small files, those that the log leaves, if that is worth a partial load.
    pub(super) fn prune_by_log(&self, selection: &Selection) -> Option<BooleanBuffer> {
        let Selection { group, origins, unit, wanted } = selection;
        let origins = origins.as_ref().filter(|it| unit.is_none() && !it.logged.is_empty())?;
        let is_kept = |file| wanted.value(file) && origins.may_match(group, file, &self.ranges);
        let kept = BooleanBuffer::collect_bool(wanted.len(), is_kept);
        super::load::is_worth_pruning(wanted, &kept).then_some(kept)
    }

    /// A member of `ROW__ID`, or with no column the mask, for the rows that a selection has of a file.
    pub(super) fn logged_values(
        &self,
        selection: &Selection,
        (file, logged): (usize, &LoggedFile),
        column: Option<VirtualColumn>,
        open: &mut OpenFiles,
    ) -> Result<ArrayRef> {
        let reader = match selection.unit {
            Some(_) => self.metadata(&selection.group, file)?,
            None => self.keep_open(selection, file, open)?.reader.clone(),
        };
        let (units, data) = (selection.units(&*reader), &selection.group.files[file]);
        let rows_of = |units: &[Unit]| units.iter().filter_map(Unit::rows).sum::<u64>();
        let (first, len) = (rows_of(&reader.units()[..units.start]), rows_of(&reader.units()[units]));
        let values = match column {
            Some(VirtualColumn::WriteId) => vec![identity_of(&data.location); len as usize],
            Some(VirtualColumn::Bucket) => vec![0; len as usize],
            Some(_) => (first as i64..(first + len) as i64).collect(),
            None => {
                let stores = data.stores().ok_or_else(|| Error::internal("A logged file has no store"))?;
                return Ok(Arc::new(BooleanArray::new(logged.live(stores, first, len as usize)?, None)));
            }
        };
        Ok(array::longs(values, None))
    }
}
