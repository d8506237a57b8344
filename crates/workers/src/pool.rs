//! The idle workers. A thread takes one for as long as a request lasts, so there are about as many as
//! there are executors at work on users' code.

use std::ops::{Deref, DerefMut};
use std::sync::Once;
use std::time::{Duration, Instant};

use llap_core::Result;
use llap_plan::Sandbox;
use parking_lot::Mutex;

use crate::options;
use crate::wire::Verb;
use crate::worker::{Language, Worker};

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// Each with the time at which it came back, oldest first.
static IDLE: Mutex<Vec<(Instant, Worker)>> = Mutex::new(Vec::new());

/// Gives its worker back when it is dropped, or kills it if that is in the middle of a request.
pub(crate) struct Lease(Option<Worker>);

impl Lease {
    /// Prefers a worker in which `instance` is open.
    pub fn take(language: Language, sandbox: &Sandbox, instance: Option<u64>) -> Result<Self> {
        loop {
            let mut idle = IDLE.lock();
            let fitting = idle.iter().map(|(_, worker)| worker).enumerate();
            let fitting = fitting.filter(|(_, it)| it.language == language && it.sandbox == *sandbox);
            let has_instance =
                |worker: &Worker| instance.is_some_and(|id| worker.instances.contains_key(&id));
            let Some((place, _)) = fitting.max_by_key(|(_, worker)| has_instance(worker)) else { break };
            let (_, mut worker) = idle.remove(place);
            drop(idle);
            if worker.wakes() && close_unneeded(&mut worker).is_ok() {
                return Ok(Self(Some(worker)));
            }
        }
        Ok(Self(Some(Worker::start(language, sandbox)?)))
    }
}

fn close_unneeded(worker: &mut Worker) -> Result<()> {
    let unneeded: Vec<_> = worker.instances.extract_if(|_, sign| sign.strong_count() == 0).collect();
    for (instance, _) in unneeded {
        let mut request = worker.language.request(Verb::Close);
        request.number(instance);
        worker.send("Closing a function", request)?;
        while worker.next("Closing a function", |_| Ok(()))?.is_some() {}
    }
    Ok(())
}

impl Drop for Lease {
    fn drop(&mut self) {
        static SWEEPER: Once = Once::new();
        let Some(worker) = self.0.take().filter(|worker| worker.is_ready) else { return };
        IDLE.lock().push((Instant::now(), worker));
        SWEEPER.call_once(|| {
            let sweep_forever = || {
                loop {
                    std::thread::sleep(SWEEP_INTERVAL);
                    sweep();
                }
            };
            if let Err(error) = std::thread::Builder::new().name("llap-workers".into()).spawn(sweep_forever) {
                log::warn!("Idle workers will not be stopped: {error}");
            }
        });
    }
}

/// Stops the workers that have been idle for too long, and the oldest if there are too many.
fn sweep() {
    let Ok(options) = options::current() else { return };
    let mut idle = IDLE.lock();
    let expired =
        idle.partition_point(|(since, _)| options.idle_timeout.is_some_and(|it| since.elapsed() > it));
    let count = expired.max(idle.len().saturating_sub(options.most_idle));
    let stopped: Vec<_> = idle.drain(..count).collect();
    drop(idle);
    drop(stopped);
}

impl Deref for Lease {
    type Target = Worker;

    fn deref(&self) -> &Worker {
        self.0.as_ref().expect("a lease has its worker until it is dropped")
    }
}

impl DerefMut for Lease {
    fn deref_mut(&mut self) -> &mut Worker {
        self.0.as_mut().expect("a lease has its worker until it is dropped")
    }
}
