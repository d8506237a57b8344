//! A cluster inside one process, which lets the SQL suite check every kind of plan as stages.
//!
//! Its tasks run in turn. They divide a table by rows, since a test's table is a single split.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::{BooleanBuffer, Buffer};
use llap_core::{Cancellation, Error, Result};
use llap_vector::{ScanCounters, ScanRequest, Segment, SegmentStream, TableSource};
use parking_lot::Mutex;

use crate::stage::Source;
use crate::{Cluster, Feed, Finished, Input, Job, Members, Parcel, Worker};

pub struct Simulation {
    pub worker: Arc<Worker>,
    pub daemons: u32,
}

impl Cluster for Simulation {
    fn members(&self) -> Members {
        Members { slots: (0..self.daemons).collect(), share_local_files: true }
    }

    fn run(&self, job: &Arc<Job>, cancellation: &Cancellation) -> Result<Option<Finished>> {
        let (mut outputs, mut scan) = (Vec::<Vec<Sent>>::new(), ScanCounters::default());
        for (index, stage) in job.stages().enumerate() {
            let output = Mutex::new(Vec::new());
            let rows_of = |stage: usize| outputs[stage].iter().map(|sent| sent.rows).sum();
            let busy_tasks = job.busy_tasks(index, rows_of);
            for number in 0..busy_tasks {
                let manifests: Vec<_> = stage.sources.values().filter_map(|source| source.table()).collect();
                let task = job.task(index, number, &manifests, true)?;
                let opened = self.worker.open_shares(&task, None)?;
                let mut opened =
                    opened.map_err(|_| Error::internal("Internal error: a manifest was lost"))?;
                for (id, table) in &mut opened.0 {
                    if let Source::Share(_) = stage.sources[id] {
                        *table =
                            Arc::new(EveryNth { table: table.clone(), step: self.daemons, first: number });
                    }
                }
                let send = |partition, Parcel { bytes, rows }| {
                    output.lock().push(Sent { partition, rows: rows as u64, bytes: Buffer::from_vec(bytes) });
                    Ok(())
                };
                let feed = |input| feed(&outputs, input, number, busy_tasks);
                job.tally.begin_task(index, number);
                let (counters, measures) = self.worker.run(&task, opened, &feed, cancellation, &send)?;
                job.tally.end_task(index, number, measures);
                scan += counters;
            }
            outputs.push(output.into_inner());
        }
        let feeds = job
            .results()
            .into_iter()
            .map(|stage| (stage, feed(&outputs, Input { stage, is_whole: true }, 0, 1)));
        Ok(Some(Finished { feeds: feeds.collect(), scan }))
    }

    fn forget(&self, table: &llap_storage::Departure) {
        self.worker.forget(table);
    }
}

struct Sent {
    partition: u32,
    rows: u64,
    bytes: Buffer,
}

fn feed(outputs: &[Vec<Sent>], input: Input, task: u32, busy_tasks: u32) -> Feed {
    let own = outputs[input.stage].iter().filter(|sent| input.reads(task, busy_tasks, sent.partition));
    let parcels: Vec<_> = own.map(|sent| sent.bytes.clone()).collect();
    Arc::new(move || Box::new(parcels.clone().into_iter().map(Ok)))
}

/// Every n-th row of each partition.
#[derive(Clone)]
struct EveryNth {
    table: Arc<dyn TableSource>,
    step: u32,
    first: u32,
}

struct Stream {
    share: EveryNth,
    segments: Box<dyn SegmentStream>,
    /// For each partition, the number of its next row.
    next_rows: Vec<u32>,
}

impl TableSource for EveryNth {
    fn partition_count(&self) -> usize {
        self.table.partition_count()
    }

    fn partition_values(&self) -> &[ArrayRef] {
        self.table.partition_values()
    }

    fn scan(&self, request: ScanRequest) -> Result<Box<dyn SegmentStream>> {
        // Tasks have different join filters, and must still number the rows alike.
        let segments = self.table.scan(ScanRequest { ranges: Vec::new(), ..request })?;
        Ok(Box::new(Stream {
            share: self.clone(),
            segments,
            next_rows: (0..).take(self.partition_count()).collect(),
        }))
    }
}

impl SegmentStream for Stream {
    fn next(&mut self) -> Result<Option<Segment>> {
        let mut segment = self.segments.next()?;
        for run in segment.iter_mut().flat_map(|segment| &mut segment.runs) {
            let mut is_own = Vec::new();
            for &(partition, rows) in &run.partitions {
                let next = &mut self.next_rows[partition as usize];
                is_own.extend((*next..*next + rows).map(|row| row % self.share.step == self.share.first));
                *next += rows;
            }
            let is_own = BooleanBuffer::from(is_own);
            run.live = Some(run.live.as_ref().map_or(is_own.clone(), |live| live & &is_own));
        }
        Ok(segment)
    }

    fn counters(&self) -> ScanCounters {
        self.segments.counters()
    }
}
