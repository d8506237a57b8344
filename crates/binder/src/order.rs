//! `ORDER BY`, `SORT BY`, `DISTRIBUTE BY` and `LIMIT`.
//!
//! A result is one stream, as if Hive had one reducer: `SORT BY` orders all of it, and
//! `DISTRIBUTE BY` is checked but has nothing to do.

use llap_core::{Code, DataType, Error, Result, Value};
use llap_parser::ast;
use llap_plan::{Column, Expr, Node, Plan, Sort, SortKey};

use crate::binder::Binder;
use crate::block::{Aliases, Block, Stage};
use crate::errors;
use crate::select::Items;

/// The clauses that follow the body of a query.
#[derive(Clone, Copy, Default)]
pub struct Ordering<'a> {
    keys: &'a [ast::OrderItem],
    distribute_by: &'a [ast::Expr],
    limit: Option<ast::Limit>,
}

impl<'a> Ordering<'a> {
    pub fn of(query: &'a ast::Query) -> Result<Self> {
        if !query.order_by.is_empty() && !query.sort_by.is_empty() {
            return Err(Error::semantic("Cannot have both ORDER BY and SORT BY or CLUSTER BY clauses"));
        }
        let keys = if query.order_by.is_empty() { &query.sort_by } else { &query.order_by };
        Ok(Self { keys, distribute_by: &query.distribute_by, limit: query.limit })
    }

    pub fn has_keys(&self) -> bool {
        !self.keys.is_empty() || !self.distribute_by.is_empty()
    }

    pub fn limit(&self, input: Plan) -> Plan {
        match self.limit {
            Some(ast::Limit { offset, count }) => Plan::new(Node::Limit { offset, count }, vec![input]),
            None => input,
        }
    }
}

pub fn sort(input: Plan, keys: Vec<SortKey>) -> Plan {
    if keys.is_empty() { input } else { Plan::new(Node::Sort(Sort { keys, limit: None }), vec![input]) }
}

/// The number, if `expr` is one that could mean an item of the select list.
pub fn position(expr: &ast::Expr) -> Option<i64> {
    if let ast::Expr::Literal(Value::Long(position), DataType::Int) = expr { Some(*position) } else { None }
}

impl Binder<'_> {
    pub fn sort_key(&self, expr: Expr, item: &ast::OrderItem) -> SortKey {
        let nulls_first = item.nulls_first.unwrap_or(item.descending == self.options.nulls_last);
        SortKey { expr, descending: item.descending, nulls_first }
    }
}

impl<'a> Block<'a> {
    /// The order of a window or of `WITHIN GROUP`, which knows no positions.
    pub fn plain_sort_keys(&mut self, items: &[ast::OrderItem]) -> Result<Vec<SortKey>> {
        let binder = self.binder;
        items.iter().map(|item| Ok(binder.sort_key(self.expr(&item.expr)?, item))).collect()
    }

    /// Keys over the columns of `items`, which gain a hidden one for each key that needs the input.
    pub fn sort_keys(
        &mut self,
        ordering: Ordering,
        select: &'a ast::Select,
        items: &mut Items,
    ) -> Result<Vec<SortKey>> {
        for expr in ordering.distribute_by {
            self.binder.definitions.has_distribution.set(true);
            self.over_result(expr, select, items)?;
        }
        let mut keys = Vec::with_capacity(ordering.keys.len());
        for item in ordering.keys {
            let expr = match position(&item.expr).filter(|_| self.binder.options.order_by_position) {
                Some(position) => {
                    let named = usize::try_from(position - 1).ok().and_then(|index| items.scope.get(index));
                    named
                        .ok_or_else(|| errors::invalid_position("Order By", position, items.scope.len()))?
                        .column
                        .expr()
                }
                None => self.over_result(&item.expr, select, items)?,
            };
            if expr.as_literal().is_none() {
                keys.push(self.binder.sort_key(expr, item));
            }
        }
        Ok(keys)
    }

    /// As in Hive, names mean the result's columns if all of them can, and otherwise the input's.
    fn over_result(&mut self, expr: &ast::Expr, select: &'a ast::Select, items: &mut Items) -> Result<Expr> {
        let binder = self.binder;
        let by_name =
            Block::new(binder.detached(binder.database, None), &items.scope).expr_at(Stage::Alone, expr);
        let error = match by_name {
            Err(error) if items.generate.is_none() && error.code() != Code::AmbiguousColumn => error,
            result => return result,
        };
        let had_calls = self.grouping.has_calls();
        let aliases = Aliases { items: &select.items, are_preferred: false };
        let mut bound = self.at(Stage::Windows, aliases, |block| block.expr(expr))?;
        if !self.grouping.is_active && !had_calls && self.grouping.has_calls() {
            return Err(error);
        }
        self.grouping.apply(&mut bound, self.scope)?;
        let mut over_items = bound.clone();
        if items.replace_in(&mut over_items) {
            return Ok(over_items);
        }
        if select.distinct {
            return Err(error);
        }
        let Column { id, data_type } = self.item_column(&bound, "sort_key".into());
        items.exprs.push((id, bound));
        Ok(Column { id, data_type }.expr())
    }
}
