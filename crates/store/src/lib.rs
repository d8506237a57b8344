//! Files wherever Hive keeps them: on local disk, HDFS, S3, Azure and Google Cloud Storage.
//!
//! Every call blocks, has a timeout, and is tried again if the network fails. The calls that take many
//! locations overlap their requests. This crate knows no tables.
//!
//! # Invariants
//!
//! - An error names the location, and never holds a secret.
//! - A read gives the bytes of the version that was listed, or says that it is gone.
//! - No thread is started and no connection made until a remote location is used.

mod backend;
mod cancel;
mod clouds;
mod config;
mod hdfs;
pub mod local;
mod location;
mod naming;
mod objects;
mod ranges;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use backend::{Backend, Content, Failure, Outcome, overlapped};
use bytes::Bytes;
pub use cancel::cancellable;
use config::Config;
pub use config::{is_secret_setting, is_secret_variable, is_store_setting};
use futures::future::BoxFuture;
use llap_core::{Code, Error, Result};
pub use location::{Kind, Location, is_hidden};
use parking_lot::Mutex;
pub use ranges::GAP_BYTES;
use tokio::runtime::Runtime;

/// All the stores of a process. The default one has no settings.
#[derive(Default)]
pub struct Stores {
    config: Arc<Config>,
    /// By their roots.
    remotes: Mutex<HashMap<Location, Arc<dyn Backend>>>,
}

/// A file in one version, or a directory.
#[derive(Clone, Debug, Eq, serde::Serialize, serde::Deserialize)]
pub struct Entry {
    pub location: Location,
    pub is_directory: bool,
    pub size: u64,
    pub modified_millis: i64,
    /// What the store changes with the file's bytes, if it has such a thing.
    pub tag: Option<String>,
    /// It stands for the first bytes of a file that only grows, so any later version has them too.
    pub is_prefix: bool,
}

/// The settings hold secrets.
impl std::fmt::Debug for Stores {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Stores").finish_non_exhaustive()
    }
}

impl Entry {
    fn directory(location: Location) -> Self {
        Self { location, is_directory: true, size: 0, modified_millis: 0, tag: None, is_prefix: false }
    }

    /// The first bytes of a file that is being appended to.
    #[must_use]
    pub fn prefix(self, size: u64) -> Self {
        Self { size, is_prefix: true, modified_millis: 0, tag: None, ..self }
    }

    /// Whether a file as it is now still has this entry's bytes.
    fn is_held_by(&self, now: &Self) -> bool {
        self.is_prefix || self == now
    }
}

/// Equal entries are the same version of the same file.
impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        (&self.location, self.is_directory, self.size) == (&other.location, other.is_directory, other.size)
            && self.tag == other.tag
            && (self.tag.is_some() || self.modified_millis == other.modified_millis)
    }
}

impl Stores {
    /// From Hadoop's settings, among any others. A later value wins.
    pub fn new(settings: impl IntoIterator<Item = (String, String)>) -> Result<Self> {
        Ok(Self { config: Arc::new(Config::new(settings)?), remotes: Mutex::default() })
    }

    pub fn entry(&self, location: &Location) -> Result<Option<Entry>> {
        Ok(self.entries(std::slice::from_ref(location))?.remove(0))
    }

    pub fn entries(&self, locations: &[Location]) -> Result<Vec<Option<Entry>>> {
        self.each("inspect", locations, |it| it, |store, location| store.entry(location))
    }

    /// Quicker, for what can only be files.
    pub fn files(&self, locations: &[Location]) -> Result<Vec<Option<Entry>>> {
        self.each("inspect", locations, |it| it, |store, location| store.file_entry(location))
    }

    /// One level, sorted, with hidden names too. Empty if the directory is missing.
    pub fn list(&self, directory: &Location) -> Result<Vec<Entry>> {
        Ok(self.list_all(std::slice::from_ref(directory))?.remove(0))
    }

    pub fn list_all(&self, directories: &[Location]) -> Result<Vec<Vec<Entry>>> {
        self.list_each(directories, |store, directory| store.list(directory))
    }

    /// All the files below a directory, sorted. On an object store, an empty directory may look like an
    /// empty file.
    pub fn walk(&self, directory: &Location) -> Result<Vec<Entry>> {
        Ok(self.walk_all(std::slice::from_ref(directory))?.remove(0))
    }

    pub fn walk_all(&self, directories: &[Location]) -> Result<Vec<Vec<Entry>>> {
        self.list_each(directories, |store, directory| store.walk(directory, true))
    }

    /// The same for each directory, less what is hidden or lies in a hidden directory.
    pub fn walk_visible(&self, directories: &[Location]) -> Result<Vec<Vec<Entry>>> {
        self.list_each(directories, |store, directory| store.walk(directory, false))
    }

    /// A whole file, as it is now.
    pub fn read(&self, location: &Location) -> Result<Bytes> {
        let file = self.entry(location)?.filter(|entry| !entry.is_directory);
        let file = file.ok_or_else(|| Error::io(format_args!("read {location}"), "there is no such file"))?;
        self.read_files(&[&file])?.remove(0).ok_or_else(|| changed(location))
    }

    /// Each file whole, or None if that version of it is gone.
    pub fn read_files(&self, files: &[&Entry]) -> Result<Vec<Option<Bytes>>> {
        self.each(
            "read",
            files,
            |file| &file.location,
            |store, file| {
                Box::pin(async move {
                    let read = read_ranges(store, file, std::slice::from_ref(&(0..file.size))).await?;
                    Ok(read.and_then(|mut ranges| ranges.pop()))
                })
            },
        )
    }

    /// The bytes of each range, or None if that version of the file is gone.
    pub fn read_ranges(&self, file: &Entry, ranges: &[Range<u64>]) -> Result<Option<Vec<Bytes>>> {
        let wanted = [(file, ranges)];
        let read = self.each(
            "read",
            &wanted,
            |it| &it.0.location,
            |store, it| Box::pin(read_ranges(store, it.0, it.1)),
        );
        Ok(read?.remove(0))
    }

    /// Copies one version of a file to a new local file, a few pieces at a time.
    pub fn download(&self, file: &Entry, to: &Path) -> Result<()> {
        let failed = |cause| Error::io(format_args!("write {}", to.display()), cause);
        let mut target = std::fs::File::create(to).map_err(failed)?;
        for range in backend::pieces(0..file.size, 4 * backend::PIECE_BYTES) {
            let bytes = self.read_ranges(file, &[range])?.ok_or_else(|| changed(&file.location))?;
            std::io::Write::write_all(&mut target, &bytes[0]).map_err(failed)?;
        }
        Ok(())
    }

    /// Durable, and whole or not at all. Makes the parents, and replaces any file of that name.
    pub fn write(&self, location: &Location, bytes: Bytes) -> Result<()> {
        let file = [(location, bytes)];
        self.each("write", &file, |it| it.0, |store, it| store.write(it.0, Content::Bytes(&it.1))).map(drop)
    }

    /// As [`Stores::write`], unless the name is taken: of writers that race, exactly one makes the file.
    /// If a reply is lost that one may get `false` too, so the bytes should tell who wrote them.
    pub fn write_new(&self, location: &Location, bytes: Bytes) -> Result<bool> {
        let file = [(location, bytes)];
        Ok(self.each("write", &file, |it| it.0, |store, it| store.write_new(it.0, &it.1))?[0])
    }

    /// Puts staged local files in place as [`Stores::write`] would. Each is moved if it can be, and
    /// otherwise stays for the caller to remove.
    pub fn put_files(&self, files: &[(PathBuf, Location)]) -> Result<()> {
        let local: Vec<_> = files.iter().filter_map(|(from, to)| Some((&**from, to.as_local()?))).collect();
        local::move_files(&local)
            .map_err(|cause| Error::io(format_args!("write {}", local[0].1.display()), cause))?;
        let remote: Vec<_> = files.iter().filter(|(_, to)| to.is_remote()).collect();
        self.each("write", &remote, |it| &it.1, |store, it| store.write(&it.1, Content::File(&it.0)))
            .map(drop)
    }

    /// Makes the parents too.
    pub fn create_directory(&self, directory: &Location) -> Result<()> {
        self.create_directories(std::slice::from_ref(directory))
    }

    pub fn create_directories(&self, directories: &[Location]) -> Result<()> {
        self.each("create directory", directories, |it| it, |store, it| store.create_directory(it)).map(drop)
    }

    /// Removes a file or a tree, if it is there.
    pub fn remove(&self, location: &Location) -> Result<()> {
        self.remove_all(std::slice::from_ref(location))
    }

    pub fn remove_all(&self, locations: &[Location]) -> Result<()> {
        self.each("remove", locations, |it| it, |store, location| store.remove(location)).map(drop)
    }

    /// Quicker, for what are known to be files.
    pub fn remove_files(&self, files: &[Location]) -> Result<()> {
        self.each("remove", files, |it| it, |store, file| store.remove_file(file)).map(drop)
    }

    /// Leaves those that hold anything.
    pub fn remove_empty_directories(&self, directories: &[Location]) -> Result<()> {
        self.each("remove", directories, |it| it, |store, it| store.remove_empty_directory(it)).map(drop)
    }

    /// Moves a file or a tree, if it is there, to an unused name on the same store, and makes the parents.
    /// On an object store this is not atomic, and a second call finishes one that failed.
    pub fn rename(&self, from: &Location, to: &Location) -> Result<()> {
        self.rename_all(&[(from.clone(), to.clone())])
    }

    pub fn rename_all(&self, moves: &[(Location, Location)]) -> Result<()> {
        if let Some((from, to)) =
            moves.iter().find(|(from, to)| !self.is_same_store(from, to) || to.starts_with(from))
        {
            return Err(Error::unsupported(format!("Moving {from} to {to}")));
        }
        self.each("move", moves, |it| &it.0, |store, (from, to)| store.rename(from, to)).map(drop)
    }

    fn list_each(
        &self,
        directories: &[Location],
        list: impl for<'a> Fn(&'a dyn Backend, &'a Location) -> BoxFuture<'a, Outcome<Vec<Entry>>>,
    ) -> Result<Vec<Vec<Entry>>> {
        let cancellation = cancel::current();
        let listed = self.each(
            "list",
            directories,
            |it| it,
            |store, directory| match cancellation.clone().filter(|_| directory.is_remote()) {
                Some(cancellation) => {
                    Box::pin(cancel::unless_cancelled(list(store, directory), cancellation))
                }
                None => list(store, directory),
            },
        );
        listed.map(sorted).map_err(|error| cancellation.and_then(|it| it.check().err()).unwrap_or(error))
    }

    /// Overlaps one call for each item, on the store of its location.
    fn each<I, T>(
        &self,
        verb: &str,
        items: &[I],
        location: impl Fn(&I) -> &Location,
        call: impl for<'a> Fn(&'a dyn Backend, &'a I) -> BoxFuture<'a, Outcome<T>>,
    ) -> Result<Vec<T>> {
        let failed = |item: &I, cause: Failure| {
            let cause = self.config.redact(&describe(&*cause));
            let error = Error::io(format_args!("{verb} {}", location(item)), &cause);
            match location(item).kind() == Kind::S3 && cause.contains("region") {
                true => error.with_hint("Set fs.s3a.endpoint.region to the bucket's region".to_owned()),
                false => error,
            }
        };
        let run = async |item| {
            let store = self.backend(location(item)).map_err(|cause| failed(item, cause))?;
            call(&*store, item).await.map_err(|cause| failed(item, cause))
        };
        let all = overlapped(items.iter().map(|item| run(item)).collect());
        if items.iter().any(|item| location(item).is_remote()) {
            let runtime =
                runtime().map_err(|cause| Error::io("start the threads for remote stores", cause))?;
            llap_core::waiting(|| runtime.block_on(all))
        } else {
            futures::executor::block_on(all)
        }
    }

    fn backend(&self, location: &Location) -> Outcome<Arc<dyn Backend>> {
        let (root, kind, config) = (location.root(), location.kind(), &self.config);
        let mut remotes = self.remotes.lock();
        if let Some(backend) = remotes.get(&root) {
            return Ok(backend.clone());
        }
        let authority = location.scheme_and_authority().1;
        let backend: Arc<dyn Backend> = match kind {
            Kind::Local => return Ok(Arc::new(local::Local)),
            Kind::Hdfs => Arc::new(hdfs::Hdfs::new(&root, config.clone())?),
            Kind::S3 => Arc::new(objects::Objects::new(clouds::s3(authority, config)?, kind)),
            Kind::Azure => Arc::new(objects::Objects::new(clouds::azure(authority, config)?, kind)),
            Kind::Google => Arc::new(objects::Objects::new(clouds::google(authority, config)?, kind)),
        };
        remotes.insert(root, backend.clone());
        Ok(backend)
    }
}

/// The error for a read that finds another version of a file than the one that was listed.
pub fn changed(name: impl std::fmt::Display) -> Error {
    Error::new(Code::Io, format!("File {name} was changed or removed while the query ran"))
        .with_hint("Run the query again".to_string())
}

async fn read_ranges(
    store: &dyn Backend,
    file: &Entry,
    wanted: &[Range<u64>],
) -> Outcome<Option<Vec<Bytes>>> {
    if wanted.iter().any(|range| range.end > file.size) {
        return Err("a range lies past its end".into());
    }
    let requests = ranges::requests(wanted);
    let replies = overlapped(requests.iter().map(|range| store.read(file, range.clone())).collect()).await?;
    let Some(replies) = replies.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };
    if requests.iter().zip(&replies).any(|(range, reply)| reply.len() as u64 != range.end - range.start) {
        return Err("the store sent another number of bytes than were asked for".into());
    }
    Ok(Some(wanted.iter().map(|range| ranges::cut(range, &requests, &replies)).collect()))
}

fn sorted(mut listings: Vec<Vec<Entry>>) -> Vec<Vec<Entry>> {
    listings.iter_mut().for_each(|entries| entries.sort_by(|a, b| a.location.cmp(&b.location)));
    listings
}

/// With its first cause, which HTTP clients leave out, and without a Java server's stack trace.
fn describe(failure: &(dyn std::error::Error + 'static)) -> String {
    let text = failure.to_string();
    let text = text.split("\n\tat ").next().unwrap_or_default();
    let cause =
        std::iter::successors(failure.source(), |cause| cause.source()).last().map(ToString::to_string);
    cause
        .filter(|cause| !text.contains(cause))
        .map_or_else(|| text.to_string(), |cause| format!("{text}: {cause}"))
}

/// A hidden name for a file that is not yet whole.
fn temporary_name() -> String {
    format!(".llap-{}.tmp", uuid::Uuid::new_v4().simple())
}

/// Its threads only move bytes between sockets and the threads that wait for them.
fn runtime() -> std::io::Result<&'static Runtime> {
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();
    if let Some(runtime) = RUNTIME.get() {
        return Ok(runtime);
    }
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.thread_name("llap-store").on_thread_start(llap_kerberos::use_lent_tickets);
    let runtime = builder.enable_all().build()?;
    Ok(RUNTIME.get_or_init(|| runtime))
}
