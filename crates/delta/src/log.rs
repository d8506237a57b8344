//! One table's log, and the latest state that has been read from it.

use std::sync::Arc;

use bytes::Bytes;
use llap_core::{Code, Error, Result};
use llap_store::{Entry, Location, Stores};
use parking_lot::Mutex;

use crate::actions::Actions;
use crate::kernel::Kernel;
use crate::state::{Replay, State};

pub(crate) const LOG_DIRECTORY: &str = "_delta_log";
/// How many entries are fetched at once.
pub(crate) const BATCH: usize = 64;
const MOST_LISTINGS: usize = 3;

pub struct Log {
    pub(crate) stores: Arc<Stores>,
    pub(crate) root: Location,
    /// Locked while new entries are read, so that queries that arrive together read them once.
    latest: Mutex<Option<Arc<State>>>,
    /// Spares this process's writers from racing each other for a version.
    pub(crate) commit_turn: Mutex<()>,
}

pub(crate) fn commit_name(version: u64) -> String {
    format!("{version:020}.json")
}

pub(crate) fn version_of(entry: &Entry) -> Option<u64> {
    entry.location.name().strip_suffix(".json").filter(|digits| digits.len() == 20)?.parse().ok()
}

/// The files of a log never change, though a link or a rename changes what a store says of them.
pub(crate) fn read_all(stores: &Stores, entries: &[Entry]) -> Result<Vec<Bytes>> {
    let whole: Vec<_> = entries.iter().map(|entry| entry.clone().prefix(entry.size)).collect();
    let read = stores.read_files(&whole.iter().collect::<Vec<_>>())?.into_iter().zip(entries);
    read.map(|(bytes, entry)| bytes.ok_or_else(|| llap_store::changed(&entry.location))).collect()
}

impl Log {
    pub fn new(stores: Arc<Stores>, root: Location) -> Self {
        Self { stores, root, latest: Mutex::default(), commit_turn: Mutex::default() }
    }

    pub fn root(&self) -> &Location {
        &self.root
    }

    pub fn exists(&self) -> Result<bool> {
        Ok(self.list()?.iter().any(|entry| !entry.location.is_hidden()))
    }

    /// The table as it is now. If nothing has changed, this is one look at two names: the entry that was
    /// read last, which shows that the table was not replaced, and the one that would follow it.
    pub fn latest(&self) -> Result<Arc<State>> {
        let known = self.latest.lock().clone();
        if let Some(known) = known
            && self.following(&known, 1)?.is_some_and(|entries| entries.is_empty())
        {
            return Ok(known);
        }
        let mut latest = self.latest.lock();
        let advanced = latest.as_ref().map(|known| self.advance(known)).transpose()?.flatten();
        let state = advanced.map_or_else(|| self.load(self.list()?, None), Ok)?;
        Ok(latest.insert(state).clone())
    }

    /// The table as it was.
    pub fn at(&self, version: u64) -> Result<Arc<State>> {
        let latest = self.latest()?;
        if version == latest.version {
            return Ok(latest);
        }
        let listed = self.list()?;
        let checkpoints = listed.iter().filter_map(|entry| entry.location.name().split_once(".checkpoint."));
        let start = listed.iter().filter_map(version_of).find(|version| *version == 0);
        let oldest = start.or_else(|| checkpoints.filter_map(|(digits, _)| digits.parse().ok()).min());
        let oldest = oldest.unwrap_or(latest.version);
        if !(oldest..=latest.version).contains(&version) {
            return Err(self.no_such_version(version, oldest, latest.version));
        }
        self.load(listed, Some(version))
    }

    pub(crate) fn no_such_version(&self, version: u64, oldest: u64, newest: u64) -> Error {
        Error::semantic(format!("The table has no version {version}: it has {oldest} to {newest}"))
    }

    pub(crate) fn commit_location(&self, version: u64) -> Location {
        self.root.join(LOG_DIRECTORY).join(commit_name(version))
    }

    /// A listing that a commit overtakes can show an entry without the one before it.
    pub(crate) fn list(&self) -> Result<Vec<Entry>> {
        let mut listed = Vec::new();
        for _ in 0..MOST_LISTINGS {
            listed = self.stores.list(&self.root.join(LOG_DIRECTORY))?;
            let versions: Vec<_> = listed.iter().filter_map(version_of).collect();
            if versions.windows(2).all(|pair| pair[0] + 1 == pair[1]) {
                break;
            }
        }
        Ok(listed)
    }

    pub(crate) fn read_each(
        &self,
        commits: &[Entry],
        visit: &mut dyn FnMut(&Entry, Actions) -> Result<()>,
    ) -> Result<()> {
        for batch in commits.chunks(BATCH) {
            for (entry, bytes) in batch.iter().zip(read_all(&self.stores, batch)?) {
                visit(entry, Actions::parse(&bytes, &entry.location)?)?;
            }
        }
        Ok(())
    }

    /// None if there is no such entry.
    pub(crate) fn read(&self, version: u64) -> Result<Option<Actions>> {
        let Some(entry) = self.stores.files(&[self.commit_location(version)])?.remove(0) else {
            return Ok(None);
        };
        Actions::parse(&read_all(&self.stores, std::slice::from_ref(&entry))?[0], &entry.location).map(Some)
    }

    /// Up to `count` entries after `state`. None if the log is no longer the one that it came from.
    fn following(&self, state: &State, count: u64) -> Result<Option<Vec<Entry>>> {
        let Some(newest) = &state.newest else { return Ok(None) };
        let later = (1..=count).map(|ahead| self.commit_location(state.version + ahead));
        let mut found = self.stores.files(&later.chain([newest.location.clone()]).collect::<Vec<_>>())?;
        // A local file's tag changes when its writer unlinks the name that it was staged under.
        let is_same = found.pop().flatten().is_some_and(|now| match now.location.is_remote() {
            true => now == *newest,
            false => (now.size, now.modified_millis) == (newest.size, newest.modified_millis),
        });
        Ok(is_same.then(|| found.into_iter().map_while(|entry| entry).collect()))
    }

    fn advance(&self, known: &Arc<State>) -> Result<Option<Arc<State>>> {
        const FIRST_COUNT: u64 = 2;
        let Some(mut entries) = self.following(known, FIRST_COUNT)? else { return Ok(None) };
        if entries.is_empty() {
            return Ok(Some(known.clone()));
        }
        let mut asked = FIRST_COUNT;
        while entries.len() as u64 == asked {
            let more = asked.min(BATCH as u64);
            let names = (1..=more).map(|ahead| self.commit_location(known.version + asked + ahead));
            entries.extend(self.stores.files(&names.collect::<Vec<_>>())?.into_iter().map_while(|it| it));
            asked += more;
        }
        let mut replay = Replay::after(known);
        self.read_each(&entries, &mut |_, actions| {
            replay.apply(actions);
            Ok(())
        })?;
        replay.finish(known.version + entries.len() as u64, entries.pop()).map(Some)
    }

    fn load(&self, listed: Vec<Entry>, version: Option<u64>) -> Result<Arc<State>> {
        if listed.iter().all(|entry| entry.location.is_hidden()) {
            let message = format!("{} is not a Delta table: it has no {LOG_DIRECTORY}", self.root);
            return Err(Error::new(Code::Io, message));
        }
        let (kernel, mut replay) = (Kernel::new(&self.stores, &self.root, listed), Replay::new(&self.root));
        let segment = kernel.segment(version)?;
        kernel
            .read_checkpoint(&segment, &["protocol", "metaData", "txn", "add"], &mut |it| replay.apply(it))?;
        self.read_each(&segment.commits, &mut |_, actions| {
            replay.apply(actions);
            Ok(())
        })?;
        replay.finish(segment.version, segment.newest)
    }
}
