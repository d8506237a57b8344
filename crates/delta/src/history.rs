//! A table's past: when each version was made, and which rows each commit changed.

use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashMap;
use llap_core::{DataType, Error, Field, Result};
use llap_store::Entry;
use serde_json::{Map, Value as Json};

use crate::actions::{Actions, File};
use crate::log::{Log, version_of};
use crate::schema::Columns;
use crate::state::State;
use crate::vector::Vector;

/// The commits that a log still has, oldest first.
pub struct History<'a> {
    log: &'a Log,
    /// Each with its file's time, moved on where that is no later than the one before.
    commits: Vec<(u64, Entry, i64)>,
    /// From this version on, commits hold their own times.
    first_stamped: u64,
    latest: Arc<State>,
}

pub struct Commit {
    pub version: u64,
    pub millis: i64,
    pub info: Map<String, Json>,
}

/// Rows that one commit changed in one way.
pub struct ChangedRows {
    pub version: u64,
    pub millis: i64,
    pub file: File,
    /// None if the file has it for each row.
    pub change_type: Option<&'static str>,
    /// The rows are those in `only`, if there is one, that are not in `except`.
    pub only: Option<Vector>,
    pub except: Option<Vector>,
}

impl Log {
    pub fn history(&self) -> Result<History<'_>> {
        let (latest, mut millis) = (self.latest()?, i64::MIN);
        let commit = |entry: Entry| {
            let version = version_of(&entry).filter(|version| *version <= latest.version)?;
            millis = entry.modified_millis.max(millis + 1);
            Some((version, entry, millis))
        };
        let commits = self.list()?.into_iter().filter_map(commit).collect();
        let enabled = latest.metadata.property("delta.inCommitTimestampEnablementVersion");
        let enabled = enabled.and_then(|version| version.parse().ok()).unwrap_or(0);
        let first_stamped = if latest.has_commit_timestamps() { enabled } else { u64::MAX };
        Ok(History { log: self, commits, first_stamped, latest })
    }
}

impl History<'_> {
    /// The newest first.
    pub fn last(&self, count: usize) -> Result<Vec<Commit>> {
        let mut commits = Vec::new();
        self.read(
            self.commits.len().saturating_sub(count)..self.commits.len(),
            &mut |version, millis, it| {
                commits.push(Commit { version, millis, info: it.info });
                Ok(())
            },
        )?;
        commits.reverse();
        Ok(commits)
    }

    /// The version that the table had then.
    pub fn version_at(&self, millis: i64) -> Result<u64> {
        let count = self.count_until(millis)?.checked_sub(1);
        let too_early = || Error::semantic("The table's log has no version as early as that time");
        count.map(|place| self.commits[place].0).ok_or_else(too_early)
    }

    /// The first version that was made then or later. It may not exist yet.
    pub fn version_from(&self, millis: i64) -> Result<u64> {
        match self.count_until(millis.saturating_sub(1))? {
            // Commits since that time may have been cleaned away.
            0 if self.commits.first().is_none_or(|first| first.0 > 0) => self.version_at(millis),
            count => Ok(self.commits.get(count).map_or(self.latest.version + 1, |commit| commit.0)),
        }
    }

    /// The changes in some versions, to be read with the columns of `last`, which is the last of them.
    pub fn changes(&self, versions: RangeInclusive<u64>, last: &State) -> Result<Vec<ChangedRows>> {
        if versions.is_empty() {
            return Ok(Vec::new());
        }
        let start = self.commits.partition_point(|commit| commit.0 < *versions.start());
        let end = self.commits.partition_point(|commit| commit.0 <= *versions.end());
        if (end - start) as u64 != versions.end() - versions.start() + 1 {
            let oldest = self.commits.first().map_or(self.latest.version, |commit| commit.0);
            return Err(self.log.no_such_version(*versions.start(), oldest, self.latest.version));
        }
        let mut changes = Vec::new();
        self.read(start..end, &mut |version, millis, mut actions| {
            let lacks_sizes = actions.removed.iter().any(|file| file.size.is_none());
            if version > 0 && (lacks_sizes || actions.metadata.is_some()) {
                let before = self.log.at(version - 1)?;
                let has_older_rows = version > *versions.start() || !actions.removed.is_empty();
                if has_older_rows && !reads_as(&before.columns, &last.columns) {
                    let what = format!("Reading changes across the new schema of version {version}");
                    return Err(Error::unsupported(what));
                }
                for file in actions.removed.iter_mut().filter(|file| file.size.is_none()) {
                    if let Some(added) = before.files.get(&*file.key(&last.root)) {
                        *file = added.removal(file.data_change);
                    }
                }
            }
            changes.extend(changed_rows(actions, last, version, millis)?);
            Ok(())
        })?;
        Ok(changes)
    }

    /// How many commits were made then or earlier.
    fn count_until(&self, millis: i64) -> Result<usize> {
        let (mut low, mut high) = (0, self.commits.len());
        while low < high {
            let middle = low.midpoint(high);
            let (version, _, mut made) = self.commits[middle];
            if version >= self.first_stamped {
                self.read(middle..middle + 1, &mut |_, stamp, _| {
                    made = stamp;
                    Ok(())
                })?;
            }
            if made <= millis { low = middle + 1 } else { high = middle }
        }
        Ok(low)
    }

    /// Gives the version, the time and the actions of the commits at these places.
    fn read(
        &self,
        places: std::ops::Range<usize>,
        visit: &mut dyn FnMut(u64, i64, Actions) -> Result<()>,
    ) -> Result<()> {
        let entries: Vec<_> = self.commits[places.clone()].iter().map(|commit| commit.1.clone()).collect();
        let mut commits = self.commits[places].iter();
        self.log.read_each(&entries, &mut |_, actions| {
            let (version, _, millis) = commits.next().expect("each entry is of a commit");
            let stamp = actions.info.get("inCommitTimestamp").and_then(Json::as_i64);
            visit(*version, stamp.filter(|_| *version >= self.first_stamped).unwrap_or(*millis), actions)
        })
    }
}

/// A commit's change files say it all. Without any, its added and removed files do.
fn changed_rows(actions: Actions, state: &State, version: u64, millis: i64) -> Result<Vec<ChangedRows>> {
    let rows =
        |file, change_type, only, except| ChangedRows { version, millis, file, change_type, only, except };
    if !actions.changes.is_empty() {
        return Ok(actions.changes.into_iter().map(|file| rows(file, None, None, None)).collect());
    }
    let (root, mut changes) = (&state.root, Vec::new());
    let sides = [("delete", &actions.removed, &actions.added), ("insert", &actions.added, &actions.removed)];
    for (change_type, files, opposite) in sides {
        let opposite: HashMap<_, _> = opposite.iter().map(|file| (file.key(root), file)).collect();
        for file in files.iter().filter(|file| file.data_change) {
            // A file on both sides has only had its deletion vector changed.
            let only = match opposite.get(&file.key(root)).map(|other| Vector::of(other, root)).transpose()? {
                Some(None) => continue,
                only => only.flatten(),
            };
            changes.push(rows(file.clone(), Some(change_type), only, Vector::of(file, root)?));
        }
    }
    Ok(changes)
}

/// Whether files that were written with the `old` columns read rightly with the `new`.
fn reads_as(old: &Columns, new: &Columns) -> bool {
    let stored = |columns: &[crate::Column]| columns.iter().map(|it| it.stored.clone()).collect::<Vec<_>>();
    let is_kept = |old: &crate::Column| new.data.iter().any(|new| new.stored.name == old.stored.name);
    stored(&old.partition) == stored(&new.partition)
        && old.data.iter().all(is_kept)
        && members_agree(&stored(&old.data), &stored(&new.data))
}

fn members_agree(old: &[Field], new: &[Field]) -> bool {
    let pairs = old.iter().filter_map(|old| Some((old, new.iter().find(|new| new.name == old.name)?)));
    pairs.into_iter().all(|(old, new)| match (&old.data_type, &new.data_type) {
        (DataType::Struct(old), DataType::Struct(new)) => members_agree(old, new),
        (old, new) => match old.element().zip(new.element()) {
            Some((old, new)) => members_agree(&[Field::new("", old)], &[Field::new("", new)]),
            None => old == new,
        },
    })
}
