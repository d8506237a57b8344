//! Evaluates a user's function of one column once for each entry of the column's encoding that a row has.
//!
//! Unlike a built-in function, it must not see the other entries: it may fail on them, and a row filter
//! may hide them.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use llap_core::Result;
use llap_vector::{Batch, Chunk, Positions, Vector};
use parking_lot::Mutex;

use super::per_entry::{Entries, REMEMBERED};
use super::{Evaluator, Scope};

const UNKNOWN: u32 = u32::MAX;

pub(crate) struct PerUsedEntry {
    slot: usize,
    /// Reads the column from slot 0.
    inner: Evaluator,
    memos: Mutex<Vec<(Entries, Arc<Mutex<Memo>>)>>,
}

struct Memo {
    /// For each entry, where its result is.
    places: Vec<u32>,
    results: Option<ArrayRef>,
}

impl PerUsedEntry {
    pub fn new(slot: usize, inner: Evaluator) -> Self {
        Self { slot, inner, memos: Mutex::default() }
    }

    pub fn vector(&self, scope: &Scope) -> Result<Vector> {
        let input = scope.vector(self.slot);
        let Some(memo) = self.memo(&input) else { return self.directly(input).map(Vector::plain) };
        let mut codes = match &*input.chunk {
            Chunk::Integers { codes, .. } | Chunk::Dictionary { codes, .. } => codes.codes(&input.positions),
            _ => input.positions.to_vec(),
        };
        let mut memo = crate::lock_patiently(&memo);
        let (known, mut new_rows) = (memo.results.as_ref().map_or(0, |results| results.len()), Vec::new());
        for (row, code) in (0..).zip(&mut codes) {
            let place = &mut memo.places[*code as usize];
            if *place == UNKNOWN {
                *place = (known + new_rows.len()) as u32;
                new_rows.push(row);
            }
            *code = *place;
        }
        if !new_rows.is_empty() {
            // Other threads go on for a moment after a failure, and must not trust these places.
            let forget = |place: &mut u32| *place = if *place < known as u32 { *place } else { UNKNOWN };
            let new = self.directly(input.take(&new_rows.into()));
            let new = new.inspect_err(|_| memo.places.iter_mut().for_each(forget))?;
            let all: Vec<&dyn Array> = memo.results.iter().chain([&new]).map(AsRef::as_ref).collect();
            memo.results = Some(arrow_select::concat::concat(&all)?);
        }
        let results = memo.results.clone().expect("a scope has rows");
        Ok(Vector::plain(results).at(Positions::ids(codes)))
    }

    fn directly(&self, input: Vector) -> Result<ArrayRef> {
        self.inner.array(&Scope::new(&Batch { len: input.len(), columns: vec![input] }))
    }

    /// None unless entries repeat enough to repay looking them up.
    fn memo(&self, input: &Vector) -> Option<Arc<Mutex<Memo>>> {
        let entries =
            Entries::of(input).filter(|entries| entries.len() * 4 <= input.chunk.len().max(input.len()))?;
        let mut memos = self.memos.lock();
        let index = memos.iter().position(|(known, _)| known.is(&entries)).unwrap_or_else(|| {
            let memo = Memo { places: vec![UNKNOWN; entries.len()], results: None };
            memos.truncate(REMEMBERED - 1);
            memos.insert(0, (entries, Arc::new(Mutex::new(memo))));
            0
        });
        Some(memos[index].1.clone())
    }
}
