//! Writes a task's rows where Ballista's Flight service finds them, and reads them from any member.
//!
//! That service carries Arrow streams, so each parcel is the one value of a record batch.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::{self, File};
use std::io::{self, BufReader, Cursor, Write};
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, LargeBinaryArray, RecordBatch};
use arrow_buffer::{Buffer, OffsetBuffer};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use ballista_core::JobId;
use ballista_core::client::BallistaClient;
use ballista_core::execution_plans::create_shuffle_path;
use ballista_core::extension::BallistaConfigGrpcEndpoint;
use ballista_core::serde::scheduler::{PartitionId, ShuffleLayout};
use datafusion::execution::SendableRecordBatchStream;
use futures::StreamExt;
use llap_core::{Cancellation, Error, Result};
use llap_stages::{Feed, Parcels};
use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::Trust;
use crate::protocol::{Held, Holder, JobName, Loss, MOST_MESSAGE_BYTES, Piece, new_process_id};

/// A larger piece goes to a file, and is written in steps of this size.
const MOST_INLINE_BYTES: usize = 128 << 10;
const CANCELLATION_POLL: Duration = Duration::from_millis(20);

type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// One process's part in all exchanges.
pub struct Shuffle {
    pub process: u128,
    pub directory: PathBuf,
    trust: Trust,
    runtime: Handle,
    clients: Mutex<HashMap<(String, u16), BallistaClient>>,
}

/// A job's files in this process, which are removed when it is dropped.
pub struct JobFiles {
    shuffle: Arc<Shuffle>,
    id: JobId,
    /// For the pieces that daemons of another cluster hold.
    visa: Option<Trust>,
}

/// The pieces of one task. Many threads add to them.
pub struct Writer<'a> {
    files: &'a JobFiles,
    stage: usize,
    file_id: u64,
    partitions: Mutex<HashMap<u32, Arc<Mutex<Open>>>>,
}

struct Open {
    parcels: u64,
    rows: u64,
    stream: StreamWriter<Sink>,
}

struct Sink {
    path: PathBuf,
    buffer: Vec<u8>,
    file: Option<File>,
}

impl Shuffle {
    /// Empties the directory, which an earlier process may have left files in.
    pub fn new(directory: PathBuf, trust: Trust, runtime: Handle) -> Result<Arc<Self>> {
        let _ = fs::remove_dir_all(&directory);
        fs::create_dir_all(&directory)
            .map_err(|error| Error::io(format_args!("create {}", directory.display()), error))?;
        Ok(Arc::new(Self { process: new_process_id(), directory, trust, runtime, clients: Mutex::default() }))
    }

    pub fn files(self: &Arc<Self>, job: JobName, visa: Option<Trust>) -> Arc<JobFiles> {
        Arc::new(JobFiles { shuffle: self.clone(), id: job.to_string().into(), visa })
    }

    async fn client(&self, holder: &Holder, trust: &Trust, is_retry: bool) -> Result<BallistaClient> {
        let Holder { host, port, .. } = holder;
        let known = self.clients.lock().get(&(host.clone(), *port)).filter(|_| !is_retry).cloned();
        if let Some(client) = known {
            return Ok(client);
        }
        let (uses_tls, trust) = (trust.uses_tls(), trust.clone());
        let configure =
            BallistaConfigGrpcEndpoint::new(Arc::new(move |endpoint| Ok(trust.configure(endpoint)?)));
        let configure = Some(Arc::new(configure));
        // One try, and our own window sizes.
        let client =
            BallistaClient::try_new(host, *port, MOST_MESSAGE_BYTES, uses_tls, configure, 1, 0, 0, 0);
        let client = client.await.map_err(unreadable)?;
        self.clients.lock().insert((host.clone(), *port), client.clone());
        Ok(client)
    }

    /// Blocks a thread that is not one of the network's, until the work ends or the query is cancelled.
    fn wait<T>(&self, cancellation: &Cancellation, work: impl Future<Output = T>) -> Result<T> {
        llap_core::waiting(|| {
            self.runtime.block_on(async {
                let mut work = pin!(work);
                loop {
                    cancellation.check()?;
                    if let Ok(result) = tokio::time::timeout(CANCELLATION_POLL, &mut work).await {
                        return Ok(result);
                    }
                }
            })
        })
    }
}

impl JobFiles {
    pub fn process(&self) -> u128 {
        self.shuffle.process
    }

    pub fn writer(&self, stage: usize, file_id: u64) -> Writer<'_> {
        Writer { files: self, stage, file_id, partitions: Mutex::default() }
    }

    /// The rows of the pieces in turn. A piece that cannot be read whole is an error, and is put in `loss`.
    pub fn feed(
        self: &Arc<Self>,
        pieces: Vec<Held>,
        cancellation: &Cancellation,
        loss: &Arc<Mutex<Option<Loss>>>,
    ) -> Feed {
        let (files, pieces) = (self.clone(), Arc::<[Held]>::from(pieces));
        let (cancellation, loss) = (cancellation.clone(), loss.clone());
        Arc::new(move || {
            let (files, pieces, cancellation, loss) =
                (files.clone(), pieces.clone(), cancellation.clone(), loss.clone());
            Box::new((0..pieces.len()).flat_map(move |index| {
                let (held, loss) = (&pieces[index], loss.clone());
                let lost = Loss { stage: held.stage, process: held.holder.process };
                let batches = files
                    .read(held, &cancellation)
                    .unwrap_or_else(|error| Box::new([Err(error)].into_iter()));
                counted(batches, held.piece.parcels).inspect(move |parcel| {
                    if parcel.is_err() {
                        *loss.lock() = Some(lost);
                    }
                })
            }))
        })
    }

    fn read(&self, held: &Held, cancellation: &Cancellation) -> Result<Batches> {
        if let Some(bytes) = &held.piece.bytes {
            return decode(Cursor::new(bytes.clone()));
        }
        if held.holder.process == self.shuffle.process {
            let file = File::open(self.path(held.stage, held.piece.partition, held.file_id)?);
            return decode(BufReader::new(file.map_err(unreadable)?));
        }
        let (shuffle, cancellation) = (self.shuffle.clone(), cancellation.clone());
        // A connection that was kept may have died with an earlier process.
        let mut stream = match shuffle.wait(&cancellation, self.fetch(held, false))? {
            Ok(stream) => stream,
            Err(_) => shuffle.wait(&cancellation, self.fetch(held, true))??,
        };
        Ok(Box::new(std::iter::from_fn(move || match shuffle.wait(&cancellation, stream.next()) {
            Ok(batch) => batch.map(|batch| batch.map_err(unreadable)),
            Err(cancelled) => Some(Err(cancelled)),
        })))
    }

    async fn fetch(&self, held: &Held, is_retry: bool) -> Result<SendableRecordBatchStream> {
        let trust = self.visa.as_ref().filter(|_| held.is_abroad).unwrap_or(&self.shuffle.trust);
        let mut client = self.shuffle.client(&held.holder, trust, is_retry).await?;
        let partition = PartitionId::new(&self.id, held.stage, held.piece.partition as usize);
        let (file_id, layout) = (Some(held.file_id), ShuffleLayout::Passthrough);
        client
            .fetch_partition(&held.holder.host, &partition, file_id, layout, false)
            .await
            .map_err(unreadable)
    }

    fn path(&self, stage: usize, partition: u32, file_id: u64) -> Result<PathBuf> {
        create_shuffle_path(
            &self.shuffle.directory,
            &self.id,
            stage,
            partition as usize,
            Some(file_id),
            false,
        )
        .map_err(unwritable)
    }
}

impl Drop for JobFiles {
    fn drop(&mut self) {
        // Most jobs have no file. What cannot be removed now goes at the next start.
        let _ = fs::remove_dir_all(self.shuffle.directory.join(self.id.as_str()));
    }
}

impl Writer<'_> {
    pub fn add(&self, partition: u32, parcel: Buffer, rows: u64) -> Result<()> {
        let value = LargeBinaryArray::new(OffsetBuffer::from_lengths([parcel.len()]), parcel, None);
        let batch = RecordBatch::try_from_iter([("parcel", Arc::new(value) as ArrayRef)])?;
        let mut partitions = self.partitions.lock();
        let open = match partitions.entry(partition) {
            Entry::Occupied(entry) => entry.get().clone(),
            Entry::Vacant(entry) => {
                let path = self.files.path(self.stage, partition, self.file_id)?;
                let stream =
                    StreamWriter::try_new(Sink { path, buffer: Vec::new(), file: None }, batch.schema_ref())?;
                entry.insert(Arc::new(Mutex::new(Open { parcels: 0, rows: 0, stream }))).clone()
            }
        };
        drop(partitions);
        let mut open = open.lock();
        (open.parcels, open.rows) = (open.parcels + 1, open.rows + rows);
        open.stream.write(&batch).map_err(unwritable)
    }

    pub fn finish(self) -> Result<Vec<Piece>> {
        let finish = |(partition, open): (u32, Arc<Mutex<Open>>)| {
            let mut open = open.lock();
            open.stream.finish().map_err(unwritable)?;
            let bytes = open.stream.get_mut().finish().map_err(unwritable)?;
            Ok(Piece { partition, parcels: open.parcels, rows: open.rows, bytes })
        };
        self.partitions.into_inner().into_iter().map(finish).collect()
    }
}

impl Sink {
    fn spill(&mut self, more: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            empty => {
                fs::create_dir_all(self.path.parent().unwrap_or(Path::new("")))?;
                empty.insert(File::create(&self.path)?)
            }
        };
        file.write_all(&self.buffer)?;
        self.buffer.clear();
        file.write_all(more)
    }

    /// The bytes, if they never reached a file.
    fn finish(&mut self) -> io::Result<Option<Vec<u8>>> {
        if self.file.is_none() {
            Ok(Some(std::mem::take(&mut self.buffer)))
        } else {
            self.spill(&[]).map(|()| None)
        }
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() + bytes.len() > MOST_INLINE_BYTES {
            self.spill(bytes)?;
        } else {
            self.buffer.extend_from_slice(bytes);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn decode(bytes: impl io::Read + Send + 'static) -> Result<Batches> {
    Ok(Box::new(
        StreamReader::try_new(bytes, None).map_err(unreadable)?.map(|batch| batch.map_err(unreadable)),
    ))
}

/// An Arrow stream that is cut between two batches would pass for a whole one.
fn counted(mut batches: Batches, mut parcels_left: u64) -> Parcels {
    let parcel = |batch: RecordBatch| {
        let values = batch.columns().first().and_then(|column| column.as_binary_opt::<i64>());
        values.map(|values| values.values().clone()).ok_or_else(|| unreadable("they are damaged"))
    };
    Box::new(std::iter::from_fn(move || {
        let batch = (parcels_left > 0).then(|| batches.next())?;
        let parcel = batch.unwrap_or_else(|| Err(unreadable("they end early"))).and_then(parcel);
        parcels_left = if parcel.is_ok() { parcels_left - 1 } else { 0 };
        Some(parcel)
    }))
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::io("read the rows of an earlier stage", cause)
}

fn unwritable(cause: impl std::fmt::Display) -> Error {
    Error::io("write the rows of a stage", cause)
}
