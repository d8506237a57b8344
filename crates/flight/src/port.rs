//! What the ports of a coordinator and of a daemon have in common.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::header::{CONTENT_TYPE, ORIGIN};
use axum::http::{StatusCode, Version};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use llap_core::{Cancellation, Error, Result};
use llap_http::{Limits, Listener};
use llap_session::Engine;
use rustls::ServerConfig;

/// How long the last messages of results that have ended get to leave a port that closes.
pub const FLUSH_PATIENCE: std::time::Duration = std::time::Duration::from_secs(2);

pub fn listen(
    engine: &Engine,
    address: SocketAddr,
    tls: Option<Arc<ServerConfig>>,
    router: Router,
) -> Result<Listener> {
    let socket =
        TcpListener::bind(address).map_err(|cause| Error::listen(address, "--flight-port", cause))?;
    let limits = Limits { connections: engine.client_limits().connections, ..Limits::default() };
    Listener::start(socket, tls, router.layer(from_fn(only_grpc)), limits)
}

pub fn location(is_encrypted: bool, host: &str, port: u16) -> String {
    format!("{}://{host}:{port}", if is_encrypted { "grpc+tls" } else { "grpc+tcp" })
}

/// A page in a browser could otherwise post a call, as the user whom the daemon trusts.
async fn only_grpc(request: Request, next: Next) -> Response {
    let headers = request.headers();
    let is_grpc =
        headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"));
    if is_grpc && request.version() == Version::HTTP_2 && !headers.contains_key(ORIGIN) {
        return next.run(request).await;
    }
    (StatusCode::UNSUPPORTED_MEDIA_TYPE, "This port speaks only Arrow Flight SQL, over gRPC\n")
        .into_response()
}

/// A call is dropped when its client cancels it or leaves.
pub struct CancelOnDrop(Option<Cancellation>);

impl CancelOnDrop {
    pub fn new(cancellation: &Cancellation) -> Self {
        Self(Some(cancellation.clone()))
    }

    pub fn disarm(mut self) {
        self.0 = None;
    }
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.as_ref().inspect(|cancellation| cancellation.cancel());
    }
}
