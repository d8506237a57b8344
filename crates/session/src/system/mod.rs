//! `information_schema` and `sys`: tables whose rows are made when they are scanned.
//!
//! They are in no catalog, and only queries and descriptions resolve their names, so nothing can change
//! them. Anybody may read them, and gets the rows of their own [`crate::Monitor`].

mod information_schema;
mod source;
mod sys;

use std::sync::{Arc, LazyLock};

use llap_core::{Code, Error, Result, Table, TableKind, TableName, TableStatistics};
use llap_vector::TableSource;

use crate::context::Context;
use source::{Definition, Source};

const INFORMATION_SCHEMA: &str = "information_schema";
const SYS: &str = "sys";
pub const DATABASES: [&str; 2] = [INFORMATION_SCHEMA, SYS];
/// Above those of any catalog, and below those of temporary tables.
const FIRST_ID: u64 = (1 << 62) - (1 << 16);
const GUESSED_ROWS: u64 = 1000;

static ALL: LazyLock<Vec<(Arc<Table>, Definition)>> = LazyLock::new(|| {
    let in_database = |database, definitions: Vec<_>| definitions.into_iter().map(move |it| (database, it));
    let all =
        in_database(INFORMATION_SCHEMA, information_schema::tables()).chain(in_database(SYS, sys::tables()));
    all.zip(FIRST_ID..)
        .map(|((database, it), id): ((_, Definition), _)| (Arc::new(it.table(id, database)), it))
        .collect()
});

pub fn is_system(table_id: u64) -> bool {
    (FIRST_ID..1 << 62).contains(&table_id)
}

pub fn check_has_files(table: &Table) -> Result<()> {
    match is_system(table.id) {
        true => Err(Error::semantic(format!("{} is a system table, and has no files", table.name))),
        false => Ok(()),
    }
}

pub fn is_database(name: &str) -> bool {
    DATABASES.contains(&name)
}

/// What a query means by `name`, given what the catalog has under it.
pub fn or_stored(name: &TableName, stored: Result<Option<Arc<Table>>>) -> Result<Option<Arc<Table>>> {
    let Some(own) = tables(&name.database).find(|table| table.name == *name) else { return stored };
    match stored {
        Ok(Some(table)) if !gives_way(&table) => Ok(Some(table)),
        Err(error) if error.code() != Code::DatabaseNotFound => Err(error),
        _ => Ok(Some(own)),
    }
}

/// Adds ours to the tables that the catalog has in a database.
pub fn among(database: &str, mut stored: Vec<Arc<Table>>) -> Vec<Arc<Table>> {
    for own in tables(database) {
        stored.retain(|table| table.name != own.name || !gives_way(table));
        if stored.iter().all(|table| table.name != own.name) {
            stored.push(own);
        }
    }
    stored.sort_by(|left, right| left.name.cmp(&right.name));
    stored
}

pub fn tables(database: &str) -> impl Iterator<Item = Arc<Table>> {
    let all = is_database(database).then(|| ALL.iter()).into_iter().flatten();
    all.filter(move |(table, _)| table.name.database == database).map(|(table, _)| table.clone())
}

/// For those that the statement has bound.
pub fn sources(context: &Context) -> impl Iterator<Item = (u64, Arc<dyn TableSource>)> {
    context.activity.tables_read(|table| is_system(table.id)).into_iter().map(|table| {
        let (table, definition) = &ALL[(table.id - FIRST_ID) as usize];
        (table.id, Arc::new(Source::new(context.clone(), table, definition)) as Arc<dyn TableSource>)
    })
}

pub fn statistics(table: &Table) -> TableStatistics {
    TableStatistics { rows: GUESSED_ROWS, columns: vec![Default::default(); table.columns.len()] }
}

/// Hive's own `information_schema` is views over JDBC tables, which only Hive can read.
fn gives_way(stored: &Table) -> bool {
    stored.name.database == INFORMATION_SCHEMA && matches!(stored.kind, TableKind::View { .. })
}
