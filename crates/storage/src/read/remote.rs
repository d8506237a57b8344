//! The plain tables of remote stores, which tell nobody when they change.
//!
//! Each query lists again the partitions that it scans, when it scans them, and takes out of the result
//! the commits that followed its snapshot. Other partitions keep their last listing, so that unchanged
//! files stay in their groups and their columns in the cache.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_buffer::BooleanBuffer;
use llap_core::Result;
use llap_store::{Entry, Location, Stores};
use parking_lot::Mutex;

use super::contents::Contents;
use super::file::DataFile;
use super::group::{GONE, PlacedGroup};
use super::listing::Listing;
use super::load::Loader;
use super::pool::IoPool;
use super::tables::Tables;
use crate::epoch::Epoch;
use crate::statistics::{fingerprint, mix};

/// A group never spans two *blocks* of partitions, and a block's first listing covers all of it. So
/// listing more partitions changes no group that has been read.
const MEAN_BLOCK_PARTITIONS: u64 = 32;
const SAMPLED_PARTITIONS: usize = 8;
const KEYS_PER_PAGE: usize = 1000;
/// The pages of one listing come in turn, while those of many overlap.
const LISTINGS_PER_PAGE: usize = 16;

/// What one snapshot has listed.
pub(crate) struct RemoteView {
    tables: Arc<Tables>,
    stores: Arc<Stores>,
    epoch: Arc<Epoch>,
    /// After a failure the query does not wait for the store again.
    state: Mutex<Result<State>>,
}

struct State {
    contents: Arc<Contents>,
    /// For each partition, whether its listing is this snapshot's.
    is_fresh: Vec<bool>,
}

impl RemoteView {
    pub fn new(contents: Arc<Contents>, tables: Arc<Tables>, stores: Arc<Stores>, epoch: Arc<Epoch>) -> Self {
        let is_fresh = contents.partitions.iter().map(|partition| !partition.directory.is_remote()).collect();
        Self { tables, stores, epoch, state: Mutex::new(Ok(State { contents, is_fresh })) }
    }

    /// Contents that are right for the `wanted` partitions, or for all.
    pub(super) fn contents(&self, wanted: Option<&BooleanBuffer>) -> Result<Arc<Contents>> {
        self.refresh(|contents| {
            let is_wanted = |index: &usize| wanted.is_none_or(|wanted| wanted.value(*index));
            let all: Vec<_> = (0..contents.partitions.len()).collect();
            let blocks = all.chunk_by(|last, _| !ends_block(&contents.partitions[*last].directory));
            let is_due = |index: &usize| is_wanted(index) || !contents.partitions[*index].listing.is_listed;
            blocks.filter(|block| block.iter().any(is_wanted)).flatten().copied().filter(is_due).collect()
        })
    }

    /// The version of the contents, and the partitions for which they are right.
    pub(super) fn listed_so_far(&self) -> Option<(u64, BooleanBuffer)> {
        let state = self.state.lock();
        state.as_ref().ok().map(|state| (state.contents.version, state.is_fresh.iter().copied().collect()))
    }

    /// Contents with enough listed, now or by earlier queries, to guess at the whole.
    pub(super) fn sample(&self) -> Result<Arc<Contents>> {
        self.refresh(|contents| {
            let evenly = contents.sampled_partitions();
            let is_unlisted = |index: &usize| !contents.partitions[*index].listing.is_listed;
            evenly.filter(|index| contents.estimate.get().is_none() && is_unlisted(index)).collect()
        })
    }

    fn refresh(&self, choose: impl FnOnce(&Contents) -> Vec<usize>) -> Result<Arc<Contents>> {
        let mut guard = llap_core::waiting(|| self.state.lock());
        let state = guard.as_mut().map_err(|error| error.clone())?;
        let mut chosen = choose(&state.contents);
        chosen.retain(|index| !state.is_fresh[*index]);
        if chosen.is_empty() {
            return Ok(state.contents.clone());
        }
        let listed = match list(&self.stores, &state.contents, &chosen) {
            Ok(listed) => listed,
            Err(error) => {
                *guard = Err(error.clone());
                return Err(error);
            }
        };
        let own = state.contents.clone();
        state.contents = self.tables.revise(&own, |latest| {
            let kept = own.partitions.iter().zip(&latest.partitions).zip(&state.is_fresh);
            let mut listings: Vec<_> = kept
                .map(|((own, latest), is_fresh)| if *is_fresh { own } else { latest }.listing.clone())
                .collect();
            for (&index, mut files) in chosen.iter().zip(listed) {
                self.epoch.rewind(&own.partitions[index].directory, &mut files);
                listings[index] = Listing::of_entries(files, Some(&listings[index]), &self.stores);
            }
            latest.with_listings(listings)
        });
        chosen.iter().for_each(|index| state.is_fresh[*index] = true);
        Ok(state.contents.clone())
    }
}

/// Starts to read the footer of a large file that a scan will reach, so that such waits overlap. The scan
/// meets any error when it gets there.
pub(super) fn read_footer_early(
    placed: &PlacedGroup,
    wanted: Option<&BooleanBuffer>,
    loader: &Arc<Loader>,
    io: &IoPool,
) {
    let (group, partition) = (&placed.group, placed.partitions[0]);
    let is_wanted = partition != GONE && wanted.is_none_or(|wanted| wanted.value(partition as usize));
    if is_wanted && group.is_large() && loader.would_keep_metadata(group) {
        let (loader, group) = (loader.clone(), group.clone());
        io.spawn(move || loader.metadata(&group, 0));
    }
}

/// Whether a run of small files ends with the partition of this one.
pub(super) fn ends_block_after(file: &DataFile) -> bool {
    file.location.is_remote() && file.location.parent().as_ref().is_some_and(ends_block)
}

fn ends_block(directory: &Location) -> bool {
    let draw = || mix(fingerprint(directory.path().as_os_str().as_encoded_bytes()));
    directory.is_remote() && draw().is_multiple_of(MEAN_BLOCK_PARTITIONS)
}

/// The visible files of each chosen partition. Those that lie in the table's directory on an object
/// store come from one listing of that, if it has few pages for their number.
fn list(stores: &Stores, contents: &Contents, chosen: &[usize]) -> Result<Vec<Vec<Entry>>> {
    if contents.table.properties.contains_key(crate::SINGLE_FILE)
        && contents.table.partition_columns.is_empty()
    {
        let file = stores.entry(&contents.partitions[0].directory)?;
        if let Some(file) = file.filter(|entry| !entry.is_directory) {
            return Ok(vec![vec![file]]);
        }
    }
    let directories: Vec<_> = chosen.iter().map(|index| &contents.partitions[*index].directory).collect();
    let root = Location::parse(&contents.table.storage.location).ok().filter(|root| {
        let listed = contents.partitions.iter().filter(|partition| partition.listing.is_listed);
        let (count, files) =
            listed.fold((1, 1), |(count, files), it| (count + 1, files + it.listing.files.len()));
        let pages = (files * contents.partitions.len() / count).div_ceil(KEYS_PER_PAGE).max(1);
        let inside = directories.iter().filter(|directory| directory.is_visible_in(root)).count();
        root.kind().is_object_store() && inside >= pages * LISTINGS_PER_PAGE
    });
    let is_covered = |directory: &Location| root.as_ref().is_some_and(|root| directory.is_visible_in(root));
    let apart = directories.iter().copied().filter(|directory| !is_covered(directory));
    let mut listed = stores.walk_visible(&root.iter().chain(apart).cloned().collect::<Vec<_>>())?.into_iter();
    let whole = root.as_ref().and_then(|_| listed.next()).unwrap_or_default();
    let files_of = |directory: &Location| {
        if !is_covered(directory) {
            return listed.next().unwrap_or_default();
        }
        let later = &whole[whole.partition_point(|file| file.location <= *directory)..];
        later.iter().take_while(|file| file.location.starts_with(directory)).cloned().collect()
    };
    Ok(directories.into_iter().map(files_of).collect())
}

impl Contents {
    pub(super) fn sampled_partitions(&self) -> impl Iterator<Item = usize> {
        let count = self.partitions.len();
        (0..count).step_by(count.div_ceil(SAMPLED_PARTITIONS).max(1))
    }

    /// The table's directory, and those of its remote partitions that lie elsewhere.
    pub fn remote_homes(&self) -> Vec<Location> {
        let root = Location::parse(&self.table.storage.location).ok();
        let is_elsewhere =
            |it: &&Location| it.is_remote() && root.as_ref().is_none_or(|root| !it.starts_with(root));
        Vec::from_iter(BTreeSet::from_iter(self.directories().filter(is_elsewhere).chain(&root).cloned()))
    }

    /// What to multiply the rows of the listed partitions by, for those of all.
    pub(super) fn unlisted_growth(&self) -> f64 {
        let listed = self.partitions.iter().filter(|partition| partition.listing.is_listed).count();
        self.partitions.len() as f64 / listed.max(1) as f64
    }
}
