//! Syntax trees for HiveQL.
//!
//! # Invariants
//!
//! - Every identifier is in lower case, without its backticks.
//! - Strings have their escapes decoded, and literals have Hive's type.
//! - Chains of `AND`, `OR` and one set operator are flat lists, so no tree is deeper than a small
//!   multiple of `MAX_DEPTH`.
//! - Optimizer hints are dropped: they never change a result.

mod access;
mod code;
mod ddl;
mod delta;
mod expr;
mod materialized;
mod modify;
mod query;
mod statement;
mod transaction;
mod workload;

pub use access::*;
pub use code::*;
pub use ddl::*;
pub use delta::*;
pub use expr::*;
pub use materialized::*;
pub use modify::*;
pub use query::*;
pub use statement::*;
pub use transaction::*;
pub use workload::*;
