//! The rules that all of a daemon's ports for clients share.
//!
//! # Invariants
//!
//! - Without authentication, the address is a loopback address.
//! - A refused client learns that it failed, and not why. The cause goes to the logs.
//! - A login that the audit log cannot record is refused.

use std::net::{IpAddr, Ipv4Addr, ToSocketAddrs};
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Instant;
use std::{io, thread};

use llap_core::{Error, Result};
use llap_kerberos::sasl::Layer;
use llap_thrift::Transport;
use rustls::ServerConfig;

use crate::cookies::Cookies;
use crate::ldap::Ldap;
use crate::proxies::Proxies;
use crate::strangers::{Stranger, Strangers};
use crate::throttle::Throttle;
use crate::{Kerberos, PasswordFile, Settings, Transports, denied, invalid, is_valid_name, tls};

pub(crate) const BIND_HOST: &str = "hive.server2.thrift.bind.host";
const METHODS: &str = "hive.server2.authentication";
const LOCALHOST: &str = "localhost";

/// Takes the user, the address, and the reason if the login is refused.
type Audit = Box<dyn Fn(&str, &str, Option<&str>) -> Result<()> + Send + Sync>;

pub struct Gate {
    address: IpAddr,
    /// What clients call this machine. The first is the one that we print.
    names: Vec<String>,
    transports: Transports,
    passwords: Option<Passwords>,
    kerberos: Option<Kerberos>,
    /// There are some exactly if clients authenticate.
    cookies: Option<Cookies>,
    tls: Option<Arc<ServerConfig>>,
    proxies: Proxies,
    throttle: Throttle,
    strangers: Arc<Strangers>,
    audit: OnceLock<Audit>,
}

enum Passwords {
    File(PasswordFile),
    Ldap(Box<Ldap>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    pub user: String,
    /// Those in LDAP.
    pub groups: Vec<String>,
}

impl Identity {
    pub fn named(user: &str) -> Self {
        Self { user: user.to_owned(), groups: Vec::new() }
    }
}

impl Gate {
    /// Loopback, without authentication or TLS.
    pub fn private() -> Self {
        Self {
            address: Ipv4Addr::LOCALHOST.into(),
            names: vec![LOCALHOST.to_owned()],
            transports: Transports::binary(),
            passwords: None,
            kerberos: None,
            cookies: None,
            tls: None,
            proxies: Proxies::default(),
            throttle: Throttle::default(),
            strangers: Arc::default(),
            audit: OnceLock::new(),
        }
    }

    pub fn open(settings: &Settings, data_dir: &Path) -> Result<Self> {
        let bind_host = settings.get(BIND_HOST);
        let address = bind_host.map_or(Ok(Ipv4Addr::LOCALHOST.into()), resolve)?;
        let (passwords, kerberos) = open_methods(settings, data_dir)?;
        let authenticates = passwords.is_some() || kerberos.is_some();
        if !authenticates && !address.is_loopback() {
            return Err(invalid(format!(
                "{BIND_HOST}={} is beyond loopback, which needs authentication. For example:\n  \
                 llap passwd set NAME\n  \
                 llap serve --hiveconf hive.server2.authentication=PASSWORD --hiveconf hive.users.in.admin.role=NAME\n\
                 docs/authentication.md also shows TLS, LDAP and Kerberos",
                bind_host.unwrap_or_default()
            )));
        }
        let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
        // A principal has the full name, and clients find theirs from the one that we print.
        let full_name = kerberos.as_ref().map(|_| llap_kerberos::own_host(None));
        let name = match bind_host {
            None => LOCALHOST.to_owned(),
            Some(_) if address.is_unspecified() => full_name.as_ref().unwrap_or(&machine).clone(),
            Some(host) if host.contains(':') => format!("[{host}]"),
            Some(host) => host.to_owned(),
        };
        let names = [name, machine, LOCALHOST.to_owned()].into_iter().chain(full_name);
        let tls = tls::server_config(settings)?;
        if tls.is_none() && !address.is_loopback() {
            log::warn!("Passwords and rows may cross the network in the clear: set hive.server2.use.SSL");
        }
        Ok(Self {
            address,
            names: names.chain(settings.list("llap.web.hosts", ',')).collect(),
            transports: Transports::new(settings)?,
            passwords,
            kerberos,
            cookies: authenticates.then(|| Cookies::new(settings, tls.is_some())).transpose()?,
            tls,
            proxies: Proxies::new(settings),
            ..Self::private()
        })
    }

    /// Has each login and each refusal recorded. Only the first call counts.
    pub fn audit_with(&self, audit: impl Fn(&str, &str, Option<&str>) -> Result<()> + Send + Sync + 'static) {
        self.audit.get_or_init(|| Box::new(audit));
    }

    /// Where to listen.
    pub fn address(&self) -> IpAddr {
        self.address
    }

    /// The host for a URL.
    pub fn name(&self) -> &str {
        &self.names[0]
    }

    /// Whether `host` is one of our names. Any address is, since nobody can point one elsewhere.
    pub fn is_called(&self, host: &str) -> bool {
        host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || self.names.iter().any(|name| name.eq_ignore_ascii_case(host))
    }

    pub fn transports(&self) -> &Transports {
        &self.transports
    }

    pub fn tls(&self) -> Option<Arc<ServerConfig>> {
        self.tls.clone()
    }

    /// If not, the caller must serve only the daemon's own operating-system user.
    pub fn authenticates(&self) -> bool {
        self.cookies.is_some()
    }

    pub fn takes_passwords(&self) -> bool {
        self.passwords.is_some()
    }

    pub fn kerberos(&self) -> Option<&Kerberos> {
        self.kerberos.as_ref()
    }

    /// What to tell a client that has brought nothing that we take.
    pub fn demand(&self) -> &'static str {
        match (&self.passwords, &self.kerberos) {
            (Some(_), Some(_)) => "This daemon needs a password or a Kerberos ticket",
            (Some(_), None) => "This daemon needs a password",
            (None, Some(_)) => "This daemon needs a Kerberos ticket: put its principal in the URL",
            (None, None) => "This daemon does not authenticate: use SASL PLAIN",
        }
    }

    /// A place for a connection that has yet to authenticate. `None` if there are too many.
    pub fn admit(&self, from: IpAddr) -> Option<Stranger> {
        self.strangers.admit(from)
    }

    /// After repeated failures, it sleeps first.
    pub fn check_password(&self, user: &str, password: &str, from: IpAddr) -> Result<Identity> {
        if !is_valid_name(user) {
            return Err(self.refuse("", from, "the name is empty, too long or malformed"));
        }
        let Some(turn) = self.throttle.turn(from, user, Instant::now()) else {
            self.refuse(user, from, "too many failed logins");
            return Err(denied("Too many failed logins: try again later"));
        };
        thread::sleep(turn);
        let checked = match &self.passwords {
            // To LDAP, a bind without a password is an anonymous one, and succeeds.
            _ if password.is_empty() => Err(denied("the password is empty")),
            Some(Passwords::File(file)) => file.check(user, password).map(|()| Identity::named(user)),
            Some(Passwords::Ldap(ldap)) => ldap.check(user, password),
            None => Err(denied("this daemon takes no passwords")),
        };
        self.throttle.record(from, user, checked.is_ok(), Instant::now());
        self.conclude(user, from, checked)
    }

    /// Serves a client that has named SASL's GSSAPI mechanism, up to the message that ends the handshake.
    pub fn check_sasl(&self, transport: &mut Transport, from: IpAddr) -> Result<(Identity, Layer)> {
        self.check_ticket(from, |kerberos| kerberos.accept_sasl(transport))
    }

    /// Takes a token of SPNEGO's or Kerberos's. Also returns the one to answer with, which may be empty.
    pub(crate) fn check_token(&self, token: &[u8], from: IpAddr) -> Result<(Identity, Vec<u8>)> {
        self.check_ticket(from, |kerberos| kerberos.accept_token(token))
    }

    /// A ticket cannot be guessed, so failures are not slowed.
    fn check_ticket<T>(
        &self,
        from: IpAddr,
        accept: impl FnOnce(&Kerberos) -> io::Result<(String, T)>,
    ) -> Result<(Identity, T)> {
        let kerberos = self.kerberos.as_ref().ok_or_else(|| denied(self.demand()))?;
        let (principal, rest) =
            accept(kerberos).map_err(|cause| self.refuse("", from, &cause.to_string()))?;
        let identity = kerberos.user_of(&principal).and_then(|user| self.look_up(&user));
        Ok((self.conclude(&principal, from, identity)?, rest))
    }

    /// Who `real` is when it acts for `user`. `system_groups` gives a user's in the operating system.
    pub fn act_for(
        &self,
        real: &Identity,
        user: &str,
        from: IpAddr,
        system_groups: impl FnOnce(&str) -> Vec<String>,
    ) -> Result<Identity> {
        if user == real.user {
            return Ok(real.clone());
        }
        let refusal = |cause: &str| {
            self.refuse(&real.user, from, &format!("cannot act for {user}: {cause}"));
            denied(format!("Failed to validate proxy privilege of {} for {user}", real.user))
        };
        if !is_valid_name(user) {
            return Err(denied("The name of the user to act for is empty, too long or malformed"));
        }
        if !self.proxies.trusts(&real.user, from) {
            return Err(refusal("the host is not listed"));
        }
        let target = self.look_up(user).map_err(|error| refusal(error.message()))?;
        let groups = [system_groups(&target.user), target.groups.clone()].concat();
        let is_covered = self.proxies.covers(&real.user, &target.user, &groups);
        if is_covered { Ok(target) } else { Err(refusal("the user is not listed")) }
    }

    /// A user has the same groups however they log in, or a policy on a group could be left behind.
    fn look_up(&self, user: &str) -> Result<Identity> {
        match &self.passwords {
            Some(Passwords::Ldap(ldap)) => ldap.look_up(user),
            _ => Ok(Identity::named(user)),
        }
    }

    fn conclude(&self, claimed: &str, from: IpAddr, checked: Result<Identity>) -> Result<Identity> {
        let identity = checked.map_err(|error| self.refuse(claimed, from, error.message()))?;
        let recorded =
            self.audit.get().map_or(Ok(()), |audit| audit(&identity.user, &from.to_string(), None));
        recorded.map_err(|error| self.refuse(claimed, from, error.message()))?;
        Ok(identity)
    }

    fn refuse(&self, claimed: &str, from: IpAddr, cause: &str) -> Error {
        log::warn!("A login as {claimed:?} from {from} failed: {}", cause.escape_debug());
        if let Some(audit) = self.audit.get() {
            // The login fails either way.
            let _ = audit(claimed, &from.to_string(), Some(cause));
        }
        // Hive's words.
        denied("Error validating the login")
    }

    pub(crate) fn cookies(&self) -> Option<&Cookies> {
        self.cookies.as_ref()
    }

    /// Changes with the user's line in the password file, so that a cookie does not outlast the password.
    pub(crate) fn epoch_of(&self, user: &str) -> String {
        match &self.passwords {
            Some(Passwords::File(file)) => file.version_of(user),
            _ => String::new(),
        }
    }

    /// The name that a login as `user` would give.
    pub fn spelling_of(&self, user: &str) -> String {
        match &self.passwords {
            Some(Passwords::Ldap(_)) => user.to_ascii_lowercase(),
            _ => user.to_owned(),
        }
    }
}

fn open_methods(settings: &Settings, data_dir: &Path) -> Result<(Option<Passwords>, Option<Kerberos>)> {
    let (mut passwords, mut kerberos, names) = (None, None, settings.list(METHODS, ','));
    for name in &names {
        match name.to_ascii_uppercase().as_str() {
            "NONE" | "NOSASL" if names.len() == 1 => {}
            "PASSWORD" if passwords.is_none() => {
                let path = settings.get("llap.password.file").map(Into::into);
                let file = path.map_or_else(|| PasswordFile::of_data_directory(data_dir), PasswordFile::new);
                file.users()?;
                passwords = Some(Passwords::File(file));
            }
            "LDAP" if passwords.is_none() => {
                passwords = Some(Passwords::Ldap(Box::new(Ldap::new(settings)?)))
            }
            "KERBEROS" => kerberos = Some(Kerberos::open(settings)?),
            _ => return Err(invalid(format!("{METHODS}={} is not supported", names.join(",")))),
        }
    }
    Ok((passwords, kerberos))
}

/// Clients try IPv4 first, or only.
fn resolve(host: &str) -> Result<IpAddr> {
    let addresses = (host, 0).to_socket_addrs();
    let first =
        addresses.and_then(|all| all.min_by_key(|it| it.is_ipv6()).ok_or(io::ErrorKind::NotFound.into()));
    Ok(first.map_err(|cause| Error::io(format!("resolve {BIND_HOST}={host}"), cause))?.ip())
}
