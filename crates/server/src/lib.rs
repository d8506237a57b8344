//! The HiveServer2 protocol: the server that Beeline, JDBC, PyHive and impyla talk to, and the
//! client that our own shell uses. No other crate knows Thrift.
//!
//! A connection has a thread, which also compiles its statements. They run on a second thread, so
//! that the first can answer polls, fetches and cancellations.

mod buffer;
mod channel;
mod client;
mod handles;
mod http;
mod login;
pub mod metadata;
mod operation;
mod progress;
mod protocol;
mod result_column;
mod row_set;
mod server;
mod service;
mod workers;

pub use client::{Client, ClientError, ClientOperation, ConnectOptions, Polled, TextRow};
pub use operation::CACHE_LINE_PREFIX;
pub use progress::{Progress, STARTED_LINE_PREFIX};
pub use protocol::Failure;
pub use result_column::{ColumnKind, ResultColumn};
pub use server::{MAX_MESSAGE_BYTES, Server};
pub use service::begin_session;
pub use workers::Workers;
