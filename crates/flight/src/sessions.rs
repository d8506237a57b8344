//! Who has sent a call, and in which session it runs.
//!
//! A handshake opens a session, and its bearer token names it from then on. A client that makes none gets
//! one session for its connection, and is offered the token too.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use llap_auth::{Gate, Refusal};
use llap_core::Result;
use llap_http::Connection;
use llap_parser::Parameter;
use llap_session::{Engine, Session};
use parking_lot::Mutex;
use tonic::Status;

use crate::status::status;

const PROXY_HEADER: &str = "hive.server2.proxy.user";
const BEARER: &str = "Bearer ";

/// The digest of a token, which stands for it in tables and between members.
pub type Key = [u8; 32];

pub struct Sessions {
    engine: Arc<Engine>,
    gate: Arc<Gate>,
    open: Mutex<HashMap<Key, Arc<Caller>>>,
}

pub struct Caller {
    pub session: Session,
    pub key: Key,
    /// The value of its `authorization` header.
    pub bearer: HeaderValue,
    pub prepared: Mutex<HashMap<Vec<u8>, Prepared>>,
    /// The gate's own token, which lapses with time or a change of password.
    login: HeaderMap,
    used: Mutex<Instant>,
}

#[derive(Clone)]
pub struct Prepared {
    pub sql: Arc<str>,
    pub parameters: Vec<Vec<Parameter>>,
    /// The memory that both take.
    pub bytes: usize,
}

/// The session of a connection's calls without a token, by the digest of the headers that say who they are.
#[derive(Clone, Default)]
struct Implicit(Arc<Mutex<HashMap<Key, Key>>>);

impl Sessions {
    pub fn new(engine: Arc<Engine>, gate: Arc<Gate>) -> Self {
        Self { engine, gate, open: Mutex::default() }
    }

    /// It may block for seconds.
    pub fn identify(
        &self,
        headers: &HeaderMap,
        connection: &Connection,
        is_handshake: bool,
    ) -> Result<Arc<Caller>, Status> {
        if let Some(key) = key_of(headers) {
            return self.resume(&key, connection);
        }
        let value = |name: &str| headers.get(name).map_or(&[][..], HeaderValue::as_bytes);
        let claim = digest(&[value(AUTHORIZATION.as_str()), b"\n", value(PROXY_HEADER)].concat());
        let Implicit(implicit) = connection.remember(Implicit::default);
        let mut implicit = implicit.lock();
        if let Some(key) = implicit.remove(&claim).filter(|_| !is_handshake) {
            // A session that has ended is reported once, since its database and settings went with it.
            return self.resume(&key, connection).inspect(|_| _ = implicit.insert(claim, key));
        }
        let caller = self.begin(headers, connection)?;
        implicit.insert(claim, caller.key);
        Ok(caller)
    }

    /// It counts as a use.
    pub fn find(&self, key: &Key) -> Option<Arc<Caller>> {
        self.open.lock().get(key).cloned().inspect(|caller| *caller.used.lock() = Instant::now())
    }

    pub fn close(&self, caller: &Caller, connection: &Connection) {
        connection.remember(Implicit::default).0.lock().retain(|_, key| *key != caller.key);
        self.open.lock().remove(&caller.key);
    }

    /// Dropping them may touch files.
    pub fn take_idle(&self, limit: Duration) -> Vec<Arc<Caller>> {
        let mut open = self.open.lock();
        // Another reference is a call or a statement that is under way.
        let idle = open
            .extract_if(|_, caller| Arc::strong_count(caller) == 1 && caller.used.lock().elapsed() >= limit);
        idle.map(|(_, caller)| caller).collect()
    }

    fn resume(&self, key: &Key, connection: &Connection) -> Result<Arc<Caller>, Status> {
        let caller =
            self.find(key).ok_or_else(|| Status::unauthenticated("The session has ended: connect again"))?;
        self.gate.check_http(&caller.login, connection).map_err(refused)?;
        Ok(caller)
    }

    fn begin(&self, headers: &HeaderMap, connection: &Connection) -> Result<Arc<Caller>, Status> {
        let credentials = headers.get(AUTHORIZATION).map(|value| (AUTHORIZATION, value.clone()));
        let visitor =
            self.gate.check_http(&credentials.into_iter().collect(), connection).map_err(refused)?;
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let login = (visitor.identity.as_ref(), connection.from());
        let session = llap_server::begin_session(&self.engine, &self.gate, login, text(PROXY_HEADER), None)
            .map_err(status)?;
        configure(&session, headers).map_err(status)?;

        let bearer = |token: &str| {
            let mut value = HeaderValue::try_from(format!("{BEARER}{token}"))
                .map_err(|_| Status::internal("A token is not text"))?;
            value.set_sensitive(true);
            Ok::<_, Status>(value)
        };
        let token = [(); 2].map(|()| uuid::Uuid::new_v4().simple().to_string()).concat();
        let login = visitor.token.as_deref().map(bearer).transpose()?;
        let caller = Arc::new(Caller {
            session,
            key: digest(token.as_bytes()),
            bearer: bearer(&token)?,
            prepared: Mutex::default(),
            login: login.map(|value| (AUTHORIZATION, value)).into_iter().collect(),
            used: Mutex::new(Instant::now()),
        });
        let mut open = self.open.lock();
        let evicted = (open.len() >= self.engine.client_limits().connections).then(|| evict(&mut open));
        open.insert(caller.key, caller.clone());
        drop((open, evicted));
        Ok(caller)
    }
}

/// Many clients never close a session. The user who has the most loses the one used longest ago.
fn evict(open: &mut HashMap<Key, Arc<Caller>>) -> Option<Arc<Caller>> {
    let mut counts = HashMap::<&str, usize>::new();
    open.values().for_each(|caller| *counts.entry(caller.session.user()).or_default() += 1);
    let rank =
        |caller: &&Arc<Caller>| (counts[caller.session.user()], std::cmp::Reverse(*caller.used.lock()));
    let key = open.values().max_by_key(rank)?.key;
    open.remove(&key)
}

/// JDBC sends the parameters of its URL as headers.
fn configure(session: &Session, headers: &HeaderMap) -> Result<()> {
    // A data frame's columns should not be called `table.column`. An admin may have fixed the setting.
    let _ = session.set("hive.resultset.use.unique.column.names", "false");
    for (name, value) in headers {
        let value = String::from_utf8_lossy(value.as_bytes());
        match name.as_str() {
            "schema" | "database" => session.use_database(&value)?,
            PROXY_HEADER => {}
            name @ ("wmpool" | "wmapp") => session.set(&format!("hivevar:{name}"), &value)?,
            name if name.starts_with("hive.") || name.starts_with("llap.") => session.set(name, &value)?,
            _ => {}
        }
    }
    Ok(())
}

/// `None` unless the call has a bearer token.
pub fn key_of(headers: &HeaderMap) -> Option<Key> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.as_bytes().split_at_checked(BEARER.len())?;
    scheme.eq_ignore_ascii_case(BEARER.as_bytes()).then(|| digest(token.trim_ascii()))
}

fn digest(bytes: &[u8]) -> Key {
    let digest = ring::digest::digest(&ring::digest::SHA256, bytes);
    std::array::from_fn(|index| digest.as_ref()[index])
}

fn refused(Refusal { status, reason, .. }: Refusal) -> Status {
    match status {
        StatusCode::FORBIDDEN => Status::permission_denied(reason),
        StatusCode::TOO_MANY_REQUESTS => Status::resource_exhausted(reason),
        _ => Status::unauthenticated(reason),
    }
}
