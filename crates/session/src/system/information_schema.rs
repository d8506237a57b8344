//! The standard's tables, with the columns and the values that Hive's views give.

use std::sync::Arc;

use llap_catalog::Database;
use llap_core::{DataType, Result, Table, TableKind};

use super::source::{Column, Definition, Wanted, column, constants};
use crate::Monitor;
use crate::access::{ShownGrant, visible_grants};
use crate::context::Context;

const CATALOG: Option<&str> = Some("default");
const NO: Option<&str> = Some("NO");
const YES: Option<&str> = Some("YES");

/// A table, with the index of one of its columns.
pub type ColumnOf = (Arc<Table>, usize);

pub fn tables() -> Vec<Definition> {
    vec![schemata(), all_tables(), columns(), views(), table_privileges(), column_privileges()]
}

pub fn visible_tables(context: &Context, wanted: &Wanted) -> Result<Vec<Arc<Table>>> {
    let (monitor, mut tables) = (Monitor::of(context), Vec::new());
    // Names are in lower case, and a metastore would find a table by any other.
    let is_name = |name: &&String| **name == name.to_lowercase() && !name.is_empty();
    let names: Option<Vec<_>> =
        wanted.tables.as_ref().map(|all| all.iter().filter(is_name).cloned().collect());
    for database in monitor.databases()? {
        if wanted.databases.as_ref().is_none_or(|wanted| wanted.contains(&database)) {
            llap_exec::checkpoint();
            tables.extend(monitor.tables(&database, names.as_deref())?);
        }
    }
    Ok(tables)
}

fn schemata() -> Definition {
    let list = |context: &Context, _: &Wanted| {
        let find = |name: String| {
            let found = context.engine().catalog().database(&name)?;
            Ok(found.unwrap_or(Database { name, ..Database::default() }))
        };
        Monitor::of(context).databases()?.into_iter().map(find).collect()
    };
    let columns = [
        constants("catalog_name", CATALOG),
        vec![
            column("schema_name", |it: &Database| it.name.clone()),
            column("schema_owner", |it| Some(it.owner.clone()).filter(|owner| !owner.is_empty())),
        ],
        constants(
            "default_character_set_catalog default_character_set_schema default_character_set_name",
            None,
        ),
        vec![column("sql_path", |it| Some(it.location.clone()).filter(|location| !location.is_empty()))],
    ];
    Definition::new(("schemata", "Databases"), list, columns.into_iter().flatten())
}

fn all_tables() -> Definition {
    let columns = [
        constants("table_catalog", CATALOG),
        vec![
            column("table_schema", |it: &Arc<Table>| it.name.database.clone()),
            column("table_name", |it| it.name.name.clone()),
            column("table_type", |it| if text_of(it).is_some() { "VIEW" } else { "BASE_TABLE" }),
        ],
        constants("self_referencing_column_name reference_generation", None),
        constants("user_defined_type_catalog user_defined_type_schema user_defined_type_name", None),
        vec![column("is_insertable_into", |it| yes_or_no(text_of(it).is_none() && !super::is_system(it.id)))],
        constants("is_typed", NO),
        constants("commit_action", None),
    ];
    Definition::new(("tables", "Tables and views"), visible_tables, columns.into_iter().flatten())
}

/// As in Hive, positions count from 0 and partition columns are left out.
fn columns() -> Definition {
    let list = |context: &Context, wanted: &Wanted| {
        let columns = |table: Arc<Table>| (0..table.columns.len()).map(move |index| (table.clone(), index));
        let tables = visible_tables(context, wanted)?.into_iter();
        Ok(tables.map(|table| context.session.with_logged_columns(table)).flat_map(columns).collect())
    };
    let columns = [
        constants("table_catalog", CATALOG),
        vec![
            column("table_schema", |(table, _): &ColumnOf| table.name.database.clone()),
            column("table_name", |(table, _)| table.name.name.clone()),
            column("column_name", |(table, index)| table.columns[*index].name.clone()),
            column("ordinal_position", |(_, index)| *index as i32),
        ],
        constants("column_default", None),
        constants("is_nullable", YES),
        vec![
            column("data_type", |it| type_of(it).to_string()),
            column("character_maximum_length", length),
            column("character_octet_length", length),
            column("numeric_precision", precision),
            column("numeric_precision_radix", radix),
            column("numeric_scale", |it| match type_of(it) {
                DataType::Decimal(_, scale) => Some(i32::from(*scale)),
                _ => None,
            }),
            column("datetime_precision", |it| match type_of(it) {
                DataType::Date => Some(0),
                DataType::Timestamp => Some(9),
                _ => None,
            }),
        ],
        constants("interval_type interval_precision", None),
        constants("character_set_catalog character_set_schema character_set_name", None),
        constants("collation_catalog collation_schema collation_name udt_catalog udt_schema udt_name", None),
        constants("scope_catalog scope_schema scope_name maximum_cardinality", None),
        vec![column("dtd_identifier", |(table, _)| table.id)],
        constants("is_self_referencing is_identity", NO),
        constants("identity_generation identity_start identity_increment", None),
        constants("identity_maximum identity_minimum identity_cycle", None),
        constants("is_generated", Some("NEVER")),
        constants("generation_expression", None),
        constants("is_system_time_period_start is_system_time_period_end", NO),
        constants("system_time_period_timestamp_generation", None),
        constants("is_updatable", YES),
        vec![
            column("declared_data_type", |it| type_of(it).to_string()),
            column("declared_numeric_precision", precision),
            // Hive gives the radix here.
            column("declared_numeric_scale", radix),
        ],
    ];
    Definition::new(("columns", "Columns, other than partition columns"), list, columns.into_iter().flatten())
}

fn views() -> Definition {
    type View = (Arc<Table>, Option<String>);
    let list = |context: &Context, wanted: &Wanted| {
        let monitor = Monitor::of(context);
        let view = |table: Arc<Table>| {
            let text = Some(text_of(&table)?.to_owned()).filter(|_| monitor.sees_all_of(&table));
            Some((table, text))
        };
        Ok(visible_tables(context, wanted)?.into_iter().filter_map(view).collect())
    };
    let flags = [
        "is_updatable",
        "is_insertable_into",
        "is_trigger_updatable",
        "is_trigger_deletable",
        "is_trigger_insertable_into",
    ];
    let columns = [
        constants("table_catalog", CATALOG),
        vec![
            column("table_schema", |(table, _): &View| table.name.database.clone()),
            column("table_name", |(table, _)| table.name.name.clone()),
            column("view_definition", |(_, text)| text.clone()),
        ],
        constants("check_option", None),
        flags.map(|name| column(name, |_| false)).into(),
    ];
    Definition::new(("views", "Views, with their text"), list, columns.into_iter().flatten())
}

fn table_privileges() -> Definition {
    let columns = [grant_object(), grant_terms(), constants("with_hierarchy", NO)];
    let list = |context: &Context, _: &Wanted| grants(context, false);
    Definition::new(("table_privileges", "Grants on tables"), list, columns.into_iter().flatten())
}

fn column_privileges() -> Definition {
    let name = column("column_name", |it: &ShownGrant| it.grant.column.clone());
    let columns = [grant_object(), vec![name], grant_terms()];
    let list = |context: &Context, _: &Wanted| grants(context, true);
    Definition::new(("column_privileges", "Grants on columns"), list, columns.into_iter().flatten())
}

fn grants(context: &Context, is_on_column: bool) -> Result<Vec<ShownGrant>> {
    let Some(grantee) = &context.grantee else { return Ok(Vec::new()) };
    let mut grants = visible_grants(context, grantee, None)?;
    grants.retain(|it| !it.table.is_empty() && it.grant.column.is_some() == is_on_column);
    Ok(grants)
}

fn grant_object() -> Vec<Column<ShownGrant>> {
    vec![
        column("grantor", |it: &ShownGrant| it.grant.to.grantor.clone()),
        column("grantee", |it| it.grant.to.principal.kind_and_name().1.to_owned()),
        column("table_catalog", |_| CATALOG),
        column("table_schema", |it| it.database.clone()),
        column("table_name", |it| it.table.clone()),
    ]
}

fn grant_terms() -> Vec<Column<ShownGrant>> {
    vec![
        column("privilege_type", |it: &ShownGrant| it.grant.privilege.name().to_owned()),
        column("is_grantable", |it| yes_or_no(it.grant.to.has_option)),
    ]
}

fn text_of(table: &Table) -> Option<&str> {
    if let TableKind::View { query, .. } = &table.kind { Some(query) } else { None }
}

fn yes_or_no(is_so: bool) -> Option<&'static str> {
    if is_so { YES } else { NO }
}

fn type_of((table, index): &ColumnOf) -> &DataType {
    &table.columns[*index].data_type
}

fn length(column: &ColumnOf) -> Option<i32> {
    if let DataType::Varchar(length) | DataType::Char(length) = type_of(column) {
        Some(*length as i32)
    } else {
        None
    }
}

fn precision(column: &ColumnOf) -> Option<i32> {
    Some(match type_of(column) {
        DataType::TinyInt => 3,
        DataType::SmallInt => 5,
        DataType::Int => 10,
        DataType::BigInt => 19,
        DataType::Float => 23,
        DataType::Double => 53,
        DataType::Decimal(precision, _) => (*precision).into(),
        _ => return None,
    })
}

fn radix(column: &ColumnOf) -> Option<i32> {
    precision(column)
        .map(|_| if matches!(type_of(column), DataType::Float | DataType::Double) { 2 } else { 10 })
}
