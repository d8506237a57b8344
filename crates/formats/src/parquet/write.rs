//! Writes Parquet in the types that Hive writes. Timestamps are INT96, the one form that holds both
//! nanoseconds and the year 9999.

use std::cmp::Reverse;
use std::sync::Arc;

use arrow_array::ArrayRef;
use bytes::Bytes;
use llap_core::array::{AsLayout, Rows};
use llap_core::java_time::{EPOCH_JULIAN_DAY, hybrid_day};
use llap_core::text::calendar::split;
use llap_core::{Code, DataType, Error, Layout, Result};
use parking_lot::Mutex;
use parquet::basic::{Compression, GzipLevel, ZstdLevel};
use parquet::column::writer::{ColumnCloseResult, ColumnWriter, get_column_writer};
use parquet::data_type::{ByteArray, FixedLenByteArray, Int96};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesPtr};
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::types::{ColumnDescPtr, ColumnPath, Type};

use super::delta::{Flavor, IS_DELTA};
use super::leaf::PROLEPTIC_KEY;
use super::shred::{Leaf, field_type, shred};
use crate::{FileWriter, ForEach, Schema};

pub struct Writer {
    schema: Arc<Schema>,
    file: SerializedFileWriter<Vec<u8>>,
}

pub fn failed(error: impl Into<ParquetError>) -> Error {
    Error::internal(format!("Cannot encode Parquet: {}", error.into()))
}

impl Writer {
    pub fn new(schema: &Arc<Schema>) -> Result<Self> {
        let mut flavor = Flavor::of(schema);
        let fields = schema.columns.iter().map(|field| field_type(field, &mut flavor));
        let root = Type::group_type_builder("hive_schema").with_fields(fields.collect::<Result<_>>()?);
        let file = SerializedFileWriter::new(
            Vec::new(),
            root.build().map_err(failed)?.into(),
            properties(schema)?.into(),
        );
        Ok(Self { schema: schema.clone(), file: file.map_err(failed)? })
    }

    fn drain(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.file.flush().map_err(failed)?;
        out.append(&mut std::mem::take(self.file.inner_mut()));
        Ok(())
    }
}

impl FileWriter for Writer {
    fn write_unit(&mut self, batches: &[Rows], for_each: &ForEach, out: &mut Vec<u8>) -> Result<()> {
        let (fields, stored, properties) =
            (&self.schema.columns, self.file.schema_descr(), self.file.properties());
        let mut leaves_of = vec![Vec::new(); fields.len()];
        (0..stored.num_columns())
            .for_each(|leaf| leaves_of[stored.get_column_root_idx(leaf)].push(stored.column(leaf)));
        let chunks: Vec<_> = fields.iter().map(|_| Mutex::new(Vec::new())).collect();
        // A large column that began last would leave the other threads idle.
        let mut order = Vec::from_iter(0..fields.len());
        order.sort_by_key(|&column| Reverse(cost(&fields[column].data_type)));
        for_each(fields.len(), &|task| {
            let column = order[task];
            let shredded =
                batches.iter().map(|batch| shred(&batch.columns[column], &fields[column].data_type));
            let shredded = shredded.collect::<Result<Vec<_>>>()?;
            for (position, leaf) in leaves_of[column].iter().enumerate() {
                let pieces = shredded.iter().map(|leaves| &leaves[position]);
                chunks[column].lock().push(encode(leaf, properties, pieces).map_err(failed)?);
            }
            Ok(())
        })?;
        let mut group = self.file.next_row_group().map_err(failed)?;
        for (bytes, chunk) in chunks.into_iter().flat_map(Mutex::into_inner) {
            group.append_column(&bytes, chunk).map_err(failed)?;
        }
        group.close().map_err(failed)?;
        self.drain(out)
    }

    fn finish(mut self: Box<Self>, out: &mut Vec<u8>) -> Result<()> {
        self.file.finish().map_err(failed)?;
        self.drain(out)
    }

    fn extension(&self) -> &'static str {
        if self.schema.flag(IS_DELTA) { ".parquet" } else { "" }
    }
}

/// Ranks types by how long their values take to encode.
fn cost(data_type: &DataType) -> u8 {
    match data_type.layout() {
        Layout::Nested => 3,
        Layout::Bytes => 2,
        _ => matches!(data_type, DataType::Decimal(..) | DataType::Timestamp).into(),
    }
}

fn properties(schema: &Schema) -> Result<WriterProperties> {
    let name = schema.property("parquet.compression").unwrap_or("UNCOMPRESSED");
    let compression = match name.trim().to_ascii_uppercase().as_str() {
        "UNCOMPRESSED" | "NONE" => Compression::UNCOMPRESSED,
        "SNAPPY" => Compression::SNAPPY,
        "GZIP" => Compression::GZIP(GzipLevel::default()),
        "ZSTD" => Compression::ZSTD(ZstdLevel::default()),
        "LZ4" => Compression::LZ4,
        "LZ4_RAW" => Compression::LZ4_RAW,
        _ => {
            let expected = "UNCOMPRESSED, SNAPPY, GZIP, ZSTD, LZ4 or LZ4_RAW";
            let message = format!("Table property parquet.compression is '{name}', but must be {expected}");
            return Err(Error::new(Code::InvalidSetting, message));
        }
    };
    let is_off = |key: &str| schema.property(key).is_some_and(|value| value.eq_ignore_ascii_case("false"));
    let mut properties = WriterProperties::builder()
        .set_created_by(format!("llap version {} (build 0)", env!("CARGO_PKG_VERSION")))
        .set_key_value_metadata(Some(vec![KeyValue::new(PROLEPTIC_KEY.into(), "true".to_owned())]))
        .set_compression(compression)
        .set_dictionary_enabled(!is_off("parquet.enable.dictionary"))
        .set_statistics_enabled(EnabledStatistics::Page);
    for field in &schema.columns {
        let of_column = format!("parquet.bloom.filter.enabled#{}", field.name);
        if schema.flag(&of_column) || (schema.flag("parquet.bloom.filter.enabled") && !is_off(&of_column)) {
            properties =
                properties.set_column_bloom_filter_enabled(ColumnPath::new(vec![field.name.clone()]), true);
        }
    }
    Ok(properties.build())
}

/// One column chunk, at offset 0 of its own buffer.
fn encode<'a>(
    leaf: &ColumnDescPtr,
    properties: &WriterPropertiesPtr,
    pieces: impl Iterator<Item = &'a Leaf>,
) -> ParquetResult<(Bytes, ColumnCloseResult)> {
    let mut sink = TrackedWrite::new(Vec::new());
    let mut writer =
        get_column_writer(leaf.clone(), properties.clone(), Box::new(SerializedPageWriter::new(&mut sink)));
    for Leaf { values, definitions, repetitions } in pieces {
        let (definitions, repetitions) =
            (Some(&definitions[..]), (leaf.max_rep_level() > 0).then_some(&repetitions[..]));
        macro_rules! write_all {
            ($writer:ident, $values:expr) => {
                $writer.write_batch(&$values.collect::<Vec<_>>(), definitions, repetitions)?
            };
        }
        match &mut writer {
            ColumnWriter::BoolColumnWriter(to) => write_all!(to, values.bools().values().iter()),
            ColumnWriter::Int32ColumnWriter(to) => {
                write_all!(to, values.longs().values().iter().map(|&value| value as i32))
            }
            // A Delta table's timestamps are microseconds.
            ColumnWriter::Int64ColumnWriter(to) if values.layout() == Layout::Wide => {
                write_all!(to, values.wides().values().iter().map(|nanos| nanos.div_euclid(1000) as i64))
            }
            ColumnWriter::Int64ColumnWriter(to) => {
                to.write_batch(values.longs().values(), definitions, repetitions)?
            }
            ColumnWriter::Int96ColumnWriter(to) => {
                write_all!(to, values.wides().values().iter().copied().map(int96))
            }
            ColumnWriter::FloatColumnWriter(to) => {
                write_all!(to, values.doubles().values().iter().map(|&value| value as f32))
            }
            ColumnWriter::DoubleColumnWriter(to) => {
                to.write_batch(values.doubles().values(), definitions, repetitions)?
            }
            ColumnWriter::ByteArrayColumnWriter(to) => {
                let mut all = Bytes::from(values.bytes().bytes_iter().collect::<Vec<_>>().concat());
                write_all!(
                    to,
                    values.bytes().lengths().map(|length| ByteArray::from(all.split_to(length as usize)))
                )
            }
            ColumnWriter::FixedLenByteArrayColumnWriter(to) => {
                let length = leaf.type_length() as usize;
                let mut all = decimal_bytes(values, length);
                write_all!(
                    to,
                    (0..values.len()).map(|_| FixedLenByteArray::from(ByteArray::from(all.split_to(length))))
                )
            }
        };
    }
    let chunk = writer.close()?;
    Ok((sink.into_inner()?.into(), chunk))
}

fn int96(clock: i128) -> Int96 {
    let (day, nanos) = split(clock);
    Int96::from(vec![nanos as u32, (nanos >> 32) as u32, (hybrid_day(day) + EPOCH_JULIAN_DAY) as u32])
}

fn decimal_bytes(values: &ArrayRef, length: usize) -> Bytes {
    let mut bytes = Vec::with_capacity(values.len() * length);
    let mut append = |digits: i128| bytes.extend_from_slice(&digits.to_be_bytes()[16 - length..]);
    match values.layout() {
        Layout::Long => values.longs().values().iter().for_each(|&digits| append(digits.into())),
        _ => values.wides().values().iter().for_each(|&digits| append(digits)),
    }
    bytes.into()
}
