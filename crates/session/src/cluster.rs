//! Hands the stages of a query to a cluster, if there is one and the query is worth it.

use std::sync::Arc;

use llap_core::{Code, Error, Result, Table, TableName};
use llap_exec::QueryContext;
use llap_optimizer::Statistics;
use llap_plan::Query;
use llap_stages::{Cluster, Job, Limits, Members, Simulation, Worker};

use crate::Engine;
use crate::context::Context;
use crate::query::{Estimates, Sources};
use crate::settings::{Setting, Settings, keys};
use crate::statements::write::{Destination, delegated};

/// A query that is to run as stages.
pub struct Staged {
    pub job: Arc<Job>,
    pub is_short_lived: bool,
    pub cluster: Arc<dyn Cluster>,
}

impl Engine {
    /// Makes it a coordinator. Only the first call counts.
    pub fn coordinate(&self, cluster: Arc<dyn Cluster>) {
        self.cluster.get_or_init(|| cluster);
    }

    /// Gives a coordinator the executors for work that is not to run on its daemons.
    pub fn offload_to(&self, executors: Arc<dyn Cluster>) {
        self.short_lived.get_or_init(|| executors);
    }

    /// Runs other coordinators' tasks with this engine's executors, memory and cache.
    pub fn worker(&self) -> Arc<Worker> {
        let (storage, scheduler) = (self.storage.clone(), self.scheduler.clone());
        let (memory, objects) = (self.query_memory.clone(), self.objects.clone());
        let new =
            || Arc::new(Worker::new(storage.clone(), scheduler, memory, objects, delegated::writer(storage)));
        self.worker.get_or_init(new).clone()
    }

    /// Frees all that is held for a table that is gone, here and on the daemons.
    pub(crate) fn forget_table(&self, table_id: u64) {
        self.storage.name_of(table_id).inspect(|name| self.tell_daemons_of_departure(name));
        self.storage.forget(table_id);
    }

    pub(crate) fn tell_daemons_of_departure(&self, name: &TableName) {
        let others = self.services.get().into_iter().flat_map(|services| services.daemons.values());
        for daemons in self.cluster.get().into_iter().chain(others) {
            daemons.forget(&llap_storage::Departure::new(name.clone()));
        }
    }

    /// The value that the daemon started with, or the default.
    pub fn cluster_setting(&self, key: &str) -> Option<String> {
        self.settings.lookup(key).filter(|value| !value.is_empty())
    }

    /// How long a member may be silent before it counts as lost.
    pub fn member_timeout(&self) -> Option<std::time::Duration> {
        self.settings.duration(keys::MEMBER_TIMEOUT)
    }

    /// Emptied at each start.
    pub fn shuffle_directory(&self) -> std::path::PathBuf {
        self.directory.root().join("shuffle")
    }

    pub(crate) fn simulate_cluster(&self) {
        if let Some(daemons @ 1..) = self.settings.number(keys::SIMULATED_DAEMONS) {
            self.coordinate(Arc::new(Simulation { worker: self.worker(), daemons: daemons as u32 }));
        }
    }
}

impl Sources {
    /// Runs the query's stages, and gives what is left to run in `execution`: all of it, if it has none.
    pub fn distribute(&self, context: &Context, query: Query, execution: &mut QueryContext) -> Result<Query> {
        let Some(staged) = self.stage(context, &query, execution)? else { return Ok(query) };
        Ok(staged.run(context, execution)?.unwrap_or(query))
    }

    pub fn stage(
        &self,
        context: &Context,
        query: &Query,
        execution: &QueryContext,
    ) -> Result<Option<Staged>> {
        self.stage_for(context, query, execution, None)
    }

    /// With a `destination`, the stages may write the rows too.
    pub fn stage_for(
        &self,
        context: &Context,
        query: &Query,
        execution: &QueryContext,
        destination: Option<&Destination>,
    ) -> Result<Option<Staged>> {
        let Some(daemons) = context.engine().daemons_for(&context.settings) else { return Ok(None) };
        let (settings, short_lived) = (&context.settings, context.engine().executors_for(&context.settings));
        if settings.is(keys::EXECUTION_MODE, "only") && daemons.members().slots.is_empty() {
            return without_daemons(context);
        }
        let statistics = |table: &Arc<Table>| Estimates(context, self).table(table).ok();
        let plan = |cluster: &Arc<dyn Cluster>, can_write: &dyn Fn(&Members) -> bool| {
            let members = cluster.members();
            let file_keys = destination.and_then(|it| it.file_keys(context, query, can_write(&members)));
            Job::plan(query, execution, &self.0, members, &limits(settings, file_keys), &statistics)
        };
        let is_here = |members: &Members| members.share_local_files;
        let staged = |job: Job, cluster: &Arc<dyn Cluster>, is_short_lived| {
            Some(Staged { job: Arc::new(job), cluster: cluster.clone(), is_short_lived })
        };
        let mode = |name| settings.is(keys::EXECUTION_MODE, name);
        let exceeds = |bytes: u64, most| settings.number(most).is_some_and(|most| bytes > most as u64);
        let is_heavy = |job: &Job| {
            exceeds(job.input_bytes(), keys::MOST_AUTO_BYTES)
                || exceeds(job.output_bytes(), keys::MOST_AUTO_OUTPUT)
        };
        match short_lived {
            None if mode("none") => return Ok(None),
            Some(executors) if mode("none") || mode("auto") => {
                let job = plan(executors, &is_here)?.filter(|job| mode("none") || is_heavy(job));
                if job.is_some() || mode("none") {
                    return Ok(job.and_then(|job| staged(job, executors, true)));
                }
            }
            Some(executors) if mode("map") => {
                let job = plan(daemons, &|members| is_here(members) && is_here(&executors.members()))?;
                return Ok(job.and_then(|mut job| {
                    match job.keep_only_scans_on(daemons, executors.members()) {
                        true => staged(job, executors, true),
                        false => staged(job, daemons, false),
                    }
                }));
            }
            _ => {}
        }
        Ok(plan(daemons, &is_here)?.and_then(|job| staged(job, daemons, false)))
    }
}

fn limits(settings: &Settings, file_keys: Option<Vec<usize>>) -> Limits {
    let bytes = |setting: &Setting| settings.number(setting).unwrap_or(0) as u64;
    let most_files = settings.number(keys::LOCAL_FILES).unwrap_or(usize::MAX);
    let is_by_size = settings.flag(keys::REDUCERS_BY_SIZE);
    let factor = |setting| if is_by_size { settings.fraction(setting) } else { 1.0 };
    Limits {
        in_place: settings.flag(keys::LOCAL_MODE).then(|| (bytes(keys::LOCAL_BYTES), most_files)),
        broadcast_bytes: bytes(keys::BROADCAST_BYTES),
        reducer_bytes: if is_by_size { bytes(keys::REDUCER_BYTES) } else { 0 },
        reducers: settings.number(keys::MOST_REDUCERS).and_then(|it| it.try_into().ok()).unwrap_or(u32::MAX),
        most_factor: factor(keys::MOST_PARTITION_FACTOR),
        least_factor: factor(keys::LEAST_PARTITION_FACTOR),
        filters_stages: settings.flag(keys::STAGE_FILTERS),
        file_keys,
    }
}

impl Staged {
    /// `None` if the whole query must run in place after all.
    pub fn run(&self, context: &Context, execution: &mut QueryContext) -> Result<Option<Query>> {
        context.activity.follow_stages(&self.job.tally);
        self.job
            .run(&*self.cluster, execution)?
            .map_or_else(|| without_daemons(context), |rest| Ok(Some(rest)))
    }
}

fn without_daemons<T>(context: &Context) -> Result<Option<T>> {
    if !context.settings.is(keys::EXECUTION_MODE, "only") {
        return Ok(None);
    }
    let hint = "Under hive.llap.execution.mode=all, the coordinator would run the query itself".to_owned();
    Err(Error::new(Code::Busy, "No daemon of the cluster is running").with_hint(hint))
}
