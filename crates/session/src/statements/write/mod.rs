//! Runs the writes of an `INSERT`, `UPDATE`, `DELETE`, `MERGE` or `CREATE TABLE AS SELECT`.
//!
//! Each query is staged in turn, from snapshots taken before any of them. One commit then publishes
//! them all, so a multi-insert is wholly present or wholly absent. Only if it writes both transactional
//! and plain tables are there two commits, the transaction's first.

pub mod delegated;
mod delta;
mod effects;
mod publish;
mod spelling;
mod stage;
pub mod transactional;
pub mod view;

use std::sync::Arc;

use llap_catalog::TableDetails;
use llap_catalog::transactions::Operation;
use llap_core::{DataType, Error, Result, Table, Value};
use llap_parser::ast;
use llap_plan::{Column, ColumnId, Expr, Node, Plan, Query, Sort, SortKey};
use llap_store::cancellable;

pub use self::stage::buffer_bytes;
use super::constraints::Checks;
use super::definition::column_index;
use crate::context::Context;
use crate::query::{Binder, Sources, bind_and_open};
use crate::settings::keys;
use crate::statement::{Client, add_counters};
use crate::{Outcome, Statement};

pub struct Write {
    /// Gives the table's data columns, then the bucket if it has buckets, then its dynamic partition columns.
    /// For `Target::Rows`, `llap_binder::bind_modify` tells what differs.
    pub query: Query,
    pub destination: Destination,
}

pub struct Destination {
    target: Target,
    table: Arc<Table>,
    /// Of the leading partition columns.
    static_values: Vec<String>,
    checks: Checks,
    /// Whether the files must keep the order of the query's rows.
    is_ordered: bool,
    /// Whether the query asks, by `DISTRIBUTE BY` columns, that a partition have one writer.
    is_distributed: bool,
    /// Whether the point is to have as few files as can be, so that one process must write them.
    pub merges_files: bool,
}

pub enum Target {
    Table {
        details: TableDetails,
        is_overwrite: bool,
    },
    NewTable {
        details: TableDetails,
        if_not_exists: bool,
    },
    /// Those that are updated or deleted, and any that the same `MERGE` inserts.
    Rows {
        details: TableDetails,
        verb: &'static str,
        adds_rows: bool,
        adds_partitions: bool,
    },
    Directory,
}

pub fn prepare(
    context: Context,
    bind: impl Fn(&Binder) -> Result<Vec<Write>> + Send + 'static,
) -> Result<Statement> {
    let (writes, sources) = bind_and_open(&context, |binder| {
        // Locks come before snapshots, and only a running statement can wait for them.
        bind(binder).inspect(|writes| {
            if !locks(writes).is_empty() {
                binder.forget_tables();
            }
        })
    })?;
    Ok(Statement::new(None, move |client| {
        if delta::is_among(&writes) {
            return delta::run_until_committed(&context, (writes, sources), &bind, client);
        }
        let locks = locks(&writes);
        if locks.is_empty() {
            return run(&context, writes, sources, client, &|| Ok(()));
        }
        context.transaction().lock_all(&locks, client.cancellation)?;
        let (writes, sources) = cancellable(client.cancellation, || bind_and_open(&context, bind))?;
        run(&context, writes, sources, client, &|| Ok(()))
    }))
}

fn locks(writes: &[Write]) -> Vec<(&Table, Operation)> {
    let destinations = writes.iter().map(|write| &write.destination);
    let transactional = destinations.filter(|destination| destination.table.transactional().is_some());
    transactional.map(|destination| (&*destination.table, destination.target.operation())).collect()
}

/// `check` can refuse a commit to plain tables. It runs with other writers kept out.
pub fn run(
    context: &Context,
    writes: Vec<Write>,
    sources: Sources,
    client: &Client,
    check: &dyn Fn() -> Result<()>,
) -> Result<Outcome> {
    if delta::is_among(&writes) {
        return delta::run(context, writes, sources, client);
    }
    let has_transaction = !locks(&writes).is_empty();
    let (mut scan, mut outputs) = (Default::default(), Vec::new());
    for (Write { query, destination }, branch) in writes.into_iter().zip(0..) {
        let (output, profile) = stage_query(context, &sources, (&destination, branch), query, client)?;
        add_counters(&mut scan, profile.scan_counters());
        outputs.push((destination, output));
    }
    // Lets the commit remove at once the files that it replaces.
    drop(sources);
    let modified_rows = Some(outputs.iter().map(|(_, output)| output.modified_rows).sum());

    let (in_place, journaled): (Vec<_>, Vec<_>) =
        outputs.into_iter().partition(|(destination, _)| !destination.is_journaled());
    if has_transaction {
        transactional::commit(context, &in_place, client.cancellation)?;
    }
    if in_place.is_empty() {
        context.edit(|edit| {
            client.cancellation.check()?;
            check()?;
            publish::publish(context, &journaled, edit)
        })?;
    } else if !journaled.is_empty() {
        context.edit(|edit| publish::publish(context, &journaled, edit)).map_err(|error| {
            error.with_hint("The statement's writes to transactional tables have been committed".to_owned())
        })?;
    }
    Ok(Outcome { modified_rows, scan, ..Outcome::default() })
}

/// `branch` is the write's position in its statement.
fn stage_query(
    context: &Context,
    sources: &Sources,
    (destination, branch): (&Destination, u32),
    query: Query,
    client: &Client,
) -> Result<(stage::Output, llap_exec::Profile)> {
    let query = cancellable(client.cancellation, || sources.optimize(context, query))?;
    let execution = sources.query_context(context, client);
    if !matches!(destination.target, Target::Directory) {
        context.activity.note_written(destination.table.name.clone());
    }
    delegated::stage(context, sources, destination, branch, query, execution)
}

impl Write {
    /// `query` is `source` bound. `values` compute from it the table's data columns, then its dynamic
    /// partition columns.
    pub fn new(
        context: &Context,
        target: Target,
        table: Arc<Table>,
        static_values: Vec<String>,
        source: &ast::Query,
        mut query: Query,
        values: Vec<Expr>,
    ) -> Result<Self> {
        let written = table.columns.iter().chain(&table.partition_columns[static_values.len()..]);
        let mut projection = Vec::new();
        query.output.clear();
        for (column, value) in written.zip(values) {
            let output = new_column(&mut query, &column.name, &column.data_type);
            projection
                .push((output.id, llap_functions::cast(value, &column.data_type, &context.environment)?));
            query.output.push(output);
        }
        let query = on_top(query, Node::Project(projection));
        let mut write = Self::of_typed(context, target, table, static_values, query)?;
        write.destination.is_ordered |= !source.order_by.is_empty() || !source.sort_by.is_empty();
        write.destination.is_distributed =
            source.distribute_by.iter().any(|key| matches!(key, ast::Expr::Column(..)));
        if !write.destination.is_ordered && context.settings.flag(keys::SORT_DYNAMIC_PARTITIONS) {
            let dynamic = &write.query.output[write.destination.table.columns.len()..];
            let key =
                |column: &Column| SortKey { expr: column.expr(), descending: false, nulls_first: false };
            let keys: Vec<_> = dynamic.iter().map(key).collect();
            if !keys.is_empty() {
                write.query = on_top(write.query, Node::Sort(Sort { keys, limit: None }));
                write.destination.is_ordered = true;
            }
        }
        Ok(write)
    }

    /// `query` gives all that [`Write::query`] does, apart from the bucket.
    pub fn of_typed(
        context: &Context,
        target: Target,
        table: Arc<Table>,
        static_values: Vec<String>,
        mut query: Query,
    ) -> Result<Self> {
        let checks = match &target {
            Target::Table { details, .. }
            | Target::NewTable { details, .. }
            | Target::Rows { details, .. } => Checks::new(context, &table, details)?,
            Target::Directory => Checks::default(),
        };
        let is_ordered = table.storage.buckets.is_some() && target.adds_rows();
        if is_ordered {
            query = sort_by_bucket(context, &table, query)?;
        }
        Ok(Self {
            query,
            destination: Destination {
                target,
                table,
                static_values,
                checks,
                is_ordered,
                is_distributed: false,
                merges_files: false,
            },
        })
    }
}

impl Target {
    fn adds_rows(&self) -> bool {
        !matches!(self, Self::Rows { adds_rows: false, .. })
    }

    fn operation(&self) -> Operation {
        match self {
            Self::Table { is_overwrite: false, .. } | Self::NewTable { .. } => Operation::Insert,
            Self::Table { is_overwrite: true, .. } | Self::Directory => Operation::Overwrite,
            Self::Rows { adds_rows: true, .. } => Operation::Update,
            Self::Rows { adds_rows: false, .. } => Operation::Delete,
        }
    }
}

impl Destination {
    /// Whether its files appear through the journal. Those of a new transactional table do, under a write
    /// id that has already committed, so that the table never exists without its rows.
    fn is_journaled(&self) -> bool {
        self.table.transactional().is_none() || matches!(self.target, Target::NewTable { .. })
    }

    /// For `EXPLAIN AUTHORIZATION`.
    pub fn entity(&self) -> String {
        match self.target {
            Target::Directory => self.table.storage.location.clone(),
            _ => super::dependencies::entity(&self.table.name),
        }
    }

    /// For `EXPLAIN`.
    pub fn title(&self) -> String {
        match self.target {
            Target::Table { is_overwrite: true, .. } => format!("Overwrite {}", self.table.name),
            Target::Table { is_overwrite: false, .. } => format!("Insert into {}", self.table.name),
            Target::NewTable { .. } => format!("Create {}", self.table.name),
            Target::Rows { verb, .. } => format!("{verb} {}", self.table.name),
            Target::Directory => format!("Overwrite {}", self.table.storage.location),
        }
    }
}

/// Adds each row's bucket to the output, and sorts by it and then by the table's own order.
fn sort_by_bucket(context: &Context, table: &Table, mut query: Query) -> Result<Query> {
    let buckets =
        table.storage.buckets.as_ref().ok_or_else(|| Error::internal("The table has no buckets"))?;
    let call = |name, args| llap_functions::call(name, args, &context.environment);
    let int = |value: i64| Expr::literal(Value::Long(value), DataType::Int);
    let column = |name: &String| Ok(query.output[column_index(table, name)?].expr());

    let keys = buckets.columns.iter().map(column).collect::<Result<_>>()?;
    let hash = call(if table.has_murmur_buckets() { "murmur_hash" } else { "hash" }, keys)?;
    let number = call("%", vec![call("&", vec![hash, int(i32::MAX.into())])?, int(buckets.count.into())])?;
    // Hive's files put NULL first when they ascend, whatever `hive.default.nulls.last` says.
    let sort_key = |expr, descending: bool| SortKey { expr, descending, nulls_first: !descending };
    let order = buckets.sorted_by.iter().map(|(name, descends)| Ok(sort_key(column(name)?, *descends)));
    let mut keys = order.collect::<Result<Vec<_>>>()?;

    let bucket = new_column(&mut query, "bucket", &number.data_type);
    keys.insert(0, sort_key(bucket.expr(), false));
    let projection =
        query.output.iter().map(|column| (column.id, column.expr())).chain([(bucket.id, number)]).collect();
    query.output.insert(table.columns.len(), bucket);
    Ok(on_top(on_top(query, Node::Project(projection)), Node::Sort(Sort { keys, limit: None })))
}

fn new_column(query: &mut Query, name: &str, data_type: &DataType) -> Column {
    query.column_names.push(name.into());
    Column { id: ColumnId(query.column_names.len() as u32 - 1), data_type: data_type.clone() }
}

fn on_top(query: Query, node: Node) -> Query {
    Query { root: Plan::new(node, vec![query.root]), ..query }
}
