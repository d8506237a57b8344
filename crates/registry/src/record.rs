//! What a daemon says of itself in ZooKeeper: a service record of Hadoop's registry, as Hive writes it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

const ID: &str = "registry.unique.id";
const CONTAINER: &str = "hive.llap.daemon.container.id";
const INSTANCE: &str = "llap.cluster.instance";
const PAGES: &str = "services";
const VERSION: &str = "llap.version";
/// Hive has a port for each. We have one for all.
const INTERFACES: [&str; 3] = ["llap", "llapmng", "shuffle"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// Of the process.
    pub id: String,
    pub host: String,
    pub port: u16,
    /// On YARN.
    pub container: Option<String>,
    /// Shared with the daemons that it replaces, and with no other.
    pub instance: Option<String>,
    pub web_url: Option<String>,
    /// A daemon of Hive's has none.
    pub version: Option<String>,
}

impl Record {
    pub fn new(host: String, port: u16, container: Option<String>) -> Self {
        let version = Some(env!("CARGO_PKG_VERSION").to_owned());
        Self {
            id: uuid::Uuid::new_v4().to_string(),
            host,
            port,
            container,
            instance: None,
            web_url: None,
            version,
        }
    }

    pub(crate) fn encode(&self, properties: &BTreeMap<String, String>) -> Vec<u8> {
        let addresses = json!([{"host": self.host, "port": self.port.to_string()}]);
        let endpoint = |api| json!({"api": api, "addressType": "host/port", "protocolType": "tcp", "addresses": addresses});
        let mut record = json!({"type": "JSONServiceRecord", "external": [], "internal": INTERFACES.map(endpoint), ID: self.id});
        if let Some(uri) = &self.web_url {
            let pages = json!({"api": PAGES, "addressType": "uri", "protocolType": "webui", "addresses": [{"uri": uri}]});
            record["external"] = json!([pages]);
        }
        let own = [(CONTAINER, &self.container), (INSTANCE, &self.instance), (VERSION, &self.version)];
        let own = own.into_iter().filter_map(|(key, value)| Some((key, value.as_ref()?)));
        for (key, value) in properties.iter().map(|(key, value)| (key.as_str(), value)).chain(own) {
            record[key] = json!(value);
        }
        record.to_string().into_bytes()
    }

    pub(crate) fn decode(data: &[u8]) -> Option<Self> {
        let record: Value = serde_json::from_slice(data).ok()?;
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let endpoint =
            record["internal"].as_array()?.iter().find(|endpoint| endpoint["api"] == INTERFACES[0])?;
        let address = &endpoint["addresses"][0];
        let pages = record["external"].as_array().and_then(|all| all.iter().find(|it| it["api"] == PAGES));
        Some(Self {
            web_url: pages.and_then(|pages| text(&pages["addresses"][0]["uri"])),
            id: text(&record[ID])?,
            host: text(&address["host"]).filter(|host| crate::is_host(host))?,
            port: address["port"].as_str()?.parse().ok()?,
            container: text(&record[CONTAINER]),
            instance: text(&record[INSTANCE]),
            version: text(&record[VERSION]),
        })
    }
}
