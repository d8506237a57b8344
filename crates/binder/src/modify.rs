//! `UPDATE`, `DELETE` and `MERGE`, each as one query that says what becomes of each row.
//!
//! ```text
//! Project: each column's new value, ROW__ID, effect
//!   Filter: effect is not NULL
//!     Project: effect = that of the first clause that applies
//!       Window: row_number() for each ROW__ID       to find rows that are matched twice
//!         Join: target, source                      a filter, without a source
//! ```
//!
//! The plan knows a row only by its partition and its `ROW__ID`, whose type is the table layout's affair.

use llap_core::{Code, DataType, Error, Result, Table, Value};
use llap_parser::ast::{self, Clause, RowAction};
use llap_plan::{Column, CompareOp, Expr, JoinKind, Op, Plan, build};

use crate::binder::{Binder, Relation};
use crate::block::{Block, Stage};
use crate::rewrite::Replacements;
use crate::scope::Scope;
use crate::{ROW_ID, rewrite};

/// The table that a statement changes.
pub struct Modified<'a> {
    pub table: &'a Table,
    /// What `DEFAULT` means for each of `Table::all_columns`.
    pub defaults: &'a [ast::Expr],
    /// `hive.merge.cardinality.check`
    pub checks_cardinality: bool,
}

/// What a row of the query asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Insert,
    Update,
    Delete,
    /// A second source row has matched a row of the target, so the statement must fail.
    Ambiguous,
}

impl Effect {
    fn of(clause: &Clause) -> Self {
        match clause.action {
            RowAction::Insert { .. } => Self::Insert,
            RowAction::Update(_) => Self::Update,
            RowAction::Delete => Self::Delete,
        }
    }

    fn expr(self) -> Expr {
        build::bigint(self as i64)
    }
}

impl Binder<'_> {
    /// See [`crate::bind_modify`] for the columns.
    pub fn modify(self, statement: &ast::Modify, modified: &Modified) -> Result<(Plan, Vec<Column>)> {
        let table = modified.table;
        let alias = statement.alias.as_ref().unwrap_or(&statement.table.name);
        let name = statement.table.clone();
        let target = self.relation(&ast::Relation::Table { name, alias: Some(alias.clone()) })?;
        let mut old: Vec<_> = table.declared_order().into_iter().zip(target.scope.star(None)?).collect();
        old.sort_by_key(|(index, _)| *index);
        let old: Vec<_> = old.iter().map(|(_, named)| named.column.expr()).collect();
        let row_id = ast::Expr::Column(vec![ROW_ID.to_owned()]);
        let row_id = (statement.removes_rows())
            .then(|| Block::new(self, &target.scope).expr_at(Stage::Alone, &row_id))
            .transpose()?;
        let (Relation { plan, scope }, is_matched) = self.candidates(statement, target, row_id.as_ref())?;

        let mut block = Block::new(self, &scope);
        let (mut choices, mut conditions) = block.choices(&statement.clauses, &is_matched)?;
        let values = statement.clauses.iter().map(|clause| block.new_values(&clause.action, modified));
        let values = values.collect::<Result<Vec<_>>>()?;
        let (mut plan, results) = self.attach(plan, std::mem::take(block.subqueries(Stage::Rows)))?;
        conditions.iter_mut().for_each(|(_, condition)| rewrite::substitute(condition, &results));
        plan = build::extend(plan, conditions);

        if let Some(row_id) =
            row_id.as_ref().filter(|_| statement.source.is_some() && modified.checks_cardinality)
        {
            let keys = old[table.columns.len()..].iter().cloned().chain(self.members_of(row_id)?).collect();
            let number;
            (plan, number) = self.number_rows(plan, keys, Vec::new())?;
            let is_repeated = self.call(">", vec![number.expr(), build::bigint(1)])?;
            choices.insert(0, (build::and(vec![is_matched, is_repeated]), Effect::Ambiguous.expr()));
        }
        let effect = self.column("effect", DataType::BigInt);
        let chosen = first_that_applies(choices, Expr::literal(Value::Null, DataType::BigInt));
        plan = build::extend(plan, vec![(effect.id, chosen)]);
        plan = build::filter(plan, vec![build::not(build::is_null(effect.expr()))]);

        let mut output = Vec::new();
        let unwritten = if statement.adds_rows() { 0 } else { table.columns.len() };
        for (index, (column, old)) in table.all_columns().zip(old).enumerate().skip(unwritten) {
            let given = statement.clauses.iter().zip(&values).filter_map(|(clause, values)| {
                let applies = match statement.clauses.len() {
                    1 => Expr::boolean(true),
                    _ => build::compare(CompareOp::Eq, effect.expr(), Effect::of(clause).expr()),
                };
                Some((applies, values[index].clone()?))
            });
            let mut value = first_that_applies(given.collect(), old);
            rewrite::substitute(&mut value, &results);
            output.push((self.column(&*column.name, column.data_type.clone()), value));
        }
        if let Some(row_id) = row_id {
            output.extend([(self.column_for(&row_id), row_id), (effect.clone(), effect.expr())]);
        }
        let columns = output.iter().map(|(column, _)| column.clone()).collect();
        Ok((
            build::project(plan, output.into_iter().map(|(column, value)| (column.id, value)).collect()),
            columns,
        ))
    }

    /// The rows to which a clause may apply, and whether one of them has a row of the target.
    fn candidates(
        self,
        statement: &ast::Modify,
        mut target: Relation,
        row_id: Option<&Expr>,
    ) -> Result<(Relation, Expr)> {
        let condition = statement.condition.as_ref();
        let Some(source) = &statement.source else {
            let condition = Block::new(self, &target.scope).condition(Stage::Rows, condition)?;
            return Ok((
                Relation { plan: self.filter(target.plan, condition)?, ..target },
                Expr::boolean(true),
            ));
        };
        let source = self.relation(source)?;
        if !statement.clauses.iter().any(Clause::is_insert) {
            return Ok((self.join_on(JoinKind::Inner, target, source, condition)?, Expr::boolean(true)));
        }
        let witness = row_id.cloned().unwrap_or_else(|| {
            let marker = self.column("is_matched", DataType::Boolean);
            target.plan =
                build::extend(build::take(&mut target.plan), vec![(marker.id, Expr::boolean(true))]);
            marker.expr()
        });
        Ok((self.join_on(JoinKind::Right, target, source, condition)?, build::not(build::is_null(witness))))
    }

    /// Numbers sort much faster than a struct of them.
    fn members_of(self, value: &Expr) -> Result<Vec<Expr>> {
        let DataType::Struct(fields) = &value.data_type else { return Ok(vec![value.clone()]) };
        let name = |name: &str| Expr::literal(Value::text(name), DataType::String);
        fields.iter().map(|field| self.call(".", vec![value.clone(), name(&field.name)])).collect()
    }
}

impl Block<'_> {
    /// When each clause applies, and its effect. The conditions become columns, which are returned too,
    /// so that a random one is drawn once.
    fn choices(
        &mut self,
        clauses: &[Clause],
        is_matched: &Expr,
    ) -> Result<(Vec<(Expr, Expr)>, Replacements)> {
        let (mut choices, mut conditions) = (Vec::<(Expr, Expr)>::new(), Vec::new());
        for clause in clauses {
            let mut applies =
                if clause.is_insert() { build::not(is_matched.clone()) } else { is_matched.clone() };
            if let Some(condition) = &clause.condition {
                let condition = self.expr_at(Stage::Rows, condition)?;
                let condition = self.binder.cast(condition, &DataType::Boolean)?;
                let column = self.binder.column("condition", DataType::Boolean);
                conditions.push((column.id, build::and(vec![applies, condition])));
                applies = column.expr();
            }
            // Hive gives the second WHEN MATCHED no row for which the first one's condition is NULL.
            if let Some((first, _)) = choices.first().filter(|_| !clause.is_insert()) {
                applies = build::and(vec![build::not(first.clone()), applies]);
            }
            choices.push((applies, Effect::of(clause).expr()));
        }
        Ok((choices, conditions))
    }

    /// For each of the table's columns, the value that the action gives it, if any.
    fn new_values(&mut self, action: &RowAction, modified: &Modified) -> Result<Vec<Option<Expr>>> {
        let Modified { table, defaults, .. } = modified;
        let mut given = vec![None; defaults.len()];
        match action {
            RowAction::Delete => {}
            // As in Hive, the last of two assignments to one column counts.
            RowAction::Update(assignments) => {
                for (name, value) in assignments {
                    given[updatable_column(table, name)?] = Some(value);
                }
            }
            RowAction::Insert { columns, values } => {
                for (index, value) in inserted_columns(table, columns, values.len())?.into_iter().zip(values)
                {
                    if given[index].replace(value).is_some() {
                        let name = &table.column(index).name;
                        return Err(Error::semantic(format!("Column {name} is given two values")));
                    }
                }
                given.iter_mut().for_each(|value| _ = value.get_or_insert(&ast::Expr::Default));
            }
        }
        let mut bind = |index: usize, value: &ast::Expr| {
            let value = match value {
                ast::Expr::Default => {
                    Block::new(self.binder, &Scope::default()).expr_at(Stage::Alone, &defaults[index])?
                }
                _ => self.expr_at(Stage::Rows, value)?,
            };
            let column = table.column(index);
            self.binder.cast(value, &column.data_type).map_err(|error| {
                let message = format!("Cannot assign to column {} of {}: {error}", column.name, table.name);
                Error::new(Code::ColumnCountMismatch, message)
            })
        };
        given
            .into_iter()
            .enumerate()
            .map(|(index, value)| value.map(|value| bind(index, value)).transpose())
            .collect()
    }
}

/// `CASE`, of results that already have one type.
fn first_that_applies(branches: Vec<(Expr, Expr)>, mut otherwise: Expr) -> Expr {
    let mut args = Vec::new();
    for (condition, result) in branches {
        if condition == Expr::boolean(true) {
            otherwise = result;
            break;
        }
        args.extend([condition, result]);
    }
    if args.is_empty() {
        return otherwise;
    }
    let data_type = otherwise.data_type.clone();
    args.push(otherwise);
    Expr::new(Op::Case, args, data_type)
}

fn updatable_column(table: &Table, name: &String) -> Result<usize> {
    let refuse = |number, message: String| Err(Error::new(Code::Numbered(number), message));
    let is_bucket_key = table.storage.buckets.as_ref().is_some_and(|buckets| buckets.columns.contains(name));
    match table.all_columns().position(|column| column.name == *name) {
        None => refuse(
            10408,
            format!("Target column \"{name}\" of set clause is not found in table \"{}\"", table.name),
        ),
        Some(index) if index >= table.columns.len() => {
            refuse(10292, format!("Updating values of partition columns is not supported. Column {name}"))
        }
        Some(_) if is_bucket_key => {
            refuse(10302, format!("Updating values of bucketing columns is not supported. Column {name}"))
        }
        Some(index) => Ok(index),
    }
}

/// The table's column for each of `count` values.
fn inserted_columns(table: &Table, listed: &[String], count: usize) -> Result<Vec<usize>> {
    let position = |name: &String| {
        table.all_columns().position(|column| column.name == *name).ok_or_else(|| {
            let message = format!("Invalid column reference '{name}': {} has no such column", table.name);
            Error::new(Code::ColumnNotFound, message)
        })
    };
    let columns: Vec<_> = match listed {
        [] => table.declared_order(),
        _ => listed.iter().map(position).collect::<Result<_>>()?,
    };
    if columns.len() != count {
        let (name, wanted) = (&table.name, columns.len());
        let message =
            format!("Cannot insert into {name}: it takes {wanted} columns, but there are {count} values");
        return Err(Error::new(Code::ColumnCountMismatch, message));
    }
    Ok(columns)
}
