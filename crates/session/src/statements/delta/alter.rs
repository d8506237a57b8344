//! `ALTER TABLE` of a Delta table's columns, constraints and properties: one commit of new metadata.

use std::sync::Arc;

use llap_catalog::Catalog;
use llap_core::{Code, DataType, Error, Field, Result, Table, Value};
use llap_delta::{Draft, State};
use llap_parser::ast::{
    self, AlterAction, AlterTable, ColumnPosition, Constraint, ConstraintKind, Expr, ObjectName, Relation,
};
use llap_storage::delta::View;

use super::refusal;
use crate::Statement;
use crate::context::Context;
use crate::query::bind_and_open;
use crate::statement::Client;
use crate::statements::definition::{EXTERNAL, PURGE, TRANSLATED, column_index};
use crate::statements::{materialized, statistics};

/// They decide what `DROP` does, which is the catalog's affair.
pub(super) fn is_catalog_property(key: &str) -> bool {
    let keys = [EXTERNAL, PURGE, TRANSLATED, "auto.purge", "skip.trash", "transient_lastDdlTime"];
    keys.iter().any(|known| known.eq_ignore_ascii_case(key))
}

/// Whether it changes only what the catalog keeps of a Delta table.
pub fn is_of_catalog(alter: &AlterTable) -> bool {
    alter.partition.is_empty()
        && match &alter.action {
            AlterAction::Rename(_) | AlterAction::SetOwner(_) | AlterAction::Touch => true,
            AlterAction::UpdateStatistics { .. } => true,
            AlterAction::SetProperties(properties) => properties.iter().all(|it| is_catalog_property(&it.0)),
            AlterAction::UnsetProperties { keys, .. } => keys.iter().all(|key| is_catalog_property(key)),
            _ => false,
        }
}

pub(super) fn not_null_name(column: &str) -> String {
    format!("{column}_not_null")
}

pub(super) fn prepare(context: Context, alter: AlterTable) -> Result<Statement> {
    use AlterAction as Action;
    let partitions =
        || refusal("Changing partitions", "They come and go with their rows: use INSERT and DELETE");
    let operation = match &alter.action {
        _ if !alter.partition.is_empty() => return Err(partitions()),
        Action::AddPartitions { .. } | Action::DropPartitions { .. } | Action::ExchangePartitions { .. } => {
            return Err(partitions());
        }
        Action::SetProperties(_) => "SET TBLPROPERTIES",
        Action::UnsetProperties { .. } => "UNSET TBLPROPERTIES",
        Action::AddColumns { .. } => "ADD COLUMNS",
        Action::ReplaceColumns { .. } => "REPLACE COLUMNS",
        Action::ChangeColumn { .. } => "CHANGE COLUMN",
        Action::AddConstraint(_) => "ADD CONSTRAINT",
        Action::DropConstraint(_) => "DROP CONSTRAINT",
        _ => return Err(refusal("Changing the format, layout or location", "Create another table")),
    };
    Ok(Statement::command(move |client| {
        super::in_turn(&context, &alter.name, client, |view| {
            context.edit(|edit| materialized::before_alter(&context, &view.table, &alter.action, edit))?;
            let mut draft = Draft::of(&view.state);
            apply(view, &mut draft, &alter.action)?;
            let new = draft.finish(&view.state.root)?;
            let mut change = super::change(&context, operation);
            change.define(Some(&view.state), &new);
            change.reads_rows = check_rows(&context, view, &new, client)?;
            view.shared.log.commit(&view.state, change, client.cancellation)?;
            if !new.columns.all().map(|it| &it.stored).eq(view.state.columns.all().map(|it| &it.stored)) {
                forget_statistics(&context, &view.table);
            }
            Ok(())
        })
    }))
}

/// They are only estimates, so a statement that has committed does not fail for them.
pub(super) fn forget_statistics(context: &Context, table: &Table) {
    let forget = |edit: &mut crate::engine::Edit| {
        edit.changes.extend(context.catalog().statistics(table.id)?.map(|_| statistics::forget(table)));
        Ok(())
    };
    if let Err(error) = context.edit(forget) {
        log::warn!("The statistics of {} are out of date: {error}", table.name);
    }
}

fn apply(View { table, state, .. }: &View, draft: &mut Draft, action: &AlterAction) -> Result<()> {
    let set = |draft: &mut Draft, key: &str, value| {
        let is_foreign =
            ["transactional", "spark.sql.", "llap.", "storage_handler"].iter().any(|it| key.starts_with(it));
        if is_foreign || is_catalog_property(key) {
            let hint = "Properties that decide what DROP does need a statement of their own";
            return Err(refusal(&format!("Changing the property {key}"), hint));
        }
        draft.set_property(key, value)
    };
    let find = |name: &str| column_index(table, name).map(|index| table.column(index));
    match action {
        AlterAction::SetProperties(properties) => {
            properties.iter().try_for_each(|(key, value)| set(draft, key, Some(value)).map(drop))
        }
        AlterAction::UnsetProperties { keys, if_exists } => {
            keys.iter().try_for_each(|key| match set(draft, key, None)? || *if_exists {
                true => Ok(()),
                false => Err(Error::semantic(format!("The property {key} does not exist in {}", table.name))),
            })
        }
        AlterAction::AddColumns { columns, .. } => columns.iter().try_for_each(|it| draft.add_column(it)),
        // Unlike in Hive, columns are matched by name, as the files are.
        AlterAction::ReplaceColumns { columns, .. } => {
            state.check_takes_values()?;
            for old in table.columns.iter().filter(|old| columns.iter().all(|new| new.name != old.name)) {
                draft.drop_column(&old.name)?;
            }
            for new in columns {
                match find(&new.name) {
                    Ok(old) => draft.change_column(old, new)?,
                    Err(_) => draft.add_column(new)?,
                }
            }
            let mut previous = None;
            columns.iter().try_for_each(|it| draft.move_column(&it.name, previous.replace(it.name.as_str())))
        }
        AlterAction::ChangeColumn { old_name, column, constraints, position, .. } => {
            state.check_takes_values()?;
            draft.change_column(find(old_name)?, column)?;
            match position {
                Some(ColumnPosition::First) => draft.move_column(&column.name, None)?,
                Some(ColumnPosition::After(name)) => draft.move_column(&column.name, Some(name))?,
                None => {}
            }
            constraints.iter().try_for_each(|constraint| add_constraint(draft, constraint))
        }
        AlterAction::AddConstraint(constraint) => add_constraint(draft, constraint),
        AlterAction::DropConstraint(name) if draft.drop_check(name) => Ok(()),
        AlterAction::DropConstraint(name) => {
            let mut required =
                state.columns.all().filter(|it| !it.is_nullable()).map(|it| &it.definition.name);
            let column = required.find(|column| not_null_name(column) == *name);
            let column =
                column.ok_or_else(|| Error::semantic(format!("{} has no constraint {name}", table.name)))?;
            draft.set_nullable(column, true)
        }
        _ => Err(Error::internal("Expected a change to the log's metadata")),
    }
}

pub(super) fn add_constraint(draft: &mut Draft, constraint: &Constraint) -> Result<()> {
    match &constraint.kind {
        ConstraintKind::NotNull if constraint.is_enabled => {
            constraint.columns.iter().try_for_each(|column| draft.set_nullable(column, false))
        }
        ConstraintKind::Check { text, .. } if constraint.is_enabled => {
            let generated = || {
                format!("check_{:08x}", llap_storage::mix(llap_storage::fingerprint(text.as_bytes())) as u32)
            };
            draft.add_check(&constraint.name.clone().unwrap_or_else(generated), text)
        }
        _ => Err(refusal("A key, a default or a disabled constraint", "It takes NOT NULL and CHECK")),
    }
}

/// Each condition with its name. Column ids are places among the data and then the partition columns.
pub fn bind_conditions(context: &Context, state: &State) -> Result<Vec<(String, llap_plan::Expr)>> {
    let fields =
        state.columns.all().map(|it| Field::new(&it.definition.name, it.definition.data_type.clone()));
    let fields: Vec<_> = fields.collect();
    let bind = |(name, text): &(String, String)| {
        let bound = llap_parser::parse_expr(text)
            .and_then(|condition| llap_binder::bind_scalar(&condition, &fields, &context.environment))
            .map_err(|error| {
                Error::new(error.code(), format!("Cannot enforce CHECK {name} ({text}): {error}"))
            })?;
        if bound.data_type != DataType::Boolean || !llap_functions::is_deterministic(&bound) {
            return Err(Error::semantic(format!("CHECK {name} ({text}) is not a repeatable condition")));
        }
        Ok((format!("CHECK {name} ({text})"), bound))
    };
    state.columns.checks.iter().map(bind).collect()
}

pub(super) fn check_conditions(context: &Context, state: &State) -> Result<()> {
    bind_conditions(context, state).map(drop)
}

/// Fails unless the table's rows obey the rules that `new` adds. Returns whether there are any.
fn check_rows(context: &Context, view: &Arc<View>, new: &State, client: &Client) -> Result<bool> {
    let old = &view.state.columns;
    let mut rules = Vec::new();
    for (name, text) in new.columns.checks.iter().filter(|check| !old.checks.contains(check)) {
        rules.push((format!("CHECK {name} ({text})"), llap_parser::parse_expr(text)?));
    }
    for column in new.columns.all().filter(|column| !column.is_nullable()) {
        let own = old.all().find(|own| own.stored.name == column.stored.name && own.is_nullable());
        if let Some(name) = own.map(|own| &own.definition.name) {
            let condition = format!("{} IS NOT NULL", crate::statements::quoted(name));
            rules.push((format!("{name} NOT NULL"), llap_parser::parse_expr(&condition)?));
        }
    }
    let has_new_names =
        !old.all().all(|own| new.columns.all().any(|it| it.definition.name == own.definition.name));
    if has_new_names || !rules.is_empty() {
        check_conditions(context, new)?;
    }
    for (rule, condition) in &rules {
        let truth = Expr::Literal(Value::Bool(true), DataType::Boolean);
        let holds = Expr::Operator("<=>", vec![condition.clone(), truth.clone()]);
        let llap_core::TableName { database, name } = view.table.name.clone();
        let select = ast::Select {
            items: vec![ast::SelectItem::Expr { expr: truth, aliases: Vec::new() }],
            from: Some(Relation::Table { name: ObjectName { database: Some(database), name }, alias: None }),
            filter: Some(Expr::Operator("not", vec![holds])),
            ..ast::Select::default()
        };
        let limit = Some(ast::Limit { offset: 0, count: 1 });
        let query = ast::Query { limit, ..ast::QueryBody::Select(Box::new(select)).into() };
        let (bound, sources) = bind_and_open(context, |binder| {
            binder.add(view.table.clone());
            binder.bind_unguarded(&query)
        })?;
        let query = sources.optimize(context, bound.query)?;
        llap_exec::execute(&query, &sources.query_context(context, client), &mut |rows| match rows.len {
            0 => Ok(()),
            _ => Err(Error::new(Code::Execution, format!("Rows of {} violate {rule}", view.table.name))),
        })?;
    }
    Ok(!rules.is_empty())
}
