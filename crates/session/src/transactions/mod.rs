//! Gives statements the locks that they cannot wait for while they are prepared.
//!
//! Preparing cannot be cancelled, so it never waits. A statement that found a table locked waits when
//! it runs, and is then prepared again.

mod transaction;

use std::sync::Arc;

use llap_catalog::Catalog;
use llap_catalog::transactions::Operation;
use llap_core::{Code, Error, Result, Table, TableName};
use llap_parser::ast::{AlterAction, Materialized, Statement as Ast};
pub use transaction::{Transaction, wait_for_locks};

use crate::context::Context;
use crate::{Statement, statements};

/// What a change to definitions must lock, if it is transactional.
enum Target {
    Table(TableName, Operation),
    Database(String),
}

/// `statement` is `sql` parsed.
pub fn prepare(context: Context, statement: Ast, sql: &str) -> Result<Statement> {
    let targets = targets(&context, &statement);
    let first = context.with_replacement(|| statements::prepare(context.clone(), statement))?;
    let is_blocked = context.transaction().is_blocked();
    if targets.is_empty() && !is_blocked {
        return Ok(first);
    }
    let (sql, columns) = (sql.to_owned(), first.columns().map(<[_]>::to_vec));
    Ok(first.wrapped(move |action, client| {
        let tables = resolve(&context, targets)?;
        let tables: Vec<_> = tables.iter().map(|(table, operation)| (&**table, *operation)).collect();
        context.transaction().lock_all(&tables, client.cancellation)?;
        if !is_blocked {
            return action(client);
        }
        drop(action);
        let second = statements::prepare(context.clone(), context.parse(&sql)?)?;
        if second.columns() != columns.as_deref() {
            return Err(Error::new(
                Code::Execution,
                "A table's columns changed while the query waited for its lock",
            ));
        }
        second.run(client.cancellation, client.log, client.consume)
    }))
}

fn targets(context: &Context, statement: &Ast) -> Vec<Target> {
    let table = |name, operation| Target::Table(context.qualify(name), operation);
    match statement {
        Ast::DropTable { name, .. } | Ast::Materialized(Materialized::Drop { name, .. }) => {
            vec![table(name, Operation::Define)]
        }
        Ast::DropDatabase { name, cascade: true, .. } => vec![Target::Database(name.clone())],
        Ast::AlterTable(alter) => match &alter.action {
            // A conversion may move files.
            AlterAction::SetProperties(properties)
                if properties.iter().any(|(key, _)| key.to_lowercase().starts_with("transactional")) =>
            {
                vec![table(&alter.name, Operation::Define)]
            }
            AlterAction::AddPartitions { .. } | AlterAction::SetProperties(_) => {
                vec![table(&alter.name, Operation::Select)]
            }
            AlterAction::ExchangePartitions { source, .. } => {
                vec![table(&alter.name, Operation::Define), table(source, Operation::Define)]
            }
            _ => vec![table(&alter.name, Operation::Define)],
        },
        _ => Vec::new(),
    }
}

fn resolve(context: &Context, targets: Vec<Target>) -> Result<Vec<(Arc<Table>, Operation)>> {
    let mut tables = Vec::new();
    for target in targets {
        match target {
            // The statement itself reports a table that cannot be read, unless it can do without it.
            Target::Table(name, operation) => match context.catalog().stored_table(&name) {
                Err(error) if error.code() == Code::Unsupported => {}
                found => tables.extend(found?.map(|table| (table, operation))),
            },
            Target::Database(name) => {
                tables.extend(
                    context.catalog().tables(&name)?.into_iter().map(|table| (table, Operation::Define)),
                );
            }
        }
    }
    tables.retain(|(table, _)| table.transactional().is_some() || table.materialized().is_some());
    Ok(tables)
}
