//! The strict checks that need a plan: Cartesian products, and scans of every partition.
//!
//! They look at a plan made for tables of one size, so that neither the data nor a session's
//! optimizer settings decide whether a query is refused.

use std::sync::Arc;

use llap_binder::{FILE_NAME, unsafe_query};
use llap_core::{ColumnStatistics, Result, Table, TableStatistics};
use llap_plan::{Expr, JoinKind, Node, Op, Plan, Query, Scan};

use crate::context::Context;
use crate::settings::keys;

pub fn check(context: &Context, query: &Query) -> Result<()> {
    let checks = Checks {
        products: context.settings.is_strict(keys::NO_PRODUCTS),
        partitions: context.settings.is_strict(keys::NEEDS_PARTITION_FILTER),
    };
    if !checks.products && !checks.partitions {
        return Ok(());
    }
    let query = llap_optimizer::optimize(query.clone(), &OneSize, &Default::default(), &context.environment)?;
    query.plans().try_for_each(|plan| checks.apply(plan, &[]))
}

struct Checks {
    products: bool,
    partitions: bool,
}

impl Checks {
    /// `above` are the conditions of a filter directly over `plan`.
    fn apply(&self, plan: &Plan, above: &[Expr]) -> Result<()> {
        match &plan.node {
            Node::Filter(conditions) => self.apply(&plan.inputs[0], conditions),
            Node::Scan(scan) if self.partitions && reads_all_partitions(scan, above) => Err(unsafe_query(
                &format!(
                    "Queries against partitioned tables without a partition filter, such as {},",
                    scan.table.name
                ),
                keys::NEEDS_PARTITION_FILTER.key,
            )),
            Node::Join(join)
                if self.products
                    && join.keys.is_empty()
                    && join.kind != JoinKind::Single
                    && plan.inputs.iter().all(|input| input.estimated_rows > 1.0) =>
            {
                Err(unsafe_query("Cartesian products", keys::NO_PRODUCTS.key))
            }
            _ => plan.inputs.iter().try_for_each(|input| self.apply(input, &[])),
        }
    }
}

fn reads_all_partitions(scan: &Scan, above: &[Expr]) -> bool {
    scan.table.partition_columns.iter().any(|column| column.name != FILE_NAME)
        && !scan.filters.iter().chain(above).any(|condition| selects_partitions(scan, condition))
}

fn selects_partitions(scan: &Scan, condition: &Expr) -> bool {
    let is_partition_column = |id| scan.is_partition_column(id);
    match condition.op {
        Op::And => condition.args.iter().any(|part| selects_partitions(scan, part)),
        Op::Or => condition.args.iter().all(|part| selects_partitions(scan, part)),
        _ => {
            let columns = condition.columns();
            !columns.is_empty() && columns.into_iter().all(is_partition_column)
        }
    }
}

struct OneSize;

impl llap_optimizer::Statistics for OneSize {
    fn table(&self, table: &Arc<Table>) -> Result<Arc<TableStatistics>> {
        let columns = table.all_columns().map(|_| ColumnStatistics::default()).collect();
        Ok(Arc::new(TableStatistics { rows: 1 << 30, columns }))
    }
}
