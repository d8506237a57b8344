//! The rows of an earlier stage, scanned as a table.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::Buffer;
use llap_core::{ColumnDefinition, DataType, Layout, Result, Table, TableKind, TableName};
use llap_vector::{ScanCounters, ScanRequest, Segment, SegmentStream, TableSource};
use parking_lot::Mutex;

use crate::Input;
use crate::parcel::Unpacker;

/// The bytes of each. Those that one task sent to one partition are adjacent, and in their order.
pub type Parcels = Box<dyn Iterator<Item = Result<Buffer>> + Send>;

/// Gives the same rows each time that it is called.
pub type Feed = Arc<dyn Fn() -> Parcels + Send + Sync>;

pub(crate) struct Exchange {
    pub feed: Feed,
    /// What the stages did to make the rows. The first scan reports it as its own.
    pub counters: Arc<Mutex<ScanCounters>>,
}

pub(crate) fn table(id: u64, input: Input, types: &[DataType]) -> Table {
    let column = |(index, data_type): (usize, &DataType)| ColumnDefinition {
        name: column_name(index),
        data_type: data_type.clone(),
        comment: None,
    };
    Table {
        id,
        version: 0,
        name: name(input),
        kind: TableKind::External,
        columns: types.iter().enumerate().map(column).collect(),
        partition_columns: Vec::new(),
        storage: Default::default(),
        properties: Default::default(),
    }
}

pub(crate) fn name(input: Input) -> TableName {
    let database = if input.is_whole { "all" } else { "partition" };
    TableName { database: database.into(), name: format!("stage_{}", input.stage + 1) }
}

/// About what a row of these columns takes as it travels.
pub(crate) fn row_bytes<'a>(types: impl IntoIterator<Item = &'a DataType>) -> f64 {
    let width = |data_type: &DataType| match data_type.layout() {
        Layout::Bool | Layout::Long | Layout::Double => 8.0,
        Layout::Wide => 16.0,
        Layout::Bytes | Layout::Nested => 32.0,
    };
    types.into_iter().map(width).sum()
}

fn column_name(index: usize) -> String {
    format!("_col{index}")
}

impl TableSource for Exchange {
    fn partition_count(&self) -> usize {
        1
    }

    fn partition_values(&self) -> &[ArrayRef] {
        &[]
    }

    fn scan(&self, request: ScanRequest) -> Result<Box<dyn SegmentStream>> {
        let counters = std::mem::take(&mut *self.counters.lock());
        Ok(Box::new(Reader { parcels: (self.feed)(), unpacker: Unpacker::new(request.columns), counters }))
    }
}

struct Reader {
    parcels: Parcels,
    unpacker: Unpacker,
    counters: ScanCounters,
}

impl SegmentStream for Reader {
    fn next(&mut self) -> Result<Option<Segment>> {
        for parcel in &mut self.parcels {
            if let Some(segment) = self.unpacker.unpack(&parcel?)? {
                return Ok(Some(segment));
            }
        }
        Ok(None)
    }

    fn counters(&self) -> ScanCounters {
        self.counters
    }
}
