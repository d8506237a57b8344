//! The actions of a log, as JSON has them.
//!
//! A path keeps its spelling, since some readers match a `remove` to its `add` by the text alone.

use std::collections::BTreeMap;

use deltalake_core::kernel::{DeletionVectorDescriptor, Transaction};
use llap_core::Result;
use llap_store::Location;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use crate::corrupt;

const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'=').remove(b'-').remove(b'_').remove(b'.');

/// One entry of the log, or a part of a checkpoint.
#[derive(Debug, Default)]
pub struct Actions {
    pub info: Map<String, Json>,
    pub protocol: Option<Protocol>,
    pub metadata: Option<Metadata>,
    pub applications: Vec<Transaction>,
    pub added: Vec<File>,
    pub removed: Vec<File>,
    /// The files of the change data feed.
    pub changes: Vec<File>,
}

/// An `add`, a `remove` or a `cdc`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct File {
    /// A URI, usually relative to the table.
    pub path: String,
    /// By physical name.
    #[serde(default)]
    pub partition_values: BTreeMap<String, Option<String>>,
    /// A `remove` may leave it out, along with the partition.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub modification_time: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_timestamp: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extended_file_metadata: Option<bool>,
    pub data_change: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stats: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<BTreeMap<String, Option<String>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_vector: Option<DeletionVectorDescriptor>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    pub format: Json,
    pub schema_string: String,
    pub partition_columns: Vec<String>,
    #[serde(default)]
    pub configuration: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_time: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Protocol {
    pub min_reader_version: u32,
    pub min_writer_version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reader_features: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writer_features: Option<Vec<String>>,
}

/// Other actions are passed over: one that matters comes with a feature, which is then refused.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    commit_info: Option<Map<String, Json>>,
    protocol: Option<Protocol>,
    meta_data: Option<Metadata>,
    txn: Option<Transaction>,
    add: Option<File>,
    remove: Option<File>,
    cdc: Option<File>,
}

impl Actions {
    pub fn parse(bytes: &[u8], source: &Location) -> Result<Self> {
        let mut actions = Self::default();
        for line in serde_json::Deserializer::from_slice(bytes).into_iter() {
            let Line { commit_info, protocol, meta_data, txn, add, remove, cdc } =
                line.map_err(|cause| corrupt(source, cause))?;
            actions.info.extend(commit_info.into_iter().flatten());
            actions.protocol = protocol.or(actions.protocol);
            actions.metadata = meta_data.or(actions.metadata);
            actions.applications.extend(txn);
            actions.added.extend(add);
            actions.removed.extend(remove);
            actions.changes.extend(cdc);
        }
        Ok(actions)
    }

    /// `commitInfo` comes first, as tables with in-commit timestamps require.
    pub fn to_bytes(&self) -> Vec<u8> {
        fn lines<T: Serialize>(out: &mut Vec<u8>, name: &str, actions: impl IntoIterator<Item = T>) {
            for action in actions {
                serde_json::to_writer(&mut *out, &BTreeMap::from([(name, action)]))
                    .expect("plain data serializes");
                out.push(b'\n');
            }
        }
        let mut out = Vec::new();
        lines(&mut out, "commitInfo", [&self.info]);
        lines(&mut out, "protocol", &self.protocol);
        lines(&mut out, "metaData", &self.metadata);
        lines(&mut out, "txn", &self.applications);
        lines(&mut out, "remove", &self.removed);
        lines(&mut out, "add", &self.added);
        lines(&mut out, "cdc", &self.changes);
        out
    }
}

impl File {
    pub fn encode_path(relative: &str) -> String {
        utf8_percent_encode(relative, ENCODED).to_string()
    }

    /// The same for every spelling of the path.
    pub fn key(&self, root: &Location) -> String {
        relative_path(root, &self.path).unwrap_or_else(|| self.path.clone())
    }

    pub fn location(&self, root: &Location) -> Result<Location> {
        locate(root, &self.path)
    }

    /// The action that takes it out of the table.
    pub fn removal(&self, data_change: bool) -> Self {
        Self {
            modification_time: None,
            deletion_timestamp: Some(crate::now_millis()),
            extended_file_metadata: Some(true),
            stats: None,
            data_change,
            ..self.clone()
        }
    }
}

impl Metadata {
    pub fn property(&self, key: &str) -> Option<&str> {
        self.configuration.get(key).map(String::as_str)
    }

    pub fn flag(&self, key: &str) -> bool {
        self.property(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }
}

/// Whoever may read a table may read only what is in its directory, whatever its log names.
pub(crate) fn locate(root: &Location, uri: &str) -> Result<Location> {
    relative_path(root, uri).map(|path| root.join(path)).ok_or_else(|| {
        let what = format!("A Delta table whose log names files outside its directory {root}");
        llap_core::Error::unsupported(what).with_hint("A shallow clone does so".to_owned())
    })
}

fn relative_path(root: &Location, uri: &str) -> Option<String> {
    let decoded = percent_decode_str(uri).decode_utf8().ok()?;
    if decoded.contains('\0') || decoded.split('/').any(|name| name == "..") {
        return None;
    }
    let is_scheme = |text: &str| text.bytes().all(|it| it.is_ascii_alphanumeric() || b"+-.".contains(&it));
    let absolute = match uri.split_once(':') {
        Some((scheme, _)) if is_scheme(scheme) => Location::parse(&decoded).ok()?,
        _ if decoded.starts_with('/') => root.root().join(&*decoded),
        _ => return Some(decoded.into_owned()),
    };
    absolute.relative_to(root)?.to_str().map(str::to_owned)
}
