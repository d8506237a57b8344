//! HiveServer2's HTTP transport: one Thrift message in each POST, and one in its response.
//!
//! A session outlives connections here, and ends only when it is closed or has been idle for too long.
//! No body is kept before its sender is known.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::body::{Body, HttpBody, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::{CONNECTION, CONTENT_TYPE, ORIGIN};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Router};
use llap_auth::{Refusal, Visitor};
use llap_http::{Connection, Limits, Listener, blocking};
use llap_thrift::Message;

use crate::login::Login;
use crate::protocol::THRIFT_MEDIA_TYPE;
use crate::server::{MAX_MESSAGE_BYTES, UNKNOWN_EXCEPTION, exception, listen};
use crate::service::{Caller, Service};

/// Stands for the connection of every session that is opened over HTTP.
pub const ANY_CONNECTION: u64 = u64::MAX;
/// Hive's `hive.server2.thrift.http.max.idle.time`.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1800);
/// How long a refused client may go on sending.
const DISCARD_TIMEOUT: Duration = Duration::from_secs(10);

struct Port {
    service: Arc<Service>,
    /// For connections, and again for sessions.
    limit: usize,
}

/// Tells a call that waits when the server has dropped its request.
struct Attendance(Arc<AtomicBool>);

pub fn start(service: Arc<Service>, port: u16, limit: usize) -> llap_core::Result<Listener> {
    let (socket, tls) = (listen(&service.gate, port, llap_auth::HTTP_PORT)?.0, service.gate.tls());
    let router = Router::new().fallback(respond).with_state(Arc::new(Port { service, limit }));
    Listener::start(
        socket,
        tls,
        router,
        Limits { connections: limit, idle: IDLE_TIMEOUT, ..Limits::default() },
    )
}

async fn respond(
    State(port): State<Arc<Port>>,
    Extension(connection): Extension<Connection>,
    request: Request,
) -> Response {
    let ((head, body), admitting, address) = (request.into_parts(), port.clone(), connection.from());
    let admitted = blocking(move || admitting.admit(&head, &connection)).await;
    let (Visitor { identity, headers, .. }, acts_for) = match admitted.unwrap_or_else(failed) {
        Ok(admitted) => admitted,
        Err(refusal) => {
            // A client reads the refusal, and tries again with credentials, only once it has sent all.
            let _ = tokio::time::timeout(DISCARD_TIMEOUT, discard(body)).await;
            return ([(CONNECTION, "close")], refusal).into_response();
        }
    };
    let Ok(call) = to_bytes(body, MAX_MESSAGE_BYTES).await else {
        return Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, "The message is too large, or cut short")
            .into_response();
    };
    let (login, attendance) = (Login { address, identity, acts_for }, Attendance(Arc::default()));
    let is_gone = attendance.0.clone();
    match blocking(move || port.answer(&call, &login, &is_gone)).await.unwrap_or_else(failed) {
        Ok(reply) => (headers, [(CONTENT_TYPE, THRIFT_MEDIA_TYPE)], reply).into_response(),
        Err(refusal) => refusal.into_response(),
    }
}

impl Port {
    /// Also returns the user in the `doAs` parameter.
    fn admit(&self, head: &Parts, connection: &Connection) -> Result<(Visitor, Option<String>), Refusal> {
        let gate = &self.service.gate;
        // A browser names the page with every POST, and no client of this port is a browser.
        if head.headers.contains_key(ORIGIN) {
            return Err(Refusal::new(StatusCode::FORBIDDEN, "Requests from web pages are refused"));
        }
        let rest = head.uri.path().trim_start_matches('/').strip_prefix(&gate.transports().http_path);
        if !rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/')) {
            return Err(Refusal::new(StatusCode::NOT_FOUND, "Not found: check the URL's httpPath"));
        }
        if head.method != Method::POST {
            return Err(Refusal::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "This port takes Thrift messages by POST",
            ));
        }
        let parameters = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        let mut users = parameters.filter(|(key, _)| key.eq_ignore_ascii_case("doAs"));
        let acts_for = users.next().map(|(_, user)| gate.spelling_of(&user));
        // A gateway appends its own to whatever its client has sent.
        if users.next().is_some() {
            return Err(Refusal::new(StatusCode::BAD_REQUEST, "doAs is given more than once"));
        }
        Ok((gate.check_http(&head.headers, connection)?, acts_for))
    }

    fn answer(&self, mut body: &[u8], login: &Login, is_gone: &AtomicBool) -> Result<Vec<u8>, Refusal> {
        let call = Message::read(&mut body, MAX_MESSAGE_BYTES).ok().filter(|call| call.kind == Message::CALL);
        let call = call.ok_or_else(|| Refusal::new(StatusCode::BAD_REQUEST, "The body is no Thrift call"))?;
        let is_gone = &|| is_gone.load(Ordering::Relaxed);
        let reply =
            if call.method == "OpenSession" && self.service.handles.count_of(ANY_CONNECTION) >= self.limit {
                let reason =
                    format!("Too many sessions: hive.server2.thrift.max.worker.threads is {}", self.limit);
                exception(call, UNKNOWN_EXCEPTION, &reason)
            } else {
                self.service.reply_to(call, &Caller { connection: ANY_CONNECTION, login, is_gone })
            };
        let mut bytes = Vec::new();
        reply.write(&mut bytes);
        Ok(bytes)
    }
}

impl Drop for Attendance {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

async fn discard(mut body: Body) {
    while let Some(Ok(_)) = poll_fn(|context| Pin::new(&mut body).poll_frame(context)).await {}
}

fn failed<T>(error: llap_core::Error) -> Result<T, Refusal> {
    Err(Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error.message()))
}
