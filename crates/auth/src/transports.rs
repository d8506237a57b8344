//! Which of HiveServer2's transports a daemon offers.

use llap_core::Result;

use crate::{Settings, invalid};

const MODE: &str = "hive.server2.transport.mode";
pub const HTTP_PORT: &str = "hive.server2.thrift.http.port";
const HTTP_PATH: &str = "hive.server2.thrift.http.path";

#[derive(Clone, Debug)]
pub struct Transports {
    pub has_binary: bool,
    /// 0 picks a free one.
    pub http_port: Option<u16>,
    /// Without slashes at its ends.
    pub http_path: String,
}

impl Transports {
    pub(crate) fn binary() -> Self {
        Self { has_binary: true, http_port: None, http_path: String::new() }
    }

    pub(crate) fn new(settings: &Settings) -> Result<Self> {
        if !settings.is(MODE, "http") && !settings.is(MODE, "all") {
            return Ok(Self::binary());
        }
        let port = settings.require(HTTP_PORT, "HTTP")?.parse();
        let path = settings.require(HTTP_PATH, "HTTP")?;
        // Hive's own default has been written in all of these ways.
        let http_path = path.trim_end_matches("/*").trim_matches('/').to_owned();
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte);
        if http_path.is_empty() || !http_path.bytes().all(is_plain) {
            return Err(invalid(format!("{HTTP_PATH}={path} must be a path of letters, digits and -._~")));
        }
        Ok(Self {
            has_binary: settings.is(MODE, "all"),
            http_port: Some(port.map_err(|_| invalid(format!("{HTTP_PORT} is no port number")))?),
            http_path,
        })
    }
}
