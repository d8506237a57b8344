//! TLS configurations from PEM files.
//!
//! The provider is named, because other libraries in the binary bring a second one.

use std::sync::Arc;

use llap_core::{Error, Result};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};

use crate::{Settings, invalid};

const SWITCH: &str = "hive.server2.use.SSL";
const OF_WEB: &str = "hive.server2.webui.use.ssl";
const CERTIFICATE: &str = "llap.tls.certificate.file";
const KEY: &str = "llap.tls.key.file";

/// Trusts the authorities in a PEM file, or else the system's.
pub fn client_config(authority_file: Option<&str>) -> Result<Arc<ClientConfig>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match authority_file {
        Some(path) => read_certificates(path)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    let builder =
        ClientConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions();
    Ok(Arc::new(builder.map_err(unusable)?.with_root_certificates(roots).with_no_client_auth()))
}

pub fn server_config(settings: &Settings) -> Result<Option<Arc<ServerConfig>>> {
    if !settings.is(SWITCH, "true") {
        if settings.is(OF_WEB, "true") {
            return Err(invalid(format!("{OF_WEB}=true needs {SWITCH}=true, which covers every port")));
        }
        return Ok(None);
    }
    let purpose = format!("Java key stores are not supported, so {SWITCH}");
    let chain = read_certificates(settings.require(CERTIFICATE, &purpose)?)?;
    let path = settings.require(KEY, &purpose)?;
    // The parser's error can quote the file.
    let key = PrivateKeyDer::from_pem_slice(&read(path)?)
        .map_err(|_| invalid(format!("{path} holds no unencrypted private key in PEM")))?;
    let builder =
        ServerConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions();
    let config = builder.and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    Ok(Some(Arc::new(config.map_err(unusable)?)))
}

/// Tells the libraries that ask rustls for a default which of the two to take.
pub fn choose_provider() {
    // It fails only if one is chosen already.
    let _ = default_provider().install_default();
}

#[allow(deprecated, reason = "the other provider has post-quantum key exchange, but is built unoptimized")]
fn default_provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn read_certificates(path: &str) -> Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_slice_iter(&read(path)?).collect::<Result<Vec<_>, _>>();
    all.ok()
        .filter(|all| !all.is_empty())
        .ok_or_else(|| invalid(format!("{path} holds no certificates in PEM")))
}

fn read(path: &str) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|cause| Error::io(format!("read {path}"), cause))
}

fn unusable(cause: rustls::Error) -> Error {
    invalid(format!("Cannot set up TLS: {cause}"))
}
