//! What a statement leaves as it compiles and runs. Nothing here is formatted until a record is wanted.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use llap_access::redact;
use llap_core::{Error, Result, Table, TableName};
use llap_exec::{Profile, QueryContext};
use llap_parser::ast::{InsertTarget, Materialized, Statement as Ast};
use llap_plan::Query;
use llap_stages::Tally;
use llap_workload::Running;
use parking_lot::Mutex;

use super::plan::{Described, Part};
use super::{Record, State};
use crate::context::Context;
use crate::workload::TEXT_BYTES;
use crate::{Outcome, Session};

const ERROR_BYTES: usize = 4 << 10;
const DETAIL_BYTES: usize = 1 << 10;

/// It holds neither its session nor a snapshot, since it outlives both.
pub struct Activity {
    began: Instant,
    started_ms: i64,
    database: String,
    heading: OnceLock<Heading>,
    rows: AtomicU64,
    facts: Mutex<Facts>,
    /// Once it has ended.
    record: OnceLock<Arc<Record>>,
}

#[derive(Default)]
struct Heading {
    id: Arc<str>,
    user: String,
    address: String,
    text: String,
    compiling: Duration,
}

#[derive(Clone, Default)]
struct Facts {
    read: Vec<Arc<Table>>,
    written: Vec<TableName>,
    /// For a user from whom something may be hidden: the tables that the statement itself names.
    named: Vec<TableName>,
    is_guarded: bool,
    /// If its text has variables: the values of those that may be secrets.
    secrets: Option<Vec<String>>,
    parts: Vec<Part>,
    end: Option<(Duration, Result<Outcome>, Option<Running>)>,
}

impl Activity {
    pub fn new(began: Instant, started_nanoseconds: i128, database: &str) -> Arc<Self> {
        let (started_ms, database) = ((started_nanoseconds / 1_000_000) as i64, database.to_owned());
        let (heading, rows, facts, record) = Default::default();
        Arc::new(Self { began, started_ms, database, heading, rows, facts, record })
    }

    /// Call it before the text is parsed.
    pub fn note_variables(&self, context: &Context) {
        self.facts.lock().secrets = Some(context.settings.secret_values());
    }

    /// Notes the tables whose rows or definitions `statement` is meant to change.
    pub fn note_targets(&self, context: &Context, statement: &Ast) {
        let names = match statement {
            Ast::Insert(inserts) => {
                Vec::from_iter(inserts.iter().filter_map(|insert| match &insert.target {
                    InsertTarget::Table { name, .. } => Some(name),
                    InsertTarget::Directory { .. } => None,
                }))
            }
            Ast::Modify(modify) => vec![&modify.table],
            Ast::Load(load) => vec![&load.table],
            Ast::Delta(delta) if !delta.action.changes_nothing() => vec![&delta.table],
            Ast::Compact(compact) => vec![&compact.table],
            Ast::CreateTable(create) => vec![&create.name],
            Ast::CreateView(create) => vec![&create.name],
            Ast::Materialized(Materialized::Create(create)) => vec![&create.table.name],
            Ast::Materialized(Materialized::Drop { name, .. } | Materialized::Rebuild(name)) => vec![name],
            Ast::AlterTable(alter) => vec![&alter.name],
            Ast::Materialized(statement) => vec![statement.name()],
            Ast::DropTable { name, .. } | Ast::DropView { name, .. } => vec![name],
            Ast::Truncate { table, .. } | Ast::Msck { table, repair: true, .. } => vec![table],
            _ => return,
        };
        names.into_iter().for_each(|name| self.note_written(context.qualify(name)));
    }

    pub fn note_written(&self, table: TableName) {
        self.facts.lock().written.push(table);
    }

    pub fn note_read<'a>(&self, tables: impl Iterator<Item = &'a Arc<Table>>) {
        self.facts.lock().read.extend(tables.cloned());
    }

    /// For a user from whom something may be hidden. `is_named` unless a view or a policy reads the table.
    pub fn note_guard(&self, table: &Table, is_named: bool, is_restricted: bool) {
        let mut facts = self.facts.lock();
        facts.named.extend(is_named.then(|| table.name.clone()));
        facts.is_guarded |= is_restricted || !is_named;
    }

    /// Those that have been bound so far. One may come twice.
    pub fn tables_read(&self, is_wanted: impl Fn(&Table) -> bool) -> Vec<Arc<Table>> {
        self.facts.lock().read.iter().filter(|table| is_wanted(table)).cloned().collect()
    }

    /// Call it before the stages run.
    pub fn follow_stages(&self, tally: &Arc<Tally>) {
        self.facts.lock().parts.push(Part::Stages(tally.clone()));
    }

    /// Makes a run of the query that it returns, in `execution`, part of the record.
    pub fn follow(&self, query: Query, execution: &mut QueryContext) -> Arc<Query> {
        let query = Arc::new(query);
        let profile = execution.profile.insert(Profile::new(&query));
        self.facts.lock().parts.push(Part::Local(query.clone(), profile.clone()));
        query
    }

    /// `sql` is as the client sent it, since a variable may hold a secret.
    pub(super) fn compiled(&self, id: Arc<str>, session: &Session, sql: &str) {
        self.heading.get_or_init(|| Heading {
            id,
            user: session.user().to_owned(),
            address: session.origin().address.clone(),
            text: clip(sql, TEXT_BYTES).into_owned(),
            compiling: self.began.elapsed(),
        });
    }

    pub(super) fn id(&self) -> Arc<str> {
        self.heading().id.clone()
    }

    pub(super) fn user(&self) -> &str {
        &self.heading().user
    }

    pub(super) fn count_rows(&self, rows: usize) {
        self.rows.fetch_add(rows as u64, Ordering::Relaxed);
    }

    pub(super) fn has_ended(&self) -> bool {
        self.facts.lock().end.is_some()
    }

    /// Returns its time, its rows and the bytes that it spilled in this process.
    pub(super) fn end(&self, result: &Result<Outcome>, last: Option<Running>) -> (Duration, u64, u64) {
        let (elapsed, rows) = (self.began.elapsed(), self.rows.load(Ordering::Relaxed));
        let mut facts = self.facts.lock();
        facts.end = Some((elapsed, result.clone(), last));
        let spilled_bytes = facts.parts.iter().map(Part::spilled_here).sum();
        drop(facts);
        log::info!(
            "A statement of {} is {} after {:.1} ms, with {rows} rows",
            self.user().escape_debug(),
            State::after(result.as_ref().err().map(Error::code)).name(),
            elapsed.as_secs_f64() * 1e3
        );
        (elapsed, rows, spilled_bytes)
    }

    /// `listed` are the statements that the workload manager knows now.
    pub(super) fn record(&self, listed: &[Running]) -> Arc<Record> {
        let facts = self.facts.lock().clone();
        if facts.end.is_none() {
            return Arc::new(self.describe(facts, listed));
        }
        // The plans go only once there is a record, so whoever makes it has them.
        let record = self.record.get_or_init(|| Arc::new(self.describe(facts, listed))).clone();
        let parts = std::mem::take(&mut self.facts.lock().parts);
        drop(parts);
        record
    }

    fn heading(&self) -> &Heading {
        self.heading.get_or_init(Heading::default)
    }

    fn describe(&self, facts: Facts, listed: &[Running]) -> Record {
        let (heading, micros) = (self.heading(), |time: Duration| time.as_micros() as u64);
        let (elapsed, result, running) = match &facts.end {
            Some((elapsed, result, last)) => (*elapsed, Some(result), last.as_ref()),
            None => (self.began.elapsed(), None, listed.iter().find(|it| *it.request.id == *heading.id)),
        };
        let outcome = result.and_then(|result| result.as_ref().ok());
        let error = result.and_then(|result| result.as_ref().err());
        let state = match result {
            Some(_) => State::after(error.map(Error::code)),
            None => running.map_or(State::Running, |running| State::of(running.phase)),
        };
        let text = redact(&heading.text);
        let may_have_secrets = text != heading.text || facts.secrets.is_some();
        let hide = |text: &mut String, bytes| {
            if may_have_secrets {
                let secrets = facts.secrets.iter().flatten();
                *text = secrets.fold(redact(text).into_owned(), |text, secret| text.replace(secret, "***"));
            }
            if let Cow::Owned(clipped) = clip(text, bytes) {
                *text = clipped;
            }
        };
        let error = error.map(|error| match text == heading.text {
            true => redact(&error.to_string()).into_owned(),
            false => format!("{:?}: the message is not kept, since it may quote a secret", error.code()),
        });
        let Described { stages, operators, part_done } = Described::of(&facts.parts, self.began);
        let mut scanned = Default::default();
        operators.iter().flat_map(|operator| operator.scan).for_each(|scan| scanned += scan);
        let on_daemons = stages.iter().filter(|stage| stage.is_on_daemons).map(|stage| stage.time_us);
        let mut record = Record {
            id: heading.id.to_string(),
            user: heading.user.clone(),
            address: heading.address.clone(),
            database: self.database.clone(),
            text: text.into_owned(),
            tag: running.and_then(|running| running.request.tag.clone()),
            pool: running.and_then(|running| running.pool.clone()),
            state,
            error,
            started_ms: self.started_ms,
            elapsed_us: micros(elapsed),
            compile_us: micros(heading.compiling),
            queued_us: running.map_or(0, |it| micros(it.elapsed.saturating_sub(it.execution))),
            cpu_us: running.map_or(0, |running| micros(running.cpu)) + on_daemons.sum::<u64>(),
            part_done: if state == State::Finished { 1.0 } else { part_done },
            rows: self.rows.load(Ordering::Relaxed),
            modified_rows: outcome.and_then(|outcome| outcome.modified_rows),
            scan: outcome.map_or(scanned, |outcome| outcome.scan),
            is_reused: outcome.is_some_and(|outcome| outcome.is_reused),
            spilled_bytes: operators.iter().map(|operator| operator.spilled_bytes).sum(),
            written_bytes: running.map_or(0, |running| running.bytes_written),
            tables_read: sorted(facts.read.iter().map(|table| &table.name)),
            tables_written: sorted(facts.written.iter()),
            tables_named: facts.is_guarded.then(|| sorted(facts.named.iter())),
            stages,
            operators,
        };
        record.error.iter_mut().for_each(|error| hide(error, ERROR_BYTES));
        // A query may name files by an address, which is then the name of a table.
        let tables = record.tables_read.iter_mut().chain(record.tables_named.iter_mut().flatten());
        let stages = record.stages.iter_mut().map(|stage| &mut stage.name);
        let details = record.operators.iter_mut().map(|operator| &mut operator.detail);
        tables.chain(stages).chain(details).chain(&mut record.tag).for_each(|text| hide(text, DETAIL_BYTES));
        record
    }
}

fn sorted<'a>(names: impl Iterator<Item = &'a TableName>) -> Vec<String> {
    names.collect::<BTreeSet<_>>().into_iter().map(TableName::to_string).collect()
}

fn clip(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        text.into()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(bytes)]).into()
    }
}
