//! Carries a result from the thread that makes it to the calls that send it.
//!
//! # Invariants
//!
//! - It holds a few messages of a bounded size, which count as memory of queries. Its maker waits for the rest.
//! - A reader sees the end of the rows only if their maker has said that all went well.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use arrow_array::RecordBatch;
use arrow_flight::{FlightData, SchemaAsIpc};
use arrow_ipc::writer::{DictionaryTracker, IpcDataGenerator, IpcWriteOptions};
use arrow_schema::SchemaRef;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use llap_arrow::Timestamps;
use llap_core::array::Rows;
use llap_core::{Cancellation, Code, Error, Field, Result};
use llap_exec::{Charge, MemoryPool};
use llap_session::Engine;
use llap_workload::{Phase, stand_aside};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{Mutex, mpsc};
use tonic::Status;

use crate::status::status;

pub const QUEUED_MESSAGES: usize = 2;
/// Smaller batches are joined, since each message costs a client's interpreter some work.
const LEAST_MESSAGE_BYTES: usize = 1 << 20;
/// Larger ones are cut. gRPC's clients take 4 MiB unless they are told otherwise.
const MOST_MESSAGE_BYTES: usize = 2 << 20;
/// Rows that trickle in are sent without waiting for a full message.
const LINGER: Duration = Duration::from_millis(200);
/// How soon a thread that waits for a client notices that it is cancelled.
pub const POLL: Duration = Duration::from_millis(50);

pub type Messages = BoxStream<'static, Result<FlightData, Status>>;

/// How a result's rows become Arrow.
#[derive(Clone, Serialize, Deserialize)]
pub struct Format {
    pub columns: Vec<Field>,
    pub timestamps: Timestamps,
}

pub struct Sink {
    format: Format,
    schema: SchemaRef,
    pending: Vec<RecordBatch>,
    pending_bytes: usize,
    last_sent: Instant,
    memory: Arc<MemoryPool>,
    waiter: Waiter,
    sender: mpsc::Sender<(FlightData, Charge)>,
    end: Arc<OnceLock<Result<()>>>,
}

/// Clones take turns at the same messages.
#[derive(Clone)]
pub struct Tap {
    schema: SchemaRef,
    receiver: Arc<Mutex<mpsc::Receiver<(FlightData, Charge)>>>,
    end: Arc<OnceLock<Result<()>>>,
}

/// Lets one of the engine's threads wait for a client.
pub struct Waiter {
    pub patience: Option<Duration>,
}

pub fn pipe(engine: &Engine, format: &Format) -> (Sink, Tap) {
    let (sender, receiver) = mpsc::channel(QUEUED_MESSAGES);
    let (schema, end) = (format.schema(), Arc::<OnceLock<_>>::default());
    let tap = Tap { schema: schema.clone(), receiver: Arc::new(Mutex::new(receiver)), end: end.clone() };
    let sink = Sink {
        format: format.clone(),
        schema,
        pending: Vec::new(),
        pending_bytes: 0,
        last_sent: Instant::now(),
        memory: engine.memory().clone(),
        waiter: Waiter { patience: engine.client_limits().idle_operation },
        sender,
        end,
    };
    (sink, tap)
}

impl Format {
    pub fn schema(&self) -> SchemaRef {
        Arc::new(llap_arrow::schema(&self.columns, self.timestamps))
    }
}

impl Sink {
    /// Blocks while the pipe is full.
    pub fn push(&mut self, rows: &Rows, cancellation: &Cancellation) -> Result<()> {
        cancellation.check()?;
        let batch = llap_arrow::export_rows(rows, &self.format.columns, &self.schema, self.format.timestamps);
        let batch = batch.map_err(|error| match error.message().contains("seconds") {
            true => error.with_hint("Set llap.flight.timestamps, or cast the column to a string".to_owned()),
            false => error,
        })?;
        let size = |column: &arrow_array::ArrayRef| column.to_data().get_slice_memory_size();
        self.pending_bytes += batch.columns().iter().map(size).sum::<Result<usize, _>>()?.max(rows.len);
        self.pending.push(batch);
        let is_due = self.pending_bytes >= LEAST_MESSAGE_BYTES || self.last_sent.elapsed() > LINGER;
        if is_due { self.flush(cancellation) } else { Ok(()) }
    }

    /// Tells the readers how the rows ended, and returns that.
    pub fn finish(mut self, made: Result<()>, cancellation: &Cancellation) -> Result<()> {
        let end = made.and_then(|()| self.flush(cancellation));
        self.end.get_or_init(|| end).clone()
    }

    fn flush(&mut self, cancellation: &Cancellation) -> Result<()> {
        let batch = match &std::mem::take(&mut self.pending)[..] {
            [] => return Ok(()),
            [only] => only.clone(),
            several => arrow_select::concat::concat_batches(&self.schema, several)?,
        };
        let pieces = std::mem::take(&mut self.pending_bytes).div_ceil(MOST_MESSAGE_BYTES).max(1);
        let step = batch.num_rows().div_ceil(pieces).max(1);
        for start in (0..batch.num_rows()).step_by(step) {
            self.send(&batch.slice(start, step.min(batch.num_rows() - start)), cancellation)?;
        }
        self.last_sent = Instant::now();
        Ok(())
    }

    fn send(&self, batch: &RecordBatch, cancellation: &Cancellation) -> Result<()> {
        let message = encode(batch)?;
        // Values of very different lengths make uneven pieces.
        if message.data_body.len() > 3 * MOST_MESSAGE_BYTES / 2 && batch.num_rows() > 1 {
            drop(message);
            let half = batch.num_rows() / 2;
            self.send(&batch.slice(0, half), cancellation)?;
            return self.send(&batch.slice(half, batch.num_rows() - half), cancellation);
        }
        let charge = self.memory.charge(message.data_body.len());
        let is_sent = match self.sender.try_send((message, charge)) {
            Err(TrySendError::Full(item)) => self.waiter.wait(cancellation, self.sender.send(item))?.is_ok(),
            sent => sent.is_ok(),
        };
        if is_sent { Ok(()) } else { Err(Error::new(Code::Cancelled, "The client has stopped reading")) }
    }
}

impl Tap {
    /// Waits for the first rows, so that an early failure is the call's own, and a client can try another
    /// location. `at_end` is told whether all went well, or else is dropped with the stream.
    pub async fn into_messages(self, at_end: impl FnOnce(bool) + Send + 'static) -> Result<Messages> {
        let first = self.next().await;
        if let Err(error) = first {
            at_end(false);
            return Err(error);
        }
        let head = [Some(schema_message(&self.schema)), first?].into_iter().flatten().map(Ok);
        let rest = stream::unfold(Some((self, at_end)), async |state| {
            let (tap, at_end) = state?;
            match tap.next().await.transpose() {
                Some(Ok(message)) => Some((Ok(message), Some((tap, at_end)))),
                last => {
                    at_end(last.is_none());
                    last.map(|failure| (failure.map_err(status), None))
                }
            }
        });
        Ok(stream::iter(head).chain(rest).boxed())
    }

    async fn next(&self) -> Result<Option<FlightData>> {
        if let Some(Err(error)) = self.end.get() {
            return Err(error.clone());
        }
        match (self.receiver.lock().await.recv().await, self.end.get()) {
            (Some((message, _)), _) => Ok(Some(message)),
            (None, Some(end)) => end.clone().map(|()| None),
            (None, None) => Err(Error::internal("Internal error: the rows ended early")),
        }
    }
}

impl Waiter {
    /// The statement gives up its executor and its place in its pool meanwhile.
    pub fn wait<T>(&self, cancellation: &Cancellation, event: impl Future<Output = T>) -> Result<T> {
        let (runtime, began) = (llap_http::runtime()?, Instant::now());
        let watch = async {
            let mut event = std::pin::pin!(event);
            while self.patience.is_none_or(|patience| began.elapsed() < patience) {
                cancellation.check()?;
                if let Ok(value) = tokio::time::timeout(POLL, event.as_mut()).await {
                    return Ok(value);
                }
            }
            Err(Error::new(
                Code::TimedOut,
                "The client has been idle for hive.server2.idle.operation.timeout",
            ))
        };
        stand_aside(Phase::WaitingForClient, || runtime.block_on(watch))
    }
}

pub fn schema_message(schema: &SchemaRef) -> FlightData {
    SchemaAsIpc::new(schema, &IpcWriteOptions::default()).into()
}

/// For a batch without dictionaries.
pub fn encode(batch: &RecordBatch) -> Result<FlightData> {
    let (mut dictionaries, options) = (DictionaryTracker::new(false), IpcWriteOptions::default());
    let (_, encoded) =
        IpcDataGenerator::default().encode(batch, &mut dictionaries, &options, &mut Default::default())?;
    Ok(encoded.into())
}
