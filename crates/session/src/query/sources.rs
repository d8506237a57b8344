//! Optimizes and runs a bound query on the snapshots of its tables.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use llap_catalog::Catalog;
use llap_core::{Error, Result, Table, TableStatistics};
use llap_exec::{Codegen, QueryContext};
use llap_optimizer::{Rule, Statistics};
use llap_plan::{Node, Query, walk};
use llap_storage::Snapshot;
use llap_vector::TableSource;

use crate::context::Context;
use crate::reuse::Shape;
use crate::settings::keys;
use crate::statement::Client;
use crate::{Outcome, system};

/// The snapshot of each of a statement's tables, by the table's id.
pub struct Sources(pub(crate) HashMap<u64, Arc<Snapshot>>);

impl Sources {
    pub fn snapshot(&self, table: &Table) -> Result<&Arc<Snapshot>> {
        self.0
            .get(&table.id)
            .ok_or_else(|| Error::internal(format!("There is no snapshot of {}", table.name)))
    }

    pub(super) fn run(
        &self,
        context: &Context,
        bound: Query,
        shape: Option<&Shape>,
        client: &mut Client,
    ) -> Result<Outcome> {
        let query = llap_store::cancellable(client.cancellation, || self.plan(context, bound, shape))?;
        let mut execution = self.query_context(context, client);
        let query = self.distribute(context, query, &mut execution)?;
        let query = context.activity.follow(query, &mut execution);
        let profile = llap_exec::execute(&query, &execution, client.consume)?;
        Ok(Outcome { scan: profile.scan_counters(), ..Outcome::default() })
    }

    /// The plan of an earlier query of this shape, or else a new one.
    fn plan(&self, context: &Context, bound: Query, shape: Option<&Shape>) -> Result<Query> {
        let mut tables = BTreeMap::new();
        for plan in bound.plans() {
            walk::nodes(plan, &mut |plan| {
                if let Node::Scan(scan) = &plan.node {
                    tables.insert(scan.table.id, scan.table.clone());
                }
            });
        }
        // A query of one table is planned about as quickly as its plan is found, and needs no estimates.
        let Some(shape) = shape.filter(|_| tables.len() > 1) else { return self.optimize(context, bound) };
        let statistics = tables.values().map(|table| Estimates(context, self).table(table));
        let statistics = statistics.collect::<Result<Vec<_>>>()?;
        context
            .engine()
            .reuse
            .plans
            .get_or_optimize(context, shape, &statistics, || self.optimize(context, bound))
    }

    pub fn optimize(&self, context: &Context, query: Query) -> Result<Query> {
        let settings = &context.settings;
        let mut options = match settings.flag(keys::COST_BASED) {
            true => llap_optimizer::Options::default(),
            false => llap_optimizer::Options::none(),
        };
        options.set(Rule::PushFilters, settings.flag(keys::PUSH_FILTERS));
        settings.rules(keys::DISABLED_RULES).for_each(|rule| options.set(rule, false));
        let query =
            llap_optimizer::optimize(query, &Estimates(context, self), &options, &context.environment)?;
        if settings.flag(keys::PLAN_ROUND_TRIP) { Query::from_bytes(&query.to_bytes()?) } else { Ok(query) }
    }

    pub fn query_context(&self, context: &Context, client: &Client) -> QueryContext {
        let by_default =
            if context.settings.flag(keys::RESULTS_CACHE) { Codegen::Reusing } else { Codegen::Auto };
        QueryContext {
            profile: None,
            user: context.session.user().to_owned(),
            cancellation: client.cancellation.clone(),
            memory: context.engine().query_memory.clone(),
            scheduler: context.engine().scheduler.clone(),
            environment: context.environment.clone(),
            objects: context.settings.flag(keys::OBJECT_CACHE).then(|| context.engine().objects.clone()),
            is_fused: context.settings.flag(keys::FUSION) && context.settings.flag(keys::VECTORIZED),
            uses_statistics: context.settings.flag(keys::USE_STATISTICS),
            codegen: [("always", Codegen::Always), ("never", Codegen::Never)]
                .into_iter()
                .find(|(name, _)| context.settings.is(keys::CODEGEN, name))
                .map_or(by_default, |(_, codegen)| codegen),
            tables: self
                .0
                .iter()
                .map(|(id, snapshot)| (*id, snapshot.clone() as Arc<dyn TableSource>))
                .chain(system::sources(context))
                .chain(context.uploaded().map(|it| (it.table.id, it.clone() as Arc<dyn TableSource>)))
                .collect(),
        }
    }
}

pub(crate) struct Estimates<'a>(pub &'a Context, pub &'a Sources);

impl Statistics for Estimates<'_> {
    fn table(&self, table: &Arc<Table>) -> Result<Arc<TableStatistics>> {
        statistics(self.0, table, &|| self.1.snapshot(table).cloned())
    }
}

pub fn statistics(
    context: &Context,
    table: &Arc<Table>,
    snapshot: &dyn Fn() -> Result<Arc<Snapshot>>,
) -> Result<Arc<TableStatistics>> {
    if system::is_system(table.id) {
        return Ok(Arc::new(system::statistics(table)));
    }
    if context.is_uploaded(table) {
        let columns = vec![Default::default(); table.columns.len()];
        return Ok(Arc::new(TableStatistics { columns, ..Default::default() }));
    }
    // A table that was empty may have been filled by another program, and one may have been altered
    // since this query was bound.
    let is_usable =
        |stored: &TableStatistics| stored.rows > 0 && stored.columns.len() == table.all_columns().count();
    if let Some(stored) = context.catalog().statistics(table.id)?.filter(|stored| is_usable(&stored.table))
        && (!table.is_delta() || crate::statements::delta::is_about(context, table, stored.table.rows))
    {
        return Ok(stored.table.clone());
    }
    Ok(Arc::new(snapshot()?.estimate()?))
}
