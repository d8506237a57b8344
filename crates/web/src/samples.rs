//! The last half hour of the whole cluster's readings, so that a chart is full when its page opens.

use std::collections::{HashMap, VecDeque};
use std::sync::Weak;
use std::time::{Duration, Instant, SystemTime};

use llap_session::Engine;
use llap_stages::Readings;
use llap_workload::Phase;
use parking_lot::Mutex;

use crate::Site;

const INTERVAL: Duration = Duration::from_secs(2);
const MOST_SAMPLES: usize = 900;

#[derive(Default)]
pub struct Samples(Mutex<State>);

#[derive(Default)]
struct State {
    samples: VecDeque<Sample>,
    /// At the last sample: its time, the statements that had ended, and each member's readings.
    last: Option<(Instant, u64, HashMap<String, Readings>)>,
    own_cores: f64,
}

/// Sums over all members. Counts are those since the sample before.
#[derive(Clone, Default, serde::Serialize)]
pub struct Sample {
    time_ms: u64,
    hits: u64,
    misses: u64,
    cache_bytes: u64,
    query_bytes: u64,
    resident_bytes: u64,
    limit_bytes: u64,
    /// Processor time for each second that passed.
    cores: f64,
    executors: u64,
    running: usize,
    queued: usize,
    statements_a_second: f64,
}

pub async fn keep_taking(site: Weak<Site>) {
    while let Some(site) = site.upgrade() {
        let _ = llap_http::blocking(move || site.samples.take(&site.engine)).await;
        tokio::time::sleep(INTERVAL).await;
    }
}

impl Samples {
    /// Oldest first.
    pub fn all(&self) -> Vec<Sample> {
        self.0.lock().samples.iter().cloned().collect()
    }

    /// How many cores this process kept busy lately.
    pub fn own_cores(&self) -> f64 {
        self.0.lock().own_cores
    }

    fn take(&self, engine: &Engine) {
        let (members, statements) = (engine.members(), engine.workload().statements());
        let (now, ended) = (Instant::now(), engine.totals().durations.iter().sum::<u64>());
        let mut state = self.0.lock();
        let (then, ended_then, earlier) = state.last.take().unwrap_or((now, ended, HashMap::new()));
        let seconds = (now - then).max(Duration::from_millis(1)).as_secs_f64();
        let queued = statements.iter().filter(|it| it.phase == Phase::Queued).count();
        let mut sample = Sample {
            time_ms: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64,
            running: statements.len() - queued,
            queued,
            statements_a_second: (ended - ended_then) as f64 / seconds,
            ..Sample::default()
        };
        let mut latest = HashMap::new();
        for (index, member) in members.into_iter().enumerate() {
            let Some(readings) = member.readings else { continue };
            // A member that is new, or has restarted, counts from here.
            let before = earlier
                .get(&member.name)
                .filter(|it| it.uptime_ms <= readings.uptime_ms)
                .unwrap_or(&readings);
            let cores = readings.cpu_ms.saturating_sub(before.cpu_ms) as f64 / 1e3 / seconds;
            state.own_cores = if index == 0 { cores } else { state.own_cores };
            sample.hits += readings.cache.hits.saturating_sub(before.cache.hits);
            sample.misses += readings.cache.misses.saturating_sub(before.cache.misses);
            sample.cache_bytes += readings.cache.used_bytes;
            sample.query_bytes += readings.query_bytes;
            sample.resident_bytes += readings.resident_bytes;
            sample.limit_bytes += readings.memory_limit_bytes;
            sample.cores += cores;
            sample.executors += readings.executors;
            latest.insert(member.name, readings);
        }
        state.last = Some((now, ended, latest));
        if state.samples.len() == MOST_SAMPLES {
            state.samples.pop_front();
        }
        state.samples.push_back(sample);
    }
}
