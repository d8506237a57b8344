//! Both sides of SASL's GSSAPI mechanism (RFC 4752).
//!
//! After the tokens, the server offers qualities of protection and the client picks one. Both of these
//! messages are signed, so nobody between them can lower it.

use std::io;

use llap_thrift::{Protection, Sasl, Transport, malformed};

use crate::context::{Accepted, Context};
use crate::{Login, Principal};

pub const MECHANISM: &[u8] = b"GSSAPI";
/// The largest frame that can be announced.
const OUR_FRAME_BYTES: [u8; 3] = [0xff; 3];
/// More than any cipher adds to a frame.
const WRAPPING_BYTES: usize = 128;
const LEAST_FRAME_BYTES: usize = 1024;

/// The quality of protection for all that follows the handshake. The values are its bits on the wire.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Quality {
    #[default]
    Authenticated = 1,
    Signed = 2,
    Encrypted = 4,
}

/// What frames are wrapped in. `None` under [`Quality::Authenticated`].
pub type Layer = Option<Box<dyn Protection>>;

/// Which of the client's three messages is to be sent.
#[derive(Clone, Copy)]
enum Turn {
    Token,
    Acknowledgement,
    Choice,
}

impl Quality {
    pub const ALL: [Self; 3] = [Self::Authenticated, Self::Signed, Self::Encrypted];

    /// By SASL's name, or by that in `hadoop.rpc.protection`.
    pub fn from_name(name: &str) -> Option<Self> {
        match name.trim().to_ascii_lowercase().as_str() {
            "auth" | "authentication" => Some(Self::Authenticated),
            "auth-int" | "integrity" => Some(Self::Signed),
            "auth-conf" | "privacy" => Some(Self::Encrypted),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Authenticated => "auth",
            Self::Signed => "auth-int",
            Self::Encrypted => "auth-conf",
        }
    }
}

/// Serves a client that has named the mechanism, up to the message that ends the handshake, which is
/// the caller's to send. Returns the client's principal.
pub fn accept(
    transport: &mut Transport,
    service: &Principal,
    quality: Quality,
) -> io::Result<(String, Layer)> {
    let Accepted { mut context, client, reply } = Context::accept(service, &transport.receive_sasl()?)?;
    if !reply.is_empty() {
        transport.send_sasl(&[(Sasl::Ok, &reply)])?;
        transport.receive_sasl()?;
    }
    transport.send_sasl(&[(Sasl::Ok, &context.wrap(&terms(quality), false)?)])?;
    let choice = context.unwrap(&transport.receive_sasl()?, false)?;
    let (chosen, frame_bytes, acts_as) = read_terms(&choice)?;
    if chosen != quality as u8 {
        return Err(malformed(format!("{client} did not choose {}", quality.name())));
    }
    if !acts_as.is_empty() && acts_as != client.as_bytes() {
        return Err(malformed(format!("{client} gave an authorization id that is not its principal")));
    }
    Ok((client, layer(context, quality, frame_bytes)))
}

/// Logs in to a Thrift server that is the principal `service`, with the best of `qualities` that it offers.
pub fn log_in(
    transport: &mut Transport,
    login: &Login,
    service: &str,
    qualities: &[Quality],
) -> io::Result<()> {
    let layer = converse(login, service, qualities, &mut |turn, message| {
        match turn {
            Turn::Token => transport.send_sasl(&[(Sasl::Start, MECHANISM), (Sasl::Ok, message)])?,
            Turn::Acknowledgement => transport.send_sasl(&[(Sasl::Ok, message)])?,
            Turn::Choice => transport.send_sasl(&[(Sasl::Complete, message)])?,
        }
        transport.receive_sasl()
    })?;
    transport.begin_frames(layer);
    Ok(())
}

/// Logs in over a protocol that protects nothing afterwards. `exchange` sends a message and returns the answer.
pub fn authenticate(
    login: &Login,
    service: &str,
    exchange: &mut dyn FnMut(&[u8]) -> io::Result<Vec<u8>>,
) -> io::Result<()> {
    converse(login, service, &[Quality::Authenticated], &mut |_, message| exchange(message)).map(drop)
}

type Exchange<'a> = &'a mut dyn FnMut(Turn, &[u8]) -> io::Result<Vec<u8>>;

fn converse(login: &Login, service: &str, qualities: &[Quality], exchange: Exchange) -> io::Result<Layer> {
    let mut context = Context::initiate(login, service, |token| exchange(Turn::Token, token))?;
    let offer = context.unwrap(&exchange(Turn::Acknowledgement, b"")?, false)?;
    let (offered, frame_bytes, _) = read_terms(&offer)?;
    let is_offered = |quality: &Quality| offered & *quality as u8 != 0;
    let quality = qualities.iter().copied().filter(is_offered).max().ok_or_else(|| {
        let names: Vec<_> = Quality::ALL.into_iter().filter(is_offered).map(Quality::name).collect();
        malformed(format!("the server offers only the protection {}", names.join(" or ")))
    })?;
    exchange(Turn::Choice, &context.wrap(&terms(quality), false)?)?;
    Ok(layer(context, quality, frame_bytes))
}

fn terms(quality: Quality) -> [u8; 4] {
    let [high, middle, low] = if quality == Quality::Authenticated { [0; 3] } else { OUR_FRAME_BYTES };
    [quality as u8, high, middle, low]
}

/// The bits of the qualities, the largest frame that the sender takes, and whom it acts as.
fn read_terms(terms: &[u8]) -> io::Result<(u8, usize, &[u8])> {
    let [qualities, high, middle, low, acts_as @ ..] = terms else {
        return Err(malformed("the terms of protection are incomplete"));
    };
    Ok((*qualities, u32::from_be_bytes([0, *high, *middle, *low]) as usize, acts_as))
}

fn layer(context: Context, quality: Quality, frame_bytes: usize) -> Layer {
    let frame_bytes = frame_bytes.max(LEAST_FRAME_BYTES) - WRAPPING_BYTES;
    let wrapper = Wrapper { context, is_encrypted: quality == Quality::Encrypted, frame_bytes };
    (quality != Quality::Authenticated).then(|| Box::new(wrapper) as _)
}

struct Wrapper {
    context: Context,
    is_encrypted: bool,
    frame_bytes: usize,
}

impl Protection for Wrapper {
    fn frame_bytes(&self) -> usize {
        self.frame_bytes
    }

    fn wrap(&mut self, bytes: &[u8]) -> io::Result<Vec<u8>> {
        self.context.wrap(bytes, self.is_encrypted)
    }

    fn unwrap(&mut self, frame: &[u8]) -> io::Result<Vec<u8>> {
        self.context.unwrap(frame, self.is_encrypted)
    }
}
