//! The password file: a line for each user, with the name, a colon and an Argon2 hash.
//!
//! It is read at each login and replaced whole, so a change holds at once and is never seen in part.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use llap_core::{Error, Result};
use parking_lot::Mutex;

use crate::{denied, invalid, is_valid_name};

/// Writing by the group, and anything by others.
const UNSAFE_PERMISSIONS: u32 = 0o027;

type Hashes = BTreeMap<String, PasswordHash>;

pub struct PasswordFile {
    path: PathBuf,
    /// A hash takes 19 MiB and a core, and any stranger can ask for one.
    hashing: Mutex<()>,
    /// Spares a request with a cookie the reading of the file.
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    /// The file's inode and time of change.
    stamp: Option<(u64, i64, i64)>,
    hashes: Hashes,
}

impl PasswordFile {
    pub fn new(path: PathBuf) -> Self {
        Self { path, hashing: Mutex::default(), seen: Mutex::default() }
    }

    pub fn of_data_directory(data_dir: &Path) -> Self {
        Self::new(data_dir.join("passwords"))
    }

    pub fn users(&self) -> Result<Vec<String>> {
        Ok(self.read()?.into_keys().collect())
    }

    /// Adds a user, or changes the password. Makes the file if there is none.
    pub fn set(&self, user: &str, password: &str) -> Result<()> {
        if !is_valid_name(user) || user.contains(':') {
            return Err(invalid("A name has 1 to 256 bytes, and no colon, control character or outer space"));
        }
        if password.is_empty() || password.contains('\0') {
            return Err(invalid("A password cannot be empty, or hold a NUL"));
        }
        let hash = hash(password)?;
        self.edit(|hashes| {
            hashes.insert(user.to_owned(), hash);
            Ok(())
        })
    }

    pub fn remove(&self, user: &str) -> Result<()> {
        let missing = || invalid(format!("There is no user {user} in {}", self.path.display()));
        self.edit(|hashes| hashes.remove(user).map(drop).ok_or_else(missing))
    }

    pub(crate) fn check(&self, user: &str, password: &str) -> Result<()> {
        let _hashing = self.hashing.lock();
        match self.read()?.get(user) {
            Some(hash) => Argon2::default()
                .verify_password(password.as_bytes(), hash)
                .map_err(|_| denied("wrong password")),
            // It takes as long as a wrong password, so that time does not tell who exists.
            None => std::hint::black_box(hash(password)).and(Err(denied("no such user"))),
        }
    }

    /// Differs after each change to the user's password, and is empty if they have none.
    pub(crate) fn version_of(&self, user: &str) -> String {
        let stamp = fs::metadata(&self.path).ok().map(|it| (it.ino(), it.ctime(), it.ctime_nsec()));
        let mut seen = self.seen.lock();
        if seen.stamp != stamp {
            *seen = self.read().map(|hashes| Seen { stamp, hashes }).unwrap_or_default();
        }
        seen.hashes.get(user).map(PasswordHash::to_string).unwrap_or_default()
    }

    fn read(&self) -> Result<Hashes> {
        let (path, mut text) = (self.path.display(), String::new());
        let read =
            File::open(&self.path).and_then(|mut file| file.read_to_string(&mut text).and(file.metadata()));
        let hint = "`llap passwd set NAME` makes the file".to_owned();
        let metadata = read.map_err(|cause| Error::io(format!("read {path}"), cause).with_hint(hint))?;
        if metadata.permissions().mode() & UNSAFE_PERMISSIONS != 0 {
            return Err(invalid(format!("Other users can read or change {path}: chmod 600 it")));
        }
        let entry = |(line, number): (&str, usize)| {
            let entry = line
                .split_once(':')
                .and_then(|(user, hash)| Some((user.to_owned(), PasswordHash::new(hash).ok()?)));
            entry.ok_or_else(|| invalid(format!("Line {number} of {path} is not NAME:HASH")))
        };
        text.lines().zip(1..).filter(|(line, _)| !line.is_empty()).map(entry).collect()
    }

    fn edit(&self, change: impl FnOnce(&mut Hashes) -> Result<()>) -> Result<()> {
        let failed = |cause| Error::io(format!("write {}", self.path.display()), cause);
        let path =
            fs::canonicalize(&self.path).or_else(|_| std::path::absolute(&self.path)).map_err(failed)?;
        let directory = path.parent().unwrap_or(&path);
        fs::DirBuilder::new().recursive(true).mode(0o700).create(directory).map_err(failed)?;
        // The file itself is replaced, so it cannot hold the lock against another edit.
        let lock = File::create(path.with_added_extension("lock")).map_err(failed)?;
        lock.lock().map_err(failed)?;
        let mut hashes = if path.exists() { self.read()? } else { Hashes::new() };
        change(&mut hashes)?;
        let replace = || {
            let mut file = tempfile::NamedTempFile::new_in(directory)?;
            hashes.iter().try_for_each(|(user, hash)| writeln!(file, "{user}:{hash}"))?;
            if let Ok(old) = fs::metadata(&path) {
                // Or an edit by root would lock the daemon out.
                std::os::unix::fs::fchown(&file, Some(old.uid()), Some(old.gid()))?;
                file.as_file().set_permissions(old.permissions())?;
            }
            file.as_file().sync_all()?;
            file.persist(&path).map_err(io::Error::from)?;
            File::open(directory)?.sync_all()
        };
        replace().map_err(failed)
    }
}

fn hash(password: &str) -> Result<PasswordHash> {
    Argon2::default().hash_password(password.as_bytes()).map_err(|cause| Error::io("hash a password", cause))
}
