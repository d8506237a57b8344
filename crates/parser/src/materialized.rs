//! Materialized views. Each rule reads what follows `MATERIALIZED VIEW`.

use llap_core::Result;

use crate::ast::{CreateMaterialized, CreateTable, Materialized, Statement};
use crate::parser::Parser;

impl Parser<'_> {
    pub fn at_materialized(&self) -> bool {
        matches!(self.peek(0), "create" | "alter" | "drop")
            && (self.peek(1), self.peek(2)) == ("materialized", "view")
    }

    pub fn materialized(&mut self) -> Result<Statement> {
        let verb = self.advance().text;
        self.index += 2;
        Ok(Statement::Materialized(match verb {
            "create" => Materialized::Create(Box::new(self.create_materialized()?)),
            "drop" => Materialized::Drop { if_exists: self.if_exists(), name: self.object_name()? },
            _ => self.alter_materialized()?,
        }))
    }

    fn create_materialized(&mut self) -> Result<CreateMaterialized> {
        let (if_not_exists, name) = (self.if_not_exists(), self.object_name()?);
        let is_rewrite_enabled = !self.eat_all(&["disable", "rewrite"]);
        let comment = self.comment()?;
        let partition_names = self.after(&["partitioned", "on"], Self::identifiers)?.unwrap_or_default();
        let mut distributed_on = self.after(&["clustered", "on"], Self::identifiers)?.unwrap_or_default();
        let mut sorted_on = distributed_on.clone();
        if sorted_on.is_empty() && self.eat_all(&["distributed", "on"]) {
            distributed_on = self.identifiers()?;
            self.expect_all(&["sorted", "on"])?;
            sorted_on = self.identifiers()?;
        }
        let (row_format, file_format, location) = (self.row_format()?, self.stored_as()?, self.location()?);
        let properties = self.after(&["tblproperties"], Self::properties)?.unwrap_or_default();
        self.expect("as")?;
        let (query, text) = self.with_source(Self::query)?;
        let table = CreateTable {
            name,
            if_not_exists,
            is_temporary: false,
            is_external: false,
            is_managed: false,
            is_transactional: false,
            columns: Vec::new(),
            constraints: Vec::new(),
            comment,
            partition_columns: Vec::new(),
            partition_names,
            buckets: None,
            skew: None,
            row_format,
            file_format,
            location,
            properties,
            like: None,
            query: Some(query),
        };
        Ok(CreateMaterialized { table, text, is_rewrite_enabled, distributed_on, sorted_on })
    }

    fn alter_materialized(&mut self) -> Result<Materialized> {
        let (name, is_enabled) = (self.object_name()?, self.at("enable"));
        if self.eat("rebuild") {
            Ok(Materialized::Rebuild(name))
        } else if self.eat_any(&["enable", "disable"]) {
            self.expect("rewrite").map(|()| Materialized::SetRewrite { name, is_enabled })
        } else {
            Err(self.unrecognized("alter materialized view statement"))
        }
    }
}
