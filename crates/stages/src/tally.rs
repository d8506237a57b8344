//! What a job's tasks have done so far. It outlives the job, and holds none of its snapshots.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use llap_core::Result;
use llap_exec::Measures;
use llap_plan::Query;
use parking_lot::Mutex;

use crate::Stage;
use crate::stage::{Source, Sources};

pub struct Tally {
    pub stages: Vec<StageTally>,
    /// The stage that each exchange of the coordinator's query reads, by the `Table::id` of its scan.
    pub exchanges: BTreeMap<u64, usize>,
}

pub struct StageTally {
    pub tasks: u32,
    /// As [`Tally::exchanges`].
    pub exchanges: BTreeMap<u64, usize>,
    query: Arc<[u8]>,
    /// The last launch of each task, by its number.
    launches: Mutex<BTreeMap<u32, Launch>>,
}

#[derive(Clone)]
pub struct Launch {
    pub began: Instant,
    /// With what each operator did, in the order of [`llap_exec::Profile::measures`].
    pub end: Option<(Instant, Vec<Measures>)>,
}

impl Tally {
    pub(crate) fn new(stages: &[(Stage, Query)], serialized: &[Arc<[u8]>], rest: &Sources) -> Arc<Self> {
        let tally = |((stage, _), query): (&(Stage, Query), &Arc<[u8]>)| StageTally {
            tasks: stage.tasks,
            exchanges: exchanges(&stage.sources),
            query: query.clone(),
            launches: Mutex::default(),
        };
        Arc::new(Self {
            stages: stages.iter().zip(serialized).map(tally).collect(),
            exchanges: exchanges(rest),
        })
    }

    pub fn begin_task(&self, stage: usize, number: u32) {
        self.stages[stage].launches.lock().insert(number, Launch { began: Instant::now(), end: None });
    }

    pub fn end_task(&self, stage: usize, number: u32, measures: Vec<Measures>) {
        if let Some(launch) = self.stages[stage].launches.lock().get_mut(&number) {
            launch.end = Some((Instant::now(), measures));
        }
    }
}

impl StageTally {
    /// The caller's stack must have [`llap_exec::STACK_BYTES`].
    pub fn query(&self) -> Result<Query> {
        Query::from_bytes(&self.query)
    }

    pub fn launches(&self) -> Vec<Launch> {
        self.launches.lock().values().cloned().collect()
    }
}

fn exchanges(sources: &Sources) -> BTreeMap<u64, usize> {
    let stage = |source: &Source| if let Source::Exchange(input) = source { Some(input.stage) } else { None };
    sources.iter().filter_map(|(id, source)| Some((*id, stage(source)?))).collect()
}
