//! The features of the protocol: those that we read, those that we write, and those that a table needs.

use llap_core::{Error, Result};

use crate::actions::{Metadata, Protocol};
use crate::state::State;

pub(crate) const APPEND_ONLY: &str = "delta.appendOnly";
pub(crate) const CHANGE_FEED: &str = "delta.enableChangeDataFeed";
pub(crate) const DELETION_VECTORS: &str = "delta.enableDeletionVectors";
pub(crate) const COMMIT_TIMESTAMPS: &str = "delta.enableInCommitTimestamps";

/// A column of the variant type is refused by itself.
const READ: [&str; 9] = [
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
    "variantType-preview",
];
/// Beside those, and those that a writer version implies.
const WRITTEN: [&str; 3] = ["allowColumnDefaults", "domainMetadata", "inCommitTimestamp"];
/// The writer version from which each is implied, before features had names.
const IMPLIED: [(&str, u32); 7] = [
    ("appendOnly", 2),
    ("invariants", 2),
    ("checkConstraints", 3),
    ("changeDataFeed", 4),
    ("generatedColumns", 4),
    ("columnMapping", 5),
    ("identityColumns", 6),
];
/// Features that we can write only as long as no column uses them, by the keys that mark such a column.
const OF_COLUMNS: [(&str, &str); 3] = [
    ("delta.generationExpression", "generatedColumns"),
    ("delta.identity.start", "identityColumns"),
    ("CURRENT_DEFAULT", "allowColumnDefaults"),
];
const NAMED_READER_VERSION: u32 = 3;
const NAMED_WRITER_VERSION: u32 = 7;

fn implied_from(feature: &str) -> Option<u32> {
    IMPLIED.iter().find(|(name, _)| *name == feature).map(|(_, version)| *version)
}

impl Protocol {
    pub(crate) fn check_readable(&self, metadata: &Metadata) -> Result<()> {
        let refuse = |what: String| Err(Error::unsupported(format!("Reading a Delta table with {what}")));
        if self.min_reader_version > NAMED_READER_VERSION {
            return refuse(format!("reader version {}", self.min_reader_version));
        }
        if let Some(feature) = self.reader_features.iter().flatten().find(|it| !READ.contains(&it.as_str())) {
            return refuse(format!("the feature {feature}"));
        }
        match metadata.format["provider"].as_str() {
            Some("parquet") => Ok(()),
            other => refuse(format!("files of the format {}", other.unwrap_or_default())),
        }
    }

    pub(crate) fn supports(&self, feature: &str) -> bool {
        match &self.writer_features {
            Some(features) => features.iter().any(|name| name == feature),
            None => implied_from(feature).is_some_and(|version| version <= self.min_writer_version),
        }
    }

    /// Raises it as little as will do.
    pub(crate) fn add(&mut self, feature: &str) {
        if self.supports(feature) {
            return;
        }
        let needs_reader = READ.contains(&feature);
        if let Some(version) = implied_from(feature).filter(|_| self.writer_features.is_none()) {
            self.min_writer_version = version;
            self.min_reader_version = self.min_reader_version.max(1 + u32::from(needs_reader));
            return;
        }
        let implied =
            IMPLIED.iter().filter(|(name, _)| self.supports(name)).map(|(name, _)| name.to_string());
        let mut features = self.writer_features.clone().unwrap_or_else(|| implied.collect());
        features.push(feature.to_owned());
        if needs_reader {
            let of_readers = features.iter().filter(|name| READ.contains(&name.as_str())).cloned();
            (self.min_reader_version, self.reader_features) =
                (NAMED_READER_VERSION, Some(of_readers.collect()));
        }
        (self.min_writer_version, self.writer_features) = (NAMED_WRITER_VERSION, Some(features));
    }
}

fn refuse_write(what: String) -> Result<()> {
    Err(Error::unsupported(format!("Writing to a Delta table with {what}")))
}

impl State {
    /// For any commit, and for `VACUUM`.
    pub fn check_writable(&self) -> Result<()> {
        if self.protocol.min_writer_version > NAMED_WRITER_VERSION {
            return refuse_write(format!("writer version {}", self.protocol.min_writer_version));
        }
        let is_known = |it: &str| READ.contains(&it) || WRITTEN.contains(&it) || implied_from(it).is_some();
        let unknown = self.protocol.writer_features.iter().flatten().find(|name| !is_known(name));
        unknown.map_or(Ok(()), |feature| refuse_write(format!("the feature {feature}")))
    }

    /// For a commit that gives rows new values, or changes what columns there are.
    pub fn check_takes_values(&self) -> Result<()> {
        self.check_writable()?;
        for column in self.columns.all() {
            let name = &column.definition.name;
            if let Some((_, feature)) = OF_COLUMNS.iter().find(|it| column.field.metadata.contains_key(it.0))
            {
                return refuse_write(format!("the feature {feature} on column {name}"));
            }
            if let Some(rule) = column.unenforceable_rule() {
                return refuse_write(format!("{rule} inside column {name}"));
            }
        }
        Ok(())
    }

    pub fn check_may_remove_rows(&self) -> Result<()> {
        match self.metadata.flag(APPEND_ONLY) {
            true => {
                Err(Error::semantic(format!("The table only takes appends, since {APPEND_ONLY} is true")))
            }
            false => Ok(()),
        }
    }

    pub fn writes_deletion_vectors(&self) -> bool {
        self.metadata.flag(DELETION_VECTORS) && self.protocol.supports("deletionVectors")
    }

    pub fn writes_change_files(&self) -> bool {
        self.metadata.flag(CHANGE_FEED)
    }

    pub(crate) fn has_commit_timestamps(&self) -> bool {
        self.metadata.flag(COMMIT_TIMESTAMPS) && self.protocol.supports("inCommitTimestamp")
    }
}
