//! The names of this process's running attempts, which its pings keep alive on the daemons.
//!
//! They are one list for all its clusters, since one job may have rows on the members of two.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use llap_storage::Departure;
use parking_lot::Mutex;

use crate::protocol::{JobName, Ping, new_process_id};

static COORDINATOR: LazyLock<u128> = LazyLock::new(new_process_id);
/// The next number, and those that run.
static NUMBERS: Mutex<(u64, BTreeSet<u64>)> = Mutex::new((0, BTreeSet::new()));

pub fn begin() -> JobName {
    let (next, running) = &mut *NUMBERS.lock();
    running.insert(*next);
    *next += 1;
    JobName { coordinator: *COORDINATOR, number: *next - 1 }
}

/// The next pings remove its files from the daemons.
pub fn end(job: JobName) {
    NUMBERS.lock().1.remove(&job.number);
}

pub fn ping(departures: Vec<Departure>) -> Ping {
    let (next, running) = &*NUMBERS.lock();
    let next = JobName { coordinator: *COORDINATOR, number: *next };
    Ping { next, running: running.iter().copied().collect(), departures }
}
