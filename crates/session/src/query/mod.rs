//! A query's way: bind, take snapshots, optimize, execute.
//!
//! Every query passes here, so nothing in this module runs SQL on the catalog or loops over partitions.

mod binder;
mod sources;

use llap_binder::Bound;
use llap_core::{Field, Result};
use llap_parser::ast;
use llap_plan::{Node, Query, walk};

pub use self::binder::{Binder, CodeUse, bind_and_open, binder_options};
pub(crate) use self::sources::Estimates;
pub use self::sources::{Sources, statistics};
use crate::context::Context;
use crate::reuse::Shape;
use crate::statement::Client;
use crate::{Outcome, Statement, system};

pub fn select(context: Context, query: &ast::Query) -> Result<Statement> {
    let (Bound { query, names, .. }, sources) =
        bind_and_open(&context, |binder| binder.bind_with_views(query))?;
    let columns =
        names.into_iter().zip(&query.output).map(|(name, column)| Field::new(name, column.data_type.clone()));
    Ok(Statement::new(Some(columns.collect()), move |client| {
        if crate::attached::offer(&context, &sources, &query, client)? {
            return Ok(Outcome::default());
        }
        let shape = if sources.0.is_empty() { None } else { Shape::of(&context, &query)? };
        let is_repeatable = shape.is_some() && is_deterministic(&query);
        let run = |client: &mut Client| sources.run(&context, query, shape.as_ref(), client);
        match shape.as_ref().filter(|_| is_repeatable) {
            Some(shape) => context.engine().reuse.results.answer((&context, &sources), shape, client, run),
            None => run(client),
        }
    }))
}

fn is_deterministic(query: &Query) -> bool {
    let mut is_deterministic = true;
    for plan in query.plans() {
        walk::nodes(plan, &mut |plan| {
            is_deterministic &= !matches!(&plan.node, Node::Scan(scan) if system::is_system(scan.table.id));
            walk::expressions(&plan.node, &mut |expr| {
                is_deterministic &= llap_functions::is_deterministic(expr)
            });
        });
    }
    is_deterministic
}
