//! Runs a write to a Delta table, and commits it to the table's log.
//!
//! A statement that read the table commits only if no other has changed those rows since. If one has, it is
//! bound and run again, so its effect is that of running after the other.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow_array::{Array, BooleanArray};
use arrow_select::filter::FilterBuilder;
use llap_binder::Effect;
use llap_catalog::Catalog;
use llap_core::array::{self, AsLayout, Rows};
use llap_core::{Code, Error, Result, Table, Value};
use llap_delta::{Actions, Change, Draft, State};
use llap_exec::Profile;
use llap_formats::ForEach;
use llap_plan::{ColumnId, Query};
use llap_storage::WriteOptions;
use llap_storage::delta::{View, Written};
use llap_store::{Location, cancellable};

use super::{Destination, Target, Write, buffer_bytes, effects};
use crate::Outcome;
use crate::context::Context;
use crate::query::{Binder, Sources, bind_and_open};
use crate::settings::keys;
use crate::statement::Client;
use crate::statements::definition::already_exists;
use crate::statements::{create_table, delta, statistics};

pub fn is_among(writes: &[Write]) -> bool {
    writes.iter().any(|write| write.destination.table.is_delta())
}

/// `first` is what `bind` gave when the statement was prepared.
pub fn run_until_committed(
    context: &Context,
    first: (Vec<Write>, Sources),
    bind: &dyn Fn(&Binder) -> Result<Vec<Write>>,
    client: &Client,
) -> Result<Outcome> {
    let (storage, table) = (&context.engine().storage, first.0[0].destination.table.clone());
    let is_read = first.1.0.contains_key(&table.id);
    let shared = storage.last_delta_view(table.id).filter(|_| is_read).map(|view| view.shared.clone());
    let _turn = shared.as_ref().map(|shared| delta::take_turn(shared, client.cancellation)).transpose()?;
    // Its snapshot is from before its turn, and a view does not outlast a long wait for admission.
    let mut first = Some(first).filter(|_| !is_read && storage.delta_view(&table).is_ok());
    delta::retrying(context, client, || {
        let bind_again = || cancellable(client.cancellation, || bind_and_open(context, bind));
        let (writes, sources) = first.take().map_or_else(bind_again, Ok)?;
        super::run(context, writes, sources, client, &|| Ok(()))
    })
}

pub fn run(context: &Context, mut writes: Vec<Write>, sources: Sources, client: &Client) -> Result<Outcome> {
    let (Some(Write { query, destination }), true) = (writes.pop(), writes.is_empty()) else {
        return Err(delta::refusal(
            "A multi-insert",
            "Its log commits alone, so give it a statement of its own",
        ));
    };
    let Destination { target, table, .. } = &destination;
    let is_new = matches!(target, Target::NewTable { .. });
    let view = (!is_new).then(|| context.engine().storage.delta_view(table)).transpose()?;
    let mut change = delta::change(context, operation(target));
    change.application = application(context)?;
    change.reads_rows = sources.0.contains_key(&table.id);
    let state = match &view {
        Some(view) if change.application.as_ref().is_some_and(|it| view.state.has_applied(it)) => {
            (client.log)("This version of the application has already been committed");
            return Ok(Outcome { modified_rows: Some(0), ..Outcome::default() });
        }
        Some(view) => state_for(view, &destination)?,
        None => delta::draft_of(table, &[])?.finish(&Location::parse(&table.storage.location)?)?,
    };
    change.define(view.as_ref().map(|view| &*view.state), &state);
    let (mut written, modified_rows, profile) =
        stage(context, (&destination, state), query, sources, client)?;
    let Actions { added, removed, changes, .. } = std::mem::take(&mut written.actions);
    (change.actions.added, change.actions.removed, change.actions.changes) = (added, removed, changes);
    change.metrics = vec![
        ("numFiles", change.actions.added.len() as u64),
        ("numOutputRows", written.rows),
        ("numOutputBytes", written.bytes),
        ("numModifiedRows", modified_rows),
    ];
    let is_committed =
        delta::publish(context, view.as_ref().map(|it| &*it.shared), &written, || match &view {
            Some(view) => commit(context, (&destination, view), change, &written, client),
            None => create(context, &destination, change, &written),
        })?;
    let modified_rows = Some(if is_committed { modified_rows } else { 0 });
    Ok(Outcome { modified_rows, scan: profile.scan_counters(), ..Outcome::default() })
}

fn operation(target: &Target) -> &'static str {
    match target {
        Target::NewTable { .. } => "CREATE TABLE AS SELECT",
        Target::Rows { verb: "Update", .. } => "UPDATE",
        Target::Rows { verb: "Delete from", .. } => "DELETE",
        Target::Rows { .. } => "MERGE",
        Target::Table { .. } | Target::Directory => "WRITE",
    }
}

fn application(context: &Context) -> Result<Option<(String, i64)>> {
    let [id, version] = [keys::DELTA_APPLICATION, keys::DELTA_APPLICATION_VERSION];
    match (context.settings.text(id), context.settings.text(version)) {
        ("", "") => Ok(None),
        (name, number)
            if !name.is_empty()
                && let Ok(number) = number.parse() =>
        {
            Ok(Some((name.to_owned(), number)))
        }
        _ => {
            let message = format!("Set both {} and {}, the second to a whole number", id.key, version.key);
            Err(Error::new(Code::InvalidSetting, message))
        }
    }
}

/// The state whose columns the rows have. An insert may bring new ones.
fn state_for(
    View { state, .. }: &View,
    Destination { target, table, .. }: &Destination,
) -> Result<Arc<State>> {
    if target.adds_rows() { state.check_takes_values() } else { state.check_writable() }?;
    if !matches!(target, Target::Table { is_overwrite: false, .. }) {
        state.check_may_remove_rows()?;
    }
    let new_columns = &table.columns[state.columns.data.len()..];
    if new_columns.is_empty() {
        return Ok(state.clone());
    }
    let mut draft = Draft::of(state);
    new_columns.iter().try_for_each(|column| draft.add_column(column))?;
    draft.finish(&state.root)
}

/// Also gives the number of rows that the statement inserts, updates or deletes.
fn stage(
    context: &Context,
    (destination, state): (&Destination, Arc<State>),
    query: Query,
    sources: Sources,
    client: &Client,
) -> Result<(Written, u64, Profile)> {
    let (Destination { target, table, static_values, .. }, settings) = (destination, &context.settings);
    let removes_rows = matches!(target, Target::Rows { .. });
    let conditions = if target.adds_rows() { delta::bind_conditions(context, &state)? } else { Vec::new() };
    let limits = [keys::MAX_DYNAMIC_PARTITIONS, keys::MAX_DYNAMIC_PARTITIONS_PER_NODE];
    let limits = limits.into_iter().filter(|_| !removes_rows).filter_map(|limit| settings.number(limit));
    let options = WriteOptions {
        max_dynamic_partitions: limits.min().unwrap_or(usize::MAX),
        memory_bytes: buffer_bytes(context.engine().memory()),
        gathers_statistics: settings.flag(keys::GATHER_STATISTICS),
        ..WriteOptions::default()
    };
    let writer = context.engine().storage.delta_writer(table, state, options, removes_rows)?;
    context.environment.surrogate_keys.begin_write(None);

    let query = cancellable(client.cancellation, || sources.optimize(context, query))?;
    let mut execution = sources.query_context(context, client);
    let query = sources.distribute(context, query, &mut execution)?;
    let query = context.activity.follow(query, &mut execution);
    let for_each: &ForEach =
        &|tasks, work| execution.scheduler.for_each(tasks, &execution.cancellation, work);
    let (memory, modified_rows) = (execution.memory.reserve("a write"), AtomicU64::new(0));
    let keys = delta::typed_spec(table, static_values.iter().map(Some));
    let add = |mut rows: Rows, is_update| {
        let keys = keys.iter().flatten().zip(&table.partition_columns);
        let keys =
            keys.map(|(key, it)| array::from_values(&it.data_type, std::iter::repeat_n(key, rows.len)));
        rows.columns.splice(table.columns.len()..table.columns.len(), keys.collect::<Vec<_>>());
        for (name, condition) in &conditions {
            let column = |id: ColumnId| rows.columns[id.0 as usize].clone();
            // Unlike in Hive, NULL does not pass.
            if llap_functions::evaluate(condition, &column, rows.len, &context.environment)?
                .bools()
                .true_count()
                < rows.len
            {
                return Err(Error::new(
                    Code::Execution,
                    format!("Either CHECK or NOT NULL constraint violated: {name}"),
                ));
            }
        }
        writer.add(rows, is_update, for_each)
    };
    let consume = |rows: Rows| {
        let count = modified_rows.fetch_add(rows.len as u64, Ordering::Relaxed) as usize + rows.len;
        memory.set(writer.budget_bytes().min(count * table.columns.len() * size_of::<u128>()));
        if !removes_rows {
            return add(rows, false);
        }
        effects::check_unambiguous(table, &rows)?;
        for effect in [Effect::Insert, Effect::Update, Effect::Delete] {
            let Some(mut rows) = with_effect(&rows, effect)? else { continue };
            let row_ids = rows.columns.pop().expect("a change has ROW__ID");
            if effect != Effect::Insert {
                writer.remove(&*row_ids, effect == Effect::Update);
            }
            if effect != Effect::Delete {
                add(rows, effect == Effect::Update)?;
            }
        }
        Ok(())
    };
    let profile = match destination.is_ordered {
        true => llap_exec::execute(&query, &execution, &mut |rows| consume(rows))?,
        false => llap_exec::execute_unordered(&query, &execution, &consume)?,
    };
    if removes_rows && modified_rows.load(Ordering::Relaxed) > 0 {
        memory.set(writer.budget_bytes().min(writer.rewritten_bytes()));
    }
    let written = writer.finish(for_each)?;
    llap_exec::count(llap_exec::Work::BytesWritten, written.bytes);
    llap_exec::count(llap_exec::Work::FilesWritten, written.actions.added.len() as u64);
    llap_workload::enforce_triggers();
    Ok((written, modified_rows.into_inner(), profile))
}

/// Those rows of a change that have this effect, without the column that says so.
fn with_effect(rows: &Rows, effect: Effect) -> Result<Option<Rows>> {
    let (effects, values) = rows.columns.split_last().expect("a change has an effect");
    let is_wanted: Vec<_> = effects.longs().values().iter().map(|own| *own == effect as i64).collect();
    let filter = FilterBuilder::new(&BooleanArray::from(is_wanted)).optimize().build();
    let columns =
        values.iter().map(|column| filter.filter(column as &dyn Array)).collect::<Result<_, _>>()?;
    Ok((filter.count() > 0).then(|| Rows { columns, len: filter.count() }))
}

fn commit(
    context: &Context,
    (destination, view): (&Destination, &Arc<View>),
    mut change: Change,
    written: &Written,
    client: &Client,
) -> Result<bool> {
    let (storage, mut view) = (&context.engine().storage, view.clone());
    let Destination { target, table, static_values, .. } = destination;
    if context.catalog().stored_table(&table.name)?.is_none_or(|now| now.id != table.id) {
        written.withdraw(context.stores());
        return Err(super::publish::changed_meanwhile(table));
    }
    let is_overwrite = matches!(target, Target::Table { is_overwrite: true, .. });
    if is_overwrite {
        // Rows that do not follow from the table's can replace whatever it has by now.
        let now = storage.delta_present(&view.stored)?;
        let is_alike = now.state.metadata == view.state.metadata && now.state.protocol == view.state.protocol;
        if !change.reads_rows && is_alike {
            view = now;
        }
        let (keys, is_static) =
            (static_values.iter().map(Some), static_values.len() == table.partition_columns.len());
        let filled: BTreeSet<&Vec<Value>> = written.partitions.iter().collect();
        let partitions = delta::files_in(&view, &delta::typed_spec(table, keys))?.into_iter();
        let replaced = partitions.filter(|(values, _)| is_static || filled.contains(values));
        change.actions.removed =
            replaced.flat_map(|(_, files)| files).map(|file| file.removal(true)).collect();
        change.reads_rows = true;
    }
    if matches!(target, Target::Table { .. }) {
        change.parameters = vec![("mode", if is_overwrite { "Overwrite" } else { "Append" }.to_owned())];
    }
    let Actions { added, removed, metadata, .. } = &change.actions;
    if added.is_empty() && removed.is_empty() && metadata.is_none() && change.application.is_none() {
        return Ok(true);
    }
    let keeps_any =
        removed.len() < view.state.files.len() || added.iter().any(|it| it.deletion_vector.is_some());
    let is_committed = view.shared.log.commit(&view.state, change, client.cancellation)?;
    if is_committed {
        note_statistics(context, table, written, keeps_any);
    }
    Ok(is_committed)
}

/// The log is made first. If the catalog then fails, the table is whole, and only lacks a name.
fn create(context: &Context, destination: &Destination, change: Change, written: &Written) -> Result<bool> {
    let Destination { target: Target::NewTable { details, if_not_exists }, table, .. } = destination else {
        return Err(Error::internal("Expected a new table"));
    };
    let (log, mut is_logged) = (context.engine().storage.delta_log(table)?, false);
    let registered = context.edit(|edit| {
        match context.engine().catalog().table(&table.name)? {
            Some(old) if context.replaces(&old) => {
                crate::statements::drop::drop_tables(context, &[old], edit)?
            }
            Some(_) if *if_not_exists => return Ok(()),
            Some(_) => return Err(already_exists(&table.name)),
            None => {}
        }
        delta::register(context, table, details.clone(), edit)?;
        create_table::check_has_no_log(context, table)?;
        is_logged = true;
        log.create(change)
    });
    if registered.is_err() && !is_logged {
        written.withdraw(context.stores());
    }
    registered?;
    if is_logged {
        note_statistics(context, table, written, false);
    }
    Ok(is_logged)
}

/// They are only estimates, so a statement that has committed does not fail for them.
fn note_statistics(context: &Context, table: &Table, written: &Written, keeps_rows: bool) {
    let note = || {
        let Some(now) = context.catalog().table(&table.name)?.filter(|now| now.id == table.id) else {
            return Ok(());
        };
        let stored = context.catalog().statistics(table.id)?;
        if stored.is_none() && (keeps_rows || written.statistics.is_none()) {
            return Ok(());
        }
        let view = context.engine().storage.delta_view(&now)?;
        let kept_rows = view.rows().unwrap_or(0).saturating_sub(written.rows);
        let stored_rows = stored.map_or(0, |stored| stored.table.rows).max(1);
        let kept_share = if keeps_rows { kept_rows as f64 / stored_rows as f64 } else { 0.0 };
        let partitions = context.partitions(&now)?.into_iter().map(|it| it.values).collect();
        let collected = written.statistics.clone().filter(|_| now.columns == table.columns);
        context.edit(|edit| {
            edit.changes.push(statistics::after_write(context, &now, collected, kept_share, 0, &partitions)?);
            Ok(())
        })
    };
    if let Err(error) = note() {
        log::warn!("The statistics of {} are out of date: {error}", table.name);
    }
}
