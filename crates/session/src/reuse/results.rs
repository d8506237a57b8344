//! The results cache.
//!
//! # Invariants
//!
//! - A result is given only to a query whose own snapshots have the rows that it was computed from.
//!   Nothing has to be invalidated, so no write can be missed.
//! - Whoever computes a result holds it back until it is whole or too large. So identical queries, which
//!   wait for it, never wait for another's client.

use std::sync::Arc;

use llap_cache::{Cache, Claim, Counters, Label, Load, Lrfu, Priority};
use llap_core::array::Rows;
use llap_core::{Result, waiting};
use llap_exec::Charge;
use llap_storage::Witness;

use super::Shape;
use crate::Outcome;
use crate::context::Context;
use crate::query::Sources;
use crate::settings::keys;
use crate::statement::Client;

/// For an entry's own structures.
const ENTRY_BYTES: usize = 512;

pub(crate) struct Results(Cache<Shape, Arc<Kept>>);

struct Kept {
    batches: Vec<Rows>,
    /// By table id.
    witnesses: Vec<(u64, Witness)>,
    charge: Charge,
}

/// A result that is being computed for the cache.
struct Draft<'a> {
    load: Load<'a, Shape, Arc<Kept>>,
    batches: Vec<Rows>,
    charge: Charge,
}

impl Results {
    pub(super) fn new(bytes: usize) -> Self {
        Self(Cache::new(bytes, Box::new(Lrfu::new(1.0))))
    }

    pub(super) fn purge(&self) -> u64 {
        self.0.purge()
    }

    pub fn counters(&self) -> Counters {
        self.0.counters()
    }

    /// Gives the client a kept result, or else what `run` computes. The query must be deterministic.
    pub fn answer(
        &self,
        (context, sources): (&Context, &Sources),
        shape: &Shape,
        client: &mut Client,
        run: impl FnOnce(&mut Client) -> Result<Outcome>,
    ) -> Result<Outcome> {
        let (cancellation, mut stale) = (client.cancellation, None);
        let load = loop {
            let is_new = |kept: &Arc<Kept>| stale.as_ref().is_none_or(|stale| !Arc::ptr_eq(kept, stale));
            let found = match self.0.claim(shape.clone(), is_new) {
                Claim::Load(load, _) => break load,
                Claim::Hit(kept) => Some(kept),
                Claim::Wait(wait) => waiting(|| wait.value_unless(|| cancellation.is_cancelled())),
            };
            cancellation.check()?;
            // What stopped the other query would stop each of those that wait, one after another.
            let Some(kept) = found else { return run(client) };
            if llap_store::cancellable(cancellation, || kept.is_right_for(sources))? {
                kept.batches.iter().try_for_each(|rows| (client.consume)(rows.clone()))?;
                return Ok(Outcome { is_reused: true, ..Outcome::default() });
            }
            // After two, the tables change faster than others compute the query.
            if stale.replace(kept).is_some() {
                return run(client);
            }
        };
        let most_bytes = context.settings.number(keys::RESULT_BYTES).unwrap_or(usize::MAX);
        let most_bytes = most_bytes.min(self.counters().capacity_bytes as usize);
        let charge = context.engine().memory().charge(ENTRY_BYTES + shape.0.len());
        let mut draft = Some(Draft { load, batches: Vec::new(), charge });
        let consume = &mut |rows| {
            let Some(held) = &mut draft else { return (client.consume)(rows) };
            held.add(rows);
            let too_large = draft.take_if(|held| held.charge.bytes() > most_bytes);
            too_large.map_or(Vec::new(), |held| held.batches).into_iter().try_for_each(&mut *client.consume)
        };
        let outcome = run(&mut Client { cancellation, log: client.log, consume })?;
        let batches = draft.map_or(Vec::new(), |whole| whole.finish(sources));
        batches.into_iter().try_for_each(&mut *client.consume).map(|()| outcome)
    }
}

impl Kept {
    fn is_right_for(&self, sources: &Sources) -> Result<bool> {
        for (table_id, witness) in &self.witnesses {
            if !sources.0.get(table_id).map_or(Ok(false), |snapshot| snapshot.agrees_with(witness))? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Draft<'_> {
    fn add(&mut self, rows: Rows) {
        let columns: Vec<_> = rows.columns.iter().map(llap_vector::compacted).collect();
        let bytes: usize = columns.iter().map(|column| column.get_array_memory_size()).sum();
        self.charge.set(self.charge.bytes() + bytes);
        self.batches.push(Rows { columns, len: rows.len });
    }

    /// Keeps the result if each of its tables can tell a change, and returns it.
    fn finish(self, sources: &Sources) -> Vec<Rows> {
        let Self { load, batches, charge } = self;
        let witnesses = sources.0.iter().map(|(table_id, snapshot)| Some((*table_id, snapshot.witness()?)));
        if let Some(witnesses) = witnesses.collect() {
            let kept = Kept { batches: batches.clone(), witnesses, charge };
            let label = Label { bytes: kept.charge.bytes(), owner: 0, priority: Priority::Normal };
            load.finish(Arc::new(kept), label);
        }
        batches
    }
}
