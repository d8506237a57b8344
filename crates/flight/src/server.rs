//! The port of a process that runs statements, and what its calls share.

use std::net::SocketAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::header::AUTHORIZATION;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use llap_auth::Gate;
use llap_core::{Error, Result};
use llap_http::{Connection, Listener};
use llap_server::Workers;
use llap_session::Engine;
use tokio::sync::oneshot;

use crate::port;
use crate::results::{Read, Results};
use crate::service::Service;
use crate::sessions::Sessions;
use crate::status::status;
use crate::ticket::{Signer, Ticket};

const SWEEP_INTERVAL: Duration = Duration::from_millis(500);
/// A draining server waits this long for a client to go on reading.
const READ_PAUSE: Duration = Duration::from_secs(2);
/// How long cancelled statements get to remove their files.
const STOP_PATIENCE: Duration = Duration::from_secs(10);
const STOP_POLL: Duration = Duration::from_millis(10);

/// Dropping it disconnects its clients.
pub struct Server {
    shared: Arc<Shared>,
    listener: Listener,
}

pub struct Shared {
    pub engine: Arc<Engine>,
    pub gate: Arc<Gate>,
    pub sessions: Sessions,
    pub results: Arc<Results>,
    signer: Signer,
    workers: Arc<Workers>,
    /// Each job on `workers` holds a clone of one: the first if a call waits for it.
    jobs: [Arc<()>; 2],
}

impl Server {
    /// Port 0 picks a free one.
    pub fn start(engine: Arc<Engine>, gate: Arc<Gate>, port: u16) -> Result<Self> {
        let shared = Arc::new(Shared {
            sessions: Sessions::new(engine.clone(), gate.clone()),
            results: Arc::default(),
            signer: Signer::new(),
            workers: Arc::default(),
            jobs: Default::default(),
            engine,
            gate,
        });
        let router = Service::Statements(shared.clone())
            .into_router()
            .layer(from_fn_with_state(shared.clone(), identify));
        let Shared { engine, gate, .. } = &*shared;
        let listener = port::listen(engine, SocketAddr::new(gate.address(), port), gate.tls(), router)?;
        llap_http::runtime()?.spawn(sweep(Arc::downgrade(&shared)));
        Ok(Self { shared, listener })
    }

    pub fn url(&self) -> String {
        port::location(self.shared.gate.tls().is_some(), self.shared.gate.name(), self.listener.port())
    }

    /// Waits until clients have the results of the statements that have begun, or `should_stop`.
    pub fn drain(&self, mut should_stop: impl FnMut() -> bool) {
        let Shared { results, jobs: [awaited, _], .. } = &*self.shared;
        let is_busy = || Arc::strong_count(awaited) > 1 || results.are_busy(READ_PAUSE);
        while !should_stop() {
            if !is_busy() {
                return self.listener.stop(port::FLUSH_PATIENCE);
            }
            std::thread::sleep(STOP_POLL);
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.listener.stop(Duration::ZERO);
        self.shared.results.close_where(|_| true);
        let began = Instant::now();
        while self.shared.jobs.iter().any(|job| Arc::strong_count(job) > 1) && began.elapsed() < STOP_PATIENCE
        {
            std::thread::sleep(STOP_POLL);
        }
        drop(self.shared.sessions.take_idle(Duration::ZERO));
    }
}

impl Shared {
    /// Runs `job` on a thread that may compile and run a statement.
    pub fn spawn(&self, job: impl FnOnce() + Send + 'static) -> Result<()> {
        let counted = self.jobs[1].clone();
        self.workers.run(move || {
            job();
            drop(counted);
        })
    }

    /// The same, for a job that a call waits for. It starts at once, and runs to its end even if the client leaves.
    pub fn run<T: Send + 'static, J: FnOnce() -> Result<T> + Send + 'static>(
        &self,
        job: J,
    ) -> impl Future<Output = Result<T>> + use<T, J> {
        let ((reply, replied), counted) = (oneshot::channel(), self.jobs[0].clone());
        let started = self.workers.run(move || {
            let outcome =
                catch_unwind(AssertUnwindSafe(job)).unwrap_or_else(|panic| Err(Error::from_panic(&*panic)));
            let _ = reply.send(outcome);
            drop(counted);
        });
        async move {
            started?;
            replied.await.map_err(|_| Error::internal("Internal error: a statement's thread has ended"))?
        }
    }

    pub fn sign(&self, result: u128, part: usize, lifetime: Duration, user: &str) -> Vec<u8> {
        let ticket =
            Ticket { result, part: part as u32, expires_millis: millis(SystemTime::now() + lifetime) };
        self.signer.sign(ticket, self.holder(user))
    }

    pub fn redeem(&self, ticket: &[u8], user: &str) -> Result<Read> {
        let ticket = self.signer.check(ticket, self.holder(user), millis(SystemTime::now()))?;
        self.results.begin(ticket.result, ticket.part as usize)
    }

    /// Returns whether the ticket's result was open. One that is being read outlives its tickets.
    pub fn cancel(&self, ticket: &[u8], user: &str) -> Result<bool> {
        Ok(self.results.close(self.signer.check(ticket, self.holder(user), 0)?.result))
    }

    /// Without authentication a name is only a claim, and every caller has the daemon's own rights.
    fn holder<'a>(&self, user: &'a str) -> &'a str {
        if self.gate.authenticates() { user } else { "" }
    }
}

fn millis(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}

/// It comes before the body is read, so a stranger cannot make us hold a large message.
async fn identify(
    State(shared): State<Arc<Shared>>,
    Extension(connection): Extension<Connection>,
    mut request: Request,
    next: Next,
) -> Response {
    let (headers, is_handshake) = (request.headers().clone(), request.uri().path().ends_with("/Handshake"));
    let has_token = crate::sessions::key_of(&headers).is_some();
    let caller =
        llap_http::blocking(move || shared.sessions.identify(&headers, &connection, is_handshake)).await;
    let caller = match caller.unwrap_or_else(|error| Err(status(error))) {
        Ok(caller) => caller,
        Err(refusal) => return refusal.into_http(),
    };
    let bearer = (is_handshake || !has_token).then(|| (AUTHORIZATION, caller.bearer.clone()));
    request.extensions_mut().insert(caller);
    let mut response = next.run(request).await;
    response.headers_mut().extend(bearer);
    response
}

async fn sweep(shared: Weak<Shared>) {
    while let Some(shared) = shared.upgrade() {
        let sweep = move || {
            let now = Instant::now();
            shared.results.close_where(|result| result.is_over(now));
            shared.engine.client_limits().idle_session.map(|limit| shared.sessions.take_idle(limit));
        };
        let _ = llap_http::blocking(sweep).await;
        tokio::time::sleep(SWEEP_INTERVAL).await;
    }
}
