//! Hive's layout for transactional tables: bases, deltas and delete deltas, named by their write ids.
//!
//! # Invariants
//!
//! - A directory is invisible until its write or its compaction commits, so it is written in place and
//!   needs no journal. From then on it never changes.
//! - A row keeps its identity for as long as it lives, through every compaction.
//! - The rows of a file ascend by identity.

mod compact;
mod events;
mod name;
mod rows;
mod select;
mod state;

use std::path::PathBuf;

pub(crate) use events::{Deletes, Inserts};
use llap_core::transaction::Transactional;
use llap_core::{Error, Result, StorageDescriptor, Table};
use llap_store::{Entry, Location};
pub use name::{Directory, DirectoryKind, bucket_of_file, is_original_file_name, original_file_name};
pub(crate) use name::{FLUSH_LENGTH_SUFFIX, bucket_field, bucket_in_name, event_file_name};
pub(crate) use rows::{Identities, RowSet, Run};
pub(crate) use state::Children;
pub use state::{Part, State, state};

use crate::write::Scratch;
use crate::{Staged, StagedPartition, Storage};

/// One statement's part in a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct AcidWrite {
    pub write_id: i64,
    /// Writers of one write id that insert into the same bucket of a partition must differ in it, and so
    /// must all that delete from one partition.
    pub statement: u32,
    pub kind: WriteKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum WriteKind {
    Insert,
    /// Replaces each partition that it writes. With no rows, it empties the one that it names.
    Overwrite,
    /// Takes rows of `ROW__ID` and then the dynamic partition columns, in any order.
    Delete,
}

impl AcidWrite {
    pub fn directory(self) -> Directory {
        let (writes, statement) = (self.write_id..=self.write_id, Some(self.statement));
        match self.kind {
            WriteKind::Insert => Directory { statement, ..Directory::new(DirectoryKind::Delta, writes) },
            WriteKind::Delete => {
                Directory { statement, ..Directory::new(DirectoryKind::DeleteDelta, writes) }
            }
            WriteKind::Overwrite => Directory::new(DirectoryKind::Base, writes),
        }
    }

    /// Plain files in a transactional table would pass for originals, and renumber its rows.
    pub(crate) fn check(write: Option<Self>, table: &Table) -> Result<()> {
        match (write.map(|write| write.kind), table.transactional()) {
            (None, Some(_))
            | (Some(_), None)
            | (Some(WriteKind::Delete), Some(Transactional::InsertOnly)) => {
                Err(Error::internal(format!("This kind of write does not suit table {}", table.name)))
            }
            _ => Ok(()),
        }
    }
}

impl Storage {
    /// Puts a transactional writer's directories in place, durably. They count once its transaction commits.
    pub fn publish_acid(&self, staged: &Staged) -> Result<()> {
        let bare = staged.partitions.iter().filter(|partition| partition.file_count() == 0);
        let bare = bare.map(|partition| Location::parse(&partition.storage.location));
        self.stores().create_directories(&bare.collect::<Result<Vec<_>>>()?)?;
        self.stores().put_files(&staged.acid_files()?)?;
        // A move takes a missing file for one that has been moved already.
        let uploads = staged.acid_uploads()?;
        let found = self.stores().entries(&Vec::from_iter(uploads.iter().map(|(from, _)| from.clone())))?;
        match uploads.iter().zip(found).find(|(_, entry)| entry.is_none()) {
            Some(((from, _), _)) => Err(Error::io(format_args!("commit {from}"), "it has been removed")),
            None => self.stores().rename_all(&uploads),
        }
    }

    /// `LOAD DATA`: copies files as they are into a delta or a base of one partition. The transaction may
    /// still abort, so a caller who is to move them removes them only after it has committed.
    pub fn load_acid(
        &self,
        table: &Table,
        partition: &StorageDescriptor,
        write: AcidWrite,
        files: &[Entry],
    ) -> Result<()> {
        AcidWrite::check(Some(write), table)?;
        let (location, scratch) = (Location::parse(&partition.location)?, self.committer.scratch());
        let kind = table.transactional().expect("the write was checked");
        let (mut staged, mut copies) = (Vec::new(), foldhash::HashMap::<u32, usize>::default());
        for file in files {
            let (old_name, path) = (file.location.name(), scratch.staging_path(&location)?);
            let bucket = if partition.buckets.is_some() { bucket_of_file(old_name) } else { 0 };
            let copy = copies.entry(bucket).and_modify(|count| *count += 1).or_default();
            // A text file's extension names its codec.
            let extension = old_name.rfind('.').filter(|_| kind == Transactional::InsertOnly);
            let name = original_file_name(bucket, *copy) + extension.map_or("", |dot| &old_name[dot..]);
            self.stores().download(file, &path)?;
            staged.push((path, name));
        }
        let mut placement = Placement::new(&scratch, kind);
        placement.add(&location, write.directory(), &staged)?;
        self.stores().put_files(&placement.files)
    }
}

impl Staged {
    /// Each file of a transactional writer's directories, and where it is to go.
    pub(crate) fn acid_files(&self) -> Result<Vec<(PathBuf, Location)>> {
        let (write, kind) = self.acid.ok_or_else(|| Error::internal("The write is not transactional"))?;
        let mut placement = Placement::new(&self.scratch, kind);
        let needs_files = |partition: &&StagedPartition| match partition.file_count() {
            0 => write.kind == WriteKind::Overwrite,
            _ => !partition.files.is_empty() || kind == Transactional::Full,
        };
        for partition in self.partitions.iter().filter(needs_files) {
            placement.add(
                &Location::parse(&partition.storage.location)?,
                write.directory(),
                &partition.files,
            )?;
        }
        Ok(placement.files)
    }

    /// The same of those that are on their remote store already.
    pub(crate) fn acid_uploads(&self) -> Result<Vec<(Location, Location)>> {
        let Some((write, _)) = self.acid else { return Ok(Vec::new()) };
        let mut moves = Vec::new();
        for partition in &self.partitions {
            let target = Location::parse(&partition.storage.location)?.join(write.directory().to_string());
            moves.extend(partition.uploaded.iter().map(|(from, name)| (from.clone(), target.join(name))));
        }
        Ok(moves)
    }
}

/// Staged files, and where each is to go.
struct Placement<'a> {
    scratch: &'a Scratch,
    kind: Transactional,
    files: Vec<(PathBuf, Location)>,
}

impl<'a> Placement<'a> {
    fn new(scratch: &'a Scratch, kind: Transactional) -> Self {
        Self { scratch, kind, files: Vec::new() }
    }

    /// Adds a directory with these files, and the side files that Hive expects in it.
    fn add(&mut self, partition: &Location, directory: Directory, files: &[(PathBuf, String)]) -> Result<()> {
        let target = partition.join(directory.to_string());
        self.files.extend(files.iter().map(|(path, name)| (path.clone(), target.join(name))));
        let is_compacted_base = directory.kind == DirectoryKind::Base && directory.transaction > 0;
        let side_files = [
            // Hive overlooks a directory that has neither a data file nor one of these two.
            (self.kind == Transactional::Full || files.is_empty())
                .then_some((name::VERSION_FILE, name::VERSION)),
            is_compacted_base.then_some((name::METADATA_FILE, name::COMPACTED)),
        ];
        for (name, bytes) in side_files.into_iter().flatten() {
            self.files.push((self.stage(partition, bytes)?, target.join(name)));
        }
        Ok(())
    }

    fn stage(&self, partition: &Location, bytes: &[u8]) -> Result<PathBuf> {
        let path = self.scratch.staging_path(partition)?;
        self.scratch.disk().append(&path, bytes).map(|()| path)
    }
}
