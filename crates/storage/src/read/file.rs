//! One version of one file, and reads that give that version's bytes or fail.

use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use llap_core::{Error, Result};
use llap_formats::{ByteSource, MemorySource};
use llap_store::{Entry, Location, Stores, changed};

use super::remote_file::RemoteSource;
use super::watch::Mark;
use crate::epoch::Epoch;

/// A file up to this size is read with one call and closed at once.
pub(super) const WHOLE_READ_BYTES: u64 = 256 << 10;
/// File times are coarse, so a file this fresh may change again and keep them.
pub(super) const CLOCK_SLACK_SECONDS: i64 = 2;

pub(crate) struct DataFile {
    /// Never reused, so it stands for this path and version.
    pub id: u64,
    pub location: Location,
    origin: Origin,
    pub(super) mark: Option<Mark>,
    was_fresh: bool,
}

enum Origin {
    Local(Version),
    Remote(Box<Entry>, Arc<Stores>),
}

/// A file in a manifest.
#[derive(serde::Serialize, serde::Deserialize)]
pub(super) enum FileForm {
    /// A version that may yet change unseen comes with the id that its process gave it.
    Local(Location, Version, Option<(u128, u64)>),
    Remote(Entry),
}

#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(super) struct Version {
    inode: Inode,
    size: u64,
    modified: (i64, i64),
    /// Unlike `modified`, no program can set it back. A rename sets it too.
    changed: (i64, i64),
}

/// A device and an inode number.
pub(super) type Inode = (u64, u64);

pub(super) fn inode_of(metadata: &Metadata) -> Inode {
    (metadata.dev(), metadata.ino())
}

pub(super) fn new_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

pub(super) fn now_seconds() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() as i64
}

impl Version {
    fn of(metadata: &Metadata) -> Self {
        Self {
            inode: inode_of(metadata),
            size: metadata.size(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    fn matches_but_for_a_rename(self, other: Self) -> bool {
        self == Self { changed: self.changed, ..other }
    }
}

impl DataFile {
    /// `mark` was taken before `metadata`. The file keeps the id of `old` if it surely has its bytes.
    pub(super) fn new(
        location: Location,
        metadata: &Metadata,
        mark: Option<Mark>,
        old: Option<&Self>,
    ) -> Self {
        let version = Version::of(metadata);
        let now = now_seconds();
        let is_same = |old: &&Self| {
            let mark = old.mark.as_ref();
            let is_in_doubt = old.was_fresh || mark.is_some_and(Mark::has_event);
            matches!(old.origin, Origin::Local(old) if old == version)
                && (!is_in_doubt || mark.is_some_and(Mark::is_current))
        };
        let id = old.filter(is_same).map_or_else(new_id, |old| old.id);
        let was_fresh = version.changed.0 + CLOCK_SLACK_SECONDS >= now;
        Self { id, location, origin: Origin::Local(version), mark, was_fresh }
    }

    /// The file keeps the id of `old` if that is the same version.
    pub fn remote(entry: Entry, stores: &Arc<Stores>, old: Option<&Self>) -> Self {
        let id = old.filter(|old| old.entry() == Some(&entry)).map_or_else(new_id, |old| old.id);
        let (location, origin) = (entry.location.clone(), Origin::Remote(entry.into(), stores.clone()));
        Self { id, location, origin, mark: None, was_fresh: false }
    }

    pub(super) fn form(&self) -> FileForm {
        let id = self.was_fresh.then(|| (*super::manifest::PROCESS, self.id));
        match &self.origin {
            Origin::Local(version) => FileForm::Local(self.location.clone(), *version, id),
            Origin::Remote(entry, _) => FileForm::Remote(Entry::clone(entry)),
        }
    }

    pub(super) fn of_form(form: FileForm, stores: &Arc<Stores>) -> Self {
        match form {
            FileForm::Local(location, version, id) => Self {
                id: new_id(),
                location,
                origin: Origin::Local(version),
                mark: None,
                was_fresh: id.is_some(),
            },
            FileForm::Remote(entry) => Self::remote(entry, stores, None),
        }
    }

    /// What its store listed, if it is remote.
    pub fn entry(&self) -> Option<&Entry> {
        if let Origin::Remote(entry, _) = &self.origin { Some(entry) } else { None }
    }

    pub(super) fn stores(&self) -> Option<&Stores> {
        if let Origin::Remote(_, stores) = &self.origin { Some(stores) } else { None }
    }

    /// What tells this version from all others, in any process. None for the start of a growing file,
    /// which a later file of that name could not be told from.
    pub(super) fn lasting_version(&self) -> Option<impl serde::Serialize> {
        let (times, tag) = match &self.origin {
            // A device's number can change when the machine starts.
            Origin::Local(Version { inode: (_, inode), modified, changed, .. }) => {
                ((*inode, *modified, *changed), None)
            }
            Origin::Remote(entry, _) if entry.is_prefix && entry.modified_millis == 0 => return None,
            Origin::Remote(entry, _) => {
                let modified = if entry.tag.is_some() { 0 } else { entry.modified_millis };
                ((0, (modified, 0), (0, 0)), entry.tag.as_deref())
            }
        };
        Some((&self.location, self.size(), times, tag))
    }

    /// The time from which a change of its bytes is sure to change its version.
    pub(super) fn settled_seconds(&self) -> i64 {
        match &self.origin {
            Origin::Local(version) => version.changed.0 + CLOCK_SLACK_SECONDS + 1,
            Origin::Remote(entry, _) if entry.tag.is_some() => i64::MIN,
            Origin::Remote(entry, _) => entry.modified_millis / 1000 + CLOCK_SLACK_SECONDS + 1,
        }
    }

    pub fn size(&self) -> u64 {
        match &self.origin {
            Origin::Local(version) => version.size,
            Origin::Remote(entry, _) => entry.size,
        }
    }

    /// Finds this version where it was listed, or where commits since `epoch` have moved it.
    pub fn open(&self, epoch: &Arc<Epoch>, bytes_read: &Arc<AtomicU64>) -> Result<Box<dyn ByteSource>> {
        let source: Box<dyn ByteSource> = match &self.origin {
            Origin::Local(version) => Box::new(self.open_local(*version, epoch, bytes_read)?),
            Origin::Remote(entry, stores) => Box::new(RemoteSource::new(entry, stores, epoch, bytes_read)),
        };
        if self.size() > WHOLE_READ_BYTES {
            return Ok(source);
        }
        Ok(Box::new(MemorySource { bytes: source.read(0..self.size())?, name: source.name().to_owned() }))
    }

    /// Reads the remote ones among small files whole and all at once, since a request takes longer than
    /// their bytes do. Each of the others, and any that has moved, is left for [`DataFile::open`].
    pub fn fetch_all(files: &[&Self], bytes_read: &AtomicU64) -> Result<Vec<Option<MemorySource>>> {
        let stores = files.iter().find_map(|file| match &file.origin {
            Origin::Local(_) => None,
            Origin::Remote(_, stores) => Some(stores),
        });
        let entries: Vec<_> = files.iter().filter_map(|file| file.entry()).collect();
        let mut read = stores.map(|stores| stores.read_files(&entries)).transpose()?.into_iter().flatten();
        let source = |file: &&Self| {
            let bytes = file.entry().and_then(|_| read.next())??;
            bytes_read.fetch_add(bytes.len() as u64, Ordering::Relaxed);
            Some(MemorySource { name: file.location.to_string(), bytes })
        };
        Ok(files.iter().map(source).collect())
    }

    fn open_local(
        &self,
        version: Version,
        epoch: &Epoch,
        bytes_read: &Arc<AtomicU64>,
    ) -> Result<LocalSource> {
        let name = self.location.path().to_string_lossy().into_owned();
        let mut file = self.open_at(self.location.path(), |found| found == version)?;
        let mut later_places = epoch.later_places(&self.location);
        while file.is_none() {
            let place = later_places.next().ok_or_else(|| changed(&name))?;
            file = self.open_at(place.path(), |found| found.matches_but_for_a_rename(version))?;
        }
        let file = file.expect("the loop ends with a file");
        Ok(LocalSource { name, file, version, bytes_read: bytes_read.clone() })
    }

    fn open_at(&self, path: &Path, is_right: impl Fn(Version) -> bool) -> Result<Option<File>> {
        match File::open(path).and_then(|file| Ok((Version::of(&file.metadata()?), file))) {
            Ok((version, file)) => Ok(is_right(version).then_some(file)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::io(format_args!("open {}", self.location.path().display()), error)),
        }
    }
}

struct LocalSource {
    name: String,
    file: File,
    version: Version,
    bytes_read: Arc<AtomicU64>,
}

impl ByteSource for LocalSource {
    fn name(&self) -> &str {
        &self.name
    }

    fn size(&self) -> u64 {
        self.version.size
    }

    fn read_within(&self, range: Range<u64>) -> Result<Bytes> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let read = self.file.read_exact_at(&mut bytes, range.start);
        // Checked after the read, so that bytes of another version never reach the cache.
        let is_same =
            self.file.metadata().map(|now| Version::of(&now).matches_but_for_a_rename(self.version));
        match (is_same, read) {
            (Ok(false), _) => Err(changed(&self.name)),
            (Err(cause), _) | (_, Err(cause)) => Err(Error::io(format_args!("read {}", self.name), cause)),
            (Ok(true), Ok(())) => {
                self.bytes_read.fetch_add(bytes.len() as u64, Ordering::Relaxed);
                Ok(bytes.into())
            }
        }
    }
}
