//! Constraints. Inserts enforce `NOT NULL` and `CHECK` and fill in `DEFAULT`; keys are only recorded.

use std::sync::Arc;

use llap_catalog::{Change, Constraint, ConstraintKind, TableDetails};
use llap_core::array::{AsLayout, Rows};
use llap_core::{Code, DataType, Error, Result, Table, TableName};
use llap_functions::Environment;
use llap_parser::ast;
use llap_plan::{Column, ColumnId, Expr, Op};

use super::definition::{column_index, data_fields};
use crate::context::Context;
use crate::engine::Edit;

pub fn add(
    context: &Context,
    table: &Table,
    details: &mut TableDetails,
    new: &ast::Constraint,
) -> Result<()> {
    let invalid =
        |reason: &str| Err(Error::semantic(format!("Invalid constraint on {}: {reason}", table.name)));
    let is_taken = |name: &String| details.constraints.iter().any(|constraint| constraint.name == *name);
    let mut is_on_partition = false;
    for column in &new.columns {
        is_on_partition |= column_index(table, column)? >= table.columns.len();
    }
    let (prefix, kind) = match &new.kind {
        ast::ConstraintKind::PrimaryKey => ("pk", ConstraintKind::PrimaryKey),
        ast::ConstraintKind::Unique => ("uk", ConstraintKind::Unique),
        ast::ConstraintKind::ForeignKey { table: parent, columns } => {
            let is_own = context.qualify(parent) == table.name;
            let parent = if is_own { Arc::new(table.clone()) } else { context.base_table(parent)? };
            columns.iter().try_for_each(|column| column_index(&parent, column).map(drop))?;
            if columns.len() != new.columns.len() {
                return invalid("a foreign key needs as many columns as it references");
            }
            (
                "fk",
                ConstraintKind::ForeignKey { parent: parent.name.clone(), parent_columns: columns.clone() },
            )
        }
        _ if is_on_partition && new.is_enabled => {
            return invalid("it cannot be enforced on a partition column");
        }
        ast::ConstraintKind::NotNull => ("nn", ConstraintKind::NotNull),
        ast::ConstraintKind::Default { text, .. } => ("dc", ConstraintKind::Default(text.clone())),
        ast::ConstraintKind::Check { text, .. } => ("ck", ConstraintKind::Check(text.clone())),
    };
    let has_rival = details.constraints.iter().any(|old| match (&old.kind, &kind) {
        (ConstraintKind::PrimaryKey, ConstraintKind::PrimaryKey) => true,
        (ConstraintKind::Default(_), ConstraintKind::Default(_)) => old.columns == new.columns,
        _ => false,
    });
    if has_rival {
        return invalid("there is already one of that kind");
    }
    if new.name.as_ref().is_some_and(is_taken) {
        return invalid("its name is taken");
    }
    let mut generated = (details.constraints.len()..).map(|number| format!("{prefix}_{}_{number}", table.id));
    let name = new.name.clone().or_else(|| generated.find(|name| !is_taken(name))).unwrap_or_default();
    let constraint = Constraint {
        name,
        kind,
        columns: new.columns.clone(),
        is_enabled: new.is_enabled,
        is_relied_on: new.rely,
    };
    check_expression(context, table, &constraint)?;
    details.constraints.push(constraint);
    Ok(())
}

/// Fails if the constraint's expression does not fit the table's columns.
pub fn check_expression(context: &Context, table: &Table, constraint: &Constraint) -> Result<()> {
    let environment = &context.environment;
    match &constraint.kind {
        ConstraintKind::Check(text) => bind_check(text, table, environment).map(drop),
        ConstraintKind::Default(text) => constraint.columns.iter().try_for_each(|column| {
            let value = llap_binder::bind_scalar(&llap_parser::parse_expr(text)?, &[], environment)?;
            llap_functions::cast(value, &table.column(column_index(table, column)?).data_type, environment)
                .map(drop)
        }),
        _ => Ok(()),
    }
}

/// Makes the foreign keys of other tables follow a rename, or go with the tables that they reference.
pub fn redirect_foreign_keys(
    context: &Context,
    parents: &[Arc<Table>],
    new_name: Option<&TableName>,
    edit: &mut Edit,
) -> Result<()> {
    let catalog = context.engine().catalog();
    if catalog.is_shared() {
        return Ok(());
    }
    let mut names = Vec::new();
    for parent in parents {
        // No key references a temporary table, though one may share its name.
        names
            .extend(catalog.table(&parent.name)?.filter(|table| table.id == parent.id).map(|_| &parent.name));
    }
    for database in catalog.database_names()? {
        for table in catalog.tables(&database)? {
            let old = catalog.details(table.id)?;
            let mut details = old.clone();
            details.constraints.retain_mut(|constraint| match &mut constraint.kind {
                ConstraintKind::ForeignKey { parent, .. } if names.contains(&&*parent) => {
                    new_name.inspect(|name| parent.clone_from(name)).is_some()
                }
                _ => true,
            });
            edit.changes
                .extend((details != old).then_some(Change::SetDetails { table_id: table.id, details }));
        }
    }
    Ok(())
}

/// What an insert gives a column for which it has no value.
pub fn default_of(details: &TableDetails, column: &str) -> Result<Option<ast::Expr>> {
    let text = details.constraints.iter().find_map(|constraint| match &constraint.kind {
        ConstraintKind::Default(text) if constraint.is_enabled && constraint.columns == [column] => {
            Some(text)
        }
        _ => None,
    });
    text.map(|text| llap_parser::parse_expr(text)).transpose()
}

/// The named conditions that no written row may make false.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Checks(Vec<(String, Expr)>);

impl Checks {
    pub fn new(context: &Context, table: &Table, details: &TableDetails) -> Result<Self> {
        let mut checks = Vec::new();
        for constraint in details.constraints.iter().filter(|constraint| constraint.is_enabled) {
            match &constraint.kind {
                ConstraintKind::Check(text) => {
                    checks.push((format!("CHECK ({text})"), bind_check(text, table, &context.environment)?));
                }
                ConstraintKind::NotNull => {
                    for name in &constraint.columns {
                        let index = column_index(table, name)?;
                        let column = Column {
                            id: ColumnId(index as u32),
                            data_type: table.column(index).data_type.clone(),
                        };
                        let is_null = Expr::predicate(Op::IsNull, vec![column.expr()]);
                        checks.push((format!("{name} NOT NULL"), Expr::predicate(Op::Not, vec![is_null])));
                    }
                }
                _ => {}
            }
        }
        Ok(Self(checks))
    }

    /// `rows` begin with the table's data columns.
    pub fn enforce(&self, rows: &Rows, environment: &Arc<Environment>) -> Result<()> {
        for (name, condition) in &self.0 {
            let column = |id: ColumnId| rows.columns[id.0 as usize].clone();
            if llap_functions::evaluate(condition, &column, rows.len, environment)?.bools().false_count() > 0
            {
                return Err(Error::new(
                    Code::Execution,
                    format!("Either CHECK or NOT NULL constraint violated: {name}"),
                ));
            }
        }
        Ok(())
    }
}

fn bind_check(text: &str, table: &Table, environment: &Arc<Environment>) -> Result<Expr> {
    let condition =
        llap_binder::bind_scalar(&llap_parser::parse_expr(text)?, &data_fields(table), environment)?;
    if condition.data_type != DataType::Boolean {
        return Err(Error::semantic(format!("CHECK ({text}) is not a condition")));
    }
    Ok(condition)
}
