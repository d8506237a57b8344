//! The form in which a query and a view are compared: relations, conditions, and one node on top.
//!
//! A block gives the rows of its inner relations' product, left joined to each outer relation in turn,
//! that pass its predicates. Every expression in it reads the relations' own columns, and is harmless.

use std::borrow::Cow;

use foldhash::HashMap;
use llap_core::Value;
use llap_plan::{Aggregate, ColumnId, Expr, Join, JoinKind, Node, Plan, Scan, build, walk};

use crate::column_set::ColumnSet;
use crate::context::Context;
use crate::expression::{is_harmless, node_count, push_conjuncts};
use crate::rules::simplify::simplify;
use crate::tree;

/// Nested subqueries that each read a column twice would double an expression at every level.
const MAX_GROWTH: usize = 500;

#[derive(Clone)]
pub struct Block<'a> {
    pub relations: Vec<Relation<'a>>,
    pub predicates: Vec<Expr>,
    /// A projection or an aggregation.
    pub top: Node,
}

#[derive(Clone)]
pub struct Relation<'a> {
    /// A scan, or a plan that the block does not look into.
    pub plan: Cow<'a, Plan>,
    /// The `ON` clause of a relation that is padded with NULLs.
    pub outer: Option<Vec<Expr>>,
}

impl<'a> Block<'a> {
    /// Unless it aggregates, it gives those columns of `plan` that are `needed`.
    pub fn new(plan: &'a Plan, needed: &ColumnSet, context: &Context) -> Option<Self> {
        if !is_top(plan) {
            return None;
        }
        let (input, mut top) = match &plan.node {
            Node::Aggregate(_) => (&plan.inputs[0], plan.node.clone()),
            _ => {
                let mut columns = plan.columns();
                columns.retain(|column| needed.contains(column.id));
                (plan, Node::Project(build::once_each(build::pass_on(&columns))))
            }
        };
        let (relations, predicates, definitions) = Default::default();
        let mut builder = Builder { relations, predicates, definitions, is_too_large: false, context };
        builder.add(input);
        walk::expressions_mut(&mut top, &mut |expr| *expr = builder.resolve(expr));
        let Builder { relations, predicates, is_too_large, .. } = builder;
        (!is_too_large).then_some(Self { relations, predicates, top })
    }

    pub fn into_owned(self) -> Block<'static> {
        let own = |Relation { plan, outer }| Relation { plan: Cow::Owned(plan.into_owned()), outer };
        Block {
            relations: self.relations.into_iter().map(own).collect(),
            predicates: self.predicates,
            top: self.top,
        }
    }

    pub fn aggregate(&self) -> Option<&Aggregate> {
        if let Node::Aggregate(aggregate) = &self.top { Some(aggregate) } else { None }
    }

    pub fn to_plan(&self) -> Plan {
        build::above(self.join(|relation| Plan::clone(&relation.plan)), self.top.clone())
    }

    /// A plan to estimate, without the cost of relations that no view replaces.
    pub fn sketch(&self) -> Plan {
        let plan_of = |relation: &Relation| match relation.scan() {
            Some(_) => Plan::clone(&relation.plan),
            None => {
                let columns = relation.plan.columns();
                Plan::new(Node::Values { rows: vec![vec![Value::Null; columns.len()]], columns }, Vec::new())
            }
        };
        build::above(self.join(plan_of), self.top.clone())
    }

    /// The rows under its top, with each predicate as low as its columns allow.
    pub fn join(&self, mut plan_of: impl FnMut(&Relation) -> Plan) -> Plan {
        let (inner, outer): (Vec<_>, Vec<_>) = self.relations.iter().partition(|it| it.outer.is_none());
        let (mut joined, mut columns, mut waiting) = (None, ColumnSet::default(), self.predicates.clone());
        for relation in inner.into_iter().chain(outer) {
            let plan = plan_of(relation);
            tree::output_ids(&plan, &mut |id| _ = columns.insert(id));
            let ready = waiting.extract_if(.., |predicate| columns.covers(predicate)).collect();
            joined = Some(match (joined, &relation.outer) {
                (None, _) => build::filter(plan, ready),
                (Some(left), None) => build::join(JoinKind::Inner, left, plan, ready),
                (Some(left), Some(on)) => {
                    build::filter(build::join(JoinKind::Left, left, plan, on.clone()), ready)
                }
            });
        }
        joined.unwrap_or_else(build::one_row)
    }
}

impl Relation<'_> {
    pub fn scan(&self) -> Option<&Scan> {
        if let Node::Scan(scan) = &self.plan.node {
            Some(scan).filter(|it| it.filters.is_empty())
        } else {
            None
        }
    }
}

/// Whether a block can begin at this node.
pub fn is_top(plan: &Plan) -> bool {
    is_part(plan) || matches!(plan.node, Node::Aggregate(_)) && has_only_harmless(&plan.node)
}

/// Whether the node belongs to the block above it.
pub fn is_part(plan: &Plan) -> bool {
    let is_plain = matches!(
        plan.node,
        Node::Scan(_)
            | Node::Filter(_)
            | Node::Project(_)
            | Node::Join(Join { kind: JoinKind::Inner | JoinKind::Left | JoinKind::Right, .. })
    );
    is_plain && has_only_harmless(&plan.node)
}

fn has_only_harmless(node: &Node) -> bool {
    let mut has_other = false;
    walk::expressions(node, &mut |expr| has_other |= !is_harmless(expr));
    !has_other
}

pub fn padded_input(plan: &Plan) -> Option<usize> {
    match plan.node {
        Node::Join(Join { kind: JoinKind::Left, .. }) => Some(1),
        Node::Join(Join { kind: JoinKind::Right, .. }) => Some(0),
        _ => None,
    }
}

/// Whether it gives stored columns of one table. A computed one need not be NULL where those are padded.
pub fn is_one_table(plan: &Plan) -> bool {
    match &plan.node {
        Node::Scan(_) => true,
        Node::Filter(_) => is_part(plan) && is_one_table(&plan.inputs[0]),
        Node::Project(exprs) => {
            exprs.iter().all(|it| it.1.as_column().is_some()) && is_one_table(&plan.inputs[0])
        }
        _ => false,
    }
}

struct Builder<'a, 'b> {
    relations: Vec<Relation<'a>>,
    predicates: Vec<Expr>,
    /// What the projections so far compute.
    definitions: HashMap<ColumnId, Expr>,
    is_too_large: bool,
    context: &'b Context<'b>,
}

impl<'a> Builder<'a, '_> {
    fn add(&mut self, plan: &'a Plan) {
        match &plan.node {
            Node::Filter(conditions) if is_part(plan) => {
                self.add(&plan.inputs[0]);
                self.require(conditions);
            }
            Node::Project(exprs) if is_part(plan) => {
                self.add(&plan.inputs[0]);
                for (id, expr) in exprs.iter().filter(|(id, expr)| expr.as_column() != Some(*id)) {
                    let expr = self.resolve(expr);
                    self.definitions.insert(*id, expr);
                }
            }
            Node::Join(join) if is_part(plan) => {
                let conditions = tree::take_conditions(&mut join.clone());
                let Some(padded) = padded_input(plan) else {
                    plan.inputs.iter().for_each(|input| self.add(input));
                    return self.require(&conditions);
                };
                self.add(&plan.inputs[1 - padded]);
                let (padded, first) = (&plan.inputs[padded], self.predicates.len());
                if is_one_table(padded) {
                    self.add(padded)
                } else {
                    self.add_whole(padded)
                }
                self.require(&conditions);
                let on = self.predicates.split_off(first);
                self.relations.last_mut().expect("one was just added").outer = Some(on);
            }
            _ => self.add_whole(plan),
        }
    }

    fn add_whole(&mut self, plan: &'a Plan) {
        self.relations.push(Relation { plan: Cow::Borrowed(plan), outer: None });
    }

    fn require(&mut self, conditions: &[Expr]) {
        for condition in conditions {
            let condition = self.resolve(condition);
            push_conjuncts(&mut self.predicates, condition);
        }
    }

    /// The same value, from the relations' own columns.
    fn resolve(&mut self, expr: &Expr) -> Expr {
        let (mut resolved, mut growth) = (expr.clone(), 0);
        self.substitute(&mut resolved, &mut growth);
        self.is_too_large |= growth > MAX_GROWTH;
        if growth > 0 {
            simplify(&mut resolved, self.context);
        }
        resolved
    }

    fn substitute(&self, expr: &mut Expr, growth: &mut usize) {
        match expr.as_column().and_then(|id| self.definitions.get(&id)) {
            Some(_) if *growth > MAX_GROWTH || self.is_too_large => {}
            Some(definition) => {
                *growth += node_count(definition) - usize::from(definition.as_column().is_some());
                expr.clone_from(definition);
            }
            None => expr.args.iter_mut().for_each(|arg| self.substitute(arg, growth)),
        }
    }
}
