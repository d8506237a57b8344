//! Joins settings, sessions and the catalog to the workload manager.

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use llap_catalog::{Catalog, RecordChange};
use llap_core::Result;
use llap_exec::Scheduler;
use llap_parser::ast::{ExplainKind, Materialized, PlanChange, Statement as Ast};
use llap_workload::{Limits, Manager, Plans, Request};
use parking_lot::Mutex;

use crate::context::Context;
use crate::settings::{Settings, keys};

const RECORD_KIND: &str = "resource plan";
/// How much of a statement is kept for showing.
pub(crate) const TEXT_BYTES: usize = 64 << 10;

pub(crate) struct Workload {
    pub manager: Arc<Manager>,
    /// Held from reading the plans to activating their successors.
    editor: Mutex<()>,
}

/// What the daemon's settings ask of a front door. `None` is never.
#[derive(Clone, Copy, Debug)]
pub struct ClientLimits {
    pub connections: usize,
    pub check_interval: Option<Duration>,
    pub idle_session: Option<Duration>,
    /// Whether an open operation keeps its session from being idle.
    pub operations_keep_session: bool,
    pub idle_operation: Option<Duration>,
    /// Whether an operation can expire before it has finished.
    pub expires_running: bool,
    /// How long statements may go on after the daemon is told to stop.
    pub drain: Duration,
}

impl Workload {
    pub fn open(scheduler: Arc<Scheduler>, settings: &Settings, catalog: &dyn Catalog) -> Result<Self> {
        let limits = Limits {
            running: settings.number(keys::RUNNING_QUERIES).unwrap_or(1),
            queued: settings.number(keys::QUEUED_QUERIES).unwrap_or(0),
            allows_any_pool: settings.flag(keys::ANY_POOL),
        };
        let manager = Manager::new(scheduler, limits);
        manager.activate(plans(catalog)?.active().map(|(_, plan)| plan));
        Ok(Self { manager, editor: Mutex::default() })
    }

    pub fn change(&self, catalog: &dyn Catalog, change: PlanChange) -> Result<()> {
        let _editor = self.editor.lock();
        let old = catalog.named_records().all(RECORD_KIND);
        let plans = Plans::from_records(&old)?.apply(change)?;
        let new = plans.to_records();
        let names = new.keys().chain(old.keys().filter(|name| !new.contains_key(*name)));
        let changes: Vec<_> = names
            .filter(|name| old.get(*name) != new.get(*name))
            .map(|name| RecordChange { kind: RECORD_KIND, name: name.clone(), text: new.get(name).cloned() })
            .collect();
        catalog.named_records().change(&changes)?;
        self.manager.activate(plans.active().map(|(_, plan)| plan));
        Ok(())
    }
}

impl ClientLimits {
    pub(crate) fn new(settings: &Settings) -> Self {
        let (expires_running, idle_operation) = settings.signed_duration(keys::IDLE_OPERATION);
        Self {
            connections: settings.number(keys::CONNECTIONS).unwrap_or(0),
            check_interval: settings.duration(keys::IDLE_CHECK_INTERVAL),
            idle_session: settings.duration(keys::IDLE_SESSION),
            operations_keep_session: settings.flag(keys::OPERATIONS_KEEP_SESSION),
            idle_operation,
            expires_running,
            drain: settings.duration(keys::DRAIN_TIMEOUT).unwrap_or_default(),
        }
    }
}

pub(crate) fn plans(catalog: &dyn Catalog) -> Result<Plans> {
    Plans::from_records(&catalog.named_records().all(RECORD_KIND))
}

/// `sql` is as the client sent it, since a variable may hold a secret.
pub(crate) fn request(context: &Context, statement: &Ast, sql: &str) -> Request {
    let (settings, manager) = (&context.settings, context.engine().workload());
    let named = |key| settings.lookup(key).filter(|name| !name.is_empty());
    let is_query = is_query(statement);
    Request {
        id: manager.new_id(),
        user: context.session.user().to_owned(),
        groups: if is_query && manager.maps_groups() {
            context.session.groups().to_vec()
        } else {
            Vec::new()
        },
        text: sql[..sql.floor_char_boundary(TEXT_BYTES)].to_owned(),
        tag: named(keys::QUERY_TAG.key),
        application: named("hivevar:wmapp"),
        pool: named("hivevar:wmpool"),
        timeout: settings.duration(keys::TIMEOUT),
        is_query,
    }
}

/// Whether it computes over a table's rows.
fn is_query(statement: &Ast) -> bool {
    match statement {
        Ast::Query(_) | Ast::Insert(_) | Ast::Modify(_) | Ast::Analyze(_) | Ast::CacheTable(_) => true,
        Ast::CreateTable(create) => create.query.is_some(),
        Ast::Delta(delta) => matches!(delta.action, llap_parser::ast::DeltaAction::Optimize { .. }),
        Ast::Materialized(it) => matches!(it, Materialized::Create(_) | Materialized::Rebuild(_)),
        Ast::Explain { kind, .. } => *kind == ExplainKind::Analyze,
        _ => false,
    }
}

/// As Hadoop finds them: in the setting, or else from the operating system.
pub(crate) fn groups_of(user: &str, settings: &Settings) -> Vec<String> {
    let mut overrides =
        settings.text(keys::STATIC_GROUPS).split(';').filter_map(|entry| entry.split_once('='));
    let groups = overrides.find(|(name, _)| name.trim() == user).map(|(_, groups)| groups.to_owned());
    let groups = groups.or_else(|| {
        let output = Command::new("id").args(["-Gn", "--", user]).stdin(Stdio::null()).output().ok()?;
        Some(String::from_utf8_lossy(&output.stdout).replace(' ', ","))
    });
    let groups = groups.iter().flat_map(|groups| groups.split(','));
    groups.map(str::trim).filter(|group| !group.is_empty()).map(str::to_owned).collect()
}
