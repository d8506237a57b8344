//! Turns a task's rows into parcels for the partitions of its stage.
//!
//! Batches wait until they are worth a parcel. They are dealt and encoded as codes, so a string of a
//! dictionary is hashed once and sent once, however many rows have it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow_array::{Array, ArrayRef};
use llap_core::array::AsLayout;
use llap_core::{DataType, Layout, Result};
use llap_storage::{fingerprint, mix};
use llap_vector::{Batch, Chunk, Ids, Interner, Packed, Positions, Translation, Vector};
use parking_lot::Mutex;

use crate::parcel::{MOST_DICTIONARIES, Parcel};

/// Batches are dealt once they have so many rows, or as many bytes, or are as many.
const WAITING_ROWS: usize = 32_768;
const WAITING_BYTES: usize = 8 << 20;
const WAITING_BATCHES: usize = 256;
/// Entries are sent, or made into a dictionary, once they are at most this many times the rows.
const ENTRIES_A_ROW: usize = 2;

pub(crate) type Send<'a> = &'a (dyn Fn(u32, Parcel) -> Result<()> + Sync);

/// Many threads add to it. The rows of one keep their order.
pub(crate) struct Dealer<'a> {
    /// The columns that are sent, and then the keys.
    columns: Vec<Column<'a>>,
    sent_columns: usize,
    to: Partitions,
    expected_rows: usize,
    waiting: Mutex<(Vec<Batch>, Load)>,
    send: Send<'a>,
}

#[derive(Clone, Copy)]
pub(crate) enum Partitions {
    Only(u32),
    Hashed { count: u32 },
}

#[derive(Default)]
struct Load {
    rows: usize,
    bytes: usize,
}

struct Column<'a> {
    data_type: &'a DataType,
    /// Plain strings that rows point into, as those of a join's table, each with its encoded twin.
    texts: Mutex<Vec<Seen<Option<Arc<Chunk>>>>>,
    /// Each with the partitions that it has been sent to.
    dictionaries: Mutex<Vec<Seen<Vec<bool>>>>,
    /// Of the entries of a key's last dictionary: 0 until a row has had the entry.
    fingerprints: Mutex<Option<(ArrayRef, Arc<[AtomicU64]>)>>,
}

/// An array that so many rows have pointed into.
struct Seen<T> {
    values: ArrayRef,
    rows: usize,
    state: T,
}

impl<'a> Dealer<'a> {
    /// `types` are those of the `sent_columns`, and then of the keys.
    pub fn new(
        types: impl Iterator<Item = &'a DataType>,
        sent_columns: usize,
        to: Partitions,
        expected_rows: usize,
        send: Send<'a>,
    ) -> Self {
        let column = |data_type| Column {
            data_type,
            texts: Mutex::default(),
            dictionaries: Mutex::default(),
            fingerprints: Mutex::default(),
        };
        let columns = types.map(column).collect();
        Self { columns, sent_columns, to, expected_rows, waiting: Mutex::default(), send }
    }

    pub fn add(&self, mut batch: Batch) -> Result<()> {
        let mut bytes = batch.decoded_bytes();
        for (column, vector) in self.columns.iter().zip(&mut batch.columns) {
            bytes += column.prepare(vector, self.expected_rows);
        }
        let mut waiting = self.waiting.lock();
        let (batches, load) = &mut *waiting;
        (load.rows, load.bytes) = (load.rows + batch.len, load.bytes + bytes);
        batches.push(batch);
        if load.rows < WAITING_ROWS && load.bytes < WAITING_BYTES && batches.len() < WAITING_BATCHES {
            return Ok(());
        }
        let (batches, _) = std::mem::take(&mut *waiting);
        drop(waiting);
        self.deal(batches)
    }

    /// Deals the batches that wait.
    pub fn flush(&self) -> Result<()> {
        let (batches, _) = std::mem::take(&mut *self.waiting.lock());
        self.deal(batches)
    }

    fn deal(&self, mut batches: Vec<Batch>) -> Result<()> {
        let batch = match batches.len() {
            0 => return Ok(()),
            1 => batches.remove(0),
            _ => Batch::concat(&batches, &Vec::from_iter(self.columns.iter().map(|it| it.data_type)))?,
        };
        drop(batches);
        let count = match self.to {
            Partitions::Only(partition) => return self.send_rows(partition, &batch),
            Partitions::Hashed { count } => count,
        };
        let mut hashes = vec![0; batch.len];
        for (column, key) in self.columns.iter().zip(&batch.columns).skip(self.sent_columns) {
            column.add_to_hashes(key, &mut hashes);
        }
        let room = 2 * batch.len / count as usize;
        let mut places: Vec<_> = (0..count).map(|_| Vec::with_capacity(room)).collect();
        for (hash, row) in hashes.iter().zip(0_u32..) {
            places[(((hash >> 32) * u64::from(count)) >> 32) as usize].push(row);
        }
        let mut partitions = places.into_iter().zip(0..).filter(|(rows, _)| !rows.is_empty());
        partitions.try_for_each(|(rows, to)| {
            self.send_rows(to, &batch.take(0..self.sent_columns, &Ids::from(rows)))
        })
    }

    fn send_rows(&self, partition: u32, batch: &Batch) -> Result<()> {
        let mut parcel = Parcel::of_rows(batch.len);
        for (place, vector) in batch.columns[..self.sent_columns].iter().enumerate() {
            match &*vector.chunk {
                Chunk::Dictionary { codes, values }
                    if let Some(number) = self.send_dictionary(place, values, partition, batch.len)? =>
                {
                    parcel.add_codes(number, codes.codes(&vector.positions))?;
                }
                _ => parcel.add_values(vector)?,
            }
        }
        (self.send)(partition, parcel)
    }

    /// The number by which the partition's reader knows the dictionary, unless too few rows use it.
    fn send_dictionary(&self, column: usize, values: &ArrayRef, to: u32, rows: usize) -> Result<Option<u8>> {
        let (partitions, place) = match self.to {
            Partitions::Only(_) => (1, 0),
            Partitions::Hashed { count } => (count as usize, to as usize),
        };
        // Held while it is sent, so that no rows overtake it.
        let mut known = self.columns[column].dictionaries.lock();
        let Some(number) = Seen::count(&mut known, values, rows, self.expected_rows) else { return Ok(None) };
        let Seen { rows, state: is_sent, .. } = &mut known[number];
        if *rows * ENTRIES_A_ROW < values.len() * partitions {
            return Ok(None);
        }
        is_sent.resize(partitions, false);
        if !std::mem::replace(&mut is_sent[place], true) {
            (self.send)(to, Parcel::of_dictionary(column, number as u8, values)?)?;
        }
        Ok(Some(number as u8))
    }
}

impl<T: Default> Seen<T> {
    /// Adds `rows` to those of `values`, and gives its place unless too many others came first. The
    /// first is often the only one, so it starts with all the rows that are expected.
    fn count(known: &mut Vec<Self>, values: &ArrayRef, rows: usize, expected_rows: usize) -> Option<usize> {
        let place = known.iter().position(|seen| Arc::ptr_eq(&seen.values, values)).unwrap_or(known.len());
        if place == known.len() && place < MOST_DICTIONARIES {
            let rows = if place == 0 { expected_rows } else { 0 };
            known.push(Self { values: values.clone(), rows, state: T::default() });
        }
        let seen = known.get_mut(place)?;
        seen.rows = (seen.rows + rows).min(u32::MAX as usize * MOST_DICTIONARIES);
        Some(place)
    }
}

impl Column<'_> {
    /// Gives codes to plain strings that rows repeat. Returns the size of the text that stays plain.
    fn prepare(&self, vector: &mut Vector, expected_rows: usize) -> usize {
        let Chunk::Plain(values) = &*vector.chunk else { return 0 };
        if values.layout() != Layout::Bytes || matches!(vector.positions, Positions::Repeat { .. }) {
            return 0;
        }
        let is_picked = matches!(vector.positions, Positions::Ids { .. });
        match is_picked.then(|| self.encoded(values, vector.len(), expected_rows)).flatten() {
            Some(chunk) => {
                vector.chunk = chunk;
                0
            }
            None => vector.to_array().bytes().total_bytes_len(),
        }
    }

    fn encoded(&self, values: &ArrayRef, rows: usize, expected_rows: usize) -> Option<Arc<Chunk>> {
        let mut known = self.texts.lock();
        let place = Seen::count(&mut known, values, rows, expected_rows)?;
        let Seen { rows, state: twin, .. } = &mut known[place];
        if twin.is_none() && *rows >= values.len() * ENTRIES_A_ROW {
            let interner = Interner::empty();
            let codes = interner.codes(&Vector::plain(values.clone()), &mut Translation::default());
            let (codes, values) = (Packed::loose(codes), interner.into_dictionary());
            *twin = Some(Arc::new(Chunk::Dictionary { codes, values }));
        }
        twin.clone()
    }

    /// A hash depends on nothing but the values, so all daemons and both sides of a join agree.
    fn add_to_hashes(&self, key: &Vector, hashes: &mut [u64]) {
        fn add(hashes: &mut [u64], words: impl Iterator<Item = Option<u64>>) {
            hashes.iter_mut().zip(words).for_each(|(hash, word)| *hash = mix(*hash ^ word.unwrap_or(0)));
        }
        if let Chunk::Dictionary { codes, values } = &*key.chunk {
            let (known, strings) = (self.fingerprints_of(values), values.bytes());
            let word = |entry: usize| match known[entry].load(Ordering::Relaxed) {
                0 => strings.is_valid(entry).then(|| fingerprint(strings.value(entry))).inspect(|word| {
                    known[entry].store(*word, Ordering::Relaxed);
                }),
                word => Some(word),
            };
            return add(hashes, codes.codes(&key.positions).into_iter().map(|code| word(code as usize)));
        }
        let key = key.to_array();
        match key.layout() {
            Layout::Bool => add(hashes, key.bools().iter().map(|value| value.map(u64::from))),
            Layout::Long if key.null_count() == 0 => {
                add(hashes, key.longs().values().iter().map(|value| Some(*value as u64)));
            }
            Layout::Long => add(hashes, key.longs().iter().map(|value| value.map(|value| value as u64))),
            Layout::Wide => add(hashes, key.wides().iter().map(|value| value.map(|value| value as u64))),
            Layout::Bytes => add(hashes, key.bytes().iter().map(|value| value.map(fingerprint))),
            Layout::Double | Layout::Nested => {}
        }
    }

    fn fingerprints_of(&self, values: &ArrayRef) -> Arc<[AtomicU64]> {
        let mut last = self.fingerprints.lock();
        last.take_if(|(known, _)| !Arc::ptr_eq(known, values));
        let new = || (values.clone(), (0..values.len()).map(|_| AtomicU64::new(0)).collect());
        last.get_or_insert_with(new).1.clone()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use arrow_buffer::Buffer;
    use llap_core::Value;
    use llap_core::array::{Part, from_values};

    use super::*;
    use crate::parcel::Unpacker;

    const TYPES: [DataType; 3] = [DataType::String, DataType::BigInt, DataType::Timestamp];

    /// A table of the value of each type for each number, encoded or plain.
    fn table(random: &mut fastrand::Rng) -> Vec<Vector> {
        let numbers: Vec<_> = (0..random.usize(1..400)).map(|_| random.i64(..).rem_euclid(300)).collect();
        let column = |data_type: &DataType| {
            let value = |&number: &i64| match data_type.layout() {
                _ if number == 0 => Value::Null,
                Layout::Bytes => Value::text(&format!("{number:020}")),
                Layout::Long => Value::Long(number),
                _ => Value::Wide(i128::from(number) * 1000),
            };
            let array = from_values(data_type, &numbers.iter().map(value).collect::<Vec<_>>());
            Vector::whole(if random.bool() {
                Chunk::encode(&[Part::Plain(array)])
            } else {
                Chunk::Plain(array)
            })
        };
        TYPES.iter().map(column).collect()
    }

    fn rows_of(columns: &[Vector]) -> Vec<Vec<Value>> {
        let arrays: Vec<_> = columns.iter().map(Vector::to_array).collect();
        (0..columns[0].len()).map(|row| arrays.iter().map(|array| array.value_at(row)).collect()).collect()
    }

    #[test]
    fn every_row_arrives_once_and_a_key_has_one_partition_however_it_is_encoded() {
        let mut random = fastrand::Rng::with_seed(8);
        for key in [0, 0, 1, 2] {
            let (sent, mut expected) = (Mutex::new(BTreeMap::<u32, Vec<Buffer>>::new()), Vec::new());
            let send = |to, parcel: Parcel| {
                sent.lock().entry(to).or_default().push(Buffer::from_vec(parcel.bytes));
                Ok(())
            };
            // The tasks number their dictionaries alike, and the last has more than it may send apart.
            for tables in [1, 1, 2, 2 * MOST_DICTIONARIES] {
                let (types, to) = (TYPES.iter().chain([&TYPES[key]]), Partitions::Hashed { count: 3 });
                let dealer = Dealer::new(types, TYPES.len(), to, random.usize(..2000), &send);
                for _ in 0..tables {
                    let table = table(&mut random);
                    for _ in 0..random.usize(1..4) {
                        let rows: Ids =
                            (0..random.usize(1..600)).map(|_| random.u32(..table[0].len() as u32)).collect();
                        let mut columns: Vec<_> = table.iter().map(|column| column.take(&rows)).collect();
                        expected.extend(rows_of(&columns));
                        columns.push(columns[key].clone());
                        dealer.add(Batch { columns, len: rows.len() }).unwrap();
                    }
                    if random.u8(..4) > 0 {
                        dealer.flush().unwrap();
                    }
                }
                dealer.flush().unwrap();
            }
            let (mut found, mut homes) = (Vec::new(), BTreeMap::new());
            for (partition, parcels) in sent.into_inner() {
                let mut unpacker = Unpacker::new(vec![0, 1, 2]);
                for segment in parcels.iter().filter_map(|parcel| unpacker.unpack(parcel).unwrap()) {
                    let positions =
                        Positions::Range { start: 0, len: segment.runs[0].partitions[0].1 as usize };
                    let vector = |chunk| Vector { chunk, positions: positions.clone() };
                    for row in rows_of(&Vec::from_iter(segment.columns.into_iter().map(vector))) {
                        assert_eq!(*homes.entry(row[key].clone()).or_insert(partition), partition);
                        found.push(row);
                    }
                }
            }
            found.sort();
            expected.sort();
            assert!(found == expected);
        }
    }
}
