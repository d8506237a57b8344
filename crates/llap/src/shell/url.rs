//! Hive's JDBC URL: `jdbc:hive2://HOST:PORT/DATABASE;OPTIONS?SETTINGS#VARIABLES`.

use llap_kerberos::{Quality, canonical_host, with_host};
use llap_registry::Endpoint;
use llap_server::ConnectOptions;

use crate::discovery;
use crate::serve::DEFAULT_PORT;
use crate::{Result, parse_setting};

const CANONICAL_HOST: &str = "kerberosEnableCanonicalHostnameCheck";
const CONNECT_PATIENCE: std::time::Duration = std::time::Duration::from_secs(5);

pub fn apply(url: &str, options: &mut ConnectOptions) -> Result<()> {
    // The URL is not repeated in errors, because it may hold a password.
    let rest = url.strip_prefix("jdbc:hive2://").ok_or("The URL must begin with jdbc:hive2://")?;
    let (rest, variables) = split(rest, '#');
    let (rest, settings) = split(rest, '?');
    let (rest, parameters) = split(rest, ';');
    let (address, database) = split(rest, '/');
    let (of_discovery, parameters): (Vec<_>, Vec<_>) = pairs(parameters)?
        .into_iter()
        .partition(|(key, _)| ["serviceDiscoveryMode", "zooKeeperNamespace"].contains(&key.as_str()));
    let value = |name| parameters.iter().rfind(|(key, _)| key == name).map(|(_, value)| value.as_str());
    let is = |name, expected| value(name).is_some_and(|value| value.eq_ignore_ascii_case(expected));
    let fits = |server: &Endpoint| {
        let mode = if server.http_path.is_some() { "http" } else { "binary" };
        server.uses_tls == is("ssl", "true")
            && (value("transportMode").is_none() || is("transportMode", mode))
    };
    let server = discover(address, &of_discovery, &fits)?;
    let discovered = server.as_ref().map(|server| format!("{}:{}", server.host, server.port));
    let address = discovered.as_deref().unwrap_or(address);
    let (host, port) = match address.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')) {
        Some((host, port)) => (host, port.parse().map_err(|_| format!("{port} is not a port"))?),
        None => (address, DEFAULT_PORT),
    };
    if host.is_empty() {
        return Err("The URL names no host. Leave out -u to run the engine in this process".into());
    }
    (options.host, options.port) = (host.trim_matches(['[', ']']).to_owned(), port);
    if !database.is_empty() {
        options.configuration.push(("use:database".to_owned(), database.to_owned()));
    }
    for (kind, list) in [("hiveconf", settings), ("hivevar", variables)] {
        let entries = pairs(list)?.into_iter().map(|(key, value)| (format!("set:{kind}:{key}"), value));
        options.configuration.extend(entries);
    }
    // What the URL says holds against what the server lists.
    let (listed_path, listed_principal) = server.map(|it| (it.http_path, it.principal)).unwrap_or_default();
    if listed_path.is_some() || is("transportMode", "http") {
        options.http_path =
            Some(value("httpPath").or(listed_path.as_deref()).unwrap_or("cliservice").to_owned());
    }
    options.principal = value("principal").or(listed_principal.as_deref()).map(|principal| {
        let is_taken_as_given = !principal.contains("_HOST") || is(CANONICAL_HOST, "false");
        with_host(
            principal,
            &if is_taken_as_given { options.host.clone() } else { canonical_host(&options.host) },
        )
    });
    for (key, value) in parameters {
        match (key.as_str(), value.to_ascii_lowercase().as_str()) {
            ("auth", "nosasl") => options.is_nosasl = true,
            ("ssl", "true") => options.uses_tls = true,
            ("sslTrustStore", _) => options.authority_file = Some(value),
            ("user", _) => options.user = value,
            ("password", _) => options.password = value,
            ("hive.server2.proxy.user", _) => options.configuration.push((key, value)),
            ("saslQop" | "sasl.qop", name) if let Some(quality) = Quality::from_name(name) => {
                options.least_protection = quality;
            }
            ("cookieAuth", "false") => options.refuses_cookies = true,
            ("auth", "kerberos") if options.principal.is_some() => {}
            ("transportMode", "binary" | "http") | ("ssl", "false") | ("cookieAuth", "true") => {}
            ("httpPath" | "principal" | CANONICAL_HOST, _) => {}
            // Ignoring one could leave the connection less safe than was asked.
            _ => return Err(format!("The URL option {key} is not supported").into()),
        }
    }
    let has_sasl_layer = options.principal.is_some() && options.http_path.is_none();
    if options.least_protection > Quality::Authenticated && !has_sasl_layer && !options.uses_tls {
        return Err("saslQop needs a principal and the binary transport. Otherwise, use ssl=true".into());
    }
    Ok(())
}

/// A server that `quorum` lists, that `fits` and that answers, if the URL asks for one.
fn discover(
    quorum: &str,
    parameters: &[(String, String)],
    fits: &dyn Fn(&Endpoint) -> bool,
) -> Result<Option<Endpoint>> {
    let value = |name| parameters.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str());
    match value("serviceDiscoveryMode") {
        None => return Ok(None),
        Some(mode) if mode.eq_ignore_ascii_case("zooKeeper") => {}
        Some(mode) => return Err(format!("serviceDiscoveryMode={mode} is not supported").into()),
    }
    let servers =
        discovery::servers(quorum, value("zooKeeperNamespace").unwrap_or(discovery::DEFAULT_NAMESPACE))?;
    // One that was killed stays listed until its session expires.
    let answers = |server: &Endpoint| {
        let connects = |address| std::net::TcpStream::connect_timeout(&address, CONNECT_PATIENCE).is_ok();
        let address = format!("{}:{}", server.host, server.port);
        std::net::ToSocketAddrs::to_socket_addrs(&address).is_ok_and(|mut found| found.any(connects))
    };
    let server = servers.into_iter().filter(fits).find(answers);
    Ok(Some(
        server
            .ok_or("No server that ZooKeeper lists answers with the URL's ssl and transportMode options")?,
    ))
}

fn split(text: &str, separator: char) -> (&str, &str) {
    text.split_once(separator).unwrap_or((text, ""))
}

fn pairs(list: &str) -> Result<Vec<(String, String)>> {
    let pairs = list.split(';').filter(|pair| !pair.is_empty()).map(parse_setting);
    Ok(pairs.collect::<Result<_>>().map_err(|cause| format!("Bad URL: {cause}"))?)
}
