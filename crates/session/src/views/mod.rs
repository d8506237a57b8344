//! Materialized views as queries see them: which ones a statement may read in place of their sources.
//!
//! # Invariants
//!
//! - A statement without transactional or Delta tables does nothing here. Any other asks the catalog for
//!   its cached list of views, and about a single view only once that fits the query.
//! - A view is judged by the statement's own snapshot, inside the `Engine::read` that takes it.
//! - A view that cannot be judged or opened is passed over. It never fails a query.

mod compiled;
pub mod freshness;
mod registry;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use llap_core::transaction::ValidIds;
use llap_core::{Result, Table, TableName, TableStatistics};
use llap_optimizer::views::{self, Definition, Verdict};
use llap_plan::Query;
use llap_storage::DEFAULT_PARTITION;
use llap_vector::TableSource;

pub use self::compiled::{Compiled, MEANING_SETTINGS, Reading, changes_reading};
use self::registry::Entry;
pub use self::registry::Registry;
use crate::access::Grantee;
use crate::context::Context;
use crate::query::{Binder, statistics};
use crate::settings::keys;

/// Why a view of one of a query's tables was read, or was not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Fitted(Verdict),
    SwitchedOff,
    Disabled,
    Unbuilt,
    Stale,
    Redefined,
    Unprovable,
    Unrepeatable,
    Unsupported,
    Lossy,
    Hidden,
    Unreadable,
}

/// Makes `query` read views where they are cheaper, and adds those to the binder's tables.
pub fn rewrite(binder: &Binder, query: &mut Query) -> Result<Vec<(Arc<Table>, Reason)>> {
    let context = binder.context;
    let tables = binder.tables_where(freshness::is_versioned);
    if tables.is_empty() {
        return Ok(Vec::new());
    }
    let entries = context.engine().views.of_sources(context.engine(), &tables);
    let is_on = [keys::VIEW_REWRITING, keys::COST_BASED].iter().all(|it| context.settings.flag(it));
    if entries.is_empty() || !is_on {
        return Ok(entries.iter().map(|entry| (entry.view.clone(), Reason::SwitchedOff)).collect());
    }
    context.transaction().read(tables.iter().map(|table| &**table))?;
    let mut writes = BTreeMap::new();
    for table in &tables {
        writes.extend(freshness::writes(context, table)?.map(|ids| (&table.name, ids)));
    }
    let judge = Judge { binder, tables: &tables, writes, reading: Reading::of(&context.settings) };

    let (mut reasons, mut candidates) = (Vec::new(), Vec::new());
    for entry in &entries {
        match judge.admit(entry) {
            Ok(compiled) => {
                candidates.push(Candidate { judge: &judge, entry, compiled, opened: OnceCell::new() })
            }
            Err(reason) => reasons.push((entry.view.clone(), reason)),
        }
    }
    if candidates.is_empty() {
        return Ok(reasons);
    }
    let offered: Vec<_> = candidates.iter().map(|it| it as &dyn views::Candidate).collect();
    let verdicts = views::rewrite(query, &offered, &judge, &context.environment)?;
    for (candidate, verdict) in candidates.into_iter().zip(verdicts) {
        let opened = candidate.opened.into_inner();
        if let (Some(Ok(view)), Verdict::Used) = (&opened, verdict) {
            binder.add(view.clone());
            context.grantee.iter().for_each(|grantee| grantee.note_view(view));
        }
        reasons.push((
            candidate.entry.view.clone(),
            opened.and_then(Result::err).unwrap_or(Reason::Fitted(verdict)),
        ));
    }
    Ok(reasons)
}

/// The lines of `EXPLAIN`, for the views that the user may know of.
pub fn explain(context: &Context, mut reasons: Vec<(Arc<Table>, Reason)>) -> Result<Vec<String>> {
    reasons.sort_by(|a, b| a.0.name.cmp(&b.0.name));
    let is_seen =
        |(view, _): &(Arc<Table>, _)| context.limited_user().map_or(Ok(true), |user| user.sees(view));
    let line =
        |(view, reason): (Arc<Table>, Reason)| format!("Materialized view {} {}", view.name, reason.text());
    Ok(crate::access::keep(reasons, is_seen)?.into_iter().map(line).collect())
}

impl Reason {
    /// None of them names a table or a column, which the user might not be allowed to know of.
    fn text(self) -> String {
        let cause = match self {
            Self::Fitted(Verdict::Used) => return "is used".to_owned(),
            Self::Fitted(Verdict::OtherTables) => "the query does not join the same tables in the same way",
            Self::Fitted(Verdict::OtherText) => "it can only stand for the very same query",
            Self::Fitted(Verdict::LacksRows) => "it lacks rows that the query needs",
            Self::Fitted(Verdict::LacksColumns) => "it lacks a column that the query needs",
            Self::Fitted(Verdict::LacksAggregates) => "its aggregates do not give those of the query",
            Self::Fitted(Verdict::Outranked) => "smaller views of the same tables fit",
            Self::Fitted(Verdict::Costlier) => "another plan costs less",
            Self::Fitted(Verdict::Closed) | Self::Unreadable => "it cannot be read",
            Self::SwitchedOff => "hive.materializedview.rewriting or hive.cbo.enable is false",
            Self::Disabled => "its rewriting is disabled",
            Self::Unbuilt => "it has to be rebuilt",
            Self::Stale => "it is stale",
            Self::Redefined => "it was built under other definitions or settings, such as another time zone",
            Self::Unprovable => "Hive built it, and nothing proves that it is fresh",
            Self::Unrepeatable => "its query may give other rows each time",
            Self::Unsupported => {
                "its query has a LIMIT, or an order or a WITH clause that no other can share"
            }
            Self::Lossy => "its format or its partitions do not keep every value as it is",
            Self::Hidden => "you may not read all of it",
        };
        format!("is not used: {cause}")
    }
}

/// What one statement knows of its sources.
struct Judge<'a> {
    binder: &'a Binder<'a>,
    tables: &'a [Arc<Table>],
    writes: BTreeMap<&'a TableName, ValidIds>,
    reading: Reading,
}

impl Judge<'_> {
    /// All that can be judged from memory.
    fn admit(&self, entry: &Entry) -> Result<Arc<Compiled>, Reason> {
        self.check_writes(&entry.view)?;
        // Views that it reads are looked up only if it fits.
        let is_current = |table: &Table| {
            let own = self.tables.iter().find(|own| own.name == table.name);
            own.is_none_or(|own| (own.id, own.version) == (table.id, table.version))
        };
        let compiled = entry.compiled(&self.binder.context.session, &self.reading, self.tables, &is_current);
        let compiled = compiled.map_err(|_| Reason::Redefined)?;
        freshness::check_meaning(self.binder.context, &entry.view, &compiled)?;
        match () {
            () if !compiled.definition.can_answer() => Err(Reason::Unsupported),
            () if !compiled.has_faithful_column => Err(Reason::Lossy),
            () => Ok(compiled),
        }
    }

    fn check_writes(&self, view: &Table) -> Result<(), Reason> {
        let materialized = view.materialized().filter(|it| it.is_rewrite_enabled).ok_or(Reason::Disabled)?;
        if !materialized.sources.iter().all(|source| self.writes.contains_key(source)) {
            return Err(Reason::Fitted(Verdict::OtherTables));
        }
        let build = freshness::build_of(view).ok_or(Reason::Unbuilt)?;
        let mut pairs = materialized.sources.iter().zip(&build.writes);
        let is_fresh = pairs.all(|(source, built)| self.writes[source].agrees_with(built));
        if is_fresh || self.may_be_stale(view) { Ok(()) } else { Err(Reason::Stale) }
    }

    /// Otherwise a user could keep an old copy of the table by which a filter or a view hides rows.
    fn may_be_stale(&self, view: &Table) -> bool {
        let context = self.binder.context;
        let is_trusted = |user: &Arc<Grantee>| user.accepts_window(view, self.tables).unwrap_or(false);
        !self.binder.has_guards()
            && freshness::is_in_window(context, view)
            && context.grantee.iter().all(is_trusted)
    }

    /// The view as it now is, if the rest of the proof holds.
    fn confirm(&self, entry: &Entry, compiled: &Compiled) -> Result<Result<Arc<Table>, Reason>> {
        let (context, listed) = (self.binder.context, &entry.view);
        let is_same = |now: &Arc<Table>| now.id == listed.id && now.columns == listed.columns;
        let Some(view) = context.engine().catalog().table(&listed.name)?.filter(is_same) else {
            return Ok(Err(Reason::Unreadable));
        };
        if !context.limited_user().map_or(Ok(true), |user| user.sees_all_of(&view))? {
            return Ok(Err(Reason::Hidden));
        }
        if !compiled.views_are_current(context.engine())? {
            entry.forget();
            return Ok(Err(Reason::Redefined));
        }
        if let Err(reason) = self.check_writes(&view).and(freshness::check_meaning(context, &view, compiled))
        {
            return Ok(Err(reason));
        }
        let has_partitions = self.may_be_stale(&view) || freshness::has_partitions(context, &view, compiled)?;
        if !has_partitions || !freshness::has_own_rows(context, &view)? {
            return Ok(Err(Reason::Stale));
        }
        Ok(if has_lost_values(context, &view)? { Err(Reason::Lossy) } else { Ok(view) })
    }
}

impl llap_optimizer::Statistics for Judge<'_> {
    fn table(&self, table: &Arc<Table>) -> Result<Arc<TableStatistics>> {
        // A scan's own copy may have a column for the names of files.
        let own = self.binder.tables_where(|own| own.id == table.id).pop();
        let table = own.as_ref().unwrap_or(table);
        statistics(self.binder.context, table, &|| self.binder.context.snapshot(table))
    }
}

struct Candidate<'a> {
    judge: &'a Judge<'a>,
    entry: &'a Entry,
    compiled: Arc<Compiled>,
    opened: OnceCell<Result<Arc<Table>, Reason>>,
}

impl views::Candidate for Candidate<'_> {
    fn definition(&self) -> &Definition {
        &self.compiled.definition
    }

    fn rows(&self) -> u64 {
        self.entry.rows(self.judge.binder.context.engine())
    }

    fn open(&self) -> Option<Arc<Table>> {
        let confirm = || {
            self.judge.confirm(self.entry, &self.compiled).unwrap_or_else(|error| {
                log::warn!("The materialized view {} is passed over: {error}", self.entry.view.name);
                Err(Reason::Unreadable)
            })
        };
        self.opened.get_or_init(confirm).clone().ok()
    }
}

/// Whether it has rows in a partition that stands for both NULL and the empty string.
pub fn has_lost_values(context: &Context, view: &Arc<Table>) -> Result<bool> {
    let snapshot = context.snapshot(view)?;
    let is_default = |partition| {
        let mut values = snapshot.partition_texts(partition).iter().zip(&view.partition_columns);
        values.any(|(value, column)| column.data_type.is_text() && value == DEFAULT_PARTITION)
    };
    Ok((0..snapshot.partition_count()).any(is_default) && !snapshot.file_sizes(is_default)?.is_empty())
}
