//! Thrift's binary protocol and its transports, which HiveServer2 and the metastore both speak.
//!
//! It knows no service: methods and field numbers belong to its users.

mod codec;
mod stream;
mod transport;

pub use codec::{Decoder, Message, Struct, Value, malformed, tag, write_bytes, write_sized};
pub use stream::Stream;
pub use transport::{Protection, Sasl, Transport};
