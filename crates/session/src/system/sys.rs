//! The tables that tell of the running system.

use std::sync::Arc;

use llap_core::{Result, Table};
use llap_stages::Readings;
use llap_storage::Holding;
use llap_workload::PoolLoad;

use super::information_schema::{ColumnOf, visible_tables};
use super::source::{Definition, Timestamp, Wanted, column};
use crate::context::Context;
use crate::history::{Operator, Record, Stage};
use crate::settings::Shown;
use crate::{Member, Monitor};

/// A statement, with the index of one of its stages or operators.
type PartOf = (Arc<Record>, usize);

pub fn tables() -> Vec<Definition> {
    vec![queries(), stages(), operators(), cache(), daemons(), pools(), settings(), partition_columns()]
}

fn queries() -> Definition {
    /// With its start on the clock of the session's zone, in milliseconds.
    type Item = (Arc<Record>, i64);
    let list = |context: &Context, _: &Wanted| {
        let localize = |record: Arc<Record>| {
            let start = jiff::Timestamp::from_millisecond(record.started_ms).unwrap_or_default();
            let offset = i64::from(context.environment.zone.to_offset(start).seconds());
            (record, start.as_millisecond() + offset * 1000)
        };
        Ok(Monitor::of(context).statements().into_iter().map(localize).collect())
    };
    let columns = [
        column("query_id", |(it, _): &Item| it.id.clone()),
        column("user_name", |(it, _)| it.user.clone()),
        column("client_address", |(it, _)| it.address.clone()),
        column("database_name", |(it, _)| it.database.clone()),
        column("pool", |(it, _)| it.pool.clone()),
        column("tag", |(it, _)| it.tag.clone()),
        column("state", |(it, _)| it.state.name()),
        column("start_time", |(_, start)| Timestamp(i128::from(*start) * 1_000_000)),
        column("elapsed_ms", |(it, _)| milliseconds(it.elapsed_us)),
        column("compile_ms", |(it, _)| milliseconds(it.compile_us)),
        column("queued_ms", |(it, _)| milliseconds(it.queued_us)),
        column("cpu_ms", |(it, _)| milliseconds(it.cpu_us)),
        column("progress", |(it, _)| rounded(it.part_done)),
        column("result_rows", |(it, _)| it.rows),
        column("modified_rows", |(it, _)| it.modified_rows),
        column("cache_hits", |(it, _)| it.scan.cache_hits),
        column("cache_misses", |(it, _)| it.scan.cache_misses),
        column("is_from_results_cache", |(it, _)| it.is_reused),
        column("bytes_read", |(it, _)| it.scan.bytes_read),
        column("bytes_written", |(it, _)| it.written_bytes),
        column("bytes_spilled", |(it, _)| it.spilled_bytes),
        column("tables_read", |(it, _)| it.tables_read.clone()),
        column("tables_written", |(it, _)| it.tables_written.clone()),
        column("error", |(it, _)| it.error.clone()),
        column("query", |(it, _)| it.text.clone()),
    ];
    Definition::new(("queries", "Statements that run, and the latest that have ended"), list, columns)
}

fn stages() -> Definition {
    fn stage((record, index): &PartOf) -> &Stage {
        &record.stages[*index]
    }
    let columns = [
        column("query_id", |(record, _): &PartOf| record.id.clone()),
        column("stage_id", |(_, index)| *index as i32),
        column("name", |it| stage(it).name.clone()),
        column("is_on_daemons", |it| stage(it).is_on_daemons),
        column("start_ms", |it| stage(it).start_us.map(milliseconds)),
        column("end_ms", |it| stage(it).end_us.map(milliseconds)),
        column("time_ms", |it| milliseconds(stage(it).time_us)),
        column("tasks", |it| stage(it).tasks as i32),
        column("finished_tasks", |it| stage(it).finished_tasks as i32),
        column("output_rows", |it| stage(it).rows),
    ];
    let list = |context: &Context, _: &Wanted| parts(context, |record| record.stages.len());
    Definition::new(("query_stages", "The timeline of each of those statements"), list, columns)
}

fn operators() -> Definition {
    fn operator((record, index): &PartOf) -> &Operator {
        &record.operators[*index]
    }
    let columns = [
        column("query_id", |(record, _): &PartOf| record.id.clone()),
        column("operator_id", |(_, index)| *index as i32),
        column("stage_id", |it| operator(it).stage as i32),
        column("inputs", |it| operator(it).inputs.iter().map(|input| *input as i32).collect::<Vec<_>>()),
        column("kind", |it| operator(it).kind.clone()),
        column("detail", |it| operator(it).detail.clone()),
        column("estimated_rows", |it| operator(it).estimated_rows),
        column("output_rows", |it| operator(it).has_run.then_some(operator(it).rows)),
        column("time_ms", |it| milliseconds(operator(it).time_us)),
        column("cache_hits", |it| operator(it).scan.map(|scan| scan.cache_hits)),
        column("cache_misses", |it| operator(it).scan.map(|scan| scan.cache_misses)),
        column("bytes_read", |it| operator(it).scan.map(|scan| scan.bytes_read)),
        column("bytes_spilled", |it| operator(it).spilled_bytes),
    ];
    let list = |context: &Context, _: &Wanted| parts(context, |record| record.operators.len());
    Definition::new(("query_operators", "The plan of each of those statements"), list, columns)
}

fn cache() -> Definition {
    let list = |context: &Context, _: &Wanted| {
        let held = |Member { name, readings, .. }| {
            readings.into_iter().flat_map(|readings| readings.holdings).map(move |it| (name.clone(), it))
        };
        Ok(Monitor::of(context).members_with_holdings().into_iter().flat_map(held).collect())
    };
    let columns = [
        column("daemon", |(daemon, _): &(String, Holding)| daemon.clone()),
        column("database_name", |(_, it)| it.table.database.clone()),
        column("table_name", |(_, it)| it.table.name.clone()),
        column("column_name", |(_, it)| it.column.clone()),
        column("kind", |(_, it)| it.kind.name()),
        column("entries", |(_, it)| it.entries),
        column("bytes", |(_, it)| it.bytes),
    ];
    Definition::new(("cache", "What the cache holds in memory, by daemon, table and column"), list, columns)
}

fn daemons() -> Definition {
    fn read(member: &Member, number: fn(&Readings) -> u64) -> Option<u64> {
        member.readings.as_ref().map(number)
    }
    let columns = [
        column("daemon", |it: &Member| it.name.clone()),
        column("role", |it| it.role),
        column("state", |it| it.state),
        column("host", |it| it.host.clone()),
        column("slot", |it| it.slot.map(|slot| slot as i32)),
        column("web_port", |it| it.readings.as_ref()?.web_port.map(i32::from)),
        column("version", |it| Some(it.readings.as_ref()?.version.clone())),
        column("uptime_ms", |it| read(it, |it| it.uptime_ms)),
        column("executors", |it| read(it, |it| it.executors)),
        column("busy_executors", |it| read(it, |it| it.busy_executors)),
        column("cpu_ms", |it| read(it, |it| it.cpu_ms)),
        column("memory_limit_bytes", |it| read(it, |it| it.memory_limit_bytes)),
        column("resident_bytes", |it| read(it, |it| it.resident_bytes)),
        column("query_bytes", |it| read(it, |it| it.query_bytes)),
        column("cache_capacity_bytes", |it| read(it, |it| it.cache.capacity_bytes)),
        column("cache_used_bytes", |it| read(it, |it| it.cache.used_bytes)),
        column("cache_hits", |it| read(it, |it| it.cache.hits)),
        column("cache_misses", |it| read(it, |it| it.cache.misses)),
        column("cache_evictions", |it| read(it, |it| it.cache.evictions)),
        column("running_tasks", |it| read(it, |it| it.running_tasks)),
        column("finished_tasks", |it| read(it, |it| it.tasks.succeeded)),
        column("failed_tasks", |it| read(it, |it| it.tasks.failed)),
    ];
    let list = |context: &Context, _: &Wanted| Ok(context.engine().members());
    Definition::new(("daemons", "This process, and the daemons that it coordinates"), list, columns)
}

fn pools() -> Definition {
    let columns = [
        column("pool", |it: &PoolLoad| it.path.clone()),
        column("alloc_fraction", |it| it.fraction),
        column("query_parallelism", |it| it.parallelism as u64),
        column("running", |it| it.running as u64),
        column("queued", |it| it.queued as u64),
        column("triggers", |it| it.triggers.clone()),
    ];
    let list = |context: &Context, _: &Wanted| Ok(Monitor::of(context).pools());
    Definition::new(("pools", "The pools of the active resource plan, and their load"), list, columns)
}

fn settings() -> Definition {
    let columns = [
        column("name", |it: &Shown| it.name.clone()),
        column("value", |it| it.value.clone()),
        column("origin", |it| it.origin.clone()),
        column("default_value", |it| it.default),
        column("scope", |it| it.scope),
        column("description", |it| it.description),
    ];
    let list = |context: &Context, _: &Wanted| Ok(Monitor::of(context).settings());
    Definition::new(("settings", "The session's settings, and where each value came from"), list, columns)
}

fn partition_columns() -> Definition {
    let list = |context: &Context, wanted: &Wanted| {
        let columns = |it: Arc<Table>| (0..it.partition_columns.len()).map(move |index| (it.clone(), index));
        Ok(visible_tables(context, wanted)?.into_iter().flat_map(columns).collect())
    };
    let columns = [
        column("table_schema", |(table, _): &ColumnOf| table.name.database.clone()),
        column("table_name", |(table, _)| table.name.name.clone()),
        column("column_name", |(table, index)| table.partition_columns[*index].name.clone()),
        column("ordinal_position", |(_, index)| *index as i32),
        column("data_type", |(table, index)| table.partition_columns[*index].data_type.to_string()),
    ];
    Definition::new(("partition_columns", "What information_schema.columns leaves out"), list, columns)
}

fn parts(context: &Context, count: fn(&Record) -> usize) -> Result<Vec<PartOf>> {
    let parts = |record: Arc<Record>| (0..count(&record)).map(move |index| (record.clone(), index));
    Ok(Monitor::of(context).statements().into_iter().flat_map(parts).collect())
}

fn milliseconds(microseconds: u64) -> f64 {
    microseconds as f64 / 1e3
}

fn rounded(part: f32) -> f64 {
    (f64::from(part) * 1e3).round() / 1e3
}
