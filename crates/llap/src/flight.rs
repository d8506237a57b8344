//! `llap serve --flight-port`: Flight SQL's port, on a process that runs statements or on a cluster's daemon.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use llap_auth::{Gate, Settings};
use llap_flight::{Relay, Server};
use llap_session::Engine;
use llap_stages::Worker;

use crate::Result;

pub const PORT: &str = "llap.flight.port";

pub fn serve(engine: &Arc<Engine>, gate: &Arc<Gate>) -> Result<Option<Server>> {
    Ok(port(engine)?.map(|port| Server::start(engine.clone(), gate.clone(), port)).transpose()?)
}

/// It listens where the daemon takes tasks, unless clients are to be served on every address. Without
/// authentication, it listens on loopback.
pub fn relay(
    engine: &Arc<Engine>,
    worker: Arc<Worker>,
    daemon: &llap_cluster::Daemon,
) -> Result<Option<Relay>> {
    let Some(port) = port(engine)? else { return Ok(None) };
    let settings = Settings(engine.authentication_settings());
    let for_clients = settings.get("hive.server2.thrift.bind.host").and_then(|host| host.parse().ok());
    let host = for_clients.filter(IpAddr::is_unspecified).unwrap_or(daemon.address().ip());
    // Its coordinator checks the logins, so it needs none of the files that they take.
    let is_open = ["NONE", "NOSASL"].iter().any(|method| settings.is("hive.server2.authentication", method));
    let host = crate::web::beside_tasks(host, !is_open);
    let tls = llap_auth::tls::server_config(&settings)?;
    let relay = Relay::start(engine.clone(), worker, SocketAddr::new(host, port), tls)?;
    daemon.deliver_to(relay.recipient());
    Ok(Some(relay))
}

/// What the daemons of `llap serve --daemons` get, which cannot share their coordinator's port.
pub fn of_local_daemons(settings: &[(String, String)]) -> (&'static str, &'static str) {
    (PORT, if settings.iter().any(|(key, value)| key == PORT && !value.is_empty()) { "0" } else { "" })
}

fn port(engine: &Engine) -> Result<Option<u16>> {
    Ok(engine
        .cluster_setting(PORT)
        .map(|port| port.parse())
        .transpose()
        .map_err(|_| format!("{PORT} is no port number"))?)
}
