//! What a `FROM` clause can read: tables, views, subqueries and lateral views.

use std::collections::HashSet;
use std::sync::Arc;

use llap_core::{Error, Result, Table, TableKind, TableName};
use llap_parser::ast;
use llap_plan::{Expr, Generate, Node, Plan, build};

use crate::binder::{Binder, Relation};
use crate::block::{Block, Stage};
use crate::scope::Scope;
use crate::{errors, view};

impl Binder<'_> {
    pub fn relation(self, relation: &ast::Relation) -> Result<Relation> {
        self.nested(|| match relation {
            ast::Relation::Table { name, alias } => self.table(name, alias.as_ref().unwrap_or(&name.name)),
            ast::Relation::Subquery { query, alias, columns } => {
                let Relation { plan, mut scope } = self.query(query)?;
                scope.rename(alias, columns)?;
                Ok(self.separate_copies(plan, scope.into_table(alias)))
            }
            ast::Relation::Sample { name, alias, sample } => {
                self.sample(self.table(name, alias.as_ref().unwrap_or(&name.name))?, sample)
            }
            ast::Relation::Past { name, alias, past } => {
                self.stored_table(name, alias.as_ref().unwrap_or(&name.name), Some(past))
            }
            ast::Relation::Join(join) => self.join(join),
            ast::Relation::LateralView(view) => self.lateral_view(view),
        })
    }

    /// Gives a column that is selected twice two ids, because a grouping set may keep only one of them.
    fn separate_copies(self, plan: Plan, mut scope: Scope) -> Relation {
        let mut seen = HashSet::with_capacity(scope.len());
        let mut copies = Vec::new();
        for named in scope.iter_mut().filter(|named| !seen.insert(named.column.id)) {
            let source = named.column.expr();
            named.column = self.column_like(&named.column);
            copies.push((named.column.id, source));
        }
        Relation { plan: if copies.is_empty() { plan } else { build::extend(plan, copies) }, scope }
    }

    fn table(self, name: &ast::ObjectName, alias: &str) -> Result<Relation> {
        if name.database.is_none()
            && let Some(Relation { plan, scope }) = self.common_table(&name.name)?
        {
            self.grow(scope.len())?;
            return Ok(Relation { plan, scope: scope.into_table(alias) });
        }
        self.stored_table(name, alias, None)
    }

    /// The past has the grants, filters and masks of the present.
    fn stored_table(self, name: &ast::ObjectName, alias: &str, past: Option<&ast::Past>) -> Result<Relation> {
        let database = name.database.as_deref().unwrap_or(self.database).to_owned();
        let name = TableName { database, name: name.name.clone() };
        let Some(table) = self.tables.table(&name)? else {
            let known = self.tables.table_names(&name.database).unwrap_or_default();
            return Err(errors::table_not_found(&name.name, &known));
        };
        self.grow(table.columns.len())?;
        self.view_name.into_iter().for_each(|view| self.tables.read_by_view(&table, view));
        let guard = self.tables.guard(&table, &self.definitions.guards.reader())?;
        let table = past.map_or_else(|| Ok(table.clone()), |past| self.tables.past(&table, past))?;
        match guard {
            Some(guard) => self.guarded(table, alias, &guard),
            None => self.unguarded(table, alias),
        }
    }

    pub fn unguarded(self, table: Arc<Table>, alias: &str) -> Result<Relation> {
        match &table.kind {
            TableKind::View { query, database, query_columns } => self
                .view(&table, query, database, query_columns, alias)
                .map_err(|error| view::locate(error, &table)),
            TableKind::External | TableKind::Managed | TableKind::MaterializedView(_) => {
                self.scan(table, alias)
            }
        }
    }

    pub fn define_columns(self, table: &Table, alias: &str) -> Scope {
        let alias = alias.into();
        table.all_columns().map(|column| self.define(Some(&alias), &column.name, &column.data_type)).collect()
    }

    fn lateral_view(self, view: &ast::LateralView) -> Result<Relation> {
        let input = self.relation(&view.input)?;
        let args = Block::new(self, &input.scope).table_function_args(Stage::Alone, &view.function)?;
        let (mut generate, scope) = self.table_function(&view.function.name, args, &view.columns)?;
        generate.outer = view.is_outer;
        let scope = input.scope.joined(scope.into_table(&view.alias))?;
        Ok(Relation { plan: Plan::new(Node::Generate(generate), vec![input.plan]), scope })
    }

    /// A call of a table function, and its columns under `aliases` if there are any.
    pub fn table_function(
        self,
        name: &str,
        args: Vec<Expr>,
        aliases: &[String],
    ) -> Result<(Generate, Scope)> {
        self.generate(self.generator(name, args)?, aliases)
    }

    pub fn generate(
        self,
        (function, args, fields): (String, Vec<Expr>, Vec<llap_core::Field>),
        aliases: &[String],
    ) -> Result<(Generate, Scope)> {
        if !aliases.is_empty() && aliases.len() != fields.len() {
            return Err(Error::semantic(format!(
                "The number of aliases supplied in the AS clause does not match the number of columns output by \
                 the UDTF expected {} aliases but got {}",
                fields.len(),
                aliases.len()
            )));
        }
        let define = |(index, field): (usize, &llap_core::Field)| {
            self.define(None, aliases.get(index).unwrap_or(&field.name), &field.data_type)
        };
        let scope: Scope = fields.iter().enumerate().map(define).collect();
        Ok((Generate { function, args, columns: scope.columns(), outer: false }, scope))
    }
}
