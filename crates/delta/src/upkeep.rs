//! What `RESTORE` commits, and which files `VACUUM` may delete.

use std::time::Duration;

use delta_kernel::table_properties::TableProperties;
use foldhash::HashSet;
use llap_core::{Error, Result};
use llap_store::{Entry, Location};

use crate::actions::{Actions, File};
use crate::commit::Change;
use crate::draft::Draft;
use crate::kernel::Kernel;
use crate::log::{LOG_DIRECTORY, Log, version_of};
use crate::state::State;
use crate::vector::Vector;

/// Where the files of the change data feed go.
pub const CHANGE_DIRECTORY: &str = "_change_data";
const RETENTION: &str = "delta.deletedFileRetentionDuration";
const DEFAULT_RETENTION: Duration = Duration::from_secs(7 * 24 * 3600);

impl State {
    /// How long files that have left the table are kept for readers of its past.
    pub fn retention(&self) -> Result<Duration> {
        let Some(text) = self.metadata.property(RETENTION) else { return Ok(DEFAULT_RETENTION) };
        let spellings = [text.to_lowercase(), format!("interval {}", text.to_lowercase())];
        let parse = |text: String| TableProperties::from([(RETENTION, text)]).deleted_file_retention_duration;
        let retention = spellings.into_iter().find_map(parse);
        retention.ok_or_else(|| Error::unsupported(format!("The value '{text}' of {RETENTION}")))
    }
}

impl Log {
    /// The change that gives `now` the files and the definition of `past`.
    pub fn restoration(&self, now: &State, past: &State) -> Result<Change> {
        let only_in = |one: &State, other: &State| -> Vec<File> {
            let lacks = |key, file: &File| {
                other.files.get(key).is_none_or(|it| it.deletion_vector != file.deletion_vector)
            };
            let files = one.files.iter().filter(|(key, file)| lacks(&***key, file));
            files.map(|(_, file)| File { data_change: true, ..File::clone(file) }).collect::<Vec<_>>()
        };
        let added = only_in(past, now);
        let removed: Vec<_> = only_in(now, past).iter().map(|file| file.removal(true)).collect();
        if !removed.is_empty() {
            now.check_may_remove_rows()?;
        }
        let needed = added.iter().map(|file| self.locations(file)).collect::<Result<Vec<_>>>()?.concat();
        if let Some((_, lost)) = self.stores.files(&needed)?.iter().zip(&needed).find(|it| it.0.is_none()) {
            let version = past.version;
            return Err(Error::semantic(format!("Version {version} cannot be restored: {lost} is gone")));
        }
        let mut change = Change {
            operation: "RESTORE",
            parameters: vec![("version", past.version.to_string())],
            metrics: vec![
                ("numRemovedFiles", removed.len() as u64),
                ("numRestoredFiles", added.len() as u64),
            ],
            actions: Actions { added, removed, ..Actions::default() },
            reads_rows: true,
            ..Change::default()
        };
        if past.metadata != now.metadata {
            change.define(Some(now), &*Draft::restoring(past, now).finish(&self.root)?);
        }
        Ok(change)
    }

    /// The files that are older than `retention`, and that no version since then has.
    pub fn garbage(&self, retention: Duration) -> Result<Vec<Entry>> {
        let since = crate::now_millis().saturating_sub(retention.as_millis().try_into().unwrap_or(i64::MAX));
        // Listed before the log is read, so that whatever was committed by then is known.
        let mut files = self.stores.walk(&self.root)?;
        let state = self.latest()?;
        state.check_writable()?;
        let mut kept = HashSet::default();
        for file in state.files.values() {
            kept.extend(self.locations(file)?);
        }
        let mut keep = |files: &[File]| {
            let recent = files.iter().filter(|file| file.deletion_timestamp.is_none_or(|time| time >= since));
            kept.extend(recent.filter_map(|file| self.locations(file).ok()).flatten());
        };
        let listed = self.list()?;
        let kernel = Kernel::new(&self.stores, &self.root, listed.clone());
        let segment = kernel.segment(None)?;
        kernel.read_checkpoint(&segment, &["remove"], &mut |actions| keep(&actions.removed))?;
        self.read_each(&segment.commits, &mut |_, actions| {
            keep(&actions.removed);
            Ok(())
        })?;
        let is_recent =
            |it: &Entry| version_of(it).is_some_and(|at| it.modified_millis >= since || at > state.version);
        self.read_each(&listed.into_iter().filter(is_recent).collect::<Vec<_>>(), &mut |_, actions| {
            [&actions.added, &actions.removed, &actions.changes].into_iter().for_each(|files| keep(files));
            Ok(())
        })?;

        let logs =
            files.iter().filter_map(|it| it.location.ancestors().find(|it| it.name() == LOG_DIRECTORY));
        let inner_tables: HashSet<_> =
            logs.filter_map(|log| log.parent()).filter(|it| *it != self.root).collect();
        let real_root = self.stores.canonical(&self.root);
        files.retain(|Entry { location, size, modified_millis, .. }| {
            let Some(relative) = location.relative_to(&self.root) else { return false };
            let is_visible = |name: &std::ffi::OsStr| {
                !llap_store::is_hidden(name)
                    || name == CHANGE_DIRECTORY
                    || name.as_encoded_bytes().contains(&b'=')
            };
            // An empty object may stand for a directory, and a link may lead to files of any table.
            *size > 0
                && *modified_millis < since
                && !kept.contains(location)
                && relative.iter().all(is_visible)
                && !location.ancestors().any(|directory| inner_tables.contains(&directory))
                && self.stores.canonical(location) == real_root.join(relative)
        });
        Ok(files)
    }

    /// A file, and that of its deletion vector.
    fn locations(&self, file: &File) -> Result<Vec<Location>> {
        let vector =
            Vector::of(file, &self.root)?.map(|vector| vector.location).filter(|it| *it != self.root);
        Ok([file.location(&self.root)?].into_iter().chain(vector).collect())
    }
}
