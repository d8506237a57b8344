//! Bounds what a client's batch takes once it is decoded.
//!
//! Arrow's reader allocates whatever size a compressed buffer claims, and reads LZ4 beyond that size.
//! Dictionaries, runs and views let any number of rows share one value, which each is then given a copy of.

use std::io::{self, Read};
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, OffsetSizeTrait, RecordBatch, downcast_dictionary_array, downcast_run_array};
use arrow_flight::FlightData;
use arrow_ipc::CompressionType;
use arrow_schema::DataType;
use llap_core::{Code, Error, Result};

use crate::service::MOST_REQUEST_BYTES;
use crate::status::malformed;

/// The claimed size of a buffer that was left as it is.
const UNCOMPRESSED: i64 = -1;

pub fn check(message: &FlightData) -> Result<()> {
    let header = arrow_ipc::root_as_message(&message.data_header);
    let header = header.map_err(|cause| malformed("a message's header", cause))?;
    let batch = header.header_as_record_batch().or_else(|| header.header_as_dictionary_batch()?.data());
    let Some(batch) = batch else { return Ok(()) };
    let (codec, mut total) = (batch.compression().map(|compression| compression.codec()), 0u64);
    // Buffers may overlap, so even plain ones can add up to more than the message.
    for buffer in batch.buffers().into_iter().flatten() {
        let place = usize::try_from(buffer.offset()).ok().zip(usize::try_from(buffer.length()).ok());
        let bytes = place.and_then(|(start, len)| message.data_body.get(start..)?.get(..len));
        let bytes = bytes.ok_or_else(|| malformed("a batch", "a buffer lies outside its message"))?;
        let claim =
            codec.and(bytes.split_first_chunk()).map(|(size, rest)| (i64::from_le_bytes(*size), rest));
        let claim = claim.filter(|(size, _)| *size != UNCOMPRESSED);
        let size = claim.map_or(0, |(size, _)| size.unsigned_abs());
        total = total.saturating_add(size.max(bytes.len() as u64));
        if total > MOST_REQUEST_BYTES as u64 {
            let message = format!("A batch has over {} MiB once it is decoded", MOST_REQUEST_BYTES >> 20);
            return Err(Error::new(Code::LimitExceeded, message).with_hint("Send smaller ones".to_owned()));
        }
        if let (Some((1.., frame)), Some(CompressionType::LZ4_FRAME)) = (claim, codec) {
            let mut decoded = lz4_flex::frame::FrameDecoder::new(frame).take(size + 1);
            if io::copy(&mut decoded, &mut io::sink()).ok() != Some(size) {
                return Err(malformed("a batch", "a buffer does not have the size that it claims"));
            }
        }
    }
    Ok(())
}

/// Takes from `room` about what the batch fills once no rows share a value. `None` if there is too little.
pub fn charge(batch: &RecordBatch, room: &mut usize) -> Option<()> {
    batch.columns().iter().try_for_each(|column| charge_rows(column, 0..column.len(), room))
}

fn charge_rows(array: &dyn Array, rows: Range<usize>, room: &mut usize) -> Option<()> {
    // No value is free, so this also bounds the time that is spent here.
    *room = room.checked_sub(rows.len().saturating_mul(array.data_type().primitive_width().unwrap_or(1)))?;
    let mut valid = rows.clone().filter(|row| array.is_valid(*row));
    let mut spend = |bytes: usize| room.checked_sub(bytes).map(|left| *room = left);
    match array.data_type() {
        DataType::Utf8 => spend(span(array.as_string::<i32>().offsets(), rows).len()),
        DataType::LargeUtf8 => spend(span(array.as_string::<i64>().offsets(), rows).len()),
        DataType::Binary => spend(span(array.as_binary::<i32>().offsets(), rows).len()),
        DataType::LargeBinary => spend(span(array.as_binary::<i64>().offsets(), rows).len()),
        DataType::Utf8View => spend(valid.map(|row| array.as_string_view().value(row).len()).sum()),
        DataType::BinaryView => spend(valid.map(|row| array.as_binary_view().value(row).len()).sum()),
        DataType::FixedSizeBinary(size) => spend(rows.len().saturating_mul(*size as usize)),
        DataType::List(_) => {
            charge_rows(array.as_list::<i32>().values(), span(array.as_list::<i32>().offsets(), rows), room)
        }
        DataType::LargeList(_) => {
            charge_rows(array.as_list::<i64>().values(), span(array.as_list::<i64>().offsets(), rows), room)
        }
        DataType::Map(..) => {
            charge_rows(array.as_map().entries(), span(array.as_map().offsets(), rows), room)
        }
        DataType::FixedSizeList(_, size) => {
            let items = rows.start * *size as usize..rows.end * *size as usize;
            charge_rows(array.as_fixed_size_list().values(), items, room)
        }
        DataType::ListView(_) => charge_list_views::<i32>(array, rows, room),
        DataType::LargeListView(_) => charge_list_views::<i64>(array, rows, room),
        DataType::Struct(_) => {
            array.as_struct().columns().iter().try_for_each(|member| charge_rows(member, rows.clone(), room))
        }
        DataType::Dictionary(..) => downcast_dictionary_array! {
            array => rows.filter_map(|row| array.key(row)).try_for_each(|key| charge_rows(array.values(), key..key + 1, room)),
            _ => None,
        },
        DataType::RunEndEncoded(..) => downcast_run_array! {
            array => valid.try_for_each(|row| {
                let run = array.get_physical_index(row);
                charge_rows(array.values(), run..run + 1, room)
            }),
            _ => None,
        },
        _ => Some(()),
    }
}

fn charge_list_views<O: OffsetSizeTrait>(
    array: &dyn Array,
    mut rows: Range<usize>,
    room: &mut usize,
) -> Option<()> {
    let lists = array.as_list_view::<O>();
    rows.try_for_each(|row| {
        let first = lists.offsets()[row].as_usize();
        charge_rows(lists.values(), first..first + lists.sizes()[row].as_usize(), room)
    })
}

fn span<O: OffsetSizeTrait>(offsets: &[O], rows: Range<usize>) -> Range<usize> {
    offsets[rows.start].as_usize()..offsets[rows.end].as_usize()
}
