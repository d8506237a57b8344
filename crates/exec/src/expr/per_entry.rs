//! Evaluates an expression of one column once for each value that the column's encoding allows.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use llap_core::{DataType, Layout, Result, array};
use llap_vector::{Batch, Chunk, CodeTest, Positions, Vector};
use parking_lot::Mutex;

use super::predicate::true_bits;
use super::{Evaluator, Scope};

/// Workers are in neighbouring segments, so they need only the last few dictionaries.
pub(super) const REMEMBERED: usize = 8;

pub(crate) struct PerEntry {
    slot: usize,
    /// Reads the column from slot 0.
    inner: Evaluator,
    data_type: DataType,
    memos: Mutex<Vec<Memo>>,
}

struct Memo {
    entries: Entries,
    rows_seen: usize,
    results: Option<Arc<Results>>,
}

pub(super) enum Entries {
    Array(ArrayRef),
    /// NULL, then the integers after `base`.
    Integers {
        base: i64,
        len: usize,
    },
}

struct Results {
    vector: Vector,
    /// A bit for each entry whose result is true.
    true_bits: Vec<u32>,
}

impl PerEntry {
    pub fn new(slot: usize, inner: Evaluator, data_type: DataType) -> Self {
        Self { slot, inner, data_type, memos: Mutex::default() }
    }

    pub fn vector(&self, scope: &Scope) -> Result<Vector> {
        let input = scope.vector(self.slot);
        let Some(results) = self.results(&input)? else { return self.directly(input).map(Vector::plain) };
        Ok(results.vector.at(match &*input.chunk {
            Chunk::Integers { codes, .. } | Chunk::Dictionary { codes, .. } => {
                Positions::ids(codes.codes(&input.positions))
            }
            _ => input.positions,
        }))
    }

    pub fn mask(&self, scope: &Scope) -> Result<BooleanBuffer> {
        let input = scope.vector(self.slot);
        let Some(results) = self.results(&input)? else { return Ok(true_bits(&self.directly(input)?)) };
        let test = CodeTest {
            low: 0,
            high: results.vector.len() as u32 - 1,
            members: Some((&results.true_bits, 0)),
        };
        Ok(match &*input.chunk {
            Chunk::Integers { codes, .. } | Chunk::Dictionary { codes, .. } => {
                codes.test(&input.positions, &test)
            }
            _ => test.mask(&input.positions.to_vec()),
        })
    }

    fn directly(&self, input: Vector) -> Result<ArrayRef> {
        self.inner.array(&Scope::new(&Batch { len: input.len(), columns: vec![input] }))
    }

    /// None until enough rows have come by to make evaluating every entry worth it.
    fn results(&self, input: &Vector) -> Result<Option<Arc<Results>>> {
        let Some(entries) = Entries::of(input) else { return Ok(None) };
        let mut memos = self.memos.lock();
        let index = memos.iter().position(|memo| memo.entries.is(&entries)).unwrap_or_else(|| {
            memos.truncate(REMEMBERED - 1);
            memos.insert(0, Memo { entries, rows_seen: 0, results: None });
            0
        });
        let memo = &mut memos[index];
        memo.rows_seen += input.len();
        let is_small = memo.entries.len() * 2 <= input.chunk.len()
            || !matches!(input.positions, Positions::Range { .. });
        if memo.results.is_none() && is_small && memo.rows_seen * 2 >= memo.entries.len() {
            memo.results = Some(Arc::new(self.evaluate(&memo.entries)?));
        }
        Ok(memo.results.clone())
    }

    fn evaluate(&self, entries: &Entries) -> Result<Results> {
        let results = self.directly(Vector::plain(entries.to_array()))?;
        let mut bits = Vec::new();
        if self.data_type == DataType::Boolean {
            let passing = true_bits(&results);
            bits.extend(
                passing.bit_chunks().iter_padded().flat_map(|word| [word as u32, (word >> 32) as u32]),
            );
            bits.truncate(results.len().div_ceil(32));
        }
        let mut vector = Vector::plain(results);
        if self.data_type.layout() == Layout::Long {
            vector = Vector::whole(llap_vector::concat(&self.data_type, &[vector], 0)?);
        }
        Ok(Results { vector, true_bits: bits })
    }
}

impl Entries {
    pub(super) fn of(input: &Vector) -> Option<Self> {
        match (&*input.chunk, &input.positions) {
            (Chunk::Dictionary { values, .. }, _) => Some(Self::Array(values.clone())),
            (Chunk::Integers { codes, base }, _) => Some(Self::Integers {
                base: *base,
                len: codes.bounds().map_or(0, |(_, max)| max as usize) + 1,
            }),
            (Chunk::Plain(_), Positions::Range { .. }) | (Chunk::Narrowed { .. }, _) => None,
            (Chunk::Plain(values), _) => Some(Self::Array(values.clone())),
        }
    }

    pub(super) fn len(&self) -> usize {
        match self {
            Self::Array(values) => values.len(),
            Self::Integers { len, .. } => *len,
        }
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Array(a), Self::Array(b)) => Arc::ptr_eq(a, b),
            (Self::Integers { base: a, .. }, Self::Integers { base: b, .. }) => {
                a == b && self.len() == other.len()
            }
            _ => false,
        }
    }

    fn to_array(&self) -> ArrayRef {
        match *self {
            Self::Array(ref values) => values.clone(),
            Self::Integers { base, len } => {
                let nulls = NullBuffer::new(BooleanBuffer::collect_bool(len, |code| code > 0));
                array::longs((0..len as i64).map(|code| base + code).collect(), Some(nulls))
            }
        }
    }
}
