//! Thrift's binary protocol, as a tree of numbered fields.
//!
//! Hive's messages are small and shallow, so a tree is cheaper to keep than generated code. It also
//! carries the fields that we do not know, so an object that we change and send back loses none.
//!
//! # Invariants
//!
//! - Decoding allocates only for bytes that have arrived, and never beyond the caller's budget.
//! - Nesting is bounded, so no input overflows the stack.

use std::io::{self, Read};

const MAX_DEPTH: usize = 32;
const VERSION_1: u32 = 0x8001_0000;

/// The type tags on the wire.
pub mod tag {
    pub const STOP: u8 = 0;
    pub const BOOL: u8 = 2;
    pub const BYTE: u8 = 3;
    pub const DOUBLE: u8 = 4;
    pub const I16: u8 = 6;
    pub const I32: u8 = 8;
    pub const I64: u8 = 10;
    pub const BYTES: u8 = 11;
    pub const STRUCT: u8 = 12;
    pub const MAP: u8 = 13;
    pub const SET: u8 = 14;
    pub const LIST: u8 = 15;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub method: String,
    pub kind: u8,
    pub sequence: i32,
    pub body: Struct,
}

impl Message {
    pub const CALL: u8 = 1;
    pub const REPLY: u8 = 2;
    pub const EXCEPTION: u8 = 3;

    /// Reads one message, which may take `budget_bytes` of memory.
    pub fn read(input: &mut dyn Read, budget_bytes: usize) -> io::Result<Self> {
        let mut decoder = Decoder { input, budget_bytes };
        let header = u32::from_be_bytes(decoder.array()?);
        if header & 0xffff_0000 != VERSION_1 {
            return Err(malformed("not a Thrift message"));
        }
        let method = String::from_utf8_lossy(&decoder.bytes()?).into_owned();
        let sequence = i32::from_be_bytes(decoder.array()?);
        Ok(Self { method, kind: header as u8, sequence, body: decoder.fields(0)? })
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        out.extend((VERSION_1 | u32::from(self.kind)).to_be_bytes());
        write_bytes(out, self.method.as_bytes());
        out.extend(self.sequence.to_be_bytes());
        self.body.write(out);
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Bool(bool),
    Byte(i8),
    I16(i16),
    I32(i32),
    I64(i64),
    Double(f64),
    Bytes(Vec<u8>),
    Struct(Struct),
    /// The tag of the items, and the items. A set is read as a list.
    List(u8, Vec<Value>),
    /// The same, to be written as a set.
    Set(u8, Vec<Value>),
    /// The tags of keys and values, and the entries.
    Map(u8, u8, Vec<(Value, Value)>),
    /// The tag of the items, their number, and their wire form. Result columns are written this way.
    EncodedList(u8, usize, Vec<u8>),
}

impl Value {
    pub fn structs(items: impl IntoIterator<Item = Struct>) -> Self {
        Self::List(tag::STRUCT, items.into_iter().map(Self::Struct).collect())
    }

    pub fn lists(items: impl IntoIterator<Item = Self>) -> Self {
        Self::List(tag::LIST, items.into_iter().collect())
    }

    pub fn texts<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> Self {
        Self::List(tag::BYTES, items.into_iter().map(|item| item.as_ref().into()).collect())
    }

    pub fn longs(items: impl IntoIterator<Item = i64>) -> Self {
        Self::List(tag::I64, items.into_iter().map(Self::I64).collect())
    }

    pub fn text_map<'a>(entries: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let entries = entries.into_iter().map(|(key, value)| (key.into(), value.into()));
        Self::Map(tag::BYTES, tag::BYTES, entries.collect())
    }

    pub fn as_integer(&self) -> Option<i64> {
        match *self {
            Self::Byte(value) => Some(value.into()),
            Self::I16(value) => Some(value.into()),
            Self::I32(value) => Some(value.into()),
            Self::I64(value) => Some(value),
            _ => None,
        }
    }

    pub fn as_bytes(&self) -> Option<&[u8]> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }

    /// `None` also for bytes that are not UTF-8.
    pub fn as_text(&self) -> Option<&str> {
        str::from_utf8(self.as_bytes()?).ok()
    }

    pub fn as_struct(&self) -> Option<&Struct> {
        if let Self::Struct(fields) = self { Some(fields) } else { None }
    }

    fn tag(&self) -> u8 {
        match self {
            Self::Bool(_) => tag::BOOL,
            Self::Byte(_) => tag::BYTE,
            Self::I16(_) => tag::I16,
            Self::I32(_) => tag::I32,
            Self::I64(_) => tag::I64,
            Self::Double(_) => tag::DOUBLE,
            Self::Bytes(_) => tag::BYTES,
            Self::Struct(_) => tag::STRUCT,
            Self::List(..) | Self::EncodedList(..) => tag::LIST,
            Self::Set(..) => tag::SET,
            Self::Map(..) => tag::MAP,
        }
    }

    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Bool(value) => out.push(u8::from(*value)),
            Self::Byte(value) => out.extend(value.to_be_bytes()),
            Self::I16(value) => out.extend(value.to_be_bytes()),
            Self::I32(value) => out.extend(value.to_be_bytes()),
            Self::I64(value) => out.extend(value.to_be_bytes()),
            Self::Double(value) => out.extend(value.to_be_bytes()),
            Self::Bytes(bytes) => write_bytes(out, bytes),
            Self::Struct(fields) => fields.write(out),
            Self::List(tag, items) | Self::Set(tag, items) => {
                out.push(*tag);
                write_length(out, items.len());
                items.iter().for_each(|item| item.write(out));
            }
            Self::EncodedList(tag, len, items) => {
                out.push(*tag);
                write_length(out, *len);
                out.extend_from_slice(items);
            }
            Self::Map(key_tag, value_tag, entries) => {
                out.extend([*key_tag, *value_tag]);
                write_length(out, entries.len());
                for (key, value) in entries {
                    key.write(out);
                    value.write(out);
                }
            }
        }
    }
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from!(bool => Bool, i16 => I16, i32 => I32, i64 => I64, f64 => Double, &str => Bytes, Vec<u8> => Bytes, Struct => Struct);

/// Getters treat a field of another type as absent, as generated Thrift code does.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Struct(Vec<(i16, Value)>);

impl Struct {
    pub fn new() -> Self {
        Self::default()
    }

    #[must_use]
    pub fn with(mut self, id: i16, value: impl Into<Value>) -> Self {
        self.0.push((id, value.into()));
        self
    }

    #[must_use]
    pub fn with_optional(self, id: i16, value: Option<impl Into<Value>>) -> Self {
        match value {
            Some(value) => self.with(id, value),
            None => self,
        }
    }

    /// Replaces a field, or adds it.
    pub fn set(&mut self, id: i16, value: impl Into<Value>) {
        match self.0.iter_mut().find(|(field, _)| *field == id) {
            Some((_, old)) => *old = value.into(),
            None => self.0.push((id, value.into())),
        }
    }

    pub fn remove(&mut self, id: i16) -> Option<Value> {
        let position = self.0.iter().position(|(field, _)| *field == id)?;
        Some(self.0.remove(position).1)
    }

    pub fn fields(&self) -> impl Iterator<Item = (i16, &Value)> {
        self.0.iter().map(|(id, value)| (*id, value))
    }

    pub fn get(&self, id: i16) -> Option<&Value> {
        self.0.iter().find(|(field, _)| *field == id).map(|(_, value)| value)
    }

    pub fn into_child(self, id: i16) -> Option<Struct> {
        self.0.into_iter().find_map(|field| match field {
            (field, Value::Struct(child)) if field == id => Some(child),
            _ => None,
        })
    }

    /// The member that a union holds.
    pub fn member(&self) -> Option<&Value> {
        self.0.first().map(|(_, value)| value)
    }

    pub fn flag(&self, id: i16) -> bool {
        self.get(id) == Some(&Value::Bool(true))
    }

    pub fn integer(&self, id: i16) -> Option<i64> {
        self.get(id)?.as_integer()
    }

    pub fn bytes(&self, id: i16) -> Option<&[u8]> {
        self.get(id)?.as_bytes()
    }

    pub fn text(&self, id: i16) -> Option<&str> {
        self.get(id)?.as_text()
    }

    pub fn child(&self, id: i16) -> Option<&Struct> {
        self.get(id)?.as_struct()
    }

    pub fn list(&self, id: i16) -> &[Value] {
        if let Some(Value::List(_, items)) = self.get(id) { items } else { &[] }
    }

    /// The items of a list of structs.
    pub fn children(&self, id: i16) -> impl Iterator<Item = &Struct> {
        self.list(id).iter().filter_map(Value::as_struct)
    }

    /// The items of a list of strings.
    pub fn texts(&self, id: i16) -> Vec<String> {
        let items = self.list(id).iter().filter_map(Value::as_bytes);
        items.map(|bytes| String::from_utf8_lossy(bytes).into_owned()).collect()
    }

    pub fn text_map(&self, id: i16) -> Vec<(String, String)> {
        let Some(Value::Map(_, _, entries)) = self.get(id) else { return Vec::new() };
        let text = |value: &Value| Some(String::from_utf8_lossy(value.as_bytes()?).into_owned());
        entries.iter().filter_map(|(key, value)| text(key).zip(text(value))).collect()
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        for (id, value) in &self.0 {
            out.push(value.tag());
            out.extend(id.to_be_bytes());
            value.write(out);
        }
        out.push(tag::STOP);
    }
}

fn write_length(out: &mut Vec<u8>, len: usize) {
    out.extend((len as u32).to_be_bytes());
}

pub fn write_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    write_length(out, bytes.len());
    out.extend_from_slice(bytes);
}

/// Appends a length, followed by what `write` appends.
pub fn write_sized(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len() + 4;
    out.extend([0; 4]);
    write(out);
    let len = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&len.to_be_bytes());
}

pub fn malformed(reason: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.into())
}

pub struct Decoder<'a> {
    pub input: &'a mut dyn Read,
    pub budget_bytes: usize,
}

impl Decoder<'_> {
    pub fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.input.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// Reads a length, then that many bytes.
    pub fn bytes(&mut self) -> io::Result<Vec<u8>> {
        let len = self.length(1)?;
        let mut bytes = Vec::with_capacity(len.min(1 << 16));
        if self.input.take(len as u64).read_to_end(&mut bytes)? < len {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(bytes)
    }

    fn spend(&mut self, bytes: usize) -> io::Result<()> {
        let left = self.budget_bytes.checked_sub(bytes);
        self.budget_bytes = left.ok_or_else(|| malformed("the message is too large"))?;
        Ok(())
    }

    fn length(&mut self, item_bytes: usize) -> io::Result<usize> {
        let len = i32::from_be_bytes(self.array()?);
        let len = usize::try_from(len).map_err(|_| malformed("a length is negative"))?;
        self.spend(len.saturating_mul(item_bytes))?;
        Ok(len)
    }

    pub fn fields(&mut self, depth: usize) -> io::Result<Struct> {
        let mut fields = Vec::new();
        loop {
            let [tag] = self.array()?;
            if tag == tag::STOP {
                return Ok(Struct(fields));
            }
            self.spend(size_of::<(i16, Value)>())?;
            fields.push((i16::from_be_bytes(self.array()?), self.value(tag, depth + 1)?));
        }
    }

    fn value(&mut self, tag: u8, depth: usize) -> io::Result<Value> {
        if depth > MAX_DEPTH {
            return Err(malformed("the message is nested too deeply"));
        }
        Ok(match tag {
            tag::BOOL => Value::Bool(self.array()? != [0]),
            tag::BYTE => Value::Byte(i8::from_be_bytes(self.array()?)),
            tag::I16 => Value::I16(i16::from_be_bytes(self.array()?)),
            tag::I32 => Value::I32(i32::from_be_bytes(self.array()?)),
            tag::I64 => Value::I64(i64::from_be_bytes(self.array()?)),
            tag::DOUBLE => Value::Double(f64::from_be_bytes(self.array()?)),
            tag::BYTES => Value::Bytes(self.bytes()?),
            tag::STRUCT => Value::Struct(self.fields(depth)?),
            tag::LIST | tag::SET => {
                let [item] = self.array()?;
                let items = (0..self.length(size_of::<Value>())?).map(|_| self.value(item, depth + 1));
                Value::List(item, items.collect::<io::Result<_>>()?)
            }
            tag::MAP => {
                let [key, value] = self.array()?;
                let entries = (0..self.length(2 * size_of::<Value>())?)
                    .map(|_| Ok((self.value(key, depth + 1)?, self.value(value, depth + 1)?)));
                Value::Map(key, value, entries.collect::<io::Result<_>>()?)
            }
            _ => return Err(malformed(format!("{tag} is not a Thrift type"))),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `OpenSession` for protocol V6 with the configuration `a=b`, as Python's Thrift writes it.
    const OPEN_SESSION: &[u8] = b"\x80\x01\x00\x01\x00\x00\x00\x0bOpenSession\x00\x00\x00\x00\
        \x0c\x00\x01\x08\x00\x01\x00\x00\x00\x05\
        \x0d\x00\x04\x0b\x0b\x00\x00\x00\x01\x00\x00\x00\x01a\x00\x00\x00\x01b\x00\x00";

    fn read(mut bytes: &[u8]) -> io::Result<Message> {
        Message::read(&mut bytes, 1 << 20)
    }

    fn call_with(body: &[u8]) -> Vec<u8> {
        [b"\x80\x01\x00\x01\0\0\0\0\0\0\0\0", body].concat()
    }

    #[test]
    fn reads_and_writes_a_real_call() {
        let message = read(OPEN_SESSION).unwrap();
        let request = message.body.child(1).unwrap();
        assert_eq!((message.method.as_str(), message.kind), ("OpenSession", Message::CALL));
        assert_eq!(request.integer(1), Some(5));
        assert_eq!(request.text_map(4), [("a".to_owned(), "b".to_owned())]);
        let mut written = Vec::new();
        message.write(&mut written);
        assert_eq!(written, OPEN_SESSION);
    }

    #[test]
    fn refuses_every_truncation() {
        for len in 0..OPEN_SESSION.len() {
            assert_eq!(read(&OPEN_SESSION[..len]).unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
        }
    }

    #[test]
    fn refuses_huge_and_deep_messages() {
        let reason = |body: &[u8]| read(&call_with(body)).unwrap_err().to_string();
        assert_eq!(reason(b"\x0b\x00\x01\x7f\xff\xff\xff"), "the message is too large");
        assert_eq!(reason(b"\x0f\x00\x01\x02\x00\x08\x00\x00"), "the message is too large");
        assert_eq!(reason(b"\x0b\x00\x01\xff\xff\xff\xff"), "a length is negative");
        assert_eq!(reason(&b"\x0c\x00\x01".repeat(10_000)), "the message is nested too deeply");
    }

    #[test]
    fn survives_changed_bytes() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let mut bytes = OPEN_SESSION.to_vec();
            for _ in 0..3 {
                bytes[random.usize(..OPEN_SESSION.len())] = random.u8(..);
            }
            if let Err(error) = read(&bytes) {
                assert!(matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof));
            }
        }
    }
}
