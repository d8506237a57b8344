//! What each kind of store provides. Every call may be repeated after a failure or a lost reply.

use std::ops::Range;
use std::path::Path;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};

use crate::{Entry, Location};

/// How many requests one call keeps in flight.
pub(crate) const OVERLAP: usize = 64;
/// The most that one request carries, so that a timeout suits any file.
pub(crate) const PIECE_BYTES: u64 = 8 << 20;

/// A cause as its library tells it, which may hold secrets.
pub(crate) type Failure = Box<dyn std::error::Error + Send + Sync>;
pub(crate) type Outcome<T> = Result<T, Failure>;

#[async_trait]
pub(crate) trait Backend: Send + Sync {
    async fn entry(&self, location: &Location) -> Outcome<Option<Entry>>;

    async fn file_entry(&self, file: &Location) -> Outcome<Option<Entry>> {
        self.entry(file).await
    }

    /// Empty if the directory is missing.
    async fn list(&self, directory: &Location) -> Outcome<Vec<Entry>>;

    async fn walk(&self, directory: &Location, enters_hidden: bool) -> Outcome<Vec<Entry>> {
        let (mut files, mut level) = (Vec::new(), vec![directory.clone()]);
        while !level.is_empty() {
            let listed = overlapped(level.iter().map(|directory| self.list(directory)).collect()).await?;
            let listed = listed.into_iter().flatten().filter(|it| enters_hidden || !it.location.is_hidden());
            let (directories, found): (Vec<_>, Vec<_>) = listed.partition(|entry| entry.is_directory);
            level = directories.into_iter().map(|entry| entry.location).collect();
            files.extend(found);
        }
        Ok(files)
    }

    /// None if that version of the file is no longer there.
    async fn read(&self, file: &Entry, range: Range<u64>) -> Outcome<Option<Bytes>>;

    /// The file appears whole or not at all.
    async fn write(&self, file: &Location, content: Content<'_>) -> Outcome<()>;

    /// The same, but false if the file exists, which then stays as it is.
    async fn write_new(&self, file: &Location, bytes: &Bytes) -> Outcome<bool>;

    async fn create_directory(&self, directory: &Location) -> Outcome<()>;

    /// One that only its owner can enter, on a store that has such a thing.
    async fn create_private_directory(&self, _directory: &Location) -> Outcome<()> {
        Ok(())
    }

    async fn remove(&self, location: &Location) -> Outcome<()>;

    async fn remove_file(&self, file: &Location) -> Outcome<()> {
        self.remove(file).await
    }

    /// Leaves one that holds anything.
    async fn remove_empty_directory(&self, directory: &Location) -> Outcome<()>;

    /// Does nothing if `from` is missing.
    async fn rename(&self, from: &Location, to: &Location) -> Outcome<()>;
}

#[derive(Clone, Copy)]
pub(crate) enum Content<'a> {
    Bytes(&'a Bytes),
    File(&'a Path),
}

impl Content<'_> {
    pub fn size(self) -> Outcome<u64> {
        match self {
            Self::Bytes(bytes) => Ok(bytes.len() as u64),
            Self::File(path) => Ok(path.metadata()?.len()),
        }
    }

    pub fn read(self, range: Range<u64>) -> Outcome<Bytes> {
        match self {
            Self::Bytes(bytes) => Ok(bytes.slice(range.start as usize..range.end as usize)),
            Self::File(path) => Ok(crate::local::read_range(&std::fs::File::open(path)?, range)?),
        }
    }
}

pub(crate) fn pieces(range: Range<u64>, piece_bytes: u64) -> impl Iterator<Item = Range<u64>> {
    range.clone().step_by(piece_bytes as usize).map(move |start| start..range.end.min(start + piece_bytes))
}

/// The results in the order of the calls. A slow call holds up no other, and the first failure ends all.
pub(crate) async fn overlapped<T, E>(calls: Vec<impl Future<Output = Result<T, E>>>) -> Result<Vec<T>, E> {
    let mut numbered = Vec::with_capacity(calls.len());
    for (index, call) in calls.into_iter().enumerate() {
        numbered.push(async move { Ok::<_, E>((index, call.await?)) });
    }
    let mut results: Vec<_> = futures::stream::iter(numbered).buffer_unordered(OVERLAP).try_collect().await?;
    results.sort_unstable_by_key(|(index, _)| *index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}
