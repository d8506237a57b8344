//! A principal whose key we hold, and its credentials.
//!
//! Credentials are acquired for each use. So a replaced keytab takes effect at once, and the library
//! fetches a new ticket with it when the last one is half spent. Tickets stay in this process's memory,
//! away from the cache of the user who started it.

use std::ffi::{CStr, CString, c_int};
use std::io;
use std::ptr::null_mut;
use std::time::Duration;

use crate::context::Context;
use crate::library::{COMPLETE, Kind, Library, Oid, OidSet, Owned, Store};
use crate::with_host;

const INDEFINITE: u32 = u32::MAX;
const INITIATE: c_int = 1;
const ACCEPT: c_int = 2;

#[derive(Clone, Debug)]
pub struct Principal {
    name: String,
    keytab: String,
}

/// The right to act as a principal towards services.
pub(crate) struct Tickets {
    pub credential: Owned,
    pub time_left: Duration,
}

impl Principal {
    /// `_HOST` in the name stands for `host`.
    pub fn new(name: &str, host: &str, keytab: &str) -> Self {
        Self { name: with_host(name, host), keytab: keytab.to_owned() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Fails unless the keytab has the key. It does not ask the KDC.
    pub fn check(&self) -> io::Result<()> {
        self.keys().map(drop)
    }

    /// Checks a client's first token, which is Kerberos's own or SPNEGO's. Returns the client's
    /// principal and the token to answer with, which may be empty.
    pub fn accept_token(&self, token: &[u8]) -> io::Result<(String, Vec<u8>)> {
        Context::accept(self, token).map(|accepted| (accepted.client, accepted.reply))
    }

    /// The credential for accepting clients.
    pub(crate) fn keys(&self) -> io::Result<Owned> {
        let store = [(c"keytab", format!("FILE:{}", self.keytab))];
        Ok(self.acquire(ACCEPT, &[Oid::KERBEROS, Oid::SPNEGO], &store)?.credential)
    }

    pub(crate) fn tickets(&self) -> io::Result<Tickets> {
        let cache = format!("MEMORY:llap-{}", self.name);
        let store = [(c"client_keytab", format!("FILE:{}", self.keytab)), (c"ccache", cache)];
        self.acquire(INITIATE, &[Oid::KERBEROS], &store)
    }

    fn acquire(&self, usage: c_int, mechanisms: &[Oid], store: &[(&CStr, String)]) -> io::Result<Tickets> {
        let (library, name) = (Library::get()?, Owned::name(&self.name)?);
        let values: Vec<_> =
            store.iter().map(|(_, value)| CString::new(&**value)).collect::<Result<_, _>>()?;
        let entries: Vec<_> =
            store.iter().zip(&values).map(|((key, _), value)| [key.as_ptr(), value.as_ptr()]).collect();
        let store = Store { len: entries.len() as u32, keys_and_values: entries.as_ptr() };
        let mechanisms = OidSet { len: mechanisms.len(), oids: mechanisms.as_ptr() };
        let (mut credential, mut seconds) = (Owned::new(Kind::Credential), 0);
        // SAFETY: all that the pointers reach outlives the call, and the mechanisms are an optional output.
        let acquired = library.call(COMPLETE, |minor, _| unsafe {
            let (handle, acquire) = (&raw mut credential.handle, library.gss_acquire_cred_from);
            acquire(
                minor,
                name.handle,
                INDEFINITE,
                &mechanisms,
                usage,
                &store,
                handle,
                null_mut(),
                &mut seconds,
            )
        });
        acquired.map_err(|cause| {
            io::Error::new(cause.kind(), format!("{cause} (as {}, with {})", self.name, self.keytab))
        })?;
        Ok(Tickets { credential, time_left: Duration::from_secs(seconds.into()) })
    }
}

impl Tickets {
    /// Replaces what `cache` holds.
    pub fn copy_to(&self, cache: &CStr) -> io::Result<()> {
        let (library, entries) = (Library::get()?, [[c"ccache".as_ptr(), cache.as_ptr()]]);
        let store = Store { len: 1, keys_and_values: entries.as_ptr() };
        let (overwrites, becomes_default) = (1, 0);
        // SAFETY: the credential is live, the store outlives the call, and both outputs are optional.
        let copied = library.call(COMPLETE, |minor, _| unsafe {
            let (handle, copy) = (self.credential.handle, library.gss_store_cred_into);
            copy(
                minor,
                handle,
                INITIATE,
                &Oid::KERBEROS,
                overwrites,
                becomes_default,
                &store,
                null_mut(),
                null_mut(),
            )
        });
        copied.map(drop)
    }
}

/// That of `krb5.conf`.
pub fn default_realm() -> io::Result<String> {
    let (library, short, mut full) = (Library::get()?, Owned::name("x")?, Owned::new(Kind::Name));
    // SAFETY: the first name is live, and the second is to be filled.
    library.call(COMPLETE, |minor, _| unsafe {
        (library.gss_canonicalize_name)(minor, short.handle, &Oid::KERBEROS, &raw mut full.handle)
    })?;
    Ok(full.display()?.trim_start_matches("x@").to_owned())
}
