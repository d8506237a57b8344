//! The SQL page: runs a script in a session of its own, and returns the first rows of each result.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use llap_core::array::Rows;
use llap_core::text::{TimeZone, write_value};
use llap_core::{Cancellation, Code, Error, Field, Result};
use llap_session::Session;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::guard::Caller;
use crate::{Answer, Failure, Site, api, json};

const MOST_ROWS: usize = 1000;
const MOST_CELL_BYTES: usize = 16 << 10;
/// For all the results of a script.
const MOST_BYTES: usize = 8 << 20;

#[derive(Deserialize)]
pub struct Script {
    sql: String,
    database: Option<String>,
    /// By which the page kills its statements.
    tag: Option<String>,
}

#[derive(Default, Serialize)]
struct Reply {
    columns: Option<Vec<Value>>,
    rows: Vec<Vec<Option<String>>>,
    /// Whether there were more rows, and the statement was stopped.
    is_cut: bool,
    log: Vec<String>,
    error: Option<String>,
    summary: Option<Value>,
}

struct Runner {
    session: Session,
    overlay: Vec<(String, String)>,
    cancellation: Cancellation,
    bytes: usize,
}

/// Stops the script when its request is dropped.
struct CancelOnDrop(Cancellation);

pub async fn run(
    State(site): State<Arc<Site>>,
    Extension(caller): Extension<Caller>,
    Json(Script { sql, database, tag }): Json<Script>,
) -> Answer {
    if site.options.membership.is_some() {
        return Err(Failure(
            StatusCode::NOT_FOUND,
            "A daemon takes no statements: ask a coordinator".to_owned(),
        ));
    }
    let guard = CancelOnDrop(Cancellation::default());
    let cancellation = guard.0.clone();
    let run = move || {
        let (session, _running) = (caller.session(&site.engine), site.scripts.clone());
        database.map_or(Ok(()), |database| session.use_database(&database))?;
        let overlay = Vec::from_iter(tag.map(|tag| ("hive.query.tag".to_owned(), tag)));
        let (mut runner, mut replies) = (Runner { session, overlay, cancellation, bytes: 0 }, Vec::new());
        for statement in llap_parser::split_script(&sql) {
            let mut reply = Reply::default();
            let result = runner.run(&statement, &mut reply);
            reply.error = result.err().filter(|_| !reply.is_cut).map(|error| error.to_string());
            if replies.push_mut(reply).error.is_some() {
                break;
            }
        }
        json(json!({"results": replies, "database": runner.session.database()}))
    };
    llap_http::blocking(run).await?
}

impl Runner {
    fn run(&mut self, sql: &str, reply: &mut Reply) -> Result<()> {
        let statement = self.session.prepare(sql, &self.overlay)?;
        let (watch, zone, log) = (statement.watch(), self.session.zone(), Mutex::new(Vec::new()));
        let fields = statement.columns().map(<[_]>::to_vec);
        let describe = |field: &Field| json!({"name": field.name, "type": field.data_type.to_string()});
        reply.columns = fields.as_ref().map(|fields| fields.iter().map(describe).collect());
        let (fields, cancellation) = (fields.unwrap_or_default(), self.cancellation.clone());
        let outcome = statement.run(&cancellation, &|line| log.lock().push(line.to_owned()), &mut |rows| {
            self.keep(&fields, &rows, &zone, reply)
        });
        reply.log = log.into_inner();
        reply.summary = watch.and_then(|watch| watch.summary()).map(|record| api::brief(&record));
        outcome.map(drop)
    }

    fn keep(&mut self, fields: &[Field], rows: &Rows, zone: &TimeZone, reply: &mut Reply) -> Result<()> {
        for row in 0..rows.len {
            if reply.rows.len() == MOST_ROWS || self.bytes > MOST_BYTES {
                reply.is_cut = true;
                let message =
                    format!("The console stopped the query after showing {} rows", reply.rows.len());
                return Err(Error::new(Code::Cancelled, message));
            }
            let cells = fields.iter().zip(&rows.columns).map(|(field, array)| {
                self.bytes += size_of::<String>();
                let is_null = array.logical_nulls().is_some_and(|nulls| nulls.is_null(row));
                (!is_null).then(|| {
                    let mut text = Vec::new();
                    write_value(&mut text, &field.data_type, array.as_ref(), row, zone);
                    let more = if text.len() > MOST_CELL_BYTES { "…" } else { "" };
                    text.truncate(MOST_CELL_BYTES);
                    self.bytes += text.len();
                    String::from_utf8_lossy(&text).into_owned() + more
                })
            });
            reply.rows.push(cells.collect());
        }
        Ok(())
    }
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}
