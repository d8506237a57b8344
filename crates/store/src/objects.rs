//! Directories over a store of keys.
//!
//! A directory exists while a key lies below it. As Hadoop does, we keep an empty one with a *marker*:
//! an empty object whose key ends in a slash. The client drops that slash when it lists, so an empty
//! object in a flat listing may be either a marker or a file.

use std::collections::BTreeSet;
use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::path::{Path as Key, PathPart};
use object_store::{Error, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutPayload};
use tokio::sync::Semaphore;

use crate::backend::{Backend, Content, OVERLAP, Outcome, PIECE_BYTES, overlapped, pieces};
use crate::{Entry, Kind, Location};

/// S3 copies no larger object with one request, and one near its limit of 5 GiB would time out.
const MOST_COPY_BYTES: u64 = 1 << 30;
const MOST_PARTS: u64 = 10_000;
/// Bounds the memory of uploads, however many files a write has.
const PIECES_IN_MEMORY: usize = 16;

pub(crate) struct Objects {
    store: Box<dyn ObjectStore>,
    /// Azure's names cannot end in a slash.
    has_markers: bool,
    /// Bounds the connections of all queries together.
    requests: Semaphore,
    upload_pieces: Semaphore,
}

impl Objects {
    pub fn new(store: Box<dyn ObjectStore>, kind: Kind) -> Self {
        let (requests, upload_pieces) = (Semaphore::new(4 * OVERLAP), Semaphore::new(PIECES_IN_MEMORY));
        Self { store, has_markers: kind != Kind::Azure, requests, upload_pieces }
    }

    async fn file(&self, location: &Location) -> Outcome<Option<Entry>> {
        if location.parent().is_none() {
            return Ok(None);
        }
        let _request = self.requests.acquire().await?;
        Ok(unless_missing(self.store.head(&key_of(location)?).await)?.map(|meta| entry_of(location, meta)))
    }

    /// Markers too, the directory's own among them.
    async fn all_below(&self, directory: &Location) -> Outcome<Vec<Entry>> {
        let _request = self.requests.acquire().await?;
        let listed = self.store.list(Some(&key_of(directory)?));
        Ok(listed.map_ok(|meta| entry_of(directory, meta)).try_collect().await?)
    }

    async fn upload<F>(&self, file: &Location, size: u64, read: impl Fn(Range<u64>) -> F) -> Outcome<()>
    where
        F: Future<Output = Outcome<Bytes>> + Send,
    {
        let key = key_of(file)?;
        if size <= PIECE_BYTES {
            let _room = self.upload_pieces.acquire_many((size > PIECE_BYTES / 8).into()).await?;
            self.store.put(&key, read(0..size).await?.into()).await?;
            return Ok(());
        }
        let mut upload = self.store.put_multipart(&key).await?;
        let sent = async {
            let pieces: Vec<_> = pieces(0..size, PIECE_BYTES.max(size.div_ceil(MOST_PARTS))).collect();
            for wave in pieces.chunks(PIECES_IN_MEMORY / 4) {
                let _room = self.upload_pieces.acquire_many(wave.len() as u32).await?;
                let parts = overlapped(wave.iter().cloned().map(&read).collect()).await?;
                overlapped(parts.into_iter().map(|part| upload.put_part(part.into())).collect()).await?;
            }
            Outcome::Ok(upload.complete().await?)
        };
        if let Err(failure) = sent.await {
            upload.abort().await.ok();
            return Err(failure);
        }
        Ok(())
    }

    async fn copy(&self, file: &Entry, to: &Location) -> Outcome<()> {
        if file.size > MOST_COPY_BYTES {
            let read = |range| async {
                self.read(file, range).await?.ok_or_else(|| "it was changed meanwhile".into())
            };
            return self.upload(to, file.size, read).await;
        }
        let _request = self.requests.acquire().await?;
        Ok(self.store.copy(&key_of(&file.location)?, &key_of(to)?).await?)
    }

    /// Copies one entry of a flat listing of `from`.
    async fn copy_listed(&self, entry: &Entry, from: &Location, to: &Location) -> Outcome<()> {
        let to = to.join(entry.location.relative_to(from).ok_or("the store listed a key elsewhere")?);
        if entry.size == 0 && self.file(&entry.location).await?.is_none() {
            return self.create_directory(&to).await;
        }
        self.copy(entry, &to).await
    }

    async fn delete(&self, keys: Vec<Key>) -> Outcome<()> {
        let _request = self.requests.acquire().await?;
        let mut deleted = self.store.delete_stream(futures::stream::iter(keys).map(Ok).boxed());
        while let Some(result) = deleted.next().await {
            unless_missing(result)?;
        }
        Ok(())
    }

    /// `entries` are a flat listing of `directory`.
    async fn delete_tree(&self, directory: &Location, entries: &[Entry]) -> Outcome<()> {
        let mut keys = Vec::new();
        for entry in entries {
            keys.push(key_of(&entry.location)?);
            if entry.size == 0 && self.has_markers {
                keys.push(marker_of(&entry.location)?);
            }
        }
        self.delete(keys).await?;
        // Some servers keep real directories, which outlive their last file.
        let parents = entries.iter().flat_map(|entry| entry.location.ancestors().skip(1));
        let parents: BTreeSet<_> = parents.filter(|parent| parent.starts_with(directory)).collect();
        let key = if self.has_markers { marker_of } else { key_of };
        let keys = parents.iter().rev().chain([directory]).map(key).collect::<Outcome<_>>()?;
        self.delete(keys).await.ok();
        Ok(())
    }
}

#[async_trait]
impl Backend for Objects {
    async fn entry(&self, location: &Location) -> Outcome<Option<Entry>> {
        let file = self.file(location).await?;
        if file.as_ref().is_some_and(|file| file.size > 0) {
            return Ok(file);
        }
        let _request = self.requests.acquire().await?;
        let first = self.store.list(Some(&key_of(location)?)).try_next().await?;
        Ok(if first.is_some() || location.parent().is_none() {
            Some(Entry::directory(location.clone()))
        } else {
            file
        })
    }

    async fn file_entry(&self, file: &Location) -> Outcome<Option<Entry>> {
        self.file(file).await
    }

    async fn list(&self, directory: &Location) -> Outcome<Vec<Entry>> {
        let _request = self.requests.acquire().await?;
        let listed = self.store.list_with_delimiter(Some(&key_of(directory)?)).await?;
        let directories: BTreeSet<_> =
            listed.common_prefixes.iter().map(|key| directory.root().join(key.as_ref())).collect();
        let files = listed.objects.into_iter().map(|meta| entry_of(directory, meta));
        let mut entries: Vec<_> =
            files.filter(|it| it.size > 0 || !directories.contains(&it.location)).collect();
        entries.extend(directories.into_iter().map(Entry::directory));
        entries.retain(|entry| entry.location != *directory);
        Ok(entries)
    }

    async fn walk(&self, directory: &Location, enters_hidden: bool) -> Outcome<Vec<Entry>> {
        let mut files = self.all_below(directory).await?;
        files.sort_by(|a, b| a.location.cmp(&b.location));
        let holds_next =
            |pair: &[Entry]| pair[0].size == 0 && pair[1].location.starts_with(&pair[0].location);
        let mut markers = files.windows(2).map(holds_next).collect::<Vec<_>>().into_iter();
        files.retain(|file| {
            markers.next() != Some(true)
                && file.location != *directory
                && (enters_hidden || file.location.is_visible_in(directory))
        });
        Ok(files)
    }

    async fn read(&self, file: &Entry, range: Range<u64>) -> Outcome<Option<Bytes>> {
        let _request = self.requests.acquire().await?;
        let options =
            GetOptions { range: Some(range.into()), if_match: file.tag.clone(), ..GetOptions::default() };
        let result = match self.store.get_opts(&key_of(&file.location)?, options).await {
            Err(Error::NotFound { .. } | Error::Precondition { .. }) => return Ok(None),
            result => result?,
        };
        // Some servers pass over the condition.
        if !file.is_held_by(&entry_of(&file.location, result.meta.clone())) {
            return Ok(None);
        }
        Ok(Some(result.bytes().await?))
    }

    async fn write(&self, file: &Location, content: Content<'_>) -> Outcome<()> {
        self.upload(file, content.size()?, |range| async move { content.read(range) }).await
    }

    async fn write_new(&self, file: &Location, bytes: &Bytes) -> Outcome<bool> {
        let _request = self.requests.acquire().await?;
        let mode = object_store::PutMode::Create;
        match self.store.put_opts(&key_of(file)?, bytes.clone().into(), mode.into()).await {
            Err(Error::AlreadyExists { .. } | Error::Precondition { .. }) => Ok(false),
            result => Ok(result.map(|_| true)?),
        }
    }

    async fn create_directory(&self, directory: &Location) -> Outcome<()> {
        if self.has_markers && directory.parent().is_some() {
            let _request = self.requests.acquire().await?;
            self.store.put(&marker_of(directory)?, PutPayload::new()).await?;
        }
        Ok(())
    }

    async fn remove(&self, location: &Location) -> Outcome<()> {
        if location.parent().is_none() {
            return Err("it is the root of its store".into());
        }
        if let Some(file) = self.file(location).await?.filter(|file| file.size > 0) {
            return self.delete(vec![key_of(&file.location)?]).await;
        }
        self.delete_tree(location, &self.all_below(location).await?).await?;
        self.delete(vec![key_of(location)?]).await
    }

    async fn remove_file(&self, file: &Location) -> Outcome<()> {
        self.delete(vec![key_of(file)?]).await
    }

    /// A marker can go whatever lies below it. Azure refuses to delete a real directory that is in use.
    async fn remove_empty_directory(&self, directory: &Location) -> Outcome<()> {
        if self.has_markers {
            return self.delete(vec![marker_of(directory)?]).await;
        }
        if self.file(directory).await?.is_some_and(|file| file.size == 0) {
            self.delete(vec![key_of(directory)?]).await.ok();
        }
        Ok(())
    }

    /// Nothing is deleted until all is copied.
    async fn rename(&self, from: &Location, to: &Location) -> Outcome<()> {
        let file = self.file(from).await?;
        if file.as_ref().is_none_or(|file| file.size == 0) {
            let entries = self.all_below(from).await?;
            if !entries.is_empty() {
                overlapped(entries.iter().map(|entry| self.copy_listed(entry, from, to)).collect()).await?;
                return self.delete_tree(from, &entries).await;
            }
        }
        let Some(file) = file else { return Ok(()) };
        self.copy(&file, to).await?;
        self.delete(vec![key_of(from)?]).await
    }
}

fn key_of(location: &Location) -> Outcome<Key> {
    Ok(Key::parse(location.path().to_string_lossy())?)
}

/// An empty last name is the one way to give the client a key that ends in a slash.
pub(crate) fn marker_of(directory: &Location) -> Outcome<Key> {
    Ok(key_of(directory)?.join(PathPart::default()))
}

/// `near` is any location on the store. Listings and single requests quote tags differently, and round
/// times differently.
fn entry_of(near: &Location, meta: ObjectMeta) -> Entry {
    Entry {
        location: near.root().join(meta.location.as_ref()),
        is_directory: false,
        size: meta.size,
        modified_millis: meta.last_modified.timestamp() * 1000,
        tag: meta.e_tag.map(|tag| format!("\"{}\"", tag.trim_matches('"'))),
        is_prefix: false,
    }
}

fn unless_missing<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::NotFound { .. }) => Ok(None),
        result => result.map(Some),
    }
}
