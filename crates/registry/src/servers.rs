//! The servers among which JDBC's `serviceDiscoveryMode=zooKeeper` chooses: each child of a namespace.

use llap_core::Result;
use zookeeper_client::{Client, CreateMode};

use crate::ensemble::{Chore, Outcome, holds, read_nodes};
use crate::rights::Rights;
use crate::{Ensemble, Keeper, path_segment};

const OUR_VERSION: &str = ";version=llap-";
const BIND_HOST: &str = "hive.server2.thrift.bind.host";
const PORT: &str = "hive.server2.thrift.port";
const HTTP_PORT: &str = "hive.server2.thrift.http.port";
const HTTP_PATH: &str = "hive.server2.thrift.http.path";
const TRANSPORT: &str = "hive.server2.transport.mode";
const AUTHENTICATION: &str = "hive.server2.authentication";
const PRINCIPAL: &str = "hive.server2.authentication.kerberos.principal";
const PROTECTION: &str = "hive.server2.thrift.sasl.qop";
const TLS: &str = "hive.server2.use.SSL";

pub struct Namespace {
    ensemble: Ensemble,
    directory: String,
}

/// What a client needs to know in order to connect.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
    /// If it speaks HTTP.
    pub http_path: Option<String>,
    pub authentication: String,
    /// If it takes Kerberos.
    pub principal: Option<String>,
    /// SASL's quality of protection.
    pub protection: Option<String>,
    pub uses_tls: bool,
}

impl Namespace {
    pub fn new(ensemble: Ensemble, name: &str) -> Result<Self> {
        let segments: Vec<_> = name.trim_matches('/').split('/').map(path_segment).collect::<Result<_>>()?;
        Ok(Self { ensemble, directory: format!("/{}", segments.join("/")) })
    }

    /// Lists a server for as long as the keeper lives.
    pub fn register(&self, endpoint: &Endpoint) -> Result<Keeper> {
        let (Endpoint { host, port, .. }, version) = (endpoint, env!("CARGO_PKG_VERSION"));
        self.ensemble.keep(Registration {
            directory: self.directory.clone(),
            prefix: format!("{}/serverUri={host}:{port}{OUR_VERSION}{version};sequence=", self.directory),
            rights: self.ensemble.rights(),
            data: endpoint.encode()?,
            paths: Vec::new(),
        })
    }

    /// In a random order, which spreads clients.
    pub fn servers(&self) -> Result<Vec<Endpoint>> {
        let nodes = self.ensemble.once(async |client| read_nodes(client, &self.directory).await)?;
        let mut servers: Vec<_> =
            nodes.iter().flatten().filter_map(|node| Endpoint::decode(&node.data)).collect();
        fastrand::shuffle(&mut servers);
        Ok(servers)
    }
}

impl Endpoint {
    fn encode(&self) -> Result<String> {
        let Self { host, port, authentication, uses_tls, .. } = self;
        let transport = match &self.http_path {
            Some(path) if path.contains([';', '=']) => return Err(crate::invalid(path, HTTP_PATH)),
            Some(path) => format!("{TRANSPORT}=http;{HTTP_PORT}={port};{HTTP_PATH}={path}"),
            None => format!("{TRANSPORT}=binary;{PORT}={port}"),
        };
        let mut text =
            format!("{BIND_HOST}={host};{transport};{AUTHENTICATION}={authentication};{TLS}={uses_tls}");
        for (key, value) in [(PRINCIPAL, &self.principal), (PROTECTION, &self.protection)] {
            match value {
                Some(value) if value.contains([';', '=']) => return Err(crate::invalid(value, key)),
                Some(value) => text += &format!(";{key}={value}"),
                None => {}
            }
        }
        Ok(text)
    }

    /// An older Hive writes only `host:port`.
    fn decode(data: &[u8]) -> Option<Self> {
        let text = std::str::from_utf8(data).ok()?;
        let value = |key: &str| text.split(';').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='));
        let is = |key, expected| value(key).is_some_and(|value| value.eq_ignore_ascii_case(expected));
        let is_http = is(TRANSPORT, "http");
        let (host, port) = match text.contains('=') {
            true => (value(BIND_HOST)?, value(if is_http { HTTP_PORT } else { PORT })?),
            false => text.rsplit_once(':')?,
        };
        Some(Self {
            host: crate::is_host(host).then(|| host.to_owned())?,
            port: port.parse().ok()?,
            http_path: is_http.then(|| value(HTTP_PATH).unwrap_or("cliservice").to_owned()),
            authentication: value(AUTHENTICATION).unwrap_or("NONE").to_owned(),
            principal: value(PRINCIPAL).map(str::to_owned),
            protection: value(PROTECTION).map(str::to_owned),
            uses_tls: is(TLS, "true"),
        })
    }
}

struct Registration {
    directory: String,
    rights: Rights,
    prefix: String,
    data: String,
    paths: Vec<String>,
}

impl Chore for Registration {
    async fn run(&mut self, client: &Client) -> Outcome {
        if holds(client, &self.paths).await? {
            return Ok(());
        }
        let directory = &self.directory;
        // A trial with Hive's own site files must not take a share of Hive's clients.
        if read_nodes(client, directory).await?.iter().flatten().any(|node| !node.name.contains(OUR_VERSION))
        {
            Err(format!(
                "{directory} lists servers of Hive's. Set another hive.server2.zookeeper.namespace, or \
                 hive.server2.support.dynamic.service.discovery=false"
            ))?;
        }
        self.rights.make_directory(client, directory).await?;
        let options = self.rights.options(CreateMode::EphemeralSequential);
        let (_, sequence) = client.create(&self.prefix, self.data.as_bytes(), &options).await?;
        self.paths = vec![format!("{}{sequence}", self.prefix)];
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_both_of_hives_forms() {
        let old = Endpoint::decode(b"hs2.example.com:10000").unwrap();
        assert_eq!(
            (&*old.host, old.port, old.http_path, old.uses_tls),
            ("hs2.example.com", 10000, None, false)
        );
        let text = "hive.server2.authentication=KERBEROS;hive.server2.transport.mode=http;\
            hive.server2.thrift.http.path=hs2;hive.server2.thrift.http.port=10001;\
            hive.server2.thrift.bind.host=b;hive.server2.use.SSL=true;\
            hive.server2.authentication.kerberos.principal=hive/_HOST@A.COM";
        let expected = Endpoint {
            host: "b".into(),
            port: 10001,
            http_path: Some("hs2".into()),
            authentication: "KERBEROS".into(),
            principal: Some("hive/_HOST@A.COM".into()),
            protection: None,
            uses_tls: true,
        };
        assert_eq!(Endpoint::decode(text.as_bytes()).as_ref(), Some(&expected));
        assert_eq!(Endpoint::decode(expected.encode().unwrap().as_bytes()), Some(expected));
    }

    #[test]
    fn fuzz_damaged_nodes() {
        let iterations = std::env::var("LLAP_FUZZ_ITERATIONS").map_or(2000, |count| count.parse().unwrap());
        let server = Endpoint::decode(b"[::1]:1").unwrap().encode().unwrap().into_bytes();
        let daemon = crate::Record::new("a".into(), 1, None).encode(&Default::default());
        let mut random = fastrand::Rng::with_seed(1);
        for mut data in [server, daemon].into_iter().cycle().take(iterations) {
            let (from, to) = (random.usize(..data.len()), random.usize(..data.len()));
            data[to] = if random.bool() { data[from] } else { random.u8(..) };
            let hosts =
                [Endpoint::decode(&data).map(|it| it.host), crate::Record::decode(&data).map(|it| it.host)];
            assert!(hosts.iter().flatten().all(|host| !host.contains(['/', ';', ' ', '@'])));
        }
    }
}
