//! A running statement's progress, as Beeline and our shell draw it.

use llap_session::{Record, Stage, State};
use llap_thrift::{Struct, Value};

/// Beeline formats exactly this many, and draws nothing until the log has had a line.
const COLUMNS: [&str; 9] =
    ["VERTICES", "MODE", "STATUS", "TOTAL", "COMPLETED", "RUNNING", "PENDING", "FAILED", "KILLED"];
pub const STARTED_LINE_PREFIX: &str = "INFO  : Executing command";
/// The width of Beeline's first column.
const NAME_WIDTH: usize = 16;
/// Of `TJobExecutionStatus`.
const IN_PROGRESS: i32 = 0;
const COMPLETE: i32 = 1;

#[derive(Clone, Debug, Default)]
pub struct Progress {
    /// From 0 to 1.
    pub share: f64,
    pub summary: String,
}

impl Progress {
    /// Of a `TProgressUpdateResp`.
    pub(crate) fn decode(update: &Struct) -> Self {
        let share = if let Some(Value::Double(share)) = update.get(3) { *share } else { 0.0 };
        Self { share, summary: update.text(5).unwrap_or_default().to_owned() }
    }
}

/// A `TProgressUpdateResp`, with a vertex for each stage.
pub(crate) fn encode(record: &Record, is_last: bool) -> Struct {
    let is_done = |stage: &&Stage| stage.end_us.is_some() || record.state == State::Finished;
    let row = |stage: &Stage| {
        let (total, has_begun) = (stage.tasks.max(1), stage.start_us.is_some());
        let (status, completed, running) = match is_done(&stage) {
            true => ("SUCCEEDED", total, 0),
            false if has_begun => ("RUNNING", stage.finished_tasks, stage.running_tasks.max(1)),
            false => ("INITED", 0, 0),
        };
        let name: String = stage.name.chars().take(NAME_WIDTH).collect();
        let counts = [total, completed, running, total.saturating_sub(completed + running), 0, 0];
        Value::texts([name, "llap".into(), status.into()].into_iter().chain(counts.map(|it| it.to_string())))
    };
    let footer = match record.state {
        State::Queued | State::WaitingForLock => record.state.name().to_owned(),
        _ => format!(
            "VERTICES: {:02}/{:02}",
            record.stages.iter().filter(is_done).count(),
            record.stages.len()
        ),
    };
    Struct::new()
        .with(1, Value::texts(COLUMNS))
        .with(2, Value::lists(record.stages.iter().map(row)))
        .with(3, Value::Double(record.part_done.into()))
        .with(4, if is_last { COMPLETE } else { IN_PROGRESS })
        .with(5, footer.as_str())
        .with(6, record.started_ms)
}
