//! One attempt at a job: it runs the tasks that are due, and records where their rows are.
//!
//! # Invariants
//!
//! - Each task has at most one recorded output, and a reader gets exactly one from each task of its
//!   input. Ballista's own lists are not used for this, since a rollback leaves earlier outputs in them.
//! - An output of an unrepeatable stage is never replaced. If one is lost, the attempt is given up.

use std::collections::HashMap;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use llap_core::{Cancellation, Code, Error, Result};
use llap_stages::{Finished, Input, Job};
use llap_vector::ScanCounters;
use parking_lot::Mutex;
use tokio::task::JoinSet;

use crate::jobs;
use crate::peers::{Peer, Peers};
use crate::pieces::{JobFiles, Shuffle};
use crate::protocol::{Held, Holder, JobName, Loss, Order, Outcome, Piece, RUN, decode, encode};
use crate::scheduler::{COORDINATOR, Due, MOST_TASK_FAILURES};

/// Those of one coordinator.
pub struct Attempts {
    peers: Arc<Peers>,
    shuffle: Arc<Shuffle>,
    /// By their numbers.
    running: Mutex<HashMap<u64, Arc<Attempt>>>,
}

pub struct Attempt {
    pub name: JobName,
    job: Arc<Job>,
    /// As `Graph::order`.
    order: Vec<usize>,
    peers: Arc<Peers>,
    /// The daemons of `Job::scanning`. The scheduler does not know them, so it counts their rows as safe.
    abroad: Option<Arc<Peers>>,
    files: Arc<JobFiles>,
    /// Set when the attempt is over.
    over: Cancellation,
    end: mpsc::Sender<End>,
    state: Mutex<State>,
}

pub enum End {
    Done(Finished),
    Failed(Error),
    /// Another attempt may succeed.
    GivenUp(&'static str),
    NoDaemon,
}

struct State {
    /// By stage and task.
    outputs: HashMap<(usize, u32), Output>,
    tasks: JoinSet<()>,
    last_busy: Instant,
    launches: u64,
    scan: ScanCounters,
}

struct Output {
    peer: Arc<Peer>,
    file_id: u64,
    pieces: Vec<Piece>,
    is_unreadable: bool,
}

impl Attempts {
    pub fn new(peers: Arc<Peers>, shuffle: Arc<Shuffle>) -> Arc<Self> {
        Arc::new(Self { peers, shuffle, running: Mutex::default() })
    }

    pub fn begin(
        &self,
        job: Arc<Job>,
        order: Vec<usize>,
        abroad: Option<Arc<Peers>>,
    ) -> (Arc<Attempt>, mpsc::Receiver<End>) {
        let (name, (end, ended)) = (jobs::begin(), mpsc::channel());
        let (outputs, tasks, scan) = Default::default();
        let state = Mutex::new(State { outputs, tasks, last_busy: Instant::now(), launches: 0, scan });
        let files = self.shuffle.files(name, abroad.as_ref().map(|peers| peers.trust.clone()));
        let (peers, over) = (self.peers.clone(), Cancellation::default());
        let attempt = Arc::new(Attempt { name, job, order, peers, abroad, files, over, end, state });
        self.running.lock().insert(name.number, attempt.clone());
        (attempt, ended)
    }

    /// Cancels its tasks.
    pub fn finish(&self, attempt: &Attempt) {
        self.running.lock().remove(&attempt.name.number);
        jobs::end(attempt.name);
        attempt.over.cancel();
        attempt.state.lock().tasks.abort_all();
    }

    /// `number` is the name under which it was submitted.
    pub fn find(&self, number: &str) -> Option<Arc<Attempt>> {
        self.running.lock().get(&number.parse().ok()?).cloned()
    }
}

impl Attempt {
    /// Gives the executor with which the task is lost.
    pub fn launch(self: &Arc<Self>, due: Due) -> String {
        let mut state = self.state.lock();
        (state.last_busy, state.launches) = (Instant::now(), state.launches + 1);
        if self.over.is_cancelled() {
            return COORDINATOR.to_owned();
        }
        let (attempt, file_id) = (self.clone(), state.launches);
        let Some(&stage) = self.order.get(due.stage_id - 1) else {
            state.tasks.spawn_blocking(move || attempt.collect(due, file_id));
            return COORDINATOR.to_owned();
        };
        // When a stage loses an input, all its tasks become due, even those whose rows are safe.
        if let Some(executor) = self.kept_by(&state, stage, due.number) {
            due.succeed(&executor);
            return executor;
        }
        if due.number >= self.busy_tasks(&state, stage) {
            due.succeed(COORDINATOR);
            return COORDINATOR.to_owned();
        }
        let peers = self.abroad_for(stage).unwrap_or(&self.peers);
        let Some(peer) = peers.choose(self.job.slot_of(stage, due.number)) else {
            self.end(End::NoDaemon);
            return COORDINATOR.to_owned();
        };
        let executor = peer.id.clone();
        state.tasks.spawn(async move {
            if let Err(error) = attempt.run(due, stage, file_id, peer).await {
                attempt.end(End::Failed(error));
            }
        });
        executor
    }

    /// For how long it has had no task running.
    pub fn idle_time(&self) -> Duration {
        let mut state = self.state.lock();
        let was_busy = !state.tasks.is_empty();
        while state.tasks.try_join_next().is_some() {}
        if was_busy {
            state.last_busy = Instant::now();
        }
        state.last_busy.elapsed()
    }

    fn abroad_for(&self, stage: usize) -> Option<&Arc<Peers>> {
        self.abroad.as_ref().filter(|_| self.job.is_kept_on_daemons(stage))
    }

    /// Once a stage is due, each of its inputs has had all its outputs. A later one has as many rows.
    fn busy_tasks(&self, state: &State, stage: usize) -> u32 {
        self.job.busy_tasks(stage, |input| {
            let outputs =
                (0..self.job.stage(input).tasks).filter_map(|task| state.outputs.get(&(input, task)));
            outputs.flat_map(|output| &output.pieces).map(|piece| piece.rows).sum()
        })
    }

    /// The executor that has a task's rows, if they can still be read.
    fn kept_by(&self, state: &State, stage: usize, number: u32) -> Option<String> {
        let output = state.outputs.get(&(stage, number))?;
        if !output.is_readable() && !self.job.stage(stage).is_repeatable {
            self.end(End::GivenUp("rows that cannot be made again were lost"));
            self.over.cancel();
        }
        let can_be_lost = output.has_files() && self.abroad_for(stage).is_none();
        output.is_readable().then(|| if can_be_lost { &output.peer.id } else { COORDINATOR }.to_owned())
    }

    async fn run(&self, due: Due, stage: usize, file_id: u64, peer: Arc<Peer>) -> Result<()> {
        let mut manifests = Vec::new();
        self.job.tally.begin_task(stage, due.number);
        let (pieces, scan) = loop {
            let inputs = self
                .job
                .stage(stage)
                .inputs()
                .map(|input| Ok((input, self.pieces(input, Some((stage, due.number)))?)));
            let inputs = match inputs.collect() {
                Ok(inputs) => inputs,
                Err(loss) => return self.recover(due, loss),
            };
            let order = || {
                let task = self.job.task(stage, due.number, &manifests, due.failures > 0)?;
                let visa = self.abroad.as_ref().map(|peers| peers.trust.visa());
                encode(&Order { job: self.name, stage, file_id, task, inputs, visa })
            };
            // A large table's manifest would keep this thread from the pings.
            let order = if manifests.is_empty() { order() } else { tokio::task::block_in_place(order) }?;
            let Some(reply) = peer.call(RUN, order).await else {
                // The scheduler hears of any other lost peer from its watcher.
                self.abroad_for(stage).inspect(|_| due.retry());
                return Ok(());
            };
            match decode(&reply)? {
                Outcome::Done(pieces, scan, measures) => {
                    self.job.tally.end_task(stage, due.number, measures);
                    break (pieces, scan);
                }
                Outcome::Needs(tables) => manifests.extend(tables),
                Outcome::Lost(loss) => return self.recover(due, loss),
                Outcome::Failed(error)
                    if error.code() == Code::Io && due.failures + 1 < MOST_TASK_FAILURES =>
                {
                    log::info!("A task of job {} is tried again: {error}", self.name);
                    due.retry();
                    return Ok(());
                }
                Outcome::Failed(error) => return Err(error),
            }
        };
        let mut state = self.state.lock();
        state.scan += scan;
        if self.kept_by(&state, stage, due.number).is_none() && !self.over.is_cancelled() {
            state.outputs.insert((stage, due.number), Output { peer, file_id, pieces, is_unreadable: false });
        }
        if let Some(executor) = self.kept_by(&state, stage, due.number) {
            due.succeed(&executor);
        }
        Ok(())
    }

    /// What a task reads of an earlier stage. `reader` is its stage and number, unless it is the collector.
    fn pieces(&self, input: Input, reader: Option<(usize, u32)>) -> Result<Vec<Held>, Loss> {
        let (state, stage, mut held) = (self.state.lock(), input.stage, Vec::new());
        let (reader, readers) = reader.map_or((0, 1), |(stage, task)| (task, self.busy_tasks(&state, stage)));
        for number in 0..self.busy_tasks(&state, stage) {
            let output = state.outputs.get(&(stage, number));
            let loss = Loss { stage, process: output.map_or(0, |output| output.peer.holder.process) };
            let Output { peer, file_id, pieces, .. } =
                output.filter(|output| output.is_readable()).ok_or(loss)?;
            let pieces = pieces.iter().filter(|piece| input.reads(reader, readers, piece.partition)).cloned();
            held.extend(pieces.map(|piece| Held {
                piece,
                stage,
                file_id: *file_id,
                holder: peer.holder.clone(),
                is_abroad: self.abroad_for(stage).is_some(),
            }));
        }
        Ok(held)
    }

    fn recover(&self, due: Due, Loss { stage, process }: Loss) -> Result<()> {
        if self.abroad_for(stage).is_some() {
            self.end(End::GivenUp("rows were lost that daemons had scanned for other executors"));
            return Ok(());
        }
        let (mut state, mut executor) = (self.state.lock(), None);
        for ((of_stage, _), output) in &mut state.outputs {
            if *of_stage == stage && output.peer.holder.process == process && output.has_files() {
                (output.is_unreadable, executor) = (true, Some(output.peer.id.clone()));
            }
        }
        log::info!("Job {} makes the lost rows of stage {} again", self.name, stage + 1);
        match (executor, self.order.iter().position(|known| *known == stage)) {
            (Some(executor), Some(place)) => due.recompute(place + 1, &executor),
            // They have been made again since the task began.
            _ => due.retry(),
        }
        Ok(())
    }

    /// The last task: copies the results to the coordinator, after which no daemon is needed.
    fn collect(&self, due: Due, file_id: u64) {
        let (mut feeds, loss) = (HashMap::new(), Arc::default());
        for stage in self.job.results() {
            let held = self.pieces(Input { stage, is_whole: true }, None).map_err(Ok);
            let copy = |held| {
                self.copy(held, stage, file_id, &loss).map_err(|error| loss.lock().take().ok_or(error))
            };
            match held.and_then(copy) {
                Ok(held) => drop(
                    feeds.insert(stage, self.files.feed(held, &Cancellation::default(), &Arc::default())),
                ),
                Err(failure) => {
                    let result = failure.and_then(|loss| self.recover(due, loss));
                    return result.unwrap_or_else(|error| self.end(End::Failed(error)));
                }
            }
        }
        due.succeed(COORDINATOR);
        let scan = self.state.lock().scan;
        self.end(End::Done(Finished { feeds, scan }));
    }

    fn copy(
        &self,
        held: Vec<Held>,
        stage: usize,
        file_id: u64,
        loss: &Arc<Mutex<Option<Loss>>>,
    ) -> Result<Vec<Held>> {
        let (mut here, elsewhere): (Vec<_>, Vec<_>) =
            held.into_iter().partition(|held| held.piece.bytes.is_some());
        let writer = self.files.writer(stage, file_id);
        self.files.feed(elsewhere, &self.over, loss)().try_for_each(|parcel| writer.add(0, parcel?, 0))?;
        let holder = Holder { process: self.files.process(), host: String::new(), port: 0 };
        here.extend(writer.finish()?.into_iter().map(|piece| Held {
            piece,
            stage,
            file_id,
            holder: holder.clone(),
            is_abroad: false,
        }));
        Ok(here)
    }

    /// Only the first end counts.
    fn end(&self, end: End) {
        let _ = self.end.send(end);
    }
}

impl Output {
    fn has_files(&self) -> bool {
        self.pieces.iter().any(|piece| piece.bytes.is_none())
    }

    fn is_readable(&self) -> bool {
        !self.has_files() || (self.peer.is_alive() && !self.is_unreadable)
    }
}
