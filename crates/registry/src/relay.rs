//! Kerberos for ZooKeeper's client, whose own would link the GSSAPI library into every build.
//!
//! The client connects to a port on loopback that stands for one server. Each connection is passed on,
//! and logged in by SASL between the greeting and the first request. ZooKeeper protects nothing after
//! that, so the rest is copied unread.
//!
//! The port serves only our own operating-system user, who can read the keytab anyway.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use llap_kerberos::{Login, sasl, with_host};
use parking_lot::Mutex;

const SASL_OPERATION: i32 = 102;
const MAX_PACKET_BYTES: usize = 1 << 20;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Dropping it closes the port. The connections end with the client's.
#[derive(Debug)]
pub(crate) struct Relay {
    pub address: SocketAddr,
    server: Arc<Server>,
}

#[derive(Debug)]
struct Server {
    listener: TcpListener,
    address: String,
    principal: String,
    login: Login,
    timeout: Duration,
    /// Why the last login failed, which the client sees only as a lost connection.
    failure: Mutex<Option<String>>,
}

impl Relay {
    /// `address` is `host:port`. `timeout` is for each step of a login.
    pub fn start(address: &str, principal: &str, login: &Login, timeout: Duration) -> io::Result<Self> {
        let (host, _) = address.rsplit_once(':').unwrap_or_default();
        let server = Arc::new(Server {
            listener: TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?,
            address: address.to_owned(),
            principal: with_host(principal, host),
            login: login.clone(),
            timeout,
            failure: Mutex::default(),
        });
        let accepting = server.clone();
        spawn(move || accepting.accept())?;
        Ok(Self { address: server.listener.local_addr()?, server })
    }

    pub fn take_failure(&self) -> Option<String> {
        self.server.failure.lock().take()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        // This wakes the thread in `accept`.
        let _ = rustix::net::shutdown(&self.server.listener, rustix::net::Shutdown::Both);
    }
}

impl Server {
    fn accept(self: Arc<Self>) {
        for client in self.listener.incoming() {
            match client {
                Ok(client) if llap_auth::peer::is_own_socket(&client) => {
                    let server = self.clone();
                    let _ = spawn(move || drop(server.serve(client)));
                }
                Ok(_) => {}
                Err(cause) if cause.kind() == io::ErrorKind::InvalidInput => return,
                Err(_) => thread::sleep(ACCEPT_PAUSE),
            }
        }
    }

    fn serve(&self, client: TcpStream) -> io::Result<()> {
        let server = self.connect()?;
        for socket in [&client, &server] {
            socket.set_nodelay(true)?;
            socket.set_read_timeout(Some(self.timeout))?;
        }
        write_packet(&server, &read_packet(&client)?)?;
        let greeting = read_packet(&server)?;
        // A timeout of 0, after the version, says that the session has expired.
        if greeting.get(4..8) != Some(&[0; 4]) {
            let outcome =
                sasl::authenticate(&self.login, &self.principal, &mut |token| exchange(&server, token));
            *self.failure.lock() = outcome.as_ref().err().map(|cause| format!("{}: {cause}", self.address));
            outcome?;
        }
        write_packet(&client, &greeting)?;
        let (from, to) = (server.try_clone()?, client.try_clone()?);
        spawn(move || copy(&from, &to))?;
        copy(&client, &server);
        Ok(())
    }

    fn connect(&self) -> io::Result<TcpStream> {
        let mut socket = Err(io::ErrorKind::NotFound.into());
        for address in self.address.to_socket_addrs()? {
            socket = socket.or_else(|_| TcpStream::connect_timeout(&address, self.timeout));
        }
        socket
    }
}

/// Sends a SASL message, and returns the answer.
fn exchange(server: &TcpStream, token: &[u8]) -> io::Result<Vec<u8>> {
    let head = [0, SASL_OPERATION, token.len() as i32].map(i32::to_be_bytes);
    write_packet(server, &[head.as_flattened(), token].concat())?;
    let refused = || io::Error::new(io::ErrorKind::PermissionDenied, "the server refused the login");
    let reply = read_packet(server).map_err(|cause| match cause.kind() {
        io::ErrorKind::UnexpectedEof => refused(),
        _ => cause,
    })?;
    // The request's number and a transaction's, an error code, and the token after its length.
    match (reply.get(12..16), reply.get(20..)) {
        (Some([0, 0, 0, 0]), Some(token)) => Ok(token.to_vec()),
        _ => Err(refused()),
    }
}

fn read_packet(mut socket: &TcpStream) -> io::Result<Vec<u8>> {
    let mut len = [0; 4];
    socket.read_exact(&mut len)?;
    let len = Some(u32::from_be_bytes(len) as usize).filter(|len| *len <= MAX_PACKET_BYTES);
    let mut packet = vec![0; len.ok_or_else(|| io::Error::other("the other side is not ZooKeeper"))?];
    socket.read_exact(&mut packet)?;
    Ok(packet)
}

fn write_packet(mut socket: &TcpStream, packet: &[u8]) -> io::Result<()> {
    socket.write_all(&[&(packet.len() as u32).to_be_bytes(), packet].concat())
}

/// Ends both directions when one ends. The client notices a silent server, and hangs up.
fn copy(mut from: &TcpStream, mut to: &TcpStream) {
    let _ = from.set_read_timeout(None).and_then(|()| io::copy(&mut from, &mut to));
    let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
}

fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name("zookeeper-sasl".into()).spawn(work).map(drop)
}
