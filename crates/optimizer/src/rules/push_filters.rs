//! Moves each condition as near to the scans as it can go.
//!
//! ```text
//! Filter: t.k = u.k and t.k > 5 and u.x = 1   =>  Join: Inner where t.k = u.k
//!   Join: Left                                      Scan: t where k > 5
//!     Scan: t                                       Scan: u where x = 1 and k > 5
//!     Scan: u
//! ```
//!
//! A condition stays above a limit, above the side of an outer join that is padded with NULLs
//! (unless it rejects them, which makes the join inner), and above an aggregation or a window
//! unless it reads only keys. One that can fail or is not deterministic stays where it was written.

use llap_core::Result;
use llap_plan::{Aggregate, ColumnId, Expr, JoinKind, Node, Op, Plan, Query, build, walk};

use super::implied_conditions::{implied_by_alternatives, implied_by_equalities};
use super::inline_shared;
use super::remove_empty::remove_empty;
use super::simplify::simplify;
use crate::column_set::ColumnSet;
use crate::context::Context;
use crate::expression::{
    Definitions, Renaming, as_membership, is_harmless, is_key, is_movable, is_never_true, push_conjuncts,
    remove_duplicates, renamed, tells_zeros_apart,
};
use crate::joins::{Region, Set, members};
use crate::tree;

pub fn apply(query: &mut Query, context: &mut Context) -> Result<()> {
    push(&mut query.root, Vec::new(), context);
    // Readers come later than what they read, so each shared plan has heard from all of them.
    for index in (0..query.shared.len()).rev() {
        if let Some(conditions) = inline_shared::inline_or_filter(query, index, context) {
            push(&mut query.shared[index], conditions, context);
        }
    }
    tree::order_shared(query);
    Ok(())
}

/// Makes `plan` give only the rows that satisfy the `conditions`, which must all be movable.
pub fn push(plan: &mut Plan, mut conditions: Vec<Expr>, context: &Context) {
    if conditions.iter().any(is_never_true) {
        *plan = build::empty(plan.columns());
        return;
    }
    let mut below = Vec::new();
    match &mut plan.node {
        Node::Filter(own) => {
            let mut fixed = Vec::new();
            for condition in std::mem::take(own) {
                push_conjuncts(if is_movable(&condition) { &mut below } else { &mut fixed }, condition);
            }
            below.append(&mut conditions);
            tree::replace_with_input(plan, 0);
            push(plan, below, context);
            return keep_above(plan, fixed);
        }
        Node::Join(_) => return push_into_joins(plan, conditions, context),
        Node::Scan(scan) => {
            // A scan tests its filters in any order, so none of them can guard another.
            scan.filters.extend(conditions.extract_if(.., |condition| is_harmless(condition)));
            add_memberships(&mut scan.filters);
            remove_duplicates(&mut scan.filters);
        }
        Node::Union { columns, sources } => {
            for (input, sources) in plan.inputs.iter_mut().zip(sources) {
                let mut ids = Renaming::default();
                if !conditions.is_empty() {
                    ids.extend(columns.iter().map(|column| column.id).zip(sources.iter().copied()));
                }
                push(input, conditions.iter().map(|condition| renamed(condition, &ids)).collect(), context);
            }
            return remove_empty(plan);
        }
        _ if conditions.is_empty() => {}
        Node::Project(exprs) => {
            below = substitute(&mut conditions, &Definitions::new(exprs), &|_| true, context)
        }
        Node::Aggregate(aggregate) => {
            let keys = keys_of_every_group(aggregate);
            let has_keys = !keys.is_empty();
            let keys: ColumnSet = keys.into_iter().collect();
            let reads_keys = |condition: &Expr| has_keys && keeps_whole_groups(condition, &keys);
            below = substitute(&mut conditions, &Definitions::new(&aggregate.keys), &reads_keys, context);
        }
        Node::Window(window) => {
            let keys: ColumnSet = window.partition_by.iter().filter_map(Expr::as_column).collect();
            below.extend(conditions.extract_if(.., |condition| keeps_whole_groups(condition, &keys)));
        }
        // Users' code may remember the rows that it has seen.
        Node::Generate(generate) if generate.routine().is_some_and(|(it, _)| !it.is_deterministic) => {}
        Node::Generate(generate) => {
            let generated: ColumnSet = generate.columns.iter().map(|column| column.id).collect();
            below.extend(conditions.extract_if(.., |condition| !generated.touches(condition)));
        }
        // An equality of columns could turn into one that fails, and would still be movable.
        node if *node == Node::BARRIER => {
            below.extend(conditions.extract_if(.., |condition| is_harmless(condition) && !has_key(condition)))
        }
        Node::Sort(sort) if sort.limit.is_none() => below.append(&mut conditions),
        Node::Sort(_) | Node::Limit { .. } | Node::Values { .. } | Node::Shared { .. } => {}
    }
    if let Some(input) = plan.inputs.first_mut() {
        push(input, below, context);
    }
    remove_empty(plan);
    keep_above(plan, conditions);
}

fn has_key(condition: &Expr) -> bool {
    is_key(condition) || condition.args.iter().any(has_key)
}

/// Whether the condition gives one answer for all the rows that agree in the `keys`.
fn keeps_whole_groups(condition: &Expr, keys: &ColumnSet) -> bool {
    keys.covers(condition) && !tells_zeros_apart(condition)
}

fn keep_above(plan: &mut Plan, mut conditions: Vec<Expr>) {
    if !conditions.is_empty() && !tree::is_empty(plan) {
        remove_duplicates(&mut conditions);
        *plan = build::filter(build::take(plan), conditions);
    }
}

/// The keys that no grouping set leaves out.
pub fn keys_of_every_group(aggregate: &Aggregate) -> Vec<ColumnId> {
    let sets = aggregate.grouping_sets.iter().flat_map(|sets| &sets.sets);
    let left_out = sets.fold(0, |all, set| all | set);
    let is_left_out =
        |from_end: usize| left_out.checked_shr(from_end as u32).is_some_and(|bits| bits & 1 == 1);
    aggregate
        .keys
        .iter()
        .rev()
        .enumerate()
        .filter(|(at, _)| !is_left_out(*at))
        .map(|(_, (id, _))| *id)
        .collect()
}

/// Takes out the conditions that may pass a node, and gives them in terms of its input.
fn substitute(
    conditions: &mut Vec<Expr>,
    definitions: &Definitions,
    may_pass: &dyn Fn(&Expr) -> bool,
    context: &Context,
) -> Vec<Expr> {
    let mut below = Vec::new();
    let passes =
        |condition: &mut Expr| may_pass(condition) && definitions.can_substitute(condition, is_harmless);
    for mut condition in conditions.extract_if(.., passes) {
        if definitions.substitute(&mut condition) {
            simplify(&mut condition, context);
        }
        push_conjuncts(&mut below, condition);
    }
    below
}

/// Adds the `IN` lists that an `OR` over several columns implies. A scan tests a list on the encoded
/// column, and prunes partitions by it.
fn add_memberships(filters: &mut Vec<Expr>) {
    let mut implied = Vec::new();
    for filter in filters.iter().filter(|filter| filter.op == Op::Or && walk::only_column(filter).is_none()) {
        for id in filter.args[0].columns() {
            let is_membership =
                |term: &Expr| as_membership(term).is_some() && walk::only_column(term) == Some(id);
            implied.extend(implied_by_alternatives(filter, &is_membership));
        }
    }
    filters.splice(0..0, implied);
}

fn push_into_joins(plan: &mut Plan, conditions: Vec<Expr>, context: &Context) {
    let mut region = Region::new(build::take(plan), conditions);
    if region.predicates.iter().any(is_never_true) {
        *plan = build::empty(region.into_plan().columns());
        return;
    }
    let implied = implied_by_equalities(&region.predicates, &region.predicates);
    region.predicates.extend(implied);
    let mut pushed: Vec<Vec<Expr>> = vec![Vec::new(); region.relations.len()];
    push_link_conditions(&mut region, &mut pushed);
    let preserved = region.preserved();
    for predicate in std::mem::take(&mut region.predicates) {
        let read = region.needed_by(&predicate);
        if read.is_power_of_two() && read & preserved != 0 {
            pushed[read.trailing_zeros() as usize].push(predicate);
            continue;
        }
        for index in members(read & preserved) {
            let implied = implied_by_alternatives(&predicate, &|term| region.read_by(term) == 1 << index);
            implied.into_iter().for_each(|implied| push_conjuncts(&mut pushed[index], implied));
        }
        region.predicates.push(predicate);
    }
    for (relation, conditions) in region.relations.iter_mut().zip(pushed) {
        push(&mut relation.plan, conditions, context);
    }
    let has_empty = region.relations.iter().any(|relation| tree::is_empty(&relation.plan));
    *plan = region.into_plan();
    if has_empty {
        walk::rewrite(plan, &mut remove_empty);
    }
}

/// Moves what the `ON` clause of an outer, semi or anti join says about one side alone.
fn push_link_conditions(region: &mut Region, pushed: &mut [Vec<Expr>]) {
    for (index, pushed) in pushed.iter_mut().enumerate() {
        let Some(mut link) = region.relations[index].link.take() else { continue };
        let own: Set = 1 << index;
        if link.kind != JoinKind::Full {
            // A predicate on the padded columns themselves must see the rows that matched.
            let on_left = region.predicates.iter().filter(|predicate| region.read_by(predicate) & own == 0);
            let mut implied = implied_by_equalities(on_left.chain(&link.conditions), &link.conditions);
            let reads_own = |term: &Expr| region.read_by(term) == own;
            for condition in link.conditions.iter().filter(|condition| !reads_own(condition)) {
                implied.extend(implied_by_alternatives(condition, &reads_own));
            }
            let is_own =
                |condition: &mut Expr| region.read_by(condition) & !own == 0 && is_movable(condition);
            pushed.extend(link.conditions.extract_if(.., is_own));
            implied.into_iter().filter(reads_own).for_each(|implied| push_conjuncts(pushed, implied));
        }
        if matches!(link.kind, JoinKind::Semi | JoinKind::Inner) {
            let is_left =
                |condition: &mut Expr| region.read_by(condition) & own == 0 && is_movable(condition);
            let left: Vec<Expr> = link.conditions.extract_if(.., is_left).collect();
            region.predicates.extend(left);
        }
        region.relations[index].link = Some(link);
    }
}
