//! The files of a package on disk. Each appears whole, and is never open to more than its final mode.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use flate2::Compression;
use flate2::write::GzEncoder;
use llap_core::Error;
use tempfile::NamedTempFile;

use crate::Result;

pub const PRIVATE: u32 = 0o600;
pub const PUBLIC: u32 = 0o644;
pub const PROGRAM: u32 = 0o755;

pub fn write(path: &Path, mode: u32, fill: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
    let attempt = || {
        let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        fill(file.as_file_mut())?;
        file.as_file().set_permissions(Permissions::from_mode(mode))?;
        io::Result::Ok(file.persist(path)?)
    };
    attempt().map_err(|cause| Error::io(format_args!("write {}", path.display()), cause))?;
    Ok(())
}

/// That in the file that the settings name, or else that of an `earlier` package, whose coordinators then
/// keep working, or else a new one.
pub fn secret(named: Option<String>, earlier: &Path) -> Result<Vec<u8>> {
    let path = named.as_ref().map_or(earlier, Path::new);
    match fs::read(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound && named.is_none() => {
            Ok(format!("{}\n", llap_cluster::new_secret()).into_bytes())
        }
        read => Ok(read.map_err(|cause| Error::io(format_args!("read {}", path.display()), cause))?),
    }
}

/// Writes `bin/llap`, which is this program, and `conf/hive-site.xml`.
pub fn tarball(output: &mut File, site_file: &str, scratch: &Path) -> io::Result<()> {
    let mut archive = tar::Builder::new(GzEncoder::new(output, Compression::fast()));
    let header = |kind, mode, size| {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_size(size);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(jiff::Timestamp::now().as_second().unsigned_abs());
        header
    };
    for directory in ["bin/", "conf/"] {
        archive.append_data(&mut header(tar::EntryType::Directory, PROGRAM, 0), directory, io::empty())?;
    }
    let program = program(scratch)?;
    let size = program.metadata()?.len();
    archive.append_data(&mut header(tar::EntryType::Regular, PROGRAM, size), "bin/llap", program)?;
    let mut settings = header(tar::EntryType::Regular, PRIVATE, site_file.len() as u64);
    archive.append_data(&mut settings, "conf/hive-site.xml", site_file.as_bytes())?;
    archive.into_inner()?.finish()?.flush()
}

/// Without its symbols, if this machine has `strip`.
fn program(scratch: &Path) -> io::Result<File> {
    // The path of the binary may hold another release by now.
    let running = format!("/proc/{}/exe", std::process::id());
    let directory = tempfile::tempdir_in(scratch)?;
    let stripped = std::path::absolute(directory.path().join("llap"))?;
    let status = Command::new("strip").arg("-o").arg(&stripped).arg(&running).stderr(Stdio::null()).status();
    File::open(if status.is_ok_and(|status| status.success()) { stripped } else { running.into() })
}
