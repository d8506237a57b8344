//! Why a port cannot be opened, with the remedy.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use crate::Error;

impl Error {
    /// `chooser` is the flag or the setting that names the port.
    pub fn listen(address: SocketAddr, chooser: &str, cause: io::Error) -> Self {
        let (host, port) = (address.ip(), address.port());
        let hint = match cause.kind() {
            ErrorKind::AddrInUse => Some(format!(
                "Stop the program that has it (ss -ltnp 'sport = :{port}' names it), or choose another with {chooser}"
            )),
            ErrorKind::PermissionDenied => Some(format!("Choose a port above 1023 with {chooser}")),
            ErrorKind::AddrNotAvailable => {
                Some(format!("Set the bind.host setting to an address of this machine, which {host} is not"))
            }
            _ => None,
        };
        Self::io(format_args!("listen on port {port}"), cause).with_hint(hint)
    }
}
