//! What has been inserted into a transactional or a Delta table since an earlier snapshot, for materialized views.
//!
//! Both parts keep the table's groups, so what is cached of the whole serves them.

use std::sync::Arc;

use foldhash::HashSet;
use llap_core::TableStatistics;
use llap_core::transaction::ValidIds;
use llap_delta::File;

use super::contents::{Contents, ListedPartition};
use super::group::{GONE, PlacedGroup};
use super::snapshot::Snapshot;
use super::source::Source;
use crate::acid::DirectoryKind;
use crate::delta::View;
use crate::statistics::{fingerprint, mix};

/// A table's rows in two parts.
pub struct Increment {
    /// Those of the earlier snapshot, if `old_partitions` is the [`Snapshot::partition_digest`] that it had.
    pub old: Snapshot,
    pub old_partitions: u64,
    /// `None` if there are none.
    pub new: Option<Snapshot>,
}

impl Snapshot {
    /// Stands, in any process, for the partitions of a transactional table that have been written.
    pub fn partition_digest(&self) -> u64 {
        let Some(layout) = &self.contents.layout else { return 0 };
        *layout.partition_digest.get_or_init(|| {
            let pairs = self.contents.partitions.iter().zip(&layout.partitions);
            digest(pairs.filter(|(_, sources)| !sources.inserts.is_empty()).map(|(partition, _)| partition))
        })
    }

    /// `None` if a later write has removed rows, or a compaction has mixed its rows with older ones.
    /// `statistics` are the whole table's.
    pub fn since(&self, earlier: &ValidIds, statistics: &TableStatistics) -> Option<Increment> {
        let layout = self.contents.layout.as_ref()?;
        let is_new = |source: &Source| {
            source.directory.is_some_and(|directory| layout.writes.adds_to(earlier, directory.writes()))
        };
        let is_only_new = |source: &Source| {
            source
                .directory
                .is_some_and(|it| it.kind == DirectoryKind::Delta && !earlier.any_valid(it.writes()))
        };
        let (mut new_files, mut old_partitions) = (HashSet::default(), Vec::new());
        for (partition, sources) in self.contents.partitions.iter().zip(&layout.partitions) {
            let new = sources.inserts.iter().filter(|source| is_new(source));
            // A partition with nothing old counts as new. If it is not, the digest tells.
            if new.clone().count() < sources.inserts.len() {
                if !new.clone().all(|source| is_only_new(source))
                    || sources.deletes.iter().any(|it| is_new(it))
                {
                    return None;
                }
                old_partitions.push(partition);
            }
            new_files.extend(new.flat_map(|source| &source.files).map(|file| file.id));
        }
        Some(self.divide(&new_files, digest(old_partitions), statistics))
    }

    /// The same for the snapshot of a Delta table's `view`. `None` unless each file of the earlier version
    /// is still there with the same rows, and the log still has that version.
    pub fn since_version(
        &self,
        view: &View,
        earlier: u64,
        statistics: &TableStatistics,
    ) -> Option<Increment> {
        let (now, then) = (&view.state, view.shared.log.at(earlier).ok()?);
        let stays = |(key, old): (&Arc<str>, &Arc<File>)| {
            now.files.get(key).is_some_and(|file| file.deletion_vector == old.deletion_vector)
        };
        if now.metadata != then.metadata || !then.files.iter().all(stays) {
            return None;
        }
        let added = now.files.iter().filter(|(key, _)| !then.files.contains_key(*key));
        let added = added.map(|(_, file)| file.location(&now.root).ok()).collect::<Option<HashSet<_>>>()?;
        let files =
            self.contents.groups.iter().flat_map(|it| it.files().map(|(file, _)| &it.group.files[file]));
        let new_files: HashSet<_> = files.filter(|it| added.contains(&it.location)).map(|it| it.id).collect();
        (new_files.len() == added.len()).then(|| self.divide(&new_files, self.partition_digest(), statistics))
    }

    fn divide(&self, new_files: &HashSet<u64>, old_partitions: u64, whole: &TableStatistics) -> Increment {
        let part = |is_new: bool| self.part(&|file| new_files.contains(&file) == is_new, whole);
        Increment { old: part(false), old_partitions, new: (!new_files.is_empty()).then(|| part(true)) }
    }

    /// Whether each write since `earlier` has left a directory. Hive takes a write id for `ALTER TABLE` too.
    pub fn shows_each_write_since(&self, earlier: &ValidIds) -> bool {
        let Some(layout) = &self.contents.layout else { return false };
        let mut spans: Vec<_> = layout
            .sources()
            .filter_map(|it| it.directory)
            .map(|it| (it.first_write, it.last_write))
            .collect();
        spans.sort_unstable();
        let mut next = 1;
        for (first, last) in spans {
            if first > next && layout.writes.adds_to(earlier, next..=first - 1) {
                return false;
            }
            next = next.max(last.saturating_add(1));
        }
        !layout.writes.adds_to(earlier, next..=i64::MAX)
    }

    /// The files whose ids are wanted.
    fn part(&self, is_wanted: &dyn Fn(u64) -> bool, whole: &TableStatistics) -> Self {
        let (mut groups, mut bytes, mut all_bytes) = (Vec::new(), 0, 0);
        for placed in &self.contents.groups {
            let mut partitions = vec![GONE; placed.partitions.len()];
            for (place, partition) in placed.files() {
                let file = &placed.group.files[place];
                all_bytes += file.size();
                if is_wanted(file.id) {
                    (bytes, partitions[place]) = (bytes + file.size(), partition as u32);
                }
            }
            if partitions.iter().any(|partition| *partition != GONE) {
                groups.push(PlacedGroup { partitions, ..placed.clone() });
            }
        }
        let Contents { table, partition_values, is_remote, .. } = &*self.contents;
        let mut contents =
            Contents::of_groups(Arc::clone(table), partition_values.clone(), groups, *is_remote);
        contents.partitions.clone_from(&self.contents.partitions);
        contents.layout.clone_from(&self.contents.layout);
        let rows = (whole.rows as f64 * bytes as f64 / all_bytes.max(1) as f64).ceil() as u64;
        contents.estimate = TableStatistics { rows, columns: whole.columns.clone() }.into();
        self.with_contents(contents)
    }
}

fn digest<'a>(partitions: impl IntoIterator<Item = &'a ListedPartition>) -> u64 {
    let of = |partition: &ListedPartition| {
        let directory = partition.directory.to_string();
        partition
            .values
            .iter()
            .chain([&directory])
            .fold(0, |all, text| mix(all ^ fingerprint(text.as_bytes())))
    };
    partitions.into_iter().map(of).fold(0, u64::wrapping_add)
}
