//! Whether a materialized view holds what its query would give in a statement's snapshot.
//!
//! It does if its sources have the same committed writes and the same partitions as at its build, if its
//! query still means the same, and if the rows of that build are the ones that the snapshot sees.
//! Compactions change none of these.

use std::sync::Arc;

use llap_core::materialized::{Build, Builder};
use llap_core::transaction::ValidIds;
use llap_core::{Code, Error, Result, Table, delta};
use llap_storage::mix;

use super::{Compiled, Reading, Reason};
use crate::context::Context;
use crate::settings::parse_duration;
use crate::temporary::is_temporary;

/// The property by which an owner allows queries to read a view for some time after its build, fresh or not.
pub const WINDOW: &str = "rewriting.time.window";

/// Whether each change to its rows gets a number.
pub fn is_versioned(table: &Table) -> bool {
    table.transactional().is_some() || delta_version(table).is_some()
}

fn delta_version(table: &Table) -> Option<i64> {
    let is_present =
        || table.is_delta() && !is_temporary(table.id) && !llap_storage::delta::is_past(table.id);
    let snapshot = table.properties.get(delta::SNAPSHOT).filter(|_| is_present())?;
    snapshot.rsplit_once('@')?.1.parse().ok()
}

/// Those that the statement sees. A Delta table's versions count as writes, from 1.
pub fn writes(context: &Context, table: &Table) -> Result<Option<ValidIds>> {
    match delta_version(table) {
        Some(version) => Ok(Some(ValidIds::up_to(version + 1))),
        None => Ok(context.transaction().visibility(table)?.map(|visibility| visibility.writes)),
    }
}

pub fn build_of(view: &Table) -> Option<&Build> {
    let view = view.materialized()?;
    view.build.as_ref().filter(|build| build.is_complete && build.writes.len() == view.sources.len())
}

/// Reads a window in milliseconds. As in Hive, a bare number is in minutes, and a negative one has no end.
pub fn parse_window(text: &str) -> Result<i64> {
    let text = text.trim();
    let unit = if text.ends_with(|letter: char| letter.is_ascii_digit()) { "min" } else { "" };
    let time = parse_duration(&format!("{text}{unit}")).ok_or_else(|| {
        Error::new(
            Code::InvalidSetting,
            format!("Invalid value '{text}' for {WINDOW}: expected a time such as 10min"),
        )
    })?;
    Ok(if text.starts_with('-') { i64::MAX } else { time.as_millis() as i64 })
}

/// Zero if it has none.
pub fn window(view: &Table) -> i64 {
    view.properties.get(WINDOW).and_then(|text| parse_window(text).ok()).unwrap_or(0)
}

pub fn is_in_window(context: &Context, view: &Table) -> bool {
    let window = window(view);
    window > 0 && build_of(view).is_some_and(|build| now(context).saturating_sub(build.at) <= window)
}

fn now(context: &Context) -> i64 {
    (context.environment.now / 1_000_000) as i64
}

/// Whether the query that was built is this one.
pub fn check_meaning(context: &Context, view: &Table, compiled: &Compiled) -> Result<(), Reason> {
    let sources = view.materialized().iter().flat_map(|view| &view.sources).collect::<Vec<_>>();
    match build_of(view).ok_or(Reason::Unbuilt)?.builder {
        _ if !compiled.is_repeatable => Err(Reason::Unrepeatable),
        _ if !compiled.tables.iter().map(|table| &table.name).eq(sources) => Err(Reason::Redefined),
        Builder::Own { meaning, .. } if meaning == compiled.meaning => Ok(()),
        Builder::Own { .. } => Err(Reason::Redefined),
        // Hive takes a write id for a change to a table, and none for one to a view. It is taken to have
        // the daemon's time zone, as it is for the files that it writes.
        Builder::Hive { .. } => {
            let is_plain = compiled.views.is_empty() && compiled.tables.iter().all(|it| !it.is_delta());
            (is_plain && compiled.reading == Reading::of(&context.engine().settings))
                .then_some(())
                .ok_or(Reason::Unprovable)
        }
    }
}

/// Whether no partition of a source has come or gone with rows since the build.
pub fn has_partitions(context: &Context, view: &Table, compiled: &Compiled) -> Result<bool> {
    match build_of(view).map(|build| &build.builder) {
        Some(Builder::Own { partitions, .. }) => Ok(*partitions == partition_digest(context, compiled)?),
        builder => Ok(builder.is_some()),
    }
}

fn partition_digest(context: &Context, compiled: &Compiled) -> Result<u64> {
    let digests = compiled.tables.iter().map(|table| Ok(context.snapshot(table)?.partition_digest()));
    Ok(combine(digests.collect::<Result<Vec<_>>>()?))
}

/// One digest of those of each source's partitions.
pub fn combine(digests: impl IntoIterator<Item = u64>) -> u64 {
    digests.into_iter().fold(0, |all, digest| mix(all ^ digest))
}

/// Whether the statement sees the rows of the view's last build, and no later ones.
pub fn has_own_rows(context: &Context, view: &Table) -> Result<bool> {
    let (Some(build), own) = (build_of(view), context.transaction().visibility(view)?) else {
        return Ok(false);
    };
    Ok(match (&build.builder, own) {
        (_, None) => true,
        (Builder::Own { write_id, .. }, Some(own)) => {
            own.writes.is_valid(*write_id) && !own.writes.any_valid(write_id + 1..=i64::MAX)
        }
        (Builder::Hive { transaction }, Some(own)) => own.transactions.is_valid(*transaction),
    })
}

/// The whole proof, whatever the view's window.
pub fn is_fresh(context: &Context, view: &Arc<Table>, compiled: &Compiled) -> Result<bool> {
    let Some(build) = build_of(view).filter(|_| check_meaning(context, view, compiled).is_ok()) else {
        return Ok(false);
    };
    for (table, built) in compiled.tables.iter().zip(&build.writes) {
        if !writes(context, table)?.is_some_and(|now| now.agrees_with(built)) {
            return Ok(false);
        }
    }
    Ok(has_partitions(context, view, compiled)? && has_own_rows(context, view)?)
}

/// What a view is to remember of the statement's snapshot. `None` if that would prove nothing.
pub fn new_build(context: &Context, compiled: &Compiled) -> Result<Option<Build>> {
    let writes = compiled.tables.iter().map(|table| writes(context, table)).collect::<Result<Option<_>>>()?;
    let Some(writes) = writes else { return Ok(None) };
    let builder = Builder::Own {
        write_id: 0,
        meaning: compiled.meaning,
        partitions: partition_digest(context, compiled)?,
    };
    Ok(Some(Build { at: now(context), writes, is_complete: false, builder }))
}
