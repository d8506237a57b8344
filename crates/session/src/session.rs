//! One client's user, current database, settings and temporary objects.

use std::sync::{Arc, OnceLock};

use llap_catalog::{Catalog, database_not_found};
use llap_core::Result;
use llap_core::text::TimeZone;
use parking_lot::Mutex;

use crate::context::Context;
use crate::engine::DEFAULT_DATABASE;
use crate::settings::{Scope, Settings, keys};
use crate::statement::catch_panic;
use crate::temporary::SessionCatalog;
use crate::{Engine, Statement, access, transactions, workload};

/// Clones are the same session. It ends when they and its statements are all dropped.
#[derive(Clone)]
pub struct Session(Arc<Shared>);

struct Shared {
    engine: Arc<Engine>,
    user: String,
    origin: OnceLock<Origin>,
    groups: OnceLock<Vec<String>>,
    owner_groups: access::OwnerGroups,
    catalog: SessionCatalog,
    state: Mutex<State>,
}

/// What a front door knows of a client that it has authenticated.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    pub address: String,
    /// Those of a directory. The operating system's are added to them.
    pub groups: Vec<String>,
    /// Who authenticated, if that one acts as a proxy for the session's user.
    pub real_user: Option<String>,
}

/// What statements change in a session. Each statement works with the copy that it began with.
#[derive(Clone)]
pub(crate) struct State {
    pub database: String,
    pub settings: Arc<Settings>,
    pub macros: Arc<llap_binder::Macros>,
    pub code: Option<Arc<crate::code::SessionCode>>,
    /// What `SET ROLE` has chosen.
    pub role: Option<String>,
}

impl Session {
    pub(crate) fn new(engine: Arc<Engine>, user: &str) -> Self {
        let settings = engine.settings.clone();
        let state = Mutex::new(State {
            database: DEFAULT_DATABASE.into(),
            settings,
            macros: Arc::default(),
            code: None,
            role: None,
        });
        let catalog = SessionCatalog::new(engine.clone());
        let (origin, groups, owner_groups) = Default::default();
        Self(Arc::new(Shared { engine, user: user.to_owned(), origin, groups, owner_groups, catalog, state }))
    }

    /// Call it once, before anything else.
    pub fn set_origin(&self, origin: Origin) {
        self.0.origin.get_or_init(|| origin);
    }

    pub fn origin(&self) -> &Origin {
        self.0.origin.get_or_init(Origin::default)
    }

    /// Compiles a statement, with `overlay` as settings for it alone. A query reads its tables as they
    /// are now. Call it on a thread with a stack of [`llap_exec::STACK_BYTES`].
    pub fn prepare(&self, sql: &str, overlay: &[(String, String)]) -> Result<Statement> {
        self.prepare_attached(sql, overlay, None)
    }

    pub(crate) fn prepare_attached(
        &self,
        sql: &str,
        overlay: &[(String, String)],
        attached: Option<Arc<crate::attached::Attached>>,
    ) -> Result<Statement> {
        catch_panic(|| {
            let mut state = self.0.state.lock().clone();
            for (key, value) in overlay {
                Arc::make_mut(&mut state.settings).set(key, value, Scope::Session)?;
            }
            let mut context = Context::new(self.clone(), state);
            context.attached = attached;
            let activity = context.activity.clone();
            let prepared = catch_panic(|| match context.grantee.clone() {
                Some(grantee) => access::audited(grantee, sql, self.compile(context, sql)),
                None => self.compile(context, sql),
            });
            self.engine().history.follow(self, sql, activity, prepared)
        })
    }

    pub(crate) fn compile(&self, context: Context, sql: &str) -> Result<Statement> {
        // The text of an upload is ours, and what looks like a variable in it is part of a name.
        let substituted =
            if context.uploaded().is_some() { sql.into() } else { context.settings.substitute(sql)? };
        if substituted != sql {
            context.activity.note_variables(&context);
        }
        let statement = context.parse(&substituted)?;
        context.activity.note_targets(&context, &statement);
        crate::trial::check_allowed(&context.settings, &statement)?;
        access::check(&context, &statement)?;
        let request = workload::request(&context, &statement, sql);
        let reports = [keys::PRINT_SUMMARY, keys::IN_PLACE_PROGRESS].map(|key| context.settings.flag(key));
        let mut statement = transactions::prepare(context, statement, &substituted)?;
        [statement.logs_summary, statement.shows_progress] = reports;
        statement.admission = Some((self.engine().workload().clone(), request));
        Ok(statement)
    }

    /// What `SET key=value` does. A variable's key begins with `hivevar:`.
    pub fn set(&self, key: &str, value: &str) -> Result<()> {
        let notice =
            self.update(|state| Arc::make_mut(&mut state.settings).set(key, value, Scope::Session))?;
        notice.inspect(|notice| log::info!("{notice}"));
        Ok(())
    }

    pub fn use_database(&self, name: &str) -> Result<()> {
        let name = name.to_lowercase();
        if !crate::system::is_database(&name) {
            self.catalog().database(&name)?.ok_or_else(|| database_not_found(&name))?;
        }
        self.update(|state| state.database = name);
        Ok(())
    }

    pub fn database(&self) -> String {
        self.0.state.lock().database.clone()
    }

    pub fn user(&self) -> &str {
        &self.0.user
    }

    /// The user's. They are looked up once.
    pub fn groups(&self) -> &[String] {
        self.0.groups.get_or_init(|| {
            [workload::groups_of(self.user(), &self.engine().settings), self.origin().groups.clone()].concat()
        })
    }

    pub fn zone(&self) -> TimeZone {
        self.0.state.lock().settings.time_zone()
    }

    /// A new session of the same user.
    pub(crate) fn sibling(&self) -> Self {
        Self::new(self.0.engine.clone(), self.user())
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.0.engine
    }

    pub(crate) fn owner_groups(&self) -> &access::OwnerGroups {
        &self.0.owner_groups
    }

    pub(crate) fn catalog(&self) -> &SessionCatalog {
        &self.0.catalog
    }

    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        change(&mut self.0.state.lock())
    }
}
