//! A materialized view's query, bound so that nothing of any session or user is in it.
//!
//! It has no row filters or masks. Whoever builds from it, or reads what was built, is checked apart.

use std::sync::Arc;

use llap_binder::Bound;
use llap_core::text::zone;
use llap_core::{
    ColumnDefinition, DataType, Error, Field, Layout, Result, Table, TableKind, TableName, delta,
};
use llap_functions::Environment;
use llap_optimizer::views::Definition;
use llap_plan::{Expr, Node, Op, Query, walk};
use llap_storage::{fingerprint, mix};

use crate::context::Context;
use crate::query::{Binder, CodeUse};
use crate::settings::{Scope, Setting, Settings, keys};
use crate::{Engine, Session};

/// They decide what a text means, so a view keeps those of its author as properties.
pub const MEANING_SETTINGS: [&Setting; 5] = [
    keys::NULLS_LAST,
    keys::GROUP_BY_POSITION,
    keys::ORDER_BY_POSITION,
    keys::BOTH_BY_POSITION,
    keys::QUOTED_IDENTIFIERS,
];

/// The beginnings of the names of properties that decide no value that is read from a table's files.
const INERT_PROPERTIES: [&str; 14] = [
    "auto.purge",
    "bucketing_version",
    "comment",
    "compactor",
    "delta.",
    "last_modified_",
    "llap.",
    "no_auto_compaction",
    "no_cleanup",
    "orc.bloom.",
    "orc.compress",
    "spark.",
    "transactional",
    "transient_",
];

/// Far enough to change each part of a date and a time.
const LATER_NANOSECONDS: i128 = 40_000_000_123_456_789;

pub struct Compiled {
    /// Gives the view's columns.
    pub query: Query,
    pub definition: Definition,
    /// Those that it scans, in the order of their names.
    pub tables: Vec<Arc<Table>>,
    /// The logical views that it reads them through.
    pub views: Vec<Arc<Table>>,
    /// The users' code that it runs.
    pub code: Vec<CodeUse>,
    pub reading: Reading,
    /// Whether the same rows of its tables always give the same result.
    pub is_repeatable: bool,
    /// Whether some column of the view is sure to give back what was written.
    pub has_faithful_column: bool,
    /// Stands, in any process, for all but the tables' rows that decides the result.
    pub meaning: u64,
}

/// The values of the settings by which a session computes other values from the same files.
#[derive(Clone, PartialEq, Eq)]
pub struct Reading([String; 3]);

impl Reading {
    const SETTINGS: [&Setting; 3] = [keys::TIME_ZONE, keys::ORC_BY_POSITION, keys::EXTENDED_BOOLEANS];

    pub fn of(settings: &Settings) -> Self {
        let flag = |place: usize| settings.flag(Self::SETTINGS[place]).to_string();
        Self([zone::name(&settings.time_zone()), flag(1), flag(2)])
    }
}

impl Compiled {
    /// Where the query names one of the `known` tables, it is given that version.
    pub fn new(session: &Session, view: &Table, reading: &Reading, known: &[Arc<Table>]) -> Result<Self> {
        let materialized =
            view.materialized().ok_or_else(|| Error::internal("The view is not materialized"))?;
        let (mut context, text) =
            (neutral(session, view, reading)?, llap_parser::parse_query(&materialized.query)?);
        let (bound, inputs, code) = bind(&context, &text, known)?;
        if bound.query.output.len() != view.all_columns().count() {
            return Err(Error::semantic(format!("The query of {} no longer gives its columns", view.name)));
        }
        let mut scanned = Vec::new();
        each_node(&bound.query, &mut |node| scanned.extend(scan_of(node).map(|table| table.id)));
        let is_view = |table: &Arc<Table>| matches!(table.kind, TableKind::View { .. });
        let (mut views, mut tables): (Vec<_>, Vec<_>) = inputs.iter().cloned().partition(is_view);
        tables.retain(|table| scanned.contains(&table.id));
        [&mut tables, &mut views].into_iter().for_each(|list| list.sort_by(|a, b| a.name.cmp(&b.name)));
        for table in tables.iter().filter(|table| known.iter().all(|known| known.id != table.id)) {
            check_source(session.engine(), table)?;
        }

        // The time, the user and the contents of files become constants as a query is bound.
        let environment = context.environment.clone();
        let (user, database) = (format!("{}'", environment.user), format!("{}'", environment.database));
        let now = environment.now + LATER_NANOSECONDS;
        context.environment =
            Arc::new(Environment { now, user, database, files: None, ..Environment::clone(&environment) });
        let is_constant = bind(&context, &text, &inputs).is_ok_and(|(again, ..)| again.query == bound.query);

        let pairs = view.all_columns().zip(&bound.query.output).enumerate();
        let stored = pairs.map(|(place, (column, output))| {
            let is_kept = column.data_type == output.data_type && is_faithful(view, column, place);
            is_kept.then(|| Field::new(&column.name, column.data_type.clone()))
        });
        let stored: Vec<_> = stored.collect();
        let has_faithful_column = stored.iter().any(Option::is_some);
        let definition = Definition::new(before_narrowing(&bound), stored, &environment)?;
        // A row's file and its place in it change with a compaction.
        let is_stored = |(id, index): &(u64, usize)| {
            tables.iter().any(|table| table.id == *id && *index < table.all_columns().count())
        };
        let is_repeatable =
            is_constant && is_deterministic(&bound.query) && definition.reads.iter().all(is_stored);
        let (query, reading) = (bound.query, reading.clone());
        let mut compiled = Self {
            query,
            definition,
            tables,
            views,
            code,
            reading,
            is_repeatable,
            has_faithful_column,
            meaning: 0,
        };
        compiled.meaning = compiled.digest();
        Ok(compiled)
    }

    pub fn inputs(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.tables.iter().chain(&self.views)
    }

    pub fn sources(&self) -> Vec<TableName> {
        self.tables.iter().map(|table| table.name.clone()).collect()
    }

    /// The columns of an input on which the view's rows may depend, or may have under other logical views.
    pub fn columns_read<'a>(&self, table: &'a Table) -> Vec<&'a str> {
        let is_read = |index| {
            !self.views.is_empty()
                || !self.is_repeatable
                || self.definition.reads.contains(&(table.id, index))
        };
        let columns = table.all_columns().enumerate().filter(|(index, _)| is_read(*index));
        columns.map(|(_, column)| column.name.as_str()).collect()
    }

    pub fn views_are_current(&self, engine: &Engine) -> Result<bool> {
        for view in &self.views {
            if engine
                .catalog()
                .table(&view.name)?
                .is_none_or(|now| (&now.kind, &now.columns) != (&view.kind, &view.columns))
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn digest(&self) -> u64 {
        let mut digest = 0;
        let mut add = |text: &str| digest = mix(digest ^ fingerprint(text.as_bytes()));
        self.reading.0.iter().for_each(|value| add(value));
        for table in self.inputs() {
            let storage = &table.storage;
            [&table.name.to_string(), &storage.serde, &storage.input_format]
                .into_iter()
                .for_each(|it| add(it));
            if let TableKind::View { query, database, .. } = &table.kind {
                [query, database].into_iter().for_each(|text| add(text));
            }
            // A Delta table's id in its log.
            add(table
                .properties
                .get(delta::SNAPSHOT)
                .and_then(|it| it.rsplit_once('@'))
                .map_or("", |it| it.0));
            let read = self.columns_read(table);
            for (index, column) in table.all_columns().enumerate().filter(|(_, it)| read.contains(&&*it.name))
            {
                let place = table.partition_place(index).unwrap_or(index);
                add(&format!("{place} {} {}", column.name, column.data_type));
            }
            let properties = table.properties.iter().filter(|(key, _)| changes_reading(key));
            properties
                .chain(&storage.serde_properties)
                .for_each(|(key, value)| add(&format!("{key}={value}")));
        }
        // Typing folds some constants, so another user or another day may bind another query.
        let mut add_part = |part: &Expr| match part.as_column() {
            Some(id) => add(&self.query.column_names[id.0 as usize]),
            None => add(&format!("{:?}", part.op)),
        };
        each_node(&self.query, &mut |node| {
            walk::expressions(node, &mut |expr| {
                // A star passes on the columns that a source gains.
                if expr.as_column().is_none() {
                    expr.walk(&mut add_part);
                }
            });
        });
        digest
    }
}

/// Whether a table's property may change what its files are taken to hold.
pub fn changes_reading(key: &str) -> bool {
    let key = key.to_lowercase();
    !INERT_PROPERTIES.iter().any(|inert| key.starts_with(inert))
}

/// A context with no temporary objects and no checks. A check that the author waived must not fail others.
fn neutral(session: &Session, view: &Table, reading: &Reading) -> Result<Context> {
    let mut settings = Settings::default();
    let own = MEANING_SETTINGS.into_iter().filter_map(|it| Some((it, view.properties.get(it.key)?.as_str())));
    let waived = [keys::TYPE_SAFETY, keys::STRICT_TIMESTAMPS].map(|setting| (setting, "false"));
    for (setting, value) in
        own.chain(waived).chain(Reading::SETTINGS.into_iter().zip(reading.0.iter().map(|it| &**it)))
    {
        settings.set(setting.key, value, Scope::Daemon)?;
    }
    let session = session.sibling();
    let mut state = session.update(|state| state.clone());
    (state.settings, state.database) = (Arc::new(settings), view.name.database.clone());
    let mut context = Context::new(session, state);
    context.grantee = None;
    Ok(context)
}

fn bind(
    context: &Context,
    text: &llap_parser::ast::Query,
    known: &[Arc<Table>],
) -> Result<(Bound, Vec<Arc<Table>>, Vec<CodeUse>)> {
    let binder = Binder::without_macros(context);
    known.iter().for_each(|table| binder.add(table.clone()));
    let (bound, code) = (binder.bind_unguarded(text)?, binder.code.take());
    Ok((bound, binder.into_tables().collect(), code))
}

fn check_source(engine: &Engine, table: &Table) -> Result<()> {
    let problem = match engine.catalog().table(&table.name)? {
        Some(_) if table.materialized().is_some() => "another materialized view",
        Some(stored) if stored.id == table.id => return Ok(()),
        _ => "which is not the present state of a table in the catalog",
    };
    Err(Error::semantic(format!("A materialized view cannot read {}, {problem}", table.name)))
}

fn each_node<'a>(query: &'a Query, visit: &mut dyn FnMut(&'a Node)) {
    query
        .shared
        .iter()
        .chain([&query.root])
        .for_each(|plan| walk::nodes(plan, &mut |plan| visit(&plan.node)));
}

fn scan_of(node: &Node) -> Option<&Arc<Table>> {
    if let Node::Scan(scan) = node { Some(&scan.table) } else { None }
}

/// Users' code does not count, since it can change while the view's definition stays.
fn is_deterministic(query: &Query) -> bool {
    let mut is_deterministic = true;
    each_node(query, &mut |node| {
        is_deterministic &= match node {
            Node::Aggregate(aggregate) => aggregate.calls.iter().all(|(_, call)| call.routine.is_none()),
            Node::Window(window) => window.calls.iter().all(|(_, call)| call.call.routine.is_none()),
            _ => true,
        };
        walk::expressions(node, &mut |expr| {
            is_deterministic &= llap_functions::is_deterministic(expr);
            expr.walk(&mut |part| is_deterministic &= !matches!(part.op, Op::Routine(_)));
        });
    });
    is_deterministic
}

/// Another query has these results in their first types, unless they are its own last ones.
fn before_narrowing(Bound { query, is_narrowed, .. }: &Bound) -> Query {
    let mut query = query.clone();
    if let (Node::Project(exprs), true) = (&query.root.node, is_narrowed) {
        for column in &mut query.output {
            if let Some((_, expr)) = exprs.iter().find(|(id, _)| *id == column.id) {
                let source = expr.args.first().unwrap_or(expr);
                (column.id, column.data_type) =
                    (source.as_column().unwrap_or(column.id), source.data_type.clone());
            }
        }
        query.root = query.root.inputs.remove(0);
    }
    query
}

/// Text formats confuse some values with delimiters or with NULL, and so do the names of directories.
fn is_faithful(view: &Table, column: &ColumnDefinition, place: usize) -> bool {
    let is_stored_as = |name| llap_formats::stored_as(name).is_ok_and(|it| it.serde == view.storage.serde);
    let is_flat = column.data_type.layout() != Layout::Nested
        && !matches!(column.data_type, DataType::Timestamp | DataType::TimestampLocalTz);
    match view.partition_place(place) {
        Some(_) => {
            is_flat && column.data_type != DataType::Binary && column.data_type.layout() != Layout::Double
        }
        // Its owner could make it give any value, to whoever is answered from it.
        None if view.storage.serde_properties.keys().any(|key| key.starts_with("llap.")) => false,
        None => is_stored_as("orc") || is_flat && is_stored_as("parquet"),
    }
}
