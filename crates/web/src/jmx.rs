//! `/jmx`: this process's readings under the names of an LLAP daemon's beans.
//!
//! What has no counterpart here, such as garbage collection and preemption, is always 0. A request is a
//! task on a daemon, and a statement elsewhere.

use std::fs;

use axum::http::StatusCode;
use glob::Pattern;
use llap_stages::Readings;
use llap_workload::Phase;
use serde_json::{Value, json};

use crate::{Answer, Failure, Request, Site, json};

const PREFIX: &str = "Hadoop:service=LlapDaemon,name=";
const MEBIBYTE: f64 = (1 << 20) as f64;

/// A pattern of JMX's `ObjectName`, such as `Hadoop:name=Llap*,*`.
struct NamePattern {
    domain: Pattern,
    properties: Vec<(String, Pattern)>,
    allows_others: bool,
}

/// `qry` picks beans by a pattern, and `get=NAME::ATTRIBUTE` picks one attribute.
pub fn beans(request: &Request) -> Answer {
    let (name, attribute) = match (request.parameter("get"), request.parameter("qry")) {
        ("", "") => ("*:*", None),
        ("", name) => (name, None),
        (get, _) => get.split_once("::").map_or(("", None), |(name, attribute)| (name, Some(attribute))),
    };
    let malformed = || Failure(StatusCode::BAD_REQUEST, "That is no name or pattern of a bean".to_owned());
    let (pattern, mut beans) = (NamePattern::parse(name).ok_or_else(malformed)?, all(&request.site));
    beans.retain(|bean| pattern.matches(bean["name"].as_str().unwrap_or_default()));
    if let Some(attribute) = attribute {
        beans.retain(|bean| bean.get(attribute).is_some());
        let fields = beans.iter_mut().filter_map(Value::as_object_mut);
        fields.for_each(|fields| {
            fields.retain(|key, _| ["name", "modelerType", attribute].contains(&key.as_str()))
        });
        if beans.is_empty() {
            return Err(Failure::not_found());
        }
    }
    json(json!({ "beans": beans }))
}

fn all(site: &Site) -> Vec<Value> {
    let member = site.engine.own_member();
    let (host, readings) = (member.host, member.readings.unwrap_or_default());
    let bean = |name: &str, mut attributes: Value| {
        attributes["name"] = format!("{PREFIX}{name}").into();
        attributes["modelerType"] = name.into();
        attributes["tag.Hostname"] = host.as_str().into();
        attributes
    };
    let info = json!({"NumExecutors": readings.executors, "NumActive": readings.busy_executors});
    let memory = json!({
        "MemHeapUsedM": readings.resident_bytes as f64 / MEBIBYTE,
        "MemHeapMaxM": readings.memory_limit_bytes as f64 / MEBIBYTE,
        "GcTimeMillis": 0,
        "GcCount": 0,
    });
    vec![
        bean(&format!("LlapDaemonCacheMetrics-{host}"), cache(&readings)),
        bean(&format!("LlapDaemonExecutorMetrics-{host}"), executors(site, &readings)),
        bean("LlapDaemonInfo", info),
        bean("JvmMetrics", memory),
        operating_system(site, &readings),
    ]
}

fn cache(Readings { cache, .. }: &Readings) -> Value {
    let remaining = cache.capacity_bytes.saturating_sub(cache.used_bytes);
    let requested = cache.hit_bytes + cache.loaded_bytes;
    json!({
        "CacheCapacityTotal": cache.capacity_bytes,
        "CacheCapacityUsed": cache.used_bytes,
        "CacheCapacityRemaining": remaining,
        "CacheCapacityRemainingPercentage": ratio(remaining, cache.capacity_bytes),
        "CacheRequestedBytes": requested,
        "CacheHitBytes": cache.hit_bytes,
        "CacheHitRatio": ratio(cache.hit_bytes, requested),
        "CacheReadRequests": cache.hits + cache.misses,
        "CacheAllocatedArena": 0,
        "CacheNumLockedBuffers": 0,
    })
}

fn executors(site: &Site, readings: &Readings) -> Value {
    let (workload, is_daemon) = (site.engine.workload(), site.options.membership.is_some());
    let ended = if is_daemon { readings.tasks } else { site.engine.totals().endings };
    let statements = workload.statements();
    let queued = statements.iter().filter(|it| it.phase == Phase::Queued).count() as u64;
    let queued = queued + readings.waiting_for_executors;
    let queue_size: u64 = workload.pools().iter().map(|pool| pool.queue_limit as u64).sum();
    let (slots, available) = (readings.executors + queue_size, readings.executors - readings.busy_executors);
    let free_slots = available + queue_size.saturating_sub(queued);
    let begun = readings.running_tasks + statements.len() as u64;
    json!({
        "ExecutorNumExecutorsPerInstance": readings.executors,
        "ExecutorNumExecutorsAvailable": available,
        "ExecutorMaxFreeSlots": slots,
        "ExecutorAvailableFreeSlots": free_slots,
        "ExecutorAvailableFreeSlotsPercent": ratio(free_slots, slots),
        "ExecutorWaitQueueSize": queue_size,
        "ExecutorNumQueuedRequests": queued,
        "ExecutorNumPreemptableRequests": 0,
        "ExecutorTotalRequestsHandled": begun + ended.succeeded + ended.failed + ended.killed,
        "ExecutorTotalSuccess": ended.succeeded,
        "ExecutorTotalFailed": ended.failed,
        "ExecutorTotalKilled": ended.killed,
        "ExecutorTotalRejectedRequests": ended.rejected,
        "ExecutorTotalEvictedFromWaitQueue": 0,
        "ExecutorTotalPreemptionTimeLost": 0,
        "ExecutorTotalPreemptionTimeToKill": 0,
        "ExecutorMemoryPerInstance": site.engine.memory().budget().query_bytes,
        "ExecutorCacheMemoryPerInstance": readings.cache.capacity_bytes,
        "ExecutorJvmMaxMemory": readings.memory_limit_bytes,
    })
}

fn operating_system(site: &Site, readings: &Readings) -> Value {
    let first_number = |text: &str| text.split_whitespace().next()?.parse::<f64>().ok();
    let memory = fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let bytes =
        |name: &str| Some(first_number(memory.lines().find_map(|it| it.strip_prefix(name))?)? as u64 * 1024);
    let processors = std::thread::available_parallelism().map_or(1, usize::from);
    json!({
        "name": "java.lang:type=OperatingSystem",
        "modelerType": "sun.management.OperatingSystemImpl",
        "AvailableProcessors": processors,
        "ProcessCpuTime": readings.cpu_ms * 1_000_000,
        "ProcessCpuLoad": (site.samples.own_cores() / processors as f64).min(1.0),
        "SystemLoadAverage": fs::read_to_string("/proc/loadavg").ok().and_then(|text| first_number(&text)),
        "TotalPhysicalMemorySize": bytes("MemTotal:"),
        "FreePhysicalMemorySize": bytes("MemFree:"),
        "OpenFileDescriptorCount": fs::read_dir("/proc/self/fd").map(Iterator::count).ok(),
    })
}

fn ratio(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}

impl NamePattern {
    fn parse(text: &str) -> Option<Self> {
        // Brackets mean nothing to JMX, and two stars what one does.
        let wildcards = |text: &str| {
            let literals =
                text.split('*').map(|it| it.split('?').map(Pattern::escape).collect::<Vec<_>>().join("?"));
            let mut letters: Vec<char> = literals.collect::<Vec<_>>().join("*").chars().collect();
            letters.dedup_by(|next, last| (*next, *last) == ('*', '*'));
            Pattern::new(&String::from_iter(letters)).ok()
        };
        let (domain, list) = text.split_once(':').filter(|_| text.len() <= 1024)?;
        let property = |text: &str| {
            text.split_once('=').and_then(|(key, value)| Some((key.to_owned(), wildcards(value)?)))
        };
        let properties = list.split(',').filter(|it| *it != "*").map(property).collect::<Option<_>>()?;
        Some(Self {
            domain: wildcards(domain)?,
            properties,
            allows_others: list.split(',').any(|it| it == "*"),
        })
    }

    fn matches(&self, name: &str) -> bool {
        let (domain, list) = name.split_once(':').unwrap_or_default();
        let own: Vec<_> = list.split(',').filter_map(|property| property.split_once('=')).collect();
        let has = |(key, value): &(String, Pattern)| own.iter().any(|it| it.0 == key && value.matches(it.1));
        self.domain.matches(domain)
            && self.properties.iter().all(has)
            && (self.allows_others || own.len() == self.properties.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAME: &str = "Hadoop:service=LlapDaemon,name=JvmMetrics";

    #[test]
    fn patterns_follow_the_rules_of_object_names() {
        let matches = |pattern| NamePattern::parse(pattern).unwrap().matches(NAME);
        for pattern in [NAME, "*:*", "Had??p:*", "Hadoop:name=Jvm**,*", "Hadoop:name=*,service=LlapDaemon"] {
            assert!(matches(pattern), "{pattern}");
        }
        for pattern in ["java.lang:*", "Hadoop:name=JvmMetrics", "Hadoop:name=[J]vm*,*", "Hadoop:type=*,*"] {
            assert!(!matches(pattern), "{pattern}");
        }
        assert!(["Hadoop", "Hadoop:", "Hadoop:name"].iter().all(|text| NamePattern::parse(text).is_none()));
    }

    #[test]
    fn fuzz_patterns() {
        let rounds = std::env::var("LLAP_FUZZ_ITERATIONS").map_or(2000, |count| count.parse().unwrap());
        let (mut random, pieces) =
            (fastrand::Rng::with_seed(1), ["*", "?", ":", ",", "=", "[", "]", "é", "name", "Hadoop"]);
        for _ in 0..rounds {
            let text: String =
                (0..random.usize(..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            NamePattern::parse(&text).map(|pattern| pattern.matches(NAME));
        }
    }
}
