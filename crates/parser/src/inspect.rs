//! `SHOW` and `DESCRIBE`. Each rule reads what follows that word.

use llap_core::Result;

use crate::ast::{Describe, DescribeStyle, Show, Statement};
use crate::lexer::Kind;
use crate::parser::Parser;

impl Parser<'_> {
    pub fn show(&mut self) -> Result<Statement> {
        if let Some(activity) = self.show_activity()? {
            return Ok(Statement::ShowActivity(activity));
        }
        if self.eat("cache") {
            return Ok(Statement::ShowCache);
        }
        let is_sorted = self.peek(1) == "columns" && self.eat("sorted");
        Ok(Statement::Show(if self.eat_any(&["databases", "schemas"]) {
            Show::Databases { pattern: self.pattern()? }
        } else if self.eat("tables") {
            Show::Tables {
                database: self.in_database()?,
                pattern: self.pattern()?,
                table_type: self.table_type()?,
            }
        } else if self.eat_all(&["extended", "tables"]) {
            Show::TableTypes {
                database: self.in_database()?,
                pattern: self.pattern()?,
                table_type: self.table_type()?,
            }
        } else if self.eat_all(&["table", "extended"]) {
            let (database, pattern) = (self.in_database()?, self.pattern()?);
            Show::TableStatus { database, pattern, partition: self.optional_partition()? }
        } else if self.eat("views") {
            Show::Views { database: self.in_database()?, pattern: self.pattern()? }
        } else if self.eat_all(&["materialized", "views"]) {
            Show::MaterializedViews { database: self.in_database()?, pattern: self.pattern()? }
        } else if self.eat("columns") {
            if !self.eat("from") {
                self.expect("in")?;
            }
            let mut table = self.object_name()?;
            if table.database.is_none() {
                table.database = self.in_database()?;
            }
            Show::Columns { table, pattern: self.pattern()?, is_sorted }
        } else if self.eat("partitions") {
            let (table, partition) = (self.object_name()?, self.optional_partition()?);
            let filter = self.after(&["where"], Self::expr)?;
            let order_by = self.after(&["order", "by"], Self::order_items)?.unwrap_or_default();
            Show::Partitions {
                table,
                partition,
                filter,
                order_by,
                limit: self.after(&["limit"], Self::unsigned)?,
            }
        } else if self.eat("functions") {
            Show::Functions { pattern: self.pattern()? }
        } else if self.eat_all(&["create", "table"]) {
            Show::CreateTable(self.object_name()?)
        } else if self.eat_all(&["create", "database"]) || self.eat_all(&["create", "schema"]) {
            Show::CreateDatabase(self.identifier()?)
        } else if self.eat("tblproperties") {
            let table = self.object_name()?;
            let key = if self.at("(") { Some(self.parenthesized(Self::string)?) } else { None };
            Show::TableProperties { table, key }
        } else if self.eat("conf") {
            Show::Conf(self.string()?)
        } else {
            return Err(match self.peek(0) {
                "current" | "connectors" => self.unsupported_after("SHOW", 0),
                _ => self.unknown_object("SHOW"),
            });
        }))
    }

    fn in_database(&mut self) -> Result<Option<String>> {
        if self.eat_any(&["in", "from"]) { self.identifier().map(Some) } else { Ok(None) }
    }

    /// `WHERE table_type = '...'`, the one condition that Hive takes.
    fn table_type(&mut self) -> Result<Option<String>> {
        self.after(&["where"], |parser| {
            if parser.identifier()? != "table_type" {
                return Err(parser.unsupported("A condition on anything but table_type"));
            }
            parser.expect("=")?;
            parser.string()
        })
    }

    fn pattern(&mut self) -> Result<Option<String>> {
        let is_required = self.eat("like");
        match self.token().kind {
            Kind::String => self.string().map(Some),
            _ if is_required || self.at_identifier() => self.identifier().map(Some),
            _ => Ok(None),
        }
    }

    pub fn describe(&mut self) -> Result<Statement> {
        let has_name = !matches!(self.peek(1), "" | ";" | ".");
        Ok(Statement::Describe(if has_name && self.eat_any(&["database", "schema"]) {
            Describe::Database { is_extended: self.eat("extended"), name: self.identifier()? }
        } else if has_name && self.eat("function") {
            let is_extended = self.eat("extended");
            let name = match self.token().kind {
                Kind::String => self.string()?.to_lowercase(),
                Kind::Symbol => self.advance().text.to_owned(),
                _ if self.peek(1) == "." => self.object_name()?.to_string(),
                _ => self.any_name()?,
            };
            Describe::Function { name, is_extended }
        } else {
            let style = match self.peek(0) {
                "extended" if has_name => DescribeStyle::Extended,
                "formatted" if has_name => DescribeStyle::Formatted,
                _ => DescribeStyle::Plain,
            };
            self.index += usize::from(style != DescribeStyle::Plain);
            let (name, partition) = (self.object_name()?, self.optional_partition()?);
            let mut column = Vec::new();
            while if column.is_empty() { self.at_identifier() } else { self.eat(".") } {
                column.push(self.any_name()?);
            }
            Describe::Table { name, partition, column, style }
        }))
    }
}
