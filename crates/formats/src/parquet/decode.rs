//! Decodes some rows of one row group, a top-level column at a time.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt32Type;
use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType as ArrowType, Field as ArrowField, Fields};
use bytes::Bytes;
use llap_core::array::{self, BytesArray, Part};
use llap_core::{DataType, Field, Layout, Result};
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::fetch::{Fetched, fetch};
use super::leaf::stored_type;
use super::{Failure, ParquetFile, screen};
use crate::{ByteSource, evolution};

/// Bounds what a corrupt row count can make the library allocate.
const BATCH_ROWS: usize = 1 << 17;

impl ParquetFile {
    pub(super) fn decode_rows(
        &self,
        source: &dyn ByteSource,
        group: &RowGroupMetaData,
        wanted: &[Range<usize>],
        columns: &[usize],
    ) -> Result<Vec<Vec<Part>>, Failure> {
        let stored = columns.iter().filter_map(|&column| self.columns[column]);
        let chunks: Vec<_> = stored.map(|first_leaf| chunks_of(group, first_leaf)).collect();
        let mut fetched = fetch(source, &chunks, wanted, group.num_rows() as usize)?.into_iter();
        let decode = |&column: &usize| {
            let field = &self.schema.columns[column];
            match self.columns[column].and_then(|first_leaf| Some((first_leaf, fetched.next()?))) {
                Some((first_leaf, pages)) => {
                    Ok(pages.keep(&self.decode_column(source, group, first_leaf, field, &pages)?, wanted))
                }
                None => {
                    let rows = wanted.iter().map(Range::len).sum();
                    Ok(match super::delta::constant_of(&self.schema, column) {
                        Some(text) => super::delta::repeated(text, rows),
                        None => evolution::missing(&field.data_type, rows),
                    })
                }
            }
        };
        columns.iter().map(decode).collect()
    }

    fn decode_column(
        &self,
        source: &dyn ByteSource,
        group: &RowGroupMetaData,
        first_leaf: usize,
        field: &Field,
        fetched: &Fetched,
    ) -> Result<Vec<Part>, Failure> {
        let root = physical_only(group.schema_descr().get_column_root(first_leaf))?;
        let schema =
            SchemaDescriptor::new(Type::group_type_builder("file").with_fields(vec![root]).build()?.into());
        let (chunks, bytes, rows) = (chunks_of(group, first_leaf), &fetched.leaves, fetched.row_count());
        let hint = bytes_hint(&schema, &chunks[0], &field.data_type);
        let levels = parquet_to_arrow_field_levels(&schema, ProjectionMask::all(), hint.as_ref())?;
        if !bytes
            .iter()
            .zip(chunks)
            .all(|(bytes, chunk)| screen::are_sane_pages(bytes, chunk.uncompressed_size()))
        {
            return Err(Failure::Corrupt(format!("a page header of column {} is malformed", field.name)));
        }
        let pages = Pages { metadata: &self.metadata, group, chunks, bytes, rows };

        let (mut parts, mut decoded) = (Vec::new(), 0);
        for batch in
            ParquetRecordBatchReader::try_new_with_row_groups(&levels, &pages, rows.min(BATCH_ROWS), None)?
        {
            let batch = batch.map_err(|error| Failure::Corrupt(error.to_string()))?;
            decoded += batch.num_rows();
            if decoded > rows {
                break;
            }
            let part = self.part(batch.column(0), first_leaf, &field.data_type);
            parts.push(part.map_err(|error| evolution::name_column(source, &field.name, &error))?);
        }
        if decoded != rows {
            return Err(Failure::Corrupt(format!(
                "column {} does not have the rows of its row group",
                field.name
            )));
        }
        Ok(parts)
    }

    fn part(&self, values: &ArrayRef, leaf: usize, wanted: &DataType) -> Result<Part> {
        let Some(dictionary) = values.as_dictionary_opt::<UInt32Type>() else {
            return self.shape(values, leaf, wanted).map(Part::Plain);
        };
        let (codes, nulls) = (dictionary.keys().values().clone(), dictionary.nulls().cloned());
        let part = Part::Dictionary {
            codes,
            nulls,
            values: BytesArray::from(dictionary.values().as_binary::<i32>()),
        };
        evolution::convert_part(part, &DataType::String, wanted, &self.schema.settings.zone)
    }

    /// Gives physical `values`, whose first leaf is `leaf`, the wanted type. Members match by name.
    fn shape(&self, values: &ArrayRef, leaf: usize, wanted: &DataType) -> Result<ArrayRef> {
        let nulls = values.nulls().cloned();
        match (values.data_type(), wanted) {
            (ArrowType::List(_), DataType::Array(item)) => {
                let lists = values.as_list::<i32>();
                Ok(array::list(lists.offsets().clone(), self.shape(lists.values(), leaf, item)?, nulls))
            }
            (ArrowType::Map(..), DataType::Map(key, value)) => {
                let maps = values.as_map();
                let first_value_leaf = leaf + leaf_count(maps.key_type());
                let members = vec![
                    self.shape(maps.keys(), leaf, key)?,
                    self.shape(maps.values(), first_value_leaf, value)?,
                ];
                Ok(array::list(
                    maps.offsets().clone(),
                    array::structs(members, None, maps.keys().len()),
                    nulls,
                ))
            }
            (ArrowType::Struct(stored), DataType::Struct(fields)) => {
                let member = |field: &Field| match stored
                    .iter()
                    .position(|one| one.name().eq_ignore_ascii_case(&field.name))
                {
                    Some(position) => {
                        let before: usize =
                            stored[..position].iter().map(|one| leaf_count(one.data_type())).sum();
                        self.shape(values.as_struct().column(position), leaf + before, &field.data_type)
                    }
                    None => Ok(array::nulls(&field.data_type, values.len())),
                };
                Ok(array::structs(fields.iter().map(member).collect::<Result<_>>()?, nulls, values.len()))
            }
            // Some writers wrap a list's item in a struct of one member.
            (ArrowType::Struct(stored), _) if stored.len() == 1 && nulls.is_none() => {
                self.shape(values.as_struct().column(0), leaf, wanted)
            }
            (stored, _) if stored.is_nested() => {
                Err(evolution::mismatch("a nested type of another shape", wanted))
            }
            _ => {
                self.dialect.read(&self.metadata.file_metadata().schema_descr().column(leaf), values, wanted)
            }
        }
    }
}

/// The chunks of the top-level column that begins with a leaf.
fn chunks_of(group: &RowGroupMetaData, first_leaf: usize) -> &[ColumnChunkMetaData] {
    let root = |leaf| group.schema_descr().get_column_root_idx(leaf);
    let leaves = (first_leaf..group.num_columns()).take_while(|&leaf| root(leaf) == root(first_leaf));
    &group.columns()[first_leaf..][..leaves.count()]
}

fn leaf_count(data_type: &ArrowType) -> usize {
    match data_type {
        ArrowType::List(item) | ArrowType::Map(item, _) => leaf_count(item.data_type()),
        ArrowType::Struct(members) => members.iter().map(|member| leaf_count(member.data_type())).sum(),
        _ => 1,
    }
}

/// A type whose leaves have no logical types. INT96 becomes 12 bytes, which are encoded alike, because
/// the library would narrow it to 64 bits.
fn physical_only(field: &Type) -> ParquetResult<TypePtr> {
    let info = field.get_basic_info();
    let stripped = match field {
        Type::PrimitiveType { physical_type, type_length, .. } => {
            let is_int96 = *physical_type == Physical::INT96;
            let (physical, length) =
                if is_int96 { (Physical::FIXED_LEN_BYTE_ARRAY, 12) } else { (*physical_type, *type_length) };
            Type::primitive_type_builder(info.name(), physical)
                .with_length(length)
                .with_repetition(info.repetition())
                .build()
        }
        Type::GroupType { fields, .. } => Type::group_type_builder(info.name())
            .with_repetition(info.repetition())
            .with_converted_type(info.converted_type())
            .with_fields(fields.iter().map(|field| physical_only(field)).collect::<ParquetResult<_>>()?)
            .build(),
    };
    stripped.map(Arc::new)
}

/// Asks for a top-level column of bytes as its dictionary if every page uses that, or else as views.
fn bytes_hint(schema: &SchemaDescriptor, chunk: &ColumnChunkMetaData, wanted: &DataType) -> Option<Fields> {
    let leaf = chunk.column_descr();
    if leaf.physical_type() != Physical::BYTE_ARRAY
        || leaf.path().parts().len() > 1
        || leaf.max_rep_level() > 0
    {
        return None;
    }
    let is_coded = |encoding| matches!(encoding, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY);
    let is_dictionary = wanted.layout() == Layout::Bytes
        && stored_type(leaf, wanted) == Some(DataType::String)
        && match chunk.page_encoding_stats_mask() {
            Some(of_pages) => of_pages.encodings().all(is_coded),
            None => chunk.encodings().any(is_coded),
        };
    let dictionary = ArrowType::Dictionary(ArrowType::UInt32.into(), ArrowType::Binary.into());
    let data_type = if is_dictionary { dictionary } else { ArrowType::BinaryView };
    Some(vec![ArrowField::new(schema.column(0).name(), data_type, true)].into())
}

/// Pages of one top-level column, in memory.
struct Pages<'a> {
    metadata: &'a ParquetMetaData,
    group: &'a RowGroupMetaData,
    chunks: &'a [ColumnChunkMetaData],
    bytes: &'a [Bytes],
    rows: usize,
}

impl RowGroups for Pages<'_> {
    fn num_rows(&self) -> usize {
        self.rows
    }

    fn column_chunks(&self, leaf: usize) -> ParquetResult<Box<dyn PageIterator>> {
        let at_start = self.chunks[leaf]
            .clone()
            .into_builder()
            .set_dictionary_page_offset(None)
            .set_data_page_offset(0)
            .set_total_compressed_size(self.bytes[leaf].len() as i64);
        let pages = SerializedPageReader::new(
            Arc::new(self.bytes[leaf].clone()),
            &at_start.build()?,
            self.num_rows(),
            None,
        )?;
        Ok(Box::new(OneChunk(Some(Box::new(pages)))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.group))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.metadata
    }
}

struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = ParquetResult<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}
