//! What `SHOW MATERIALIZED VIEWS` and `DESCRIBE FORMATTED` say of a view, in Hive's words.

use std::sync::Arc;

use llap_core::materialized::Materialized;
use llap_core::{Result, Table};

use crate::Statement;
use crate::context::Context;
use crate::statement::TextRow;
use crate::views::{Compiled, Reading, freshness};

/// Leaves out the tables that are no materialized views.
pub fn listing(context: &Context, tables: &[Arc<Table>]) -> Statement {
    let row = |table: &Arc<Table>| {
        let mode = match freshness::window(table) {
            0 => "Manual refresh".to_owned(),
            i64::MAX => "Manual refresh (Valid always)".to_owned(),
            window => format!("Manual refresh (Valid for {}min)", window / 60_000),
        };
        let is_enabled = table.materialized()?.is_rewrite_enabled;
        let is_incremental = compiled(context, table).is_some_and(|compiled| {
            let is_transactional = compiled.tables.iter().all(|table| freshness::is_versioned(table));
            is_transactional && compiled.is_repeatable && compiled.definition.is_incremental()
        });
        let rebuild = if is_incremental { "Available for insert operations only" } else { "Not available" };
        Some(vec![table.name.name.clone(), yes_or_no(is_enabled).to_owned(), mode, rebuild.to_owned()])
    };
    let columns = ["mv_name", "rewrite_enabled", "mode", "incremental_rebuild"];
    Statement::listing(&columns, tables.iter().filter_map(row).collect())
}

/// Its labelled facts, and a row for each source.
pub fn description<'a>(
    context: &Context,
    table: &Arc<Table>,
    view: &'a Materialized,
) -> Result<([[&'a str; 2]; 4], Vec<TextRow>)> {
    let compiled =
        compiled(context, table).filter(|it| it.tables.iter().all(|it| freshness::is_versioned(it)));
    let is_fresh = compiled.map(|compiled| freshness::is_fresh(context, table, &compiled)).transpose()?;
    let is_outdated = is_fresh.map(|is_fresh| !is_fresh && !freshness::is_in_window(context, table));
    let facts = [
        ["Original Query:", &view.original_query],
        ["Expanded Query:", &view.query],
        ["Rewrite Enabled:", yes_or_no(view.is_rewrite_enabled)],
        ["Outdated for Rewriting:", is_outdated.map_or("Unknown", yes_or_no)],
    ];
    let source = |(place, name): (usize, &llap_core::TableName)| {
        let writes = freshness::build_of(table).map(|build| format!(":{}", build.writes[place].to_text()));
        vec![name.to_string(), writes.unwrap_or_else(|| "N/A".to_owned())]
    };
    Ok((facts, view.sources.iter().enumerate().map(source).collect()))
}

fn compiled(context: &Context, view: &Arc<Table>) -> Option<Arc<Compiled>> {
    context.engine().views.compiled(&context.session, view, &Reading::of(&context.settings)).ok()
}

fn yes_or_no(is_so: bool) -> &'static str {
    if is_so { "Yes" } else { "No" }
}
