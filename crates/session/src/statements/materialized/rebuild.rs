//! `ALTER MATERIALIZED VIEW ... REBUILD`.
//!
//! Rebuilds of one view take turns by its lock, and each looks at the view only once it has that. It is
//! incremental if the view's last build is complete, and all that has happened since is inserts.

use std::collections::HashMap;
use std::sync::Arc;

use llap_catalog::Catalog;
use llap_catalog::transactions::Operation;
use llap_core::materialized::{Build, Builder};
use llap_core::transaction::Transactional;
use llap_core::{Result, Table};
use llap_optimizer::views::{Maintenance, Parts};
use llap_parser::ast::ObjectName;
use llap_store::cancellable;

use super::{compile, find};
use crate::Statement;
use crate::context::Context;
use crate::query::{Binder, bind_and_open, statistics};
use crate::settings::keys;
use crate::statements::write::{Target, Write, view};
use crate::views::{Compiled, freshness, has_lost_values};

/// The parts of sources are tables with ids from here on, which no catalog reaches.
const FIRST_PART_ID: u64 = 1 << 60;

pub struct Rebuild {
    /// What kind it is, and why.
    pub summary: String,
    /// `None` if no row changes.
    pub write: Option<Write>,
    view: Arc<Table>,
    /// `None` if the view is up to date.
    build: Option<Option<Build>>,
}

/// How a view catches up with inserts, if any row changes. Otherwise, why it cannot.
type Increment = Result<Option<(llap_plan::Query, Maintenance)>, &'static str>;

pub fn prepare(context: Context, name: ObjectName) -> Result<Statement> {
    let view = find(&context, &name)?;
    Ok(Statement::new(None, move |client| {
        // Each keeps other rebuilds out. Readers of a transactional view need not wait.
        let operation = match (view.transactional(), context.settings.flag(keys::EXCLUSIVE_WRITES)) {
            (None, _) => Operation::Define,
            (Some(_), true) => Operation::Update,
            (Some(_), false) => Operation::Overwrite,
        };
        context.transaction().lock(&view, operation, client.cancellation)?;
        let (rebuild, sources) =
            cancellable(client.cancellation, || bind_and_open(&context, |it| bind(it, &name)))?;
        if rebuild.view.id != view.id {
            return Err(view::changed_meanwhile(&view));
        }
        (client.log)(&rebuild.summary);
        match (rebuild.write, rebuild.build) {
            (Some(write), build) => view::run(&context, write, sources, build.flatten(), client),
            (None, Some(Some(build))) => {
                view::keep_rows(&context, &rebuild.view, build).map(|()| Default::default())
            }
            (None, _) => context.transaction().commit(&[], || Ok(())).map(|()| Default::default()),
        }
    }))
}

pub fn bind(binder: &Binder, name: &ObjectName) -> Result<Rebuild> {
    let context = binder.context;
    let view = find(context, name)?;
    let compiled = compile(binder, &view)?;
    if freshness::is_fresh(context, &view, &compiled)? {
        let summary = format!("Materialized view {} is up to date", view.name);
        return Ok(Rebuild { summary, write: None, view, build: None });
    }
    let (build, sources) = (Some(freshness::new_build(context, &compiled)?), compiled.sources());
    let (summary, plan) = match increment(binder, &view, &compiled)? {
        Ok(plan) => (format!("Incremental rebuild of {}", view.name), plan),
        Err(cause) => (
            format!("Full rebuild of {}: {cause}", view.name),
            Some((compiled.query, Maintenance::Overwrite)),
        ),
    };
    let write = plan.map(|(query, maintenance)| {
        let details = context.catalog().details(view.id)?;
        let target = match maintenance {
            Maintenance::Merge => {
                Target::Rows { details, verb: "Merge into", adds_rows: true, adds_partitions: true }
            }
            _ => Target::Table { details, is_overwrite: maintenance == Maintenance::Overwrite },
        };
        Write::of_view(context, target, view::with_sources(&view, sources), query)
    });
    Ok(Rebuild { summary, write: write.transpose()?, view, build })
}

fn increment(binder: &Binder, view: &Arc<Table>, compiled: &Compiled) -> Result<Increment> {
    let context = binder.context;
    if !context.settings.flag(keys::INCREMENTAL_REBUILD) {
        return Ok(Err("hive.materializedview.rebuild.incremental is false"));
    }
    if !compiled.is_repeatable || !compiled.definition.is_incremental() {
        return Ok(Err("its query cannot be brought up to date from new rows alone"));
    }
    let Some(Build { writes, builder: Builder::Own { partitions, .. }, .. }) = freshness::build_of(view)
    else {
        return Ok(Err("there is no build of llap's own to continue"));
    };
    if freshness::check_meaning(context, view, compiled).is_err() || !freshness::has_own_rows(context, view)?
    {
        return Ok(Err("definitions or settings have changed since its last build"));
    }

    const NOT_INSERTS: &str =
        "rows of a source have been changed or removed, or a compaction hides which are new";
    let (mut changed, mut digests, mut snapshots) = (HashMap::new(), Vec::new(), Vec::new());
    for (table, built) in compiled.tables.iter().zip(writes) {
        let snapshot = context.snapshot(table)?;
        if freshness::writes(context, table)?.is_some_and(|now| now.agrees_with(built)) {
            digests.push(snapshot.partition_digest());
            continue;
        }
        let whole = statistics(context, table, &|| Ok(snapshot.clone()))?;
        let increment = if table.is_delta() {
            let version = u64::try_from(built.high_watermark - 1).unwrap_or(u64::MAX);
            snapshot.since_version(&*context.engine().storage.delta_view(table)?, version, &whole)
        } else {
            let is_explained = !context.catalog().is_shared() || snapshot.shows_each_write_since(built);
            snapshot.since(built, &whole).filter(|_| is_explained)
        };
        let Some(increment) = increment else {
            return Ok(Err(NOT_INSERTS));
        };
        digests.push(increment.old_partitions);
        if let Some(new) = increment.new {
            let [old, new] = [increment.old, new].map(|snapshot| {
                let part =
                    Arc::new(Table { id: FIRST_PART_ID + snapshots.len() as u64, ..Table::clone(table) });
                snapshots.push((part.id, snapshot));
                part
            });
            changed.insert(table.id, Parts { old, new });
        }
    }
    if freshness::combine(digests) != *partitions {
        return Ok(Err(NOT_INSERTS));
    }
    if changed.is_empty() {
        return Ok(Ok(None));
    }
    let can_merge = view.transactional() == Some(Transactional::Full);
    let Some((query, maintenance)) =
        compiled.definition.increment(&changed, (view, can_merge), &context.environment)?
    else {
        return Ok(Err("a table that an outer join pads has new rows"));
    };
    if maintenance != Maintenance::Append {
        if has_lost_values(context, view)? {
            return Ok(Err("its partitions do not tell NULL from the empty string"));
        }
        binder.add(view.clone());
    }
    snapshots.into_iter().for_each(|(id, snapshot)| binder.add_snapshot(id, Arc::new(snapshot)));
    Ok(Ok(Some((query, maintenance))))
}
