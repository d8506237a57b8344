//! What a client shows to read one endpoint.
//!
//! The signature also covers the user's name, which the ticket does not hold. Only the process that ran
//! the statement has the key, so a daemon asks that one.

use arrow_flight::sql::{Command, ProstMessageExt, TicketStatementQuery};
use llap_core::{Code, Error, Result};
use prost::Message;
use ring::hmac;

const CLAIM_BYTES: usize = 28;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket {
    pub result: u128,
    pub part: u32,
    /// Since 1970.
    pub expires_millis: u64,
}

pub struct Signer(hmac::Key);

impl Ticket {
    /// What the bytes say, whoever wrote them.
    pub fn claimed(bytes: &[u8]) -> Result<Self> {
        split(bytes).map(|(ticket, _)| ticket).ok_or_else(invalid)
    }

    fn to_bytes(self) -> Vec<u8> {
        [&self.result.to_be_bytes()[..], &self.part.to_be_bytes(), &self.expires_millis.to_be_bytes()]
            .concat()
    }
}

impl Signer {
    pub fn new() -> Self {
        let secret = [(); 2].map(|()| uuid::Uuid::new_v4().into_bytes()).concat();
        Self(hmac::Key::new(hmac::HMAC_SHA256, &secret))
    }

    pub fn sign(&self, ticket: Ticket, user: &str) -> Vec<u8> {
        let claim = ticket.to_bytes();
        let signature = hmac::sign(&self.0, &[&claim, user.as_bytes()].concat());
        TicketStatementQuery { statement_handle: [&claim, signature.as_ref()].concat().into() }
            .as_any()
            .encode_to_vec()
    }

    pub fn check(&self, bytes: &[u8], user: &str, now_millis: u64) -> Result<Ticket> {
        let (ticket, signature) = split(bytes).ok_or_else(invalid)?;
        hmac::verify(&self.0, &[&ticket.to_bytes(), user.as_bytes()].concat(), &signature)
            .map_err(|_| invalid())?;
        if now_millis >= ticket.expires_millis {
            let hint = "Run the query again, perhaps with a longer llap.flight.ticket.lifetime".to_owned();
            return Err(Error::new(Code::PermissionDenied, "The ticket has expired").with_hint(hint));
        }
        Ok(ticket)
    }
}

fn split(bytes: &[u8]) -> Option<(Ticket, Vec<u8>)> {
    let Command::TicketStatementQuery(query) = crate::status::command(bytes).ok()? else { return None };
    let (claim, signature) = query.statement_handle.split_at_checked(CLAIM_BYTES)?;
    let ticket = Ticket {
        result: u128::from_be_bytes(claim[..16].try_into().ok()?),
        part: u32::from_be_bytes(claim[16..20].try_into().ok()?),
        expires_millis: u64::from_be_bytes(claim[20..].try_into().ok()?),
    };
    Some((ticket, signature.to_vec()))
}

fn invalid() -> Error {
    Error::new(Code::PermissionDenied, "This server did not give the ticket to this user")
}

#[cfg(test)]
mod tests {
    use super::*;

    const TICKET: Ticket = Ticket { result: 7, part: 2, expires_millis: 1000 };

    #[test]
    fn a_ticket_is_good_for_one_user_one_server_and_a_while() {
        let signer = Signer::new();
        let bytes = signer.sign(TICKET, "ann");
        assert_eq!(signer.check(&bytes, "ann", 999), Ok(TICKET));
        assert_eq!(signer.check(&bytes, "bob", 999), Err(invalid()));
        assert_eq!(Signer::new().check(&bytes, "ann", 999), Err(invalid()));
        assert!(signer.check(&bytes, "ann", 1000).unwrap_err().message().contains("expired"));
    }

    #[test]
    fn a_damaged_ticket_is_refused() {
        let (signer, mut random) = (Signer::new(), fastrand::Rng::with_seed(9));
        let iterations = std::env::var("LLAP_FUZZ_ITERATIONS").map_or(2000, |count| count.parse().unwrap());
        for _ in 0..iterations {
            let mut bytes = signer.sign(TICKET, "ann");
            let place = random.usize(..bytes.len());
            if random.bool() {
                bytes[place] ^= random.u8(1..);
            } else {
                bytes.truncate(place);
            }
            assert_eq!(signer.check(&bytes, "ann", 0), Err(invalid()));
        }
    }
}
