//! The form in which rows travel between stages: the cache's own encodings, and dictionaries apart.
//!
//! A parcel is either rows, or a dictionary that later rows of the same task and partition refer to.
//! Members have one version and share a secret, so the form has neither a version nor a checksum.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::Buffer;
use llap_core::array::{AsLayout, Part};
use llap_core::{Error, Layout, Result};
use llap_vector::{Chunk, Packed, Run, Segment, Vector};

/// How many dictionaries of a column a task may send apart. Its readers keep them all.
pub(crate) const MOST_DICTIONARIES: usize = 16;

const ROWS: u8 = 0;
const DICTIONARY: u8 = 1;
/// In place of a dictionary's number, for a column that has its values with it.
const WHOLE: u8 = u8::MAX;

pub struct Parcel {
    pub bytes: Vec<u8>,
    pub rows: usize,
}

/// Reads the parcels of any number of tasks, one task after another.
pub(crate) struct Unpacker {
    /// The places of those that are wanted.
    columns: Vec<usize>,
    /// By column and number, each with the bytes that it was read from.
    dictionaries: HashMap<(usize, u8), (Buffer, ArrayRef)>,
}

impl Parcel {
    /// Its columns are then added in turn.
    pub(crate) fn of_rows(rows: usize) -> Self {
        Self { bytes: [&[ROWS][..], &rows.to_ne_bytes()].concat(), rows }
    }

    pub(crate) fn of_dictionary(column: usize, number: u8, values: &ArrayRef) -> Result<Self> {
        let mut parcel = Self { bytes: [&[DICTIONARY][..], &column.to_ne_bytes()].concat(), rows: 0 };
        parcel.add(number, &Chunk::Plain(values.clone())).map(|()| parcel)
    }

    pub(crate) fn add_codes(&mut self, dictionary: u8, codes: Vec<u32>) -> Result<()> {
        self.add(dictionary, &Chunk::Integers { codes: Packed::tight(codes), base: 0 })
    }

    pub(crate) fn add_values(&mut self, vector: &Vector) -> Result<()> {
        match &*vector.chunk {
            // Most sums and timestamps need few of their 128 bits.
            Chunk::Plain(values) if values.layout() == Layout::Wide => {
                self.add(WHOLE, &Chunk::encode(&[Part::Plain(vector.to_array())]))
            }
            _ => self.add(WHOLE, &vector.to_chunk()),
        }
    }

    /// With its length first, so that a reader can pass over it.
    fn add(&mut self, dictionary: u8, chunk: &Chunk) -> Result<()> {
        self.bytes.push(dictionary);
        self.bytes.extend(0_usize.to_ne_bytes());
        let start = self.bytes.len();
        chunk.write(&mut self.bytes)?;
        let len = self.bytes.len() - start;
        self.bytes[start - size_of::<usize>()..start].copy_from_slice(&len.to_ne_bytes());
        Ok(())
    }
}

impl Unpacker {
    pub fn new(columns: Vec<usize>) -> Self {
        Self { columns, dictionaries: HashMap::new() }
    }

    /// `None` for a parcel that has no rows.
    pub fn unpack(&mut self, parcel: &Buffer) -> Result<Option<Segment>> {
        let mut rest = parcel.as_slice();
        let (kind, number) = (byte(&mut rest)?, size(&mut rest)?);
        let mut parts = Vec::new();
        while !rest.is_empty() {
            let (dictionary, len) = (byte(&mut rest)?, size(&mut rest)?);
            parts.push((dictionary, rest.split_off(..len).ok_or_else(damaged)?));
        }
        if kind == DICTIONARY {
            let (dictionary, bytes) = parts.pop().ok_or_else(damaged)?;
            return self.learn((number, dictionary), parcel, bytes).map(|()| None);
        }
        let chunk = |&column: &usize| {
            let (dictionary, mut bytes) = *parts.get(column).ok_or_else(damaged)?;
            Ok(Arc::new(match (Chunk::read(&mut bytes)?, self.dictionaries.get(&(column, dictionary))) {
                (chunk, _) if dictionary == WHOLE => chunk,
                (Chunk::Integers { codes, .. }, Some((_, values))) => {
                    Chunk::Dictionary { codes, values: values.clone() }
                }
                _ => return Err(damaged()),
            }))
        };
        let (starts, partitions) = (vec![0; self.columns.len()], vec![(0, number as u32)]);
        let columns = self.columns.iter().map(chunk).collect::<Result<_>>()?;
        Ok(Some(Segment { columns, runs: vec![Run { starts, partitions, live: None }] }))
    }

    /// Tasks that join the same small table send the same dictionary. Keeping the first lets operators
    /// go on with its codes.
    fn learn(&mut self, key: (usize, u8), parcel: &Buffer, mut bytes: &[u8]) -> Result<()> {
        let is_known = self.dictionaries.get(&key).is_some_and(|(known, _)| known[..] == parcel[..]);
        if !is_known && self.columns.contains(&key.0) {
            let Chunk::Plain(values) = Chunk::read(&mut bytes)? else { return Err(damaged()) };
            self.dictionaries.insert(key, (parcel.clone(), values));
        }
        Ok(())
    }
}

fn byte(bytes: &mut &[u8]) -> Result<u8> {
    bytes.split_off_first().copied().ok_or_else(damaged)
}

fn size(bytes: &mut &[u8]) -> Result<usize> {
    let (first, rest) = bytes.split_first_chunk().ok_or_else(damaged)?;
    *bytes = rest;
    Ok(usize::from_ne_bytes(*first))
}

fn damaged() -> Error {
    Error::internal("The rows of an earlier stage are damaged")
}
