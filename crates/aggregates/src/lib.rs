//! Aggregate, window and table functions: their types by Hive's rules, and their kernels.
//!
//! This crate knows no hash tables and no sorting. The executor says which group each row belongs
//! to, or where partitions begin.

mod accumulator;
mod arguments;
mod collect;
mod collect_flat;
mod count;
mod covariance;
mod extreme;
mod function;
pub mod generate;
mod groups;
mod histogram;
mod hypothetical;
mod ngrams;
mod percentile;
mod routine;
mod split;
mod sum;
#[cfg(test)]
mod tests;
mod total;
mod variance;
pub mod window;

pub use accumulator::{Accumulator, StateLayout};
pub use function::{accumulator, bind, bind_within_group, is_aggregate};
pub use groups::Groups;
pub use split::{combine, partials, remerge};

/// Every aggregate, window and table function, for `SHOW FUNCTIONS`.
pub fn names() -> impl Iterator<Item = &'static str> {
    descriptions().map(|(name, _)| name)
}

/// The line that `DESCRIBE FUNCTION` prints.
pub fn describe(name: &str) -> Option<&'static str> {
    descriptions().find(|(known, _)| *known == name).map(|(_, description)| description)
}

fn descriptions() -> impl Iterator<Item = (&'static str, &'static str)> {
    let aggregates = function::FUNCTIONS.iter().map(|(name, _, description)| (*name, *description));
    aggregates.chain(window::FUNCTIONS.iter().chain(generate::FUNCTIONS).copied())
}
