//! A statement that has compiled and is ready to run.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use llap_core::array::{self, Rows};
use llap_core::{Cancellation, DataType, Error, Field, Result, Value};
use llap_vector::ScanCounters;
use llap_workload::{Manager, Request};

pub struct Statement {
    columns: Option<Vec<Field>>,
    action: Action,
    /// `None` if it runs as a part of another statement.
    pub(crate) admission: Option<(Arc<Manager>, Request)>,
    /// The same.
    pub(crate) watch: Option<crate::Watch>,
    pub(crate) logs_summary: bool,
    /// Whether its client may be told its progress.
    pub shows_progress: bool,
}

type Action = Box<dyn FnOnce(&mut Client) -> Result<Outcome> + Send>;

#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    /// The rows that an insert wrote.
    pub modified_rows: Option<u64>,
    pub scan: ScanCounters,
    /// Whether the rows came from the results cache.
    pub is_reused: bool,
}

/// Whom a running statement answers to.
pub(crate) struct Client<'a> {
    pub cancellation: &'a Cancellation,
    pub log: &'a (dyn Fn(&str) + Sync),
    pub consume: &'a mut dyn FnMut(Rows) -> Result<()>,
}

/// A row of a listing, such as that of `DESCRIBE`. Cells that are missing at its end are NULL.
pub(crate) type TextRow = Vec<String>;

impl Statement {
    /// `None` if it gives no result set.
    pub fn columns(&self) -> Option<&[Field]> {
        self.columns.as_deref()
    }

    /// What `KILL QUERY` knows it by.
    pub fn id(&self) -> &str {
        self.admission.as_ref().map_or("", |(_, request)| &request.id)
    }

    /// Follows its progress, and gives its summary. Every statement that a session has prepared has one.
    pub fn watch(&self) -> Option<crate::Watch> {
        self.watch.clone()
    }

    /// Gives it `timeout`, unless `hive.query.timeout.seconds` is shorter.
    pub fn limit_time(&mut self, timeout: Duration) {
        if let Some((_, request)) = &mut self.admission {
            request.timeout = Some(request.timeout.map_or(timeout, |own| own.min(timeout)));
        }
    }

    /// Gives the rows to `consume`, in order and on this thread, whose stack must have
    /// [`llap_exec::STACK_BYTES`]. A query first waits for room in its pool. Where `consume` waits for a
    /// client, it should do so inside [`llap_workload::stand_aside`].
    pub fn run(
        self,
        cancellation: &Cancellation,
        log: &(dyn Fn(&str) + Sync),
        consume: &mut dyn FnMut(Rows) -> Result<()>,
    ) -> Result<Outcome> {
        let consume = &mut |rows: Rows| {
            self.watch.iter().for_each(|watch| watch.count_rows(rows.len));
            consume(rows)
        };
        let run = || catch_panic(|| (self.action)(&mut Client { cancellation, log, consume }));
        let admit_and_run = |last: &mut _| {
            cancellation.check()?;
            match self.admission {
                Some((manager, request)) => manager.run_and_report(request, cancellation, last, run),
                None => run(),
            }
        };
        let Some(watch) = &self.watch else { return admit_and_run(&mut None) };
        let outcome = watch.run(admit_and_run)?;
        if let Some(record) = self.logs_summary.then(|| watch.summary()).flatten() {
            record.summary_lines().iter().for_each(|line| log(line));
        }
        Ok(outcome)
    }

    pub(crate) fn new(
        columns: Option<Vec<Field>>,
        action: impl FnOnce(&mut Client) -> Result<Outcome> + Send + 'static,
    ) -> Self {
        Self {
            columns,
            action: Box::new(action),
            admission: None,
            watch: None,
            logs_summary: false,
            shows_progress: false,
        }
    }

    /// The same statement, run by `around`, which is given what it would have done.
    pub(crate) fn wrapped(
        mut self,
        around: impl FnOnce(Action, &mut Client) -> Result<Outcome> + Send + 'static,
    ) -> Self {
        let action = self.action;
        self.action = Box::new(|client| around(action, client));
        self
    }

    /// A statement with no result.
    pub(crate) fn command(action: impl FnOnce(&mut Client) -> Result<()> + Send + 'static) -> Self {
        Self::new(None, |client| action(client).map(|()| Outcome::default()))
    }

    /// A statement whose result is text that is already known.
    pub(crate) fn listing(columns: &[&str], rows: Vec<TextRow>) -> Self {
        let width = columns.len();
        Self::new(Some(text_columns(columns)), move |client| {
            client.list(width, &rows).map(|()| Outcome::default())
        })
    }

    /// A listing of one column.
    pub(crate) fn lines(column: &str, lines: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::listing(&[column], lines.into_iter().map(|line| vec![line.into()]).collect())
    }
}

impl Client<'_> {
    pub fn list(&mut self, width: usize, rows: &[TextRow]) -> Result<()> {
        let column = |index: usize| {
            let cell = |row: &TextRow| row.get(index).map_or(Value::Null, |text| Value::text(text));
            array::from_values(&DataType::String, &rows.iter().map(cell).collect::<Vec<_>>())
        };
        if rows.is_empty() {
            return Ok(());
        }
        (self.consume)(Rows { columns: (0..width).map(column).collect(), len: rows.len() })
    }
}

pub(crate) fn add_counters(total: &mut ScanCounters, more: ScanCounters) {
    *total += more;
}

pub(crate) fn text_columns(names: &[&str]) -> Vec<Field> {
    names.iter().map(|name| Field::new(*name, DataType::String)).collect()
}

/// Turns a bug into the failure of one statement. Our locks do not poison, and a commit that it
/// interrupts is in the journal.
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| Err(Error::from_panic(&*payload)))
}
