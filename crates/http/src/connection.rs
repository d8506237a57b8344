//! What a handler may know of the connection that a request came over.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::http::Extensions;
use parking_lot::Mutex;

/// A handler takes it as `Extension<Connection>`.
#[derive(Clone)]
pub struct Connection {
    pub client: SocketAddr,
    pub server: SocketAddr,
    pub is_encrypted: bool,
    remembered: Arc<Mutex<Extensions>>,
}

impl Connection {
    pub(crate) fn new(client: SocketAddr, server: SocketAddr, is_encrypted: bool) -> Self {
        Self { client, server, is_encrypted, remembered: Arc::default() }
    }

    /// The client's address, with an IPv4 address in its own form.
    pub fn from(&self) -> IpAddr {
        self.client.ip().to_canonical()
    }

    /// The connection's one value of this type, which the first call makes. It is dropped once the
    /// connection and its requests have ended.
    pub fn remember<T: Clone + Send + Sync + 'static>(&self, make: impl FnOnce() -> T) -> T {
        self.remembered.lock().get_or_insert_with(make).clone()
    }
}
