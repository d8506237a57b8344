//! Formats whose `InputFormat` or SerDe is in a user's jar. A Java worker reads each file whole.

use std::collections::BTreeMap;
use std::sync::Arc;

use llap_core::array::{Part, Rows};
use llap_core::{Error, Field, Result, StorageDescriptor};
use llap_plan::Sandbox;
use llap_workers::JarFormat;
use parking_lot::Mutex;

use crate::{ByteSource, Estimate, FileReader, FileWriter, Format, Schema, Settings, Unit, format_of};

const COPY_BYTES: u64 = 8 << 20;
/// Only for estimates.
const BYTES_PER_VALUE: u64 = 10;
/// Those that change with each write or comment, and no SerDe reads.
const BOOKKEEPING: [&str; 11] = [
    "COLUMN_STATS_ACCURATE",
    "EXTERNAL",
    "comment",
    "last_modified_by",
    "last_modified_time",
    "numFiles",
    "numFilesErasureCoded",
    "numRows",
    "rawDataSize",
    "totalSize",
    "transient_lastDdlTime",
];

struct Jar {
    input_format: String,
    serde: String,
}

struct JarFile {
    format: &'static Jar,
    schema: Arc<Schema>,
    unit: [Unit; 1],
}

/// [`format_of`] for reading, which turns to the jars of `settings` for classes that we do not know.
pub fn readable_format(storage: &StorageDescriptor, settings: &Settings) -> Result<&'static dyn Format> {
    format_of(storage).or_else(|unknown| match &settings.jars {
        Some(Ok(_)) => Ok(Jar::of(&storage.input_format, &storage.serde)),
        Some(Err(error)) => Err(error.clone()),
        None => Err(unknown.with_hint("To read it with a jar, use ADD JAR or hive.aux.jars.path".to_owned())),
    })
}

impl Jar {
    /// Formats live as long as the process, and a warehouse has few.
    fn of(input_format: &str, serde: &str) -> &'static Self {
        static KNOWN: Mutex<BTreeMap<[String; 2], &'static Jar>> = Mutex::new(BTreeMap::new());
        let new = || &*Box::leak(Box::new(Self { input_format: input_format.into(), serde: serde.into() }));
        KNOWN.lock().entry([input_format.into(), serde.into()]).or_insert_with(new)
    }

    fn with<'a>(&'a self, schema: &'a Schema) -> Result<JarFormat<'a>> {
        let sandbox: &Sandbox = match &schema.settings.jars {
            Some(Ok(sandbox)) => sandbox,
            _ => return Err(Error::unsupported(format!("SerDe {}", self.serde))),
        };
        let Self { input_format, serde } = self;
        Ok(JarFormat {
            input_format,
            serde,
            columns: &schema.columns,
            properties: &schema.properties,
            sandbox,
        })
    }
}

impl Format for Jar {
    fn open(&self, source: &dyn ByteSource, schema: &Arc<Schema>) -> Result<Box<dyn FileReader>> {
        let unit = [Unit { bytes: source.size(), part_rows: None }];
        Ok(Box::new(JarFile {
            format: Self::of(&self.input_format, &self.serde),
            schema: schema.clone(),
            unit,
        }))
    }

    fn writer(&self, _: &Arc<Schema>) -> Result<Box<dyn FileWriter>> {
        Err(Error::unsupported(format!("Writing with {}", self.serde)))
    }

    fn is_columnar(&self) -> bool {
        false
    }

    fn columns(&self, schema: &Schema) -> Result<Option<Vec<Field>>> {
        self.with(schema)?.columns().map(Some)
    }

    fn reads_table_property(&self, key: &str) -> bool {
        !BOOKKEEPING.contains(&key)
    }
}

impl JarFile {
    /// Other queries may wait for the same load. Without an executor it is not cancelled with this one.
    fn read(&self, source: &dyn ByteSource, take: impl FnMut(Rows)) -> Result<()> {
        llap_core::waiting(|| self.read_in_worker(source, take))
    }

    fn read_in_worker(&self, source: &dyn ByteSource, mut take: impl FnMut(Rows)) -> Result<()> {
        let mut reading = self.format.with(&self.schema)?.read(source.name(), |copy| {
            for start in (0..source.size()).step_by(COPY_BYTES as usize) {
                let bytes = source.read(start..source.size().min(start + COPY_BYTES))?;
                copy.write_all(&bytes)
                    .map_err(|cause| Error::io(format_args!("copy {}", source.name()), cause))?;
            }
            Ok(())
        })?;
        while let Some(rows) = reading.next_rows()? {
            take(rows);
        }
        Ok(())
    }
}

impl FileReader for JarFile {
    fn memory_bytes(&self) -> usize {
        size_of::<Self>()
    }

    fn units(&self) -> &[Unit] {
        &self.unit
    }

    fn decode(
        &self,
        source: &dyn ByteSource,
        _: usize,
        _: &[usize],
        columns: &[usize],
    ) -> Result<Vec<Vec<Part>>> {
        let mut decoded = vec![Vec::new(); columns.len()];
        self.read(source, |rows| {
            for (pieces, &column) in decoded.iter_mut().zip(columns) {
                pieces.push(Part::Plain(rows.columns[column].clone()));
            }
        })?;
        Ok(decoded)
    }

    fn count_rows(&self, source: &dyn ByteSource, _: usize) -> Result<u64> {
        let mut count = 0;
        self.read(source, |rows| count += rows.len as u64).map(|()| count)
    }

    fn estimate(&self, source: &dyn ByteSource) -> Result<Estimate> {
        let rows = source.size().div_ceil(BYTES_PER_VALUE * self.schema.columns.len().max(1) as u64);
        Ok(Estimate { rows, ..Estimate::default() })
    }
}
