//! A daemon's one port: it runs the tasks of any coordinator that has the secret, and serves their rows.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use arrow_buffer::Buffer;
use arrow_flight::flight_service_server::{FlightService, FlightServiceServer};
use arrow_flight::{
    Action, ActionType, Criteria, Empty, FlightData, FlightDescriptor, FlightInfo, HandshakeRequest,
    HandshakeResponse, PollInfo, PutResult, SchemaResult, Ticket,
};
use ballista_executor::flight_service::BallistaFlightService;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use llap_core::{Cancellation, Error, Result};
use llap_stages::{Input, Parcel, Worker};
use parking_lot::Mutex;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status, Streaming};

use crate::peers::PING_INTERVAL;
use crate::pieces::{JobFiles, Shuffle};
use crate::protocol::{JobName, MOST_MESSAGE_BYTES, Order, Outcome, PING, Ping, Pong, RUN, decode, encode};
use crate::{Runtime, Trust};

/// For how many timeouts the files of a silent coordinator's job are kept.
const LEASE_TIMEOUTS: u32 = 3;
const DRAIN_POLL: Duration = Duration::from_millis(20);

/// It stops when it is dropped.
pub struct Daemon {
    state: Arc<State>,
    address: SocketAddr,
    _runtime: Runtime,
}

struct State {
    worker: Arc<Worker>,
    shuffle: Arc<Shuffle>,
    /// Each with when its coordinator last named it.
    jobs: Mutex<HashMap<JobName, (Arc<JobFiles>, Instant)>>,
    lease: Duration,
    is_draining: AtomicBool,
    recipient: std::sync::OnceLock<llap_stages::Recipient>,
}

impl Daemon {
    /// `directory` is for this process alone.
    pub fn start(address: SocketAddr, directory: PathBuf, trust: Trust, worker: Arc<Worker>) -> Result<Self> {
        let runtime = Runtime::new()?;
        let handle = runtime.handle().clone();
        let _inside = handle.enter();
        let failure = |error| Error::listen(address, "hive.llap.daemon.rpc.port", error);
        // With Nagle's algorithm, each task would take 40 ms more.
        let incoming = TcpIncoming::bind(address).map_err(failure)?.with_nodelay(Some(true));
        let address = incoming.local_addr().map_err(failure)?;
        let not_text = || Error::io(format_args!("use {}", directory.display()), "its name is not UTF-8");
        let rows = BallistaFlightService::new(directory.to_str().ok_or_else(not_text)?.to_owned());
        let state = Arc::new(State {
            worker,
            shuffle: Shuffle::new(directory, trust.clone(), handle.clone())?,
            jobs: Mutex::default(),
            lease: trust.timeout * LEASE_TIMEOUTS,
            is_draining: AtomicBool::new(false),
            recipient: std::sync::OnceLock::new(),
        });
        let service = FlightServiceServer::new(Service { state: state.clone(), rows })
            .max_decoding_message_size(MOST_MESSAGE_BYTES)
            .max_encoding_message_size(MOST_MESSAGE_BYTES);
        let mut server = trust.server()?;
        let router =
            server.add_service(InterceptedService::new(service, move |request| trust.admit(request)));
        handle.spawn(router.serve_with_incoming(incoming));
        handle.spawn(state.clone().expire_jobs());
        Ok(Self { state, address, _runtime: runtime })
    }

    /// Says who answers coordinators' couriers. Only the first call counts.
    pub fn deliver_to(&self, recipient: llap_stages::Recipient) {
        self.state.recipient.get_or_init(|| recipient);
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Tells coordinators to send no more tasks, and waits for the jobs that it has had a part in.
    pub fn drain(&self, patience: Duration, mut should_stop: impl FnMut() -> bool) {
        self.state.is_draining.store(true, Ordering::Relaxed);
        let began = Instant::now();
        let is_idle = || began.elapsed() > 2 * PING_INTERVAL && self.state.jobs.lock().is_empty();
        while !is_idle() && began.elapsed() < patience && !should_stop() {
            std::thread::sleep(DRAIN_POLL);
        }
    }
}

impl State {
    fn ping(&self, Ping { next, running, departures }: Ping) -> Pong {
        if !departures.is_empty() {
            let worker = self.worker.clone();
            tokio::task::spawn_blocking(move || departures.iter().for_each(|table| worker.forget(table)));
        }
        self.remove_jobs(|job, renewed| {
            let is_own = job.coordinator == next.coordinator;
            if is_own {
                *renewed = Instant::now();
            }
            is_own && job.number < next.number && !running.contains(&job.number)
        });
        Pong { process: self.shuffle.process, is_draining: self.is_draining.load(Ordering::Relaxed) }
    }

    async fn expire_jobs(self: Arc<Self>) {
        loop {
            tokio::time::sleep(self.lease / LEASE_TIMEOUTS).await;
            self.remove_jobs(|_, renewed| renewed.elapsed() > self.lease);
        }
    }

    fn remove_jobs(&self, mut has_ended: impl FnMut(&JobName, &mut Instant) -> bool) {
        let ended: Vec<_> =
            self.jobs.lock().extract_if(|job, (_, renewed)| has_ended(job, renewed)).collect();
        if !ended.is_empty() {
            tokio::task::spawn_blocking(move || drop(ended));
        }
    }

    fn run(
        &self,
        Order { job, stage, file_id, task, inputs, visa }: Order,
        cancellation: &Cancellation,
    ) -> Result<Outcome> {
        let new = || (self.shuffle.files(job, visa.map(Trust::from)), Instant::now());
        let files = self.jobs.lock().entry(job).or_insert_with(new).0.clone();
        let tables = match self.worker.open(&task)? {
            Ok(tables) => tables,
            Err(missing) => return Ok(Outcome::Needs(missing)),
        };
        let (writer, loss) = (files.writer(stage, file_id), Arc::default());
        let feed = |wanted: Input| {
            let pieces = inputs.iter().find(|(input, _)| *input == wanted).map(|(_, pieces)| pieces.clone());
            files.feed(pieces.expect("an order has each input of its stage"), cancellation, &loss)
        };
        let send = |to, Parcel { bytes, rows }| writer.add(to, Buffer::from_vec(bytes), rows as u64);
        match self.worker.run(&task, tables, &feed, cancellation, &send) {
            Ok((scan, measures)) => Ok(Outcome::Done(writer.finish()?, scan, measures)),
            Err(error) => loss.lock().take().map(Outcome::Lost).ok_or(error),
        }
    }
}

struct Service {
    state: Arc<State>,
    rows: BallistaFlightService,
}

struct CancelOnDrop(Cancellation);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl Service {
    async fn run(&self, action: Action) -> Result<Vec<u8>> {
        let (state, guard) = (self.state.clone(), CancelOnDrop(Cancellation::default()));
        let cancellation = guard.0.clone();
        let outcome =
            tokio::task::spawn_blocking(move || state.run(decode(&action.body)?, &cancellation)).await;
        let outcome = outcome.unwrap_or_else(|error| match error.try_into_panic() {
            Ok(payload) => Err(Error::from_panic(&*payload)),
            Err(error) => Err(Error::io("run a task", error)),
        });
        encode(&outcome.unwrap_or_else(Outcome::Failed))
    }
}

type Reply<T> = Result<Response<T>, Status>;
type Replies<T> = BoxStream<'static, Result<T, Status>>;

fn refuse<T>() -> Reply<T> {
    Err(Status::unimplemented("a daemon takes only actions"))
}

#[tonic::async_trait]
impl FlightService for Service {
    type DoActionStream = Replies<arrow_flight::Result>;
    type DoExchangeStream = Replies<FlightData>;
    type DoGetStream = Replies<FlightData>;
    type DoPutStream = Replies<PutResult>;
    type HandshakeStream = Replies<HandshakeResponse>;
    type ListActionsStream = Replies<ActionType>;
    type ListFlightsStream = Replies<FlightInfo>;

    async fn do_action(&self, request: Request<Action>) -> Reply<Self::DoActionStream> {
        let body = match request.get_ref().r#type.as_str() {
            PING => decode(&request.get_ref().body).and_then(|ping| encode(&self.state.ping(ping))),
            crate::protocol::REPORT => decode(&request.get_ref().body).and_then(|has_holdings| {
                tokio::task::block_in_place(|| encode(&self.state.worker.meter.read(has_holdings)))
            }),
            crate::courier::DELIVER => {
                let (recipient, guard) =
                    (self.state.recipient.get().cloned(), CancelOnDrop(Cancellation::default()));
                crate::courier::receive(recipient, request.into_inner().body.into(), guard.0.clone()).await
            }
            RUN => self.run(request.into_inner()).await,
            _ => return self.rows.do_action(request).await,
        };
        let body = body.map_err(|error| Status::internal(error.to_string()))?;
        Ok(Response::new(stream::iter([Ok(arrow_flight::Result { body: body.into() })]).boxed()))
    }

    async fn do_exchange(&self, _: Request<Streaming<FlightData>>) -> Reply<Self::DoExchangeStream> {
        refuse()
    }

    async fn do_get(&self, _: Request<Ticket>) -> Reply<Self::DoGetStream> {
        refuse()
    }

    async fn do_put(&self, _: Request<Streaming<FlightData>>) -> Reply<Self::DoPutStream> {
        refuse()
    }

    async fn get_flight_info(&self, _: Request<FlightDescriptor>) -> Reply<FlightInfo> {
        refuse()
    }

    async fn get_schema(&self, _: Request<FlightDescriptor>) -> Reply<SchemaResult> {
        refuse()
    }

    async fn handshake(&self, _: Request<Streaming<HandshakeRequest>>) -> Reply<Self::HandshakeStream> {
        refuse()
    }

    async fn list_actions(&self, _: Request<Empty>) -> Reply<Self::ListActionsStream> {
        refuse()
    }

    async fn list_flights(&self, _: Request<Criteria>) -> Reply<Self::ListFlightsStream> {
        refuse()
    }

    async fn poll_flight_info(&self, _: Request<FlightDescriptor>) -> Reply<PollInfo> {
        refuse()
    }
}
