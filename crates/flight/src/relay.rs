//! The port of a cluster's daemon, which gives a client the part of a result that the daemon caches.
//!
//! It decides nothing. A reader waits here while the coordinator that made its ticket judges it, as
//! [`crate::daemons`] shows.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use llap_core::array::Rows;
use llap_core::{Cancellation, Code, Error, Result};
use llap_http::{Connection, Listener};
use llap_session::Engine;
use llap_stages::{Recipient, Task, Worker};
use parking_lot::{Condvar, Mutex};
use rustls::ServerConfig;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use crate::pipe::{Format, Messages, POLL, Tap, pipe};
use crate::port::{self, CancelOnDrop};
use crate::service::Service;
use crate::sessions::Key;
use crate::ticket::Ticket;

/// A coordinator that still has the result asks for its readers at once.
const CLAIM_PATIENCE: Duration = Duration::from_secs(5);
/// After that a reader may wait for its pool, but not for ever for a coordinator that is gone.
const ORDER_PATIENCE: Duration = Duration::from_secs(600);
/// Anybody can be one.
const MOST_WAITING_READERS: usize = 4096;

pub struct Relay {
    desk: Arc<Desk>,
    listener: Listener,
}

pub struct Desk {
    engine: Arc<Engine>,
    worker: Arc<Worker>,
    door: OnceLock<Door>,
    readers: Mutex<HashMap<u128, Reader>>,
    arrived: Condvar,
    /// Each read holds a clone.
    sending: Arc<()>,
}

struct Reader {
    ticket: Ticket,
    /// Until a coordinator has taken it.
    claim: Option<Claim>,
    verdict: oneshot::Sender<Result<(Tap, CancelOnDrop)>>,
}

#[derive(Serialize, Deserialize)]
pub enum Message {
    /// Answered by a [`Door`].
    Describe,
    /// Answered by a [`Claim`], once a client has come.
    Await {
        result: u128,
        part: u32,
    },
    Refuse {
        reader: u128,
        error: Error,
    },
    /// Answered by [`Sent`].
    Send {
        reader: u128,
        order: Box<Order>,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Door {
    pub address: IpAddr,
    pub port: u16,
    pub is_encrypted: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Claim {
    pub reader: u128,
    pub ticket: Vec<u8>,
    pub key: Option<Key>,
    pub is_own_user: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub task: Task,
    pub places: Vec<usize>,
    pub format: Format,
}

#[derive(Serialize, Deserialize)]
pub enum Sent {
    All,
    /// The ids of the tables whose manifests it lacks.
    Needs(Vec<u64>),
}

impl Relay {
    /// `worker` is the one that runs the daemon's other tasks, whose cached columns it shares.
    pub fn start(
        engine: Arc<Engine>,
        worker: Arc<Worker>,
        address: SocketAddr,
        tls: Option<Arc<ServerConfig>>,
    ) -> Result<Self> {
        let desk = Arc::new(Desk {
            engine,
            worker,
            door: OnceLock::new(),
            readers: Mutex::default(),
            arrived: Condvar::new(),
            sending: Arc::default(),
        });
        let is_encrypted = tls.is_some();
        let listener = port::listen(&desk.engine, address, tls, Service::Parts(desk.clone()).into_router())?;
        desk.door.get_or_init(|| Door { address: address.ip(), port: listener.port(), is_encrypted });
        Ok(Self { desk, listener })
    }

    pub fn recipient(&self) -> Recipient {
        let desk = self.desk.clone();
        Arc::new(move |message, cancellation| desk.answer(from_bytes(message)?, cancellation))
    }

    /// Waits until the reads that have begun have ended, or `should_stop`.
    pub fn drain(&self, mut should_stop: impl FnMut() -> bool) {
        while Arc::strong_count(&self.desk.sending) > 1 {
            if should_stop() {
                return;
            }
            std::thread::sleep(POLL);
        }
        self.listener.stop(port::FLUSH_PATIENCE);
    }
}

/// Takes a reader off the desk when its call ends.
struct Leaving<'a>(&'a Desk, u128);

impl Drop for Leaving<'_> {
    fn drop(&mut self) {
        self.0.readers.lock().remove(&self.1);
    }
}

impl Desk {
    pub async fn read(&self, bytes: &[u8], key: Option<Key>, connection: Connection) -> Result<Messages> {
        let ticket = Ticket::claimed(bytes)?;
        let is_own = move || {
            connection.from().is_loopback()
                && llap_auth::peer::is_own_user(connection.client, connection.server)
        };
        let (reader, (verdict, mut judged)) = (uuid::Uuid::new_v4().as_u128(), oneshot::channel());
        let claim =
            Claim { reader, ticket: bytes.to_vec(), key, is_own_user: llap_http::blocking(is_own).await? };
        self.add(reader, Reader { ticket, claim: Some(claim), verdict })?;
        let _leaving = Leaving(self, reader);

        let unknown = || {
            Error::new(
                Code::Execution,
                "No coordinator has the ticket's result: it may have been read, cancelled or closed",
            )
        };
        let verdict = match tokio::time::timeout(CLAIM_PATIENCE, &mut judged).await {
            Err(_) if self.readers.lock().get(&reader).is_some_and(|it| it.claim.is_some()) => {
                return Err(unknown());
            }
            Err(_) => tokio::time::timeout(ORDER_PATIENCE, judged).await.map_err(|_| unknown())?,
            Ok(verdict) => verdict,
        };
        let (tap, guard) = verdict.map_err(|_| unknown())??;
        tap.into_messages(|_| guard.disarm()).await
    }

    fn add(&self, number: u128, reader: Reader) -> Result<()> {
        let mut readers = self.readers.lock();
        if readers.len() >= MOST_WAITING_READERS {
            return Err(Error::new(Code::Busy, "Too many readers are waiting at this daemon"));
        }
        readers.insert(number, reader);
        self.arrived.notify_all();
        Ok(())
    }

    fn answer(&self, message: Message, cancellation: &Cancellation) -> Result<Vec<u8>> {
        match message {
            Message::Describe => to_bytes(self.door.wait()),
            Message::Await { result, part } => to_bytes(&self.claim(result, part, cancellation)?),
            Message::Refuse { reader, error } => {
                let reader = self.readers.lock().remove(&reader);
                reader.map(|reader| reader.verdict.send(Err(error)));
                to_bytes(&())
            }
            Message::Send { reader, order } => to_bytes(&self.send(reader, &order, cancellation)?),
        }
    }

    fn claim(&self, result: u128, part: u32, cancellation: &Cancellation) -> Result<Claim> {
        let mut readers = self.readers.lock();
        loop {
            cancellation.check()?;
            let own = readers.values_mut().filter(|it| (it.ticket.result, it.ticket.part) == (result, part));
            if let Some(claim) = own.filter_map(|reader| reader.claim.take()).next() {
                return Ok(claim);
            }
            self.arrived.wait_for(&mut readers, POLL);
        }
    }

    /// The coordinator and the client can each cancel it, by dropping their calls.
    fn send(
        &self,
        reader: u128,
        Order { task, places, format }: &Order,
        cancellation: &Cancellation,
    ) -> Result<Sent> {
        let tables = match self.worker.open(task)? {
            Ok(tables) => tables,
            Err(missing) => return Ok(Sent::Needs(missing)),
        };
        let _sending = self.sending.clone();
        let (mut sink, tap) = pipe(&self.engine, format);
        let reader = self.readers.lock().remove(&reader);
        reader
            .ok_or_else(|| Error::new(Code::Cancelled, "The client has left"))?
            .verdict
            .send(Ok((tap, CancelOnDrop::new(cancellation))))
            .ok();
        let mut push = |Rows { columns, len }| {
            sink.push(
                &Rows { columns: places.iter().map(|place| columns[*place].clone()).collect(), len },
                cancellation,
            )
        };
        let made = self.worker.stream(task, tables, cancellation, &mut push).map(drop);
        sink.finish(made, cancellation).map(|()| Sent::All)
    }
}

pub fn to_bytes(message: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(message)
        .map_err(|cause| Error::internal(format!("Cannot serialize a message: {cause}")))
}

pub fn from_bytes<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|cause| Error::internal(format!("Cannot read a message: {cause}")))
}
