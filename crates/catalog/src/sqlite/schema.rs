//! The database's schema, as the steps that lead to it from an empty file.

use llap_core::{Code, Error, Result};
use rusqlite::Connection;

use super::sql::{failed, get, query};

/// SQLite's `user_version` counts those that a file has had. Add to the end, and never edit one.
const MIGRATIONS: &[&str] = &[TABLES, RECORDS, TRANSACTIONS, TABLE_KINDS];

/// `AUTOINCREMENT` makes SQLite remember the highest id, even after its table is dropped.
const TABLES: &str = "
    CREATE TABLE databases (name TEXT PRIMARY KEY, definition TEXT NOT NULL) STRICT;
    CREATE TABLE tables (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        version INTEGER NOT NULL,
        database TEXT NOT NULL REFERENCES databases,
        name TEXT NOT NULL,
        definition TEXT NOT NULL,
        details TEXT NOT NULL,
        UNIQUE (database, name)) STRICT;
    CREATE TABLE partitions (
        table_id INTEGER NOT NULL REFERENCES tables ON DELETE CASCADE,
        key_values TEXT NOT NULL,
        storage TEXT NOT NULL,
        PRIMARY KEY (table_id, key_values)) STRICT, WITHOUT ROWID;
    CREATE TABLE statistics (
        table_id INTEGER PRIMARY KEY REFERENCES tables ON DELETE CASCADE,
        summary TEXT NOT NULL,
        sketches BLOB NOT NULL) STRICT;
    CREATE TABLE journal (position INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, payload BLOB NOT NULL) STRICT;";

const RECORDS: &str = "
    CREATE TABLE records (
        kind TEXT NOT NULL,
        name TEXT NOT NULL,
        text TEXT NOT NULL,
        PRIMARY KEY (kind, name)) STRICT, WITHOUT ROWID;";

/// These have no foreign keys, because `CREATE TABLE AS SELECT` writes before its table exists.
/// `unsettled` holds what has neither committed nor been cleaned away: a write, or with a `write_id`
/// of 0 a compaction. `chores` holds the partitions that the cleaner or the initiator has yet to see.
const TRANSACTIONS: &str = "
    CREATE TABLE last_transaction (id INTEGER NOT NULL) STRICT;
    INSERT INTO last_transaction VALUES (0);
    CREATE TABLE last_writes (table_id INTEGER PRIMARY KEY, write_id INTEGER NOT NULL) STRICT;
    CREATE TABLE unsettled (
        transaction_id INTEGER NOT NULL,
        table_id INTEGER NOT NULL,
        write_id INTEGER NOT NULL,
        user TEXT NOT NULL,
        started_at INTEGER NOT NULL,
        PRIMARY KEY (transaction_id, table_id)) STRICT, WITHOUT ROWID;
    CREATE TABLE chores (
        is_cleaning INTEGER NOT NULL,
        table_id INTEGER NOT NULL,
        partition TEXT NOT NULL,
        PRIMARY KEY (is_cleaning, table_id, partition)) STRICT, WITHOUT ROWID;
    CREATE TABLE compactions (id INTEGER PRIMARY KEY AUTOINCREMENT, table_id INTEGER NOT NULL, record TEXT NOT NULL) STRICT;
    CREATE TRIGGER forget_table AFTER DELETE ON tables BEGIN
        DELETE FROM last_writes WHERE table_id = old.id;
        DELETE FROM unsettled WHERE table_id = old.id;
        DELETE FROM chores WHERE table_id = old.id;
        DELETE FROM compactions WHERE table_id = old.id;
    END;";

/// A definition may now be of a materialized view or a Delta table. Only the version changes, which keeps
/// out releases that would take a Delta table's directory for plain files, and overwrite them.
const TABLE_KINDS: &str = "";

/// The exclusive lock keeps other programs from changing what we hold in memory.
const OPTIONS: &str = "
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA foreign_keys = ON;";

/// Sets the connection up, and brings the file to the present format in one transaction.
pub fn initialize(connection: &Connection) -> Result<()> {
    connection.execute_batch(OPTIONS).map_err(failed)?;
    let version = query(connection, "PRAGMA user_version", [], |row| get::<i64>(row, 0))?.pop();
    match version.and_then(|version| MIGRATIONS.get(usize::try_from(version).ok()?..)) {
        Some([]) => Ok(()),
        Some(missing) => {
            let (steps, version) = (missing.concat(), MIGRATIONS.len());
            connection
                .execute_batch(&format!("BEGIN; {steps} PRAGMA user_version = {version}; COMMIT;"))
                .map_err(failed)
        }
        None => Err(Error::new(Code::Unsupported, "The catalog was written by a newer release of llap")),
    }
}
