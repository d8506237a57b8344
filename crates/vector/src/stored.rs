//! A chunk as bytes, for spill files and the disk cache.
//!
//! Codes are written as they lie in memory, and plain arrays in Arrow's IPC form. The form has no
//! version and no checksum of its own. The disk cache supplies both, so a change here, or to how codes
//! are packed, must raise the format number in storage's `read/lasting.rs`.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use llap_core::array::{self, AsLayout};
use llap_core::{Error, Layout, Result};

use crate::{Chunk, Packed};

const PLAIN: u8 = 0;
const INTEGERS: u8 = 1;
const DICTIONARY: u8 = 2;
const NARROWED: u8 = 3;

impl Chunk {
    pub fn write(&self, out: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Plain(array) => {
                out.push(PLAIN);
                write_array(array, out)?;
            }
            Self::Integers { codes, base } => {
                out.push(INTEGERS);
                codes.write(out);
                out.extend(base.to_ne_bytes());
            }
            Self::Dictionary { codes, values } => {
                out.push(DICTIONARY);
                codes.write(out);
                write_array(values, out)?;
            }
            Self::Narrowed { quotients, unit } => {
                out.push(NARROWED);
                quotients.write(out)?;
                out.extend(unit.to_ne_bytes());
            }
        }
        Ok(())
    }

    /// Reads what [`Self::write`] wrote, and moves `bytes` past it.
    pub fn read(bytes: &mut &[u8]) -> Result<Self> {
        Ok(match take(bytes)? {
            [PLAIN] => Self::Plain(read_array(bytes)?),
            [INTEGERS] => {
                Self::Integers { codes: Packed::read(bytes)?, base: i64::from_ne_bytes(take(bytes)?) }
            }
            [DICTIONARY] => Self::Dictionary { codes: Packed::read(bytes)?, values: read_array(bytes)? },
            [NARROWED] => Self::Narrowed {
                quotients: Arc::new(Self::read(bytes)?),
                unit: i128::from_ne_bytes(take(bytes)?),
            },
            _ => return Err(damaged()),
        })
    }
}

pub(crate) fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N]> {
    let (first, rest) = bytes.split_first_chunk().ok_or_else(damaged)?;
    *bytes = rest;
    Ok(*first)
}

pub(crate) fn damaged() -> Error {
    Error::internal("A stored column is damaged")
}

fn write_array(array: &ArrayRef, out: &mut Vec<u8>) -> Result<()> {
    let batch = RecordBatch::try_from_iter_with_nullable([("", compacted(array), true)])?;
    let mut writer = StreamWriter::try_new(out, batch.schema_ref())?;
    writer.write(&batch)?;
    Ok(writer.finish()?)
}

fn read_array(bytes: &mut &[u8]) -> Result<ArrayRef> {
    let batches = StreamReader::try_new(bytes, None)?.collect::<Result<Vec<_>, _>>()?;
    Ok(batches.first().ok_or_else(damaged)?.column(0).clone())
}

/// The same values, without the text of other rows that their strings' buffers may hold.
pub fn compacted(array: &ArrayRef) -> ArrayRef {
    let nulls = array.nulls().cloned();
    match (array.layout(), array.as_list_opt::<i32>()) {
        (Layout::Bytes, _) => {
            let strings = array.bytes();
            let held_bytes: usize = strings.data_buffers().iter().map(|buffer| buffer.len()).sum();
            if held_bytes <= strings.total_buffer_bytes_used() {
                array.clone()
            } else {
                Arc::new(strings.gc())
            }
        }
        (Layout::Nested, Some(list)) => {
            let (first, end) = (list.offsets()[0] as usize, list.offsets()[list.len()] as usize);
            let offsets = arrow_buffer::OffsetBuffer::from_lengths(list.offsets().lengths());
            array::list(offsets, compacted(&list.values().slice(first, end - first)), nulls)
        }
        (Layout::Nested, None) => {
            array::structs(array.as_struct().columns().iter().map(compacted).collect(), nulls, array.len())
        }
        _ => array.clone(),
    }
}
