//! A Hive Metastore, version 3.1 or 4, behind the catalog trait.
//!
//! Field numbers are those of `hive_metastore.thrift`.

mod catalog;
mod client;
mod constraints;
mod definition;
mod fields;
mod functions;
mod materialized;
mod own_statistics;
mod partitions;
mod refusal;
mod remote;
mod statistics;
mod tables;
#[cfg(test)]
mod tests;
mod transactions;
mod write;

pub use catalog::MetastoreCatalog;
pub use client::{Client, ClientOptions, Exception, Failure, KerberosOptions};
pub use transactions::MetastoreTransactions;
