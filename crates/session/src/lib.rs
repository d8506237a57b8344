//! Sessions, settings and statements: everything between a client's text and its rows.
//!
//! This crate knows no wire protocol and no file format.

mod access;
mod attach;
mod attached;
mod cluster;
mod code;
mod compaction;
mod context;
mod data_directory;
mod engine;
mod files;
mod function_files;
mod history;
mod kerberos;
mod memory;
mod monitor;
mod protected;
mod query;
mod reuse;
mod services;
mod session;
mod settings;
mod statement;
mod statements;
mod strict;
mod system;
mod temporary;
mod transactions;
mod trial;
mod views;
mod warehouse;
mod workload;

pub use attached::{IfExists, Outlet, Parts, Signature, Upload};
pub use engine::{Engine, EngineOptions};
pub use history::{DURATION_BOUNDS_SECONDS, Operator, Record, Stage, State, Totals, Watch};
pub use memory::limit_bytes as memory_limit_bytes;
pub use monitor::{Member, Monitor};
pub use services::Services;
pub use session::{Origin, Session};
pub use settings::site::{portable_settings, read_settings};
pub use settings::write::{annotated_site_file, site_file};
pub use settings::{is_daemon_setting, parse_bytes, parse_duration};
pub use statement::{Outcome, Statement};
pub use trial::Effect;
pub use workload::ClientLimits;
