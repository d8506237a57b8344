//! Collects changes to directories, and turns them into the steps of one journal entry.
//!
//! A journaled step cannot be taken back, so all that could make one fail is checked first.

mod local;
mod remote;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use llap_catalog::Change;
use llap_core::{Code, Error, Result};
use llap_store::{Location, Stores};

use super::disk::mount_of;
use super::journal::{Committer, Plan};
use super::scratch::Scratch;
use super::writer::Staged;

/// Nothing changes until [`Commit::run`]. Removals come first, then renames, then additions.
pub struct Commit<'a> {
    committer: &'a Committer,
    /// The first is the commit's own.
    scratches: Vec<Arc<Scratch>>,
    removed: BTreeSet<Location>,
    emptied: BTreeSet<Location>,
    /// What is removed at or below these does not go to Hadoop's trash.
    purged: BTreeSet<Location>,
    purges_all: bool,
    renamed: Vec<(Location, Location)>,
    created: BTreeSet<Location>,
    added: Vec<Addition>,
}

struct Addition {
    from: Location,
    directory: Location,
    name: OsString,
    /// A writer's files have random names.
    has_unique_name: bool,
}

impl Staged {
    /// Sends the files of remote partitions to their stores, where no reader looks. A commit does so
    /// too, but keeps other writers waiting meanwhile.
    pub fn upload(&self) -> Result<()> {
        let mut additions = self.additions()?;
        upload(&self.scratch, &mut additions)
    }

    fn additions(&self) -> Result<Vec<Addition>> {
        if self.acid.is_some() {
            let addition = |(from, to): (_, Location)| {
                Ok(Addition {
                    from,
                    directory: parent_of(&to)?,
                    name: to.name().into(),
                    has_unique_name: false,
                })
            };
            let files = self.acid_files()?.into_iter().map(|(from, to)| (Location::local(from), to));
            return files.chain(self.acid_uploads()?).map(addition).collect();
        }
        let mut additions = Vec::new();
        for partition in &self.partitions {
            let directory = Location::parse(&partition.storage.location)?;
            let files = partition.files.iter().map(|(from, name)| (Location::local(from), name.clone()));
            additions.extend(files.chain(partition.uploaded.clone()).map(|(from, name)| Addition {
                from,
                directory: directory.clone(),
                name: name.into(),
                has_unique_name: true,
            }));
        }
        Ok(additions)
    }
}

impl<'a> Commit<'a> {
    pub(crate) fn new(committer: &'a Committer) -> Self {
        Self {
            committer,
            scratches: vec![committer.scratch()],
            removed: BTreeSet::new(),
            emptied: BTreeSet::new(),
            purged: BTreeSet::new(),
            purges_all: false,
            renamed: Vec::new(),
            created: BTreeSet::new(),
            added: Vec::new(),
        }
    }

    /// Adds a writer's files. An overwrite empties the partitions that it wrote, and no others.
    pub fn add(&mut self, staged: &Staged, is_overwrite: bool) -> Result<()> {
        self.scratches.push(staged.scratch.clone());
        let mut additions = staged.additions()?;
        upload(&staged.scratch, &mut additions)?;
        self.created.extend(additions.iter().map(|addition| addition.directory.clone()));
        self.added.append(&mut additions);
        for partition in &staged.partitions {
            if is_overwrite {
                self.empty_directory(&partition.storage.location)?;
            }
            self.create_directory(&partition.storage.location)?;
        }
        Ok(())
    }

    /// Copies or moves a file into a table or a partition, from any store.
    pub fn load(&mut self, file: &Location, location: &str, keeps_source: bool) -> Result<()> {
        let (directory, stores) = (Location::parse(location)?, self.stores());
        let entry = stores.entry(file)?.filter(|entry| !entry.is_directory);
        let (Some(entry), Some(parent), Some(name)) = (entry, file.parent(), file.path().file_name()) else {
            return Err(Error::semantic(format!("Cannot load {file}: it is not a file")));
        };
        if file.is_hidden() {
            return Err(Error::semantic(format!("Cannot load {file}: it is hidden")));
        }
        if !keeps_source && stores.canonical(&parent).starts_with(&stores.canonical(&directory)) {
            return Err(Error::semantic(format!("{file} is already in {location}")));
        }
        let can_move = match (file.as_local(), directory.as_local()) {
            (Some(file), Some(directory)) => {
                !file.is_symlink() && mount_of(parent.path())? == mount_of(directory)?
            }
            _ => stores.is_same_store(file, &directory),
        };
        let mut from = file.clone();
        if keeps_source || !can_move {
            if file.is_remote() || !directory.is_remote() {
                let copy = self.scratches[0].staging_path(&directory)?;
                match file.as_local() {
                    Some(file) => self.committer.disk.copy(file, &copy)?,
                    None => stores.download(&entry, &copy)?,
                }
                from = Location::local(copy);
            }
            self.removed.extend((!keeps_source).then(|| file.clone()));
            self.purged.insert(file.clone());
        }
        self.added.push(Addition {
            from,
            directory: directory.clone(),
            name: name.into(),
            has_unique_name: false,
        });
        self.created.insert(directory);
        Ok(())
    }

    pub fn create_directory(&mut self, location: &str) -> Result<()> {
        self.created.insert(Location::parse(location)?);
        Ok(())
    }

    /// Removes all but the hidden entries of a directory.
    pub fn empty_directory(&mut self, location: &str) -> Result<()> {
        self.emptied.insert(Location::parse(location)?);
        Ok(())
    }

    /// Those that an overwrite or [`Commit::empty_directory`] has named.
    pub fn emptied_directories(&self) -> &BTreeSet<Location> {
        &self.emptied
    }

    pub fn remove_directory(&mut self, location: &str) -> Result<()> {
        self.removed.insert(Location::parse(location)?);
        Ok(())
    }

    /// What the commit removes at or below `location` is deleted, whatever `fs.trash.interval` says.
    pub fn purge(&mut self, location: &str) -> Result<()> {
        self.purged.insert(Location::parse(location)?);
        Ok(())
    }

    /// The same for all that it removes.
    pub fn purge_all(&mut self) {
        self.purges_all = true;
    }

    /// Also renames a file. The commit fails if `to` exists.
    pub fn rename_directory(&mut self, from: &str, to: &str) -> Result<()> {
        let (from, to) = (Location::parse(from)?, Location::parse(to)?);
        if !self.stores().is_same_store(&from, &to) {
            return Err(Error::unsupported(format!("Moving {from} to another file system")));
        }
        self.renamed.push((from, to));
        Ok(())
    }

    /// Makes the changes durable and visible, all at once.
    ///
    /// `changes` are the catalog's side of the commit, applied in one transaction with the journal entry.
    /// If that fails, no file has changed.
    pub fn run(mut self, changes: Vec<Change>) -> Result<()> {
        upload(&self.scratches[0], &mut self.added)?;
        let mut staged: BTreeSet<_> = self.scratches.iter().flat_map(|it| it.directories()).collect();
        for Addition { from, directory, .. } in self.added.iter().filter(|it| !it.from.is_remote()) {
            // A file that is loaded by a move keeps its own.
            if from.path().parent().is_some_and(|parent| staged.contains(parent)) {
                self.committer.disk.inherit_access(from.path(), directory.path())?;
            }
            staged.insert(from.path().to_path_buf());
        }
        self.committer.disk.sync(staged.iter())?;
        let renamed = self.renamed.iter().flat_map(|(from, to)| [from, to]);
        let locations = self.removed.iter().chain(&self.emptied).chain(&self.created).chain(renamed);
        let locations = locations.chain(self.added.iter().map(|addition| &addition.from));
        self.committer.commit(self.scratches.clone(), locations, || self.plan(), changes)
    }

    fn plan(&self) -> Result<Plan> {
        let mut plan = Plan::default();
        local::plan(self, &mut plan)?;
        remote::plan(self, &mut plan)?;
        Ok(plan)
    }

    fn stores(&self) -> &'a Stores {
        self.committer.disk.stores()
    }

    /// An unused place in Hadoop's trash for each location that goes there.
    fn trash_places(&self, removed: &[Location]) -> Result<BTreeMap<Location, Location>> {
        let is_purged =
            |it: &Location| self.purges_all || it.ancestors().any(|above| self.purged.contains(&above));
        let (mut sources, mut places) = (Vec::new(), Vec::new());
        for location in removed {
            if let Some(place) = self.stores().trash_for(location).filter(|_| !is_purged(location)) {
                sources.push(location.clone());
                places.push(place);
            }
        }
        let roots: BTreeSet<_> = sources.iter().map(Location::root).collect();
        roots.iter().try_for_each(|root| self.stores().create_trash(root))?;
        // Hadoop tells apart what was removed from one place by the time in milliseconds.
        let mut millis = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
        let mut free = BTreeMap::new();
        while !sources.is_empty() {
            let found = self.stores().entries(&places)?;
            for ((source, place), found) in
                std::mem::take(&mut sources).into_iter().zip(std::mem::take(&mut places)).zip(found)
            {
                if found.is_none() {
                    free.insert(source, place);
                } else {
                    places.push(parent_of(&place)?.join(format!("{}{millis}", source.name())));
                    sources.push(source);
                }
            }
            millis += 1;
        }
        Ok(free)
    }
}

/// Replaces each local file that is bound for a remote directory by a hidden copy on that store.
fn upload(scratch: &Scratch, additions: &mut [Addition]) -> Result<()> {
    let mut bound: Vec<_> =
        additions.iter_mut().filter(|it| it.directory.is_remote() && !it.from.is_remote()).collect();
    let files: Vec<_> = bound.iter().map(|addition| (addition.from.path(), &addition.directory)).collect();
    let copies = scratch.upload(&files)?;
    bound.iter_mut().zip(copies).for_each(|(addition, copy)| addition.from = copy);
    Ok(())
}

impl Addition {
    /// Its own name, or else the first free one of Hive's for a file loaded again: `sales_copy_1.csv`.
    fn target(&self, mut take: impl FnMut(&Location) -> Result<bool>) -> Result<Location> {
        let (name, mut target) = (Path::new(&self.name), self.directory.join(&self.name));
        for copy in 1.. {
            if take(&target)? {
                break;
            }
            let mut copy_name = name.file_stem().unwrap_or_default().to_os_string();
            copy_name.push(format!("_copy_{copy}"));
            copy_name.extend(name.extension().into_iter().flat_map(|extension| [OsStr::new("."), extension]));
            target = self.directory.join(copy_name);
        }
        Ok(target)
    }

    fn vanished(&self) -> Error {
        Error::io(format_args!("commit {}", self.from), "it has been removed")
    }
}

fn parent_of(location: &Location) -> Result<Location> {
    location.parent().ok_or_else(|| Error::unsupported(format!("Moving the root directory {location}")))
}

fn already_exists(location: &Location) -> Error {
    Error::new(Code::AlreadyExists, format!("Location {location} already exists"))
}

fn holds_its_target(from: &Location, to: &Location) -> Error {
    Error::io(format_args!("move {from} to {to}"), "it holds that directory")
}
