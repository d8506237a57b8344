//! The security context that a client and a service share.

use std::io;
use std::ptr::{null, null_mut};

use llap_thrift::malformed;

use crate::library::{Buffer, COMPLETE, CONTINUE_NEEDED, Kind, Library, Oid, Owned};
use crate::{Login, Principal};

/// The service must prove who it is too.
const MUTUAL: u32 = 2;
/// Replay and sequence detection, confidentiality and integrity. Our tickets are never delegated.
const PROTECTIONS: u32 = 4 | 8 | 16 | 32;

pub(crate) struct Context(Owned);

pub(crate) struct Accepted {
    pub context: Context,
    pub client: String,
    pub reply: Vec<u8>,
}

impl Context {
    /// Kerberos needs one token from the client. A mechanism that asks for more is refused.
    pub fn accept(service: &Principal, token: &[u8]) -> io::Result<Accepted> {
        let (library, keys) = (Library::get()?, service.keys()?);
        let (mut context, mut client) = (Owned::new(Kind::Context), Owned::new(Kind::Name));
        // SAFETY: the handles are live or to be filled, `token` outlives the call, and null is allowed
        // for the channel bindings and the outputs that we do not want.
        let reply = library.call(COMPLETE, |minor, reply| unsafe {
            (library.gss_accept_sec_context)(
                minor,
                &raw mut context.handle,
                keys.handle,
                &Buffer::of(token),
                null_mut(),
                &raw mut client.handle,
                null_mut(),
                reply,
                null_mut(),
                null_mut(),
                null_mut(),
            )
        })?;
        Ok(Accepted { context: Self(context), client: client.display()?, reply })
    }

    /// Authenticates to `service`, and it to us. `exchange` sends our token and returns the service's.
    pub fn initiate(
        login: &Login,
        service: &str,
        exchange: impl FnOnce(&[u8]) -> io::Result<Vec<u8>>,
    ) -> io::Result<Self> {
        let (mut initiator, token) = Initiator::begin(login, service, MUTUAL | PROTECTIONS)?;
        initiator.step(Some(&exchange(&token)?))?;
        Ok(Self(initiator.context))
    }

    /// A token that authenticates us to `service`, and needs no answer.
    pub fn lone_token(login: &Login, service: &str) -> io::Result<Vec<u8>> {
        Ok(Initiator::begin(login, service, PROTECTIONS)?.1)
    }

    /// Signs `bytes`, and may encrypt them.
    pub fn wrap(&mut self, bytes: &[u8], is_encrypted: bool) -> io::Result<Vec<u8>> {
        let (library, bytes) = (Library::get()?, Buffer::of(bytes));
        // SAFETY: the context is complete, and `bytes` outlives the call.
        library.call(COMPLETE, |minor, wrapped| unsafe {
            (library.gss_wrap)(minor, self.0.handle, is_encrypted.into(), 0, &bytes, null_mut(), wrapped)
        })
    }

    /// Fails for a message that was changed, repeated or moved.
    pub fn unwrap(&mut self, wrapped: &[u8], must_be_encrypted: bool) -> io::Result<Vec<u8>> {
        let (library, wrapped, mut was_encrypted) = (Library::get()?, Buffer::of(wrapped), 0);
        // SAFETY: the context is complete, and `wrapped` outlives the call.
        let bytes = library.call(COMPLETE, |minor, bytes| unsafe {
            (library.gss_unwrap)(minor, self.0.handle, &wrapped, bytes, &raw mut was_encrypted, null_mut())
        })?;
        if must_be_encrypted && was_encrypted == 0 {
            return Err(malformed("a frame is not encrypted"));
        }
        Ok(bytes)
    }
}

struct Initiator {
    context: Owned,
    /// Null stands for the tickets that `kinit` left.
    credential: Owned,
    service: Owned,
    flags: u32,
}

impl Initiator {
    fn begin(login: &Login, service: &str, flags: u32) -> io::Result<(Self, Vec<u8>)> {
        let _cache = crate::login::TICKET_CACHE.lock();
        let credential = match login {
            Login::Keytab(principal) => principal.tickets()?.credential,
            Login::Kinit => Owned::new(Kind::Credential),
        };
        let mut initiator =
            Self { context: Owned::new(Kind::Context), credential, service: Owned::name(service)?, flags };
        let token = initiator.step(None)?;
        Ok((initiator, token))
    }

    /// The service's `reply` must complete the context.
    fn step(&mut self, reply: Option<&[u8]>) -> io::Result<Vec<u8>> {
        let (library, reply) = (Library::get()?, reply.map(Buffer::of));
        let (tolerated, input) =
            reply.as_ref().map_or((CONTINUE_NEEDED, null()), |reply| (COMPLETE, &raw const *reply));
        // SAFETY: the handles are live, or null for the default credential and a new context. The input is
        // null or outlives the call, and the other nulls are optional parameters.
        library.call(tolerated, |minor, token| unsafe {
            (library.gss_init_sec_context)(
                minor,
                self.credential.handle,
                &raw mut self.context.handle,
                self.service.handle,
                &Oid::KERBEROS,
                self.flags,
                0,
                null_mut(),
                input,
                null_mut(),
                token,
                null_mut(),
                null_mut(),
            )
        })
    }
}
