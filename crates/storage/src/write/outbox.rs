//! Files that daemons write for a coordinator's commit.
//!
//! The coordinator opens an [`Outbox`]: a directory of its scratch, on the table's store. Each attempt at a
//! task delivers its files there and gives a [`Receipt`], and the coordinator takes one for each task.
//!
//! # Invariants
//!
//! - No two attempts use one name, and only the files of the receipts that were taken are committed.
//! - All others go with the scratch. An attempt that comes later than that removes its own.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use llap_core::{Error, Result, StorageDescriptor, Table};
use llap_store::Location;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::disk::mount_of;
use super::scratch::Scratch;
use super::writer::{Staged, StagedPartition, WriteOptions, too_many_partitions, usual_storage};
use crate::{StatisticsCollector, Storage};

/// A remote store makes any directory that is written to, so this file tells whether the outbox is open.
const MARKER: &str = "open";

pub struct Outbox {
    scratch: Arc<Scratch>,
    directory: Location,
}

/// What one attempt has delivered.
#[derive(Serialize, Deserialize)]
pub struct Receipt {
    parcels: Vec<Parcel>,
    statistics: Option<StatisticsCollector>,
}

/// Files of one partition.
#[derive(Serialize, Deserialize)]
struct Parcel {
    values: Vec<String>,
    storage: StorageDescriptor,
    rows: u64,
    bytes: u64,
    /// The name of each in the outbox, and the one that it will have.
    files: Vec<(String, String)>,
}

impl WriteOptions {
    /// Leaves out the partitions that a writer would make just as they are, so that few must travel.
    pub fn keep_unusual_partitions(&mut self, table: &Table) {
        self.existing_partitions.retain(|it| it.storage != usual_storage(table, &it.values));
    }
}

impl Storage {
    /// `None` if a partition that may be written is on another store than its table.
    pub fn outbox(&self, table: &Table, options: &WriteOptions) -> Result<Option<Outbox>> {
        let home = Location::parse(&table.storage.location)?;
        for partition in &options.existing_partitions {
            if !self.stores.is_same_store(&home, &Location::parse(&partition.storage.location)?) {
                return Ok(None);
            }
        }
        let scratch = self.committer.scratch();
        let directory = match home.as_local() {
            Some(home) => Location::local(scratch.new_path(home)?.parent().unwrap_or(home)),
            None => scratch.remote_places(&[home])?.remove(0),
        };
        if directory.is_remote() {
            self.stores.write(&directory.join(MARKER), Bytes::new())?;
        }
        Ok(Some(Outbox { scratch, directory }))
    }

    /// Moves the files of one attempt into the outbox that has this directory.
    pub fn deliver(&self, written: &[Staged], outbox: &Location) -> Result<Receipt> {
        let (attempt, mut parcels, mut sent) = (Uuid::new_v4().simple(), Vec::new(), Vec::new());
        for staged in written {
            for StagedPartition { values, storage, rows, bytes, files, .. } in &staged.partitions {
                let (directory, mut names) = (Location::parse(&storage.location)?, Vec::new());
                for (path, name) in files {
                    let own_name = format!("{attempt}-{}", sent.len());
                    sent.push(Shipment { path, directory: directory.clone(), to: outbox.join(&own_name) });
                    names.push((own_name, name.clone()));
                }
                let (values, storage) = (values.clone(), storage.clone());
                parcels.push(Parcel { values, storage, rows: *rows, bytes: *bytes, files: names });
            }
        }
        let scratch = self.committer.scratch();
        match outbox.as_local() {
            Some(_) => sent.iter().try_for_each(|file| move_file(&scratch, file.path, file.to.path()))?,
            None => self.send(&scratch, &sent, outbox)?,
        }
        Ok(Receipt { parcels, statistics: merged(written.iter().map(|staged| staged.statistics.clone())) })
    }

    fn send(&self, scratch: &Scratch, files: &[Shipment], outbox: &Location) -> Result<()> {
        let sent = if outbox.kind().is_object_store() {
            self.stores.put_files(&Vec::from_iter(files.iter().map(|it| (it.path.into(), it.to.clone()))))
        } else {
            // On HDFS a file takes its group and ACL from where it is made.
            let copies = scratch.upload(&Vec::from_iter(files.iter().map(|it| (it.path, &it.directory))))?;
            self.stores
                .rename_all(&Vec::from_iter(copies.into_iter().zip(files.iter().map(|it| it.to.clone()))))
        };
        if self.stores.entry(&outbox.join(MARKER))?.is_some() {
            return sent;
        }
        self.stores.remove_files(&Vec::from_iter(files.iter().map(|file| file.to.clone())))?;
        for directory in outbox.ancestors().take(2) {
            self.stores.remove_empty_directories(&[directory])?;
        }
        Err(Error::io(format_args!("write to {outbox}"), "its statement has ended"))
    }
}

struct Shipment<'a> {
    path: &'a Path,
    /// Its partition's.
    directory: Location,
    to: Location,
}

impl Outbox {
    pub fn directory(&self) -> &Location {
        &self.directory
    }

    /// The files of the receipts, as if one writer with these options had staged them.
    pub fn take(self, table: &Table, options: &WriteOptions, receipts: Vec<Receipt>) -> Result<Staged> {
        let (parcels, statistics): (Vec<_>, Vec<_>) =
            receipts.into_iter().map(|receipt| (receipt.parcels, receipt.statistics)).unzip();
        let mut partitions = BTreeMap::new();
        for Parcel { values, storage, rows, bytes, files } in parcels.into_iter().flatten() {
            let partition = match partitions.entry(values.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(StagedPartition::empty(values, storage)),
            };
            partition.rows += rows;
            partition.bytes += bytes;
            files.into_iter().try_for_each(|(own_name, name)| self.add(partition, &own_name, name))?;
        }
        let is_dynamic = options.static_values.len() < table.partition_columns.len();
        if is_dynamic && partitions.len() > options.max_dynamic_partitions {
            return Err(too_many_partitions(table, options));
        }
        Ok(Staged {
            partitions: partitions.into_values().collect(),
            statistics: merged(statistics),
            scratch: self.scratch.clone(),
            acid: options.acid.zip(table.transactional()),
        })
    }

    fn add(&self, partition: &mut StagedPartition, own_name: &str, name: String) -> Result<()> {
        let file = self.directory.join(own_name);
        let Some(delivered) = file.as_local() else {
            partition.uploaded.push((file, name));
            return Ok(());
        };
        // The partition may be on another mount than its table.
        let path = self.scratch.staging_path(&Location::parse(&partition.storage.location)?)?;
        move_file(&self.scratch, delivered, &path)?;
        partition.files.push((path, name));
        Ok(())
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        // Failing that, it goes with the scratch.
        if self.directory.is_remote() {
            let _ = self.scratch.disk().stores().remove_files(&[self.directory.join(MARKER)]);
        }
    }
}

/// It makes no directory, and so fails once the outbox is gone.
fn move_file(scratch: &Scratch, from: &Path, to: &Path) -> Result<()> {
    match mount_of(from)? == mount_of(to)? {
        true => scratch.disk().rename(from, to),
        false => scratch.disk().copy(from, to),
    }
}

/// `None` unless all were gathered.
fn merged(parts: impl IntoIterator<Item = Option<StatisticsCollector>>) -> Option<StatisticsCollector> {
    let add = |total: Option<StatisticsCollector>, more: Option<_>| {
        let mut total = total?;
        total.merge(&more?);
        Some(total)
    };
    parts.into_iter().reduce(add).flatten()
}
