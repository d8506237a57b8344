//! `llap serve --role`: a process as a member of a cluster.

use std::io::Write;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use llap_cluster::{Address, Coordinator, Daemon, Trust, TrustOptions};
use llap_registry::{Keeper, Record, Service};
use llap_session::{Engine, EngineOptions};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::Result;
use crate::discovery::{self, HOSTS};

const PORT: &str = "hive.llap.daemon.rpc.port";
const BIND_HOST: &str = "llap.cluster.bind.host";
pub const EXECUTOR: &str = "llap.cluster.executor";
const SECRET_FILE: &str = "llap.cluster.secret.file";
/// What `llap.cluster.timeout=0` stands for.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

/// A daemon may share its site files with the coordinator, and must touch neither catalog nor warehouse.
const WITHOUT_CATALOG: [(&str, &str); 6] = [
    ("llap.cluster.tasks.only", "true"),
    ("hive.metastore.uris", ""),
    ("hive.metastore.warehouse.dir", ""),
    ("hive.metastore.warehouse.external.dir", ""),
    ("llap.compactor.worker", "false"),
    ("llap.read.only", "true"),
];

/// Lets the engine's queries run on the daemons.
pub fn coordinate(engine: &Engine, name: &str) -> Result<()> {
    let members = match service(engine, name)? {
        Some(service) => service.watch()?,
        None => llap_registry::listed_hosts(&required(engine, HOSTS)?, port(engine)?)?,
    };
    engine.coordinate(reach(members, engine.shuffle_directory(), trust(engine, name)?)?);
    crate::services::offer(engine, name)
}

pub fn reach(members: llap_registry::Listing, directory: PathBuf, trust: Trust) -> Result<Arc<Coordinator>> {
    let address = |it: llap_registry::Member| Address { slot: it.slot, host: it.host, port: it.port };
    let discovery = Arc::new(move || members().into_iter().map(address).collect::<Vec<_>>());
    Ok(Arc::new(Coordinator::start(discovery, directory, trust)?))
}

/// Runs tasks until SIGINT. SIGTERM first lets the queries end that the daemon has a part in.
pub fn serve_tasks(mut options: EngineOptions, name: &str, web_port: Option<u16>) -> Result<()> {
    options.settings.extend(WITHOUT_CATALOG.map(|(key, value)| (key.to_owned(), value.to_owned())));
    let data_dir = options.data_dir.clone();
    let slot_file = data_dir.join("daemon.slot");
    let engine = crate::daemon::Daemon::open_engine(options)?;
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    let host: IpAddr =
        required(&engine, BIND_HOST)?.parse().map_err(|_| format!("{BIND_HOST} must be an IP address"))?;
    let address = SocketAddr::new(host, port(&engine)?);
    let worker = engine.worker();
    let daemon = Daemon::start(address, engine.shuffle_directory(), trust(&engine, name)?, worker.clone())?;
    let relay = crate::flight::relay(&engine, worker, &daemon)?;
    let called = (advertised_host(&engine, daemon.address())?, daemon.address());
    let web = crate::web::of_daemon(&engine, &data_dir, called, web_port, peers(&engine, name))?;
    let registration = register(&engine, name, daemon.address(), slot_file, web.url())?;
    println!("Tasks:    {}", daemon.address());
    // A coordinator that has started this process reads only the first line.
    let _ = writeln!(std::io::stdout(), "Web:      {}", web.url());
    if signals.forever().next() == Some(SIGTERM) {
        engine.workload().drain();
        let (began, patience, mut is_urgent) =
            (std::time::Instant::now(), engine.client_limits().drain, false);
        let mut should_stop = || {
            is_urgent |= signals.pending().next().is_some();
            is_urgent || began.elapsed() > patience
        };
        daemon.drain(patience, &mut should_stop);
        relay.iter().for_each(|relay| relay.drain(&mut should_stop));
    }
    drop((daemon, registration));
    engine.flush_cache();
    Ok(())
}

/// `None` if the daemons are named outright.
fn service(engine: &Engine, name: &str) -> Result<Option<Service>> {
    match engine.cluster_setting(HOSTS).as_deref().and_then(|hosts| hosts.strip_prefix('@')) {
        Some(listed) if listed != name => Err(format!("{HOSTS} is @{listed}, but --name is {name}").into()),
        Some(_) => discovery::service(&|key| engine.cluster_setting(key), name).map(Some),
        None => Ok(None),
    }
}

/// Looks up the cluster's daemons each time that it is called. A failure lists none.
fn peers(engine: &Arc<Engine>, name: &str) -> llap_registry::Listing {
    let (engine, name) = (engine.clone(), name.to_owned());
    let list = move || -> Result<Vec<_>> {
        let Some(service) = service(&engine, &name)? else {
            return Ok(llap_registry::listed_hosts(&required(&engine, HOSTS)?, port(&engine)?)?());
        };
        let member = |(slot, it): (u32, Record)| llap_registry::Member { slot, host: it.host, port: it.port };
        Ok(service.daemons()?.unwrap_or_default().into_iter().map(member).collect())
    };
    Arc::new(move || list().unwrap_or_default())
}

fn advertised_host(engine: &Engine, address: SocketAddr) -> Result<String> {
    Ok(match (engine.cluster_setting("llap.cluster.advertised.host"), address.ip()) {
        (Some(host), _) => host,
        (None, ip) if ip.is_unspecified() => whoami::fallible::hostname()?,
        (None, IpAddr::V6(ip)) => format!("[{ip}]"),
        (None, ip) => ip.to_string(),
    })
}

fn register(
    engine: &Engine,
    name: &str,
    address: SocketAddr,
    slot_file: PathBuf,
    web_url: &str,
) -> Result<Option<Keeper>> {
    let Some(service) = service(engine, name)? else { return Ok(None) };
    let host = advertised_host(engine, address)?;
    if !llap_registry::is_host(&host) {
        return Err(format!("'{host}' is no host name: set llap.cluster.advertised.host").into());
    }
    let mut record = Record::new(host, address.port(), std::env::var("CONTAINER_ID").ok());
    record.web_url = Some(web_url.trim_end_matches('/').to_owned());
    record.instance = engine.cluster_setting("llap.cluster.instance");
    let is_executor = engine.cluster_setting(EXECUTOR).is_some_and(|it| it.eq_ignore_ascii_case("true"));
    let service = if is_executor { service.executors() } else { service };
    let properties = [(HOSTS.to_owned(), format!("@{name}"))].into();
    Ok(Some(service.register(record, &properties, slot_file)?))
}

fn trust(engine: &Engine, name: &str) -> Result<Trust> {
    trust_with(engine, name, None)
}

/// `secret_file` takes the place of the one in the settings.
pub fn trust_with(engine: &Engine, name: &str, secret_file: Option<&str>) -> Result<Trust> {
    let file = |key| engine.cluster_setting(key).map(PathBuf::from);
    Ok(Trust::load(&TrustOptions {
        cluster_name: name.to_owned(),
        secret_file: secret_file.map_or_else(|| required(engine, SECRET_FILE), |it| Ok(it.into()))?.into(),
        authority_file: file("llap.cluster.tls.ca.file"),
        identity_files: match (file("llap.cluster.tls.certificate.file"), file("llap.cluster.tls.key.file")) {
            (Some(_), None) | (None, Some(_)) => {
                Err("The cluster's certificate and key must be set together")?
            }
            (certificate, key) => certificate.zip(key),
        },
        timeout: engine.member_timeout().unwrap_or(LONGEST_TIMEOUT),
    })?)
}

fn port(engine: &Engine) -> Result<u16> {
    Ok(required(engine, PORT)?.parse().map_err(|_| format!("{PORT} must be from 0 to 65535"))?)
}

fn required(engine: &Engine, key: &str) -> Result<String> {
    Ok(engine
        .cluster_setting(key)
        .ok_or_else(|| format!("A member of a cluster needs --hiveconf {key}=VALUE"))?)
}
