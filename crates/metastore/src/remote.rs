//! What we ask the metastore, in whichever way its version understands. Nothing is remembered here.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use llap_core::{Result, TableName};
use llap_thrift::{Struct, Value, tag};
use serde::{Deserialize, Serialize};

use crate::definition::text;
use crate::fields::partition;
use crate::fields::{CATALOG, table};
use crate::{Client, Failure};

/// The objects in one request or reply, within `metastore.batch.retrieve.max`.
/// A prime, because a multiple of its own batch size, 300, breaks the direct SQL of Hive 4.0.1.
pub const PAGE: usize = 293;
pub const PROCESSOR: &str = "llap";
/// Without these, Hive 4 hides buckets and refuses to create a transactional table.
const CAPABILITIES: [&str; 11] = [
    "EXTREAD",
    "EXTWRITE",
    "HIVEBUCKET2",
    "HIVECACHEINVALIDATE",
    "HIVEFULLACIDREAD",
    "HIVEFULLACIDWRITE",
    "HIVEMANAGEDINSERTREAD",
    "HIVEMANAGEDINSERTWRITE",
    "HIVEMANAGESTATS",
    "HIVEMQT",
    "HIVESQL",
];
/// `ClientCapability.INSERT_ONLY_TABLES`
const INSERT_ONLY_TABLES: i32 = 2;

pub struct Remote {
    pub client: Arc<Client>,
    /// Set once the metastore lacks a method of Hive 4.
    is_old: AtomicBool,
}

/// Tells a table from an earlier one of its name. Hive 3 has no id, only the time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity(Option<i64>, Option<i64>);

impl Identity {
    pub fn of(raw: &Struct) -> Self {
        Self(raw.integer(table::ID), raw.integer(table::CREATED_AT))
    }
}

impl Remote {
    pub fn new(client: Arc<Client>) -> Self {
        Self { client, is_old: false.into() }
    }

    /// Whether it is Hive 3's. Known once a database has been asked for.
    pub fn is_old(&self) -> bool {
        self.is_old.load(Ordering::Relaxed)
    }

    /// Makes a call that Hive 4 added. `None` if the metastore is older.
    pub fn if_new(
        &self,
        call: impl FnOnce(&Client) -> Result<Struct, Failure>,
    ) -> Option<Result<Struct, Failure>> {
        if self.is_old() {
            return None;
        }
        let result = call(&self.client);
        if matches!(result, Err(Failure::UnknownMethod(_))) {
            self.is_old.store(true, Ordering::Relaxed);
            return None;
        }
        Some(result)
    }

    /// A setting of the metastore's own. `None` if it is empty.
    pub fn setting(&self, key: &str) -> Result<Option<String>> {
        let reply = self.client.call("get_config_value", Struct::new().with(1, key).with(2, ""))?;
        Ok(Some(text(&reply, 0)).filter(|value| !value.is_empty()))
    }

    pub fn database_names(&self) -> Result<Vec<String>> {
        Ok(sorted(self.client.call("get_all_databases", Struct::new())?.texts(0)))
    }

    /// Hive 4 shows a database in the managed warehouse with another location, for external tables.
    pub fn database(&self, name: &str) -> Result<Option<Struct>> {
        self.database_for(name, capabilities())
    }

    /// As it is stored, for changing it.
    pub fn stored_database(&self, name: &str) -> Result<Option<Struct>> {
        self.database_for(name, Value::texts(["MANAGE_RAW_METADATA"]))
    }

    fn database_for(&self, name: &str, capabilities: Value) -> Result<Option<Struct>> {
        if !is_plain(name) {
            return Ok(None);
        }
        let request = only(name).with(2, CATALOG).with(3, capabilities).with(4, PROCESSOR);
        let reply = self.if_new(|client| client.call("get_database_req", only(request)));
        let reply = reply.unwrap_or_else(|| self.client.call("get_database", only(name)));
        Ok(unless_thrown(reply, 1)?.and_then(|reply| reply.into_child(0)))
    }

    pub fn table_names(&self, database: &str) -> Result<Vec<String>> {
        if !is_plain(database) {
            return Ok(Vec::new());
        }
        Ok(sorted(self.client.call("get_all_tables", only(database))?.texts(0)))
    }

    pub fn table(&self, name: &TableName) -> Result<Option<Struct>> {
        if !is_plain(&name.database) {
            return Ok(None);
        }
        let request = named(name).with(3, client_capabilities()).with(8, capabilities()).with(9, PROCESSOR);
        let reply = unless_thrown(self.client.call("get_table_req", only(request)), 2)?;
        Ok(reply.and_then(|reply| reply.into_child(0)?.into_child(1)))
    }

    /// Those that are there, and that the metastore is able and willing to show.
    pub fn tables(&self, database: &str, names: &[String]) -> Result<Vec<Struct>> {
        let mut tables = Vec::new();
        for page in names.chunks(PAGE) {
            let request =
                Struct::new().with(1, database).with(2, Value::texts(page)).with(3, client_capabilities());
            match self.client.call("get_table_objects_by_name_req", only(request)) {
                Ok(reply) => tables.extend(reply.child(0).into_iter().flat_map(|it| it.children(1)).cloned()),
                // One bad table must not hide its neighbours.
                Err(Failure::Thrown(_)) if page.len() > 1 => {
                    for half in page.chunks(page.len().div_ceil(2)) {
                        tables.extend(self.tables(database, half)?);
                    }
                }
                Err(Failure::Thrown(exception)) => {
                    log::warn!("{database}.{}: {}", page[0], exception.message)
                }
                Err(failure) => return Err(failure.into()),
            }
        }
        Ok(tables)
    }

    /// The names of the partitions that have the values given.
    pub fn partition_names(&self, table: &TableName, values: &[Option<String>]) -> Result<Vec<String>> {
        const ALL: i16 = -1;
        let reply = if values.iter().all(Option::is_none) {
            self.client.call("get_partition_names", named(table).with(3, ALL))?
        } else {
            let values = Value::texts(values.iter().map(|value| value.as_deref().unwrap_or_default()));
            self.client.call("get_partition_names_ps", named(table).with(3, values).with(4, ALL))?
        };
        Ok(reply.texts(0))
    }

    /// Visits those that exist, a page at a time.
    pub fn partitions(
        &self,
        table: &TableName,
        names: &[String],
        mut visit: impl FnMut(&Struct) -> Result<()>,
    ) -> Result<()> {
        for page in names.chunks(PAGE) {
            let reply =
                self.client.call("get_partitions_by_names", named(table).with(3, Value::texts(page)))?;
            // Hive 4.0.1 gives each partition twice when it falls back from its direct SQL.
            let mut seen = HashSet::new();
            let is_new = |raw: &&Struct| seen.insert(raw.texts(partition::VALUES));
            reply.children(0).filter(is_new).try_for_each(&mut visit)?;
        }
        Ok(())
    }
}

/// Most methods take a database and a table as their first two arguments, or fields.
pub fn named(table: &TableName) -> Struct {
    Struct::new().with(1, table.database.as_str()).with(2, table.name.as_str())
}

/// The arguments of a method that has one.
pub fn only(argument: impl Into<Value>) -> Struct {
    Struct::new().with(1, argument)
}

pub fn capabilities() -> Value {
    Value::texts(CAPABILITIES)
}

fn client_capabilities() -> Struct {
    only(Value::List(tag::I32, vec![INSERT_ONLY_TABLES.into()]))
}

/// The metastore takes `@catalog#name` for a database of another catalog.
pub fn is_plain(database: &str) -> bool {
    !database.starts_with('@')
}

/// `field` is where the method declares `NoSuchObjectException`.
pub fn unless_thrown(reply: Result<Struct, Failure>, field: i16) -> Result<Option<Struct>, Failure> {
    match reply {
        Err(failure) if failure.is_thrown(field) => Ok(None),
        reply => reply.map(Some),
    }
}

fn sorted(mut names: Vec<String>) -> Vec<String> {
    names.sort();
    names
}
