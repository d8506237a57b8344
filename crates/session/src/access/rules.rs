//! What each kind of statement needs. No match here has a wildcard arm, so that a new kind of statement
//! does not compile until it has a rule.
//!
//! Queries within a statement are checked as they are bound. A table that does not exist is left for the
//! statement to report.

#![deny(clippy::wildcard_enum_match_arm)]

use std::sync::Arc;
use std::sync::atomic::Ordering;

use llap_access::Object;
use llap_catalog::Catalog;
use llap_core::{Error, Result, Table, TableName};
use llap_parser::ast::DeltaAction;
use llap_parser::ast::Privilege::{Alter, Create, Delete, Drop, Insert, Select, Update};
use llap_parser::ast::{
    ActivityScope, AlterAction, AlterDatabase, AlterTable, Code, Constraint, ConstraintKind, CreateTable,
    DELTA_FORMAT, Describe, DescribeStyle, FileFormat, InsertTarget, Materialized, ObjectName, Privilege,
    Properties, RowAction, Show, ShowActivity, Statement as Ast, Workload,
};

use super::directories::Claim;
use super::grantee::{Grantee, Pin};
use crate::context::Context;
use crate::query::Binder;
use crate::statements::definition::owns_files;
use crate::temporary::is_temporary;

/// Properties by which Hive and Spark name a table's files.
const LOCATION_PROPERTIES: [&str; 3] = ["location", "metadata_location", "path"];

/// Every statement passes here before it is prepared.
pub fn check(context: &Context, statement: &Ast) -> Result<()> {
    if let Ast::AlterTable(alter) = statement {
        check_columns_stay(context, alter)?;
    }
    context.grantee.as_ref().map_or(Ok(()), |grantee| Check { context, grantee }.statement(statement))
}

struct Check<'a> {
    context: &'a Context,
    grantee: &'a Grantee,
}

impl Check<'_> {
    fn statement(&self, statement: &Ast) -> Result<()> {
        let grantee = self.grantee;
        match statement {
            // Settings refuse those that are restricted, and statements about access check their own.
            Ast::Query(_) | Ast::Set(_) | Ast::Reset(_) | Ast::Use(_) | Ast::Access(_) => Ok(()),
            Ast::Insert(inserts) => inserts.iter().try_for_each(|insert| match &insert.target {
                InsertTarget::Table { name, columns, .. } if self.adds_columns(name, columns) => self
                    .change(name, if insert.overwrite { &[Insert, Delete, Alter] } else { &[Insert, Alter] }),
                InsertTarget::Table { name, .. } if insert.overwrite => self.change(name, &[Insert, Delete]),
                InsertTarget::Table { name, .. } => self.table(name, &[Insert]).map(drop),
                InsertTarget::Directory { .. } => grantee.need_admin("write to a directory"),
            }),
            Ast::Modify(modify) => modify.clauses.iter().try_for_each(|clause| {
                let privilege = match clause.action {
                    RowAction::Insert { .. } => Insert,
                    RowAction::Update(_) => Update,
                    RowAction::Delete => Delete,
                };
                self.change(&modify.table, &[Select, privilege])
            }),
            Ast::Load(load) => {
                grantee.note(&self.context.qualify(&load.table), &[]);
                grantee.need_admin("load files")
            }
            // A plan shows filters, and counts of the rows that they hide.
            Ast::Explain { statement, .. } => self.unguarded().statement(statement),
            Ast::Analyze(analyze) => self.unguarded().change(&analyze.table, &[Select, Insert]),
            Ast::Compact(compact) => {
                self.properties(&compact.properties)?;
                self.unguarded().change(&compact.table, &[Select, Alter])
            }
            Ast::Delta(delta) => match delta.action {
                DeltaAction::History { .. } => self.change(&delta.table, &[Select]),
                DeltaAction::Optimize { .. } => self.change(&delta.table, &[Select, Alter]),
                DeltaAction::Restore(_) => self.change(&delta.table, &[Select, Insert, Delete, Alter]),
                DeltaAction::Vacuum { .. } => self.change(&delta.table, &[Select, Delete, Alter]),
            },
            Ast::CacheTable(cache) => self.change(&cache.table, &[Select]),
            Ast::Truncate { table, .. } => self.change(table, &[Delete]),
            Ast::Msck { table, .. } => self.change(table, &[Select, Alter]),

            Ast::CreateDatabase(create) => {
                self.location(create.location.is_some() || create.managed_location.is_some())?;
                // Its tables would take the place of the system's, for everybody.
                if crate::system::is_database(&create.name) {
                    grantee.need_admin("create a database of system tables")?;
                }
                let exists = self.context.catalog().database(&create.name)?.is_some();
                if exists { Ok(()) } else { self.database(Create, &create.name, None) }
            }
            Ast::AlterDatabase(name, action) => match action {
                AlterDatabase::SetProperties(_) => self.database(Alter, name, None),
                AlterDatabase::SetLocation(_) | AlterDatabase::SetManagedLocation(_) => self.location(true),
                AlterDatabase::SetOwner(_) => grantee.need_admin("change an owner"),
            },
            Ast::DropDatabase { name, cascade, .. } => {
                self.database(Drop, name, None)?;
                let looks_inside = *cascade && !grantee.is_admin();
                let tables =
                    if looks_inside { self.context.catalog().tables_and_hidden(name)? } else { Vec::new() };
                tables
                    .iter()
                    .try_for_each(|it| self.privileges(it, &[Drop]).and_then(|()| self.unrestricted(it)))
            }
            Ast::CreateTable(create) => self.create_table(create),
            Ast::CreateView(create) => {
                let name = self.context.qualify(&create.name);
                let existing = self.context.engine().catalog().table(&name)?;
                match existing.filter(|_| create.or_replace) {
                    // The new text would have the owner's rights.
                    Some(view) => {
                        let is_owner = grantee.details(&view)?.owner == grantee.subject.user;
                        grantee.need(is_owner, format_args!("does not own the view {name}"))?;
                        self.unrestricted(&view)?;
                    }
                    None => self.database(Create, &name.database, Some(&name.name))?,
                }
                if create.or_replace {
                    let hidden = self.table(&create.name, &[])?.is_some_and(|it| is_temporary(it.id));
                    grantee.need(!hidden, format_args!("has a temporary table that hides {name}"))?;
                }
                Binder::without_macros(self.context).bind_unguarded(&create.query).map(drop)
            }
            // The right to read its sources whole is checked as its query is bound.
            Ast::Materialized(statement) => match statement {
                Materialized::Create(create) => self.unguarded().create_table(&create.table),
                Materialized::Drop { name, .. } => self.table(name, &[Drop]).map(drop),
                Materialized::Rebuild(name) | Materialized::SetRewrite { name, .. } => {
                    self.change(name, &[Alter])
                }
            },
            Ast::AlterTable(alter) => self.alter_table(alter),
            Ast::DropTable { name, .. } | Ast::DropView { name, .. } => self.change(name, &[Drop]),
            Ast::Code(Code::Reload | Code::List(..) | Code::Delete(..)) => Ok(()),
            Ast::Code(Code::Add(..)) => grantee.need_admin("add jars or files"),
            Ast::Code(Code::Create(_) | Code::Drop { .. }) => grantee.need_admin("define functions"),
            // As in Hive. A macro hides a built-in function.
            Ast::CreateMacro { .. } | Ast::DropMacro { .. } => grantee.need_admin("define macros"),

            Ast::Show(show) => self.show(show),
            Ast::Describe(describe) => match describe {
                Describe::Function { .. } => Ok(()),
                Describe::Database { name, .. } => self.sees_database(name),
                Describe::Table { name, partition, style, .. } => {
                    let is_plain = *style == DescribeStyle::Plain && partition.is_empty();
                    if is_plain { self.sees(name) } else { self.change(name, &[Select]) }
                }
            },
            // Each lists only what the user may see.
            Ast::ShowActivity(activity) => match activity {
                ShowActivity::Transactions => Ok(()),
                ShowActivity::Locks(scope) | ShowActivity::Compactions(scope, _) => match scope {
                    ActivityScope::All | ActivityScope::Database(_) => Ok(()),
                    ActivityScope::Table(name, _) => self.change(name, &[Select]),
                },
            },
            Ast::ShowCache => grantee.need_admin("inspect the cache"),
            Ast::AbortTransactions(_) => grantee.need_admin("abort transactions"),
            Ast::Workload(workload) => match workload {
                // Both reach only the user's own statements.
                Workload::ShowProcessList | Workload::Kill(_) => Ok(()),
                Workload::Change(_)
                | Workload::Enable
                | Workload::ShowPlans
                | Workload::ShowPlan(_)
                | Workload::Validate(_) => grantee.need_admin("manage workloads"),
            },
        }
    }

    /// Whether an insert with this column list may change a Delta table's schema.
    fn adds_columns(&self, name: &ObjectName, listed: &[String]) -> bool {
        let lacks_one = |table: Arc<Table>| {
            table.is_delta()
                && listed.iter().any(|name| table.all_columns().all(|column| column.name != *name))
        };
        self.context.settings.flag(crate::settings::keys::DELTA_MERGES_SCHEMA)
            && self.context.table(name).is_ok_and(lacks_one)
    }

    fn show(&self, show: &Show) -> Result<()> {
        match show {
            // Listings leave out what the user may not see.
            Show::Databases { .. }
            | Show::Tables { .. }
            | Show::TableTypes { .. }
            | Show::TableStatus { .. }
            | Show::Views { .. }
            | Show::MaterializedViews { .. }
            | Show::Functions { .. }
            | Show::Conf(_) => Ok(()),
            Show::Columns { table, .. } => self.sees(table),
            // They show values of columns, or counts of rows.
            Show::Partitions { table, .. }
            | Show::CreateTable(table)
            | Show::TableProperties { table, .. } => self.change(table, &[Select]),
            Show::CreateDatabase(name) => self.sees_database(name),
        }
    }

    fn create_table(&self, create: &CreateTable) -> Result<()> {
        self.location(create.location.is_some())?;
        self.properties(&create.properties)?;
        create.row_format.iter().try_for_each(|format| self.properties(&format.properties))?;
        create.like.iter().try_for_each(|like| self.change(like, &[Select]))?;
        create.constraints.iter().try_for_each(|constraint| self.constraint(constraint))?;
        if create.is_temporary {
            return Ok(());
        }
        let name = self.context.qualify(&create.name);
        self.new_name(&name)?;
        if create.location.is_some() {
            return Ok(());
        }
        let is_delta = matches!(&create.file_format, Some(FileFormat::Named(name)) if name == DELTA_FORMAT);
        self.directory(name, None, is_delta && create.query.is_some())
    }

    fn new_name(&self, name: &TableName) -> Result<()> {
        self.database(Create, &name.database, Some(&name.name))?;
        self.grantee.note(name, &[]);
        Ok(())
    }

    /// The check is made again at the commit, since a directory may come into use until then.
    fn directory(
        &self,
        name: TableName,
        renamed: Option<Arc<Table>>,
        is_filled_in_place: bool,
    ) -> Result<()> {
        let claim = Claim { name, renamed, is_filled_in_place: false };
        claim.check(self.context, self.grantee)?;
        self.grantee.pin(Pin::Directory(Claim { is_filled_in_place, ..claim }));
        Ok(())
    }

    fn rename(&self, old: &ObjectName, new: &ObjectName) -> Result<()> {
        let (context, grantee, name) = (self.context, self.grantee, self.context.qualify(new));
        self.table(old, &[Select, Alter])?;
        let Some(table) = context.catalog().table(&context.qualify(old))? else { return Ok(()) };
        if is_temporary(table.id) {
            return Ok(());
        }
        let is_owner = grantee.owns(&grantee.subject, &table)?;
        if is_owner {
            // An owner lacks only what Ranger denies, and its denies would stay with the old name.
            self.privileges(&table, &[Insert, Update, Delete, Drop])?;
        }
        if name.database != table.name.database {
            // The owner of the other database gets every privilege on it.
            let lack = format_args!("must own {} to move it to another database", table.name);
            grantee.need(is_owner, lack)?;
            // It may leave its directory behind, and in a metastore only one database is searched for that.
            if context.engine().catalog().is_shared() {
                grantee.need_admin("move a table to another database")?;
            }
        }
        self.new_name(&name)?;
        if grantee.is_admin() && !owns_files(&table) {
            return Ok(());
        }
        self.directory(name, Some(table), false)
    }

    fn alter_table(&self, AlterTable { name, action, .. }: &AlterTable) -> Result<()> {
        match action {
            AlterAction::SetLocation(_) => self.location(true)?,
            // A view has its owner's rights.
            AlterAction::SetOwner(_) => self.grantee.need_admin("change an owner")?,
            AlterAction::AddPartitions { partitions, .. } => {
                self.location(partitions.iter().any(|(_, location)| location.is_some()))?;
                return self.change(name, &[Insert]);
            }
            AlterAction::DropPartitions { .. } => return self.change(name, &[Delete]),
            AlterAction::ExchangePartitions { source, .. } => {
                self.change(source, &[Select, Delete])?;
                return self.change(name, &[Insert]);
            }
            AlterAction::Rename(new) => self.rename(name, new)?,
            AlterAction::SetProperties(properties) => self.properties(properties)?,
            AlterAction::SetSerde(format) => self.properties(&format.properties)?,
            AlterAction::AddConstraint(constraint) => self.constraint(constraint)?,
            AlterAction::ChangeColumn { constraints, .. } => {
                constraints.iter().try_for_each(|constraint| self.constraint(constraint))?;
            }
            AlterAction::RenamePartition(_)
            | AlterAction::UnsetProperties { .. }
            | AlterAction::UnsetSerdeProperties(_)
            | AlterAction::SetFileFormat(_)
            | AlterAction::SetBuckets(_)
            | AlterAction::SetBucketCount(_)
            | AlterAction::NotSorted
            | AlterAction::SetSkew(_)
            | AlterAction::NotStoredAsDirectories
            | AlterAction::Touch
            | AlterAction::ChangePartitionColumn(_)
            | AlterAction::UpdateStatistics { .. }
            | AlterAction::AddColumns { .. }
            | AlterAction::ReplaceColumns { .. }
            | AlterAction::DropConstraint(_) => {}
        }
        // Whoever can change how files are read can read all that is in them.
        self.change(name, &[Select, Alter])
    }

    fn constraint(&self, constraint: &Constraint) -> Result<()> {
        if let ConstraintKind::ForeignKey { table, .. } = &constraint.kind {
            let parent = self.context.catalog().table(&self.context.qualify(table))?;
            parent.iter().try_for_each(|parent| self.privileges(parent, &[Select]))?;
        }
        Ok(())
    }

    fn properties(&self, properties: &Properties) -> Result<()> {
        self.location(
            properties.iter().map(|(key, _)| key.trim().to_lowercase()).any(|key| {
                llap_formats::names_schema_file(&key) || LOCATION_PROPERTIES.contains(&key.as_str())
            }),
        )
    }

    fn location(&self, is_given: bool) -> Result<()> {
        if is_given { self.grantee.need_admin("name a location") } else { Ok(()) }
    }

    fn unguarded(&self) -> &Self {
        self.grantee.bypasses_guards.store(true, Ordering::Relaxed);
        self
    }

    fn database(&self, privilege: Privilege, name: &str, table: Option<&str>) -> Result<()> {
        self.grantee.note(&name, &[]);
        let owner = self.context.catalog().database(name)?.map(|database| database.owner);
        self.grantee.pin(Pin::Database(name.to_owned(), owner));
        let is_allowed = self.grantee.has_on_database(privilege, name, table)?;
        self.grantee.need(is_allowed, format_args!("does not have {} on database {name}", privilege.name()))
    }

    fn sees_database(&self, name: &str) -> Result<()> {
        self.grantee.note(&name, &[]);
        self.grantee
            .need(self.grantee.sees_database(name)?, format_args!("has no privilege on database {name}"))
    }

    fn sees(&self, name: &ObjectName) -> Result<()> {
        self.table(name, &[])?.map_or(Ok(()), |table| self.grantee.need_any(&table))
    }

    /// For what reaches past a row filter or a mask.
    fn change(&self, name: &ObjectName, privileges: &[Privilege]) -> Result<()> {
        self.table(name, privileges)?.map_or(Ok(()), |table| self.unrestricted(&table))
    }

    fn unrestricted(&self, table: &Table) -> Result<()> {
        let lack = format_args!("cannot run this statement under a row filter or a mask on {}", table.name);
        self.grantee.need(!self.grantee.is_restricted(table)?, lack)
    }

    /// `None` for an admin, who may also drop a table that cannot be read.
    fn table(&self, name: &ObjectName, privileges: &[Privilege]) -> Result<Option<Arc<Table>>> {
        let name = self.context.qualify(name);
        self.grantee.note(&name, &[]);
        if self.grantee.is_admin() {
            return Ok(None);
        }
        let table = self.context.find_table(&name)?;
        table.iter().try_for_each(|table| self.privileges(table, privileges))?;
        self.grantee.pin(Pin::Table(name, table.as_ref().map(|table| table.id)));
        Ok(table)
    }

    fn privileges(&self, table: &Table, privileges: &[Privilege]) -> Result<()> {
        privileges.iter().try_for_each(|privilege| {
            let is_allowed = self.grantee.has_on_all(*privilege, table)?;
            self.grantee
                .need(is_allowed, format_args!("does not have {} on table {}", privilege.name(), table.name))
        })
    }
}

/// Files keep their columns' places, so a rule that names a column would come to guard another's values.
fn check_columns_stay(context: &Context, alter: &AlterTable) -> Result<()> {
    let is_moved = matches!(&alter.action, AlterAction::ChangeColumn { old_name, column, position, .. }
        if *old_name != column.name || position.is_some());
    if !is_moved && !matches!(alter.action, AlterAction::ReplaceColumns { .. }) {
        return Ok(());
    }
    let (engine, name) = (context.engine(), context.qualify(&alter.name));
    let rules = engine.access.rules(engine.catalog())?;
    if rules.objects.get(&Object::Table(name.clone())).is_some_and(llap_access::Entry::names_columns) {
        let message =
            format!("Cannot rename, move or replace columns of {name}: it has policies or column grants");
        return Err(
            Error::semantic(message).with_hint("Remove them, and define them again afterwards".to_owned())
        );
    }
    Ok(())
}
