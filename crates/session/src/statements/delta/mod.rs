//! Statements on Delta Lake tables, apart from those that run a query, which `write::delta` commits.
//!
//! The catalog keeps a table's name, owner and directory. All else is in its log, so a statement that would
//! move its files or change its definition comes here, and is either committed to the log or refused.

mod alter;
mod create;
mod past;
mod upkeep;

use std::sync::Arc;
use std::time::Duration;

pub use alter::{bind_conditions, is_of_catalog};
pub use create::{create, draft_of, evolved, is_asked, mark, register};
use llap_catalog::{Catalog, Constraint, ConstraintKind, Partition, TableDetails};
use llap_core::{Cancellation, Error, Result, Table};
use llap_delta::{Change, is_conflict};
use llap_parser::ast::{Delta, DeltaAction, ObjectName, Statement as Ast};
use llap_storage::delta::{Shared, View, Written};
use parking_lot::MutexGuard;
pub use past::{is_of_feed, resolve as resolve_past};
pub use upkeep::{files_in, typed_spec};

use crate::context::Context;
use crate::settings::keys;
use crate::statement::Client;
use crate::{Session, Statement};

const POLL: Duration = Duration::from_millis(10);

/// Whether a statement that means something for any table is for one of these.
pub fn is_target(context: &Context, statement: &Ast) -> bool {
    let name = match statement {
        Ast::AlterTable(alter) if !alter.is_view && !is_of_catalog(alter) => &alter.name,
        Ast::Compact(compact) => &compact.table,
        Ast::Load(load) => &load.table,
        Ast::Truncate { table, .. } | Ast::Msck { table, .. } => table,
        _ => return false,
    };
    context.stored_table(name).is_ok_and(|table| table.is_delta())
}

/// For a statement of which [`is_target`] is true.
pub fn prepare_general(context: Context, statement: Ast) -> Result<Statement> {
    match statement {
        Ast::AlterTable(alter) => alter::prepare(context, *alter),
        Ast::Compact(compact) if compact.properties.is_empty() && compact.pool.is_none() => {
            Ok(upkeep::optimize(context, compact.table, compact.partition, None, false))
        }
        Ast::Compact(_) => Err(refusal("COMPACT with a pool or properties", "Use OPTIMIZE")),
        Ast::Truncate { table, partition, force } => Ok(upkeep::truncate(context, table, partition, force)),
        Ast::Load(_) => Err(refusal("LOAD DATA", "Define a table over the files, and insert its rows")),
        _ => Err(refusal("MSCK", "Its log has its partitions, so there is nothing to repair")),
    }
}

pub fn prepare(context: Context, Delta { table, action }: Delta) -> Result<Statement> {
    let view = present(&context, &table)?;
    Ok(match action {
        DeltaAction::History { limit } => past::history(&view, limit)?,
        DeltaAction::Optimize { filter } => upkeep::optimize(context, table, Vec::new(), filter, true),
        DeltaAction::Restore(as_of) => upkeep::restore(context, table, as_of),
        DeltaAction::Vacuum { retained_hours, is_dry_run } => {
            upkeep::vacuum(context, table, retained_hours, is_dry_run)
        }
    })
}

pub fn refusal(what: &str, hint: &str) -> Error {
    Error::unsupported(format!("{what} on a Delta table")).with_hint(hint.to_owned())
}

fn present(context: &Context, name: &ObjectName) -> Result<Arc<View>> {
    view_of(context, &*context.table(name)?)
}

fn view_of(context: &Context, table: &Table) -> Result<Arc<View>> {
    if !table.is_delta() {
        return Err(Error::semantic(format!("{} is not a Delta table", table.name)));
    }
    context.engine().storage.delta_view(table)
}

/// A change in the name of the session's user.
pub fn change(context: &Context, operation: &'static str) -> Change {
    Change { operation, user: context.session.user().to_owned(), ..Change::default() }
}

pub fn take_turn<'a>(shared: &'a Shared, cancellation: &Cancellation) -> Result<MutexGuard<'a, ()>> {
    loop {
        match shared.turn.try_lock().or_else(|| llap_core::waiting(|| shared.turn.try_lock_for(POLL))) {
            Some(turn) => return Ok(turn),
            None => cancellation.check()?,
        }
    }
}

/// Calls `attempt` again after each conflict, which has left the table as it was.
pub fn retrying<T>(context: &Context, client: &Client, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    for lost in 0..context.settings.number(keys::DELTA_RETRIES).unwrap_or(0) {
        match attempt() {
            Err(error) if is_conflict(&error) => (client.log)(&format!("{error}. It runs again")),
            outcome => return outcome,
        }
        // Rivals that lost together should not meet again.
        let steps = jiff::Timestamp::now().subsec_microsecond() as usize % (lost.min(20) + 2);
        llap_core::waiting(|| std::thread::sleep(POLL * steps as u32));
        client.cancellation.check()?;
    }
    attempt()
}

/// Runs `attempt` on the table as it is, in its turn, and again if it loses to another process.
fn in_turn<T>(
    context: &Context,
    name: &ObjectName,
    client: &Client,
    attempt: impl Fn(&Arc<View>) -> Result<T>,
) -> Result<T> {
    let shared = present(context, name)?.shared.clone();
    let _turn = take_turn(&shared, client.cancellation)?;
    retrying(context, client, || {
        let view = present(context, name)?;
        view.state.check_writable().and_then(|()| attempt(&view))
    })
}

/// Puts files in the table's directory and calls `commit`. They go again if no commit can name them.
pub fn publish(
    context: &Context,
    shared: Option<&Shared>,
    written: &Written,
    commit: impl FnOnce() -> Result<bool>,
) -> Result<bool> {
    let _uncommitted = shared.map(|shared| llap_core::waiting(|| shared.uncommitted.read()));
    written.upload(context.stores()).inspect_err(|_| written.withdraw(context.stores()))?;
    let outcome = commit();
    if outcome.as_ref().map_or_else(is_conflict, |is_committed| !is_committed) {
        written.withdraw(context.stores());
    }
    outcome
}

/// Whether statistics of this many rows are near enough, since other programs do not keep them.
pub fn is_about(context: &Context, table: &Table, rows: u64) -> bool {
    let logged = view_of(context, table).ok().and_then(|view| view.rows());
    logged.is_none_or(|logged| rows <= logged.saturating_mul(2) && logged <= rows.saturating_mul(2))
}

impl Context {
    /// A table as the catalog has it. For a Delta table, that is not what its log says.
    pub fn stored_table(&self, name: &ObjectName) -> Result<Arc<Table>> {
        let name = self.qualify(name);
        let table =
            self.catalog().stored_table(&name)?.ok_or_else(|| llap_catalog::table_not_found(&name))?;
        self.limited_user().map_or(Ok(()), |user| user.check_pin(&table)).map(|()| table)
    }

    /// Those in the catalog, or in a Delta table's log.
    pub fn partitions(&self, table: &Table) -> Result<Vec<Partition>> {
        match table.is_delta() {
            true => view_of(self, table)?.catalog_partitions(),
            false => self.catalog().partitions(table.id),
        }
    }

    /// With the constraints in a Delta table's log.
    pub fn details(&self, table: &Table) -> Result<TableDetails> {
        let mut details = self.catalog().details(table.id)?;
        if table.is_delta() {
            let view = view_of(self, table)?;
            let rule = |name, kind, columns| Constraint {
                name,
                kind,
                columns,
                is_enabled: true,
                is_relied_on: false,
            };
            for column in view.state.columns.all().filter(|column| !column.is_nullable()) {
                let name = &column.definition.name;
                details.constraints.push(rule(
                    alter::not_null_name(name),
                    ConstraintKind::NotNull,
                    vec![name.clone()],
                ));
            }
            let checks = view.state.columns.checks.iter().cloned();
            details
                .constraints
                .extend(checks.map(|(name, text)| rule(name, ConstraintKind::Check(text), Vec::new())));
        }
        Ok(details)
    }
}

impl Session {
    /// For listings of columns: a Delta table with those of its log, or with none if that cannot be read.
    pub fn with_logged_columns(&self, table: Arc<Table>) -> Arc<Table> {
        if !table.is_delta() || table.properties.contains_key(llap_core::delta::SNAPSHOT) {
            return table;
        }
        let bare = |_| Arc::new(Table { columns: Vec::new(), ..Table::clone(&table) });
        self.engine().storage.delta_present(&table).map_or_else(bare, |view| view.table.clone())
    }
}
