//! Text files, one row a line. This module finds the lines; a [`SerDe`] gives them meaning.
//!
//! A plain file is cut into units at fixed offsets, and a line belongs to the unit that it starts in.
//! A compressed file is one unit.

mod charset;
mod compression;
mod csv;
mod delimited;
mod flat_json;
mod json;
mod lines;
mod regex;
mod script;
#[cfg(test)]
mod tests;
mod timestamps;
mod tokenize;
mod values;
mod write;

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use llap_core::array::{Part, Rows};
use llap_core::{Code, Error, Result};

use crate::{ByteSource, Codec, Estimate, FileReader, FileWriter, Format, Schema, Unit};
pub(crate) use charset::Charset;
pub(crate) use delimited::Delimited;
use lines::Margins;
pub use script::script_lines;

const UNIT_BYTES: u64 = 8 << 20;
/// Lines are parsed a column at a time, in blocks that stay in the processor's cache meanwhile.
const BLOCK_BYTES: usize = 256 << 10;
const SAMPLE_PLACES: u64 = 4;
const SAMPLE_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy)]
pub(crate) enum Text {
    /// `LazySimpleSerDe`
    Delimited,
    /// `MultiDelimitSerDe`
    MultiDelimited,
    /// `OpenCSVSerde`
    Csv,
    /// `JsonSerDe`
    Json,
    /// `RegexSerDe`
    Regex,
}

trait SerDe: Send + Sync {
    /// Some columns of whole lines in UTF-8, or why they are malformed.
    fn parse(&self, lines: &[u8], columns: &[usize]) -> Result<Vec<ArrayRef>, String>;

    fn count_rows(&self, lines: &[u8]) -> usize {
        lines::split(lines).count()
    }

    /// Appends a line, without its end.
    fn write_row(&self, rows: &Rows, row: usize, out: &mut Vec<u8>);
}

impl Text {
    fn serde(self, schema: &Arc<Schema>) -> Result<Box<dyn SerDe>> {
        for key in ["line.delim", "textinputformat.record.delimiter"] {
            if schema.property(key).is_some_and(|end| !matches!(end, "\n" | "10")) {
                return Err(Error::unsupported(format!("A line end other than a newline ({key})")));
            }
        }
        Ok(match self {
            Self::Delimited => Box::new(Delimited::new(schema)?),
            Self::MultiDelimited => Box::new(Delimited::with_long_delimiter(schema)?),
            Self::Csv => Box::new(csv::Csv::new(schema)?),
            Self::Json => Box::new(json::Json::new(schema)?),
            Self::Regex => Box::new(regex::Regex::new(schema)?),
        })
    }
}

impl Format for Text {
    fn open(&self, source: &dyn ByteSource, schema: &Arc<Schema>) -> Result<Box<dyn FileReader>> {
        let (compression, margins) = (Codec::of_file(source.name())?, Margins::of(schema)?);
        let body = if compression.is_some() { 0..source.size() } else { margins.body(source)? };
        let unit_bytes = if compression.is_some() { source.size().max(1) } else { UNIT_BYTES };
        let starts = body.clone().step_by(unit_bytes as usize);
        let units =
            starts.map(|start| Unit { bytes: unit_bytes.min(body.end - start), part_rows: None }).collect();
        let (serde, charset) = (self.serde(schema)?, Charset::of(schema)?);
        Ok(Box::new(TextReader {
            serde,
            charset,
            compression,
            margins,
            body,
            units,
            width: schema.columns.len(),
        }))
    }

    fn writer(&self, schema: &Arc<Schema>) -> Result<Box<dyn FileWriter>> {
        if matches!(self, Self::Regex) {
            return Err(Error::unsupported("Writing with RegexSerDe"));
        }
        Ok(Box::new(write::TextWriter::new(self.serde(schema)?, schema)?))
    }

    fn has_only_strings(&self) -> bool {
        matches!(self, Self::Csv)
    }

    fn is_columnar(&self) -> bool {
        false
    }

    fn reads_table_property(&self, key: &str) -> bool {
        ["input.regex", "serialization.", "skip.", "text.", "textinputformat.", "timestamp."]
            .iter()
            .any(|prefix| key.starts_with(prefix))
            || [".delim", "Char"].iter().any(|suffix| key.ends_with(suffix))
    }
}

struct TextReader {
    serde: Box<dyn SerDe>,
    charset: Charset,
    compression: Option<Codec>,
    margins: Margins,
    /// The bytes of a plain file between its header and its footer.
    body: Range<u64>,
    units: Vec<Unit>,
    width: usize,
}

impl TextReader {
    /// Gives a unit's lines in blocks.
    fn read(
        &self,
        source: &dyn ByteSource,
        unit: usize,
        mut take: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut take = |text: &[u8]| lines::blocks(text, BLOCK_BYTES).try_for_each(&mut take);
        if let Some(compression) = self.compression {
            return compression.read_lines(source, self.margins, |text| take(text).map(|()| true));
        }
        let start = self.body.start + unit as u64 * UNIT_BYTES;
        take(&lines::starting_within(source, start..start + self.units[unit].bytes, &self.body)?)
    }

    fn parse(&self, source: &dyn ByteSource, lines: &[u8], columns: &[usize]) -> Result<Vec<ArrayRef>> {
        let lines = self.charset.decode(lines);
        if lines.len() >= i32::MAX as usize {
            return Err(Error::new(
                Code::LimitExceeded,
                format!("File {} has a line of over 2 GB", source.name()),
            ));
        }
        self.serde.parse(&lines, columns).map_err(|cause| source.corrupt(&cause))
    }

    /// Whole lines from several places, and the size of the text that they stand for.
    fn sample(&self, source: &dyn ByteSource) -> Result<(Vec<u8>, u64)> {
        if let Some(compression) = self.compression {
            return compression.sample(source, self.margins);
        }
        let (size, mut sample) = (self.body.end - self.body.start, Vec::new());
        let is_small = size <= SAMPLE_PLACES * SAMPLE_BYTES;
        let (places, length) = if is_small { (1, size) } else { (SAMPLE_PLACES, SAMPLE_BYTES) };
        for place in 0..places {
            let start = self.body.start + (size - length) * place / (SAMPLE_PLACES - 1);
            sample.extend_from_slice(&lines::starting_within(source, start..start + length, &self.body)?);
        }
        Ok((sample, size))
    }
}

impl FileReader for TextReader {
    fn row_offsets(&self, source: &dyn ByteSource, unit: usize) -> Result<Vec<i64>> {
        if self.compression.is_some() || self.margins.footer > 0 {
            return Err(crate::offsets_unknown(source));
        }
        let start = self.body.start + unit as u64 * UNIT_BYTES;
        let mut offset = lines::first_start(source, start, start + self.units[unit].bytes, &self.body)?;
        let mut offsets = Vec::new();
        self.read(source, unit, |block| {
            for line in lines::blocks(block, 0) {
                // A byte order mark counts as part of the first line.
                let is_first = offset == self.body.start && self.margins.header == 0;
                offsets.push(if is_first { 0 } else { offset as i64 });
                offset += line.len() as u64;
            }
            Ok(())
        })?;
        Ok(offsets)
    }

    fn memory_bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&self.units[..])
    }

    fn units(&self) -> &[Unit] {
        &self.units
    }

    fn decode(
        &self,
        source: &dyn ByteSource,
        unit: usize,
        _: &[usize],
        columns: &[usize],
    ) -> Result<Vec<Vec<Part>>> {
        let mut pieces = vec![Vec::new(); columns.len()];
        self.read(source, unit, |lines| {
            let arrays = self.parse(source, lines, columns)?;
            pieces.iter_mut().zip(arrays).for_each(|(pieces, array)| pieces.push(Part::Plain(array)));
            Ok(())
        })?;
        Ok(pieces)
    }

    fn count_rows(&self, source: &dyn ByteSource, unit: usize) -> Result<u64> {
        let mut rows = 0;
        self.read(source, unit, |text| {
            rows += self.serde.count_rows(text) as u64;
            Ok(())
        })?;
        Ok(rows)
    }

    fn estimate(&self, source: &dyn ByteSource) -> Result<Estimate> {
        let (text, size) = self.sample(source)?;
        let len = self.serde.count_rows(&text);
        let columns = self.parse(source, &text, &(0..self.width).collect::<Vec<_>>())?;
        let rows = (len as f64 * size as f64 / text.len().max(1) as f64).round() as u64;
        Ok(Estimate { rows, columns: Vec::new(), sample: Some(Rows { columns, len }) })
    }
}
