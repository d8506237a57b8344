//! Delta's kernel on our stores. It finds a version's checkpoint and commits, reads checkpoints of every
//! kind, and writes them.
//!
//! It runs on the caller's thread, and sees the table as the root of a store that has only its log.

use std::collections::BTreeMap;
use std::io::Cursor;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bytes::Bytes;
use delta_kernel::arrow::json::ReaderBuilder;
use delta_kernel::engine::arrow_conversion::TryFromArrow;
use delta_kernel::engine::arrow_data::ArrowEngineData;
use delta_kernel::engine::arrow_expression::ArrowEvaluationHandler;
use delta_kernel::engine::{arrow_utils, reader_options, writer_options};
use delta_kernel::parquet::arrow::ArrowWriter;
use delta_kernel::parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use delta_kernel::parquet::basic::Compression;
use delta_kernel::parquet::file::properties::WriterProperties;
use delta_kernel::schema::{SchemaRef, StructType};
use delta_kernel::{
    DeltaResult, DeltaResultIterator, Engine, EngineData, Error as Failure, EvaluationHandler,
    FileDataReadResultIterator, FileMeta, FileSlice, FilteredEngineData, JsonHandler, ParquetFooter,
    ParquetHandler, PredicateRef, Snapshot, SnapshotRef, StorageHandler,
};
use llap_core::{Code, Error, Result};
use llap_store::{Entry, Location, Stores};
use url::Url;

use crate::actions::{Actions, locate};
use crate::log::{BATCH, LOG_DIRECTORY};

const ROOT: &str = "memory:///";

#[derive(Clone)]
pub(crate) struct Kernel {
    stores: Arc<Stores>,
    root: Location,
    /// The files of the log, by name, as one listing found them.
    listed: Arc<BTreeMap<String, Entry>>,
}

/// What makes up one version.
pub(crate) struct Segment {
    pub version: u64,
    /// Those after the checkpoint, oldest first.
    pub commits: Vec<Entry>,
    /// The commit of the version, or else its checkpoint.
    pub newest: Option<Entry>,
    snapshot: SnapshotRef,
}

type Batches = FileDataReadResultIterator;

impl Kernel {
    pub fn new(stores: &Arc<Stores>, root: &Location, listed: Vec<Entry>) -> Self {
        let files = listed.into_iter().filter(|entry| !entry.is_directory);
        let listed = files.map(|entry| (entry.location.name().to_owned(), entry)).collect();
        Self { stores: stores.clone(), root: root.clone(), listed: Arc::new(listed) }
    }

    /// Of the latest version, if none is given.
    pub fn segment(&self, version: Option<u64>) -> Result<Segment> {
        let builder = version.into_iter().fold(Snapshot::builder_for(ROOT), |it, at| it.at_version(at));
        let snapshot = self.guard(|| builder.build(self))?;
        let files = &snapshot.log_segment().listed;
        let entry = |file: &delta_kernel::path::ParsedLogPath| self.listed.get(&file.filename).cloned();
        let own_commit = self.listed.get(&crate::log::commit_name(snapshot.version())).cloned();
        Ok(Segment {
            version: snapshot.version(),
            commits: files.ascending_commit_files.iter().filter_map(entry).collect(),
            newest: own_commit.or_else(|| files.checkpoint_parts.first().and_then(entry)),
            snapshot,
        })
    }

    /// Gives the actions of these kinds in the segment's checkpoint, a part at a time.
    pub fn read_checkpoint(
        &self,
        segment: &Segment,
        kinds: &[&str],
        visit: &mut dyn FnMut(Actions),
    ) -> Result<()> {
        let mut checkpoint = segment.snapshot.log_segment().clone();
        checkpoint.listed.ascending_commit_files.clear();
        checkpoint.listed.ascending_compaction_files.clear();
        self.guard(|| {
            let kinds = [kinds, &["sidecar"]].concat();
            let schema = delta_kernel::actions::get_all_actions_schema().project(&kinds)?;
            for batch in checkpoint.read_actions(self, schema)? {
                let rows = FilteredEngineData::with_all_rows_selected(batch?.actions);
                let text = arrow_utils::to_json_bytes(std::iter::once(Ok(rows)))?;
                visit(Actions::parse(&text, &self.root).map_err(Failure::generic_err)?);
            }
            Ok(())
        })
    }

    pub fn write_checkpoint(&self, segment: &Segment) -> Result<()> {
        self.guard(|| segment.snapshot.checkpoint(self, None).map(drop))
    }

    /// Arrow's readers panic on some corrupt input.
    fn guard<T>(&self, work: impl FnOnce() -> DeltaResult<T>) -> Result<T> {
        match catch_unwind(AssertUnwindSafe(work)) {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(failure)) => Err(self.describe(failure)),
            Err(_) => Err(crate::corrupt(&self.root, "its structures contradict each other")),
        }
    }

    fn describe(&self, failure: Failure) -> Error {
        match failure {
            Failure::Backtraced { source, .. } => self.describe(*source),
            Failure::GenericError { source } if source.is::<Error>() => {
                *source.downcast().expect("it is one of ours")
            }
            other => {
                let code = if matches!(other, Failure::Unsupported(_)) {
                    Code::Unsupported
                } else {
                    Code::CorruptFile
                };
                let cause = other.to_string().replace(ROOT, "");
                Error::new(code, format!("Cannot read the Delta log of {}: {cause}", self.root))
            }
        }
    }

    fn locate(&self, url: &Url) -> DeltaResult<Location> {
        let inside = url.as_str().strip_prefix(ROOT).unwrap_or(url.as_str());
        let location = locate(&self.root, inside).map_err(Failure::generic_err)?;
        let is_in_log = location.starts_with(&self.root.join(LOG_DIRECTORY));
        is_in_log.then_some(location).ok_or_else(|| Failure::generic("it names a file outside itself"))
    }

    fn entry(&self, url: &Url) -> DeltaResult<Entry> {
        let entry = self.stores.files(&[self.locate(url)?]).map_err(Failure::generic_err)?.remove(0);
        entry.ok_or_else(|| Failure::file_not_found(url))
    }

    fn read(&self, urls: &[&Url]) -> DeltaResult<Vec<Bytes>> {
        let find = |url: &&Url| {
            let location = self.locate(url)?;
            let listed = self.listed.get(location.name()).filter(|entry| entry.location == location);
            listed.cloned().map_or_else(|| self.entry(url), Ok)
        };
        let entries = urls.iter().map(find).collect::<DeltaResult<Vec<_>>>()?;
        crate::log::read_all(&self.stores, &entries).map_err(Failure::generic_err)
    }

    /// Fetches a few files at a time, since the kernel may stop after the first.
    fn decode_each(
        &self,
        files: &[FileMeta],
        decode: impl Fn(Bytes, String) -> DeltaResult<Batches> + Clone + Send + 'static,
    ) -> Batches {
        let (kernel, runs) = (self.clone(), files.chunks(BATCH).map(<[_]>::to_vec).collect::<Vec<_>>());
        let or_failure = |batches: DeltaResult<Batches>| {
            batches.unwrap_or_else(|failure| Box::new(std::iter::once(Err(failure))))
        };
        Box::new(runs.into_iter().flat_map(move |run| {
            let (read, decode) =
                (kernel.read(&run.iter().map(|it| &it.location).collect::<Vec<_>>()), decode.clone());
            or_failure(read.map(|read| {
                let files = read.into_iter().zip(run);
                Box::new(files.flat_map(move |(bytes, it)| or_failure(decode(bytes, it.location.into()))))
                    as _
            }))
        }))
    }
}

impl Engine for Kernel {
    fn evaluation_handler(&self) -> Arc<dyn EvaluationHandler> {
        Arc::new(ArrowEvaluationHandler {})
    }

    fn storage_handler(&self) -> Arc<dyn StorageHandler> {
        Arc::new(self.clone())
    }

    fn json_handler(&self) -> Arc<dyn JsonHandler> {
        Arc::new(self.clone())
    }

    fn parquet_handler(&self) -> Arc<dyn ParquetHandler> {
        Arc::new(self.clone())
    }
}

impl StorageHandler for Kernel {
    fn list_from(&self, start: &Url) -> DeltaResult<Box<dyn Iterator<Item = DeltaResult<FileMeta>>>> {
        let after = start.path().rsplit('/').next().unwrap_or_default();
        let is_plain = |name: &str| name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-._".contains(&it));
        let files = self.listed.iter().filter(|(name, _)| name.as_str() > after && is_plain(name));
        let files = files.map(|(name, it)| Ok(FileMeta::new(start.join(name)?, it.modified_millis, it.size)));
        Ok(Box::new(files.collect::<Vec<_>>().into_iter()))
    }

    /// These are hints, such as `_last_checkpoint`, which are replaced in place.
    fn read_files(&self, files: Vec<FileSlice>) -> DeltaResult<Box<dyn Iterator<Item = DeltaResult<Bytes>>>> {
        // The listing shows every checkpoint, so a hint could only be newer than it is.
        Ok(Box::new(files.into_iter().map(|(url, _)| Err(Failure::file_not_found(url)))))
    }

    fn put(&self, url: &Url, bytes: Bytes, overwrites: bool) -> DeltaResult<()> {
        let location = self.locate(url)?;
        let is_written = match overwrites {
            true => self.stores.write(&location, bytes).map(|()| true),
            false => self.stores.write_new(&location, bytes),
        };
        let is_written = is_written.map_err(Failure::generic_err)?;
        is_written.then_some(()).ok_or_else(|| Failure::FileAlreadyExists(url.to_string()))
    }

    fn copy_atomic(&self, from: &Url, to: &Url) -> DeltaResult<()> {
        self.put(to, self.read(&[from])?.remove(0), false)
    }

    fn head(&self, url: &Url) -> DeltaResult<FileMeta> {
        self.entry(url).map(|entry| FileMeta::new(url.clone(), entry.modified_millis, entry.size))
    }

    fn delete(&self, url: &Url) -> DeltaResult<()> {
        self.stores.remove_files(&[self.locate(url)?]).map_err(Failure::generic_err)
    }
}

impl JsonHandler for Kernel {
    fn parse_json(&self, texts: Box<dyn EngineData>, schema: SchemaRef) -> DeltaResult<Box<dyn EngineData>> {
        arrow_utils::parse_json(texts, schema)
    }

    fn read_json_files(
        &self,
        files: &[FileMeta],
        schema: SchemaRef,
        _hint: Option<PredicateRef>,
    ) -> DeltaResult<Batches> {
        let stored = Arc::new(arrow_utils::json_arrow_schema(&schema)?);
        let order = Arc::new(arrow_utils::build_json_reorder_indices(&schema)?);
        Ok(self.decode_each(files, move |bytes, name| {
            let reader = ReaderBuilder::new(stored.clone()).with_coerce_primitive(true);
            let (batches, order) = (reader.build(Cursor::new(bytes))?, order.clone());
            Ok(Box::new(
                batches.map(move |it| Ok(Box::new(arrow_utils::fixup_json_read(it?, &order, &name)?) as _)),
            ))
        }))
    }

    fn write_json_file(
        &self,
        url: &Url,
        rows: DeltaResultIterator<'_, FilteredEngineData>,
        overwrites: bool,
    ) -> DeltaResult<u64> {
        let bytes = arrow_utils::to_json_bytes(rows)?;
        let size = bytes.len() as u64;
        self.put(url, bytes.into(), overwrites).map(|()| size)
    }
}

impl ParquetHandler for Kernel {
    fn read_parquet_files(
        &self,
        files: &[FileMeta],
        schema: SchemaRef,
        _hint: Option<PredicateRef>,
    ) -> DeltaResult<Batches> {
        Ok(self.decode_each(files, move |bytes, name| {
            let (footer, schema) = (ArrowReaderMetadata::load(&bytes, reader_options())?, schema.clone());
            let (order, mask) = arrow_utils::parquet_read_plan(&schema, &footer)?;
            let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(bytes, footer);
            let batches =
                mask.into_iter().fold(reader, |reader, mask| reader.with_projection(mask)).build()?;
            Ok(Box::new(batches.map(move |batch| {
                let rows = arrow_utils::fixup_parquet_read(batch?, &order, None, Some(&name), Some(&schema))?;
                Ok(Box::new(rows) as _)
            })))
        }))
    }

    /// Another writer's checkpoint of that version is as good, and may be being read, so it stays.
    fn write_parquet_file(&self, url: Url, batches: Batches) -> DeltaResult<()> {
        let mut writer = None;
        for batch in batches {
            let batch = ArrowEngineData::try_from_engine_data(batch?)?;
            let writer = match &mut writer {
                Some(writer) => writer,
                none => {
                    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
                    let (schema, options) =
                        (batch.record_batch().schema(), writer_options().with_properties(properties));
                    none.insert(ArrowWriter::try_new_with_options(Vec::new(), schema, options)?)
                }
            };
            writer.write(batch.record_batch())?;
        }
        let writer = writer.ok_or_else(|| Failure::generic("a checkpoint has no actions"))?;
        self.put(&url, writer.into_inner()?.into(), false)
    }

    fn read_parquet_footer(&self, file: &FileMeta) -> DeltaResult<ParquetFooter> {
        let footer = ArrowReaderMetadata::load(&self.read(&[&file.location])?[0], reader_options())?;
        Ok(ParquetFooter { schema: Arc::new(StructType::try_from_arrow(footer.schema().as_ref())?) })
    }
}
