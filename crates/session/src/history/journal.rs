//! Records on disk, as lines of JSON. When the file is full it replaces the one before it.
//!
//! Nothing is synced, so a line may be torn or missing. One that cannot be read is skipped.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{MOST_BYTES, Record};

pub struct Journal {
    /// The file that grows, and the one before it.
    paths: [PathBuf; 2],
    most_lines: usize,
    open: Option<Open>,
    has_warned: bool,
}

struct Open {
    file: File,
    lines: usize,
    bytes: usize,
}

impl Journal {
    pub fn new(directory: &Path, most_lines: usize) -> Self {
        let paths = ["history.jsonl", "history.1.jsonl"].map(|name| directory.join(name));
        Self { paths, most_lines, open: None, has_warned: false }
    }

    pub fn append(&mut self, mut records: &[Arc<Record>]) {
        while !records.is_empty() {
            match self.append_some(records) {
                Ok(count) => (records, self.has_warned) = (&records[count..], false),
                Err(cause) => {
                    if !std::mem::replace(&mut self.has_warned, true) {
                        log::warn!("Cannot write {}: {cause}", self.paths[0].display());
                    }
                    return;
                }
            }
        }
    }

    pub fn latest_first(&self) -> impl Iterator<Item = Record> + use<> {
        self.paths.clone().into_iter().flat_map(|path| {
            let text = fs::read(path).unwrap_or_default();
            let lines: Vec<_> = text.rsplit(|byte| *byte == b'\n').map(<[u8]>::to_vec).collect();
            lines.into_iter().filter_map(|line| serde_json::from_slice(&line).ok())
        })
    }

    /// Returns how many fit in the file. After a failure it is opened anew.
    fn append_some(&mut self, records: &[Arc<Record>]) -> io::Result<usize> {
        let mut open = self.open.take().map_or_else(|| Open::new(&self.paths[0]), Ok)?;
        if open.lines >= self.most_lines || open.bytes >= MOST_BYTES {
            fs::rename(&self.paths[0], &self.paths[1])?;
            open = Open::new(&self.paths[0])?;
        }
        let (mut text, mut count) = (Vec::new(), 0);
        for record in records.iter().take(self.most_lines - open.lines) {
            serde_json::to_writer(&mut text, record)?;
            text.push(b'\n');
            count += 1;
            if open.bytes + text.len() >= MOST_BYTES {
                break;
            }
        }
        open.file.write_all(&text)?;
        self.open = Some(Open { file: open.file, lines: open.lines + count, bytes: open.bytes + text.len() });
        Ok(count)
    }
}

impl Open {
    fn new(path: &Path) -> io::Result<Self> {
        let (mut file, mut text) =
            (File::options().create(true).read(true).append(true).mode(0o600).open(path)?, Vec::new());
        file.read_to_end(&mut text)?;
        if text.last().is_some_and(|last| *last != b'\n') {
            file.write_all(b"\n")?;
        }
        Ok(Self { file, lines: text.iter().filter(|byte| **byte == b'\n').count(), bytes: text.len() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn records(ids: std::ops::Range<u32>) -> Vec<Arc<Record>> {
        ids.map(|id| Arc::new(Record { id: id.to_string(), ..Record::default() })).collect()
    }

    fn ids(journal: &Journal) -> Vec<u32> {
        journal.latest_first().map(|record| record.id.parse().unwrap()).collect()
    }

    #[test]
    fn it_keeps_the_latest_across_restarts_and_at_most_twice_its_size() {
        let directory = tempfile::tempdir().unwrap();
        for batch in [0..2, 2..3, 3..10, 10..11] {
            Journal::new(directory.path(), 3).append(&records(batch));
        }
        assert_eq!(ids(&Journal::new(directory.path(), 3)), [10, 9, 8, 7, 6]);
    }

    #[test]
    fn a_file_that_was_cut_anywhere_loses_only_its_last_line() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("history.jsonl");
        Journal::new(directory.path(), 10).append(&records(0..2));
        let whole = fs::read(&path).unwrap();
        for len in whole.len() / 2..whole.len() - 1 {
            fs::write(&path, &whole[..len]).unwrap();
            let mut journal = Journal::new(directory.path(), 10);
            journal.append(&records(2..3));
            assert_eq!(ids(&journal), [2, 0]);
        }
    }
}
