//! Cuts a plan into stages, and runs one task of a stage.
//!
//! A stage is an ordinary plan in which some scans read a share of a table, or the rows of an earlier
//! stage. So a task has the same fused pipelines and join filters as a whole query. This crate knows no
//! network: a [`Cluster`] places the tasks and carries their rows. `docs/cluster.md` describes the design.

mod deal;
mod exchange;
mod job;
mod parcel;
mod planner;
mod readings;
mod resources;
mod simulation;
mod stage;
mod tally;
mod worker;

pub use exchange::{Feed, Parcels};
pub use job::parts::{Courier, Recipient};
pub use job::{Cluster, Finished, Job, Limits, Members, Scanning, Task};
pub use parcel::Parcel;
pub use readings::{Endings, Meter, Readings, Report};
pub use simulation::Simulation;
pub use stage::{Input, Stage};
pub use tally::{Launch, StageTally, Tally};
pub use worker::{Opened, Worker, Writer};
