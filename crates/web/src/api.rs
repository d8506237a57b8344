//! The JSON that the console reads, and its kill button.

use std::sync::Arc;

use axum::extract::State;
use axum::{Extension, Json};
use llap_core::{ColumnDefinition, Table, TableKind};
use llap_session::Record;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::guard::Caller;
use crate::{Answer, Failure, Request, Site, json};

const LISTED_QUERIES: usize = 50;
/// Of each statement in a list.
const TEXT_BYTES: usize = 400;

#[derive(Deserialize)]
pub struct Kill {
    /// An id or a tag.
    id: String,
}

pub fn session(request: &Request) -> Answer {
    let (session, member) = (request.session(), request.site.engine.own_member());
    json(json!({
        "user": session.user(),
        "is_admin": session.is_admin(),
        "role": member.role,
        "host": member.host,
        "version": env!("CARGO_PKG_VERSION"),
    }))
}

/// All that run, and up to `limit` others. `search` and `state` narrow both.
pub fn queries(request: &Request) -> Answer {
    let (search, state) = (request.parameter("search").to_lowercase(), request.parameter("state"));
    let is_found = |record: &Record| {
        let tables = record.tables_read.iter().chain(&record.tables_written);
        let mut texts = [&record.text, &record.id, &record.user].into_iter().chain(&record.tag).chain(tables);
        search.is_empty() || texts.any(|text| text.to_lowercase().contains(&search))
    };
    let mut records = request.session().monitor().statements();
    records.retain(|record| (state.is_empty() || record.state.name() == state) && is_found(record));
    let (running, ended) = records.split_at(records.partition_point(|record| !record.state.has_ended()));
    let limit = request.parameter("limit").parse().unwrap_or(LISTED_QUERIES);
    let brief = |records: &[Arc<Record>]| records.iter().map(|record| brief(record)).collect::<Vec<_>>();
    json(
        json!({"running": brief(running), "ended": brief(&ended[..limit.min(ended.len())]), "count": ended.len()}),
    )
}

pub fn query(request: &Request) -> Answer {
    json(request.session().monitor().statement(request.parameter("id")).ok_or_else(Failure::not_found)?)
}

pub fn daemons(request: &Request) -> Answer {
    json(request.site.engine.members())
}

pub fn cache(request: &Request) -> Answer {
    let members = request.session().monitor().members_with_holdings();
    json(json!({"daemons": members, "results": request.site.engine.results_cache_counters()}))
}

pub fn databases(request: &Request) -> Answer {
    let session = request.session();
    session.audit("GetSchemas", &Ok(()))?;
    json(session.monitor().databases()?)
}

pub fn tables(request: &Request) -> Answer {
    let session = request.session();
    session.audit("GetColumns", &Ok(()))?;
    let describe = |table: Arc<Table>| {
        let table = session.with_logged_columns(table);
        let column = |(index, column): (usize, &ColumnDefinition)| {
            let (data_type, is_partition) = (column.data_type.to_string(), index >= table.columns.len());
            json!({"name": column.name, "type": data_type, "comment": column.comment, "is_partition": is_partition})
        };
        let columns: Vec<_> = table.all_columns().enumerate().map(column).collect();
        json!({"name": table.name.name, "is_view": matches!(table.kind, TableKind::View { .. }), "columns": columns})
    };
    json(
        session
            .monitor()
            .tables(request.parameter("database"), None)?
            .into_iter()
            .map(describe)
            .collect::<Vec<_>>(),
    )
}

pub async fn kill(
    State(site): State<Arc<Site>>,
    Extension(caller): Extension<Caller>,
    Json(Kill { id }): Json<Kill>,
) -> Answer {
    let kill = move || {
        let session = caller.session(&site.engine);
        session.audit(&format!("KILL QUERY {id:?}"), &Ok(()))?;
        json(json!({"killed": session.monitor().kill(&id)}))
    };
    llap_http::blocking(kill).await?
}

/// Without the plan.
pub fn brief(record: &Record) -> Value {
    let Record {
        id, user, state, pool, started_ms, elapsed_us, part_done, rows, modified_rows, scan, ..
    } = record;
    json!({
        "id": id, "user": user, "state": state, "pool": pool, "started_ms": started_ms, "elapsed_us": elapsed_us,
        "part_done": part_done, "rows": rows, "modified_rows": modified_rows, "scan": scan,
        "is_reused": record.is_reused, "spilled_bytes": record.spilled_bytes,
        "text": record.text[..record.text.floor_char_boundary(TEXT_BYTES)],
    })
}
