//! The handshake of a binary connection: SASL PLAIN, SASL GSSAPI, or none.

use std::io;
use std::net::IpAddr;

use llap_auth::{Gate, Identity};
use llap_kerberos::sasl;
use llap_thrift::{Sasl, Transport, malformed};

/// Who is at the other end of a connection, or has sent a request.
pub struct Login {
    pub address: IpAddr,
    /// Without authentication it is only a claim, and a NOSASL client makes none.
    pub identity: Option<Identity>,
    /// Whom a gateway says that it sends this request for.
    pub acts_for: Option<String>,
}

/// With a `refusal`, a SASL client is told it and the handshake fails.
pub fn shake_hands(transport: &mut Transport, gate: &Gate, refusal: Option<&str>) -> io::Result<Login> {
    let address = transport.socket().peer_addr()?.ip().to_canonical();
    if !transport.is_offered_sasl()? {
        return Ok(Login { address, identity: None, acts_for: None });
    }
    let mechanism = transport.receive_sasl()?;
    let outcome = if mechanism == sasl::MECHANISM && gate.kerberos().is_some() && refusal.is_none() {
        gate.check_sasl(transport, address).map_err(|error| error.to_string())
    } else {
        // The client reads no answer before it has sent this.
        let credentials = transport.receive_sasl()?;
        match refusal {
            Some(refusal) => Err(refusal.to_owned()),
            None => check_plain(&mechanism, &credentials, gate, address).map(|identity| (identity, None)),
        }
    };
    match outcome {
        Ok((identity, protection)) => {
            transport.send_sasl(&[(Sasl::Complete, b"")])?;
            transport.begin_frames(protection);
            Ok(Login { address, identity: Some(identity), acts_for: None })
        }
        Err(reason) => {
            transport.send_sasl(&[(Sasl::Bad, reason.as_bytes())])?;
            Err(malformed(reason))
        }
    }
}

fn check_plain(mechanism: &[u8], credentials: &[u8], gate: &Gate, from: IpAddr) -> Result<Identity, String> {
    let credentials = String::from_utf8_lossy(credentials);
    match (mechanism, &credentials.splitn(4, '\0').collect::<Vec<_>>()[..]) {
        (b"PLAIN", [_, user, _]) if !gate.authenticates() => Ok(Identity::named(user)),
        (b"PLAIN", [acts_as, user, password])
            if gate.takes_passwords() && (acts_as.is_empty() || acts_as == user) =>
        {
            gate.check_password(user, password, from).map_err(|error| error.to_string())
        }
        _ => Err(format!("Unsupported authentication. {}", gate.demand())),
    }
}
