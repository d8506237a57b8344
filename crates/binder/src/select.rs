//! One `SELECT`: its clauses are bound, and then stacked in the order in which they run.

use std::sync::Arc;

use llap_core::{Code, DataType, Error, Result, Value};
use llap_parser::ast;
use llap_plan::{Column, ColumnId, Expr, Generate, Node, Op, Plan, build, walk};

use crate::binder::{Binder, Relation};
use crate::block::{Aliases, Block, Condition, Stage};
use crate::order::{self, Ordering};
use crate::scope::{Named, Role, Scope};
use crate::{expr, names, rewrite};

/// A bound select list.
#[derive(Default)]
pub struct Items {
    pub scope: Scope,
    /// One for each column of `scope`, and then any that only sorting needs.
    pub exprs: Vec<(ColumnId, Expr)>,
    /// The table function that is the whole list.
    pub generate: Option<Generate>,
}

impl Binder<'_> {
    pub fn select(self, select: &ast::Select, ordering: Ordering) -> Result<Relation> {
        let first_id = self.next_id();
        let input = self.source(select.from.as_ref())?;
        self.select_from(&input.scope, input.plan, first_id, select, ordering)
    }

    /// `first_id` is the lowest id that `input` can have defined.
    pub fn select_from(
        self,
        scope: &Scope,
        input: Plan,
        first_id: ColumnId,
        select: &ast::Select,
        ordering: Ordering,
    ) -> Result<Relation> {
        let mut block = Block::new(self, scope);
        block.named_windows = &select.windows;
        block.grouping.input_ids = first_id.0..self.next_id().0;
        let mut plan = self.filter(input, block.condition(Stage::Rows, select.filter.as_ref())?)?;

        if let Some(group_by) = &select.group_by {
            block.group_by(group_by, &select.items)?;
        }
        let mut items = block.items(&select.items)?;
        if let Some(transform) = &select.transform {
            items = block.transform(transform, items)?;
        }
        let aliases = Aliases { items: &select.items, are_preferred: false };
        let mut qualify = block
            .at(Stage::Windows, aliases, |block| block.condition(Stage::Windows, select.qualify.as_ref()))?;
        let having = block.having(select)?;
        block.grouping.is_active |= block.grouping.has_calls();
        block.group_condition(&mut qualify)?;
        block.name_items(&mut items)?;
        let sort_keys = block.sort_keys(ordering, select, &mut items)?;

        if block.grouping.is_active {
            let aggregate = block.grouping.take_node();
            plan = block.stack(plan, Stage::Rows, [aggregate])?;
            plan = self.filter(plan, having)?;
        }
        plan = block.stack_windows(plan)?;
        plan = self.filter(plan, qualify)?;
        let has_hidden = items.exprs.len() > items.scope.len();
        let generate = items.generate.map(Node::Generate);
        plan = block.stack(
            plan,
            Stage::Windows,
            generate.into_iter().chain([Node::Project(build::once_each(items.exprs))]),
        )?;
        if select.distinct {
            plan = build::distinct(plan, &items.scope.columns());
        }
        plan = ordering.limit(order::sort(plan, sort_keys));
        if has_hidden {
            plan = build::project(plan, build::once_each(build::pass_on(&items.scope.columns())));
        }
        Ok(Relation { plan, scope: items.scope })
    }
}

impl<'a> Block<'a> {
    /// The columns of the result get their ids later, from [`Self::name_items`].
    fn items(&mut self, list: &[ast::SelectItem]) -> Result<Items> {
        if let [ast::SelectItem::Expr { expr: ast::Expr::Function(function), aliases }] = list
            && self.binder.is_table_function(&function.name)?
        {
            let args = self.table_function_args(Stage::Windows, function)?;
            let (generate, scope) = self.binder.table_function(&function.name, args, aliases)?;
            return Ok(Items { scope, exprs: build::pass_on(&generate.columns), generate: Some(generate) });
        }
        let mut items = Items::default();
        for (place, item) in list.iter().enumerate() {
            match item {
                ast::SelectItem::Star(table) => {
                    let columns = self.scope.star(table.as_deref())?;
                    self.binder.grow(columns.len())?;
                    for named in columns {
                        items.push(
                            named.table.clone(),
                            Arc::clone(&named.name),
                            Role::Expanded,
                            named.column.expr(),
                        );
                    }
                }
                ast::SelectItem::Expr { expr: ast::Expr::Column(path), aliases }
                    if aliases.is_empty() && self.is_pattern(path) =>
                {
                    self.matching_columns(path, &mut items)?;
                }
                ast::SelectItem::Expr { expr, aliases } => {
                    let bound = self.expr_at(Stage::Windows, expr)?;
                    let (table, name) = match (&aliases[..], expr) {
                        ([alias], _) => (None, alias.as_str().into()),
                        ([], ast::Expr::Column(path)) if path.len() == 2 && bound.as_column().is_some() => {
                            (Some(path[0].as_str().into()), path[1].as_str().into())
                        }
                        ([], _) => (None, names::for_expression(expr, place, &items.scope)),
                        _ => return Err(Error::semantic("Only a table function can have several aliases")),
                    };
                    items.push(table, name, Role::Plain, bound);
                }
            }
        }
        Ok(items)
    }

    fn transform(&self, transform: &ast::Transform, input: Items) -> Result<Items> {
        if input.generate.is_some() {
            return Err(Error::semantic("A table function cannot be an argument of TRANSFORM"));
        }
        let args = input.exprs.into_iter().map(|(_, expr)| expr).collect();
        let (generate, scope) = self.binder.generate(self.binder.script(transform, args)?, &[])?;
        Ok(Items { scope, exprs: build::pass_on(&generate.columns), generate: Some(generate) })
    }

    fn is_pattern(&self, path: &[String]) -> bool {
        self.binder.options.has_column_patterns
            && path.len() <= 2
            && path[path.len() - 1].contains(|letter: char| !letter.is_alphanumeric() && letter != '_')
    }

    /// Adds the columns whose whole name matches the regular expression that ends `path`.
    fn matching_columns(&self, path: &[String], items: &mut Items) -> Result<()> {
        let (table, pattern) = path.split_at(path.len() - 1);
        let text = |text: &str| Expr::literal(Value::text(text), DataType::String);
        let whole = text(&format!("^(?:{})$", pattern[0]));
        let before = items.scope.len();
        for named in self.scope.star(table.first().map(String::as_str))? {
            let test = self.binder.call("rlike", vec![text(&named.name), whole.clone()])?;
            if Expr::boolean(true).as_literal() == Some(&expr::evaluate_constant(&test, self.binder.env)?) {
                items.push(named.table.clone(), Arc::clone(&named.name), Role::Expanded, named.column.expr());
            }
        }
        match items.scope.len() - before {
            0 => Err(self.scope.not_found(path)),
            found => self.binder.grow(found),
        }
    }

    /// Moves the items over the groups, and gives each its column.
    fn name_items(&self, items: &mut Items) -> Result<()> {
        if let Some(generate) = &mut items.generate {
            return generate.args.iter_mut().try_for_each(|arg| self.grouping.apply(arg, self.scope));
        }
        for (named, (id, expr)) in items.scope.iter_mut().zip(&mut items.exprs) {
            self.grouping.apply(expr, self.scope)?;
            named.column = self.item_column(expr, Arc::clone(&named.name));
            *id = named.column.id;
        }
        Ok(())
    }

    /// A column of this query is passed on under its id.
    pub fn item_column(&self, expr: &Expr, name: Arc<str>) -> Column {
        match expr.as_column() {
            Some(id) if id.0 >= self.grouping.input_ids.start => {
                Column { id, data_type: expr.data_type.clone() }
            }
            _ => self.binder.column(name, expr.data_type.clone()),
        }
    }

    /// A name means an input column if the clause is then valid, and otherwise an alias.
    fn having(&mut self, select: &'a ast::Select) -> Result<Condition> {
        let Some(having) = &select.having else { return Ok(Condition::default()) };
        let attempt = |block: &mut Self, are_preferred| {
            let aliases = Aliases { items: &select.items, are_preferred };
            let mut condition =
                block.at(Stage::Groups, aliases, |block| block.condition(Stage::Groups, Some(having)))?;
            block.grouping.is_active |= block.grouping.has_calls();
            if !block.grouping.is_active {
                return Err(Error::semantic("HAVING specified without GROUP BY"));
            }
            block.group_condition(&mut condition).map(|()| condition)
        };
        match attempt(self, false) {
            Err(error) if matches!(error.code(), Code::NotInGroupBy | Code::WrongArguments) => {
                attempt(self, true)
            }
            result => result,
        }
    }

    fn group_condition(&self, condition: &mut Condition) -> Result<()> {
        for terms in [&mut condition.plain, &mut condition.dependent] {
            self.grouping.apply_to_terms(&Op::And, terms);
            terms.iter_mut().try_for_each(|term| self.grouping.apply(term, self.scope))?;
        }
        self.grouping.apply_to_subqueries(&mut condition.subqueries, self.scope)
    }

    fn stack_windows(&mut self, input: Plan) -> Result<Plan> {
        let (mut windows, count) = (std::mem::take(&mut self.inner_windows), self.windows.len());
        windows.append(&mut self.windows);
        for expr in windows.iter_mut().flat_map(walk::window_expressions_mut) {
            self.grouping.apply(expr, self.scope)?;
        }
        let plan = self.stack(input, Stage::Groups, windows.into_iter().map(Node::Window))?;
        self.binder.spread_windows(plan, count)
    }

    /// Joins in the subqueries of `stage`, and puts the nodes that read them on top.
    fn stack(&mut self, input: Plan, stage: Stage, nodes: impl IntoIterator<Item = Node>) -> Result<Plan> {
        let mut subqueries = std::mem::take(self.subqueries(stage));
        if stage > Stage::Rows {
            self.grouping.apply_to_subqueries(&mut subqueries, self.scope)?;
        }
        let (mut plan, results) = self.binder.attach(input, subqueries)?;
        for mut node in nodes {
            if !results.is_empty() {
                walk::expressions_mut(&mut node, &mut |expr| rewrite::substitute(expr, &results));
            }
            plan = Plan::new(node, vec![plan]);
        }
        Ok(plan)
    }
}

impl Items {
    fn push(&mut self, table: Option<Arc<str>>, name: Arc<str>, role: Role, expr: Expr) {
        let column = Column { id: ColumnId(0), data_type: expr.data_type.clone() };
        self.exprs.push((column.id, expr));
        self.scope.push(Named { role, ..Named::new(table, name, column) });
    }

    /// Puts the items' columns in the place of their expressions. Returns whether `expr` then reads
    /// nothing else.
    pub fn replace_in(&self, expr: &mut Expr) -> bool {
        if expr.as_literal().is_some() {
            return true;
        }
        if let Some((id, _)) = self.exprs.iter().find(|(_, item)| item == expr) {
            *expr = Column { id: *id, data_type: expr.data_type.clone() }.expr();
            return true;
        }
        expr.as_column().is_none() && expr.args.iter_mut().all(|arg| self.replace_in(arg))
    }
}
