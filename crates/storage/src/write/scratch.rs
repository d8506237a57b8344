//! Where files wait: new ones for their commit, and replaced ones for their last reader.
//!
//! A scratch directory is on the same mount or store as the table, so that a move is one rename or
//! copy. For the mount of the work directory it is inside that. Anywhere else it is a hidden directory,
//! and the work directory holds a link to it, or a file that names it if it is remote. So start-up finds
//! everything that a crash left behind.

use std::collections::BTreeSet;
use std::collections::btree_map::{BTreeMap, Entry};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use llap_core::{Error, Result};
use llap_store::Location;
use parking_lot::Mutex;
use uuid::Uuid;

use super::disk::{Disk, Mount, mount_of, nearest_directory};

const HIDDEN_PREFIX: &str = ".llap-scratch-";

/// Removed, with all that it holds, when dropped.
pub(crate) struct Scratch {
    disk: Arc<Disk>,
    work_directory: PathBuf,
    state: Mutex<State>,
    is_journaled: AtomicBool,
}

#[derive(Default)]
struct State {
    /// For each mount, the directory and its entry in the work directory.
    directories: BTreeMap<Mount, (PathBuf, PathBuf)>,
    /// The files in the work directory that name remote directories.
    records: Vec<PathBuf>,
    uploads: BTreeMap<(PathBuf, Location), Location>,
    paths_given: u64,
}

impl Scratch {
    pub fn new(disk: &Arc<Disk>, work_directory: &Path) -> Arc<Self> {
        Arc::new(Self {
            disk: disk.clone(),
            work_directory: work_directory.to_path_buf(),
            state: Mutex::default(),
            is_journaled: AtomicBool::new(false),
        })
    }

    pub fn disk(&self) -> &Disk {
        &self.disk
    }

    /// An unused local path for a file that is bound for `directory`, on any store.
    pub fn staging_path(&self, directory: &Location) -> Result<PathBuf> {
        self.new_path(directory.as_local().unwrap_or(&self.work_directory))
    }

    /// An unused path that can be renamed to or from an entry of `directory`.
    pub fn new_path(&self, directory: &Path) -> Result<PathBuf> {
        let mount = mount_of(directory)?;
        let mut state = self.state.lock();
        if let Entry::Vacant(vacant) = state.directories.entry(mount) {
            vacant.insert(self.create_directory(directory, mount)?);
        }
        state.paths_given += 1;
        Ok(state.directories[&mount].0.join(state.paths_given.to_string()))
    }

    fn create_directory(&self, near: &Path, mount: Mount) -> Result<(PathBuf, PathBuf)> {
        let name = Uuid::new_v4().simple().to_string();
        let entry = self.work_directory.join(&name);
        let mut path = entry.clone();
        if mount != mount_of(&self.work_directory)? {
            path = nearest_directory(near).join(format!("{HIDDEN_PREFIX}{name}"));
            self.disk.link(&path, &entry)?;
        }
        self.disk.create_private_directory(&path).inspect_err(|_| remove(&self.disk, &entry))?;
        Ok((path, entry))
    }

    /// Where each local file waits on the store of its remote directory. A file is sent only once.
    pub fn upload(&self, files: &[(&Path, &Location)]) -> Result<Vec<Location>> {
        let keys: Vec<_> =
            files.iter().map(|(path, directory)| (path.to_path_buf(), (*directory).clone())).collect();
        let is_new = |key: &&(PathBuf, Location)| !self.state.lock().uploads.contains_key(key);
        let (paths, directories): (Vec<_>, Vec<_>) = keys.iter().filter(is_new).cloned().unzip();
        let copies: Vec<_> = paths.into_iter().zip(self.remote_places(&directories)?).collect();
        self.disk.stores().put_files(&copies)?;
        let mut state = self.state.lock();
        state
            .uploads
            .extend(copies.into_iter().zip(directories).map(|((path, copy), to)| ((path, to), copy)));
        Ok(keys.iter().map(|key| state.uploads[key].clone()).collect())
    }

    /// For each remote directory, an unused place that an entry of it can move to. Fails unless the store
    /// lets us add and remove entries there.
    pub fn places_aside(&self, directories: &[Location]) -> Result<Vec<Location>> {
        let (stores, places) = (self.disk.stores(), self.remote_places(directories)?);
        let parents: BTreeSet<_> = places.iter().filter_map(Location::parent).collect();
        let (of_objects, others): (Vec<_>, Vec<_>) =
            parents.into_iter().partition(|it| it.kind().is_object_store());
        let probes: Vec<_> = of_objects.iter().map(|parent| parent.join("probe")).collect();
        probes.iter().try_for_each(|probe| stores.write(probe, Bytes::new()))?;
        stores.remove_files(&probes)?;
        stores.create_directories(&others)?;
        Ok(places)
    }

    /// Records the directories of the places before anything can be in them.
    pub fn remote_places(&self, directories: &[Location]) -> Result<Vec<Location>> {
        if directories.is_empty() {
            return Ok(Vec::new());
        }
        let name = Uuid::new_v4().simple().to_string();
        let hidden = |home: Location| home.join(format!("{HIDDEN_PREFIX}{name}"));
        let parents: Vec<_> = self.homes(directories)?.into_iter().map(hidden).collect();
        let record = self.work_directory.join(&name);
        let text = serde_json::to_vec(&BTreeSet::from_iter(&parents))
            .map_err(|cause| Error::io("stage a write", cause))?;
        self.state.lock().records.push(record.clone());
        self.disk.append(&record, &text)?;
        self.disk.sync([record, self.work_directory.clone()].iter())?;
        Ok(parents.iter().enumerate().map(|(index, parent)| parent.join(index.to_string())).collect())
    }

    /// On HDFS a file takes its group and ACL from where it is made, so its scratch is in the nearest
    /// directory that exists. On an object store all of a table's partitions share one.
    fn homes(&self, directories: &[Location]) -> Result<Vec<Location>> {
        let mut exists = BTreeMap::new();
        loop {
            let home_of = |directory: &Location| {
                let is_home = |it: &Location| match it.kind().is_object_store() {
                    true => !it.name().contains('='),
                    false => exists.get(it) != Some(&false),
                };
                directory.ancestors().find(is_home).unwrap_or_else(|| directory.root())
            };
            let homes: Vec<_> = directories.iter().map(home_of).collect();
            let unknown = homes.iter().filter(|it| !it.kind().is_object_store() && !exists.contains_key(*it));
            let unknown = Vec::from_iter(BTreeSet::from_iter(unknown.cloned()));
            if unknown.is_empty() {
                return Ok(homes);
            }
            let found = self.disk.stores().entries(&unknown)?;
            exists.extend(unknown.into_iter().zip(found.iter().map(Option::is_some)));
        }
    }

    /// The local directories to sync before a journal may name a path of this scratch.
    pub fn directories(&self) -> Vec<PathBuf> {
        let state = self.state.lock();
        state.directories.values().flat_map(|(path, _)| path.ancestors().take(2)).map(Into::into).collect()
    }

    /// While a journal names its paths, the scratch outlives even the process.
    pub fn set_journaled(&self, is_journaled: bool) {
        self.is_journaled.store(is_journaled, Ordering::Relaxed);
    }

    /// Removes every scratch that an earlier process left, and nothing that a user put there.
    pub fn remove_all(disk: &Disk, work_directory: &Path) -> Result<()> {
        let failed = |cause| Error::io(format_args!("list {}", work_directory.display()), cause);
        for entry in work_directory.read_dir().map_err(failed)? {
            let entry = entry.map_err(failed)?;
            if Uuid::try_parse_ascii(entry.file_name().as_encoded_bytes()).is_ok() {
                remove(disk, &entry.path());
            }
        }
        Ok(())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if !*self.is_journaled.get_mut() {
            let State { directories, records, .. } = &*self.state.get_mut();
            directories
                .values()
                .map(|(_, entry)| entry)
                .chain(records)
                .for_each(|entry| remove(&self.disk, entry));
        }
    }
}

pub(super) fn is_in_scratch(location: &Location) -> bool {
    location.path().iter().any(|name| name.as_encoded_bytes().starts_with(HIDDEN_PREFIX.as_bytes()))
}

/// What cannot be removed now is left for the next start-up.
fn remove(disk: &Disk, entry: &Path) {
    let is_ours = |location: &Location| location.name().starts_with(HIDDEN_PREFIX);
    let removed = if entry.is_file() {
        // A record that is not whole was never followed by a write.
        let record =
            std::fs::read(entry).map_err(|cause| Error::io(format_args!("read {}", entry.display()), cause));
        record.and_then(|record| {
            let mut named: Vec<Location> = serde_json::from_slice(&record).unwrap_or_default();
            named.retain(is_ours);
            disk.stores().remove_all(&named).and_then(|()| disk.remove_file(entry))
        })
    } else {
        let linked = entry.read_link().ok().filter(|path| is_ours(&Location::local(path)));
        linked.as_deref().into_iter().chain([entry]).try_for_each(|path| disk.remove_tree(path))
    };
    if let Err(error) = removed {
        log::warn!("{error}");
    }
}
