//! Writes the rows of a materialized view, and records the build that they stand for.
//!
//! On the embedded catalog, a plain view's files and its build change in one commit. Elsewhere they cannot,
//! so the build is recorded as incomplete before any row changes, and completed once all have. After a
//! crash between the two, no query uses the view and its next rebuild is a full one.

use std::collections::BTreeSet;
use std::sync::Arc;

use llap_binder::Effect;
use llap_catalog::{Catalog, Change};
use llap_core::materialized::{Build, Builder};
use llap_core::{DataType, Result, Table, TableKind, TableName, Value, VirtualColumn};
use llap_plan::{Column, Expr, Node, Op, Query, Sort, SortKey, build};

pub use super::publish::changed_meanwhile;
use super::stage::{Output, partitions_of};
use super::{Destination, Target, Write, new_column, on_top, publish, stage_query, transactional};
use crate::Outcome;
use crate::context::Context;
use crate::engine::Edit;
use crate::query::Sources;
use crate::statement::Client;
use crate::statements::definition::column_index;
use crate::statements::materialized::changed;
use crate::views::freshness;

/// Each holds a JSON list of columns, as in Hive.
pub const DISTRIBUTE_COLUMNS: &str = "materializedview.distribute.columns";
pub const SORT_COLUMNS: &str = "materializedview.sort.columns";

impl Write {
    /// `query` gives the view's columns. For `Target::Rows`, the members of each row's `ROW__ID` follow.
    pub fn of_view(context: &Context, target: Target, view: Arc<Table>, mut query: Query) -> Result<Self> {
        let environment = &context.environment;
        let mut given = std::mem::take(&mut query.output).into_iter().map(|column| column.expr());
        let mut values = Vec::new();
        for (column, value) in view.all_columns().zip(&mut given) {
            values.push((column.name.as_str(), llap_functions::cast(value, &column.data_type, environment)?));
        }
        let members: Vec<_> = given.collect();
        if let Some(first) = members.first() {
            let [insert, update] = [Effect::Insert, Effect::Update].map(|it| build::bigint(it as i64));
            let effect =
                Expr::new(Op::Case, vec![build::is_null(first.clone()), insert, update], DataType::BigInt);
            let names = VirtualColumn::ROW_ID
                .map(|it| Expr::literal(Value::text(&it.definition().name), DataType::String));
            let members = names.into_iter().zip(members).flat_map(<[Expr; 2]>::from).collect();
            values.push((llap_binder::ROW_ID, llap_functions::call("named_struct", members, environment)?));
            values.push(("effect", effect));
        }
        let mut projection = Vec::new();
        for (name, value) in values {
            let column = new_column(&mut query, name, &value.data_type);
            projection.push((column.id, value));
            query.output.push(column);
        }
        let keys = sort_keys(&view, &query.output)?;
        let (mut query, is_ordered) = (on_top(query, Node::Project(projection)), !keys.is_empty());
        if is_ordered {
            query = on_top(query, Node::Sort(Sort { keys, limit: None }));
        }
        let mut write = Self::of_typed(context, target, view, Vec::new(), query)?;
        write.destination.is_ordered |= is_ordered;
        Ok(write)
    }
}

impl Destination {
    pub fn table(&self) -> &Arc<Table> {
        &self.table
    }
}

/// Rows that Hive would distribute to one file lie together, and in their order.
fn sort_keys(view: &Table, columns: &[Column]) -> Result<Vec<SortKey>> {
    let lists = [DISTRIBUTE_COLUMNS, SORT_COLUMNS].into_iter().filter_map(|key| view.properties.get(key));
    let names = lists.flat_map(|list| serde_json::from_str::<Vec<String>>(list).unwrap_or_default());
    let key = |name: String| {
        Ok(SortKey { expr: columns[column_index(view, &name)?].expr(), descending: false, nulls_first: true })
    };
    names.map(key).collect()
}

pub fn with_sources(view: &Table, sources: Vec<TableName>) -> Arc<Table> {
    let mut view = view.clone();
    if let TableKind::MaterializedView(materialized) = &mut view.kind {
        Arc::make_mut(materialized).sources = sources;
    }
    Arc::new(view)
}

/// The statement holds the view's lock, unless it creates a plain view.
pub fn run(
    context: &Context,
    Write { query, destination }: Write,
    sources: Sources,
    mut build: Option<Build>,
    client: &Client,
) -> Result<Outcome> {
    let view = destination.table.clone();
    let (output, profile) = stage_query(context, &sources, (&destination, 0), query, client)?;
    let outcome = Outcome {
        modified_rows: Some(output.modified_rows),
        scan: profile.scan_counters(),
        ..Outcome::default()
    };
    let mut outputs = empty_other_partitions(context, &sources, (&destination, &output), client)?;
    // Lets the commit remove at once the files that it replaces.
    drop(sources);
    if let Some(Build { builder: Builder::Own { write_id, .. }, .. }) = &mut build {
        *write_id = view.transactional().map_or(Ok(0), |_| context.transaction().write_id(&view))?;
    }

    let (is_journaled, is_new) =
        (destination.is_journaled(), matches!(destination.target, Target::NewTable { .. }));
    let is_atomic = is_journaled && !context.catalog().is_shared();
    let first = build.clone().map(|build| Build { is_complete: is_atomic, ..build });
    outputs.push((destination, output));
    if is_new && view.transactional().is_some() {
        transactional::commit(context, &[], client.cancellation)?;
    }
    context.edit(|edit| {
        client.cancellation.check()?;
        if is_journaled {
            publish::publish(context, &outputs, edit)?;
        }
        if is_new {
            add_to_creation(context, first.clone(), edit)
        } else {
            record(context, &view, first.clone(), edit)
        }
    })?;
    if !is_journaled {
        transactional::commit(context, &outputs, client.cancellation)?;
    }
    if let Some(build) = build.filter(|_| !is_atomic) {
        context.edit(|edit| complete(context, &view, build, edit))?;
    }
    context.transaction().commit(&[], || Ok(())).map(|()| outcome)
}

/// Records a build that gives the rows which the view has already.
pub fn keep_rows(context: &Context, view: &Table, mut build: Build) -> Result<()> {
    if let (Builder::Own { write_id, .. }, Some(Builder::Own { write_id: old, .. })) =
        (&mut build.builder, freshness::build_of(view).map(|old| &old.builder))
    {
        *write_id = *old;
    }
    context.edit(|edit| record(context, view, Some(Build { is_complete: true, ..build }), edit))?;
    context.transaction().commit(&[], || Ok(()))
}

/// An overwrite replaces only the partitions that it has rows for.
fn empty_other_partitions(
    context: &Context,
    sources: &Sources,
    (destination, output): (&Destination, &Output),
    client: &Client,
) -> Result<Vec<(Destination, Output)>> {
    let (Target::Table { details, is_overwrite: true }, table) = (&destination.target, &destination.table)
    else {
        return Ok(Vec::new());
    };
    let (written, mut outputs): (BTreeSet<_>, _) = (partitions_of(&output.added), Vec::new());
    for partition in
        context.catalog().partitions(table.id)?.into_iter().filter(|it| !written.contains(&it.values))
    {
        let mut query = Query {
            root: build::one_row(),
            output: Vec::new(),
            shared: Vec::new(),
            column_names: Vec::new(),
        };
        query.output =
            table.columns.iter().map(|it| new_column(&mut query, &it.name, &it.data_type)).collect();
        query.root = build::empty(query.output.clone());
        let target = Target::Table { details: details.clone(), is_overwrite: true };
        let Write { query, destination } =
            Write::of_typed(context, target, table.clone(), partition.values, query)?;
        let (output, _) = stage_query(context, sources, (&destination, 0), query, client)?;
        outputs.push((destination, output));
    }
    Ok(outputs)
}

/// Gives the view that `edit` creates, if it creates one, its build. A plain source has no lock to keep it.
fn add_to_creation(context: &Context, build: Option<Build>, edit: &mut Edit) -> Result<()> {
    for change in &mut edit.changes {
        if let Change::CreateTable(Table { kind: TableKind::MaterializedView(view), .. }, _) = change {
            for source in &view.sources {
                context
                    .engine()
                    .catalog()
                    .table(source)?
                    .ok_or_else(|| llap_catalog::table_not_found(source))?;
            }
            Arc::make_mut(view).build.clone_from(&build);
        }
    }
    Ok(())
}

fn current(context: &Context, view: &Table) -> Result<Option<Arc<Table>>> {
    Ok(context.engine().catalog().table(&view.name)?.filter(|now| now.id == view.id))
}

/// `view` has the build that the statement began from.
fn record(context: &Context, view: &Table, build: Option<Build>, edit: &mut Edit) -> Result<()> {
    let began_from = view.materialized().cloned().unwrap_or_default();
    // The rebuild before this one may still have been completing its build. This one is then a full one.
    let is_full = began_from.build.as_ref().is_none_or(|build| !build.is_complete);
    let is_same =
        |now: &Arc<Table>| now.materialized().is_some_and(|now| is_full || now.build == began_from.build);
    let now = current(context, view)?.filter(is_same).ok_or_else(|| changed_meanwhile(view))?;
    edit.changes.push(changed(&now, |view| (view.sources, view.build) = (began_from.sources, build)));
    Ok(())
}

/// A transactional view's lock has ended with its commit, so another statement may have come between.
fn complete(context: &Context, view: &Table, build: Build, edit: &mut Edit) -> Result<()> {
    let is_ours = |now: &Arc<Table>| now.materialized().is_some_and(|now| now.build.as_ref() == Some(&build));
    if let Some(now) = current(context, view)?.filter(is_ours) {
        edit.changes.push(changed(&now, |view| view.build = Some(Build { is_complete: true, ..build })));
    }
    Ok(())
}
