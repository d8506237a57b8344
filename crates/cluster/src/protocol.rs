//! What a coordinator asks of a daemon, as Flight actions.

use std::fmt;

use llap_core::{Error, Result};
use llap_stages::{Input, Task};
use llap_storage::Departure;
use llap_vector::ScanCounters;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::trust::Visa;

/// A [`Ping`], answered by a [`Pong`].
pub const PING: &str = "llap.ping";
/// An [`Order`], answered by an [`Outcome`]. Dropping the call cancels the task.
pub const RUN: &str = "llap.run";
/// Whether holdings are wanted, answered by [`llap_stages::Readings`].
pub const REPORT: &str = "llap.report";
/// It bounds the manifests of one task.
pub const MOST_MESSAGE_BYTES: usize = 1 << 30;

/// One attempt at a query's stages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct JobName {
    pub coordinator: u128,
    pub number: u64,
}

/// The coordinator's jobs below `next` that are not among `running` have ended.
#[derive(Serialize, Deserialize)]
pub struct Ping {
    pub next: JobName,
    pub running: Vec<u64>,
    /// Those that this daemon has not been told of.
    pub departures: Vec<Departure>,
}

#[derive(Serialize, Deserialize)]
pub struct Pong {
    pub process: u128,
    pub is_draining: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub job: JobName,
    pub stage: usize,
    /// No other launch in the job has it, so a task that lingers cannot touch its successor's files.
    pub file_id: u64,
    pub task: Task,
    pub inputs: Vec<(Input, Vec<Held>)>,
    /// For the pieces that are abroad.
    pub visa: Option<Visa>,
}

#[derive(Serialize, Deserialize)]
pub enum Outcome {
    Done(Vec<Piece>, ScanCounters, Vec<llap_exec::Measures>),
    /// The ids of the tables whose manifests it lacks.
    Needs(Vec<u64>),
    Lost(Loss),
    Failed(Error),
}

/// The rows that one task made for one partition, as an Arrow stream.
#[derive(Clone, Serialize, Deserialize)]
pub struct Piece {
    pub partition: u32,
    pub parcels: u64,
    pub rows: u64,
    /// A small one travels with the messages. Otherwise it is in a file.
    pub bytes: Option<Vec<u8>>,
}

/// A piece, and where its file is.
#[derive(Clone, Serialize, Deserialize)]
pub struct Held {
    pub piece: Piece,
    pub stage: usize,
    pub file_id: u64,
    pub holder: Holder,
    /// Whether the holder is a daemon that scans for a job of other executors.
    pub is_abroad: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Holder {
    pub process: u128,
    pub host: String,
    pub port: u16,
}

/// Rows of a stage that could not be had from their holder's process.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Loss {
    pub stage: usize,
    pub process: u128,
}

impl fmt::Display for JobName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}-{}", self.coordinator, self.number)
    }
}

pub fn new_process_id() -> u128 {
    uuid::Uuid::new_v4().as_u128()
}

pub fn encode(message: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(message)
        .map_err(|error| Error::internal(format!("Cannot serialize a message: {error}")))
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|error| Error::internal(format!("Cannot read a message: {error}")))
}
