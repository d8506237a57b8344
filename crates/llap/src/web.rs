//! Opens the web port of a server, or of a cluster's daemon.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;

use llap_auth::Gate;
use llap_session::Engine;
use llap_web::{Membership, Options, Web};

use crate::Result;

pub fn of_server(engine: &Arc<Engine>, gate: &Arc<Gate>, port: Option<u16>) -> Result<Web> {
    let (address, host) = (gate.address(), gate.name().to_owned());
    let options = Options { address, host, url_host: None, port, membership: None };
    Ok(Web::start(engine.clone(), gate.clone(), options)?)
}

/// It listens where the daemon's `tasks` do, or on loopback if it has no logins. `host` is what others call it.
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
    let address = beside_tasks(tasks.ip(), gate.authenticates());
    let url_host = (address != tasks.ip()).then(|| address.to_string());
    Ok(Web::start(engine.clone(), Arc::new(gate), Options { address, host, url_host, port, membership })?)
}

/// The address of a daemon's port for clients. Only the port for tasks is guarded by the cluster's credential.
pub fn beside_tasks(wanted: IpAddr, has_logins: bool) -> IpAddr {
    if has_logins || wanted.is_loopback() { wanted } else { Ipv4Addr::LOCALHOST.into() }
}
