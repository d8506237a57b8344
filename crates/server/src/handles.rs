//! The open sessions and operations, by the handles that clients know them by.
//!
//! A session belongs to the connection that opened it and ends with it, but any connection that knows a
//! handle may use it, if the same user authenticated it. Each use keeps it from expiring.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use llap_session::{ClientLimits, Session};
use parking_lot::Mutex;

use crate::operation::Operation;
use crate::protocol::{Failure, Handle};

/// How long a cancellation waits for its statement to stop, so that the next poll sees the end.
pub const STOP_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Handles(Mutex<Open>);

#[derive(Default)]
struct Open {
    sessions: HashMap<Handle, OpenSession>,
    operations: HashMap<Handle, OpenOperation>,
}

struct OpenSession {
    connection: u64,
    session: Session,
    /// Of the protocol, as agreed with its client.
    version: i32,
    used: Instant,
}

struct OpenOperation {
    /// It is open.
    session: Handle,
    operation: Arc<Operation>,
    used: Instant,
}

impl Handles {
    pub fn add_session(&self, connection: u64, session: Session, version: i32) -> Handle {
        let handle = Handle::random();
        self.0
            .lock()
            .sessions
            .insert(handle, OpenSession { connection, session, version, used: Instant::now() });
        handle
    }

    pub fn add_operation(&self, session: Handle, operation: Arc<Operation>) -> Result<Handle, Failure> {
        let (handle, mut open) = (Handle::random(), self.0.lock());
        if !open.sessions.contains_key(&session) {
            return Err(invalid_session());
        }
        open.operations.insert(handle, OpenOperation { session, operation, used: Instant::now() });
        Ok(handle)
    }

    pub fn session(&self, handle: Option<Handle>) -> Result<(Handle, Session), Failure> {
        let find = |handle| {
            let mut open = self.0.lock();
            let found = open.sessions.get_mut(&handle)?;
            found.used = Instant::now();
            Some((handle, found.session.clone()))
        };
        handle.and_then(find).ok_or_else(invalid_session)
    }

    pub fn operation(&self, handle: Option<Handle>) -> Result<(Handle, Arc<Operation>), Failure> {
        let find = |handle| {
            let Open { sessions, operations } = &mut *self.0.lock();
            let found = operations.get_mut(&handle)?;
            found.used = Instant::now();
            sessions.get_mut(&found.session)?.used = found.used;
            Some((handle, found.operation.clone()))
        };
        handle.and_then(find).ok_or_else(|| Failure::of_request("Invalid OperationHandle"))
    }

    /// That of an operation's session.
    pub fn version_of(&self, operation: Handle) -> Option<i32> {
        let open = self.0.lock();
        Some(open.sessions.get(&open.operations.get(&operation)?.session)?.version)
    }

    /// Whether it names a session or an operation that somebody other than `user` logged in for, or that
    /// a gateway opened for another than the user whom it now `acts_for`.
    pub fn is_foreign(&self, handle: Handle, user: &str, acts_for: Option<&str>) -> bool {
        let open = self.0.lock();
        let session = open.operations.get(&handle).map_or(handle, |operation| operation.session);
        open.sessions.get(&session).is_some_and(|OpenSession { session, .. }| {
            session.origin().real_user.as_deref().unwrap_or(session.user()) != user
                || acts_for.is_some_and(|acts_for| acts_for != session.user())
        })
    }

    /// How many sessions a connection has.
    pub fn count_of(&self, connection: u64) -> usize {
        self.0.lock().sessions.values().filter(|open| open.connection == connection).count()
    }

    pub fn close_operation(&self, handle: Handle) {
        let removed = self.0.lock().operations.remove(&handle);
        removed.inspect(|open| open.operation.cancel());
    }

    pub fn close_session(&self, closing: Handle) {
        self.close_sessions(|handle, _| handle == closing);
    }

    pub fn close_sessions_of(&self, connection: u64) {
        self.close_sessions(|_, open| open.connection == connection);
    }

    /// Closes what has been idle for too long by `now`.
    pub fn expire(&self, limits: &ClientLimits, now: Instant) {
        let is_over =
            |since: Instant, limit: Option<Duration>| limit.is_some_and(|limit| now - since >= limit);
        let is_expired = |open: &OpenOperation| {
            let since = open.idle_since().or(limits.expires_running.then_some(open.used));
            since.is_some_and(|since| is_over(since, limits.idle_operation))
        };
        let mut open = self.0.lock();
        let Open { sessions, operations } = &mut *open;
        let expired: Vec<_> = operations.extract_if(|_, open| is_expired(open)).collect();
        for kept in operations.values().filter(|_| limits.operations_keep_session) {
            sessions.entry(kept.session).and_modify(|open| open.used = now);
        }
        drop(open);
        expired.iter().for_each(|(_, open)| open.operation.cancel());
        self.close_sessions(|_, open| is_over(open.used, limits.idle_session));
    }

    /// Whether a statement runs, or has a result that its client wanted within the last `pause`.
    pub fn is_busy(&self, pause: Duration) -> bool {
        self.0
            .lock()
            .operations
            .values()
            .any(|open| open.idle_since().is_none_or(|since| since.elapsed() < pause))
    }

    fn close_sessions(&self, is_closing: impl Fn(Handle, &OpenSession) -> bool) {
        let mut open = self.0.lock();
        let Open { sessions, operations } = &mut *open;
        // Dropping a session can touch files, so it waits until the lock is released.
        let closed: HashMap<_, _> = sessions.extract_if(|handle, open| is_closing(*handle, open)).collect();
        let orphans: Vec<_> = operations.extract_if(|_, open| closed.contains_key(&open.session)).collect();
        drop(open);
        orphans.iter().for_each(|(_, open)| open.operation.cancel());
        orphans.iter().for_each(|(_, open)| open.operation.join(STOP_PATIENCE));
    }
}

impl OpenOperation {
    /// `None` while it is the client that waits.
    fn idle_since(&self) -> Option<Instant> {
        Some(self.operation.ready_since()?.max(self.used))
    }
}

/// Hue reconnects on this text.
fn invalid_session() -> Failure {
    Failure::of_request("Invalid SessionHandle")
}
