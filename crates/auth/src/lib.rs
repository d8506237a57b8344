//! Who is at the door: passwords, LDAP, Kerberos, cookies, proxy users and TLS.
//!
//! It knows no SQL, and decides nothing about what a user may do once inside.

mod cookies;
mod gate;
mod kerberos;
mod ldap;
mod name_rules;
mod passwords;
pub mod peer;
mod proxies;
mod settings;
mod strangers;
mod throttle;
pub mod tls;
mod transports;
mod visitors;

pub use gate::{Gate, Identity};
pub use kerberos::Kerberos;
pub use passwords::PasswordFile;
pub use settings::Settings;
pub use strangers::Stranger;
pub use transports::{HTTP_PORT, Transports};
pub use visitors::{Refusal, Visitor};

use llap_core::{Code, Error};

const MAX_NAME_BYTES: usize = 256;

/// Names go into files, logs and cookies.
fn is_valid_name(user: &str) -> bool {
    let is_plain = user.trim() == user && !user.contains(char::is_control);
    is_plain && (1..=MAX_NAME_BYTES).contains(&user.len())
}

fn denied(message: impl Into<String>) -> Error {
    Error::new(Code::PermissionDenied, message)
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(Code::InvalidSetting, message)
}
