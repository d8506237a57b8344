//! How the members of a cluster find each other, and how clients find them: ZooKeeper, a list or DNS.
//!
//! Being listed says where a process is, and nothing of its health. Only this crate knows ZooKeeper.

mod ensemble;
mod hosts;
mod record;
mod relay;
mod rights;
mod servers;
mod service;

pub use ensemble::{Ensemble, Keeper};
pub use hosts::{is_host, listed_hosts};
pub use record::Record;
pub use servers::{Endpoint, Namespace};
pub use service::Service;

use llap_core::{Code, Error, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    /// Decides which splits a daemon reads, so it outlasts a restart.
    pub slot: u32,
    pub host: String,
    pub port: u16,
}

/// Gives the daemons that are listed now. It may wait for DNS.
pub type Listing = std::sync::Arc<dyn Fn() -> Vec<Member> + Send + Sync>;

fn path_segment(name: &str) -> Result<&str> {
    let is_plain = !["", ".", ".."].contains(&name) && !name.contains(|c: char| c == '/' || c.is_control());
    if is_plain { Ok(name) } else { Err(invalid(name, "a path in ZooKeeper")) }
}

fn invalid(text: &str, source: &str) -> Error {
    Error::new(Code::InvalidSetting, format!("Invalid entry '{text}' in {source}"))
}
