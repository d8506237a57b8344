//! Accepts connections and serves each until it ends, falls silent or is told to stop.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use axum::Router;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use llap_core::{Error, Result};
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::{Connection, runtime};

/// Kerberos tickets of users with many groups come near this.
const MAX_HEADER_BYTES: u32 = 128 << 10;
const PING_INTERVAL: Duration = Duration::from_secs(60);
/// A failure to accept, such as a lack of file descriptors, would otherwise repeat at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const STOP_POLL: Duration = Duration::from_millis(5);

/// A port that is being served. Dropping the handle leaves it so until the process ends.
pub struct Listener {
    port: u16,
    site: Arc<Site>,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Any more are closed unanswered.
    pub connections: usize,
    /// For the TLS handshake, and again for the headers of the first request.
    pub handshake: Duration,
    /// Between the end of an HTTP/1.1 response and the end of the next request's headers.
    pub idle: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self { connections: 512, handshake: Duration::from_secs(30), idle: Duration::from_secs(120) }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Serving,
    Draining,
    Stopped,
}

struct Site {
    router: TowerToHyperService<Router>,
    tls: Option<TlsAcceptor>,
    limits: Limits,
    places: Arc<Semaphore>,
    phase: watch::Sender<Phase>,
}

impl Listener {
    pub fn start(
        socket: std::net::TcpListener,
        tls: Option<Arc<ServerConfig>>,
        router: Router,
        limits: Limits,
    ) -> Result<Self> {
        let runtime = runtime()?;
        let register = || {
            let _inside = runtime.enter();
            socket.set_nonblocking(true)?;
            io::Result::Ok((socket.local_addr()?.port(), TcpListener::from_std(socket)?))
        };
        let (port, socket) = register().map_err(|cause| Error::io("serve HTTP", cause))?;
        let tls = tls.map(|config| {
            let mut config = ServerConfig::clone(&config);
            config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
            TlsAcceptor::from(Arc::new(config))
        });
        let site = Arc::new(Site {
            router: TowerToHyperService::new(router),
            tls,
            limits,
            places: Arc::new(Semaphore::new(limits.connections)),
            phase: watch::Sender::new(Phase::Serving),
        });
        runtime.spawn(site.clone().accept(socket));
        Ok(Self { port, site })
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn open_connections(&self) -> usize {
        self.site.limits.connections - self.site.places.available_permits()
    }

    /// Closes the port, gives the requests that have begun `patience` to end, and drops the rest.
    pub fn stop(&self, patience: Duration) {
        self.site.phase.send_modify(|phase| *phase = Phase::Draining.max(*phase));
        let began = Instant::now();
        while self.open_connections() > 0 && began.elapsed() < patience {
            std::thread::sleep(STOP_POLL);
        }
        self.site.phase.send_replace(Phase::Stopped);
    }
}

impl Site {
    async fn accept(self: Arc<Self>, listener: TcpListener) {
        loop {
            let accepted = tokio::select! {
                accepted = listener.accept() => accepted,
                () = self.reaches(Phase::Draining) => return,
            };
            match (accepted, self.places.clone().try_acquire_owned()) {
                (Ok((socket, _)), Ok(place)) => {
                    let site = self.clone();
                    tokio::spawn(async move {
                        // A failure ends this connection alone, and its client knows of it.
                        tokio::select! {
                            _ = site.greet(socket) => {}
                            () = site.reaches(Phase::Stopped) => {}
                        }
                        drop(place);
                    });
                }
                (Ok(_), Err(_)) => log::warn!("Refused a connection: {} are open", self.limits.connections),
                (Err(cause), _) => {
                    log::warn!("Cannot accept a connection: {cause}");
                    sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    async fn reaches(&self, wanted: Phase) {
        // The sender is ours, so the channel cannot close.
        let _ = self.phase.subscribe().wait_for(|phase| *phase >= wanted).await;
    }

    async fn greet(&self, socket: TcpStream) -> io::Result<()> {
        socket.set_nodelay(true)?;
        let connection = Connection::new(socket.peer_addr()?, socket.local_addr()?, self.tls.is_some());
        let stream: Box<dyn Stream> = match &self.tls {
            Some(tls) => Box::new(timeout(self.limits.handshake, tls.accept(socket)).await??),
            None => Box::new(socket),
        };
        self.serve(stream, connection).await;
        Ok(())
    }

    async fn serve(&self, stream: Box<dyn Stream>, connection: Connection) {
        let has_asked = Arc::new(AtomicBool::new(false));
        let (router, asks) = (self.router.clone(), has_asked.clone());
        let service = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
            asks.store(true, Ordering::Relaxed);
            request.extensions_mut().insert(connection.clone());
            router.call(request)
        });
        let mut builder = auto::Builder::new(TokioExecutor::new());
        // Scripts and probes often close their half once they have sent a request.
        builder.http1().timer(TokioTimer::new()).header_read_timeout(self.limits.idle).half_close(true);
        builder
            .http2()
            .timer(TokioTimer::new())
            .adaptive_window(true)
            .keep_alive_interval(PING_INTERVAL)
            .max_header_list_size(MAX_HEADER_BYTES);
        let mut serving = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
        let stays_silent = async {
            sleep(self.limits.handshake).await;
            if has_asked.load(Ordering::Relaxed) {
                std::future::pending::<()>().await;
            }
        };
        tokio::select! {
            _ = serving.as_mut() => return,
            () = stays_silent => return,
            () = self.reaches(Phase::Draining) => serving.as_mut().graceful_shutdown(),
        }
        let _ = serving.await;
    }
}

/// One type for plain and encrypted sockets, so that the protocols are compiled once.
trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpStream;

    use axum::Extension;
    use axum::routing::get;

    use super::*;

    fn start(limits: Limits) -> Listener {
        let client = async |Extension(connection): Extension<Connection>| connection.client.to_string();
        let socket = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        Listener::start(socket, None, Router::new().route("/", get(client)), limits).unwrap()
    }

    fn connect(listener: &Listener) -> TcpStream {
        TcpStream::connect(("127.0.0.1", listener.port())).unwrap()
    }

    fn rest_of(mut socket: &TcpStream) -> String {
        let mut text = String::new();
        let _ = socket.read_to_string(&mut text);
        text
    }

    #[test]
    fn a_handler_learns_the_clients_address() {
        let mut socket = connect(&start(Limits::default()));
        socket.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
        assert!(rest_of(&socket).ends_with(&socket.local_addr().unwrap().to_string()));
    }

    #[test]
    fn a_silent_client_is_dropped() {
        let listener = start(Limits { handshake: Duration::from_millis(1), ..Limits::default() });
        assert_eq!(rest_of(&connect(&listener)), "");
    }

    #[test]
    fn a_connection_beyond_the_limit_is_closed_and_stopping_closes_the_rest() {
        let listener =
            start(Limits { connections: 1, handshake: Duration::from_secs(3600), ..Limits::default() });
        let (first, second) = (connect(&listener), connect(&listener));
        assert_eq!(rest_of(&second), "");
        assert_eq!(listener.open_connections(), 1);
        listener.stop(Duration::ZERO);
        assert_eq!(rest_of(&first), "");
    }
}
