//! Row filters, column masks, and the columns that a statement needs the right to read.
//!
//! ```text
//! Project: masks        they and the filters see the stored values
//!   barrier
//!     Filter: filters
//!       Scan, or a view's plan
//! ```
//!
//! The optimizer gives an expression that can fail no row that it would not have seen, except where it
//! may be a join key, and it may test a scalar subquery's row count early. A barrier stops those two. It
//! is left out where the filters become the scan's own, and removed from a query that has neither.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use llap_core::{Code, Error, Result, Table, TableKind};
use llap_functions::{can_fail, is_deterministic};
use llap_parser::ast::Policy;
use llap_plan::{Join, JoinKind, Node, Plan, Query, build, walk};

use crate::binder::{Binder, Relation};
use crate::block::{Block, Stage};
use crate::scope::Role;
use crate::{FILE_NAME, Options, Tables, rewrite};

/// What stands between a statement and a table or view. Expressions are HiveQL over its columns.
#[derive(Clone, Debug, Default)]
pub struct Guard {
    pub filters: Vec<String>,
    /// Each column, and what replaces it. The first for a column counts.
    pub masks: Vec<(String, String)>,
    /// For another's view, which may hide rows from this user: the options that decide what its text means.
    pub foreign_view: Option<Options>,
}

impl Guard {
    pub fn add(&mut self, policy: &Policy) {
        match &policy.column {
            Some(column) => self.masks.push((column.clone(), policy.expression.clone())),
            None => self.filters.push(policy.expression.clone()),
        }
    }
}

/// On whose behalf a table is read.
#[derive(Clone, Default)]
pub struct Reader {
    /// The views that lead to it, outermost first.
    pub views: Vec<Arc<Table>>,
    /// Whether a filter or a mask does.
    pub is_policy: bool,
}

/// What a statement's guards have gathered so far.
#[derive(Default)]
pub struct Guards {
    reader: RefCell<Reader>,
    reads: RefCell<Vec<Read>>,
    has_barrier: Cell<bool>,
}

struct Read {
    table: Arc<Table>,
    reader: Reader,
    /// Each with whether the statement has named it.
    columns: Vec<(Arc<str>, Rc<Cell<bool>>)>,
}

impl Guards {
    pub fn reader(&self) -> Reader {
        self.reader.borrow().clone()
    }

    /// Call it when the whole statement is bound.
    pub fn check_columns(&self, tables: &dyn Tables) -> Result<()> {
        for Read { table, reader, columns } in self.reads.borrow().iter() {
            let mut named: Vec<_> = columns.iter().filter(|it| it.1.get()).map(|it| &*it.0).collect();
            // A file's name holds the values of its partition.
            if named.contains(&FILE_NAME) {
                named.extend(table.partition_columns.iter().map(|column| column.name.as_str()));
            }
            named.retain(|name| table.all_columns().any(|column| column.name == *name));
            tables.check_columns(table, reader, &named)?;
        }
        Ok(())
    }

    pub fn remove_needless_barriers(&self, query: &mut Query) {
        if !self.has_barrier.get() {
            return;
        }
        let mut may_fail = false;
        for plan in query.plans() {
            walk::nodes(plan, &mut |plan| {
                may_fail |= matches!(plan.node, Node::Join(Join { kind: JoinKind::Single, .. }));
                walk::expressions(&plan.node, &mut |expr| may_fail |= can_fail(expr));
            });
        }
        for plan in query.plans_mut().filter(|_| !may_fail) {
            walk::rewrite(plan, &mut |plan| {
                if plan.node == Node::BARRIER {
                    *plan = plan.inputs.remove(0);
                }
            });
        }
    }
}

impl Binder<'_> {
    pub fn guarded(self, table: Arc<Table>, alias: &str, guard: &Guard) -> Result<Relation> {
        let guards = &self.definitions.guards;
        let is_view = matches!(table.kind, TableKind::View { .. });
        let mut relation = if is_view {
            // Its owner could make it read anything, with the policy's rights.
            if guards.reader.borrow().is_policy {
                return Err(Error::unsupported("A view in a row filter or a mask"));
            }
            // The session must not change what another's text means.
            let meaning = guard.foreign_view.as_ref().unwrap_or(self.options);
            let options = Options {
                nulls_last: meaning.nulls_last,
                group_by_position: meaning.group_by_position,
                order_by_position: meaning.order_by_position,
                has_column_patterns: false,
                macros: Arc::default(),
                ..self.options.clone()
            };
            guards.reader.borrow_mut().views.push(table.clone());
            let relation = Binder { options: &options, ..self }.unguarded(table.clone(), alias);
            guards.reader.borrow_mut().views.pop();
            relation?
        } else {
            self.unguarded(table.clone(), alias)?
        };
        if guard.foreign_view.is_some() {
            relation.plan = self.barrier(relation.plan);
        }
        if !guard.filters.is_empty() || !guard.masks.is_empty() {
            let options = Options::default();
            let binder = Binder { options: &options, ..self.detached(&table.name.database, None) };
            let was_policy = std::mem::replace(&mut guards.reader.borrow_mut().is_policy, true);
            let restricted = binder.restrict(relation, &table, alias, guard);
            guards.reader.borrow_mut().is_policy = was_policy;
            relation = restricted.map_err(|error| self.tables.policy_error(&table, error))?;
        }
        let watched = relation.scope.iter_mut();
        let columns = watched.map(|named| (named.name.clone(), named.is_named.insert(Rc::default()).clone()));
        guards.reads.borrow_mut().push(Read { table, reader: guards.reader(), columns: columns.collect() });
        Ok(relation)
    }

    fn restrict(self, relation: Relation, table: &Table, alias: &str, guard: &Guard) -> Result<Relation> {
        let Relation { mut plan, mut scope } = relation;
        // They would tell where hidden rows lie, and a masked partition's value.
        scope.retain(|named| named.role != Role::Virtual);
        let mut scope = scope.into_table(&table.name.name);
        let is_scan = matches!(plan.node, Node::Scan(_));
        for text in &guard.filters {
            let filter = llap_parser::parse_expr(text)?;
            let condition = Block::new(self, &scope).condition(Stage::Rows, Some(&filter))?;
            plan = self.filter(plan, condition)?;
        }
        let is_safe = guard.filters.is_empty() || is_scan && joins_the_scan(&plan);
        if !is_safe {
            plan = self.barrier(plan);
        }
        let mut values = build::pass_on(&scope.columns());
        let mut block = Block::new(self, &scope);
        let mut masked = Vec::new();
        for (name, text) in &guard.masks {
            let position = scope.iter().position(|named| *named.name == **name);
            let position =
                position.ok_or_else(|| Error::new(Code::ColumnNotFound, format!("No column {name}")))?;
            if masked.iter().all(|(done, _)| *done != position) {
                let column = self.column_like(&scope[position].column);
                let value = block.expr_at(Stage::Rows, &llap_parser::parse_expr(text)?)?;
                values[position] = (column.id, self.cast(value, &column.data_type)?);
                masked.push((position, column));
            }
        }
        let (plan, results) = self.attach(plan, std::mem::take(block.subqueries(Stage::Rows)))?;
        values.iter_mut().for_each(|(_, value)| rewrite::substitute(value, &results));
        for (position, column) in masked {
            scope[position].column = column;
        }
        Ok(Relation { plan: build::project(plan, values), scope: scope.into_table(alias) })
    }

    fn barrier(self, plan: Plan) -> Plan {
        self.definitions.guards.has_barrier.set(true);
        build::above(plan, Node::BARRIER)
    }
}

/// Whether it is a scan under filters that the scan itself will test.
fn joins_the_scan(plan: &Plan) -> bool {
    match &plan.node {
        Node::Scan(_) => true,
        Node::Filter(conditions) => {
            conditions.iter().all(|it| is_deterministic(it) && !can_fail(it))
                && joins_the_scan(&plan.inputs[0])
        }
        _ => false,
    }
}
