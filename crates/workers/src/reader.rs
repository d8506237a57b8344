//! Reads files with an `InputFormat` and a SerDe from users' jars.
//!
//! A worker has none of the daemon's credentials, so each file is first copied into its directory.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use llap_core::array::Rows;
use llap_core::{DataType, Error, Field, Result};
use llap_plan::Sandbox;
use tempfile::NamedTempFile;

use crate::instance::rows_of;
use crate::pool::Lease;
use crate::wire::{Request, Verb, malformed};
use crate::worker::Language;

pub struct JarFormat<'a> {
    pub input_format: &'a str,
    pub serde: &'a str,
    /// As declared.
    pub columns: &'a [Field],
    pub properties: &'a BTreeMap<String, String>,
    pub sandbox: &'a Sandbox,
}

/// One file on its way through a worker.
pub struct Reading {
    worker: Lease,
    title: String,
    row_type: DataType,
    _copy: NamedTempFile,
}

impl JarFormat<'_> {
    /// The columns that the SerDe gives. Fails unless both classes load.
    pub fn columns(&self) -> Result<Vec<Field>> {
        let title = format!("Loading {} and {}", self.input_format, self.serde);
        Lease::take(Language::Java, self.sandbox, None)?.ask(&title, self.request(Verb::Columns), |reply| {
            match reply.data_type()? {
                DataType::Struct(fields) => Ok(fields.to_vec()),
                _ => Err(malformed("a row is not a struct")),
            }
        })
    }

    /// `copy` writes the bytes of the file called `name`.
    pub fn read(&self, name: &str, copy: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<Reading> {
        let mut worker = Lease::take(Language::Java, self.sandbox, None)?;
        // Hadoop chooses a codec by the extension, and reads other characters as a pattern.
        let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
        let is_plain =
            (1..16).contains(&extension.len()) && extension.bytes().all(|it| it.is_ascii_alphanumeric());
        let suffix = if is_plain { format!(".{extension}") } else { String::new() };
        let failed = |cause| Error::io(format_args!("copy {name} for its InputFormat"), cause);
        let file = tempfile::Builder::new().prefix("input").suffix(&suffix).tempfile_in(worker.directory());
        let mut file = file.map_err(failed)?;
        file.as_file().set_permissions(Permissions::from_mode(0o444)).map_err(failed)?;
        copy(&mut file)?;

        let row_type = DataType::Struct(self.columns.into());
        let title = format!("Reading {name} with {} and {}", self.input_format, self.serde);
        let mut request = self.request(Verb::Read);
        request.text(&file.path().to_string_lossy());
        worker.send(&title, request)?;
        Ok(Reading { worker, title, row_type, _copy: file })
    }

    fn request(&self, verb: Verb) -> Request {
        let mut request = Language::Java.request(verb);
        request.text(self.input_format).text(self.serde).data_type(&DataType::Struct(self.columns.into()));
        request.number(self.properties.len() as u64);
        self.properties.iter().fold(&mut request, |request, (key, value)| request.text(key).text(value));
        request
    }
}

impl Reading {
    pub fn next_rows(&mut self) -> Result<Option<Rows>> {
        self.worker.next(&self.title, |reply| Ok(rows_of(&reply.array(&self.row_type, None)?)))
    }
}
