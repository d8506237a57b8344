//! Converts between our few layouts and the Arrow types that other programs expect.
//!
//! A value that the other side cannot hold is an error, never a wrapped number or a NULL.

mod export;
mod import;
mod nested;
mod types;

pub use export::{export, export_rows};
pub use import::{import, import_rows};
pub use types::{Timestamps, arrow_type, hive_fields, hive_type, schema};

#[cfg(test)]
mod tests;
