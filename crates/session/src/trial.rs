//! Trying llap on a warehouse without changing it: what a read-only daemon runs, and what `llap check`
//! asks.

use llap_catalog::Catalog;
use llap_core::{Code, Error, Result, TableKind, TableName};
use llap_parser::ast::{self, Access, Statement as Ast, Workload};
use llap_store::Location;

use crate::Session;
use crate::context::Context;
use crate::query::Binder;
use crate::settings::{Settings, keys};
use crate::statement::catch_panic;
use crate::statements::qualified;

/// What running a statement would do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    Query,
    /// It changes its own session, and nothing else.
    Session,
    /// It describes something, warms the cache or stops a query.
    Inspection,
    /// With the name of the table, view or database that it makes, if any.
    Change(Option<String>),
}

impl Effect {
    /// A kind of statement that is not listed here counts as a change.
    pub(crate) fn of(statement: &Ast) -> Self {
        use Workload::{Kill, ShowPlan, ShowPlans, ShowProcessList, Validate};
        match statement {
            Ast::Query(_) => Self::Query,
            Ast::Set(_) | Ast::Reset(_) | Ast::Use(_) | Ast::CreateMacro { .. } | Ast::DropMacro { .. } => {
                Self::Session
            }
            Ast::Access(Access::SetRole(_)) => Self::Session,
            Ast::Code(ast::Code::Create(create)) if !create.is_temporary => {
                Self::Change(Some(create.name.name.clone()))
            }
            Ast::Code(ast::Code::Drop { is_temporary: false, .. }) => Self::Change(None),
            Ast::Code(_) => Self::Session,
            Ast::Access(
                Access::ShowRoles
                | Access::ShowCurrentRoles
                | Access::ShowRoleGrant(_)
                | Access::ShowPrincipals(_)
                | Access::ShowGrant { .. }
                | Access::ShowPolicies(_),
            )
            | Ast::Show(_)
            | Ast::Describe(_)
            | Ast::ShowActivity(_)
            | Ast::CacheTable(_)
            | Ast::ShowCache
            | Ast::Explain { .. }
            | Ast::Msck { repair: false, .. }
            | Ast::Workload(ShowPlans | ShowPlan(_) | Validate(_) | ShowProcessList | Kill(_)) => {
                Self::Inspection
            }
            Ast::Delta(delta) if delta.action.changes_nothing() => Self::Inspection,
            Ast::CreateTable(create) => Self::Change(Some(create.name.name.clone())),
            Ast::CreateView(create) => Self::Change(Some(create.name.name.clone())),
            Ast::Materialized(llap_parser::ast::Materialized::Create(create)) => {
                Self::Change(Some(create.table.name.name.clone()))
            }
            Ast::CreateDatabase(create) => Self::Change(Some(create.name.clone())),
            _ => Self::Change(None),
        }
    }
}

/// Every statement passes here before it is prepared.
pub fn check_allowed(settings: &Settings, statement: &Ast) -> Result<()> {
    if matches!(Effect::of(statement), Effect::Change(_)) && settings.flag(keys::READ_ONLY) {
        let message = "This daemon is read-only, and the statement would change data or schema";
        return Err(Error::new(Code::PermissionDenied, message));
    }
    Ok(())
}

impl Session {
    /// Fails if the statement does not parse.
    pub fn effect_of(&self, sql: &str) -> Result<Effect> {
        Ok(Effect::of(&self.parse(sql)?))
    }

    /// Compiles as much of a statement as can be without running it: of a change, only its query.
    pub fn check_statement(&self, sql: &str) -> Result<()> {
        let statement = self.parse(sql)?;
        match (&statement, Effect::of(&statement)) {
            (Ast::CreateView(create), _) => self.prepare(&create.text, &[]),
            (Ast::Code(_), Effect::Change(_)) => return Ok(()),
            (_, Effect::Change(_)) => self.prepare(&format!("EXPLAIN {sql}"), &[]),
            _ => self.prepare(sql, &[]),
        }
        .map(drop)
    }

    /// Fails if a query of the table or view would, for a reason that shows without reading its files.
    pub fn check_table(&self, name: &TableName) -> Result<()> {
        catch_panic(|| {
            let Some(table) = self.catalog().table(name)? else { return Ok(()) };
            if let TableKind::View { .. } = table.kind {
                let query = format!("SELECT * FROM {}", qualified(name));
                let context = self.context();
                return Binder::without_macros(&context)
                    .bind_unguarded(&llap_parser::parse_query(&query)?)
                    .map(drop);
            }
            let (partitions, settings) =
                (self.catalog().partitions(table.id)?, self.context().format_settings(&table));
            for storage in partitions.iter().map(|partition| &partition.storage).chain([&table.storage]) {
                llap_formats::readable_format(storage, &settings)?;
                Location::parse(&storage.location)?;
            }
            self.engine().storage.stores().entry(&Location::parse(&table.storage.location)?).map(drop)
        })
    }

    /// Fails unless the code of a permanent function loads.
    pub fn check_function(&self, name: &TableName) -> Result<()> {
        let function = self.context().permanent_function(name, &llap_binder::Reader::default())?;
        function.map_or(Ok(()), |function| function.check())
    }

    fn parse(&self, sql: &str) -> Result<Ast> {
        llap_parser::parse(&self.context().settings.substitute(sql)?)
    }

    pub(crate) fn context(&self) -> Context {
        Context::new(self.clone(), self.update(|state| state.clone()))
    }
}
