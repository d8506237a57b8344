//! Removes the sorts whose order nothing can see.
//!
//! ```text
//! Aggregate: [sum(x)] by k   =>  Aggregate: [sum(x)] by k
//!   Sort: x                        Scan: t
//!     Scan: t
//! ```
//!
//! Holds back below a limit, a window, and calls such as `collect_list` that keep their input's order.

use llap_core::Result;
use llap_plan::{Node, Plan, Query};

use crate::column_set::ColumnSet;
use crate::context::Context;
use crate::tree;

const ORDERLESS_CALLS: [&str; 5] = ["avg", "count", "max", "min", "sum"];

pub fn apply(query: &mut Query, _: &mut Context) -> Result<()> {
    tree::plans(query).for_each(|plan| remove(plan, true));
    Ok(())
}

/// For a plan whose own order nothing sees.
pub fn apply_unordered(plan: &mut Plan) {
    remove(plan, false);
}

fn remove(plan: &mut Plan, is_order_seen: bool) {
    let is_input_order_seen = match &mut plan.node {
        Node::Sort(sort) if sort.limit.is_none() => {
            sort.keys.retain(|key| key.expr.as_literal().is_none());
            if !is_order_seen
                || sort.keys.is_empty()
                || tree::is_unique(&plan.inputs[0], &ColumnSet::default())
            {
                tree::replace_with_input(plan, 0);
                return remove(plan, is_order_seen);
            }
            false
        }
        Node::Join(_) | Node::Sort(_) => false,
        Node::Aggregate(aggregate) => {
            !aggregate.calls.iter().all(|(_, call)| ORDERLESS_CALLS.contains(&&*call.function))
        }
        Node::Limit { .. } | Node::Window(_) => true,
        Node::Generate(generate) if generate.routine().is_some() => true,
        _ => is_order_seen,
    };
    plan.inputs.iter_mut().for_each(|input| remove(input, is_input_order_seen));
}
