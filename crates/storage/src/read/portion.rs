//! Divides a snapshot among readers in this process, who share its cached columns.

use super::contents::Contents;
use super::manifest::Export;
use super::mirror::Share;
use super::snapshot::Snapshot;

/// Some of a table's splits.
#[derive(Clone, Debug)]
pub enum Portion {
    /// One of `count` runs of about equal size.
    Run { number: u32, count: u32 },
    /// What a daemon would read.
    Share(Share),
}

impl Export {
    pub fn split_count(&self) -> usize {
        self.contents.groups.len()
    }
}

impl Snapshot {
    /// `export` is this snapshot's.
    pub fn portion(&self, export: &Export, portion: &Portion) -> Self {
        let Contents { table, partitions, partition_values, groups, is_remote, .. } = &*export.contents;
        let mut contents = match portion {
            Portion::Run { number, count } => {
                let total: u128 = groups.iter().map(|placed| u128::from(placed.group.bytes)).sum();
                let mut before = 0;
                let own = groups.iter().filter(|placed| {
                    let middle = before + u128::from(placed.group.bytes / 2);
                    before += u128::from(placed.group.bytes);
                    middle * u128::from(*count) / (total + 1) == u128::from(*number)
                });
                Contents::of_groups(
                    table.clone(),
                    partition_values.clone(),
                    own.cloned().collect(),
                    *is_remote,
                )
            }
            Portion::Share(share) => share.of(&export.contents),
        };
        contents.partitions.clone_from(partitions);
        self.with_contents(contents)
    }
}
