//! Reads a table: prunes its partitions, then filters morsels while they are still encoded.

use std::collections::VecDeque;

use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use llap_core::{ColumnRange, Error, Result, Value};
use llap_functions::is_deterministic;
use llap_plan::{ColumnId, CompareOp, Expr, Op, Scan};
use llap_vector::{Batch, Positions, ScanRequest, Segment, TableSource, Vector};

use crate::expr::{Conjunction, comparison_with_constant};
use crate::pipeline::{Demand, Flow, JoinFilter, Push, split};
use crate::run::Run;
use crate::slots::{Slots, places};

/// Filters run over a whole morsel, so that what survives a selective one still fills a batch.
const MORSEL_ROWS: usize = 32_768;

/// Where a scanned column comes from.
enum Origin {
    /// A place among the segment's chunks.
    Data(usize),
    /// The value in each partition.
    Partition(Vector),
}

/// Adjacent rows of one segment.
struct Morsel {
    data: Batch,
    /// Whose rows they are: the index of a partition and a count.
    partitions: Vec<(u32, u32)>,
    /// Those that are not deleted, if any may be.
    live: Option<BooleanBuffer>,
}

impl Run<'_> {
    pub(crate) fn scan(&self, scan: &Scan, demand: Demand, push: Push) -> Flow {
        let source = self.context.tables.get(&scan.table.id);
        let source = source
            .ok_or_else(|| Error::internal(format!("Internal error: no snapshot of {}", scan.table.name)))?;
        let index_of = |id: ColumnId| {
            scan.columns.iter().find(|(column, _)| column.id == id).map_or(0, |(_, index)| *index)
        };
        let (partition_conditions, conditions): (Vec<_>, Vec<_>) =
            scan.filters.iter().cloned().partition(|condition| is_constant_in_partition(scan, condition));
        let (partition_filters, filters): (Vec<_>, Vec<_>) =
            demand.filters.iter().cloned().partition(|filter| scan.is_partition_column(filter.column));

        let mut slots = Slots::default();
        let output = slots.of_each(&demand.columns);
        let conjunction = Conjunction::new(&mut self.compiler(&mut slots), &conditions, &filters)?;
        let mut columns = Vec::new();
        let origins = origins(scan, &**source, &slots.columns, &mut columns)?;
        let ranges = conditions.iter().filter_map(range_of).chain(filters.iter().map(range_of_filter));
        let partitions = self.prune(scan, &**source, &partition_conditions, &partition_filters)?;
        if let Some(partitions) = &partitions {
            demand.consumer.note(format!("partitions={}/{}", partitions.count_set_bits(), partitions.len()));
        }
        if !filters.is_empty() {
            demand.consumer.note(format!("join filters={}", filters.len()));
        }
        let mut stream = source.scan(ScanRequest {
            columns,
            partitions,
            ranges: ranges.map(|(id, range)| ColumnRange { column: index_of(id), ..range }).collect(),
            is_limited: demand.is_limited,
            cancellation: self.context.cancellation.clone(),
        })?;

        let (mut morsels, mut bytes_read) = (VecDeque::new(), 0);
        let (mut part_given, mut part_a_morsel) = (0.0, 0.0);
        let next = || {
            while morsels.is_empty() {
                let Some(segment) = stream.next()? else { break };
                cut(&segment, &mut morsels);
                let counters = *demand.consumer.scan.lock().insert(stream.counters());
                let before = std::mem::replace(&mut bytes_read, counters.bytes_read);
                crate::count(crate::Work::BytesRead, bytes_read - before);
                let before = std::mem::replace(&mut part_given, stream.part_given());
                part_a_morsel = (part_given - before) / morsels.len().max(1) as f32;
            }
            let part = part_given - part_a_morsel * morsels.len() as f32;
            demand.consumer.part_scanned.store(part.to_bits(), std::sync::atomic::Ordering::Relaxed);
            Ok(morsels.pop_front())
        };
        let flow = self.drive(&demand, true, next, |worker, mut morsel| {
            let live = morsel.live.take();
            let batch = conjunction.filter_among(&morsel.into_batch(&origins), live, &output)?;
            if self.calls_routine {
                push(worker, batch)
            } else {
                split(&batch).try_for_each(|batch| push(worker, batch))
            }
        });
        *demand.consumer.scan.lock() = Some(stream.counters());
        flow
    }

    pub(crate) fn prune_by_own_conditions(&self, scan: &Scan) -> Result<Option<BooleanBuffer>> {
        let conditions = scan.filters.iter().filter(|condition| is_constant_in_partition(scan, condition));
        let Some(source) = self.context.tables.get(&scan.table.id) else { return Ok(None) };
        self.prune(scan, &**source, &conditions.cloned().collect::<Vec<_>>(), &[])
    }

    /// Which partitions pass, unless all do.
    pub(super) fn prune(
        &self,
        scan: &Scan,
        source: &dyn TableSource,
        conditions: &[Expr],
        filters: &[JoinFilter],
    ) -> Result<Option<BooleanBuffer>> {
        let mut slots = Slots::default();
        let conjunction = Conjunction::new(&mut self.compiler(&mut slots), conditions, filters)?;
        let origins = origins(scan, source, &slots.columns, &mut Vec::new())?;
        let values = origins
            .into_iter()
            .filter_map(|origin| if let Origin::Partition(values) = origin { Some(values) } else { None });
        let partitions = Batch { columns: values.collect(), len: source.partition_count() };
        Ok(conjunction.rows(&partitions)?.map(|rows| {
            let mut passing = BooleanBufferBuilder::new(partitions.len);
            passing.append_n(partitions.len, false);
            rows.iter().for_each(|&row| passing.set_bit(row as usize, true));
            passing.finish()
        }))
    }
}

pub(super) fn is_constant_in_partition(scan: &Scan, condition: &Expr) -> bool {
    !scan.table.partition_columns.is_empty()
        && is_deterministic(condition)
        && condition.columns().into_iter().all(|id| scan.is_partition_column(id))
}

/// Adds the data columns among `ids` to `requested`, each once.
fn origins(
    scan: &Scan,
    source: &dyn TableSource,
    ids: &[ColumnId],
    requested: &mut Vec<usize>,
) -> Result<Vec<Origin>> {
    let origin = |place: usize| {
        let (column, index) = &scan.columns[place];
        if let Some(index) = scan.table.partition_place(*index) {
            let values = Vector::plain(source.partition_values()[index].clone());
            return Ok(Origin::Partition(Vector::whole(llap_vector::concat(
                &column.data_type,
                &[values],
                0,
            )?)));
        }
        Ok(Origin::Data(requested.iter().position(|known| known == index).unwrap_or_else(|| {
            requested.push(*index);
            requested.len() - 1
        })))
    };
    places(scan.columns.iter().map(|(column, _)| column.id), ids)?.into_iter().map(origin).collect()
}

fn cut(segment: &Segment, morsels: &mut VecDeque<Morsel>) {
    for run in &segment.runs {
        let rows: usize = run.partitions.iter().map(|&(_, rows)| rows as usize).sum();
        let step = rows.div_ceil(rows.div_ceil(MORSEL_ROWS).max(1)).max(1);
        let mut owners: VecDeque<(u32, u32)> =
            run.partitions.iter().copied().filter(|&(_, rows)| rows > 0).collect();
        for first in (0..rows).step_by(step) {
            let len = step.min(rows - first);
            let (mut partitions, mut missing) = (Vec::new(), len as u32);
            while missing > 0 {
                let (partition, left) = &mut owners[0];
                let taken = missing.min(*left);
                partitions.push((*partition, taken));
                (missing, *left) = (missing - taken, *left - taken);
                owners.pop_front_if(|(_, left)| *left == 0);
            }
            let chunks = segment.columns.iter().zip(&run.starts);
            let columns = chunks.map(|(chunk, start)| Vector {
                chunk: chunk.clone(),
                positions: Positions::Range { start: start + first as u32, len },
            });
            let live = run.live.as_ref().map(|live| live.slice(first, len));
            morsels.push_back(Morsel { data: Batch { columns: columns.collect(), len }, partitions, live });
        }
    }
}

impl Morsel {
    fn into_batch(self, origins: &[Origin]) -> Batch {
        let mut owners = None;
        let column = |origin: &Origin| match origin {
            Origin::Data(place) => self.data.columns[*place].clone(),
            Origin::Partition(values) => values.at(owners.get_or_insert_with(|| self.owners()).clone()),
        };
        Batch { columns: origins.iter().map(column).collect(), len: self.data.len }
    }

    /// The partition of each row.
    fn owners(&self) -> Positions {
        if let [(row, _)] = self.partitions[..] {
            return Positions::Repeat { row, len: self.data.len };
        }
        let mut ids = Vec::with_capacity(self.data.len);
        self.partitions
            .iter()
            .for_each(|&(partition, rows)| ids.resize(ids.len() + rows as usize, partition));
        Positions::ids(ids)
    }
}

const ANY_VALUE: ColumnRange =
    ColumnRange { column: 0, min: None, max: None, values: None, wants_null: false };

/// What a file's statistics can be checked against, if `condition` has such a form.
fn range_of(condition: &Expr) -> Option<(ColumnId, ColumnRange)> {
    let of_values = |values: Vec<Value>| ColumnRange {
        min: values.first().cloned(),
        max: values.last().cloned(),
        values: Some(values.into()),
        ..ANY_VALUE
    };
    let argument = condition.args.first()?;
    match &condition.op {
        Op::IsNull => {
            Some((argument.as_column()?, ColumnRange { wants_null: true, ..of_values(Vec::new()) }))
        }
        Op::Not if argument.op == Op::IsNull => Some((argument.args[0].as_column()?, ANY_VALUE)),
        Op::InList(values) => Some((
            argument.as_column()?,
            of_values(values.iter().filter(|value| !value.is_null()).cloned().collect()),
        )),
        _ => comparison_with_constant(condition).map(|(column, op, value)| {
            let range = match op {
                CompareOp::Eq | CompareOp::NullSafeEq => of_values(vec![value.clone()]),
                CompareOp::Lt | CompareOp::LtEq => ColumnRange { max: Some(value.clone()), ..ANY_VALUE },
                CompareOp::Gt | CompareOp::GtEq => ColumnRange { min: Some(value.clone()), ..ANY_VALUE },
                CompareOp::NotEq => ANY_VALUE,
            };
            (column, range)
        }),
    }
}

fn range_of_filter(filter: &JoinFilter) -> (ColumnId, ColumnRange) {
    let (min, max) = (Value::Long(filter.keys.min), Value::Long(filter.keys.max));
    let values = (min == max).then(|| [min.clone()].into());
    (filter.column, ColumnRange { min: Some(min), max: Some(max), values, ..ANY_VALUE })
}
