//! The daemons that a coordinator is in touch with.
//!
//! Being listed makes a daemon a candidate, and answering pings makes it a peer. A peer that is lost
//! stays lost: if its daemon answers again, that is a new peer with the same slot.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use arrow_flight::Action;
use arrow_flight::flight_service_client::FlightServiceClient;
use futures::future::{Either, select};
use llap_core::{Error, Result};
use llap_stages::Members;
use llap_storage::Departure;
use parking_lot::Mutex;
use tokio::sync::watch;
use tonic::transport::{Channel, Endpoint};

use crate::Trust;
use crate::jobs;
use crate::protocol::{Holder, MOST_MESSAGE_BYTES, PING, Pong, decode, encode, new_process_id};
use crate::scheduler::Scheduler;
use crate::trust::describe;

pub const PING_INTERVAL: Duration = Duration::from_millis(250);
/// A daemon that is away for more drops than these keeps the earlier tables until it needs their room.
const MOST_DEPARTURES: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    /// Decides which splits the daemon reads, so it should outlast a restart.
    pub slot: u32,
    pub host: String,
    pub port: u16,
}

/// Lists the daemons. It is called several times a second, on a thread that may block.
pub type Discovery = Arc<dyn Fn() -> Vec<Address> + Send + Sync>;

pub struct Peers {
    pub trust: Trust,
    by_slot: Mutex<BTreeMap<u32, Arc<Peer>>>,
    /// How many there have been, and the latest.
    departures: Mutex<(usize, VecDeque<Departure>)>,
}

pub struct Peer {
    /// What the scheduler knows it by.
    pub id: String,
    pub holder: Holder,
    client: FlightServiceClient<Channel>,
    is_draining: AtomicBool,
    /// Why it was lost.
    loss: watch::Sender<Option<String>>,
}

impl Peers {
    pub fn new(trust: Trust) -> Arc<Self> {
        Arc::new(Self { trust, by_slot: Mutex::default(), departures: Mutex::default() })
    }

    /// The next pings carry it.
    pub fn announce(&self, table: Departure) {
        let (count, latest) = &mut *self.departures.lock();
        *count += 1;
        latest.push_back(table);
        latest.drain(..latest.len().saturating_sub(MOST_DEPARTURES));
    }

    /// Those after the first `known`, and how many there have been.
    fn departures_after(&self, known: usize) -> (Vec<Departure>, usize) {
        let (count, latest) = &*self.departures.lock();
        (latest.iter().rev().take(count - known).cloned().collect(), *count)
    }

    pub fn members(&self) -> Members {
        let open = self.open();
        let is_here = |host: &str| {
            host == "localhost"
                || host.trim_matches(['[', ']']).parse().is_ok_and(|it: IpAddr| it.is_loopback())
        };
        Members {
            share_local_files: open.values().all(|peer| is_here(&peer.holder.host)),
            slots: open.into_keys().collect(),
        }
    }

    /// The daemon of the slot, or else always the same one among the others.
    pub fn choose(&self, slot: u32) -> Option<Arc<Peer>> {
        let mut open = self.open();
        open.remove(&slot)
            .or_else(|| open.remove(&llap_storage::owner_of(slot.into(), open.keys().copied())?))
    }

    pub async fn reports(&self, has_holdings: bool) -> Vec<llap_stages::Report> {
        const PATIENCE: Duration = Duration::from_secs(1);
        let ask = async |(slot, peer): (u32, Arc<Peer>)| {
            // Not `Peer::call`, since a failure here must not cost queries their daemon.
            let question = encode(&has_holdings).unwrap_or_default();
            let reply = call(peer.client.clone(), crate::protocol::REPORT, question);
            let reply = tokio::time::timeout(PATIENCE, reply).await.ok().and_then(Result::ok);
            llap_stages::Report {
                slot,
                host: peer.holder.host.clone(),
                port: peer.holder.port,
                is_draining: peer.is_draining.load(Ordering::Relaxed),
                readings: reply.and_then(|reply| decode(&reply).ok()),
            }
        };
        let peers = self.by_slot.lock().clone();
        futures::future::join_all(peers.into_iter().map(ask)).await
    }

    pub fn of_slot(&self, slot: u32) -> Option<Arc<Peer>> {
        self.by_slot.lock().get(&slot).cloned()
    }

    /// Those that take tasks.
    fn open(&self) -> BTreeMap<u32, Arc<Peer>> {
        let mut peers = self.by_slot.lock().clone();
        peers.retain(|_, peer| peer.is_alive() && !peer.is_draining.load(Ordering::Relaxed));
        peers
    }

    /// Keeps one watcher for each listed address.
    pub async fn discover(self: Arc<Self>, list: Discovery, scheduler: Arc<Scheduler>) {
        let mut watched = HashMap::<Address, Arc<AtomicBool>>::new();
        loop {
            let list = list.clone();
            let listed = tokio::task::spawn_blocking(move || list()).await.unwrap_or_default();
            for (_, is_listed) in watched.extract_if(|address, _| !listed.contains(address)) {
                is_listed.store(false, Ordering::Relaxed);
            }
            for address in listed {
                watched.entry(address.clone()).or_insert_with(|| {
                    let is_listed = Arc::new(AtomicBool::new(true));
                    let (peers, scheduler, told) = (self.clone(), scheduler.clone(), AtomicUsize::new(0));
                    tokio::spawn(
                        Watcher { peers, scheduler, told, address, is_listed: is_listed.clone() }.run(),
                    );
                    is_listed
                });
            }
            tokio::time::sleep(PING_INTERVAL).await;
        }
    }
}

impl Peer {
    pub fn is_alive(&self) -> bool {
        self.loss.borrow().is_none()
    }

    /// `None` if it is lost, now or before.
    pub async fn call(&self, action: &str, body: Vec<u8>) -> Option<Vec<u8>> {
        match select(pin!(self.lost()), pin!(call(self.client.clone(), action, body))).await {
            Either::Left(_) => None,
            Either::Right((reply, _)) => reply.inspect_err(|cause| self.lose(cause.clone())).ok(),
        }
    }

    fn lose(&self, cause: String) {
        self.loss.send_modify(|loss| *loss = loss.take().or(Some(cause)));
    }

    async fn lost(&self) {
        let _ = self.loss.subscribe().wait_for(Option::is_some).await;
    }
}

async fn call(
    mut client: FlightServiceClient<Channel>,
    action: &str,
    body: Vec<u8>,
) -> Result<Vec<u8>, String> {
    let cause = |status: tonic::Status| match std::error::Error::source(&status) {
        Some(source) => describe(source),
        None => status.message().to_owned(),
    };
    let replies = client.do_action(Action { r#type: action.to_owned(), body: body.into() }).await;
    let reply = replies.map_err(cause)?.into_inner().message().await.map_err(cause)?;
    reply.map(|reply| reply.body.to_vec()).ok_or_else(|| "it gave no reply".to_owned())
}

struct Watcher {
    peers: Arc<Peers>,
    scheduler: Arc<Scheduler>,
    /// Of how many departures the daemon has heard.
    told: AtomicUsize,
    address: Address,
    is_listed: Arc<AtomicBool>,
}

impl Watcher {
    async fn run(self) {
        let (Address { host, port, .. }, mut has_warned) = (&self.address, false);
        while self.is_listed.load(Ordering::Relaxed) {
            match self.connect().await {
                Ok(peer) => {
                    log::info!("The daemon at {host}:{port} has joined");
                    let cause = self.keep(Arc::new(peer)).await;
                    log::warn!("The daemon at {host}:{port} has left: {cause}");
                    has_warned = false;
                }
                Err(error) if !std::mem::replace(&mut has_warned, true) => log::warn!("{error}"),
                Err(error) => log::debug!("{error}"),
            }
            tokio::time::sleep(PING_INTERVAL).await;
        }
    }

    async fn connect(&self) -> Result<Peer> {
        let (Address { host, port, .. }, trust) = (&self.address, &self.peers.trust);
        let host =
            if host.contains(':') && !host.starts_with('[') { format!("[{host}]") } else { host.clone() };
        let failure = |cause: String| Error::io(format_args!("reach the daemon at {host}:{port}"), cause);
        let scheme = if trust.uses_tls() { "https" } else { "http" };
        let endpoint =
            Endpoint::from_shared(format!("{scheme}://{host}:{port}")).and_then(|it| trust.configure(it));
        let channel = endpoint.map_err(|error| failure(describe(&error)))?.connect_lazy();
        let client = FlightServiceClient::new(channel)
            .max_decoding_message_size(MOST_MESSAGE_BYTES)
            .max_encoding_message_size(MOST_MESSAGE_BYTES);
        let pong = self.ping(&client).await.map_err(failure)?;
        Ok(Peer {
            id: format!("{:x}", new_process_id()),
            holder: Holder { process: pong.process, host, port: *port },
            client,
            is_draining: pong.is_draining.into(),
            loss: watch::Sender::new(None),
        })
    }

    /// Offers the peer tasks until it is lost, and says why it was.
    async fn keep(&self, peer: Arc<Peer>) -> String {
        self.scheduler.add_executor(&peer.id).await;
        self.peers.by_slot.lock().insert(self.address.slot, peer.clone());
        select(pin!(peer.lost()), pin!(async { peer.lose(self.ping_until_failure(&peer).await) })).await;
        self.peers.by_slot.lock().retain(|_, other| !Arc::ptr_eq(other, &peer));
        self.scheduler.remove_executor(&peer.id);
        peer.loss.borrow().clone().unwrap_or_default()
    }

    async fn ping_until_failure(&self, peer: &Peer) -> String {
        loop {
            tokio::time::sleep(PING_INTERVAL).await;
            match self.ping(&peer.client).await {
                Err(cause) => return cause,
                Ok(pong) if pong.process != peer.holder.process => return "it has restarted".to_owned(),
                // One that drains leaves the list first, and is still needed for its rows.
                Ok(pong) if pong.is_draining => peer.is_draining.store(true, Ordering::Relaxed),
                Ok(_) if !self.is_listed.load(Ordering::Relaxed) => {
                    return "it is no longer listed".to_owned();
                }
                Ok(_) => {}
            }
        }
    }

    async fn ping(&self, client: &FlightServiceClient<Channel>) -> Result<Pong, String> {
        let (departures, count) = self.peers.departures_after(self.told.load(Ordering::Relaxed));
        let ping = encode(&jobs::ping(departures)).map_err(|error| error.to_string())?;
        let reply = tokio::time::timeout(self.peers.trust.timeout, call(client.clone(), PING, ping)).await;
        let reply = reply.map_err(|_| "it does not answer".to_owned())??;
        self.told.store(count, Ordering::Relaxed);
        decode(&reply).map_err(|error| error.to_string())
    }
}
