//! Kerberos, through MIT's GSSAPI library: accepting clients, and logging in to other services.
//!
//! The library is loaded on first use, so neither building nor running llap needs it otherwise.
//! This crate knows principals, and nothing of the users that they stand for.

mod context;
mod hosts;
mod library;
mod login;
mod principal;
pub mod sasl;

pub use hosts::{canonical_host, own_host, with_host};
pub use login::{Login, Lookup, is_hadoop_secured, renew_lent_tickets, use_lent_tickets};
pub use principal::{Principal, default_realm};
pub use sasl::Quality;
