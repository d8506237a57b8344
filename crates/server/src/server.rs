//! The listeners, and the loop that serves one binary connection.
//!
//! Whatever a connection sends or fails to send ends that connection and its sessions, nothing else.

use std::io;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use llap_auth::{Gate, peer};
use llap_core::{Error, Result};
use llap_session::{ClientLimits, Engine};
use llap_thrift::{Message, Stream, Struct, Transport, malformed};
use parking_lot::{Condvar, Mutex};

use crate::login::{Login, shake_hands};
use crate::service::{Caller, Service};
use crate::{http, workers};

/// Hive's `hive.server2.max.message.size`.
pub const MAX_MESSAGE_BYTES: usize = 100 << 20;
/// How many connections beyond the limit are told of it. Any more are only closed.
const SURPLUS_CONNECTIONS: usize = 64;
/// Any connection beyond this many gives back its memory once it has been silent for the pause.
const FEW_CONNECTIONS: usize = 48;
const IDLE_PAUSE: Duration = Duration::from_millis(100);
/// A draining server waits this long for a client to go on fetching.
const FETCH_PAUSE: Duration = Duration::from_secs(2);
const DRAIN_POLL: Duration = Duration::from_millis(20);
/// How long a connection may take over its whole handshake.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(60);
/// How much a refused caller may send, and how slowly, before it hears why it is refused.
const REFUSED_MESSAGE_BYTES: usize = 1 << 16;
const REFUSED_TIMEOUT: Duration = Duration::from_secs(2);

/// The kinds of `TApplicationException`.
pub(crate) const UNKNOWN_EXCEPTION: i32 = 0;
pub(crate) const UNKNOWN_METHOD: i32 = 1;

/// HiveServer2's ports: the binary one, the one for HTTP, or both.
pub struct Server {
    service: Arc<Service>,
    limits: ClientLimits,
    binary: Option<(TcpListener, u16)>,
    http: Option<llap_http::Listener>,
    connections: Mutex<Connections>,
    connection_ended: Condvar,
    stopped: Condvar,
}

#[derive(Default)]
struct Connections {
    open: HashMap<u64, TcpStream>,
    is_stopped: bool,
}

impl Server {
    /// `port` is the binary one, if the gate's transports have it. 0 picks a free one.
    pub fn start(engine: Arc<Engine>, gate: Arc<Gate>, port: u16) -> Result<Arc<Self>> {
        let (limits, transports, auditor) =
            (engine.client_limits(), gate.transports().clone(), engine.clone());
        gate.audit_with(move |user, address, refusal| auditor.audit_login(user, address, refusal));
        let binary = transports.has_binary.then(|| listen(&gate, port, "--port")).transpose()?;
        let service = Arc::new(Service::new(engine, gate));
        let http = transports.http_port.map(|port| http::start(service.clone(), port, limits.connections));
        let server = Arc::new(Self {
            limits,
            service,
            binary,
            http: http.transpose()?,
            connections: Mutex::default(),
            connection_ended: Condvar::new(),
            stopped: Condvar::new(),
        });
        let accepting = server.clone();
        workers::spawn("listener", move || accepting.accept())?;
        if let Some(interval) = server.limits.check_interval {
            let expiring = server.clone();
            workers::spawn("expiry", move || expiring.expire(interval))?;
        }
        Ok(server)
    }

    pub fn gate(&self) -> &Arc<Gate> {
        &self.service.gate
    }

    /// The port that clients are sent to: the binary one if there is one.
    pub fn port(&self) -> u16 {
        self.binary.as_ref().map(|(_, port)| *port).or(self.http_port()).unwrap_or_default()
    }

    /// The path on [`Server::port`], if that speaks HTTP.
    pub fn http_path(&self) -> Option<&str> {
        self.binary.is_none().then_some(&self.gate().transports().http_path)
    }

    pub fn http_port(&self) -> Option<u16> {
        self.http.as_ref().map(llap_http::Listener::port)
    }

    /// Differs for every start, so a client can tell this server from another on the same port.
    pub fn id(&self) -> &str {
        &self.service.daemon_id
    }

    /// Stops as soon as no client is connected. Returns false if that takes longer than `patience`.
    pub fn stop_when_idle(&self, patience: Duration) -> bool {
        let mut connections = self.connections.lock();
        self.connection_ended.wait_while_for(&mut connections, |all| !all.open.is_empty(), patience);
        if connections.open.is_empty() {
            self.stop_listening(&mut connections);
        }
        connections.is_stopped
    }

    /// Refuses new connections and statements, and waits until clients have the results of those that
    /// have begun, the time for that is up, or `is_urgent`. The port for HTTP stays open, since its clients
    /// may fetch on new connections.
    pub fn drain(&self, mut is_urgent: impl FnMut() -> bool) {
        self.service.engine.workload().drain();
        self.stop_listening(&mut self.connections.lock());
        let began = Instant::now();
        while self.service.handles.is_busy(FETCH_PAUSE) && began.elapsed() < self.limits.drain && !is_urgent()
        {
            thread::sleep(DRAIN_POLL);
        }
    }

    /// Drops every client, and gives their cancelled statements `patience` to clean up.
    pub fn stop(&self, patience: Duration) {
        if let Some(listener) = &self.http {
            listener.stop(Duration::ZERO);
            self.service.handles.close_sessions_of(http::ANY_CONNECTION);
        }
        let mut connections = self.connections.lock();
        self.stop_listening(&mut connections);
        for socket in connections.open.values() {
            let _ = socket.shutdown(Shutdown::Both);
        }
        self.connection_ended.wait_while_for(&mut connections, |all| !all.open.is_empty(), patience);
    }

    fn stop_listening(&self, connections: &mut Connections) {
        connections.is_stopped = true;
        self.stopped.notify_all();
        if let Some((listener, _)) = &self.binary {
            // This wakes the thread in `accept`.
            let _ = rustix::net::shutdown(listener, rustix::net::Shutdown::Both);
        }
    }

    fn expire(&self, interval: Duration) {
        let is_running = |all: &mut Connections| !all.is_stopped;
        while self.stopped.wait_while_for(&mut self.connections.lock(), is_running, interval).timed_out() {
            self.service.handles.expire(&self.limits, Instant::now());
        }
    }

    fn accept(self: Arc<Self>) {
        let Some((listener, _)) = &self.binary else { return };
        for (number, socket) in (0..).zip(listener.incoming()) {
            let mut connections = self.connections.lock();
            if connections.is_stopped {
                return;
            }
            let (open, limit) = (connections.open.len(), self.limits.connections);
            match socket.and_then(|socket| Ok((socket.try_clone()?, socket))) {
                Ok(_) if open >= limit + SURPLUS_CONNECTIONS => {
                    log::warn!("Refused a connection: {open} are open");
                }
                Ok((copy, socket)) => {
                    connections.open.insert(number, copy);
                    drop(connections);
                    let connection = Connection { server: self.clone(), number, others: open };
                    if let Err(error) = workers::spawn("connection", move || connection.run(socket)) {
                        log::warn!("{error}");
                    }
                }
                Err(cause) => {
                    drop(connections);
                    pause_after(&cause);
                }
            }
        }
    }
}

/// Binds a port, and tells which. `chooser` is the flag or the setting that names it.
pub(crate) fn listen(gate: &Gate, port: u16, chooser: &str) -> Result<(TcpListener, u16)> {
    let bind = || {
        let listener = TcpListener::bind((gate.address(), port))?;
        let port = listener.local_addr()?.port();
        io::Result::Ok((listener, port))
    };
    bind().map_err(|cause| Error::listen((gate.address(), port).into(), chooser, cause))
}

/// A failure to accept, such as a lack of file descriptors, would otherwise repeat at once.
pub(crate) fn pause_after(cause: &io::Error) {
    log::warn!("Cannot accept a connection: {cause}");
    thread::sleep(Duration::from_millis(100));
}

/// Dropping it closes the connection's sessions, even after a panic.
struct Connection {
    server: Arc<Server>,
    number: u64,
    /// How many were open when it came.
    others: usize,
}

impl Connection {
    fn run(self, socket: TcpStream) {
        report(self.greet(socket).and_then(|(transport, login)| self.serve(transport, login)));
    }

    fn greet(&self, socket: TcpStream) -> io::Result<(Transport, Login)> {
        let (gate, limit) = (self.server.gate(), self.server.limits.connections);
        let from = socket.peer_addr()?.ip().to_canonical();
        let admit = || gate.admit(from).ok_or_else(|| malformed("too many logins at once"));
        let _stranger = gate.authenticates().then(admit).transpose()?;
        let refusal = if !gate.authenticates() && !peer::is_own_socket(&socket) {
            Some(peer::REFUSAL.to_owned())
        } else {
            (self.others >= limit)
                .then(|| format!("Too many connections: hive.server2.thrift.max.worker.threads is {limit}"))
        };
        let mut transport = Transport::new(Stream::accept(socket, gate.tls())?);
        let patience = if refusal.is_some() { REFUSED_TIMEOUT } else { HANDSHAKE_TIMEOUT };
        transport.stream().set_deadline(Some(Instant::now() + patience))?;
        let login = shake_hands(&mut transport, gate, refusal.as_deref())?;
        let is_unknown = gate.authenticates() && login.identity.is_none();
        if let Some(reason) = refusal.as_deref().or(is_unknown.then(|| gate.demand())) {
            let call = transport.receive(REFUSED_MESSAGE_BYTES)?;
            transport.send(&exception(call, UNKNOWN_EXCEPTION, reason))?;
            return Err(malformed(reason));
        }
        transport.stream().set_deadline(None)?;
        Ok((transport, login))
    }

    /// A thread that has worked keeps over a megabyte of the allocator's pages to itself. So an idle
    /// connection ends its thread, and waits on one that has allocated nothing yet.
    fn rest(self, transport: Transport, login: Login) -> io::Result<()> {
        let wait = move || {
            // An error shows again when the next call is read.
            let _ = transport.socket().peek(&mut [0]);
            report(self.serve(transport, login));
        };
        workers::spawn("connection", wait).map_err(|error| malformed(error.message()))
    }

    fn serve(self, mut transport: Transport, login: Login) -> io::Result<()> {
        loop {
            if self.others >= FEW_CONNECTIONS && !transport.stirs_within(IDLE_PAUSE)? {
                return self.rest(transport, login);
            }
            let call = transport.receive(MAX_MESSAGE_BYTES)?;
            if call.kind != Message::CALL {
                return Err(malformed("the message is not a call"));
            }
            let caller =
                Caller { connection: self.number, login: &login, is_gone: &|| transport.is_closed() };
            let reply = self.server.service.reply_to(call, &caller);
            transport.send(&reply)?;
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.server.service.handles.close_sessions_of(self.number);
        self.server.connections.lock().open.remove(&self.number);
        self.server.connection_ended.notify_all();
    }
}

fn report(ended: io::Result<()>) {
    if let Err(cause) = ended
        && cause.kind() == io::ErrorKind::InvalidData
    {
        log::warn!("Closed a connection: {cause}");
    }
}

pub(crate) fn exception(call: Message, kind: i32, reason: &str) -> Message {
    Message { kind: Message::EXCEPTION, body: Struct::new().with(1, reason).with(2, kind), ..call }
}
