//! Bounds what a client's batch takes once it is decoded.
//!
//! Arrow's reader allocates whatever size a compressed buffer claims, and reads LZ4 beyond that size.

use std::io::{self, Read};

use arrow_flight::FlightData;
use arrow_ipc::CompressionType;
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
