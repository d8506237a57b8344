//! A piece of a plan, with where its rows come from and where they go.

use std::collections::BTreeMap;

use llap_core::DataType;
use llap_plan::Query;
use serde::{Deserialize, Serialize};

/// The stages of a query. Each reads only earlier ones.
pub(crate) struct Stages {
    pub stages: Vec<(Stage, Query)>,
    /// What the coordinator does with their rows.
    pub rest: Query,
    pub rest_sources: Sources,
    /// The estimated size of the largest stage's rows.
    pub most_bytes: u64,
}

/// By the `Table::id` of each scan.
pub(crate) type Sources = BTreeMap<u64, Source>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stage {
    pub tasks: u32,
    /// Whether a task that runs again gives the same rows.
    pub is_repeatable: bool,
    /// The columns that it sends.
    pub types: Vec<DataType>,
    /// Whether each task writes its rows to a table, and sends one receipt instead.
    pub writes: bool,
    /// If its input turns out small, as few tasks as these may share all partitions.
    pub(crate) least_tasks: Option<u32>,
    /// Into how many partitions it deals its rows, by a hash of the columns that its query gives after
    /// `types`. Without it, each task makes the partition of its own number.
    pub(crate) hashed_into: Option<u32>,
    pub(crate) sources: Sources,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Source {
    /// Every task reads all of the table with this id.
    Table(u64),
    /// Each task reads the splits of one slot.
    Share(u64),
    Exchange(Input),
}

/// The rows of an earlier stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Input {
    pub stage: usize,
    /// Whether every task reads all partitions. If not, they share them out.
    pub is_whole: bool,
}

impl Stage {
    pub fn inputs(&self) -> impl Iterator<Item = Input> {
        inputs(&self.sources)
    }

    pub(crate) fn title(&self, index: usize) -> String {
        let tasks = match (self.least_tasks, self.tasks) {
            (_, 1) => "1 task".to_owned(),
            (Some(least), most) if least < most => format!("{least} to {most} tasks"),
            (_, count) => format!("{count} tasks"),
        };
        let writes = if self.writes { ", writing files" } else { "" };
        let hashed = self.hashed_into.map(|count| format!(", hashed into {count}")).unwrap_or_default();
        let unrepeatable = if self.is_repeatable { "" } else { ", unrepeatable" };
        format!("Stage {}: {tasks}{hashed}{writes}{unrepeatable}", index + 1)
    }
}

impl Input {
    /// `busy_tasks` is what [`crate::Job::busy_tasks`] says of the reader's stage.
    pub fn reads(self, task: u32, busy_tasks: u32, partition: u32) -> bool {
        self.is_whole || task == partition % busy_tasks
    }
}

impl Source {
    pub(crate) fn table(self) -> Option<u64> {
        if let Self::Table(id) | Self::Share(id) = self { Some(id) } else { None }
    }
}

pub(crate) fn inputs(sources: &Sources) -> impl Iterator<Item = Input> {
    sources
        .values()
        .filter_map(|source| if let Source::Exchange(input) = source { Some(*input) } else { None })
}
