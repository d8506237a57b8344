//! A session with ZooKeeper, and a thread that renews it.
//!
//! A [`Chore`] compares what ZooKeeper holds with what it should hold, and is repeated. So a lost reply,
//! an expired session and an emptied server all take the path of a first start.

use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use futures::channel::oneshot;
use futures::future::select;
use llap_core::{Error, Result};
use llap_kerberos::Login;
use zookeeper_client::Client;

use crate::relay::Relay;
use crate::rights::Rights;

const PAUSE: Duration = Duration::from_millis(500);
/// How long a process that ends waits to take its nodes along. After that they expire.
const CLOSE_PATIENCE: Duration = Duration::from_secs(2);

pub(crate) type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Clone, Debug)]
pub struct Ensemble {
    quorum: String,
    session_timeout: Duration,
    /// With Kerberos, one for each server.
    relays: Arc<[Relay]>,
}

pub(crate) trait Chore: Send + 'static {
    async fn run(&mut self, client: &Client) -> Outcome;
}

/// Keeps a session. Dropping it ends the session, and so removes the nodes that it made.
pub struct Keeper {
    stop: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Ensemble {
    /// `quorum` is such as `a,b:2182`, and may end in a path under which everything then lies.
    pub fn new(quorum: &str, default_port: u16, session_timeout: Duration) -> Result<Self> {
        let (list, root) = quorum.split_at(quorum.find('/').unwrap_or(quorum.len()));
        let servers = crate::hosts::addresses(list, default_port, "the ZooKeeper quorum")?;
        let servers: Vec<_> = servers.iter().map(|(host, port)| format!("{host}:{port}")).collect();
        Ok(Self { quorum: servers.join(",") + root, session_timeout, relays: Arc::default() })
    }

    /// Has sessions log in to the servers, whose `principal` may hold `_HOST`.
    pub fn with_kerberos(self, login: &Login, principal: &str) -> Result<Self> {
        let relay = |address| Relay::start(address, principal, login, self.session_timeout);
        let relays = self.servers_and_root().0.split(',').map(relay).collect::<Result<_, _>>();
        Ok(Self { relays: relays.map_err(|cause| self.error(&cause))?, ..self })
    }

    pub(crate) fn rights(&self) -> Rights {
        if self.relays.is_empty() { Rights::Anybody } else { Rights::Maker }
    }

    /// Runs `read` in a session of its own. It logs in only if it must, so that a reader needs no keytab.
    pub(crate) fn once<T>(&self, read: impl AsyncFn(&Client) -> Outcome<T>) -> Result<T> {
        let read_through = async |ensemble: &Self| {
            let client = ensemble.connect().await?;
            let outcome = read(&client).await;
            close(client).await;
            outcome
        };
        let outcome = runtime()?.block_on(async {
            match read_through(&Self { relays: Arc::default(), ..self.clone() }).await {
                Err(_) if !self.relays.is_empty() => read_through(self).await,
                outcome => outcome,
            }
        });
        outcome.map_err(|cause| self.error(&cause))
    }

    /// Returns after the chore's first run, and fails if that did. Later failures are logged and outlasted.
    pub(crate) fn keep(&self, mut chore: impl Chore) -> Result<Keeper> {
        let ((stop, stopped), (report, first_run)) = (oneshot::channel(), mpsc::channel());
        let (ensemble, runtime) = (self.clone(), runtime()?);
        let thread = std::thread::Builder::new().name("zookeeper".into()).spawn(move || {
            runtime.block_on(async {
                let mut session = None;
                let first = ensemble.attempt(&mut session, &mut chore).await;
                let _ = report.send(first.map_err(|cause| ensemble.error(&cause)));
                select(stopped, pin!(ensemble.repeat(&mut session, &mut chore))).await;
                if let Some(client) = session {
                    close(client).await;
                }
            })
        });
        let thread = thread.map_err(|cause| Error::io("start ZooKeeper's thread", cause))?;
        let keeper = Keeper { stop: Some(stop), thread: Some(thread) };
        first_run.recv().map_err(|cause| self.error(&cause))?.map(|()| keeper)
    }

    async fn repeat(&self, session: &mut Option<Client>, chore: &mut impl Chore) {
        let mut was_failing = false;
        loop {
            tokio::time::sleep(PAUSE).await;
            let outcome = self.attempt(session, chore).await;
            match (&outcome, was_failing) {
                (Err(cause), false) => log::warn!("{}", self.error(cause)),
                (Ok(()), true) => log::warn!("ZooKeeper at {} answers again", self.quorum),
                _ => {}
            }
            was_failing = outcome.is_err();
        }
    }

    async fn attempt(&self, session: &mut Option<Client>, chore: &mut impl Chore) -> Outcome {
        session.take_if(|client| client.state().is_terminated());
        let client = match session {
            Some(client) => client,
            None => session.insert(self.connect().await?),
        };
        chore.run(client).await
    }

    async fn connect(&self) -> Outcome<Client> {
        let connector = Client::connector().with_session_timeout(self.session_timeout).with_fail_eagerly();
        let relayed: Vec<_> = self.relays.iter().map(|relay| relay.address.to_string()).collect();
        let (servers, root) = self.servers_and_root();
        let servers = if relayed.is_empty() { servers } else { &relayed.join(",") };
        connector.connect(&format!("{servers}{root}")).await.map_err(|cause| {
            match (self.relays.iter().find_map(Relay::take_failure), cause) {
                (Some(failure), _) => failure.into(),
                (None, zookeeper_client::Error::NoHosts) => "no server answers".into(),
                (None, cause) => cause.into(),
            }
        })
    }

    fn servers_and_root(&self) -> (&str, &str) {
        self.quorum.split_at(self.quorum.find('/').unwrap_or(self.quorum.len()))
    }

    fn error(&self, cause: &dyn std::fmt::Display) -> Error {
        Error::io(format_args!("use ZooKeeper at {}", self.quorum), cause)
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.stop = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

pub(crate) struct Node {
    pub name: String,
    pub data: Vec<u8>,
}

/// The children of `directory`, or `None` if it does not exist.
pub(crate) async fn read_nodes(client: &Client, directory: &str) -> Outcome<Option<Vec<Node>>> {
    let Some(names) = unless_missing(client.list_children(directory).await)? else { return Ok(None) };
    let reads = names.into_iter().map(async |name| {
        let read = client.get_data(&format!("{directory}/{name}")).await;
        unless_missing(read).map(|read| read.map(|(data, _)| Node { name, data }))
    });
    Ok(Some(futures::future::try_join_all(reads).await?.into_iter().flatten().collect()))
}

/// Whether there are `paths`, and this session holds them all.
pub(crate) async fn holds(client: &Client, paths: &[String]) -> Outcome<bool> {
    for path in paths {
        if client.check_stat(path).await?.is_none_or(|stat| stat.ephemeral_owner != client.session_id().0) {
            return Ok(false);
        }
    }
    Ok(!paths.is_empty())
}

fn unless_missing<T>(result: Result<T, zookeeper_client::Error>) -> Outcome<Option<T>> {
    match result {
        Err(zookeeper_client::Error::NoNode) => Ok(None),
        result => Ok(Some(result?)),
    }
}

/// The client closes its session in a task, which must get to run.
async fn close(client: Client) {
    let mut states = client.state_watcher();
    drop(client);
    let closed = async {
        while !states.state().is_terminated() {
            states.changed().await;
        }
    };
    let _ = tokio::time::timeout(CLOSE_PATIENCE, closed).await;
}

fn runtime() -> Result<tokio::runtime::Runtime> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|cause| Error::io("start ZooKeeper's client", cause))
}
