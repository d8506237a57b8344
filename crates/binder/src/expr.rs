//! Expressions: names, operators, calls and macros.

use std::sync::Arc;

use llap_core::array::AsLayout;
use llap_core::{Code, DataType, Error, Result, Value};
use llap_functions::Environment;
use llap_parser::ast;
use llap_plan::{ColumnId, Expr, RoutineKind};

use crate::block::{Aliases, Block, Stage};
use crate::subquery::Usage;
use crate::{Macro, names, rewrite};

impl Block<'_> {
    pub fn expr(&mut self, expr: &ast::Expr) -> Result<Expr> {
        let binder = self.binder;
        binder.nested(|| match expr {
            ast::Expr::Literal(value, data_type) => Ok(Expr::literal(value.clone(), data_type.clone())),
            ast::Expr::Column(path) => self.name(path),
            ast::Expr::Member(operand, member) => {
                let operand = self.expr(operand)?;
                self.members(operand, std::slice::from_ref(member))
            }
            ast::Expr::Operator(name, operands) => binder.call(name, self.args(operands)?),
            ast::Expr::Function(function) => self.function(function),
            ast::Expr::Cast(operand, data_type) => binder.cast(self.expr(operand)?, data_type),
            ast::Expr::Subquery(query) => self.scalar_subquery(query),
            ast::Expr::Exists(_) | ast::Expr::InSubquery(..) | ast::Expr::Quantified { .. } => {
                self.subquery_test(expr, Usage::Value)?.ok_or_else(|| Error::internal("Expected a subquery"))
            }
            ast::Expr::Star(_) => {
                Err(Error::semantic("A star stands only in a select list or among arguments"))
            }
            ast::Expr::Default => Err(Error::unsupported("DEFAULT in this place")),
        })
    }

    /// A star among the arguments stands for its columns.
    pub fn args(&mut self, args: &[ast::Expr]) -> Result<Vec<Expr>> {
        let mut bound = Vec::with_capacity(args.len());
        for arg in args {
            match arg {
                ast::Expr::Star(table) => {
                    bound.extend(self.scope.star(table.as_deref())?.iter().map(|named| named.column.expr()));
                }
                _ => bound.push(self.expr(arg)?),
            }
        }
        Ok(bound)
    }

    fn name(&mut self, path: &[String]) -> Result<Expr> {
        let found = self.scope.resolve(path);
        if (self.aliases.are_preferred || !matches!(found, Ok(Some(_))))
            && let Some(aliased) = self.aliases.find(path)
        {
            return self.at(self.stage, Aliases::default(), |block| block.expr(aliased));
        }
        let found = match (found?, self.binder.outer) {
            (None, Some(outer)) if path[0] != GROUPING_ID => outer.resolve(path)?,
            (found, _) => found,
        };
        match (found, path) {
            (Some((named, members)), _) => self.members(named.column.expr(), members),
            (None, [name]) if name == GROUPING_ID => self.grouping_id(name),
            (None, _) => {
                if let Some(named) = names::by_position(self.scope, path) {
                    return Ok(named.column.expr());
                }
                let missed = &self.binder.definitions.missed_columns;
                path.iter().for_each(|name| missed.set(missed.get().and(name)));
                Err(self.scope.not_found(path))
            }
        }
    }

    fn members(&self, operand: Expr, members: &[String]) -> Result<Expr> {
        members.iter().try_fold(operand, |operand, member| {
            self.binder.call(".", vec![operand, Expr::literal(Value::text(member), DataType::String)])
        })
    }

    fn function(&mut self, function: &ast::Function) -> Result<Expr> {
        let name = function.name.as_str();
        if let Some(window) = &function.over {
            return self.window_function(function, window);
        }
        let definition = self.binder.options.macros.get(name);
        let found = if definition.is_none() { self.binder.user_function(name)? } else { None };
        let is_aggregate = found
            .as_ref()
            .map_or_else(|| llap_aggregates::is_aggregate(name), |it| it.1 == RoutineKind::Aggregate);
        if definition.is_none() && (is_aggregate || !function.within_group.is_empty()) {
            return self.aggregate(function);
        }
        refuse_modifiers(function)?;
        match definition {
            Some(definition) => self.expand(name, definition, &function.args),
            None if let Some(found @ (_, RoutineKind::Scalar)) = &found => {
                self.binder.routine_call(found, self.args(&function.args)?)
            }
            None if name == "grouping" => self.grouping_function(&function.args),
            None if found.is_some() || llap_aggregates::generate::is_table_function(name) => {
                Err(Error::semantic(format!(
                    "UDTF's are not supported outside the SELECT clause, nor nested in expressions: {name}"
                ))
                .with_hint("Use LATERAL VIEW".to_owned()))
            }
            None if llap_aggregates::window::is_window_function(name) => self.bare_window_function(function),
            None => {
                if matches!(name, "reflect" | "reflect2" | "java_method") {
                    self.binder.tables.check_reflection(&self.binder.definitions.guards.reader())?;
                }
                let mut args = self.args(&function.args)?;
                if args.len() == 1 && CONVERSIONS.contains(&name) {
                    return self.binder.cast(args.remove(0), &llap_parser::parse_type(name)?);
                }
                self.binder.call(name, args)
            }
        }
    }

    fn expand(&mut self, name: &str, definition: &Macro, args: &[ast::Expr]) -> Result<Expr> {
        let args = self.args(args)?;
        if args.len() != definition.parameters.len() {
            let message =
                format!("The macro {name} accepts exactly {} arguments", definition.parameters.len());
            return Err(Error::new(Code::WrongArguments, message));
        }
        let mut replacements = Vec::with_capacity(args.len());
        for ((arg, parameter), position) in args.into_iter().zip(&definition.parameters).zip(0..) {
            replacements.push((ColumnId(position), self.binder.cast(arg, &parameter.data_type)?));
        }
        let mut uses = vec![0; replacements.len()];
        definition
            .body
            .walk(&mut |part| part.as_column().into_iter().for_each(|id| uses[id.0 as usize] += 1));
        let mut parts = size(&definition.body);
        for ((_, arg), uses) in replacements.iter().zip(uses) {
            if uses > 1 && !llap_functions::is_deterministic(arg) {
                return Err(Error::unsupported(format!(
                    "A random argument that the macro {name} uses twice"
                )));
            }
            parts += uses * size(arg);
        }
        self.binder.grow(parts)?;
        let mut body = definition.body.clone();
        rewrite::substitute(&mut body, &replacements);
        if depth(&body) > llap_parser::MAX_DEPTH {
            let message = format!("The macro {name} nests more than {} levels deep", llap_parser::MAX_DEPTH);
            return Err(Error::new(Code::LimitExceeded, message));
        }
        Ok(body)
    }

    pub fn table_function_args(&mut self, stage: Stage, function: &ast::Function) -> Result<Vec<Expr>> {
        refuse_modifiers(function)?;
        if function.over.is_some() {
            return Err(Error::semantic(format!("{} is not a window function", function.name)));
        }
        self.at(stage, self.aliases, |block| block.args(&function.args))
    }
}

/// The types whose names are also functions that cast.
pub const CONVERSIONS: [&str; 11] = [
    "boolean",
    "tinyint",
    "smallint",
    "int",
    "bigint",
    "float",
    "double",
    "string",
    "binary",
    "date",
    "timestamp",
];
const GROUPING_ID: &str = "grouping__id";

impl<'a> Aliases<'a> {
    fn find(&self, path: &[String]) -> Option<&'a ast::Expr> {
        self.items.iter().find_map(|item| match item {
            ast::SelectItem::Expr { expr, aliases } if path.len() == 1 && aliases == path => Some(expr),
            _ => None,
        })
    }
}

fn refuse_modifiers(function: &ast::Function) -> Result<()> {
    let modifier = match function {
        ast::Function { distinct: true, .. } => "DISTINCT",
        ast::Function { ignore_nulls: true, .. } => "IGNORE NULLS",
        _ if !function.within_group.is_empty() => "WITHIN GROUP",
        _ => return Ok(()),
    };
    Err(Error::semantic(format!("{modifier} does not apply to the function {}", function.name)))
}

fn size(expr: &Expr) -> usize {
    1 + expr.args.iter().map(size).sum::<usize>()
}

fn depth(expr: &Expr) -> usize {
    1 + expr.args.iter().map(depth).max().unwrap_or(0)
}

/// The value of an expression that reads no column.
pub fn evaluate_constant(expr: &Expr, env: &Arc<Environment>) -> Result<Value> {
    match expr.as_literal() {
        Some(value) => Ok(value.clone()),
        None => {
            let no_column = |_| llap_core::array::nulls(&DataType::Void, 1);
            Ok(llap_functions::evaluate(expr, &no_column, 1, env)?.value_at(0))
        }
    }
}
