//! A transactional table's layout: from its directories and a snapshot of ids, to files and deleted rows.
//!
//! Nothing is watched. A committed directory never changes, so a layout holds until the table's write ids
//! or its compactions do, and the next one looks only into directories that are new. But one write gives
//! its directories the same name in every partition, and partitions can move, so a name alone proves nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::HashMap;
use llap_core::Result;
use llap_core::transaction::{Transactional, ValidIds, Visibility};
use llap_store::{Entry, Location, Stores};

use super::source::Source;
use crate::acid::{Children, Directory, DirectoryKind};

pub(crate) struct Layout {
    pub partitions: Vec<Sources>,
    /// The chosen directories, as their partitions listed them.
    entries: HashMap<Location, Entry>,
    pub(super) writes: ValidIds,
    pub(super) partition_digest: std::sync::OnceLock<u64>,
    compaction: i64,
    /// The compactions that directories were named for, ascending: those that had committed, and the rest.
    committed: Vec<i64>,
    uncommitted: Vec<i64>,
    is_outdated: AtomicBool,
    /// Whether even the directories that it knows may have changed.
    is_distrusted: AtomicBool,
}

/// What a snapshot reads of one partition, oldest first.
pub(crate) struct Sources {
    pub inserts: Vec<Arc<Source>>,
    pub deletes: Arc<[Arc<Source>]>,
}

/// A chosen directory, or a partition's originals.
struct Wanted {
    partition: usize,
    location: Location,
    directory: Option<Directory>,
    valid: Option<ValidIds>,
    /// The source of last time, if it is sure to be the same.
    kept: Option<Arc<Source>>,
    /// Otherwise, the files that are known and the number of directories that hold the others.
    files: Vec<Entry>,
    walks: usize,
}

impl Layout {
    /// Lists each partition, and then the chosen directories that `old` lacks: two rounds of requests.
    /// `is_redefined` says that the table or its partitions have changed in the catalog since `old`.
    pub fn list(
        stores: &Arc<Stores>,
        partitions: &[Location],
        (kind, visibility): (Transactional, &Visibility),
        old: Option<&Self>,
        is_redefined: bool,
    ) -> Result<Self> {
        let trusted = old.filter(|old| !old.is_distrusted.load(Ordering::Relaxed));
        let is_known = |entry: &Entry| {
            trusted.is_some_and(|old| old.entries.get(&entry.location) == Some(entry))
                && (entry.tag.is_some() || !is_redefined)
        };
        let mut chosen_entries = HashMap::default();
        let old_sources = old.into_iter().flat_map(Self::sources);
        let old_sources: HashMap<_, _> = old_sources.map(|source| (&source.location, source)).collect();
        let (mut wanted, mut to_walk, mut compactions) = (Vec::new(), Vec::new(), Vec::new());
        for (partition, entries) in stores.list_all(partitions)?.into_iter().enumerate() {
            let Children { directories, entries, originals, choice } =
                Children::new(stores, &partitions[partition], entries, visibility)?;
            compactions
                .extend(directories.iter().map(|directory| directory.transaction).filter(|id| *id > 0));
            if choice.base.is_none() && !originals.is_empty() {
                let (trees, files): (Vec<_>, _) = originals.into_iter().partition(|entry| entry.is_directory);
                let (location, walks) = (partitions[partition].clone(), trees.len());
                wanted.push(Wanted {
                    partition,
                    location,
                    directory: None,
                    valid: None,
                    kept: None,
                    files,
                    walks,
                });
                to_walk.extend(trees.into_iter().map(|entry| entry.location));
            }
            for place in choice.base.into_iter().chain(choice.deltas) {
                let (directory, location) = (directories[place], entries[place].location.clone());
                chosen_entries.insert(location.clone(), entries[place].clone());
                let valid =
                    partly_valid(&directory, &visibility.writes).filter(|_| kind == Transactional::Full);
                let kept = old_sources
                    .get(&location)
                    .filter(|old| is_known(&entries[place]) && old.valid.is_none() && valid.is_none());
                to_walk.extend(kept.is_none().then(|| location.clone()));
                let (walks, kept) = (usize::from(kept.is_none()), kept.map(|old| Arc::clone(old)));
                wanted.push(Wanted {
                    partition,
                    location,
                    directory: Some(directory),
                    valid,
                    kept,
                    files: Vec::new(),
                    walks,
                });
            }
        }

        let mut walked = stores.walk_visible(&to_walk)?.into_iter();
        let mut chosen = vec![(Vec::new(), Vec::new()); partitions.len()];
        for Wanted { partition, location, directory, valid, kept, mut files, walks } in wanted {
            files.extend(walked.by_ref().take(walks).flatten());
            let old = old_sources.get(&location).copied();
            let source =
                kept.map_or_else(|| Source::new(stores, (location, directory), files, valid, old), Ok)?;
            let (inserts, deletes) = &mut chosen[partition];
            match directory.map(|directory| directory.kind) {
                Some(DirectoryKind::DeleteDelta) => {
                    deletes.extend((kind == Transactional::Full).then_some(source))
                }
                _ => inserts.push(source),
            }
        }
        compactions.sort_unstable();
        compactions.dedup();
        let (committed, uncommitted) =
            compactions.iter().partition(|id| visibility.transactions.is_valid(**id));
        Ok(Self {
            partitions: chosen
                .into_iter()
                .map(|(inserts, deletes)| Sources { inserts, deletes: deletes.into() })
                .collect(),
            entries: chosen_entries,
            writes: visibility.writes.clone(),
            partition_digest: Default::default(),
            compaction: visibility.compaction,
            committed,
            uncommitted,
            is_outdated: AtomicBool::new(false),
            is_distrusted: AtomicBool::new(false),
        })
    }

    /// Whether a new listing would choose the same directories. Its cost follows the open transactions.
    pub fn holds(&self, Visibility { writes, transactions, compaction }: &Visibility) -> bool {
        !self.is_outdated.load(Ordering::Relaxed)
            && (&self.writes, self.compaction) == (writes, *compaction)
            && self.committed.last().is_none_or(|last| *last <= transactions.high_watermark)
            && transactions.open.iter().all(|id| self.committed.binary_search(id).is_err())
            && !self.uncommitted.iter().any(|id| transactions.is_valid(*id))
    }

    /// Makes the next snapshot list the partitions again.
    pub fn outdate(&self) {
        self.is_outdated.store(true, Ordering::Relaxed);
    }

    /// Makes it look into every directory too. Files that are the same stay cached.
    pub fn distrust(&self) {
        self.is_distrusted.store(true, Ordering::Relaxed);
        self.outdate();
    }

    pub fn sources(&self) -> impl Iterator<Item = &Arc<Source>> {
        self.partitions.iter().flat_map(Sources::all)
    }
}

impl Sources {
    pub fn all(&self) -> impl Iterator<Item = &Arc<Source>> {
        self.inserts.iter().chain(&*self.deletes)
    }
}

/// The valid writes of a delta that also holds others. Only ids in its range are kept, so that what is
/// cached for it outlasts other writes.
fn partly_valid(delta: &Directory, writes: &ValidIds) -> Option<ValidIds> {
    if delta.kind == DirectoryKind::Base || writes.all_valid(delta.writes()) {
        return None;
    }
    let mut valid = writes.capped(delta.last_write);
    valid.open.retain(|id| *id >= delta.first_write);
    // A compaction leaves aborted rows out.
    valid.aborted.retain(|id| *id >= delta.first_write && delta.transaction == 0);
    Some(valid).filter(|valid| !valid.all_valid(delta.writes()))
}
