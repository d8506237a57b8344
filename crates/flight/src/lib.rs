//! Arrow Flight SQL: a second front door to the sessions that HiveServer2 serves.
//!
//! A statement runs on a thread of its own, which also encodes its rows. The HTTP threads only pass
//! messages on. A cluster's daemons have a port too, which gives the parts of large results and nothing
//! else. `docs/flight.md` describes the design.

mod actions;
mod daemons;
mod delivery;
mod expansion;
mod metadata;
mod pipe;
mod port;
mod put;
mod relay;
mod results;
mod server;
mod service;
mod sessions;
mod status;
mod ticket;

pub use relay::Relay;
pub use server::Server;
