//! The local file system. Its calls block, and never touch the runtime.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use bytes::Bytes;
use rustix::fs::XattrFlags;

use crate::backend::{Backend, Content, Outcome};
use crate::{Entry, Location, temporary_name};

/// Above this many paths, one sync of their file system is quicker than a sync of each.
const MOST_SINGLE_SYNCS: usize = 16;
const MOST_ATTRIBUTE_BYTES: usize = 64 << 10;

pub(crate) struct Local;

#[async_trait]
impl Backend for Local {
    async fn entry(&self, location: &Location) -> Outcome<Option<Entry>> {
        Ok(unless_missing(location.path().metadata())?.map(|metadata| entry_of(location.clone(), &metadata)))
    }

    /// Follows links, and passes over pipes, sockets and devices.
    async fn list(&self, directory: &Location) -> Outcome<Vec<Entry>> {
        let mut entries = Vec::new();
        for entry in unless_missing(directory.path().read_dir())?.into_iter().flatten() {
            let path = entry?.path();
            if let Some(metadata) = unless_missing(path.metadata())?.filter(|it| it.is_dir() || it.is_file())
            {
                entries.push(entry_of(Location::local(path), &metadata));
            }
        }
        Ok(entries)
    }

    async fn read(&self, file: &Entry, range: Range<u64>) -> Outcome<Option<Bytes>> {
        let Some(open) = unless_missing(File::open(file.location.path()))? else { return Ok(None) };
        let bytes = read_range(&open, range);
        let is_same = file.is_held_by(&entry_of(file.location.clone(), &open.metadata()?));
        Ok(is_same.then_some(bytes).transpose()?)
    }

    async fn write(&self, file: &Location, content: Content<'_>) -> Outcome<()> {
        Ok(sync_all(&place(content, file.path())?)?)
    }

    /// A link, unlike a rename, fails if its name is taken.
    async fn write_new(&self, file: &Location, bytes: &Bytes) -> Outcome<bool> {
        let temporary = parent_of(file.path()).join(temporary_name());
        let changed = place(Content::Bytes(bytes), &temporary)?;
        let linked = fs::hard_link(&temporary, file.path());
        fs::remove_file(&temporary).ok();
        match linked {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            linked => Ok(linked.and_then(|()| sync_all(&changed)).map(|()| true)?),
        }
    }

    async fn create_directory(&self, directory: &Location) -> Outcome<()> {
        Ok(sync_all(&create_directories(directory.path())?)?)
    }

    async fn remove(&self, location: &Location) -> Outcome<()> {
        let path = location.path();
        if let Some(metadata) = unless_missing(path.symlink_metadata())? {
            unless_missing(if metadata.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) })?;
        }
        Ok(())
    }

    async fn create_private_directory(&self, directory: &Location) -> Outcome<()> {
        Ok(DirBuilder::new().recursive(true).mode(0o700).create(directory.path())?)
    }

    async fn remove_empty_directory(&self, directory: &Location) -> Outcome<()> {
        fs::remove_dir(directory.path()).ok();
        Ok(())
    }

    async fn rename(&self, from: &Location, to: &Location) -> Outcome<()> {
        let (from, to) = (from.path(), to.path());
        if unless_missing(from.symlink_metadata())?.is_none() {
            return Ok(());
        }
        if to.symlink_metadata().is_ok() {
            return Err("the target exists".into());
        }
        let mut changed = create_directories(parent_of(to))?;
        fs::rename(from, to)?;
        changed.extend([from, to].map(|path| parent_of(path).to_path_buf()));
        Ok(sync_all(&changed)?)
    }
}

/// Renames each file into place, or copies it there from another mount.
pub(crate) fn move_files(files: &[(&Path, &Path)]) -> io::Result<()> {
    sync_all(&files.iter().map(|(from, _)| from.to_path_buf()).collect::<Vec<_>>())?;
    let mut changed = BTreeSet::new();
    for (from, to) in files {
        changed.extend(create_directories(parent_of(to))?);
        changed.insert(parent_of(to).to_path_buf());
        inherit_access(from, parent_of(to))?;
        match fs::rename(from, to) {
            Err(error) if error.kind() == ErrorKind::CrossesDevices => drop(place(Content::File(from), to)?),
            renamed => renamed?,
        }
    }
    sync_all(&Vec::from_iter(changed))
}

/// Writes under a hidden name, syncs and renames. Returns the directories whose entries changed.
fn place(content: Content, path: &Path) -> io::Result<Vec<PathBuf>> {
    let directory = parent_of(path);
    let mut changed = create_directories(directory)?;
    let temporary = directory.join(temporary_name());
    let write = || {
        match content {
            Content::Bytes(bytes) => fs::write(&temporary, bytes)?,
            Content::File(from) => drop(io::copy(&mut File::open(from)?, &mut File::create(&temporary)?)?),
        }
        inherit_access(&temporary, directory)?;
        File::open(&temporary)?.sync_all()?;
        fs::rename(&temporary, path)
    };
    write().inspect_err(|_| drop(fs::remove_file(&temporary)))?;
    changed.push(directory.to_path_buf());
    Ok(changed)
}

/// Each new directory takes its parent's group. Returns the directories whose entries changed.
pub fn create_directories(path: &Path) -> io::Result<Vec<PathBuf>> {
    let missing: Vec<_> = path.ancestors().take_while(|ancestor| !ancestor.is_dir()).collect();
    fs::create_dir_all(path)?;
    missing.iter().rev().try_for_each(|directory| inherit_group(directory, parent_of(directory)))?;
    Ok(missing.into_iter().map(|directory| parent_of(directory).to_path_buf()).collect())
}

/// Gives a file that was made elsewhere the group of `directory`, and the ACL of a file made there.
pub fn inherit_access(file: &Path, directory: &Path) -> io::Result<()> {
    inherit_group(file, directory)?;
    let mut acl = vec![0; MOST_ATTRIBUTE_BYTES];
    let Ok(length) = rustix::fs::getxattr(directory, "system.posix_acl_default", &mut acl[..]) else {
        // The directory that the file was made in may have had one.
        rustix::fs::removexattr(file, "system.posix_acl_access").ok();
        return Ok(());
    };
    rustix::fs::setxattr(file, "system.posix_acl_access", &acl[..length], XattrFlags::empty())?;
    fs::set_permissions(file, Permissions::from_mode(file.metadata()?.mode() & 0o666))
}

/// A process can give away only a group that it is in, and then the path keeps the one that it has.
fn inherit_group(path: &Path, directory: &Path) -> io::Result<()> {
    let group = directory.metadata()?.gid();
    if path.metadata()?.gid() != group {
        std::os::unix::fs::chown(path, None, Some(group)).ok();
    }
    Ok(())
}

/// Makes the contents of files, and the entries of directories, survive a power cut.
pub fn sync_all(paths: &[PathBuf]) -> io::Result<()> {
    let mut devices = BTreeSet::new();
    for path in paths {
        let Some(metadata) = unless_missing(path.metadata())? else { continue };
        if paths.len() <= MOST_SINGLE_SYNCS {
            unless_missing(File::open(path).and_then(|file| file.sync_all()))?;
        } else if devices.insert(metadata.dev()) {
            rustix::fs::syncfs(File::open(path)?)?;
        }
    }
    Ok(())
}

/// Resolves the links in as much of a path as exists.
pub(crate) fn real_path(path: &Path) -> PathBuf {
    let real = |ancestor: &Path| Some(ancestor.canonicalize().ok()?.join(path.strip_prefix(ancestor).ok()?));
    path.ancestors().find_map(real).unwrap_or_else(|| path.to_path_buf())
}

pub(crate) fn read_range(file: &File, range: Range<u64>) -> io::Result<Bytes> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    file.read_exact_at(&mut bytes, range.start)?;
    Ok(bytes.into())
}

fn entry_of(location: Location, metadata: &Metadata) -> Entry {
    Entry {
        location,
        is_directory: metadata.is_dir(),
        size: if metadata.is_dir() { 0 } else { metadata.len() },
        modified_millis: metadata.mtime() * 1000 + metadata.mtime_nsec() / 1_000_000,
        tag: Some(format!("{}-{}-{}", metadata.ino(), metadata.ctime(), metadata.ctime_nsec())),
        is_prefix: false,
    }
}

fn parent_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
