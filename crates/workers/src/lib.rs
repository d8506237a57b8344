//! Runs users' code in other processes: Hive's Java functions and formats, Python functions, and scripts.
//!
//! # Invariants
//!
//! - Nothing here runs, and no thread is started, until a statement calls such code.
//! - A process gets no environment, descriptor or directory of the daemon's, and ends when the daemon does.
//! - All that a process sends is checked before it is used.
//! - A worker serves again only after it has answered a request in full.
//!
//! Processes belong to the operating-system process rather than to an engine, and so do their [`Options`].

mod function;
mod instance;
pub mod java;
mod options;
mod pool;
mod process;
mod python;
mod reader;
pub mod resources;
mod script;
#[cfg(test)]
mod tests;
mod wire;
mod worker;

pub use function::{Description, Function, Signature};
pub use instance::{Calls, Gathered, TableCall};
pub use options::{Options, configure};
pub use reader::{JarFormat, Reading};
pub use script::{Lines, Transform};
