//! One scan: walks a snapshot's segments in order, and keeps the I/O threads a bounded way ahead.
//!
//! A segment that is cached never leaves the caller's thread.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use arrow_buffer::BooleanBuffer;
use llap_core::array::AsLayout;
use llap_core::{Cancellation, Code, Error, Result};
use llap_formats::FileReader;
use llap_vector::{Run, ScanCounters, ScanRequest, Segment, SegmentStream};

use super::buckets::BucketFilter;
use super::budget::LoadingScan;
use super::contents::Contents;
use super::entry::Item;
use super::group::{GONE, PlacedGroup};
use super::load::{Loaded, Loader, Selection};
use super::pool::IoPool;

/// The size in their files of the segments that may be loading or waiting at once, if memory is plenty.
const WINDOW_BYTES: u64 = 96 << 20;
/// A unit gets a thread for each of these in its size, if it has as many columns to load.
const BYTES_PER_JOB: u64 = 4 << 20;
const CANCELLATION_POLL: Duration = Duration::from_millis(10);

pub(super) struct Stream {
    contents: Arc<Contents>,
    loader: Arc<Loader>,
    io: Arc<IoPool>,
    items: Vec<Item>,
    partitions: Option<BooleanBuffer>,
    buckets: Option<BucketFilter>,
    cancellation: Cancellation,
    /// Set when the stream is dropped, so that its jobs do not start.
    abandoned: Cancellation,
    cursor: Cursor,
    window: VecDeque<Step>,
    /// Present from its first miss.
    loading: Option<LoadingScan>,
    /// How many segments may be in the window, and how many members one may load. Both start at one
    /// for a scan that may stop early, and grow as it goes on.
    window_allowance: usize,
    member_allowance: usize,
    parts_skipped: u64,
    /// The first group whose footer has not been asked for ahead of its turn.
    next_footer: usize,
}

/// What is to be planned next.
#[derive(Default)]
struct Cursor {
    group: usize,
    /// The metadata of a large file, and its next unit.
    reader: Option<Arc<dyn FileReader>>,
    unit: usize,
    /// The members that an allowance put off.
    rest: Option<Target>,
}

#[derive(Clone)]
struct Target {
    group: usize,
    selection: Selection,
    bytes: u64,
}

struct Step {
    target: Target,
    found: Option<Loaded>,
    /// Otherwise, the loads of adjacent runs of the columns.
    jobs: Vec<Receiver<Result<Loaded>>>,
}

impl Stream {
    pub fn start(
        contents: Arc<Contents>,
        loader: Loader,
        io: Arc<IoPool>,
        request: ScanRequest,
    ) -> Result<Self> {
        let mut items: Vec<_> = request.columns.into_iter().map(Item::Column).collect();
        if items.is_empty() || loader.is_warming {
            items.push(Item::RowCounts);
        }
        let allowance = if request.is_limited { 1 } else { usize::MAX };
        let mut stream = Self {
            buckets: BucketFilter::new(&contents.table, &loader.ranges),
            contents,
            loader: Arc::new(loader),
            io,
            items,
            partitions: request.partitions,
            cancellation: request.cancellation,
            abandoned: Cancellation::default(),
            cursor: Cursor::default(),
            window: VecDeque::new(),
            loading: None,
            window_allowance: allowance,
            member_allowance: allowance,
            parts_skipped: 0,
            next_footer: 0,
        };
        stream.fill_window().inspect_err(|error| stream.doubt_layout(error))?;
        Ok(stream)
    }

    fn fill_window(&mut self) -> Result<()> {
        while self.window.len() < self.window_allowance.min(self.io.threads + 1)
            && self.has_room()
            && let Some(target) = self.next_target()?
        {
            let step = self.begin(target);
            self.window.push_back(step);
        }
        Ok(())
    }

    fn has_room(&self) -> bool {
        let bytes = self.window.iter().map(|step| step.target.bytes).sum::<u64>();
        let is_affordable = |scan: &LoadingScan| {
            let loads = self.window.iter().filter(|step| step.found.is_none());
            loads.map(|step| self.wanted_bytes(&step.target)).sum::<u64>() <= scan.share_bytes()
        };
        (self.window.len() < 2 || bytes < WINDOW_BYTES) && self.loading.as_ref().is_none_or(is_affordable)
    }

    /// The part of a segment's size that the scan reads, if all columns are alike.
    fn wanted_bytes(&self, target: &Target) -> u64 {
        let columns = self.contents.table.columns.len().max(self.items.len());
        let is_columnar = target.selection.group.reading.format.is_columnar();
        if is_columnar { target.bytes / columns as u64 * self.items.len() as u64 } else { target.bytes }
    }

    fn next_target(&mut self) -> Result<Option<Target>> {
        let cursor = &mut self.cursor;
        if cursor.rest.is_some() {
            return Ok(cursor.rest.take());
        }
        while let Some(placed) = self.contents.groups.get(cursor.group) {
            let index = cursor.group;
            let target = |unit, wanted, bytes| {
                Ok(Some(Target {
                    group: index,
                    selection: Selection {
                        group: placed.group.clone(),
                        origins: placed.origins.clone(),
                        unit,
                        wanted,
                    },
                    bytes,
                }))
            };
            if let Some(reader) = &cursor.reader {
                if let Some(unit) = reader.units().get(cursor.unit) {
                    cursor.unit += 1;
                    if self
                        .contents
                        .unit_share
                        .as_ref()
                        .is_some_and(|it| !it.owns_unit(placed, cursor.unit - 1))
                    {
                        continue;
                    }
                    return target(
                        Some(cursor.unit - 1),
                        BooleanBuffer::new_set(unit.part_count()),
                        unit.bytes,
                    );
                }
                *cursor = Cursor { group: index + 1, ..Cursor::default() };
                continue;
            }
            let is_wanted = |file: usize| {
                let partition = placed.partitions[file];
                partition != GONE
                    && self.partitions.as_ref().is_none_or(|mask| mask.value(partition as usize))
            };
            let mut wanted = BooleanBuffer::collect_bool(placed.partitions.len(), is_wanted);
            if let Some(buckets) = &self.buckets {
                let samples = buckets.sample(&placed.group, &wanted, &self.loader, &self.io);
                samples.iter().try_for_each(|sample| Self::wait(sample, &self.cancellation))?;
                let kept = buckets.keep(&placed.group, &wanted);
                self.parts_skipped += (wanted.count_set_bits() - kept.count_set_bits()) as u64;
                wanted = kept;
            }
            let is_ruled_out = |placed: &PlacedGroup| {
                let origins = placed.origins.as_ref().filter(|_| placed.group.is_large());
                origins.is_some_and(|origins| !origins.may_match(&placed.group, 0, &self.loader.ranges))
            };
            let mut wanted_count = wanted.count_set_bits();
            if wanted_count > 0 && is_ruled_out(placed) {
                self.parts_skipped += 1;
                wanted_count = 0;
            }
            if wanted_count > 0 && placed.group.is_large() {
                let ahead = self.window_allowance.min(self.io.threads) * usize::from(self.contents.is_remote);
                let end = self.contents.groups.len().min(index + ahead);
                let coming = self.contents.groups.get(self.next_footer.max(index + 1)..end);
                for later in coming.unwrap_or_default().iter().filter(|later| !is_ruled_out(later)) {
                    super::remote::read_footer_early(later, self.partitions.as_ref(), &self.loader, &self.io);
                }
                self.next_footer = self.next_footer.max(end);
                cursor.reader = Some(self.loader.metadata(&placed.group, 0)?);
                continue;
            }
            cursor.group += 1;
            if wanted_count > 0 {
                return target(
                    None,
                    wanted,
                    placed.group.bytes * wanted_count as u64 / placed.partitions.len() as u64,
                );
            }
        }
        Ok(None)
    }

    fn begin(&mut self, mut target: Target) -> Step {
        let mut found = self.loader.find(&target.selection, &self.items_of(&target));
        if found.is_none()
            && let Some(members) = self.loader.prune_by_log(&target.selection)
        {
            let count = members.count_set_bits();
            self.parts_skipped += (target.selection.wanted.count_set_bits() - count) as u64;
            target.selection.wanted = members.clone();
            found = match count {
                0 => Some(Loaded { members, columns: Vec::new() }),
                _ => self.loader.find(&target.selection, &self.items_of(&target)),
            };
        }
        let wanted = target.selection.wanted.clone();
        if found.is_none()
            && let Some(first_put_off) = wanted.set_indices().nth(self.member_allowance)
        {
            let now = BooleanBuffer::collect_bool(wanted.len(), |member| member < first_put_off);
            let mut rest = target.clone();
            (target.selection.wanted, rest.selection.wanted) = (&wanted & &now, &wanted & &!&now);
            self.cursor.rest = Some(rest);
            found = self.loader.find(&target.selection, &self.items_of(&target));
        }
        self.member_allowance = self.member_allowance.saturating_mul(2);
        let jobs = if found.is_some() { Vec::new() } else { self.spawn_jobs(&target) };
        Step { target, found, jobs }
    }

    /// The scan's items, and last the mask if the segment has one.
    fn items_of(&self, target: &Target) -> Cow<'_, [Item]> {
        let mask = self.contents.groups[target.group].mask();
        mask.map_or(Cow::Borrowed(&self.items), |mask| [&self.items[..], &[Item::Live(mask)]].concat().into())
    }

    fn spawn_jobs(&mut self, target: &Target) -> Vec<Receiver<Result<Loaded>>> {
        self.loading.get_or_insert_with(|| self.io.budget.add_scan());
        let selection = &target.selection;
        let can_split = selection.unit.is_some() && selection.group.reading.format.is_columnar();
        let jobs =
            if can_split { ((target.bytes / BYTES_PER_JOB) as usize).clamp(1, self.io.threads) } else { 1 };
        // Where memory is short, columns are decoded a few at a time, unless each job would fetch whole files.
        let can_open_again = selection.unit.is_some() || !self.contents.is_remote;
        let (bytes, job_bytes) =
            (self.wanted_bytes(target), (self.io.budget.bytes / 4).max(BYTES_PER_JOB / 4));
        let is_divisible = can_open_again && selection.group.reading.format.is_columnar();
        let jobs = if is_divisible { jobs.max(bytes.div_ceil(job_bytes) as usize) } else { jobs };
        let spawn = |items: &[Item]| {
            let (budget, bytes) =
                (self.io.budget.clone(), bytes / self.items.len() as u64 * items.len() as u64);
            let (loader, selection, items) = (self.loader.clone(), selection.clone(), items.to_vec());
            let abandoned = self.abandoned.clone();
            self.io.spawn(move || {
                let _permit = abandoned.check().map(|()| budget.admit(bytes))?;
                abandoned.check().and_then(|()| loader.load(&selection, &items))
            })
        };
        let items = self.items_of(target);
        items.chunks(items.len().div_ceil(jobs)).map(spawn).collect()
    }

    fn wait<T>(job: &Receiver<Result<T>>, cancellation: &Cancellation) -> Result<T> {
        if let Ok(result) = job.try_recv() {
            return result;
        }
        loop {
            match llap_core::waiting(|| job.recv_timeout(CANCELLATION_POLL)) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Timeout) => cancellation.check()?,
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Error::internal("An I/O thread has ended"));
                }
            }
        }
    }

    /// None if the members have no rows.
    fn segment(&self, target: &Target, loaded: &Loaded) -> Option<Segment> {
        let columns: Vec<_> = loaded.columns.iter().map(|entry| &**entry.column()).collect();
        let (first, partitions) = (columns.first()?, &self.contents.groups[target.group].partitions);
        let chunked = || columns.iter().filter(|column| column.chunk.is_some());
        let (mut runs, mut previous_end) = (Vec::<Run>::new(), 0);
        for (start, end) in loaded.members.set_slices() {
            let is_adjacent =
                chunked().all(|column| column.rows(start).start == column.rows(previous_end).start);
            if runs.is_empty() || !is_adjacent {
                let starts = chunked().map(|column| column.rows(start).start).collect();
                runs.push(Run { starts, partitions: Vec::new(), live: None });
            }
            let run = &mut runs.last_mut()?.partitions;
            for member in start..end {
                let partition = partitions[if target.selection.unit.is_some() { 0 } else { member }];
                match (run.last_mut(), first.rows(member).len() as u32) {
                    (_, 0) => {}
                    (Some(last), rows) if last.0 == partition => last.1 += rows,
                    (_, rows) => run.push((partition, rows)),
                }
            }
            previous_end = end;
        }
        runs.retain(|run| !run.partitions.is_empty());
        let mut columns: Vec<_> = chunked().flat_map(|column| column.chunk.clone()).collect();
        if let Some(mask) = self.contents.groups[target.group].mask().and_then(|_| columns.pop()) {
            let live = mask.part(0..mask.len()).to_array();
            for run in &mut runs {
                let rows = run.partitions.iter().map(|(_, rows)| *rows as usize).sum();
                run.live = Some(live.bools().values().slice(run.starts.pop()? as usize, rows));
            }
        }
        (!runs.is_empty()).then_some(Segment { columns, runs })
    }

    /// A cleaner that we were not told of may have taken files that the table's layout still names.
    fn doubt_layout(&self, error: &Error) {
        self.contents.layout.iter().filter(|_| error.code() == Code::Io).for_each(|layout| layout.distrust());
    }
}

impl SegmentStream for Stream {
    fn next(&mut self) -> Result<Option<Segment>> {
        loop {
            self.cancellation.check()?;
            self.fill_window().inspect_err(|error| self.doubt_layout(error))?;
            let Some(Step { target, mut found, jobs }) = self.window.pop_front() else { return Ok(None) };
            for job in &jobs {
                let loaded =
                    Self::wait(job, &self.cancellation).inspect_err(|error| self.doubt_layout(error))?;
                match &mut found {
                    Some(found) => found.join(loaded),
                    None => found = Some(loaded),
                }
            }
            let loaded = found.expect("a step that was not found has a job");
            self.parts_skipped +=
                (target.selection.wanted.count_set_bits() - loaded.members.count_set_bits()) as u64;
            self.window_allowance = self.window_allowance.saturating_add(1);
            if let Some(segment) = self.segment(&target, &loaded) {
                return Ok(Some(segment));
            }
        }
    }

    fn part_given(&self) -> f32 {
        let Some(Step { target: next, .. }) = self.window.front() else { return 1.0 };
        let unit = next.selection.unit.unwrap_or(0);
        let reader = self.cursor.reader.as_ref().filter(|_| self.cursor.group == next.group);
        let planned = || unit + self.window.iter().filter(|step| step.target.group == next.group).count();
        let units = reader.map_or_else(planned, |reader| reader.units().len());
        (next.group as f32 + unit as f32 / units as f32) / self.contents.groups.len() as f32
    }

    fn counters(&self) -> ScanCounters {
        ScanCounters { parts_skipped: self.parts_skipped, ..self.loader.counters() }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.abandoned.cancel();
    }
}
