//! The answers of the metadata calls, for a front door with another protocol.

use std::sync::Arc;

use llap_catalog::Catalog;
use llap_core::{Result, Table};
use llap_session::Session;
use llap_thrift::Struct;

use super::{Row, foreign_keys, matching_databases, matching_tables, primary_keys};

/// It finds only what the session's user may know of.
pub struct Lookup<'a> {
    pub catalog: &'a dyn Catalog,
    pub session: &'a Session,
}

/// An absent part selects all.
#[derive(Clone, Copy, Default)]
pub struct Named<'a> {
    pub database: Option<&'a str>,
    pub table: Option<&'a str>,
}

impl Lookup<'_> {
    pub fn databases(&self, pattern: Option<&str>) -> Result<Vec<String>> {
        self.session.visible_databases(matching_databases(self.catalog, pattern)?)
    }

    pub fn tables(&self, patterns: Named) -> Result<Vec<Arc<Table>>> {
        matching_tables(self.catalog, self.session, &patterns.add_to(Struct::new(), 3))
    }

    /// The rows of `GetPrimaryKeys`.
    pub fn primary_keys(&self, table: Named) -> Result<Vec<Row>> {
        primary_keys(self.catalog, self.session, &table.add_to(Struct::new(), 3))
    }

    /// The rows of `GetCrossReference`.
    pub fn foreign_keys(&self, parent: Named, child: Named) -> Result<Vec<Row>> {
        foreign_keys(self.catalog, self.session, &child.add_to(parent.add_to(Struct::new(), 3), 6))
    }
}

impl Named<'_> {
    fn add_to(self, request: Struct, schema_field: i16) -> Struct {
        request.with_optional(schema_field, self.database).with_optional(schema_field + 1, self.table)
    }
}
