//! `DROP TABLE`, `DROP VIEW` and `TRUNCATE`.
//!
//! Dropping removes only files that the table owns and that no other table is defined over.

use std::sync::Arc;

use llap_catalog::{Catalog, Change, Partition};
use llap_core::{Error, Result, Table, TableKind};
use llap_parser::ast::{ObjectName, PartitionSpec};
use llap_store::Location;

use super::definition::owns_files;
use super::partition_spec::Spec;
use super::write::transactional;
use super::{constraints, statistics};
use crate::Statement;
use crate::context::Context;
use crate::engine::Edit;
use crate::protected::{Protected, skip_trash_if_asked};
use crate::settings::keys;

pub fn drop(
    context: &Context,
    name: &ObjectName,
    if_exists: bool,
    is_view: bool,
    edit: &mut Edit,
) -> Result<()> {
    let may_be_missing = if_exists || context.settings.flag(keys::DROP_IGNORES_MISSING);
    if may_be_missing && context.catalog().stored_table(&context.qualify(name))?.is_none() {
        return Ok(());
    }
    // A Delta table can be dropped even if its log cannot be read.
    let table = context.stored_table(name)?;
    match (matches!(table.kind, TableKind::View { .. }), is_view) {
        _ if table.materialized().is_some() && if_exists => Ok(()),
        _ if table.materialized().is_some() => {
            let verb = if is_view { "DROP VIEW" } else { "DROP TABLE" };
            Err(Error::semantic(format!("Cannot drop a materialized view with {verb}")))
        }
        (true, true) | (false, false) => drop_tables(context, &[table], edit),
        _ if if_exists => Ok(()),
        (true, false) => Err(Error::semantic("Cannot drop a view with DROP TABLE")),
        (false, true) => Err(Error::semantic("Cannot drop a base table with DROP VIEW")),
    }
}

pub fn drop_tables(context: &Context, tables: &[Arc<Table>], edit: &mut Edit) -> Result<()> {
    super::materialized::check_unused(context, tables, "drop")?;
    // A table that goes and leaves its files protects them just as one that stays.
    let owners: Vec<_> = tables.iter().filter(|table| owns_files(table)).collect();
    if !owners.is_empty() {
        let protected =
            Protected::of_others(context, &owners.iter().map(|table| &***table).collect::<Vec<_>>())?;
        for table in owners {
            protected.remove(table, table.directory(), edit)?;
            let directory = Location::parse(&table.storage.location)?;
            for Partition { storage, .. } in context.catalog().partitions(table.id)? {
                if !Location::parse(&storage.location)?.starts_with(&directory) {
                    protected.remove(table, &storage.location, edit)?;
                }
            }
        }
    }
    constraints::redirect_foreign_keys(context, tables, None, edit)?;
    let lasting = tables.iter().filter(|table| !crate::temporary::is_temporary(table.id));
    edit.departures.extend(lasting.map(|table| (table.name.clone(), None)));
    edit.changes.extend(tables.iter().map(|table| Change::DropTable { table_id: table.id }));
    Ok(())
}

pub fn truncate(context: Context, name: ObjectName, spec: PartitionSpec, force: bool) -> Statement {
    Statement::command(move |client| match transactional::lock(&context, &name, true, client.cancellation)? {
        Some(table) => {
            transactional::load(&context, &table, &named_partitions(&context, &table, &spec)?, &[], true)
        }
        None => context.edit(|edit| truncate_plain(&context, &name, &spec, force, edit)),
    })
}

fn truncate_plain(
    context: &Context,
    name: &ObjectName,
    spec: &PartitionSpec,
    force: bool,
    edit: &mut Edit,
) -> Result<()> {
    let table = transactional::plain_table(context, name)?;
    if !owns_files(&table) && !force {
        let hint = "Set its property external.table.purge to true if its files are its own".to_owned();
        return Err(
            Error::semantic(format!("Cannot truncate non-managed table {}", table.name)).with_hint(hint)
        );
    }
    let partitions = named_partitions(context, &table, spec)?;
    for Partition { storage, .. } in &partitions {
        edit.files.empty_directory(&storage.location)?;
        skip_trash_if_asked(&table, &storage.location, edit)?;
    }
    edit.changes.extend(statistics::replaced_files(&table, &partitions, true));
    Ok(())
}

fn named_partitions(context: &Context, table: &Table, spec: &PartitionSpec) -> Result<Vec<Partition>> {
    let spec = Spec::new(context, table, spec)?;
    match table.partition_columns.is_empty() {
        true => Ok(vec![Partition::whole(table)]),
        false => spec.find_all(context),
    }
}
