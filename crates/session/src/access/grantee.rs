//! One statement's user, and the answers to whether they may do something.
//!
//! An admin may do anything. For others, Ranger's denies come first; then grants, ownership and Ranger's
//! allows each suffice.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use llap_access::{ADMIN, Grant, Object, PUBLIC, Ranger, Resource, Rules, Subject};
use llap_binder::Guard;
use llap_catalog::{Catalog, TableDetails};
use llap_core::{Code, Error, Result, Table, TableName};
use llap_parser::ast::Privilege;
use parking_lot::Mutex;

use super::directories::Claim;
use crate::Session;
use crate::context::Context;
use crate::engine::DEFAULT_DATABASE;
use crate::settings::keys;
use crate::temporary::is_temporary;
use crate::workload::groups_of;

const REPLACED: &str = "was authorized for an object that has since been replaced";

pub type Objects = BTreeMap<String, BTreeSet<String>>;

pub struct Grantee {
    pub(super) session: Session,
    pub(super) subject: Arc<Subject>,
    ranger: Arc<Ranger>,
    /// Whether the statement shows or rewrites more of a table than the rows that it is given.
    pub(super) bypasses_guards: AtomicBool,
    objects: Mutex<Objects>,
    /// What each name meant when it was checked.
    pins: Mutex<Vec<Pin>>,
}

pub(super) enum Pin {
    /// With its id.
    Table(TableName, Option<u64>),
    /// With its owner.
    Database(String, Option<String>),
    Directory(Claim),
}

/// The groups of the owners of the views that a session has read.
pub type OwnerGroups = Mutex<HashMap<String, Vec<String>>>;

impl Grantee {
    pub(super) fn new(session: Session) -> Self {
        let (access, role) = (&session.engine().access, session.update(|state| state.role.clone()));
        let groups = || session.groups().to_vec();
        let subject =
            access.is_enforced.then(|| subject(&session, session.user(), groups(), role.as_deref()));
        // Rules that cannot be read fail each check that follows.
        let without_roles = || Subject { user: session.user().to_owned(), ..Subject::default() };
        let subject = subject.and_then(Result::ok).unwrap_or_else(without_roles);
        let ranger = access.ranger.as_ref().map(|file| file.current()).unwrap_or_default();
        let (bypasses_guards, objects, pins) = Default::default();
        Self { subject: Arc::new(subject), ranger, session, bypasses_guards, objects, pins }
    }

    pub fn is_admin(&self) -> bool {
        !self.session.engine().is_authorizing() || self.subject.is_admin()
    }

    pub(super) fn may_be_admin(&self) -> bool {
        self.is_admin() || self.subject.held_roles.contains(ADMIN)
    }

    pub fn need_admin(&self, action: &str) -> Result<()> {
        let hint = self.may_be_admin().then(|| "Run SET ROLE ADMIN first".to_owned());
        self.need(self.is_admin(), format_args!("needs the admin role to {action}"))
            .map_err(|it| it.with_hint(hint))
    }

    pub(super) fn need(&self, is_allowed: bool, lack: impl Display) -> Result<()> {
        if is_allowed || self.is_admin() {
            return Ok(());
        }
        Err(Error::new(
            Code::PermissionDenied,
            format!("Permission denied: user {} {lack}", self.subject.user),
        ))
    }

    /// They are read anew for each check, since they follow a table that is renamed meanwhile.
    pub(super) fn rules(&self) -> Result<Arc<Rules>> {
        self.session.engine().access.rules(self.catalog())
    }

    pub(super) fn details(&self, table: &Table) -> Result<Arc<TableDetails>> {
        self.session.engine().access.details(self.catalog(), table)
    }

    fn catalog(&self) -> &dyn Catalog {
        self.session.engine().catalog()
    }

    /// Whose rights the text of `view` has. An owner who may become admin counts as one.
    pub(super) fn owner_of(&self, view: &Table) -> Result<Arc<Subject>> {
        let owner = &self.details(view)?.owner;
        if *owner == self.subject.user {
            return Ok(self.subject.clone());
        }
        let look_up = || groups_of(owner, &self.session.engine().settings);
        let groups = self.session.owner_groups().lock().entry(owner.clone()).or_insert_with(look_up).clone();
        let mut owner = subject(&self.session, owner, groups, None)?;
        owner.current_roles.clone_from(&owner.held_roles);
        Ok(Arc::new(owner))
    }

    pub(super) fn owns_database(&self, who: &Subject, name: &str) -> Result<bool> {
        Ok(self.catalog().database(name)?.is_some_and(|it| it.owner == who.user && it.owner != PUBLIC))
    }

    pub(super) fn owns(&self, who: &Subject, table: &Table) -> Result<bool> {
        Ok(is_temporary(table.id)
            || self.owns_database(who, &table.name.database)?
            || self.details(table)?.owner == who.user)
    }

    /// Those that `who` has on a database, and on `table` in it.
    pub(super) fn grants(&self, who: &Subject, database: &str, table: Option<&Table>) -> Result<Vec<Grant>> {
        let rules = self.rules()?;
        let mut entries = Vec::from_iter(rules.objects.get(&Object::Database(database.to_owned())));
        if let Some(table) = table
            && let Some(entry) = rules.objects.get(&Object::Table(table.name.clone()))
            && (!self.catalog().is_shared() || self.details(table)?.created_at == entry.created_at)
        {
            entries.push(entry);
        }
        Ok(entries.iter().flat_map(|it| &it.grants).filter(|it| who.is(&it.to.principal)).cloned().collect())
    }

    /// Whether `who` has `privilege` on each of `columns`. With none, any one column will do.
    pub(super) fn has(
        &self,
        who: &Subject,
        (privilege, with_option): (Privilege, bool),
        table: &Table,
        columns: &[&str],
    ) -> Result<bool> {
        if who.is_admin() || is_temporary(table.id) {
            return Ok(true);
        }
        if crate::system::is_system(table.id) {
            return Ok(privilege == Privilege::Select);
        }
        let passes = |test: &dyn Fn(&str) -> bool| match columns {
            [] => table.all_columns().any(|column| test(&column.name)),
            _ => columns.iter().all(|column| test(column)),
        };
        let mut grants = self.grants(who, &table.name.database, Some(table))?;
        grants.retain(|grant| grant.privilege == privilege && (grant.to.has_option || !with_option));
        let is_open = |column: &str| {
            !self.ranger.denies(who, privilege, Resource { column: Some(column), ..Resource::of(table) })
        };
        let is_given = |column: &str| {
            let resource = Resource { column: Some(column), ..Resource::of(table) };
            grants.iter().any(|grant| grant.column.as_ref().is_none_or(|it| it == column))
                || !with_option && self.ranger.allows(who, privilege, resource)
        };
        Ok(passes(&|column| is_open(column) && is_given(column))
            || passes(&is_open) && self.owns(who, table)?)
    }

    /// Whether the user may create, alter or drop in a database. `table` is the one to be created.
    pub(super) fn has_on_database(
        &self,
        privilege: Privilege,
        name: &str,
        table: Option<&str>,
    ) -> Result<bool> {
        let (who, resource) = (&*self.subject, Resource { database: name, table, column: None });
        if self.ranger.denies(who, privilege, resource) {
            return Ok(false);
        }
        // As in Hive, anybody may create a database, and a table in one that `public` owns.
        let Some(database) = self.catalog().database(name)? else { return Ok(true) };
        Ok(privilege == Privilege::Create && database.owner == PUBLIC
            || self.owns_database(who, name)?
            || self.ranger.allows(who, privilege, resource)
            || privilege == Privilege::Create
                && self.grants(who, name, None)?.iter().any(|it| it.privilege == privilege))
    }

    /// Adds the filters and masks that `who` has on `table`.
    pub(super) fn restrict(&self, who: &Subject, table: &Table, guard: &mut Guard) -> Result<()> {
        if who.is_admin() || is_temporary(table.id) {
            return Ok(());
        }
        let rules = self.rules()?;
        let policies =
            rules.objects.get(&Object::Table(table.name.clone())).into_iter().flat_map(|it| &it.policies);
        policies.filter(|policy| who.is_under(policy)).for_each(|policy| guard.add(policy));
        guard.filters.extend(self.ranger.filters(who, table));
        guard.masks.extend(self.ranger.masks(who, table));
        Ok(())
    }

    pub(super) fn is_restricted(&self, table: &Table) -> Result<bool> {
        Ok(self.has_guard(&self.subject, table)? || !self.opens(&self.subject, table)?)
    }

    pub(super) fn has_on_all(&self, privilege: Privilege, table: &Table) -> Result<bool> {
        let columns: Vec<_> = table.all_columns().map(|column| column.name.as_str()).collect();
        self.has(&self.subject, (privilege, false), table, &columns)
    }

    /// Whether nothing in it is hidden from the user.
    pub fn sees_all_of(&self, table: &Table) -> Result<bool> {
        Ok(self.is_admin() || self.has_on_all(Privilege::Select, table)? && !self.is_restricted(table)?)
    }

    /// Whether the user has any privilege on it.
    pub fn sees(&self, table: &Table) -> Result<bool> {
        if self.is_admin() || self.has_any(table)? {
            return Ok(true);
        }
        // A listing has a Delta table without its columns. A stranger's does not read the log for them.
        if !table.is_delta() || table.properties.contains_key(llap_core::delta::SNAPSHOT) {
            return Ok(false);
        }
        let grants = self.grants(&self.subject, &table.name.database, Some(table))?;
        let may_have_column = grants.iter().any(|grant| grant.column.is_some())
            || self.ranger.allows_some(&self.subject, Resource::of(table));
        Ok(may_have_column && self.has_any(&self.session.with_logged_columns(Arc::new(table.clone())))?)
    }

    pub(crate) fn need_any(&self, table: &Table) -> Result<()> {
        self.note(&table.name, &[]);
        self.need(self.sees(table)?, format_args!("has no privilege on table {}", table.name))
    }

    fn has_any(&self, table: &Table) -> Result<bool> {
        for privilege in Privilege::ALL.into_iter().filter(|it| *it != Privilege::Create) {
            if self.has(&self.subject, (privilege, false), table, &[])? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn sees_database(&self, name: &str) -> Result<bool> {
        let (who, resource) = (&*self.subject, Resource { database: name, table: None, column: None });
        if self.is_admin() || name == DEFAULT_DATABASE {
            return Ok(true);
        }
        if self.ranger.denies(who, Privilege::Select, resource) {
            return Ok(false);
        }
        if self.has_on_database(Privilege::Create, name, None)?
            || self.ranger.allows_some(who, resource)
            || !self.grants(who, name, None)?.is_empty()
        {
            return Ok(true);
        }
        Ok(self.catalog().tables(name)?.iter().any(|table| self.sees(table).unwrap_or(false)))
    }

    /// Whether locks and compactions may be listed, which name partitions.
    pub fn sees_activity(&self, database: &str, table: Option<&str>) -> bool {
        let Some(name) = table else { return self.sees_database(database).unwrap_or(false) };
        self.id_if_seen_whole(&TableName { database: database.to_owned(), name: name.to_owned() }).is_some()
    }

    /// That of the lasting table with this name, if nothing in it is hidden from the user.
    pub fn id_if_seen_whole(&self, name: &TableName) -> Option<u64> {
        let table = self.catalog().table(name).ok()??;
        // Rules name a Delta table's columns as its log does.
        let table = if self.is_admin() { table } else { self.session.with_logged_columns(table) };
        self.sees_all_of(&table).ok()?.then_some(table.id)
    }

    /// For the audit log.
    pub(super) fn note(&self, object: &dyn Display, columns: &[&str]) {
        self.objects
            .lock()
            .entry(object.to_string())
            .or_default()
            .extend(columns.iter().map(|it| (*it).to_owned()));
    }

    pub(super) fn objects(&self) -> Objects {
        self.objects.lock().clone()
    }

    pub(super) fn pin(&self, pin: Pin) {
        self.pins.lock().push(pin);
    }

    /// Fails if another table had this one's name when the name was checked.
    pub fn check_pin(&self, table: &Table) -> Result<()> {
        let is_other =
            |pin: &Pin| matches!(pin, Pin::Table(name, id) if *name == table.name && *id != Some(table.id));
        self.need(!self.pins.lock().iter().any(is_other), REPLACED)
    }

    /// The same for every name, once. Call it with writers kept out.
    pub fn check_pins(&self, context: &Context) -> Result<()> {
        let (pins, catalog) = (std::mem::take(&mut *self.pins.lock()), self.session.catalog());
        for pin in pins {
            let is_same = match pin {
                Pin::Table(name, id) => catalog.table(&name)?.is_none_or(|it| Some(it.id) == id),
                Pin::Database(name, owner) => {
                    catalog.database(&name)?.is_none_or(|it| Some(it.owner) == owner)
                }
                Pin::Directory(claim) => claim.check(context, self).map(|()| true)?,
            };
            self.need(is_same, REPLACED)?;
        }
        Ok(())
    }
}

fn subject(session: &Session, user: &str, groups: Vec<String>, role: Option<&str>) -> Result<Subject> {
    let engine = session.engine();
    let is_listed =
        !user.is_empty() && engine.settings.text(keys::ADMINS).split(',').any(|it| it.trim() == user);
    Ok(Subject::new(&*engine.access.rules(engine.catalog())?, user, groups, is_listed, role))
}
