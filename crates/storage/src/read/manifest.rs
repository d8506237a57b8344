//! A snapshot in the form in which it travels, so that daemons without a catalog read the same moment.
//!
//! A manifest lists the groups as the coordinator cut them, with the version of each file. It holds
//! nothing that only one process knows, so the same files give the same form on any coordinator.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use arrow_buffer::BooleanBuffer;
use foldhash::HashMap;
use llap_core::array::AsLayout;
use llap_core::text::zone;
use llap_core::transaction::ValidIds;
use llap_core::{ColumnDefinition, DataType, Error, Field, Result, Table, TableName, Value};
use llap_store::{Entry, Location};
use serde::{Deserialize, Serialize};

use super::contents::Contents;
use super::derived::Origin;
use super::file::FileForm;
use super::group::{PlacedGroup, Reading};
use super::source::Source;
use crate::acid::Directory;
use crate::epoch::{Effects, Epoch};

/// Tells this process's ids from those of any other.
pub(super) static PROCESS: LazyLock<u128> = LazyLock::new(|| uuid::Uuid::new_v4().as_u128());

/// A snapshot with its files listed. The snapshot must outlive the reads of it.
pub struct Export {
    pub(super) contents: Arc<Contents>,
    pub(super) epoch: Arc<Epoch>,
    pub(super) skips_parts: bool,
    pub(super) is_cached: bool,
}

/// What a task says of a table. A daemon that knows the version needs no manifest.
#[derive(Serialize, Deserialize)]
pub struct Reference {
    pub(super) table: TableName,
    pub(super) version: (u128, u64),
    pub(super) skips_parts: bool,
    pub(super) is_cached: bool,
    pub(super) manifest: Option<Vec<u8>>,
    pub(super) later_commits: Vec<Effects>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    pub table: Arc<Table>,
    pub is_remote: bool,
    pub partition_count: usize,
    pub partition_values: Vec<(DataType, Vec<Value>)>,
    pub readings: Vec<ReadingForm>,
    pub sources: Vec<SourceForm>,
    /// Each set of delete deltas that some partition has, as places in `sources`.
    pub deletes: Vec<Vec<usize>>,
    pub groups: Vec<GroupForm>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ReadingForm {
    pub classes: [String; 2],
    pub has_events: bool,
    pub columns: Vec<Field>,
    pub own_columns: Option<Vec<ColumnDefinition>>,
    pub properties: BTreeMap<String, String>,
    pub zone: String,
    pub is_orc_positional: bool,
    pub has_extended_booleans: bool,
    pub remote_schema: Option<(String, Result<String>)>,
    pub jars: Option<Result<llap_plan::Sandbox>>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct SourceForm {
    pub location: Location,
    pub directory: Option<Directory>,
    pub files: Vec<Entry>,
    pub valid: Option<ValidIds>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct GroupForm {
    pub reading: usize,
    pub files: Vec<FileForm>,
    pub partitions: Vec<u32>,
    pub origins: Option<Vec<Option<OriginForm>>>,
    /// Empty unless it is of a Delta table.
    pub logged: Vec<Option<super::LoggedFile>>,
}

/// Places in `Manifest::sources`, in that source's files, and in `Manifest::deletes`.
#[derive(Serialize, Deserialize)]
pub(super) struct OriginForm {
    pub source: usize,
    pub file: usize,
    pub deletes: usize,
}

impl Export {
    /// The bytes and the number of the files in the `wanted` partitions, or in all.
    pub fn size(&self, wanted: Option<&BooleanBuffer>) -> (u64, usize) {
        let sizes = self.contents.groups.iter().flat_map(|placed| {
            let files = placed.files().filter(|(_, partition)| wanted.is_none_or(|it| it.value(*partition)));
            files.map(|(file, _)| placed.group.files[file].size())
        });
        sizes.fold((0, 0), |(bytes, files), size| (bytes + size, files + 1))
    }

    /// The digests of the jars that read its files.
    pub fn jars(&self) -> impl Iterator<Item = [u8; 32]> {
        self.contents
            .settings
            .jars
            .iter()
            .flatten()
            .flat_map(|sandbox| &sandbox.resources)
            .map(|jar| jar.digest)
    }

    pub fn has_local_files(&self) -> bool {
        self.contents.directories().any(|directory| !directory.is_remote())
    }

    /// With `follows_commits`, the reader also finds the files that have been moved since the snapshot.
    pub fn reference(&self, has_manifest: bool, follows_commits: bool) -> Result<Reference> {
        Ok(Reference {
            table: self.contents.table.name.clone(),
            version: (*PROCESS, self.contents.version),
            skips_parts: self.skips_parts,
            is_cached: self.is_cached,
            manifest: has_manifest.then(|| to_bytes(&Manifest::of(&self.contents))).transpose()?,
            later_commits: self.epoch.later_effects().take_while(|_| follows_commits).cloned().collect(),
        })
    }
}

pub(super) fn to_bytes(form: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(form)
        .map_err(|error| Error::internal(format!("Cannot serialize a snapshot: {error}")))
}

impl Manifest {
    fn of(contents: &Contents) -> Self {
        // The value after those of the partition columns is a file's name.
        let types = contents.table.partition_columns.iter().map(|column| column.data_type.clone());
        let values = types.chain([DataType::String]).zip(&contents.partition_values);
        let mut writer = Writer {
            manifest: Self {
                table: contents.table.clone(),
                is_remote: contents.is_remote,
                partition_count: contents.partitions.len(),
                partition_values: values
                    .map(|(data_type, array)| {
                        (data_type, (0..array.len()).map(|row| array.value_at(row)).collect())
                    })
                    .collect(),
                readings: Vec::new(),
                sources: Vec::new(),
                deletes: Vec::new(),
                groups: Vec::new(),
            },
            places: HashMap::default(),
        };
        writer.manifest.groups = contents.groups.iter().map(|placed| writer.group(placed)).collect();
        writer.manifest
    }
}

struct Writer {
    manifest: Manifest,
    /// Where each shared part has been written, by its address.
    places: HashMap<usize, usize>,
}

impl Writer {
    fn group(&mut self, PlacedGroup { group, partitions, origins }: &PlacedGroup) -> GroupForm {
        GroupForm {
            reading: self.reading(&group.reading),
            files: group.files.iter().map(|file| file.form()).collect(),
            partitions: partitions.clone(),
            logged: origins.as_ref().map_or(Vec::new(), |origins| origins.logged.clone()),
            origins: origins.as_ref().map(|origins| {
                origins.files.iter().map(|origin| origin.as_ref().map(|it| self.origin(it))).collect()
            }),
        }
    }

    fn reading(&mut self, reading: &Arc<Reading>) -> usize {
        let (settings, readings) = (&reading.schema.settings, &mut self.manifest.readings);
        *self.places.entry(Arc::as_ptr(reading).addr()).or_insert_with(|| {
            readings.push(ReadingForm {
                classes: reading.classes.clone(),
                has_events: reading.has_events,
                columns: reading.schema.columns.to_vec(),
                own_columns: reading.own_columns.as_deref().map(<[_]>::to_vec),
                properties: reading.schema.properties.clone(),
                zone: zone::name(&settings.zone),
                is_orc_positional: settings.is_orc_positional,
                has_extended_booleans: settings.has_extended_booleans,
                remote_schema: settings.remote_schema.clone(),
                jars: settings.jars.clone(),
            });
            readings.len() - 1
        })
    }

    fn origin(&mut self, Origin { source, file, deletes }: &Origin) -> OriginForm {
        let address = Arc::as_ptr(deletes).addr();
        if !self.places.contains_key(&address) {
            let sources = deletes.iter().map(|source| self.source(source)).collect();
            self.places.insert(address, self.manifest.deletes.len());
            self.manifest.deletes.push(sources);
        }
        OriginForm { source: self.source(source), file: *file, deletes: self.places[&address] }
    }

    fn source(&mut self, source: &Arc<Source>) -> usize {
        let sources = &mut self.manifest.sources;
        *self.places.entry(Arc::as_ptr(source).addr()).or_insert_with(|| {
            sources.push(SourceForm {
                location: source.location.clone(),
                directory: source.directory,
                files: source.files.iter().filter_map(|file| file.entry().cloned()).collect(),
                valid: source.valid.clone(),
            });
            sources.len() - 1
        })
    }
}
