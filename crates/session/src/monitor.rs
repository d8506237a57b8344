//! The one source of what the console, the metrics and the system tables show.
//!
//! A [`Monitor`] belongs to a user. Unless that is an admin, it gives only the user's own statements and
//! the tables that they may see.

use std::sync::Arc;
use std::time::Duration;

use llap_core::{Code, Error, Result, Table, TableName};
use llap_stages::{Readings, Report};
use llap_workload::PoolLoad;

use crate::access::{Grantee, keep};
use crate::context::Context;
use crate::history::{Record, Totals};
use crate::settings::{Settings, Shown, keys};
use crate::{Engine, Session, system};

/// How long a kill waits, so that what a statement held is free when it returns.
const KILL_PATIENCE: Duration = Duration::from_secs(5);

pub struct Monitor {
    session: Session,
    settings: Arc<Settings>,
    /// `None` for a user from whom nothing is hidden.
    limited: Option<Arc<Grantee>>,
}

/// This process, or a daemon that it coordinates.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Member {
    /// `local`, or a daemon's host and port.
    pub name: String,
    /// `standalone`, `coordinator` or `daemon`.
    pub role: &'static str,
    /// `running`, `draining` or `silent`.
    pub state: &'static str,
    pub host: String,
    /// That of a daemon's tasks.
    pub port: Option<u16>,
    pub slot: Option<u32>,
    /// `None` if it is silent.
    pub readings: Option<Readings>,
}

impl Engine {
    /// Nothing in it names a table or a user.
    pub fn own_member(&self) -> Member {
        self.member(false)
    }

    /// This process, and then its daemons. It asks each, and waits for a second at most.
    pub fn members(&self) -> Vec<Member> {
        self.all_members(false)
    }

    pub fn totals(&self) -> Totals {
        self.history.totals()
    }

    /// Lets coordinators link to this process's pages.
    pub fn set_web_port(&self, port: u16) {
        self.worker().meter.web_port.get_or_init(|| port);
    }

    fn member(&self, has_holdings: bool) -> Member {
        let role = match (self.settings.flag(keys::TASKS_ONLY), self.cluster.get()) {
            (true, _) => "daemon",
            (false, Some(_)) => "coordinator",
            (false, None) => "standalone",
        };
        Member {
            name: "local".to_owned(),
            role,
            state: if self.workload().is_draining() { "draining" } else { "running" },
            host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            port: None,
            slot: None,
            readings: Some(self.worker().meter.read(has_holdings)),
        }
    }

    fn all_members(&self, has_holdings: bool) -> Vec<Member> {
        let daemon = |Report { slot, host, port, is_draining, readings }| Member {
            name: format!("{host}:{port}"),
            role: "daemon",
            state: match readings {
                None => "silent",
                Some(_) if is_draining => "draining",
                Some(_) => "running",
            },
            host,
            port: Some(port),
            slot: Some(slot),
            readings,
        };
        let others = self.services.get().into_iter().flat_map(|services| services.daemons.values());
        let reports = self.cluster.get().into_iter().chain(others).flat_map(|it| it.reports(has_holdings));
        [self.member(has_holdings)].into_iter().chain(reports.map(daemon)).collect()
    }
}

impl Session {
    /// A user who may become admin counts as one, since a page has no `SET ROLE`.
    pub fn monitor(&self) -> Monitor {
        let limited = if self.is_admin() { None } else { self.grantee() };
        Monitor { session: self.clone(), settings: self.update(|state| state.settings.clone()), limited }
    }
}

impl Monitor {
    pub(crate) fn of(context: &Context) -> Self {
        let limited = context.grantee.clone().filter(|_| context.limited_user().is_some());
        Self { session: context.session.clone(), settings: context.settings.clone(), limited }
    }

    pub fn is_admin(&self) -> bool {
        self.limited.is_none()
    }

    /// Those that run, and then those that have ended, each with the latest first. The caller's stack
    /// must have [`llap_exec::STACK_BYTES`].
    pub fn statements(&self) -> Vec<Arc<Record>> {
        self.records(|_| true)
    }

    pub fn statement(&self, id: &str) -> Option<Arc<Record>> {
        self.records(|other| other == id).pop()
    }

    /// Stops the statements that have this id or tag, and returns how many there were.
    pub fn kill(&self, id_or_tag: &str) -> usize {
        let manager = self.session.engine().workload();
        let reason = format!("Query was cancelled. User {} invoked KILL QUERY", self.session.user());
        let kill = |name: &str| manager.kill(name, &Error::new(Code::Cancelled, &reason), KILL_PATIENCE);
        if self.is_admin() {
            return kill(id_or_tag);
        }
        let requests = manager.statements().into_iter().map(|running| running.request);
        requests
            .filter(|it| it.id == id_or_tag || it.tag.as_deref() == Some(id_or_tag))
            .filter(|request| request.user == self.session.user())
            .map(|request| kill(&request.id))
            .sum()
    }

    /// As [`Engine::members`], with what each holds in its cache.
    pub fn members_with_holdings(&self) -> Vec<Member> {
        let mut members = self.session.engine().all_members(true);
        self.hide_holdings(&mut members);
        members
    }

    pub fn own_member_with_holdings(&self) -> Member {
        let mut member = self.session.engine().member(true);
        self.hide_holdings(std::slice::from_mut(&mut member));
        member
    }

    /// Only an admin sees resource plans.
    pub fn pools(&self) -> Vec<PoolLoad> {
        if self.is_admin() { self.session.engine().workload().pools() } else { Vec::new() }
    }

    pub fn settings(&self) -> Vec<Shown> {
        self.settings.shown(&self.session.engine().settings)
    }

    /// With those of the system tables.
    pub fn databases(&self) -> Result<Vec<String>> {
        let sees = |name: &String| self.limited.as_ref().map_or(Ok(true), |user| user.sees_database(name));
        let mut names = keep(self.session.engine().catalog().database_names()?, sees)?;
        names.extend(system::DATABASES.map(String::from));
        names.sort();
        names.dedup();
        Ok(names)
    }

    /// The lasting tables and views of a database, or only those with `names`.
    pub fn tables(&self, database: &str, names: Option<&[String]>) -> Result<Vec<Arc<Table>>> {
        let catalog = self.session.engine().catalog();
        let stored = match (catalog.database(database)?, names) {
            (None, _) => Vec::new(),
            (Some(_), None) => catalog.tables(database)?,
            (Some(_), Some(names)) => {
                let mut tables = Vec::new();
                for name in names {
                    // A listing leaves out what cannot be read.
                    match catalog.table(&TableName { database: database.to_owned(), name: name.clone() }) {
                        Err(error) if error.code() == Code::Unsupported => {}
                        found => tables.extend(found?),
                    }
                }
                tables
            }
        };
        let mut tables = system::among(database, stored);
        tables.retain(|table| names.is_none_or(|names| names.contains(&table.name.name)));
        keep(tables, |table| self.limited.as_ref().map_or(Ok(true), |user| user.sees(table)))
    }

    pub(crate) fn sees_all_of(&self, table: &Table) -> bool {
        self.limited.as_ref().is_none_or(|user| user.sees_all_of(table).unwrap_or(false))
    }

    fn records(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<Arc<Record>> {
        let is_shown =
            |id: &str, user: &str| is_wanted(id) && (self.is_admin() || user == self.session.user());
        let records = self.session.engine().history.records(is_shown);
        if self.is_admin() { records } else { records.into_iter().map(Record::for_limited_user).collect() }
    }

    /// Sizes tell of rows and columns, so they need more than the right to know of a table.
    fn hide_holdings(&self, members: &mut [Member]) {
        let Some(user) = &self.limited else { return };
        let mut verdicts = std::collections::HashMap::new();
        for readings in members.iter_mut().flat_map(|member| &mut member.readings) {
            readings.holdings.retain(|holding| {
                let seen = verdicts.entry(holding.table.clone());
                *seen.or_insert_with(|| user.id_if_seen_whole(&holding.table)) == Some(holding.table_id)
            });
        }
    }
}
