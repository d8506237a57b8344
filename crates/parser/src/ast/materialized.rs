//! Statements about materialized views, apart from `SHOW`.

use super::{CreateTable, ObjectName};

#[derive(Clone, Debug, PartialEq)]
pub enum Materialized {
    Create(Box<CreateMaterialized>),
    Drop { name: ObjectName, if_exists: bool },
    Rebuild(ObjectName),
    SetRewrite { name: ObjectName, is_enabled: bool },
}

impl Materialized {
    pub fn name(&self) -> &ObjectName {
        match self {
            Self::Create(create) => &create.table.name,
            Self::Drop { name, .. } | Self::Rebuild(name) | Self::SetRewrite { name, .. } => name,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateMaterialized {
    /// The table that holds its rows, as `CREATE TABLE AS SELECT` would make it.
    pub table: CreateTable,
    /// The source of the query.
    pub text: String,
    pub is_rewrite_enabled: bool,
    /// `CLUSTERED ON` sets both.
    pub distributed_on: Vec<String>,
    pub sorted_on: Vec<String>,
}
