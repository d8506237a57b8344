//! A daemon's copies of coordinators' snapshots, and its share of each.
//!
//! A group whose form is that of one in an earlier manifest is that group, so its columns stay cached
//! across commits and across coordinators. Each group is a *split*, which belongs to one slot. In a table of
//! a few large files, each unit of a file is.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use foldhash::{HashMap, HashSet};
use llap_core::text::zone;
use llap_core::{Cancellation, Error, Result, StorageDescriptor, TableName, array};
use llap_formats::{Schema, Settings, TransactionalOrc, readable_format};
use llap_store::Stores;
use llap_vector::{Extremes, ScanRequest, SegmentStream, TableSource};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::contents::Contents;
use super::derived::{Origin, Origins};
use super::entry::Item;
use super::file::{DataFile, new_id};
use super::group::{Group, PlacedGroup, Reading};
use super::lasting::Lasting;
use super::manifest::{Manifest, OriginForm, PROCESS, ReadingForm, Reference, to_bytes};
use super::snapshot::Snapshot;
use super::source::Source;
use crate::Storage;
use crate::epoch::Epoch;
use crate::statistics::{fingerprint, mix};

/// Queries of several moments, settings and coordinators run at once.
const MOST_VERSIONS: usize = 4;
/// A daemon does not hear of every drop, since other programs drop tables too.
const MOST_TABLES: usize = 4096;
const MOST_SHARES: usize = 8;
/// A table of few files would not spread evenly, so its large ones are divided. Every daemon then reads
/// all their footers.
const MOST_DIVIDED_FILES: usize = 256;
const DIVIDED_FILE_BYTES: u64 = 16 << 20;

pub struct Mirrors {
    storage: Arc<Storage>,
    /// By a table's name, with a number that grows with the time of its last use.
    tables: Mutex<HashMap<String, (u64, Arc<Versions>)>>,
}

/// The least recently used is first.
type Versions = Mutex<VecDeque<Mirror>>;

/// The splits that belong to `slot` when the cluster has these `slots`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    pub slots: Vec<u32>,
    pub slot: u32,
}

/// A coordinator's word that a name no longer stands for the table that it did.
#[derive(Clone, Serialize, Deserialize)]
pub struct Departure {
    name: TableName,
    /// Its later versions are those of a new table.
    moment: (u128, u64),
}

impl Departure {
    pub fn new(name: TableName) -> Self {
        Self { name, moment: (*PROCESS, new_id()) }
    }
}

struct Mirror {
    version: (u128, u64),
    partition_count: usize,
    contents: Arc<Contents>,
    shares: VecDeque<(Share, Arc<Contents>)>,
    /// By their serialized forms.
    groups: HashMap<Vec<u8>, Arc<Group>>,
    sources: HashMap<Vec<u8>, Arc<Source>>,
}

/// Rendezvous hashing: a slot that comes or goes takes or gives up only its own part.
pub fn owner_of(split: u64, slots: impl IntoIterator<Item = u32>) -> Option<u32> {
    slots.into_iter().max_by_key(|slot| mix(mix(split) ^ mix(u64::from(*slot))))
}

impl Share {
    /// Its splits of a table.
    pub(super) fn of(&self, whole: &Contents) -> Contents {
        let Contents { table, partition_values, groups, is_remote, .. } = whole;
        // How many files a scan of a partitioned table lists depends on the query, and affinity must not.
        let has_few_files = table.partition_columns.is_empty() && groups.len() <= MOST_DIVIDED_FILES;
        let divides = has_few_files && groups.iter().any(is_divisible);
        let own = groups.iter().filter(|placed| (divides && is_divisible(placed)) || self.owns(placed, 0));
        let mut contents =
            Contents::of_groups(table.clone(), partition_values.clone(), own.cloned().collect(), *is_remote);
        contents.unit_share = divides.then(|| self.clone());
        contents
    }

    /// For a group of the contents whose `unit_share` it is.
    pub(super) fn owns_unit(&self, placed: &PlacedGroup, unit: usize) -> bool {
        !is_divisible(placed) || self.owns(placed, unit)
    }

    fn owns(&self, placed: &PlacedGroup, unit: usize) -> bool {
        let file = fingerprint(placed.group.files[0].location.path().as_os_str().as_encoded_bytes());
        owner_of(file.wrapping_add(unit as u64), self.slots.iter().copied()) == Some(self.slot)
    }
}

/// Whether its stripes or row groups can be splits of their own.
fn is_divisible(PlacedGroup { group, .. }: &PlacedGroup) -> bool {
    group.files[0].size() >= DIVIDED_FILE_BYTES && group.reading.format.is_columnar()
}

impl Mirrors {
    pub fn new(storage: Arc<Storage>) -> Self {
        Self { storage, tables: Mutex::default() }
    }

    /// The table, or a share of it. `None` if its manifest is needed. The statement began at `began_seconds`.
    pub fn open(
        &self,
        reference: &Reference,
        share: Option<&Share>,
        began_seconds: i64,
    ) -> Result<Option<Arc<dyn TableSource>>> {
        let versions = self.versions_of(&reference.table.to_string());
        let mut versions = versions.lock();
        let known = versions.iter().position(|mirror| mirror.version == reference.version);
        let mut mirror = match (known.and_then(|place| versions.remove(place)), &reference.manifest) {
            (Some(mirror), _) => mirror,
            (None, Some(manifest)) => {
                Mirror::new(reference.version, manifest, &versions, &self.storage.stores)?
            }
            (None, None) => return Ok(None),
        };
        let contents = share.map_or(mirror.contents.clone(), |share| mirror.share(share));
        let partition_count = mirror.partition_count;
        self.storage.tables.owners.remember(&contents.table, &self.storage.cache);
        versions.push_back(mirror);
        if versions.len() > MOST_VERSIONS
            && let Some(old) = versions.pop_front()
        {
            self.retire(old, &versions);
        }

        let io = if contents.is_remote { self.storage.io.for_remote()? } else { self.storage.io.clone() };
        let epoch = Epoch::followed_by(reference.later_commits.iter().cloned());
        let shelf = self
            .storage
            .disk_cache
            .as_ref()
            .and_then(|disk| disk.shelf(&crate::shelf_name(&contents.table.name)));
        let lasting = shelf.map(|shelf| Lasting::since(shelf, began_seconds));
        let mut snapshot = Snapshot::new(contents, epoch, (self.storage.cache.clone(), lasting), io);
        if !reference.skips_parts {
            snapshot = snapshot.without_skipping();
        }
        if !reference.is_cached {
            snapshot = snapshot.without_cache();
        }
        Ok(Some(Arc::new(Mirrored { snapshot, partition_count })))
    }

    /// Frees the table's part of both tiers of the cache.
    pub fn forget(&self, Departure { name, moment }: &Departure) {
        self.storage.disk_cache.iter().for_each(|disk| disk.remove(&crate::shelf_name(name)));
        let Some((_, versions)) = self.tables.lock().get(&name.to_string()).cloned() else { return };
        let mut versions = versions.lock();
        let is_later = |mirror: &Mirror| mirror.version.0 == moment.0 && mirror.version.1 > moment.1;
        let (later, gone): (VecDeque<_>, _) = versions.drain(..).partition(is_later);
        gone.into_iter().for_each(|old| self.retire(old, &later));
        *versions = later;
    }

    fn versions_of(&self, table: &str) -> Arc<Versions> {
        let mut tables = self.tables.lock();
        if tables.len() > MOST_TABLES
            && let Some(oldest) = tables.values().map(|(used, _)| *used).min()
        {
            tables.retain(|_, (used, _)| *used != oldest);
        }
        let (used, versions) = tables.entry(table.to_owned()).or_default();
        *used = new_id();
        versions.clone()
    }

    /// Frees what only `old` needed.
    fn retire(&self, old: Mirror, others: &VecDeque<Mirror>) {
        let kept: HashSet<_> = others.iter().flat_map(Mirror::ids).collect();
        let gone: HashSet<_> = old.ids().filter(|id| !kept.contains(id)).collect();
        old.groups.values().filter(|group| gone.contains(&group.id)).for_each(|group| group.retire());
        if !gone.is_empty() {
            self.storage.cache.remove_where(|key, _| {
                gone.contains(&key.group) || matches!(key.item, Item::Live(mask) if gone.contains(&mask))
            });
        }
    }
}

impl Mirror {
    fn new(version: (u128, u64), bytes: &[u8], old: &VecDeque<Self>, stores: &Arc<Stores>) -> Result<Self> {
        let manifest: Manifest = postcard::from_bytes(bytes)
            .map_err(|error| Error::internal(format!("Cannot read a snapshot: {error}")))?;
        let table = manifest.table;

        let (mut sources, mut listed) = (HashMap::default(), Vec::new());
        for form in manifest.sources {
            let key = to_bytes(&form)?;
            let source = match old.iter().find_map(|old| old.sources.get(&key)) {
                Some(source) => source.clone(),
                None => Source::new(stores, (form.location, form.directory), form.files, form.valid, None)?,
            };
            listed.push(source.clone());
            sources.insert(key, source);
        }
        let deletes =
            manifest.deletes.iter().map(|places| places.iter().map(|it| listed[*it].clone()).collect());
        let deletes: Vec<Arc<[Arc<Source>]>> = deletes.collect();
        let origin = |form: OriginForm| Origin {
            source: listed[form.source].clone(),
            file: form.file,
            deletes: deletes[form.deletes].clone(),
        };
        let old_groups = old.iter().flat_map(|old| &old.contents.groups);
        let old_origins: HashMap<_, _> =
            old_groups.filter_map(|old| Some((old.group.id, old.origins.as_deref()?))).collect();

        let bucketing = (&table.storage.buckets, table.has_murmur_buckets());
        let readings =
            manifest.readings.into_iter().map(|form| Ok((to_bytes(&(&form, bucketing))?, reading(form)?)));
        let readings = readings.collect::<Result<Vec<_>>>()?;
        let (mut groups, mut placed) = (HashMap::default(), Vec::new());
        for form in manifest.groups {
            let (reading_key, reading) = &readings[form.reading];
            let key = [&reading_key[..], &to_bytes(&form.files)?[..]].concat();
            let group = old.iter().find_map(|old| old.groups.get(&key)).cloned().unwrap_or_else(|| {
                let files = form.files.into_iter().map(|file| Arc::new(DataFile::of_form(file, stores)));
                Arc::new(Group::new(table.id, reading, files.collect()))
            });
            let origins = form.origins.map(|files| {
                if !form.logged.is_empty() {
                    return Arc::new(Origins::of_log(form.logged, old_origins.get(&group.id).copied()));
                }
                let files = files.into_iter().map(|file| file.map(origin)).collect();
                Arc::new(Origins::new(files, old_origins.get(&group.id).copied()))
            });
            groups.insert(key, group.clone());
            placed.push(PlacedGroup { group, partitions: form.partitions, origins });
        }
        let values = manifest.partition_values.iter();
        let values = values.map(|(data_type, values)| array::from_values(data_type, values)).collect();
        Ok(Self {
            version,
            partition_count: manifest.partition_count,
            contents: Arc::new(Contents::of_groups(table, values, placed, manifest.is_remote)),
            shares: VecDeque::new(),
            groups,
            sources,
        })
    }

    /// It is kept, so that its version stays the same and joins can share what they build from it.
    fn share(&mut self, share: &Share) -> Arc<Contents> {
        if let Some((_, contents)) = self.shares.iter().find(|(known, _)| known == share) {
            return contents.clone();
        }
        let contents = Arc::new(share.of(&self.contents));
        self.shares.truncate(MOST_SHARES - 1);
        self.shares.push_front((share.clone(), contents.clone()));
        contents
    }

    /// Those that entries of the cache are kept under.
    fn ids(&self) -> impl Iterator<Item = u64> {
        let groups = self.groups.values().map(|group| group.id);
        groups.chain(self.sources.values().map(|source| source.id)).chain(self.contents.layout_ids())
    }
}

fn reading(form: ReadingForm) -> Result<Arc<Reading>> {
    let ReadingForm { classes, has_events, columns, properties, own_columns, .. } = form;
    let [serde, input_format] = classes.clone();
    let storage = StorageDescriptor { serde, input_format, ..StorageDescriptor::default() };
    let unknown = || Error::unsupported(format!("The time zone '{}' on a daemon", form.zone));
    let settings = Settings {
        zone: zone::find(&form.zone).ok_or_else(unknown)?,
        is_orc_positional: form.is_orc_positional,
        has_extended_booleans: form.has_extended_booleans,
        output_codec: None,
        remote_schema: form.remote_schema,
        jars: form.jars,
    };
    Ok(Arc::new(Reading {
        classes,
        has_events,
        format: if has_events { &TransactionalOrc } else { readable_format(&storage, &settings)? },
        schema: Arc::new(Schema { columns: columns.into_iter().collect(), properties, settings }),
        own_columns: own_columns.map(Arc::from),
        digest: Default::default(),
    }))
}

/// Its snapshot knows the partitions only by their values.
struct Mirrored {
    snapshot: Snapshot,
    partition_count: usize,
}

impl TableSource for Mirrored {
    fn partition_count(&self) -> usize {
        self.partition_count
    }

    fn partition_values(&self) -> &[ArrayRef] {
        self.snapshot.partition_values()
    }

    fn version(&self) -> Option<u64> {
        self.snapshot.version()
    }

    fn scan(&self, request: ScanRequest) -> Result<Box<dyn SegmentStream>> {
        self.snapshot.scan(request)
    }

    fn extremes(
        &self,
        column: usize,
        partitions: Option<&BooleanBuffer>,
        cancellation: &Cancellation,
    ) -> Option<Extremes> {
        self.snapshot.extremes(column, partitions, cancellation)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fourth_slot_takes_a_quarter_of_the_splits_and_no_other_moves() {
        let splits =
            (0..20_000).map(|day| fingerprint(format!("/warehouse/sales/day={day}/000000_0").as_bytes()));
        let (mut owned, mut moved) = ([0; 3], 0);
        for split in splits {
            let (before, after) = (owner_of(split, 0..3).unwrap(), owner_of(split, 0..4).unwrap());
            assert!(after == before || after == 3);
            owned[before as usize] += 1;
            moved += usize::from(after != before);
        }
        assert!((4_700..5_300).contains(&moved), "{moved}");
        assert!(owned.iter().all(|count| (6_300..7_000).contains(count)), "{owned:?}");
    }
}
