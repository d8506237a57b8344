//! HDFS, through its own protocols. The client fails over between the name nodes of a name service.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use hdfs_native::acl::AclEntryScope;
use hdfs_native::client::FileStatus;
use hdfs_native::{Client, ClientBuilder, HdfsError, WriteOptions};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::backend::{Backend, Content, OVERLAP, Outcome, PIECE_BYTES, pieces};
use crate::config::Config;
use crate::{Entry, Location, runtime, temporary_name};

pub(crate) const DEFAULT_PORT: u16 = 8020;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// How many of its latest files a process keeps apart.
const RECENT_FILES: usize = 4096;
/// As an access time, it changes nothing.
const UNCHANGED: u64 = u64::MAX;

pub(crate) struct Hdfs {
    config: Arc<Config>,
    url: String,
    /// The settings of a client, with the name nodes in the order to try them.
    settings: Mutex<Vec<(String, String)>>,
    client: Mutex<Arc<Client>>,
    umask: u32,
    /// Bounds the connections to data nodes.
    reads: Semaphore,
    /// The times and sizes of the files that were written last.
    written: Mutex<BTreeSet<(i64, u64)>>,
}

impl Hdfs {
    pub fn new(root: &Location, config: Arc<Config>) -> Outcome<Self> {
        let (scheme, authority) = root.scheme_and_authority();
        let is_name_service =
            scheme == "viewfs" || config.get(&format!("dfs.ha.namenodes.{authority}")).is_some();
        let url = match config.get(&format!("dfs.namenode.rpc-address.{authority}")) {
            _ if is_name_service || authority.contains(':') => format!("{scheme}://{authority}"),
            Some(address) => format!("hdfs://{address}"),
            None => format!("hdfs://{authority}:{DEFAULT_PORT}"),
        };
        let without_spaces = |(key, value): (&String, &String)| {
            let is_list = key.starts_with("dfs.ha.namenodes.");
            (
                key.clone(),
                if is_list { value.replace(char::is_whitespace, "") } else { value.trim().to_string() },
            )
        };
        let settings: Vec<_> = config.all().map(without_spaces).collect();
        let umask = config.parsed("fs.permissions.umask-mode", |text| u32::from_str_radix(text, 8).ok())?;
        let client = Mutex::new(connect(&url, &settings)?);
        let reads = Semaphore::new(2 * OVERLAP);
        let (settings, umask) = (Mutex::new(settings), umask.unwrap_or(0o022));
        Ok(Self { url, reads, settings, client, umask, config, written: Mutex::default() })
    }

    /// Repeats a call that did not reach an active name node, until the timeout has passed.
    async fn call<T, F>(&self, call: impl Fn(Arc<Client>) -> F) -> Result<T, HdfsError>
    where
        F: Future<Output = Result<T, HdfsError>>,
    {
        let (start, mut pause, mut retries) = (Instant::now(), FIRST_PAUSE, 0);
        loop {
            let client = self.client.lock().clone();
            match self.in_time(&client, call(client.clone())).await {
                Err(error)
                    if is_transient(&error)
                        && retries < self.config.retries
                        && start.elapsed() < self.config.timeout * 3 / 2 => {}
                result => return result,
            }
            tokio::time::sleep(pause).await;
            (pause, retries) = ((pause * 2).min(self.config.timeout / 4), retries + 1);
        }
    }

    /// A client would wait for ever on a name node that has hung, so it gives way to one that begins
    /// with the next.
    async fn in_time<T>(
        &self,
        client: &Arc<Client>,
        call: impl Future<Output = Result<T, HdfsError>>,
    ) -> Result<T, HdfsError> {
        // Any call may need a new connection, and this thread may be the one that makes it.
        llap_kerberos::renew_lent_tickets()?;
        llap_kerberos::use_lent_tickets();
        if let Ok(result) = tokio::time::timeout(self.config.timeout, call).await {
            return result;
        }
        let (mut current, mut settings) = (self.client.lock(), self.settings.lock());
        if Arc::ptr_eq(&current, client) {
            for (_, nodes) in settings.iter_mut().filter(|(key, _)| key.starts_with("dfs.ha.namenodes.")) {
                *nodes =
                    nodes.split_once(',').map_or(nodes.clone(), |(first, rest)| format!("{rest},{first}"));
            }
            *current = connect(&self.url, &settings)?;
        }
        let message = format!("no answer within {} s", self.config.timeout.as_secs());
        Err(std::io::Error::new(std::io::ErrorKind::TimedOut, message).into())
    }

    /// As in Hadoop, a default ACL takes the place of the umask.
    async fn umask_in(&self, directory: &Location) -> Outcome<u32> {
        for ancestor in directory.ancestors() {
            let path = &path_of(&ancestor);
            match unless_missing(self.call(|client| async move { client.get_acl_status(path).await }).await) {
                Ok(None) => {}
                Ok(Some(acl)) if acl.entries.iter().any(|it| matches!(it.scope, AclEntryScope::Default)) => {
                    return Ok(0);
                }
                Err(error) if is_transient(&error) => return Err(error.into()),
                // The name node may have ACLs turned off.
                _ => break,
            }
        }
        Ok(self.umask)
    }

    async fn create(&self, path: &str, permission: u32, content: Content<'_>) -> Outcome<()> {
        let mut options = WriteOptions::default().permission(permission).overwrite(true).create_parent(false);
        options.replication = self.config.parsed("dfs.replication", |text| text.parse().ok())?;
        let options = &options;
        let mut writer = self.call(|client| async move { client.create(path, options).await }).await?;
        let client = self.client.lock().clone();
        for piece in pieces(0..content.size()?, PIECE_BYTES) {
            self.in_time(&client, writer.write(content.read(piece)?)).await?;
        }
        Ok(self.in_time(&client, writer.close()).await?)
    }

    /// The client shows no file's id, so only a size and a time tell apart two files that have had one path.
    /// Those of one write often agree in both, and their partitions can change places.
    async fn give_own_time(&self, file: &Entry) -> Outcome<()> {
        let mut millis = file.modified_millis;
        {
            let mut written = self.written.lock();
            while !written.insert((millis, file.size)) {
                millis += 1;
            }
            if written.len() > RECENT_FILES {
                written.pop_first();
            }
        }
        if millis != file.modified_millis {
            let path = &path_of(&file.location);
            self.call(|client| async move { client.set_times(path, millis as u64, UNCHANGED).await }).await?;
        }
        Ok(())
    }

    async fn rename_over(&self, from: &Location, to: &Location, overwrites: bool) -> Outcome<()> {
        let (old, new) = (&path_of(from), &path_of(to));
        match self.call(|client| async move { client.rename(old, new, overwrites).await }).await {
            Err(error) if is_transient(&error) || self.entry(from).await?.is_some() => Err(error.into()),
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl Backend for Hdfs {
    async fn entry(&self, location: &Location) -> Outcome<Option<Entry>> {
        let path = &path_of(location);
        let status =
            unless_missing(self.call(|client| async move { client.get_file_info(path).await }).await)?;
        Ok(status.map(|status| entry_of(location, status)))
    }

    async fn list(&self, directory: &Location) -> Outcome<Vec<Entry>> {
        let path = &path_of(directory);
        let listed =
            unless_missing(self.call(|client| async move { client.list_status(path, false).await }).await)?;
        Ok(listed.into_iter().flatten().map(|status| entry_of(directory, status)).collect())
    }

    async fn read(&self, file: &Entry, range: Range<u64>) -> Outcome<Option<Bytes>> {
        let _read = self.reads.acquire().await?;
        let (path, start, end) = (&path_of(&file.location), range.start as usize, range.end as usize);
        let read = |client: Arc<Client>| async move {
            // Looked at after its blocks were found, so that they are those of this version.
            let reader = client.read(path).await?;
            let now = entry_of(&file.location, client.get_file_info(path).await?);
            if !file.is_held_by(&now) || reader.file_length() < end {
                return Ok(None);
            }
            reader.read_range(start, end - start).await.map(Some)
        };
        match unless_missing(self.call(read).await) {
            // The blocks of a file that was removed meanwhile are gone too.
            Err(error) if !is_timeout(&error) && self.entry(&file.location).await?.as_ref() != Some(file) => {
                Ok(None)
            }
            result => Ok(result?.flatten()),
        }
    }

    async fn write(&self, file: &Location, content: Content<'_>) -> Outcome<()> {
        let directory = file.parent().ok_or("it is the root directory")?;
        let (umask, path) = (self.umask_in(&directory).await?, &path_of(&directory));
        self.call(|client| async move { client.mkdirs(path, 0o777 & !umask, true).await }).await?;
        let temporary = directory.join(temporary_name());
        self.create(&path_of(&temporary), 0o666 & !umask, content).await?;
        self.rename_over(&temporary, file, true).await?;
        self.give_own_time(&self.entry(file).await?.ok_or("it was removed while it was written")?).await
    }

    async fn write_new(&self, file: &Location, bytes: &Bytes) -> Outcome<bool> {
        let temporary = file.parent().ok_or("it is the root directory")?.join(temporary_name());
        self.write(&temporary, Content::Bytes(bytes)).await?;
        let Err(failure) = self.rename_over(&temporary, file, false).await else { return Ok(true) };
        self.remove(&temporary).await.ok();
        self.entry(file).await?.map(|_| false).ok_or(failure)
    }

    async fn create_directory(&self, directory: &Location) -> Outcome<()> {
        if self.entry(directory).await?.is_some_and(|entry| entry.is_directory) {
            return Ok(());
        }
        let (permission, path) = (0o777 & !self.umask_in(directory).await?, &path_of(directory));
        Ok(self.call(|client| async move { client.mkdirs(path, permission, true).await }).await?)
    }

    async fn remove(&self, location: &Location) -> Outcome<()> {
        let path = &path_of(location);
        Ok(self.call(|client| async move { client.delete(path, true).await.map(drop) }).await?)
    }

    async fn create_private_directory(&self, directory: &Location) -> Outcome<()> {
        self.create_directory(&directory.parent().ok_or("it is the root directory")?).await?;
        let path = &path_of(directory);
        Ok(self.call(|client| async move { client.mkdirs(path, 0o700, true).await }).await?)
    }

    async fn remove_empty_directory(&self, directory: &Location) -> Outcome<()> {
        if self.entry(directory).await?.is_none_or(|entry| !entry.is_directory) {
            return Ok(());
        }
        let path = &path_of(directory);
        match self.call(|client| async move { client.delete(path, false).await }).await {
            Err(HdfsError::RPCError(class, _)) if class.ends_with("PathIsNotEmptyDirectoryException") => {
                Ok(())
            }
            result => Ok(result.map(drop)?),
        }
    }

    async fn rename(&self, from: &Location, to: &Location) -> Outcome<()> {
        if self.entry(from).await?.is_none() {
            return Ok(());
        }
        self.create_directory(&to.parent().ok_or("the target is the root directory")?).await?;
        self.rename_over(from, to, false).await
    }
}

fn connect(url: &str, settings: &[(String, String)]) -> Result<Arc<Client>, HdfsError> {
    let builder = ClientBuilder::new().with_url(url).with_config(settings.iter().cloned());
    builder.with_io_runtime(runtime()?.handle().clone()).build().map(Arc::new)
}

fn path_of(location: &Location) -> String {
    location.path().to_string_lossy().into_owned()
}

/// `near` is any location on the store.
fn entry_of(near: &Location, status: FileStatus) -> Entry {
    Entry {
        location: near.root().join(&status.path),
        is_directory: status.isdir,
        size: status.length as u64,
        modified_millis: status.modification_time as i64,
        tag: None,
        is_prefix: false,
    }
}

fn is_timeout(error: &HdfsError) -> bool {
    matches!(error, HdfsError::IOError(error) if error.kind() == std::io::ErrorKind::TimedOut)
}

fn is_transient(error: &HdfsError) -> bool {
    match error {
        HdfsError::RPCError(class, _) | HdfsError::FatalRPCError(class, _) => {
            ["StandbyException", "RetriableException"].iter().any(|name| class.ends_with(name))
        }
        error => matches!(error, HdfsError::IOError(_) | HdfsError::DataTransferError(_)),
    }
}

fn unless_missing<T>(result: Result<T, HdfsError>) -> Result<Option<T>, HdfsError> {
    match result {
        Err(HdfsError::FileNotFound(_)) => Ok(None),
        Err(HdfsError::RPCError(class, _)) if class == "java.io.FileNotFoundException" => Ok(None),
        result => result.map(Some),
    }
}
