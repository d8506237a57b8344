//! The operators. Each is a method of [`crate::run::Run`].

mod aggregate;
mod generate;
mod join;
mod reshape;
mod routine;
mod scan;
mod sort;
mod statistics;
mod window;

use llap_core::Result;
use llap_plan::{Column, ColumnId, Expr, Plan};

pub use self::join::ObjectCache;
use crate::slots::places;

/// The plan's columns with the given ids, as expressions.
fn column_exprs(plan: &Plan, ids: &[ColumnId]) -> Result<Vec<Expr>> {
    let columns: Vec<Column> = plan.columns();
    Ok(places(columns.iter().map(|column| column.id), ids)?
        .into_iter()
        .map(|place| columns[place].expr())
        .collect())
}
