//! Opens the web port of a server, or of a cluster's daemon.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use llap_auth::Gate;
use llap_session::Engine;
use llap_web::{Membership, Options, Web};

use crate::Result;

pub fn of_server(engine: &Arc<Engine>, gate: &Arc<Gate>, port: Option<u16>) -> Result<Web> {
    let options = Options { address: gate.address(), host: gate.name().to_owned(), port, membership: None };
    Ok(Web::start(engine.clone(), gate.clone(), options)?)
}

/// It listens where the daemon's `tasks` do, so that probes reach it. `host` is what others call it.
pub fn of_daemon(
    engine: &Arc<Engine>,
    data_dir: &Path,
    (host, tasks): (String, SocketAddr),
    port: Option<u16>,
    peers: llap_registry::Listing,
) -> Result<Web> {
    // Site files that are shared with a coordinator may name passwords or keys that only it has.
    let gate = Gate::open(&llap_auth::Settings(engine.authentication_settings()), data_dir);
    let gate = gate.unwrap_or_else(|error| {
        log::info!("The web pages are only for this operating-system user, on this machine: {error}");
        Gate::private()
    });
    let auditor = engine.clone();
    gate.audit_with(move |user, address, refusal| auditor.audit_login(user, address, refusal));
    let peers = Box::new(move || peers().into_iter().map(|peer| (peer.host, peer.port)).collect());
    let membership = Some(Membership { port: tasks.port(), peers });
    Ok(Web::start(engine.clone(), Arc::new(gate), Options { address: tasks.ip(), host, port, membership })?)
}
