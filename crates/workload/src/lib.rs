//! Which statements run, in which pool, and when they must stop.
//!
//! Every statement passes through the [`Manager`], whichever door it came in by. This crate knows no
//! wire protocol, no table, and not where plans are kept.

mod manager;
mod plan;

pub use manager::{Limits, Manager, Phase, PoolLoad, Request, Running, enforce_triggers, stand_aside};
pub use plan::{Plans, ResourcePlan};
