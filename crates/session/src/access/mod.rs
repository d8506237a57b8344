//! Authorization and auditing of statements.
//!
//! [`rules`] says what each kind of statement needs. What a query reads is checked where the binder
//! resolves it, by [`reads`].
//!
//! # Invariants
//!
//! - Without authorization or an audit log, a statement has no [`Grantee`] and passes none of this.
//! - Rules are kept by name. A name loses its rules before an object takes it, and a renamed table's
//!   are there before it is, so a crash between the two commits opens nothing.

mod directories;
mod grantee;
mod materialized;
mod reads;
mod rules;
mod show;
mod statements;

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use llap_access::{AuditLog, Event, Object, Outcome, RangerFile, Rules, redact};
use llap_catalog::{Catalog, Change, RecordChange, TableDetails};
use llap_core::{Code, Error, Result, Table, TableName};
use parking_lot::Mutex;

pub use self::grantee::{Grantee, OwnerGroups};
pub use self::rules::check;
pub use self::show::{ShownGrant, visible_grants};
pub use self::statements::prepare;
use crate::settings::{Settings, keys};
use crate::{Engine, Session, Statement};

const RECORD_KIND: &str = "access";
const DEFAULT_AUDIT_LOG: &str = "audit.jsonl";
/// How long another program's change of a table's owner may go unseen.
const OWNER_LIFETIME: Duration = Duration::from_secs(1);
const SQL_STANDARD_MANAGER: &str =
    "org.apache.hadoop.hive.ql.security.authorization.plugin.sqlstd.SQLStdHiveAuthorizerFactory";
const RANGER_MANAGER: &str = "org.apache.ranger.authorization.hive.authorizer.RangerHiveAuthorizerFactory";

type Records = Arc<BTreeMap<String, String>>;

pub(crate) struct Access {
    is_enforced: bool,
    audit: Option<AuditLog>,
    ranger: Option<RangerFile>,
    /// The records that were last read, and what they say.
    parsed: Mutex<Option<(Records, Arc<Rules>)>>,
    /// By table id, with the catalog's generation and the time at which they were read.
    details: Mutex<(u64, Instant, HashMap<u64, Arc<TableDetails>>)>,
}

impl Access {
    pub fn open(settings: &Settings, data_directory: &Path) -> Result<Self> {
        let is_enforced = settings.is_authorizing();
        let path =
            |key| Some(settings.text(key)).filter(|it| !it.is_empty()).map(|it| data_directory.join(it));
        let ranger = path(keys::RANGER_POLICIES);
        let refuse = |message: String| Err(Error::new(Code::InvalidSetting, message));
        if ranger.is_some() && !is_enforced {
            return refuse(format!("{} needs {}=true", keys::RANGER_POLICIES.key, keys::AUTHORIZATION.key));
        }
        let given = |key| settings.lookup(key).filter(|value| is_enforced && !value.is_empty());
        if let Some(manager) = given("hive.security.authorization.manager")
            && manager != SQL_STANDARD_MANAGER
            && !(manager == RANGER_MANAGER && ranger.is_some())
        {
            return refuse(format!(
                "hive.security.authorization.manager={manager} is not supported: llap enforces SQL-standard \
                 grants, and Ranger's policies if {} names an export",
                keys::RANGER_POLICIES.key
            ));
        }
        if given("hive.security.authorization.sqlstd.confwhitelist").is_some() {
            let instead = keys::RESTRICTED.key;
            return refuse(format!(
                "hive.security.authorization.sqlstd.confwhitelist is not supported: use {instead}"
            ));
        }
        let audit =
            path(keys::AUDIT_LOG).or_else(|| is_enforced.then(|| data_directory.join(DEFAULT_AUDIT_LOG)));
        Ok(Self {
            is_enforced,
            audit: audit.as_deref().map(AuditLog::open).transpose()?,
            ranger: ranger.map(RangerFile::open).transpose()?,
            parsed: Mutex::default(),
            details: Mutex::new((0, Instant::now(), HashMap::new())),
        })
    }

    fn rules(&self, catalog: &dyn Catalog) -> Result<Arc<Rules>> {
        let mut parsed = self.parsed.lock();
        let records = catalog.named_records().all(RECORD_KIND);
        if let Some((_, rules)) = parsed.as_ref().filter(|(read, _)| Arc::ptr_eq(read, &records)) {
            return Ok(rules.clone());
        }
        let rules = Arc::new(Rules::from_records(&records)?);
        *parsed = Some((records, rules.clone()));
        Ok(rules)
    }

    /// Call it with writers kept out.
    fn change(&self, catalog: &dyn Catalog, change: impl FnOnce(&mut Rules) -> Result<()>) -> Result<()> {
        let old = self.rules(catalog)?;
        let mut new = Rules::clone(&old);
        change(&mut new)?;
        new.objects.retain(|_, entry| !entry.grants.is_empty() || !entry.policies.is_empty());
        let record = |(name, text)| RecordChange { kind: RECORD_KIND, name, text };
        let changes: Vec<_> = new.changes_since(&old).into_iter().map(record).collect();
        if changes.is_empty() { Ok(()) } else { catalog.named_records().change(&changes) }
    }

    fn details(&self, catalog: &dyn Catalog, table: &Table) -> Result<Arc<TableDetails>> {
        let generation = catalog.generation();
        let mut known = self.details.lock();
        if known.0 != generation || catalog.is_shared() && known.1.elapsed() > OWNER_LIFETIME {
            *known = (generation, Instant::now(), HashMap::new());
        }
        if let Some(details) = known.2.get(&table.id) {
            return Ok(details.clone());
        }
        drop(known);
        let details = Arc::new(catalog.details(table.id)?);
        let mut known = self.details.lock();
        if known.0 == generation {
            known.2.insert(table.id, details.clone());
        }
        Ok(details)
    }

    /// Runs `commit` so that rules follow their objects. `departures` are the tables that leave their names,
    /// each with its new one, if any.
    pub fn follow(
        &self,
        catalog: &dyn Catalog,
        changes: Vec<Change>,
        departures: &[(TableName, Option<TableName>)],
        commit: impl FnOnce(Vec<Change>) -> Result<()>,
    ) -> Result<()> {
        if catalog.named_records().all(RECORD_KIND).is_empty() {
            return commit(changes);
        }
        let (mut arrivals, mut gone) = (Vec::new(), Vec::new());
        // A change that wants a name that is taken will fail, and must leave that name's rules alone.
        let is_free = |name| matches!(catalog.table(name), Ok(None));
        for change in &changes {
            match change {
                Change::CreateTable(table, _) if is_free(&table.name) => {
                    arrivals.push((Object::Table(table.name.clone()), None));
                }
                Change::CreateDatabase(database) if catalog.database(&database.name)?.is_none() => {
                    arrivals.push((Object::Database(database.name.clone()), None));
                }
                Change::DropDatabase(name) => gone.push(Object::Database(name.clone())),
                _ => {}
            }
        }
        for (old, new) in departures.iter().filter(|(old, new)| new.as_ref() != Some(old)) {
            let old = Object::Table(old.clone());
            let new = new.iter().filter(|new| is_free(new));
            arrivals.extend(new.map(|new| (Object::Table(new.clone()), Some(old.clone()))));
            gone.push(old);
        }
        let carry = |moves: Vec<(Object, Option<Object>)>| match moves.is_empty() {
            true => Ok(()),
            false => self.change(catalog, |rules| {
                for (to, from) in moves {
                    let entry = from.and_then(|from| rules.objects.get(&from).cloned());
                    rules.objects.insert(to, entry.unwrap_or_default());
                }
                Ok(())
            }),
        };
        carry(arrivals)?;
        commit(changes)?;
        if let Err(error) = carry(gone.into_iter().map(|object| (object, None)).collect()) {
            log::warn!("The rules of a name that is no longer in use were kept: {error}");
        }
        Ok(())
    }
}

impl Engine {
    pub fn is_authorizing(&self) -> bool {
        self.access.is_enforced
    }

    /// What any user may be told of a Delta log that cannot be read. The error may quote its values.
    pub(crate) fn log_error(&self, table: &Table, error: Error) -> Error {
        if !self.is_authorizing() {
            return error;
        }
        log::warn!("The Delta log of {} cannot be read: {error}", table.name);
        Error::new(error.code(), format!("The Delta log of {} cannot be read", table.name))
            .with_hint("An admin's query of the table says why, and so does the daemon's log".to_owned())
    }

    /// Records an attempt to log in as `user`, from `address`. One that cannot be recorded must be refused.
    pub fn audit_login(&self, user: &str, address: &str, refusal: Option<&str>) -> Result<()> {
        let Some(log) = &self.access.audit else { return Ok(()) };
        log.write(&Event {
            user,
            real_user: None,
            address,
            query_id: "",
            statement: "LOGIN",
            objects: &BTreeMap::new(),
            outcome: if refusal.is_some() { Outcome::Denied } else { Outcome::Allowed },
            reason: refusal,
        })
    }
}

impl Session {
    /// Whether the user has the admin role, current or not. Without authorization, everybody has.
    pub fn is_admin(&self) -> bool {
        self.grantee().is_none_or(|it| it.may_be_admin())
    }

    /// Authorizes and audits a `command` to the server, which is no statement. Its tool cannot `SET ROLE`,
    /// so the role need not be current.
    pub fn need_admin(&self, command: &str, action: &str) -> Result<()> {
        let lacking = self.grantee().filter(|grantee| !grantee.may_be_admin());
        let outcome = lacking.map_or(Ok(()), |grantee| grantee.need_admin(action));
        self.audit(command, &outcome).and(outcome)
    }

    /// Keeps those that the user may know of.
    pub fn visible_databases(&self, names: Vec<String>) -> Result<Vec<String>> {
        let Some(grantee) = self.grantee() else { return Ok(names) };
        keep(names, |name| grantee.sees_database(name))
    }

    pub fn visible_tables(&self, tables: Vec<Arc<Table>>) -> Result<Vec<Arc<Table>>> {
        let Some(grantee) = self.grantee() else { return Ok(tables) };
        keep(tables, |table| grantee.sees(table))
    }

    /// Records something other than a statement, such as a metadata call.
    pub fn audit(&self, action: &str, result: &Result<()>) -> Result<()> {
        self.write_audit("", action, &BTreeMap::new(), result.as_ref().err())
    }

    pub(crate) fn grantee(&self) -> Option<Arc<Grantee>> {
        let is_needed = self.engine().access.audit.is_some();
        is_needed.then(|| Arc::new(Grantee::new(self.clone())))
    }

    fn write_audit(
        &self,
        query_id: &str,
        sql: &str,
        objects: &grantee::Objects,
        error: Option<&Error>,
    ) -> Result<()> {
        let Some(log) = &self.engine().access.audit else { return Ok(()) };
        let outcome = Outcome::of(error);
        log.write(&Event {
            user: self.user(),
            real_user: self.origin().real_user.as_deref(),
            address: &self.origin().address,
            query_id,
            statement: &redact(sql),
            objects,
            outcome,
            // Other errors may quote a variable's value.
            reason: error.filter(|_| outcome == Outcome::Denied).map(Error::message),
        })
    }
}

/// Records what became of preparing `sql`, and any denial when it runs. What cannot be recorded does not run.
pub fn audited(grantee: Arc<Grantee>, sql: &str, prepared: Result<Statement>) -> Result<Statement> {
    let (id, sql) = (prepared.as_ref().map_or("", Statement::id).to_owned(), sql.to_owned());
    let record =
        move |error: Option<&Error>| grantee.session.write_audit(&id, &sql, &grantee.objects(), error);
    record(prepared.as_ref().err())?;
    Ok(prepared?.wrapped(move |action, client| {
        let result = action(client);
        if let Some(error) = result.as_ref().err().filter(|error| error.code() == Code::PermissionDenied) {
            record(Some(error))?;
        }
        result
    }))
}

pub fn keep<T>(items: Vec<T>, test: impl Fn(&T) -> Result<bool>) -> Result<Vec<T>> {
    items
        .into_iter()
        .filter_map(|item| test(&item).map(|passes| passes.then_some(item)).transpose())
        .collect()
}
