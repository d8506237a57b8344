//! Calls to the metastore, over a pool of connections that moves to another address when one fails.
//!
//! # Invariants
//!
//! - A call that changes something is sent at most once. Only its caller can tell what a lost reply means.
//! - A connection goes back to the pool only after a whole reply, so no call reads another's.
//! - No wait is longer than the timeout, and no lock is held during one.

use std::io;
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use llap_core::{Code, Error, Result};
use llap_kerberos::{Login, Quality, sasl, with_host};
use llap_thrift::{Message, Struct, Transport, Value, malformed};
use parking_lot::Mutex;

const DEFAULT_PORT: u16 = 9083;
const MAX_IDLE_CONNECTIONS: usize = 16;
const MAX_REPLY_BYTES: usize = 1 << 30;
/// `TApplicationException`'s type for a method that the server does not have.
const UNKNOWN_METHOD: i64 = 1;

/// Any thread may call any method. Connections are made on first use.
pub struct Client {
    /// Each is `host:port`.
    addresses: Vec<String>,
    options: ClientOptions,
    /// The position of the address that is tried first.
    preferred: AtomicUsize,
    idle: Mutex<Vec<Connection>>,
}

#[derive(Clone, Debug)]
pub struct ClientOptions {
    /// As in `hive.metastore.uris`: `thrift://host:port`, separated by commas.
    pub uris: String,
    /// Whom the metastore acts as when it makes directories.
    pub user: String,
    pub connect_timeout: Duration,
    pub reply_timeout: Duration,
    pub kerberos: Option<KerberosOptions>,
}

#[derive(Clone, Debug)]
pub struct KerberosOptions {
    pub login: Login,
    /// The metastore's, in which `_HOST` stands for the host of each address.
    pub principal: String,
    /// It must offer one of them.
    pub qualities: Vec<Quality>,
}

/// Why a call gave no result. `?` turns it into an error that names the metastore.
#[derive(Clone, Debug)]
pub enum Failure {
    /// The metastore did not get the call.
    NotSent(Error),
    /// The call may or may not have taken effect, and may still do so.
    NoReply(Error),
    /// The metastore is too old to have the method.
    UnknownMethod(Error),
    Thrown(Exception),
}

#[derive(Clone, Debug)]
pub struct Exception {
    /// Its number in the method's `throws` list; 0 for one that is not declared.
    pub field: i16,
    pub message: String,
    error: Error,
}

struct Connection {
    transport: Transport,
    /// A position in `Client::addresses`.
    address: usize,
    sequence: i32,
}

impl Client {
    pub fn new(options: ClientOptions) -> Result<Self> {
        let addresses = options.uris.split(',').map(|uri| address(uri.trim())).collect::<Result<_>>()?;
        Ok(Self { addresses, options, preferred: 0.into(), idle: Mutex::default() })
    }

    pub fn user(&self) -> &str {
        &self.options.user
    }

    /// Makes a call that does no harm if it is made twice, and so tries each address until one replies.
    /// `arguments` are numbered as the method's parameters. The result is field 0 of what is returned.
    pub fn call(&self, method: &str, arguments: Struct) -> Result<Struct, Failure> {
        let mut message = call_message(method, arguments);
        let mut result = self.exchange(&mut message);
        // One more than the other addresses, since a server may close a connection that it found idle.
        for _ in 0..self.addresses.len() {
            let Err(Failure::NoReply(lost)) = result else { break };
            result = self.exchange(&mut message).map_err(|failure| match failure {
                Failure::NotSent(_) => Failure::NoReply(lost),
                other => other,
            });
        }
        result
    }

    /// Like [`Client::call`], but sends the call at most once.
    pub fn call_once(&self, method: &str, arguments: Struct) -> Result<Struct, Failure> {
        self.exchange(&mut call_message(method, arguments))
    }

    fn exchange(&self, message: &mut Message) -> Result<Struct, Failure> {
        let mut connection = self.connection().map_err(Failure::NotSent)?;
        let position = connection.address;
        let name = &self.addresses[position];
        let reply = llap_core::waiting(|| connection.exchange(message)).map_err(|cause| {
            self.abandon(position);
            let action =
                format_args!("get a reply to {} from the metastore at thrift://{name}", message.method);
            Failure::NoReply(Error::io(action, describe(&cause)))
        })?;
        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE_CONNECTIONS {
            idle.push(connection);
        }
        drop(idle);
        outcome(reply, name)
    }

    fn connection(&self) -> Result<Connection> {
        while let Some(connection) = { self.idle.lock().pop() } {
            if !connection.transport.is_closed() {
                return Ok(connection);
            }
        }
        let first = self.preferred.load(Ordering::Relaxed);
        let mut causes = Vec::new();
        for position in (0..self.addresses.len()).map(|step| (first + step) % self.addresses.len()) {
            match self.connect(position) {
                Ok(connection) => {
                    self.preferred.store(position, Ordering::Relaxed);
                    return Ok(connection);
                }
                Err(cause) => {
                    causes.push(format!("thrift://{}: {}", self.addresses[position], describe(&cause)))
                }
            }
        }
        Err(Error::new(Code::Io, format!("Cannot reach the metastore at {}", causes.join("; "))))
    }

    fn connect(&self, position: usize) -> io::Result<Connection> {
        let mut socket = Err(io::Error::other("the host has no address"));
        for address in self.addresses[position].to_socket_addrs()? {
            socket = socket.or_else(|_| TcpStream::connect_timeout(&address, self.options.connect_timeout));
        }
        let socket = socket?;
        socket.set_read_timeout(Some(self.options.connect_timeout))?;
        socket.set_write_timeout(Some(self.options.reply_timeout))?;
        let mut transport = Transport::new(llap_thrift::Stream::connect(socket, None)?);
        if let Some(KerberosOptions { login, principal, qualities }) = &self.options.kerberos {
            let (host, _) = self.addresses[position].rsplit_once(':').unwrap_or_default();
            sasl::log_in(&mut transport, login, &with_host(principal, host), qualities)?;
        }
        let mut connection = Connection { transport, address: position, sequence: 0 };
        // Any reply will do: it also shows that this server is not hung, before it is given a change.
        let identity = Struct::new().with(1, self.user()).with(2, Value::texts::<&str>([]));
        connection.exchange(&mut call_message("set_ugi", identity))?;
        connection.transport.socket().set_read_timeout(Some(self.options.reply_timeout))?;
        Ok(connection)
    }

    /// Prefers the next address, and forgets the connections that are likely to be as dead as this one.
    fn abandon(&self, position: usize) {
        self.idle.lock().retain(|connection| connection.address != position);
        self.preferred.store((position + 1) % self.addresses.len(), Ordering::Relaxed);
    }
}

impl Connection {
    fn exchange(&mut self, message: &mut Message) -> io::Result<Message> {
        self.sequence = self.sequence.wrapping_add(1);
        message.sequence = self.sequence;
        self.transport.send(message)?;
        let reply = self.transport.receive(MAX_REPLY_BYTES)?;
        if reply.sequence != self.sequence {
            return Err(malformed("the reply is to another call"));
        }
        Ok(reply)
    }
}

impl Failure {
    /// Whether the method threw the exception with this number in its `throws` list.
    pub fn is_thrown(&self, field: i16) -> bool {
        matches!(self, Self::Thrown(exception) if exception.field == field)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::NotSent(error) | Failure::NoReply(error) | Failure::UnknownMethod(error) => error,
            Failure::Thrown(exception) => exception.error,
        }
    }
}

fn address(uri: &str) -> Result<String> {
    let authority = uri.strip_prefix("thrift://").map(|rest| rest.trim_end_matches('/'));
    let address = authority.filter(|authority| !authority.is_empty()).and_then(|authority| {
        match authority.rsplit_once(':').filter(|_| !authority.ends_with(']')) {
            Some((_, port)) => port.parse::<u16>().is_ok().then(|| authority.to_owned()),
            None => Some(format!("{authority}:{DEFAULT_PORT}")),
        }
    });
    address.ok_or_else(|| {
        Error::new(
            Code::InvalidSetting,
            format!("hive.metastore.uris expects thrift://host:port, not '{uri}'"),
        )
    })
}

fn call_message(method: &str, body: Struct) -> Message {
    Message { method: method.to_owned(), kind: Message::CALL, sequence: 0, body }
}

fn outcome(reply: Message, address: &str) -> Result<Struct, Failure> {
    let thrown = match reply.kind {
        Message::EXCEPTION => Some((0, &reply.body)),
        _ => reply
            .body
            .fields()
            .find_map(|(field, value)| Some((field, value.as_struct().filter(|_| field != 0)?))),
    };
    let Some((field, exception)) = thrown else { return Ok(reply.body) };
    let message = exception.text(1).unwrap_or("no reason given").to_owned();
    let text = format!("The metastore at thrift://{address} refused {}: {message}", reply.method);
    let error = Error::new(Code::Execution, text);
    Err(match (field, exception.integer(2)) {
        (0, Some(UNKNOWN_METHOD)) => Failure::UnknownMethod(error),
        _ => Failure::Thrown(Exception { field, message, error }),
    })
}

fn describe(cause: &io::Error) -> String {
    match cause.kind() {
        io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => "timed out".to_owned(),
        io::ErrorKind::UnexpectedEof => "it closed the connection".to_owned(),
        _ => cause.to_string(),
    }
}
