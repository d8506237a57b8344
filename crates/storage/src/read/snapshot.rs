//! One query's view of a table.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use llap_core::{Cancellation, ColumnRange, Result, TableStatistics};
use llap_store::cancellable;
use llap_vector::{Extremes, ScanRequest, SegmentStream, TableSource};

use super::contents::{Contents, placed_files};
use super::entry::SegmentCache;
use super::lasting::{Lasting, Slot};
use super::load::Loader;
use super::manifest::Export;
use super::pool::IoPool;
use super::remote::RemoteView;
use super::stream::Stream;
use super::{estimate, extremes};
use crate::epoch::Epoch;

/// Footers are read one after another, so past this many files a scan of a remote table is quicker.
const MOST_REMOTE_FOOTERS: usize = 16;

/// Reads the same rows for as long as it lives, whatever commits follow. If another program changes a
/// file that it has yet to read, the scan fails.
#[derive(Clone)]
pub struct Snapshot {
    pub(super) contents: Arc<Contents>,
    epoch: Arc<Epoch>,
    cache: Arc<SegmentCache>,
    pub(super) lasting: Option<Lasting>,
    pub(super) io: Arc<IoPool>,
    skips_parts: bool,
    is_cached: bool,
    /// If there is one, `contents` are right only in their partitions, and it gives the files.
    remote: Option<Arc<RemoteView>>,
    /// While it lives, commits keep the remote files that they remove.
    _reader: Option<Arc<()>>,
}

/// Stands for the rows that a query has read from a snapshot.
pub struct Witness {
    version: u64,
    /// Of a remote table, the partitions that the query listed. It read no others.
    listed: Option<BooleanBuffer>,
}

impl Snapshot {
    pub(crate) fn new(
        contents: Arc<Contents>,
        epoch: Arc<Epoch>,
        (cache, lasting): (Arc<SegmentCache>, Option<Lasting>),
        io: Arc<IoPool>,
    ) -> Self {
        Self {
            contents,
            epoch,
            cache,
            lasting,
            io,
            skips_parts: true,
            is_cached: true,
            remote: None,
            _reader: None,
        }
    }

    pub(crate) fn with_remote(self, remote: RemoteView, reader: Arc<()>) -> Self {
        Self { remote: Some(Arc::new(remote)), _reader: Some(reader), ..self }
    }

    /// Contents with the right files in the `wanted` partitions, or in all.
    pub(super) fn listed(&self, wanted: Option<&BooleanBuffer>) -> Result<Arc<Contents>> {
        self.remote.as_ref().map_or_else(|| Ok(self.contents.clone()), |remote| remote.contents(wanted))
    }

    /// Take it after the query's scans. `None` if the snapshot is read past the cache.
    pub fn witness(&self) -> Option<Witness> {
        let (version, listed) = match &self.remote {
            Some(remote) => remote.listed_so_far().map(|(version, listed)| (version, Some(listed)))?,
            None => (self.version()?, None),
        };
        self.is_cached.then_some(Witness { version, listed })
    }

    /// Whether that query would read the same rows from this snapshot.
    pub fn agrees_with(&self, Witness { version, listed }: &Witness) -> Result<bool> {
        Ok(match listed {
            Some(listed) if self.is_cached && listed.len() == self.partition_count() => {
                self.listed(Some(listed))?.version == *version
            }
            _ => self.version() == Some(*version),
        })
    }

    /// The same rows, read past the cache: `hive.llap.io.enabled=false`.
    pub fn without_cache(&self) -> Self {
        let cache = Arc::new(SegmentCache::new(0, Box::new(llap_cache::Fifo::default())));
        Self { cache, is_cached: false, ..self.without_disk_cache() }
    }

    /// The same rows, of a table that will not outlast the process.
    pub fn without_disk_cache(&self) -> Self {
        Self { lasting: None, ..self.clone() }
    }

    /// The same rows, read without asking the files' statistics what to skip.
    pub fn without_skipping(&self) -> Self {
        Self { skips_parts: false, ..self.clone() }
    }

    /// The same rows, with each file as a partition that has the file's URI as a last value.
    pub fn by_file(&self) -> Result<Self> {
        Ok(Self { contents: Arc::new(self.listed(None)?.by_file()), remote: None, ..self.clone() })
    }

    pub(super) fn with_contents(&self, contents: Contents) -> Self {
        Self { contents: Arc::new(contents), remote: None, ..self.clone() }
    }

    /// For daemons that will scan no other partitions than the `wanted` ones.
    pub fn export(&self, wanted: Option<&BooleanBuffer>) -> Result<Export> {
        let Self { skips_parts, is_cached, .. } = *self;
        Ok(Export { contents: self.listed(wanted)?, epoch: self.epoch.clone(), skips_parts, is_cached })
    }

    /// Guesses for all columns, from the footers or samples of a few files. They are kept until the
    /// table changes. Partition columns have exact bounds and distinct counts.
    pub fn estimate(&self) -> Result<TableStatistics> {
        let contents =
            self.remote.as_ref().map_or_else(|| Ok(self.contents.clone()), |remote| remote.sample())?;
        let estimate = || {
            let mut statistics = self.estimate_data_columns(&contents);
            statistics.columns.extend(estimate::partition_columns(&contents, statistics.rows));
            statistics
        };
        Ok(contents.estimate.get_or_init(estimate).clone())
    }

    /// On disk it lies under the files that a first query samples, though it may come from more.
    fn estimate_data_columns(&self, contents: &Contents) -> TableStatistics {
        let slot = self.lasting.as_ref().filter(|_| contents.is_remote).and_then(|lasting| {
            let files = match self.remote {
                Some(_) => {
                    placed_files(contents.sampled_partitions().map(|index| &contents.partitions[index]))
                }
                None => placed_files(&contents.partitions),
            };
            lasting.of_estimate(&files, contents.partitions.len()).filter(|_| !files.is_empty())
        });
        slot.and_then(Slot::value).unwrap_or_else(|| {
            let statistics = estimate::data_columns(contents, &self.loader(Vec::new()));
            // With no rows, the store may have been down.
            slot.filter(|_| statistics.rows > 0).inspect(|slot| slot.keep_value(&statistics));
            statistics
        })
    }

    /// A partition's values, as the catalog has them.
    pub fn partition_texts(&self, partition: usize) -> &[String] {
        &self.contents.partitions[partition].values
    }

    /// The sizes of the files that are not empty, in the partitions that `is_wanted` picks.
    pub fn file_sizes(&self, is_wanted: impl FnMut(usize) -> bool) -> Result<Vec<u64>> {
        let wanted = BooleanBuffer::collect_bool(self.partition_count(), is_wanted);
        let contents = self.listed(Some(&wanted))?;
        let files = wanted.set_indices().flat_map(|partition| &contents.partitions[partition].listing.files);
        Ok(files.map(|file| file.size()).collect())
    }

    /// The size of all the table's files.
    pub fn bytes(&self) -> Result<u64> {
        Ok(self.file_sizes(|_| true)?.into_iter().sum())
    }

    pub(super) fn loader(&self, ranges: Vec<ColumnRange>) -> Loader {
        Loader::new((self.cache.clone(), self.lasting.clone()), self.epoch.clone(), ranges)
    }
}

impl TableSource for Snapshot {
    fn partition_count(&self) -> usize {
        self.contents.partitions.len()
    }

    fn partition_values(&self) -> &[ArrayRef] {
        &self.contents.partition_values
    }

    fn version(&self) -> Option<u64> {
        (self.is_cached && self.remote.is_none()).then_some(self.contents.version)
    }

    fn scan(&self, mut request: ScanRequest) -> Result<Box<dyn SegmentStream>> {
        if !self.skips_parts {
            request.ranges.clear();
        }
        let loader = self.loader(std::mem::take(&mut request.ranges));
        let contents = cancellable(&request.cancellation, || self.listed(request.partitions.as_ref()))?;
        Ok(Box::new(Stream::start(contents, loader, self.io.clone(), request)?))
    }

    fn extremes(
        &self,
        column: usize,
        partitions: Option<&BooleanBuffer>,
        cancellation: &Cancellation,
    ) -> Option<Extremes> {
        let contents = cancellable(cancellation, || self.listed(partitions))
            .ok()
            .filter(|it| it.unit_share.is_none())?;
        let is_wanted =
            |(_, partition): &(_, usize)| partitions.is_none_or(|wanted| wanted.value(*partition));
        let mut files = contents.groups.iter().flat_map(|placed| placed.files()).filter(is_wanted);
        if contents.is_remote && files.nth(MOST_REMOTE_FOOTERS).is_some() {
            return None;
        }
        extremes::of_table(&contents, &self.loader(Vec::new()), column, partitions, cancellation)
    }
}
