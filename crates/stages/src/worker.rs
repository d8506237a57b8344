//! Runs tasks with a daemon's executors, memory and cache.

use std::collections::HashMap;
use std::sync::Arc;

use llap_core::array::Rows;
use llap_core::text::zone;
use llap_core::{Cancellation, Code, DataType, Error, Result, Value};
use llap_exec::{Allotment, MemoryPool, ObjectCache, Profile, QueryContext, Scheduler, Standing};
use llap_functions::Environment;
use llap_plan::Query;
use llap_storage::{Departure, Mirrors, Share, Storage};
use llap_vector::{Batch, ScanCounters, TableSource, Vector};
use parking_lot::Mutex;

use crate::deal::{Dealer, Partitions};
use crate::exchange::Exchange;
use crate::job::Settings;
use crate::stage::Source;
use crate::{Feed, Input, Parcel, Task};

/// Beyond this many, the pools that have no task are forgotten.
const MOST_POOLS: usize = 256;

/// Runs the query of a task that writes. It takes the job's destination and the task's number, and gives
/// a receipt for the coordinator.
pub type Writer = Box<dyn Fn(&[u8], u32, &Query, &QueryContext) -> Result<(Vec<u8>, Profile)> + Send + Sync>;

pub struct Worker {
    pub meter: crate::Meter,
    writer: Writer,
    mirrors: Mirrors,
    scheduler: Arc<Scheduler>,
    memory: Arc<MemoryPool>,
    objects: Arc<ObjectCache>,
    /// A twin of each coordinator's pool, so that pools have the same shares on every daemon.
    pools: Mutex<HashMap<Option<Standing>, Arc<Allotment>>>,
}

/// A task's tables, by the ids of its scans.
pub struct Opened(pub(crate) HashMap<u64, Arc<dyn TableSource>>);

impl Worker {
    pub fn new(
        storage: Arc<Storage>,
        scheduler: Arc<Scheduler>,
        memory: Arc<MemoryPool>,
        objects: Arc<ObjectCache>,
        writer: Writer,
    ) -> Self {
        let meter = crate::Meter::new(&storage, &scheduler, &memory);
        Self {
            meter,
            writer,
            mirrors: Mirrors::new(storage),
            scheduler,
            memory,
            objects,
            pools: Mutex::default(),
        }
    }

    pub fn forget(&self, table: &Departure) {
        self.mirrors.forget(table);
    }

    /// `Err` inside holds the tables whose manifests the task must bring.
    pub fn open(&self, task: &Task) -> Result<Result<Opened, Vec<u64>>> {
        self.open_shares(
            task,
            Some(Share { slots: task.slots.clone(), slot: task.slots[task.number as usize] }),
        )
    }

    pub(crate) fn open_shares(&self, task: &Task, share: Option<Share>) -> Result<Result<Opened, Vec<u64>>> {
        let (mut tables, mut missing) = (HashMap::new(), crate::resources::unpack(&task.resources)?);
        for (id, source) in &task.stage.sources {
            let Some(table) = source.table() else { continue };
            let share = share.as_ref().filter(|_| matches!(source, Source::Share(_)));
            match self.mirrors.open(
                &task.tables[&table],
                share,
                (task.settings.now / 1_000_000_000) as i64,
            )? {
                Some(opened) => drop(tables.insert(*id, opened)),
                None => missing.push(table),
            }
        }
        Ok(if missing.is_empty() { Ok(Opened(tables)) } else { Err(missing) })
    }

    /// Gives `send` the rows of each partition, from several threads. The caller's stack must have
    /// [`llap_exec::STACK_BYTES`].
    pub fn run(
        &self,
        task: &Task,
        Opened(mut tables): Opened,
        feed: &dyn Fn(Input) -> Feed,
        cancellation: &Cancellation,
        send: &(dyn Fn(u32, Parcel) -> Result<()> + Sync),
    ) -> Result<(ScanCounters, Vec<llap_exec::Measures>)> {
        let stage = &task.stage;
        for (id, source) in &stage.sources {
            if let Source::Exchange(input) = source {
                tables.insert(*id, Arc::new(Exchange { feed: feed(*input), counters: Arc::default() }));
            }
        }
        self.execute(task, Opened(tables), cancellation, |query, context| {
            let to =
                stage.hashed_into.map_or(Partitions::Only(task.number), |count| Partitions::Hashed { count });
            let keys = query.output.iter().skip(stage.types.len()).filter(|_| stage.hashed_into.is_some());
            let types = stage.types.iter().chain(keys.map(|key| &key.data_type));
            let expected_rows = query.root.estimated_rows as u32 / stage.tasks;
            let dealer = Dealer::new(types, stage.types.len(), to, expected_rows as usize, send);
            let profile = match &task.destination {
                Some(destination) => {
                    let (receipt, profile) = (self.writer)(destination, task.number, query, context)?;
                    let receipt = Vector::constant(&Value::Bytes(receipt.into()), &DataType::Binary, 1);
                    dealer.add(Batch { columns: vec![receipt], len: 1 }).map(|()| profile)?
                }
                // A lone task may have sorted its rows.
                None => llap_exec::execute_encoded(query, context, stage.tasks == 1, &|it| dealer.add(it))?,
            };
            dealer.flush().map(|()| profile)
        })
    }

    /// Gives the rows of a task that reads no other stage, on the caller's thread. While `consume` blocks,
    /// no worker is held. The caller's stack must have [`llap_exec::STACK_BYTES`].
    pub fn stream(
        &self,
        task: &Task,
        tables: Opened,
        cancellation: &Cancellation,
        consume: &mut dyn FnMut(Rows) -> Result<()>,
    ) -> Result<ScanCounters> {
        let done = self.execute(task, tables, cancellation, |query, context| {
            llap_exec::execute(query, context, consume)
        });
        done.map(|(counters, _)| counters)
    }

    fn execute(
        &self,
        task: &Task,
        Opened(tables): Opened,
        cancellation: &Cancellation,
        work: impl FnOnce(&Query, &QueryContext) -> Result<Profile>,
    ) -> Result<(ScanCounters, Vec<llap_exec::Measures>)> {
        let settings = &task.settings;
        let _query_id = llap_exec::QueryId::enter(settings.query_id.clone());
        let context = QueryContext {
            profile: None,
            user: settings.user.clone(),
            cancellation: cancellation.clone(),
            memory: self.memory.clone(),
            objects: settings.shares_objects.then(|| self.objects.clone()),
            scheduler: self.scheduler.clone(),
            environment: Arc::new(environment(settings)?),
            is_fused: settings.is_fused,
            codegen: settings.codegen,
            uses_statistics: settings.uses_statistics,
            tables,
        };
        let query = Query::from_bytes(&task.query)?;
        let share = llap_exec::Share::new(self.pool(settings.standing), cancellation.clone());
        let execute = || work(&query, &context);
        let profile = self.meter.count(|| self.scheduler.take_turns(&share, execute));
        let profile = profile.inspect_err(|error| log::info!("A task failed: {:?}", error.code()))?;
        log::debug!("A task finished");
        Ok((profile.scan_counters(), profile.measures(&query)))
    }

    fn pool(&self, standing: Option<Standing>) -> Arc<Allotment> {
        let mut pools = self.pools.lock();
        if pools.len() > MOST_POOLS {
            pools.retain(|_, pool| Arc::strong_count(pool) > 1);
        }
        let new = || standing.map_or_else(|| Allotment::new(Allotment::LEFTOVER, false), Standing::twin);
        pools.entry(standing).or_insert_with(new).clone()
    }
}

fn environment(settings: &Settings) -> Result<Environment> {
    let unknown = || Error::new(Code::InvalidSetting, format!("Unknown time zone '{}'", settings.zone));
    Ok(Environment {
        zone: zone::find(&settings.zone).ok_or_else(unknown)?,
        now: settings.now,
        user: settings.user.clone(),
        database: settings.database.clone(),
        strict_type_safety: settings.strict_type_safety,
        strict_timestamp_conversion: settings.strict_timestamp_conversion,
        ..Environment::default()
    })
}
