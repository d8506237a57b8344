//! The statements about materialized views, and what other statements owe to them.

mod create;
mod rebuild;
mod show;

use std::sync::Arc;

use llap_catalog::{Catalog, Change};
use llap_core::materialized::Materialized;
use llap_core::{Error, Result, Table, TableKind};
use llap_parser::ast::{self, AlterAction, ObjectName};

pub use self::show::{description, listing};
use super::definition::COMMENT;
use super::write::Write;
use crate::Statement;
use crate::context::Context;
use crate::engine::Edit;
use crate::query::Binder;
use crate::settings::keys;
use crate::temporary::is_temporary;
use crate::views::freshness::{self, WINDOW};
use crate::views::{Compiled, Reading};

pub fn prepare(context: Context, statement: ast::Materialized) -> Result<Statement> {
    Ok(match statement {
        ast::Materialized::Create(create) => create::prepare(context, *create)?,
        ast::Materialized::Rebuild(name) => rebuild::prepare(context, name)?,
        ast::Materialized::Drop { name, if_exists } => context.into_edit(move |context, edit| {
            let may_be_missing = if_exists || context.settings.flag(keys::DROP_IGNORES_MISSING);
            if may_be_missing && context.catalog().table(&context.qualify(&name))?.is_none() {
                return Ok(());
            }
            let table = context.table(&name)?;
            let kind = match table.kind {
                TableKind::MaterializedView(_) => return super::drop::drop_tables(context, &[table], edit),
                _ if if_exists => return Ok(()),
                TableKind::View { .. } => "view",
                TableKind::External | TableKind::Managed => "base table",
            };
            Err(Error::semantic(format!("Cannot drop a {kind} with DROP MATERIALIZED VIEW")))
        }),
        ast::Materialized::SetRewrite { name, is_enabled } => context.into_edit(move |context, edit| {
            let view = find(context, &name)?;
            if is_enabled {
                check_can_rewrite(&Compiled::new(
                    &context.session,
                    &view,
                    &Reading::of(&context.settings),
                    &[],
                )?)?;
            }
            edit.changes.push(changed(&view, |view| view.is_rewrite_enabled = is_enabled));
            Ok(())
        }),
    })
}

/// For `EXPLAIN`: the statement's write, and a line about it. `None` if it has no query.
pub fn bind(
    binder: &Binder,
    statement: &ast::Materialized,
) -> Result<Option<(Option<Write>, Option<String>)>> {
    Ok(match statement {
        ast::Materialized::Create(create) => Some((create::bind(binder, create)?.map(|it| it.0), None)),
        ast::Materialized::Rebuild(name) => {
            let rebuild = rebuild::bind(binder, name)?;
            Some((rebuild.write, Some(rebuild.summary)))
        }
        ast::Materialized::Drop { .. } | ast::Materialized::SetRewrite { .. } => None,
    })
}

fn find(context: &Context, name: &ObjectName) -> Result<Arc<Table>> {
    let table = context.table(name)?;
    match table.materialized() {
        Some(_) => Ok(table),
        None => Err(Error::semantic(format!("{} is not a materialized view", table.name))),
    }
}

/// Binds a view's query for a build by this statement's user, and adds its tables to the statement's.
fn compile(binder: &Binder, view: &Table) -> Result<Compiled> {
    let context = binder.context;
    let compiled = Compiled::new(&context.session, view, &Reading::of(&context.settings), &[]);
    // The cause may name what the user may not know of.
    let compiled =
        compiled.map_err(|error| match context.limited_user().map(|user| user.sees_all_of(view)) {
            None | Some(Ok(true)) => error,
            Some(_) => Error::new(error.code(), format!("The query of {} cannot be bound", view.name)),
        })?;
    context.grantee.iter().try_for_each(|grantee| grantee.check_builds(&compiled))?;
    // It was bound with no checks, and finds functions in its own database. Once it exists it has its owner's rights.
    for (function, reader) in &compiled.code {
        let stored = context.engine().catalog().table(&view.name)?.filter(|stored| stored.id == view.id);
        let views = stored.into_iter().chain(reader.views.iter().cloned()).collect();
        context.check_code(function.as_deref(), &llap_binder::Reader { views, is_policy: false })?;
    }
    compiled.tables.iter().for_each(|table| binder.add(table.clone()));
    context.transaction().read(compiled.tables.iter().map(|table| &**table))?;
    Ok(compiled)
}

fn check_can_rewrite(compiled: &Compiled) -> Result<()> {
    if compiled.tables.iter().all(|table| freshness::is_versioned(table)) {
        return Ok(());
    }
    let message = "Automatic rewriting for materialized view cannot be enabled if the materialized view uses \
                   non-transactional tables";
    Err(Error::semantic(message).with_hint("With DISABLE REWRITE, it can read any table".to_owned()))
}

/// The change that `change` makes to a materialized view.
pub fn changed(view: &Table, change: impl FnOnce(&mut Materialized)) -> Change {
    let mut view = view.clone();
    if let TableKind::MaterializedView(materialized) = &mut view.kind {
        change(Arc::make_mut(materialized));
    }
    Change::AlterTable(view)
}

/// The views whose rows came from any of the tables.
fn readers(context: &Context, tables: &[&Table]) -> Result<Vec<Arc<Table>>> {
    let catalog = context.engine().catalog();
    // A metastore's list is slow to make, and it guards the sources of views by itself.
    let may_matter =
        |table: &&&Table| !is_temporary(table.id) && (!catalog.is_shared() || freshness::is_versioned(table));
    let names: Vec<_> = tables.iter().filter(may_matter).map(|table| &table.name).collect();
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let reads = |view: &Materialized| view.sources.iter().any(|source| names.contains(&source));
    let views = catalog.materialized_views(std::time::Duration::ZERO)?;
    Ok(views.iter().filter(|view| view.materialized().is_some_and(reads)).cloned().collect())
}

/// Fails if a view that is not among the tables reads one of them.
pub fn check_unused(context: &Context, tables: &[Arc<Table>], verb: &str) -> Result<()> {
    let mut views = readers(context, &tables.iter().map(|table| &**table).collect::<Vec<_>>())?;
    views.retain(|view| tables.iter().all(|table| table.id != view.id));
    if views.is_empty() {
        return Ok(());
    }
    let names = context.session.visible_tables(views)?;
    let names = super::show_create::join(names.iter().map(|view| view.name.to_string()), ", ");
    Err(Error::semantic(format!(
        "Cannot {verb} table as it is used in the following materialized views [{names}]"
    )))
}

/// For a change that gives a table other rows without a write. Its views then need a full rebuild.
pub fn forget_builds(context: &Context, table: &Table, edit: &mut Edit) -> Result<()> {
    let mut views = readers(context, &[table])?;
    views.retain(|view| view.materialized().is_some_and(|view| view.build.is_some()));
    edit.changes.extend(views.iter().map(|view| changed(view, |view| view.build = None)));
    Ok(())
}

/// `ALTER TABLE` passes here, whether it names a materialized view, a source of one, or neither.
pub fn before_alter(
    context: &Context,
    table: &Arc<Table>,
    action: &AlterAction,
    edit: &mut Edit,
) -> Result<()> {
    use AlterAction as Action;
    let keys: Vec<_> = match action {
        Action::SetProperties(properties) => properties.iter().map(|(key, _)| key).collect(),
        Action::UnsetProperties { keys, .. } => keys.iter().collect(),
        _ => Vec::new(),
    };
    match action {
        Action::SetOwner(_) | Action::UpdateStatistics { .. } => Ok(()),
        _ if table.materialized().is_some() => {
            if keys.is_empty() || keys.iter().any(|key| ![WINDOW, COMMENT].contains(&key.as_str())) {
                let message = format!(
                    "Of the materialized view {}, only {WINDOW} and {COMMENT} can be altered",
                    table.name
                );
                return Err(Error::semantic(message).with_hint("Drop it, and create it again".to_owned()));
            }
            let Action::SetProperties(properties) = action else { return Ok(()) };
            properties
                .iter()
                .filter(|(key, _)| key == WINDOW)
                .try_for_each(|(_, it)| freshness::parse_window(it).map(drop))
        }
        Action::Rename(_) => check_unused(context, std::slice::from_ref(table), "rename"),
        Action::AddPartitions { partitions, .. }
            if partitions.iter().all(|(_, location)| location.is_none()) =>
        {
            Ok(())
        }
        Action::AddConstraint(_) | Action::DropConstraint(_) | Action::Touch | Action::AddColumns { .. } => {
            Ok(())
        }
        _ if !keys.is_empty() && !keys.iter().any(|key| crate::views::changes_reading(key)) => Ok(()),
        _ => forget_builds(context, table, edit),
    }
}
