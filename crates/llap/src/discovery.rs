//! ZooKeeper as the settings describe it, and a server's entry for JDBC's service discovery.

use std::time::Duration;

use llap_kerberos::Login;
use llap_registry::{Endpoint, Ensemble, Keeper, Namespace, Service};
use llap_session::Engine;

use crate::Result;

pub const HOSTS: &str = "hive.llap.daemon.service.hosts";
pub const DEFAULT_NAMESPACE: &str = "hiveserver2";
const DEFAULT_PORT: u16 = 2181;
const CLIENT_TIMEOUT: Duration = Duration::from_secs(10);

/// Gives a daemon's setting, unless it is empty.
pub type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

pub fn service(setting: Lookup, name: &str) -> Result<Service> {
    let user = setting("hive.llap.zk.registry.user").unwrap_or_else(whoami::username);
    let default = if uses_kerberos(setting) { "llap-sasl" } else { "llap-unsecure" };
    let namespace = setting("hive.llap.zk.registry.namespace").unwrap_or_else(|| default.to_owned());
    Ok(Service::new(ensemble(setting)?, &namespace, &user, name)?)
}

/// Keeps a site's demands on whoever attaches to its metastore from stopping a command that does not.
pub fn without_metastore() -> (String, String) {
    ("hive.metastore.uris".to_owned(), String::new())
}

/// Lists the server on `port`, if the settings ask for that.
pub fn register_server(
    engine: &Engine,
    server: &llap_server::Server,
    is_coordinator: bool,
) -> Result<Option<Keeper>> {
    let setting = |key: &str| engine.cluster_setting(key);
    let flag = |key| setting(key).map(|value| value.eq_ignore_ascii_case("true"));
    let is_implied = is_coordinator && setting(HOSTS).is_some_and(|hosts| hosts.starts_with('@'));
    if !flag("hive.server2.support.dynamic.service.discovery").unwrap_or(is_implied) {
        return Ok(None);
    }
    let kerberos = server.gate().kerberos();
    let endpoint = Endpoint {
        host: server.gate().name().to_owned(),
        port: server.port(),
        http_path: server.http_path().map(str::to_owned),
        principal: kerberos.map(|it| it.principal().to_owned()),
        protection: kerberos
            .filter(|_| server.http_path().is_none())
            .map(|it| it.quality().name().to_owned()),
        authentication: setting("hive.server2.authentication").unwrap_or_default().to_ascii_uppercase(),
        uses_tls: flag("hive.server2.use.SSL") == Some(true),
    };
    let name = setting("hive.server2.zookeeper.namespace").unwrap_or_else(|| DEFAULT_NAMESPACE.to_owned());
    Ok(Some(Namespace::new(ensemble(&setting)?, &name)?.register(&endpoint)?))
}

/// The servers among which a client may choose, and at least one.
pub fn servers(quorum: &str, namespace: &str) -> Result<Vec<Endpoint>> {
    let servers =
        Namespace::new(Ensemble::new(quorum, DEFAULT_PORT, CLIENT_TIMEOUT)?, namespace)?.servers()?;
    if servers.is_empty() {
        return Err(format!("ZooKeeper at {quorum} lists no server in {namespace}").into());
    }
    Ok(servers)
}

fn ensemble(setting: Lookup) -> Result<Ensemble> {
    let required = |key| setting(key).ok_or_else(|| format!("ZooKeeper needs --hiveconf {key}=VALUE"));
    if setting("hive.zookeeper.ssl.client.enable").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return Err("hive.zookeeper.ssl.client.enable=true is not supported".into());
    }
    let port = required("hive.zookeeper.client.port")?.parse();
    let port = port.map_err(|_| "hive.zookeeper.client.port must be from 0 to 65535")?;
    let timeout = required("hive.zookeeper.session.timeout")?;
    // Unlike in other settings, a bare number is in milliseconds.
    let timeout = timeout.parse().map(Duration::from_millis).ok().or(llap_session::parse_duration(&timeout));
    let timeout = timeout.filter(|time| !time.is_zero()).unwrap_or(CLIENT_TIMEOUT);
    let ensemble = Ensemble::new(&required("hive.zookeeper.quorum")?, port, timeout)?;
    if !uses_kerberos(setting) {
        return Ok(ensemble);
    }
    Ok(ensemble
        .with_kerberos(&Login::from_settings(setting)?, &required("llap.zookeeper.server.principal")?)?)
}

fn uses_kerberos(setting: Lookup) -> bool {
    llap_kerberos::is_hadoop_secured(setting)
        && setting("hive.zookeeper.kerberos.enabled").is_some_and(|value| value.eq_ignore_ascii_case("true"))
}
