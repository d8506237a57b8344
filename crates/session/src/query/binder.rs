//! What the binder learns of a session: its tables, its functions, and what its user may see.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use llap_binder::{Bound, Guard, Reader, Tables};
use llap_core::{Error, Result, Table, TableKind, TableName};
use llap_parser::ast;
use llap_plan::Query;
use llap_storage::Snapshot;
use llap_storage::delta::is_past;

use super::Sources;
use crate::context::Context;
use crate::settings::{Settings, keys};
use crate::{strict, system};

/// Binds a statement's queries and takes a snapshot of each table that they name, all at one moment.
pub fn bind_and_open<T>(context: &Context, bind: impl Fn(&Binder) -> Result<T>) -> Result<(T, Sources)> {
    loop {
        let opened = bind_and_open_once(context, &bind);
        if !context.transaction().must_bind_again()? {
            return opened;
        }
    }
}

fn bind_and_open_once<T>(context: &Context, bind: impl Fn(&Binder) -> Result<T>) -> Result<(T, Sources)> {
    context.engine().read(|| {
        let binder = Binder::new(context);
        let bound = bind(&binder)?;
        context.activity.note_read(binder.tables.borrow().values());
        binder.tables.borrow_mut().retain(|id, _| !system::is_system(*id));
        context.transaction().read(binder.tables.borrow().values().map(|table| &**table))?;
        let (mut snapshots, split_tables) = (binder.snapshots.take(), binder.split_tables.take());
        for table in binder.into_tables().filter(|table| !matches!(table.kind, TableKind::View { .. })) {
            let snapshot = context.snapshot(&table)?;
            let is_split = split_tables.contains(&table.id);
            snapshots.insert(table.id, if is_split { Arc::new(snapshot.by_file()?) } else { snapshot });
        }
        Ok((bound, Sources(snapshots)))
    })
}

/// Binds queries, and remembers the tables and views that they name.
pub struct Binder<'a> {
    pub context: &'a Context,
    options: llap_binder::Options,
    sees_temporary_functions: bool,
    tables: RefCell<BTreeMap<u64, Arc<Table>>>,
    /// The Delta table that the statement writes, in the version that its commit will follow.
    pub written: RefCell<Option<Arc<Table>>>,
    /// The ids of those whose file names are read.
    split_tables: RefCell<BTreeSet<u64>>,
    /// For each table or view that views have read, by its id, the names of those views.
    parents: RefCell<BTreeMap<u64, BTreeSet<TableName>>>,
    /// Those of tables that are in no catalog, by their ids.
    snapshots: RefCell<HashMap<u64, Arc<Snapshot>>>,
    /// Whether a row filter, a mask or another's view may hide rows from the user.
    has_guards: std::cell::Cell<bool>,
    /// The materialized views of its tables, and why each is read or not.
    pub view_reasons: RefCell<Vec<(Arc<Table>, crate::views::Reason)>>,
    pub code: RefCell<Vec<CodeUse>>,
}

/// A function that needs the privilege for running code, or with none a script, and on whose behalf it runs.
pub type CodeUse = (Option<String>, Reader);

impl<'a> Binder<'a> {
    pub fn new(context: &'a Context) -> Self {
        let mut binder = Self::without_macros(context);
        binder.options.macros = context.macros.clone();
        binder.sees_temporary_functions = true;
        binder
    }

    /// For a query that outlives the session.
    pub fn without_macros(context: &'a Context) -> Self {
        let options = binder_options(&context.settings);
        Self {
            context,
            options,
            sees_temporary_functions: false,
            tables: RefCell::default(),
            written: RefCell::default(),
            split_tables: RefCell::default(),
            parents: RefCell::default(),
            snapshots: RefCell::default(),
            has_guards: false.into(),
            view_reasons: RefCell::default(),
            code: RefCell::default(),
        }
    }

    pub fn bind(&self, query: &ast::Query) -> Result<Bound> {
        let bound = self.bind_unguarded(query)?;
        strict::check(self.context, &bound.query).map(|()| bound)
    }

    /// For a query that may be answered from materialized views.
    pub fn bind_with_views(&self, query: &ast::Query) -> Result<Bound> {
        let mut bound = self.bind(query)?;
        let reasons = crate::views::rewrite(self, &mut bound.query)?;
        self.view_reasons.borrow_mut().extend(reasons);
        Ok(bound)
    }

    pub fn bind_modify(&self, statement: &ast::Modify, modified: &llap_binder::Modified) -> Result<Query> {
        let environment = &self.context.environment;
        let query = llap_binder::bind_modify(statement, modified, self, &self.options, environment)?;
        strict::check(self.context, &query).map(|()| query)
    }

    /// For a query that does not run, or is meant to read a whole table.
    pub fn bind_unguarded(&self, query: &ast::Query) -> Result<Bound> {
        llap_binder::bind_query(query, self, &self.options, &self.context.environment)
    }

    /// The tables and views so far, each with the views that read it.
    pub fn inputs(&self) -> Vec<(Arc<Table>, BTreeSet<TableName>)> {
        let parents = |id| self.parents.borrow().get(id).cloned().unwrap_or_default();
        self.tables.borrow().iter().map(|(id, table)| (table.clone(), parents(id))).collect()
    }

    pub fn tables_where(&self, test: impl Fn(&Table) -> bool) -> Vec<Arc<Table>> {
        self.tables.borrow().values().filter(|table| test(table)).cloned().collect()
    }

    /// For a table that the statement reads without naming it.
    pub fn add(&self, table: Arc<Table>) {
        self.tables.borrow_mut().insert(table.id, table);
    }

    pub fn add_snapshot(&self, table_id: u64, snapshot: Arc<Snapshot>) {
        self.snapshots.borrow_mut().insert(table_id, snapshot);
    }

    pub fn has_guards(&self) -> bool {
        self.has_guards.get()
    }

    pub fn has_named(&self, database: &str, name: &str) -> bool {
        self.tables.borrow().values().any(|table| table.name.database == database && table.name.name == name)
    }

    /// For a statement that will be bound again before it reads them.
    pub fn forget_tables(&self) {
        self.tables.borrow_mut().clear();
    }

    pub fn into_tables(self) -> impl Iterator<Item = Arc<Table>> + use<> {
        self.tables.into_inner().into_values()
    }
}

/// They have no macros.
pub fn binder_options(settings: &Settings) -> llap_binder::Options {
    let flag = |setting| settings.flag(setting);
    llap_binder::Options {
        nulls_last: flag(keys::NULLS_LAST),
        group_by_position: flag(keys::GROUP_BY_POSITION) || flag(keys::BOTH_BY_POSITION),
        order_by_position: flag(keys::ORDER_BY_POSITION) || flag(keys::BOTH_BY_POSITION),
        unique_column_names: flag(keys::UNIQUE_COLUMN_NAMES),
        has_column_patterns: settings.is(keys::QUOTED_IDENTIFIERS, "none"),
        order_needs_limit: settings.is_strict(keys::ORDER_NEEDS_LIMIT),
        offset_needs_order: settings.is_strict(keys::OFFSET_NEEDS_ORDER),
        scripts_may_stop_reading: flag(keys::PARTIAL_CONSUMPTION),
        macros: Arc::default(),
    }
}

impl Tables for Binder<'_> {
    fn table(&self, name: &TableName) -> Result<Option<Arc<Table>>> {
        if let Some(uploaded) = self.context.uploaded().filter(|uploaded| uploaded.table.name == *name) {
            return Ok(Some(uploaded.table.clone()));
        }
        // A statement may name a table many times, and a metastore is far away.
        if let Some(table) = self.tables.borrow().values().find(|it| it.name == *name && !is_past(it.id)) {
            return Ok(Some(table.clone()));
        }
        if let Some(written) = self.written.borrow().clone().filter(|written| written.name == *name) {
            self.add(written.clone());
            return Ok(Some(written));
        }
        let table = match name.database == ast::FILES_DATABASE {
            true => Some(self.context.files_as_table(&name.name)?),
            false => system::or_stored(name, self.context.find_table(name))?,
        };
        self.tables.borrow_mut().extend(table.iter().map(|table| (table.id, table.clone())));
        Ok(table)
    }

    fn past(&self, table: &Table, past: &ast::Past) -> Result<Arc<Table>> {
        crate::statements::delta::resolve_past(self.context, table, past)
            .inspect(|past| self.add(past.clone()))
    }

    fn table_names(&self, database: &str) -> Result<Vec<String>> {
        self.context.visible_table_names(database)
    }

    fn guard(&self, table: &Table, reader: &Reader) -> Result<Option<Guard>> {
        if self.context.is_uploaded(table) {
            return Ok(None);
        }
        let guard = self.context.grantee.as_ref().map(|grantee| grantee.guard(table, reader)).transpose()?;
        if let Some(guard) = guard.as_ref().filter(|_| self.context.limited_user().is_some()) {
            let is_named = reader.views.is_empty() && !reader.is_policy;
            let is_restricted = !guard.filters.is_empty() || !guard.masks.is_empty();
            self.context.activity.note_guard(table, is_named, is_restricted);
            self.has_guards.set(self.has_guards() || is_restricted || guard.foreign_view.is_some());
        }
        Ok(guard)
    }

    fn check_columns(&self, table: &Table, reader: &Reader, columns: &[&str]) -> Result<()> {
        if is_past(table.id) {
            let present =
                self.table(&table.name)?.ok_or_else(|| llap_catalog::table_not_found(&table.name))?;
            // Whoever may read any column may know when and how its rows changed.
            let is_own = |name: &&str| {
                !crate::statements::delta::is_of_feed(name)
                    || present.all_columns().any(|it| it.name == *name)
            };
            let own: Vec<_> = columns.iter().copied().filter(is_own).collect();
            return self.check_columns(&present, reader, &own);
        }
        if self.context.is_uploaded(table) {
            return Ok(());
        }
        self.context.grantee.as_ref().map_or(Ok(()), |grantee| grantee.check_columns(table, reader, columns))
    }

    fn check_reflection(&self, reader: &Reader) -> Result<()> {
        self.code.borrow_mut().push((Some("reflect".to_owned()), reader.clone()));
        self.context.limited_user().map_or(Ok(()), |grantee| grantee.check_reflection(reader))
    }

    fn temporary_function(&self, name: &str) -> Result<Option<Arc<llap_workers::Function>>> {
        if self.sees_temporary_functions { self.context.temporary_function(name) } else { Ok(None) }
    }

    fn permanent_function(
        &self,
        name: &TableName,
        reader: &Reader,
    ) -> Result<Option<Arc<llap_workers::Function>>> {
        let function = self.context.permanent_function(name, reader)?;
        self.code.borrow_mut().extend(function.iter().map(|_| (Some(name.to_string()), reader.clone())));
        Ok(function)
    }

    fn check_code(&self, function: Option<&str>, reader: &Reader) -> Result<()> {
        self.code.borrow_mut().push((function.map(str::to_owned), reader.clone()));
        self.context.check_code(function, reader)
    }

    fn script_sandbox(&self) -> Result<llap_plan::Sandbox> {
        Ok(self.context.script_sandbox())
    }

    fn policy_error(&self, table: &Table, error: Error) -> Error {
        self.context.limited_user().map(|grantee| grantee.policy_error(table, &error)).unwrap_or(error)
    }

    fn read_by_view(&self, table: &Table, view: &TableName) {
        self.parents.borrow_mut().entry(table.id).or_default().insert(view.clone());
    }

    fn bytes(&self, table: &Arc<Table>) -> Result<u64> {
        self.context.snapshot(table)?.bytes()
    }

    fn split_by_file(&self, table: &Table) -> Result<()> {
        system::check_has_files(table)?;
        self.split_tables.borrow_mut().insert(table.id);
        Ok(())
    }
}
