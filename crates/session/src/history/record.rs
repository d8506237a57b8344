//! What is known of one statement. Its JSON is the journal's format, so a field is never renamed.

use std::sync::Arc;

use llap_core::Code;
use llap_vector::ScanCounters;
use llap_workload::Phase;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub id: String,
    pub user: String,
    pub address: String,
    /// The session's current one.
    pub database: String,
    pub text: String,
    pub tag: Option<String>,
    pub pool: Option<String>,
    pub state: State,
    pub error: Option<String>,
    /// Since 1970. All other times count from it.
    pub started_ms: i64,
    pub elapsed_us: u64,
    /// For parsing, authorizing and binding.
    pub compile_us: u64,
    pub queued_us: u64,
    /// Summed over its threads and its tasks.
    pub cpu_us: u64,
    /// An estimate, from 0 to 1.
    pub part_done: f32,
    /// Those given to the client.
    pub rows: u64,
    pub modified_rows: Option<u64>,
    pub scan: ScanCounters,
    /// Whether the rows came from the results cache.
    pub is_reused: bool,
    pub spilled_bytes: u64,
    pub written_bytes: u64,
    /// With the views, and what they read.
    pub tables_read: Vec<String>,
    pub tables_written: Vec<String>,
    /// Present if the plan has row filters, masks or views' text that its user may not see. Such a user
    /// is shown these as the tables that were read.
    pub tables_named: Option<Vec<String>>,
    /// In the order in which they began.
    pub stages: Vec<Stage>,
    pub operators: Vec<Operator>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum State {
    Queued,
    #[default]
    Running,
    WaitingForLock,
    WaitingForClient,
    Finished,
    Failed,
    Cancelled,
}

/// A pipeline from a scan, an aggregate, a sort or a window up to the next, or a stage on the daemons.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Stage {
    pub name: String,
    pub is_on_daemons: bool,
    /// `None` if it has not begun, or was not needed.
    pub start_us: Option<u64>,
    pub end_us: Option<u64>,
    pub tasks: u32,
    pub running_tasks: u32,
    pub finished_tasks: u32,
    pub part_done: f32,
    /// Those that left its last operator.
    pub rows: u64,
    /// Summed over its operators.
    pub time_us: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Operator {
    /// Such as `Join`.
    pub kind: String,
    /// The rest of its line in `EXPLAIN`.
    pub detail: String,
    /// Indexes of [`Record::operators`]. A join's streaming input is first.
    pub inputs: Vec<usize>,
    /// An index of [`Record::stages`].
    pub stage: usize,
    pub has_run: bool,
    pub estimated_rows: u64,
    pub rows: u64,
    /// Summed over its threads and its tasks.
    pub time_us: u64,
    pub spilled_bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scan: Option<ScanCounters>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

impl Record {
    /// Leaves out what `EXPLAIN` would refuse to show the statement's user.
    pub(crate) fn for_limited_user(self: Arc<Self>) -> Arc<Self> {
        let Some(named) = &self.tables_named else { return self };
        let unnamed = |(index, stage): (usize, &Stage)| Stage {
            name: format!("Stage {}", index + 1),
            rows: 0,
            ..stage.clone()
        };
        let stages = self.stages.iter().enumerate().map(unnamed).collect();
        Arc::new(Self { tables_read: named.clone(), stages, operators: Vec::new(), ..Self::clone(&self) })
    }

    /// About what it weighs in memory.
    pub(super) fn bytes(&self) -> usize {
        let operators = self.operators.iter().map(|it| size_of::<Operator>() + it.detail.len());
        let stages = self.stages.iter().map(|it| size_of::<Stage>() + it.name.len());
        let tables = self.tables_read.iter().chain(&self.tables_written).map(String::len);
        let texts = self.text.len() + self.error.as_ref().map_or(0, String::len);
        size_of::<Self>() + texts + operators.chain(stages).chain(tables).sum::<usize>()
    }
}

impl State {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Finished | Self::Failed | Self::Cancelled)
    }

    /// As `SHOW PROCESSLIST` and `sys.queries` spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "QUEUED",
            Self::Running => "RUNNING",
            Self::WaitingForLock => "WAITING FOR LOCK",
            Self::WaitingForClient => "WAITING FOR CLIENT",
            Self::Finished => "FINISHED",
            Self::Failed => "FAILED",
            Self::Cancelled => "CANCELLED",
        }
    }

    pub fn of(phase: Phase) -> Self {
        match phase {
            Phase::Queued => Self::Queued,
            Phase::Running => Self::Running,
            Phase::WaitingForLock => Self::WaitingForLock,
            Phase::WaitingForClient => Self::WaitingForClient,
        }
    }

    pub(super) fn after(failure: Option<Code>) -> Self {
        match failure {
            None => Self::Finished,
            Some(Code::Cancelled | Code::TimedOut) => Self::Cancelled,
            Some(_) => Self::Failed,
        }
    }
}
