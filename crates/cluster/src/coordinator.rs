//! A query's way through the cluster: attempts at its job, until one ends it.

use std::any::Any;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use llap_core::{Cancellation, Error, Result};
use llap_stages::{Cluster, Finished, Job, Members};

use crate::attempt::{Attempt, Attempts, End};
use crate::graph::Graph;
use crate::peers::Peers;
use crate::pieces::Shuffle;
use crate::scheduler::Scheduler;
use crate::{Discovery, Runtime, Trust};

const MOST_ATTEMPTS: usize = 5;
const POLL: Duration = Duration::from_millis(20);
/// Ballista cannot make a stage's rows again once one of its several readers has started, and then makes
/// no task due. Since due tasks never wait, a job with none running for this long has met such a case.
const MOST_IDLE_TIME: Duration = Duration::from_secs(2);
/// How long a new coordinator waits for the listed daemons, so that its first query finds their caches.
const START_PATIENCE: Duration = Duration::from_secs(1);

pub struct Coordinator {
    peers: Arc<Peers>,
    attempts: Arc<Attempts>,
    scheduler: Arc<Scheduler>,
    runtime: Runtime,
}

impl Coordinator {
    /// `directory` is for this process alone.
    pub fn start(discovery: Discovery, directory: PathBuf, trust: Trust) -> Result<Self> {
        let runtime = Runtime::new()?;
        let (handle, peers) = (runtime.handle(), Peers::new(trust.clone()));
        let attempts = Attempts::new(peers.clone(), Shuffle::new(directory, trust, handle.clone())?);
        let scheduler = handle.block_on(Scheduler::start(attempts.clone()))?;
        let (listed, began) = (discovery().len(), Instant::now());
        handle.spawn(peers.clone().discover(discovery, scheduler.clone()));
        while peers.members().slots.len() < listed && began.elapsed() < START_PATIENCE {
            std::thread::sleep(POLL);
        }
        Ok(Self { peers, attempts, scheduler, runtime })
    }

    fn attempt(&self, job: &Arc<Job>, cancellation: &Cancellation) -> End {
        let Graph { plan, order } = Graph::of(job);
        let daemons = job.scanning().map(|scanning| (&*scanning.daemons as &dyn Any).downcast_ref::<Self>());
        if daemons.is_some_and(|daemons| daemons.is_none()) {
            return End::Failed(Error::unsupported("Scanning on these daemons for other executors"));
        }
        let abroad = daemons.flatten().map(|daemons| daemons.peers.clone());
        let (attempt, ended) = self.attempts.begin(job.clone(), order, abroad);
        let submitted =
            self.runtime.handle().block_on(self.scheduler.submit(&attempt.name.number.to_string(), plan));
        let end = submitted.map_or_else(End::Failed, |id| {
            let end = wait(&attempt, &ended, cancellation);
            if !matches!(end, End::Done(_)) {
                self.scheduler.cancel(id);
            }
            end
        });
        self.attempts.finish(&attempt);
        end
    }
}

fn wait(attempt: &Attempt, ended: &mpsc::Receiver<End>, cancellation: &Cancellation) -> End {
    loop {
        if let Ok(end) = ended.recv_timeout(POLL) {
            return end;
        }
        if let Err(cancelled) = cancellation.check() {
            return End::Failed(cancelled);
        }
        if attempt.idle_time() > MOST_IDLE_TIME {
            return End::GivenUp("its lost rows could not be made again");
        }
    }
}

impl Cluster for Coordinator {
    fn courier(self: Arc<Self>) -> Option<Arc<dyn llap_stages::Courier>> {
        Some(Arc::new(crate::courier::Sender {
            peers: self.peers.clone(),
            runtime: self.runtime.handle().clone(),
        }))
    }

    fn members(&self) -> Members {
        self.peers.members()
    }

    fn reports(&self, has_holdings: bool) -> Vec<llap_stages::Report> {
        llap_core::waiting(|| self.runtime.handle().block_on(self.peers.reports(has_holdings)))
    }

    fn forget(&self, table: &llap_storage::Departure) {
        self.peers.announce(table.clone());
    }

    fn run(&self, job: &Arc<Job>, cancellation: &Cancellation) -> Result<Option<Finished>> {
        let mut cause = "";
        for _ in 0..MOST_ATTEMPTS {
            match llap_core::waiting(|| self.attempt(job, cancellation)) {
                End::Done(finished) => return Ok(Some(finished)),
                End::Failed(error) => return Err(error),
                End::NoDaemon => return Ok(None),
                End::GivenUp(why) => cause = why,
            }
            log::warn!("A query's stages start over: {cause}");
        }
        Err(Error::io(format_args!("run the query's stages in {MOST_ATTEMPTS} attempts"), cause))
    }
}
