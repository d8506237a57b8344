//! What one statement knows of its session, and how it resolves names.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use llap_catalog::{Catalog, Database, database_not_found, table_not_found};
use llap_core::{Code, Error, Result, Table, TableKind, TableName};
use llap_functions::Environment;
use llap_parser::ast::{FILES_DATABASE, ObjectName};
use llap_storage::Snapshot;

use crate::access::Grantee;
use crate::engine::Edit;
use crate::protected::check_none_inside;
use crate::session::State;
use crate::settings::{Settings, keys};
use crate::temporary::SessionCatalog;
use crate::transactions::Transaction;
use crate::{Engine, Session, Statement};

#[derive(Clone)]
pub struct Context {
    pub session: Session,
    /// The current database.
    pub database: String,
    pub settings: Arc<Settings>,
    pub macros: Arc<llap_binder::Macros>,
    pub code: Option<Arc<crate::code::SessionCode>>,
    pub environment: Arc<Environment>,
    /// Before the statement was parsed.
    pub began: Instant,
    pub activity: Arc<crate::history::Activity>,
    /// `None` unless statements are authorized or audited.
    pub grantee: Option<Arc<Grantee>>,
    pub attached: Option<Arc<crate::attached::Attached>>,
    transaction: Arc<Transaction>,
}

impl Context {
    pub fn new(session: Session, State { database, settings, macros, code, .. }: State) -> Self {
        let grantee = session.grantee();
        let environment = Arc::new(Environment {
            zone: settings.time_zone(),
            user: session.user().to_owned(),
            database: database.clone(),
            now: jiff::Timestamp::now().as_nanosecond(),
            strict_type_safety: settings.is_strict(keys::TYPE_SAFETY),
            strict_timestamp_conversion: settings.flag(keys::STRICT_TIMESTAMPS),
            may_reflect: grantee.as_ref().is_none_or(|grantee| grantee.is_admin()),
            files: Some(Arc::new(session.clone())),
            surrogate_keys: Arc::default(),
        });
        let transaction = Arc::new(Transaction::new(session.clone(), settings.clone()));
        let began = Instant::now();
        let activity = crate::history::Activity::new(began, environment.now, &database);
        Self {
            activity,
            transaction,
            grantee,
            session,
            database,
            settings,
            macros,
            code,
            environment,
            attached: None,
            began,
        }
    }

    pub fn engine(&self) -> &Engine {
        self.session.engine()
    }

    pub fn catalog(&self) -> &SessionCatalog {
        self.session.catalog()
    }

    /// `None` for a user from whom nothing is hidden.
    pub fn limited_user(&self) -> Option<&Grantee> {
        self.grantee.as_deref().filter(|grantee| !grantee.is_admin())
    }

    pub fn transaction(&self) -> &Transaction {
        &self.transaction
    }

    /// A statement that only changes definitions and moves files. `plan` runs with writers kept out.
    pub fn into_edit(self, plan: impl FnOnce(&Self, &mut Edit) -> Result<()> + Send + 'static) -> Statement {
        Statement::command(move |_| self.edit(|edit| plan(&self, edit)))
    }

    pub fn edit(&self, plan: impl FnOnce(&mut Edit) -> Result<()>) -> Result<()> {
        // A commit spends its time on other writers and on the disk.
        llap_core::waiting(|| {
            self.engine().edit(self.catalog(), |edit| {
                self.grantee.as_ref().map_or(Ok(()), |grantee| grantee.check_pins(self))?;
                plan(edit)?;
                check_none_inside(self, edit.files.emptied_directories(), &BTreeSet::new())
            })
        })
    }

    pub fn database_named(&self, name: &str) -> Result<Database> {
        self.catalog().database(name)?.ok_or_else(|| database_not_found(name))
    }

    /// The same, or one of system tables. Nothing can be created in it.
    pub fn listed_database(&self, name: &str) -> Result<String> {
        if crate::system::is_database(name) {
            Ok(name.to_owned())
        } else {
            Ok(self.database_named(name)?.name)
        }
    }

    pub fn visible_table_names(&self, database: &str) -> Result<Vec<String>> {
        if crate::system::is_database(database) {
            let tables = crate::Monitor::of(self).tables(database, None)?;
            return Ok(tables.iter().map(|table| table.name.name.clone()).collect());
        }
        if self.limited_user().is_none() {
            return self.catalog().table_names(database);
        }
        let tables = self.session.visible_tables(self.catalog().tables(database)?)?;
        Ok(tables.iter().map(|table| table.name.name.clone()).collect())
    }

    pub fn qualify(&self, name: &ObjectName) -> TableName {
        TableName {
            database: name.database.as_ref().unwrap_or(&self.database).clone(),
            name: name.name.clone(),
        }
    }

    /// As [`Catalog::table`]. If a Delta log is broken, an admin is told how, and a stranger is denied.
    pub fn find_table(&self, name: &TableName) -> Result<Option<Arc<Table>>> {
        let stored = match self.catalog().stored_table(name)? {
            Some(stored) if stored.is_delta() => stored,
            other => return Ok(other),
        };
        match (self.engine().storage.delta_present(&stored), self.limited_user()) {
            (Ok(view), _) => Ok(Some(view.table.clone())),
            (Err(error), None) => Err(error),
            (Err(error), Some(user)) => {
                let error = self.engine().log_error(&stored, error);
                user.need_any(&stored).and(Err(error))
            }
        }
    }

    /// A table or a view.
    pub fn table(&self, name: &ObjectName) -> Result<Arc<Table>> {
        let name = self.qualify(name);
        let table = self.find_table(&name)?.ok_or_else(|| table_not_found(&name))?;
        self.limited_user().map_or(Ok(()), |user| user.check_pin(&table)).map(|()| table)
    }

    /// The same, or a system table. It is only for showing.
    pub fn described_table(&self, name: &ObjectName) -> Result<Arc<Table>> {
        let qualified = self.qualify(name);
        if !crate::system::is_database(&qualified.database) {
            return self.table(name);
        }
        let found = crate::system::or_stored(&qualified, self.catalog().table(&qualified))?;
        found.filter(|table| crate::system::is_system(table.id)).map_or_else(|| self.table(name), Ok)
    }

    /// A table that has files.
    pub fn base_table(&self, name: &ObjectName) -> Result<Arc<Table>> {
        let table = self.table(name)?;
        if matches!(table.kind, TableKind::View { .. }) {
            return Err(Error::new(
                Code::Numbered(10090),
                format!("{} is a view, and this statement needs a table", table.name),
            ));
        }
        Ok(table)
    }

    /// A table whose rows a statement may change.
    pub fn writable_table(&self, name: &ObjectName) -> Result<Arc<Table>> {
        let table = self.base_table(name)?;
        if table.materialized().is_some() {
            let message = format!("{} is a materialized view, and only REBUILD changes its rows", table.name);
            return Err(Error::new(Code::Numbered(10090), message));
        }
        Ok(table)
    }

    /// Call it inside [`Engine::read`].
    pub fn snapshot(&self, table: &Arc<Table>) -> Result<Arc<Snapshot>> {
        crate::system::check_has_files(table)?;
        let partitions = || self.catalog().partitions(table.id);
        let (settings, visibility) = (self.format_settings(table), self.transaction().visibility(table)?);
        let mut snapshot =
            self.engine().storage.snapshot(table, &partitions, &settings, visibility.as_ref())?;
        if !self.settings.flag(keys::PUSH_TO_STORAGE) || !self.settings.flag(keys::USE_INDEXES) {
            snapshot = Arc::new(snapshot.without_skipping());
        }
        if crate::temporary::is_temporary(table.id) {
            snapshot = Arc::new(snapshot.without_disk_cache());
        }
        let mut keys = table.properties.keys().chain(table.storage.serde_properties.keys());
        let has_schema_file =
            keys.any(|key| llap_formats::names_schema_file(key)) && settings.remote_schema.is_none();
        Ok(if self.settings.flag(keys::CACHE_ENABLED) && !has_schema_file {
            snapshot
        } else {
            Arc::new(snapshot.without_cache())
        })
    }

    pub fn format_settings(&self, table: &Table) -> llap_formats::Settings {
        let settings = format_settings(&self.settings, self.environment.zone.clone());
        // Files that no table describes are matched by their names.
        let is_orc_positional = settings.is_orc_positional && table.name.database != FILES_DATABASE;
        llap_formats::Settings {
            remote_schema: self.remote_schema(table),
            jars: self.format_jars(table),
            is_orc_positional,
            ..settings
        }
    }
}

pub fn format_settings(settings: &Settings, zone: llap_core::text::TimeZone) -> llap_formats::Settings {
    llap_formats::Settings {
        zone,
        is_orc_positional: settings.flag(keys::ORC_BY_POSITION),
        has_extended_booleans: settings.flag(keys::EXTENDED_BOOLEANS),
        ..llap_formats::Settings::default()
    }
}
