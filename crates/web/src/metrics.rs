//! `/metrics`, for Prometheus. A coordinator reports for its daemons too, under the label `daemon`.

use std::fmt;

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use llap_core::Error;
use llap_session::{DURATION_BOUNDS_SECONDS, Member, State, Totals};
use llap_stages::{Endings, Readings};
use llap_workload::{Phase, PoolLoad};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge, Histogram};
use prometheus_client::registry::Registry;

use crate::{Answer, Request};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// A type, a name, its help and its value.
type OfMember = (MetricType, &'static str, &'static str, fn(&Readings) -> f64);

#[rustfmt::skip]
const OF_MEMBERS: [OfMember; 21] = [
    (Gauge, "uptime_seconds", "Time since the process started.", |it| it.uptime_ms as f64 / 1e3),
    (Counter, "cpu_seconds", "Processor time of the process.", |it| it.cpu_ms as f64 / 1e3),
    (Gauge, "executors", "Threads that may compute at once.", |it| it.executors as f64),
    (Gauge, "executors_busy", "Threads that compute now.", |it| it.busy_executors as f64),
    (Gauge, "executors_waiting", "Statements and tasks that wait for an executor.", |it| it.waiting_for_executors as f64),
    (Gauge, "tasks_running", "Tasks of coordinators that run now.", |it| it.running_tasks as f64),
    (Gauge, "memory_limit_bytes", "The limit of the process.", |it| it.memory_limit_bytes as f64),
    (Gauge, "memory_resident_bytes", "Resident memory of the process.", |it| it.resident_bytes as f64),
    (Gauge, "memory_query_bytes", "Held by queries, and by the plans, join tables and results that they leave.", |it| it.query_bytes as f64),
    (Gauge, "cache_capacity_bytes", "What the cache may hold now.", |it| it.cache.capacity_bytes as f64),
    (Gauge, "cache_used_bytes", "What the cache holds.", |it| it.cache.used_bytes as f64),
    (Gauge, "cache_entries", "Chunks, indexes and footers in the cache.", |it| it.cache.entries as f64),
    (Counter, "cache_hits", "Entries that were found.", |it| it.cache.hits as f64),
    (Counter, "cache_misses", "Entries that had to be loaded.", |it| it.cache.misses as f64),
    (Counter, "cache_evictions", "Entries that made room for others.", |it| it.cache.evictions as f64),
    (Counter, "cache_hit_bytes", "Size of the entries that were found.", |it| it.cache.hit_bytes as f64),
    (Counter, "cache_loaded_bytes", "Size of the entries that were loaded.", |it| it.cache.loaded_bytes as f64),
    (Gauge, "disk_cache_capacity_bytes", "Size of the tier on disk.", |it| it.disk_cache.unwrap_or_default().capacity_bytes as f64),
    (Counter, "disk_cache_hits", "Entries that were found on disk.", |it| it.disk_cache.unwrap_or_default().hits as f64),
    (Counter, "disk_cache_misses", "Entries that were not.", |it| it.disk_cache.unwrap_or_default().misses as f64),
    (Counter, "disk_cache_errors", "Failures of the tier on disk.", |it| it.disk_cache.unwrap_or_default().errors as f64),
];

type Labels = Vec<(&'static str, String)>;

/// The readings of one scrape.
#[derive(Debug, Default)]
struct Scrape {
    families: Vec<Family>,
    totals: Totals,
}

#[derive(Debug)]
struct Family {
    kind: MetricType,
    name: &'static str,
    help: &'static str,
    values: Vec<(Labels, f64)>,
}

pub fn scrape(request: &Request) -> Answer {
    let engine = &request.site.engine;
    let mut scrape = Scrape { families: Vec::new(), totals: engine.totals() };
    scrape.add_members(&engine.members());
    scrape.add_statements(&engine.workload().statements().iter().map(|it| it.phase).collect::<Vec<_>>());
    scrape.add_pools(&request.session().monitor().pools());
    let results = engine.results_cache_counters();
    scrape.add_one(Gauge, "results_cache_used_bytes", "What the results cache holds.", results.used_bytes);
    scrape.add_one(Counter, "results_cache_hits", "Results that were found.", results.hits);
    scrape.add_one(Counter, "results_cache_misses", "Results that had to be computed.", results.misses);

    let (mut registry, mut page) = (Registry::with_prefix("llap"), String::new());
    registry.register_collector(Box::new(scrape));
    text::encode(&mut page, &registry).map_err(|cause| Error::internal(cause.to_string()))?;
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], page).into_response())
}

impl Scrape {
    fn add_members(&mut self, members: &[Member]) {
        let daemon = |member: &Member| vec![("daemon", member.name.clone())];
        let heard: Vec<_> =
            members.iter().filter_map(|it| Some((daemon(it), it.readings.as_ref()?))).collect();
        let up = members.iter().map(|member| {
            let version = member.readings.as_ref().map_or("", |readings| &readings.version).to_owned();
            let labels =
                [daemon(member), vec![("role", member.role.to_owned()), ("version", version)]].concat();
            (labels, f64::from(u8::from(member.state == "running")))
        });
        self.add(Gauge, "up", "1 if the process answers and takes new work.", up);
        for (kind, name, help, read) in OF_MEMBERS {
            self.add(
                kind,
                name,
                help,
                heard.iter().map(|(labels, readings)| (labels.clone(), read(readings))),
            );
        }
        let tasks = heard.iter().flat_map(|(labels, readings)| by_outcome(labels, readings.tasks));
        self.add(Counter, "tasks", "Tasks of coordinators that have ended.", tasks);
    }

    fn add_statements(&mut self, phases: &[Phase]) {
        let count = |phase| {
            let state = State::of(phase).name().to_lowercase().replace(' ', "_");
            (vec![("state", state)], phases.iter().filter(|it| **it == phase).count() as f64)
        };
        let all = [Phase::Queued, Phase::Running, Phase::WaitingForLock, Phase::WaitingForClient];
        self.add(Gauge, "statements_active", "Statements that have begun and not ended.", all.map(count));
        self.add(
            Counter,
            "statements",
            "Statements that have ended.",
            by_outcome(&Vec::new(), self.totals.endings),
        );
        self.add_one(Counter, "result_rows", "Rows given to clients.", self.totals.rows);
        self.add_one(
            Counter,
            "spilled_bytes",
            "What statements spilled in this process.",
            self.totals.spilled_bytes,
        );
    }

    fn add_pools(&mut self, pools: &[PoolLoad]) {
        let each = |read: fn(&PoolLoad) -> usize| {
            let name = |pool: &PoolLoad| pool.path.clone().unwrap_or_else(|| "(unmanaged)".to_owned());
            pools.iter().map(move |pool| (vec![("pool", name(pool))], read(pool) as f64))
        };
        self.add(Gauge, "pool_parallelism", "Queries that a pool runs at once.", each(|it| it.parallelism));
        self.add(Gauge, "pool_running", "Queries that run in a pool.", each(|it| it.running));
        self.add(Gauge, "pool_queued", "Queries that wait for a pool.", each(|it| it.queued));
    }

    fn add_one(&mut self, kind: MetricType, name: &'static str, help: &'static str, value: u64) {
        self.add(kind, name, help, [(Vec::new(), value as f64)]);
    }

    fn add(
        &mut self,
        kind: MetricType,
        name: &'static str,
        help: &'static str,
        values: impl IntoIterator<Item = (Labels, f64)>,
    ) {
        self.families.push(Family { kind, name, help, values: values.into_iter().collect() });
    }
}

fn by_outcome(labels: &Labels, endings: Endings) -> [(Labels, f64); 4] {
    let Endings { succeeded, failed, killed, rejected } = endings;
    [("succeeded", succeeded), ("failed", failed), ("killed", killed), ("rejected", rejected)].map(
        |(outcome, count)| ([labels.clone(), vec![("outcome", outcome.to_owned())]].concat(), count as f64),
    )
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for Family { kind, name, help, values } in &self.families {
            let mut family = encoder.encode_descriptor(name, help, None, *kind)?;
            for (labels, value) in values {
                let write = |metric: &mut prometheus_client::encoding::MetricEncoder| match kind {
                    Counter => metric.encode_counter::<NoLabelSet, f64, f64>(value, None),
                    _ => metric.encode_gauge(value),
                };
                if labels.is_empty() {
                    write(&mut family)?
                } else {
                    write(&mut family.encode_family(labels)?)?
                }
            }
        }
        let Totals { seconds, durations, .. } = self.totals;
        let buckets: Vec<_> =
            DURATION_BOUNDS_SECONDS.into_iter().chain([f64::INFINITY]).zip(durations).collect();
        let help = "From a statement's arrival to its end.";
        let mut histogram = encoder.encode_descriptor("statement_duration_seconds", help, None, Histogram)?;
        histogram.encode_histogram::<NoLabelSet>(seconds, durations.iter().sum(), &buckets, None)
    }
}
