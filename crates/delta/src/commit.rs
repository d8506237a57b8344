//! Commits: making the next entry of a log, unless one that came first conflicts with it.
//!
//! deltalake-core's own commit refuses constraints, change feeds and column mapping unless it is built with
//! DataFusion, which would then have to evaluate them.
//!
//! | A commit that came first has | It conflicts with |
//! |---|---|
//! | New metadata or a new protocol | Any |
//! | Removed a file | One that removes it too, and if rows went with it, one that read the table |
//! | Added rows, having read the table | One that read the table |
//! | Only appended | One that changes metadata, and under `Serializable`, one that read the table |

use std::time::Duration;

use delta_kernel::table_properties::TableProperties;
use deltalake_core::kernel::Transaction;
use foldhash::HashSet;
use llap_core::{Cancellation, Code, Error, Result};
use serde_json::{Value as Json, json};
use uuid::Uuid;

use crate::actions::{Actions, Metadata};
use crate::kernel::Kernel;
use crate::log::Log;
use crate::now_millis;
use crate::state::State;

const CONFLICT: &str = "Write conflict";
const CHECKPOINT_INTERVAL: u64 = 10;
/// A race is lost only to another commit, so only a broken store comes to this many.
const MOST_ATTEMPTS: u32 = 1000;
const MOST_PAUSE_MILLIS: u32 = 100;

/// What a statement does to a table.
#[derive(Default)]
pub struct Change {
    /// As `DESCRIBE HISTORY` shows them.
    pub operation: &'static str,
    pub parameters: Vec<(&'static str, String)>,
    pub metrics: Vec<(&'static str, u64)>,
    pub user: String,
    pub actions: Actions,
    /// Whether it follows from the rows that the table had.
    pub reads_rows: bool,
    /// A streaming writer's id and its version of this write.
    pub application: Option<(String, i64)>,
}

/// Whether a commit surely wrote nothing, and its statement may succeed if it runs again.
pub fn is_conflict(error: &Error) -> bool {
    error.code() == Code::Busy && error.to_string().starts_with(CONFLICT)
}

impl Change {
    /// Gives the table the definition of `new`, where that is not the one of `old`.
    pub fn define(&mut self, old: Option<&State>, new: &State) {
        let Actions { protocol, metadata, .. } = &mut self.actions;
        *protocol = old.is_none_or(|old| old.protocol != new.protocol).then(|| new.protocol.clone());
        *metadata =
            old.is_none_or(|old| old.metadata != new.metadata).then(|| Metadata::clone(&new.metadata));
    }

    fn describe(&mut self, id: &str, base: Option<&State>) {
        fn texts<T: ToString>(pairs: &[(&str, T)]) -> Json {
            pairs.iter().map(|(key, value)| (*key, value.to_string())).collect()
        }
        let is_blind = !self.reads_rows && self.actions.removed.is_empty();
        let isolation = if base.is_some_and(is_serializable) { "Serializable" } else { "WriteSerializable" };
        let info = [
            ("userName", json!(self.user)),
            ("operation", json!(self.operation)),
            ("operationParameters", texts(&self.parameters)),
            ("readVersion", json!(base.map(|base| base.version))),
            ("isolationLevel", json!(isolation)),
            ("isBlindAppend", json!(is_blind)),
            ("operationMetrics", texts(&self.metrics)),
            ("engineInfo", json!(concat!("llap/", env!("CARGO_PKG_VERSION")))),
            ("txnId", json!(id)),
        ];
        self.actions.info =
            info.into_iter().filter(|it| !it.1.is_null()).map(|it| (it.0.into(), it.1)).collect();
        let note = |(id, version): &(String, i64)| {
            Transaction::new_with_last_update(id, *version, Some(now_millis()))
        };
        self.actions.applications = self.application.iter().map(note).collect();
    }

    /// Why it cannot follow `winner`, a commit after `base`. `removed` are the keys of its removed files.
    fn conflict_with(
        &self,
        winner: &Actions,
        base: &State,
        removed: &HashSet<String>,
    ) -> Option<&'static str> {
        let is_blind = winner.info.get("isBlindAppend") == Some(&json!(true));
        let minds_appends = is_serializable(base) || self.actions.metadata.is_some();
        if winner.protocol.is_some() || winner.metadata.is_some() {
            Some("changed the table's definition")
        } else if winner.removed.iter().any(|file| removed.contains(&file.key(&base.root))) {
            Some("removed a file that this statement removes")
        } else if self.reads_rows && winner.removed.iter().any(|file| file.data_change) {
            Some("removed rows that this statement may have read")
        } else if self.reads_rows
            && (minds_appends || !is_blind)
            && winner.added.iter().any(|it| it.data_change)
        {
            Some("added rows that this statement should have read")
        } else {
            None
        }
    }
}

fn is_serializable(state: &State) -> bool {
    state.metadata.property("delta.isolationLevel") == Some("Serializable")
}

fn conflict(what: &str) -> Error {
    Error::new(Code::Busy, format!("{CONFLICT}: another commit {what}, and this statement wrote nothing"))
}

impl Log {
    /// Makes version 0. Fails with a conflict if there is one.
    pub fn create(&self, mut change: Change) -> Result<()> {
        let id = Uuid::new_v4().to_string();
        change.describe(&id, None);
        change.actions.info.insert("timestamp".into(), json!(now_millis()));
        if self.try_write(0, &change.actions, &id)? { Ok(()) } else { Err(conflict("created the table")) }
    }

    /// `base` is the state that the change was made from. False if its `application` has already committed
    /// it. After an error that is not a conflict, the commit may have been made.
    pub fn commit(&self, base: &State, mut change: Change, cancellation: &Cancellation) -> Result<bool> {
        base.check_writable()?;
        let id = Uuid::new_v4().to_string();
        change.describe(&id, Some(base));
        let removed = change.actions.removed.iter().map(|file| file.key(&self.root)).collect();
        let (turn, mut checked) = (llap_core::waiting(|| self.commit_turn.lock()), base.version);
        for attempt in 0..MOST_ATTEMPTS {
            let latest = self.latest()?;
            if latest.metadata.id != base.metadata.id || latest.version < checked {
                return Err(conflict("replaced the table"));
            }
            let mut reason = None;
            for version in checked + 1..=latest.version {
                let winner = self.read(version)?.ok_or_else(|| conflict("cleaned the log"))?;
                if winner.info.get("txnId") == Some(&json!(id)) {
                    return Ok(true);
                }
                reason = reason.or_else(|| change.conflict_with(&winner, base, &removed));
            }
            if change.application.as_ref().is_some_and(|it| latest.has_applied(it)) {
                return Ok(false);
            }
            reason.map_or(Ok(()), |reason| Err(conflict(reason)))?;
            cancellation.check()?;
            checked = latest.version;
            self.stamp(&mut change.actions, &latest)?;
            if self.try_write(checked + 1, &change.actions, &id)? {
                drop(turn);
                self.checkpoint_if_due(
                    checked + 1,
                    change.actions.metadata.as_ref().unwrap_or(&base.metadata),
                );
                return Ok(true);
            }
            let pause = Uuid::new_v4().as_fields().0 % (2 + 4 * attempt).min(MOST_PAUSE_MILLIS);
            llap_core::waiting(|| std::thread::sleep(Duration::from_millis(pause.into())));
        }
        Err(conflict("came first at every attempt"))
    }

    fn stamp(&self, actions: &mut Actions, latest: &State) -> Result<()> {
        actions.info.insert("timestamp".into(), json!(now_millis()));
        if latest.has_commit_timestamps() {
            let previous =
                self.read(latest.version)?.and_then(|it| it.info.get("inCommitTimestamp")?.as_i64());
            let millis = now_millis().max(previous.unwrap_or(0).saturating_add(1));
            actions.info.insert("inCommitTimestamp".into(), json!(millis));
        }
        Ok(())
    }

    /// After a lost reply, only the entry itself tells whose it is.
    fn try_write(&self, version: u64, actions: &Actions, id: &str) -> Result<bool> {
        let written = self.stores.write_new(&self.commit_location(version), actions.to_bytes().into());
        if written == Ok(true) {
            return Ok(true);
        }
        match (written, self.read(version)) {
            (_, Ok(Some(entry))) => Ok(entry.info.get("txnId") == Some(&json!(id))),
            (Ok(_), Ok(None)) => Ok(false),
            (Err(error), _) | (_, Err(error)) => Err(error.with_hint(format!(
                "The outcome is unknown: see if DESCRIBE HISTORY has this write as version {version}"
            ))),
        }
    }

    /// A checkpoint only speeds up reading, so its failure is no failure of the commit.
    fn checkpoint_if_due(&self, version: u64, metadata: &Metadata) {
        let interval = TableProperties::from(&metadata.configuration).checkpoint_interval;
        if !version.is_multiple_of(interval.map_or(CHECKPOINT_INTERVAL, u64::from)) {
            return;
        }
        let write = || {
            let kernel = Kernel::new(&self.stores, &self.root, self.list()?);
            kernel.write_checkpoint(&kernel.segment(Some(version))?)
        };
        if let Err(error) = write() {
            ::log::warn!("Version {version} of {} has no checkpoint: {error}", self.root);
        }
    }
}
