//! How members know each other, and how long they wait for each other.
//!
//! Each request carries a token that is derived from the cluster's secret. It travels as the user agent,
//! which is the one header that Ballista's shuffle client lets us set.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use llap_core::{Code, Error, Result};
use sha2::{Digest, Sha256};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity, Server, ServerTlsConfig};
use tonic::{Request, Status};

const LEAST_SECRET_BYTES: usize = 16;
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(1);
const WINDOW_BYTES: u32 = 16 << 20;

pub struct TrustOptions {
    pub cluster_name: String,
    pub secret_file: PathBuf,
    /// With it, members speak only TLS.
    pub authority_file: Option<PathBuf>,
    /// A daemon's certificate and key.
    pub identity_files: Option<(PathBuf, PathBuf)>,
    pub timeout: Duration,
}

#[derive(Clone)]
pub struct Trust {
    token: String,
    authority: Option<Certificate>,
    identity: Option<Identity>,
    pub(crate) timeout: Duration,
}

/// What lets executors that are not members read rows from a cluster's daemons.
#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) struct Visa {
    token: String,
    authority: Option<Vec<u8>>,
    timeout: Duration,
}

impl From<Visa> for Trust {
    fn from(Visa { token, authority, timeout }: Visa) -> Self {
        Self { token, authority: authority.map(Certificate::from_pem), identity: None, timeout }
    }
}

impl Trust {
    pub fn load(options: &TrustOptions) -> Result<Self> {
        let secret = read(&options.secret_file)?;
        if secret.trim_ascii().len() < LEAST_SECRET_BYTES {
            let file = options.secret_file.display();
            return Err(invalid(format!("The secret in {file} has fewer than {LEAST_SECRET_BYTES} bytes")));
        }
        if options.identity_files.is_some() && options.authority_file.is_none() {
            return Err(invalid("A certificate for the cluster also needs llap.cluster.tls.ca.file".into()));
        }
        // Plans are serialized without a version of their own, so releases must not mix.
        let context = format!("llap {}\0{}\0", env!("CARGO_PKG_VERSION"), options.cluster_name);
        let mut token = String::new();
        for byte in Sha256::digest([context.as_bytes(), secret.trim_ascii()].concat()).iter() {
            let _ = write!(token, "{byte:02x}");
        }
        let identity = |(certificate, key): &(PathBuf, PathBuf)| -> Result<_> {
            Ok(Identity::from_pem(read(certificate)?, read(key)?))
        };
        Ok(Self {
            token,
            authority: options.authority_file.as_deref().map(read).transpose()?.map(Certificate::from_pem),
            identity: options.identity_files.as_ref().map(identity).transpose()?,
            timeout: options.timeout,
        })
    }

    pub(crate) fn visa(&self) -> Visa {
        let authority = self.authority.clone().map(Certificate::into_inner);
        Visa { token: self.token.clone(), authority, timeout: self.timeout }
    }

    pub(crate) fn uses_tls(&self) -> bool {
        self.authority.is_some()
    }

    /// Calls through it fail once the other side has been silent for the timeout.
    pub(crate) fn configure(&self, endpoint: Endpoint) -> Result<Endpoint, tonic::transport::Error> {
        let endpoint = endpoint
            .user_agent(self.token.as_str())?
            .tcp_nodelay(true)
            .connect_timeout(self.timeout)
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(4 * WINDOW_BYTES)
            .http2_keep_alive_interval(KEEP_ALIVE_INTERVAL)
            .keep_alive_timeout(self.timeout);
        match &self.authority {
            Some(authority) => endpoint
                .tls_config(ClientTlsConfig::new().ca_certificate(authority.clone()).timeout(self.timeout)),
            None => Ok(endpoint),
        }
    }

    pub(crate) fn server(&self) -> Result<Server> {
        let server = Server::builder()
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(4 * WINDOW_BYTES)
            .http2_keepalive_interval(Some(self.timeout))
            .http2_keepalive_timeout(Some(self.timeout));
        match (&self.identity, self.uses_tls()) {
            (Some(identity), _) => server
                .tls_config(ServerTlsConfig::new().identity(identity.clone()).timeout(self.timeout))
                .map_err(|error| Error::io("use the cluster's certificate", describe(&error))),
            (None, true) => Err(invalid(
                "TLS on a daemon needs llap.cluster.tls.certificate.file and llap.cluster.tls.key.file"
                    .into(),
            )),
            (None, false) => Ok(server),
        }
    }

    pub(crate) fn admit(&self, request: Request<()>) -> Result<Request<()>, Status> {
        let agent = request.metadata().get("user-agent").and_then(|agent| agent.to_str().ok());
        let token = agent.and_then(|agent| agent.split(' ').next()).unwrap_or_default();
        // Digests are compared, so that the time taken tells nothing of the token.
        if Sha256::digest(token) == Sha256::digest(&self.token) {
            return Ok(request);
        }
        Err(Status::unauthenticated("the secret, the cluster's name or the version of llap differs"))
    }
}

/// Text with 244 random bits.
pub fn new_secret() -> String {
    [(); 2].map(|()| uuid::Uuid::new_v4().simple().to_string()).concat()
}

/// An error with its causes, without which tonic's say nothing.
pub(crate) fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| Error::io(format_args!("read {}", path.display()), error))
}

fn invalid(message: String) -> Error {
    Error::new(Code::InvalidSetting, message)
}
