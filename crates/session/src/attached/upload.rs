//! Writes rows to a table as a client sends them.
//!
//! They are scanned as a table by an ordinary `INSERT` or `CREATE TABLE AS SELECT`, so an upload has that
//! statement's privileges, constraints and one commit, and is never held whole.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::ArrayRef;
use llap_catalog::Catalog;
use llap_catalog::transactions::Operation;
use llap_core::array::Rows;
use llap_core::{
    Cancellation, ColumnDefinition, DataType, Error, Field, Result, Table, TableKind, TableName,
};
use llap_parser::ast::{ObjectName, Statement as Ast};
use llap_vector::{Chunk, Run, ScanCounters, ScanRequest, Segment, SegmentStream, TableSource};
use parking_lot::Mutex;

use super::Attached;
use crate::context::Context;
use crate::statements::{qualified, quoted};
use crate::temporary::is_temporary;
use crate::{Session, Statement, access};

/// No catalog gives it out, and it is below those of stages.
const TABLE_ID: u64 = 1 << 63;
/// No database can have this name.
const DATABASE: &str = "(client)";
const NAME: &str = "rows";

pub struct Upload {
    /// By default, the session's.
    pub database: Option<String>,
    pub table: String,
    pub is_temporary: bool,
    pub may_create: bool,
    pub if_exists: IfExists,
    /// Of a new table: `format`, `partitioned_by`, and any other as a table property.
    pub options: BTreeMap<String, String>,
    pub columns: Vec<Field>,
    pub feed: Feed,
}

/// Gives the next rows in the types that it is told, which are the table's own where that exists. It may block.
type Feed = Box<dyn FnMut(&[Field], &Cancellation) -> Result<Option<Rows>> + Send>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfExists {
    Fail,
    Append,
    Replace,
}

pub struct Uploaded {
    pub table: Arc<Table>,
    /// The one scan takes it.
    feed: Mutex<Option<Feed>>,
}

impl Session {
    /// Columns are matched by name.
    pub fn prepare_upload(&self, mut upload: Upload) -> Result<Statement> {
        let database = upload.database.take().unwrap_or_else(|| self.database());
        let name = TableName { database: database.to_lowercase(), name: upload.table.to_lowercase() };
        upload.columns.iter_mut().for_each(|column| column.name = column.name.to_lowercase());
        let existing =
            self.catalog().table(&name)?.filter(|table| !upload.is_temporary || is_temporary(table.id));
        upload.is_temporary |= existing.as_ref().is_some_and(|table| is_temporary(table.id));
        let target = qualified(&name);
        let rows = format!("SELECT * FROM {}.{}", quoted(DATABASE), quoted(NAME));
        let listed = upload.columns.iter().map(|column| quoted(&column.name)).collect::<Vec<_>>().join(", ");

        let (mut replaced, mut filled) = (None, None);
        let sql = match (existing, upload.if_exists) {
            (None, _) if !upload.may_create => format!("INSERT INTO {target} ({listed}) {rows}"),
            (Some(table), IfExists::Append) => {
                filled = Some(table);
                format!("INSERT INTO {target} ({listed}) {rows}")
            }
            (Some(table), IfExists::Replace)
                if upload.options.is_empty() && has_columns(&table, &upload.columns) =>
            {
                filled = Some(table);
                format!("INSERT OVERWRITE TABLE {target} {rows}")
            }
            (existing, if_exists) => {
                replaced = existing.filter(|_| if_exists == IfExists::Replace);
                format!("{} AS {rows}", creation(&target, &upload)?)
            }
        };
        let column = |Field { name, data_type }| {
            let own = filled.iter().flat_map(|table| table.all_columns()).find(|own| own.name == name);
            let data_type = match own {
                Some(own) => own.data_type.clone(),
                None if data_type == DataType::Void => DataType::String,
                None => data_type,
            };
            ColumnDefinition { name, data_type, comment: None }
        };
        let table = Table {
            id: TABLE_ID,
            version: 0,
            name: TableName { database: DATABASE.into(), name: NAME.into() },
            kind: TableKind::External,
            columns: upload.columns.into_iter().map(column).collect(),
            partition_columns: Vec::new(),
            storage: Default::default(),
            properties: BTreeMap::new(),
        };
        let uploaded =
            Some(Arc::new(Uploaded { table: Arc::new(table), feed: Mutex::new(Some(upload.feed)) }));
        self.prepare_attached(
            &sql,
            &[],
            Some(Arc::new(Attached { uploaded, replaced, ..Attached::default() })),
        )
    }
}

/// Whether overwriting the table leaves what a new one would hold.
fn has_columns(table: &Table, columns: &[Field]) -> bool {
    let own = table.columns.iter().map(|column| (&column.name, &column.data_type));
    table.partition_columns.is_empty()
        && own.eq(columns.iter().map(|column| (&column.name, &column.data_type)))
}

fn creation(target: &str, upload: &Upload) -> Result<String> {
    let mut options = upload.options.clone();
    let mut sql = format!("CREATE {}TABLE {target}", if upload.is_temporary { "TEMPORARY " } else { "" });
    if let Some(names) = options.remove("partitioned_by") {
        let names: Vec<_> = names.split(',').map(|name| quoted(name.trim())).collect();
        sql += &format!(" PARTITIONED BY ({})", names.join(", "));
    }
    let format = options.remove("format").unwrap_or_else(|| "ORC".to_owned());
    if format.is_empty() || !format.bytes().all(|byte| byte.is_ascii_alphabetic()) {
        return Err(Error::semantic(format!("'{format}' is no file format")));
    }
    sql += &format!(" STORED AS {format}");
    let literal = |text: &str| format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"));
    let properties: Vec<_> =
        options.iter().map(|(key, value)| format!("{}={}", literal(key), literal(value))).collect();
    Ok(if properties.is_empty() { sql } else { format!("{sql} TBLPROPERTIES ({})", properties.join(", ")) })
}

impl Context {
    /// Gives a `CREATE TABLE` the checks and the lock of the drop that goes with it, if any.
    pub fn with_replacement(&self, create: impl FnOnce() -> Result<Statement>) -> Result<Statement> {
        let Some(old) = self.replaced().cloned() else { return create() };
        let name = ObjectName { database: Some(old.name.database.clone()), name: old.name.name.clone() };
        access::check(self, &Ast::DropTable { name: name.clone(), if_exists: false, purge: false })?;
        self.base_table(&name)?;
        if self.catalog().is_shared() && !is_temporary(old.id) {
            let hint = "It cannot drop and create in one step. Drop the table first".to_owned();
            return Err(Error::unsupported("In a Hive Metastore, replacing a table by a different one")
                .with_hint(hint));
        }
        let context = self.clone();
        Ok(create()?.wrapped(move |action, client| {
            if old.transactional().is_some() {
                context.transaction().lock(&old, Operation::Define, client.cancellation)?;
            }
            action(client)
        }))
    }
}

impl TableSource for Uploaded {
    fn partition_count(&self) -> usize {
        1
    }

    fn partition_values(&self) -> &[ArrayRef] {
        &[]
    }

    fn scan(&self, request: ScanRequest) -> Result<Box<dyn SegmentStream>> {
        let feed = self.feed.lock().take().ok_or_else(|| Error::unsupported("Reading an upload twice"))?;
        let field = |column: &ColumnDefinition| Field::new(&column.name, column.data_type.clone());
        Ok(Box::new(Reader {
            feed: Some(feed),
            fields: self.table.columns.iter().map(field).collect(),
            request,
        }))
    }
}

struct Reader {
    /// `None` after the last rows.
    feed: Option<Feed>,
    fields: Vec<Field>,
    request: ScanRequest,
}

impl SegmentStream for Reader {
    fn next(&mut self) -> Result<Option<Segment>> {
        let ScanRequest { columns, cancellation, .. } = &self.request;
        while let Some(feed) = &mut self.feed {
            match feed(&self.fields, cancellation)? {
                None => self.feed = None,
                Some(Rows { len: 0, .. }) => {}
                Some(rows) => {
                    let chunk = |index: &usize| Arc::new(Chunk::Plain(rows.columns[*index].clone()));
                    let run = Run {
                        starts: vec![0; columns.len()],
                        partitions: vec![(0, rows.len as u32)],
                        live: None,
                    };
                    return Ok(Some(Segment {
                        columns: columns.iter().map(chunk).collect(),
                        runs: vec![run],
                    }));
                }
            }
        }
        Ok(None)
    }

    fn counters(&self) -> ScanCounters {
        ScanCounters::default()
    }
}
