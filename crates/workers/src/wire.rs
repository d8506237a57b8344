//! The messages between the daemon and a worker of either language.
//!
//! A message is its size and then its items. A *number* is 8 bytes, little-endian. A *buffer* is a number
//! of bytes, those bytes, and padding to a multiple of 8; a *text* is a buffer of UTF-8. A *type* is
//! Hive's name for it (only the first word for a nested one), the number of its children, and each one's
//! name and type. An *array* is an Arrow array of the type that both sides know: its length, its
//! validity buffer (empty without NULLs), its other buffers, and its children.
//!
//! | Request | Items | Replies before `DONE` |
//! |---|---|---|
//! | `INSPECT` | class | `VALUE`: kind, usage, extended usage |
//! | `OPEN` | instance, entry, arguments, result type | `VALUE`: result type, three flags |
//! | `CALL` | instance, rows, an array for each argument | `VALUE`: array |
//! | `AGGREGATE` | instance, whether final, lists of rows, lists of partial results | `VALUE`: array |
//! | `GENERATE` | instance, rows, an array for each argument | Any `VALUE`s: input rows, array of structs |
//! | `FINISH` | instance | The same |
//! | `CLOSE` | instance | None |
//! | `COLUMNS` | format | `VALUE`: type |
//! | `READ` | format, file name, type | Any `VALUE`s: array of structs |
//!
//! `FAILED`, with a stack trace, takes the place of `DONE`.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, make_array};
use arrow_buffer::Buffer;
use arrow_data::ArrayData;
use arrow_schema::{DataType as ArrowType, FieldRef};
use llap_arrow::Timestamps;
use llap_core::{Code, DataType, Error, Result};

pub(crate) const WORD: usize = 8;
/// Arrays of `VOID` take no bytes, so the size of a message does not bound their length.
const MOST_VOIDS: usize = 1 << 24;

#[derive(Clone, Copy)]
pub(crate) enum Verb {
    Inspect = 1,
    Open,
    Call,
    Aggregate,
    Generate,
    Finish,
    Close,
    Columns,
    Read,
}

pub(crate) const DONE: u64 = 0;
pub(crate) const VALUE: u64 = 1;
pub(crate) const FAILED: u64 = 2;

pub(crate) struct Request {
    bytes: Vec<u8>,
    timestamps: Timestamps,
}

impl Request {
    pub fn new(verb: Verb, timestamps: Timestamps) -> Self {
        let mut request = Self { bytes: vec![0; WORD], timestamps };
        request.number(verb as u64);
        request
    }

    pub fn finish(mut self) -> Vec<u8> {
        let size = (self.bytes.len() - WORD) as u64;
        self.bytes[..WORD].copy_from_slice(&size.to_le_bytes());
        self.bytes
    }

    pub fn number(&mut self, number: u64) -> &mut Self {
        self.bytes.extend_from_slice(&number.to_le_bytes());
        self
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        self.buffer(text.as_bytes())
    }

    pub fn data_type(&mut self, data_type: &DataType) -> &mut Self {
        let (name, children): (_, Vec<(&str, &DataType)>) = match data_type {
            DataType::Array(item) => ("array", vec![("item", item)]),
            DataType::Map(key, value) => ("map", vec![("key", key), ("value", value)]),
            DataType::Struct(fields) => {
                ("struct", fields.iter().map(|it| (&*it.name, &it.data_type)).collect())
            }
            DataType::Union(alternatives) => ("uniontype", alternatives.iter().map(|it| ("", it)).collect()),
            scalar => return self.text(&scalar.to_string()).number(0),
        };
        self.text(name).number(children.len() as u64);
        children.into_iter().fold(self, |request, (name, child)| request.text(name).data_type(child))
    }

    pub fn array(&mut self, array: &ArrayRef, data_type: &DataType) -> Result<&mut Self> {
        let array = llap_arrow::export(array, data_type, self.timestamps)?;
        self.data(&array.to_data());
        Ok(self)
    }

    fn data(&mut self, data: &ArrayData) {
        self.number(data.len() as u64);
        match data.nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) => self.buffer(&nulls.inner().sliced()),
            None => self.buffer(&[]),
        };
        for buffer in data.buffers() {
            // Only an array of bits keeps an offset of its own.
            match data.data_type() {
                ArrowType::Boolean => self.buffer(&buffer.bit_slice(data.offset(), data.len())),
                _ => self.buffer(buffer),
            };
        }
        data.child_data().iter().for_each(|child| self.data(child));
    }

    fn buffer(&mut self, bytes: &[u8]) -> &mut Self {
        self.bytes.reserve(bytes.len() + 4 * WORD);
        self.number(bytes.len() as u64).bytes.extend_from_slice(bytes);
        self.bytes.resize(self.bytes.len().next_multiple_of(WORD), 0);
        self
    }
}

/// The unread rest of a worker's message, which may hold anything.
pub(crate) struct Reply {
    pub rest: Buffer,
    pub timestamps: Timestamps,
}

impl Reply {
    pub fn number(&mut self) -> Result<u64> {
        Ok(u64::from_le_bytes(self.take(WORD as u64)?[..].try_into().map_err(malformed)?))
    }

    pub fn text(&mut self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.buffer()?).into_owned())
    }

    pub fn data_type(&mut self) -> Result<DataType> {
        llap_parser::parse_type(&self.text()?).map_err(malformed)
    }

    /// Fails unless it has `len` rows, where that is given.
    pub fn array(&mut self, data_type: &DataType, len: Option<usize>) -> Result<ArrayRef> {
        let arrow_type = without_text(&llap_arrow::arrow_type(data_type, self.timestamps));
        // Arrow's checks are meant to be complete, but it panics where they are not.
        let array = catch_unwind(AssertUnwindSafe(|| {
            llap_arrow::import(&make_array(self.data(&arrow_type)?), data_type)
        }));
        let array = array.map_err(|payload| malformed(Error::from_panic(&*payload)))??;
        check_tags(&array, data_type)?;
        match len.filter(|len| *len != array.len()) {
            Some(len) => {
                Err(Error::new(Code::Execution, format!("it gave {} values for {len} rows", array.len())))
            }
            None => Ok(array),
        }
    }

    fn data(&mut self, data_type: &ArrowType) -> Result<ArrayData> {
        let (len, validity) = (self.number()?, self.buffer()?);
        if len > MOST_VOIDS.max(self.rest.len() * 8).min(i32::MAX as usize) as u64 {
            return Err(malformed("an array is longer than its message"));
        }
        let (buffers, children) = match data_type {
            ArrowType::Null => (0, &[][..]),
            ArrowType::Binary => (2, &[][..]),
            ArrowType::List(item) | ArrowType::Map(item, _) => (1, std::slice::from_ref(item)),
            ArrowType::Struct(members) => (0, &members[..]),
            _ => (1, &[][..]),
        };
        if !validity.is_empty() && (validity.len() as u64) < len.div_ceil(8) {
            return Err(malformed("a validity buffer is too short"));
        }
        ArrayData::builder(data_type.clone())
            .len(len as usize)
            .null_bit_buffer(Some(validity).filter(|bits| !bits.is_empty()))
            .buffers((0..buffers).map(|_| self.buffer()).collect::<Result<_>>()?)
            .child_data(children.iter().map(|child| self.data(child.data_type())).collect::<Result<_>>()?)
            .align_buffers(true)
            .build()
            .map_err(malformed)
    }

    fn buffer(&mut self) -> Result<Buffer> {
        let size = self.number()?;
        let buffer = self.take(size)?;
        self.take(size.next_multiple_of(WORD as u64) - size).map(|_| buffer)
    }

    fn take(&mut self, size: u64) -> Result<Buffer> {
        if size > self.rest.len() as u64 {
            return Err(malformed("it ends too soon"));
        }
        let taken = self.rest.slice_with_length(0, size as usize);
        self.rest.advance(size as usize);
        Ok(taken)
    }
}

/// Hive's text need not be UTF-8, so it is read as bytes.
fn without_text(data_type: &ArrowType) -> ArrowType {
    let field =
        |field: &FieldRef| Arc::new((**field).clone().with_data_type(without_text(field.data_type())));
    match data_type {
        ArrowType::Utf8 => ArrowType::Binary,
        ArrowType::List(item) => ArrowType::List(field(item)),
        ArrowType::Map(entry, is_sorted) => ArrowType::Map(field(entry), *is_sorted),
        ArrowType::Struct(members) => ArrowType::Struct(members.iter().map(field).collect()),
        other => other.clone(),
    }
}

/// To Arrow a union's tag is any number.
fn check_tags(array: &dyn Array, data_type: &DataType) -> Result<()> {
    use arrow_array::cast::AsArray;
    use llap_core::array::AsLayout;
    if let Some(element) = data_type.element() {
        return check_tags(array.as_list::<i32>().values(), &element);
    }
    let Some(members) = array.as_struct_opt() else { return Ok(()) };
    if let DataType::Union(alternatives) = data_type {
        let is_known = |tag: i64| (0..alternatives.len() as i64).contains(&tag);
        let mut tags = members.column(0).longs().iter().enumerate();
        if tags.any(|(row, tag)| array.is_valid(row) && !tag.is_some_and(is_known)) {
            return Err(malformed("a union has an unknown tag"));
        }
    }
    members.columns().iter().zip(data_type.members()).try_for_each(|(member, it)| check_tags(member, &it))
}

pub(crate) fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::new(Code::Execution, format!("its worker's reply is malformed: {cause}"))
}
