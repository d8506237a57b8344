//! A job whose result is just the rows of its tasks, so that each task can give its own to the client.

use std::collections::HashMap;
use std::sync::Arc;

use llap_core::{Cancellation, Error, Result};
use llap_plan::{Node, Query};
use llap_storage::{Portion, Share, Snapshot};
use llap_vector::TableSource;

use super::Job;
use crate::stage::Source;

/// Carries messages that mean nothing to the cluster from a coordinator to a [`Recipient`].
pub trait Courier: Send + Sync {
    /// `None` unless a daemon has the slot.
    fn host(&self, slot: u32) -> Option<String>;

    /// Blocks until the reply comes. Cancelling it also cancels the recipient's work.
    fn call(&self, slot: u32, message: Vec<u8>, cancellation: &Cancellation) -> Result<Vec<u8>>;
}

/// Answers on a daemon. It may block, and its stack has [`llap_exec::STACK_BYTES`].
pub type Recipient = Arc<dyn Fn(&[u8], &Cancellation) -> Result<Vec<u8>> + Send + Sync>;

impl Job {
    /// If the coordinator would only pass on the rows of one stage, the place of each result column in them.
    pub fn passed_columns(&self) -> Option<Vec<usize>> {
        let ([(stage, _)], Node::Scan(scan)) = (&self.stages[..], &self.rest.root.node) else { return None };
        let place = |id| scan.columns.iter().find(|(column, _)| column.id == id).map(|(_, place)| *place);
        let places = self.rest.output.iter().map(|column| place(column.id)).collect::<Option<_>>()?;
        (stage.hashed_into.is_none() && scan.filters.is_empty()).then_some(places)
    }

    /// The most splits that a divided table has.
    pub fn split_count(&self) -> usize {
        let count = |source: &Source| match source {
            Source::Share(table) => self.tables[table].split_count(),
            _ => 0,
        };
        self.stage(0).sources.values().map(count).max().unwrap_or(0)
    }

    /// What the task of this number reads.
    pub fn share(&self, number: u32) -> Portion {
        Portion::Share(Share { slots: self.slots.clone(), slot: self.slot_of(0, number) })
    }

    /// The stage's query, and the tables over which it gives the rows of a portion in this process.
    /// `snapshots` are those that the job was planned with.
    pub fn in_place(
        &self,
        snapshots: &HashMap<u64, Arc<Snapshot>>,
        portion: &Portion,
    ) -> Result<(&Query, Tables)> {
        let (stage, query) = &self.stages[0];
        let open = |source: &Source| -> Result<Arc<dyn TableSource>> {
            match source {
                Source::Table(table) => Ok(snapshots[table].clone()),
                Source::Share(table) => Ok(Arc::new(snapshots[table].portion(&self.tables[table], portion))),
                _ => Err(Error::internal("Internal error: a lone stage reads another")),
            }
        };
        Ok((query, stage.sources.iter().map(|(id, source)| Ok((*id, open(source)?))).collect::<Result<_>>()?))
    }
}

type Tables = HashMap<u64, Arc<dyn TableSource>>;
