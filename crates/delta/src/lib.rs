//! The log of a Delta Lake table: its versions, its history and its commits.
//!
//! This crate reads and writes no data file, and knows no SQL and no catalog. `docs/delta.md` is the manual.
//!
//! # Invariants
//!
//! - A [`State`] exists only for a version whose features we can read, and a commit follows only one whose
//!   features we can write. The error names the feature.
//! - No location that it gives lies outside the table's directory.
//! - An entry of the log is made only if its name is free, so no commit replaces another.

mod actions;
mod commit;
mod draft;
mod features;
mod history;
mod kernel;
mod log;
mod schema;
mod state;
#[cfg(test)]
mod tests;
mod upkeep;
mod values;
mod vector;

pub use actions::{Actions, File};
pub use commit::{Change, is_conflict};
pub use draft::Draft;
pub use history::{ChangedRows, Commit, History};
use llap_core::{Code, Error};
pub use roaring::RoaringTreemap as RowPositions;
pub use schema::{Column, Columns, Mapping};
pub use state::State;
pub use upkeep::CHANGE_DIRECTORY;
pub use values::Statistics;
pub use vector::{Vector, VectorFile};

pub use self::log::Log;

pub fn now_millis() -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64
}

fn corrupt(place: &llap_store::Location, cause: impl std::fmt::Display) -> Error {
    Error::new(Code::CorruptFile, format!("The Delta table at {place} is corrupt: {cause}"))
}
