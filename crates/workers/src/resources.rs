//! The bytes of jars and other files, by their digests.
//!
//! They stay for the life of the process, in one file that has no name, so a plan can always find what
//! it names and nothing is left behind. Adding the same bytes again takes no room.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use llap_core::{Error, Result};
use parking_lot::Mutex;
use sha2::{Digest as _, Sha256};

pub type Digest = [u8; 32];

static STORE: Mutex<Store> = Mutex::new(Store { file: None, end: 0, places: BTreeMap::new() });

struct Store {
    file: Option<Arc<File>>,
    end: u64,
    /// The offset and the length of each.
    places: BTreeMap<Digest, (u64, usize)>,
}

/// Makes the file, unless the process has one. It does not need `directory` afterwards.
pub fn open(directory: &Path) -> Result<()> {
    let mut store = STORE.lock();
    if store.file.is_none() {
        let failed = |cause| Error::io(format_args!("create a file in {}", directory.display()), cause);
        store.file = Some(Arc::new(tempfile::tempfile_in(directory).map_err(failed)?));
    }
    Ok(())
}

pub fn keep(bytes: &[u8]) -> Result<Digest> {
    let digest: Digest = Sha256::digest(bytes).into();
    let mut store = STORE.lock();
    if !store.places.contains_key(&digest) {
        let file =
            store.file.as_ref().ok_or_else(|| Error::unsupported("Keeping resources in this process"))?;
        let start = store.end;
        file.write_all_at(bytes, start).map_err(|cause| Error::io("keep a copy of a resource", cause))?;
        store.end += bytes.len() as u64;
        store.places.insert(digest, (start, bytes.len()));
    }
    Ok(digest)
}

pub fn has(digest: &Digest) -> bool {
    STORE.lock().places.contains_key(digest)
}

pub fn read(digest: &Digest) -> Result<Vec<u8>> {
    let found = {
        let store = STORE.lock();
        store.file.clone().zip(store.places.get(digest).copied())
    };
    let (file, (start, length)) =
        found.ok_or_else(|| Error::internal("Internal error: a resource has not reached this process"))?;
    let mut bytes = vec![0; length];
    file.read_exact_at(&mut bytes, start).map_err(|cause| Error::io("read the copy of a resource", cause))?;
    Ok(bytes)
}
