//! A user's aggregate function, whose code runs in a worker.
//!
//! Rows are kept until there are enough to be worth a call, which leaves one partial result for each of
//! their groups. So a worker holds nothing between calls, and any worker can take the next.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use arrow_buffer::OffsetBuffer;
use arrow_select::concat::concat;
use arrow_select::interleave::interleave;
use llap_core::array::{self, AsLayout};
use llap_core::{DataType, Error, Result, Value};
use llap_plan::Routine;
use llap_workers::{Calls, Gathered};

use crate::Groups;
use crate::accumulator::{Accumulator, FrameAccumulator, StateLayout};

/// About how many rows and partial results go into one call.
const CALL_ROWS: usize = 1 << 17;
/// Groups with fewer rows than this, on average, are smaller as they are than as partial results.
const ROWS_WORTH_A_PARTIAL: usize = 16;

pub(crate) struct RoutineStates {
    routine: Arc<Routine>,
    calls: Calls,
    /// Structs of the arguments.
    batches: Vec<ArrayRef>,
    states: Vec<State>,
    /// The groups that have rows.
    pending: Vec<u32>,
    rows: usize,
    row_bytes: usize,
    partial_bytes: usize,
}

#[derive(Clone, Default)]
struct State {
    /// Each as a batch and a row of it. They follow the rows of `partials`.
    rows: Vec<(u32, u32)>,
    partials: Vec<Value>,
}

impl RoutineStates {
    pub fn new(routine: Arc<Routine>) -> Self {
        Self {
            calls: Calls::new(routine.clone()),
            routine,
            batches: Vec::new(),
            states: Vec::new(),
            pending: Vec::new(),
            rows: 0,
            row_bytes: 0,
            partial_bytes: 0,
        }
    }

    fn grow(&mut self, group_count: usize) {
        self.states.resize(group_count.max(self.states.len()), State::default());
    }

    /// `groups` has the group of each row.
    fn add(&mut self, batch: ArrayRef, groups: impl Iterator<Item = u32>) {
        for (row, group) in (0..).zip(groups) {
            let rows = &mut self.states[group as usize].rows;
            self.pending.extend(rows.is_empty().then_some(group));
            rows.push((self.batches.len() as u32, row));
        }
        self.rows += batch.len();
        self.row_bytes += batch.len() * size_of::<(u32, u32)>() + own_bytes(&batch);
        self.batches.push(batch);
    }

    fn add_partial(&mut self, group: u32, partial: Value) {
        self.partial_bytes += size_of::<Value>() + partial.as_bytes().map_or(0, <[u8]>::len);
        self.states[group as usize].partials.push(partial);
    }

    /// Turns all rows into partial results.
    fn reduce(&mut self) -> Result<()> {
        let pending = std::mem::take(&mut self.pending);
        let units: Vec<_> = pending.iter().map(|&group| group..group + 1).collect();
        let partials = self.call(&units, false)?;
        for (index, group) in pending.into_iter().enumerate() {
            self.states[group as usize].rows = Vec::new();
            self.add_partial(group, partials.value_at(index));
        }
        (self.batches, self.rows, self.row_bytes) = (Vec::new(), 0, 0);
        Ok(())
    }

    fn reduce_if_worthwhile(&mut self) -> Result<()> {
        let is_due = self.rows >= CALL_ROWS.max(ROWS_WORTH_A_PARTIAL * self.pending.len());
        if is_due && self.routine.has_partials { self.reduce() } else { Ok(()) }
    }

    /// One result for each range of groups. A partial result covers only their rows.
    fn call(&self, ranges: &[Range<u32>], is_final: bool) -> Result<ArrayRef> {
        let (mut results, mut rest) = (Vec::new(), ranges);
        while !rest.is_empty() {
            let (mut rows, mut partials) = (Vec::new(), Vec::new());
            let (mut row_counts, mut partial_counts) = (Vec::new(), Vec::new());
            while rows.len() + partials.len() + row_counts.len() < CALL_ROWS
                && let Some(range) = rest.split_off_first()
            {
                let before = (rows.len(), partials.len());
                for state in &self.states[range.start as usize..range.end as usize] {
                    rows.extend(state.rows.iter().map(|&(batch, row)| (batch as usize, row as usize)));
                    partials.extend(state.partials.iter().filter(|_| is_final));
                }
                row_counts.push(rows.len() - before.0);
                partial_counts.push(partials.len() - before.1);
            }
            let list = |counts, items| array::list(OffsetBuffer::from_lengths(counts), items, None);
            let gathered = Gathered {
                rows: list(row_counts, self.gather(&rows)?),
                partials: list(partial_counts, array::from_values(&DataType::Binary, partials)),
            };
            results.push(self.calls.aggregate(&gathered, is_final)?);
        }
        match &results[..] {
            [] => Ok(array::nulls(&self.routine.result, 0)),
            _ => Ok(concat(&results.iter().map(AsRef::as_ref).collect::<Vec<_>>())?),
        }
    }

    fn gather(&self, rows: &[(usize, usize)]) -> Result<ArrayRef> {
        if rows.is_empty() {
            return Ok(array::nulls(&Gathered::row_type(&self.routine), 0));
        }
        if self.routine.inputs().next().is_none() {
            return Ok(array::structs(Vec::new(), None, rows.len()));
        }
        Ok(interleave(&self.batches.iter().map(AsRef::as_ref).collect::<Vec<_>>(), rows)?)
    }
}

/// Leaves out the buffers that it shares with longer arrays.
fn own_bytes(batch: &ArrayRef) -> usize {
    let members = arrow_array::cast::AsArray::as_struct(batch).columns().iter();
    let bytes = |member: &ArrayRef| match member.layout() {
        llap_core::Layout::Bytes => 16 * member.len() + member.bytes().total_buffer_bytes_used(),
        llap_core::Layout::Nested => member.to_data().get_slice_memory_size().unwrap_or(0),
        _ => 8 * member.len(),
    };
    members.map(bytes).sum()
}

impl Accumulator for RoutineStates {
    fn update(&mut self, args: &[ArrayRef], groups: Groups, group_count: usize) -> Result<()> {
        self.grow(group_count);
        let batch = array::structs(args.to_vec(), None, groups.rows());
        match groups {
            Groups::One { rows } => self.add(batch, std::iter::repeat_n(0, rows)),
            Groups::Each(groups) => self.add(batch, groups.iter().copied()),
        }
        self.reduce_if_worthwhile()
    }

    fn merge(&mut self, other: &dyn Accumulator, from: &[u32], to: &[u32], group_count: usize) -> Result<()> {
        let other: &Self = (other as &dyn Any)
            .downcast_ref()
            .ok_or_else(|| Error::internal("Cannot merge the states of different aggregates"))?;
        self.grow(group_count);
        let pairs =
            || from.iter().zip(to).filter_map(|(&from, &to)| Some((other.states.get(from as usize)?, to)));
        // A group's partial results must stay before its rows.
        if pairs().any(|(later, to)| !later.partials.is_empty() && !self.states[to as usize].rows.is_empty())
        {
            self.reduce()?;
        }
        let (mut rows, mut groups) = (Vec::new(), Vec::new());
        for (later, to) in pairs() {
            later.partials.iter().for_each(|partial| self.add_partial(to, partial.clone()));
            rows.extend(later.rows.iter().map(|&(batch, row)| (batch as usize, row as usize)));
            groups.resize(rows.len(), to);
        }
        self.add(other.gather(&rows)?, groups.into_iter());
        self.reduce_if_worthwhile()
    }

    fn finish(mut self: Box<Self>, group_count: usize) -> Result<ArrayRef> {
        self.grow(group_count);
        self.call(&(0..group_count as u32).map(|group| group..group + 1).collect::<Vec<_>>(), true)
    }

    fn memory_bytes(&self) -> usize {
        self.states.capacity() * size_of::<State>() + self.row_bytes + self.partial_bytes
    }

    fn state_layout(&self) -> Option<StateLayout> {
        None
    }

    fn states(&mut self, _: usize) -> *mut u8 {
        std::ptr::null_mut()
    }
}

impl FrameAccumulator for RoutineStates {
    fn finish_frames(mut self: Box<Self>, frames: &[Range<u32>]) -> Result<ArrayRef> {
        // A frame's partial results would otherwise come before rows that they follow.
        if self.partial_bytes > 0 {
            self.reduce()?;
        }
        self.call(frames, true)
    }
}
