//! From a table's directories to encoded columns.
//!
//! Directories are listed under watch, their files are cut into groups, and a group gives one or more
//! *segments*. A segment is what the cache and the executor handle whole. Its *members* are what a scan
//! can leave out: the files of a run of small ones, or the parts of one unit of a large file.

mod buckets;
mod budget;
mod contents;
mod derived;
mod entry;
mod estimate;
mod extremes;
mod file;
mod footer;
mod group;
mod holdings;
mod increment;
mod lasting;
mod layout;
mod listing;
mod load;
mod logged;
mod manifest;
mod mirror;
mod pool;
mod portion;
mod recall;
mod regroup;
mod remote;
mod remote_file;
mod snapshot;
mod source;
mod stored;
mod stream;
mod tables;
mod warm;
mod watch;

pub(crate) use contents::Contents;
pub(crate) use entry::SegmentCache;
pub(crate) use file::DataFile;
pub use holdings::{Holding, HoldingKind};
pub use increment::Increment;
pub(crate) use lasting::Lasting;
pub use lasting::disk_format;
pub(crate) use layout::{Layout, Sources};
pub(crate) use load::OpenFile;
pub(crate) use logged::{LoggedFile, identity_of};
pub use manifest::{Export, Reference};
pub use mirror::{Departure, Mirrors, Share, owner_of};
pub(crate) use pool::IoPool;
pub use portion::Portion;
pub(crate) use remote::RemoteView;
pub use snapshot::{Snapshot, Witness};
pub(crate) use source::{Opener, Source};
pub(crate) use tables::Tables;
pub use warm::{Warmed, Warming};
#[cfg(test)]
pub(crate) use watch::Watcher;
