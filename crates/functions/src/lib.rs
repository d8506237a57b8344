//! Hive's typing rules and scalar kernels.
//!
//! [`call`] and [`cast`] build typed expressions, and a [`Kernel`] computes one node of them. Every
//! function and operator is a row of one table, which also answers `SHOW FUNCTIONS`.
//!
//! # Invariants
//!
//! - A kernel gives the same result for a constant as for an array that repeats it.
//! - Values under a NULL are arbitrary, and no kernel traps on them.
//! - Typing leaves a column bare wherever converting the other side is exactly equivalent.

mod batch;
pub mod decimal;
mod environment;
mod evaluate;
mod families;
mod kernels;
mod prepared;
mod registry;
mod row;
mod syntax;
mod typing;

pub use batch::Datum;
pub use environment::{Environment, Files, SurrogateKeys};
pub use evaluate::{can_fail, evaluate, fold, guards_branches, is_deterministic, volatile};
pub use families::hash::bucket_of;
pub use kernels::Kernel;
pub use registry::{call, describe, exists, names};
pub use syntax::date_pattern::DatePattern;
pub use syntax::regex::JavaRegex;
pub use typing::cast::cast;
pub use typing::coercion::{common_type, comparison_type};
pub use typing::compare::comparable;

#[cfg(test)]
mod tests;
