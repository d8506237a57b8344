//! One version of a table: what the actions up to it add up to.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use llap_core::Result;
use llap_store::{Entry, Location};

use crate::actions::{Actions, File, Metadata, Protocol};
use crate::corrupt;
use crate::schema::Columns;

/// It exists only if the table can be read.
pub struct State {
    pub root: Location,
    pub version: u64,
    /// Shared by the states that follow from one reading of the log, and so by none of a replaced table.
    pub lineage: u64,
    pub protocol: Protocol,
    pub metadata: Arc<Metadata>,
    pub columns: Arc<Columns>,
    /// By [`File::key`].
    pub files: HashMap<Arc<str>, Arc<File>>,
    /// The latest version that each streaming writer has committed, by its id.
    pub applications: BTreeMap<String, i64>,
    /// The last file of the log that it was read from.
    pub(crate) newest: Option<Entry>,
}

pub(crate) struct Replay {
    root: Location,
    lineage: u64,
    protocol: Option<Protocol>,
    metadata: Option<Arc<Metadata>>,
    /// Until the metadata or the protocol changes.
    columns: Option<Arc<Columns>>,
    files: HashMap<Arc<str>, Arc<File>>,
    applications: BTreeMap<String, i64>,
}

impl Replay {
    pub fn new(root: &Location) -> Self {
        static NEXT_LINEAGE: AtomicU64 = AtomicU64::new(0);
        Self {
            root: root.clone(),
            lineage: NEXT_LINEAGE.fetch_add(1, Ordering::Relaxed),
            protocol: None,
            metadata: None,
            columns: None,
            files: HashMap::default(),
            applications: BTreeMap::new(),
        }
    }

    pub fn after(state: &State) -> Self {
        Self {
            root: state.root.clone(),
            lineage: state.lineage,
            protocol: Some(state.protocol.clone()),
            metadata: Some(state.metadata.clone()),
            columns: Some(state.columns.clone()),
            files: state.files.clone(),
            applications: state.applications.clone(),
        }
    }

    /// One commit may remove a file with one deletion vector and add it with another, in either order.
    pub fn apply(&mut self, Actions { protocol, metadata, applications, added, removed, .. }: Actions) {
        if protocol.is_some() || metadata.is_some() {
            self.columns = None;
        }
        self.protocol = protocol.or(self.protocol.take());
        self.metadata = metadata.map(Arc::new).or(self.metadata.take());
        self.applications.extend(applications.into_iter().map(|it| (it.app_id, it.version)));
        fn vector(file: &File) -> Option<(&String, Option<i32>)> {
            file.deletion_vector.as_ref().map(|vector| (&vector.path_or_inline_dv, vector.offset))
        }
        for file in removed {
            let key = file.key(&self.root);
            if self.files.get(&*key).is_some_and(|present| vector(present) == vector(&file)) {
                self.files.remove(&*key);
            }
        }
        self.files.extend(added.into_iter().map(|file| (file.key(&self.root).into(), Arc::new(file))));
    }

    pub fn finish(self, version: u64, newest: Option<Entry>) -> Result<Arc<State>> {
        let Self { root, lineage, protocol, metadata, columns, files, applications } = self;
        let (protocol, metadata) =
            protocol.zip(metadata).ok_or_else(|| corrupt(&root, "it has no protocol or no metadata"))?;
        protocol.check_readable(&metadata)?;
        let columns = columns.map_or_else(|| Columns::of(&protocol, &metadata).map(Arc::new), Ok)?;
        Ok(Arc::new(State {
            root,
            version,
            lineage,
            protocol,
            metadata,
            columns,
            files,
            applications,
            newest,
        }))
    }
}

impl State {
    /// Whether a streaming writer has already committed this version of its own, or a later one.
    pub fn has_applied(&self, (id, version): &(String, i64)) -> bool {
        self.applications.get(id).is_some_and(|applied| applied >= version)
    }
}
