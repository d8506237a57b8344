//! Who this process is towards other services.
//!
//! HDFS's client asks GSSAPI for the default credential, and takes no other. So a login can lend its
//! tickets: a copy is kept in a cache in memory, which each thread that may reach HDFS makes its default.
//! The environment, which other threads read and children inherit, is left alone.

use std::ffi::CStr;
use std::io;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use crate::context::Context;
use crate::library::Library;
use crate::{Principal, own_host};

const OF_SERVER: [&str; 2] =
    ["hive.server2.authentication.kerberos.principal", "hive.server2.authentication.kerberos.keytab"];
const OF_DAEMON: [&str; 2] = ["hive.llap.daemon.service.principal", "hive.llap.daemon.keytab.file"];
const LENT_CACHE: &CStr = c"MEMORY:llap-lent";
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// The library counts in whole seconds, so the end of one ticket seems to waver.
const ROUNDING: Duration = Duration::from_millis(1500);

/// Held while a cache of tickets is used, since a renewal empties it before it fills it.
pub(crate) static TICKET_CACHE: Mutex<()> = Mutex::new(());
static LOAN: OnceLock<Mutex<Loan>> = OnceLock::new();

/// Gives a daemon's setting, unless it is empty.
pub type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Clone, Debug)]
pub enum Login {
    /// Tickets are renewed for as long as the keytab is valid.
    Keytab(Principal),
    /// The tickets of the user who started the process, which are theirs to renew.
    Kinit,
}

struct Loan {
    lender: Principal,
    /// By the clock that tickets go by, which also counts a time of suspension.
    checked: SystemTime,
    expiry: SystemTime,
}

impl Login {
    /// A daemon of a cluster may have a principal of its own. Otherwise it is HiveServer2's.
    pub fn from_settings(setting: Lookup) -> io::Result<Self> {
        let is_daemon = setting("llap.cluster.tasks.only").is_some_and(|it| it.eq_ignore_ascii_case("true"));
        let (keys, bind_host) = match is_daemon && OF_DAEMON.into_iter().any(|key| setting(key).is_some()) {
            true => (OF_DAEMON, None),
            false => (OF_SERVER, setting("hive.server2.thrift.bind.host")),
        };
        match keys.map(setting) {
            [Some(name), Some(keytab)] => {
                Ok(Self::Keytab(Principal::new(&name, &own_host(bind_host.as_deref()), &keytab)))
            }
            [None, None] => Ok(Self::Kinit),
            _ => Err(io::Error::other(format!("{} and {} must be set together", keys[0], keys[1]))),
        }
    }

    /// Fails if the library or the key is missing. It does not ask the KDC.
    pub fn check(&self) -> io::Result<()> {
        match self {
            Self::Keytab(principal) => principal.check(),
            Self::Kinit => Library::get().map(drop),
        }
    }

    /// The first component of the principal, where it is known.
    pub fn short_name(&self) -> Option<&str> {
        match self {
            Self::Keytab(principal) => principal.name().split(['/', '@']).next(),
            Self::Kinit => None,
        }
    }

    /// What follows `Negotiate` in an HTTP request to `service`, before Base64. It serves once.
    pub fn token_for(&self, service: &str) -> io::Result<Vec<u8>> {
        Context::lone_token(self, service)
    }

    /// Makes this the login of [`use_lent_tickets`]. Only a process's first call counts.
    pub fn lend_tickets(&self) {
        if let Self::Keytab(principal) = self {
            let never = SystemTime::UNIX_EPOCH;
            LOAN.get_or_init(|| {
                Mutex::new(Loan { lender: principal.clone(), checked: never, expiry: never })
            });
        }
    }
}

/// Whether HDFS, and ZooKeeper unless it is exempted, expect Kerberos.
pub fn is_hadoop_secured(setting: Lookup) -> bool {
    setting("hadoop.security.authentication").is_some_and(|method| method.eq_ignore_ascii_case("kerberos"))
}

/// Makes the lent tickets, if there are any, this thread's default credential.
pub fn use_lent_tickets() {
    if LOAN.get().is_some()
        && let Ok(library) = Library::get()
    {
        // SAFETY: the library copies the name, and the earlier one is an optional output.
        unsafe { (library.gss_krb5_ccache_name)(&mut 0, LENT_CACHE.as_ptr(), null_mut()) };
    }
}

/// Fetches new tickets if the lent ones are half spent. It may wait for the KDC.
pub fn renew_lent_tickets() -> io::Result<()> {
    let Some(mut loan) = LOAN.get().map(Mutex::lock) else { return Ok(()) };
    if loan.checked.elapsed().is_ok_and(|time| time < CHECK_INTERVAL) {
        return Ok(());
    }
    let _cache = TICKET_CACHE.lock();
    let tickets = loan.lender.tickets()?;
    let now = SystemTime::now();
    // An unchanged copy is kept, because it has gathered the tickets for the name nodes.
    if now + tickets.time_left > loan.expiry + ROUNDING {
        tickets.copy_to(LENT_CACHE)?;
        loan.expiry = now + tickets.time_left;
    }
    loan.checked = now;
    Ok(())
}
