//! Reads the jars and files that statements and settings name.

use std::collections::HashMap;

use llap_catalog::HiveResource;
use llap_core::{Code, Error, Result};
use llap_plan::Resource;
use llap_store::{Entry, Location};
use llap_workers::resources::{self, Digest};
use parking_lot::Mutex;

use crate::context::Context;
use crate::settings::keys;

/// One must fit in a message to a daemon.
const MOST_BYTES: u64 = 512 << 20;

/// The size, the time and the tag of a file.
type Version = (u64, i64, Option<String>);

/// What each file held when it was last read, by its location.
#[derive(Default)]
pub(crate) struct Digests(Mutex<HashMap<String, (Version, Digest)>>);

impl Digests {
    pub fn forget_all(&self) {
        self.0.lock().clear();
    }

    pub fn forget(&self, location: &Location) {
        self.0.lock().remove(&location.to_string());
    }
}

/// As in Hive, a path without a scheme is local.
pub(super) fn locate(text: &str) -> Result<Location> {
    if text.split('/').next().is_some_and(|first| first.ends_with(':')) {
        return Location::parse(text);
    }
    let path = std::path::absolute(text).map_err(|cause| Error::io(format_args!("find '{text}'"), cause))?;
    Ok(Location::local(path))
}

impl Context {
    /// As the file is now. It is read again only if it has changed.
    pub(super) fn resource(&self, kind: HiveResource, text: &str) -> Result<Resource> {
        if kind == HiveResource::Archive {
            return Err(Error::unsupported(format!("The archive {text}")));
        }
        let location = locate(text)?;
        // A device or a pipe may never end.
        let is_regular = location.as_local().is_none_or(|path| path.is_file());
        let entry = self.stores().entry(&location)?.filter(|entry| is_regular && !entry.is_directory);
        let entry =
            entry.ok_or_else(|| Error::new(Code::Io, format!("{text} does not exist, or is not a file")))?;
        self.load(&entry, kind == HiveResource::Jar)
    }

    /// Those of `hive.aux.jars.path`.
    pub(super) fn auxiliary_jars(&self) -> Result<Vec<Resource>> {
        let mut jars = Vec::new();
        for text in
            self.settings.text(keys::AUXILIARY_JARS).split(',').map(str::trim).filter(|it| !it.is_empty())
        {
            let location = locate(text)?;
            if !self.stores().entry(&location)?.is_some_and(|entry| entry.is_directory) {
                jars.push(self.resource(HiveResource::Jar, text)?);
                continue;
            }
            let mut entries = self.stores().list(&location)?;
            entries.retain(|entry| !entry.is_directory && entry.location.name().ends_with(".jar"));
            entries.sort_by(|a, b| a.location.name().cmp(b.location.name()));
            jars.extend(entries.iter().map(|entry| self.load(entry, true)).collect::<Result<Vec<_>>>()?);
        }
        Ok(jars)
    }

    fn load(&self, entry: &Entry, is_jar: bool) -> Result<Resource> {
        let Entry { location, size, modified_millis, tag, .. } = entry;
        let refuse = |code, reason| Err(Error::new(code, format!("Cannot use {location}: {reason}")));
        if location.as_local().is_some_and(|path| self.engine().directory.is_reserved(path)) {
            return refuse(Code::PermissionDenied, "it is among llap's own files");
        }
        if *size > MOST_BYTES {
            return refuse(Code::LimitExceeded, "it has over 512 MiB");
        }
        let name = location.name();
        if matches!(name, "" | "." | "..") || name.contains('/') {
            return refuse(Code::Semantic, "it has no usable name");
        }
        let (digests, version) = (&self.engine().digests.0, (*size, *modified_millis, tag.clone()));
        let known = digests.lock().get(&location.to_string()).filter(|it| it.0 == version).map(|it| it.1);
        let digest = known.map_or_else(|| resources::keep(&self.stores().read(location)?), Ok)?;
        digests.lock().insert(location.to_string(), (version, digest));
        Ok(Resource { name: name.to_owned(), digest, is_jar })
    }
}
