//! A permanent function, as a metastore has it.

use llap_core::TableName;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HiveFunction {
    pub name: TableName,
    pub class: String,
    pub owner: String,
    /// Each with its URI.
    pub resources: Vec<(HiveResource, String)>,
}

/// In the metastore's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HiveResource {
    Jar,
    File,
    Archive,
}
