//! The principals that clients may address, and the user that a client's own stands for.

use std::io;

use llap_core::Result;
use llap_kerberos::sasl::{self, Layer};
use llap_kerberos::{Login, Principal, Quality};
use llap_thrift::Transport;

use crate::name_rules::{self, NameRules};
use crate::{Settings, denied, invalid};

const OF_SERVICE: &str = "hive.server2.authentication.kerberos";
/// Browsers and curl ask for `HTTP/host`.
const OF_HTTP: [&str; 2] = ["hive.server2.authentication.spnego", "hive.server2.webui.spnego"];

pub struct Kerberos {
    service: Principal,
    of_http: Vec<Principal>,
    quality: Quality,
    rules: NameRules,
}

impl Kerberos {
    pub fn open(settings: &Settings) -> Result<Self> {
        let mechanism = format!("{}.mechanism", name_rules::KEY);
        if settings.get(&mechanism).is_some() && !settings.is(&mechanism, "hadoop") {
            return Err(invalid(format!("{mechanism} is not supported: it can only be 'hadoop'")));
        }
        let unusable = |cause: io::Error| invalid(format!("hive.server2.authentication=KERBEROS: {cause}"));
        let login = Login::from_settings(&|key| settings.get(key).map(str::to_owned)).map_err(unusable)?;
        let Login::Keytab(service) = login else {
            return Err(invalid(format!("Kerberos needs {OF_SERVICE}.principal and {OF_SERVICE}.keytab")));
        };
        let mut of_http = Vec::new();
        for prefix in OF_HTTP {
            let Some(name) = settings.get(&format!("{prefix}.principal")) else { continue };
            let keytab = settings.require(&format!("{prefix}.keytab"), "SPNEGO")?;
            let host = llap_kerberos::own_host(settings.get(crate::gate::BIND_HOST));
            of_http.push(Principal::new(name, &host, keytab));
        }
        of_http.iter().chain([&service]).try_for_each(Principal::check).map_err(unusable)?;
        let realm = llap_kerberos::default_realm().map_err(unusable)?;
        Ok(Self {
            service,
            of_http,
            quality: settings
                .get("hive.server2.thrift.sasl.qop")
                .and_then(Quality::from_name)
                .unwrap_or_default(),
            rules: NameRules::parse(settings.get(name_rules::KEY).unwrap_or("DEFAULT"), realm)?,
        })
    }

    pub fn principal(&self) -> &str {
        self.service.name()
    }

    pub fn quality(&self) -> Quality {
        self.quality
    }

    /// The client's principal, and what protects its frames.
    pub(crate) fn accept_sasl(&self, transport: &mut Transport) -> io::Result<(String, Layer)> {
        sasl::accept(transport, &self.service, self.quality)
    }

    /// The client's principal, and the token to answer with.
    pub(crate) fn accept_token(&self, token: &[u8]) -> io::Result<(String, Vec<u8>)> {
        let mut causes = Vec::new();
        for principal in self.of_http.iter().chain([&self.service]) {
            match principal.accept_token(token) {
                Ok(accepted) => return Ok(accepted),
                Err(cause) => causes.push(cause.to_string()),
            }
        }
        causes.dedup();
        Err(io::Error::other(causes.join("; ")))
    }

    pub(crate) fn user_of(&self, principal: &str) -> Result<String> {
        self.rules
            .user_of(principal)
            .ok_or_else(|| denied(format!("{} makes no user of it", name_rules::KEY)))
    }
}
