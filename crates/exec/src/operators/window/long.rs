//! One window partition that is larger than memory. It is sorted on disk, and evaluated in blocks.

use arrow_array::ArrayRef;
use llap_aggregates::window::{LongPartition, LongWindow, Peers};
use llap_core::array::{self, AsLayout};
use llap_core::{Cancellation, DataType, Error, Result};
use llap_plan::SortKey;
use llap_vector::{Batch, Vector};

use super::Columns;
use crate::order::{order, sort_columns};
use crate::pipeline::{Demand, Flow, Push, runs_of, split};
use crate::run::Run;
use crate::spill::{Piece, Range, Ranges, Store, Stored};

const MOST_BLOCK_BYTES: usize = 16 << 20;
/// What a row costs while its block is evaluated: its peers, its frame and its unit.
const ROW_BYTES: usize = 128;
/// The columns that follow a sorted row: where its peers start and end, and their number.
const PEER_TYPES: [&DataType; 3] = [&DataType::BigInt; 3];

/// The sorted partition, as one call sees it.
struct View<'a> {
    cancellation: &'a Cancellation,
    blocks: &'a [&'a [Piece]],
    columns: &'a Columns<'a>,
    arg_slots: &'a [usize],
}

impl Run<'_> {
    pub(super) fn long_window(&self, columns: &Columns, stored: Stored, demand: &Demand, push: Push) -> Flow {
        let (window, memory) = (columns.window, self.context.memory.reserve("one partition of a window"));
        if window.calls.iter().any(|(_, call)| call.call.distinct) {
            let bytes = stored.working_bytes(columns.row_bytes());
            self.make_room(&memory, bytes)?;
            memory.add(bytes);
            let table =
                self.concat(demand.consumer, &self.load(demand.consumer, &stored)?, &columns.types, 0)?;
            return self.window_in_memory(columns, &table, demand, push);
        }
        let sorted = self.sort_with_peers(columns, stored, demand)?;
        let block_bytes = (memory.allowance_bytes() / 4).min(MOST_BLOCK_BYTES);
        memory.set(4 * block_bytes);
        let blocks = runs_of(&sorted.pieces, block_bytes, |piece| piece.working_bytes(ROW_BYTES));
        let mut starts = vec![0];
        for block in &blocks {
            starts.push(starts[starts.len() - 1] + block.iter().map(|piece| piece.rows).sum::<usize>());
        }
        let views: Vec<View> = columns
            .args
            .iter()
            .map(|arg_slots| View {
                cancellation: &self.context.cancellation,
                blocks: &blocks,
                columns,
                arg_slots,
            })
            .collect();
        let mut calls = Vec::new();
        for ((_, call), view) in window.calls.iter().zip(&views) {
            let call = LongWindow::new(call, view, &starts)?;
            memory.add(call.memory_bytes());
            self.make_room(&memory, 0)?;
            calls.push(call);
        }
        let types = [&columns.types[..], &PEER_TYPES].concat();
        for (index, block) in blocks.iter().enumerate() {
            let mut batch =
                Batch::concat(&block.iter().map(Piece::load).collect::<Result<Vec<_>>>()?, &types)?;
            let peers = peers_of(&batch.columns[columns.types.len()..]);
            if window.rank_limit.is_some_and(|limit| peers[0].rows.start as u64 >= limit) {
                break;
            }
            batch.columns.truncate(columns.payload);
            for call in &mut calls {
                batch.columns.push(Vector::plain(call.evaluate(index, &peers)?));
            }
            self.replay(demand, &[batch.select(&columns.output)], push)?;
        }
        Ok(())
    }

    fn sort_with_peers(&self, columns: &Columns, stored: Stored, demand: &Demand) -> Flow<Stored<'_>> {
        let (keys, metrics) = (&columns.window.order_by, demand.consumer);
        let (store, memory) = (Store::new(self, metrics), self.context.memory.reserve("a window"));
        let (types, slots, row_bytes) = (&columns.types, &columns.order, columns.row_bytes());
        let (mut rows_before, mut number) = (0, 0);
        let mut next_peers = |rows: usize| {
            (rows_before, number) = (rows_before + rows as i64, number + 1);
            [rows_before - rows as i64, rows_before, number]
        };
        let add = |mut batch: Batch, peers: Vec<[i64; 3]>| {
            let column = |field| array::longs(peers.iter().map(|peers| peers[field]).collect(), None);
            batch.columns.extend([0, 1, 2].map(column).map(Vector::plain));
            split(&batch).try_for_each(|batch| store.add(&self.own_worker(None), batch.detached()))
        };
        Ranges { types, keys, slots, row_bytes, memory: &memory, metrics }.for_each(
            self,
            stored,
            &mut |range| {
                match range {
                    Range::Loaded(table) => {
                        let by = sort_columns(&table.select(slots).columns, keys);
                        let sorted = order(&by, 0..table.len as u32, usize::MAX)?;
                        let peers = sorted
                            .peers()
                            .flat_map(|rows| std::iter::repeat_n(next_peers(rows.len()), rows.len()));
                        let peers = peers.collect();
                        add(table.take(0..types.len(), &sorted.rows.into()), peers)?;
                    }
                    Range::Equal(stored) => {
                        let peers = next_peers(stored.rows());
                        for piece in &stored.pieces {
                            self.context.cancellation.check()?;
                            add(piece.load()?, vec![peers; piece.rows])?;
                        }
                    }
                }
                Ok(())
            },
        )?;
        Ok(store.finish())
    }
}

fn peers_of(columns: &[Vector]) -> Vec<Peers> {
    let [starts, ends, numbers] = [0, 1, 2].map(|field| columns[field].to_array().longs().values().clone());
    let peers =
        |row: usize| Peers { rows: starts[row] as usize..ends[row] as usize, number: numbers[row] as usize };
    (0..starts.len()).map(peers).collect()
}

impl View<'_> {
    fn load(&self, block: usize, slots: &[usize]) -> Result<Vec<ArrayRef>> {
        self.cancellation.check()?;
        let batches = self.blocks[block].iter().map(Piece::load).collect::<Result<Vec<_>>>()?;
        let column =
            |&slot: &usize| Ok(Batch::concat_column(&batches, slot, self.columns.types[slot], 0)?.to_array());
        slots.iter().map(column).collect()
    }
}

impl LongPartition for View<'_> {
    fn args(&self, block: usize) -> Result<Vec<ArrayRef>> {
        self.load(block, self.arg_slots)
    }

    fn order(&self, block: usize) -> Result<(&SortKey, ArrayRef)> {
        let key = self.columns.window.order_by.first();
        let key = key.ok_or_else(|| Error::semantic("A RANGE offset needs an ORDER BY"))?;
        Ok((key, self.load(block, &self.columns.order[..1])?.swap_remove(0)))
    }
}
