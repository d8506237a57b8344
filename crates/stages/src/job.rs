//! A query as the coordinator hands it to a cluster: its stages, and one snapshot of each table.

pub(crate) mod parts;

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use arrow_buffer::BooleanBuffer;
use llap_core::text::zone;
use llap_core::{Cancellation, Result, Table, TableStatistics};
use llap_exec::{Codegen, QueryContext, Standing};
use llap_plan::{Node, Op, Plan, Query, Scan, walk};
use llap_storage::{Departure, Export, Reference, Snapshot, fingerprint};
use llap_vector::ScanCounters;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::exchange::{self, Exchange};
use crate::stage::{self, Source, Sources, Stages};
use crate::{Feed, Stage, planner};

/// Functions whose state is on the coordinator.
const FUNCTIONS_IN_PLACE: [&str; 1] = ["surrogate_key"];

/// Runs jobs on daemons. Many queries call it at once.
pub trait Cluster: Any + Send + Sync {
    fn members(&self) -> Members;

    /// `None` if its daemons cannot serve clients themselves.
    fn courier(self: Arc<Self>) -> Option<Arc<dyn crate::Courier>> {
        None
    }

    /// Asks each daemon for its readings, and waits only briefly.
    fn reports(&self, _has_holdings: bool) -> Vec<crate::Report> {
        Vec::new()
    }

    /// Runs every stage, and blocks until the coordinator holds all the rows that it is to read. So no
    /// row reaches a client or a file while a task may yet run again. `None` if no daemon is left.
    fn run(&self, job: &Arc<Job>, cancellation: &Cancellation) -> Result<Option<Finished>>;

    /// Has the daemons free what they hold of a table, soon. Those without a cache need not be told.
    fn forget(&self, _table: &Departure) {}
}

pub struct Members {
    /// Of the daemons that take tasks, ascending.
    pub slots: Vec<u32>,
    /// Whether they all see the coordinator's file system.
    pub share_local_files: bool,
}

pub struct Finished {
    /// By the stages of [`Job::results`].
    pub feeds: HashMap<usize, Feed>,
    pub scan: ScanCounters,
}

pub type Statistics<'a> = dyn Fn(&Arc<Table>) -> Option<Arc<TableStatistics>> + 'a;

#[derive(Default)]
pub struct Limits {
    /// A query that reads no more bytes and no more files than this runs in place.
    pub in_place: Option<(u64, usize)>,
    /// Up to this size, every daemon reads a table or gets a join's input whole.
    pub broadcast_bytes: u64,
    pub reducer_bytes: u64,
    pub reducers: u32,
    /// An exchange is planned for `most_factor` times its estimated size. Once its true size is known it
    /// gets fewer tasks, down to those for `least_factor` times the estimate.
    pub most_factor: f64,
    pub least_factor: f64,
    /// Whether a join filters the scans of earlier stages.
    pub filters_stages: bool,
    /// Present if daemons may write the rows: the output columns by which all rows of a file must
    /// come together, in the query's order.
    pub file_keys: Option<Vec<usize>>,
}

impl Limits {
    pub(crate) fn tasks_for(&self, bytes: f64) -> u32 {
        tasks_for(bytes, self.reducer_bytes).min(self.reducers).max(1)
    }
}

fn tasks_for(bytes: f64, bytes_each: u64) -> u32 {
    (bytes / bytes_each.max(1) as f64).ceil() as u32
}

/// The part of a job that stays on the daemons while other executors run the rest.
pub struct Scanning {
    pub daemons: Arc<dyn Cluster>,
    /// By stage: those that read shares of tables, and all that these wait for.
    stages: Vec<bool>,
    /// Of the other executors.
    slots: Vec<u32>,
}

pub struct Job {
    /// Whoever runs a task records it here.
    pub tally: Arc<crate::Tally>,
    stages: Vec<(Stage, Query)>,
    /// Each stage's query. Bytes can pass through threads whose stacks are too small for a deep plan.
    serialized: Vec<Arc<[u8]>>,
    rest: Query,
    rest_sources: Sources,
    slots: Vec<u32>,
    tables: HashMap<u64, Export>,
    resources: std::collections::BTreeSet<llap_workers::resources::Digest>,
    input_bytes: u64,
    output_bytes: u64,
    reducer_bytes: u64,
    scanning: Option<Scanning>,
    destination: OnceLock<Arc<[u8]>>,
    settings: Settings,
}

/// All that a daemon needs to run one part of a stage, but the rows of earlier stages.
#[derive(Serialize, Deserialize)]
pub struct Task {
    pub stage: Stage,
    pub number: u32,
    pub(crate) query: Arc<[u8]>,
    /// Present in a stage that writes.
    pub(crate) destination: Option<Arc<[u8]>>,
    pub(crate) slots: Vec<u32>,
    pub(crate) tables: HashMap<u64, Reference>,
    pub(crate) resources: Vec<crate::resources::Parcel>,
    pub(crate) settings: Settings,
}

/// What a task keeps of its statement's context.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Settings {
    pub user: String,
    pub database: String,
    pub zone: String,
    pub now: i128,
    pub strict_type_safety: bool,
    pub strict_timestamp_conversion: bool,
    pub is_fused: bool,
    pub codegen: Codegen,
    pub uses_statistics: bool,
    pub shares_objects: bool,
    pub standing: Option<Standing>,
    pub query_id: Option<Arc<str>>,
}

impl Job {
    /// `None` if the query should run in place. `snapshots` are those of `context`.
    pub fn plan(
        query: &Query,
        context: &QueryContext,
        snapshots: &HashMap<u64, Arc<Snapshot>>,
        members: Members,
        limits: &Limits,
        statistics: &Statistics,
    ) -> Result<Option<Self>> {
        let (mut scans, mut needs_coordinator) = (Vec::new(), false);
        for plan in query.shared.iter().chain([&query.root]) {
            walk::nodes(plan, &mut |plan| {
                scans.extend(if let Node::Scan(scan) = &plan.node { Some(scan) } else { None });
                needs_coordinator |= calls_function_in_place(plan);
            });
        }
        let own_zone = &context.environment.zone;
        let has_zone_name = own_zone.iana_name().is_some() || own_zone.to_fixed_offset().is_ok();
        let has_snapshots = scans.iter().all(|scan| snapshots.contains_key(&scan.table.id));
        if needs_coordinator || !has_zone_name || !has_snapshots || members.slots.is_empty() {
            return Ok(None);
        }

        let pruned = scans.iter().map(|scan| llap_exec::partitions_read(scan, context));
        let pruned = pruned.collect::<Result<Vec<_>>>()?;
        let tables = export(&scans, &pruned, snapshots)?;
        if !members.share_local_files && tables.values().any(Export::has_local_files) {
            return Ok(None);
        }
        // Scans are known by their addresses.
        let sizes = scans
            .iter()
            .zip(&pruned)
            .map(|(scan, wanted)| (std::ptr::from_ref(*scan), tables[&scan.table.id].size(wanted.as_ref())));
        let sizes: HashMap<_, _> = sizes.collect();
        let (bytes, files) = sizes.values().fold((0, 0), |total, size| (total.0 + size.0, total.1 + size.1));
        if limits.in_place.is_some_and(|most| bytes <= most.0 && files <= most.1) {
            return Ok(None);
        }

        let bytes_of = |scan: &Scan| sizes[&std::ptr::from_ref(scan)].0;
        let facts = planner::Facts { bytes_of: &bytes_of, statistics };
        let stages = planner::plan(query, limits, members.slots.len() as u32, &facts)?;
        let Some(Stages { stages, rest, rest_sources, most_bytes }) = stages else { return Ok(None) };
        let serialized: Vec<_> =
            stages.iter().map(|(_, query)| Ok(query.to_bytes()?.into())).collect::<Result<_>>()?;
        let settings = Settings::of(context);
        Ok(Some(Self {
            tally: crate::Tally::new(&stages, &serialized, &rest_sources),
            stages,
            serialized,
            rest,
            rest_sources,
            slots: members.slots,
            resources: crate::resources::needed(query, tables.values()),
            tables,
            input_bytes: bytes,
            output_bytes: most_bytes,
            reducer_bytes: limits.reducer_bytes,
            scanning: None,
            destination: OnceLock::new(),
            settings,
        }))
    }

    /// Leaves only its scans to the `daemons` that it was planned for, and is then to be run by the cluster
    /// of `executors`. False, and no change, if that would give those nothing.
    pub fn keep_only_scans_on(&mut self, daemons: &Arc<dyn Cluster>, executors: Members) -> bool {
        let mut stages = vec![false; self.stages.len()];
        for (index, (stage, _)) in self.stages.iter().enumerate().rev() {
            stages[index] |= stage.sources.values().any(|source| matches!(source, Source::Share(_)));
            if stages[index] {
                stage.inputs().for_each(|input| stages[input.stage] = true);
            }
        }
        let can_read = executors.share_local_files || !self.tables.values().any(Export::has_local_files);
        if can_read && stages.contains(&false) && !executors.slots.is_empty() {
            self.scanning = Some(Scanning { daemons: daemons.clone(), stages, slots: executors.slots });
        }
        self.scanning.is_some()
    }

    pub fn scanning(&self) -> Option<&Scanning> {
        self.scanning.as_ref()
    }

    /// Whether the stage runs on the daemons of [`Job::scanning`].
    pub fn is_kept_on_daemons(&self, stage: usize) -> bool {
        self.scanning.as_ref().is_some_and(|scanning| scanning.stages[stage])
    }

    /// Whether its last stage writes the rows. Then it needs a destination, and leaves only receipts.
    pub fn writes(&self) -> bool {
        self.stages().any(|stage| stage.writes)
    }

    /// `destination` is for the [`crate::Writer`] of each daemon.
    pub fn write_to(&self, destination: Vec<u8>) {
        self.destination.get_or_init(|| destination.into());
    }

    /// Runs the stages, and gives the query that finishes their work in `context`.
    pub fn run(self: &Arc<Self>, cluster: &dyn Cluster, context: &mut QueryContext) -> Result<Option<Query>> {
        let Some(Finished { feeds, scan }) = cluster.run(self, &context.cancellation)? else {
            return Ok(None);
        };
        let counters = Arc::new(Mutex::new(scan));
        for (id, source) in &self.rest_sources {
            if let Source::Exchange(input) = source {
                let exchange = Exchange { feed: feeds[&input.stage].clone(), counters: counters.clone() };
                context.tables.insert(*id, Arc::new(exchange));
            }
        }
        Ok(Some(self.rest.clone()))
    }

    /// Each reads only earlier ones.
    pub fn stages(&self) -> impl ExactSizeIterator<Item = &Stage> {
        self.stages.iter().map(|(stage, _)| stage)
    }

    /// The size of the files that its scans read, as far as is known before it runs.
    pub fn input_bytes(&self) -> u64 {
        self.input_bytes
    }

    /// The estimated size of the rows that its largest stage gives.
    pub fn output_bytes(&self) -> u64 {
        self.output_bytes
    }

    pub fn stage(&self, index: usize) -> &Stage {
        &self.stages[index].0
    }

    /// The stages that the coordinator reads, each once.
    pub fn results(&self) -> Vec<usize> {
        let mut stages: Vec<_> = stage::inputs(&self.rest_sources).map(|input| input.stage).collect();
        stages.sort_unstable();
        stages.dedup();
        stages
    }

    /// The slot whose daemon should run a task. Any other can, without the help of its cache.
    pub fn slot_of(&self, stage: usize, task: u32) -> u32 {
        let elsewhere = self.scanning.as_ref().filter(|scanning| !scanning.stages[stage]);
        let slots = elsewhere.map_or(&self.slots, |scanning| &scanning.slots);
        // Or the first daemons would have the small stages of all queries.
        let is_anywhere =
            self.stage(stage).least_tasks.is_some() && (self.stage(stage).tasks as usize) < slots.len();
        let first = if is_anywhere { fingerprint(&self.serialized[stage]) as u32 as usize } else { 0 };
        slots[(first + task as usize) % slots.len()]
    }

    /// How many tasks of a stage share its input, once `rows_of` each earlier stage are known. The others
    /// have nothing to do. It depends on nothing else, so every retry comes to the same number.
    pub fn busy_tasks(&self, stage: usize, rows_of: impl Fn(usize) -> u64) -> u32 {
        let stage = self.stage(stage);
        let Some(least) = stage.least_tasks.filter(|least| *least < stage.tasks) else { return stage.tasks };
        let bytes = |input: crate::Input| {
            rows_of(input.stage) as f64 * exchange::row_bytes(&self.stage(input.stage).types)
        };
        let bytes = stage.inputs().filter(|input| !input.is_whole).map(bytes).sum();
        tasks_for(bytes, self.reducer_bytes).clamp(least, stage.tasks)
    }

    /// `manifests` are the tables that the daemon has asked for. A retry may follow a commit that
    /// moved files, so it is told of those.
    pub fn task(&self, stage: usize, number: u32, manifests: &[u64], is_retry: bool) -> Result<Task> {
        let tables = self.stage(stage).sources.values().filter_map(|source| source.table());
        let tables =
            tables.map(|id| Ok((id, self.tables[&id].reference(manifests.contains(&id), is_retry)?)));
        Ok(Task {
            stage: self.stage(stage).clone(),
            number,
            query: self.serialized[stage].clone(),
            destination: self.destination.get().filter(|_| self.stage(stage).writes).cloned(),
            slots: self.slots.clone(),
            tables: tables.collect::<Result<_>>()?,
            resources: crate::resources::pack(&self.resources, manifests)?,
            settings: self.settings.clone(),
        })
    }

    /// For `EXPLAIN`.
    pub fn rest(&self) -> &Query {
        &self.rest
    }

    /// Each stage's title and query, for `EXPLAIN`.
    pub fn described(&self) -> impl Iterator<Item = (String, &Query)> {
        self.stages.iter().enumerate().map(|(index, (stage, query))| {
            let place = if self.is_kept_on_daemons(index) { ", on the daemons" } else { "" };
            (stage.title(index) + place, query)
        })
    }
}

fn calls_function_in_place(plan: &Plan) -> bool {
    let mut calls = false;
    walk::expressions(&plan.node, &mut |expr| {
        expr.walk(&mut |part| {
            calls |= matches!(&part.op, Op::Call(name) if FUNCTIONS_IN_PLACE.contains(&&**name))
        });
    });
    calls
}

/// Lists, of each table, the partitions that any of its scans reads.
fn export(
    scans: &[&Scan],
    pruned: &[Option<BooleanBuffer>],
    snapshots: &HashMap<u64, Arc<Snapshot>>,
) -> Result<HashMap<u64, Export>> {
    let mut wanted = HashMap::<u64, Option<BooleanBuffer>>::new();
    for (scan, own) in scans.iter().zip(pruned) {
        let all = wanted.entry(scan.table.id).or_insert_with(|| own.clone());
        *all = all.as_ref().zip(own.as_ref()).map(|(all, own)| all | own);
    }
    wanted.into_iter().map(|(id, wanted)| Ok((id, snapshots[&id].export(wanted.as_ref())?))).collect()
}

impl Settings {
    fn of(context: &QueryContext) -> Self {
        let environment = &context.environment;
        Self {
            user: context.user.clone(),
            database: environment.database.clone(),
            zone: zone::name(&environment.zone),
            now: environment.now,
            strict_type_safety: environment.strict_type_safety,
            strict_timestamp_conversion: environment.strict_timestamp_conversion,
            is_fused: context.is_fused,
            codegen: context.codegen,
            uses_statistics: context.uses_statistics,
            shares_objects: context.objects.is_some(),
            standing: llap_exec::standing(),
            query_id: llap_exec::QueryId::current(),
        }
    }
}
