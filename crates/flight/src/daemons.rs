//! The coordinator's side of the parts that clients read from daemons.
//!
//! ```text
//! client          daemon            coordinator
//!                   <---- Await ----  as soon as there are tickets
//! DoGet ---------->
//!                   ----- Claim --->  checks the ticket and the token, and asks the pool
//!                   <---- Send -----  with the task
//! <---- rows -------
//!                   ----- Sent ---->
//! ```
//!
//! So a daemon needs no passwords and no keys, and every read is listed, pooled and killed where the
//! statement is.

use std::net::IpAddr;
use std::sync::Arc;

use llap_core::{Cancellation, Code, Error, Result};
use llap_session::Parts;
use llap_stages::Courier;
use llap_workload::{Phase, stand_aside};
use serde::de::DeserializeOwned;

use crate::port;
use crate::relay::{Claim, Door, Message, Order, Sent, from_bytes, to_bytes};
use crate::results::{OpenResult, Read};
use crate::server::Shared;

pub struct Daemons(Vec<Daemon>);

/// The daemon of one part.
#[derive(Clone)]
struct Daemon {
    shared: Arc<Shared>,
    courier: Arc<dyn Courier>,
    slot: u32,
    location: String,
}

impl Daemons {
    /// `None` unless each has a port that this coordinator's clients can use.
    pub fn find(
        shared: &Arc<Shared>,
        courier: &Arc<dyn Courier>,
        parts: &Parts,
        cancellation: &Cancellation,
    ) -> Option<Self> {
        let find = |part: usize| {
            let slot = parts.job.slot_of(0, part as u32);
            let mut daemon =
                Daemon { shared: shared.clone(), courier: courier.clone(), slot, location: String::new() };
            let door: Door = llap_core::waiting(|| daemon.call(&Message::Describe, cancellation)).ok()?;
            daemon.location = daemon.location_of(&door)?;
            Some(daemon)
        };
        (0..parts.count()).map(find).collect::<Option<_>>().map(Self)
    }

    pub fn locations(&self) -> Vec<Option<String>> {
        self.0.iter().map(|daemon| Some(daemon.location.clone())).collect()
    }

    /// Answers the daemons' claims until the statement ends, which sets its `cancellation`.
    pub fn attend(self, result: &OpenResult, parts: &Arc<Parts>, cancellation: &Cancellation) -> Result<()> {
        for (daemon, part) in self.0.into_iter().zip(0..) {
            let (awaited, parts, cancellation) =
                (Message::Await { result: result.id, part }, parts.clone(), cancellation.clone());
            daemon.shared.clone().spawn(move || {
                // If the daemon is lost, clients turn to the endpoint's second location.
                while let Ok(claim) = daemon.call(&awaited, &cancellation) {
                    daemon.answer(&claim, &parts, &cancellation);
                }
            })?;
        }
        Ok(())
    }
}

impl Daemon {
    fn call<T: DeserializeOwned>(&self, message: &Message, cancellation: &Cancellation) -> Result<T> {
        from_bytes(&self.courier.call(self.slot, to_bytes(message)?, cancellation)?)
    }

    fn location_of(&self, door: &Door) -> Option<String> {
        let (gate, host) = (&self.shared.gate, self.courier.host(self.slot)?);
        let is_here = host == "localhost"
            || host.trim_matches(['[', ']']).parse().is_ok_and(|it: IpAddr| it.is_loopback());
        let is_reachable = match is_here {
            true => !door.address.is_loopback() || gate.address().is_loopback(),
            false => !door.address.is_loopback() && gate.authenticates(),
        };
        // A certificate is for the name by which clients call this machine.
        let has_our_name = is_here && (door.address.is_unspecified() || door.address == gate.address());
        let host = if has_our_name { gate.name() } else { &host };
        (is_reachable && door.is_encrypted == gate.tls().is_some())
            .then(|| port::location(door.is_encrypted, host, door.port))
    }

    fn answer(&self, claim: &Claim, parts: &Arc<Parts>, cancellation: &Cancellation) {
        let (reader, daemon, parts, statement) =
            (claim.reader, self.clone(), parts.clone(), cancellation.clone());
        let begun = self.admit(claim).and_then(|read| {
            self.shared.spawn(move || match daemon.send(reader, &read, &parts) {
                Ok(()) => read.finish(),
                Err(error) => daemon.refuse(reader, error, &statement),
            })
        });
        begun.unwrap_or_else(|error| self.refuse(reader, error, cancellation));
    }

    fn admit(&self, claim: &Claim) -> Result<Read> {
        let denied = |message| Error::new(Code::PermissionDenied, message);
        if !self.shared.gate.authenticates() {
            return if claim.is_own_user {
                self.shared.redeem(&claim.ticket, "")
            } else {
                Err(denied(llap_auth::peer::REFUSAL))
            };
        }
        let caller = claim.key.and_then(|key| self.shared.sessions.find(&key));
        let caller = caller
            .ok_or_else(|| denied("A daemon takes only the bearer token of a session on the coordinator"))?;
        self.shared.redeem(&claim.ticket, caller.session.user())
    }

    fn send(&self, reader: u128, read: &Read, parts: &Parts) -> Result<()> {
        let (terms, mut manifests) = (&read.result.terms, Vec::new());
        let mut ask = || loop {
            let task = parts.job.task(0, read.part as u32, &manifests, true)?;
            let order = Box::new(Order { task, places: parts.places.clone(), format: terms.format.clone() });
            match self.call(&Message::Send { reader, order }, &read.cancellation)? {
                Sent::All => return Ok(()),
                Sent::Needs(tables) if tables.iter().any(|table| !manifests.contains(table)) => {
                    manifests.extend(tables)
                }
                Sent::Needs(_) => return Err(Error::internal("Internal error: a manifest was lost")),
            }
        };
        // How long it takes is up to the client, which may want another part first.
        self.shared
            .engine
            .workload()
            .run(terms.request.clone(), &read.cancellation, || stand_aside(Phase::WaitingForClient, &mut ask))
    }

    /// A reader that does not hear of it gives up by itself.
    fn refuse(&self, reader: u128, error: Error, cancellation: &Cancellation) {
        let _ = self.call::<()>(&Message::Refuse { reader, error }, cancellation);
    }
}
