//! The C interface of RFC 2744, with MIT's credential stores, and owners for what it allocates.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::{io, slice};

const FILE_NAME: &str = "libgssapi_krb5.so.2";
const MAJOR_STATUS: c_int = 1;
const MINOR_STATUS: c_int = 2;

pub const COMPLETE: u32 = 0;
pub const CONTINUE_NEEDED: u32 = 1;

pub type Handle = *mut c_void;

#[repr(C)]
pub struct Buffer {
    len: usize,
    bytes: *const u8,
}

#[repr(C)]
pub struct Oid {
    len: u32,
    bytes: *const u8,
}

#[repr(C)]
pub struct OidSet {
    pub len: usize,
    pub oids: *const Oid,
}

#[repr(C)]
pub struct Store {
    pub len: u32,
    pub keys_and_values: *const [*const c_char; 2],
}

macro_rules! functions {
    ($($name:ident($($parameter:ty),*);)*) => {
        /// Each function writes a minor status to its first parameter, and returns a major one.
        pub struct Library {
            $(pub $name: unsafe extern "C" fn(*mut u32, $($parameter),*) -> u32,)*
            _loaded: libloading::Library,
        }

        fn load() -> Result<Library, libloading::Error> {
            // SAFETY: the library's initializers have no preconditions, the signatures are those of
            // its headers, and it stays loaded as long as the pointers.
            unsafe {
                let loaded = libloading::Library::new(FILE_NAME)?;
                Ok(Library { $($name: *loaded.get(stringify!($name))?,)* _loaded: loaded })
            }
        }
    };
}

functions! {
    gss_import_name(*const Buffer, *const Oid, *mut Handle);
    gss_display_name(Handle, *mut Buffer, *mut *const Oid);
    gss_canonicalize_name(Handle, *const Oid, *mut Handle);
    gss_release_name(*mut Handle);
    gss_acquire_cred_from(Handle, u32, *const OidSet, c_int, *const Store, *mut Handle, *mut *const OidSet, *mut u32);
    gss_store_cred_into(Handle, c_int, *const Oid, u32, u32, *const Store, *mut *const OidSet, *mut c_int);
    gss_krb5_ccache_name(*const c_char, *mut *const c_char);
    gss_release_cred(*mut Handle);
    gss_init_sec_context(Handle, *mut Handle, Handle, *const Oid, u32, u32, Handle, *const Buffer, *mut *const Oid,
        *mut Buffer, *mut u32, *mut u32);
    gss_accept_sec_context(*mut Handle, Handle, *const Buffer, Handle, *mut Handle, *mut *const Oid, *mut Buffer,
        *mut u32, *mut u32, *mut Handle);
    gss_delete_sec_context(*mut Handle, *mut Buffer);
    gss_wrap(Handle, c_int, u32, *const Buffer, *mut c_int, *mut Buffer);
    gss_unwrap(Handle, *const Buffer, *mut Buffer, *mut c_int, *mut u32);
    gss_display_status(u32, c_int, *const Oid, *mut u32, *mut Buffer);
    gss_release_buffer(*mut Buffer);
}

impl Library {
    pub fn get() -> io::Result<&'static Self> {
        static LIBRARY: OnceLock<Option<Library>> = OnceLock::new();
        LIBRARY.get_or_init(|| load().ok()).as_ref().ok_or_else(|| {
            io::Error::other(format!("Kerberos needs {FILE_NAME}: install libgssapi-krb5-2 or krb5-libs"))
        })
    }

    /// Makes a call that takes the minor status and may fill one buffer. Returns the buffer's bytes, or
    /// an error if the major status is above `tolerated`.
    pub fn call(
        &self,
        tolerated: u32,
        function: impl FnOnce(*mut u32, *mut Buffer) -> u32,
    ) -> io::Result<Vec<u8>> {
        let mut minor = 0;
        let (major, bytes) = self.collect(|output| function(&raw mut minor, output));
        if major <= tolerated {
            return Ok(bytes);
        }
        // The minor status is the more exact, but the library also gives a number to "no further cause".
        let detail = (minor != 0).then(|| self.describe(minor, MINOR_STATUS));
        let detail = detail.filter(|text| !matches!(text.as_str(), "" | "Success" | "Unknown error"));
        let text = detail.unwrap_or_else(|| self.describe(major, MAJOR_STATUS));
        Err(io::Error::new(io::ErrorKind::PermissionDenied, format!("Kerberos: {text}")))
    }

    fn describe(&self, status: u32, kind: c_int) -> String {
        // SAFETY: every pointer is to a live local, or null where that is allowed.
        let (_, text) = self
            .collect(|text| unsafe { (self.gss_display_status)(&mut 0, status, kind, null(), &mut 0, text) });
        String::from_utf8_lossy(&text).trim_end_matches('\0').to_owned()
    }

    fn collect(&self, fill: impl FnOnce(*mut Buffer) -> u32) -> (u32, Vec<u8>) {
        let mut output = Buffer { len: 0, bytes: null() };
        let major = fill(&raw mut output);
        if output.bytes.is_null() {
            return (major, Vec::new());
        }
        // SAFETY: the library allocated that many bytes, and they are released once, after the copy.
        unsafe {
            let bytes = slice::from_raw_parts(output.bytes, output.len).to_vec();
            (self.gss_release_buffer)(&mut 0, &raw mut output);
            (major, bytes)
        }
    }
}

impl Buffer {
    /// It must not outlive `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        Self { len: bytes.len(), bytes: bytes.as_ptr() }
    }
}

impl Oid {
    /// 1.2.840.113554.1.2.2
    pub const KERBEROS: Self = Self::of(b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02");
    /// 1.2.840.113554.1.2.2.1
    pub const PRINCIPAL_NAME: Self = Self::of(b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01");
    /// 1.3.6.1.5.5.2
    pub const SPNEGO: Self = Self::of(b"\x2b\x06\x01\x05\x05\x02");

    const fn of(bytes: &'static [u8]) -> Self {
        Self { len: bytes.len() as u32, bytes: bytes.as_ptr() }
    }
}

/// A name, credential or context. It is null until a call fills it.
pub struct Owned {
    pub handle: Handle,
    kind: Kind,
}

pub enum Kind {
    Name,
    Credential,
    Context,
}

// SAFETY: the library's objects are tied to no thread, and one owner uses each.
unsafe impl Send for Owned {}

impl Owned {
    pub fn new(kind: Kind) -> Self {
        Self { handle: null_mut(), kind }
    }

    /// Without a realm, the principal is in the default one.
    pub fn name(principal: &str) -> io::Result<Self> {
        let (library, mut name) = (Library::get()?, Self::new(Kind::Name));
        let text = Buffer::of(principal.as_bytes());
        // SAFETY: the library copies the text and the identifier, which outlive the call.
        library.call(COMPLETE, |minor, _| unsafe {
            (library.gss_import_name)(minor, &text, &Oid::PRINCIPAL_NAME, &raw mut name.handle)
        })?;
        Ok(name)
    }

    /// The text of a name.
    pub fn display(&self) -> io::Result<String> {
        assert!(matches!(self.kind, Kind::Name));
        let library = Library::get()?;
        // SAFETY: the handle is a name or null, which the library refuses. Its type is an optional output.
        let text = library.call(COMPLETE, |minor, text| unsafe {
            (library.gss_display_name)(minor, self.handle, text, null_mut())
        })?;
        String::from_utf8(text).map_err(io::Error::other)
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        if !self.handle.is_null()
            && let Ok(library) = Library::get()
        {
            // SAFETY: the library made the handle as an object of this kind, and nobody else holds it.
            unsafe {
                match self.kind {
                    Kind::Name => (library.gss_release_name)(&mut 0, &raw mut self.handle),
                    Kind::Credential => (library.gss_release_cred)(&mut 0, &raw mut self.handle),
                    Kind::Context => {
                        (library.gss_delete_sec_context)(&mut 0, &raw mut self.handle, null_mut())
                    }
                }
            };
        }
    }
}
