//! Changes to tables' files: wholly present or wholly absent, for readers and across a crash.
//!
//! A [`TableWriter`] stages files where no reader looks. A [`Commit`] syncs them, journals its moves
//! in the catalog transaction that changes the table, makes the moves, syncs, and clears the journal.
//! Before that transaction a crash leaves only scratch files; after it, start-up repeats the moves.

mod buffer;
mod commit;
mod disk;
mod journal;
mod outbox;
mod scratch;
mod step;
mod writer;

pub use commit::Commit;
pub(crate) use disk::Disk;
pub(crate) use journal::Committer;
pub use outbox::{Outbox, Receipt};
pub(crate) use scratch::Scratch;
pub(crate) use writer::Writers;
pub use writer::{Staged, StagedPartition, TableWriter, WriteOptions};
