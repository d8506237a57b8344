//! What every stage of a query shares: errors, Hive's types and values, and table definitions.

pub mod array;
pub mod byte_ranges;
mod cancel;
pub mod delta;
mod error;
pub mod java_time;
pub mod materialized;
pub mod partition;
mod port;
mod range;
mod table;
pub mod text;
pub mod transaction;
mod types;
mod value;
pub mod view;
mod virtual_column;
mod wait;

pub use cancel::Cancellation;
pub use error::{Code, Error, Result};
pub use range::{ColumnRange, ColumnSummary};
pub use table::{
    Buckets, ColumnDefinition, ColumnStatistics, Skew, StorageDescriptor, Table, TableKind, TableName,
    TableStatistics,
};
pub use types::{DataType, Field, Layout};
pub use value::Value;
pub use virtual_column::VirtualColumn;
pub use wait::{Executor, cancellation, waiting};
